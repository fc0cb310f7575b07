//! Lookups along an axis by Burn's own `gather` and `scatter`, for a GPU, where no index is read back.
//!
//! Those check no index, so each is first brought onto the axis, and floats get NaNs for one that was
//! outside. Burn's `scatter` adds floats in no fixed order, so their sums are left to [`Move::Put`].

use burn::backend::tensor::IndexingUpdateOp;
use burn::backend::{TensorMetadata, get_device_settings};
use burn::tensor::DType;

use super::tensor::{Stock, Uniform};
use crate::backend::{Mover, Target, all_inputs, run_one, widened};
use crate::error::Cause;
use crate::plan::{Lookup, Move, Update};

/// A thread of Burn's `scatter` walks the axis, and drivers stop one that loops for too long.
const MOST_STEPS: usize = 1 << 14;

/// The output of a take along an axis or of a scatter, or `None` for any other move.
pub(in crate::backend) fn along<B: Mover + Uniform<T>, T: TensorMetadata<Device = B::Device>>(
    plan: &Move,
    inputs: &mut [Option<T>],
    dtype: DType,
) -> Result<Option<T>, Cause> {
    let (lookup, update) = match plan {
        Move::Take(lookup) if lookup.along.is_some() => (lookup, None),
        Move::Scatter(lookup, _, update) => (lookup, Some(*update)),
        _ => return Ok(None),
    };
    let sums_floats = update == Some(Update::Add) && dtype.is_float();
    // Burn's `scatter` cannot write one line of the table from several.
    let shares_lines =
        (0..lookup.rows.len()).any(|at| at != lookup.axis && lookup.table[at] != lookup.rows[at]);
    if lookup.rows.contains(&0) || (shares_lines && update.is_some() && !sums_floats) {
        return Ok(super::run_plain::<B, T>(plan, inputs, Target::New(dtype))?.pop());
    }
    let [table, indices] = all_inputs(inputs).map(Stock::<B, T>::new);
    let Some(update) = update else { return Ok(Some(gather(lookup, table, indices))) };
    let [values] = all_inputs(&mut inputs[2..]).map(Stock::<B, T>::new);
    if !sums_floats {
        return Ok(Some(scatter(lookup, table, indices, values, update)));
    }
    let wide = widened(dtype);
    let inputs = &mut [Some(values.cast(wide).spread(&lookup.rows).0), Some(indices.0)];
    let sums = run_one::<B>(&Move::Put(lookup.clone()), inputs, Target::New(wide))?;
    Ok(Some(table.cast(wide).add(Stock::new(sums)).cast(dtype).0))
}

/// Positions on the axis in the rows' shape, and for floats which indices were out of range.
fn positions<B: Uniform<T>, T: TensorMetadata<Device = B::Device>>(
    lookup: &Lookup,
    indices: Stock<B, T>,
    dtype: DType,
) -> (Stock<B, T>, Option<T>) {
    let (len, own) = (lookup.table[lookup.axis] as i64, indices.0.dtype());
    let bools = get_device_settings::<B>(&indices.0.device()).bool_dtype;
    let least = if len > i32::MAX.into() { DType::I64 } else { DType::I32 };
    let mut given = indices.cast(if own.size() < least.size() { least } else { own }).0;
    if own.is_int() {
        let is_negative = B::int_lower_elem(given.clone(), 0.into(), bools);
        given = B::int_mask_where(given.clone(), is_negative, B::int_add_scalar(given, len.into()));
    }
    let inside = B::int_clamp(given.clone(), 0.into(), (len - 1).into());
    let outside = dtype.is_float().then(|| B::int_not_equal(given, inside.clone(), bools));
    (Stock::new(inside).spread(&lookup.rows), outside)
}

fn with_nans<B: Uniform<T>, T>(tensor: T, mask: Option<T>) -> T {
    mask.into_iter().fold(tensor, |tensor, mask| B::float_mask_fill(tensor, mask, f64::NAN.into()))
}

fn gather<B: Uniform<T>, T: TensorMetadata<Device = B::Device>>(
    lookup: &Lookup,
    table: Stock<B, T>,
    indices: Stock<B, T>,
) -> T {
    let (positions, outside) = positions(lookup, indices, table.0.dtype());
    with_nans::<B, T>(
        table.spread(&lookup.spread_table()).gather(lookup.axis, positions).0,
        outside,
    )
}

fn scatter<B: Uniform<T>, T: TensorMetadata<Device = B::Device>>(
    lookup: &Lookup,
    mut table: Stock<B, T>,
    indices: Stock<B, T>,
    values: Stock<B, T>,
    update: Update,
) -> T {
    let (axis, count) = (lookup.axis, lookup.rows[lookup.axis]);
    let ((positions, outside), values) =
        (positions(lookup, indices, table.0.dtype()), values.spread(&lookup.rows));
    let op = if update == Update::Add { IndexingUpdateOp::Add } else { IndexingUpdateOp::Assign };
    // Burn would write in place, though `into_data` may not have read the table yet.
    let held = table.clone();
    for first in (0..count).step_by(MOST_STEPS) {
        let part =
            |all: &Stock<B, T>| all.clone().narrow(axis, first..count.min(first + MOST_STEPS));
        table = table.scatter(axis, part(&positions), part(&values), op);
    }
    drop(held);
    with_nans::<B, T>(table.0, outside.map(|outside| B::bool_any_dim(outside, axis)))
}
