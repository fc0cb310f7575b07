//! The CPU kernels, and all of the crate's unsafe code for the CPU. They are filed by kind, and
//! [`entry`] has their safe entry points.
//!
//! They take only a [`CopyPlan`](crate::strided::CopyPlan), a
//! [`GatherPlan`](crate::strided::GatherPlan), a [`LoopNest`](crate::strided::LoopNest) or dense
//! slices. The constructors of those three have checked every offset.
#![allow(unsafe_code)]

#[cfg(all(target_arch = "x86_64", feature = "std"))]
mod avx512;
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
