//! A container for layers and modules, wired by name.
//!
//! ```
//! use burn::{nn::LinearConfig, prelude::*};
//! use burn_shape_layers::prelude::*;
//!
//! let device = Device::default();
//! let graph = Graph::builder()
//!     .input("user", [-1, 8])
//!     .input("item", [-1, 4])
//!     .node("pair", ConcatLayerConfig::new(1), ["user", "item"])
//!     .node("score", LinearConfig::new(12, 1).init(&device), ["pair"])
//!     .output("score")
//!     .build()?;
//!
//! let mut session = graph.session();
//! session.set_input("user", Tensor::<2>::ones([5, 8], &device))?;
//! session.set_input("item", Tensor::<2>::ones([5, 4], &device))?;
//! session.run()?;
//! let score: Tensor<2> = session.output("score")?;
//! assert_eq!(score.dims(), [5, 1]);
//! # Ok::<(), GraphError>(())
//! ```

mod alias;
mod arithmetic;
mod assemble;
mod builder;
mod config;
mod erased;
mod error;
mod files;
mod folder;
mod input;
mod layer;
mod length;
mod module;
mod nested;
mod nn;
mod operator;
mod parameters;
mod program;
mod replace;
mod report;
mod session;
mod shapes;
mod symbol;
mod ties;
mod value;
mod weight;

use std::{sync::Arc, vec::Vec};

use burn::module::Module;

use crate::error::or_panic;
pub use builder::GraphBuilder;
pub use config::GraphConfig;
pub use error::GraphError;
pub use input::InputSpec;
pub use length::Length;
pub use operator::Operator;
use program::Program;
pub use session::{Key, Session};
pub use value::{Tensors, Value};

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
    program: Arc<Program>,
    outline: Arc<Outline>,
    /// The program's wiring, with the ties as they stand.
    config: Arc<GraphConfig>,
    modules: ties::Modules,
}

/// What is known of a graph once its modules are.
struct Outline {
    /// The wiring with the settings of every built-in module, also of an attached one.
    whole: GraphConfig,
    /// One for each module.
    rules: Vec<Option<shapes::ShapeRule>>,
    /// One for each value.
    shapes: Vec<shapes::KnownShape>,
}

impl core::fmt::Debug for Outline {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.shapes.fmt(f)
    }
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
        let mut outputs = self.run(values)?;
        value::take_all(&mut outputs).map_err(|problem| GraphError::Outputs { problem })
    }

    fn run(&self, inputs: Vec<Value>) -> Result<Vec<Value>, GraphError> {
        self.program.run(&self.modules, inputs)
    }

    /// A place to bind inputs by name and run them. It has the graph's parameters as they are now,
    /// without a copy, runs in inference mode and never changes the graph.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let graph = Graph::chain([4]).then(ExpandDimsLayerConfig::new(vec![0])).build().unwrap();
    /// assert_eq!(graph.session().input_index("input").unwrap(), 0);
    /// ```
    pub fn session(&self) -> Session {
        Session::new(self.valid())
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
