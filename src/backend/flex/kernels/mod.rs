//! The CPU kernels, and all of the crate's unsafe code for the CPU.
//!
//! The only ways in are an [`Assembly`](crate::strided::Assembly) and a
//! [`Pick`](crate::strided::Pick), whose constructors have checked every offset, and dense slices.
#![allow(unsafe_code)]

mod arithmetic;
mod block;
mod buffer;
mod columns;
mod convert;
mod lookup;
mod portable;
mod routines;
mod rows;
mod schedule;
mod select;
mod storage;
mod sums;
#[cfg(test)]
mod tests;
#[cfg(feature = "std")]
mod threads;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(super) use buffer::Buffer;
pub(super) use storage::{assemble, put, take, update};
