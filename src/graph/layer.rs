//! The nodes that have no module, and this crate's layers as such.

use std::{format, string::String, vec::Vec};

use smallvec::SmallVec;

use super::error::Fault;
use super::symbol::{Expr, SymbolicShape};
use super::value::Value;
use crate::plan::{Arity, Len, OutputShapes, Plan, checked_size};
use crate::run::erased::{Execute, OutputRequest, forward};

/// A node without a module. Its methods may assume that the wiring suits the arity.
pub(super) trait Layer: Send + Sync {
    fn arity(&self) -> Arity;

    /// `None` if the number of outputs depends on a dynamic axis.
    fn shapes(&self, inputs: &[SymbolicShape]) -> Result<Option<Vec<SymbolicShape>>, Fault>;

    /// Replaces the inputs in `values` with the outputs.
    fn run(&self, values: &mut Vec<Value>) -> Result<(), Fault>;

    fn check_wiring(&self, inputs: usize, outputs: usize) -> Result<(), String> {
        let (takes, gives) = match self.arity() {
            Arity::Exactly { inputs, outputs } => (inputs, outputs),
            Arity::OneToMany => (1, outputs),
            Arity::ManyToOne if inputs == 0 => {
                return Err("the layer needs at least 1 input".into());
            }
            Arity::ManyToOne => (inputs, 1),
        };
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        if inputs != takes {
            Err(format!("the layer takes {takes} input{}, but {inputs} are named", plural(takes)))
        } else if outputs != gives {
            Err(format!("the layer has {gives} output{}, but {outputs} are named", plural(gives)))
        } else {
            Ok(())
        }
    }
}

impl<R: Plan<Op: Execute> + Send + Sync> Layer for R {
    fn arity(&self) -> Arity {
        Plan::arity(self)
    }

    fn shapes(&self, inputs: &[SymbolicShape]) -> Result<Option<Vec<SymbolicShape>>, Fault> {
        let within_limits = |outputs: OutputShapes<_>| {
            for shape in outputs.iter().flatten() {
                let least = |len: &Expr| len.known().unwrap_or(1);
                checked_size(&shape.iter().map(least).collect::<Vec<usize>>())?;
            }
            Ok(outputs)
        };
        let outputs = self.output_shapes(inputs).and_then(within_limits);
        Ok(outputs.map_err(|cause| self.with_context(cause, inputs))?)
    }

    fn run(&self, values: &mut Vec<Value>) -> Result<(), Fault> {
        let mut inputs = SmallVec::<[_; 2]>::new();
        values.drain(..).for_each(|value| inputs.push(Some(value.0)));
        Ok(forward(self, &mut inputs, OutputRequest::default(), &mut |output| {
            values.push(Value(output))
        })?)
    }
}
