//! The functions of a formula. Those of f32 have no branches, so that a loop over them vectorises.
//!
//! They are written out because `pulp` and `macerator` have no such functions, and `wide` has no
//! `erf` and picks its instructions when it is compiled.

use core::f32::consts::{LN_2, LOG2_E};

use bytemuck::Pod;
use num_traits::Float;

use crate::formula::Op;

/// The numbers in which a formula is computed, and their functions. A NaN gives a NaN.
pub(crate) trait Functions {
    type Number: Float + Pod;

    fn exp(x: Self::Number) -> Self::Number;
    fn log(x: Self::Number) -> Self::Number;
    fn tanh(x: Self::Number) -> Self::Number;
    /// `e^-|x|`, in a scale that only the next two functions know. A long function runs as two
    /// loops, because a shorter loop keeps more elements in flight.
    fn decay(x: Self::Number) -> Self::Number;
    fn sigmoid(x: Self::Number, decay: Self::Number) -> Self::Number;
    fn silu(x: Self::Number, decay: Self::Number) -> Self::Number;
    /// `e^(-x²/2)`, likewise.
    fn bell(x: Self::Number) -> Self::Number;
    /// The value and the slope.
    fn gelu(x: Self::Number, bell: Self::Number) -> [Self::Number; 2];
    /// The value and the slope.
    fn gelu_tanh(x: Self::Number) -> [Self::Number; 2];
}

/// `max` and `min` would drop a NaN.
#[inline(always)]
fn at_least<T: PartialOrd>(x: T, least: T) -> T {
    if x < least { least } else { x }
}

#[inline(always)]
fn at_most<T: PartialOrd>(x: T, most: T) -> T {
    if x > most { most } else { x }
}

/// f32, with or without an instruction for a fused multiply-add.
pub(crate) struct Single<const FUSED: bool>;

/// Tiny results are computed this many powers of two too large, so that a subnormal result is
/// rounded once.
const LIFT: u32 = 64;
const DROP: f32 = 1.0 / (1u128 << LIFT) as f32;

impl<const FUSED: bool> Single<FUSED> {
    #[inline(always)]
    fn mul_add(a: f32, b: f32, c: f32) -> f32 {
        if FUSED { Float::mul_add(a, b, c) } else { a * b + c }
    }

    /// The coefficients start at the highest power.
    #[inline(always)]
    fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
        let mut total = coefficients[0];
        for &coefficient in &coefficients[1..] {
            total = Self::mul_add(total, x, coefficient);
        }
        total
    }

    /// `[2^(n + lift), q]`, where `e^(x + low)` is `2^n (1 + q)`. The power must be a normal f32.
    #[inline(always)]
    fn reduced(x: f32, low: Option<f32>, lift: f32) -> [f32; 2] {
        // ln 2 in two parts. The first is so short that its product with `n` is exact.
        const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
        // Minimax for (e^r - 1 - r) / r² where |r| < 0.347; e^r - 1 is then off by 1.4e-8 of itself.
        const REST: [f32; 5] =
            [0.001_388_250_7, 0.008_366_596, 0.041_667_2, 0.166_665_43, 0.499_999_97];
        // Adding it rounds to a whole number, and leaves the power's exponent in the lowest bits.
        let rounder = (3 << 22) as f32 + 127.0 + lift;
        let rounded = Self::mul_add(x, LOG2_E, rounder);
        let n = rounded - rounder;
        let r = Self::mul_add(n, -LN_2_PARTS[1], Self::mul_add(n, -LN_2_PARTS[0], x));
        let r = if let Some(low) = low { r + low } else { r };
        [
            f32::from_bits(rounded.to_bits() << 23),
            Self::mul_add(r * r, Self::polynomial(r, REST), r),
        ]
    }

    /// `e^(x + low) / DROP`, for `x` from -130 to 0.
    #[inline(always)]
    fn lifted_exp(x: f32, low: Option<f32>) -> f32 {
        let [power, q] = Self::reduced(x, low, LIFT as f32);
        Self::mul_add(power, q, power)
    }
}

impl<const FUSED: bool> Functions for Single<FUSED> {
    type Number = f32;

    #[inline(always)]
    fn exp(x: f32) -> f32 {
        let (lift, back) = if x < 0.0 { (LIFT as f32, DROP) } else { (-(LIFT as f32), 1.0 / DROP) };
        let [power, q] = Self::reduced(at_most(at_least(x, -120.0), 120.0), None, lift);
        Self::mul_add(power, q, power) * back
    }

