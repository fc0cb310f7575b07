//! Copies runs of bytes. A short run is copied inline, without a call to `memcpy`.

use super::block::{AHEAD, Block, TileCopy, each_plane, move_bytes, prefetch};
use crate::strided::Axis;

/// From here up, the C library's `memcpy` repays its call.
const LIBRARY_RUN: usize = 4096;

/// Runs `$body` for each run of a block, with its source and destination.
macro_rules! each_run {
    ($block:expr, |$src:ident, $dst:ident| $body:expr) => {{
        let (origin, cross, inner) = ($block.stream(0), $block.cross(), $block.inner());
        each_plane!($block, |offset, plane| {
            for line in 0..cross.len as isize {
                let mut $src = origin.wrapping_offset(offset + line * cross.src);
                let mut $dst = plane.wrapping_offset(line * cross.dst);
                for _ in 0..inner.len {
                    $body;
                    ($src, $dst) =
                        ($src.wrapping_offset(inner.src), $dst.wrapping_offset(inner.dst));
                }
            }
        })
    }};
}
pub(crate) use each_run;

pub(crate) struct Rows;

impl TileCopy for Rows {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        let len = block.run().len * block.run().dst as usize;
        let (cross, inner) = (block.cross(), block.inner());
        // SAFETY: the block is sound, and each arm's moves stay inside runs of `len` bytes.
        unsafe {
            // The CPU's own prefetcher loses its way when successive runs are far apart.
            if (64..2048).contains(&len) && cross.len > 1 && cross.src.abs() < inner.src.abs() {
                let ahead = match inner.len {
                    ..=32 => cross.src * (2 * AHEAD).div_ceil(len) as isize,
                    _ => inner.src * 16,
                };
                return each_run!(block, |src, dst| {
                    prefetch(src.wrapping_offset(ahead), len);
                    copy_run(src, dst, len);
                });
            }
            if is_crossed(cross, inner, len) {
                return match len.next_power_of_two() {
                    4 => crossed::<4, 2>(block, len),
                    8 => crossed::<8, 4>(block, len),
                    16 => crossed::<16, 8>(block, len),
                    32 => crossed::<32, 16>(block, len),
                    _ => crossed::<64, 32>(block, len),
                };
            }
            match len {
                1 => short::<1>(block, len),
                2..4 => short::<2>(block, len),
                4..8 => short::<4>(block, len),
                8..16 => short::<8>(block, len),
                16..32 => short::<16>(block, len),
                32..64 => short::<32>(block, len),
                64..128 => short::<64>(block, len),
                128..256 => short::<128>(block, len),
                256..LIBRARY_RUN => each_run!(block, |src, dst| medium(src, dst, len)),
                _ => each_run!(block, |src, dst| long(src, dst, len)),
            }
        }
    }
}

/// The source lines that a transpose of short runs reads together.
const LINES: usize = 8;

/// Whether short runs follow each other along `cross` in the source, and `inner` in the output.
#[inline(always)]
fn is_crossed(cross: Axis, inner: Axis, len: usize) -> bool {
    let bytes = len as isize;
    (3..64).contains(&len)
        && inner.len >= LINES
        && inner.dst == bytes
        && (bytes..inner.src.abs()).contains(&cross.src)
}

/// Moves `N` bytes for each run, of which the next run overwrites the spare ones.
///
/// # Safety
/// The block is sound and crossed, and its runs have `len` bytes, above `HALF` and up to `N`.
#[inline(always)]
unsafe fn crossed<const N: usize, const HALF: usize>(block: &Block<'_>, len: usize) {
    let (cross, inner) = (block.cross(), block.inner());
    each_plane!(block, |offset, plane| {
        for first in (0..inner.len).step_by(LINES) {
            let is_last = first + LINES >= inner.len;
            let first = first.min(inner.len - LINES);
            let mut src = block.stream(first).wrapping_offset(offset);
            let mut dst = plane.wrapping_add(first * len);
            for left in (0..cross.len).rev() {
                // SAFETY: a wide move ends inside the next run, on each side, and there is one.
                unsafe {
                    if is_last || left == 0 {
                        for line in 0..LINES {
                            both_ends::<HALF>(
                                src.offset(line as isize * inner.src),
                                dst.add(line * len),
                                len,
                            );
                        }
                    } else {
                        for line in 0..LINES {
                            move_bytes::<N>(
                                src.offset(line as isize * inner.src),
                                dst.add(line * len),
                            );
                        }
                    }
                }
                (src, dst) = (src.wrapping_offset(cross.src), dst.wrapping_offset(cross.dst));
            }
        }
    });
}

