//! A checked part of an output, in which each element is a sum, a maximum or a minimum of source
//! elements.

use core::iter::once;

use smallvec::SmallVec;

use super::axes::{LenStride, MultiAxis, SharedAxis, merge, order};
use super::region::{BufferSide, LayoutError, LayoutError::Unsound, check_disjoint, check_reach};
use super::sections::{Section, SumInput};
use super::{Element, Memory, Source};
use crate::plan::{PerAxis, ReduceOp, per_axis};

/// How the source elements are combined into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Combine {
    /// A mean is a sum, divided.
    pub op: ReduceOp,
    pub divisor: usize,
    /// Whether the destination's own element is added too.
    pub onto: bool,
}

/// Offsets and strides are in elements. [`SumRegion::new`] is the only constructor, and it makes
/// the first four promises of a [`Region`](super::Region). Every length is at least 2.
#[derive(Clone, Debug)]
pub(crate) struct SumRegion<M> {
    source: M,
    elements: (Element, Element),
    dst: usize,
    axes: PerAxis<LenStride>,
    terms: SmallVec<[SumInput; 1]>,
}

impl<M: Memory> SumRegion<M> {
    /// Checks a section that is not empty.
    #[inline(always)]
    pub(super) fn new(
        source: &Source<'_, M>,
        dst: BufferSide,
        section: &Section,
    ) -> Result<Self, LayoutError> {
        let mut terms = section.terms.clone();
        let lens = || section.axes.iter().map(|&(len, _)| len);
        check_reach(dst, section.axes.iter().copied()).ok_or(Unsound)?;
        for term in &mut terms {
            let start = source.offset.checked_add_signed(term.src).ok_or(Unsound)?;
            let side = BufferSide { element: source.element, start, bytes: source.memory.bytes() };
            let reach =
                lens().zip(term.strides.iter().copied()).chain(term.reduced_axes.iter().copied());
            check_reach(side, reach)
                .filter(|()| term.strides.len() == section.axes.len())
                .ok_or(Unsound)?;
            term.src = start as isize;
        }

        // Every offset is now known to be inside a buffer, so nothing below overflows.
        let (mut shared_axes, mut starts) = (SmallVec::<[MultiAxis; 4]>::new(), PerAxis::new());
        for (at, &(len, dst)) in section.axes.iter().enumerate().filter(|(_, (len, _))| *len > 1) {
            let stride =
                |layout: usize| layout.checked_sub(1).map_or(dst, |term| terms[term].strides[at]);
            shared_axes.push(MultiAxis { len, strides: per_axis(terms.len() + 1, stride) });
        }
        starts.push(dst.start as isize);
        terms.iter().for_each(|term| starts.push(term.src));
        order(&mut shared_axes, &mut starts);
        merge(&mut shared_axes);
        for (layout, term) in (1..).zip(&mut terms) {
            term.strides = per_axis(shared_axes.len(), |at| shared_axes[at].strides[layout]);
            order(&mut term.reduced_axes, &mut starts[layout..=layout]);
            merge(&mut term.reduced_axes);
            term.src = starts[layout];
        }
        let axes = per_axis(shared_axes.len(), |at| (shared_axes[at].len, shared_axes[at].lead()));
        check_disjoint(axes.iter().copied(), 1)?;
        let elements = (source.element, dst.element);
        Ok(Self { source: source.memory, elements, dst: starts[0] as usize, axes, terms })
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
    pub fn axes(&self) -> &[LenStride] {
        &self.axes
    }

    /// Their offsets count from the start of the source's buffer.
    pub fn terms(&self) -> &[SumInput] {
        &self.terms
    }

    /// The elements that it writes.
    pub fn len(&self) -> usize {
        self.axes.iter().map(|&(len, _)| len).product()
    }

    /// Whether its one term reads each of the source's first `elements` once.
    #[cfg(feature = "flex")]
    pub fn reads_once(&self, elements: usize) -> bool {
        let [term] = &self.terms[..] else { return false };
        let lens = self.axes.iter().map(|&(len, _)| len);
        let axes = lens.zip(term.strides.iter().copied()).chain(term.reduced_axes.iter().copied());
        term.src == 0 && super::coverage::is_dense(axes, elements)
    }

    /// The number of source elements that go into each output element.
    pub fn addend_count(&self) -> usize {
        self.terms.iter().map(SumInput::addend_count).sum()
    }
}

impl SharedAxis for LenStride {
    fn len(&mut self) -> &mut usize {
        &mut self.0
    }

    fn lead(&self) -> isize {
        self.1
    }

    fn strides(&mut self) -> impl Iterator<Item = &mut isize> {
        once(&mut self.1)
    }
}
