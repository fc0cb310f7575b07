//! The one place where a copy's kernel is chosen.

use super::costs::{Tabled, cheapest_table};
use super::kernel::{CopyKernel, MAX_STREAMS};
use super::thresholds::Thresholds;
use super::tiling::Tiling;
use crate::plan::PerAxis;
use crate::strided::{Axis, Region};

/// Shorter runs have too many partial cache lines at their ends to gain from non-temporal stores.
const SHORTEST_STREAMED: usize = 2048;

/// How the regions of one output are copied.
#[allow(clippy::large_enum_variant, reason = "a box would cost an allocation in each call")]
pub(crate) enum CopyOrder {
    /// All at once, interleaved, by one tiling whose inner axis counts the regions.
    Interleaved(Tiling),
    /// Side by side, in this many rows.
    Columns(usize),
    /// Each by its own tiling, the same fraction of all at a time, in this many bands.
    Bands(usize),
    /// Each by its own tiling, one after another.
    InTurn,
}

/// Chooses for one output.
#[derive(Clone, Copy)]
pub(crate) struct Chooser<'a> {
    pub limits: &'a Thresholds,
    /// Whether the CPU has the vector instructions without which some kernels are slow.
    pub has_vectors: bool,
    /// All that is copied into the output.
    pub bytes: usize,
}

impl Chooser<'_> {
    /// `None` if there are so few runs that it is fastest to copy them one by one.
    #[inline]
    pub fn method(self, regions: &[Region<&[u8]>]) -> Option<CopyOrder> {
        let runs = |region: &Region<&[u8]>| match region.elements() {
            (from, to) if from == to => region.axes().iter().map(|axis| axis.len).product(),
            _ => usize::MAX,
        };
        if self.bytes <= self.limits.tile
            && regions.iter().all(|region| runs(region) <= self.limits.direct)
        {
            return None;
        }
        if let Some(tiling) = interleaved(regions, self.limits.tile) {
            return Some(CopyOrder::Interleaved(tiling));
        }
        let columns = shared_rows(regions, self.bytes, self.limits).map(CopyOrder::Columns);
        let bands = || band_count(regions, self.bytes, self.limits).map(CopyOrder::Bands);
        Some(columns.or_else(bands).unwrap_or(CopyOrder::InTurn))
    }

    /// One region's kernel, with tiles that write about `target` bytes each.
    #[inline]
    pub fn tiling(self, region: &Region<&[u8]>, target: usize) -> Tiling {
        let ((from, to), axes, unit) = (region.elements(), region.axes(), region.unit());
        let run = Axis { len: region.run(), src: from.width() as isize, dst: to.width() as isize };
        if from != to {
            return Tiling::new(axes, run, (CopyKernel::Convert, None), target, false);
        }
        let (kernel, cross) = by_strides(axes, unit);
        let smallness = self.limits.table as f32 / region.bytes() as f32;
        if self.has_vectors
            && smallness <= 1.0
            && let Some(tabled) = cheapest_table(axes, unit, (kernel, cross), smallness)
        {
            return by_table(tabled, region.bytes(), target);
        }
        let kernel = match (kernel, unit) {
            (CopyKernel::Rows, 3 | 6) if self.has_vectors => CopyKernel::Pixels,
            (CopyKernel::Rows, SHORTEST_STREAMED..) if self.bytes >= self.limits.bypass_cache => {
                CopyKernel::Streamed
            }
            _ => kernel,
        };
        Tiling::new(axes, run, (kernel, cross), target, false)
    }
}

