//! The gradients of an assignment or a scatter, which are shape operations again.

use burn::backend::{TensorMetadata, get_device_settings, tensor::BoolTensor};
use burn::tensor::{DType, Slice};

use super::{
    InnerBackend, Primitive, Target, all_inputs, apply, dense, run_one, to_shape, wide_int,
};
use crate::allocation::check_available;
use crate::error::Cause;
use crate::plan::{Dims, Lookup, ShapeOp, Update, broadcast_window, per_axis};

/// The gradient of a tensor that values were written into.
pub(super) fn without_replaced<B: InnerBackend>(
    plan: &ShapeOp,
    grad: Primitive<B>,
    indices: Option<Primitive<B>>,
) -> Result<Primitive<B>, Cause> {
    if let ShapeOp::Scatter(.., Update::Add) = plan {
        return Ok(grad);
    }
    let (one, dtype) = (per_axis(grad.rank(), |_| 1), grad.dtype());
    let zero = Some(B::float_zeros(to_shape(&one), &grad.device(), dtype.into()));
    match indices {
        Some(_) => run_one::<B>(plan, &mut [Some(grad), indices, zero], Target::New(dtype)),
        None => run_one::<B>(plan, &mut [Some(grad), zero], Target::New(dtype)),
    }
}

/// The gradient of those values, after their broadcast.
pub(super) fn at_places<B: InnerBackend>(
    plan: &ShapeOp,
    grad: Primitive<B>,
    indices: Option<Primitive<B>>,
) -> Result<Primitive<B>, Cause> {
    let (ShapeOp::Scatter(lookup, _, update), Some(indices)) = (plan, indices) else {
        // A view would keep the whole gradient alive, and force the write of zeros into a copy.
        return dense::<B>(apply::<B>(&plan.adjoint(), grad)?);
    };
    let target = Target::New(grad.dtype());
    let taken = run_one::<B>(&plan.adjoint(), &mut [Some(grad), Some(indices.clone())], target)?;
    if *update == Update::Add || lookup.rows.contains(&0) {
        return Ok(taken);
    }
    Ok(match overwritten::<B>(lookup, indices)? {
        Some(mask) => B::float_mask_fill(taken, mask, 0.0.into()),
        None => taken,
    })
}

/// A mask of the values that a later value of the same scatter replaces, or `None` if none can be.
/// It scatters each value's number, gathers the numbers back, and compares.
fn overwritten<B: InnerBackend>(
    lookup: &Lookup,
    indices: Primitive<B>,
) -> Result<Option<BoolTensor<B>>, Cause> {
    let (shape, device, axis) = (Dims::from_slice(&indices.shape()), indices.device(), lookup.axis);
    let shares = |at: usize| at == axis || lookup.table[at] == 1;
    let rivals = per_axis(shape.len(), |at| if shares(at) { shape[at] } else { 1 });
    let count: usize = rivals.iter().product();
    if count == 1 {
        return Ok(None);
    }
    let numbers = B::int_reshape(arange::<B>(count, &device)?, to_shape(&rivals));
    let table = per_axis(shape.len(), |at| if shares(at) { lookup.table[at] } else { shape[at] });
    let numbered = Lookup { table, axis, rows: shape.clone(), along: Some(shape) };
    let (dtype, take) = (numbers.dtype(), ShapeOp::Take(numbered.clone()));
    let run =
        |plan: &ShapeOp, inputs: &mut [_]| run_one::<B>(plan, inputs, Target::New(dtype)).map(Some);
    let spread = |tensor: Primitive<B>, to: &[usize]| {
        dense::<B>(apply::<B>(&ShapeOp::read(broadcast_window(&tensor.shape(), to)), tensor)?)
    };
    // Only the elements that get a number are read, so the rest is never touched.
    check_available(
        numbered.table.iter().fold(dtype.size(), |bytes, &len| bytes.saturating_mul(len)),
    )?;
    let blank = B::int_empty(to_shape(&numbered.table), &device, dtype.into());
    let numbers = spread(numbers, &numbered.rows)?;
    let put = ShapeOp::Scatter(numbered.clone(), numbered.rows, Update::Replace);
    let latest = run(&put, &mut [Some(blank), Some(indices.clone()), Some(numbers.clone())])?;
    let [latest] = all_inputs(&mut [run(&take, &mut [latest, Some(indices)])?]);
    let differs = B::int_not_equal(latest, numbers, get_device_settings::<B>(&device).bool_dtype);
    spread(differs, &lookup.rows).map(Some)
}

/// The ints from 0 to `count - 1`, made on the device. Burn's `arange` either uploads them, which
/// `capture` cannot record, or takes quadratic time.
///
/// Each round squares the length, as a table of `row * len + column`.
fn arange<B: InnerBackend>(count: usize, device: &B::Device) -> Result<Primitive<B>, Cause> {
    let dtype = if count > i32::MAX as usize / 2 { DType::I64 } else { wide_int::<B>(device) };
    check_available(count.saturating_mul(2 * dtype.size()))?;
    let constant = |value: i64| B::int_full(to_shape(&[1]), value.into(), device, dtype.into());
    let first = |numbers: Primitive<B>, len: usize| B::int_slice(numbers, &[Slice::from(0..len)]);
    let (mut numbers, mut len) = (B::int_cat([constant(0), constant(1)].into(), 0), 2);
    while len < count {
        let rows = len.min(count.div_ceil(len));
        let starts = B::int_mul_scalar(first(numbers.clone(), rows), (len as i64).into());
        let table = B::int_add(
            B::int_reshape(starts, to_shape(&[rows, 1])),
            B::int_reshape(numbers, to_shape(&[1, len])),
        );
        len *= rows;
        numbers = B::int_reshape(table, to_shape(&[len]));
    }
    Ok(first(numbers, count))
}
