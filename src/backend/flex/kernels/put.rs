//! Adds rows into a table by index.

use alloc::{vec, vec::Vec};
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Range;

use num_traits::AsPrimitive;

use super::arithmetic::{Add, Summand, Wide};
use super::isa::Isa;
use super::routines::Task;
use super::schedule::share;
use super::sums::store;
use super::totals::{CHUNK, Totals};
use crate::allocation::reserved;
use crate::backend::flex::tiles::Thresholds;
use crate::error::Cause;
use crate::plan::ReduceOp;
use crate::strided::{Combine, Element};

/// The dense rows of a put, `[outer, positions, inner]`, and their table, `[outer, len, inner]`.
struct Table<'a> {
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

    fn sort(&mut self) -> Result<(), Cause> {
        let zeros = |count: usize| {
            let mut zeros = reserved(count)?;
            zeros.resize(count, 0);
            Ok::<Vec<usize>, Cause>(zeros)
        };
        (self.sorted, self.starts) = (zeros(self.positions.len())?, zeros(self.len + 2)?);
        self.positions.iter().for_each(|position| self.starts[position + 2] += 1);
        (2..self.len + 2).for_each(|at| self.starts[at] += self.starts[at - 1]);
        for (row, position) in self.positions.iter().enumerate() {
            self.sorted[self.starts[position + 1]] = row;
            self.starts[position + 1] += 1;
        }
        Ok(())
    }
}

/// Its numbered parts are the table's planes. Any element may get all the rows, so the totals
/// are f64.
struct Planes<T>(PhantomData<T>);

impl<T: Summand> Task for Planes<T> {
    type Work<'a> = Table<'a>;

    #[inline(always)]
    unsafe fn run(table: &Table<'_>, numbers: Range<usize>) {
        let Table { len, inner, positions, .. } = *table;
        let (rows, out) = (table.rows.as_ptr().cast::<T>(), table.out.cast::<T>());
        let mut totals = vec![0f64; len * inner];
        for number in numbers {
            // SAFETY: `put` checked the sizes of the rows and the table, which have this plane.
            unsafe {
                let mut value = rows.add(number * positions.len() * inner);
                for position in positions {
                    for total in &mut totals[position * inner..][..inner] {
                        *total += value.read_unaligned().widen().as_();
                        value = value.add(1);
                    }
                }
                for (at, total) in totals.iter_mut().enumerate() {
                    let total = T::narrow(T::Wide::from_f64(core::mem::take(total)));
                    out.add(number * len * inner + at).write_unaligned(total);
                }
            }
        }
    }
}

/// Its numbered parts are the table's rows. Each adds up those of its position, in their order.
struct Rows<T>(PhantomData<T>);

impl<T: Summand> Task for Rows<T> {
    type Work<'a> = Table<'a>;

    #[inline(always)]
    unsafe fn run(table: &Table<'_>, numbers: Range<usize>) {
        let Table { len, inner, positions, .. } = *table;
        let (rows, out) = (table.rows.as_ptr().cast::<T>(), table.out.cast::<T>());
        let combine = Combine { op: ReduceOp::Sum, divisor: 1, onto: false };
        let mut totals = Totals::<T::Wide>::new();
        for number in numbers {
            let position = number % len;
            let sources = &table.sorted[table.starts[position]..table.starts[position + 1]];
            // SAFETY: `put` checked the sizes of the rows and the table, which has this row.
            unsafe {
                if sources.is_empty() {
                    out.add(number * inner).cast::<u8>().write_bytes(0, inner * size_of::<T>());
                    continue;
                }
                let plane = rows.add(number / len * positions.len() * inner);
                for first in (0..inner).step_by(CHUNK) {
                    let width = CHUNK.min(inner - first);
                    totals.begin(width);
                    let mut lines = totals.lines(width, 1);
                    for source in sources {
                        lines.push::<Add>(plane.add(source * inner + first));
                    }
                    lines.flush::<Add>();
                    store(totals.finish(), out.add(number * inner + first), 1, combine);
                }
            }
        }
    }
}

/// Initialises every byte of `out`, a table of floats of shape `[outer, len, inner]`, unless it
/// returns an error.
pub(super) fn put(
    (rows, element): (&[u8], Element),
    [outer, len, inner]: [usize; 3],
    positions: &[usize],
    out: &mut [MaybeUninit<u8>],
    isa: Isa,
    limits: &Thresholds,
) -> Result<(), Cause> {
    let bytes =
        |count| [outer, count, inner].into_iter().try_fold(element.width(), usize::checked_mul);
    assert!(bytes(len) == Some(out.len()) && bytes(positions.len()) == Some(rows.len()));
    let (work, out) = (out.len().max(rows.len()), out.as_mut_ptr().cast());
    let mut table = Table { rows, out, len, inner, positions, sorted: vec![], starts: vec![] };
    macro_rules! entry {
        ($task:ident) => {
            match element {
                Element::F16 => isa.task::<$task<half::f16>>(),
                Element::BF16 => isa.task::<$task<half::bf16>>(),
                Element::F32 => isa.task::<$task<f32>>(),
                Element::F64 => isa.task::<$task<f64>>(),
                _ => unreachable!("only gradients are put"),
            }
        };
    }
    let (entry, count) = match table.by_planes() {
        true => (entry!(Planes), outer),
        false => table.sort().map(|()| (entry!(Rows), outer * len))?,
    };
    // SAFETY: each number is run once, the CPU has the instruction set, and `out` is borrowed.
    share(count, work, limits, &|numbers| unsafe { entry(&table, numbers) });
    Ok(())
}
