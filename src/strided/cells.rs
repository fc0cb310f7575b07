//! Parts of an output in which every element is made in the same way.
//!
//! A window treats each axis by itself. So each axis is cut into cells, whose list is called its
//! track, and the cells of the whole output are the products of one cell from each track.

use alloc::vec::Vec;

use smallvec::{SmallVec, smallvec};

use super::axes::Stretch;
use super::coverage::{Layout, covers_once, is_dense};
use super::region::Refusal;
use crate::plan::PerAxis;

/// What one place in the source gives to each element of a cell.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Term {
    pub src: isize,
    /// One for each of the cell's axes.
    pub strides: PerAxis<isize>,
    /// The source elements to combine, called taps, from the one that the strides lead to.
    pub taps: SmallVec<[Stretch; 4]>,
}

impl Term {
    pub(super) fn new(src: isize, strides: &[isize], taps: Stretch) -> Self {
        let taps = if taps.0 == 1 { smallvec![] } else { smallvec![taps] };
        Self { src, strides: PerAxis::from_slice(strides), taps }
    }

    pub fn tap_count(&self) -> usize {
        self.taps.iter().map(|&(len, _)| len).product()
    }
}

/// With no terms it is a gap, and with one that has no taps a copy.
#[derive(Clone, Debug, Default)]
pub(super) struct Cell {
    pub dst: isize,
    pub axes: PerAxis<Stretch>,
    pub terms: SmallVec<[Term; 1]>,
}

impl Cell {
    pub fn new(dst: isize, axes: &[Stretch], terms: impl IntoIterator<Item = Term>) -> Self {
        Self { dst, axes: PerAxis::from_slice(axes), terms: terms.into_iter().collect() }
    }

    fn times(&self, other: &Self) -> Self {
        let mut product = Self::new(self.dst + other.dst, &self.axes, []);
        product.axes.extend_from_slice(&other.axes);
        for own in &self.terms {
            for term in &other.terms {
                let mut both = Term { src: own.src + term.src, ..own.clone() };
                both.strides.extend_from_slice(&term.strides);
                both.taps.extend_from_slice(&term.taps);
                product.terms.push(both);
            }
        }
        product
    }
}

/// Cells that cover one axis of a window, each index once.
pub(super) struct Track {
    cells: Vec<Cell>,
    /// All of it, as one gap.
    gap: Cell,
}

impl Track {
    pub fn over(axes: &[Stretch]) -> Self {
        Self { cells: Vec::new(), gap: Cell::new(0, axes, []) }
    }

    pub fn push(&mut self, cell: Cell) {
        if cell.axes.iter().all(|&(len, _)| len > 0) {
            self.cells.push(cell);
        }
    }

    fn is_covered_once(&self) -> bool {
        let layout = |cell: &Cell| Layout::new(cell.dst, &cell.axes);
        matches!(&self.cells[..], [only] if (only.dst, &only.axes) == (0, &self.gap.axes))
            || covers_once(layout(&self.gap), self.cells.iter().map(layout))
    }
}

/// Visits the products of one cell from each track. A gap on one track spans all later ones.
///
/// It first checks that the tracks together span `elements` densely, and that each one's cells
/// cover it once. The products then cover `0..elements` once.
pub(super) fn each_cell(
    tracks: &[Track],
    elements: usize,
    visit: &mut dyn FnMut(&Cell) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    fn extend(
        so_far: &Cell,
        tracks: &[Track],
        visit: &mut dyn FnMut(&Cell) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        match tracks.split_first() {
            None => visit(so_far),
            Some((track, rest)) if so_far.terms.is_empty() => {
                extend(&so_far.times(&track.gap), rest, visit)
            }
            Some((track, rest)) => {
                track.cells.iter().try_for_each(|cell| extend(&so_far.times(cell), rest, visit))
            }
        }
    }
    let spans = tracks.iter().flat_map(|track| track.gap.axes.iter().copied());
    if !is_dense(spans, elements) || !tracks.iter().all(Track::is_covered_once) {
        return Err(Refusal::Unsound);
    }
    extend(&Cell::new(0, &[], [Term::default()]), tracks, visit)
}
