//! Orders an assembly's tiles and shares them among threads.

use alloc::vec::Vec;
use core::{mem::MaybeUninit, ops::Range};

use super::block::Block;
use super::columns::{Column, GROUP, MOST_WIDE_ROWS, WIDE_ROW};
use super::select::{Entry, Isa};
use crate::strided::{Assembly, Axis, Region, Tile, Tiling};

/// Sizes in bytes of output. Tests shrink them, to cross every one with small tensors.
#[derive(Clone, Copy, Debug)]
pub(super) struct Thresholds {
    /// What one kernel call writes. A smaller output is not divided at all.
    pub tile: usize,
    /// Regions that alternate in shorter stretches than this advance together, in bands.
    pub stretch: usize,
    /// From this mean length of a run, regions that lie side by side go row by row.
    pub column: usize,
    /// What all regions together write in a band, and the least for one on average.
    pub band: usize,
    pub band_per_region: usize,
    /// What a thread takes at a time, and the least that is worth a thread.
    pub task: usize,
    pub per_thread: usize,
    /// From here up, long runs are written past the caches.
    pub bypass_cache: usize,
}

impl Thresholds {
    pub const TUNED: Self = Self {
        tile: 128 << 10,
        stretch: 2 << 10,
        column: 20,
        band: 16 << 10,
        band_per_region: 1 << 10,
        task: 128 << 10,
        per_thread: 192 << 10,
        bypass_cache: 16 << 20,
    };
}

/// A tiling with its code and addresses.
struct Job<'a> {
    tiling: Tiling,
    tiles: usize,
    entry: Entry,
    origins: &'a [*const u8],
    dst: *mut u8,
}

// SAFETY: the sources are only read, and threads write different tiles of the destination.
unsafe impl Sync for Job<'_> {}

impl Job<'_> {
    /// Each tile must be run by one thread only.
    #[inline]
    fn run(&self, tiles: Range<usize>) {
        self.tiling.visit(tiles, |Tile { src, dst, axes }| {
            let block = Block {
                origins: self.origins,
                src: *src,
                dst: self.dst.wrapping_offset(*dst),
                axes,
            };
            // SAFETY: the tile is part of a checked region, whose buffers `write` borrows.
            // The entry was chosen for this tiling, from an instruction set that the CPU has.
            unsafe { (self.entry)(&block) }
        });
    }
}

/// Initialises every byte of `out`.
pub(super) fn write(
    assembly: &Assembly<&[u8]>,
    out: &mut [MaybeUninit<u8>],
    isa: Isa,
    limits: &Thresholds,
) {
    assert_eq!(out.len(), assembly.bytes());
    let (regions, bytes, out) = (assembly.regions(), out.len(), out.as_mut_ptr().cast::<u8>());
    let origin = |region: &Region<&[u8]>| region.source().as_ptr().wrapping_add(region.offsets().0);
    let job = |region: &Region<&[u8]>, tiling: Tiling, origins| Job {
        entry: isa.entry(&tiling, region.elements(), bytes >= limits.bypass_cache),
        tiles: tiling.count(),
        tiling,
        origins,
        dst: out.wrapping_add(region.offsets().1),
    };
    let origins: smallvec::SmallVec<[_; 8]> = regions.iter().map(origin).collect();

    if let Some(tiling) = Tiling::woven(regions, limits.tile) {
        return run_in_turn(&[job(&regions[0], tiling, &origins[..])], bytes, limits);
    }
    if let Some(rows) = shared_rows(assembly, limits) {
        let column = |(region, &src): (&Region<&[u8]>, _)| {
            let (Axis { src: src_stride, dst: dst_stride, .. }, bytes) =
                (region.axes()[0], region.unit());
            Column { src, src_stride, dst: out.wrapping_add(region.offsets().1), dst_stride, bytes }
        };
        let columns: Vec<_> = regions.iter().zip(&origins).map(column).collect();
        return run_in_columns(&columns, rows, isa, bytes, limits);
    }
    let bands = band_count(assembly, limits);
    let jobs = regions.iter().zip(origins.chunks(1)).map(|(region, origin)| {
        let target = match bands {
            Some(bands) => (region.bytes() / bands).max(limits.band_per_region / 4),
            None => limits.tile,
        };
        job(region, Tiling::new(region, target), origin)
    });
    match bands {
        Some(bands) => run_in_bands(&jobs.collect::<Vec<_>>(), bands, bytes, limits),
        None if bytes <= limits.tile => jobs.for_each(|job| job.run(0..job.tiles)),
        None => run_in_turn(&jobs.collect::<Vec<_>>(), bytes, limits),
    }
}

