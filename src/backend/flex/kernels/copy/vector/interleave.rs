//! Interleaves and de-interleaves `K` streams of `W`-byte units, for `K` from 2 to 8.

use core::marker::PhantomData;

use super::super::block::{AHEAD, Block, TileCopy, each_plane, prefetch};
use super::super::portable::scalar;
use super::lanes::{Lanes, overlapping, riffle};
use super::{Vector128, Vector256};

/// For each output vector, the bytes that it takes from each input vector. 0x80 takes none.
const fn masks<const W: usize, const K: usize>(weave: bool) -> [[[u8; 16]; K]; K] {
    let mut masks = [[[0x80; 16]; K]; K];
    let mut interleaved = 0;
    while interleaved < 16 * K {
        let (stream, at) = (interleaved / W % K, interleaved / W / K * W + interleaved % W);
        if weave {
            masks[interleaved / 16][stream][interleaved % 16] = at as u8;
        } else {
            masks[stream][interleaved / 16][at] = (interleaved % 16) as u8;
        }
        interleaved += 1;
    }
    masks
}

/// # Safety
/// Needs the vector instructions.
#[inline(always)]
unsafe fn shuffle<V: Lanes, const W: usize, const K: usize, const WEAVE: bool>(
    inputs: [V; K],
) -> [V; K] {
    // SAFETY: the caller's promise.
    unsafe {
        // A perfect shuffle multiplies positions by 2. Interleaving multiplies them by the number
        // of streams, and de-interleaving by the number of units in a lane.
        if WEAVE && K.is_power_of_two() {
            return riffle::<V, W, K>(inputs, K.ilog2());
        }
        if !WEAVE && K.is_multiple_of(2) {
            return riffle::<V, W, K>(inputs, (16 / W).ilog2());
        }
        let masks = const { &masks::<W, K>(WEAVE) };
        let mut outputs = [V::zero(); K];
        for (output, masks) in outputs.iter_mut().zip(masks) {
            for (&input, mask) in inputs.iter().zip(masks) {
                *output = output.or_picked(input, mask);
            }
        }
        outputs
    }
}

pub(super) struct VectorInterleave<T, const W: usize, const K: usize>(PhantomData<T>);

impl<T: Copy, const W: usize, const K: usize> TileCopy for VectorInterleave<T, W, K> {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        // SAFETY: the block is sound, and each arm's step is no longer than a stream.
        unsafe {
            match block.cross().len * W {
                32.. => weave::<Vector256, W, K>(block),
                16.. if block.axes[1].len > 1 => weave_pairs::<W, K>(block),
                16.. => weave::<Vector128, W, K>(block),
                _ => scalar::<T>(block),
            }
        }
    }
}

/// # Safety
/// Needs the vector instructions and a sound block, whose streams hold a `V`.
#[inline(always)]
unsafe fn weave<V: Lanes, const W: usize, const K: usize>(block: &Block<'_>) {
    let streams: [_; K] = core::array::from_fn(|index| block.stream(index));
    let (bytes, step) = (block.cross().len * W, size_of::<V>());
    each_plane!(block, |offset, plane| {
        // The CPU does not prefetch a stream that comes in short pieces.
        if bytes < AHEAD {
            for stream in streams {
                prefetch(stream.wrapping_offset(offset).wrapping_add(AHEAD), bytes);
            }
        }
        for at in overlapping(bytes, step) {
            // SAFETY: `step` bytes are read from each stream, and `K` times as many written.
            unsafe {
                let mut vectors = [V::zero(); K];
                for (vector, stream) in vectors.iter_mut().zip(streams) {
                    *vector = V::load(stream.offset(offset).add(at));
                }
                V::store_by_lane(shuffle::<V, W, K, true>(vectors), plane.add(at * K));
            }
        }
    });
}

/// Streams too short for a whole vector, from two planes at a time, one in each lane.
///
/// # Safety
/// Needs the vector instructions and a sound block, with 16 to 32 bytes in a stream and two planes or more on
/// its faster batch axis.
#[inline(always)]
unsafe fn weave_pairs<const W: usize, const K: usize>(block: &Block<'_>) {
    let streams: [_; K] = core::array::from_fn(|index| block.stream(index));
    let ([slow, fast, ..], last) = (*block.axes, block.cross().len * W - 16);
    for outer in 0..slow.len as isize {
        for first in overlapping(fast.len, 2) {
            let offset = outer * slow.src + first as isize * fast.src;
            let plane = block.dst.wrapping_offset(outer * slow.dst + first as isize * fast.dst);
            macro_rules! step {
                ($at:expr) => {
                    // SAFETY: in both planes, 16 bytes are read from each stream, and `K` times
                    // as many written.
                    unsafe {
                        let mut vectors = [Vector256::zero(); K];
                        for (vector, stream) in vectors.iter_mut().zip(streams) {
                            let src = stream.offset(offset).add($at);
                            prefetch(src.wrapping_add(AHEAD), 1);
                            *vector = Vector256::load_lanes(src, src.offset(fast.src));
                        }
                        let interleaved = shuffle::<_, W, K, true>(vectors);
                        for (index, &vector) in interleaved.iter().enumerate() {
                            let dst = plane.add($at * K + 16 * index);
                            vector.store_lanes(dst, dst.offset(fast.dst));
                        }
                    }
                };
            }
            step!(0);
            if last > 0 {
                step!(last);
            }
        }
    }
}

pub(super) struct VectorDeinterleave<T, const W: usize, const K: usize>(PhantomData<T>);

impl<T: Copy, const W: usize, const K: usize> TileCopy for VectorDeinterleave<T, W, K> {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        // SAFETY: the block is sound, and each arm's step is no longer than a stream.
        unsafe {
            match block.inner().len * W {
                32.. => unweave::<Vector256, W, K>(block),
                16.. => unweave::<Vector128, W, K>(block),
                _ => scalar::<T>(block),
            }
        }
    }
}

/// # Safety
/// As for [`weave`].
#[inline(always)]
unsafe fn unweave<V: Lanes, const W: usize, const K: usize>(block: &Block<'_>) {
    let (origin, stream_stride) = (block.stream(0), block.cross().dst);
    let (bytes, step) = (block.inner().len * W, size_of::<V>());
    each_plane!(block, |offset, plane| {
        for at in overlapping(bytes, step) {
            // SAFETY: `step` bytes are written to each stream, and `K` times as many read.
            unsafe {
                let mut vectors = [V::zero(); K];
                for (index, vector) in vectors.iter_mut().enumerate() {
                    let src = origin.wrapping_offset(offset).wrapping_add(at * K + 16 * index);
                    *vector = V::load_lanes(src, src.wrapping_add(16 * K));
                }
                for (index, &vector) in shuffle::<V, W, K, false>(vectors).iter().enumerate() {
                    vector.store(plane.offset(index as isize * stream_stride).add(at));
                }
            }
        }
    });
}
