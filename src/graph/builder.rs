//! Collects a graph's inputs, nodes and outputs.

use std::{collections::HashMap, format, string::String, sync::Arc, vec::Vec};

use super::config::Node;
use super::erased::MAX_PARAM_RANK;
use super::error::Fault;
use super::input::Input;
use super::layer::LayerConfig;
use super::program::Program;
use super::{Graph, GraphConfig, GraphError, InputSpec, Operator};

/// Collects a [`Graph`]. Nodes run in the order given, so each reads only earlier names.
/// Every fault is reported by [`Self::build`].
///
/// ```
/// use burn_shape_layers::prelude::*;
///
/// let swap = Graph::builder()
///     .input("x", [-1, 8])
///     .node_with_outputs("halves", SplitLayerConfig::chunks(1, 2), ["x"], ["low", "high"])
///     .node("swapped", ConcatLayerConfig::new(1), ["high", "low"])
///     .build();
/// assert!(swap.is_ok());
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GraphBuilder {
    config: GraphConfig,
    modules: Vec<(String, Operator)>,
}

fn names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    names.into_iter().map(|name| name.as_ref().into()).collect()
}

impl GraphBuilder {
    pub(super) fn new(config: GraphConfig) -> Self {
        Self { config, modules: Vec::new() }
    }

    /// Adds an input. In a shape, `-1` leaves an axis open.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert!(Graph::builder().input("image", [-1, 8, 8]).output("image").build().is_ok());
    /// ```
    pub fn input(mut self, name: &str, spec: impl Into<InputSpec>) -> Self {
        self.config.inputs.push(Input::new(name, spec.into()));
        self
    }

    /// Adds a node with one output, which has the node's name.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let builder = Graph::chain([4]).node("pair", StackLayerConfig::new(0), ["input", "input"]);
    /// assert!(builder.output("pair").build().is_ok());
    /// ```
    pub fn node(
        self,
        name: &str,
        operator: impl Into<Operator>,
        inputs: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        self.add(name, operator.into(), names(inputs), None)
    }

    /// Adds a node and names each of its outputs.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let rows = UnstackLayerConfig::new(0);
    /// let builder = Graph::chain([2, 4]).node_with_outputs("rows", rows, ["input"], ["a", "b"]);
    /// assert!(builder.output("b").build().is_ok());
    /// ```
    pub fn node_with_outputs(
        self,
        name: &str,
        operator: impl Into<Operator>,
        inputs: impl IntoIterator<Item = impl AsRef<str>>,
        outputs: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        self.add(name, operator.into(), names(inputs), Some(names(outputs)))
    }

    /// Adds a node that reads the outputs of the node before it, or else the graph's inputs.
    /// It is named by its position: `node0`, `node1` and so on.
    ///
    /// ```
    /// # use burn::nn::Relu;
    /// # use burn_shape_layers::prelude::*;
    /// assert!(Graph::chain([-1, 2, 3]).then(Relu).then(FlattenLayerConfig::new()).build().is_ok());
    /// ```
    pub fn then(self, operator: impl Into<Operator>) -> Self {
        let inputs = match self.config.nodes.last() {
            Some(node) => node.outputs().to_vec(),
            None => names(self.config.inputs.iter().map(|input| &input.name)),
        };
        let name = format!("node{}", self.config.nodes.len());
        self.add(&name, operator.into(), inputs, None)
    }

    /// Makes a value an output. A graph that names none returns its last node's outputs.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert!(Graph::chain([4]).output("input").build().is_ok());
    /// ```
    pub fn output(mut self, name: &str) -> Self {
        self.config.outputs.push(name.into());
        self
    }

    /// Supplies the module of a node in a loaded [`GraphConfig`].
    ///
    /// ```
    /// # use burn::nn::Relu;
    /// # use burn_shape_layers::prelude::*;
    /// let config = Graph::chain([4]).then(Relu).build().unwrap().config().clone();
    /// assert!(config.builder().build().is_err());
    /// assert!(config.builder().attach("node0", Relu).build().is_ok());
    /// ```
    pub fn attach(mut self, node: &str, module: impl Into<Operator>) -> Self {
        self.modules.push((node.into(), module.into()));
        self
    }

    /// Checks the names, the layers' settings and, where they are known, the shapes.
    ///
    /// Open axes are tried together at several lengths, and a node must fit one of them.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let error = Graph::chain([3, 4]).then(SqueezeLayerConfig::new(vec![1])).build().unwrap_err();
    /// assert!(error.to_string().starts_with("node `node0`: SqueezeLayer"));
    /// ```
    pub fn build(mut self) -> Result<Graph, GraphError> {
        if self.config.outputs.is_empty() {
            self.config.outputs = self.config.nodes.last().map_or(&[][..], Node::outputs).to_vec();
        }
        let mut program = Program::link(self.config)?;
        let places: HashMap<&String, usize> = program.module_names().zip(0..).collect();
        let mut attached: Vec<_> = places.iter().map(|_| None).collect();
        for (name, operator) in self.modules {
            let place = places
                .get(&name)
                .ok_or_else(|| GraphError::unknown("module node", &name, program.module_names()))?;
            let problem = match operator.module {
                None => "only a module can be attached; a layer belongs in the wiring".into(),
                Some(_) if attached[*place].is_some() => "its module is attached twice".into(),
                Some((module, _)) if module.highest_param_rank() > MAX_PARAM_RANK => {
                    format!("a parameter's rank is past the limit of {MAX_PARAM_RANK}")
                }
                module => {
                    attached[*place] = module;
                    continue;
                }
            };
            return Err(Fault::Other(problem).at(&name));
        }
        let present = |(module, name): (Option<_>, &String)| {
            module
                .ok_or_else(|| Fault::Other("no module is attached; call `attach`".into()).at(name))
        };
        let (modules, rules): (Vec<_>, Vec<_>) = attached
            .into_iter()
            .zip(program.module_names())
            .map(present)
            .collect::<Result<_, _>>()?;
        program.shapes = super::shapes::infer(&program, &rules)?;
        Ok(Graph { program: Arc::new(program), modules })
    }

    fn add(
        mut self,
        name: &str,
        operator: Operator,
        inputs: Vec<String>,
        outputs: Option<Vec<String>>,
    ) -> Self {
        self.config.nodes.push(Node {
            name: name.into(),
            layer: operator.config.clone(),
            inputs,
            outputs,
        });
        match operator.config {
            LayerConfig::Module(_) => self.attach(name, operator),
            _ => self,
        }
    }
}
