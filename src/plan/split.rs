//! The rules that cut one tensor into pieces.

use alloc::{format, string::String, vec, vec::Vec};
use core::ops::Deref;

use super::axes::{check_rank, widen};
use super::{Arity, Dims, Len, Move, Partition, PerAxis, Plan, Rule, check_limit, resolve_axis};
use crate::error::Cause;
use crate::limits::MAX_PIECES;

#[derive(Clone, Debug)]
pub(crate) enum Pieces {
    Sizes(Dims),
    Chunks(usize),
    Balanced(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Split {
    pub axis: isize,
    pub pieces: Pieces,
}

impl Split {
    /// The axis, and each piece's length on it.
    fn sizes<L: Len>(&self, input: &[L]) -> Result<(usize, PerAxis<L>), Cause> {
        let axis = resolve_axis(widen(self.axis), input.len())?;
        let len = &input[axis];
        let sizes = match self.pieces {
            Pieces::Sizes(ref sizes) => {
                let total: u128 = sizes.iter().map(|&size| size as u128).sum();
                if usize::try_from(total).ok().and_then(|total| len.agreed(&total.into())).is_none()
                {
                    return Err(Cause::SizesMismatch { axis, total, len: len.example() });
                }
                sizes.iter().map(|&size| size.into()).collect()
            }
            Pieces::Chunks(count) => {
                let size = len.over_rounding_up(count);
                (0..count).map(|done| len.minus(&size.times(&done.into())).at_most(&size)).collect()
            }
            Pieces::Balanced(count) => {
                (0..count).rev().map(|later| len.plus(&later.into()).over(count)).collect()
            }
        };
        Ok((axis, sizes))
    }
}

impl Rule for Split {
    fn name(&self) -> &'static str {
        "SplitLayer"
    }

    fn settings(&self) -> String {
        match &self.pieces {
            Pieces::Sizes(sizes) => format!("axis {}, sizes {sizes:?}", self.axis),
            Pieces::Chunks(count) => format!("axis {}, {count} chunks", self.axis),
            Pieces::Balanced(count) => format!("axis {}, {count} balanced", self.axis),
        }
    }

    fn check(&self) -> Result<(), Cause> {
        let count = match &self.pieces {
            Pieces::Sizes(sizes) => sizes.len(),
            Pieces::Chunks(count) | Pieces::Balanced(count) => *count,
        };
        if count == 0 {
            return Err(Cause::NoPieces);
        }
        check_limit("the number of pieces", count, MAX_PIECES)
    }
}

impl Plan for Split {
    const ARITY: Arity = Arity::OneToMany;

    fn shapes<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<Option<Vec<PerAxis<L>>>, Cause> {
        let (axis, sizes) = self.sizes(&inputs[0])?;
        let piece = |size| {
            let mut shape = L::list(&inputs[0]);
            shape[axis] = size;
            shape
        };
        Ok(Some(sizes.into_iter().map(piece).collect()))
    }

    fn movement(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Move, Cause> {
        let (axis, mut ends) = self.sizes(&inputs[0])?;
        (1..ends.len()).for_each(|piece| ends[piece] += ends[piece - 1]);
        Ok(Move::Split(Partition::along(Dims::from_slice(&inputs[0]), axis, ends)))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Unstack(pub isize);

impl Rule for Unstack {
    fn name(&self) -> &'static str {
        "UnstackLayer"
    }

    fn settings(&self) -> String {
        format!("axis {}", self.0)
    }
}

impl Unstack {
    fn axis<L: Len>(&self, input: &[L]) -> Result<usize, Cause> {
        let axis = resolve_axis(widen(self.0), input.len())?;
        check_rank(input.len() - 1)?;
        check_limit("the number of pieces", input[axis].known().unwrap_or(0), MAX_PIECES)?;
        Ok(axis)
    }
}

impl Plan for Unstack {
    const ARITY: Arity = Arity::OneToMany;

    fn shapes<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<Option<Vec<PerAxis<L>>>, Cause> {
        let mut piece = L::list(&inputs[0]);
        let count = piece.remove(self.axis(&inputs[0])?);
        Ok(count.known().map(|count| vec![piece; count]))
    }

    fn movement(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Move, Cause> {
        Ok(Move::Split(Partition::each(Dims::from_slice(&inputs[0]), self.axis(&inputs[0])?)))
    }
}
