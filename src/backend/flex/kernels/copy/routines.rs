//! What an instruction set provides, with the portable kernels as its defaults.

use super::block::{Block, Routine};
use super::portable::{ByList, Deinterleave, Gather, Interleave, Transpose};
use super::rows::Rows;

/// A [`Routine`] compiled for one instruction set.
pub(crate) type Entry = unsafe fn(&Block<'_>);

/// The routines of one instruction set. `W` is the size of `T`.
pub(crate) trait Routines {
    fn compile<R: Routine>() -> Entry;

    fn streamed() -> Entry {
        Self::compile::<Rows>()
    }

    /// For runs of 3 or 6 bytes.
    fn pixels(_run_bytes: usize) -> Entry {
        Self::compile::<Rows>()
    }

    fn interleave<T: Copy, const W: usize, const K: usize>() -> Entry {
        Self::compile::<Interleave<T, K>>()
    }

    fn deinterleave<T: Copy, const W: usize, const K: usize>() -> Entry {
        Self::compile::<Deinterleave<T, K>>()
    }

    /// `N` units fill 16 bytes, and `H` units fill 8.
    fn transpose<T: Copy, const W: usize, const N: usize, const H: usize>() -> Entry {
        Self::compile::<Transpose<T>>()
    }

    fn listed<T: Copy, const W: usize, const N: usize>() -> Entry {
        Self::compile::<ByList<T>>()
    }

    fn shuffle() -> Entry {
        Self::compile::<Gather<u8>>()
    }
}

pub(crate) struct Portable;

impl Routines for Portable {
    fn compile<R: Routine>() -> Entry {
        R::run
    }
}
