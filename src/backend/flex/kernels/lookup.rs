//! Copies rows by index, and adds them back by index.

use alloc::{vec, vec::Vec};
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Range;

use bytemuck::Zeroable;

use super::arithmetic::{Add, CHUNK, Lines, Summand, Wide};
use super::block::{move_bytes, prefetch};
use super::routines::Task;
use super::rows::copy_run;
use super::schedule::{Job, share};
use super::select::Isa;
use super::sums::store;
use super::thresholds::Thresholds;
use crate::plan::ReduceOp;
use crate::strided::{Combine, Element, Pick};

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
        for axis in self.pick.outer.iter().rev() {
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
            (rows.positions.len(), rows.pick.row.unit(), rows.pick.axis.src);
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
        pick.outer.iter().try_fold(positions.len(), |rows, axis| rows.checked_mul(axis.len))?;
    rows.checked_mul(pick.row.bytes())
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
        positions.iter().all(|&at| at < pick.axis.len)
            && taken_bytes(pick, positions) == Some(out.len())
    );
    let (row, bytes) = (&pick.row, out.len());
    let origin = row.source().as_ptr().wrapping_add(row.offsets().0);
    let (rows, count) =
        (Rows { pick, positions, origin, out: out.as_mut_ptr().cast() }, bytes / row.bytes());
    if row.axes().is_empty() && row.bytes() <= limits.tile {
        let entry = isa.task::<TakeRuns>();
        // SAFETY: each row is run once, the CPU has the instruction set, and `out` is borrowed.
        return share(count, bytes, limits, &|numbers| unsafe { entry(&rows, numbers) });
    }
    let origins = [origin];
    let job = Job::new(
        row,
        limits.tiling(row, limits.tile, isa),
        &origins,
        rows.out,
        isa,
        bytes >= limits.bypass_cache,
    );
    let (rows, tiles) = (&rows, job.tiles);
    share(count * tiles, bytes, limits, &|numbers| {
        for number in numbers {
            let (at, tile) = (number / tiles, number % tiles);
            let picked = positions[at % positions.len()] as isize * pick.axis.src;
            let shift = (rows.outer_offset(at / positions.len()) + picked, at * row.bytes());
            // SAFETY: a pick's row may be moved so, and each tile of each row is run once.
            unsafe { job.run_moved(tile..tile + 1, shift) }
        }
    });
}

/// The dense rows of a put, `[outer, positions, inner]`, and their table, `[outer, len, inner]`.
pub(super) struct Table<'a> {
    rows: &'a [u8],
    out: *mut u8,
    len: usize,
    inner: usize,
    positions: &'a [usize],
    /// The numbers of the rows, sorted by position, and where each position's begin.
    sorted: Vec<usize>,
    starts: Vec<usize>,
}

// SAFETY: the rows are only read, and threads write different parts of the table.
unsafe impl Sync for Table<'_> {}

impl Table<'_> {
    /// Whether to add into a whole plane of the table at once, as its rows are so short.
    fn by_planes(&self) -> bool {
        self.inner < 16 && self.len * self.inner <= 64 * CHUNK
    }
}

/// Adds up the rows of each position in their order.
pub(super) struct Put<T>(PhantomData<T>);

impl<T: Summand> Task for Put<T> {
    type Work<'a> = Table<'a>;

    #[inline(always)]
    unsafe fn run(table: &Table<'_>, numbers: Range<usize>) {
        let Table { len, inner, positions, .. } = *table;
        let (rows, out) = (table.rows.as_ptr().cast::<T>(), table.out.cast::<T>());
        let combine = Combine { op: ReduceOp::Sum, divisor: 1, onto: false };
        let mut totals =
            vec![T::Wide::zeroed(); if table.by_planes() { len * inner } else { CHUNK }];
        for number in numbers {
            // SAFETY: `put` checked the sizes of the rows and the table, and this number is one
            // plane or one row of the table.
            unsafe {
                if table.by_planes() {
                    let mut value = rows.add(number * positions.len() * inner);
                    totals.fill(T::Wide::zeroed());
                    for position in positions {
                        for total in &mut totals[position * inner..][..inner] {
                            (*total, value) =
                                (total.plus(value.read_unaligned().widen()), value.add(1));
                        }
                    }
                    store(&mut totals, out.add(number * len * inner), 1, combine);
                    continue;
                }
                let (plane, position) =
                    (rows.add(number / len * positions.len() * inner), number % len);
                let sources = &table.sorted[table.starts[position]..table.starts[position + 1]];
                if sources.is_empty() {
                    out.add(number * inner).write_bytes(0, inner);
                    continue;
                }
                for first in (0..inner).step_by(CHUNK) {
                    let totals = &mut totals[..CHUNK.min(inner - first)];
                    let mut lines = Lines::new(totals, 1, false);
                    for source in sources {
                        lines.push::<Add>(plane.add(source * inner + first));
                    }
                    lines.finish::<Add>();
                    store(totals, out.add(number * inner + first), 1, combine);
                }
            }
        }
    }
}

/// Initialises every byte of `out`, a table of floats of shape `[outer, len, inner]`.
pub(super) fn put(
    (rows, element): (&[u8], Element),
    [outer, len, inner]: [usize; 3],
    positions: &[usize],
    out: &mut [MaybeUninit<u8>],
    isa: Isa,
    limits: &Thresholds,
) {
    let bytes =
        |count| [outer, count, inner].into_iter().try_fold(element.width(), usize::checked_mul);
    assert!(bytes(len) == Some(out.len()) && bytes(positions.len()) == Some(rows.len()));
    let (work, out) = (out.len().max(rows.len()), out.as_mut_ptr().cast());
    let mut table = Table { rows, out, len, inner, positions, sorted: vec![], starts: vec![] };
    if !table.by_planes() {
        (table.sorted, table.starts) = (vec![0; positions.len()], vec![0; len + 2]);
        positions.iter().for_each(|position| table.starts[position + 2] += 1);
        (2..len + 2).for_each(|at| table.starts[at] += table.starts[at - 1]);
        for (row, position) in positions.iter().enumerate() {
            table.sorted[table.starts[position + 1]] = row;
            table.starts[position + 1] += 1;
        }
    }
    let entry = match element {
        Element::F16 => isa.task::<Put<half::f16>>(),
        Element::BF16 => isa.task::<Put<half::bf16>>(),
        Element::F32 => isa.task::<Put<f32>>(),
        Element::F64 => isa.task::<Put<f64>>(),
        _ => unreachable!("only gradients are put"),
    };
    let count = if table.by_planes() { outer } else { outer * len };
    // SAFETY: each number is run once, the CPU has the instruction set, and `out` is borrowed.
    share(count, work, limits, &|numbers| unsafe { entry(&table, numbers) });
}
