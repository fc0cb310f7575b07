//! Transposes in register tiles. `N` units of `W` bytes fill a lane, and `H` half a lane.

use core::{marker::PhantomData, mem::MaybeUninit};

use super::super::block::{Block, TileCopy, each_plane, move_bytes};
use super::super::portable::{ByList, scalar};
use super::super::rows::copy_run;
use super::lanes::{Lanes, overlapping, riffle};
use super::{Vector128, Vector256};
use crate::strided::Axis;

/// Rows that lie a multiple of this many bytes apart share so few cache sets that they evict each
/// other.
const COLLIDING: isize = 1024;

pub(super) struct VectorTranspose<T, const W: usize, const N: usize, const H: usize>(
    PhantomData<T>,
);

impl<T: Copy, const W: usize, const N: usize, const H: usize> TileCopy
    for VectorTranspose<T, W, N, H>
{
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        // SAFETY: the block is sound, and each arm's tile fits inside it.
        unsafe {
            match (block.cross().len * W, block.inner().len * W) {
                (16.., 32..) if block.cross().dst % COLLIDING == 0 => staged::<W, N>(block),
                (16.., 32..) => tiles::<Vector256, W, N>(block),
                (16.., 16..) => tiles::<Vector128, W, N>(block),
                (8.., 8..) if H > 1 => half_tiles::<W, H>(block),
                _ => scalar::<T>(block),
            }
        }
    }
}

/// Each lane takes `N` source lines of its own, so that every store is a whole vector.
///
/// # Safety
/// Needs the vector instructions and a sound block, with a lane along the cross axis and a `V` along the inner.
#[inline(always)]
unsafe fn tiles<V: Lanes, const W: usize, const N: usize>(block: &Block<'_>) {
    let (cross, inner) = (block.cross(), block.inner());
    each_plane!(block, |offset, plane| {
        for first in overlapping(inner.len, V::LANES * N) {
            let lines = |lane: usize| -> [_; N] {
                core::array::from_fn(|line| {
                    block.stream(first + lane * N + line).wrapping_offset(offset)
                })
            };
            let (low, high) = (lines(0), lines(V::LANES - 1));
            for at in overlapping(cross.len, N) {
                // SAFETY: `overlapping` keeps the tile inside the block.
                unsafe {
                    let mut vectors = [V::zero(); N];
                    for (line, vector) in vectors.iter_mut().enumerate() {
                        *vector = V::load_lanes(low[line].add(at * W), high[line].add(at * W));
                    }
                    let mut dst = plane.offset(at as isize * cross.dst).add(first * W);
                    for vector in riffle::<V, W, N>(vectors, N.ilog2()) {
                        vector.store(dst);
                        dst = dst.wrapping_offset(cross.dst);
                    }
                }
            }
        }
    });
}

const STAGE_LINES: usize = 128;
const STAGE_BYTES: usize = 256;
const PITCH: usize = STAGE_BYTES + 64;

/// Rows are transposed into this buffer on the stack, and then copied out in long runs.
#[repr(align(64))]
struct StagingBuffer(MaybeUninit<[u8; STAGE_LINES * PITCH]>);

/// # Safety
/// Needs the vector instructions and a sound block, with a lane along the cross axis and 32
/// bytes along the inner.
#[inline(always)]
unsafe fn staged<const W: usize, const N: usize>(block: &Block<'_>) {
    let mut stage = StagingBuffer(MaybeUninit::uninit());
    let stage = stage.0.as_mut_ptr().cast::<u8>();
    let (cross, inner) = (block.cross(), block.inner());
    let down = Axis { len: cross.len.min(STAGE_LINES), dst: PITCH as isize, ..cross };
    let across = Axis { len: inner.len.min(STAGE_BYTES / W), ..inner };
    let axes = &[Axis::UNIT, Axis::UNIT, down, across, block.run()];
    each_plane!(block, |offset, plane| {
        for first in overlapping(inner.len, across.len) {
            for top in overlapping(cross.len, down.len) {
                let part =
                    Block { dst: stage, axes, ..block.skip(first, offset + (top * W) as isize) };
                // SAFETY: `overlapping` keeps the part inside the block, and it fits the stage.
                // Only the bytes that it wrote there are read.
                unsafe {
                    tiles::<Vector256, W, N>(&part);
                    for line in 0..down.len {
                        let dst = plane.offset((top + line) as isize * cross.dst).add(first * W);
                        copy_run(stage.add(line * PITCH), dst, across.len * W);
                    }
                }
            }
        }
    });
}

