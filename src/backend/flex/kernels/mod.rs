//! The CPU kernels, and all of the crate's unsafe code for the CPU.
//!
//! The only ways in are an [`Assembly`](crate::strided::Assembly), a [`Pick`](crate::strided::Pick)
//! and a [`Sweep`](crate::strided::Sweep), whose constructors have checked every offset, and dense
//! slices.
#![allow(unsafe_code)]

mod arithmetic;
mod block;
mod buffer;
mod caches;
mod columns;
mod convert;
mod cursor;
mod evaluate;
#[cfg(test)]
mod evaluate_tests;
mod execute;
#[cfg(test)]
mod function_tests;
mod functions;
mod groups;
mod indices;
mod isa;
mod pool;
mod port;
mod portable;
mod put;
mod routines;
mod rows;
mod scatter;
mod schedule;
mod storage;
#[cfg(test)]
mod sum_tests;
mod sums;
mod take;
#[cfg(test)]
mod tests;
#[cfg(feature = "std")]
mod threads;
mod ties;
mod totals;
mod transfer;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod vector;

pub(super) use indices::Indices;
pub(crate) use pool::{DEFAULT_CAP, POOL};
pub(super) use put::Put;
pub(super) use storage::{assemble, compute, put, put_into, share_among_ties, take, update, zeros};
