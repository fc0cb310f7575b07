//! Compiles a kernel for AVX-512, which is looked for at run time.

use core::ops::Range;
use std::arch::is_x86_feature_detected;

use super::kernel::Kernel;

pub(super) fn is_available() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl")
        && super::copy::vector::is_available()
}

/// # Safety
/// As for [`Kernel::run`], and [`is_available`] holds.
#[target_feature(enable = "avx512f,avx512dq,avx512vl")]
pub(super) unsafe fn kernel<T: Kernel>(work: &T::Work<'_>, numbers: Range<usize>) {
    // SAFETY: the caller's promise.
    unsafe { T::run(work, numbers) }
}
