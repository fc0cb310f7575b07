//! The dtype of a reduction's output, where it is not the input's.

use burn::backend::{Dispatch, DispatchTensor, TensorMetadata};
use burn::tensor::{DType, Device};

use crate::backend::{Target, converted, run_one, wide_int, widened};
use crate::error::Cause;
use crate::plan::{ReduceOp, ShapeOp};

/// The dtype of a sum of 8- or 16-bit ints, in which no such sum of `terms` terms can wrap around.
/// That is the device's default int dtype, or i64 if the default is too narrow.
pub(super) fn int_sum_dtype(input: &DispatchTensor, terms: usize) -> Result<DType, Cause> {
    let range = |dtype: DType| -> [i128; 2] {
        let count: i128 = 1 << (8 * dtype.size());
        if dtype.is_uint() { [0, count - 1] } else { [-count / 2, count / 2 - 1] }
    };
    let [least, most] = range(input.dtype()).map(|end| end * terms as i128);
    let default = wide_int::<Dispatch>(&input.device());
    if range(default)[0] <= least && most <= range(default)[1] {
        return Ok(default);
    }
    if Device::from(input.device()).supports_dtype(DType::I64) {
        return Ok(DType::I64);
    }
    let reason = "a sum of so many terms could overflow, and the device has no i64";
    Err(Cause::unsupported(input.dtype(), reason))
}

/// A reduction of floats into another float dtype. The kernels read f16 and bf16 straight into an f32
/// sum; every other conversion is a step of its own.
pub(super) fn reduce_as(
    plan: &ShapeOp,
    op: ReduceOp,
    mut input: DispatchTensor,
    dtype: DType,
) -> Result<DispatchTensor, Cause> {
    let is_sum: bool = matches!(op, ReduceOp::Sum | ReduceOp::Mean);
    if is_sum && dtype == DType::F64 {
        input = converted::<Dispatch>(input, dtype)?;
    }
    let accumulator: DType = if is_sum { widened(input.dtype()) } else { input.dtype() };
    let reduced = run_one::<Dispatch>(plan, &mut [Some(input)], Target::New(accumulator))?;
    converted::<Dispatch>(reduced, dtype)
}
