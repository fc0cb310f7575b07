//! Rewrites a formula into the steps that the CPU runs.

use alloc::vec::Vec;

use super::op::Arithmetic;
use super::{Op, Step, Steps};

/// The result has no identities and no means, and gives the same bits.
pub(super) fn lowered(formula: &Steps) -> Steps {
    let plain: Steps = formula.rewritten(0, |steps, op, of| match op {
        Op::RowMean => {
            let of: [usize; 2] = [steps.push(Op::RowSum, of), steps.push(Op::RowLength, &[])];
            steps.push(Op::Div, &of)
        }
        Op::Square => steps.push(Op::Mul, &[of[0]; 2]),
        _ if op.is_identity() => of[0],
        _ => steps.push(op, of),
    });
    joined(with_broadcasts(&plain))
}

/// Adds a broadcast wherever elements or an output read a row's value.
fn with_broadcasts(plain: &Steps) -> Steps {
    let per_row: Vec<bool> = plain.per_row();
    let mut steps = Steps { inputs: plain.inputs, ..Steps::default() };
    let mut values: Vec<usize> = (0..plain.inputs).collect();
    let read = |steps: &mut Steps, values: &[usize], value: usize, by_elements: bool| {
        let is_constant: bool = plain.step(value).is_some_and(|step| step.of.is_empty());
        match by_elements && per_row[value] && !is_constant {
            true => steps.push(Op::Broadcast, &[values[value]]),
            false => values[value],
        }
    };
    for (value, Step { op, of }) in plain.numbered() {
        let by_elements: bool = !per_row[value] || op.is_reduction();
        let of: Vec<usize> =
            of.iter().map(|&operand| read(&mut steps, &values, operand, by_elements)).collect();
        values.push(steps.push(*op, &of));
    }
    steps.outputs =
        plain.outputs.iter().map(|&value| read(&mut steps, &values, value, true)).collect();
    steps
}

/// Joins a step of arithmetic with its only reader, where that is arithmetic or a sum too. Such steps are
/// bound by their loads and stores, of which the joined step has fewer.
fn joined(mut steps: Steps) -> Steps {
    let (reads, per_row): (Vec<usize>, Vec<bool>) = (steps.read_counts(), steps.per_row());
    for at in 0..steps.list.len() {
        let outer: &Step = &steps.list[at];
        let join = |(side, &operand): (usize, &usize)| {
            let inner: &Step =
                steps.step(operand).filter(|_| reads[operand] == 1 && !per_row[operand])?;
            let op: Op = match (inner.op, outer.op) {
                (Op::Mul, Op::RowSum) => Op::RowDot,
                (Op::Pair(first, Arithmetic::Mul), Op::Add) => Op::Affine(first),
                (first, second) if side == 0 => {
                    Op::Pair(Arithmetic::of(first)?, Arithmetic::of(second)?)
                }
                (first, second) => {
                    Op::Pair(Arithmetic::of(first)?, Arithmetic::of(second)?.swapped())
                }
            };
            let other = outer.of.iter().filter(|&&other| other != operand);
            Some(Step { op, of: inner.of.iter().chain(other).copied().collect() })
        };
        if let Some(step) = outer.of.iter().enumerate().find_map(join) {
            steps.list[at] = step;
        }
    }
    steps.without_unused()
}
