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
            (number, *at) = if number < axis.len {
                (0, number)
            } else {
                (number / axis.len, number % axis.len)
            };
            (src, dst) = (src + *at as isize * axis.src, dst + *at as isize * axis.dst);
        }
        Self { axes, index, src, dst }
    }

    /// The source offset of each index, in row-major order.
    #[inline(always)]
    pub fn offsets(axes: &'a [A]) -> impl Iterator<Item = isize> {
        let (count, mut cursor): (usize, Self) =
            (axes.iter().map(|&axis| axis.into().len).product(), Self::new(axes, 0));
        (0..count).map(move |_| {
            let offset: isize = cursor.src;
            cursor.advance();
            offset
        })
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

impl From<(usize, isize)> for Axis {
    /// A length with its stride in the source.
    #[inline(always)]
    fn from((len, src): (usize, isize)) -> Self {
        Self { len, src, dst: 0 }
    }
}
