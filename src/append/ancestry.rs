//! Tracks how many leading rows two beams have in common, so that a reorder need not copy them.

use alloc::vec::Vec;
use core::ops::Range;

/// The table has an entry for each pair of beams, so their number is limited.
const MAX_BEAMS: usize = 256;

#[derive(Clone, Debug, Default)]
pub(super) struct Ancestry {
    axis: usize,
    beams: usize,
    common: Vec<usize>,
}

impl Ancestry {
    /// How many leading rows are known to be equal at two indices of `axis`.
    pub fn common(&self, axis: usize, one: usize, other: usize) -> usize {
        if axis == self.axis && self.beams > 0 { self.common[one * self.beams + other] } else { 0 }
    }

    pub fn reorder(&mut self, axis: usize, sources: &[usize], len: usize) {
        let sources = if sources.len() <= MAX_BEAMS { sources } else { &[] };
        let pairs = sources.iter().flat_map(|one| sources.iter().map(move |other| (*one, *other)));
        let common = |(one, other)| if one == other { len } else { self.common(axis, one, other) };
        *self = Self { axis, beams: sources.len(), common: pairs.map(common).collect() };
    }

    pub fn remove(&mut self, rows: Range<usize>) {
        for common in &mut self.common {
            *common -= (*common).clamp(rows.start, rows.end) - rows.start;
        }
    }
}
