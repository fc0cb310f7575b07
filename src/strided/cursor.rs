//! Steps through the indices of some axes in row-major order, without dividing.

use super::Axis;
use crate::plan::{Dims, per_axis};

/// An index of some axes, with its offsets in their source and their destination.
pub(crate) struct Cursor<'a, A = Axis> {
    axes: &'a [A],
    index: Dims,
    pub src: isize,
    pub dst: isize,
}

impl<'a, A: Copy + Into<Axis>> Cursor<'a, A> {
    /// The index that has this number in row-major order.
    #[inline(always)]
    pub fn new(axes: &'a [A], mut number: usize) -> Self {
        let (mut index, mut src, mut dst) = (per_axis(axes.len(), |_| 0), 0, 0);
        for (at, axis) in index.iter_mut().zip(axes).rev() {
            let axis: Axis = (*axis).into();
            (number, *at) = split_number(number, axis.len);
            (src, dst) = (src + *at as isize * axis.src, dst + *at as isize * axis.dst);
        }
        Self { axes, index, src, dst }
    }

    #[inline(always)]
    pub fn index(&self) -> &[usize] {
        &self.index
    }

    /// The last index is followed by the first.
    #[inline(always)]
    pub fn advance(&mut self) {
        for (at, axis) in self.index.iter_mut().zip(self.axes).rev() {
            let axis: Axis = (*axis).into();
            let steps = if *at + 1 < axis.len { 1 } else { -(*at as isize) };
            *at = at.wrapping_add_signed(steps);
            (self.src, self.dst) = (self.src + steps * axis.src, self.dst + steps * axis.dst);
            if steps == 1 {
                return;
            }
        }
    }
}

/// The offset of each index of some lengths and strides, in row-major order. A sum asks for a few
/// offsets at each of its steps, and making a [`Cursor`] each time would slow a short sum down.
#[inline(always)]
pub(crate) fn offsets(axes: &[(usize, isize)]) -> impl Iterator<Item = isize> {
    let (&(len, stride), outer) = axes.split_last().unwrap_or((&(1, 0), &[]));
    (0..outer.iter().map(|&(len, _)| len).product()).flat_map(move |mut number: usize| {
        let mut start: isize = 0;
        for &(len, stride) in outer.iter().rev() {
            let (rest, at) = split_number(number, len);
            (number, start) = (rest, start + at as isize * stride);
        }
        (0..len as isize).map(move |at| start + at * stride)
    })
}

/// The quotient and the remainder. It divides only if it must, because a division is slow.
#[inline(always)]
fn split_number(number: usize, len: usize) -> (usize, usize) {
    if number < len { (0, number) } else { (number / len, number % len) }
}
