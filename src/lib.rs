#![doc = include_str!("../README.md")]
#![no_std]
#![deny(unsafe_code)]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]
// Without a backend of ours, only the fallback uses the planning code.
#![cfg_attr(not(feature = "flex"), allow(dead_code, unused_imports))]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

mod append;
mod backend;
mod error;
#[cfg(feature = "std")]
pub mod graph;
mod layer;
#[path = "../layers/mod.rs"]
mod layers;
pub mod limits;
pub mod ops;
mod pattern;
mod plan;
#[cfg(feature = "flex")]
pub mod reuse;
mod strided;

pub use append::AppendBuffer;
pub use backend::{BackendPath, backend_path};
pub use error::{Cause, LayerError};
#[cfg(feature = "std")]
pub use graph::{Graph, GraphBuilder, GraphConfig, GraphError, InputSpec, Operator, Session};
pub use layers::*;

/// Everything that a model needs, for a glob import.
///
/// ```
/// use burn_shape_layers::prelude::*;
///
/// let flatten: FlattenLayer = FlattenLayerConfig::new().init();
/// assert_eq!(flatten.output_shape([8, 3, 4]), [8, 12]);
/// ```
pub mod prelude {
    pub use crate::layers::*;
    pub use crate::{AppendBuffer, BackendPath, LayerError, backend_path, ops};
    #[cfg(feature = "std")]
    pub use crate::{Graph, GraphBuilder, GraphConfig, GraphError, InputSpec, Operator, Session};
}
