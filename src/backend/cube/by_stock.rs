//! The moves that Burn's own GPU operations make rightly in one launch. Those are tuned for each
//! device and can fuse, so our kernels get only the rest.

use burn::backend::TensorMetadata;
use burn::backend::cubecl::dtype_to_storage_type;
use burn::tensor::DType;
use burn_cubecl::{CubeBackend, tensor::CubeTensor};

use super::{Input, allocate_dense};
use crate::backend::stock::{self, Uniform};
use crate::backend::{Target, to_shape};
use crate::error::Cause;
use crate::plan::{Move, ReduceOp};

/// So many terms stay within 1e-5 in any order. Burn may add all of a longer sum into one total.
pub(super) const MOST_STOCK_TERMS: usize = 160;
/// The most axes that Burn's GPU tensors have.
pub(in crate::backend) const MOST_AXES: usize = 8;

/// A conversion, a division or a short sum along one axis, as operations that can fuse.
pub(in crate::backend) fn arithmetic<B: Uniform<T>, T: TensorMetadata<Device = B::Device>>(
    plan: &Move,
    input: &mut Option<T>,
    dtype: DType,
) -> Option<T> {
    let own =
        input.as_ref().filter(|own| own.dtype().is_float() && !own.shape().contains(&0))?.dtype();
    match plan {
        Move::Dense(_) if own != dtype => Some(B::float_cast(input.take()?, dtype.into())),
        Move::Divide(..) => {
            stock::run_plain::<B, T>(plan, &mut [input.take()], Target::New(dtype)).ok()?.pop()
        }
        Move::Write(window, op @ (ReduceOp::Sum | ReduceOp::Mean))
            if own == dtype && window.repeats() <= MOST_STOCK_TERMS =>
        {
            let reduce = if *op == ReduceOp::Sum { B::float_sum_dim } else { B::float_mean_dim };
            let (shape, axis) = window.repeated_axis()?;
            let reshape = |tensor: T, shape: &[usize]| match *tensor.shape() == *shape {
                true => tensor,
                false => B::float_reshape(tensor, to_shape(shape)),
            };
            Some(reshape(reduce(reshape(input.take()?, &shape), axis), window.whole()))
        }
        _ => None,
    }
}

/// A copy of one tensor in another order, or of a slice that Burn's own call would copy too.
pub(super) fn copy(plan: &Move, output: usize, input: &Input) -> Result<Option<CubeTensor>, Cause> {
    let (shape, CubeTensor { client, dtype, .. }) = (plan.output_shape(output), &input.tensor);
    let source = match (plan, plan.window(output)) {
        _ if shape.contains(&0) => None,
        (Move::Reshape { .. } | Move::Dense(_), _) => input.readable(),
        (_, Some(window)) if window.is_slice() => {
            let first: isize = window
                .starts()
                .iter()
                .zip(&input.strides)
                .map(|(start, stride)| start * stride)
                .sum();
            let is_aligned = (first as u64 * dtype.size() as u64)
                .is_multiple_of(client.properties().memory.alignment);
            // Burn would give a view, and this is none that it reads rightly.
            if is_aligned && window.walks().iter().all(|walk| walk.step == 1) {
                return Ok(None);
            }
            let (slice, inputs) = (Move::Read(window), &mut [Some(input.tensor.clone())]);
            return Ok(
                stock::run_plain::<CubeBackend, _>(&slice, inputs, Target::New(*dtype))?.pop()
            );
        }
        (_, Some(window)) => {
            let unmerged = window.unmerged().filter(|own| own.piece().len() <= MOST_AXES);
            unmerged.and_then(|own| input.view(&Move::Read(own), 0, *dtype))
        }
        _ => None,
    };
    let Some(source) = source else { return Ok(None) };
    let dense = allocate_dense(&input.tensor, &shape, *dtype)?;
    cubecl::std::tensor::copy_into(
        client,
        source.binding(),
        dense.clone().binding(),
        dtype_to_storage_type(*dtype),
    );
    Ok(Some(dense))
}
