//! Infers a graph's shapes before any data flows.

use std::{string::String, sync::Arc, vec, vec::Vec};

use super::GraphError;
use super::error::{Fault, caught};
use super::length::Length;
use super::program::{Action, Program};
use super::symbol::{Expr, Lens};
use crate::plan::Len;

/// `None` where not even the rank is known.
pub(super) type KnownShape = Option<Lens>;

type Inference = dyn Fn(&[Lens]) -> Result<Option<Vec<KnownShape>>, String> + Send + Sync;

/// From a module's input shapes to its outputs', or to `None` if it cannot tell.
#[derive(Clone)]
pub(super) struct ShapeRule(Arc<Inference>);

type Shapes<L> = Result<Vec<Vec<L>>, String>;

impl ShapeRule {
    pub fn symbolic(
        rule: impl Fn(&[Lens]) -> Result<Vec<KnownShape>, String> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |inputs| rule(inputs).map(Some)))
    }

    /// A user's rule that says nothing where a length is open.
    pub fn on_numbers(
        rule: impl Fn(&[Vec<usize>]) -> Shapes<usize> + Send + Sync + 'static,
    ) -> Self {
        Self::of_user(rule, Expr::known, Expr::from)
    }

    pub fn on_lengths(
        rule: impl Fn(&[Vec<Length>]) -> Shapes<Length> + Send + Sync + 'static,
    ) -> Self {
        Self::of_user(rule, |len| Some(Length(len.clone())), |len| len.0)
    }

    fn of_user<L: 'static>(
        rule: impl Fn(&[Vec<L>]) -> Shapes<L> + Send + Sync + 'static,
        given: fn(&Expr) -> Option<L>,
        taken: fn(L) -> Expr,
    ) -> Self {
        Self(Arc::new(move |inputs| {
            let inputs: Option<Vec<Vec<L>>> =
                inputs.iter().map(|shape| shape.iter().map(given).collect()).collect();
            let Some(inputs) = inputs else { return Ok(None) };
            let outputs = caught(|| rule(&inputs))??.into_iter();
            Ok(Some(outputs.map(|shape| Some(shape.into_iter().map(taken).collect())).collect()))
        }))
    }
}

/// Every value's shape, from the inputs'. `rules` has an entry for each module.
pub(super) fn infer(
    program: &Program,
    rules: &[Option<ShapeRule>],
    mut shapes: Vec<KnownShape>,
) -> Result<Vec<KnownShape>, GraphError> {
    for (step, node) in program.steps.iter().zip(&program.config.nodes) {
        let inputs: Option<Vec<_>> =
            step.inputs.iter().map(|&value| shapes[value].clone()).collect();
        let outputs = match (inputs, &step.action) {
            (Some(inputs), Action::Layer(layer)) => {
                layer.shapes(&inputs).map(|outputs| Some(outputs?.into_iter().map(Some).collect()))
            }
            (Some(inputs), Action::Module(module)) if let Some(rule) = &rules[*module] => {
                rule.0(&inputs).map_err(Fault::Other)
            }
            _ => Ok(None),
        };
        let outputs = outputs.and_then(|outputs| {
            let outputs = outputs.unwrap_or_else(|| vec![None; step.outputs.len()]);
            step.check_output_count(outputs.len()).map(|()| outputs)
        });
        shapes.extend(outputs.map_err(|fault| fault.at(&node.name))?);
    }
    Ok(shapes)
}
