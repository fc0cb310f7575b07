//! The functions of f32 against their definitions in f64, on every instruction set.

use alloc::{vec, vec::Vec};
use core::mem::MaybeUninit;

use super::super::isa::Isa;
use super::evaluate::evaluate;
use crate::backend::flex::tiles::Thresholds;
use crate::formula::{Formula, Op, Steps};
use crate::plan::{Arity, FusedOp};
use crate::strided::{Element, Slabs, Source};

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

/// The results of an operation on one or two lists of operands.
fn results(isa: Isa, op: Op, operands: &[&[f32]]) -> Vec<f32> {
    let (mut steps, shape) =
        (Steps { inputs: operands.len(), ..Steps::default() }, [operands[0].len()]);
    steps.outputs = vec![steps.push(op, &[0, 1][..operands.len()])];
    let fused = FusedOp::new(&Formula::new(steps), shape[..].into(), Arity::to_one(operands.len()))
        .unwrap();
    let input = |at: usize| {
        let memory = bytemuck::cast_slice(operands[at]);
        Some((Source { memory, element: Element::F32, offset: 0, strides: &[1] }, &shape[..]))
    };
    let mut found = vec![MaybeUninit::new(0); 4 * shape[0]];
    evaluate(&fused, Slabs::new(&fused, 1), input, &mut [&mut found], isa, &Thresholds::TUNED)
        .unwrap();
    // SAFETY: every byte was initialised when the vector was made.
    unsafe { found.assume_init_ref() }.chunks(4).map(bytemuck::pod_read_unaligned).collect()
}

/// The most units in the last place by which `op` is off. A slope crosses zero, so its units are
/// at least those of `least`.
fn worst(isa: Isa, op: Op, exact: fn(f64) -> f64, least: fn(f64) -> f64) -> (f64, f32) {
    let xs = arguments();
    let error = |(&x, found): (&f32, f32)| (units(found, exact(x.into()), least(x.into())), x);
    xs.iter()
        .zip(results(isa, op, &[&xs]))
        .map(error)
        .max_by(|one, other| one.0.total_cmp(&other.0))
        .unwrap()
}

fn units(found: f32, expected: f64, least: f64) -> f64 {
    let found = f64::from(found);
    if !(expected as f32).is_finite() {
        let is_same = found == f64::from(expected as f32) || (found.is_nan() && expected.is_nan());
        return if is_same { 0.0 } else { f64::INFINITY };
    }
    let size = expected.abs().max(least) as f32;
    let units = (found - expected).abs() / f64::from(size - size.next_down());
    if units.is_nan() { f64::INFINITY } else { units }
}

#[test]
fn a_power_is_within_one_unit_in_the_last_place() {
    let special =
        [0.0, 0.5, 1.0, 2.0, 3.0, 1e-40, 1.000_000_1, 16_777_215.0, 1e30, f32::INFINITY, f32::NAN];
    let special = special.into_iter().flat_map(|x| [x, -x]);
    let (xs, exponents): (Vec<f32>, Vec<f32>) = (arguments()
        .into_iter()
        .step_by(61)
        .chain(special.clone()))
    .flat_map(|x| special.clone().chain([0.3, -7.7, 41.5]).map(move |exponent| (x, exponent)))
    .unzip();
    for isa in Isa::available() {
        for ((&x, &exponent), found) in
            xs.iter().zip(&exponents).zip(results(isa, Op::Powf, &[&xs, &exponents]))
        {
            let exact = f64::from(x).powf(exponent.into());
            assert!(units(found, exact, 0.0) <= 1.0, "{x} to the {exponent} is {found} on {isa:?}");
        }
    }
}

#[test]
fn each_function_is_within_a_few_units_in_the_last_place() {
    type Exact = fn(f64) -> f64;
    let values: [(Op, Exact, f64); 14] = [
        (Op::Recip, f64::recip, 1.0),
        (Op::Log1p, f64::ln_1p, 2.0),
        (Op::Sin, f64::sin, 3.0),
        (Op::Cos, f64::cos, 3.0),
        (Op::Erf, libm::erf, 3.0),
        (Op::Softplus, |x| x.max(0.0) + (-x.abs()).exp().ln_1p(), 4.0),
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
