//! Copies rows by index.

use core::mem::MaybeUninit;
use core::ops::Range;

use super::block::{move_bytes, prefetch};
use super::isa::Isa;
use super::routines::Task;
use super::rows::copy_run;
use super::schedule::{Job, share};
use crate::backend::flex::tiles::Chooser;
use crate::backend::flex::tiles::Thresholds;
use crate::strided::Pick;

/// The rows of a take, with their addresses.
pub(super) struct Rows<'a> {
    pick: &'a Pick<&'a [u8]>,
    positions: &'a [usize],
    origin: *const u8,
    out: *mut u8,
}

// SAFETY: the table is only read, and threads write different rows or tiles.
unsafe impl Sync for Rows<'_> {}

impl Rows<'_> {
    /// The source offset of a row's index on the axes before the picked one.
    #[inline(always)]
    fn outer_offset(&self, mut outer: usize) -> isize {
        let mut offset = 0;
        for axis in self.pick.outer().iter().rev() {
            let at;
            (outer, at) =
                if outer < axis.len { (0, outer) } else { (outer / axis.len, outer % axis.len) };
            offset += at as isize * axis.src;
        }
        offset
    }
}

/// Copies rows that are each one run.
pub(super) struct TakeRuns;

impl Task for TakeRuns {
    type Work<'a> = Rows<'a>;

    #[inline(always)]
    unsafe fn run(rows: &Rows<'_>, numbers: Range<usize>) {
        const ROWS_AHEAD: usize = 4;
        let (count, bytes, apart) =
            (rows.positions.len(), rows.pick.row().unit(), rows.pick.axis().src);
        for outer in numbers.start / count..numbers.end.div_ceil(count) {
            let first = numbers.start.max(outer * count);
            let positions =
                &rows.positions[first - outer * count..count.min(numbers.end - outer * count)];
            let origin = rows.origin.wrapping_offset(rows.outer_offset(outer));
            let row = |position: usize| origin.wrapping_offset(position as isize * apart);
            macro_rules! each_row {
                ($bytes:expr, |$at:pat_param, $src:ident, $dst:ident| $copy:expr) => {
                    for (at, &position) in positions.iter().enumerate() {
                        let ($at, $src, $dst) =
                            (at, row(position), rows.out.add((first + at) * $bytes));
                        $copy;
                    }
                };
            }
            // SAFETY: `take` checked the positions, and each arm copies one whole row.
            unsafe {
                match bytes {
                    1 => each_row!(1, |_, src, dst| move_bytes::<1>(src, dst)),
                    2 => each_row!(2, |_, src, dst| move_bytes::<2>(src, dst)),
                    4 => each_row!(4, |_, src, dst| move_bytes::<4>(src, dst)),
                    8 => each_row!(8, |_, src, dst| move_bytes::<8>(src, dst)),
                    _ => each_row!(bytes, |at, src, dst| {
                        // The CPU cannot guess where the next rows begin.
                        if let Some(&later) = positions.get(at + ROWS_AHEAD) {
                            prefetch(row(later), bytes.min(256));
                        }
                        copy_run(src, dst, bytes)
                    }),
                }
            }
        }
    }
}

/// The size of a take's output, if it has one.
pub(super) fn taken_bytes(pick: &Pick<&[u8]>, positions: &[usize]) -> Option<usize> {
    let rows =
        pick.outer().iter().try_fold(positions.len(), |rows, axis| rows.checked_mul(axis.len))?;
    rows.checked_mul(pick.row().bytes())
}

/// Initialises every byte of `out`.
pub(super) fn take(
    pick: &Pick<&[u8]>,
    positions: &[usize],
    out: &mut [MaybeUninit<u8>],
    isa: Isa,
    limits: &Thresholds,
) {
    assert!(
        positions.iter().all(|&at| at < pick.axis().len)
            && taken_bytes(pick, positions) == Some(out.len())
    );
    let (row, bytes) = (pick.row(), out.len());
    let origin = row.source().as_ptr().wrapping_add(row.offsets().0);
    let (rows, count) =
        (Rows { pick, positions, origin, out: out.as_mut_ptr().cast() }, bytes / row.bytes());
    if row.axes().is_empty() && row.bytes() <= limits.tile {
        let entry = isa.task::<TakeRuns>();
        // SAFETY: each row is run once, the CPU has the instruction set, and `out` is borrowed.
        return share(count, bytes, limits, &|numbers| unsafe { entry(&rows, numbers) });
    }
    let origins = [origin];
    let tiling = Chooser { limits, has_vectors: isa.has_vectors(), bytes }.tiling(row, limits.tile);
    let job = Job::new(row, tiling, &origins, rows.out, isa);
    let (rows, tiles) = (&rows, job.tiles());
    share(count * tiles, bytes, limits, &|numbers| {
        for number in numbers {
            let (at, tile) = (number / tiles, number % tiles);
            let picked = positions[at % positions.len()] as isize * pick.axis().src;
            let shift = (rows.outer_offset(at / positions.len()) + picked, at * row.bytes());
            // SAFETY: a pick's row may be moved so, and each tile of each row is run once.
            unsafe { job.run_moved(tile..tile + 1, shift) }
        }
    });
}
