//! Fast layers for everything between the matrix products of a [Burn](burn) model: shape operations,
//! gathers and fused arithmetic, with their gradients.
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
//! # The four core layers
//!
//! | Layer | Function | In PyTorch |
//! |---|---|---|
//! | [`ConcatLayer`] | [`ops::concat()`] | `cat` |
//! | [`SliceLayer`] | [`ops::slice()`] | `x[a:b:c]` |
//! | [`ReshapeLayer`] | [`ops::reshape()`] | `reshape`, `view` |
//! | [`ExpandDimsLayer`] | [`ops::expand_dims()`] | `unsqueeze` |
//!
//! Each layer is a Burn `Module` with a `Config`. It is also a function in [`ops`], and most are a
//! method of [`ShapeOps`] or [`FloatOps`]. The search box knows the PyTorch and NumPy names.
//!
//! # The rest of the crate
//!
//! | To | Use |
//! |---|---|
//! | speed up Burn's own modules | [`FusedEncoder`], [`FusedAttention`], [`FusedForward`] |
//! | skip a batch's padding | [`Unpad`] |
//! | join and split | [`StackLayer`], [`SplitLayer`], [`UnstackLayer`], [`PackLayer`], [`UnpackLayer`] |
//! | change the axes | [`FlattenLayer`], [`SqueezeLayer`], [`PermuteLayer`] |
//! | write einops patterns | [`rearrange!`], [`repeat!`], [`reduce!`] |
//! | pad, shift and slide | [`PadLayer`], [`RollLayer`], [`FlipLayer`], [`UnfoldLayer`], [`FoldLayer`], [`Unfold4dLayer`], [`Fold4dLayer`] |
//! | gather and scatter | [`TakeLayer`], [`TakeAlongLayer`], [`PutAlongLayer`], [`AssignLayer`] |
//! | fuse arithmetic into one kernel | [`Elementwise`], [`ops::softmax()`], [`GateLayer`], [`RotaryLayer`], [`NormalizeLayer`], [`CastLayer`] |
//! | keep a decoder's keys and values | [`AppendBuffer`] |
//! | wire layers and modules by name | [`Graph`] |
//!
//! The [`manual`] begins with a [guide](manual::guide) that speeds up a `burn::nn` model step by step.
//!
//! # Features
//!
//! The layers run on any device. The features `flex` (a default), `wgpu`, `vulkan`, `metal`, `cuda` and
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
#[cfg(all(any(doc, doctest), feature = "std", feature = "flex"))]
pub mod manual;
mod nn;
mod number;
pub mod ops;
mod pattern;
mod plan;
#[cfg(feature = "flex")]
pub mod reuse;
mod run;
#[cfg(any(feature = "flex", feature = "_cube"))]
mod strided;
mod tuples;

pub use append::AppendBuffer;
pub use backend::{BackendPath, backend_path};
pub use error::{Cause, LayerError};
pub use formula::{IntoTerm, Term};
#[cfg(feature = "std")]
pub use graph::{Graph, GraphBuilder, GraphConfig, GraphError, InputSpec, Operator, Session};
pub use layers::types::*;
pub use nn::{FusedAttention, FusedEncoder, FusedForward, Unpad};
pub use ops::chain::{FloatOps, ShapeOps};
pub use plan::{Padding, ReduceOp, Update};
pub use run::{FormulaInput, FormulaInputs};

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
    pub use crate::{FloatOps, FusedAttention, FusedEncoder, FusedForward, ShapeOps, Unpad};
    #[cfg(feature = "std")]
    pub use crate::{Graph, GraphBuilder, GraphConfig, GraphError, InputSpec, Operator, Session};
    pub use crate::{backend_path, ops, ops as shape_ops, rearrange, reduce, repeat};
}
