//! Transposes in register tiles. `N` units of `W` bytes fill a lane, and `H` half a lane.

use core::arch::x86_64::{__m128i, __m256i};
use core::marker::PhantomData;

use super::super::block::{Block, Routine, each_plane, move_bytes};
use super::super::portable::scalar;
use super::interleave::load;
use super::lanes::{Lanes, overlapping, riffle};

pub(super) struct Transpose<T, const W: usize, const N: usize, const H: usize>(PhantomData<T>);

impl<T: Copy, const W: usize, const N: usize, const H: usize> Routine for Transpose<T, W, N, H> {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        // SAFETY: the block is sound, and each arm's tile fits inside it.
        unsafe {
            match (block.cross().len * W, block.inner().len * W) {
                (16.., 32..) => tiles::<__m256i, W, N>(block),
                (16.., 16..) => tiles::<__m128i, W, N>(block),
                (8.., 8..) if H > 1 => half_tiles::<W, H>(block),
                _ => scalar::<T>(block),
            }
        }
    }
}

/// Each lane takes `N` source lines of its own, so that every store is a whole vector.
///
/// # Safety
/// Needs AVX2 and a sound block, with a lane along the cross axis and a `V` along the inner.
#[inline(always)]
unsafe fn tiles<V: Lanes, const W: usize, const N: usize>(block: &Block<'_>) {
    let (cross, inner) = (block.cross(), block.inner());
    let strip = cross.len.min(64 / W);
    each_plane!(block, |offset, plane| {
        for strip_start in overlapping(cross.len, strip) {
            for first in overlapping(inner.len, V::LANES * N) {
                let low: [_; N] = core::array::from_fn(|line| block.stream(first + line));
                let high: [_; N] =
                    core::array::from_fn(|line| block.stream(first + (V::LANES - 1) * N + line));
                for at in overlapping(strip, N) {
                    let at = strip_start + at;
                    let src = offset + (at * W) as isize;
                    // SAFETY: `overlapping` keeps the tile inside the block.
                    unsafe {
                        let mut vectors = [V::zero(); N];
                        for (line, vector) in vectors.iter_mut().enumerate() {
                            *vector = V::load_lanes(low[line].offset(src), high[line].offset(src));
                        }
                        for (line, vector) in
                            riffle::<V, W, N>(vectors, N.ilog2()).iter().enumerate()
                        {
                            vector.store(
                                plane.offset((at + line) as isize * cross.dst).add(first * W),
                            );
                        }
                    }
                }
            }
        }
    });
}

/// # Safety
/// Needs AVX2 and a sound block, with 8 bytes along both the cross and the inner axis.
#[inline(always)]
unsafe fn half_tiles<const W: usize, const H: usize>(block: &Block<'_>) {
    let (cross, inner) = (block.cross(), block.inner());
    each_plane!(block, |offset, plane| {
        for first in overlapping(inner.len, H) {
            let lines: [_; H] = core::array::from_fn(|line| block.stream(first + line));
            for at in overlapping(cross.len, H) {
                // SAFETY: `overlapping` keeps the tile inside the block.
                unsafe {
                    let mut vectors = [__m128i::zero(); H];
                    for (vector, line) in vectors.iter_mut().zip(lines) {
                        *vector = load(line.offset(offset).add(at * W), true);
                    }
                    let woven = riffle::<__m128i, W, H>(vectors, H.ilog2());
                    for line in 0..H {
                        let dst = plane.offset((at + line) as isize * cross.dst).add(first * W);
                        move_bytes::<8>(woven.as_ptr().cast::<u8>().add(8 * line), dst);
                    }
                }
            }
        }
    });
}
