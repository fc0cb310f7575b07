//! Lookups as stock operations on the middle one of three axes. The indices are read back and
//! checked, so every backend gives the same errors, order and accuracy.

use alloc::{vec, vec::Vec};

use burn::backend::TensorMetadata;

use super::sums;
use super::tensor::{Stock, UniformBackend};
use crate::allocation::reserved;
use crate::backend::{read_positions, wide_int, widened};
use crate::error::Cause;
use crate::plan::{Lookup, Update};

fn positions<B: UniformBackend<T>, T>(lookup: &Lookup, indices: T) -> Result<Vec<usize>, Cause> {
    lookup.flat_positions(read_positions::<B>(lookup, indices)?)
}

pub(super) fn take<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    lookup: &Lookup,
    table: Stock<B, T>,
    indices: T,
    taped: bool,
) -> Result<Stock<B, T>, Cause> {
    let (table, positions) = (table.fit(&lookup.sizes().0), positions::<B, T>(lookup, indices)?);
    Ok(sums::select(table, 1, &positions, taped)?.reshape(&lookup.rows))
}

/// The result is in the dtype of sums.
pub(super) fn scatter_add_into_zeros<
    B: UniformBackend<T>,
    T: TensorMetadata<Device = B::Device>,
>(
    lookup: &Lookup,
    rows: Stock<B, T>,
    indices: T,
) -> Result<Stock<B, T>, Cause> {
    let (([outer, len, inner], count), wide) = (lookup.sizes(), widened(rows.0.dtype()));
    let rows = rows.cast(wide).reshape(&[outer, count, inner]);
    Ok(sums::add_at(rows, 1, &positions::<B, T>(lookup, indices)?, len)?.fit(&lookup.table))
}

/// The values have the rows' shape. The result may be in the dtype of sums.
pub(super) fn scatter<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    lookup: &Lookup,
    table: Stock<B, T>,
    indices: T,
    values: Stock<B, T>,
    update: Update,
) -> Result<Stock<B, T>, Cause> {
    if update == Update::Add && table.0.dtype().is_bool() {
        let (bools, ints) = (table.0.dtype(), wide_int::<B>(&table.0.device()));
        let counts = scatter_add_into_zeros(
            lookup,
            Stock::<B, T>::new(B::bool_into_int(values.0, ints.into())),
            indices,
        )?;
        return Ok(Stock::new(B::bool_or(
            table.0,
            B::int_not_equal_elem(counts.0, 0.into(), bools.into()),
        )));
    }
    if update == Update::Add {
        let sums = scatter_add_into_zeros(lookup, values, indices)?;
        return Ok(table.cast(sums.0.dtype()).add(sums));
    }
    // Each element is selected once, from the table or the last value, so no other gets a gradient.
    let (sizes @ [outer, len, inner], count) = lookup.sizes();
    let mut sources = reserved(len)?;
    sources.extend(0..len);
    for (row, position) in positions::<B, T>(lookup, indices)?.into_iter().enumerate() {
        sources[position] = len + row;
    }
    let both = Stock::cat(vec![table.fit(&sizes), values.fit(&[outer, count, inner])], 1);
    Ok(both.select(1, &sources)?.fit(&lookup.table))
}
