//! Infers a graph's shapes before any data flows.

use std::{vec, vec::Vec};

use super::error::{Fault, GraphError};
use super::program::{Action, Program};
use super::shape_rule::{KnownShape, ShapeRule};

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
                rule.apply(&inputs).map_err(Fault::Other)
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
