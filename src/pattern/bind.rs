//! Fits a recipe to an input's shape.

use alloc::{format, string::String, vec::Vec};
use core::ops::Range;

use super::parse::{Group, Term};
use super::{Dialect, Fault, Recipe};
use crate::error::Cause;
use crate::plan::{Dims, Len, Move, OneToOne, PerAxis, ReduceOp, Walk, Window, product};

impl OneToOne for Recipe {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let lens = self.bind(input).map_err(|fault| fault.in_pattern(&self.text))?;
        let unnamed = self.axes.len()..lens.len();
        let mut output = PerAxis::new();
        for group in &self.right {
            let members = members(group, &unnamed).map(|axis| &lens[axis]);
            match group.is_bare_ellipsis() {
                true => output.extend(members.cloned()),
                false => output.push(product(members)),
            }
        }
        if matches!(self.dialect, Dialect::Reduce(ReduceOp::Max | ReduceOp::Min)) {
            let kept = |axis| {
                self.right.iter().any(|group| members(group, &unnamed).any(|kept| kept == axis))
            };
            let empty = |&axis: &usize| lens[axis].known() == Some(0) && !kept(axis);
            let mut groups = self.left.iter();
            if let Some(group) =
                groups.find(|group| members(group, &unnamed).any(|axis| empty(&axis)))
            {
                let problem = "this axis is empty, and nothing has no maximum or minimum";
                return Err(Fault(group.span.clone(), problem.into()).in_pattern(&self.text));
            }
        }
        Ok(output)
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        let lens = self.bind(input).map_err(|fault| fault.in_pattern(&self.text))?;
        Ok(match self.dialect {
            Dialect::Reduce(op) => {
                Move::write(self.window(&lens, (&self.right, &output), (&self.left, input)), op)
            }
            _ => Move::read(self.window(&lens, (&self.left, input), (&self.right, &output))),
        })
    }
}

impl Recipe {
    /// The length of each of the recipe's axes, then of those that the ellipsis stands for.
    fn bind<L: Len>(&self, shape: &[L]) -> Result<PerAxis<L>, Fault> {
        let unnamed = self.ellipsis_rank(shape.len())?;
        let mut lens: PerAxis<L> =
            self.axes.iter().map(|axis| axis.size.unwrap_or(1).into()).collect();
        let mut input = shape.iter();
        for group in &self.left {
            if group.is_bare_ellipsis() {
                lens.extend(input.by_ref().take(unnamed).cloned());
            } else {
                let len = input.next().expect("the rank was checked");
                self.divide(group, len, &mut lens)
                    .map_err(|problem| Fault(group.span.clone(), problem))?;
            }
        }
        Ok(lens)
    }

    /// The window of one side that the other side shows. Axes that the whole lacks repeat.
    fn window(
        &self,
        lens: &[usize],
        (whole_side, whole): (&[Group], &[usize]),
        (piece_side, piece): (&[Group], &[usize]),
    ) -> Window {
        let unnamed = self.axes.len()..lens.len();
        let mut walks: PerAxis<Walk> =
            lens.iter().map(|&len| Walk { len, axis: 0, step: 0 }).collect();
        let mut axis = whole.len();
        for group in whole_side.iter().rev() {
            let (bare, mut step) = (group.is_bare_ellipsis(), 1);
            axis -= usize::from(!bare);
            for member in members(group, &unnamed).rev() {
                axis -= usize::from(bare);
                (walks[member].axis, walks[member].step) = (axis, step);
                step *= if bare { 1 } else { lens[member].max(1) as isize };
            }
        }
        let order = piece_side.iter().flat_map(|group| members(group, &unnamed));
        let starts = PerAxis::from_elem(0, whole.len());
        Window::new(whole, Dims::from_slice(piece), starts, order.map(|at| walks[at]), None)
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
    fn divide<L: Len>(&self, group: &Group, len: &L, lens: &mut [L]) -> Result<(), String> {
        let known =
            group.axes().filter_map(|axis| self.axes[axis].size).fold(1, usize::saturating_mul);
        let given = || {
            let size = |axis: usize| {
                Some(format!("`{}` = {}", self.axis_name(axis), self.axes[axis].size?))
            };
            group.axes().filter_map(size).collect::<Vec<_>>().join(" times ")
        };
        let shown = len.example();
        match group.axes().find(|&axis| self.axes[axis].size.is_none()) {
            None if len.agreed(&known.into()).is_some() => Ok(()),
            None if group.terms.is_empty() => {
                Err(format!("this axis must have length 1, but has length {shown}"))
            }
            None => Err(format!("this axis has length {shown}, but {} is given", given())),
            Some(axis) if known == 0 => Err(format!(
                "axis `{}` cannot be inferred beside {}",
                self.axis_name(axis),
                given()
            )),
            Some(axis) => {
                lens[axis] = len.exactly_over(&known.into()).ok_or_else(|| {
                    let name = self.axis_name(axis);
                    format!("axis `{name}` has length {shown}, which {} does not divide", given())
                })?;
                Ok(())
            }
        }
    }
}

fn members(group: &Group, unnamed: &Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
    group.terms.iter().flat_map(|term| match *term {
        Term::Axis(axis) => axis..axis + 1,
        Term::Ellipsis => unnamed.clone(),
    })
}
