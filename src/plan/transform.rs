//! Plans with one input and one output, and the Permute rule.

use alloc::{borrow::Cow, format, string::String, vec::Vec};
use core::cmp::Ordering::{Greater, Less};

use super::axes::{check_axis_list, resolve_axes, widen};
use super::{Dims, OneToOne, Partition, PerAxis, Rule, Span};
use crate::error::Cause;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Transform {
    pub step: Step,
    pub output: Dims,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Reshape,
    /// The one piece of a partition.
    Cut(Partition),
    /// An empty piece of a partition, reshaped: a repeat of 0.
    Discard(Partition),
    Regroup(Regroup),
}

/// Reshape to `split`, permute by `order`, broadcast to `expanded`, reshape to the output.
/// Only the last of these can need a copy, because the first never merges axes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Regroup {
    pub split: Dims,
    pub order: Dims,
    pub expanded: Dims,
}

impl Regroup {
    /// The positions in `expanded` that are broadcast.
    pub fn repeated_axes(&self) -> Dims {
        let repeated = |&at: &usize| self.expanded[at] != self.split[self.order[at]];
        (0..self.order.len()).filter(repeated).collect()
    }

    pub fn inverse_order(&self) -> Dims {
        let mut inverse = self.order.clone();
        for (at, &from) in self.order.iter().enumerate() {
            inverse[from] = at;
        }
        inverse
    }

    /// Regroupings of at most `max_rank` axes that have this one's effect, one after another.
    /// Past that rank, each puts one axis in its place and takes the others as three.
    pub fn stages(&self, max_rank: usize) -> Cow<'_, [Self]> {
        if self.split.len() <= max_rank {
            return Cow::Borrowed(core::slice::from_ref(self));
        }
        let mut stages = Vec::new();
        for (at, (&axis, &len)) in self.order.iter().zip(&self.expanded).enumerate() {
            let waiting =
                |side| self.order[at..].iter().filter(move |&&other| other.cmp(&axis) == side);
            let [passed, rest] =
                [Less, Greater].map(|side| waiting(side).map(|&other| self.split[other]).product());
            let placed = self.expanded[..at].iter().product();
            if passed > 1 || len != self.split[axis] {
                stages.push(Self {
                    split: Dims::from_slice(&[placed, passed, self.split[axis], rest]),
                    order: Dims::from_slice(&[0, 2, 1, 3]),
                    expanded: Dims::from_slice(&[placed, len, passed, rest]),
                });
            }
        }
        Cow::Owned(stages)
    }
}

impl Transform {
    pub fn reshape(output: Dims) -> Self {
        Self { step: Step::Reshape, output }
    }

    /// The cheapest plan with the effect of `regroup`.
    pub fn regroup(input: &[usize], regroup: Regroup, output: Dims) -> Self {
        let step = if input.contains(&0) {
            Step::Reshape
        } else if output.contains(&0) {
            let nothing = input.iter().map(|_| Span::whole(0)).collect();
            Step::Discard(Partition::window(input, nothing))
        } else if regroup.order.is_sorted() && regroup.split == regroup.expanded {
            Step::Reshape
        } else {
            Step::Regroup(regroup)
        };
        Self { step, output }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Permute(pub PerAxis<isize>);

impl Rule for Permute {
    fn name(&self) -> &'static str {
        "PermuteLayer"
    }

    fn settings(&self) -> String {
        format!("axes {:?}", self.0)
    }

    fn check(&self) -> Result<(), Cause> {
        check_axis_list(&self.0, widen)?;
        resolve_axes(self.0.iter().copied().map(widen), self.0.len()).map(drop)
    }
}

impl OneToOne for Permute {
    fn transform(&self, shape: &[usize]) -> Result<Transform, Cause> {
        if self.0.len() != shape.len() {
            return Err(Cause::Count { what: "axes", found: self.0.len(), expected: shape.len() });
        }
        let order = resolve_axes(self.0.iter().copied().map(widen), shape.len())?;
        let output: Dims = order.iter().map(|&axis| shape[axis]).collect();
        let regroup = Regroup { split: Dims::from_slice(shape), order, expanded: output.clone() };
        Ok(Transform::regroup(shape, regroup, output))
    }
}
