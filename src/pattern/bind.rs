//! Fits a recipe to an input's shape.

use alloc::{format, string::String, vec::Vec};
use core::ops::Range;

use super::parse::{Group, Term};
use super::{Fault, Recipe};
use crate::plan::{Dims, Regroup, Transform};

impl Recipe {
    pub(super) fn bind(&self, shape: &[usize]) -> Result<Transform, Fault> {
        // The recipe's axes come first, then those that the ellipsis stands for.
        let unnamed = self.axes.len()..self.axes.len() + self.ellipsis_rank(shape.len())?;
        let mut lens: Dims = self.axes.iter().map(|axis| axis.size.unwrap_or(1)).collect();
        let mut input = shape.iter().copied();
        for group in &self.left {
            if group.is_bare_ellipsis() {
                lens.extend(input.by_ref().take(unnamed.len()));
            } else {
                let len = input.next().expect("the rank was checked");
                self.divide(group, len, &mut lens)
                    .map_err(|problem| Fault(group.span.clone(), problem))?;
            }
        }

        let mut output = Dims::new();
        for group in &self.right {
            let members = members(group, &unnamed).map(|axis| lens[axis]);
            if group.is_bare_ellipsis() {
                output.extend(members);
            } else {
                output.push(members.fold(1, usize::saturating_mul));
            }
        }

        // Unit axes move nothing, and leaving them out keeps the rank low.
        let moving = |side: &[Group]| -> Dims {
            let axes = side.iter().flat_map(|group| members(group, &unnamed));
            axes.filter(|&axis| lens[axis] != 1).collect()
        };
        let (from, to) = (moving(&self.left), moving(&self.right));
        let mut split: Dims = from.iter().map(|&axis| lens[axis]).collect();
        let place = |axis: &usize| {
            from.iter().position(|other| other == axis).unwrap_or_else(|| {
                split.push(1);
                split.len() - 1
            })
        };
        let order = to.iter().map(place).collect();
        let expanded = to.iter().map(|&axis| lens[axis]).collect();
        Ok(Transform::regroup(shape, Regroup { split, order, expanded }, output))
    }

    /// How many of the input's axes the ellipsis stands for.
    fn ellipsis_rank(&self, rank: usize) -> Result<usize, Fault> {
        let named = self.left.iter().filter(|group| !group.is_bare_ellipsis()).count();
        let open = named != self.left.len();
        if rank == named || (open && rank > named) {
            return Ok(rank - named);
        }
        let span = self.left[0].span.start..self.left[self.left.len() - 1].span.end;
        let at_least = if open { "at least " } else { "" };
        Err(Fault(
            span,
            format!("the left side needs {at_least}rank {named}, but the input has rank {rank}"),
        ))
    }

    /// Shares an input axis of length `len` among a group's members.
    fn divide(&self, group: &Group, len: usize, lens: &mut [usize]) -> Result<(), String> {
        let known =
            group.axes().filter_map(|axis| self.axes[axis].size).fold(1, usize::saturating_mul);
        let given = || {
            let size = |axis: usize| {
                Some(format!("`{}` = {}", self.axis_name(axis), self.axes[axis].size?))
            };
            group.axes().filter_map(size).collect::<Vec<_>>().join(" times ")
        };
        match group.axes().find(|&axis| self.axes[axis].size.is_none()) {
            None if known == len => Ok(()),
            None if group.terms.is_empty() => {
                Err(format!("this axis must have length 1, but has length {len}"))
            }
            None => Err(format!("this axis has length {len}, but {} is given", given())),
            Some(axis) if known == 0 => Err(format!(
                "axis `{}` cannot be inferred beside {}",
                self.axis_name(axis),
                given()
            )),
            Some(axis) if len.is_multiple_of(known) => {
                lens[axis] = len / known;
                Ok(())
            }
            Some(axis) => Err(format!(
                "axis `{}` has length {len}, which {} does not divide",
                self.axis_name(axis),
                given()
            )),
        }
    }
}

fn members(group: &Group, unnamed: &Range<usize>) -> impl Iterator<Item = usize> {
    group.terms.iter().flat_map(|term| match *term {
        Term::Axis(axis) => axis..axis + 1,
        Term::Ellipsis => unnamed.clone(),
    })
}
