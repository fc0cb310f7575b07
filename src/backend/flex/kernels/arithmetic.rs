//! The numbers in which sums, maxima and minima are carried, in forms that vectorise.

use bytemuck::Pod;
use half::{bf16, f16};
use num_traits::{AsPrimitive, Bounded, WrappingAdd};

/// A number in which a reduction is carried.
pub(super) trait Wide: Pod + PartialOrd + AsPrimitive<f64> {
    /// Whether a long running total loses too much, which only an f32 does.
    const DRIFTS: bool;

    fn from_f64(value: f64) -> Self;
    fn plus(self, other: Self) -> Self;
    /// Only floats are divided.
    fn over(self, divisor: usize) -> Self;
    /// The least and the greatest.
    fn ends() -> [Self; 2];
}

/// An element that can be reduced.
pub(super) trait Summand: Pod {
    type Wide: Wide;

    fn widen(self) -> Self::Wide;
    /// Rounds to nearest, ties to even.
    fn narrow(wide: Self::Wide) -> Self;
}

macro_rules! own_width {
    ($($type:ty),* => $drifts:expr, |$a:ident, $b:ident| $plus:expr, $over:expr, $ends:expr) => {$(
        impl Wide for $type {
            const DRIFTS: bool = $drifts;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value.as_()
            }

            #[inline(always)]
            fn plus(self, $b: Self) -> Self {
                let $a = self;
                $plus
            }

            #[inline(always)]
            fn over(self, #[allow(unused_variables)] $b: usize) -> Self {
                let $a = self;
                $over
            }

            #[inline(always)]
            fn ends() -> [Self; 2] {
                $ends
            }
        }

        impl Summand for $type {
            type Wide = Self;

            #[inline(always)]
            fn widen(self) -> Self {
                self
            }

            #[inline(always)]
            fn narrow(wide: Self) -> Self {
                wide
            }
        }
    )*};
}

own_width! {
    f32, f64 =>
    size_of::<Self>() == 4, |a, b| a + b, a / b as Self, [Self::NEG_INFINITY, Self::INFINITY]
}
own_width! {
    u8, u16, u32, u64, i8, i16, i32, i64 =>
    false, |a, b| WrappingAdd::wrapping_add(&a, &b), a, [Bounded::min_value(), Bounded::max_value()]
}

impl Summand for bf16 {
    type Wide = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn narrow(wide: f32) -> Self {
        Self::from_f32(wide)
    }
}

/// The difference of the exponents' biases, in the place of an f32's exponent.
const REBIAS: u32 = (127 - 15) << 23;

// `half` looks for the CPU's conversion at each call, which stops a loop from vectorising.
impl Summand for f16 {
    type Wide = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        let bits = u32::from(self.to_bits());
        let magnitude = bits & 0x7fff;
        let normal = (magnitude << 13) + if magnitude >= 0x7c00 { 2 * REBIAS } else { REBIAS };
        let subnormal = magnitude as i32 as f32 * Self::MIN_POSITIVE_SUBNORMAL.to_f32_const();
        f32::from_bits(
            (bits & 0x8000) << 16 | if magnitude < 0x400 { subnormal.to_bits() } else { normal },
        )
    }

    #[inline(always)]
    fn narrow(wide: f32) -> Self {
        let (size, sign) = (wide.abs(), (wide.to_bits() >> 16) & 0x8000);
        let rounded = size.to_bits().wrapping_add(0xfff + ((size.to_bits() >> 13) & 1));
        let normal = (rounded.wrapping_sub(REBIAS) >> 13).min(0x7c00);
        // Beside one half, an f32's last place is that of a subnormal f16.
        let subnormal = (size + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
        let finite = if size < Self::MIN_POSITIVE.to_f32_const() { subnormal } else { normal };
        Self::from_bits((sign | if size.is_nan() { 0x7e00 } else { finite }) as u16)
    }
}

pub(super) trait Reduction {
    /// Whether `apply` rounds.
    const ROUNDS: bool;

    fn identity<W: Wide>() -> W;
    fn apply<W: Wide>(a: W, b: W) -> W;
}

pub(super) struct Add;

impl Reduction for Add {
    const ROUNDS: bool = true;

    #[inline(always)]
    fn identity<W: Wide>() -> W {
        W::zeroed()
    }

    #[inline(always)]
    fn apply<W: Wide>(a: W, b: W) -> W {
        a.plus(b)
    }
}

/// The maximum, or else the minimum. A NaN wins.
pub(super) struct Extreme<const MAX: bool>;

impl<const MAX: bool> Reduction for Extreme<MAX> {
    const ROUNDS: bool = false;

    #[inline(always)]
    fn identity<W: Wide>() -> W {
        W::ends()[usize::from(!MAX)]
    }

    #[inline(always)]
    #[allow(clippy::eq_op, reason = "it finds a NaN")]
    fn apply<W: Wide>(a: W, b: W) -> W {
        if (if MAX { b > a } else { b < a }) | (b != b) { b } else { a }
    }
}

#[cfg(test)]
#[test]
fn f16_conversions_agree_with_half() {
    let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
    for bits in 0..=u16::MAX {
        let value = f16::from_bits(bits);
        assert!(same(value.widen(), value.to_f32()), "{bits:#x}");
        let midway = value.to_f32().midpoint(f16::from_bits(bits.wrapping_add(1)).to_f32());
        for wide in
            [value.to_f32(), midway, midway.next_up(), midway.next_down(), value.to_f32() * 1.0003]
        {
            assert!(same(f16::narrow(wide).to_f32(), f16::from_f32(wide).to_f32()), "{wide}");
        }
    }
}
