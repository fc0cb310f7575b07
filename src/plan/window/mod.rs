//! A window maps each index of one tensor, the piece, to an index of another, the whole. It is
//! `as_strided` in terms of indices, without any memory layout.
//!
//! For a whole of shape `[4, 6]`, and with sub-axes written as `(len, axis, step)`:
//!
//! | Operation | Piece | Starts | Sub-axes |
//! |---|---|---|---|
//! | `x[1:3, ::2]` | `[2, 3]` | `[1, 0]` | `(2, 0, 1)`, `(3, 1, 2)` |
//! | transpose | `[6, 4]` | `[0, 0]` | `(6, 1, 1)`, `(4, 0, 1)` |
//! | `unfold(1, 3, 1)` | `[4, 4, 3]` | `[0, 0]` | `(4, 0, 1)`, `(4, 1, 1)`, `(3, 1, 1)` |
//! | `h w -> h (w 2)` | `[4, 12]` | `[0, 0]` | `(4, 0, 1)`, `(6, 1, 1)`, `(2, 0, 0)` |

#[cfg(any(feature = "flex", feature = "_cube"))]
mod kinds;

use core::ops::Range;

use super::{Dims, Padding, PerAxis, per_axis};

/// The indices `first`, `first + step`, ... on one axis, `len` of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

    /// All of each axis.
    #[inline]
    pub fn wholes(shape: &[usize]) -> PerAxis<Self> {
        per_axis(shape.len(), |axis| Self { first: 0, len: shape[axis], step: 1 })
    }
}

/// A loop of `len` indices, `step` apart, along an axis of the whole. A step of 0 repeats an
/// element.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SubAxis {
    pub len: usize,
    pub axis: usize,
    pub step: isize,
}

impl SubAxis {
    /// The distance from its first index to its last.
    #[inline]
    fn reach(self) -> isize {
        isize::try_from(self.len.saturating_sub(1)).unwrap_or(isize::MAX).saturating_mul(self.step)
    }
}

/// What a window reads outside the whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Border {
    /// The part of the whole that the window covers, padded.
    Pad(Padding),
    /// All of the whole, again and again.
    Wrap,
}

/// The sub-axes are nested loops that begin at `starts`, the slowest first. They visit the piece's
/// elements in row-major order. Each axis of the piece is one or more sub-axes, and no sub-axis has
/// length 1.
///
/// The sub-axes on one axis of the whole either nest into one range inside it, or are at most two.
/// They go past the axis' ends only if there is a border. If that border is not a constant, such an
/// axis has one sub-axis, of step 1.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Window {
    whole: Dims,
    piece: Dims,
    starts: PerAxis<isize>,
    sub_axes: PerAxis<SubAxis>,
    border: Option<Border>,
    /// Whether the caller's spelling has groups of axes: in the whole, and in the piece.
    grouped: [bool; 2],
}

impl Window {
    /// The window fills the piece, and leaves the whole only if it has a border. The kernels do not
    /// count on that, so only tests check it.
    #[inline(always)]
    pub fn new(
        whole: &[usize],
        piece: Dims,
        starts: PerAxis<isize>,
        sub_axes: impl IntoIterator<Item = SubAxis>,
        border: Option<Border>,
    ) -> Self {
        let (whole, grouped) = (per_axis(whole.len(), |axis| whole[axis]), [false; 2]);
        let mut window = Self { whole, piece, starts, sub_axes: PerAxis::new(), border, grouped };
        sub_axes
            .into_iter()
            .filter(|sub_axis| sub_axis.len != 1)
            .for_each(|sub_axis| window.sub_axes.push(sub_axis));
        if border.is_some() && window.stays_inside() {
            window.border = None;
        }
        debug_assert!(
            window.border.is_some() || window.stays_inside(),
            "a window leaves its tensor"
        );
        debug_assert_eq!(
            super::product(window.sub_axes.iter().map(|sub_axis| &sub_axis.len)),
            super::product(&window.piece)
        );
        window
    }

