//! The functions of a formula in f32. They have no branches, so that a loop over them vectorises.
//!
//! They are written out because `pulp` and `macerator` have no such functions, and `wide` has no
//! `erf` and picks its instructions when it is compiled.

use core::f32::consts::{LN_2, LOG2_E};
use core::f64::consts as wide;

use num_traits::Float;

use super::functions::{Functions, at_least, at_most};
use crate::backend::flex::tiles::LANES;
use crate::formula::Op;

/// f32, with or without an instruction for a fused multiply-add.
pub(crate) struct Single<const FUSED: bool>;

/// Tiny results are computed this many powers of two too large, so that a subnormal result is
/// rounded once.
const LIFT: u32 = 64;
const DROP: f32 = 1.0 / (1u128 << LIFT) as f32;

/// `lifted * DROP`, for a number that is not negative. On Intel's CPUs, a product that is subnormal
/// takes a hundred cycles, so this works on the bits.
#[inline(always)]
fn dropped(lifted: f32) -> f32 {
    // Adding it rounds a smaller number just as a subnormal is rounded.
    const LEAST_NORMAL: f32 = f32::MIN_POSITIVE / DROP;
    let if_subnormal: i32 = (lifted + LEAST_NORMAL).to_bits().wrapping_sub(1 << 23) as i32;
    f32::from_bits((if_subnormal.max(lifted.to_bits() as i32) as u32).wrapping_sub(LIFT << 23))
}

