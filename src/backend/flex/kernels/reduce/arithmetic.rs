//! The accumulator types of sums, maxima and minima, in forms that vectorise.

use bytemuck::{Pod, Zeroable, cast};
use half::{bf16, f16};
use num_traits::{AsPrimitive, Bounded, WrappingAdd};

use super::super::copy::convert::ConvertTo;

/// The type in which a reduction accumulates.
pub(crate) trait Acc: Summand<Acc = Self> + PartialOrd + AsPrimitive<f64> {
    /// Whether a long running total loses too much, which only an f32 does.
    const DRIFTS: bool;

    fn from_f64(value: f64) -> Self;
    fn plus(self, other: Self) -> Self;
    /// Only floats are divided.
    fn over(self, divisor: usize) -> Self;
    /// Sets all bits if the condition holds, which it can only for a float.
    fn all_set_if(self, condition: bool) -> Self;
    /// The least and the greatest.
    fn ends() -> [Self; 2];
}

/// An element that can be reduced.
pub(crate) trait Summand: Pod {
    type Acc: Acc;

    fn widen(self) -> Self::Acc;
    /// Rounds to nearest, ties to even.
    fn narrow(wide: Self::Acc) -> Self;

    #[inline(always)]
    fn widen_all<const N: usize>(values: [Self; N]) -> [Self::Acc; N] {
        let mut wide = [Self::Acc::zeroed(); N];
        // SAFETY: there are that many values.
        unsafe { Self::widen_dense(values.as_ptr(), &mut wide) };
        wide
    }

    /// # Safety
    /// An element for each of `wide` can be read from `first` on, `stride` apart.
    #[inline(always)]
    unsafe fn widen_line(first: *const Self, stride: isize, wide: &mut [Self::Acc]) {
        // SAFETY: the caller's promise.
        unsafe {
            if stride == 1 {
                return Self::widen_dense(first, wide);
            }
            for (at, wide) in wide.iter_mut().enumerate() {
                *wide = first.offset(at as isize * stride).read_unaligned().widen();
            }
        }
    }

    /// # Safety
    /// As for [`Self::widen_line`], with a stride of 1.
    #[inline(always)]
    unsafe fn widen_dense(first: *const Self, wide: &mut [Self::Acc]) {
        for (at, wide) in wide.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *wide = unsafe { first.add(at).read_unaligned() }.widen();
        }
    }

    /// Calls `store` with the results in order, some at a time, and the position of the first.
    #[inline(always)]
    fn narrow_all(wide: &[Self::Acc], mut store: impl FnMut(usize, &[Self])) {
        for (at, &wide) in wide.iter().enumerate() {
            store(at, &[Self::narrow(wide)]);
        }
    }
}

macro_rules! own_width {
    ($($type:ty),* => $drifts:expr, |$a:ident, $b:ident| $plus:expr, $over:expr, $ends:expr) => {$(
        impl Acc for $type {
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
            fn all_set_if(self, condition: bool) -> Self {
                match size_of::<Self>() {
                    4 => cast(cast::<_, u32>(self) | u32::from(condition).wrapping_neg()),
                    8 => cast(cast::<_, u64>(self) | u64::from(condition).wrapping_neg()),
                    _ => self,
                }
            }

            #[inline(always)]
            fn ends() -> [Self; 2] {
                $ends
            }
        }

        impl Summand for $type {
            type Acc = Self;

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
    type Acc = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        // `to_f32` would also make a NaN quiet, which the first addition does.
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn narrow(wide: f32) -> Self {
        Self::from_f32(wide)
    }
}

/// Each conversion first looks for the CPU's instruction, so a block must be one call.
impl Summand for f16 {
    type Acc = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        Self::widen_all([self])[0]
    }

    #[inline(always)]
    fn narrow(wide: f32) -> Self {
        Self::from_f32(wide)
    }

    #[inline(always)]
    unsafe fn widen_dense(first: *const Self, wide: &mut [f32]) {
        // SAFETY: the caller's promise.
        unsafe { Self::convert_at(first, wide.as_mut_ptr(), wide.len()) }
    }

    #[inline(always)]
    fn narrow_all(wide: &[f32], mut store: impl FnMut(usize, &[Self])) {
        let mut values = [Self::ZERO; 128];
        for (at, wide) in wide.chunks(values.len()).enumerate() {
            f32::convert(wide, &mut values[..wide.len()]);
            store(at * values.len(), &values[..wide.len()]);
        }
    }
}

pub(crate) trait Reduction {
    /// Whether `apply` rounds.
    const ROUNDS: bool;

    fn identity<W: Acc>() -> W;
    fn apply<W: Acc>(a: W, b: W) -> W;
}

pub(crate) struct Add;

impl Reduction for Add {
    const ROUNDS: bool = true;

    #[inline(always)]
    fn identity<W: Acc>() -> W {
        W::zeroed()
    }

    #[inline(always)]
    fn apply<W: Acc>(a: W, b: W) -> W {
        a.plus(b)
    }
}

/// The maximum, or else the minimum. A NaN wins.
pub(crate) struct Extreme<const MAX: bool>;

impl<const MAX: bool> Reduction for Extreme<MAX> {
    const ROUNDS: bool = false;

    #[inline(always)]
    fn identity<W: Acc>() -> W {
        W::ends()[usize::from(!MAX)]
    }

    #[inline(always)]
    #[allow(clippy::eq_op, reason = "it finds a NaN")]
    fn apply<W: Acc>(a: W, b: W) -> W {
        // In this form it is three instructions. A float whose bits are all set is a NaN.
        (if if MAX { b > a } else { b < a } { b } else { a }).all_set_if(b != b)
    }
}
