//! Orders the tiles of a copy plan, and shares them among threads.

use alloc::vec::Vec;
use core::{mem::MaybeUninit, ops::Range};

use super::super::isa::Isa;
use super::super::parallel::parallel_for;
use super::super::reduce::sums::SumSteps;
use super::block::Block;
use super::columns::{Column, GROUP, MAX_WIDE_ROWS, WIDE_ROW};
use super::routines::CopyFn;
use super::rows::copy_runs;
use crate::backend::flex::tiles::Thresholds;
use crate::backend::flex::tiles::{Chooser, CopyOrder, Tile, Tiling};
use crate::strided::{Axis, CopyPlan, Region};

/// A tiling with its kernel and its addresses.
pub(crate) struct Job<'a> {
    tiling: Tiling,
    tiles: usize,
    entry: CopyFn,
    origins: &'a [*const u8],
    dst: *mut u8,
}

// SAFETY: the sources are only read, and threads write different tiles of the destination.
unsafe impl Sync for Job<'_> {}

impl<'a> Job<'a> {
    /// `tiling` is the region's, `origins` its first source byte, and `out` its destination.
    #[inline]
    pub fn new(
        region: &Region<&[u8]>,
        tiling: Tiling,
        origins: &'a [*const u8],
        out: *mut u8,
        isa: Isa,
    ) -> Self {
        let entry = isa.entry(&tiling, region.elements());
        Self {
            entry,
            tiles: tiling.count(),
            tiling,
            origins,
            dst: out.wrapping_add(region.offsets().1),
        }
    }

    pub fn tiles(&self) -> usize {
        self.tiles
    }

    /// # Safety
    /// The job was made as [`Self::new`] says, its buffers are alive, and nobody else runs
    /// these tiles.
    #[inline]
    unsafe fn run(&self, tiles: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe { self.run_moved(tiles, (0, 0)) }
    }

    /// # Safety
    /// As for [`Self::run`], for the region with its source and destination moved by these bytes.
    #[inline]
    pub unsafe fn run_moved(&self, tiles: Range<usize>, shift: (isize, usize)) {
        assert!(tiles.end <= self.tiles);
        self.tiling.visit(tiles, |Tile { src, dst, axes }| {
            let dst = self.dst.wrapping_add(shift.1).wrapping_offset(*dst);
            let block = Block {
                origins: self.origins,
                src: src + shift.0,
                dst,
                axes,
                table: self.tiling.table(),
            };
            // SAFETY: the tile is part of a checked region, and the caller promises the rest. The
            // kernel was chosen for this tiling, from an instruction set that the CPU has.
            unsafe { (self.entry)(&block) }
        });
    }
}

/// Writes all that the copy plan covers, which if it is fresh is every byte of `out`.
///
/// # Safety
/// `out` is initialised, unless the copy plan is fresh.
#[inline]
pub(crate) unsafe fn write(
    copy_plan: &CopyPlan<&[u8]>,
    out: &mut [MaybeUninit<u8>],
    isa: Isa,
    limits: &Thresholds,
) {
    copy_regions(copy_plan, out, isa, limits);
    if copy_plan.sums().is_empty() {
        return;
    }
    let (combine, out) = (copy_plan.combine(), out.as_mut_ptr().cast::<u8>());
    let sums = copy_plan.sums().iter();
    let work = sums.clone().fold(0usize, |work, sum| {
        work.saturating_add(
            sum.len().saturating_mul(sum.addend_count().saturating_mul(sum.elements().0.width())),
        )
    });
    let steps = |sum| (SumSteps::new(sum, combine, out), isa.reduction(sum.elements(), combine.op));
    let mut jobs = smallvec::SmallVec::<[_; 1]>::new();
    sums.for_each(|sum| jobs.push(steps(sum)));
    // The sums usually lie side by side, so the same fraction of each reads the same cache lines.
    let most_steps = jobs.iter().map(|(steps, _)| steps.count()).max().unwrap_or(1);
    let bands = (work / limits.tile).clamp(1, most_steps);
    parallel_for(bands, work, limits, &|range| {
        for band in range {
            for (steps, entry) in &jobs {
                let first = |band: usize| match band {
                    0 => 0,
                    _ if band == bands => steps.count(),
                    _ => (steps.count() as u128 * band as u128 / bands as u128) as usize,
                };
                if first(band) < first(band + 1) {
                    // SAFETY: the sums are checked, `out` is borrowed, and each band has steps of
                    // its own. The kernel suits the sum's elements and the CPU.
                    unsafe { entry(steps, first(band)..first(band + 1)) }
                }
            }
        }
    });
}

