//! The values in a formula's closure, with their operators and functions.

use alloc::format;
use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::Op;
use crate::number::Number;

/// A value inside the formula of an [`Elementwise`](crate::Elementwise). It has negation, and `+`,
/// `-`, `*` and `/` with a term or a number on either side. `+=` and its kin work too.
///
/// A number on the right is an `f32` or an `f64`, and keeps all its digits. A number on the left is
/// an `f32`, because Rust could not infer the type of `(1.0 + x).log()` if it might be either. If
/// that `f32` has at most six digits, it stands for those digits, so `0.1 * x` equals `x * 0.1` in f64.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let length = Elementwise::new(|[x, y]: [Term; 2]| [(x * x + y * y).sqrt()]);
/// let [found] = length.forward([Tensor::<1>::from([3.0, 5.0]), Tensor::from([4.0, 12.0])]);
/// found.into_data().assert_eq(&[5.0, 13.0].into(), false);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Term {
    pub(super) formula: u64,
    pub(super) value: usize,
}

/// What a formula can combine with a [`Term`]: another term, an `f32`, an `f64` or an `i32`.
pub trait IntoTerm: sealed::TermOrNumber {}

impl<T: sealed::TermOrNumber> IntoTerm for T {}

mod sealed {
    pub trait TermOrNumber {
        /// A number becomes a constant in the formula that `other` belongs to.
        fn in_formula_of(self, other: super::Term) -> super::Term;
    }
}
use sealed::TermOrNumber;

impl TermOrNumber for Term {
    fn in_formula_of(self, _: Term) -> Term {
        self
    }
}

impl TermOrNumber for f64 {
    fn in_formula_of(self, other: Term) -> Term {
        other.step(Op::constant(self), &[])
    }
}

impl TermOrNumber for f32 {
    fn in_formula_of(self, other: Term) -> Term {
        f64::from(self).in_formula_of(other)
    }
}

impl TermOrNumber for i32 {
    fn in_formula_of(self, other: Term) -> Term {
        f64::from(self).in_formula_of(other)
    }
}

/// The decimal that was typed for an `f32` literal. Any decimal of six digits survives the trip
/// through an `f32`. Where no such decimal fits, this is the `f32`'s own value.
fn as_typed(number: f32) -> f64 {
    let decimal: Option<f64> = format!("{number:.5e}").parse().ok();
    decimal.filter(|&decimal| decimal as f32 == number).unwrap_or(number.into())
}

impl Term {
    /// `|x|`. Its gradient at 0 is 0.
    pub fn abs(self) -> Self {
        self.with(Op::Abs, &[])
    }

    /// `x * x`.
    pub fn square(self) -> Self {
        self.with(Op::Square, &[])
    }

    /// `1 / x`.
    pub fn recip(self) -> Self {
        self.with(Op::Recip, &[])
    }

    /// The square root.
    pub fn sqrt(self) -> Self {
        self.with(Op::Sqrt, &[])
    }

    /// `e` to this power.
    pub fn exp(self) -> Self {
        self.with(Op::Exp, &[])
    }

    /// The natural logarithm.
    pub fn log(self) -> Self {
        self.with(Op::Log, &[])
    }

    /// `log(1 + x)`, which stays accurate for a tiny `x`.
    pub fn log1p(self) -> Self {
        self.with(Op::Log1p, &[])
    }

    /// `x` to this power. A negative `x` needs a whole exponent. For a square, [`Self::square`] is faster.
    pub fn powf(self, exponent: impl IntoTerm) -> Self {
        self.with(Op::Powf, &[exponent.in_formula_of(self)])
    }

    /// The sine of an angle in radians.
    pub fn sin(self) -> Self {
        self.with(Op::Sin, &[])
    }

    /// The cosine of an angle in radians.
    pub fn cos(self) -> Self {
        self.with(Op::Cos, &[])
    }

    /// The error function.
    pub fn erf(self) -> Self {
        self.with(Op::Erf, &[])
    }

    /// The hyperbolic tangent.
    pub fn tanh(self) -> Self {
        self.with(Op::Tanh, &[])
    }

    /// `1 / (1 + exp(-x))`.
    pub fn sigmoid(self) -> Self {
        self.with(Op::Sigmoid, &[])
    }

    /// `log(1 + exp(x))`, without overflow.
    pub fn softplus(self) -> Self {
        self.with(Op::Softplus, &[])
    }

    /// `x * sigmoid(x)`.
    pub fn silu(self) -> Self {
        self.with(Op::Silu, &[])
    }

    /// The exact GELU, `x * (1 + erf(x / √2)) / 2`.
    pub fn gelu(self) -> Self {
        self.with(Op::Gelu, &[])
    }

