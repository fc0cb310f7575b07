//! The functions that pick a tensor's elements by their positions.

use burn::tensor::{Int, Tensor, kind::Basic, ops::UnfoldOptions};

use super::run::BadIndex;
use super::{SliceRanges, bounds, functions, typed};
use crate::error::{LayerError, or_panic};
use crate::plan::{self, Blocks, OnnxBounds, Padding, PerAxis, Rule, Widths};

functions! {
    /// A view of the ranges that `Tensor::slice` would select.
    #[example("(x, s![.., .., 1..;2])" -> "Tensor<3>", "y.dims(), [2, 1, 3]")]
    fn slice | try_slice [const D: usize, K: Basic]
        (input: Tensor<D, K>, ranges: impl SliceRanges) -> Tensor<D, K>
    {
        typed::transform(&plan::Slice::Ranges(bounds(ranges)).checked()?, input)
    }

    /// A view of `start:end:step` on the named axes, as
    /// [`SliceLayerConfig::onnx`](crate::SliceLayerConfig::onnx) describes.
    #[example("(x, &[4], &[0], &[2], &[-2])" -> "Tensor<3>", "y.dims(), [2, 1, 2]")]
    fn slice_onnx | try_slice_onnx [const D: usize, K: Basic]
        (input: Tensor<D, K>, starts: &[i64], ends: &[i64], axes: &[i64], steps: &[i64])
        -> Tensor<D, K>
    {
        typed::transform(&plan::Slice::Onnx(OnnxBounds::new(starts, ends, axes, steps)).checked()?, input)
    }

    /// A view of `len` indices of one axis, which must all exist. A negative `start` counts
    /// from the end.
    #[example("(x, 2, -4, 3)" -> "Tensor<3>", "y.dims(), [2, 1, 3]")]
    fn narrow | try_narrow [const D: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize, start: isize, len: usize) -> Tensor<D, K>
    {
        typed::transform(&plan::Narrow { axis, start, len }, input)
    }

    /// A view of one index of an axis, without that axis. A negative index counts from the end.
    #[example("(x, 2, -1)" -> "Tensor<2>", "y.dims(), [2, 1]")]
    fn index | try_index [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize, index: isize) -> Tensor<D2, K>
    {
        typed::transform(&plan::Index(plan::Narrow { axis, start: index, len: 1 }), input)
    }

    /// Pads the last axes by (before, after) each, as [`PadLayer`](crate::PadLayer) describes.
    #[example("(x, &[(1, 0), (2, -1)], Padding::Edge)" -> "Tensor<3>", "y.dims(), [2, 2, 7]")]
    fn pad | try_pad [const D: usize, K: Basic]
        (input: Tensor<D, K>, widths: &[(isize, isize)], padding: Padding) -> Tensor<D, K>
    {
        typed::transform(&plan::Pad { widths: Widths::Given(widths.into()), padding }.checked()?, input)
    }

    /// Pads the ends of the last axes, until their lengths are multiples of these.
    #[example("(x, &[4, 4], Padding::Constant(0.0))" -> "Tensor<3>", "y.dims(), [2, 4, 8]")]
    fn pad_to_multiple | try_pad_to_multiple [const D: usize, K: Basic]
        (input: Tensor<D, K>, multiples: &[usize], padding: Padding) -> Tensor<D, K>
    {
        typed::transform(&plan::Pad { widths: Widths::ToMultiple(multiples.into()), padding }.checked()?, input)
    }

    /// NumPy's `roll`: any shift, and the shifts of a repeated axis add up.
    #[example("(x, &[1, -7], &[0, -1])" -> "Tensor<3>", "y.dims(), [2, 1, 6]")]
    fn roll | try_roll [const D: usize, K: Basic]
        (input: Tensor<D, K>, shifts: &[isize], axes: &[isize]) -> Tensor<D, K>
    {
        typed::transform(&plan::Roll { shifts: shifts.into(), axes: axes.into() }.checked()?, input)
    }

    /// Reverses these axes.
    #[example("(x, &[-1])" -> "Tensor<3>", "y.dims(), [2, 1, 6]")]
    fn flip | try_flip [const D: usize, K: Basic]
        (input: Tensor<D, K>, axes: &[isize]) -> Tensor<D, K>
    {
        typed::transform(&plan::Flip(PerAxis::from_slice(axes)).checked()?, input)
    }

    /// A view of the windows of `size` that start every `step`, with the window as a new last axis.
    #[example("(x, 2, 4, 2)" -> "Tensor<4>", "y.dims(), [2, 1, 2, 4]")]
    fn unfold | try_unfold [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize, size: usize, step: usize) -> Tensor<D2, K>
    {
        typed::transform(&plan::Unfold { axis, size, step }.checked()?, input)
    }

    /// Overlap-add, the adjoint of [`unfold()`]. The last axis is the window, and `axis` counts in
    /// the output.
    #[example("(x, 0, 4)" -> "Tensor<2>", "y.dims(), [10, 1]")]
    fn fold | try_fold [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize, step: usize) -> Tensor<D2, K>
    {
        typed::transform(&plan::Fold { axis, step }.checked()?, input)
    }

    /// im2col, with the arguments and the result of Burn's function of this name.
    #[example("(x.unsqueeze(), [1, 3], UnfoldOptions::new([1, 1], [0, 0], [1, 1]))" -> "Tensor<3>", "y.dims(), [1, 6, 4]")]
    fn unfold4d | try_unfold4d [K: Basic]
        (input: Tensor<4, K>, kernel: [usize; 2], options: UnfoldOptions) -> Tensor<3, K>
    {
        typed::transform(&plan::Unfold4d(Blocks { kernel, options }).checked()?, input)
    }

    /// col2im, with the arguments and the result of Burn's function of this name.
    #[example("(x, [2, 3], [1, 1], UnfoldOptions::new([1, 1], [0, 0], [1, 1]))" -> "Tensor<4>", "y.dims(), [2, 1, 2, 3]")]
    fn fold4d | try_fold4d [K: Basic]
        (input: Tensor<3, K>, size: [usize; 2], kernel: [usize; 2], options: UnfoldOptions)
        -> Tensor<4, K>
    {
        typed::transform(&plan::Fold4d { size, blocks: Blocks { kernel, options } }.checked()?, input)
    }
}