/// # Panics
/// Unless `out` has the size that the copy plan was checked against.
fn copy_regions(
    copy_plan: &CopyPlan<&[u8]>,
    out: &mut [MaybeUninit<u8>],
    isa: Isa,
    limits: &Thresholds,
) {
    assert_eq!(out.len(), copy_plan.bytes());
    let regions = copy_plan.regions();
    let (bytes, out) = (regions.iter().map(Region::bytes).sum(), out.as_mut_ptr().cast::<u8>());
    let origin = |region: &Region<&[u8]>| region.source().as_ptr().wrapping_add(region.offsets().0);
    let chooser = Chooser { limits, has_vectors: isa.has_vectors(), bytes };
    let Some(method) = chooser.method(regions) else {
        for region in regions {
            let dst = out.wrapping_add(region.offsets().1);
            // SAFETY: the region is checked, converts nothing, and its buffers are borrowed.
            unsafe { copy_runs(origin(region), dst, region.axes(), region.unit()) };
        }
        return;
    };
    let origins: smallvec::SmallVec<[_; 8]> = regions.iter().map(origin).collect();
    let jobs = |bands: Option<usize>| {
        regions.iter().zip(origins.chunks(1)).map(move |(region, origin)| {
            let in_band = |bands: usize| (region.bytes() / bands).max(limits.band_per_region / 4);
            let tiling = chooser.tiling(region, bands.map_or(limits.tile, in_band));
            Job::new(region, tiling, origin, out, isa)
        })
    };
    let column = |(region, &src): (&Region<&[u8]>, _)| {
        let (Axis { src: src_stride, dst: dst_stride, .. }, bytes) =
            (region.axes()[0], region.unit());
        Column { src, src_stride, dst: out.wrapping_add(region.offsets().1), dst_stride, bytes }
    };
    // SAFETY: the jobs and the columns are those of the regions, whose buffers this function
    // borrows, and each is run once.
    unsafe {
        match method {
            CopyOrder::Interleaved(tiling) => {
                run_in_turn(&[Job::new(&regions[0], tiling, &origins, out, isa)], bytes, limits);
            }
            CopyOrder::Columns(rows) => {
                let columns: Vec<_> = regions.iter().zip(&origins).map(column).collect();
                run_in_columns(&columns, rows, isa, bytes, limits);
            }
            CopyOrder::Bands(bands) => {
                run_in_bands(&jobs(Some(bands)).collect::<Vec<_>>(), bands, bytes, limits);
            }
            CopyOrder::InTurn if bytes <= limits.tile => {
                jobs(None).for_each(|job| job.run(0..job.tiles))
            }
            CopyOrder::InTurn => run_in_turn(&jobs(None).collect::<Vec<_>>(), bytes, limits),
        }
    }
}

/// Some rows of each group of columns, then the next rows.
///
/// # Safety
/// The columns are checked regions of `rows` rows, whose buffers are alive.
unsafe fn run_in_columns(
    columns: &[Column],
    rows: usize,
    isa: Isa,
    bytes: usize,
    limits: &Thresholds,
) {
    let (entry, groups) = (isa.kernel::<Column>(), columns.len().div_ceil(GROUP));
    let most = if bytes / rows >= WIDE_ROW { MAX_WIDE_ROWS } else { rows };
    let height = (limits.tile * groups / (bytes / rows)).clamp(1, most);
    parallel_for(rows.div_ceil(height) * groups, bytes, limits, &|turns| {
        for turn in turns {
            let (top, left) = (turn / groups * height, turn % groups * GROUP);
            let group = &columns[left..columns.len().min(left + GROUP)];
            // SAFETY: the caller's promise, and each turn has a part of its own. The CPU has the
            // instruction set.
            unsafe { entry(group, top..rows.min(top + height)) }
        }
    });
}

/// All the tiles of one job, then all of the next.
///
/// # Safety
/// As for [`Job::run`], for all the tiles of each job.
unsafe fn run_in_turn(jobs: &[Job<'_>], bytes: usize, limits: &Thresholds) {
    let mut total = 0;
    let count = |job: &Job<'_>| {
        total += job.tiles;
        total
    };
    let ends: smallvec::SmallVec<[usize; 8]> = jobs.iter().map(count).collect();
    parallel_for(total, bytes, limits, &|tiles| {
        let first = ends.partition_point(|&end| end <= tiles.start);
        for (job, &end) in jobs[first..].iter().zip(&ends[first..]) {
            let start = end - job.tiles;
            if start >= tiles.end {
                break;
            }
            // SAFETY: the caller's promise, and `parallel_for` gives out each tile once.
            unsafe { job.run(tiles.start.max(start) - start..tiles.end.min(end) - start) };
        }
    });
}

/// The same fraction of every job, then the next fraction.
///
/// # Safety
/// As for [`run_in_turn`].
unsafe fn run_in_bands(jobs: &[Job<'_>], bands: usize, bytes: usize, limits: &Thresholds) {
    let per_band = 1.0 / bands as f64;
    // Never falls as the band rises, and runs from 0 to `tiles`, so no tile is run twice.
    let first_tile = |band: usize, tiles: usize| match band {
        _ if tiles == bands => band,
        _ if band == bands => tiles,
        _ => ((band as f64 * per_band * tiles as f64) as usize).min(tiles),
    };
    parallel_for(bands * jobs.len(), bytes, limits, &|turns| {
        let (mut band, mut at) = (turns.start / jobs.len(), turns.start % jobs.len());
        for _ in turns {
            let job = &jobs[at];
            // SAFETY: the caller's promise, and `parallel_for` gives out each turn once.
            unsafe { job.run(first_tile(band, job.tiles)..first_tile(band + 1, job.tiles)) };
            (band, at) = if at + 1 == jobs.len() { (band + 1, 0) } else { (band, at + 1) };
        }
    });
}