/// Added to an f64, it rounds that to a whole number, which it leaves in the lowest bits.
const WIDE_ROUNDER: f64 = (3u64 << 51) as f64;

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

    #[inline(always)]
    fn wide_polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
        let mut total: f64 = coefficients[0];
        for &coefficient in &coefficients[1..] {
            total =
                if FUSED { Float::mul_add(total, x, coefficient) } else { total * x + coefficient };
        }
        total
    }

    /// `[n, f]`, where a positive and finite `x` is `2^n (1 + f)`, with `1 + f` between √½ and √2.
    #[inline(always)]
    fn split(x: f32) -> [f32; 2] {
        const ROOT_HALF: i32 = core::f32::consts::FRAC_1_SQRT_2.to_bits() as i32;
        let (normal, lift) = if x < f32::MIN_POSITIVE { (x / DROP, LIFT as f32) } else { (x, 0.0) };
        let n = (normal.to_bits() as i32).wrapping_sub(ROOT_HALF) >> 23;
        [n as f32 - lift, f32::from_bits(normal.to_bits().wrapping_sub((n << 23) as u32)) - 1.0]
    }

    /// `Φ(-t) e^(t²/2)`, for `t` from 0 to 15. It is a minimax ratio, off by 1.3e-8 of itself.
    #[inline(always)]
    fn normal_tail(t: f32) -> f32 {
        const ABOVE: [f32; 5] = [0.004_121_992_3, 0.040_687_2, 0.183_418_2, 0.438_577_9, 0.5];
        const BELOW: [f32; 6] =
            [0.010_332_189, 0.101_993_92, 0.469_946_92, 1.203_321_3, 1.675_040_6, 1.0];
        Self::polynomial(t, ABOVE) / Self::polynomial(t, BELOW)
    }

    /// The value and the slope of `x w(x)`, where `w(x) + w(-x)` is 1. `t` is `|x|`, or less where
    /// `w(-t)` is as good as 0. `tail` is `w(-t) / DROP`, and `slope` is the slope at `-t`, likewise.
    #[inline(always)]
    fn mirrored(x: f32, t: f32, tail: f32, slope: f32) -> [f32; 2] {
        let slope: f32 = if x < 0.0 {
            dropped(slope.abs()).copysign(slope)
        } else {
            Self::mul_add(slope, -DROP, 1.0)
        };
        [(if x < 0.0 { -0.0 } else { x }) - dropped(t * tail), slope]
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
        let lift: f32 = if x < 0.0 { LIFT as f32 } else { -(LIFT as f32) };
        let [power, q] = Self::reduced(at_most(at_least(x, -120.0), 120.0), None, lift);
        let scaled: f32 = Self::mul_add(power, q, power);
        if x < 0.0 { dropped(scaled) } else { scaled / DROP }
    }

    #[inline(always)]
    fn log(x: f32) -> f32 {
        // ln(1 + f) is 2 atanh s.
        let [n, f] = Self::split(x);
        let s = f / (2.0 + f);
        let series = s * s * Self::polynomial(s * s, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0]);
        let found = Self::mul_add(n, LN_2, Self::mul_add(s, series - f, f));
        let other = if x == 0.0 { f32::NEG_INFINITY } else { if x < 0.0 { f32::NAN } else { x } };
        if (x > 0.0) & (x < f32::INFINITY) { found } else { other }
    }

    #[inline(always)]
    fn log1p(x: f32) -> f32 {
        let sum: f32 = 1.0 + x;
        // What the sum has rounded off, times the logarithm's slope.
        let lost: f32 = (x - (sum - 1.0)) / sum;
        Self::log(sum) + if (sum > 0.0) & (sum < f32::INFINITY) { lost } else { 0.0 }
    }

    /// The exponential magnifies the error of the logarithm, so both are in f64.
    #[inline(always)]
    fn powf(x: f32, exponent: f32) -> f32 {
        const ATANH: [f64; 7] =
            [2.0 / 13.0, 2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0];
        const EXP: [f64; 9] = [
            1.0 / 40320.0,
            1.0 / 5040.0,
            1.0 / 720.0,
            1.0 / 120.0,
            1.0 / 24.0,
            1.0 / 6.0,
            0.5,
            1.0,
            1.0,
        ];
        let size: f32 = x.abs();
        let [n, f] = Self::split(size);
        let n: f32 = if size == 0.0 {
            f32::NEG_INFINITY
        } else {
            if size < f32::INFINITY { n } else { size }
        };
        let s: f64 = f64::from(f) / (2.0 + f64::from(f));
        let log2: f64 = f64::from(n) + s * wide::LOG2_E * Self::wide_polynomial(s * s, ATANH);
        let power: f64 = at_most(at_least(log2 * f64::from(exponent), -200.0), 200.0);
        let rounded: f64 = power + (WIDE_ROUNDER + 1023.0);
        let fraction: f64 = (power - (rounded - (WIDE_ROUNDER + 1023.0))) * wide::LN_2;
        let magnitude =
            (Self::wide_polynomial(fraction, EXP) * f64::from_bits(rounded.to_bits() << 52)) as f32;
        let is_whole: bool = Float::trunc(exponent) == exponent;
        let is_odd: bool = is_whole & (Float::trunc(0.5 * exponent) != 0.5 * exponent);
        let magnitude: f32 = if (exponent == 0.0) | ((size == 1.0) & ((x > 0.0) | is_whole)) {
            1.0
        } else {
            magnitude
        };
        let signed: f32 = if is_odd { magnitude.copysign(x) } else { magnitude };
        if (x < 0.0) & (x > f32::NEG_INFINITY) & !is_whole { f32::NAN } else { signed }
    }

    #[inline(always)]
    fn sines(x: [f32; LANES], is_cosine: bool) -> [f32; LANES] {
        /// Above this, two parts of π are too few.
        const LIMIT: f32 = (1 << 22) as f32;
        // The first part is so short that its product with the number of half turns is exact.
        const PI_HIGH: f64 = f64::from_bits(wide::PI.to_bits() >> 28 << 28);
        const PI_LOW: f64 = wide::PI - PI_HIGH + 1.224_646_799_147_353_2e-16;
        const TAYLOR: [f32; 6] = [
            1.0 / 6_227_020_800.0,
            -1.0 / 39_916_800.0,
            1.0 / 362_880.0,
            -1.0 / 5040.0,
            1.0 / 120.0,
            -1.0 / 6.0,
        ];
        let (shift, mut sines, mut has_huge): (f64, [f32; LANES], bool) =
            (if is_cosine { 0.5 } else { 0.0 }, x, false);
        for lane in 0..LANES {
            let angle = f64::from(x[lane]);
            let rounded: f64 = angle * wide::FRAC_1_PI + shift + WIDE_ROUNDER;
            let half_turns: f64 = rounded - WIDE_ROUNDER - shift;
            let r = (angle - half_turns * PI_HIGH - half_turns * PI_LOW) as f32;
            let sine: f32 = Self::mul_add(r * r * r, Self::polynomial(r * r, TAYLOR), r);
            let sine: f32 = at_most(at_least(sine, -1.0), 1.0);
            sines[lane] = f32::from_bits(sine.to_bits() ^ (rounded.to_bits() as u32) << 31);
            has_huge |= x[lane].abs() > LIMIT;
        }
        #[cold]
        #[inline(never)]
        fn with_huge(
            x: [f32; LANES],
            sines: [f32; LANES],
            function: fn(f32) -> f32,
        ) -> [f32; LANES] {
            core::array::from_fn(|lane| {
                if x[lane].abs() > LIMIT { function(x[lane]) } else { sines[lane] }
            })
        }
        if has_huge {
            with_huge(x, sines, if is_cosine { libm::cosf } else { libm::sinf })
        } else {
            sines
        }
    }

    #[inline(always)]
    fn erf(x: f32) -> f32 {
        const TAYLOR: [f32; 10] = [
            -1.0 / 6_894_720.0,
            1.0 / 685_440.0,
            -1.0 / 75_600.0,
            1.0 / 9360.0,
            -1.0 / 1320.0,
            1.0 / 216.0,
            -1.0 / 42.0,
            0.1,
            -1.0 / 3.0,
            1.0,
        ];
        let size: f32 = at_most(x.abs(), 5.0);
        let near_zero: f32 =
            size * core::f32::consts::FRAC_2_SQRT_PI * Self::polynomial(size * size, TAYLOR);
        let tail: f32 = Self::lifted_exp(-size * size, None)
            * Self::normal_tail(size * core::f32::consts::SQRT_2);
        (if size < 0.9 { near_zero } else { Self::mul_add(tail, -2.0 * DROP, 1.0) }).copysign(x)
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
        let quotient: f32 = (if x < 0.0 { lifted } else { 1.0 }) / Self::mul_add(lifted, DROP, 1.0);
        if x < 0.0 { dropped(quotient) } else { quotient }
    }

    #[inline(always)]
    fn softplus(x: f32, lifted: f32) -> f32 {
        // ln(1 + d) is 2 atanh s, where s is d / (2 + d), which is at most 1/3.
        const ATANH: [f32; 7] =
            [2.0 / 15.0, 2.0 / 13.0, 2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0];
        let lifted_s: f32 = lifted / Self::mul_add(lifted, DROP, 2.0);
        // Below this the series is its first term, and its square would be subnormal.
        let s: f32 = at_least(lifted_s, 1e-6 / DROP) * DROP;
        at_least(x, 0.0)
            + dropped(lifted_s * Self::mul_add(s * s, Self::polynomial(s * s, ATANH), 2.0))
    }

    #[inline(always)]
    fn silu(x: f32, lifted: f32) -> f32 {
        let quotient: f32 = (if x < 0.0 { at_most(x.abs(), 120.0) * lifted } else { x })
            / Self::mul_add(lifted, DROP, 1.0);
        if x < 0.0 { -dropped(quotient) } else { quotient }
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
        let t: f32 = at_most(x.abs(), 15.0);
        let ratio: f32 = Self::normal_tail(t);
        Self::mirrored(
            x,
            t,
            lifted * ratio,
            lifted * Self::mul_add(t, -Op::NORMAL_PEAK as f32, ratio),
        )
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
        Self::mirrored(x, t, tail, tail * (1.0 - growth / total))
    }
}