    /// GELU by way of `tanh`, as Burn's `gelu_approximate`.
    pub fn gelu_tanh(self) -> Self {
        self.with(Op::GeluTanh, &[])
    }

    /// `x`, or 0 where it is negative. A NaN passes.
    pub fn relu(self) -> Self {
        self.with(Op::Relu, &[])
    }

    /// The lesser of the two. A NaN wins, and equal values share the gradient.
    pub fn min(self, other: impl IntoTerm) -> Self {
        self.with(Op::Min, &[other.in_formula_of(self)])
    }

    /// The greater of the two. A NaN wins, and equal values share the gradient.
    pub fn max(self, other: impl IntoTerm) -> Self {
        self.with(Op::Max, &[other.in_formula_of(self)])
    }

    /// `x.max(low).min(high)`, except that `x` gets the whole gradient where it equals a limit.
    pub fn clamp(self, low: impl IntoTerm, high: impl IntoTerm) -> Self {
        self.with(Op::Clamp, &[low.in_formula_of(self), high.in_formula_of(self)])
    }

    /// 1 where `x > other`, and 0 elsewhere. No comparison has a gradient.
    pub fn greater(self, other: impl IntoTerm) -> Self {
        self.with(Op::Greater, &[other.in_formula_of(self)])
    }

    /// 1 where `x >= other`, and 0 elsewhere.
    pub fn greater_equal(self, other: impl IntoTerm) -> Self {
        self.with(Op::GreaterEqual, &[other.in_formula_of(self)])
    }

    /// 1 where `x < other`, and 0 elsewhere.
    pub fn lower(self, other: impl IntoTerm) -> Self {
        self.with(Op::Lower, &[other.in_formula_of(self)])
    }

    /// 1 where `x <= other`, and 0 elsewhere.
    pub fn lower_equal(self, other: impl IntoTerm) -> Self {
        self.with(Op::LowerEqual, &[other.in_formula_of(self)])
    }

    /// 1 where `x == other`, and 0 elsewhere.
    pub fn equal(self, other: impl IntoTerm) -> Self {
        self.with(Op::Equal, &[other.in_formula_of(self)])
    }

    /// `then` where this condition is not 0, and `otherwise` where it is. The other branch reaches
    /// neither the value nor the gradient, even if it is NaN or infinite.
    #[doc(alias("where", "masked_fill"))]
    pub fn select(self, then: impl IntoTerm, otherwise: impl IntoTerm) -> Self {
        self.with(Op::Select, &[then.in_formula_of(self), otherwise.in_formula_of(self)])
    }

    /// The same value, with no gradient.
    pub fn detach(self) -> Self {
        self.with(Op::Detach, &[])
    }

    /// The sum over the last axis, for each element of that row.
    pub fn row_sum(self) -> Self {
        self.with(Op::RowSum, &[])
    }

    /// The mean over the last axis, for each element of that row.
    pub fn row_mean(self) -> Self {
        self.with(Op::RowMean, &[])
    }

    /// The maximum over the last axis, for each element of that row. A NaN wins, and equal elements
    /// share the gradient.
    pub fn row_max(self) -> Self {
        self.with(Op::RowMax, &[])
    }

    /// On an autodiff device, sets each element to 0 with this probability, and divides the others by
    /// `1 - probability`. Each call draws a new mask, which follows `device.seed`. On any other device
    /// it does nothing.
    pub fn dropout(self, probability: impl Into<f64>) -> Self {
        let probability: f64 = probability.into();
        if probability == 0.0 { self } else { self.with(Op::Dropout(Number(probability)), &[]) }
    }
}

impl Neg for Term {
    type Output = Self;

    fn neg(self) -> Self {
        self.with(Op::Neg, &[])
    }
}

macro_rules! operators {
    ($($op:ident $method:ident $assign:ident $assign_method:ident),*) => {$(
        impl<T: IntoTerm> $assign<T> for Term {
            fn $assign_method(&mut self, other: T) {
                *self = self.$method(other);
            }
        }

        impl<T: IntoTerm> $op<T> for Term {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with(Op::$op, &[other.in_formula_of(self)])
            }
        }

        impl $op<Term> for f32 {
            type Output = Term;

            fn $method(self, term: Term) -> Term {
                as_typed(self).in_formula_of(term).with(Op::$op, &[term])
            }
        }
    )*};
}

operators!(
    Add add AddAssign add_assign,
    Sub sub SubAssign sub_assign,
    Mul mul MulAssign mul_assign,
    Div div DivAssign div_assign
);
