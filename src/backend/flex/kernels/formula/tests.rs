//! Formulas on every instruction set, with tiles of every size.

use alloc::{vec, vec::Vec};
use core::mem::MaybeUninit;

use burn::tensor::DType;
use fastrand::Rng;

use super::super::isa::Isa;
use super::super::testing::thresholds;
use super::evaluate::evaluate;
use crate::backend::flex::tiles::Thresholds;
use crate::formula::Formula;
use crate::plan::{Arity, Chunks, Dims, DropoutMask, FusedOp, Generated, Output};
use crate::strided::samples::{Sample, indices};
use crate::strided::{Element, Slabs, Source};

const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];
const INTS: [DType; 8] =
    [DType::U8, DType::U16, DType::U32, DType::U64, DType::I8, DType::I16, DType::I32, DType::I64];

/// The position of a broadcast index in a row-major tensor.
fn position(shape: &[usize], index: &[usize]) -> usize {
    shape.iter().zip(index).fold(0, |flat, (&len, &at)| flat * len + at % len)
}

/// The first output has two parts and the rest of the first input. The others are a value that the
/// first has too, a constant, and an input.
#[test]
fn random_formulas_write_each_byte_with_its_value() {
    let formula = Formula::of(|[a, b, c]| [a * c + b, b - a * 2.0, a * c + b, (c - c) + 3.0, c]);
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let mut shape: Dims = (0..rng.usize(1..5)).map(|_| rng.usize(1..5)).collect();
        let (long, axis) = (rng.usize(..shape.len()), rng.usize(..shape.len()));
        shape[long] = rng.usize(1..if shape.len() > 2 { 40 } else { 200 });
        let chunks = Chunks {
            axis,
            parts: 2,
            interleaved: rng.bool(),
            rest: rng.usize(..2) * rng.usize(..4),
        };
        let whole = chunks.whole(&shape);
        let shapes = [
            whole.clone(),
            shape.iter().map(|&len| if rng.u8(..3) == 0 { 1 } else { len }).collect(),
        ];
        let samples = shapes.each_ref().map(|shape| {
            let dtype = if rng.u8(..4) == 0 { rng.choice(INTS) } else { rng.choice(FLOATS) };
            Sample::random(rng, Element::of(dtype.unwrap()), shape).with_small_values(rng)
        });
        let outputs = [(chunks, 0), (Chunks::WHOLE, 2), (Chunks::WHOLE, 3), (Chunks::WHOLE, 4)]
            .map(|(chunks, first)| Output::new(chunks, first, rng.choice(FLOATS).unwrap()));
        let (inputs, precision) = ([chunks, Chunks::WHOLE][..].into(), FLOATS[rng.usize(2..4)]);
        let fused = FusedOp {
            is_backward: false,
            row_axis: 0,
            generated: vec![],
            formula: formula.clone(),
            shape: shape.clone(),
            inputs,
            outputs: outputs[..].into(),
            precision,
        };

        let [x, y] = samples.each_ref().map(Sample::small_values);
        let mut expected = [x.clone(), vec![], vec![], vec![]];
        for index in indices(&shape) {
            let [first, second] = [0, 1].map(|part| {
                let mut in_whole = index.clone();
                in_whole[axis] = if chunks.interleaved {
                    2 * in_whole[axis] + part
                } else {
                    in_whole[axis] + part * shape[axis]
                };
                position(&whole, &in_whole)
            });
            let (a, b, c) = (x[first], x[second], y[position(&shapes[1], &index)]);
            (expected[0][first], expected[0][second]) = (a * c + b, b - a * 2.0);
            expected[1..]
                .iter_mut()
                .zip([a * c + b, 3.0, c])
                .for_each(|(list, value)| list.push(value));
        }
        let expected = core::array::from_fn::<Vec<u8>, 4, _>(|at| {
            let element = Element::of(outputs[at].dtype);
            expected[at]
                .iter()
                .flat_map(|&value| element.repeated(value).into_iter().take(element.width()))
                .collect()
        });
        for isa in Isa::available() {
            // Each ends with its allocation, so that a memory checker sees an overrun.
            let (skipped, limits) = (rng.usize(..2) * rng.usize(..9), thresholds(rng));
            let mut found = expected
                .each_ref()
                .map(|bytes| vec![MaybeUninit::new(0xa5); skipped + bytes.len()]);
            let input = |at: usize| Some((samples[at].source(), &shapes[at][..]));
            evaluate(
                &fused,
                Slabs::new(&fused, 1),
                input,
                &mut found.each_mut().map(|bytes| &mut bytes[skipped..]),
                isa,
                &limits,
            )
            .unwrap();
            for (found, expected) in found.iter().zip(&expected) {
                // SAFETY: every byte was initialised when the vector was made.
                let (before, written) = unsafe { found.assume_init_ref() }.split_at(skipped);
                assert!(
                    written == expected && before.iter().all(|&byte| byte == 0xa5),
                    "seed {seed}, {isa:?}"
                );
            }
        }
    }
}

