//! Questions about a window, by which a backend chooses its kernel.

use core::ops::Range;

use super::{Border, Span, SubAxis, Window};
use crate::plan::{Dims, Padding, PerAxis, per_axis};

impl Window {
    /// The least box that holds these windows of one whole. They are inside it, and not empty.
    pub fn around<'a>(windows: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let whole = windows.clone().next().expect("there is a window").whole();
        let span = |axis: usize| {
            let hulls = windows.clone().map(|window| window.hull(axis));
            let both = |one: Range<isize>, other: Range<isize>| {
                one.start.min(other.start)..one.end.max(other.end)
            };
            let hull = hulls.reduce(both).unwrap_or_default();
            Span::new(hull.start as usize, hull.len(), 1)
        };
        let spans: PerAxis<Span> = (0..whole.len()).map(span).collect();
        Self::of_spans(whole, per_axis(spans.len(), |axis| spans[axis].len), &spans)
    }

    /// The same elements, as a window of a box that holds them.
    pub fn within(self, around: &Self) -> Self {
        let starts = self.starts.iter().zip(&around.starts).map(|(start, first)| start - first);
        Self::new(&around.piece, self.piece, starts.collect(), self.sub_axes, None)
    }

    /// Whether an axis of the piece is made of several.
    pub fn merges(&self) -> bool {
        self.grouped[1] || self.sub_axes.len() > self.piece.iter().filter(|&&len| len != 1).count()
    }

    fn is_in_order(&self) -> bool {
        let place = |sub_axis: &SubAxis| (sub_axis.axis, -sub_axis.step);
        self.sub_axes.iter().all(|sub_axis| sub_axis.step > 0)
            && self.sub_axes.is_sorted_by_key(place)
    }

    /// The piece's length on each axis of the whole, if it is a box that finds a constant outside.
    #[inline]
    pub fn as_box(&self) -> Option<Dims> {
        let (mut extents, mut next) = (per_axis(self.whole.len(), |_| 1), 0);
        for sub_axis in &self.sub_axes {
            if sub_axis.step != 1
                || core::mem::replace(&mut next, sub_axis.axis + 1) > sub_axis.axis
            {
                return None;
            }
            extents[sub_axis.axis] = sub_axis.len;
        }
        matches!(self.border, None | Some(Border::Pad(Padding::Constant(_)))).then_some(extents)
    }

    /// The axis and the range, if the piece is in order and differs from the whole only there.
    pub fn as_slab(&self) -> Option<(usize, Range<usize>)> {
        let mut cut = (0..self.whole.len()).filter(|&axis| !self.covers(axis));
        let axis = cut.next().filter(|_| cut.next().is_none() && self.is_in_order())?;
        Some((axis, self.nested_range(axis)?))
    }
}

#[cfg(feature = "_cube")]
impl Window {
    /// The same elements with an axis for each sub-axis, if the window only splits, reorders or
    /// repeats the axes of the whole.
    pub fn unmerged(&self) -> Option<Self> {
        let is_all = self.sub_axes.iter().all(|sub_axis| sub_axis.step >= 0)
            && (0..self.whole.len()).all(|axis| self.covers(axis));
        let piece: Dims = self.sub_axes.iter().map(|sub_axis| sub_axis.len).collect();
        (is_all && !piece.is_empty()).then(|| Self { piece, grouped: [false; 2], ..self.clone() })
    }

    /// Whether it is a range of each axis, with any step.
    pub fn is_slice(&self) -> bool {
        self.border.is_none()
            && self.sub_axes.iter().all(|sub_axis| sub_axis.step != 0)
            && self.sub_axes.is_sorted_by(|one, next| one.axis < next.axis)
    }

    /// If one sub-axis repeats and the others are the whole in its order, this gives a shape of the
    /// piece in which that sub-axis is an axis, and its position.
    pub fn repeated_axis(&self) -> Option<(Dims, usize)> {
        let at = self.sub_axes.iter().position(|sub_axis| sub_axis.step == 0)?;
        let mut rest = self.clone();
        let len = rest.sub_axes.remove(at).len;
        let [before, after] = [&rest.sub_axes[..at], &rest.sub_axes[at..]]
            .map(|sub_axes| sub_axes.iter().map(|sub_axis| sub_axis.len).product::<usize>());
        let is_it = |&axis: &usize| {
            self.piece[axis] == len && self.piece[..axis].iter().product::<usize>() == before
        };
        rest.keeps_order().then(|| match (0..self.piece.len()).find(is_it) {
            Some(axis) => (self.piece.clone(), axis),
            None => ([before, len, after][..].into(), 1),
        })
    }
}
