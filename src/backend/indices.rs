//! Indices on the host: checked, and sent back to a device.

use alloc::{format, vec::Vec};

use burn::backend::{Backend, TensorMetadata, tensor::IntTensor};
use burn::tensor::{DType, TensorData};

use super::wide_int;
use crate::allocation::{check_available, reserved};
use crate::error::Cause;
use crate::plan::Lookup;

/// Each of the lookup's indices as a position on its axis.
fn resolve(
    lookup: &Lookup,
    count: usize,
    indices: impl Iterator<Item = i128>,
) -> Result<Vec<usize>, Cause> {
    let (axis, len) = (lookup.axis, lookup.table[lookup.axis]);
    let mut positions = reserved(count)?;
    for index in indices {
        let position = if index < 0 { index + len as i128 } else { index };
        if !(0..len as i128).contains(&position) {
            return Err(Cause::IndexOutOfRange { index, axis, len });
        }
        positions.push(position as usize);
    }
    Ok(positions)
}

/// Waits for the device, and checks the indices.
pub(crate) fn read_positions<B: Backend>(
    lookup: &Lookup,
    indices: IntTensor<B>,
) -> Result<Vec<usize>, Cause> {
    let count = indices.shape().num_elements();
    // As in NumPy, nothing is out of range where an empty table gives an empty result.
    if count == 0 || lookup.table[lookup.axis] == 0 {
        return Ok(Vec::new());
    }
    check_available(count.saturating_mul(indices.dtype().size()))?;
    let failed = |message| Cause::Device { message };
    let data = burn_std::reader::try_read_sync(B::int_into_data(indices))
        .ok_or_else(|| failed("it cannot be read without waiting".into()))?
        .map_err(|error| failed(format!("{error}")))?;
    match data.dtype().is_uint() {
        true => resolve(lookup, count, data.iter::<u64>().map(i128::from)),
        false => resolve(lookup, count, data.iter::<i64>().map(i128::from)),
    }
}

/// The positions as a tensor of rank 1, in a dtype that holds them.
pub(crate) fn upload<B: Backend>(
    positions: &[usize],
    device: &B::Device,
) -> Result<IntTensor<B>, Cause> {
    let is_large = positions.iter().any(|&position| position > i32::MAX as usize);
    let dtype = if is_large { DType::I64 } else { wide_int::<B>(device) };
    // The conversion and the upload may each make another copy.
    check_available(positions.len().saturating_mul(3 * size_of::<i64>()))?;
    let indices: Vec<i64> = positions.iter().map(|&position| position as i64).collect();
    Ok(B::int_from_data(TensorData::new(indices, [positions.len()]).convert_dtype(dtype), device))
}