/// The number of rows, if every region is one run in each, and the runs suit [`Column`]s.
fn shared_rows(assembly: &Assembly<&[u8]>, limits: &Thresholds) -> Option<usize> {
    let regions = assembly.regions();
    let rows = regions.first()?.axes().first()?.len;
    let is_column = |region: &Region<&[u8]>| {
        matches!(region.axes(), [axis] if axis.len == rows)
            && region.elements().0 == region.elements().1
    };
    let mean_run = assembly.bytes() / (rows * regions.len());
    let suits = regions.len() > 1 && (limits.column..limits.stretch).contains(&mean_run);
    (suits && assembly.bytes() > limits.tile && regions.iter().all(is_column)).then_some(rows)
}

/// Some rows of each group of columns, then the next rows.
fn run_in_columns(columns: &[Column], rows: usize, isa: Isa, bytes: usize, limits: &Thresholds) {
    let (entry, groups) = (isa.columns(), columns.len().div_ceil(GROUP));
    let most = if bytes / rows >= WIDE_ROW { MOST_WIDE_ROWS } else { rows };
    let height = (limits.tile * groups / (bytes / rows)).clamp(1, most);
    share(rows.div_ceil(height) * groups, bytes, limits, &|turns| {
        for turn in turns {
            let (top, left) = (turn / groups * height, turn % groups * GROUP);
            let group = &columns[left..columns.len().min(left + GROUP)];
            // SAFETY: the columns are checked regions of `rows` rows, whose buffers `write`
            // borrows, and each turn has a part of its own. The CPU has the instruction set.
            unsafe { entry(group, top..rows.min(top + height)) }
        }
    });
}

/// Regions that take turns within a page would otherwise each drag it through the cache.
fn band_count(assembly: &Assembly<&[u8]>, limits: &Thresholds) -> Option<usize> {
    let (regions, bytes) = (assembly.regions(), assembly.bytes());
    if regions.len() < 2 || bytes <= limits.tile {
        return None;
    }
    let stretches: usize = regions.iter().map(Region::stretches).sum();
    let bands = bytes / limits.band.max(regions.len() * limits.band_per_region);
    (bytes / stretches < limits.stretch && bands > 1).then_some(bands)
}

/// All the tiles of one job, then all of the next.
fn run_in_turn(jobs: &[Job<'_>], bytes: usize, limits: &Thresholds) {
    let mut total = 0;
    let count = |job: &Job<'_>| {
        total += job.tiles;
        total
    };
    let ends: smallvec::SmallVec<[usize; 8]> = jobs.iter().map(count).collect();
    share(total, bytes, limits, &|tiles| {
        let first = ends.partition_point(|&end| end <= tiles.start);
        for (job, &end) in jobs[first..].iter().zip(&ends[first..]) {
            let start = end - job.tiles;
            if start >= tiles.end {
                break;
            }
            job.run(tiles.start.max(start) - start..tiles.end.min(end) - start);
        }
    });
}

/// The same fraction of every job, then the next fraction.
fn run_in_bands(jobs: &[Job<'_>], bands: usize, bytes: usize, limits: &Thresholds) {
    let per_band = 1.0 / bands as f64;
    // Never falls as the band rises, and runs from 0 to `tiles`, so no tile is run twice.
    let first_tile = |band: usize, tiles: usize| match band {
        _ if tiles == bands => band,
        _ if band == bands => tiles,
        _ => ((band as f64 * per_band * tiles as f64) as usize).min(tiles),
    };
    share(bands * jobs.len(), bytes, limits, &|turns| {
        let (mut band, mut at) = (turns.start / jobs.len(), turns.start % jobs.len());
        for _ in turns {
            let job = &jobs[at];
            job.run(first_tile(band, job.tiles)..first_tile(band + 1, job.tiles));
            (band, at) = if at + 1 == jobs.len() { (band + 1, 0) } else { (band, at + 1) };
        }
    });
}

/// Calls `work` with ranges that cover `0..items` once.
fn share(items: usize, bytes: usize, limits: &Thresholds, work: &(dyn Fn(Range<usize>) + Sync)) {
    let threads = bytes / limits.per_thread;
    let batch = items.div_ceil(bytes.div_ceil(limits.task).max(1));
    if threads < 2 || batch >= items {
        return work(0..items);
    }
    let task = |task: usize| work(task * batch..items.min((task + 1) * batch));
    #[cfg(feature = "std")]
    super::threads::run(items.div_ceil(batch), threads, &task);
    #[cfg(not(feature = "std"))]
    (0..items.div_ceil(batch)).for_each(task);
}
