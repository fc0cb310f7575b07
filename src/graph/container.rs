//! The graph itself, and its forward pass.

use std::{sync::Arc, vec::Vec};

use super::assemble::Rules;
use super::config::GraphConfig;
use super::error::GraphError;
use super::program::GraphProgram;
use super::ties::Modules;
use super::value::{Tensors, take_all};
use crate::error::or_panic;

/// Layers and modules wired by name. It is a Burn `Module`, so it trains, saves and loads as
/// any other; parameters are recorded under their node's name. It prints as a summary table.
///
/// ```
/// use burn::{nn::{LinearConfig, Relu}, prelude::*};
/// use burn_shape_layers::prelude::*;
///
/// let linear = LinearConfig::new(64, 10).init(&Device::default());
/// let graph = Graph::chain([-1, 8, 8]).then(FlattenLayerConfig::new()).then(linear).then(Relu).build()?;
/// assert_eq!(graph.num_params(), 650);
/// println!("{graph}");
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Graph {
    pub(super) program: Arc<GraphProgram>,
    /// The wiring as it was given, with the ties as they stand.
    pub(super) config: Arc<GraphConfig>,
    /// For `replace`, and for a graph that gets this one as a node.
    pub(super) rules: Arc<Rules>,
    /// They include the modules of its nested graphs, so that one table has all the ties.
    pub(super) modules: Modules,
}

impl Graph {
    /// Runs the graph on its inputs and returns its outputs, both in their declared order.
    /// Each is one tensor, or a tuple, array or `Vec` of them.
    ///
    /// # Panics
    /// Where [`Self::try_forward`] returns an error.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::prelude::*;
    /// let graph = Graph::chain([-1, 2, 3]).then(FlattenLayerConfig::new()).build().unwrap();
    /// let flat: Tensor<2> = graph.forward(Tensor::<3>::ones([4, 2, 3], &Device::default()));
    /// assert_eq!(flat.dims(), [4, 6]);
    /// ```
    #[track_caller]
    pub fn forward<O: Tensors>(&self, inputs: impl Tensors) -> O {
        or_panic(self.try_forward(inputs))
    }

    /// [`Self::forward`], with an error in place of a panic.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::prelude::*;
    /// let graph = Graph::chain([-1, 2, 3]).then(FlattenLayerConfig::new()).build().unwrap();
    /// let wrong = Tensor::<3>::ones([4, 2, 5], &Device::default());
    /// assert!(graph.try_forward::<Tensor<2>>(wrong).is_err());
    /// ```
    pub fn try_forward<O: Tensors>(&self, inputs: impl Tensors) -> Result<O, GraphError> {
        let mut values = Vec::new();
        inputs.push_to(&mut values);
        self.program.check_inputs(&values)?;
        let mut outputs = self.program.run(&self.modules, values)?;
        take_all(&mut outputs).map_err(|problem| GraphError::Outputs { problem })
    }

    /// The wiring and the ties, which save as JSON. A module that is not built in appears by name only.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let graph = Graph::chain([-1, 2, 3]).then(FlattenLayerConfig::new()).build().unwrap();
    /// assert!(graph.config().to_string().contains("flatten"));
    /// ```
    pub fn config(&self) -> &GraphConfig {
        &self.config
    }
}
