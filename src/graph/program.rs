//! A graph's wiring with numbers in place of names, and the loop that runs it.
//!
//! Values are numbered in the order of their definition: the inputs, then each node's outputs.

use std::collections::HashMap;
use std::{boxed::Box, fmt, format, ops::Range, string::String, string::ToString, vec, vec::Vec};

use smallvec::SmallVec;

use super::catalogue::init_layer;
use super::config::{GraphConfig, Node};
use super::error::{Fault, GraphError, caught};
use super::input::{SameAxes, same_axes};
use super::layer::Layer;
use super::shape_rule::ShapeRule;
use super::shapes::KnownShape;
use super::ties::Modules;
use super::value::Value;

pub(super) struct GraphProgram {
    /// It has the settings of every built-in module, also of an attached one.
    pub config: GraphConfig,
    /// One for each node.
    pub steps: Vec<NodeStep>,
    pub input_indices: HashMap<String, usize>,
    pub output_indices: HashMap<String, usize>,
    pub outputs: Vec<usize>,
    /// One for each value.
    pub shapes: Vec<KnownShape>,
    /// For each value, how often it is read, as an output too.
    reads: Vec<usize>,
    same_axes: Vec<SameAxes>,
}

impl fmt::Debug for GraphProgram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.fmt(f)
    }
}

pub(super) struct NodeStep {
    pub label: String,
    pub action: NodeAction,
    pub rule: Option<ShapeRule>,
    pub inputs: SmallVec<[usize; 2]>,
    pub outputs: Range<usize>,
}

pub(super) enum NodeAction {
    Layer(Box<dyn Layer>),
    /// Its position among the modules of the outermost graph, which holds those of all nested ones.
    Module(usize),
    Graph(Box<GraphProgram>),
}

impl NodeStep {
    pub fn check_output_count(&self, found: usize) -> Result<(), Fault> {
        match self.outputs.len() {
            named if named == found => Ok(()),
            named => Err(format!("it gives {found} outputs, but the wiring names {named}").into()),
        }
    }
}

/// Gives `name` the next number.
fn define(numbers: &mut HashMap<String, usize>, name: &str) -> Result<(), GraphError> {
    match numbers.insert(name.into(), numbers.len()) {
        None => Ok(()),
        Some(_) => Err(GraphError::DuplicateName { name: name.into() }),
    }
}

fn unreadable(
    config: &GraphConfig,
    node: &Node,
    name: &String,
    known: &HashMap<String, usize>,
) -> GraphError {
    let problem = if config.nodes.iter().any(|other| other.outputs().contains(name)) {
        format!("it reads `{name}` before that is made; nodes run in the order given")
    } else if let Some(other) = config.nodes.iter().find(|other| other.name == *name) {
        format!("it reads the node `{name}`, whose outputs are named {:?}", other.outputs())
    } else {
        return GraphError::unknown(&format!("node `{}`: input", node.name), name, known.keys());
    };
    Fault::Other(problem).at(&node.name)
}

impl GraphProgram {
    /// `module` gives the action and the shape rule of a node that is no layer.
    pub fn link(
        mut config: GraphConfig,
        mut module: impl FnMut(&mut Node) -> Result<(NodeAction, Option<ShapeRule>), GraphError>,
    ) -> Result<Self, GraphError> {
        let mut values = HashMap::new();
        for input in &config.inputs {
            input.check_declaration()?;
            define(&mut values, &input.name)?;
        }
        let input_indices = values.clone();

        let (mut steps, mut node_numbers) = (Vec::new(), HashMap::new());
        config.nodes.iter().try_for_each(|node| define(&mut node_numbers, &node.name))?;
        for at in 0..config.nodes.len() {
            let node: &mut Node = &mut config.nodes[at];
            let (label, layer) = init_layer(&node.layer).map_err(|fault| fault.at(&node.name))?;
            let (action, rule) = if let Some(layer) = layer {
                let wiring = layer.check_wiring(node.inputs.len(), node.outputs().len());
                wiring.map_err(|problem| Fault::Other(problem).at(&node.name))?;
                (NodeAction::Layer(layer), None)
            } else {
                module(node)?
            };
            let node: &Node = &config.nodes[at];
            let number = |name| {
                values.get(name).copied().ok_or_else(|| unreadable(&config, node, name, &values))
            };
            let inputs = node.inputs.iter().map(number).collect::<Result<_, _>>()?;
            let outputs = values.len()..values.len() + node.outputs().len();
            node.outputs().iter().try_for_each(|name| define(&mut values, name))?;
            steps.push(NodeStep { label, action, rule, inputs, outputs });
        }

        let (mut outputs, mut output_indices) = (Vec::new(), HashMap::new());
        for name in &config.outputs {
            let unknown = || GraphError::unknown("output", name, values.keys());
            outputs.push(*values.get(name).ok_or_else(unknown)?);
            define(&mut output_indices, name)?;
        }
        if outputs.is_empty() {
            return Err(GraphError::NoOutputs);
        }
        let mut reads = vec![0; values.len()];
        for &value in steps.iter().flat_map(|step| &step.inputs).chain(&outputs) {
            reads[value] += 1;
        }
        Ok(Self {
            same_axes: same_axes(&config.inputs),
            config,
            steps,
            input_indices,
            output_indices,
            outputs,
            shapes: Vec::new(),
            reads,
        })
    }

