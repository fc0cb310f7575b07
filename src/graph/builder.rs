//! Collects a graph's inputs, nodes and outputs.

use std::{
    boxed::Box, collections::HashMap, collections::HashSet, format, string::String, sync::Arc,
    vec::Vec,
};

use burn::tensor::Device;

use super::config::Node;
use super::erased::MAX_PARAM_RANK;
use super::error::Fault;
use super::input::{Input, declared_shapes};
use super::layer::LayerConfig;
use super::program::Program;
use super::{Graph, GraphConfig, GraphError, InputSpec, Operator, Outline, shapes, symbol};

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
    device: Option<Device>,
}

fn names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    names.into_iter().map(|name| name.as_ref().into()).collect()
}

impl GraphBuilder {
    pub(super) fn new(config: GraphConfig) -> Self {
        Self { config, ..Self::default() }
    }

    /// Adds an input. In a shape, `-1` leaves an axis open; [`InputSpec::axes`] names axes.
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

    /// Supplies the module of a node in a loaded [`GraphConfig`]. It must fit what was saved.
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

    /// Makes each built-in module that is not attached from its saved settings, on `device`.
    pub fn with_device(self, device: &Device) -> Self {
        Self { device: Some(device.clone()), ..self }
    }

    /// Checks the names, the layers' settings and the shapes. A node is refused only if no
    /// lengths of the open axes could fit it; what cannot be decided is checked when it runs.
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
        let program = Program::link(self.config)?;
        let mut attached = HashMap::new();
        let places: HashSet<&String> = program.module_names().collect();
        for (name, operator) in self.modules {
            if !places.contains(&name) {
                return Err(GraphError::unknown("module node", &name, program.module_names()));
            }
            if attached.insert(name.clone(), operator).is_some() {
                return Err(Fault::Other("its module is attached twice".into()).at(&name));
            }
        }

        let (mut whole, mut modules, mut rules) = (program.config.clone(), Vec::new(), Vec::new());
        for node in whole.nodes.iter_mut().filter(|node| node.layer.module_label().is_some()) {
            let operator = attached
                .remove(&node.name)
                .map(Ok)
                .or_else(|| node.layer.make(self.device.as_ref()?));
            let operator =
                operator.unwrap_or_else(|| Err("no module is attached; call `attach`".into()));
            let operator = operator.and_then(|operator| check_fit(&node.layer, operator));
            let Operator { config, module } =
                operator.map_err(|problem| Fault::Other(problem).at(&node.name))?;
            let (module, rule) = module.expect("the fit was checked");
            modules.push(module);
            rules.push(rule);
            node.layer = config;
        }

        let inputs = &program.config.inputs;
        let shapes =
            shapes::infer(&program, &rules, declared_shapes(inputs)).map_err(
                |error| match inputs.iter().any(Input::is_open) {
                    true => GraphError::OpenAxes { len: symbol::EXAMPLE, error: Box::new(error) },
                    false => error,
                },
            )?;
        let outline = Arc::new(Outline { whole, rules, shapes });
        Graph { program: Arc::new(program), outline, modules, ties: Default::default() }
            .with_parameters_checked()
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
        if operator.module.is_some() { self.attach(name, operator) } else { self }
    }
}

/// Settings are compared where both sides have them. A label that a user wrote fits any module.
fn check_fit(saved: &LayerConfig, operator: Operator) -> Result<Operator, String> {
    let Some((module, _)) = &operator.module else {
        return Err("only a module can be attached; a layer belongs in the wiring".into());
    };
    if module.highest_param_rank() > MAX_PARAM_RANK {
        return Err(format!("a parameter's rank is past the limit of {MAX_PARAM_RANK}"));
    }
    let fits = match (saved, &operator.config) {
        (LayerConfig::Module(label), _) if !LayerConfig::names_a_builtin(label) => true,
        (LayerConfig::Module(_), given) | (_, given @ LayerConfig::Module(_)) => {
            saved.module_label() == given.module_label()
        }
        (_, given) => saved == given,
    };
    let shown = |config| serde_json::to_string(config).unwrap_or_default();
    match fits {
        true => Ok(operator),
        false => Err(format!(
            "the attached module is {:.300}, but {:.300} was saved",
            shown(&operator.config),
            shown(saved)
        )),
    }
}
