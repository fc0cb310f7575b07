//! The rules that join tensors into one.

use alloc::{format, string::String, vec, vec::Vec};
use core::ops::Deref;

use super::axes::widen;
use super::{
    Arity, Dims, Len, Move, Partition, PerAxis, Plan, Rule, check_limit, checked_size, resolve_axis,
};
use crate::error::Cause;
use crate::limits::MAX_PIECES;

/// The shape that the inputs share, with the sum of their lengths on the axis `joined`.
#[inline]
fn joined_shape<L: Len>(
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
        for (axis, (own, len)) in output.iter_mut().zip(shape.iter()).enumerate() {
            let merged = if Some(axis) == joined { Some(own.plus(len)) } else { own.agreed(len) };
            *own = merged.ok_or_else(|| {
                let (shape, first) = shapes();
                Cause::ShapeMismatch { input, axis, shape, first }
            })?;
        }
    }
    Ok(output)
}

/// A join of one tensor is a view.
#[inline]
pub(super) fn join(first: &[usize], partition: Partition) -> Result<Move, Cause> {
    checked_size(partition.shape())?;
    Ok(match partition.count() {
        1 => Move::Reshape { from: first.into(), to: partition.shape().into() },
        _ => Move::Join(partition),
    })
}

#[derive(Clone, Debug)]
pub(crate) struct Concat(pub isize);

impl Concat {
    #[inline]
    fn shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<(PerAxis<L>, usize), Cause> {
        let axis = resolve_axis(widen(self.0), inputs[0].len())?;
        Ok((joined_shape(inputs, Some(axis))?, axis))
    }
}

impl Rule for Concat {
    fn name(&self) -> &'static str {
        "ConcatLayer"
    }

    fn settings(&self) -> String {
        format!("axis {}", self.0)
    }
}

impl Plan for Concat {
    const ARITY: Arity = Arity::ManyToOne;

    fn shapes<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<Option<Vec<PerAxis<L>>>, Cause> {
        Ok(Some(vec![self.shape(inputs)?.0]))
    }

    #[inline]
    fn movement(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Move, Cause> {
        let (shape, axis) = self.shape(inputs)?;
        let (mut ends, mut end) = (Dims::new(), 0usize);
        for input in inputs {
            end = end.saturating_add(input[axis]);
            ends.push(end);
        }
        join(&inputs[0], Partition::along(shape, axis, ends))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Stack(pub isize);

impl Stack {
    fn shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<(PerAxis<L>, usize), Cause> {
        let axis = resolve_axis(widen(self.0), inputs[0].len() + 1)?;
        let mut shape = joined_shape(inputs, None)?;
        shape.insert(axis, inputs.len().into());
        Ok((shape, axis))
    }
}

impl Rule for Stack {
    fn name(&self) -> &'static str {
        "StackLayer"
    }

    fn settings(&self) -> String {
        format!("axis {}", self.0)
    }
}

impl Plan for Stack {
    const ARITY: Arity = Arity::ManyToOne;

    fn shapes<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<Option<Vec<PerAxis<L>>>, Cause> {
        Ok(Some(vec![self.shape(inputs)?.0]))
    }

    fn movement(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Move, Cause> {
        let (shape, axis) = self.shape(inputs)?;
        join(&inputs[0], Partition::each(shape, axis))
    }
}
