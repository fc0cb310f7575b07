//! Runs a [`Move`](crate::plan::Move) on each backend, and routes a tensor to its backend.

#[cfg(any(feature = "flex", feature = "cube"))]
mod autodiff;
#[cfg(feature = "cube")]
mod cube;
#[cfg(feature = "flex")]
mod flex;
#[cfg(feature = "cube")]
mod fusion;
mod gradient;
mod groups;
mod indices;
mod mover;
mod quantized;
mod route;
mod stock;
mod updates;

#[cfg(feature = "flex")]
pub(crate) use flex::{DEFAULT_CAP, POOL};
pub(crate) use gradient::{gradient, pass_gradients};
pub(crate) use indices::{read_positions, upload};
pub(crate) use mover::*;
pub(crate) use quantized::{dequantized, is_quantized, take_quantized};
pub(crate) use route::*;
pub use route::{BackendPath, backend_path};
