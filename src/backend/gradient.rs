//! The gradients of shape operations and formulas. Burn's tape and the layers' `backward` methods
//! both use them.

use burn::backend::{TensorMetadata, get_device_settings, tensor::BoolTensor};
use burn::tensor::DType;

use super::updates::{at_places, without_replaced};
use super::{
    InnerBackend, Outputs, Primitive, ShapeBackend, Target, apply, converted, dense, run_one,
    widened,
};
use crate::error::Cause;
use crate::plan::{FusedOp, GradRequest, PerTensor, ReduceOp, ShapeOp, Window, broadcast_window};

/// The gradient of one input of a shape operation that has one output, in that input's `dtype`.
/// `kept` is the input that [`ShapeOp::kept_input`] names.
pub(crate) fn gradient<B: InnerBackend>(
    plan: &ShapeOp,
    input: usize,
    dtype: DType,
    mut grad: Primitive<B>,
    kept: Option<Primitive<B>>,
) -> Result<Primitive<B>, Cause> {
    if let ShapeOp::Assign(_, values) | ShapeOp::Scatter(_, values, _) = plan {
        let part = match input {
            0 => without_replaced::<B>(plan, grad, kept)?,
            _ => summed_to::<B>(values, at_places::<B>(plan, grad, kept)?)?,
        };
        return converted::<B>(part, dtype);
    }
    match (plan.reduction(), kept) {
        (Some(_), Some(input)) => B::max_grad(plan, input, converted::<B>(grad, dtype)?),
        (mean, kept) => {
            if let Some((window, _)) = mean {
                if dtype.size() > grad.dtype().size() {
                    grad = converted::<B>(grad, dtype)?;
                }
                grad = apply::<B>(&ShapeOp::Divide(window.whole().into(), window.repeats()), grad)?;
            }
            // A reduction's gradient is converted before it is repeated, while it is small.
            if matches!(plan, ShapeOp::Write(..)) {
                grad = converted::<B>(grad, dtype)?;
            }
            let (adjoint, target) = (plan.adjoint_for(input), Target::New(grad.dtype()));
            let grad = match kept {
                // The gradient of a gather is a scatter without a table.
                Some(indices) => {
                    run_one::<B>(&adjoint, &mut [None, Some(indices), Some(grad)], target)
                }
                None => apply::<B>(&adjoint, grad),
            };
            converted::<B>(grad?, dtype)
        }
    }
}

/// The gradient of a tensor of this shape, from that of its broadcast.
fn summed_to<B: ShapeBackend>(shape: &[usize], grad: Primitive<B>) -> Result<Primitive<B>, Cause> {
    if *grad.shape() == *shape {
        return Ok(grad);
    }
    apply::<B>(&ShapeOp::write(broadcast_window(shape, &grad.shape()), ReduceOp::Sum), grad)
}

/// [`ShapeBackend::max_grad`] by Burn's comparisons, which a GPU fuses.
pub(super) fn max_grad_by_masks<B: ShapeBackend>(
    plan: &ShapeOp,
    input: Primitive<B>,
    grad: Primitive<B>,
) -> Result<Primitive<B>, Cause> {
    let ((window, _), dtype) = (plan.reduction().expect("it is a reduction"), input.dtype());
    let extreme = apply::<B>(plan, input.clone())?;
    let (misses, ties) = ties::<B>(window, input, extreme)?;
    let share = B::float_div(converted::<B>(grad, ties.dtype())?, ties);
    let spread = apply::<B>(&plan.adjoint(), converted::<B>(share, dtype)?)?;
    Ok(B::float_mask_fill(dense::<B>(spread)?, misses, 0.0.into()))
}

/// The gradients that are asked for. `tensors` are the fused operation's inputs, and then its
/// outputs' gradients, of which a missing one stands for zeros.
pub(crate) fn fused_gradients<B: ShapeBackend>(
    fused: &FusedOp,
    requests: &[GradRequest],
    tensors: &mut [Option<Primitive<B>>],
) -> Result<PerTensor<Option<Primitive<B>>>, Cause> {
    let (adjoint, places) =
        fused.adjoint(requests, |output| tensors[requests.len() + output].is_some());
    let mut made = Outputs::new();
    B::compute(&adjoint, tensors, &mut |terms| made.push(terms))?;
    let finish = |(place, request): (Option<usize>, &GradRequest)| {
        let (Some(place), Some((shape, dtype))) = (place, request) else { return Ok(None) };
        converted::<B>(summed_to::<B>(shape, made[place].clone())?, *dtype).map(Some)
    };
    places.into_iter().zip(requests).map(finish).collect()
}

/// A mask of the input's elements that differ from their maximum or minimum, and for each output
/// the number that equal it. One NaN makes the output NaN, so every NaN counts as equal.
pub(super) fn ties<B: ShapeBackend>(
    window: &Window,
    input: Primitive<B>,
    extreme: Primitive<B>,
) -> Result<(BoolTensor<B>, Primitive<B>), Cause> {
    let (bools, wide) =
        (get_device_settings::<B>(&input.device()).bool_dtype, widened(input.dtype()));
    let spread = dense::<B>(apply::<B>(&ShapeOp::Read(window.clone()), extreme)?)?;
    let input = dense::<B>(input)?;
    let equal = B::float_equal(spread, input.clone(), bools);
    let hits = B::bool_or(equal, B::nan_mask(input));
    let ones = B::bool_into_float(hits.clone(), wide.into());
    Ok((B::bool_not(hits), apply::<B>(&ShapeOp::Write(window.clone(), ReduceOp::Sum), ones)?))
}
