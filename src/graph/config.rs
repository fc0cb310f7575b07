//! A graph's wiring, as it is saved.

use std::{format, string::String, vec::Vec};

use serde::{Deserialize, Serialize};

use super::GraphBuilder;
use super::input::Input;
use super::layer::LayerConfig;
use crate::layer::config::json_config;

/// A graph's wiring: a Burn `Config`, which saves and loads as JSON.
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GraphConfig {
    #[serde(default)]
    version: Version,
    pub(super) inputs: Vec<Input>,
    pub(super) nodes: Vec<Node>,
    pub(super) outputs: Vec<String>,
}

impl GraphConfig {
    /// A builder with this wiring, which needs [`GraphBuilder::attach`] for each module.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let graph = Graph::chain([-1, 2, 3]).then(FlattenLayerConfig::new()).build().unwrap();
    /// assert!(graph.config().builder().build().is_ok());
    /// ```
    pub fn builder(&self) -> GraphBuilder {
        GraphBuilder::new(self.clone())
    }
}

json_config!(GraphConfig);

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

/// The format's one version, so that a later format is refused by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            1 => Ok(Self),
            _ => Err(format!("this release reads version 1, not version {version}")),
        }
    }
}
