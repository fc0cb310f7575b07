//! Consecutive ranges of one axis: what a split reads and a join writes.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Dims, PerAxis, SubAxis, Window};

/// Pieces that follow each other along an axis of `shape`, and cover it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Partition {
    shape: Dims,
    axis: usize,
    pieces: PieceLayout,
    /// Whether the pieces are gradients, which stock Burn would add instead of joining.
    pub holds_gradients: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum PieceLayout {
    /// Where each piece ends.
    Ranges(Dims),
    /// One piece for each index, without the axis.
    Each,
    /// Where each piece ends, and the axes that it has in place of the one.
    Packed(Vec<(usize, Dims)>),
}

impl Partition {
    /// Piece `i` ends at `ends[i]` and starts where the one before it ends.
    #[inline]
    pub fn along(shape: Dims, axis: usize, ends: Dims) -> Self {
        assert!(ends.is_sorted() && ends.last() == Some(&shape[axis]));
        Self { shape, axis, pieces: PieceLayout::Ranges(ends), holds_gradients: false }
    }

    /// Pieces of these lengths.
    #[inline]
    pub fn of_lengths(shape: Dims, axis: usize, lens: impl Iterator<Item = usize>) -> Self {
        let (mut ends, mut end) = (Dims::new(), 0usize);
        for len in lens {
            end = end.saturating_add(len);
            ends.push(end);
        }
        Self::along(shape, axis, ends)
    }

    pub fn each(shape: Dims, axis: usize) -> Self {
        assert!(axis < shape.len());
        Self { shape, axis, pieces: PieceLayout::Each, holds_gradients: false }
    }

    /// Each piece has these axes in place of `axis`.
    pub fn packed(shape: Dims, axis: usize, pieces: impl IntoIterator<Item = Dims>) -> Self {
        let mut end = 0usize;
        let place = |lens: Dims| {
            end = end.saturating_add(super::product(&lens));
            (end, lens)
        };
        let pieces = PieceLayout::Packed(pieces.into_iter().map(place).collect());
        assert_eq!(end, shape[axis]);
        Self { shape, axis, pieces, holds_gradients: false }
    }

    /// If the windows are ranges of one axis that share no index: a partition with those
    /// pieces and the gaps between them, and for each of its pieces the window's number.
    #[cfg(any(feature = "flex", feature = "_cube"))]
    pub fn around(windows: &[Window]) -> Option<(Self, Vec<Option<usize>>)> {
        let filled = windows.iter().zip(0..).filter(|(window, _)| !window.piece().contains(&0));
        let mut slabs: Vec<_> =
            filled.map(|(window, at)| Some((window.as_slab()?, at))).collect::<Option<_>>()?;
        slabs.sort_unstable_by_key(|((_, range), _)| range.start);
        let (whole, axis) = (windows[0].whole(), slabs.first()?.0.0);
        let gap = |len: usize| (len > 0).then(|| (Dims::from_slice(&[len]), None));
        let (mut pieces, mut done) = (Vec::new(), 0);
        for ((on, range), at) in slabs {
            let piece = windows[at].piece();
            let lens = piece.get(axis..(piece.len() + axis + 1).checked_sub(whole.len())?)?;
            if on != axis || piece[..axis] != whole[..axis] || !piece.ends_with(&whole[axis + 1..])
            {
                return None;
            }
            pieces.extend(gap(range.start.checked_sub(done)?));
            pieces.push((Dims::from_slice(lens), Some(at)));
            done = range.end;
        }
        let (lens, numbers): (Vec<_>, _) =
            pieces.into_iter().chain(gap(whole[axis] - done)).unzip();
        Some((Self::packed(whole.into(), axis, lens), numbers))
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn axis(&self) -> usize {
        self.axis
    }

    #[inline]
    pub fn count(&self) -> usize {
        match &self.pieces {
            PieceLayout::Ranges(ends) => ends.len(),
            PieceLayout::Each => self.shape[self.axis],
            PieceLayout::Packed(pieces) => pieces.len(),
        }
    }

    /// Where a piece lies on the axis.
    #[inline]
    pub fn range(&self, piece: usize) -> Range<usize> {
        let end = |piece: usize| match &self.pieces {
            PieceLayout::Ranges(ends) => ends[piece],
            PieceLayout::Each => piece + 1,
            PieceLayout::Packed(pieces) => pieces[piece].0,
        };
        piece.checked_sub(1).map_or(0, end)..end(piece)
    }

    /// Calls `visit` with each axis of a piece, as a sub-axis through the whole.
    #[inline(always)]
    pub fn for_each_piece_axis(&self, piece: usize, mut visit: impl FnMut(SubAxis)) {
        for (axis, &len) in self.shape.iter().enumerate() {
            match &self.pieces {
                _ if axis != self.axis => visit(SubAxis { len, axis, step: 1 }),
                PieceLayout::Ranges(_) => {
                    visit(SubAxis { len: self.range(piece).len(), axis, step: 1 })
                }
                PieceLayout::Each => {}
                PieceLayout::Packed(pieces) => {
                    let lens = &pieces[piece].1;
                    for (at, &len) in lens.iter().enumerate() {
                        let step = lens[at + 1..].iter().product::<usize>().max(1) as isize;
                        visit(SubAxis { len, axis, step });
                    }
                }
            }
        }
    }

    #[inline]
    pub fn piece_shape(&self, piece: usize) -> Dims {
        let mut shape = Dims::new();
        self.for_each_piece_axis(piece, |sub_axis| shape.push(sub_axis.len));
        shape
    }

    pub fn window(&self, piece: usize) -> Window {
        let (mut starts, mut sub_axes) = (PerAxis::from_elem(0, self.shape.len()), PerAxis::new());
        starts[self.axis] = self.range(piece).start as isize;
        self.for_each_piece_axis(piece, |sub_axis| sub_axes.push(sub_axis));
        Window::new(&self.shape, self.piece_shape(piece), starts, sub_axes, None)
    }

    /// The same ranges, each as a piece of the whole's rank.
    pub fn with_axis_kept(&self) -> Self {
        let ends = (0..self.count()).map(|piece| self.range(piece).end).collect();
        Self::along(self.shape.clone(), self.axis, ends)
    }
}
