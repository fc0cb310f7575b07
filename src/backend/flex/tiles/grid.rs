//! Cuts the elements of a formula's loop nest into tiles that each fit its registers.

use core::{cmp::Reverse, ops::Range};

use smallvec::SmallVec;

use crate::strided::{Axis, Cursor, LoopNest, MultiAxis};

/// The numbers that an instruction computes at a time.
pub(crate) const LANES: usize = 16;

/// A loop over tiles.
#[derive(Clone, Copy)]
struct TileLoop {
    axis: usize,
    len: usize,
    /// A tile's length on this axis, unless it is the last.
    step: usize,
    count: usize,
}

/// A tile is some rows of the outputs' last axis. The tiles cover each element once.
pub(crate) struct Grid<'a> {
    axes: &'a [MultiAxis],
    /// The slowest first. The last runs along the rows.
    levels: SmallVec<[TileLoop; 4]>,
    /// The level that runs across them, if a tile has several.
    across: Option<usize>,
}

/// A tile's number on each level.
pub(crate) struct Place<'a>(&'a Grid<'a>, &'a [usize]);

impl<'a> Grid<'a> {
    /// A tile has at most about `block` elements, which is at least 1. But if the formula reduces rows
    /// of at most `longest_row` elements, a tile has whole rows.
    #[inline(always)]
    pub fn new(nest: &'a LoopNest<'_>, block: usize, longest_row: usize) -> Self {
        let mut levels = SmallVec::<[TileLoop; 4]>::new();
        let axes = nest.axes();
        for (axis, &MultiAxis { len, .. }) in axes.iter().enumerate() {
            levels.push(TileLoop { axis, len, step: 1, count: len });
        }
        let Some((along, others)) = levels.split_last_mut() else {
            return Self { axes, levels, across: None };
        };
        let crossing = crossing(nest);
        let room: usize = if nest.program().has_reductions() && along.len <= longest_row {
            along.cut(longest_row);
            let least: usize =
                if crossing.is_some() { CROSSED_ROWS.min(longest_row / along.len) } else { 1 };
            (block / along.len.max(LANES)).max(least)
        } else {
            along.cut(if crossing.is_some() { block.min(CROSSED_ROW) } else { block });
            block / along.step
        };
        let rows = |at: &usize| others[*at].count.min(room / 4);
        let across = crossing.or_else(|| (0..others.len()).max_by_key(rows)).filter(|_| room > 1);
        across.into_iter().for_each(|axis| others[axis].cut(room));
        // Tiles follow the inputs' order in memory, so a broadcast input is read again while it is
        // still in the cache.
        let reads = nest.reads().len();
        others.sort_by_key(|&TileLoop { axis, step, .. }| {
            Reverse(
                axes[axis].strides[..reads].iter().map(|stride| stride.unsigned_abs() * step).max(),
            )
        });
        let across = others.iter().position(|level| Some(level.axis) == across);
        Self { axes, levels, across }
    }

    pub fn count(&self) -> usize {
        self.levels.iter().map(|level| level.count).product()
    }

    /// The rows of the largest tile, and their length.
    pub fn largest(&self) -> [usize; 2] {
        self.tiled().map(|level| level.map_or(1, |level| self.levels[level].step))
    }

    /// The consecutive tiles that divide the same rows among them.
    pub fn tiles_per_row(&self) -> usize {
        self.levels.last().map_or(1, |along| along.count)
    }

    #[inline(always)]
    pub fn visit(&self, tiles: Range<usize>, mut visit: impl FnMut(Place<'_>)) {
        let mut cursor = Cursor::new(&self.levels, tiles.start);
        for _ in tiles {
            visit(Place(self, cursor.index()));
            cursor.advance();
        }
    }

    /// An operand's strides across the rows and along them.
    #[inline]
    pub fn strides(&self, operand: usize) -> [isize; 2] {
        self.tiled().map(|at| at.map_or(0, |at| self.axes[self.levels[at].axis].strides[operand]))
    }

    #[inline(always)]
    fn tiled(&self) -> [Option<usize>; 2] {
        [self.across, self.levels.len().checked_sub(1)]
    }
}

impl From<TileLoop> for Axis {
    /// The axis that counts the tiles.
    #[inline(always)]
    fn from(level: TileLoop) -> Self {
        Self { len: level.count, ..Self::UNIT }
    }
}

impl TileLoop {
    /// Into pieces of at most `most`, which are about equal and, if long, whole vectors.
    #[inline]
    fn cut(&mut self, most: usize) {
        let len = self.len;
        (self.step, self.count) = (len, 1);
        if len > most {
            self.step = len.div_ceil(len.div_ceil(most)).next_multiple_of(32).min(most);
            self.count = len.div_ceil(self.step);
        }
    }
}

impl Place<'_> {
    /// The tile's rows, and their length.
    #[inline(always)]
    pub fn lens(&self) -> [usize; 2] {
        let Self(grid, numbers) = self;
        let len = |at: usize| {
            let TileLoop { len, step, .. } = grid.levels[at];
            step.min(len - numbers[at] * step)
        };
        let [across, along] = grid.tiled();
        [across.map_or(1, len), along.map_or(1, len)]
    }

    /// The bytes from an operand's first element to the tile's.
    #[inline(always)]
    pub fn offset(&self, operand: usize) -> isize {
        let levels = self.0.levels.iter().zip(self.1);
        levels
            .map(|(level, &number)| {
                (number * level.step) as isize * self.0.axes[level.axis].strides[operand]
            })
            .sum()
    }
}

/// The length of a row if an input lies across the rows, or their number if they must stay whole.
const CROSSED_ROW: usize = 32;
const CROSSED_ROWS: usize = 16;

/// The fast axis of an input that has a cache line for each element of a row.
#[inline(always)]
fn crossing(nest: &LoopNest<'_>) -> Option<usize> {
    const CACHE_LINE: usize = 64;
    let (along, others) = nest.axes().split_last()?;
    let stride = |axis: &MultiAxis, read: usize| axis.strides[read].unsigned_abs();
    let mut crossed = (0..nest.reads().len()).filter(|&read| stride(along, read) >= CACHE_LINE);
    crossed.find_map(|read| {
        let near =
            (0..others.len()).filter(|&at| (1..CACHE_LINE).contains(&stride(&others[at], read)));
        near.max_by_key(|&at| others[at].len.min(CACHE_LINE / stride(&others[at], read)))
    })
}