/// The kernel for runs of `unit` bytes, and the position of its cross axis.
#[inline]
pub(super) fn by_strides(axes: &[Axis], unit: usize) -> (CopyKernel, Option<usize>) {
    let Some((inner, outer)) = axes.split_last() else {
        return (CopyKernel::Rows, None);
    };
    let moving = (0..outer.len()).filter(|&at| outer[at].src != 0);
    let fastest = moving.min_by_key(|&at| outer[at].src.unsigned_abs());
    let crossing = fastest.filter(|&at| outer[at].src.unsigned_abs() < inner.src.unsigned_abs());
    if !matches!(unit, 1 | 2 | 4 | 8) {
        return (CopyKernel::Rows, crossing);
    }
    let unit = unit as isize;
    let Some(at) = fastest.filter(|&at| outer[at].src == unit && inner.dst == unit) else {
        return (CopyKernel::General, crossing);
    };
    let cross = outer[at];
    let interleaves = inner.len <= MAX_STREAMS && cross.dst == inner.len as isize * unit;
    let deinterleaves = cross.len <= MAX_STREAMS && inner.src == cross.len as isize * unit;
    if deinterleaves && !(interleaves && inner.len <= cross.len) {
        (CopyKernel::Deinterleave, Some(at))
    } else if interleaves {
        (CopyKernel::Interleave, Some(at))
    } else if inner.src == 0 {
        (CopyKernel::General, None)
    } else {
        (CopyKernel::Transpose, Some(at))
    }
}

/// `bytes` are the region's.
fn by_table(
    Tabled { kernel, table, axes, cross, .. }: Tabled,
    bytes: usize,
    target: usize,
) -> Tiling {
    // Each index of the cross axis also stands for the axes that lie inside it.
    let record = Axis { len: table.sources().len() * table.unit(), src: 1, dst: 1 };
    let inside = bytes / (axes.iter().map(|axis| axis.len).product::<usize>() * record.len);
    Tiling::new(&axes, record, (kernel, cross), target.div_ceil(inside), false).with_table(table)
}

/// One tiling for regions that differ only in their source and write alternate units, as a stack
/// on the last axis does.
#[inline]
pub(super) fn interleaved(regions: &[Region<&[u8]>], target: usize) -> Option<Tiling> {
    let first = regions.first()?;
    let (element, unit) = (first.elements().1, first.unit());
    let alternates = |(at, region): (usize, &Region<&[u8]>)| {
        region.elements() == (element, element)
            && (region.axes(), region.unit()) == (first.axes(), unit)
            && region.offsets().1 == first.offsets().1 + at * unit
    };
    if regions.len() < 2 || unit > 8 || !regions.iter().enumerate().all(alternates) {
        return None;
    }
    let mut axes = PerAxis::from_slice(first.axes());
    // No stride leads from one source to the next; this one rules out a de-interleave.
    axes.push(Axis { len: regions.len(), src: isize::MAX, dst: unit as isize });
    let choice = by_strides(&axes, unit);
    let width = element.width() as isize;
    let run = Axis { len: first.run(), src: width, dst: width };
    matches!(choice.0, CopyKernel::Interleave | CopyKernel::Transpose)
        .then(|| Tiling::new(&axes, run, choice, target, true))
}

/// The number of rows, if every region is one run in each, and the runs are of a length that suits columns.
fn shared_rows(regions: &[Region<&[u8]>], bytes: usize, limits: &Thresholds) -> Option<usize> {
    let rows = regions.first()?.axes().first()?.len;
    let is_column = |region: &Region<&[u8]>| {
        matches!(region.axes(), [axis] if axis.len == rows)
            && region.elements().0 == region.elements().1
    };
    let mean_run = bytes / (rows * regions.len());
    let suits = regions.len() > 1 && (limits.column..limits.banded_span).contains(&mean_run);
    (suits && bytes > limits.tile && regions.iter().all(is_column)).then_some(rows)
}

/// Regions that alternate within a page are copied in bands. Otherwise each would pull the whole
/// page through the cache.
fn band_count(regions: &[Region<&[u8]>], bytes: usize, limits: &Thresholds) -> Option<usize> {
    if regions.len() < 2 || bytes <= limits.tile {
        return None;
    }
    let spans: usize = regions.iter().map(Region::spans).sum();
    let bands = bytes / limits.band.max(regions.len() * limits.band_per_region);
    (bytes / spans < limits.banded_span && bands > 1).then_some(bands)
}
