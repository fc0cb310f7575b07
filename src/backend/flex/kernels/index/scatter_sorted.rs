//! Scatters whole rows. They are sorted by their positions first, so each row of the table is written once.

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::ops::Range;

use super::super::isa::Isa;
use super::super::kernel::Kernel;
use super::super::parallel::parallel_for;
use super::super::reduce::accumulator::{Accumulator, CHUNK};
use super::super::reduce::arithmetic::{Reduction, Summand};
use super::super::reduce::sums::store;
use super::scatter_operands::{ScatterTable, ScatterValues, typed_kernel};
use crate::allocation::reserved;
use crate::backend::flex::tiles::Thresholds;
use crate::error::Cause;
use crate::plan::{ReduceOp, Update, product};
use crate::strided::{Combine, Element};

/// The values as `[outer, count, inner]`, and their table as `[outer, len, inner]`.
struct Sorted<'a> {
    scattered: &'a ScatterValues<'a>,
    table: ScatterTable,
    len: usize,
    inner: usize,
    groups: RowGroups,
}

/// The rows of values, grouped by the position that they go to. No position has two groups.
struct RowGroups {
    /// The numbers of the rows. Within a group they keep their order.
    rows: Vec<usize>,
    /// Group `i` is `rows[starts[i]..starts[i + 1]]`.
    starts: Vec<usize>,
    /// Each group's position. `None` if group `i` is at position `i`.
    positions: Option<Vec<usize>>,
}

impl RowGroups {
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

/// The loop runs over the groups of each outer index. Each group combines its rows by `R`, in
/// order.
struct ScatterSorted<T, R>(PhantomData<(T, R)>);

impl<T: Summand, R: Reduction> Kernel for ScatterSorted<T, R> {
    type Work<'a> = Sorted<'a>;

    #[inline(always)]
    unsafe fn run(work: &Sorted<'_>, numbers: Range<usize>) {
        let Sorted { scattered, table, len, inner, ref groups } = *work;
        let (values, out) = (scattered.values.as_ptr().cast::<T>(), table.out.cast::<T>());
        let combine = Combine { op: ReduceOp::Sum, divisor: 1, onto: false };
        let mut totals = Accumulator::<T::Acc>::new();
        for number in numbers {
            let (outer, group) = (number / groups.count(), number % groups.count());
            let position = groups.positions.as_ref().map_or(group, |used| used[group]);
            let start = (outer * len + position) * inner;
            let sources = &groups.rows[groups.starts[group]..groups.starts[group + 1]];
            // SAFETY: the caller promises the sizes of the values and of the table, which has this
            // row.
            unsafe {
                let Some(last) = sources.last() else {
                    table.keep::<T>(start, inner);
                    continue;
                };
                let plane = values.add(outer * groups.rows.len() * inner);
                if scattered.update == Update::Replace {
                    let bytes = inner * size_of::<T>();
                    super::super::copy::rows::copy_run(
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

/// Writes all of the table, and tells whether all the indices are in range. If `is_sparse`, only the
/// positions that get a value are visited.
///
/// # Safety
/// The table and the values have the lookup's sizes, and nobody else uses the table.
pub(crate) unsafe fn scatter_sorted(
    scattered: &ScatterValues<'_>,
    mut table: ScatterTable,
    is_sparse: bool,
    isa: Isa,
    limits: &Thresholds,
) -> Result<bool, Cause> {
    let (lookup, ([outer, len, inner], count)) = (scattered.lookup, scattered.lookup.sizes());
    let (size, out) = (product(&lookup.table) * scattered.element.width(), table.out);
    let mut positions = zeros(scattered.indices.count())?;
    if !scattered.indices.resolve(0, lookup.table[lookup.axis], &mut positions) {
        return Ok(false);
    }
    let positions = lookup.flat_positions(positions)?;
    assert_eq!(positions.len(), count);
    if is_sparse && !table.is_in_place() {
        // SAFETY: the table has this many bytes, and `parallel_for` gives out each once.
        parallel_for(size, size, limits, &|bytes| unsafe {
            table.keep::<u8>(bytes.start, bytes.len())
        });
        table.before = Some(out.cast_const());
    }
    let groups = match is_sparse {
        true => RowGroups::of_used_positions(&positions)?,
        false => RowGroups::of_every_position(&positions, len)?,
    };
    let (sorted, entry) = (
        Sorted { scattered, table, len, inner, groups },
        typed_kernel!(ScatterSorted, scattered, isa),
    );
    let work = scattered.values.len().max(if table.is_in_place() { 0 } else { size });
    // SAFETY: each number is run once, the CPU has the instruction set, and `out` is borrowed.
    parallel_for(outer * sorted.groups.count(), work, limits, &|numbers| unsafe {
        entry(&sorted, numbers)
    });
    Ok(true)
}
