//! A formula for the CPU, where each value is a register: a block of a few hundred numbers.

use alloc::vec::Vec;

use super::{Op, Steps};
use crate::number::Number;

/// A step on registers. A function of one value names it twice.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub op: Op,
    pub to: usize,
    pub of: [usize; 2],
}

/// [`Program::new`] is the only constructor, and the kernel rests on these:
///
/// 1. Input `i` is register `i`. No instruction writes an input or a constant.
/// 2. An instruction reads only inputs, constants and earlier results, and not what it writes.
/// 3. A result that is an output has a register to itself.
#[derive(Debug)]
pub(crate) struct Program {
    /// For each register, whether instructions write it.
    is_result: Vec<bool>,
    constants: Vec<(usize, f64)>,
    instructions: Vec<Instruction>,
    outputs: Vec<usize>,
    is_read: Vec<bool>,
    cost: usize,
}

impl Program {
    /// `reads` counts each value's readers. Its register is free again after the last.
    pub(super) fn new(steps: &Steps, mut reads: Vec<usize>) -> Self {
        let is_read = reads[..steps.inputs].iter().map(|&reads| reads > 0).collect();
        let (mut constants, mut instructions) = (Vec::new(), Vec::<Instruction>::new());
        let (mut registers, mut free) = (steps.inputs, Vec::new());
        let mut places: Vec<usize> = (0..steps.inputs).collect();
        for (value, step) in steps.numbered() {
            let shares = !step.of.is_empty() && !steps.outputs.contains(&value);
            let to = if shares { free.pop() } else { None }.unwrap_or_else(|| {
                registers += 1;
                registers - 1
            });
            if let Op::Constant(Number(constant)) = step.op {
                constants.push((to, constant));
            } else {
                let of = [step.of[0], step.of[step.of.len() - 1]].map(|value| places[value]);
                instructions.push(Instruction { op: step.op, to, of });
            }
            places.push(to);
            for &value in step.of.iter().filter(|&&value| value >= steps.inputs) {
                reads[value] -= 1;
                if reads[value] == 0 && !steps.list[value - steps.inputs].of.is_empty() {
                    free.push(places[value]);
                }
            }
        }
        let outputs = steps.outputs.iter().map(|&value| places[value]).collect();
        let cost = instructions.iter().map(|instruction| cost(instruction.op)).sum();
        let mut is_result = alloc::vec![false; registers];
        instructions.iter().for_each(|instruction| is_result[instruction.to] = true);
        Self { is_result, constants, instructions, outputs, is_read, cost }
    }

    pub fn registers(&self) -> usize {
        self.is_result.len()
    }

    /// Whether it is neither an input nor a constant.
    #[inline]
    pub fn is_result(&self, register: usize) -> bool {
        self.is_result[register]
    }

    /// Each constant's register and value.
    pub fn constants(&self) -> &[(usize, f64)] {
        &self.constants
    }

    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// Each output's register.
    pub fn outputs(&self) -> &[usize] {
        &self.outputs
    }

    /// For each input, whether anything reads it.
    pub fn is_read(&self) -> &[bool] {
        &self.is_read
    }

    /// The time that one element takes, in bytes that a copy would move meanwhile.
    pub fn cost(&self) -> usize {
        self.cost
    }
}

fn cost(op: Op) -> usize {
    match op {
        Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Relu | Op::IfPositive => 1,
        Op::Div | Op::Sqrt => 3,
        _ => 10,
    }
}
