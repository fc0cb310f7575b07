//! From plan to region to kernel: views of one buffer with any strides, against the oracle.
#![no_main]

#[allow(dead_code)]
#[path = "../suite/support/oracle.rs"]
mod oracle;

use burn::backend::Flex;
use burn::backend::flex::{FlexTensor, Layout};
use burn::prelude::*;
use burn::tensor::{Bytes, DType};
use burn_shape_layers::prelude::*;
use libfuzzer_sys::arbitrary::{Result, Unstructured};

use oracle::Array;

/// Enough for several tiles.
const MOST_ELEMENTS: usize = 20_000;

/// Where a view lies in its buffer. Axes may be flipped, broadcast or overlapping.
#[derive(Clone)]
struct Placement {
    strides: [isize; 3],
    offset: isize,
}

impl Placement {
    /// With an `earlier` view of the buffer, it mostly has that one's strides and starts just after it.
    fn new(input: &mut Unstructured, shape: [usize; 3], earlier: Option<&Self>) -> Result<Self> {
        let mut strides = [0; 3];
        for (axis, stride) in strides.iter_mut().enumerate() {
            let dense =
                *input.choose(&[1, 1, shape[0], shape[1], shape[2], shape[1] * shape[2]])?;
            *stride = match earlier {
                Some(earlier) if input.ratio(3, 4)? => earlier.strides[axis],
                _ => dense as isize * input.choose(&[1, 1, 0, -1, 2, 2, 3, 4])?,
            };
        }
        let before: isize = Self::reaches(shape, strides).map(|reach| -reach.min(0)).sum();
        let offset = before.max(earlier.map_or(0, |earlier| earlier.offset))
            + input.choose(&[1, 0, 2, 3])?;
        Ok(Self { strides, offset })
    }

    fn reaches(shape: [usize; 3], strides: [isize; 3]) -> impl Iterator<Item = isize> {
        (0..3).map(move |axis| shape[axis].saturating_sub(1) as isize * strides[axis])
    }

    fn end(&self, shape: [usize; 3]) -> isize {
        self.offset
            + Self::reaches(shape, self.strides).map(|reach| reach.max(0)).sum::<isize>()
            + 1
    }
}

/// `count` views of one buffer, which ends with the last element that they read. `item` gives the bits
/// of each of its elements.
fn views(
    input: &mut Unstructured,
    (shape, dtype, count): ([usize; 3], DType, usize),
    item: impl Fn(isize) -> u64,
) -> Result<Vec<(FlexTensor, Array)>> {
    let mut places: Vec<Placement> = vec![];
    for _ in 0..count {
        places.push(Placement::new(input, shape, places.last())?);
    }
    let len = places.iter().map(|place| place.end(shape)).max().unwrap_or(0);
    if len as usize > 8 * MOST_ELEMENTS {
        return Err(libfuzzer_sys::arbitrary::Error::IncorrectFormat);
    }
    let mut bytes = Vec::with_capacity(len as usize * dtype.size());
    (0..len).for_each(|at| bytes.extend(&item(at).to_le_bytes()[..dtype.size()]));
    let buffer = FlexTensor::new(
        Bytes::from_bytes_vec(bytes),
        Layout::contiguous([len as usize].into()),
        dtype,
    );
    let view = |Placement { strides, offset }: Placement| {
        let array = Array::from_fn(&shape, |index| {
            item(offset + (0..3).map(|axis| index[axis] as isize * strides[axis]).sum::<isize>())
        });
        (
            buffer.clone().with_layout(Layout::new(shape.into(), strides.into(), offset as usize)),
            array,
        )
    };
    Ok(places.into_iter().map(view).collect())
}

