//! Threads share a reduction by its outputs. A long one with few outputs, such as the sum of a whole
//! tensor, is first reduced in parts, so that there are outputs to share.

use burn::backend::{Flex, flex::FlexTensor};
use burn::tensor::DType;

use super::copy;
use crate::backend::{Target, apply, converted, run_one, widened};
use crate::error::Cause;
use crate::plan::{
    Dims, Partition, PerAxis, ReduceOp, ShapeOp, SubAxis, Window, broadcast_window, product,
};

/// It is fixed, so that a sum has the same bits on any number of threads.
const PARTS: usize = 16;
/// The kernels carry this many outputs in one step, which goes to one thread.
const MAX_OUTPUTS: usize = 1024;
/// A shorter reduction does not repay the second stage.
const MIN_BYTES: usize = 1 << 20;

/// The position of the sub-axis to divide, if this is a long reduction of floats with few outputs.
#[inline]
pub(super) fn sub_axis_to_divide(window: &Window, dtype: DType) -> Option<usize> {
    let is_long = product(window.piece()) * dtype.size() >= MIN_BYTES;
    if !is_long
        || !dtype.is_float()
        || product(window.whole()) > MAX_OUTPUTS
        || window.border().is_some()
    {
        return None;
    }
    window.sub_axes().iter().position(|sub_axis| sub_axis.step == 0 && sub_axis.len >= PARTS)
}

/// `divided` is what [`sub_axis_to_divide`] gave.
pub(super) fn reduce_in_parts(
    window: &Window,
    op: ReduceOp,
    divided: usize,
    input: FlexTensor,
    dtype: DType,
) -> Result<FlexTensor, Cause> {
    let lens: Dims = window.sub_axes().iter().map(|sub_axis| sub_axis.len).collect();
    let input =
        apply::<Flex>(&ShapeOp::Reshape { from: window.piece().into(), to: lens.clone() }, input)?;
    let (stage_op, accumulator) = match op {
        ReduceOp::Sum | ReduceOp::Mean => (ReduceOp::Sum, widened(dtype)),
        ReduceOp::Max | ReduceOp::Min => (op, dtype),
    };
    let stacked =
        |parts: usize| -> Dims { [parts].iter().chain(window.whole()).copied().collect() };
    // The results of `parts` parts of `len` steps each, from step `first` on, along a new first axis.
    let reduce_parts = |first: usize, parts: usize, len: usize| {
        let steps = Window::slab(&lens, divided, first..first + parts * len);
        let mut sub_axes: PerAxis<SubAxis> = window
            .sub_axes()
            .iter()
            .map(|sub_axis| SubAxis { axis: sub_axis.axis + 1, ..*sub_axis })
            .collect();
        sub_axes[divided].len = len;
        sub_axes.insert(divided, SubAxis { len: parts, axis: 0, step: 1 });
        let starts: PerAxis<isize> = [0].iter().chain(window.starts()).copied().collect();
        let write = Window::new(&stacked(parts), steps.piece().into(), starts, sub_axes, None);
        let terms = apply::<Flex>(&ShapeOp::Read(steps), input.clone())?;
        copy(&ShapeOp::Write(write, stage_op), 0, &[Some(terms)], Target::New(accumulator))
    };
    let (len, rest) = (lens[divided] / PARTS, lens[divided] % PARTS);
    let (mut partial, count) = (reduce_parts(0, PARTS, len)?, PARTS + usize::from(rest > 0));
    if rest > 0 {
        let join = ShapeOp::Join(Partition::of_lengths(stacked(count), 0, [PARTS, 1].into_iter()));
        let both = &mut [Some(partial), Some(reduce_parts(PARTS * len, 1, rest)?)];
        partial = run_one::<Flex>(&join, both, Target::New(accumulator))?;
    }
    let total = apply::<Flex>(
        &ShapeOp::Write(broadcast_window(&stacked(1), &stacked(count)), stage_op),
        partial,
    )?;
    let mut total =
        apply::<Flex>(&ShapeOp::Reshape { from: stacked(1), to: window.whole().into() }, total)?;
    if op == ReduceOp::Mean {
        total = apply::<Flex>(&ShapeOp::Divide(window.whole().into(), window.repeats()), total)?;
    }
    converted::<Flex>(total, dtype)
}
