//! Converts between the bits of f16 and f32, eight at a time.

use core::arch::x86_64::*;

use super::lanes::overlapping;

#[inline(always)]
pub(in super::super) fn is_available() -> bool {
    #[cfg(feature = "std")]
    return std::arch::is_x86_feature_detected!("f16c");
    #[cfg(not(feature = "std"))]
    return cfg!(target_feature = "f16c");
}

/// # Safety
/// The CPU has F16C. `len` elements can be read at `from` and written at `to`, at any alignment.
#[target_feature(enable = "f16c")]
#[inline]
pub(in super::super) unsafe fn widen(from: *const u16, to: *mut f32, len: usize) {
    // SAFETY: the caller's promise, and `overlapping` keeps each eight inside.
    unsafe {
        if len >= 8 {
            for at in overlapping(len, 8) {
                _mm256_storeu_ps(to.add(at), _mm256_cvtph_ps(_mm_loadu_si128(from.add(at).cast())));
            }
            return;
        }
        if len == 4 {
            return _mm_storeu_ps(to, _mm_cvtph_ps(_mm_loadu_si64(from.cast())));
        }
        for at in 0..len {
            let bits = _mm_cvtsi32_si128(from.add(at).read_unaligned().into());
            to.add(at).write_unaligned(_mm_cvtss_f32(_mm_cvtph_ps(bits)));
        }
    }
}

/// # Safety
/// As for [`widen`].
#[target_feature(enable = "f16c")]
#[inline]
pub(in super::super) unsafe fn narrow(from: *const f32, to: *mut u16, len: usize) {
    const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
    // SAFETY: as above.
    unsafe {
        if len >= 8 {
            for at in overlapping(len, 8) {
                _mm_storeu_si128(
                    to.add(at).cast(),
                    _mm256_cvtps_ph::<NEAREST>(_mm256_loadu_ps(from.add(at))),
                );
            }
            return;
        }
        for at in 0..len {
            let bits = _mm_cvtps_ph::<NEAREST>(_mm_set_ss(from.add(at).read_unaligned()));
            to.add(at).write_unaligned(_mm_cvtsi128_si32(bits) as u16);
        }
    }
}