/// # Safety
/// The block is sound, and its runs have `len` bytes, from `N` to `2 * N`.
#[inline(always)]
unsafe fn short<const N: usize>(block: &Block<'_>, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if len == N {
            each_run!(block, |src, dst| move_bytes::<N>(src, dst));
        } else {
            each_run!(block, |src, dst| both_ends::<N>(src, dst, len));
        }
    }
}

/// # Safety
/// `len` bytes, at least 128, can be read at `src` and written at `dst`.
#[inline(always)]
unsafe fn medium(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: no move starts past `len - 128`.
    unsafe {
        move_bytes::<64>(src, dst);
        // Stores that straddle cache lines cost double, so the loop starts on a line.
        let mut at = dst.addr().wrapping_neg() % 64;
        while at < len {
            let start = at.min(len - 128);
            move_bytes::<128>(src.add(start), dst.add(start));
            at += 128;
        }
    }
}

/// Calls `memcpy` where that is fast. It uses `rep movsb`, which takes nine times as long on AMD's
/// Zen 3 if the destination is 1 to 31 bytes further into its page than the source.
///
/// # Safety
/// `len` bytes, at least 128, can be read at `src` and written at `dst`.
#[inline(always)]
unsafe fn long(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match dst.addr().wrapping_sub(src.addr()) % 4096 {
            1..32 => medium(src, dst, len),
            _ => core::ptr::copy_nonoverlapping(src, dst, len),
        }
    }
}

/// For runs whose length changes from one to the next.
///
/// # Safety
/// `len` bytes can be read at `src` and written at `dst`.
#[inline(always)]
pub(crate) unsafe fn copy_run(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: each arm's moves stay inside `len` bytes.
    unsafe {
        match len {
            32..=64 => both_ends::<32>(src, dst, len),
            65..=128 => both_ends::<64>(src, dst, len),
            129..=256 => both_ends::<128>(src, dst, len),
            257..LIBRARY_RUN => medium(src, dst, len),
            LIBRARY_RUN.. => long(src, dst, len),
            16..32 => both_ends::<16>(src, dst, len),
            8..16 => both_ends::<8>(src, dst, len),
            4..8 => both_ends::<4>(src, dst, len),
            _ => core::ptr::copy_nonoverlapping(src, dst, len),
        }
    }
}

/// # Safety
/// `len` bytes, from `N` to `2 * N`, can be read at `src` and written at `dst`.
#[inline(always)]
pub(crate) unsafe fn both_ends<const N: usize>(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: one move starts at the first byte, and the other ends at the last.
    unsafe {
        move_bytes::<N>(src, dst);
        move_bytes::<N>(src.add(len - N), dst.add(len - N));
    }
}

/// One run after another.
///
/// # Safety
/// At each index of `axes`, `len` bytes can be read from `src` and written from `dst`.
pub(crate) unsafe fn copy_runs(src: *const u8, dst: *mut u8, axes: &[Axis], len: usize) {
    let (outer, inner) = match *axes {
        [] => (Axis::UNIT, Axis::UNIT),
        [only] => (Axis::UNIT, only),
        [outer, inner] if outer.len > inner.len => (inner, outer),
        [outer, inner] => (outer, inner),
        [first, ..] => {
            for at in 0..first.len as isize {
                // SAFETY: the caller's promise.
                unsafe {
                    copy_runs(
                        src.offset(at * first.src),
                        dst.offset(at * first.dst),
                        &axes[1..],
                        len,
                    )
                }
            }
            return;
        }
    };
    macro_rules! each {
        (|$src:ident, $dst:ident| $copy:expr) => {
            for line in 0..outer.len as isize {
                let (mut $src, mut $dst) =
                    (src.offset(line * outer.src), dst.offset(line * outer.dst));
                for _ in 0..inner.len {
                    $copy;
                    ($src, $dst) =
                        ($src.wrapping_offset(inner.src), $dst.wrapping_offset(inner.dst));
                }
            }
        };
    }
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            2 => each!(|src, dst| move_bytes::<2>(src, dst)),
            4 => each!(|src, dst| move_bytes::<4>(src, dst)),
            16..=32 => each!(|src, dst| both_ends::<16>(src, dst, len)),
            _ => each!(|src, dst| copy_run(src, dst, len)),
        }
    }
}