    #[inline(always)]
    fn log(x: f32) -> f32 {
        const ROOT_HALF: i32 = core::f32::consts::FRAC_1_SQRT_2.to_bits() as i32;
        let (normal, lift) = if x < f32::MIN_POSITIVE { (x / DROP, LIFT as f32) } else { (x, 0.0) };
        // x is 2^n m, with m between √½ and √2, and ln m is 2 atanh s.
        let n = (normal.to_bits() as i32).wrapping_sub(ROOT_HALF) >> 23;
        let f = f32::from_bits(normal.to_bits().wrapping_sub((n << 23) as u32)) - 1.0;
        let s = f / (2.0 + f);
        let series = s * s * Self::polynomial(s * s, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0]);
        let found = Self::mul_add(n as f32 - lift, LN_2, Self::mul_add(s, series - f, f));
        let other = if x == 0.0 { f32::NEG_INFINITY } else { if x < 0.0 { f32::NAN } else { x } };
        if (x > 0.0) & (x < f32::INFINITY) { found } else { other }
    }

    #[inline(always)]
    fn tanh(x: f32) -> f32 {
        let [power, q] = Self::reduced(2.0 * at_most(x.abs(), 10.0), None, 0.0);
        let less_one = Self::mul_add(power, q, power - 1.0);
        (less_one / (less_one + 2.0)).copysign(x)
    }

    #[inline(always)]
    fn decay(x: f32) -> f32 {
        Self::lifted_exp(at_least(-x.abs(), -120.0), None)
    }

    #[inline(always)]
    fn sigmoid(x: f32, lifted: f32) -> f32 {
        let small = lifted * DROP;
        (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
    }

    #[inline(always)]
    fn silu(x: f32, lifted: f32) -> f32 {
        (if x < 0.0 { at_least(x, -120.0) * lifted * DROP } else { x })
            / Self::mul_add(lifted, DROP, 1.0)
    }

    #[inline(always)]
    fn bell(x: f32) -> f32 {
        let t = at_most(x.abs(), 15.0);
        // The exponential magnifies the rounding of its argument, so that is carried too.
        let (half, exponent) = (-0.5 * t, -0.5 * t * t);
        let low = match FUSED {
            true => Self::mul_add(half, t, -exponent),
            false => (f64::from(half) * f64::from(t) - f64::from(exponent)) as f32,
        };
        Self::lifted_exp(exponent, Some(low))
    }

    #[inline(always)]
    fn gelu(x: f32, lifted: f32) -> [f32; 2] {
        // Minimax for Φ(-t) e^(t²/2) where t < 15, off by 1.3e-8 of itself.
        const ABOVE: [f32; 5] = [0.004_121_992_3, 0.040_687_2, 0.183_418_2, 0.438_577_9, 0.5];
        const BELOW: [f32; 6] =
            [0.010_332_189, 0.101_993_92, 0.469_946_92, 1.203_321_3, 1.675_040_6, 1.0];
        let t = at_most(x.abs(), 15.0);
        let ratio = Self::polynomial(t, ABOVE) / Self::polynomial(t, BELOW);
        let slope = lifted * Self::mul_add(t, -Op::NORMAL_PEAK as f32, ratio) * DROP;
        mirrored(x, t, lifted * ratio, slope)
    }

    #[inline(always)]
    fn gelu_tanh(x: f32) -> [f32; 2] {
        let ([a, b], t) = (Op::GELU_CUBIC, at_most(x.abs(), 11.0));
        let wide = f64::from(t);
        let exact = wide * (-a - b * wide * wide);
        let exponent = exact as f32;
        let lifted = Self::lifted_exp(exponent, Some((exact - f64::from(exponent)) as f32));
        let total = Self::mul_add(lifted, DROP, 1.0);
        let (tail, growth) = (lifted / total, t * Self::mul_add(t * t, (3.0 * b) as f32, a as f32));
        mirrored(x, t, tail, tail * (1.0 - growth / total) * DROP)
    }
}

/// The value and the slope of `x w(x)`, where `w(x) + w(-x)` is 1. `t` is `|x|`, or less where
/// `w(-t)` is as good as 0. `tail` is `w(-t) / DROP`, and `slope` is that at `-t`.
#[inline(always)]
fn mirrored(x: f32, t: f32, tail: f32, slope: f32) -> [f32; 2] {
    let loss = t * tail * DROP;
    [(if x < 0.0 { -0.0 } else { x }) - loss, if x < 0.0 { slope } else { 1.0 - slope }]
}

/// f64, by the system's functions.
pub(crate) struct Double;

impl Functions for Double {
    type Number = f64;

    fn exp(x: f64) -> f64 {
        Float::exp(x)
    }

    fn log(x: f64) -> f64 {
        Float::ln(x)
    }

    fn tanh(x: f64) -> f64 {
        Float::tanh(x)
    }

    fn decay(x: f64) -> f64 {
        Self::exp(-x.abs())
    }

    fn sigmoid(x: f64, decay: f64) -> f64 {
        (if x < 0.0 { decay } else { 1.0 }) / (1.0 + decay)
    }

    fn silu(x: f64, decay: f64) -> f64 {
        at_least(x, f64::MIN) * Self::sigmoid(x, decay)
    }

    fn bell(x: f64) -> f64 {
        Self::exp(-0.5 * x * x)
    }

    #[inline]
    fn gelu(x: f64, bell: f64) -> [f64; 2] {
        let tame = at_most(at_least(x, -40.0), 40.0);
        let weight = 0.5 * libm::erfc(-tame * core::f64::consts::FRAC_1_SQRT_2);
        [at_least(x, tame) * weight, weight + tame * Op::NORMAL_PEAK * bell]
    }

    #[inline]
    fn gelu_tanh(x: f64) -> [f64; 2] {
        let ([a, b], tame) = (Op::GELU_CUBIC, at_most(at_least(x, -40.0), 40.0));
        let cubic = tame * (a + b * tame * tame);
        let weight = Self::sigmoid(cubic, Self::decay(cubic));
        let growth = tame * (a + 3.0 * b * tame * tame);
        [at_least(x, tame) * weight, weight + growth * weight * (1.0 - weight)]
    }
}
