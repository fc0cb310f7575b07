//! Writes or adds values into a table by index: the checks, and the choice of the kernel. In place, the
//! time and the memory follow the values, and not the table.

use core::mem::MaybeUninit;

use super::super::isa::Isa;
use super::scatter_blocks::scatter_blocks;
use super::scatter_operands::{ScatterTable, ScatterValues};
use super::scatter_sorted::scatter_sorted;
use crate::backend::flex::tiles::{LONG_ROW, Thresholds};
use crate::error::Cause;
use crate::plan::product;

/// A scatter is sparse if its table has more than this many elements for each value.
const SPARSE_RATIO: usize = 16;

/// What a table holds before a scatter.
#[derive(Clone, Copy)]
pub(crate) enum InitialValues<'a> {
    Zeros,
    Bytes(&'a [u8]),
    /// What its output holds.
    InPlace,
}

/// Tells whether all the indices are in range. If so, every byte of `out` is initialised.
///
/// # Safety
/// `out` is initialised, if the scatter is in place.
pub(crate) unsafe fn scatter(
    scattered: &ScatterValues<'_>,
    before: InitialValues<'_>,
    out: &mut [MaybeUninit<u8>],
    isa: Isa,
    limits: &Thresholds,
) -> Result<bool, Cause> {
    let ([outer, len, inner], count) = scattered.lookup.sizes();
    let bytes = |count: usize| product(&[outer, count, inner, scattered.element.width()]);
    assert!(bytes(len) == out.len() && bytes(count) == scattered.values.len() && bytes(count) > 0);
    let (size, out) = (out.len(), out.as_mut_ptr().cast::<u8>());
    let before = match before {
        InitialValues::Zeros => None,
        InitialValues::Bytes(bytes) => Some(bytes[..size].as_ptr()),
        InitialValues::InPlace => Some(out.cast_const()),
    };
    let (table, is_sparse) = (ScatterTable { before, out }, count < len / SPARSE_RATIO);
    // SAFETY: the table and the values have the lookup's sizes, and the table is borrowed.
    unsafe {
        // The block kernel accumulates every element of a block, which a sparse scatter would not repay.
        match inner < LONG_ROW && !(is_sparse && scattered.needs_wide_totals()) {
            true => scatter_blocks(scattered, table, isa, limits),
            false => scatter_sorted(scattered, table, is_sparse, isa, limits),
        }
    }
}
