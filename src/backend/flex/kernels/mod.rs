//! The CPU kernels, and all of the crate's unsafe code for the CPU.
//!
//! The only ways in are an [`CopyPlan`](crate::strided::CopyPlan), a [`GatherPlan`](crate::strided::GatherPlan)
//! and a [`LoopNest`](crate::strided::LoopNest), whose constructors have checked every offset, and dense
//! slices.
#![allow(unsafe_code)]

mod copy;
mod entry;
mod formula;
mod index;
mod isa;
mod kernel;
mod memory;
mod parallel;
mod reduce;
#[cfg(test)]
mod testing;
#[cfg(feature = "std")]
mod threads;

pub(super) use entry::*;
pub(super) use index::{indices::Indices, scatter_operands::ScatterValues};
pub(crate) use memory::pool::{DEFAULT_CAP, POOL};
