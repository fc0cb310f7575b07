//! Scatters single elements. Each thread takes whole [`Blocks`] of the table.

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::Zeroable;
use num_traits::AsPrimitive;

use super::super::copy::block::prefetch;
use super::super::isa::Isa;
use super::super::kernel::Kernel;
use super::super::parallel::parallel_for;
use super::super::reduce::arithmetic::{Acc, Reduction, Summand};
use super::scatter_operands::{ScatterTable, ScatterValues, typed_kernel};
use crate::allocation::reserved;
use crate::backend::flex::tiles::{Blocks, TILE, Thresholds};
use crate::error::Cause;
use crate::plan::{Update, product};
use crate::strided::{Cursor, Element};

/// What is done with each value.
#[derive(Clone, Copy, PartialEq)]
enum ScatterMode {
    Replace,
    AddInPlace,
    /// It is added to an f64 copy of its block, which is rounded into the table at the end.
    AddToTotals,
}

struct Work<'a> {
    scattered: &'a ScatterValues<'a>,
    table: ScatterTable,
    blocks: Blocks,
    action: ScatterMode,
    is_outside: AtomicBool,
    lacks_memory: AtomicBool,
}

impl Work<'_> {
    /// The number of totals that a thread needs.
    fn room(&self) -> usize {
        if self.action == ScatterMode::AddToTotals {
            self.blocks.width * self.blocks.len
        } else {
            0
        }
    }
}

/// The loop runs over the blocks.
struct ScatterBlocks<T, R>(PhantomData<(T, R)>);

impl<T: Summand, R: Reduction> Kernel for ScatterBlocks<T, R> {
    type Work<'a> = Work<'a>;

    #[inline(always)]
    unsafe fn run(work: &Work<'_>, numbers: Range<usize>) {
        let Work { scattered, table, ref blocks, action, .. } = *work;
        let Blocks { len, axis_stride, .. } = *blocks;
        let Ok(mut totals) = reserved::<f64>(work.room()) else {
            return work.lacks_memory.store(true, Relaxed);
        };
        let (totals, has_totals) =
            (totals.spare_capacity_mut(), action == ScatterMode::AddToTotals);
        let (mut positions, mut resolved) = ([0; TILE], 0..0);
        let mut scratch = TileScratch { wide: [T::Acc::zeroed(); TILE], offsets: [0; TILE] };
        let mut block = Cursor::new(&blocks.in_values, numbers.start);
        let mut place = Cursor::new(&blocks.in_table, numbers.start);
        let mut tile = Cursor::new(&blocks.tiles, 0);
        let tiles = product(blocks.tiles.iter().map(|axis| &axis.len));
        for _ in numbers {
            let width = blocks.in_block(blocks.width, block.index());
            let most = blocks.in_block(blocks.starts.len(), block.index());
            // A block is one span of the table, or one at each position.
            let (spans, span_len) =
                if width < axis_stride { (len, width) } else { (1, width * len) };
            let origin = place.src as usize;
            let out = table.out.cast::<T>().wrapping_add(origin);
            for at in 0..if has_totals || !table.is_in_place() { spans } else { 0 } {
                // SAFETY: the block lies in the table.
                unsafe {
                    if has_totals {
                        let totals = &mut totals[at * span_len..][..span_len];
                        load::<T>(table, origin + at * axis_stride, totals, &mut scratch.wide);
                    } else {
                        table.keep::<T>(origin + at * axis_stride, span_len);
                    }
                }
            }
            let spot = BlockMemory {
                out,
                axis_stride,
                totals: totals.as_mut_ptr().cast(),
                near: width.min(axis_stride),
            };
            for _ in 0..tiles {
                let count = blocks.in_tile(most, tile.index());
                let (starts, index_offsets) =
                    (&blocks.starts[..count], &blocks.index_offsets[..count]);
                let (first, index_count) =
                    ((block.dst + tile.dst) as usize, index_offsets[count - 1] + 1);
                if core::mem::replace(&mut resolved, first..first + index_count) != resolved
                    && !scattered.indices.resolve(first, len, &mut positions[..index_count])
                {
                    work.is_outside.store(true, Relaxed);
                }
                let places =
                    TilePositions { starts, index_offsets, positions: &positions[..index_count] };
                // SAFETY: the tile is in the values, and each position is on the axis. Where
                // totals are used, `load` has written those of the block.
                unsafe {
                    let values = scattered.values.as_ptr().cast::<T>().offset(block.src + tile.src);
                    let before = table.before.map_or(values, <*const u8>::cast);
                    let ahead = [
                        values.wrapping_add(count).cast(),
                        before.wrapping_add(origin + span_len + tile.src as usize).cast(),
                        scattered.indices.address(first + index_count),
                    ];
                    spot.apply::<R>(action, places, values, &mut scratch, ahead);
                }
                tile.advance();
            }
            for at in 0..if has_totals { spans } else { 0 } {
                // SAFETY: `load` wrote these totals, for this span of the table.
                unsafe {
                    let totals = totals[at * span_len..][..span_len].assume_init_ref();
                    store::<T>(totals, out.add(at * axis_stride), &mut scratch.wide);
                }
            }
            block.advance();
            place.advance();
        }
    }
}

