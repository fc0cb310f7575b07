//! The checks on axes and sizes that all rules share.

use super::Dims;
use crate::error::Cause;
use crate::limits::{MAX_ELEMENTS, MAX_RANK};

pub(crate) fn check_limit(what: &'static str, value: usize, limit: usize) -> Result<(), Cause> {
    if value > limit {
        return Err(Cause::Limit { what, value, limit });
    }
    Ok(())
}

pub(crate) fn check_rank(rank: usize) -> Result<(), Cause> {
    if rank == 0 {
        return Err(Cause::RankZero);
    }
    check_limit("the rank", rank, MAX_RANK)
}

/// The number of elements in a shape that is within the limits.
#[inline]
pub(crate) fn checked_size(shape: &[usize]) -> Result<usize, Cause> {
    check_rank(shape.len())?;
    let extent = shape.iter().fold(1usize, |extent, &len| extent.saturating_mul(len.max(1)));
    if extent > MAX_ELEMENTS {
        return Err(Cause::TooLarge { shape: shape.to_vec(), limit: MAX_ELEMENTS });
    }
    Ok(if shape.contains(&0) { 0 } else { extent })
}

#[inline]
pub(crate) fn resolve_axis(axis: i64, rank: usize) -> Result<usize, Cause> {
    let position = if axis < 0 { axis + rank as i64 } else { axis };
    match usize::try_from(position) {
        Ok(position) if position < rank => Ok(position),
        _ => Err(Cause::AxisOutOfRange { axis, rank }),
    }
}

/// Positions for a list of axes, of which no two may be the same.
pub(super) fn resolve_axes(axes: impl Iterator<Item = i64>, rank: usize) -> Result<Dims, Cause> {
    let mut positions = Dims::new();
    for axis in axes {
        let position = resolve_axis(axis, rank)?;
        if positions.contains(&position) {
            return Err(Cause::RepeatedAxis { axis: position as i64 });
        }
        positions.push(position);
    }
    Ok(positions)
}

/// What can be said against a list of axes before the rank is known.
pub(super) fn check_axis_list<A: Copy + PartialEq>(
    axes: &[A],
    widen: fn(A) -> i64,
) -> Result<(), Cause> {
    check_limit("the number of axes", axes.len(), MAX_RANK)?;
    match (1..axes.len()).find(|&at| axes[..at].contains(&axes[at])) {
        Some(at) => Err(Cause::RepeatedAxis { axis: widen(axes[at]) }),
        None => Ok(()),
    }
}

pub(super) fn widen(axis: isize) -> i64 {
    axis as i64
}

pub(super) fn check_positive(what: &'static str, values: &[usize]) -> Result<(), Cause> {
    if values.contains(&0) { Err(Cause::Zero { what }) } else { Ok(()) }
}
