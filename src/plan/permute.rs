//! The rules that show every element once, in another order.

use alloc::{format, string::String};

use super::axes::{check_axis_list, resolve_axes, widen};
use super::{Dims, Len, Move, OneToOne, PerAxis, Rule, Span, Walk, Window};
use crate::error::Cause;

#[derive(Clone, Debug)]
pub(crate) struct Permute(pub PerAxis<isize>);

impl Permute {
    fn order(&self) -> Result<Dims, Cause> {
        resolve_axes(self.0.iter().copied().map(widen), self.0.len())
    }
}

impl Rule for Permute {
    fn name(&self) -> &'static str {
        "PermuteLayer"
    }

    fn settings(&self) -> String {
        format!("axes {:?}", self.0)
    }

    fn check(&self) -> Result<(), Cause> {
        check_axis_list(&self.0, widen)?;
        self.order().map(drop)
    }
}

impl OneToOne for Permute {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        if self.0.len() != input.len() {
            return Err(Cause::Count { what: "axes", found: self.0.len(), expected: input.len() });
        }
        Ok(self.order()?.iter().map(|&axis| input[axis].clone()).collect())
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        let walks = self.order()?.into_iter().map(|axis| Walk { len: input[axis], axis, step: 1 });
        Ok(Move::read(Window::new(input, output, PerAxis::from_elem(0, input.len()), walks, None)))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Flip(pub PerAxis<isize>);

impl Rule for Flip {
    fn name(&self) -> &'static str {
        "FlipLayer"
    }

    fn settings(&self) -> String {
        format!("axes {:?}", self.0)
    }

    fn check(&self) -> Result<(), Cause> {
        check_axis_list(&self.0, widen)
    }
}

impl OneToOne for Flip {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        resolve_axes(self.0.iter().copied().map(widen), input.len()).map(|_| L::list(input))
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        let mut spans: PerAxis<Span> = input.iter().map(|&len| Span::whole(len)).collect();
        for axis in resolve_axes(self.0.iter().copied().map(widen), input.len())? {
            spans[axis] = Span::new(input[axis].saturating_sub(1), input[axis], -1);
        }
        Ok(Move::read(Window::of_spans(input, output, &spans)))
    }
}
