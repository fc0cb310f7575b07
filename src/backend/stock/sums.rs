//! Long sums as stock operations, and the repeats whose gradients are such sums.
//!
//! Burn's own may keep one running total, which drifts. So these go in stages, none of which adds
//! more than [`FAN_IN`] terms into one element.

use alloc::{vec, vec::Vec};

use burn::backend::TensorMetadata;

use super::tensor::{Stock, UniformBackend};
use crate::allocation::{check_available, reserved};
use crate::backend::{FAN_IN, widened};
use crate::error::Cause;
use crate::plan::ReduceOp;

/// From `[count, terms]` to `[count, 1]`.
pub(super) fn reduce_rows<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    rows: Stock<B, T>,
    op: ReduceOp,
) -> Stock<B, T> {
    let ([count, terms], is_float) =
        ([0, 1].map(|axis| rows.shape()[axis]), rows.0.dtype().is_float());
    if terms <= FAN_IN || !is_float || matches!(op, ReduceOp::Max | ReduceOp::Min) {
        return rows.reduce(1, op);
    }
    let (groups, grouped) = (terms / FAN_IN, terms / FAN_IN * FAN_IN);
    let sums = rows.clone().narrow(1, 0..grouped).reshape(&[count, FAN_IN, groups]).reduce(1, op);
    let mut sums = sums.reshape(&[count, groups]);
    if grouped < terms {
        sums = Stock::cat(vec![sums, rows.narrow(1, grouped..terms).reduce(1, op)], 1);
    }
    reduce_rows(sums, op)
}

/// From `[count, 1]` to `[count, repeats]`.
pub(super) fn repeat_rows<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    rows: Stock<B, T>,
    repeats: usize,
    taped: bool,
) -> Stock<B, T> {
    let count = rows.shape()[0];
    if !taped || repeats <= FAN_IN {
        return rows.expand(&[count, repeats]);
    }
    let groups = repeats.div_ceil(FAN_IN);
    let each = repeats.div_ceil(groups);
    let fewer = repeat_rows(rows, groups, taped).reshape(&[count, 1, groups]);
    fewer.expand(&[count, each, groups]).reshape(&[count, each * groups]).narrow(1, 0..repeats)
}

/// Splits a scatter into two stages, for the positions that get more than [`FAN_IN`] values.
struct Stages {
    /// Each value's group. A group has at most [`FAN_IN`] values, all with the same position.
    groups: Vec<usize>,
    /// Each group's position.
    fewer: Vec<usize>,
}

impl Stages {
    /// `None` if one stage will do. The positions are below `len`.
    fn new(positions: &[usize], len: usize) -> Result<Option<Self>, Cause> {
        if positions.len() <= FAN_IN {
            return Ok(None);
        }
        check_available(len.saturating_mul(size_of::<(usize, usize)>()))?;
        // For each position, how often it came so far, and its latest group.
        let (mut seen, mut is_needed) = (vec![(0usize, 0usize); len], false);
        let (mut groups, mut fewer) = (reserved(positions.len())?, reserved(positions.len())?);
        for &position in positions {
            let (times, group) = &mut seen[position];
            if times.is_multiple_of(FAN_IN) {
                (*group, is_needed) = (fewer.len(), is_needed || *times > 0);
                fewer.push(position);
            }
            *times += 1;
            groups.push(*group);
        }
        Ok(is_needed.then_some(Self { groups, fewer }))
    }
}

/// On a tape, the result is in the dtype of sums.
pub(super) fn select<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    table: Stock<B, T>,
    axis: usize,
    positions: &[usize],
    taped: bool,
) -> Result<Stock<B, T>, Cause> {
    if !taped {
        return table.select(axis, positions);
    }
    let wide = widened(table.0.dtype());
    match Stages::new(positions, table.shape()[axis])? {
        Some(Stages { groups, fewer }) => select(table, axis, &fewer, taped)?.select(axis, &groups),
        None => table.cast(wide).select(axis, positions),
    }
}

/// The adjoint of [`select`] from an axis of length `len`.
pub(super) fn add_at<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    rows: Stock<B, T>,
    axis: usize,
    positions: &[usize],
    len: usize,
) -> Result<Stock<B, T>, Cause> {
    match Stages::new(positions, len)? {
        Some(Stages { groups, fewer }) => {
            add_at(rows.add_at(axis, &groups, fewer.len())?, axis, &fewer, len)
        }
        None => rows.add_at(axis, positions, len),
    }
}