/// A random formula, a rotation, or a formula with rows, a mask and a broadcast, forward and backward. The inputs are small whole numbers, so
/// every result is exact until it is rounded to the output.
fn run_formula(input: &mut Unstructured, shape: [usize; 3], axis: usize) -> Result<()> {
    let dtype = *input.choose(&[DType::F32, DType::F16, DType::BF16, DType::F64])?;
    let bits = |number: f64| {
        let mut bytes = [0; 8];
        bytes[..dtype.size()]
            .copy_from_slice(TensorData::from([number]).convert_dtype(dtype).as_bytes());
        u64::from_le_bytes(bytes)
    };
    let numbers: [u64; 7] = std::array::from_fn(|at| bits(at as f64 - 3.0));
    let number = |item: u64| numbers.iter().position(|&own| own == item).unwrap() as f64 - 3.0;
    let made = views(input, (shape, dtype, 3), |at| numbers[(at * at / 3 + at) as usize % 7])?;
    let tensors: [Tensor<3>; 3] =
        std::array::from_fn(|at| Tensor::from_primitive::<Flex>(made[at].0.clone()));
    let at = |index: &[usize]| [0, 1, 2].map(|input| number(made[input].1.at(index)));
    let expect = |found: Tensor<3>, exact: &dyn Fn(Vec<usize>) -> f64| {
        let expected = Array::from_fn(&found.dims(), |index| exact(index).to_bits()).items;
        assert!(found.into_data().iter::<f64>().eq(expected.into_iter().map(f64::from_bits)));
    };
    if input.ratio(1, 4)? {
        let ([x, cos, sin], pairs) = (tensors, input.int_in_range(0..=shape[2] / 2)?);
        let [cos, sin] = [cos, sin].map(|table| table.narrowed(2, 0, pairs));
        expect(x.rotated(cos, sin, Pairs::Adjacent), &|index| {
            let on_last = |last: usize| at(&[index[0], index[1], last]);
            let ([x, ..], [_, cos, sin]) = (on_last(index[2]), on_last(index[2] / 2));
            match index[2] {
                last if last >= 2 * pairs => x,
                last if last % 2 == 0 => x * cos - on_last(last + 1)[0] * sin,
                last => x * cos + on_last(last - 1)[0] * sin,
            }
        });
        return Ok(());
    }
    if input.ratio(1, 3)? {
        let ([a, b, grad], summed) = (tensors, input.arbitrary::<[bool; 3]>()?);
        let rows = Elementwise::new(|[a, b]| {
            [a.greater(b).select(a.row_max(), (a * b).row_sum().clamp(-9, 9))]
        });
        let of_row = |number: usize| -> [f64; 2] {
            let row = (0..shape[2]).map(|last| at(&[number / shape[1], number % shape[1], last]));
            row.fold([-3.0, 0.0], |[most, dot], [a, b, _]| [a.max(most), dot + a * b])
        };
        let totals: Vec<[f64; 2]> = (0..shape[0] * shape[1]).map(of_row).collect();
        expect(rows.forward_concat([a.clone(), b.clone()], 0), &|index| {
            let ([a, b, _], [most, dot]) = (at(&index), totals[index[0] * shape[1] + index[1]]);
            if a > b { most } else { dot.clamp(-9.0, 9.0) }
        });
        // The gradient of a broadcast factor of 1 is the sum of the elements that the mask has kept.
        let thin: [usize; 3] =
            std::array::from_fn(|axis| if summed[axis] { 1 } else { shape[axis] });
        let scale = Tensor::<3>::ones(thin, &Device::flex().autodiff()).require_grad();
        let [kept] =
            Elementwise::new(|[scale, x]| [(x * scale).dropout(0.5)]).apply((scale.clone(), grad));
        let mut sums = vec![0.0; thin.iter().product()];
        let position = |index: &[usize]| {
            (0..3).fold(0, |flat, axis| flat * thin[axis] + index[axis] % thin[axis])
        };
        let mut terms = kept.to_data().iter::<f64>().collect::<Vec<f64>>().into_iter();
        Array::from_fn(&shape, |index| {
            let term = terms.next().unwrap();
            assert!(term == 0.0 || term == 2.0 * at(&index)[2]);
            sums[position(&index)] += term;
            0
        });
        if !shape.contains(&0) {
            expect(scale.grad(&kept.sum().backward()).unwrap(), &|index| sums[position(&index)]);
        }
        return Ok(());
    }
    // Each step is an operation and two earlier values. A product's second factor is an input.
    let steps: [[u8; 3]; 3] = input.arbitrary()?;
    macro_rules! outputs {
        ($inputs:expr) => {{
            let mut values = $inputs.to_vec();
            for [op, x, y] in steps.map(|step| step.map(usize::from)) {
                let (x, factor, y) =
                    (values[x % values.len()], values[y % 3], values[y % values.len()]);
                values.push([x + y, x - y, x * factor, 2.0 - x][op % 4]);
            }
            [values[5], values[usize::from(steps[0][0]) / 4 % 6]]
        }};
    }
    let formula = Elementwise::<3, 2>::new(|inputs| outputs!(inputs));
    expect(formula.forward_concat(tensors.clone(), axis as isize), &|mut index| {
        let output = index[axis] / shape[axis];
        index[axis] %= shape[axis];
        outputs!(at(&index))[output]
    });
    let product = Elementwise::new(|[a, b]| [a * b]);
    let [a, b, grad] = tensors;
    for (side, found) in product.backward([grad], [a, b]).into_iter().enumerate() {
        expect(found, &|index| at(&index)[1 - side] * at(&index)[2]);
    }
    Ok(())
}

