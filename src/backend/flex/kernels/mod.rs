//! The CPU kernels, and all of the crate's unsafe code for the CPU.
//!
//! The only way in is an [`Assembly`](crate::strided::Assembly), whose regions have passed
//! the checks of `Region::new`.
#![allow(unsafe_code)]

mod block;
mod buffer;
mod columns;
mod convert;
mod portable;
mod rows;
mod schedule;
mod select;
mod storage;
#[cfg(test)]
mod tests;
#[cfg(feature = "std")]
mod threads;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(super) use buffer::Buffer;
pub(super) use storage::assemble;
