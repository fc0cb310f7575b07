//! The CPU kernels, and all of the crate's unsafe code for the CPU.
//!
//! The only ways in are an [`Assembly`](crate::strided::Assembly), a [`Pick`](crate::strided::Pick)
//! and a [`Sweep`](crate::strided::Sweep), whose constructors have checked every offset, and dense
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
pub(super) use index::{indices::Indices, scatter_operands::Put};
pub(crate) use memory::pool::{DEFAULT_CAP, POOL};
