//! What the rules that join tensors share.

use core::ops::Deref;

use super::checks::checked_size;
use super::len::{Len, PerAxis};
use super::partition::Partition;
use super::shape_op::ShapeOp;
use crate::error::Cause;
use crate::limits::{MAX_PIECES, check_limit};

/// The shape that the inputs share, with the sum of their lengths on the axis `joined`.
#[inline]
pub(crate) fn joined_shape<L: Len>(
    inputs: &[impl Deref<Target = [L]>],
    joined: Option<usize>,
) -> Result<PerAxis<L>, Cause> {
    check_limit("the number of inputs", inputs.len(), MAX_PIECES)?;
    let mut output = L::list(&inputs[0]);
    for (input, shape) in inputs.iter().enumerate().skip(1) {
        let shapes = || (L::examples(shape), L::examples(&inputs[0]));
        if shape.len() != output.len() {
            let (shape, first) = shapes();
            return Err(Cause::RankMismatch { input, shape, first });
        }
        for (axis, (so_far, len)) in output.iter_mut().zip(shape.iter()).enumerate() {
            let merged =
                if Some(axis) == joined { Some(so_far.plus(len)) } else { so_far.agreed(len) };
            *so_far = merged.ok_or_else(|| {
                let (shape, first) = shapes();
                Cause::ShapeMismatch { input, axis, shape, first }
            })?;
        }
    }
    Ok(output)
}

/// A join of one tensor is a view.
#[inline]
pub(crate) fn join(first: &[usize], partition: Partition) -> Result<ShapeOp, Cause> {
    checked_size(partition.shape())?;
    Ok(match partition.count() {
        1 => ShapeOp::Reshape { from: first.into(), to: partition.shape().into() },
        _ => ShapeOp::Join(partition),
    })
}
