//! Physical layouts: which moves are views, and how the others walk through memory.

mod assembly;
mod cells;
mod coverage;
mod kernel;
mod memory;
mod pick;
mod region;
#[cfg(test)]
pub(crate) mod samples;
mod sum;
mod table;
mod tabulate;
#[cfg(test)]
mod tests;
mod tiling;
mod tracks;
mod view;
#[cfg(test)]
pub(crate) mod window_samples;

pub(crate) use assembly::{Assembly, Destination, Mode};
pub(crate) use kernel::{Kernel, MAX_STREAMS};
pub(crate) use memory::{Element, Memory, Source};
pub(crate) use pick::Pick;
pub(crate) use region::{Axis, Region};
pub(crate) use sum::{Combine, Sum};
pub(crate) use table::Table;
pub(crate) use tiling::{Tile, Tiling};
pub(crate) use view::{View, dense_strides, reshaped_strides};
