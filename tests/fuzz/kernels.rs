//! From plan to region to kernel: views with any strides, against the oracle.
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

/// Axes may be flipped, broadcast or overlapping. The buffer ends with the last element read.
fn view(
    input: &mut Unstructured,
    shape: [usize; 3],
    dtype: DType,
) -> Result<(Tensor<3, Int>, Array)> {
    let mut strides = vec![];
    for _ in shape {
        let dense =
            input.choose(&[1, 1, shape[0], shape[1], shape[2], shape[1] * shape[2]])?.to_owned();
        strides.push(dense as isize * input.choose(&[1, 1, 0, -1, 2, 3, 4])?);
    }
    let reaches =
        || shape.iter().zip(&strides).map(|(len, stride)| len.saturating_sub(1) as isize * stride);
    let offset = reaches().map(|reach| -reach.min(0)).sum::<isize>() + input.int_in_range(0..=3)?;
    let len = offset + reaches().map(|reach| reach.max(0)).sum::<isize>() + 1;
    if len as usize > 8 * MOST_ELEMENTS {
        return Err(libfuzzer_sys::arbitrary::Error::IncorrectFormat);
    }
    let item =
        |at: isize| (at as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - 8 * dtype.size());
    let array = Array::from_fn(&shape, |index| {
        item(
            offset
                + index
                    .iter()
                    .zip(&strides)
                    .map(|(&at, stride)| at as isize * stride)
                    .sum::<isize>(),
        )
    });
    let bytes = (0..len).flat_map(|at| item(at).to_le_bytes().into_iter().take(dtype.size()));
    let layout = Layout::new(shape.into(), strides, offset as usize);
    let tensor = FlexTensor::new(Bytes::from_bytes_vec(bytes.collect()), layout, dtype);
    Ok((Tensor::from_primitive::<Flex>(tensor), array))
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
            check::<2>(x.folded(1, step), sums(array, &folded, bits, target));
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
    let views = (0..count).map(|_| view(input, shape, dtype)).collect::<Result<Vec<_>>>()?;
    let (tensors, arrays): (Vec<_>, Vec<_>) = views.into_iter().unzip();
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
