//! Transposes runs of three small elements, by widening each to `W` bytes in the registers.

use super::super::block::{Block, TileCopy, each_plane};
use super::super::rows::Rows;
use super::Vector256;
use super::lanes::{Lanes, overlapping, riffle};
use crate::strided::Axis;

/// A vector reaches into this many runs after its own.
const SPARE: usize = 2;

/// Takes the first three quarters of each `from` bytes to the start of each `to` bytes.
const fn respaced<const W: usize>(from: usize, to: usize) -> [u8; 16] {
    let (mut mask, mut at) = ([0x80; 16], 0);
    while at < 12 {
        let (run, byte) = (at / (3 * W / 4), at % (3 * W / 4));
        mask[run * to + byte] = (run * from + byte) as u8;
        at += 1;
    }
    mask
}

/// For runs of three quarters of `W` bytes, of which `N` fill a lane once they are widened.
pub(super) struct Pixels<const W: usize, const N: usize>;

impl<const W: usize, const N: usize> TileCopy for Pixels<W, N> {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        let (cross, inner, run) = (block.cross(), block.inner(), 3 * W / 4);
        let is_transpose =
            [cross.src, inner.dst, block.run().len as isize * block.run().dst] == [run as isize; 3];
        if !is_transpose || cross.len < N + SPARE || inner.len < 2 * N + SPARE {
            // SAFETY: the block is sound.
            return unsafe { rows(block) };
        }
        let [widen, narrow] = const { &[respaced::<W>(3 * W / 4, W), respaced::<W>(W, 3 * W / 4)] };
        let (height, width) = (cross.len - SPARE, inner.len - SPARE);
        each_plane!(block, |offset, plane| {
            for first in overlapping(width, 2 * N) {
                let top = block.stream(first).wrapping_offset(offset);
                for at in overlapping(height, N) {
                    // SAFETY: the spare runs follow the tile on both sides. What a store puts in
                    // those of the output is written again later.
                    unsafe {
                        let mut vectors = [Vector256::zero(); N];
                        for (line, vector) in vectors.iter_mut().enumerate() {
                            let src = top.offset(line as isize * inner.src).add(at * run);
                            *vector = vector.or_picked(
                                Vector256::load_lanes(src, src.offset(N as isize * inner.src)),
                                widen,
                            );
                        }
                        let mut dst = plane.offset(at as isize * cross.dst).add(first * run);
                        for vector in riffle::<Vector256, W, N>(vectors, N.ilog2()) {
                            Vector256::zero()
                                .or_picked(vector, narrow)
                                .store_lanes(dst, dst.add(N * run));
                            dst = dst.wrapping_offset(cross.dst);
                        }
                    }
                }
            }
        });
        for (slot, done) in [(2, height), (3, width)] {
            let (mut axes, Axis { src, dst, .. }) = (*block.axes, block.axes[slot]);
            axes[slot].len = SPARE;
            let (src, dst) =
                (block.src + done as isize * src, block.dst.wrapping_offset(done as isize * dst));
            // SAFETY: these are the block's last lines on one axis.
            unsafe { rows(&Block { src, dst, axes: &axes, ..*block }) };
        }
    }
}

/// # Safety
/// The block is sound.
#[inline(never)]
unsafe fn rows(block: &Block<'_>) {
    // SAFETY: the caller's promise.
    unsafe { Rows::run(block) }
}
