//! The three moves on each backend, and the routing of a tensor to its backend.

#[cfg(any(feature = "flex", feature = "cube"))]
mod autodiff;
#[cfg(feature = "cube")]
mod cube;
#[cfg(feature = "flex")]
mod flex;
#[cfg(feature = "cube")]
mod fusion;
mod moves;
mod route;
mod stock;

#[cfg(feature = "flex")]
pub(crate) use flex::pool::{DEFAULT_CAP, POOL};
pub use route::{BackendPath, backend_path};
pub(crate) use route::{check_together, runner};
pub(crate) use stock::{on_tape, write_window};
