//! Sorts and merges the axes that several layouts share, so that a kernel has the fewest loops.

use core::cmp::Reverse;

use smallvec::{Array, SmallVec};

use crate::plan::PerAxis;

/// A length and its stride, in elements.
pub(crate) type LenStride = (usize, isize);

/// A length with a stride in each of several layouts. The axes are sorted by the leading layout.
pub(crate) trait SharedAxis {
    fn len(&mut self) -> &mut usize;

    /// The leading layout's stride.
    fn lead(&self) -> isize;

    /// In the order of the layouts.
    fn strides(&mut self) -> impl Iterator<Item = &mut isize>;
}

/// An axis with its stride in each of any number of layouts. The first leads.
#[derive(Debug)]
pub(crate) struct MultiAxis {
    pub len: usize,
    pub strides: PerAxis<isize>,
}

impl SharedAxis for MultiAxis {
    fn len(&mut self) -> &mut usize {
        &mut self.len
    }

    fn lead(&self) -> isize {
        self.strides[0]
    }

    fn strides(&mut self) -> impl Iterator<Item = &mut isize> {
        self.strides.iter_mut()
    }
}

/// Makes the leading strides positive, and fall from the first axis to the last. `starts` are the
/// layouts' first offsets, which move where an axis is turned round.
#[inline]
pub(super) fn order(axes: &mut [impl SharedAxis], starts: &mut [isize]) {
    for axis in axes.iter_mut().filter(|axis| axis.lead() < 0) {
        let last = *axis.len() as isize - 1;
        for (start, stride) in starts.iter_mut().zip(axis.strides()) {
            (*start, *stride) = (*start + last * *stride, -*stride);
        }
    }
    axes.sort_unstable_by_key(|axis| Reverse(axis.lead()));
}

/// Joins neighbours that act as one axis in every layout.
#[inline]
pub(crate) fn merge<A: Array<Item: SharedAxis>>(axes: &mut SmallVec<A>) {
    axes.dedup_by(|inner, outer| {
        let len = *inner.len();
        let spans = |(inner, outer): (&mut isize, &mut isize)| {
            inner.checked_mul(len as isize) == Some(*outer)
        };
        let joins = inner.strides().zip(outer.strides()).all(spans);
        if joins {
            *inner.len() *= *outer.len();
            core::mem::swap(inner, outer);
        }
        joins
    });
}
