//! Lookups along an axis by Burn's own `gather` and `scatter`, for a GPU, where no index is read back.

use burn::backend::tensor::IndexingUpdateOp;
use burn::backend::{TensorMetadata, get_device_settings};
use burn::tensor::DType;

use super::tensor::{Stock, Uniform};
use crate::backend::all_inputs;
use crate::plan::{Dims, Lookup, Move, per_axis};

/// The output of a take along an axis, or `None` for any other move and for an empty output.
///
/// Burn's `gather` checks no index. So each is first clamped to the axis, and floats get NaN for one
/// that was outside. These steps fuse with the gather.
pub(in crate::backend) fn gather_along<B: Uniform<T>, T: TensorMetadata<Device = B::Device>>(
    plan: &Move,
    inputs: &mut [Option<T>],
) -> Option<T> {
    let Move::Take(lookup @ Lookup { along: Some(_), .. }) = plan else { return None };
    if lookup.rows.contains(&0) {
        return None;
    }
    let [table, indices] = all_inputs(inputs).map(Stock::<B, T>::new);
    let (len, index_dtype) = (lookup.table[lookup.axis] as i64, indices.0.dtype());
    let bools = get_device_settings::<B>(&indices.0.device()).bool_dtype;
    let least = if len > i32::MAX.into() { DType::I64 } else { DType::I32 };
    let mut given =
        indices.cast(if index_dtype.size() < least.size() { least } else { index_dtype }).0;
    if index_dtype.is_int() {
        let is_negative = B::int_lower_elem(given.clone(), 0.into(), bools);
        given = B::int_mask_where(given.clone(), is_negative, B::int_add_scalar(given, len.into()));
    }
    let inside = B::int_clamp(given.clone(), 0.into(), (len - 1).into());
    let outside =
        table.0.dtype().is_float().then(|| B::int_not_equal(given, inside.clone(), bools));
    let positions = Stock::new(inside).spread(&lookup.rows);
    let rows = table.spread(&lookup.spread_table()).gather(lookup.axis, positions).0;
    Some(
        outside
            .into_iter()
            .fold(rows, |rows, mask| B::float_mask_fill(rows, mask, f64::NAN.into())),
    )
}

/// Burn's `scatter`, with positions that are on the axis. One launch takes at most `batch` values
/// for each element of the table.
pub(in crate::backend) fn scatter_along<B: Uniform<T>, T: TensorMetadata<Device = B::Device>>(
    lookup: &Lookup,
    [table, positions, values]: [T; 3],
    op: IndexingUpdateOp,
    batch: usize,
) -> T {
    let (axis, count, rank) = (lookup.axis, lookup.most_terms(), lookup.rows.len());
    // Burn cannot write one line of the table from several lines of values. So the axes on which
    // the table is broadcast become part of `axis`, in their order.
    let merged = |tensor: Stock<B, T>| {
        let colliding = (0..rank).filter(|&at| lookup.collides_on(at));
        let mut order: Dims = (0..rank).filter(|&at| !lookup.collides_on(at)).collect();
        order.insert_many(order.partition_point(|&at| at < axis), colliding);
        let shape = per_axis(rank, |at| if at == axis { count } else { lookup.table[at] });
        if shape == lookup.rows { tensor } else { tensor.permute(&order).reshape(&shape) }
    };
    let [positions, values] =
        [positions, values].map(|own| merged(Stock::new(own).spread(&lookup.rows)));
    let scatter = |table: Stock<B, T>, first: usize| {
        let part =
            |all: &Stock<B, T>| all.clone().narrow(axis, first..first + batch.min(count - first));
        table.scatter(axis, part(&positions), part(&values), op)
    };
    (0..count).step_by(batch).fold(Stock::new(table), scatter).0
}
