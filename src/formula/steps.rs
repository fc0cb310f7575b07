//! A formula as a list of operations, which is also its saved form.

use alloc::{format, vec, vec::Vec};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::error::Cause;
use crate::limits::{MAX_FORMULA_STEPS, MAX_FORMULA_TENSORS, check_limit};
use crate::number::Number;

/// What a step computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Op {
    Constant(Number),
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Exp,
    Log,
    Sqrt,
    Tanh,
    Sigmoid,
    Silu,
    Gelu,
    GeluTanh,
    Relu,
    // Only gradients have the rest.
    #[serde(skip)]
    GeluSlope,
    #[serde(skip)]
    GeluTanhSlope,
    /// The second value, or 0 where the first is 0 or less.
    #[serde(skip)]
    IfPositive,
}

impl Op {
    /// `gelu_tanh(x)` is `x * sigmoid(a x + b x³)`, with these `a` and `b`.
    pub const GELU_CUBIC: [f64; 2] = [1.595_769_121_605_730_8, 1.595_769_121_605_730_8 * 0.044_715];
    /// The normal density at 0.
    pub const NORMAL_PEAK: f64 = 0.398_942_280_401_432_7;

    pub fn constant(value: f64) -> Self {
        Self::Constant(Number(value))
    }

    /// Whether it needs more than the four operations, a root and comparisons.
    pub fn is_transcendental(self) -> bool {
        self.arity() == 1 && !matches!(self, Self::Neg | Self::Sqrt | Self::Relu)
    }

    /// The values that it reads.
    pub fn arity(self) -> usize {
        match self {
            Self::Constant(_) => 0,
            Self::Add | Self::Sub | Self::Mul | Self::Div | Self::IfPositive => 2,
            _ => 1,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    pub op: Op,
    #[serde(default, skip_serializing_if = "SmallVec::is_empty")]
    pub of: SmallVec<[usize; 2]>,
}

/// Values are numbered from 0: the inputs, then each step's result.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Steps {
    pub inputs: usize,
    pub list: Vec<Step>,
    pub outputs: Vec<usize>,
}

impl Steps {
    pub fn values(&self) -> usize {
        self.inputs + self.list.len()
    }

    /// Each step, with the number of its result.
    pub fn numbered(&self) -> impl DoubleEndedIterator<Item = (usize, &Step)> {
        (self.inputs..self.values()).zip(&self.list)
    }

    /// The number of this result. A step that is there already is not added again.
    pub fn push(&mut self, op: Op, of: &[usize]) -> usize {
        let known = self.list.iter().position(|step| step.op == op && *step.of == *of);
        self.inputs
            + known.unwrap_or_else(|| {
                self.list.push(Step { op, of: of.into() });
                self.list.len() - 1
            })
    }

    pub fn check(&self) -> Result<(), Cause> {
        for (what, count) in
            [("number of inputs", self.inputs), ("number of outputs", self.outputs.len())]
        {
            if count == 0 {
                return Err(Cause::Zero { what });
            }
        }
        check_limit("the number of inputs", self.inputs, MAX_FORMULA_TENSORS)?;
        check_limit("the number of outputs", self.outputs.len(), MAX_FORMULA_TENSORS)?;
        check_limit("the number of steps", self.list.len(), MAX_FORMULA_STEPS)?;
        let refuse = |problem| Err(Cause::Formula { problem });
        for (value, Step { op, of }) in self.numbered() {
            let (step, arity) = (value - self.inputs, op.arity());
            if of.len() != arity {
                return refuse(format!("step {step} names {} values, but takes {arity}", of.len()));
            }
            if let Some(late) = of.iter().find(|&&operand| operand >= value) {
                let last = value - 1;
                return refuse(format!(
                    "step {step} reads value {late}, but only values 0 to {last} come before it"
                ));
            }
        }
        match self.outputs.iter().find(|&&value| value >= self.values()) {
            Some(value) => refuse(format!(
                "an output is value {value}, but the inputs and steps end at value {}",
                self.values() - 1
            )),
            None => Ok(()),
        }
    }

    /// For each value, how many outputs, and steps that lead to one, read it.
    pub fn read_counts(&self) -> Vec<usize> {
        let mut reads = vec![0; self.values()];
        self.outputs.iter().for_each(|&value| reads[value] += 1);
        for (value, step) in self.numbered().rev() {
            if reads[value] > 0 {
                step.of.iter().for_each(|&value| reads[value] += 1);
            }
        }
        reads
    }

    pub fn without_unused(self) -> Self {
        let (reads, mut list) = (self.read_counts(), Vec::new());
        let mut renumbered: Vec<usize> = (0..self.values()).collect();
        for (value, Step { op, of }) in self.numbered().filter(|&(value, _)| reads[value] > 0) {
            renumbered[value] = self.inputs + list.len();
            list.push(Step { op: *op, of: of.iter().map(|&value| renumbered[value]).collect() });
        }
        let outputs = self.outputs.iter().map(|&value| renumbered[value]).collect();
        Self { inputs: self.inputs, list, outputs }
    }
}
