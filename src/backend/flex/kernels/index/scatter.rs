//! Writes or adds values into a table by index: the checks, and the choice of the kernel. In place, the
//! time and the memory follow the values, and not the table.

use core::mem::MaybeUninit;

use super::super::isa::Isa;
use super::scatter_blocks::scatter_blocks;
use super::scatter_operands::{Put, Table};
use super::scatter_sorted::scatter_sorted;
use crate::backend::flex::tiles::{LONG_ROW, Thresholds};
use crate::error::Cause;
use crate::plan::product;

/// A put is sparse if its table has more than this many elements for each value.
const SPARSE_RATIO: usize = 16;

/// What a table holds before a put.
#[derive(Clone, Copy)]
pub(crate) enum Before<'a> {
    Zeros,
    Bytes(&'a [u8]),
    /// What its output holds.
    InPlace,
}

/// Tells whether all the indices are in range. If so, every byte of `out` is initialised.
///
/// # Safety
/// `out` is initialised, if the put is in place.
pub(crate) unsafe fn scatter(
    put: &Put<'_>,
    before: Before<'_>,
    out: &mut [MaybeUninit<u8>],
    isa: Isa,
    limits: &Thresholds,
) -> Result<bool, Cause> {
    let ([outer, len, inner], count) = put.lookup.sizes();
    let bytes = |count: usize| product(&[outer, count, inner, put.element.width()]);
    assert!(bytes(len) == out.len() && bytes(count) == put.values.len() && bytes(count) > 0);
    let (size, out) = (out.len(), out.as_mut_ptr().cast::<u8>());
    let before = match before {
        Before::Zeros => None,
        Before::Bytes(bytes) => Some(bytes[..size].as_ptr()),
        Before::InPlace => Some(out.cast_const()),
    };
    let (table, is_sparse) = (Table { before, out }, count < len / SPARSE_RATIO);
    // SAFETY: the table and the values have the lookup's sizes, and the table is borrowed.
    unsafe {
        // The block kernel accumulates every element of a block, which a sparse scatter would not repay.
        match inner < LONG_ROW && !(is_sparse && put.needs_wide_totals()) {
            true => scatter_blocks(put, table, isa, limits),
            false => scatter_sorted(put, table, is_sparse, isa, limits),
        }
    }
}
