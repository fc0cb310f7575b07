//! Swaps one of a graph's nodes for another.

use std::vec::Vec;

use burn::module::Module;

use super::assemble::{Parts, Rules};
use super::parameters::NodeModule;
use super::{Graph, GraphBuilder, GraphConfig, GraphError, Operator};

impl Graph {
    /// This graph with `operator` in place of a node, which keeps its name and its wiring. A node
    /// inside a nested graph has a path, such as `block.head`. All other nodes keep their
    /// parameters, their ties and what is frozen, and the shapes are checked again. Its norms have
    /// running statistics of their own.
    ///
    /// ```
    /// # use burn::{nn::LinearConfig, prelude::*};
    /// # use burn_shape_layers::prelude::*;
    /// let head = |classes| LinearConfig::new(4, classes).init(&Device::default());
    /// let graph = Graph::chain([-1, 4]).node("head", head(1000), ["input"]).build()?;
    /// assert_eq!(graph.replace("head", head(10))?.num_params(), 50);
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn replace(&self, node: &str, operator: impl Into<Operator>) -> Result<Self, GraphError> {
        let (mut config, operator): (GraphConfig, Operator) =
            (self.program.config.clone(), operator.into());
        let (names, layer) = config.node_at(node)?;
        *layer = operator.config;

        let is_kept = |named: &NodeModule| !named.names.starts_with(&names);
        let (modules, tie_spec) = self.modules.clone().taken_apart(is_kept);
        let (kept, dropped): (Vec<NodeModule>, Vec<NodeModule>) =
            modules.into_iter().partition(is_kept);
        if let Some(listed) = dropped
            .iter()
            .flat_map(NodeModule::list)
            .find(|listed| tie_spec.adapted.contains_key(&listed.path))
        {
            let problem = "it is tied and has an adapter; replace nodes before `apply_lora`";
            return Err(GraphError::parameter(&listed.path, problem));
        }
        let mut rules: Rules = Rules::clone(&self.rules);
        // The rule of a graph around the node may not hold any more.
        rules.retain(|path, _| !path.starts_with(&names) && !names.starts_with(path));
        let mut parts = Parts::new(
            kept.into_iter().map(NodeModule::with_own_statistics).collect(),
            rules,
            tie_spec,
        );
        parts.insert(&names, operator.parts);
        let (device, awaits_ties) = (self.devices().pop(), self.modules.awaits_ties);
        GraphBuilder { config, parts, attached: Vec::new(), device, awaits_ties }.build()
    }
}