fn check<const D: usize>(output: Tensor<D, Int>, expected: Array) {
    let (shape, width) = (output.dims().to_vec(), output.dtype().size());
    let item = |bytes: &[u8]| bytes.iter().rev().fold(0, |item, &byte| item << 8 | u64::from(byte));
    let items = ops::contiguous(output).into_data().as_bytes().chunks(width).map(item).collect();
    assert!(Array { shape, items } == expected);
}

/// The sums, by `target`, of items that wrap around at `bits`.
fn sums(array: &Array, shape: &[usize], bits: usize, target: impl Fn(&[usize]) -> usize) -> Array {
    let mut sums = Array::from_fn(shape, |_| 0);
    Array::from_fn(&array.shape, |index| {
        let sum = &mut sums.items[target(&index)];
        *sum = sum.wrapping_add(array.at(&index)) & u64::MAX >> (64 - bits);
        0
    });
    sums
}

/// A border, a sum, a take or a put along one axis of a tensor that is not empty.
fn run_window(
    input: &mut Unstructured,
    x: Tensor<3, Int>,
    array: &Array,
    axis: usize,
) -> Result<()> {
    let (shape, len, bits) = (x.dims(), x.dims()[axis] as isize, 8 * x.dtype().size());
    let [before, after] = input.arbitrary::<[u8; 2]>()?.map(isize::from);
    let along = |source: &dyn Fn(isize) -> isize, count: isize| {
        array.take(axis, &(0..count).map(|at| source(at) as usize).collect::<Vec<_>>())
    };
    let indices = |count| {
        let picks: Vec<i64> = (0..count).map(|at| ((at * before + after) % len) as i64).collect();
        Tensor::<1, Int>::from_data(TensorData::new(picks, [count as usize]), &Device::flex())
    };
    match input.choose_index(7)? {
        0 => {
            let padding = *input.choose(&[Padding::Edge, Padding::Circular, Padding::Symmetric])?;
            let mut widths = [(0, 0); 3];
            widths[axis] = (before, after);
            let source = |at: isize| match (padding, (at - before).rem_euclid(2 * len)) {
                (Padding::Edge, _) => (at - before).clamp(0, len - 1),
                (Padding::Circular, turned) => turned % len,
                (_, turned) => turned.min(2 * len - 1 - turned),
            };
            check(x.padded(&widths, padding), along(&source, before + len + after));
        }
        1 => check(
            x.rolled(&[before], &[axis as isize]),
            along(&|at| (at - before).rem_euclid(len), len),
        ),
        2 => {
            let step = before as usize % 7 + 1;
            let folded = [shape[0], (shape[1] - 1) * step + shape[2]];
            let target = |index: &[usize]| index[0] * folded[1] + index[1] * step + index[2];
            // Narrow ints are widened where the windows overlap.
            let (found, is_signed) = (x.clone().folded::<2>(1, step), x.dtype().is_int());
            let extended = |&item: &u64| (((item << (64 - bits)) as i64) >> (64 - bits)) as u64;
            let terms = if is_signed { array.map(extended) } else { array.clone() };
            check(found.clone(), sums(&terms, &folded, 8 * found.dtype().size(), target));
        }
        3 if bits >= 32 => {
            let pattern = format!("a b c -> {}", ["a", "b", "c"][axis]);
            let expected = sums(array, &[shape[axis]], bits, |index| index[axis]);
            check::<1>(x.reduced(&pattern, ReduceOp::Sum, &[]), expected);
        }
        4 => check::<3>(
            x.taken(axis as isize, indices(after)),
            along(&|at| (at * before + after) % len, after),
        ),
        5 => {
            let position =
                |index: &[usize]| (index.iter().sum::<usize>() as isize * before + after) % len;
            let picks = Array::from_fn(&shape, |index| position(&index) as u64).items;
            let picks = Tensor::from_data(TensorData::new(picks, shape), &Device::flex());
            let target = |index: &[usize]| {
                let mut own = index.to_vec();
                own[axis] = position(index) as usize;
                (own[0] * shape[1] + own[1]) * shape[2] + own[2]
            };
            let taken = Array::from_fn(&shape, |index| array.items[target(&index)]);
            check(x.clone().taken_along(axis as isize, Tensor::clone(&picks)), taken);
            let added = x.zeros_like().put_along(axis as isize, picks, x, Update::Add);
            check(added, sums(array, &shape, bits, target));
        }
        _ => {
            let rows = array.map(|item| item % 256);
            let values: Vec<f32> = rows.items.iter().map(|&item| item as f32).collect();
            let grad = Tensor::<3>::from_data(TensorData::new(values, shape), &Device::flex());
            let table: Tensor<3> =
                TakeLayerConfig::new(axis as isize).init().backward(grad, shape, indices(len));
            let target = |index: &[usize]| {
                let mut index = index.to_vec();
                index[axis] = ((index[axis] as isize * before + after) % len) as usize;
                (index[0] * shape[1] + index[1]) * shape[2] + index[2]
            };
            check(table.int(), sums(&rows, &shape, 32, target));
        }
    }
    Ok(())
}

