//! The nodes that have no module, and this crate's layers as such.

use std::{format, string::String, vec::Vec};

use smallvec::SmallVec;

use super::error::Fault;
use super::symbol::{Expr, Lens};
use super::value::Value;
use crate::plan::{Arity, Len, Outlines, Plan, checked_size};
use crate::run::erased::{self, Wanted};

/// A node without a module. Its methods may assume that the wiring suits the arity.
pub(super) trait Layer: Send + Sync {
    fn arity(&self) -> Arity;

    /// `None` if the number of outputs depends on an open axis.
    fn shapes(&self, inputs: &[Lens]) -> Result<Option<Vec<Lens>>, Fault>;

    /// Replaces the inputs in `values` with the outputs.
    fn run(&self, values: &mut Vec<Value>) -> Result<(), Fault>;

    fn check_wiring(&self, inputs: usize, outputs: usize) -> Result<(), String> {
        let arity = self.arity();
        Err(match arity {
            Arity::ManyToOne if inputs == 0 => "the layer needs at least 1 input".into(),
            Arity::OneToOne | Arity::OneToMany if inputs != 1 => {
                format!("the layer takes 1 input, but {inputs} are named")
            }
            Arity::TwoToOne if inputs != 2 => {
                format!("the layer takes 2 inputs, but {inputs} are named")
            }
            _ if arity != Arity::OneToMany && outputs != 1 => {
                format!("the layer has 1 output, but {outputs} are named")
            }
            _ => return Ok(()),
        })
    }
}

impl<L: crate::layer::Layer + Send + Sync> Layer for L {
    fn arity(&self) -> Arity {
        arity_of(self.rule())
    }

    fn shapes(&self, inputs: &[Lens]) -> Result<Option<Vec<Lens>>, Fault> {
        let within_limits = |outputs: Outlines<_>| {
            for shape in outputs.iter().flatten() {
                let least = |len: &Expr| len.known().unwrap_or(1);
                checked_size(&shape.iter().map(least).collect::<Vec<usize>>())?;
            }
            Ok(outputs)
        };
        let outputs = self.rule().shapes(inputs).and_then(within_limits);
        Ok(outputs.map_err(|cause| self.rule().blame(cause, inputs))?)
    }

    fn run(&self, values: &mut Vec<Value>) -> Result<(), Fault> {
        let mut inputs = SmallVec::<[_; 2]>::new();
        values.drain(..).for_each(|value| inputs.push(Some(value.0)));
        let emit = &mut |made| values.push(Value(made));
        Ok(erased::forward(self.rule(), &mut inputs, Wanted::default(), emit)?)
    }
}

fn arity_of<R: Plan>(_: &R) -> Arity {
    R::ARITY
}
