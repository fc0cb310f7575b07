//! Physical layouts: which reshapes are views, and how a copy walks through memory.

mod assembly;
mod kernel;
mod region;
#[cfg(test)]
pub(crate) mod samples;
#[cfg(test)]
mod tests;
mod tiling;
mod view;

pub(crate) use assembly::{Assembly, Source};
pub(crate) use kernel::{Kernel, MAX_STREAMS};
pub(crate) use region::{Axis, Element, Memory, Region};
pub(crate) use tiling::{Tile, Tiling};
pub(crate) use view::{dense_strides, reshaped_strides};
