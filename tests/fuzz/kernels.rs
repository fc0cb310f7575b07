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
    match input.choose_index(4)? {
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