/// Where a block and its totals begin, each with its stride between positions.
#[derive(Clone, Copy)]
struct BlockMemory<T> {
    out: *mut T,
    axis_stride: usize,
    totals: *mut f64,
    near: usize,
}

/// Where the values of a tile go: see [`Blocks`].
#[derive(Clone, Copy)]
struct TilePositions<'a> {
    starts: &'a [usize],
    index_offsets: &'a [usize],
    positions: &'a [usize],
}

impl TilePositions<'_> {
    /// Each value's offset in a block whose positions lie `axis_stride` apart.
    #[inline(always)]
    fn locate(self, axis_stride: usize, offsets: &mut [usize]) {
        let Self { starts, index_offsets, positions } = self;
        let pairs = offsets.iter_mut().zip(starts);
        // With an index for each value, the compiler vectorises the loop.
        match (positions.len() == index_offsets.len(), axis_stride) {
            (true, 1) => pairs.zip(positions).for_each(|((to, start), at)| *to = start + at),
            (true, _) => {
                pairs.zip(positions).for_each(|((to, start), at)| *to = start + at * axis_stride)
            }
            _ => pairs.zip(index_offsets).for_each(|((to, start), &index_offset)| {
                *to = start + positions[index_offset] * axis_stride
            }),
        }
    }
}

/// A slot for each value of a tile.
struct TileScratch<W> {
    wide: [W; TILE],
    offsets: [usize; TILE],
}

impl<T: Summand> BlockMemory<T> {
    /// Scatters the values of one tile, and meanwhile prefetches `ahead`, which may be any
    /// addresses.
    ///
    /// # Safety
    /// There is a value for each position. The block has each position, and so do the totals if the
    /// mode uses them.
    #[inline(always)]
    unsafe fn apply<R: Reduction>(
        self,
        action: ScatterMode,
        places: TilePositions<'_>,
        values: *const T,
        scratch: &mut TileScratch<T::Acc>,
        ahead: [*const u8; 3],
    ) {
        let Self { out, axis_stride, totals, near } = self;
        let count = places.starts.len();
        let (wide, offsets) = (&mut scratch.wide[..count], &mut scratch.offsets[..count]);
        // A load may have to wait until the addresses of the stores before it are known, so
        // several offsets are read before any is used.
        macro_rules! each {
            ($axis_stride:expr, |$at:ident, $offset:ident| $body:expr) => {{
                places.locate($axis_stride, offsets);
                let (groups, rest) = offsets.as_chunks::<8>();
                for (number, &group) in groups.iter().enumerate() {
                    for (start, width) in ahead.into_iter().zip([size_of::<T>(), size_of::<T>(), 4])
                    {
                        prefetch(start.wrapping_add(8 * number * width), 1);
                    }
                    for ($at, $offset) in (8 * number..).zip(group) {
                        $body;
                    }
                }
                for ($at, &$offset) in (count - rest.len()..).zip(rest) {
                    $body;
                }
            }};
        }
        // SAFETY: the caller's promise.
        unsafe {
            let read = |element: *const T| element.read_unaligned();
            match action {
                ScatterMode::Replace => {
                    each!(axis_stride, |at, to| out.add(to).write_unaligned(read(values.add(at))))
                }
                ScatterMode::AddInPlace => each!(axis_stride, |at, to| {
                    let sum = R::apply(read(out.add(to)).widen(), read(values.add(at)).widen());
                    out.add(to).write_unaligned(T::narrow(sum))
                }),
                ScatterMode::AddToTotals => {
                    T::widen_dense(values, wide);
                    each!(near, |at, to| *totals.add(to) += wide.get_unchecked(at).as_())
                }
            }
        }
    }
}

