//! Puts single elements by index.
//!
//! The values are read in their order, a tile at a time. The part of the table that a tile can reach
//! is its block. Blocks do not overlap, so each goes to one thread, with all the tiles that reach it.

use alloc::{vec, vec::Vec};
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::Zeroable;
use num_traits::AsPrimitive;

use super::arithmetic::{Summand, Wide};
use super::cursor::Cursor;
use super::isa::Isa;
use super::put::{LONG_ROW, Put, Table, typed_task};
use super::routines::Task;
use super::schedule::share;
use crate::allocation::reserved;
use crate::backend::flex::tiles::Thresholds;
use crate::error::Cause;
use crate::plan::{PerAxis, Update, product};
use crate::strided::{Axis, Element, Line, dense_strides, merge};

/// The most values in a tile.
const TILE: usize = 512;
/// So many terms stay within 1e-5 in one f32 total.
const MOST_DIRECT_TERMS: usize = 128;

/// What is done with each tile of a block, in one pass over them.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The values go straight into the table.
    Write,
    /// The elements that get a value are loaded into f64 totals.
    Load,
    Add,
    /// Those totals are rounded into the table.
    Store,
}

struct Blocks<'a> {
    put: &'a Put<'a>,
    table: Table,
    /// The length and the stride of the table's axis.
    len: usize,
    apart: usize,
    /// For each value of a tile, its offset in the block at position 0, and that of its index.
    starts: Vec<usize>,
    picks: Vec<usize>,
    /// The elements of a block at one position.
    width: usize,
    /// The axes that count blocks: in the values and the indices, and in the table.
    blocks: [PerAxis<Axis>; 2],
    /// The axes that count a block's tiles, in the values and the indices.
    tiles: PerAxis<Axis>,
    cut: Cut,
    stages: &'static [Stage],
    is_outside: AtomicBool,
    lacks_memory: AtomicBool,
}

/// The axis that the tiles divide is the last of those that count blocks, or else tiles.
#[derive(Clone, Copy)]
struct Cut {
    counts_blocks: bool,
    /// Its indices in a tile, and in the last one.
    step: usize,
    last: usize,
}

impl<'a> Blocks<'a> {
    fn new(put: &'a Put<'a>, table: Table, limits: &Thresholds) -> Self {
        let (lookup, in_table) = (put.lookup, dense_strides(&put.lookup.table));
        let (len, apart) = (lookup.table[lookup.axis], in_table[lookup.axis]);
        let strides = lookup.strides(&in_table).into_iter().zip(dense_strides(&lookup.rows));
        let line = |(&len, ([table, indices], values)): (&usize, ([isize; 2], isize))| {
            (len > 1).then(|| Line { len, strides: [table, values, indices][..].into() })
        };
        let mut axes: PerAxis<Line> = lookup.rows.iter().zip(strides).filter_map(line).collect();
        merge(&mut axes);
        let (lines, terms) = [true, false]
            .map(|moves| {
                product(
                    axes.iter().filter(|own| (own.strides[0] != 0) == moves).map(|own| &own.len),
                )
            })
            .into();
        // Every axis of the table is walked, so the blocks cover it.
        assert!(
            lines * len == product(&lookup.table)
                && lines * terms * put.element.width() == put.values.len()
        );

        let (mut starts, mut picks, mut width) = (vec![0], vec![0], 1);
        let mut cut = Cut { counts_blocks: false, step: 1, last: 1 };
        while let Some(Line { len: own, strides }) = axes.pop() {
            let mut step = own.min(TILE.min(limits.block) / starts.len());
            if strides[0] != 0 {
                // A block should fit into a cache, and use whole lines of it.
                let least = if strides[0] < apart { LONG_ROW } else { 1 };
                step = step.min(((limits.tile / 4 / len).max(least) / width).max(1));
                width *= step;
            }
            for (list, stride) in [(&mut starts, strides[0]), (&mut picks, strides[2])] {
                let inside = list.len();
                list.resize(inside * step, 0);
                (inside..list.len()).for_each(|at| list[at] = list[at - inside] + stride as usize);
            }
            if step < own {
                let count = own.div_ceil(step);
                cut = Cut { counts_blocks: strides[0] != 0, step, last: own - (count - 1) * step };
                let strides = strides.iter().map(|stride| stride * step as isize).collect();
                axes.push(Line { len: count, strides });
                break;
            }
        }
        let counting = |blocks: bool, src: usize| {
            let own = axes.iter().filter(|axis| (axis.strides[0] != 0) == blocks);
            own.map(|axis| Axis { len: axis.len, src: axis.strides[src], dst: axis.strides[2] })
                .collect()
        };
        let is_direct = match put.element {
            Element::F16 | Element::BF16 => false,
            element => element != Element::F32 || terms <= MOST_DIRECT_TERMS,
        };
        let stages: &[Stage] = match () {
            _ if is_direct || put.update == Update::Replace => &[Stage::Write],
            // With so many values it is faster to load and store all of a block.
            _ if terms >= len / 16 => &[Stage::Add],
            _ => &[Stage::Load, Stage::Add, Stage::Store],
        };
        let (blocks, tiles) = ([counting(true, 1), counting(true, 0)], counting(false, 1));
        let (apart, (is_outside, lacks_memory)) = (apart as usize, Default::default());
        Self {
            put,
            table,
            len,
            apart,
            starts,
            picks,
            width,
            blocks,
            tiles,
            cut,
            stages,
            is_outside,
            lacks_memory,
        }
    }