/// The second input often begins one element after the first, with the same strides on some axes.
#[test]
fn views_of_one_buffer_are_read_at_their_own_strides() {
    let formula = Formula::of(|[a, b]| [a * 4096.0 + b]);
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let shape: Dims = [rng.usize(1..4), rng.usize(1..4), rng.usize(1..70)][..].into();
        let row = 2 * shape[2] as isize - rng.isize(0..2);
        let first = [row * shape[1] as isize, row, 2];
        let second = first.map(|stride| if rng.u8(..4) == 0 { rng.isize(0..3) } else { stride });
        let views = [(0, first), ([1, 1, 0, 2][rng.usize(..4)], second)];
        let element = |(offset, strides): (usize, [isize; 3]), index: &[usize]| {
            offset
                + index.iter().zip(strides).map(|(&at, stride)| at * stride as usize).sum::<usize>()
        };
        let all = || indices(&shape).map(|index| views.map(|view| element(view, &index)));
        // The buffer ends with the last element that is read, so that a memory checker sees an overrun.
        let buffer: Vec<f32> = (0..=all().flatten().max().unwrap()).map(|at| at as f32).collect();
        let expected: Vec<f32> = all().map(|[a, b]| (a * 4096 + b) as f32).collect();
        let fused = FusedOp {
            is_backward: false,
            row_axis: 0,
            generated: vec![],
            formula: formula.clone(),
            shape: shape.clone(),
            inputs: [Chunks::WHOLE; 2][..].into(),
            outputs: [Output::new(Chunks::WHOLE, 0, DType::F32)][..].into(),
            precision: DType::F32,
        };
        let input = |at: usize| {
            let (memory, (offset, strides)) = (bytemuck::cast_slice(&buffer), &views[at]);
            Some((Source { memory, element: Element::F32, offset: *offset, strides }, &shape[..]))
        };
        for isa in Isa::available() {
            let mut found = vec![MaybeUninit::new(0); 4 * expected.len()];
            evaluate(
                &fused,
                Slabs::new(&fused, 1),
                input,
                &mut [&mut found],
                isa,
                &thresholds(rng),
            )
            .unwrap();
            // SAFETY: every byte was initialised when the vector was made.
            let found = unsafe { found.assume_init_ref() };
            assert!(found == bytemuck::cast_slice::<f32, u8>(&expected), "seed {seed}");
        }
    }
}

/// Each output's shape and numbers.
fn outputs_of(
    fused: &FusedOp,
    inputs: &[(&Sample, &[usize])],
    isa: Isa,
    limits: &Thresholds,
) -> Vec<(Dims, Vec<f64>)> {
    let slabs = Slabs::new(fused, limits.slab);
    let layouts: Vec<(Dims, DType)> =
        fused.outputs.iter().map(|output| slabs.output_layout(fused, output)).collect();
    let allocate = |(shape, dtype): &(Dims, DType)| {
        vec![MaybeUninit::new(0xa5); shape.iter().product::<usize>() * dtype.size()]
    };
    let mut found: Vec<Vec<MaybeUninit<u8>>> = layouts.iter().map(allocate).collect();
    let mut memories: Vec<&mut [MaybeUninit<u8>]> =
        found.iter_mut().map(|bytes| &mut bytes[..]).collect();
    evaluate(
        fused,
        slabs,
        |at| Some((inputs[at].0.source(), inputs[at].1)),
        &mut memories,
        isa,
        limits,
    )
    .unwrap();
    let numbers = |((shape, dtype), bytes): ((Dims, DType), Vec<MaybeUninit<u8>>)| {
        let number = |bytes: &[u8]| match dtype {
            DType::F32 => bytemuck::pod_read_unaligned::<f32>(bytes).into(),
            _ => bytemuck::pod_read_unaligned::<f64>(bytes),
        };
        // SAFETY: every byte was initialised when the vector was made.
        (shape, unsafe { bytes.assume_init_ref() }.chunks(dtype.size()).map(number).collect())
    };
    layouts.into_iter().zip(found).map(numbers).collect()
}

