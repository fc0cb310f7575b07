//! Turns a shape operation and the real strides of its inputs into a view, or into checked loops.
//!
//! Take a concat of two row-major f32 tensors, `[2, 3]` and `[2, 5]`, on axis 1. Its [`CopyPlan`]
//! has one [`Region`] for each input, with offsets and strides in bytes:
//!
//! | Input | Output offset | Loop | Run |
//! |---|---|---|---|
//! | `[2, 3]` | 0 | 2 steps, of 12 in the source and 32 in the output | 3 elements |
//! | `[2, 5]` | 12 | 2 steps, of 20 in the source and 32 in the output | 5 elements |
//!
//! The constructors prove that each region stays inside its buffers, and that together they write
//! every byte of the output once. The unsafe kernels of the CPU and the GPU rely on that. A
//! reduction gives a [`SumRegion`], a gather a [`GatherPlan`], and a formula a `LoopNest`.

mod axes;
mod copy_plan;
mod coverage;
#[cfg(feature = "flex")]
mod cursor;
mod gather_plan;
#[cfg(feature = "flex")]
mod loop_nest;
mod memory;
mod region;
#[cfg(test)]
pub(crate) mod samples;
mod sections;
#[cfg(feature = "flex")]
mod slabs;
mod sum;
#[cfg(test)]
mod tests;
mod view;
#[cfg(test)]
pub(crate) mod window_samples;
mod window_sections;

pub(crate) use axes::merge;
pub(crate) use copy_plan::{CopyPlan, Destination, WriteMode};
pub(crate) use gather_plan::GatherPlan;
pub(crate) use memory::{Element, Memory, Source};
pub(crate) use region::{Axis, Region};
pub(crate) use sum::{Combine, SumRegion};
pub(crate) use view::{View, dense_strides, reshaped_strides};
#[cfg(feature = "flex")]
pub(crate) use {
    axes::MultiAxis, cursor::Cursor, cursor::offsets, loop_nest::FusedInput, loop_nest::LoopNest,
    loop_nest::TensorAccess, sections::SumInput, slabs::Slabs, slabs::is_summed,
};
