//! Formulas on every instruction set, with tiles of every size.

use alloc::{vec, vec::Vec};
use core::mem::MaybeUninit;

use burn::tensor::DType;
use fastrand::Rng;

use super::super::isa::Isa;
use super::super::testing::thresholds;
use super::evaluate::evaluate;
use crate::formula::Formula;
use crate::plan::{Chunks, Dims, FusedOp, Output};
use crate::strided::samples::{Sample, indices};
use crate::strided::{Element, Source};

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
fn random_passes_write_each_byte_with_its_value() {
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
            evaluate(&fused, input, &mut [&mut found], isa, &thresholds(rng)).unwrap();
            // SAFETY: every byte was initialised when the vector was made.
            let found = unsafe { found.assume_init_ref() };
            assert!(found == bytemuck::cast_slice::<f32, u8>(&expected), "seed {seed}");
        }
    }
}