    /// A count of a whole tile's elements, for the tile at this index of the axes that count blocks,
    /// or else tiles.
    #[inline(always)]
    fn clipped(&self, count: usize, counts_blocks: bool, index: &[usize]) -> usize {
        let axes = if counts_blocks { &self.blocks[0] } else { &self.tiles };
        let is_last = || axes.last().is_some_and(|axis| index[index.len() - 1] + 1 == axis.len);
        match self.cut {
            Cut { step, last, .. }
                if last < step && self.cut.counts_blocks == counts_blocks && is_last() =>
            {
                count / step * last
            }
            _ => count,
        }
    }
}

/// Its numbered parts are the blocks.
struct Scatter<T>(PhantomData<T>);

impl<T: Summand> Task for Scatter<T> {
    type Work<'a> = Blocks<'a>;

    #[inline(always)]
    unsafe fn run(work: &Blocks<'_>, numbers: Range<usize>) {
        let Blocks { put, table, len, apart, stages, .. } = *work;
        let room = if stages == [Stage::Write] { 0 } else { work.width * len };
        let Ok(mut totals) = reserved::<f64>(room) else {
            return work.lacks_memory.store(true, Relaxed);
        };
        let totals = totals.spare_capacity_mut();
        let (mut positions, mut wide, mut resolved) = ([0; TILE], [T::Wide::zeroed(); TILE], 0..0);
        let [mut block, mut place] = [0, 1].map(|at| Cursor::new(&work.blocks[at], numbers.start));
        let (mut tile, tiles) =
            (Cursor::new(&work.tiles, 0), product(work.tiles.iter().map(|axis| &axis.len)));
        for _ in numbers {
            let (width, most) = (
                work.clipped(work.width, true, block.index()),
                work.clipped(work.starts.len(), true, block.index()),
            );
            // A block is one stretch of the table, or one at each position.
            let (stretches, stretch) = if width < apart { (len, width) } else { (1, width * len) };
            let (origin, near) = (place.src as usize, width.min(apart));
            // SAFETY: the block lies in the table, and the totals have room for it. Each position is
            // on the axis, each tile is in the values, and a total is written before it is read.
            unsafe {
                let out = table.out.cast::<T>().add(origin);
                for at in 0..stretches {
                    match stages {
                        [Stage::Add] => load::<T>(
                            table,
                            origin + at * apart,
                            &mut totals[at * stretch..][..stretch],
                            &mut wide,
                        ),
                        _ => table.keep::<T>(origin + at * apart, stretch),
                    }
                }
                for stage in stages {
                    for _ in 0..tiles {
                        let count = work.clipped(most, false, tile.index());
                        let (first, span) =
                            ((block.dst + tile.dst) as usize, work.picks[count - 1] + 1);
                        if core::mem::replace(&mut resolved, first..first + span) != resolved
                            && !put.indices.resolve(first, len, &mut positions[..span])
                        {
                            work.is_outside.store(true, Relaxed);
                        }
                        let values = put.values.as_ptr().cast::<T>().offset(block.src + tile.src);
                        macro_rules! each {
                            (|$at:pat_param, $element:pat_param, $total:pat_param| $body:expr) => {
                                for (at, (start, pick)) in
                                    work.starts[..count].iter().zip(&work.picks).enumerate()
                                {
                                    let position = *positions.get_unchecked(*pick);
                                    let total = totals
                                        .as_mut_ptr()
                                        .cast::<f64>()
                                        .wrapping_add(start + position * near);
                                    let ($at, $element, $total) =
                                        (at, out.add(start + position * apart), total);
                                    $body;
                                }
                            };
                        }
                        let widened = |element: *const T| element.read_unaligned().widen();
                        match stage {
                            Stage::Write if put.update == Update::Replace => {
                                each!(|at, element, _| element
                                    .write_unaligned(values.add(at).read_unaligned()))
                            }
                            Stage::Write => each!(|at, element, _| {
                                element.write_unaligned(T::narrow(
                                    widened(element).plus(widened(values.add(at))),
                                ))
                            }),
                            Stage::Load => {
                                each!(|_, element, total| total.write(widened(element).as_()))
                            }
                            Stage::Add => {
                                T::widen_dense(values, &mut wide[..count]);
                                each!(|at, _, total| *total += wide.get_unchecked(at).as_())
                            }
                            Stage::Store => each!(|_, element, total| {
                                element.write_unaligned(T::narrow(T::Wide::from_f64(*total)))
                            }),
                        }
                        tile.advance();
                    }
                }
                if stages == [Stage::Add] {
                    for at in 0..stretches {
                        store::<T>(
                            totals[at * stretch..][..stretch].assume_init_ref(),
                            out.add(at * apart),
                            &mut wide,
                        );
                    }
                }
            }
            block.advance();
            place.advance();
        }
    }
}