/// The numbers are small and whole, so every result is exact. Each output is summed over random axes.
#[test]
fn rows_masks_and_sums_do_not_depend_on_the_tiles() {
    let formula = Formula::of(|[a, number, b, kept]| {
        let shifted = (a - a.row_max()) * kept;
        [shifted * number + (shifted * b).row_sum(), b.row_sum().max(9) - 1.0, kept]
    });
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let mut shape: Dims = (0..rng.usize(1..4)).map(|_| rng.usize(1..6)).collect();
        let (long, rank) = (rng.usize(..shape.len()), shape.len());
        shape[long] = rng.usize(1..if seed % 50 == 0 { 2500 } else { 90 });
        let shapes: [Dims; 2] = [
            shape.clone(),
            shape.iter().map(|&len| if rng.u8(..3) == 0 { 1 } else { len }).collect(),
        ];
        let samples = shapes.each_ref().map(|shape| {
            let dtype =
                rng.choice([DType::F32, DType::F32, DType::F16, DType::F64, DType::U8]).unwrap();
            Sample::random(rng, Element::of(dtype), shape).with_small_values(rng)
        });
        let mut fused =
            FusedOp::new(&formula, shape.clone(), Arity::Exactly { inputs: 2, outputs: 3 })
                .unwrap();
        fused.generated = vec![
            (1, Generated::Number(3.0)),
            (3, Generated::DropoutMask(DropoutMask { probability: 0.5, seed })),
        ];
        (fused.row_axis, fused.precision) =
            (rng.usize(..rank).max(rng.usize(..rank)), FLOATS[rng.usize(2..4)]);
        let inputs = [0, 1].map(|at| (&samples[at], &shapes[at][..]));
        let kept = outputs_of(&fused, &inputs, Isa::best(), &Thresholds::TUNED).remove(2).1;
        let ([a, b], axis) = (samples.each_ref().map(Sample::small_values), fused.row_axis);
        let mut exact = [vec![0.0; a.len()], vec![0.0; a.len()], kept.clone()];
        for first in indices(&shape).filter(|index| index[axis] == 0) {
            let element = |at: usize| {
                let index = [&first[..axis], &[at], &first[axis + 1..]].concat();
                (position(&shape, &index), b[position(&shapes[1], &index)])
            };
            let row: Vec<(usize, f64)> = (0..shape[axis]).map(element).collect();
            let most = row.iter().map(|&(at, _)| a[at]).fold(0.0, f64::max);
            let dot: f64 = row.iter().map(|&(at, b)| (a[at] - most) * kept[at] * b).sum();
            let total: f64 = row.iter().map(|&(_, b)| b).sum();
            for &(at, _) in &row {
                (exact[0][at], exact[1][at]) =
                    ((a[at] - most) * kept[at] * 3.0 + dot, total.max(9.0) - 1.0);
            }
        }
        for output in fused.outputs.iter_mut().filter(|_| a.len() < 2000) {
            (output.summed_axes, output.dtype) =
                (rng.u32(..1 << rank) * rng.u32(..2), fused.precision);
        }
        for isa in Isa::available() {
            let found = outputs_of(&fused, &inputs, isa, &thresholds(rng));
            for ((output, (found_shape, found)), exact) in
                fused.outputs.iter().zip(found).zip(&exact)
            {
                let summed: Dims = (0..rank)
                    .map(|at| if output.summed_axes >> at & 1 == 1 { 1 } else { shape[at] })
                    .collect();
                let sums = |shape: &[usize], terms: &[f64]| {
                    let mut sums = vec![0.0; summed.iter().product()];
                    indices(shape)
                        .zip(terms)
                        .for_each(|(index, term)| sums[position(&summed, &index)] += term);
                    sums
                };
                assert!(sums(&found_shape, &found) == sums(&shape, exact), "seed {seed}, {isa:?}");
            }
        }
    }
}
