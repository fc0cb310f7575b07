//! Decides what runs a shape operation on a GPU, with fusion and without.
//!
//! We use Burn's kernel when it is correct and takes one launch, because it is tuned for each device and
//! may fuse with its neighbours. Our kernels get the rest.

use burn::backend::TensorMetadata;
use burn::tensor::DType;
use burn_cubecl::tensor::CubeTensor;

use super::{Input, terms};
use crate::backend::Target;
use crate::plan::{Lookup, Move, ReduceOp};

/// A sum of so many terms stays within 1e-5 in any order. Burn may add a longer one into one total.
pub(super) const MOST_STOCK_TERMS: usize = 160;
/// The most axes that Burn's GPU tensors have.
pub(in crate::backend) const MOST_AXES: usize = 8;
/// A fused `cat` tests each element against its inputs' ranges in turn.
const MOST_FUSED_INPUTS: usize = 8;

/// What makes an output that is no view.
pub(super) enum Method {
    /// Burn's operations, as [`is_fusable`] describes.
    Fusable,
    /// Burn's operations, as on a backend without our kernels.
    Stock,
    /// CubeCL's kernel that copies this view into row-major order.
    Contiguous(CubeTensor),
    /// Our gather kernel.
    Take,
    /// Burn's `scatter` for short sums, and our kernel for long ones.
    Scatter,
    /// Our copy and reduction kernels.
    Copy,
}

/// Our kernels count at most `limit` elements.
pub(super) fn choose(
    limit: usize,
    plan: &Move,
    output: usize,
    inputs: &[Option<Input>],
    target: &Target<CubeTensor>,
) -> Method {
    let shape = plan.output_shape(output);
    let counts = terms(plan).into_iter().chain([&shape[..]]).map(|shape| shape.iter().product());
    let is_too_large =
        counts.chain(inputs.iter().flatten().map(Input::reach)).any(|count: usize| count > limit);
    match (plan, inputs, target) {
        (Move::Take(_), [Some(table), _], _) if is_fusable(plan, &table.tensor, target.dtype()) => {
            Method::Fusable
        }
        _ if is_too_large || plan.lookup().is_some_and(|lookup| lookup.rows.contains(&0)) => {
            Method::Stock
        }
        (Move::Take(_), ..) => Method::Take,
        (Move::Scatter(..), ..) => Method::Scatter,
        (_, [Some(input)], &Target::New(dtype)) if !shape.contains(&0) => {
            match input.readable().is_some_and(|tensor| is_fusable(plan, &tensor, dtype)) {
                true => Method::Fusable,
                false if dtype == input.tensor.dtype => choose_copy(plan, output, input),
                false => Method::Copy,
            }
        }
        _ => Method::Copy,
    }
}

/// Whether it runs as Burn's element-wise operations and reductions, which can fuse. Those are a gather
/// along an axis, a cast, a division, and a short sum along one axis.
pub(in crate::backend) fn is_fusable(
    plan: &Move,
    input: &impl TensorMetadata,
    dtype: DType,
) -> bool {
    match plan {
        Move::Take(Lookup { along, rows, .. }) => along.is_some() && !rows.contains(&0),
        _ if !input.dtype().is_float() || input.shape().contains(&0) => false,
        Move::Dense(_) => input.dtype() != dtype,
        Move::Divide(..) => true,
        Move::Write(window, ReduceOp::Sum | ReduceOp::Mean) => {
            input.dtype() == dtype
                && window.repeats() <= MOST_STOCK_TERMS
                && window.repeated_axis().is_some()
        }
        _ => false,
    }
}

/// Whether fusion sees it as Burn's `cat`. That saves a launch, but slows all that is fused with it. Stock
/// Burn takes more launches for a split's gradient anyway, so that gradient runs alone.
pub(in crate::backend) fn is_fusable_cat<T>(plan: &Move, inputs: &[Option<T>]) -> bool {
    matches!(plan, Move::Join(partition) if !partition.holds_gradients)
        && inputs.len() <= MOST_FUSED_INPUTS
        && inputs.iter().all(Option::is_some)
}

/// Burn gets a copy of one tensor in another order, and a slice that its own `slice` would copy too.
fn choose_copy(plan: &Move, output: usize, input: &Input) -> Method {
    let CubeTensor { client, dtype, .. } = &input.tensor;
    let source: Option<CubeTensor> = match (plan, plan.window(output)) {
        (Move::Reshape { .. } | Move::Dense(_), _) => input.readable(),
        (_, Some(window)) if window.is_slice() => {
            let starts = window.starts().iter().zip(&input.strides);
            let first: isize = starts.map(|(start, stride)| start * stride).sum();
            let is_aligned = (first as u64 * dtype.size() as u64)
                .is_multiple_of(client.properties().memory.alignment);
            // Burn would then return a view, of a kind that its own kernels misread.
            let gives_view = is_aligned && window.walks().iter().all(|walk| walk.step == 1);
            return if gives_view { Method::Copy } else { Method::Stock };
        }
        (_, Some(window)) => {
            let unmerged = window.unmerged().filter(|window| window.piece().len() <= MOST_AXES);
            unmerged.and_then(|window| input.view(&Move::Read(window), 0, *dtype))
        }
        _ => None,
    };
    source.map_or(Method::Copy, Method::Contiguous)
}
