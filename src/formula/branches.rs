//! Keeps the branch that was not taken out of a gradient.
//!
//! In `x.greater(0.0).select(x.log(), 0.0)`, the logarithm gets a gradient of 0 where `x` is 0. Its own
//! rule then divides that by `x`, which gives NaN. So each value gets a mask of the elements that its
//! gradient counts for, here `x > 0`. A [`Op::GradientIf`] applies that mask wherever the gradient
//! reaches an input, or a value that has another mask.

use alloc::{vec, vec::Vec};

use super::{Op, Steps, Subset};

/// The elements for which a gradient counts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mask {
    Nowhere,
    /// Where this value is 1. It is 0 elsewhere.
    Where(usize),
    Everywhere,
}

impl Mask {
    fn and(self, other: Self, steps: &mut Steps) -> Self {
        match (self, other) {
            (Self::Where(one), Self::Where(other)) => {
                Self::Where(steps.push(Op::Mul, &[one, other]))
            }
            (Self::Everywhere, mask) | (mask, Self::Everywhere) => mask,
            _ => Self::Nowhere,
        }
    }

    fn or(self, other: Self, steps: &mut Steps) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Where(one), Self::Where(other)) => {
                Self::Where(steps.push(Op::Max, &[one, other]))
            }
            (Self::Nowhere, mask) | (mask, Self::Nowhere) => mask,
            _ => Self::Everywhere,
        }
    }
}

/// The same values, with the masks that the gradients of the `given` outputs need.
pub(super) fn with_masked_gradients(forward: &Steps, given: Subset) -> Steps {
    let (mut steps, per_row): (Steps, Vec<bool>) = (forward.clone(), forward.per_row());
    let mut masks: Vec<Mask> = vec![Mask::Nowhere; forward.values()];
    let mut operand_masks = vec![[Mask::Nowhere; Op::MAX_ARITY]; forward.values()];
    for (output, &value) in forward.outputs.iter().enumerate() {
        if given >> output & 1 == 1 {
            masks[value] = Mask::Everywhere;
        }
    }
    for (value, step) in forward.numbered().rev() {
        for (side, &operand) in step.of.iter().enumerate() {
            if forward.constant(operand).is_some() {
                continue;
            }
            let mask: Mask =
                passes(&mut steps, step.op, side, &step.of).and(masks[value], &mut steps);
            operand_masks[value][side] = mask;
            // The gradient of a row's value counts if that of any element does.
            let needed: Mask = match mask {
                Mask::Where(elements) if per_row[operand] && !per_row[value] => {
                    Mask::Where(steps.push(Op::RowMax, &[elements]))
                }
                _ => mask,
            };
            masks[operand] = masks[operand].or(needed, &mut steps);
        }
    }

    // The masks read the first copy of each value, and the outputs read this second one.
    let mut copies: Vec<usize> = (0..forward.inputs).collect();
    for (value, step) in forward.numbered() {
        let masked = |(&operand, mask): (&usize, Mask)| match mask {
            Mask::Where(elements) if operand < forward.inputs || masks[operand] != mask => {
                steps.push(Op::GradientIf, &[copies[operand], elements])
            }
            _ => copies[operand],
        };
        let of: Vec<usize> = step.of.iter().zip(operand_masks[value]).map(masked).collect();
        copies.push(steps.push(step.op, &of));
    }
    steps.outputs = forward.outputs.iter().map(|&value| copies[value]).collect();
    steps.without_unused()
}

/// Where an operation passes its gradient to the operand on this `side`, as in PyTorch.
fn passes(steps: &mut Steps, op: Op, side: usize, of: &[usize]) -> Mask {
    if !op.has_gradient(side) {
        return Mask::Nowhere;
    }
    let zero: usize = steps.push(Op::constant(0.0), &[]);
    let is_mask: bool = steps.step(of[0]).is_some_and(|step| step.op.is_comparison());
    let is_nonzero_constant =
        |value: usize| steps.constant(value).is_some_and(|number| number != 0.0);
    if (op, side) == (Op::Powf, 0) && is_nonzero_constant(of[1]) {
        return Mask::Everywhere;
    }
    let mut step = |op: Op, x: usize, y: usize| steps.push(op, &[x, y]);
    let blocked: usize = match (op, side) {
        (Op::Select, 1) if is_mask => return Mask::Where(of[0]),
        (Op::Select, 1) => step(Op::Equal, of[0], zero),
        (Op::Select, _) => of[0],
        (Op::Max, _) => step(Op::Lower, of[side], of[1 - side]),
        (Op::Min, _) => step(Op::Greater, of[side], of[1 - side]),
        (Op::Powf, 0) => step(Op::Equal, of[1], zero),
        (Op::Powf, _) => {
            let both = [step(Op::Equal, of[0], zero), step(Op::GreaterEqual, of[1], zero)];
            step(Op::Mul, both[0], both[1])
        }
        (Op::Clamp, _) => {
            let [x, low, high] = [of[0], of[1], of[2]];
            let (combine, [one, other]) = match side {
                0 => (Op::Mul, [step(Op::GreaterEqual, x, low), step(Op::LowerEqual, x, high)]),
                1 => (Op::Mul, [step(Op::Lower, x, low), step(Op::LowerEqual, low, high)]),
                _ => (Op::Max, [step(Op::Greater, x, high), step(Op::Greater, low, high)]),
            };
            return Mask::Where(step(combine, one, other));
        }
        _ => return Mask::Everywhere,
    };
    Mask::Where(step(Op::Equal, blocked, zero))
}
