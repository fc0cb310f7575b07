//! A graph's wiring, as it is saved.

use std::{format, string::String, vec::Vec};

use burn::tensor::Device;
use serde::{Deserialize, Serialize};

use super::input::Input;
use super::layer::LayerConfig;
use super::ties::Link;
use super::{Graph, GraphBuilder, GraphError};
use crate::layer::config::json_config;

/// A graph's wiring and its built-in modules' settings: a Burn `Config`, which saves and loads as JSON.
///
/// ```
/// use burn::{nn::Relu, prelude::*};
/// use burn_shape_layers::prelude::*;
///
/// let config = GraphConfig::load_binary(br#"{
///     "inputs": [{"name": "a", "shape": [-1, 2]}, {"name": "b"}],
///     "nodes": [
///         {"name": "both", "layer": {"concat": {"axis": 1}}, "inputs": ["a", "b"]},
///         {"name": "positive", "layer": {"module": "Relu"}, "inputs": ["both"]}
///     ],
///     "outputs": ["positive"]
/// }"#).unwrap();
/// let graph = config.builder().attach("positive", Relu).build().unwrap();
/// assert_eq!(graph.config(), &config);
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GraphConfig {
    #[serde(default)]
    version: Version,
    pub(super) inputs: Vec<Input>,
    pub(super) nodes: Vec<Node>,
    pub(super) outputs: Vec<String>,
    /// Versions 1 and 2 have none, and leave the ties to their record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) ties: Option<Vec<Link>>,
    /// The paths of the frozen parameters and flags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) frozen: Vec<String>,
    /// The weights that were saved with this wiring have it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) save_id: Option<String>,
}

impl GraphConfig {
    /// Builds the graph with new modules on `device`. Every node must be built in.
    ///
    /// ```
    /// # use burn::{nn::LinearConfig, prelude::*};
    /// # use burn_shape_layers::prelude::*;
    /// let device = Device::default();
    /// let graph = Graph::chain([-1, 3]).then(LinearConfig::new(3, 2).init(&device)).build()?;
    /// assert_eq!(graph.config().init(&device)?.num_params(), 8);
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn init(&self, device: &Device) -> Result<Graph, GraphError> {
        self.builder().with_device(device).build()
    }

    /// The inputs' names, in order.
    pub fn input_names(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().map(|input| input.name.as_str())
    }

    /// The nodes' names, in order.
    pub fn node_names(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().map(|node| node.name.as_str())
    }

    /// The outputs' names, in order.
    pub fn output_names(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().map(String::as_str)
    }

    /// A builder with this wiring. Each module needs [`GraphBuilder::attach`], or if it is built
    /// in, [`GraphBuilder::with_device`].
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let graph = Graph::chain([-1, 2, 3]).then(FlattenLayerConfig::new()).build().unwrap();
    /// assert!(graph.config().builder().build().is_ok());
    /// ```
    pub fn builder(&self) -> GraphBuilder {
        GraphBuilder::new(self.clone())
    }

    /// The position of the nested graph that `path` leads into, and the rest of the path.
    pub(super) fn nested_place<'a>(&self, path: &'a str) -> Option<(usize, &'a str)> {
        let graphs = self.nodes.iter().enumerate();
        graphs
            .filter(|(_, node)| matches!(node.layer, LayerConfig::Graph(_)))
            .filter_map(|(at, node)| Some((at, path.strip_prefix(&node.name)?.strip_prefix('.')?)))
            .min_by_key(|(_, rest)| rest.len())
    }
}

json_config!(GraphConfig);

/// Two configs are equal if they build the same graph, whichever version or save they are from.
impl PartialEq for GraphConfig {
    fn eq(&self, other: &Self) -> bool {
        let [ties, others] = [self, other].map(|config| config.ties.as_deref().unwrap_or_default());
        (&self.inputs, &self.nodes, &self.outputs, ties, &self.frozen)
            == (&other.inputs, &other.nodes, &other.outputs, others, &other.frozen)
    }
}

impl Eq for GraphConfig {}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Node {
    pub name: String,
    pub layer: LayerConfig,
    pub inputs: Vec<String>,
    /// Without these, the node has one output, under its own name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Vec<String>>,
}

impl Node {
    pub fn outputs(&self) -> &[String] {
        self.outputs.as_deref().unwrap_or(core::slice::from_ref(&self.name))
    }
}

/// Each version only adds to the one before, so all are read as one. A later format is refused by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        3
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            1..=3 => Ok(Self),
            _ => Err(format!("this release reads versions 1 to 3, not version {version}")),
        }
    }
}
