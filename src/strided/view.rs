//! Finds the offset and the strides of an output that needs no copy.

use alloc::vec::Vec;

use super::region::{BufferSide, check_reach};
use super::{Memory, Source};
use crate::plan::{PerAxis, ShapeOp, Window, per_axis};

/// Another layout on a source's buffer, which stays inside it. It counts in elements.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub(crate) struct View {
    pub strides: Vec<isize>,
    pub offset: usize,
}

impl View {
    /// An output that is not empty, as a view of the operation's input if its strides allow one.
    ///
    /// # Panics
    /// If the source's own layout reaches outside its buffer.
    #[inline(always)]
    pub fn of<M: Memory>(
        plan: &ShapeOp,
        output: usize,
        shape: &[usize],
        source: &Source<'_, M>,
    ) -> Option<Self> {
        let room = || shape.iter().map(|_| 1).collect::<Vec<isize>>();
        let (offset, strides) = match plan {
            ShapeOp::Reshape { from, .. } => {
                let axes = from.iter().copied().zip(source.strides.iter().copied());
                (source.offset, fit_strides(axes, shape, room())?)
            }
            ShapeOp::Dense(_) => {
                let (mut elements, mut strides) = (1, room());
                for ((slot, &len), &source_stride) in
                    strides.iter_mut().zip(shape).zip(source.strides).rev()
                {
                    (*slot, elements) = (elements as isize, elements * len);
                    if len > 1 && source_stride != *slot {
                        return None;
                    }
                }
                let is_all = source.memory.bytes() == elements * source.element.width();
                (source.offset, is_all.then_some(strides)?)
            }
            ShapeOp::Read(window) if window.border().is_none() => {
                let strides = fit_strides(view_axes(window, source.strides), shape, room())?;
                (first_element(window, source), strides)
            }
            ShapeOp::Split(partition) => {
                let mut strides = Vec::with_capacity(shape.len());
                partition.for_each_piece_axis(output, |sub_axis| {
                    let stride = sub_axis.step * source.strides[sub_axis.axis];
                    strides.push(if sub_axis.len == 1 { stride.max(1) } else { stride });
                });
                let first =
                    partition.range(output).start as isize * source.strides[partition.axis()];
                (source.offset.wrapping_add_signed(first), strides)
            }
            _ => return None,
        };
        let side =
            BufferSide { element: source.element, start: offset, bytes: source.memory.bytes() };
        let reach = check_reach(side, shape.iter().copied().zip(strides.iter().copied()));
        reach.expect("a tensor's layout reaches outside its buffer");
        Some(Self { strides, offset })
    }
}

/// The length and the stride of each of a window's sub-axes, in a whole with these strides.
#[inline]
pub(super) fn view_axes(
    window: &Window,
    strides: &[isize],
) -> impl DoubleEndedIterator<Item = (usize, isize)> {
    window.sub_axes().iter().map(|sub_axis| (sub_axis.len, sub_axis.step * strides[sub_axis.axis]))
}

/// Where a window that stays inside `whole` starts.
#[inline]
pub(super) fn first_element<M>(window: &Window, whole: &Source<'_, M>) -> usize {
    let steps = window.starts().iter().zip(whole.strides).map(|(start, stride)| start * stride);
    whole.offset.wrapping_add_signed(steps.sum())
}

/// Row-major strides, in elements. They stay positive when an axis is empty.
#[inline]
pub(crate) fn dense_strides(shape: &[usize]) -> PerAxis<isize> {
    let mut strides = per_axis(shape.len(), |_| 1);
    let mut stride = 1;
    for (slot, &len) in strides.iter_mut().zip(shape).rev() {
        *slot = stride;
        stride *= len.max(1) as isize;
    }
    strides
}

/// The strides that show a non-empty layout's elements, in the same order, in the shape
/// `target`; or `None` if that takes a copy. Unit axes get positive strides, because
/// Burn calls a layout with any other stride non-contiguous.
#[inline]
pub(crate) fn reshaped_strides(
    shape: &[usize],
    strides: &[isize],
    target: &[usize],
) -> Option<PerAxis<isize>> {
    fit_strides(
        shape.iter().copied().zip(strides.iter().copied()),
        target,
        per_axis(target.len(), |_| 1),
    )
}

/// [`reshaped_strides`] for these lengths and strides. `result` has a place for each of `target`.
#[inline(always)]
fn fit_strides<S: core::ops::DerefMut<Target = [isize]>>(
    axes: impl DoubleEndedIterator<Item = (usize, isize)>,
    target: &[usize],
    mut result: S,
) -> Option<S> {
    let mut sources = axes.rev().filter(|&(len, _)| len != 1);
    // The source axes taken so far end in an evenly strided run of `held` elements,
    // of which the target axes have used `used`.
    let (mut held, mut used, mut step) = (1, 1, 1isize);
    for (slot, &len) in result.iter_mut().zip(target).rev() {
        if len == 1 {
            *slot = (step * used as isize).max(1);
            continue;
        }
        if used == held {
            (held, step) = sources.next()?;
            used = 1;
        }
        *slot = step * used as isize;
        used *= len;
        while held < used {
            let (len, stride) = sources.next()?;
            if stride != step * held as isize {
                return None;
            }
            held *= len;
        }
    }
    Some(result)
}
