//! A graph as a node of another.

use std::{boxed::Box, format, string::ToString, vec::Vec};

use super::config::LayerConfig;
use super::erased::Held;
use super::shape_rule::ShapeRule;
use super::shapes::infer;
use super::symbol::Lens;
use super::{Graph, Operator, Value};

impl From<Graph> for Operator {
    fn from(mut graph: Graph) -> Self {
        // The outer graph takes the ties over, and decides those that a record shows.
        let ties = graph.modules.links();
        graph.modules.awaits_ties = false;
        let (program, outline) = (graph.program.clone(), graph.outline.clone());
        let config = LayerConfig::Graph(Box::new(outline.whole.clone()));
        let rule = ShapeRule::symbolic(move |inputs: &[Lens]| {
            let declared = &program.config.inputs;
            if declared.len() != inputs.len() {
                return Err(format!(
                    "the graph takes {} inputs, but {} are named",
                    declared.len(),
                    inputs.len()
                ));
            }
            let fit =
                declared.iter().zip(inputs).try_for_each(|(input, shape)| input.check_shape(shape));
            let shapes = fit.and_then(|()| {
                infer(&program, &outline.rules, inputs.iter().cloned().map(Some).collect())
            });
            let shapes = shapes.map_err(|error| error.to_string())?;
            Ok(program.outputs.iter().map(|&value| shapes[value].clone()).collect())
        });
        let call = |graph: &Graph, values: &mut Vec<Value>| {
            *values =
                graph.try_forward(core::mem::take(values)).map_err(|error| error.to_string())?;
            Ok(())
        };
        Self { ties, ..Self::built_in(config, (Held::boxed(graph, call), rule)) }
    }
}
