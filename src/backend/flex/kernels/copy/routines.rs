//! The copy kernels that an instruction set provides. The portable kernels are the defaults.

use super::block::{Block, TileCopy};
use super::portable::{ByList, Deinterleave, Gather, Interleave, Transpose};
use super::rows::Rows;

/// A [`TileCopy`] compiled for one instruction set.
pub(crate) type CopyFn = unsafe fn(&Block<'_>);

/// The copy kernels of one instruction set. `W` is the size of `T`.
pub(crate) trait InstructionSet {
    fn compile<R: TileCopy>() -> CopyFn;

    fn streamed() -> CopyFn {
        Self::compile::<Rows>()
    }

    /// For runs of 3 or 6 bytes.
    fn pixels(_run_bytes: usize) -> CopyFn {
        Self::compile::<Rows>()
    }

    fn interleave<T: Copy, const W: usize, const K: usize>() -> CopyFn {
        Self::compile::<Interleave<T, K>>()
    }

    fn deinterleave<T: Copy, const W: usize, const K: usize>() -> CopyFn {
        Self::compile::<Deinterleave<T, K>>()
    }

    /// `N` units fill 16 bytes, and `H` units fill 8.
    fn transpose<T: Copy, const W: usize, const N: usize, const H: usize>() -> CopyFn {
        Self::compile::<Transpose<T>>()
    }

    fn listed<T: Copy, const W: usize, const N: usize>() -> CopyFn {
        Self::compile::<ByList<T>>()
    }

    fn shuffle() -> CopyFn {
        Self::compile::<Gather<u8>>()
    }
}

pub(crate) struct Portable;

impl InstructionSet for Portable {
    fn compile<R: TileCopy>() -> CopyFn {
        R::run
    }
}
