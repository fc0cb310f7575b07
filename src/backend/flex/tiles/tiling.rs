//! Divides a copy into tiles that fit a cache and can go to different threads.

use alloc::boxed::Box;
use core::ops::Range;
use smallvec::SmallVec;

use super::kernel::CopyKernel;
use super::table::ShuffleTable;
use crate::plan::PerAxis;
use crate::strided::Axis;

const CROSS: usize = 2;
const INNER: usize = 3;
const RUN: usize = 4;

/// A part of a copy that one kernel call makes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tile {
    /// Byte offsets from the region's own.
    pub src: isize,
    pub dst: isize,
    /// Two batch axes, the cross axis, the inner axis and the run.
    pub axes: [Axis; 5],
}

/// An axis of the grid of tiles.
#[derive(Clone, Copy, Debug)]
struct GridAxis {
    tiles: Axis,
    /// The tile axis that this divides, and that axis' length in the last tile.
    clip: Option<(usize, usize)>,
}

/// Tiles that cover a copy, each index once.
#[derive(Clone, Debug)]
pub(crate) struct Tiling {
    kernel: CopyKernel,
    table: Option<Box<ShuffleTable>>,
    full: [Axis; 5],
    /// Fastest first.
    grid: SmallVec<[GridAxis; 2]>,
}

impl Tiling {
    /// Tiles that write about `target` bytes each. `cross` is the position of the kernel's cross
    /// axis. If `interleaved`, the inner axis counts regions, and is never divided.
    #[inline(always)]
    pub(super) fn new(
        axes: &[Axis],
        run: Axis,
        (kernel, cross): (CopyKernel, Option<usize>),
        target: usize,
        interleaved: bool,
    ) -> Self {
        let mut rest = PerAxis::from_slice(axes);
        let mut whole = [Axis::UNIT, Axis::UNIT, Axis::UNIT, rest.pop().unwrap_or(Axis::UNIT), run];
        whole[CROSS] = cross.map(|at| rest.remove(at)).or_else(|| rest.pop()).unwrap_or(Axis::UNIT);
        if kernel == CopyKernel::Deinterleave || (kernel == CopyKernel::Shuffle && cross.is_some())
        {
            // This kernel's writes are scattered anyway, so its reads go in order.
            rest.sort_unstable_by_key(|axis| core::cmp::Reverse(axis.src.unsigned_abs()));
        }
        whole[1] = rest.pop().unwrap_or(Axis::UNIT);
        whole[0] = rest.pop().unwrap_or(Axis::UNIT);

        let mut tiling = Self { kernel, table: None, full: whole, grid: SmallVec::new() };
        if whole.iter().map(|axis| axis.len).product::<usize>() * run.dst as usize > target {
            tiling.shrink(target / run.dst as usize, cross.is_some(), interleaved);
        }
        tiling.grid.extend(rest.iter().rev().map(|&tiles| GridAxis { tiles, clip: None }));
        tiling
    }

    /// Cuts the tile down to about `budget` elements, fastest axis first.
    fn shrink(&mut self, mut budget: usize, crossed: bool, interleaved: bool) {
        for slot in (0..=RUN).rev() {
            let axis = self.full[slot];
            let wanted = match (slot, self.kernel) {
                (RUN, CopyKernel::Rows | CopyKernel::Streamed | CopyKernel::Convert) => budget,
                (RUN, _) | (INNER, CopyKernel::Interleave) | (CROSS, CopyKernel::Deinterleave) => {
                    axis.len
                }
                (INNER, _) if interleaved => axis.len,
                (CROSS, _) if interleaved => budget.max(64),
                // Both sides should use whole cache lines, so the tile is near to square.
                (INNER, _) if crossed => budget.isqrt().max(budget / self.full[CROSS].len),
                _ => budget,
            };
            // A table's kernel is slow on less than a few vectors.
            let least = match (slot, self.kernel) {
                (INNER, CopyKernel::Shuffle | CopyKernel::Listed) => {
                    512usize.div_ceil(self.full[RUN].len)
                }
                (CROSS, CopyKernel::Listed) => 256usize.div_ceil(axis.src.unsigned_abs()),
                _ => 1,
            };
            let mut len = axis.len.div_ceil(axis.len.div_ceil(wanted.max(least)));
            // Whole vectors, where the tile is long enough to hold some.
            let grain = [64, 16].into_iter().find(|&grain| len > grain).unwrap_or(1);
            len = len.next_multiple_of(grain).min(axis.len);
            if len < axis.len {
                let count = axis.len.div_ceil(len);
                let tiles =
                    Axis { len: count, src: axis.src * len as isize, dst: axis.dst * len as isize };
                self.grid
                    .push(GridAxis { tiles, clip: Some((slot, axis.len - (count - 1) * len)) });
                self.full[slot].len = len;
            }
            budget /= len;
        }
    }

    pub(super) fn with_table(self, table: ShuffleTable) -> Self {
        Self { table: Some(Box::new(table)), ..self }
    }

    pub fn kernel(&self) -> CopyKernel {
        self.kernel
    }

    pub fn table(&self) -> Option<&ShuffleTable> {
        self.table.as_deref()
    }

    /// The number of streams that an interleaving kernel takes, and the bytes in a run.
    pub fn streams_and_unit(&self) -> (usize, usize) {
        let streams = if self.kernel == CopyKernel::Deinterleave { CROSS } else { INNER };
        let run = self.full[RUN].len * self.full[RUN].dst as usize;
        (self.full[streams].len, self.table.as_ref().map_or(run, |table| table.unit()))
    }

    pub fn count(&self) -> usize {
        self.grid.iter().map(|axis| axis.tiles.len).product()
    }

    /// Visits the tiles with these numbers, which must be below [`Self::count`].
    #[inline]
    pub fn visit(&self, numbers: Range<usize>, mut visitor: impl FnMut(&Tile)) {
        for mut number in numbers {
            let mut tile = Tile { src: 0, dst: 0, axes: self.full };
            for &GridAxis { tiles, clip } in &self.grid {
                let index;
                // The slowest axis, which often is the only one, needs no division.
                (number, index) = if number < tiles.len {
                    (0, number)
                } else {
                    (number / tiles.len, number % tiles.len)
                };
                tile.src += index as isize * tiles.src;
                tile.dst += index as isize * tiles.dst;
                if let Some((slot, last)) = clip
                    && index + 1 == tiles.len
                {
                    tile.axes[slot].len = last;
                }
            }
            visitor(&tile);
        }
    }
}
