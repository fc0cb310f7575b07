//! Infers a graph's shapes before any data flows.

use std::{string::String, sync::Arc, vec, vec::Vec};

use super::GraphError;
use super::error::{Fault, caught};
use super::program::{Action, Program};
use super::symbol::{Expr, Lens};
use crate::plan::Len;

/// `None` where not even the rank is known.
pub(super) type KnownShape = Option<Lens>;

type Inference = dyn Fn(&[Lens]) -> Result<Option<Vec<KnownShape>>, String> + Send + Sync;
type Numbers = Vec<Vec<usize>>;

/// From a module's input shapes to its outputs', or to `None` if it cannot tell.
#[derive(Clone)]
pub(super) struct ShapeRule(Arc<Inference>);

/// Small and large, prime and with many divisors.
const TRIED_LENGTHS: [usize; 8] = [2, 1, 3, 192, 384, 1009, 20_160, 40_320];

impl ShapeRule {
    pub fn symbolic(
        rule: impl Fn(&[Lens]) -> Result<Vec<KnownShape>, String> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |inputs| rule(inputs).map(Some)))
    }

    /// A user's rule takes only numbers, so with open axes it is tried at several lengths. Only
    /// a length that it passed on unchanged, or gave every time, counts as known.
    pub fn numeric(
        rule: impl Fn(&[Vec<usize>]) -> Result<Numbers, String> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |inputs| {
            let lens = || inputs.iter().flatten();
            let attempt = |open: &dyn Fn(usize) -> usize| {
                let at = |len: &Expr| len.at(open).unwrap_or(open(0));
                let given: Numbers =
                    inputs.iter().map(|shape| shape.iter().map(at).collect()).collect();
                Ok::<_, String>((given.concat(), caught(|| rule(&given))??))
            };
            if lens().all(|len| len.known().is_some()) {
                let exact = |shape: Vec<usize>| Some(shape.into_iter().map(Expr::from).collect());
                return Ok(Some(attempt(&|_| 0)?.1.into_iter().map(exact).collect()));
            }
            let both = |len: usize| [attempt(&|_| len), attempt(&|axis| len * (1 + axis % 7))];
            let tries: Vec<_> = TRIED_LENGTHS.into_iter().flat_map(both).flatten().collect();
            let Some((_, first)) = tries.first() else { return Ok(None) };
            let ranks = |shapes: &Numbers| shapes.iter().map(Vec::len).collect::<Vec<_>>();
            if tries.len() < TRIED_LENGTHS.len() / 2
                || tries.iter().any(|(_, other)| ranks(other) != ranks(first))
            {
                return Ok(None);
            }
            let infer = |output: usize, axis: usize| {
                let always = |value: &dyn Fn(&[usize]) -> usize| {
                    tries.iter().all(|(given, got)| got[output][axis] == value(given))
                };
                match lens().enumerate().find(|&(at, _)| always(&|given| given[at])) {
                    Some((_, len)) => len.clone(),
                    None if always(&|_| first[output][axis]) => first[output][axis].into(),
                    None => Expr::Unknown,
                }
            };
            let shape = |(output, shape): (usize, &Vec<usize>)| {
                Some((0..shape.len()).map(|axis| infer(output, axis)).collect())
            };
            Ok(Some(first.iter().enumerate().map(shape).collect()))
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