/// NumPy's `take`: the indices' axes replace `axis`, as [`TakeLayer`](crate::TakeLayer) describes.
///
/// # Panics
/// Where [`try_take`] returns an error, except that floats on a GPU get a row of NaNs for an
/// index out of range.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::ops;
/// let device = Device::default();
/// let table = Tensor::<1>::from_data([10.0, 20.0, 30.0], &device);
/// let rows: Tensor<1> = ops::take(table, 0, Tensor::<1, Int>::from_data([-1, 0], &device));
/// assert_eq!(rows.into_data().iter::<f32>().collect::<Vec<_>>(), [30.0, 10.0]);
/// ```
#[track_caller]
pub fn take<const D: usize, const DI: usize, const D2: usize, K: Basic>(
    input: Tensor<D, K>,
    axis: isize,
    indices: Tensor<DI, Int>,
) -> Tensor<D2, K> {
    or_panic(typed::take(&plan::Take(axis), input, indices, BadIndex::NanIfFloat))
}

/// [`take()`], with an error in place of a panic. On a GPU it waits for the indices, to check them.
pub fn try_take<const D: usize, const DI: usize, const D2: usize, K: Basic>(
    input: Tensor<D, K>,
    axis: isize,
    indices: Tensor<DI, Int>,
) -> Result<Tensor<D2, K>, LayerError> {
    typed::take(&plan::Take(axis), input, indices, BadIndex::Error)
}
