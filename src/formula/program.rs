//! A formula for the CPU, where each value is a register that holds one tile.
//!
//! A row that is too long for the cache is read in several sweeps. A softmax takes three: one for the
//! maximum, one for the sum of the exponentials, and one for the output. Each sweep runs only the
//! instructions that it needs, and finds the earlier sweeps' reductions in their registers.

use alloc::{vec, vec::Vec};
use core::ops::Range;

use super::lowering::lowered;
use super::{Op, Step, Steps};

/// A step on registers.
#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub op: Op,
    pub to: usize,
    /// An operation that reads fewer values names its last one again.
    pub of: [usize; Op::MAX_ARITY],
    /// Whether it computes one number for each row. These numbers lie side by side, until an
    /// [`Op::Broadcast`] gives them to the rows' elements.
    pub is_per_row: bool,
    /// The sweeps of a long row that run it.
    pub sweeps: Range<usize>,
}

/// [`Program::new`] is the only constructor, and the kernel rests on these:
///
/// 1. Input `i` is register `i`. No instruction writes an input or a constant.
/// 2. An instruction reads only inputs, constants and earlier results, and not what it writes. In each
///    of its sweeps, those are loaded or computed too, or are reductions from an earlier sweep.
/// 3. An output and a reduction have a register to themselves.
/// 4. A register that is [`Self::per_row`] holds only constants, reductions and what follows from them.
#[derive(Debug)]
pub(crate) struct Program {
    per_row: Vec<bool>,
    constants: Vec<(usize, Op)>,
    instructions: Vec<Instruction>,
    outputs: Vec<usize>,
    input_sweeps: Vec<Range<usize>>,
    sweeps: usize,
    cost: usize,
}

impl Program {
    pub(super) fn new(formula: &Steps) -> Self {
        let steps: Steps = lowered(formula);
        let ((count, mut sweeps), mut reads) = (schedule(&steps), steps.read_counts());
        let is_per_row: Vec<bool> = steps.per_row();
        let is_temporary = |value: usize| {
            let is_kept = |step: &Step| step.of.is_empty() || step.op.is_reduction();
            !steps.step(value).is_none_or(is_kept) && !steps.outputs.contains(&value)
        };
        let (mut constants, mut instructions) = (Vec::new(), Vec::<Instruction>::new());
        // The registers whose last reader has run: those for elements, and those for rows.
        let mut free: [Vec<usize>; 2] = Default::default();
        let (mut per_row, mut registers): (Vec<bool>, Vec<usize>) =
            (vec![false; steps.inputs], (0..steps.inputs).collect());
        for (value, Step { op, of }) in steps.numbered() {
            let reused = is_temporary(value).then(|| free[usize::from(is_per_row[value])].pop());
            let to: usize = reused.flatten().unwrap_or_else(|| {
                per_row.push(is_per_row[value]);
                per_row.len() - 1
            });
            registers.push(to);
            if of.is_empty() {
                constants.push((to, *op));
                continue;
            }
            instructions.push(Instruction {
                op: *op,
                to,
                of: core::array::from_fn(|side| registers[of[side.min(of.len() - 1)]]),
                is_per_row: is_per_row[value],
                sweeps: sweeps[value].clone(),
            });
            for &operand in of {
                reads[operand] -= 1;
                if reads[operand] == 0 && is_temporary(operand) {
                    free[usize::from(is_per_row[operand])].push(registers[operand]);
                }
            }
        }
        sweeps.truncate(steps.inputs);
        let cost = |instruction: &Instruction| match instruction.op {
            op if per_row[instruction.to] && !op.is_reduction() => 0,
            op if op.is_transcendental() => 10,
            Op::Div | Op::Recip | Op::Sqrt => 3,
            Op::Pair(..) | Op::Affine(_) => 2,
            _ => 1,
        };
        Self {
            cost: instructions.iter().map(cost).sum(),
            outputs: steps.outputs.iter().map(|&value| registers[value]).collect(),
            input_sweeps: sweeps,
            sweeps: count,
            per_row,
            constants,
            instructions,
        }
    }

    /// For each register, whether it holds at most one number for each row.
    pub fn per_row(&self) -> &[bool] {
        &self.per_row
    }

    /// Each constant's register, and the operation without operands that gives it.
    pub fn constants(&self) -> &[(usize, Op)] {
        &self.constants
    }

    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// Each output's register.
    pub fn outputs(&self) -> &[usize] {
        &self.outputs
    }

    /// For each input, the sweeps that read it. There are none if nothing does.
    pub fn input_sweeps(&self) -> &[Range<usize>] {
        &self.input_sweeps
    }

    /// The sweeps that a long row takes. The last one gives the outputs.
    pub fn sweeps(&self) -> usize {
        self.sweeps
    }

    pub fn has_reductions(&self) -> bool {
        self.sweeps > 1
    }

    /// The time that one element takes, in bytes that a copy would move meanwhile.
    pub fn cost(&self) -> usize {
        self.cost
    }
}

/// The number of sweeps, and for each value the sweeps that compute it.
fn schedule(steps: &Steps) -> (usize, Vec<Range<usize>>) {
    // The first sweep that can read each value.
    let mut ready: Vec<usize> = vec![0; steps.inputs];
    for Step { op, of } in &steps.list {
        let operands: usize = of.iter().map(|&value| ready[value]).max().unwrap_or(0);
        ready.push(operands + usize::from(op.is_reduction()));
    }
    let last: usize = steps.outputs.iter().map(|&value| ready[value]).max().unwrap_or(0);
    let mut sweeps: Vec<Range<usize>> = vec![0..0; steps.values()];
    steps.outputs.iter().for_each(|&value| sweeps[value] = last..last + 1);
    for (value, Step { op, of }) in steps.numbered().rev() {
        if op.is_reduction() {
            sweeps[value] = ready[value] - 1..ready[value];
        }
        let Range { start, end } = sweeps[value];
        for &operand in of {
            sweeps[operand] = match &sweeps[operand] {
                so_far if so_far.is_empty() => start..end,
                so_far => so_far.start.min(start)..so_far.end.max(end),
            };
        }
    }
    (last + 1, sweeps)
}
