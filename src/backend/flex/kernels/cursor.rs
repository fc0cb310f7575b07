//! Steps through the indices of some axes without dividing.

use crate::plan::{Dims, per_axis};
use crate::strided::Axis;

/// An index of some axes, with its offsets in their source and their destination.
pub(super) struct Cursor<'a> {
    axes: &'a [Axis],
    index: Dims,
    pub src: isize,
    pub dst: isize,
}

impl<'a> Cursor<'a> {
    /// The index that has this number in row-major order.
    #[inline(always)]
    pub fn new(axes: &'a [Axis], mut number: usize) -> Self {
        let (mut index, mut src, mut dst) = (per_axis(axes.len(), |_| 0), 0, 0);
        for (at, axis) in index.iter_mut().zip(axes).rev() {
            (number, *at) = if number < axis.len {
                (0, number)
            } else {
                (number / axis.len, number % axis.len)
            };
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
            let steps = if *at + 1 < axis.len { 1 } else { -(*at as isize) };
            *at = at.wrapping_add_signed(steps);
            (self.src, self.dst) = (self.src + steps * axis.src, self.dst + steps * axis.dst);
            if steps == 1 {
                return;
            }
        }
    }
}
