//! The operations that a formula is made of.

use serde::{Deserialize, Serialize};

use crate::number::Number;

/// What a step computes. It is saved under the name of its method on [`Term`](super::Term).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Op {
    Constant(Number),
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Abs,
    Square,
    Recip,
    Sqrt,
    Exp,
    Log,
    Log1p,
    Powf,
    Sin,
    Cos,
    Erf,
    Tanh,
    Sigmoid,
    Softplus,
    Silu,
    Gelu,
    GeluTanh,
    Relu,
    Min,
    Max,
    Clamp,
    Greater,
    GreaterEqual,
    Lower,
    LowerEqual,
    Equal,
    Select,
    Detach,
    RowSum,
    RowMean,
    RowMax,
    /// With its probability. It passes its value on; training runs another formula, which has a mask.
    Dropout(Number),
    // The rest are never saved, as only derived formulas have them.
    #[serde(skip)]
    GeluSlope,
    #[serde(skip)]
    GeluTanhSlope,
    /// The second value, or 0 where the first is 0 or less.
    #[serde(skip)]
    IfPositive,
    /// The first value. Its gradient passes only where the second is not 0.
    #[serde(skip)]
    GradientIf,
    /// The number of elements in a row.
    #[serde(skip)]
    RowLength,
    /// A value that is one number for each row, repeated along that row.
    #[serde(skip)]
    #[cfg_attr(not(feature = "flex"), expect(dead_code, reason = "only the CPU has it"))]
    Broadcast,
    /// The sum of two values' products over each row.
    #[serde(skip)]
    #[cfg_attr(not(feature = "flex"), expect(dead_code, reason = "only the CPU has it"))]
    RowDot,
    /// The first operation on two values, and the second on that result and a third value.
    #[serde(skip)]
    #[cfg_attr(not(feature = "flex"), expect(dead_code, reason = "only the CPU has it"))]
    Pair(Arithmetic, Arithmetic),
    /// This operation on two values, times a third, plus a fourth.
    #[serde(skip)]
    #[cfg_attr(not(feature = "flex"), expect(dead_code, reason = "only the CPU has it"))]
    Affine(Arithmetic),
}

/// Half of an [`Op::Pair`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "flex"), expect(dead_code, reason = "only the CPU has pairs"))]
pub(crate) enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    SwappedSub,
    SwappedDiv,
}

#[cfg(feature = "flex")]
impl Arithmetic {
    pub fn of(op: Op) -> Option<Self> {
        match op {
            Op::Add => Some(Self::Add),
            Op::Sub => Some(Self::Sub),
            Op::Mul => Some(Self::Mul),
            Op::Div => Some(Self::Div),
            _ => None,
        }
    }

    /// What gives the same result from the operands in the other order.
    pub fn swapped(self) -> Self {
        match self {
            Self::Add | Self::Mul => self,
            Self::Sub => Self::SwappedSub,
            Self::Div => Self::SwappedDiv,
            Self::SwappedSub => Self::Sub,
            Self::SwappedDiv => Self::Div,
        }
    }
}

impl Op {
    /// `gelu_tanh(x)` is `x * sigmoid(a x + b x³)`, with these `a` and `b`.
    pub const GELU_CUBIC: [f64; 2] = [1.595_769_121_605_730_8, 1.595_769_121_605_730_8 * 0.044_715];
    /// The normal density at 0.
    pub const NORMAL_PEAK: f64 = 0.398_942_280_401_432_7;
    /// The most values that an operation reads.
    pub const MAX_ARITY: usize = 4;

    pub fn constant(value: f64) -> Self {
        Self::Constant(Number(value))
    }

    /// The number of values that it reads.
    pub fn arity(self) -> usize {
        use Op::*;
        match self {
            Constant(_) | RowLength => 0,
            Neg | Abs | Square | Recip | Sqrt | Exp | Log | Log1p | Sin | Cos | Erf => 1,
            Tanh | Sigmoid | Softplus | Silu | Gelu | GeluTanh | Relu => 1,
            Detach | RowSum | RowMean | RowMax | Dropout(_) => 1,
            GeluSlope | GeluTanhSlope | Broadcast => 1,
            Add | Sub | Mul | Div | Powf | Min | Max | IfPositive | GradientIf => 2,
            Greater | GreaterEqual | Lower | LowerEqual | Equal | RowDot => 2,
            Clamp | Select | Pair(..) => 3,
            Affine(_) => 4,
        }
    }

    /// Whether it needs more than the four operations, a root and comparisons.
    pub fn is_transcendental(self) -> bool {
        use Op::*;
        match self {
            Exp | Log | Log1p | Powf | Sin | Cos | Erf | Tanh | Sigmoid | Softplus => true,
            Silu | Gelu | GeluTanh | GeluSlope | GeluTanhSlope => true,
            Constant(_) | Add | Sub | Mul | Div | Neg | Abs | Square | Recip | Sqrt | Relu => false,
            Min | Max | Clamp | Greater | GreaterEqual | Lower | LowerEqual | Equal => false,
            Select | Detach | RowSum | RowMean | RowMax | Dropout(_) => false,
            IfPositive | GradientIf | RowLength | Broadcast | RowDot | Pair(..) | Affine(_) => {
                false
            }
        }
    }

    pub fn is_comparison(self) -> bool {
        use Op::*;
        matches!(self, Greater | GreaterEqual | Lower | LowerEqual | Equal)
    }

    pub fn is_reduction(self) -> bool {
        matches!(self, Self::RowSum | Self::RowMean | Self::RowMax | Self::RowDot)
    }

    /// Whether the operand on this `side` gets a gradient.
    pub fn has_gradient(self, side: usize) -> bool {
        let is_condition: bool = matches!((self, side), (Self::Select, 0) | (Self::GradientIf, 1));
        !is_condition && !self.is_comparison() && self != Self::Detach
    }

    /// Whether its result is the first value that it reads.
    pub fn is_identity(self) -> bool {
        matches!(self, Self::Detach | Self::Dropout(_) | Self::GradientIf)
    }
}
