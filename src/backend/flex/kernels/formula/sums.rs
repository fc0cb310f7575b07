//! Sums inside a formula: over each row, and into the gradient of a broadcast input.

use core::{cell::Cell, marker::PhantomData, ops::Range};

use num_traits::Float;

use super::super::kernel::Kernel;
use super::super::reduce::arithmetic::{Acc, Add, Reduction};
use super::super::reduce::groups::apply_all;
use super::registers::Numbers;
use super::transfer::OperandTile;
use crate::backend::flex::tiles::LANES;

/// The products of a vector of each of the factors.
///
/// # Safety
/// Each has a vector at this position of this row.
#[inline(always)]
unsafe fn products<T: Float, const N: usize>(
    factors: &[Numbers; N],
    row: usize,
    position: usize,
) -> [T; LANES] {
    // SAFETY: the caller's promise.
    let mut vector: [T; LANES] =
        unsafe { factors[0].at::<[T; LANES]>(row, position).read_unaligned() };
    for factor in &factors[1..] {
        // SAFETY: as above.
        let other: [T; LANES] = unsafe { factor.at::<[T; LANES]>(row, position).read_unaligned() };
        for lane in 0..LANES {
            vector[lane] = vector[lane] * other[lane];
        }
    }
    vector
}

/// Combines the products at these positions of one row into a vector.
///
/// # Safety
/// The row can be read, a whole vector at a time, up to the end of the range, which is not empty.
#[inline(always)]
unsafe fn fold_vectors<T: Acc + Float, R: Reduction, const N: usize>(
    factors: &[Numbers; N],
    row: usize,
    Range { start: mut next, end }: Range<usize>,
) -> [T; LANES] {
    // The last vector overlaps those before it, or else runs past the end of the row.
    let (last, before_last): (usize, usize) =
        (end.saturating_sub(LANES), end - 1 - (end - 1 - next) % LANES);
    // A table keeps the compiler from treating some lanes apart.
    static IS_NEW: [[u32; LANES]; 3] = [[0; LANES], [u32::MAX; LANES], [0; LANES]];
    let shift: usize = if end < LANES { 2 * LANES - end } else { LANES - (before_last - last) };
    let is_new: &[u32] = &IS_NEW.as_flattened()[shift..][..LANES];
    // SAFETY: the caller's promise.
    unsafe {
        let mut lanes: [T; LANES] = products(factors, row, last);
        for lane in 0..LANES {
            lanes[lane] = if is_new[lane] == 0 { R::identity() } else { lanes[lane] };
        }
        // With one total, each vector would wait for the one before.
        if before_last - next >= 8 * LANES {
            let mut others: [T; LANES] = [R::identity(); LANES];
            while next + LANES < before_last {
                lanes = apply_all::<T, R, LANES>(lanes, products(factors, row, next));
                others = apply_all::<T, R, LANES>(others, products(factors, row, next + LANES));
                next += 2 * LANES;
            }
            lanes = apply_all::<T, R, LANES>(lanes, others);
        }
        while next < before_last {
            (lanes, next) =
                (apply_all::<T, R, LANES>(lanes, products(factors, row, next)), next + LANES);
        }
        lanes
    }
}

#[inline(always)]
fn fold_lanes<T: Acc, R: Reduction>(lanes: [T; LANES]) -> T {
    let [a, b, c, d]: [[T; 4]; 4] =
        core::array::from_fn(|quarter| core::array::from_fn(|lane| lanes[4 * quarter + lane]));
    let [a, b, c, d] = apply_all::<T, R, 4>(apply_all::<T, R, 4>(a, b), apply_all::<T, R, 4>(c, d));
    R::apply(R::apply(a, c), R::apply(b, d))
}

/// So many elements of a row are added in their own dtype before they go to a total in f64.
const PIECE: usize = 2048;

/// # Safety
/// The row can be read, a whole vector at a time.
#[inline(always)]
unsafe fn fold_row<T: Acc + Float, R: Reduction, const N: usize>(
    factors: &[Numbers; N],
    row: usize,
    len: usize,
) -> f64 {
    let mut total: f64 = R::identity();
    for start in (0..len).step_by(PIECE) {
        // SAFETY: the caller's promise.
        let lanes: [T; LANES] =
            unsafe { fold_vectors::<T, R, N>(factors, row, start..len.min(start + PIECE)) };
        // Without `black_box`, this step would make the compiler split the vectors of the one above.
        total = R::apply(total, fold_lanes::<T, R>(core::hint::black_box(lanes)).as_());
    }
    total
}

