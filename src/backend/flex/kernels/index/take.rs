//! Copies rows by index.

use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::super::copy::block::{move_bytes, prefetch};
use super::super::copy::rows::{copy_run, copy_runs};
use super::super::copy::schedule::Job;
use super::super::isa::Isa;
use super::super::kernel::Kernel;
use super::super::parallel::parallel_for;
use super::indices::Indices;
use crate::backend::flex::tiles::{Chooser, Thresholds};
use crate::strided::{Axis, Cursor, GatherPlan};

/// The indices that are resolved at a time.
const BATCH: usize = 128;
/// A row with more runs than this is copied faster by a tiled kernel.
const MAX_RUNS: usize = 16;

/// The rows of a take, with their addresses.
pub(crate) struct TakeRows<'a> {
    gather_plan: &'a GatherPlan<&'a [u8]>,
    indices: Indices<'a>,
    /// Whether an index was out of range.
    failed: AtomicBool,
    origin: *const u8,
    out: *mut u8,
}

// SAFETY: the table is only read, and threads write different rows or tiles.
unsafe impl Sync for TakeRows<'_> {}

/// Copies rows that are each a few runs.
pub(crate) struct TakeRuns;

impl Kernel for TakeRuns {
    type Work<'a> = TakeRows<'a>;

    #[inline(always)]
    unsafe fn run(rows: &TakeRows<'_>, numbers: Range<usize>) {
        let row = rows.gather_plan.row();
        let (bytes, axes, unit) = (row.bytes(), row.axes(), row.unit());
        // SAFETY: the caller's promise, and each arm copies one whole row.
        unsafe {
            match (axes, bytes) {
                ([], 1) => each_row(rows, numbers, 1, |src, dst| move_bytes::<1>(src, dst)),
                ([], 2) => each_row(rows, numbers, 2, |src, dst| move_bytes::<2>(src, dst)),
                ([], 4) => each_row(rows, numbers, 4, |src, dst| move_bytes::<4>(src, dst)),
                ([], 8) => each_row(rows, numbers, 8, |src, dst| move_bytes::<8>(src, dst)),
                ([], _) => each_row(
                    rows,
                    numbers,
                    bytes,
                    #[inline(always)]
                    |src, dst| copy_run(src, dst, bytes),
                ),
                _ => each_row(rows, numbers, bytes, |src, dst| copy_runs(src, dst, axes, unit)),
            }
        }
    }
}

/// Calls `copy` with the source and the destination of each of these rows, which have `bytes`.
#[inline(always)]
fn each_row(
    rows: &TakeRows<'_>,
    Range { start: mut number, end }: Range<usize>,
    bytes: usize,
    copy: impl Fn(*const u8, *mut u8),
) {
    const ROWS_AHEAD: usize = 4;
    const LINES_AHEAD: isize = 8;
    let (&TakeRows { gather_plan, indices, origin, out, .. }, axis) =
        (rows, rows.gather_plan.axis());
    let (&inner, outer) = gather_plan.outer_axes().split_last().unwrap_or((&Axis::UNIT, &[]));
    let (&lines, outer) = outer.split_last().unwrap_or((&Axis::UNIT, &[]));
    let mut plane = Cursor::new(outer, number / inner.len / lines.len);
    let (mut line, mut first) = (number / inner.len % lines.len, number % inner.len);
    let (mut batch, mut resolved, all) = ([0; BATCH], 0..0, indices.count());
    // The CPU does not prefetch well when only a few elements of each short line are read.
    let is_sparse = inner.len < BATCH && (64..=512).contains(&lines.src);
    while number < end {
        let index = (plane.dst + line as isize * lines.dst) as usize + first;
        let count = BATCH.min(inner.len - first).min(end - number);
        // Lines often have the same indices, or are so short that a batch serves many.
        if index < resolved.start || resolved.end < index + count {
            resolved = index..all.min(index + BATCH);
            if !indices.resolve(index, axis.len, &mut batch[..resolved.len()]) {
                rows.failed.store(true, Relaxed);
            }
        }
        let positions = &batch[index - resolved.start..][..count];
        let start = plane.src + line as isize * lines.src + first as isize * inner.src;
        let row = |at: usize, position: usize| {
            origin.wrapping_offset(start + at as isize * inner.src + position as isize * axis.src)
        };
        if is_sparse {
            prefetch(origin.wrapping_offset(start + LINES_AHEAD * lines.src), lines.src as usize);
        }
        for (at, &position) in positions.iter().enumerate() {
            // The CPU cannot guess where the next rows begin.
            if let Some(&later) = positions.get(at + ROWS_AHEAD).filter(|_| bytes > 8) {
                prefetch(row(at + ROWS_AHEAD, later), bytes.min(256));
            }
            copy(row(at, position), out.wrapping_add((number + at) * bytes));
        }
        (number, first) = (number + count, first + count);
        if first == inner.len {
            (first, line) = (0, line + 1);
        }
        if line == lines.len {
            line = 0;
            plane.advance();
        }
    }
}

/// The size of a take's output, if it has one.
pub(crate) fn taken_bytes(gather_plan: &GatherPlan<&[u8]>) -> Option<usize> {
    gather_plan
        .outer_axes()
        .iter()
        .try_fold(gather_plan.row().bytes(), |bytes, axis| bytes.checked_mul(axis.len))
}

/// Initialises every byte of `out`, and tells whether all the indices are in range.
#[inline]
pub(crate) fn take(
    gather_plan: &GatherPlan<&[u8]>,
    indices: Indices<'_>,
    out: &mut [MaybeUninit<u8>],
    isa: Isa,
    limits: &Thresholds,
) -> bool {
    assert_eq!(taken_bytes(gather_plan), Some(out.len()));
    let (row, bytes, out) = (gather_plan.row(), out.len(), out.as_mut_ptr().cast());
    let origins = [row.source().as_ptr().wrapping_add(row.offsets().0)];
    let rows = &TakeRows { gather_plan, indices, failed: false.into(), origin: origins[0], out };
    let count: usize = gather_plan.outer_axes().iter().map(|axis| axis.len).product();
    if row.bytes() <= (row.unit() * MAX_RUNS).min(limits.tile) {
        // A short row takes about as long as this many bytes of a copy.
        let (entry, work) = (isa.kernel::<TakeRuns>(), bytes.max(count.saturating_mul(16)));
        // SAFETY: each row is run once, the CPU has the instruction set, and `out` is borrowed.
        parallel_for(count, work, limits, &|numbers| unsafe { entry(rows, numbers) });
        return !rows.failed.load(Relaxed);
    }
    let tiling = Chooser { limits, has_vectors: isa.has_vectors(), bytes }.tiling(row, limits.tile);
    let job = Job::new(row, tiling, &origins, out, isa);
    let tiles = job.tiles();
    parallel_for(count * tiles, bytes, limits, &|numbers| {
        let mut cursor = Cursor::new(gather_plan.outer_axes(), numbers.start / tiles);
        for at in numbers.start / tiles..numbers.end.div_ceil(tiles) {
            let mut position = [0];
            if !indices.resolve(cursor.dst as usize, gather_plan.axis().len, &mut position) {
                rows.failed.store(true, Relaxed);
            }
            let shift =
                (cursor.src + position[0] as isize * gather_plan.axis().src, at * row.bytes());
            let its_tiles =
                numbers.start.saturating_sub(at * tiles)..tiles.min(numbers.end - at * tiles);
            // SAFETY: a gather plan allows its row at any position, and each tile of each row is
            // run once.
            unsafe { job.run_moved(its_tiles, shift) };
            cursor.advance();
        }
    });
    !rows.failed.load(Relaxed)
}
