//! Writes or adds values into a table by index: the checks, and the kernel that sorts them by
//! their positions. In place, the time and the memory follow the values, and not the table.

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Range;

use super::arithmetic::{Reduction, Summand};
use super::indices::Indices;
use super::isa::Isa;
use super::routines::Task;
use super::scatter::scatter;
use super::schedule::share;
use super::sums::store;
use super::totals::{CHUNK, Totals};
use crate::allocation::reserved;
use crate::backend::flex::tiles::{LONG_ROW, Thresholds};
use crate::error::Cause;
use crate::plan::{Lookup, ReduceOp, Update, product};
use crate::strided::{Combine, Element};

/// Dense indices and values for a lookup whose rows are not empty.
pub(in crate::backend::flex) struct Put<'a> {
    pub lookup: &'a Lookup,
    pub indices: Indices<'a>,
    pub values: &'a [u8],
    pub element: Element,
    pub update: Update,
    /// Whether the elements are bools, which are added by `or`.
    pub is_bool: bool,
}

impl Put<'_> {
    /// Whether one running total in the table's own dtype would lose too much.
    pub(super) fn needs_wide_totals(&self) -> bool {
        /// So many terms stay within 1e-5 in one f32 total.
        const MOST_F32_TERMS: usize = 128;
        match (self.update, self.element) {
            (Update::Add, Element::F16 | Element::BF16) => self.lookup.most_terms() > 1,
            (Update::Add, Element::F32) => self.lookup.most_terms() > MOST_F32_TERMS,
            _ => false,
        }
    }
}

/// A put is sparse if its table has more than this many elements for each value.
const SPARSE_RATIO: usize = 16;

/// What a table holds before a put.
#[derive(Clone, Copy)]
pub(super) enum Before<'a> {
    Zeros,
    Bytes(&'a [u8]),
    /// What its output holds.
    InPlace,
}

/// A dense table that is being written.
#[derive(Clone, Copy)]
pub(super) struct Table {
    /// What it held, unless that is zeros. It may be `out`.
    pub before: Option<*const u8>,
    pub out: *mut u8,
}

// SAFETY: threads read and write different parts of the table.
unsafe impl Sync for Table {}

impl Table {
    pub fn is_in_place(self) -> bool {
        self.before == Some(self.out.cast_const())
    }

    /// Gives these elements of the output their earlier values.
    ///
    /// # Safety
    /// The table has them, and nobody else uses them.
    #[inline(always)]
    pub unsafe fn keep<T>(self, first: usize, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let out = self.out.cast::<T>().add(first).cast::<u8>();
            match self.before {
                None => out.write_bytes(0, len * size_of::<T>()),
                Some(_) if self.is_in_place() => {}
                Some(before) => super::rows::copy_run(
                    before.add(first * size_of::<T>()),
                    out,
                    len * size_of::<T>(),
                ),
            }
        }
    }
}

/// A task's code for the elements of a put. Ints add alike with a sign and without.
macro_rules! typed_task {
    ($task:ident, $put:expr, $isa:expr) => {{
        use super::arithmetic::{Add, Extreme};
        match ($put.element, $put.update, $put.element.width()) {
            (Element::F16, Update::Add, _) => $isa.task::<$task<half::f16, Add>>(),
            (Element::BF16, Update::Add, _) => $isa.task::<$task<half::bf16, Add>>(),
            (Element::F32, Update::Add, _) => $isa.task::<$task<f32, Add>>(),
            (Element::F64, Update::Add, _) => $isa.task::<$task<f64, Add>>(),
            (.., 1) if $put.is_bool => $isa.task::<$task<u8, Extreme<true>>>(),
            (.., 1) => $isa.task::<$task<u8, Add>>(),
            (.., 2) => $isa.task::<$task<u16, Add>>(),
            (.., 4) => $isa.task::<$task<u32, Add>>(),
            _ => $isa.task::<$task<u64, Add>>(),
        }
    }};
}
pub(super) use typed_task;

/// The values as `[outer, count, inner]`, and their table as `[outer, len, inner]`.
struct Sorted<'a> {
    put: &'a Put<'a>,
    table: Table,
    len: usize,
    inner: usize,
    groups: Groups,
}

/// The rows of values, grouped by the position that they go to. No position has two groups.
struct Groups {
    /// The numbers of the rows. Within a group they keep their order.
    rows: Vec<usize>,
    /// Group `i` is `rows[starts[i]..starts[i + 1]]`.
    starts: Vec<usize>,
    /// Each group's position. `None` if group `i` is at position `i`.
    positions: Option<Vec<usize>>,
}

impl Groups {
    /// A group for each position below `len`, by a counting sort.
    fn of_every_position(positions: &[usize], len: usize) -> Result<Self, Cause> {
        let (mut rows, mut starts) = (zeros(positions.len())?, zeros(len + 2)?);
        positions.iter().for_each(|position| starts[position + 2] += 1);
        (2..len + 2).for_each(|at| starts[at] += starts[at - 1]);
        for (row, position) in positions.iter().enumerate() {
            rows[starts[position + 1]] = row;
            starts[position + 1] += 1;
        }
        starts.pop();
        Ok(Self { rows, starts, positions: None })
    }

