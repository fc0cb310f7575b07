//! A part of an output whose elements each combine several of the source's, checked.

use alloc::vec::Vec;
use core::cmp::Reverse;

use super::cells::{Cell, Stretch, Term};
use super::region::{Refusal, Refusal::Unsound, Side, check_disjoint, check_reach};
use super::{Element, Memory, Source};
use crate::plan::{PerAxis, ReduceOp};

/// How an element is made of its terms' taps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Combine {
    /// A mean is a sum, divided.
    pub op: ReduceOp,
    pub divisor: usize,
    /// Whether the destination's own element is added too.
    pub onto: bool,
}

/// Offsets and strides are in elements. [`Sum::new`] is the only constructor, and it makes
/// the first four promises of a [`Region`](super::Region). Every length is at least 2.
#[derive(Clone, Debug)]
pub(crate) struct Sum<M> {
    source: M,
    elements: (Element, Element),
    dst: usize,
    axes: PerAxis<Stretch>,
    terms: Vec<Term>,
}

impl<M: Memory> Sum<M> {
    /// Checks a cell that is not empty.
    pub(super) fn new(source: &Source<'_, M>, dst: Side, cell: &Cell) -> Result<Self, Refusal> {
        let mut terms = cell.terms.to_vec();
        let lens = || cell.axes.iter().map(|&(len, _)| len);
        check_reach(dst, cell.axes.iter().copied()).ok_or(Unsound)?;
        for term in &mut terms {
            let start = source.offset.checked_add_signed(term.src).ok_or(Unsound)?;
            let side = Side { element: source.element, start, bytes: source.memory.bytes() };
            let reach = lens().zip(term.strides.iter().copied()).chain(term.taps.iter().copied());
            check_reach(side, reach)
                .filter(|()| term.strides.len() == cell.axes.len())
                .ok_or(Unsound)?;
            term.src = start as isize;
            simplify_taps(term);
            term.strides.clear();
        }

        // Every offset is now known to be inside a buffer, so nothing below overflows.
        let mut order: PerAxis<usize> =
            (0..cell.axes.len()).filter(|&at| cell.axes[at].0 > 1).collect();
        order.sort_unstable_by_key(|&at| Reverse(cell.axes[at].1.abs()));
        let (mut first, mut axes) = (dst.start as isize, PerAxis::<Stretch>::new());
        for at in order {
            let ((len, stride), sign) = (cell.axes[at], cell.axes[at].1.signum());
            let turned = if sign < 0 { len as isize - 1 } else { 0 };
            first += turned * stride;
            let spans = |inner: isize, outer: Option<&isize>| {
                inner.checked_mul(sign * len as isize).as_ref() == outer
            };
            let joins = spans(stride, axes.last().map(|(_, outer)| outer))
                && terms
                    .iter()
                    .zip(&cell.terms)
                    .all(|(own, given)| spans(given.strides[at], own.strides.last()));
            let outer = if joins { axes.pop() } else { None };
            axes.push((len * outer.map_or(1, |(len, _)| len), stride.abs()));
            for (own, given) in terms.iter_mut().zip(&cell.terms) {
                own.src += turned * given.strides[at];
                own.strides.truncate(axes.len() - 1);
                own.strides.push(sign * given.strides[at]);
            }
        }
        check_disjoint(axes.iter().copied(), 1)?;
        let elements = (source.element, dst.element);
        Ok(Self { source: source.memory, elements, dst: first as usize, axes, terms })
    }

    pub fn source(&self) -> M {
        self.source
    }

    /// The source's and the destination's.
    pub fn elements(&self) -> (Element, Element) {
        self.elements
    }

    pub fn dst(&self) -> usize {
        self.dst
    }

    /// The destination's, the slowest first.
    pub fn axes(&self) -> &[Stretch] {
        &self.axes
    }

    /// Their offsets count from the start of the source's buffer.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The elements that it writes.
    pub fn len(&self) -> usize {
        self.axes.iter().map(|&(len, _)| len).product()
    }

    /// The source elements in each of them.
    pub fn tap_count(&self) -> usize {
        self.terms.iter().map(Term::tap_count).sum()
    }
}

/// Makes the taps walk up through memory, the slowest first, on the fewest axes.
fn simplify_taps(term: &mut Term) {
    for (len, stride) in term.taps.iter_mut().filter(|(_, stride)| *stride < 0) {
        term.src += (*len as isize - 1) * *stride;
        *stride = -*stride;
    }
    term.taps.sort_unstable_by_key(|&(_, stride)| Reverse(stride));
    term.taps.dedup_by(|inner, outer| {
        let joins = inner.1.checked_mul(inner.0 as isize) == Some(outer.1);
        if joins {
            *outer = (outer.0 * inner.0, inner.1);
        }
        joins
    });
}
