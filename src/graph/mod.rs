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
mod bytes;
mod catalogue;
mod config;
mod container;
mod erased;
mod error;
mod files;
mod folder;
mod input;
mod layer;
mod length;
mod module;
mod nn;
mod operator;
mod parameters;
mod program;
mod replace;
mod report;
mod session;
mod shape_rule;
mod shapes;
mod symbol;
mod ties;
mod value;
mod weight;

pub use builder::GraphBuilder;
pub use config::GraphConfig;
pub use container::Graph;
pub use error::GraphError;
pub use input::InputSpec;
pub use length::Length;
pub use operator::Operator;
pub use session::{Key, Session};
pub use value::{Tensors, Value};
