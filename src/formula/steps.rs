//! A formula as a list of operations, which is also its saved form.

use alloc::{format, vec, vec::Vec};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Op;
use crate::error::Cause;
use crate::limits::{MAX_FORMULA_STEPS, MAX_FORMULA_TENSORS, check_limit};
use crate::number::Number;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    pub op: Op,
    #[serde(default, skip_serializing_if = "SmallVec::is_empty")]
    pub of: SmallVec<[usize; Op::MAX_ARITY]>,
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

    /// The step that gives this value, unless it is an input.
    pub fn step(&self, value: usize) -> Option<&Step> {
        self.list.get(value.checked_sub(self.inputs)?)
    }

    pub fn constant(&self, value: usize) -> Option<f64> {
        if let Op::Constant(Number(number)) = self.step(value)?.op { Some(number) } else { None }
    }

    /// Each dropout's probability, in order.
    pub fn dropouts(&self) -> impl Iterator<Item = f64> {
        let probability =
            |step: &Step| if let Op::Dropout(Number(p)) = step.op { Some(p) } else { None };
        self.list.iter().filter_map(probability)
    }

    /// The number of this result. A step that is there already is not added again, except for a
    /// dropout, since each has its own mask.
    pub fn push(&mut self, op: Op, of: &[usize]) -> usize {
        let first: usize = of.iter().fold(self.inputs, |first, &value| first.max(value + 1));
        let is_same =
            |step: &Step| step.op == op && *step.of == *of && !matches!(op, Op::Dropout(_));
        let known: Option<usize> = self.list[first - self.inputs..].iter().position(is_same);
        known.map(|at| first + at).unwrap_or_else(|| {
            self.list.push(Step { op, of: of.into() });
            self.values() - 1
        })
    }

    /// Adds what `rewrite` makes of each step of `other`, whose inputs are the first ones here. Returns
    /// the number that each of its values has here.
    pub fn extend(
        &mut self,
        other: &Self,
        mut rewrite: impl FnMut(&mut Self, Op, &[usize]) -> usize,
    ) -> Vec<usize> {
        let mut values: Vec<usize> = (0..other.inputs).collect();
        for Step { op, of } in &other.list {
            let of: Vec<usize> = of.iter().map(|&value| values[value]).collect();
            values.push(rewrite(self, *op, &of));
        }
        values
    }

    /// The formula with `added_inputs` more inputs, and with each step as `rewrite` makes it.
    pub fn rewritten(
        &self,
        added_inputs: usize,
        rewrite: impl FnMut(&mut Self, Op, &[usize]) -> usize,
    ) -> Self {
        let mut steps = Self { inputs: self.inputs + added_inputs, ..Self::default() };
        let values: Vec<usize> = steps.extend(self, rewrite);
        steps.outputs = self.outputs.iter().map(|&value| values[value]).collect();
        steps.without_unused()
    }

    /// For each value, whether it is the same for all elements of a row, whatever the inputs are.
    pub fn per_row(&self) -> Vec<bool> {
        let mut per_row: Vec<bool> = vec![false; self.inputs];
        for Step { op, of } in &self.list {
            per_row.push(op.is_reduction() || of.iter().all(|&value| per_row[value]));
        }
        per_row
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
        check_limit("the number of dropouts", self.dropouts().count(), MAX_FORMULA_TENSORS)?;
        let refuse = |problem| Err(Cause::Formula { problem });
        if let Some(probability) =
            self.dropouts().find(|probability| !(0.0..1.0).contains(probability))
        {
            return refuse(format!(
                "a dropout's probability is {probability}, but must be at least 0 and below 1"
            ));
        }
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
