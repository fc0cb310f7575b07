//! Plans a copy on the CPU, in safe code: which kernel makes it, and in which tiles.

mod blocks;
mod choice;
mod costs;
mod grid;
mod kernel;
mod table;
#[cfg(test)]
mod tests;
mod thresholds;
mod tiling;

pub(super) use blocks::{Blocks, LONG_ROW, TILE};
pub(super) use choice::{Chooser, CopyOrder};
pub(super) use grid::{Grid, Place};
pub(super) use kernel::{CopyKernel, MAX_STREAMS};
pub(super) use table::ShuffleTable;
pub(super) use thresholds::Thresholds;
pub(super) use tiling::{Tile, Tiling};
