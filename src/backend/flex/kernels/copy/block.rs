//! The arguments of one call of a copy kernel.

use crate::backend::flex::tiles::ShuffleTable;
use crate::strided::Axis;

/// A tile of a checked region, with its addresses.
///
/// A block is *sound* if every offset that its axes reach can be read in the source and
/// written in the destination, and nobody else uses those bytes of the destination.
/// Nothing is promised about alignment.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    /// The region's first source byte. Where one tiling interleaves several regions, there is one
    /// for each inner index.
    pub origins: &'a [*const u8],
    pub src: isize,
    pub dst: *mut u8,
    /// Two batch axes, the cross axis, the inner axis and the run.
    pub axes: &'a [Axis; 5],
    /// For the kernels that treat several short axes as one run.
    pub table: Option<&'a ShuffleTable>,
}

impl Block<'_> {
    #[inline(always)]
    pub fn table(&self) -> &ShuffleTable {
        self.table.expect("this kernel's tiling has a table")
    }

    #[inline(always)]
    pub fn cross(&self) -> Axis {
        self.axes[2]
    }

    #[inline(always)]
    pub fn inner(&self) -> Axis {
        self.axes[3]
    }

    #[inline(always)]
    pub fn run(&self) -> Axis {
        self.axes[4]
    }

    /// The source address of an inner index, with every other index at 0.
    #[inline(always)]
    pub fn stream(&self, index: usize) -> *const u8 {
        match self.origins {
            [origin] => origin.wrapping_offset(self.src + index as isize * self.inner().src),
            origins => origins[index].wrapping_offset(self.src),
        }
    }

    /// The sources of the inner indices from `first` on, moved by `offset`.
    #[inline(always)]
    pub fn skip(&self, first: usize, offset: isize) -> Self {
        match self.origins {
            [_] => Self { src: self.src + offset + first as isize * self.inner().src, ..*self },
            origins => Self { src: self.src + offset, origins: &origins[first..], ..*self },
        }
    }
}

/// Runs `$body` for each index of the batch axes, with its source offset and destination.
/// A closure would not inherit the vector instructions of the kernel that it is inlined in.
macro_rules! each_plane {
    ($block:expr, |$src:ident, $dst:ident| $body:expr) => {{
        let ([slow, fast, ..], first) = (*$block.axes, $block.dst);
        for slow_index in 0..slow.len as isize {
            for fast_index in 0..fast.len as isize {
                let $src = slow_index * slow.src + fast_index * fast.src;
                let $dst = first.wrapping_offset(slow_index * slow.dst + fast_index * fast.dst);
                $body;
            }
        }
    }};
}
pub(crate) use each_plane;

/// A kernel's body. It is inlined into an entry point for each instruction set.
pub(crate) trait TileCopy {
    /// # Safety
    /// The block is sound and of the kind for which this kernel is chosen, and the CPU has the
    /// instructions that the kernel uses.
    unsafe fn run(block: &Block<'_>);
}

/// Copies `N` bytes through registers.
///
/// # Safety
/// `N` bytes can be read at `src` and written at `dst`.
#[inline(always)]
pub(crate) unsafe fn move_bytes<const N: usize>(src: *const u8, dst: *mut u8) {
    // SAFETY: the caller's promise; the two never overlap, as the destination is new.
    unsafe { core::ptr::copy_nonoverlapping(src, dst, N) }
}

/// How many bytes ahead of its reads a kernel prefetches.
pub(crate) const AHEAD: usize = 256;

/// Asks for the cache lines of `bytes` at `start`, which may be any address.
#[inline(always)]
pub(crate) fn prefetch(start: *const u8, bytes: usize) {
    for at in (0..bytes).step_by(64) {
        let _line = start.wrapping_add(at);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it is a hint, which never faults, and every x86-64 CPU has it.
        unsafe {
            use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(_line.cast());
        }
    }
}
