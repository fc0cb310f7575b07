//! Physical layouts: which moves are views, and how the others walk through memory.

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
    axes::MultiAxis, cursor::Cursor, loop_nest::FusedInput, loop_nest::LoopNest,
    loop_nest::TensorAccess, sections::SumInput,
};