/// The totals of rows that span several tiles, as far as they have been read.
#[derive(Clone, Copy)]
pub(crate) struct RunningTotals<'a> {
    pub totals: &'a [Cell<f64>],
    pub is_first_tile: bool,
}

/// Combines the factors' products over each row. It writes the totals side by side, and initialises at
/// least a vector.
///
/// # Safety
/// The rows can be read, a whole vector at a time. `to` is aligned, and has room for a vector for each.
#[inline(always)]
pub(super) unsafe fn reduce_rows<T: Acc + Float, R: Reduction, const N: usize>(
    factors: [Numbers; N],
    [rows, len]: [usize; 2],
    running: Option<RunningTotals<'_>>,
    to: *mut T,
) {
    let vectors: *mut [T; LANES] = to.cast();
    // SAFETY: the caller's promise. A total overwrites only vectors that have been read.
    unsafe {
        // Short rows are fastest in two loops, in each of which no row waits for another.
        if running.is_none() && len <= PIECE {
            for row in 0..rows {
                vectors.add(row).write(fold_vectors::<T, R, N>(&factors, row, 0..len));
            }
            for row in 0..rows {
                to.add(row).write(fold_lanes::<T, R>(vectors.add(row).read()));
            }
            return;
        }
        vectors.write([T::zero(); LANES]);
        for row in 0..rows {
            let mut total: f64 = fold_row::<T, R, N>(&factors, row, len);
            if let Some(RunningTotals { totals, is_first_tile }) = running {
                total = if is_first_tile { total } else { R::apply(totals[row].get(), total) };
                totals[row].set(total);
            }
            to.add(row).write(T::from_f64(total));
        }
    }
}

/// A tile of totals, and the terms for it. The totals have a stride of 0 on each axis that is summed.
pub(crate) struct TileSum(pub OperandTile, pub Numbers);

/// Adds terms of type `T` to totals of type `W`. The terms can be read a whole vector at a time.
pub(crate) struct AddTile<T, W>(PhantomData<(T, W)>);

impl<T: Acc + Float, W: Acc + From<T>> Kernel for AddTile<T, W> {
    type Work<'a> = TileSum;

    #[inline(always)]
    unsafe fn run(&TileSum(tile, terms): &TileSum, _: Range<usize>) {
        /// So many rows are added in their own dtype before they go to the totals.
        const RUN: usize = 32;
        let (OperandTile { rows, len, .. }, totals) = (tile, tile.numbers());
        let group: usize = if totals.row_stride == 0 && totals.stride != 0 { RUN } else { 1 };
        for first_row in (0..rows).step_by(group) {
            // SAFETY: the caller's promise: the totals are initialised, and the terms can be read.
            unsafe {
                let add = |total: *mut W, term: W| {
                    total.write_unaligned(total.read_unaligned().plus(term))
                };
                if totals.stride == 0 {
                    add(
                        totals.at(first_row, 0),
                        W::from_f64(fold_row::<T, Add, 1>(&[terms], first_row, len)),
                    );
                    continue;
                }
                for done in (0..len).step_by(LANES) {
                    // The last vector overlaps the one before it, and leaves out what that had.
                    let first: usize = done.min(len.saturating_sub(LANES));
                    let mut sums: [T; LANES] = products(&[terms], first_row, first);
                    for row in first_row + 1..rows.min(first_row + group) {
                        sums = apply_all::<T, Add, LANES>(sums, products(&[terms], row, first));
                    }
                    if done + LANES <= len && totals.stride == size_of::<W>() as isize {
                        let vector: *mut W = totals.at(first_row, first);
                        (0..LANES).for_each(|lane| add(vector.add(lane), sums[lane].into()));
                    } else {
                        let sums: [T; LANES] = core::hint::black_box(sums);
                        (done..len.min(done + LANES))
                            .for_each(|at| add(totals.at(first_row, at), sums[at - first].into()));
                    }
                }
            }
        }
    }
}
