//! Divides a scatter of single elements into parts that do not overlap.
//!
//! The values are read in their order, a tile at a time. The part of the table that a tile can
//! reach is its block. Each block goes to one thread, with all the tiles that reach it.

use alloc::{vec, vec::Vec};

use super::thresholds::Thresholds;
use crate::plan::{Lookup, PerAxis, product};
use crate::strided::{Axis, MultiAxis, dense_strides, merge};

/// The most values in a tile.
pub(crate) const TILE: usize = 512;
/// The fewest neighbouring elements that are worth moving together.
pub(crate) const LONG_ROW: usize = 16;

/// Blocks that cover a dense table, and tiles that cover its dense values. Offsets count elements.
pub(crate) struct Blocks {
    /// The length and the stride of the table's axis.
    pub len: usize,
    pub axis_stride: usize,
    /// For each value of a tile, its offset in the block at position 0, and that of its index.
    pub starts: Vec<usize>,
    pub index_offsets: Vec<usize>,
    /// The elements of a block at one position.
    pub width: usize,
    /// The axes that count blocks: in the values and the indices, and in the table.
    pub in_values: PerAxis<Axis>,
    pub in_table: PerAxis<Axis>,
    /// The axes that count a block's tiles, in the values and the indices.
    pub tiles: PerAxis<Axis>,
    tiled: TiledAxis,
}

/// The axis that the tiles divide is the last of those that count blocks, or else tiles.
#[derive(Clone, Copy)]
struct TiledAxis {
    counts_blocks: bool,
    /// Its indices in a tile, and in the last one.
    step: usize,
    last: usize,
}

impl Blocks {
    /// For a lookup whose rows are not empty.
    pub fn new(lookup: &Lookup, limits: &Thresholds) -> Self {
        let table_strides = dense_strides(&lookup.table);
        let (len, axis_stride) = (lookup.table[lookup.axis], table_strides[lookup.axis]);
        let strides = lookup.strides(&table_strides).into_iter().zip(dense_strides(&lookup.rows));
        let line = |(&len, ([table, indices], values)): (&usize, ([isize; 2], isize))| {
            (len > 1).then(|| MultiAxis { len, strides: [table, values, indices][..].into() })
        };
        let mut axes: PerAxis<MultiAxis> =
            lookup.rows.iter().zip(strides).filter_map(line).collect();
        merge(&mut axes);
        // The axes cover the whole table, so the blocks cover it too.
        assert_eq!(product(&lookup.rows) / lookup.max_terms() * len, product(&lookup.table));

        let (mut starts, mut index_offsets, mut width) = (vec![0], vec![0], 1);
        let mut tiled = TiledAxis { counts_blocks: false, step: 1, last: 1 };
        while let Some(MultiAxis { len: axis_len, strides }) = axes.pop() {
            let mut step = axis_len.min(TILE.min(limits.block) / starts.len());
            if strides[0] != 0 {
                // A block should fit into a cache, and use whole lines of it.
                let least = if strides[0] < axis_stride { LONG_ROW } else { 1 };
                step = step.min(((limits.tile / 4 / len).max(least) / width).max(1));
                width *= step;
            }
            for (list, stride) in [(&mut starts, strides[0]), (&mut index_offsets, strides[2])] {
                let inside = list.len();
                list.resize(inside * step, 0);
                (inside..list.len()).for_each(|at| list[at] = list[at - inside] + stride as usize);
            }
            if step < axis_len {
                let count = axis_len.div_ceil(step);
                tiled = TiledAxis {
                    counts_blocks: strides[0] != 0,
                    step,
                    last: axis_len - (count - 1) * step,
                };
                let strides = strides.iter().map(|stride| stride * step as isize).collect();
                axes.push(MultiAxis { len: count, strides });
                break;
            }
        }
        let counting = |blocks: bool, src: usize| {
            let counted = axes.iter().filter(|axis| (axis.strides[0] != 0) == blocks);
            counted
                .map(|axis| Axis { len: axis.len, src: axis.strides[src], dst: axis.strides[2] })
                .collect()
        };
        let (in_values, in_table) = (counting(true, 1), counting(true, 0));
        let (tiles, axis_stride) = (counting(false, 1), axis_stride as usize);
        Self { len, axis_stride, starts, index_offsets, width, in_values, in_table, tiles, tiled }
    }

    /// A count of a whole tile's elements, for the block at this index.
    #[inline(always)]
    pub fn in_block(&self, count: usize, index: &[usize]) -> usize {
        if self.tiled.counts_blocks {
            self.tiled.clip(count, &self.in_values, index)
        } else {
            count
        }
    }

    /// The same for the tile at this index in its block.
    #[inline(always)]
    pub fn in_tile(&self, count: usize, index: &[usize]) -> usize {
        if self.tiled.counts_blocks { count } else { self.tiled.clip(count, &self.tiles, index) }
    }
}

impl TiledAxis {
    #[inline(always)]
    fn clip(self, count: usize, axes: &[Axis], index: &[usize]) -> usize {
        let is_last = || axes.last().is_some_and(|axis| index[index.len() - 1] + 1 == axis.len);
        if self.last < self.step && is_last() { count / self.step * self.last } else { count }
    }
}
