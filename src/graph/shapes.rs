//! Checks a graph's shapes before any data flows.
//!
//! The layers' own rules work on numbers, so open axes are tried at several lengths.

use std::{boxed::Box, vec, vec::Vec};

use super::GraphError;
use super::error::Fault;
use super::operator::ShapeRule;
use super::program::{Action, Program};

/// Small ones, and ones with many divisors for the nodes that split an open axis.
const TRIED_LENGTHS: [usize; 6] = [2, 1, 192, 384, 20_160, 40_320];

/// `None` where the shape is unknown; an axis is `None` where it depends on an open one.
pub(super) type KnownShape = Option<Vec<Option<usize>>>;

type Shapes = Vec<Option<Vec<usize>>>;

pub(super) fn infer(
    program: &Program,
    rules: &[Option<ShapeRule>],
) -> Result<Vec<KnownShape>, GraphError> {
    let is_open = program.config.inputs.iter().any(|input| input.is_open());
    let mut known: Option<Vec<KnownShape>> = None;
    let mut furthest: Option<(usize, GraphError)> = None;
    for &len in &TRIED_LENGTHS[..if is_open { TRIED_LENGTHS.len() } else { 1 }] {
        match (shapes_at(program, rules, len), &mut known) {
            (Ok(shapes), Some(known)) => {
                known.iter_mut().zip(shapes).for_each(|(known, shape)| keep_common(known, shape))
            }
            (Ok(shapes), None) => {
                let lens = |shape: Vec<usize>| shape.into_iter().map(Some).collect();
                known = Some(shapes.into_iter().map(|shape| shape.map(lens)).collect());
            }
            // The length that got furthest shows the fault that no length avoids.
            (Err((step, error)), _) if furthest.as_ref().is_none_or(|(best, _)| step > *best) => {
                let error = if is_open {
                    GraphError::OpenAxes { len, error: Box::new(error) }
                } else {
                    error
                };
                furthest = Some((step, error));
            }
            (Err(_), _) => {}
        }
    }
    known.ok_or_else(|| furthest.expect("every length failed").1)
}

fn keep_common(known: &mut KnownShape, shape: Option<Vec<usize>>) {
    match (known.as_mut(), shape) {
        (Some(lens), Some(shape)) if lens.len() == shape.len() => {
            lens.iter_mut()
                .zip(shape)
                .for_each(|(len, other)| *len = len.filter(|&len| len == other));
        }
        _ => *known = None,
    }
}

/// Every value's shape with the open axes at `len`, or the first step that fails.
fn shapes_at(
    program: &Program,
    rules: &[Option<ShapeRule>],
    len: usize,
) -> Result<Shapes, (usize, GraphError)> {
    let mut shapes: Shapes =
        program.config.inputs.iter().map(|input| input.shape_at(len)).collect();
    for (index, (step, node)) in program.steps.iter().zip(&program.config.nodes).enumerate() {
        let inputs: Option<Vec<_>> =
            step.inputs.iter().map(|&value| shapes[value].clone()).collect();
        let outputs = inputs.and_then(|inputs| match &step.action {
            Action::Layer(layer) => Some(layer.shapes(&inputs)),
            Action::Module(module) => Some(rules[*module].as_ref()?(&inputs).map_err(Fault::Other)),
        });
        match outputs.map(|outputs| {
            outputs.and_then(|outputs| step.check_output_count(outputs.len()).map(|()| outputs))
        }) {
            Some(Ok(outputs)) => shapes.extend(outputs.into_iter().map(Some)),
            Some(Err(fault)) => return Err((index, fault.at(&node.name))),
            None => shapes.extend(vec![None; step.outputs.len()]),
        }
    }
    Ok(shapes)
}
