//! Kernels in plain Rust, written so that the compiler vectorises them. `T` is an unsigned
//! integer as wide as a unit.

use core::marker::PhantomData;

use super::block::{Block, TileCopy, each_plane};
use super::rows::each_run;

/// Any strides. The common ones on the inner axis get a loop of their own.
pub(crate) struct General<T>(PhantomData<T>);

impl<T: Copy> TileCopy for General<T> {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        let (inner, width) = (block.inner(), size_of::<T>() as isize);
        let (origin, cross) = (block.stream(0), block.cross());
        macro_rules! lines {
            ($line:expr) => {
                each_plane!(block, |offset, plane| {
                    for line in 0..cross.len as isize {
                        let src = origin.offset(offset + line * cross.src);
                        $line(src.cast(), plane.offset(line * cross.dst).cast(), inner.len);
                    }
                })
            };
        }
        // SAFETY: the block is sound, and each arm uses the block's own strides.
        unsafe {
            if inner.dst != width || inner.src % width != 0 {
                return scalar::<T>(block);
            }
            match inner.src / width {
                0 => lines!(fill::<T>),
                -1 => lines!(gather::<T, -1>),
                2 => lines!(gather::<T, 2>),
                _ => scalar::<T>(block),
            }
        }
    }
}

/// # Safety
/// One unit can be read at `src`, and `len` written at `dst`.
#[inline(always)]
unsafe fn fill<T: Copy>(src: *const T, dst: *mut T, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        let value = src.read_unaligned();
        for at in 0..len {
            dst.add(at).write_unaligned(value);
        }
    }
}

/// # Safety
/// `len` units can be read `STEP` apart from `src`, and written at `dst`.
#[inline(always)]
unsafe fn gather<T: Copy, const STEP: isize>(src: *const T, dst: *mut T, len: usize) {
    for at in 0..len {
        // SAFETY: the caller's promise.
        unsafe { dst.add(at).write_unaligned(src.offset(at as isize * STEP).read_unaligned()) }
    }
}

/// One unit at a time, with the longer of the two axes in the inner loop.
///
/// # Safety
/// The block is sound, and its units are as wide as `T`.
#[inline(never)]
pub(crate) unsafe fn scalar<T: Copy>(block: &Block<'_>) {
    let (cross, inner) = (block.cross(), block.inner());
    let line = |src: *const u8, dst: *mut u8, along: crate::strided::Axis| {
        for at in 0..along.len as isize {
            // SAFETY: both calls below start at index 0 of the axis that they pass.
            unsafe {
                let value = src.offset(at * along.src).cast::<T>().read_unaligned();
                dst.offset(at * along.dst).cast::<T>().write_unaligned(value);
            }
        }
    };
    each_plane!(block, |offset, plane| {
        if block.origins.len() > 1 || cross.len > 2 * inner.len {
            for at in 0..inner.len {
                let dst = plane.wrapping_offset(at as isize * inner.dst);
                line(block.stream(at).wrapping_offset(offset), dst, cross);
            }
        } else {
            for at in 0..cross.len as isize {
                let src = block.stream(0).wrapping_offset(offset + at * cross.src);
                line(src, plane.wrapping_offset(at * cross.dst), inner);
            }
        }
    });
}

pub(crate) struct Interleave<T, const K: usize>(PhantomData<T>);

impl<T: Copy, const K: usize> TileCopy for Interleave<T, K> {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        let streams: [_; K] = core::array::from_fn(|index| block.stream(index));
        let len = block.cross().len;
        each_plane!(block, |offset, plane| {
            for at in 0..len {
                for (index, stream) in streams.iter().enumerate() {
                    // SAFETY: each stream is dense, and the plane holds `K` units for each unit of
                    // a stream.
                    unsafe {
                        let value = stream.offset(offset).cast::<T>().add(at).read_unaligned();
                        plane.cast::<T>().add(at * K + index).write_unaligned(value);
                    }
                }
            }
        });
    }
}

pub(crate) struct Deinterleave<T, const K: usize>(PhantomData<T>);

impl<T: Copy, const K: usize> TileCopy for Deinterleave<T, K> {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        let (origin, stream_stride, len) = (block.stream(0), block.cross().dst, block.inner().len);
        each_plane!(block, |offset, plane| {
            for at in 0..len {
                for index in 0..K {
                    // SAFETY: the source is dense, with `K` units for each one of a dense stream.
                    unsafe {
                        let value =
                            origin.offset(offset).cast::<T>().add(at * K + index).read_unaligned();
                        plane
                            .offset(index as isize * stream_stride)
                            .cast::<T>()
                            .add(at)
                            .write_unaligned(value);
                    }
                }
            }
        });
    }
}

/// Interleaves eight source lines at a time, so that both sides move in short runs.
pub(crate) struct Transpose<T>(PhantomData<T>);

impl<T: Copy> TileCopy for Transpose<T> {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        const LINES: usize = 8;
        let (cross, inner) = (block.cross(), block.inner());
        if inner.len < LINES {
            // SAFETY: the block is sound.
            return unsafe { scalar::<T>(block) };
        }
        each_plane!(block, |offset, plane| {
            for first in (0..inner.len).step_by(LINES) {
                // The last group overlaps the one before it instead of running short.
                let first = first.min(inner.len - LINES);
                let lines: [_; LINES] = core::array::from_fn(|line| block.stream(first + line));
                for at in 0..cross.len {
                    // SAFETY: the lines are dense along the cross axis, and the destination
                    // along the inner one.
                    unsafe {
                        let units = lines
                            .map(|line| line.offset(offset).cast::<T>().add(at).read_unaligned());
                        let dst = plane.offset(at as isize * cross.dst).cast::<T>().add(first);
                        dst.cast::<[T; LINES]>().write_unaligned(units);
                    }
                }
            }
        });
    }
}

/// Each record of a table, one unit at a time.
pub(crate) struct Gather<T>(PhantomData<T>);

impl<T: Copy> TileCopy for Gather<T> {
    #[inline(never)]
    unsafe fn run(block: &Block<'_>) {
        let sources = block.table().sources();
        each_run!(block, |src, dst| {
            for (at, &from) in sources.iter().enumerate() {
                // SAFETY: the block is sound, and its table has the source of each unit of a run.
                unsafe {
                    let unit = src.offset(from).cast::<T>().read_unaligned();
                    dst.cast::<T>().add(at).write_unaligned(unit);
                }
            }
        });
    }
}

/// A listed transpose, one unit at a time.
pub(crate) struct ByList<T>(PhantomData<T>);

impl<T: Copy> TileCopy for ByList<T> {
    #[inline(never)]
    unsafe fn run(block: &Block<'_>) {
        let (table, cross, inner) = (block.table(), block.cross(), block.inner());
        each_plane!(block, |offset, plane| {
            let lines = (0..table.height(cross)).zip(table.targets_from(0, cross));
            for (line, target) in lines.filter_map(|(line, target)| Some((line, target?))) {
                for (at, source) in
                    (0..inner.len * table.sources().len()).zip(table.sources_from(0, inner, cross))
                {
                    // SAFETY: the block is sound, and these are one of its units.
                    unsafe {
                        let unit = block
                            .stream(0)
                            .offset(offset + source)
                            .cast::<T>()
                            .add(line)
                            .read_unaligned();
                        plane.offset(target).cast::<T>().add(at).write_unaligned(unit);
                    }
                }
            }
        });
    }
}