    fn stays_inside(&self) -> bool {
        self.piece.contains(&0) || (0..self.whole.len()).rev().all(|axis| self.is_inside(axis))
    }

    /// One span on each axis. `piece` has the spans' lengths, give or take axes of length 1.
    #[inline(always)]
    pub fn of_spans(whole: &[usize], piece: Dims, spans: &[Span]) -> Self {
        let starts = per_axis(spans.len(), |axis| spans[axis].first as isize);
        let sub_axis =
            |(axis, span): (usize, &Span)| SubAxis { len: span.len, axis, step: span.step };
        Self::new(whole, piece, starts, spans.iter().enumerate().map(sub_axis), None)
    }

    /// A box of the shape `piece` that begins at `starts`, and may pass the whole's ends.
    #[inline]
    pub fn shifted(whole: &[usize], piece: Dims, starts: PerAxis<isize>, border: Border) -> Self {
        let sub_axes = piece.iter().enumerate().map(|(axis, &len)| SubAxis { len, axis, step: 1 });
        Self::new(whole, per_axis(piece.len(), |axis| piece[axis]), starts, sub_axes, Some(border))
    }

    /// A range of one axis.
    pub fn slab(whole: &[usize], axis: usize, range: Range<usize>) -> Self {
        let mut spans = Span::wholes(whole);
        spans[axis] = Span::new(range.start, range.len(), 1);
        Self::of_spans(whole, per_axis(spans.len(), |axis| spans[axis].len), &spans)
    }

    /// Notes on which sides a pattern has groups. The sub-axes cannot show a group whose other axes
    /// have length 1.
    #[inline(always)]
    pub fn with_groups(mut self, grouped: [bool; 2]) -> Self {
        self.grouped = grouped;
        self
    }

    pub fn whole(&self) -> &[usize] {
        &self.whole
    }

    pub fn piece(&self) -> &[usize] {
        &self.piece
    }

    pub fn starts(&self) -> &[isize] {
        &self.starts
    }

    pub fn sub_axes(&self) -> &[SubAxis] {
        &self.sub_axes
    }

    /// `None` if the window stays inside.
    pub fn border(&self) -> Option<Border> {
        self.border
    }

    /// The constant outside the whole, where there is one.
    pub fn fill(&self) -> f64 {
        match self.border {
            Some(Border::Pad(Padding::Constant(value))) => value,
            _ => 0.0,
        }
    }

    pub(super) fn with_zeros_outside(mut self) -> Self {
        if let Some(Border::Pad(Padding::Constant(value))) = &mut self.border {
            *value = 0.0;
        }
        self
    }

    /// The sub-axes on an axis, with their positions among all.
    pub fn sub_axes_on(&self, axis: usize) -> impl Iterator<Item = (usize, SubAxis)> + Clone {
        let on_axis =
            move |(_, sub_axis): &(usize, SubAxis)| sub_axis.axis == axis && sub_axis.step != 0;
        self.sub_axes.iter().copied().enumerate().filter(on_axis)
    }

    /// The product of the lengths of the repeating sub-axes.
    pub fn repeats(&self) -> usize {
        self.sub_axes
            .iter()
            .filter(|sub_axis| sub_axis.step == 0)
            .map(|sub_axis| sub_axis.len)
            .product()
    }

    /// An upper bound on how often the window shows any one element.
    pub fn max_overlaps(&self) -> usize {
        let on_axis = |axis: usize| {
            let mut sub_axes = self.sub_axes_on(axis).map(|(_, sub_axis)| sub_axis);
            let (Some(a), Some(b)) = (sub_axes.next(), sub_axes.next()) else { return 1 };
            let steps_over =
                |outer: SubAxis, inner: SubAxis| outer.step.abs() > inner.reach().abs();
            let are_apart =
                self.nested_range(axis).is_some() || steps_over(a, b) || steps_over(b, a);
            if are_apart { 1 } else { a.len.min(b.len) }
        };
        self.repeats() * (0..self.whole.len()).map(on_axis).product::<usize>()
    }

