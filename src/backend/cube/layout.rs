//! Which layouts Burn's own GPU kernels read correctly.
//!
//! They take a vector width from the axis of stride 1 and the smallest other stride, and assume
//! that it divides all strides (`tensor_vector_size_parallel` in CubeCL, and its twins in Burn's
//! fusion). They take a stride that equals the product of the faster lengths to mean dense
//! (`tensor_vector_size_perpendicular`), some overlapping rows for padded ones, and their matmul
//! refuses a matrix that has no stride of 1. Burn's later slices and reshapes keep a view's
//! strides, so the rule must outlast those too. Sorted by stride, the axes that move must:
//!
//! 1. begin with a stride of 1;
//! 2. each follow the one before it densely, or step over it by a multiple of the widest vector;
//! 3. all be dense, if another axis is a broadcast.
//!
//! The view must also start at an offset that the device can bind.

use burn_cubecl::tensor::CubeTensor;
use burn_std::{Metadata, Strides};

use crate::backend::to_shape;
use crate::plan::{Dims, PerAxis};
use crate::strided::View;

/// The rule above, for a device whose vectors have at most `widest` elements.
pub(super) fn is_readable(shape: &[usize], strides: &[isize], widest: usize) -> bool {
    let axes = || strides.iter().copied().zip(shape.iter().copied()).filter(|&(_, len)| len > 1);
    let broadcast = axes().any(|(stride, _)| stride == 0);
    let mut moving: PerAxis<_> = axes().filter(|&(stride, _)| stride != 0).collect();
    moving.sort_unstable();
    let mut dense = 1;
    moving.into_iter().all(|(stride, len)| {
        let steps_over = dense > 1 && stride > dense && stride % widest as isize == 0 && !broadcast;
        let fits = stride == dense || steps_over;
        dense = stride * len as isize;
        fits
    })
}

pub(super) fn widest_vector(tensor: &CubeTensor) -> usize {
    tensor.client.io_optimized_vector_sizes(1).max().unwrap_or(1)
}

/// An axis of length 1 gets the stride that steps over the axes after it, as in a dense tensor.
/// Burn's kernels look at it, though it moves nothing.
pub(super) fn metadata(shape: &[usize], strides: &[isize]) -> Metadata {
    let (mut strides, mut extent): (Dims, _) =
        (strides.iter().map(|&stride| stride as usize).collect(), 1);
    for (stride, &len) in strides.iter_mut().zip(shape).rev() {
        if len == 1 {
            *stride = extent;
        }
        extent = extent.max(*stride * len);
    }
    Metadata::new(to_shape(shape), Strides::new(&strides))
}

/// One past the last element that a layout reads.
pub(super) fn reach(shape: &[usize], strides: &[isize]) -> usize {
    let last = |(len, stride): (&usize, &isize)| len.saturating_sub(1) * stride.unsigned_abs();
    shape.iter().zip(strides).map(last).sum::<usize>() + 1
}

/// A view of `tensor`'s buffer as a tensor, if Burn can read it.
pub(super) fn show(
    tensor: &CubeTensor,
    shape: &[usize],
    View { strides, offset, .. }: &View,
) -> Option<CubeTensor> {
    let bytes = |elements: usize| elements as u64 * tensor.elem_size() as u64;
    let start = bytes(*offset);
    if !start.is_multiple_of(tensor.client.properties().memory.alignment)
        || !is_readable(shape, strides, widest_vector(tensor))
    {
        return None;
    }
    let unused = tensor.handle.size_in_used() - start - bytes(reach(shape, strides));
    let mut view = tensor.clone();
    view.handle = view.handle.offset_start(start).offset_end(unused);
    *view.meta = metadata(shape, strides);
    Some(view)
}
