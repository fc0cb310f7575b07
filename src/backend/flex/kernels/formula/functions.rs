//! The functions of a formula, and their definitions in f64.

use num_traits::Float;

use super::super::reduce::arithmetic::Acc;
use crate::backend::flex::tiles::LANES;
use crate::formula::Op;

/// The numbers in which a formula is computed, and their functions. A NaN gives a NaN.
pub(crate) trait Functions {
    type Number: Float + Acc;

    fn exp(x: Self::Number) -> Self::Number;
    fn log(x: Self::Number) -> Self::Number;
    fn log1p(x: Self::Number) -> Self::Number;
    fn powf(x: Self::Number, exponent: Self::Number) -> Self::Number;
    /// The sines of a vector, or else its cosines.
    fn sines(x: [Self::Number; LANES], is_cosine: bool) -> [Self::Number; LANES];
    fn erf(x: Self::Number) -> Self::Number;
    fn tanh(x: Self::Number) -> Self::Number;
    /// `e^-|x|`, in a scale that only the next three functions know.
    fn decay(x: Self::Number) -> Self::Number;
    fn sigmoid(x: Self::Number, decay: Self::Number) -> Self::Number;
    fn softplus(x: Self::Number, decay: Self::Number) -> Self::Number;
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
pub(super) fn at_least<T: PartialOrd>(x: T, least: T) -> T {
    if x < least { least } else { x }
}

#[inline(always)]
pub(super) fn at_most<T: PartialOrd>(x: T, most: T) -> T {
    if x > most { most } else { x }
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

    fn log1p(x: f64) -> f64 {
        Float::ln_1p(x)
    }

    fn powf(x: f64, exponent: f64) -> f64 {
        Float::powf(x, exponent)
    }

    fn sines(x: [f64; LANES], is_cosine: bool) -> [f64; LANES] {
        x.map(if is_cosine { Float::cos } else { Float::sin })
    }

    fn erf(x: f64) -> f64 {
        libm::erf(x)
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

    fn softplus(x: f64, decay: f64) -> f64 {
        at_least(x, 0.0) + Self::log1p(decay)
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
