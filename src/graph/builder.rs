//! Collects a graph's inputs, nodes and outputs.

use std::{format, string::String, vec::Vec};

use burn::tensor::Device;

use super::assemble::Parts;
use super::config::Node;
use super::input::Input;
use super::ties::Link;
use super::{Graph, GraphConfig, InputSpec, Operator};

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
    pub(super) config: GraphConfig,
    pub(super) parts: Parts,
    /// By the paths of their nodes, as the user wrote them.
    pub(super) attached: Vec<(String, Operator)>,
    pub(super) device: Option<Device>,
    /// The wiring came from a file that leaves the ties to its record.
    pub(super) awaits_ties: bool,
}

fn names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    names.into_iter().map(|name| name.as_ref().into()).collect()
}

impl Graph {
    /// Starts a graph without inputs or nodes.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert!(Graph::builder().input("x", [4]).output("x").build().is_ok());
    /// ```
    pub fn builder() -> GraphBuilder {
        GraphBuilder::default()
    }

    /// Starts a graph with one input, named `input`, for [`GraphBuilder::then`] to extend.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert!(Graph::chain([-1, 8, 8]).then(FlattenLayerConfig::new()).build().is_ok());
    /// ```
    pub fn chain(input: impl Into<InputSpec>) -> GraphBuilder {
        Self::builder().input("input", input)
    }
}

impl GraphConfig {
    /// A builder with this wiring. Each module needs [`GraphBuilder::attach`], or if it is built
    /// in, [`GraphBuilder::with_device`].
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let graph = Graph::chain([-1, 2, 3]).then(FlattenLayerConfig::new()).build().unwrap();
    /// assert!(graph.config().builder().build().is_ok());
    /// ```
    pub fn builder(&self) -> GraphBuilder {
        GraphBuilder {
            config: self.clone(),
            awaits_ties: self.ties.is_none(),
            ..Default::default()
        }
    }
}

impl GraphBuilder {
    /// Adds an input. In a shape, `-1` leaves an axis dynamic; [`InputSpec::axes`] names axes.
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
    /// A node inside a nested graph has a path, such as `block.head`.
    ///
    /// ```
    /// # use burn::nn::Relu;
    /// # use burn_shape_layers::prelude::*;
    /// let config = Graph::chain([4]).then(Relu).build().unwrap().config().clone();
    /// assert!(config.builder().build().is_err());
    /// assert!(config.builder().attach("node0", Relu).build().is_ok());
    /// ```
    pub fn attach(mut self, node: &str, module: impl Into<Operator>) -> Self {
        self.attached.push((node.into(), module.into()));
        self
    }

    /// Makes each built-in module that is not attached from its saved settings, on `device`.
    pub fn with_device(self, device: &Device) -> Self {
        Self { device: Some(device.clone()), ..self }
    }

    /// Makes the parameter at `path` the one at `to`, whose values both then have. Two modules'
    /// paths tie all of their parameters and statistics. Clones are tied without this.
    ///
    /// ```
    /// # use burn::{nn::LinearConfig, prelude::*};
    /// # use burn_shape_layers::prelude::*;
    /// let linear = || LinearConfig::new(3, 3).init(&Device::default());
    /// let twice = Graph::chain([-1, 3]).then(linear()).then(linear());
    /// assert_eq!(twice.clone().tie("node1.weight", "node0.weight").build()?.num_params(), 15);
    /// assert_eq!(twice.tie("node1", "node0").build()?.num_params(), 12);
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn tie(mut self, path: &str, to: &str) -> Self {
        self.parts.tie_spec.tied.push(Link { path: path.into(), to: to.into(), transposed: false });
        self
    }

    /// Makes the matrix at `path` the transpose of the one at `to`.
    ///
    /// ```
    /// # use burn::{nn::LinearConfig, prelude::*};
    /// # use burn_shape_layers::prelude::*;
    /// let linear = |from, to| LinearConfig::new(from, to).with_bias(false).init(&Device::default());
    /// let coder = Graph::chain([-1, 8]).then(linear(8, 2)).then(linear(2, 8));
    /// assert_eq!(coder.tie_transposed("node1.weight", "node0.weight").build()?.num_params(), 16);
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn tie_transposed(mut self, path: &str, to: &str) -> Self {
        self.parts.tie_spec.tied.push(Link { path: path.into(), to: to.into(), transposed: true });
        self
    }

    /// Lets the parameter or the module at `path` train apart from its clones elsewhere.
    ///
    /// ```
    /// # use burn::{nn::LinearConfig, prelude::*};
    /// # use burn_shape_layers::prelude::*;
    /// let linear = LinearConfig::new(3, 3).init(&Device::default());
    /// let twice = Graph::chain([-1, 3]).then(linear.clone()).then(linear);
    /// assert_eq!(twice.keep_apart("node1").build()?.num_params(), 24);
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn keep_apart(mut self, path: &str) -> Self {
        self.parts.tie_spec.apart.push(path.into());
        self
    }

    fn add(
        mut self,
        name: &str,
        operator: Operator,
        inputs: Vec<String>,
        outputs: Option<Vec<String>>,
    ) -> Self {
        self.config.nodes.push(Node { name: name.into(), layer: operator.config, inputs, outputs });
        self.parts.insert(&[name.into()], operator.parts);
        self
    }
}
