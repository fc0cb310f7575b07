//! Reverse differentiation, from one formula to another.

use alloc::{vec, vec::Vec};
use core::f64::consts::FRAC_2_SQRT_PI;

use super::branches::with_masked_gradients;
use super::{Op, Step, Steps, Subset};

/// The inputs are those of `forward`, and then its outputs' gradients. It computes again what it
/// needs of the forward values, so nothing else is kept for it.
pub(super) fn reverse(forward: &Steps, wanted: Subset, given: Subset) -> Steps {
    let forward: Steps = with_masked_gradients(forward, given);
    let mut steps = Steps { inputs: forward.inputs + forward.outputs.len(), ..Steps::default() };
    let values: Vec<usize> = steps.extend(&forward, |steps, op, of| match op {
        // Its slope needs the same sigmoid.
        Op::Silu => {
            let sigmoid: usize = steps.push(Op::Sigmoid, of);
            weighted(steps, of[0], sigmoid)
        }
        _ if op.is_identity() => of[0],
        _ => steps.push(op, of),
    });

    // A value that is one number for each row has one gradient for each row too. So what it gets from
    // single elements is summed.
    let (per_row, mut grads) = (forward.per_row(), vec![None::<usize>; forward.values()]);
    for (output, &value) in forward.outputs.iter().enumerate() {
        if given >> output & 1 == 1 {
            add(&mut steps, &mut grads[value], forward.inputs + output, per_row[value]);
        }
    }
    for (value, Step { op, of }) in forward.numbered().rev() {
        let Some(grad) = grads[value] else { continue };
        let operands: Vec<usize> = of.iter().map(|&value| values[value]).collect();
        let reads_elements: bool = !per_row[value] || op.is_reduction();
        for (side, &operand) in of.iter().enumerate() {
            if op.has_gradient(side) && forward.constant(operand).is_none() {
                let part: usize = chain_rule(&mut steps, *op, side, &operands, values[value], grad);
                add(&mut steps, &mut grads[operand], part, per_row[operand] && reads_elements);
            }
        }
    }
    let zero: usize = steps.push(Op::constant(0.0), &[]);
    let inputs = (0..forward.inputs).filter(|input| wanted >> input & 1 == 1);
    steps.outputs = inputs.map(|input| grads[input].unwrap_or(zero)).collect();
    steps
}

/// Adds a part, or its sum over each row, to a gradient. A negation is left until last, where it
/// costs a step for each row, or none.
fn add(steps: &mut Steps, total: &mut Option<usize>, part: usize, is_summed: bool) {
    let negated: Option<usize> =
        steps.step(part).filter(|step| step.op == Op::Neg).map(|step| step.of[0]);
    let mut part: usize = negated.unwrap_or(part);
    if is_summed {
        part = steps.push(Op::RowSum, &[part]);
    }
    *total = Some(match (*total, negated) {
        (None, None) => part,
        (None, Some(_)) => steps.push(Op::Neg, &[part]),
        (Some(total), None) => steps.push(Op::Add, &[total, part]),
        (Some(total), Some(_)) => steps.push(Op::Sub, &[total, part]),
    });
}

/// The part of the gradient of `result` that goes to the operand on this `side`. An operation that
/// chooses among its operands passes it to each; their masks then drop what does not count.
fn chain_rule(
    steps: &mut Steps,
    op: Op,
    side: usize,
    of: &[usize],
    result: usize,
    grad: usize,
) -> usize {
    let [zero, half, one] = [0.0, 0.5, 1.0].map(|number| steps.push(Op::constant(number), &[]));
    // `step!(Mul, x, step!(Neg, y))` reads as the formula does.
    macro_rules! step {
        ($op:ident $(, $operand:expr)*) => {{
            let of: &[usize] = &[$($operand),*];
            steps.push(Op::$op, of)
        }};
    }
    let x: usize = of[0];
    let slope: usize = match (op, side) {
        (Op::Add | Op::Select | Op::Clamp | Op::RowSum | Op::Dropout(_), _) | (Op::Sub, 0) => {
            return grad;
        }
        (Op::GradientIf, _) => return step!(Select, of[1], grad, zero),
        (Op::Sub | Op::Neg, _) => return step!(Neg, grad),
        (Op::Div, 0) => return step!(Div, grad, of[1]),
        // The square of the divisor could overflow.
        (Op::Div | Op::Recip, _) => {
            return step!(Neg, step!(Mul, step!(Div, grad, of[side]), result));
        }
        (Op::Square, _) => return step!(Mul, step!(Add, grad, grad), x),
        (Op::Sqrt, _) => return step!(Div, grad, step!(Add, result, result)),
        (Op::Log, _) => return step!(Div, grad, x),
        (Op::Log1p, _) => return step!(Div, grad, step!(Add, x, one)),
        (Op::Cos, _) => return step!(Neg, step!(Mul, grad, step!(Sin, x))),
        (Op::Relu, _) => return step!(IfPositive, x, grad),
        (Op::RowMean, _) => return step!(Div, grad, step!(RowLength)),
        (Op::RowMax, _) => {
            let is_max: usize = step!(Equal, x, result);
            return step!(Mul, step!(Div, grad, step!(RowSum, is_max)), is_max);
        }
        (Op::Min | Op::Max, _) => step!(Select, step!(Equal, x, of[1]), half, one),
        (Op::Mul, _) => of[1 - side],
        (Op::Abs, _) => step!(Sub, step!(Greater, x, zero), step!(Lower, x, zero)),
        (Op::Exp, _) => result,
        (Op::Powf, 0) => step!(Mul, of[1], step!(Powf, x, step!(Sub, of[1], one))),
        (Op::Powf, _) => step!(Mul, result, step!(Log, x)),
        (Op::Sin, _) => step!(Cos, x),
        (Op::Erf, _) => {
            let peak: usize = steps.push(Op::constant(FRAC_2_SQRT_PI), &[]);
            step!(Mul, step!(Exp, step!(Neg, step!(Square, x))), peak)
        }
        (Op::Tanh, _) => step!(Sub, one, step!(Square, result)),
        (Op::Sigmoid, _) => step!(Mul, result, step!(Sub, one, result)),
        (Op::Softplus, _) => step!(Sigmoid, x),
        (Op::Silu, _) => {
            let complement: usize = step!(Sub, one, step!(Sigmoid, x));
            step!(Add, step!(Sigmoid, x), weighted(steps, result, complement))
        }
        (Op::Gelu, _) => step!(GeluSlope, x),
        (Op::GeluTanh, _) => step!(GeluTanhSlope, x),
        (
            Op::Greater | Op::GreaterEqual | Op::Lower | Op::LowerEqual | Op::Equal | Op::Detach,
            _,
        )
        | (Op::Constant(_) | Op::RowLength, _) => unreachable!("it has no gradient"),
        (
            Op::GeluSlope
            | Op::GeluTanhSlope
            | Op::IfPositive
            | Op::Broadcast
            | Op::RowDot
            | Op::Pair(..)
            | Op::Affine(_),
            _,
        ) => {
            unreachable!("a derived formula is never on a tape")
        }
    };
    step!(Mul, grad, slope)
}

/// `value * weight`, for a weight from 0 to 1. A weight of 0 gives 0, even if the value is infinite.
fn weighted(steps: &mut Steps, value: usize, weight: usize) -> usize {
    let product = steps.push(Op::Mul, &[value, weight]);
    steps.push(Op::IfPositive, &[weight, product])
}
