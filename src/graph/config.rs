//! A graph's wiring, as it is saved.

use std::{boxed::Box, format, string::String, vec::Vec};

use serde::{Deserialize, Serialize};

use super::arithmetic::{Scale, Softmax};
use super::error::GraphError;
use super::input::Input;
use super::nn::{self, each_module};
use super::parameters::{NodePath, is_under};
use super::ties::Link;
use crate::layer::config::json_config;
use crate::layers::{Computation, each_layer, types};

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
    /// The node that `path` names, here or in a nested graph. A name may have dots of its own.
    pub(super) fn node_at(
        &mut self,
        path: &str,
    ) -> Result<(NodePath, &mut LayerConfig), GraphError> {
        let leads_there = |node: &Node| match node.layer {
            LayerConfig::Graph(_) => is_under(path, &node.name),
            _ => path == node.name,
        };
        let found = (0..self.nodes.len()).filter(|&at| leads_there(&self.nodes[at]));
        let Some(at) = found.max_by_key(|&at| self.nodes[at].name.len()) else {
            return Err(GraphError::unknown(
                "node",
                path,
                self.nodes.iter().map(|node| &node.name),
            ));
        };
        let Node { name, layer, .. } = &mut self.nodes[at];
        let (mut names, layer) = match (path.get(name.len() + 1..), layer) {
            (Some(rest), LayerConfig::Graph(inner)) => {
                inner.node_at(rest).map_err(|error| error.inside(name))?
            }
            (_, layer) => (Vec::new(), layer),
        };
        names.insert(0, name.as_str().into());
        Ok((names, layer))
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

macro_rules! layer_config {
    (
        layers: $($layer:ident($config:ident)),*;
        modules: $($module:ident),*;
        activations: $($activation:ident $(as $short:literal)?),*;
    ) => {
        /// What a node is.
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[allow(clippy::large_enum_variant, reason = "read only while a graph is built")]
        pub(super) enum LayerConfig {
            $($layer(types::$config),)*
            Elementwise(Computation),
            Add,
            Subtract,
            Multiply,
            Scale(Scale),
            Softmax(Softmax),
            $($module(nn::$module),)*
            $($(#[serde(rename = $short)])? $activation,)*
            Graph(Box<GraphConfig>),
            /// A place for a module whose settings are not saved, with a label for readers.
            Module(String),
        }

        impl LayerConfig {
            /// `None` unless the node is a module.
            pub fn module_label(&self) -> Option<&str> {
                match self {
                    $(Self::$module(_) => Some(stringify!($module)),)*
                    $(Self::$activation => Some(stringify!($activation)),)*
                    Self::Graph(_) => Some("Graph"),
                    Self::Module(label) => Some(label),
                    _ => None,
                }
            }

            pub fn names_a_builtin(label: &str) -> bool {
                [$(stringify!($module),)* $(stringify!($activation),)* "Graph"].contains(&label)
            }
        }
    };
    ($($file:ident: $name:ident($config:ident, $layer:ident), $($function:ident)*;)*) => {
        each_module!(layer_config { layers: $($name($config)),*; });
    };
}

each_layer!(layer_config);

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
