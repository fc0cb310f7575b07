//! Physical layouts: which moves are views, and how the others walk through memory.

mod assembly;
mod axes;
mod cells;
mod coverage;
#[cfg(feature = "flex")]
mod cursor;
mod memory;
mod pick;
mod region;
#[cfg(test)]
pub(crate) mod samples;
mod sum;
#[cfg(feature = "flex")]
mod sweep;
#[cfg(test)]
mod tests;
mod tracks;
mod view;
#[cfg(test)]
pub(crate) mod window_samples;

pub(crate) use assembly::{Assembly, Destination, Mode};
pub(crate) use axes::merge;
pub(crate) use memory::{Element, Memory, Source};
pub(crate) use pick::Pick;
pub(crate) use region::{Axis, Region};
pub(crate) use sum::{Combine, Sum};
pub(crate) use view::{View, dense_strides, reshaped_strides};
#[cfg(feature = "flex")]
pub(crate) use {
    axes::Line, cells::Term, cursor::Cursor, sweep::Input, sweep::Operand, sweep::Sweep,
};
