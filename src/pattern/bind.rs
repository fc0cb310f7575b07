//! Fits a recipe to an input's shape.

use alloc::{format, string::String, vec::Vec};
use core::ops::{Deref, Range};

use super::parse::{Group, PatternTerm};
use super::{Dialect, ParseError, ParsedPattern, Recipe};
use crate::error::Cause;
use crate::plan::{Dims, Len, PerAxis, Plan, ReduceOp, ShapeOp, SubAxis, Window};
use crate::plan::{checked_size, per_axis};

impl Plan for Recipe<'_> {
    type Op = ShapeOp;

    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        let (mut lens, mut output) =
            (self.sizes.iter().map(|&size| size.into()).collect(), PerAxis::new());
        self.bind(&inputs[0], &mut lens, &mut output)?;
        Ok(output)
    }

    #[inline]
    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<ShapeOp, Cause> {
        self.lower(&inputs[0])
    }
}

impl Recipe<'_> {
    fn lower(&self, input: &[usize]) -> Result<ShapeOp, Cause> {
        let (mut lens, mut output) =
            (per_axis(self.sizes.len(), |axis| self.sizes[axis]), Dims::new());
        self.bind(input, &mut lens, &mut output)?;
        checked_size(&output)?;
        let ParsedPattern { left, right, .. } = &*self.form;
        Ok(match self.dialect {
            _ if self.keeps_order(&lens) => {
                ShapeOp::Reshape { from: per_axis(input.len(), |axis| input[axis]), to: output }
            }
            Dialect::Reduce(op) => {
                ShapeOp::write(self.window(&lens, (right, &output), (left, input)), op)
            }
            _ => ShapeOp::read(self.window(&lens, (left, input), (right, &output))),
        })
    }

    /// From the sizes, finds the length of each of the pattern's axes and then of those that the
    /// ellipsis stands for, and the output's shape.
    #[inline(always)]
    fn bind<L: Len>(
        &self,
        shape: &[L],
        lens: &mut PerAxis<L>,
        output: &mut PerAxis<L>,
    ) -> Result<(), Cause> {
        let ParsedPattern { axes, left, right, text, .. } = &*self.form;
        let count = self.ellipsis_rank(shape.len()).map_err(|fault| fault.in_pattern(text))?;
        let (unnamed, mut input) = (axes.len()..axes.len() + count, shape.iter());
        for group in left {
            if group.is_bare_ellipsis() {
                input.by_ref().take(count).for_each(|len| lens.push(len.clone()));
            } else {
                let len = input.next().expect("the rank was checked");
                self.divide(group, len, lens).ok_or_else(|| self.misfit(group, len.example()))?;
            }
        }
        let lens = &lens[..];
        for group in right {
            if group.is_bare_ellipsis() {
                lens[unnamed.clone()].iter().for_each(|len| output.push(len.clone()));
            } else {
                let mut product = L::from(1);
                each_member(group, &unnamed, |axis| product = lens[axis].times(&product));
                output.push(product);
            }
        }
        match self.dialect {
            Dialect::Reduce(ReduceOp::Max | ReduceOp::Min) => self.check_extremes(lens),
            _ => Ok(()),
        }
    }

    fn check_extremes<L: Len>(&self, lens: &[L]) -> Result<(), Cause> {
        let (ParsedPattern { left, right, text, .. }, unnamed) =
            (&*self.form, self.sizes.len()..lens.len());
        let is_kept =
            |axis| right.iter().any(|group| members(group, &unnamed).any(|kept| kept == axis));
        let is_empty = |axis: usize| lens[axis].known() == Some(0) && !is_kept(axis);
        match left.iter().find(|group| members(group, &unnamed).any(is_empty)) {
            Some(group) => {
                let problem = "this axis is empty, and nothing has no maximum or minimum";
                Err(ParseError(group.span.clone(), problem.into()).in_pattern(text))
            }
            None => Ok(()),
        }
    }

    /// Whether both sides have the same axes in the same order, but for those of length 1. Decoding
    /// one token is made of such calls, and finding that out from a window takes longer than they do.
    #[inline(always)]
    fn keeps_order(&self, lens: &[usize]) -> bool {
        let (ParsedPattern { axes, right, .. }, mut next) = (&*self.form, 0);
        let is_next = |term: &PatternTerm| match *term {
            PatternTerm::Axis(axis) if lens[axis] != 1 => {
                core::mem::replace(&mut next, axis + 1) <= axis
            }
            _ => true,
        };
        // Axes are numbered in the order of the left side.
        lens.len() == axes.len()
            && axes.iter().zip(lens).all(|(axis, &len)| len == 1 || (axis.on_left && axis.on_right))
            && right.iter().flat_map(|group| &group.terms).all(is_next)
    }

    /// The window of one side that the other side shows. Axes that the whole lacks repeat.
    #[inline(always)]
    fn window(
        &self,
        lens: &[usize],
        (whole_side, whole): (&[Group], &[usize]),
        (piece_side, piece): (&[Group], &[usize]),
    ) -> Window {
        let unnamed = self.sizes.len()..lens.len();
        let mut sub_axes = per_axis(lens.len(), |at| SubAxis { len: lens[at], axis: 0, step: 0 });
        let (sub_axes, mut axis, mut order, mut grouped) =
            (&mut sub_axes[..], whole.len(), Dims::new(), [false; 2]);
        for group in whole_side.iter().rev() {
            let (bare, mut step) = (group.is_bare_ellipsis(), 1);
            (axis, grouped[0]) = (axis - usize::from(!bare), grouped[0] | group.merges());
            for term in group.terms.iter().rev() {
                for member in term.axes(&unnamed).rev() {
                    axis -= usize::from(bare);
                    (sub_axes[member].axis, sub_axes[member].step) = (axis, step);
                    step *= if bare { 1 } else { lens[member].max(1) as isize };
                }
            }
        }
        for group in piece_side {
            grouped[1] |= group.merges();
            each_member(group, &unnamed, |member| order.push(member));
        }
        Window::new(
            whole,
            Len::list(piece),
            per_axis(whole.len(), |_| 0),
            order.iter().map(|&at| sub_axes[at]),
            None,
        )
        .with_groups(grouped)
    }

    /// How many of the input's axes the ellipsis stands for.
    #[inline]
    fn ellipsis_rank(&self, rank: usize) -> Result<usize, ParseError> {
        let left = &self.form.left;
        let open = left.iter().any(Group::is_bare_ellipsis);
        let named = left.len() - usize::from(open);
        if rank == named || (open && rank > named) {
            return Ok(rank - named);
        }
        let at_least = if open { "at least " } else { "" };
        Err(ParseError(
            left[0].span.start..left[left.len() - 1].span.end,
            format!("the left side needs {at_least}rank {named}, but the input has rank {rank}"),
        ))
    }

    /// The product of a group's sizes, and its axis that has none.
    #[inline(always)]
    fn known(&self, group: &Group) -> (usize, Option<usize>) {
        group.axes().fold((1, None), |(product, unknown), axis| match self.form.axes[axis].size {
            Some(_) => (self.sizes[axis].saturating_mul(product), unknown),
            None => (product, Some(axis)),
        })
    }

    /// Shares an input axis of length `len` among a group's members, if it fits them.
    #[inline(always)]
    fn divide<L: Len>(&self, group: &Group, len: &L, lens: &mut [L]) -> Option<()> {
        match self.known(group) {
            (known, None) => drop(len.agreed(&known.into())?),
            (1, Some(axis)) => lens[axis] = len.clone(),
            (0, Some(_)) => return None,
            (known, Some(axis)) => lens[axis] = len.exactly_over(&known.into())?,
        }
        Some(())
    }

    #[cold]
    fn misfit(&self, group: &Group, len: usize) -> Cause {
        let size = |axis: usize| {
            self.form.axes[axis]
                .size
                .map(|_| format!("`{}` = {}", self.form.axis_name(axis), self.sizes[axis]))
        };
        let (given, (known, unknown)) =
            (group.axes().filter_map(size).collect::<Vec<_>>().join(" times "), self.known(group));
        let problem: String = match unknown.map(|axis| self.form.axis_name(axis)) {
            None if group.terms.is_empty() => {
                format!("this axis must have length 1, but has length {len}")
            }
            None => format!("this axis has length {len}, but {given} is given"),
            Some(name) if known == 0 => format!("axis `{name}` cannot be inferred beside {given}"),
            Some(name) => format!("axis `{name}` has length {len}, which {given} does not divide"),
        };
        ParseError(group.span.clone(), problem).in_pattern(&self.form.text)
    }
}

impl PatternTerm {
    #[inline(always)]
    fn axes(self, unnamed: &Range<usize>) -> Range<usize> {
        match self {
            Self::Axis(axis) => axis..axis + 1,
            Self::Ellipsis => unnamed.clone(),
        }
    }
}

fn members(group: &Group, unnamed: &Range<usize>) -> impl Iterator<Item = usize> {
    group.terms.iter().flat_map(|term| term.axes(unnamed))
}

/// [`members`] in a loop that compiles to a fraction of the instructions.
#[inline(always)]
fn each_member(group: &Group, unnamed: &Range<usize>, mut visit: impl FnMut(usize)) {
    for term in &group.terms {
        match *term {
            PatternTerm::Axis(axis) => visit(axis),
            PatternTerm::Ellipsis => unnamed.clone().for_each(&mut visit),
        }
    }
}
