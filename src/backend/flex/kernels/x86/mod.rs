//! The x86-64 kernels. They need AVX2, which is looked for at run time.
//!
//! They wait for the caches and for memory, so AVX-512 does not make them faster.

mod interleave;
mod lanes;
mod stream;
mod transpose;

use super::block::{Block, Routine};
use super::routines::{Entry, Routines, Task};
use super::rows::Rows;

pub(super) fn has_avx2() -> bool {
    #[cfg(feature = "std")]
    return std::arch::is_x86_feature_detected!("avx2");
    #[cfg(not(feature = "std"))]
    return cfg!(target_feature = "avx2");
}

/// # Safety
/// As for [`Routine::run`].
#[target_feature(enable = "avx2")]
unsafe fn with_avx2<R: Routine>(block: &Block<'_>) {
    // SAFETY: the caller's promise.
    unsafe { R::run(block) }
}

/// # Safety
/// As for [`Task::run`], and it needs AVX2.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn task<T: Task>(work: &T::Work<'_>, numbers: core::ops::Range<usize>) {
    // SAFETY: the caller's promise.
    unsafe { T::run(work, numbers) }
}

pub(super) struct Avx2;

impl Routines for Avx2 {
    fn compile<R: Routine>() -> Entry {
        with_avx2::<R>
    }

    fn rows(run_bytes: usize, bypass_cache: bool) -> Entry {
        if bypass_cache && run_bytes >= stream::SHORTEST_RUN {
            with_avx2::<stream::StreamRows>
        } else {
            with_avx2::<Rows>
        }
    }

    fn interleave<T: Copy, const W: usize, const K: usize>() -> Entry {
        with_avx2::<interleave::Interleave<T, W, K>>
    }

    fn deinterleave<T: Copy, const W: usize, const K: usize>() -> Entry {
        with_avx2::<interleave::Deinterleave<T, W, K>>
    }

    fn transpose<T: Copy, const W: usize, const N: usize, const H: usize>() -> Entry {
        with_avx2::<transpose::Transpose<T, W, N, H>>
    }
}
