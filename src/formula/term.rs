//! Records the arithmetic that a closure does.

use alloc::collections::BTreeMap;
use core::ops::{Add, Div, Mul, Neg, Sub};

use spin::mutex::SpinMutex;

use super::{Op, Steps};
use crate::error::Cause;
use crate::limits::MAX_FORMULA_STEPS;

/// A value inside the formula of an [`Elementwise`](crate::Elementwise). It has `+`, `-`, `*` and
/// `/`, with terms or `f32` on either side, and negation.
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
        let problem = alloc::format!("it has more steps than the limit of {MAX_FORMULA_STEPS}");
        return Err(Cause::Formula { problem });
    }
    if let Some(output) = outputs.iter().position(|term| term.formula != recording.0) {
        return Err(Cause::ForeignTerm { output });
    }
    steps.outputs = outputs.map(|term| term.value).into();
    steps.check().map(|()| steps)
}

impl Term {
    /// What comes of terms that share no open formula. Formulas count from 1.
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
        impl $op for Term {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.with(Op::$op, other)
            }
        }

        impl $op<f32> for Term {
            type Output = Self;

            fn $method(self, number: f32) -> Self {
                self.with(Op::$op, self.step(Op::constant(number), &[]))
            }
        }

        impl $op<Term> for f32 {
            type Output = Term;

            fn $method(self, term: Term) -> Term {
                term.step(Op::constant(self), &[]).with(Op::$op, term)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);