    /// The lowest index that the sub-axes on an axis reach, and one past the highest.
    #[inline]
    pub fn hull(&self, axis: usize) -> Range<isize> {
        let mut hull = self.starts[axis]..self.starts[axis].saturating_add(1);
        for sub_axis in self.sub_axes.iter().filter(|sub_axis| sub_axis.axis == axis) {
            let end = if sub_axis.step < 0 { &mut hull.start } else { &mut hull.end };
            *end = end.saturating_add(sub_axis.reach());
        }
        hull
    }

    #[inline]
    pub fn is_inside(&self, axis: usize) -> bool {
        let hull = self.hull(axis);
        hull.start >= 0 && hull.end as usize <= self.whole[axis]
    }

    /// The range of an axis in which its sub-axes reach each index once, if they nest into such a
    /// range.
    pub fn nested_range(&self, axis: usize) -> Option<Range<usize>> {
        let (mut reached, mut left) = (1, self.sub_axes_on(axis).count());
        while left > 0 {
            reached *= self
                .sub_axes_on(axis)
                .find(|(_, sub_axis)| sub_axis.step.unsigned_abs() == reached)?
                .1
                .len;
            left -= 1;
        }
        let hull = self.hull(axis);
        self.is_inside(axis).then_some(hull.start as usize..hull.end as usize)
    }

    fn covers(&self, axis: usize) -> bool {
        self.nested_range(axis) == Some(0..self.whole[axis])
    }

    /// Whether the piece is only a reshape of the whole.
    #[inline(always)]
    pub(super) fn keeps_order(&self) -> bool {
        let (mut axes, mut sub_axes) =
            (self.whole.iter().enumerate().rev(), self.sub_axes.iter().rev());
        let is_in_order_on = |(axis, &len): (usize, &usize)| {
            let mut reached = 1;
            while reached < len {
                match sub_axes.next() {
                    Some(sub_axis)
                        if (sub_axis.axis, sub_axis.step) == (axis, reached as isize)
                            && sub_axis.len > 0 =>
                    {
                        reached = reached.saturating_mul(sub_axis.len);
                    }
                    _ => return false,
                }
            }
            reached == len
        };
        (self.border.is_none() && axes.all(is_in_order_on) && sub_axes.next().is_none())
            || (self.whole.contains(&0) && self.piece.contains(&0))
    }

    fn is_one_to_one(&self) -> bool {
        self.repeats() == 1
            && !self.piece.contains(&0)
            && (0..self.whole.len()).all(|axis| self.covers(axis))
    }

    /// Whether the piece has fewer elements than the whole, and none twice or from outside.
    pub fn is_part(&self) -> bool {
        self.border.is_none()
            && self.repeats() == 1
            && (0..self.whole.len()).all(|axis| self.sub_axes_on(axis).count() <= 1)
            && self.piece.iter().product::<usize>() < self.whole.iter().product()
    }

    /// The inverse window, if this one is a one-to-one map.
    pub(super) fn inverse(&self) -> Option<Self> {
        if !self.is_one_to_one() {
            return None;
        }
        let mut starts = PerAxis::from_elem(0, self.piece.len());
        let mut sub_axes = PerAxis::new();
        let (mut axis, mut step) = (self.piece.len() - 1, 1);
        for sub_axis in self.sub_axes.iter().rev() {
            while step == self.piece[axis] {
                (axis, step) = (axis - 1, 1);
            }
            let sign = sub_axis.step.signum();
            starts[axis] += ((sub_axis.len - 1) * step) as isize * isize::from(sign < 0);
            let place = (sub_axis.axis, -sub_axis.step.abs());
            sub_axes.push((place, SubAxis { len: sub_axis.len, axis, step: sign * step as isize }));
            step *= sub_axis.len;
        }
        sub_axes.sort_unstable_by_key(|(place, _)| *place);
        let sub_axes = sub_axes.into_iter().map(|(_, sub_axis)| sub_axis);
        let inverse = Self::new(&self.piece, self.whole.clone(), starts, sub_axes, None);
        Some(inverse.with_groups([self.grouped[1], self.grouped[0]]))
    }
}
