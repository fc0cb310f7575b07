//! Disjoint windows of one shape: what `cut` reads and `join` writes.

use alloc::vec::Vec;

use super::{Dims, PerAxis};

/// The indices `first`, `first + step`, ... on one axis, `len` of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub first: usize,
    pub len: usize,
    pub step: isize,
}

impl Span {
    /// Forgets a step or a start that selects nothing, so that a huge one cannot overflow.
    pub fn new(first: usize, len: usize, step: isize) -> Self {
        match len {
            0 => Self { first: 0, len, step: 1 },
            1 => Self { first, len, step: 1 },
            _ => Self { first, len, step },
        }
    }

    pub fn whole(len: usize) -> Self {
        Self { first: 0, len, step: 1 }
    }

    /// The shortest range that holds every index.
    pub fn hull(&self) -> core::ops::Range<usize> {
        let reach = self.len.saturating_sub(1) * self.step.unsigned_abs();
        let low = if self.step < 0 { self.first - reach } else { self.first };
        low..low + reach + self.len.min(1)
    }
}

/// Windows that lie inside `shape` and share no index. The constructors keep that true.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Partition {
    shape: Dims,
    cuts: Cuts,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cuts {
    /// One piece, which may leave gaps.
    Window(PerAxis<Span>),
    /// Consecutive ranges of an axis, which cover it.
    Along { axis: usize, ends: Dims },
    /// One piece for each index of an axis, without that axis.
    Each { axis: usize },
}

impl Partition {
    pub fn whole(shape: &[usize]) -> Self {
        Self::along(shape, 0, Dims::from_slice(&shape[..1]))
    }

    #[inline]
    pub fn window(shape: &[usize], spans: PerAxis<Span>) -> Self {
        let inside = |(span, &len): (&Span, &usize)| span.step != 0 && span.hull().end <= len;
        assert!(spans.len() == shape.len() && spans.iter().zip(shape).all(inside));
        Self { shape: Dims::from_slice(shape), cuts: Cuts::Window(spans) }
    }

    /// Piece `i` ends at `ends[i]` and starts where the one before it ends.
    pub fn along(shape: &[usize], axis: usize, ends: Dims) -> Self {
        assert!(ends.is_sorted() && ends.last() == Some(&shape[axis]));
        Self { shape: Dims::from_slice(shape), cuts: Cuts::Along { axis, ends } }
    }

    pub fn each(shape: &[usize], axis: usize) -> Self {
        assert!(axis < shape.len());
        Self { shape: Dims::from_slice(shape), cuts: Cuts::Each { axis } }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn count(&self) -> usize {
        match &self.cuts {
            Cuts::Window(_) => 1,
            Cuts::Along { ends, .. } => ends.len(),
            Cuts::Each { axis } => self.shape[*axis],
        }
    }

    /// The axis along which the pieces follow each other and leave no gap, if they do.
    pub fn axis(&self) -> Option<usize> {
        match self.cuts {
            Cuts::Window(_) => None,
            Cuts::Along { axis, .. } | Cuts::Each { axis } => Some(axis),
        }
    }

    /// The axis that the pieces lack.
    pub fn dropped_axis(&self) -> Option<usize> {
        match self.cuts {
            Cuts::Each { axis } => Some(axis),
            _ => None,
        }
    }

    /// Where a piece lies on an axis of the whole shape.
    #[inline(always)]
    pub fn span(&self, piece: usize, on: usize) -> Span {
        match &self.cuts {
            Cuts::Window(spans) => spans[on],
            Cuts::Along { axis, ends } if *axis == on => {
                let first = piece.checked_sub(1).map_or(0, |before| ends[before]);
                Span::new(first, ends[piece] - first, 1)
            }
            Cuts::Each { axis } if *axis == on => Span::new(piece, 1, 1),
            _ => Span::whole(self.shape[on]),
        }
    }

    /// A piece's span on every axis of the whole shape.
    pub fn spans(&self, piece: usize) -> impl Iterator<Item = Span> {
        (0..self.shape.len()).map(move |axis| self.span(piece, axis))
    }

    pub fn piece_shape(&self, piece: usize) -> Dims {
        let mut shape: Dims = self.spans(piece).map(|span| span.len).collect();
        if let Some(axis) = self.dropped_axis() {
            shape.remove(axis);
        }
        shape
    }

    pub fn piece_shapes(&self) -> Vec<Vec<usize>> {
        (0..self.count()).map(|piece| self.piece_shape(piece).to_vec()).collect()
    }
}
