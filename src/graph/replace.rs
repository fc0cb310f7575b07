//! Swaps one of a graph's nodes for another.

use std::{string::ToString, vec::Vec};

use super::error::Fault;
use super::ties::Wishes;
use super::{Graph, GraphBuilder, GraphError, Operator};

impl Graph {
    /// This graph with `operator` in place of a node, which keeps its name and its wiring. A node
    /// inside a nested graph has a path, such as `block.head`. All other nodes keep their
    /// parameters, their ties and what is frozen, and the shapes are checked again.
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
        let (mut config, mut operator) = (self.outline.whole.clone(), operator.into());
        let own = config.nodes.iter().position(|own| own.name == node).map(|at| (at, None));
        let nested = || config.nested_place(node).map(|(at, inside)| (at, Some(inside)));
        let (at, inside) = own.or_else(nested).ok_or_else(|| {
            GraphError::unknown("node", node, config.nodes.iter().map(|own| &own.name))
        })?;
        let name = config.nodes[at].name.clone();

        let (stored, tied) = self.modules.clone().taken_apart(&name, inside.map(|_| node))?;
        let layers = config.nodes.iter().map(|own| &own.layer);
        let layers = layers.filter(|layer| layer.module_label().is_some());
        let mut modules = Vec::new();
        for ((named, layer), rule) in stored.into_iter().zip(layers).zip(&self.outline.rules) {
            if *named.name != name {
                let module = Some((named.module, rule.clone()));
                modules.push((
                    named.name.to_string(),
                    Operator { module, ..Operator::of(layer.clone()) },
                ));
            } else if let Some(inside) = inside {
                let inner = named.module.as_any().downcast_ref::<Self>();
                let inner = inner.expect("a node with a graph's wiring holds a graph");
                let replaced = inner.replace(inside, operator);
                operator =
                    replaced.map_err(|error| Fault::Other(error.to_string()).at(&name))?.into();
            }
        }
        config.nodes[at].layer = operator.config.clone();
        modules.extend(operator.module.is_some().then_some((name, operator)));
        let (device, wishes) =
            (self.modules.collect_devices(Vec::new()).pop(), Wishes { tied, ..Wishes::default() });
        GraphBuilder { config, modules, device, wishes, awaits_ties: self.modules.awaits_ties }
            .build()
    }
}
