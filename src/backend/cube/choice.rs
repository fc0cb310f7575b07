//! Decides what runs a shape operation on a GPU, with fusion and without.
//!
//! We use Burn's kernel when it is correct and takes one launch, because it is tuned for each device and
//! may fuse with its neighbours. Our kernels get the rest.

use alloc::boxed::Box;

use burn::backend::TensorMetadata;
use burn::tensor::DType;
use burn_cubecl::tensor::CubeTensor;

use super::{GpuInput, terms};
use crate::backend::Target;
use crate::plan::{Lookup, ReduceOp, ShapeOp};

/// A sum of so many terms stays within 1e-5 in any order. Burn may add a longer one into one total.
pub(super) const MAX_STOCK_TERMS: usize = 160;
/// The most axes that Burn's GPU tensors have.
pub(in crate::backend) const MAX_GPU_RANK: usize = 8;
/// A fused `cat` tests each element against its inputs' ranges in turn.
const MAX_FUSED_INPUTS: usize = 8;

/// What makes an output that is no view.
pub(super) enum GpuMethod {
    /// Burn's operations, as [`is_fusable`] describes.
    Fusable,
    /// Burn's operations, as on a backend without our kernels.
    Stock,
    /// CubeCL's kernel that copies this view into row-major order.
    Contiguous(Box<CubeTensor>),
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
    plan: &ShapeOp,
    output: usize,
    inputs: &[Option<GpuInput>],
    target: &Target<CubeTensor>,
) -> GpuMethod {
    let shape = plan.output_shape(output);
    let counts = terms(plan).into_iter().chain([&shape[..]]).map(|shape| shape.iter().product());
    let is_too_large = counts
        .chain(inputs.iter().flatten().map(GpuInput::reach))
        .any(|count: usize| count > limit);
    match (plan, inputs, target) {
        (ShapeOp::Take(_), [Some(table), _], _)
            if is_fusable(plan, &table.tensor, target.dtype()) =>
        {
            GpuMethod::Fusable
        }
        _ if is_too_large || plan.lookup().is_some_and(|lookup| lookup.rows.contains(&0)) => {
            GpuMethod::Stock
        }
        (ShapeOp::Take(_), ..) => GpuMethod::Take,
        (ShapeOp::Scatter(..), ..) => GpuMethod::Scatter,
        (_, [Some(input)], &Target::New(dtype)) if !shape.contains(&0) => {
            match input.readable().is_some_and(|tensor| is_fusable(plan, &tensor, dtype)) {
                true => GpuMethod::Fusable,
                false if dtype == input.tensor.dtype => choose_copy(plan, output, input),
                false => GpuMethod::Copy,
            }
        }
        _ => GpuMethod::Copy,
    }
}

/// Whether it runs as Burn's element-wise operations and reductions, which can fuse. Those are a gather
/// along an axis, a cast, a division, and a short sum along one axis.
pub(in crate::backend) fn is_fusable(
    plan: &ShapeOp,
    input: &impl TensorMetadata,
    dtype: DType,
) -> bool {
    match plan {
        ShapeOp::Take(Lookup { along, rows, .. }) => along.is_some() && !rows.contains(&0),
        _ if !input.dtype().is_float() || input.shape().contains(&0) => false,
        ShapeOp::Dense(_) => input.dtype() != dtype,
        ShapeOp::Divide(..) => true,
        ShapeOp::Write(window, ReduceOp::Sum | ReduceOp::Mean) => {
            input.dtype() == dtype
                && window.repeats() <= MAX_STOCK_TERMS
                && window.repeated_axis().is_some()
        }
        _ => false,
    }
}

/// Whether fusion sees it as Burn's `cat`. That saves a launch, but slows all that is fused with it. Stock
/// Burn takes more launches for a split's gradient anyway, so that gradient runs alone.
pub(in crate::backend) fn is_fusable_cat<T>(plan: &ShapeOp, inputs: &[Option<T>]) -> bool {
    matches!(plan, ShapeOp::Join(partition) if !partition.holds_gradients)
        && inputs.len() <= MAX_FUSED_INPUTS
        && inputs.iter().all(Option::is_some)
}

/// Burn gets a copy of one tensor in another order, and a slice that its own `slice` would copy too.
fn choose_copy(plan: &ShapeOp, output: usize, input: &GpuInput) -> GpuMethod {
    let CubeTensor { client, dtype, .. } = &input.tensor;
    let source: Option<CubeTensor> = match (plan, plan.window(output)) {
        (ShapeOp::Reshape { .. } | ShapeOp::Dense(_), _) => input.readable(),
        (_, Some(window)) if window.is_slice() => {
            let starts = window.starts().iter().zip(&input.strides);
            let first: isize = starts.map(|(start, stride)| start * stride).sum();
            let is_aligned = (first as u64 * dtype.size() as u64)
                .is_multiple_of(client.properties().memory.alignment);
            // Burn would then return a view, of a kind that its own kernels misread.
            let gives_view =
                is_aligned && window.sub_axes().iter().all(|sub_axis| sub_axis.step == 1);
            return if gives_view { GpuMethod::Copy } else { GpuMethod::Stock };
        }
        (_, Some(window)) => {
            let unmerged = window.unmerged().filter(|window| window.piece().len() <= MAX_GPU_RANK);
            unmerged.and_then(|window| input.view(&ShapeOp::Read(window), 0, *dtype))
        }
        _ => None,
    };
    source.map_or(GpuMethod::Copy, |source| GpuMethod::Contiguous(Box::new(source)))
}