    pub fn check_inputs(&self, values: &[Value]) -> Result<(), GraphError> {
        let inputs = &self.config.inputs;
        if let Some(missing) = inputs.get(values.len()) {
            return Err(missing.error("it is missing"));
        }
        if values.len() > inputs.len() {
            return Err(GraphError::InputCount { found: values.len(), expected: inputs.len() });
        }
        inputs.iter().zip(values).try_for_each(|(input, value)| input.check(value))
    }

    /// From one value for each input to one for each output.
    pub fn run(&self, modules: &Modules, mut values: Vec<Value>) -> Result<Vec<Value>, GraphError> {
        self.same_axes.iter().try_for_each(|pair| pair.check(&self.config.inputs, &values))?;
        let mut live = Live {
            reads: &self.reads,
            places: Vec::with_capacity(self.reads.len()),
            held: Vec::new(),
            free: Vec::new(),
        };
        live.define(&mut values);
        for (step, node) in self.steps.iter().zip(&self.config.nodes) {
            live.read(&step.inputs, &mut values);
            let done = caught(|| match &step.action {
                NodeAction::Layer(layer) => layer.run(&mut values),
                NodeAction::Module(index) => {
                    modules.call(*index, &mut values).map_err(Fault::Other)
                }
                NodeAction::Graph(inner) => {
                    let checked = inner.check_inputs(&values);
                    let outputs =
                        checked.and_then(|()| inner.run(modules, core::mem::take(&mut values)));
                    outputs
                        .map(|outputs| values = outputs)
                        .map_err(|error| error.to_string().into())
                }
            });
            done.unwrap_or_else(|panic| Err(panic.into()))
                .and_then(|()| step.check_output_count(values.len()))
                .map_err(|fault| fault.at(&node.name))?;
            live.define(&mut values);
        }
        live.read(&self.outputs, &mut values);
        Ok(values)
    }
}

/// The values that still have a reader. Places are reused, so a long chain stays in cache.
struct Live<'a> {
    reads: &'a [usize],
    /// For each value defined so far, its place in `held` and the reads that it has left.
    places: Vec<(usize, usize)>,
    held: Vec<Option<Value>>,
    free: Vec<usize>,
}

impl Live<'_> {
    #[inline]
    fn define(&mut self, values: &mut Vec<Value>) {
        for value in values.drain(..) {
            let reads = self.reads[self.places.len()];
            if reads == 0 {
                self.places.push((0, 0));
            } else if let Some(place) = self.free.pop() {
                self.places.push((place, reads));
                self.held[place] = Some(value);
            } else {
                self.places.push((self.held.len(), reads));
                self.held.push(Some(value));
            }
        }
    }

    /// The last reader gets the value itself, and so can free or overwrite it.
    #[inline]
    fn read(&mut self, numbers: &[usize], into: &mut Vec<Value>) {
        for &number in numbers {
            let (place, reads) = &mut self.places[number];
            *reads -= 1;
            if *reads == 0 {
                self.free.push(*place);
                into.extend(self.held[*place].take());
            } else {
                into.extend(self.held[*place].clone());
            }
        }
    }
}
