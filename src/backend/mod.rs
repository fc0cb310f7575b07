//! Runs a [`ShapeOp`](crate::plan::ShapeOp) on each backend, and routes a tensor to its backend.

#[cfg(any(feature = "flex", feature = "_cube"))]
mod autodiff;
#[cfg(feature = "_cube")]
mod cube;
#[cfg(feature = "flex")]
mod flex;
#[cfg(feature = "_cube")]
mod fusion;
mod gradient;
mod groups;
mod indices;
mod quantized;
mod route;
mod shape_backend;
mod stock;
mod updates;

#[cfg(feature = "flex")]
pub(crate) use flex::{DEFAULT_CAP, POOL};
pub(crate) use gradient::{fused_gradients, gradient};
pub(crate) use indices::{read_positions, upload};
pub(crate) use quantized::{dequantized, is_quantized, take_quantized};
pub(crate) use route::*;
pub use route::{BackendPath, backend_path};
pub(crate) use shape_backend::*;
