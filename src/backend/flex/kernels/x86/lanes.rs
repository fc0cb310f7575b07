//! Vectors as rows of 16-byte lanes. x86 shuffles are fast within a lane, so the kernels
//! shuffle every lane alike, and cross lanes only when they load and store.

use core::arch::x86_64::*;

/// # Safety
/// Every method needs AVX2. Those with a pointer also need it valid for the bytes that they
/// name; it may be unaligned.
pub(super) trait Lanes: Copy {
    const LANES: usize;

    unsafe fn zero() -> Self;
    unsafe fn load(src: *const u8) -> Self;
    unsafe fn store(self, dst: *mut u8);
    /// Lane 0 from `first`, and lane 1, if there is one, from `second`.
    unsafe fn load_lanes(first: *const u8, second: *const u8) -> Self;
    /// Stores lane 0 of all the vectors, then lane 1 of all.
    unsafe fn store_by_lane<const K: usize>(vectors: [Self; K], dst: *mut u8);
    /// The low and the high halves of each lane, in alternate units of `W` bytes.
    unsafe fn zip<const W: usize>(self, other: Self) -> (Self, Self);
    /// `self`, with the bytes that `mask` picks from each lane of `from` set.
    unsafe fn or_picked(self, from: Self, mask: &[u8; 16]) -> Self;
}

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

/// Riffles the first half of the vectors with the second, `rounds` times. Taken as one row
/// of units per lane, each round doubles every unit's position, modulo the last position.
///
/// # Safety
/// Needs AVX2.
#[inline(always)]
pub(super) unsafe fn riffle<V: Lanes, const W: usize, const K: usize>(
    mut vectors: [V; K],
    rounds: u32,
) -> [V; K] {
    for _ in 0..rounds {
        let before = vectors;
        for at in 0..K / 2 {
            // SAFETY: the caller's promise.
            (vectors[2 * at], vectors[2 * at + 1]) =
                unsafe { before[at].zip::<W>(before[at + K / 2]) };
        }
    }
    vectors
}

/// The starts of steps of `step` that cover `0..len`, for `len >= step`. The last step
/// overlaps the one before it, so that no tail is left for scalar code.
#[inline(always)]
pub(super) fn overlapping(len: usize, step: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(step)).map(move |at| (at * step).min(len - step))
}
