//! Concat, Slice, Reshape, Split, Pad and einops layers for [Burn](burn), which move data at the
//! speed of memory: a concat is one pass, a reshape is a view, and a split's gradient is one
//! pass however many pieces there are. [`Elementwise`] runs the arithmetic between them as one pass too.
//!
//! ```
//! use burn::prelude::*;
//! use burn_shape_layers::prelude::*;
//!
//! let image = Tensor::<2, Int>::from([[1, 2], [3, 4]]);
//! let both = ConcatLayerConfig::new(-1).init().forward([image.clone(), image * 10]);
//! let row = rearrange!(both, "h w -> (h w)");
//! row.into_data().assert_eq(&[1, 2, 10, 20, 3, 4, 30, 40].into(), false);
//! ```
//!
//! Each layer is a Burn `Module` with a `Config`, and also a function in [`ops`]. The layers
//! run on any device. The features `flex` (a default), `wgpu`, `vulkan`, `metal`, `cuda` and
//! `rocm` add this crate's own kernels, and [`backend_path`] tells whether a device has them.
//! Without the default feature `std`, the crate is `no_std`.
#![no_std]
#![deny(unsafe_code)]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

mod allocation;
mod append;
mod backend;
mod error;
mod formula;
#[cfg(feature = "std")]
pub mod graph;
mod layer;
#[path = "../layers/mod.rs"]
mod layers;
pub mod limits;
mod number;
pub mod ops;
mod pattern;
mod plan;
#[cfg(feature = "flex")]
pub mod reuse;
mod run;
#[cfg(any(feature = "flex", feature = "cube"))]
mod strided;
mod tuples;

pub use append::AppendBuffer;
pub use backend::{BackendPath, backend_path};
pub use error::{Cause, LayerError};
pub use formula::{IntoTerm, Term};
#[cfg(feature = "std")]
pub use graph::{Graph, GraphBuilder, GraphConfig, GraphError, InputSpec, Operator, Session};
pub use layers::types::*;
pub use ops::chain::{FloatOps, ShapeOps};
pub use plan::{Padding, ReduceOp, Update};

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use crate::ops::macros::*;
}

/// Everything that a model needs, for a glob import.
///
/// ```
/// use burn_shape_layers::prelude::*;
///
/// let flatten: FlattenLayer = FlattenLayerConfig::new().init();
/// assert_eq!(flatten.output_shape([8, 3, 4]), [8, 12]);
/// ```
pub mod prelude {
    pub use crate::layers::types::*;
    pub use crate::{AppendBuffer, BackendPath, LayerError, Padding, ReduceOp, Term, Update};
    pub use crate::{FloatOps, ShapeOps};
    #[cfg(feature = "std")]
    pub use crate::{Graph, GraphBuilder, GraphConfig, GraphError, InputSpec, Operator, Session};
    pub use crate::{backend_path, ops, ops as shape_ops, rearrange, reduce, repeat};
}

/// Runs the manual's code as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/layers.md")]
#[doc = include_str!("../docs/arithmetic.md")]
#[doc = include_str!("../docs/graph.md")]
#[doc = include_str!("../docs/backends.md")]
struct Manual;