/// # Safety
/// The table has an element for each total, from `first` on.
#[inline(always)]
unsafe fn load<T: Summand>(
    table: Table,
    first: usize,
    totals: &mut [MaybeUninit<f64>],
    wide: &mut [T::Wide; TILE],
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
unsafe fn store<T: Summand>(totals: &[f64], out: *mut T, wide: &mut [T::Wide; TILE]) {
    for (at, totals) in totals.chunks(TILE).enumerate() {
        for (wide, total) in wide.iter_mut().zip(totals) {
            *wide = T::Wide::from_f64(*total);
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
pub(super) unsafe fn scatter(
    put: &Put<'_>,
    table: Table,
    isa: Isa,
    limits: &Thresholds,
) -> Result<bool, Cause> {
    let (blocks, entry) = (Blocks::new(put, table, limits), typed_task!(Scatter, put, isa));
    // A value takes about as long as 16 bytes of a copy.
    let copied =
        if table.is_in_place() { 0 } else { product(&put.lookup.table) * put.element.width() };
    let work = copied.saturating_add(product(&put.lookup.rows).saturating_mul(16));
    let count = product(blocks.blocks[0].iter().map(|axis| &axis.len));
    // SAFETY: each block is run once, and the CPU has the instruction set.
    share(count, work, limits, &|numbers| unsafe { entry(&blocks, numbers) });
    match blocks.lacks_memory.load(Relaxed) {
        true => {
            Err(Cause::Allocation { bytes: (blocks.width * blocks.len * size_of::<f64>()) as u64 })
        }
        false => Ok(!blocks.is_outside.load(Relaxed)),
    }
}
