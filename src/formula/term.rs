//! Records the arithmetic that a closure does.

use alloc::{collections::BTreeMap, format};
use core::ops::{Add, Div, Mul, Neg, Sub};

use spin::mutex::SpinMutex;

use super::{Op, Steps};
use crate::error::Cause;
use crate::limits::MAX_FORMULA_STEPS;

/// A value inside the formula of an [`Elementwise`](crate::Elementwise). It has negation, and `+`,
/// `-`, `*` and `/` with a term or a number on either side.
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
    formula: u64,
    value: usize,
}

/// The formulas whose closures are running. A term is `Copy`, so it cannot own its formula.
struct Recordings {
    begun: u64,
    open: BTreeMap<u64, Steps>,
}

static RECORDINGS: SpinMutex<Recordings> =
    SpinMutex::new(Recordings { begun: 0, open: BTreeMap::new() });

/// Ends a recording, also if its closure panics.
struct Recording(u64);

impl Drop for Recording {
    fn drop(&mut self) {
        RECORDINGS.lock().open.remove(&self.0);
    }
}

/// Runs the closure once, and gives its checked steps.
pub(crate) fn record<const N: usize, const M: usize>(
    formula: impl FnOnce([Term; N]) -> [Term; M],
) -> Result<Steps, Cause> {
    let recording = {
        let recordings = &mut *RECORDINGS.lock();
        recordings.begun += 1;
        recordings.open.insert(recordings.begun, Steps { inputs: N, ..Steps::default() });
        Recording(recordings.begun)
    };
    let outputs = formula(core::array::from_fn(|value| Term { formula: recording.0, value }));
    let mut steps = RECORDINGS.lock().open.remove(&recording.0).expect("the recording is open");
    if steps.list.len() > MAX_FORMULA_STEPS {
        let problem = format!("it has more steps than the limit of {MAX_FORMULA_STEPS}");
        return Err(Cause::Formula { problem });
    }
    if let Some(output) = outputs.iter().position(|term| term.formula != recording.0) {
        return Err(Cause::ForeignTerm { output });
    }
    steps.outputs = outputs.map(|term| term.value).into();
    steps.check().map(|()| steps)
}

impl Term {
    /// The result of combining terms of different formulas, or of a finished one. Real formulas
    /// count from 1.
    const FOREIGN: Self = Self { formula: 0, value: 0 };

    /// A step in this term's formula. One step past the limit is enough to refuse it.
    fn step(self, op: Op, of: &[usize]) -> Self {
        match RECORDINGS.lock().open.get_mut(&self.formula) {
            Some(steps) if steps.list.len() > MAX_FORMULA_STEPS => self,
            Some(steps) => Self { value: steps.push(op, of), ..self },
            None => Self::FOREIGN,
        }
    }

    fn with(self, op: Op, other: Self) -> Self {
        match self.formula == other.formula {
            true => self.step(op, &[self.value, other.value]),
            false => Self::FOREIGN,
        }
    }
}

/// What a formula can combine with a [`Term`]: another term, an `f32` or an `f64`.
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

/// The decimal that was typed for an `f32` literal. Any decimal of six digits survives the trip
/// through an `f32`. Where no such decimal fits, this is the `f32`'s own value.
fn as_typed(number: f32) -> f64 {
    let decimal: Option<f64> = format!("{number:.5e}").parse().ok();
    decimal.filter(|&decimal| decimal as f32 == number).unwrap_or(number.into())
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident = $op:ident;)*) => {
        impl Term {$(
            $(#[$doc])*
            pub fn $name(self) -> Self {
                self.step(Op::$op, &[self.value])
            }
        )*}
    };
}

functions! {
    /// `e` to this power.
    exp = Exp;
    /// The natural logarithm.
    log = Log;
    /// The square root.
    sqrt = Sqrt;
    /// The hyperbolic tangent.
    tanh = Tanh;
    /// `1 / (1 + exp(-x))`.
    sigmoid = Sigmoid;
    /// `x * sigmoid(x)`.
    silu = Silu;
    /// The exact GELU, `x * (1 + erf(x / √2)) / 2`.
    gelu = Gelu;
    /// GELU by way of `tanh`, as Burn's `gelu_approximate`.
    gelu_tanh = GeluTanh;
    /// `x`, or 0 where it is negative. A NaN passes.
    relu = Relu;
}

impl Neg for Term {
    type Output = Self;

    fn neg(self) -> Self {
        self.step(Op::Neg, &[self.value])
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl<T: IntoTerm> $op<T> for Term {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with(Op::$op, other.in_formula_of(self))
            }
        }

        impl $op<Term> for f32 {
            type Output = Term;

            fn $method(self, term: Term) -> Term {
                as_typed(self).in_formula_of(term).with(Op::$op, term)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);