/// A transpose whose table lists where the source's lines start, and where the output's go.
pub(super) struct ListedTranspose<T, const W: usize, const N: usize>(PhantomData<T>);

impl<T: Copy, const W: usize, const N: usize> TileCopy for ListedTranspose<T, W, N> {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        let (table, cross, inner) = (block.table(), block.cross(), block.inner());
        let (width, height) = (inner.len * table.sources().len(), table.height(cross));
        if width < N || height < N {
            // SAFETY: the block is sound.
            return unsafe { ByList::<T>::run(block) };
        }
        let mut stage = StagingBuffer(MaybeUninit::uninit());
        let stage = stage.0.as_mut_ptr().cast::<u8>();
        let evenly = |len: usize, most: usize| {
            len.div_ceil(len.div_ceil(most)).next_multiple_of(2 * N).min(len)
        };
        let down = Axis { len: evenly(height, STAGE_LINES), src: W as isize, dst: PITCH as isize };
        let across = Axis { len: evenly(width, STAGE_BYTES / W), src: 0, dst: W as isize };
        let axes = &[Axis::UNIT, Axis::UNIT, down, across, block.run()];
        let (mut origins, mut targets) = ([core::ptr::null(); STAGE_BYTES], [(0, 0); STAGE_LINES]);
        for first in overlapping(width, across.len) {
            let sources = table.sources_from(first, inner, cross);
            origins[..across.len]
                .iter_mut()
                .zip(sources)
                .for_each(|(origin, at)| *origin = block.stream(0).wrapping_offset(at));
            for top in overlapping(height, down.len) {
                let mut kept = 0;
                for (line, target) in (0..down.len).zip(table.targets_from(top, cross)) {
                    targets[kept] = (line * PITCH, target.unwrap_or(0) + (first * W) as isize);
                    kept += usize::from(target.is_some());
                }
                each_plane!(block, |offset, plane| {
                    let (origins, src) = (&origins[..across.len], offset + (top * W) as isize);
                    let part = Block { origins, src, dst: stage, axes, table: None };
                    // SAFETY: the lines lie between units that the block reads, and the part fits
                    // the stage. Only the bytes that it wrote there are read.
                    unsafe {
                        match across.len >= 2 * N {
                            true => tiles::<Vector256, W, N>(&part),
                            false => tiles::<Vector128, W, N>(&part),
                        }
                        for &(line, target) in &targets[..kept] {
                            copy_run(stage.add(line), plane.offset(target), across.len * W);
                        }
                    }
                });
            }
        }
    }
}

/// # Safety
/// Needs the vector instructions and a sound block, with 8 bytes along both the cross and the inner axis.
#[inline(always)]
unsafe fn half_tiles<const W: usize, const H: usize>(block: &Block<'_>) {
    let (cross, inner) = (block.cross(), block.inner());
    each_plane!(block, |offset, plane| {
        for first in overlapping(inner.len, H) {
            let lines: [_; H] = core::array::from_fn(|line| block.stream(first + line));
            for at in overlapping(cross.len, H) {
                // SAFETY: `overlapping` keeps the tile inside the block.
                unsafe {
                    let mut vectors = [Vector128::zero(); H];
                    for (vector, line) in vectors.iter_mut().zip(lines) {
                        let low =
                            [line.offset(offset).add(at * W).cast::<u64>().read_unaligned(), 0];
                        *vector = Vector128::load((&raw const low).cast());
                    }
                    let interleaved = riffle::<Vector128, W, H>(vectors, H.ilog2());
                    for line in 0..H {
                        let dst = plane.offset((at + line) as isize * cross.dst).add(first * W);
                        move_bytes::<8>(interleaved.as_ptr().cast::<u8>().add(8 * line), dst);
                    }
                }
            }
        }
    });
}
