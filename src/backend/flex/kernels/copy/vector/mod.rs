//! The kernels in vector instructions: AVX2, which is looked for at run time, or NEON.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod f16c;
mod interleave;
mod lanes;
#[cfg(target_arch = "aarch64")]
mod neon;
mod pixels;
mod shuffle;
#[cfg(target_arch = "x86_64")]
mod stream;
mod transpose;

use super::super::kernel::Kernel;
use super::block::{Block, TileCopy};
use super::routines::{CopyFn, InstructionSet};
#[cfg(target_arch = "x86_64")]
use avx2::{Vector128, Vector256};
#[cfg(target_arch = "aarch64")]
use neon::{Vector128, Vector256};

pub(crate) fn is_available() -> bool {
    #[cfg(all(target_arch = "x86_64", feature = "std"))]
    return std::arch::is_x86_feature_detected!("avx2")
        && std::arch::is_x86_feature_detected!("f16c")
        && std::arch::is_x86_feature_detected!("fma");
    #[cfg(not(all(target_arch = "x86_64", feature = "std")))]
    return cfg!(any(
        all(target_feature = "avx2", target_feature = "f16c", target_feature = "fma"),
        all(target_feature = "neon", target_endian = "little")
    ));
}

/// # Safety
/// As for [`TileCopy::run`].
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,f16c,fma"))]
unsafe fn compiled<R: TileCopy>(block: &Block<'_>) {
    // SAFETY: the caller's promise.
    unsafe { R::run(block) }
}

/// # Safety
/// As for [`Kernel::run`], and it needs the vector instructions.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,f16c,fma"))]
pub(crate) unsafe fn kernel<T: Kernel>(work: &T::Work<'_>, numbers: core::ops::Range<usize>) {
    // SAFETY: the caller's promise.
    unsafe { T::run(work, numbers) }
}

pub(crate) struct Vectors;

impl InstructionSet for Vectors {
    fn compile<R: TileCopy>() -> CopyFn {
        compiled::<R>
    }

    #[cfg(target_arch = "x86_64")]
    fn streamed() -> CopyFn {
        compiled::<stream::StreamRows>
    }

    fn pixels(run_bytes: usize) -> CopyFn {
        match run_bytes {
            3 => compiled::<pixels::Pixels<4, 4>>,
            _ => compiled::<pixels::Pixels<8, 2>>,
        }
    }

    fn interleave<T: Copy, const W: usize, const K: usize>() -> CopyFn {
        compiled::<interleave::VectorInterleave<T, W, K>>
    }

    fn deinterleave<T: Copy, const W: usize, const K: usize>() -> CopyFn {
        compiled::<interleave::VectorDeinterleave<T, W, K>>
    }

    fn transpose<T: Copy, const W: usize, const N: usize, const H: usize>() -> CopyFn {
        compiled::<transpose::VectorTranspose<T, W, N, H>>
    }

    fn listed<T: Copy, const W: usize, const N: usize>() -> CopyFn {
        compiled::<transpose::ListedTranspose<T, W, N>>
    }

    fn shuffle() -> CopyFn {
        compiled::<shuffle::Shuffle>
    }
}
