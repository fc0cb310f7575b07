//! The shapes of a graph's values, as far as they follow from its inputs'.

use std::{format, string::String, string::ToString, vec, vec::Vec};

use super::error::{Fault, GraphError};
use super::program::{GraphProgram, NodeAction, NodeStep};
use super::symbol::SymbolicShape;

/// `None` where not even the rank is known.
pub(super) type KnownShape = Option<SymbolicShape>;

impl NodeStep {
    fn output_shapes(&self, inputs: Option<Vec<SymbolicShape>>) -> Result<Vec<KnownShape>, Fault> {
        let known: Option<Vec<SymbolicShape>> = match (inputs, &self.rule, &self.action) {
            (Some(inputs), _, NodeAction::Layer(layer)) => layer.shapes(&inputs)?,
            (Some(inputs), Some(rule), _) => rule.0(&inputs)?,
            (Some(inputs), _, NodeAction::Graph(inner)) => return Ok(inner.output_shapes(inputs)?),
            _ => None,
        };
        Ok(known.map_or_else(
            || vec![None; self.outputs.len()],
            |all| all.into_iter().map(Some).collect(),
        ))
    }
}

impl GraphProgram {
    /// Every value's shape, from the inputs'.
    pub fn infer_shapes(&self, mut shapes: Vec<KnownShape>) -> Result<Vec<KnownShape>, GraphError> {
        for (step, node) in self.steps.iter().zip(&self.config.nodes) {
            let inputs = step.inputs.iter().map(|&value| shapes[value].clone()).collect();
            let outputs = step
                .output_shapes(inputs)
                .and_then(|outputs| step.check_output_count(outputs.len()).map(|()| outputs));
            shapes.extend(outputs.map_err(|fault| fault.at(&node.name))?);
        }
        Ok(shapes)
    }

    /// The shape rule of this graph as a node of another.
    fn output_shapes(&self, inputs: Vec<SymbolicShape>) -> Result<Vec<KnownShape>, String> {
        let (takes, named): (usize, usize) = (self.config.inputs.len(), inputs.len());
        if takes != named {
            return Err(format!("the graph takes {takes} inputs, but {named} are named"));
        }
        let fit = self
            .config
            .inputs
            .iter()
            .zip(&inputs)
            .try_for_each(|(input, shape)| input.check_shape(shape));
        let shapes = fit.and_then(|()| self.infer_shapes(inputs.into_iter().map(Some).collect()));
        let shapes: Vec<KnownShape> = shapes.map_err(|error| error.to_string())?;
        Ok(self.outputs.iter().map(|&value| shapes[value].clone()).collect())
    }
}
