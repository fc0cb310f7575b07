//! A section is a part of an output in which every element is computed in the same way.
//!
//! A window treats each axis by itself, so each axis is cut into sections first. A reflect pad of
//! `[a b c]` by 1 has three: `b` backwards, `a b c` forwards, and `b` backwards. The sections of
//! the whole output are all combinations of one section from each axis.

use alloc::vec::Vec;

use smallvec::{SmallVec, smallvec};

use super::axes::LenStride;
use super::coverage::{SectionLayout, covers_once, is_dense};
use super::region::LayoutError;
use crate::plan::PerAxis;

/// One strided part of the source, which is copied or added into a section.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct SumInput {
    pub src: isize,
    /// The source's stride for each of the section's axes.
    pub strides: PerAxis<isize>,
    /// The lengths and strides of the source's axes that are reduced into each element.
    pub reduced_axes: SmallVec<[LenStride; 4]>,
}

impl SumInput {
    pub(super) fn new(src: isize, strides: &[isize], reduced_axis: LenStride) -> Self {
        let reduced_axes = if reduced_axis.0 == 1 { smallvec![] } else { smallvec![reduced_axis] };
        Self { src, strides: PerAxis::from_slice(strides), reduced_axes }
    }

    pub fn addend_count(&self) -> usize {
        self.reduced_axes.iter().map(|&(len, _)| len).product()
    }
}

/// A section without inputs is a gap. A section with one input that reduces no axis is a copy.
#[derive(Clone, Debug, Default)]
pub(super) struct Section {
    pub dst: isize,
    pub axes: PerAxis<LenStride>,
    pub terms: SmallVec<[SumInput; 1]>,
}

impl Section {
    pub fn new(dst: isize, axes: &[LenStride], terms: impl IntoIterator<Item = SumInput>) -> Self {
        Self { dst, axes: PerAxis::from_slice(axes), terms: terms.into_iter().collect() }
    }

    fn times(&self, other: &Self) -> Self {
        let mut product = Self::new(self.dst + other.dst, &self.axes, []);
        product.axes.extend_from_slice(&other.axes);
        for first in &self.terms {
            for term in &other.terms {
                let mut both = SumInput { src: first.src + term.src, ..first.clone() };
                both.strides.extend_from_slice(&term.strides);
                both.reduced_axes.extend_from_slice(&term.reduced_axes);
                product.terms.push(both);
            }
        }
        product
    }
}

/// Sections that cover one axis of a window, each index once.
pub(super) struct AxisSections {
    sections: Vec<Section>,
    /// The whole axis, as one gap.
    gap: Section,
}

impl AxisSections {
    pub fn over(axes: &[LenStride]) -> Self {
        Self { sections: Vec::new(), gap: Section::new(0, axes, []) }
    }

    pub fn push(&mut self, section: Section) {
        if section.axes.iter().all(|&(len, _)| len > 0) {
            self.sections.push(section);
        }
    }

    fn is_covered_once(&self) -> bool {
        let layout = |section: &Section| SectionLayout::new(section.dst, &section.axes);
        matches!(&self.sections[..], [only] if (only.dst, &only.axes) == (0, &self.gap.axes))
            || covers_once(layout(&self.gap), self.sections.iter().map(layout))
    }
}

/// Visits every combination of one section from each axis. A gap on one axis spans all later axes.
///
/// It first checks that the axes together span `elements` densely, and that the sections of each
/// axis cover it once. The combinations then cover `0..elements` once.
pub(super) fn for_each_section(
    all_axes: &[AxisSections],
    elements: usize,
    visit: &mut dyn FnMut(&Section) -> Result<(), LayoutError>,
) -> Result<(), LayoutError> {
    fn extend(
        so_far: &Section,
        all_axes: &[AxisSections],
        visit: &mut dyn FnMut(&Section) -> Result<(), LayoutError>,
    ) -> Result<(), LayoutError> {
        match all_axes.split_first() {
            None => visit(so_far),
            Some((axis_sections, rest)) if so_far.terms.is_empty() => {
                extend(&so_far.times(&axis_sections.gap), rest, visit)
            }
            Some((axis_sections, rest)) => axis_sections
                .sections
                .iter()
                .try_for_each(|section| extend(&so_far.times(section), rest, visit)),
        }
    }
    let spans = all_axes.iter().flat_map(|axis_sections| axis_sections.gap.axes.iter().copied());
    if !is_dense(spans, elements) || !all_axes.iter().all(AxisSections::is_covered_once) {
        return Err(LayoutError::Unsound);
    }
    extend(&Section::new(0, &[], [SumInput::default()]), all_axes, visit)
}
