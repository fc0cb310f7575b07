//! Burn's operations in the forms that suit a GPU: they can fuse, and no index is read back.

use burn::backend::tensor::IndexingUpdateOp;
use burn::backend::{TensorMetadata, get_device_settings};
use burn::tensor::DType;

use super::tensor::{Stock, UniformBackend};
use crate::backend::{Target, all_inputs};
use crate::error::Cause;
use crate::plan::{Dims, Lookup, ReduceOp, ShapeOp, per_axis};

/// Runs an operation for which `cube::choice::is_fusable` holds.
pub(in crate::backend) fn run_fusable<
    B: UniformBackend<T>,
    T: TensorMetadata<Device = B::Device>,
>(
    plan: &ShapeOp,
    inputs: &mut [Option<T>],
    dtype: DType,
) -> Result<T, Cause> {
    let [input] = all_inputs(inputs).map(Stock::<B, T>::new);
    Ok(match plan {
        ShapeOp::Take(lookup) => {
            let [indices] = all_inputs(&mut inputs[1..]).map(Stock::new);
            gather_along(lookup, input, indices)
        }
        ShapeOp::Dense(_) => input.cast(dtype).0,
        ShapeOp::Write(window, op) => {
            let reduce = if *op == ReduceOp::Sum { B::float_sum_dim } else { B::float_mean_dim };
            let (shape, axis) = window.repeated_axis().expect("it is a sum along one axis");
            Stock::<B, T>::new(reduce(input.fit(&shape).0, axis)).fit(window.whole()).0
        }
        _ => super::run_plain::<B, T>(plan, &mut [Some(input.0)], Target::New(dtype))?.remove(0),
    })
}

/// Burn's `gather` checks no index. So each is first clamped to the axis, and floats get NaN for one
/// that was outside. These steps fuse with the gather.
fn gather_along<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    lookup: &Lookup,
    table: Stock<B, T>,
    indices: Stock<B, T>,
) -> T {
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
    outside.into_iter().fold(rows, |rows, mask| B::float_mask_fill(rows, mask, f64::NAN.into()))
}

/// Burn's `scatter`, with positions that are on the axis. One launch takes at most `batch` values
/// for each element of the table.
pub(in crate::backend) fn scatter_along<
    B: UniformBackend<T>,
    T: TensorMetadata<Device = B::Device>,
>(
    lookup: &Lookup,
    [table, positions, values]: [T; 3],
    op: IndexingUpdateOp,
    batch: usize,
) -> T {
    let (axis, count, rank) = (lookup.axis, lookup.max_terms(), lookup.rows.len());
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
        [positions, values].map(|tensor| merged(Stock::new(tensor).spread(&lookup.rows)));
    let scatter = |table: Stock<B, T>, first: usize| {
        let part =
            |all: &Stock<B, T>| all.clone().narrow(axis, first..first + batch.min(count - first));
        table.scatter(axis, part(&positions), part(&values), op)
    };
    (0..count).step_by(batch).fold(Stock::new(table), scatter).0
}