fn run(input: &mut Unstructured) -> Result<()> {
    let dtype = *input.choose(&[DType::U8, DType::I16, DType::I32, DType::I64])?;
    let (shape, axis) = (input.arbitrary::<[u8; 3]>()?.map(usize::from), input.choose_index(3)?);
    let count = input.int_in_range(1..=10)?;
    if shape.iter().map(|len| len.max(&1)).product::<usize>() * count > MOST_ELEMENTS {
        return Ok(());
    }
    if input.ratio(1, 3)? {
        return run_formula(input, shape, axis);
    }
    let item =
        |at: isize| (at as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - 8 * dtype.size());
    let (tensors, arrays): (Vec<Tensor<3, Int>>, Vec<Array>) =
        views(input, (shape, dtype, count), item)?
            .into_iter()
            .map(|(tensor, array)| (Tensor::from_primitive::<Flex>(tensor), array))
            .unzip();
    let (first, array) = (tensors[0].clone(), &arrays[0]);
    match input.choose_index(8)? {
        4.. if !array.items.is_empty() => run_window(input, first, array, axis)?,
        0 => check(ops::concat(tensors, axis as isize), Array::concat(&arrays, axis)),
        1 => {
            let parts: Vec<_> = arrays.iter().map(|array| array.with_unit_axis(axis + 1)).collect();
            check::<4>(ops::stack(tensors, axis as isize + 1), Array::concat(&parts, axis + 1));
        }
        2 => check::<1>(ops::flatten(first, 0, -1), array.reshape(&[array.items.len()])),
        _ => {
            let [start, end, step] = input.arbitrary::<[i64; 3]>()?;
            let Ok(output) = ops::try_slice_onnx(first, &[start], &[end], &[axis as i64], &[step])
            else {
                assert_eq!(step, 0);
                return Ok(());
            };
            let len = shape[axis] as i64;
            let [start, end] = [start, end].map(|at| if at < 0 { at + len } else { at });
            let picks: Vec<_> = match step {
                1.. => (0..len).filter(|at| (start..end).contains(at)).collect(),
                _ => (0..len).rev().filter(|&at| end < at && at <= start).collect(),
            };
            let picks =
                picks.into_iter().step_by(step.unsigned_abs() as usize).map(|at| at as usize);
            check(output, array.take(axis, &picks.collect::<Vec<_>>()));
        }
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ran_out_of_input = run(&mut Unstructured::new(bytes));
});
