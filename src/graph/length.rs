//! The lengths on which a user's shape rule computes.

use std::{fmt, ops};

use super::symbol::Expr;
use crate::plan::Len;

/// An axis' length in a rule for
/// [`Operator::with_symbolic_shapes`](super::Operator::with_symbolic_shapes): a number, or a
/// formula in the dynamic axes. It has `+`, `*`, a `-` that stops at 0, and a `/` by a number that
/// rounds down.
///
/// ```
/// use burn_shape_layers::graph::Length;
///
/// assert_eq!(((Length::from(7) + 2) / 2).known(), Some(4));
/// ```
#[derive(Clone, Debug)]
pub struct Length(pub(super) Expr);

impl Length {
    /// A length that is known only when the graph runs.
    pub fn unknown() -> Self {
        Self(Expr::Unknown)
    }

    /// The number, if it depends on no dynamic axis.
    pub fn known(&self) -> Option<usize> {
        self.0.known()
    }

    /// The smaller of two lengths.
    pub fn min(&self, other: impl Into<Self>) -> Self {
        Self(self.0.at_most(&other.into().0))
    }

    /// The larger of two lengths.
    pub fn max(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self - &other + other
    }

    /// The quotient, rounded up.
    ///
    /// # Panics
    /// If `divisor` is 0.
    pub fn div_ceil(&self, divisor: usize) -> Self {
        (self + divisor.saturating_sub(1)) / divisor
    }
}

impl From<usize> for Length {
    fn from(len: usize) -> Self {
        Self(len.into())
    }
}

impl From<&Self> for Length {
    fn from(len: &Self) -> Self {
        len.clone()
    }
}

macro_rules! operators {
    (@one $length:ty, $operator:ident $method:ident $on_len:ident) => {
        impl<T: Into<Length>> ops::$operator<T> for $length {
            type Output = Length;

            fn $method(self, other: T) -> Length {
                Length(self.0.$on_len(&other.into().0))
            }
        }
    };
    ($($length:ty),*) => {$(
        operators!(@one $length, Add add plus);
        operators!(@one $length, Sub sub minus);
        operators!(@one $length, Mul mul times);

        impl ops::Div<usize> for $length {
            type Output = Length;

            fn div(self, divisor: usize) -> Length {
                assert!(divisor > 0, "a length cannot be divided by 0");
                Length(self.0.over(divisor))
            }
        }
    )*};
}

operators!(Length, &Length);

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
