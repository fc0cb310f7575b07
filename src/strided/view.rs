//! The moves that need no copy.

use super::region::{Side, check_reach};
use super::{Memory, Source};
use crate::plan::{Dims, Move, PerAxis, Window};

/// Another layout on a source's buffer, which stays inside it. It counts in elements.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub(crate) struct View {
    pub shape: Dims,
    pub strides: PerAxis<isize>,
    pub offset: usize,
}

impl View {
    /// An output that is not empty, as a view of the move's input if its strides allow one.
    ///
    /// # Panics
    /// If the source's own layout reaches outside its buffer.
    #[inline]
    pub fn of<M: Memory>(
        plan: &Move,
        output: usize,
        shape: Dims,
        source: &Source<'_, M>,
    ) -> Option<Self> {
        let (offset, strides) = match plan {
            Move::Reshape { from, .. } => {
                (source.offset, reshaped_strides(from, source.strides, &shape)?)
            }
            Move::Dense(_) => {
                let bytes = shape.iter().product::<usize>() * source.element.width();
                let dense = dense_strides(&shape);
                let strides = reshaped_strides(&shape, source.strides, &shape);
                (
                    source.offset,
                    strides.filter(|own| *own == dense && source.memory.bytes() == bytes)?,
                )
            }
            Move::Read(window) if window.border().is_none() => {
                let (lens, strides): (Dims, PerAxis<isize>) =
                    walked(window, source.strides).unzip();
                (first_element(window, source), reshaped_strides(&lens, &strides, &shape)?)
            }
            Move::Split(partition) => {
                let mut strides = PerAxis::new();
                partition.walk_piece(output, |walk| {
                    let stride = walk.step * source.strides[walk.axis];
                    strides.push(if walk.len == 1 { stride.max(1) } else { stride });
                });
                let first =
                    partition.range(output).start as isize * source.strides[partition.axis()];
                (source.offset.wrapping_add_signed(first), strides)
            }
            _ => return None,
        };
        let side = Side { element: source.element, start: offset, bytes: source.memory.bytes() };
        let reach = check_reach(side, shape.iter().copied().zip(strides.iter().copied()));
        reach.expect("a tensor's layout reaches outside its buffer");
        Some(Self { shape, strides, offset })
    }
}

/// The length and the stride of each of a window's walks, in a whole with these strides.
#[inline]
pub(super) fn walked(window: &Window, strides: &[isize]) -> impl Iterator<Item = (usize, isize)> {
    window.walks().iter().map(|walk| (walk.len, walk.step * strides[walk.axis]))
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
    let mut strides = PerAxis::from_elem(1, shape.len());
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
    let mut sources = shape.iter().zip(strides).rev().filter(|(len, _)| **len != 1);
    let mut result = PerAxis::from_elem(1, target.len());
    // The source axes taken so far end in an evenly strided run of `held` elements,
    // of which the target axes have used `used`.
    let (mut held, mut used, mut step) = (1, 1, 1isize);
    for (slot, &len) in result.iter_mut().zip(target).rev() {
        if len == 1 {
            *slot = (step * used as isize).max(1);
            continue;
        }
        if used == held {
            (held, step) = sources.next().map(|(&len, &stride)| (len, stride))?;
            used = 1;
        }
        *slot = step * used as isize;
        used *= len;
        while held < used {
            let (&len, &stride) = sources.next()?;
            if stride != step * held as isize {
                return None;
            }
            held *= len;
        }
    }
    Some(result)
}
