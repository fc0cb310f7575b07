//! Reverse differentiation, from one formula to another.

use alloc::{vec, vec::Vec};

use super::{Op, Step, Steps, Subset};

/// The inputs are those of `forward`, and then its outputs' gradients. It computes again what it
/// needs of the forward values, so nothing else is kept for it.
pub(super) fn reverse(forward: &Steps, wanted: Subset, given: Subset) -> Steps {
    let mut steps = Steps { inputs: forward.inputs + forward.outputs.len(), ..Steps::default() };
    let mut values: Vec<usize> = (0..forward.inputs).collect();
    for Step { op, of } in &forward.list {
        let of: Vec<usize> = of.iter().map(|&value| values[value]).collect();
        values.push(match op {
            // Its slope needs the same sigmoid.
            Op::Silu => {
                let sigmoid = steps.push(Op::Sigmoid, &of);
                weighted(&mut steps, of[0], sigmoid)
            }
            _ => steps.push(*op, &of),
        });
    }

    let mut grads: Vec<Option<usize>> = vec![None; forward.values()];
    let add = |steps: &mut Steps, total: &mut Option<usize>, part: usize| {
        *total = Some(total.map_or(part, |total| steps.push(Op::Add, &[total, part])));
    };
    for (output, &value) in forward.outputs.iter().enumerate() {
        if given >> output & 1 == 1 {
            add(&mut steps, &mut grads[value], forward.inputs + output);
        }
    }
    for (value, Step { op, of }) in forward.numbered().rev() {
        let Some(grad) = grads[value] else { continue };
        let operands: Vec<usize> = of.iter().map(|&value| values[value]).collect();
        for (side, &operand) in of.iter().enumerate() {
            let part = share(&mut steps, *op, side, &operands, values[value], grad);
            add(&mut steps, &mut grads[operand], part);
        }
    }
    let zero = steps.push(Op::constant(0.0), &[]);
    let inputs = (0..forward.inputs).filter(|input| wanted >> input & 1 == 1);
    steps.outputs = inputs.map(|input| grads[input].unwrap_or(zero)).collect();
    steps
}

/// The part of the gradient of `result` that goes to the operand on this `side`.
fn share(
    steps: &mut Steps,
    op: Op,
    side: usize,
    of: &[usize],
    result: usize,
    grad: usize,
) -> usize {
    let one = steps.push(Op::constant(1.0), &[]);
    let mut step = |op: Op, of: &[usize]| steps.push(op, of);
    let slope = match (op, side) {
        (Op::Add, _) | (Op::Sub, 0) => return grad,
        (Op::Sub | Op::Neg, _) => return step(Op::Neg, &[grad]),
        (Op::Div, 0) => return step(Op::Div, &[grad, of[1]]),
        // The square of the divisor could overflow.
        (Op::Div, _) => {
            let (quotient, negated) = (step(Op::Div, &[grad, of[1]]), step(Op::Neg, &[result]));
            return step(Op::Mul, &[quotient, negated]);
        }
        (Op::Log, _) => return step(Op::Div, &[grad, of[0]]),
        (Op::Sqrt, _) => {
            let twice = step(Op::Add, &[result, result]);
            return step(Op::Div, &[grad, twice]);
        }
        (Op::Relu, _) => return step(Op::IfPositive, &[of[0], grad]),
        (Op::Mul, _) => of[1 - side],
        (Op::Exp, _) => result,
        (Op::Tanh, _) => {
            let square = step(Op::Mul, &[result, result]);
            step(Op::Sub, &[one, square])
        }
        (Op::Sigmoid, _) => {
            let rest = step(Op::Sub, &[one, result]);
            step(Op::Mul, &[result, rest])
        }
        (Op::Silu, _) => {
            let sigmoid = step(Op::Sigmoid, of);
            let rest = step(Op::Sub, &[one, sigmoid]);
            let bend = weighted(steps, result, rest);
            steps.push(Op::Add, &[sigmoid, bend])
        }
        (Op::Gelu, _) => step(Op::GeluSlope, of),
        (Op::GeluTanh, _) => step(Op::GeluTanhSlope, of),
        (Op::Constant(_) | Op::GeluSlope | Op::GeluTanhSlope | Op::IfPositive, _) => {
            unreachable!("a constant has no operand, and a gradient is never on a tape")
        }
    };
    steps.push(Op::Mul, &[grad, slope])
}

/// `value * weight`, for a weight from 0 to 1. A weight of 0 gives 0, even if the value is infinite.
fn weighted(steps: &mut Steps, value: usize, weight: usize) -> usize {
    let product = steps.push(Op::Mul, &[value, weight]);
    steps.push(Op::IfPositive, &[weight, product])
}
