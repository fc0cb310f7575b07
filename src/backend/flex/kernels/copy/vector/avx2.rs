//! The vectors of x86-64. The kernels wait for memory, so AVX-512 does not make them faster.

use core::arch::x86_64::*;

use super::lanes::Lanes;

pub(super) type Vector128 = __m128i;
pub(super) type Vector256 = __m256i;

macro_rules! zip {
    ($a:expr, $b:expr, $($width:pat => $low:ident $high:ident,)*) => {
        match W {
            $($width => ($low($a, $b), $high($a, $b)),)*
        }
    };
}

impl Lanes for __m128i {
    const LANES: usize = 1;

    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: the trait's contract.
        unsafe { _mm_setzero_si128() }
    }

    #[inline(always)]
    unsafe fn load(src: *const u8) -> Self {
        // SAFETY: the trait's contract.
        unsafe { _mm_loadu_si128(src.cast()) }
    }

    #[inline(always)]
    unsafe fn store(self, dst: *mut u8) {
        // SAFETY: the trait's contract.
        unsafe { _mm_storeu_si128(dst.cast(), self) }
    }

    #[inline(always)]
    unsafe fn store_lanes(self, first: *mut u8, _: *mut u8) {
        // SAFETY: the trait's contract.
        unsafe { self.store(first) }
    }

    #[inline(always)]
    unsafe fn load_lanes(first: *const u8, _: *const u8) -> Self {
        // SAFETY: the trait's contract.
        unsafe { Self::load(first) }
    }

    #[inline(always)]
    unsafe fn store_by_lane<const K: usize>(vectors: [Self; K], dst: *mut u8) {
        for (at, vector) in vectors.iter().enumerate() {
            // SAFETY: the trait's contract.
            unsafe { vector.store(dst.add(16 * at)) }
        }
    }

    #[inline(always)]
    unsafe fn zip<const W: usize>(self, other: Self) -> (Self, Self) {
        // SAFETY: the trait's contract.
        unsafe {
            zip! { self, other,
                1 => _mm_unpacklo_epi8 _mm_unpackhi_epi8,
                2 => _mm_unpacklo_epi16 _mm_unpackhi_epi16,
                4 => _mm_unpacklo_epi32 _mm_unpackhi_epi32,
                _ => _mm_unpacklo_epi64 _mm_unpackhi_epi64,
            }
        }
    }

    #[inline(always)]
    unsafe fn or_picked(self, from: Self, mask: &[u8; 16]) -> Self {
        // SAFETY: the trait's contract.
        unsafe { _mm_or_si128(self, _mm_shuffle_epi8(from, Self::load(mask.as_ptr()))) }
    }
}

impl Lanes for __m256i {
    const LANES: usize = 2;

    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: the trait's contract.
        unsafe { _mm256_setzero_si256() }
    }

    #[inline(always)]
    unsafe fn load(src: *const u8) -> Self {
        // SAFETY: the trait's contract.
        unsafe { _mm256_loadu_si256(src.cast()) }
    }

    #[inline(always)]
    unsafe fn store(self, dst: *mut u8) {
        // SAFETY: the trait's contract.
        unsafe { _mm256_storeu_si256(dst.cast(), self) }
    }

    #[inline(always)]
    unsafe fn store_lanes(self, first: *mut u8, second: *mut u8) {
        // SAFETY: the trait's contract.
        unsafe { _mm256_storeu2_m128i(second.cast(), first.cast(), self) }
    }

    #[inline(always)]
    unsafe fn load_lanes(first: *const u8, second: *const u8) -> Self {
        // SAFETY: the trait's contract.
        unsafe { _mm256_loadu2_m128i(second.cast(), first.cast()) }
    }

    #[inline(always)]
    unsafe fn store_by_lane<const K: usize>(vectors: [Self; K], dst: *mut u8) {
        for at in 0..K {
            let (low, high) = (2 * at, 2 * at + 1);
            let (a, b) = (vectors[low % K], vectors[high % K]);
            // SAFETY: the trait's contract.
            unsafe {
                let pair = match (low / K, high / K) {
                    (0, 0) => _mm256_permute2x128_si256::<0x20>(a, b),
                    (0, _) => _mm256_permute2x128_si256::<0x30>(a, b),
                    _ => _mm256_permute2x128_si256::<0x31>(a, b),
                };
                pair.store(dst.add(32 * at));
            }
        }
    }

    #[inline(always)]
    unsafe fn zip<const W: usize>(self, other: Self) -> (Self, Self) {
        // SAFETY: the trait's contract.
        unsafe {
            zip! { self, other,
                1 => _mm256_unpacklo_epi8 _mm256_unpackhi_epi8,
                2 => _mm256_unpacklo_epi16 _mm256_unpackhi_epi16,
                4 => _mm256_unpacklo_epi32 _mm256_unpackhi_epi32,
                _ => _mm256_unpacklo_epi64 _mm256_unpackhi_epi64,
            }
        }
    }

    #[inline(always)]
    unsafe fn or_picked(self, from: Self, mask: &[u8; 16]) -> Self {
        // SAFETY: the trait's contract.
        unsafe {
            let mask = _mm256_broadcastsi128_si256(__m128i::load(mask.as_ptr()));
            _mm256_or_si256(self, _mm256_shuffle_epi8(from, mask))
        }
    }
}