    /// A group for each position that gets a row.
    fn of_used_positions(positions: &[usize]) -> Result<Self, Cause> {
        let count = positions.len();
        let (mut rows, mut starts, mut used) =
            (reserved(count)?, reserved(count + 1)?, reserved(count)?);
        rows.extend(0..count);
        rows.sort_unstable_by_key(|&row| (positions[row], row));
        starts.push(0);
        for group in rows.chunk_by(|&a, &b| positions[a] == positions[b]) {
            starts.push(starts[used.len()] + group.len());
            used.push(positions[group[0]]);
        }
        Ok(Self { rows, starts, positions: Some(used) })
    }

    fn count(&self) -> usize {
        self.starts.len() - 1
    }
}

/// Its numbered parts are the groups of each outer index. Each combines its rows by `R`, in order.
struct Rows<T, R>(PhantomData<(T, R)>);

impl<T: Summand, R: Reduction> Task for Rows<T, R> {
    type Work<'a> = Sorted<'a>;

    #[inline(always)]
    unsafe fn run(work: &Sorted<'_>, numbers: Range<usize>) {
        let Sorted { put, table, len, inner, ref groups } = *work;
        let (values, out) = (put.values.as_ptr().cast::<T>(), table.out.cast::<T>());
        let combine = Combine { op: ReduceOp::Sum, divisor: 1, onto: false };
        let mut totals = Totals::<T::Wide>::new();
        for number in numbers {
            let (outer, group) = (number / groups.count(), number % groups.count());
            let position = groups.positions.as_ref().map_or(group, |used| used[group]);
            let start = (outer * len + position) * inner;
            let sources = &groups.rows[groups.starts[group]..groups.starts[group + 1]];
            // SAFETY: `put` checked the sizes of the values and the table, which has this row.
            unsafe {
                let Some(last) = sources.last() else {
                    table.keep::<T>(start, inner);
                    continue;
                };
                let plane = values.add(outer * groups.rows.len() * inner);
                if put.update == Update::Replace {
                    let bytes = inner * size_of::<T>();
                    super::rows::copy_run(
                        plane.add(last * inner).cast(),
                        out.add(start).cast(),
                        bytes,
                    );
                    continue;
                }
                for first in (0..inner).step_by(CHUNK) {
                    let width = CHUNK.min(inner - first);
                    totals.begin(width);
                    let mut lines = totals.lines(width, 1);
                    if let Some(before) = table.before {
                        lines.push::<R>(before.cast::<T>().add(start + first));
                    }
                    for source in sources {
                        lines.push::<R>(plane.add(source * inner + first));
                    }
                    lines.flush::<R>();
                    store(totals.finish(), out.add(start + first), 1, combine);
                }
            }
        }
    }
}

fn zeros(count: usize) -> Result<Vec<usize>, Cause> {
    let mut zeros = reserved(count)?;
    zeros.resize(count, 0);
    Ok(zeros)
}

/// Tells whether all the indices are in range. If so, every byte of `out` is initialised.
///
/// # Safety
/// `out` is initialised, if the put is in place.
pub(super) unsafe fn put(
    put: &Put<'_>,
    before: Before<'_>,
    out: &mut [MaybeUninit<u8>],
    isa: Isa,
    limits: &Thresholds,
) -> Result<bool, Cause> {
    let (lookup, ([outer, len, inner], count)) = (put.lookup, put.lookup.sizes());
    let bytes = |count: usize| product(&[outer, count, inner, put.element.width()]);
    assert!(bytes(len) == out.len() && bytes(count) == put.values.len() && bytes(count) > 0);
    let (size, out) = (out.len(), out.as_mut_ptr().cast::<u8>());
    let before = match before {
        Before::Zeros => None,
        Before::Bytes(bytes) => Some(bytes[..size].as_ptr()),
        Before::InPlace => Some(out.cast_const()),
    };
    let (mut table, is_sparse) = (Table { before, out }, count < len / SPARSE_RATIO);
    // `scatter` keeps wide totals for every element of a block, which a sparse put would not repay.
    if inner < LONG_ROW && !(is_sparse && put.needs_wide_totals()) {
        // SAFETY: the table has the lookup's size, and is borrowed.
        return unsafe { scatter(put, table, isa, limits) };
    }
    let mut positions = zeros(put.indices.count())?;
    if !put.indices.resolve(0, lookup.table[lookup.axis], &mut positions) {
        return Ok(false);
    }
    let positions = lookup.flat_positions(positions)?;
    assert_eq!(positions.len(), count);
    if is_sparse && !table.is_in_place() {
        // SAFETY: the table has this many bytes, and `share` gives out each once.
        share(size, size, limits, &|bytes| unsafe { table.keep::<u8>(bytes.start, bytes.len()) });
        table.before = Some(out.cast_const());
    }
    let groups = match is_sparse {
        true => Groups::of_used_positions(&positions)?,
        false => Groups::of_every_position(&positions, len)?,
    };
    let (sorted, entry) = (Sorted { put, table, len, inner, groups }, typed_task!(Rows, put, isa));
    let work = put.values.len().max(if table.is_in_place() { 0 } else { size });
    // SAFETY: each number is run once, the CPU has the instruction set, and `out` is borrowed.
    share(outer * sorted.groups.count(), work, limits, &|numbers| unsafe {
        entry(&sorted, numbers)
    });
    Ok(true)
}