/// # Safety
/// The table has an element for each total, from `first` on.
#[inline(always)]
unsafe fn load<T: Summand>(
    table: ScatterTable,
    first: usize,
    totals: &mut [MaybeUninit<f64>],
    wide: &mut [T::Acc; TILE],
) {
    let Some(before) = table.before else { return totals.fill(MaybeUninit::new(0.0)) };
    for (at, totals) in totals.chunks_mut(TILE).enumerate() {
        // SAFETY: the caller's promise.
        unsafe {
            T::widen_dense(before.cast::<T>().add(first + at * TILE), &mut wide[..totals.len()])
        };
        for (total, wide) in totals.iter_mut().zip(&*wide) {
            total.write(wide.as_());
        }
    }
}

/// # Safety
/// An element for each total can be written at `out`.
#[inline(always)]
unsafe fn store<T: Summand>(totals: &[f64], out: *mut T, wide: &mut [T::Acc; TILE]) {
    for (at, totals) in totals.chunks(TILE).enumerate() {
        for (wide, total) in wide.iter_mut().zip(totals) {
            *wide = T::Acc::from_f64(*total);
        }
        T::narrow_all(&wide[..totals.len()], |first, values| {
            // SAFETY: the caller's promise.
            unsafe {
                out.add(at * TILE + first)
                    .cast::<u8>()
                    .copy_from_nonoverlapping(values.as_ptr().cast(), size_of_val(values))
            }
        });
    }
}

/// Writes all of the table, and tells whether all the indices are in range.
///
/// # Safety
/// The table has the lookup's size, and nobody else uses it.
pub(crate) unsafe fn scatter_blocks(
    scattered: &ScatterValues<'_>,
    table: ScatterTable,
    isa: Isa,
    limits: &Thresholds,
) -> Result<bool, Cause> {
    let (blocks, entry) =
        (Blocks::new(scattered.lookup, limits), typed_kernel!(ScatterBlocks, scattered, isa));
    let (values, width) = (product(&scattered.lookup.rows), scattered.element.width());
    assert_eq!(values * width, scattered.values.len());
    let copied = if table.is_in_place() { 0 } else { product(&scattered.lookup.table) * width };
    // A value takes about as long as 16 bytes of a copy.
    let bytes = copied.saturating_add(values.saturating_mul(16));
    let count = product(blocks.in_table.iter().map(|axis| &axis.len));
    let action = match scattered.update {
        Update::Replace => ScatterMode::Replace,
        Update::Add if scattered.needs_wide_totals() => ScatterMode::AddToTotals,
        Update::Add => ScatterMode::AddInPlace,
    };
    let (is_outside, lacks_memory) = Default::default();
    let work = Work { scattered, table, blocks, action, is_outside, lacks_memory };
    // SAFETY: each block is run once, and the CPU has the instruction set.
    parallel_for(count, bytes, limits, &|numbers| unsafe { entry(&work, numbers) });
    match work.lacks_memory.load(Relaxed) {
        true => Err(Cause::Allocation { bytes: (work.room() * size_of::<f64>()) as u64 }),
        false => Ok(!work.is_outside.load(Relaxed)),
    }
}
