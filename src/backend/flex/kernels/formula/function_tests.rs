//! The functions of f32 against their definitions in f64, on every instruction set.

use alloc::{vec, vec::Vec};

use super::super::isa::Isa;
use super::execute::Registers;
use crate::formula::{Instruction, Op};
use crate::strided::Element;

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn normal(x: f64) -> f64 {
    0.5 * libm::erfc(-x / 2f64.sqrt())
}

/// The argument of `gelu_tanh`'s tanh, doubled, and its slope.
fn cubic(x: f64) -> [f64; 2] {
    [x + 0.044715 * x.powi(3), 1.0 + 3.0 * 0.044715 * x * x]
        .map(|coefficient| coefficient * (8.0 / core::f64::consts::PI).sqrt())
}

/// Numbers of every sign and size, and many more where the functions bend. An optimised build
/// takes sixteen times as many.
fn arguments() -> Vec<f32> {
    let step = if cfg!(debug_assertions) { 65_537 } else { 4099 };
    let all = (0..=u32::MAX).step_by(step).map(f32::from_bits).filter(|x| x.is_finite());
    all.chain((-11_000..11_000).map(|at| at as f32 * 0.010_01)).collect()
}

/// The most units in the last place by which `op` is off. A slope crosses zero, so its units are
/// at least those of `least`.
fn worst(isa: Isa, op: Op, exact: fn(f64) -> f64, least: fn(f64) -> f64) -> (f64, f32) {
    let mut xs = arguments();
    let mut found = vec![0f32; xs.len()];
    let places = &[xs.as_mut_ptr().cast(), found.as_mut_ptr().cast()];
    let registers = Registers { instructions: &[Instruction { op, to: 1, of: [0, 0] }], places };
    // SAFETY: both registers have that many f32, and the CPU has the instruction set.
    unsafe { isa.execution(Element::F32)(&registers, 0..xs.len()) };
    let error = |(&x, &found): (&f32, &f32)| {
        let (expected, found) = (exact(x.into()), f64::from(found));
        if !(expected as f32).is_finite() {
            let is_same =
                found == f64::from(expected as f32) || (found.is_nan() && expected.is_nan());
            return (if is_same { 0.0 } else { f64::INFINITY }, x);
        }
        let size = expected.abs().max(least(x.into())) as f32;
        let units = (found - expected).abs() / f64::from(size - size.next_down());
        (if units.is_nan() { f64::INFINITY } else { units }, x)
    };
    xs.iter().zip(&found).map(error).max_by(|one, other| one.0.total_cmp(&other.0)).unwrap()
}

#[test]
fn each_function_is_within_a_few_units_in_the_last_place() {
    type Exact = fn(f64) -> f64;
    let values: [(Op, Exact, f64); 8] = [
        (Op::Exp, f64::exp, 2.0),
        (Op::Log, f64::ln, 2.0),
        (Op::Sqrt, f64::sqrt, 1.0),
        (Op::Tanh, f64::tanh, 3.0),
        (Op::Sigmoid, sigmoid, 3.0),
        (Op::Silu, |x| x * sigmoid(x), 4.0),
        (Op::Gelu, |x| x * normal(x), 8.0),
        (Op::GeluTanh, |x| x * sigmoid(cubic(x)[0]), 4.0),
    ];
    let slopes: [(Op, Exact, Exact); 2] = [
        (
            Op::GeluSlope,
            |x| normal(x) + x * (-0.5 * x * x).exp() / core::f64::consts::TAU.sqrt(),
            normal,
        ),
        (
            Op::GeluTanhSlope,
            |x| sigmoid(cubic(x)[0]) * (1.0 + x * cubic(x)[1] * sigmoid(-cubic(x)[0])),
            |x| sigmoid(cubic(x)[0]),
        ),
    ];
    for isa in Isa::available() {
        for (op, exact, most) in values {
            let (units, x) = worst(isa, op, exact, |_| 0.0);
            assert!(units <= most, "{op:?} on {isa:?} is off by {units} at {x}");
        }
        for (op, exact, least) in slopes {
            let (units, x) = worst(isa, op, exact, least);
            assert!(units <= 8.0, "{op:?} on {isa:?} is off by {units} at {x}");
        }
    }
}
