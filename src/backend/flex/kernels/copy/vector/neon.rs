//! The vectors of 64-bit ARM. A pair of registers stands for a vector of two lanes.

use core::arch::aarch64::*;
use core::mem::transmute;

use super::lanes::Lanes;

pub(super) type Vector128 = uint8x16_t;
pub(super) type Vector256 = [Vector128; 2];

impl Lanes for Vector128 {
    const LANES: usize = 1;

    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: the trait's contract.
        unsafe { vdupq_n_u8(0) }
    }

    #[inline(always)]
    unsafe fn load(src: *const u8) -> Self {
        // SAFETY: the trait's contract.
        unsafe { vld1q_u8(src) }
    }

    #[inline(always)]
    unsafe fn store(self, dst: *mut u8) {
        // SAFETY: the trait's contract.
        unsafe { vst1q_u8(dst, self) }
    }

    #[inline(always)]
    unsafe fn load_lanes(first: *const u8, _: *const u8) -> Self {
        // SAFETY: the trait's contract.
        unsafe { Self::load(first) }
    }

    #[inline(always)]
    unsafe fn store_lanes(self, first: *mut u8, _: *mut u8) {
        // SAFETY: the trait's contract.
        unsafe { self.store(first) }
    }

    #[inline(always)]
    unsafe fn store_by_lane<const K: usize>(vectors: [Self; K], dst: *mut u8) {
        // SAFETY: the trait's contract.
        unsafe { dst.cast::<[Self; K]>().write_unaligned(vectors) }
    }

    #[inline(always)]
    unsafe fn zip<const W: usize>(self, other: Self) -> (Self, Self) {
        macro_rules! as_units {
            ($units:ty, $low:ident, $high:ident) => {{
                let [one, other] = transmute::<[Self; 2], [$units; 2]>([self, other]);
                transmute::<[$units; 2], [Self; 2]>([$low(one, other), $high(one, other)]).into()
            }};
        }
        // SAFETY: the trait's contract, and any 16 bytes are a vector of any units.
        unsafe {
            match W {
                1 => (vzip1q_u8(self, other), vzip2q_u8(self, other)),
                2 => as_units!(uint16x8_t, vzip1q_u16, vzip2q_u16),
                4 => as_units!(uint32x4_t, vzip1q_u32, vzip2q_u32),
                _ => as_units!(uint64x2_t, vzip1q_u64, vzip2q_u64),
            }
        }
    }

    #[inline(always)]
    unsafe fn or_picked(self, from: Self, mask: &[u8; 16]) -> Self {
        // SAFETY: the trait's contract.
        unsafe { vorrq_u8(self, vqtbl1q_u8(from, Self::load(mask.as_ptr()))) }
    }
}

impl Lanes for Vector256 {
    const LANES: usize = 2;

    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: the trait's contract.
        unsafe { [Vector128::zero(); 2] }
    }

    #[inline(always)]
    unsafe fn load(src: *const u8) -> Self {
        // SAFETY: the trait's contract.
        unsafe { Self::load_lanes(src, src.add(16)) }
    }

    #[inline(always)]
    unsafe fn store(self, dst: *mut u8) {
        // SAFETY: the trait's contract.
        unsafe { self.store_lanes(dst, dst.add(16)) }
    }

    #[inline(always)]
    unsafe fn load_lanes(first: *const u8, second: *const u8) -> Self {
        // SAFETY: the trait's contract.
        unsafe { [Vector128::load(first), Vector128::load(second)] }
    }

    #[inline(always)]
    unsafe fn store_lanes(self, first: *mut u8, second: *mut u8) {
        // SAFETY: the trait's contract.
        unsafe {
            self[0].store(first);
            self[1].store(second);
        }
    }

    #[inline(always)]
    unsafe fn store_by_lane<const K: usize>(vectors: [Self; K], dst: *mut u8) {
        // SAFETY: the trait's contract.
        unsafe {
            for (at, vector) in vectors.into_iter().enumerate() {
                vector.store_lanes(dst.add(16 * at), dst.add(16 * (K + at)));
            }
        }
    }

    #[inline(always)]
    unsafe fn zip<const W: usize>(self, other: Self) -> (Self, Self) {
        // SAFETY: the trait's contract.
        unsafe {
            let (first, second) = (self[0].zip::<W>(other[0]), self[1].zip::<W>(other[1]));
            ([first.0, second.0], [first.1, second.1])
        }
    }

    #[inline(always)]
    unsafe fn or_picked(self, from: Self, mask: &[u8; 16]) -> Self {
        // SAFETY: the trait's contract.
        unsafe { [self[0].or_picked(from[0], mask), self[1].or_picked(from[1], mask)] }
    }
}
