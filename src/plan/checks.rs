//! The checks that rules share.

use burn::tensor::DType;
use num_traits::{AsPrimitive, PrimInt};

use super::len::{Dims, Len, per_axis};
use crate::error::Cause;
use crate::limits::{MAX_ELEMENTS, MAX_RANK, check_limit};

#[inline]
pub(crate) fn check_rank(rank: usize) -> Result<(), Cause> {
    if rank == 0 {
        return Err(Cause::RankZero);
    }
    check_limit("the rank", rank, MAX_RANK)
}

/// The number of elements in a shape that is within the limits.
#[inline(always)]
pub(crate) fn checked_size(shape: &[usize]) -> Result<usize, Cause> {
    check_rank(shape.len())?;
    let (mut extent, mut is_empty) = (1usize, false);
    for &len in shape {
        (extent, is_empty) = (extent.saturating_mul(len.max(1)), is_empty | (len == 0));
    }
    if extent > MAX_ELEMENTS {
        return Err(too_large(shape));
    }
    Ok(if is_empty { 0 } else { extent })
}

#[cold]
fn too_large(shape: &[usize]) -> Cause {
    Cause::TooLarge { shape: shape.to_vec(), limit: MAX_ELEMENTS }
}

#[inline]
pub(crate) fn resolve_axis(axis: impl AsPrimitive<i64>, rank: usize) -> Result<usize, Cause> {
    let axis: i64 = axis.as_();
    let position = if axis < 0 { axis + rank as i64 } else { axis };
    match usize::try_from(position) {
        Ok(position) if position < rank => Ok(position),
        _ => Err(Cause::AxisOutOfRange { axis, rank }),
    }
}

/// Positions for a list of axes, of which no two may be the same.
#[inline(always)]
pub(crate) fn resolve_axes(axes: &[impl AsPrimitive<i64>], rank: usize) -> Result<Dims, Cause> {
    if rank >= u128::BITS as usize {
        check_rank(rank)?;
    }
    let mut seen = 0u128;
    for &axis in axes {
        let position = resolve_axis(axis, rank)?;
        if seen >> position & 1 == 1 {
            return Err(Cause::RepeatedAxis { axis: position as i64 });
        }
        seen |= 1 << position;
    }
    Ok(per_axis(axes.len(), |at| {
        (axes[at].as_() + if axes[at].as_() < 0 { rank as i64 } else { 0 }) as usize
    }))
}

/// What can be said against a list of axes before the rank is known.
#[inline]
pub(crate) fn check_axis_list<A: AsPrimitive<i64> + PartialEq>(axes: &[A]) -> Result<(), Cause> {
    check_limit("the number of axes", axes.len(), MAX_RANK)?;
    match (1..axes.len()).find(|&at| axes[..at].contains(&axes[at])) {
        Some(at) => Err(Cause::RepeatedAxis { axis: axes[at].as_() }),
        None => Ok(()),
    }
}

/// An integer past the ends of `isize` stays past every limit.
#[inline]
pub(crate) fn signed<I: PrimInt>(value: I) -> isize {
    value.to_isize().unwrap_or(if value < I::zero() { isize::MIN } else { isize::MAX })
}

#[inline]
pub(crate) fn check_count(what: &'static str, found: usize, expected: usize) -> Result<(), Cause> {
    if found == expected { Ok(()) } else { Err(Cause::Count { what, found, expected }) }
}

pub(crate) fn check_positive(what: &'static str, values: &[usize]) -> Result<(), Cause> {
    if values.contains(&0) { Err(Cause::Zero { what }) } else { Ok(()) }
}

/// Checks lengths of which one may be left to infer.
pub(crate) fn check_inferred<'a>(
    lens: impl Iterator<Item = &'a isize> + Clone,
) -> Result<(), Cause> {
    let reason = if lens.clone().any(|&len| len < -1) {
        "the only negative length is -1, for the axis to infer"
    } else if lens.filter(|&&len| len == -1).count() > 1 {
        "only one length can be -1"
    } else {
        return Ok(());
    };
    Err(Cause::InvalidTarget { reason })
}

/// Values must have the rank of their places, and broadcast to them.
pub(crate) fn check_values<L: Len>(values: &[L], places: &[L]) -> Result<(), Cause> {
    let fits =
        |(given, len): (&L, &L)| given.broadcast(len).and_then(|both| both.agreed(len)).is_some();
    match values.len() == places.len() && values.iter().zip(places).all(fits) {
        true => Ok(()),
        false => {
            Err(Cause::ValuesShape { shape: L::examples(values), places: L::examples(places) })
        }
    }
}

pub(crate) fn check_addable(dtype: DType) -> Result<(), Cause> {
    if dtype.is_bool() { Err(Cause::unsupported(dtype, "bools cannot be added")) } else { Ok(()) }
}

#[inline]
pub(crate) fn check_float(dtype: DType) -> Result<(), Cause> {
    if dtype.is_float() { Ok(()) } else { Err(Cause::unsupported(dtype, "the layer takes floats")) }
}
