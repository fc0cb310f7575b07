//! Plans a copy on the CPU, in safe code: which kernel runs it, and in which tiles.
//!
//! Take a transpose of f32 `[1024, 1024]`. It is one region with two axes and a run of one element.
//! [`choice`] sees that the source is dense along one axis and the output along the other, and
//! picks the `Transpose` kernel. [`tiling`] cuts the region into near-square tiles of about 128
//! KiB, so that both sides use whole cache lines. The threads then share the tiles.
//!
//! [`blocks`] and [`grid`] cut scatters and formulas into tiles in the same way.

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
pub(super) use grid::{Grid, LANES, Place};
pub(super) use kernel::{CopyKernel, MAX_STREAMS};
pub(super) use table::ShuffleTable;
pub(super) use thresholds::Thresholds;
pub(super) use tiling::{Tile, Tiling};
