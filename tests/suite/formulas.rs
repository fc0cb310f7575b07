//! Random formulas against f64, and their gradients against finite differences.

use std::ops::{Add, Div, Mul, Neg, Sub};

use burn::prelude::*;
use burn::tensor::{DType, FloatDType};
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::floats::{self, *};
use crate::support::random::{self, property};
use crate::support::*;

type Function<T> = fn(T) -> T;

const ON_TERMS: [Function<Term>; 9] = [
    Term::exp,
    Term::log,
    Term::sqrt,
    Term::tanh,
    Term::sigmoid,
    Term::silu,
    Term::gelu,
    Term::gelu_tanh,
    Term::relu,
];
const ON_NUMBERS: [Function<f64>; 9] =
    [f64::exp, f64::ln, f64::sqrt, f64::tanh, sigmoid, silu, gelu, gelu_tanh, relu];

/// Each step is a kind, two earlier values and a constant.
struct Recipe {
    steps: Vec<(usize, [usize; 2], f32)>,
    outputs: [usize; 2],
}

impl Recipe {
    fn random(rng: &mut Rng) -> Self {
        let count = rng.usize(..10);
        let step = |at: usize| {
            (
                rng.usize(..17),
                [rng.usize(at.saturating_sub(2)..at), rng.usize(..at)],
                f32::from(rng.u8(32..96)) / 64.0,
            )
        };
        let steps = (3..3 + count).map(step).collect();
        Self { steps, outputs: [count + 2, rng.usize(..count + 3)] }
    }

    /// All the values. Each function stays inside its domain.
    fn run<T, C>(&self, inputs: [T; 3], functions: [Function<T>; 9]) -> Vec<T>
    where
        T: Copy
            + Add<Output = T>
            + Sub<Output = T>
            + Mul<Output = T>
            + Div<Output = T>
            + Neg<Output = T>,
        T: Add<C, Output = T> + Sub<C, Output = T> + Div<C, Output = T>,
        C: Copy + From<f32> + Sub<T, Output = T> + Mul<T, Output = T> + Div<T, Output = T>,
    {
        let mut values = inputs.to_vec();
        for &(kind, [x, y], constant) in &self.steps {
            let (x, y, constant) = (values[x], values[y], C::from(constant));
            values.push(match kind {
                0 => functions[0](constant - x * x),
                1 | 2 => functions[kind](x * x + constant),
                3..9 => functions[kind](x),
                9 => x + y,
                10 => x - y,
                11 => x * functions[3](y),
                12 => x / (y * y + constant),
                13 => constant / (x * x + constant),
                14 => -x / constant,
                15 => constant * (x - constant),
                _ => x * y / C::from(4.0),
            });
        }
        values
    }

    fn layer(&self) -> Elementwise<3, 2> {
        Elementwise::new(|inputs| {
            let values = self.run::<Term, f32>(inputs, ON_TERMS);
            self.outputs.map(|output| values[output])
        })
    }

    /// The outputs, and the largest value on the way.
    fn exact(&self, inputs: [f64; 3]) -> ([f64; 2], f64) {
        let values = self.run::<f64, f64>(inputs, ON_NUMBERS);
        (
            self.outputs.map(|output| values[output]),
            values.iter().fold(1.0, |most, own| own.abs().max(most)),
        )
    }
}

struct Case<const D: usize> {
    recipe: Recipe,
    layer: Elementwise<3, 2>,
    shape: Vec<usize>,
    dtype: DType,
    tensors: [Tensor<D>; 3],
    inputs: [Floats; 3],
}

impl<const D: usize> Case<D> {
    fn random(rng: &mut Rng) -> Self {
        let (recipe, shape, dtype) = (Recipe::random(rng), random::shape(rng, D), any_float(rng));
        let (is_mixed, whole) = (rng.u8(..4) == 0, rng.usize(..3));
        let made = [0, 1, 2].map(|at| {
            let own = if at == whole { shape.clone() } else { thinned(rng, &shape) };
            let dtype = if is_mixed { any_float(rng) } else { dtype };
            floats::floats::<D>(rng, &own, dtype)
        });
        let layer = recipe.layer().with_dtype(is_mixed.then(|| FloatDType::from(dtype)));
        Self {
            recipe,
            layer,
            shape,
            dtype,
            tensors: made.clone().map(|own| own.0),
            inputs: made.map(|own| own.1),
        }
    }

    fn at(&self, index: &[usize]) -> [f64; 3] {
        self.inputs.each_ref().map(|input| input.at(index))
    }
}

fn values_are_right<const D: usize>(rng: &mut Rng) {
    let case = Case::<D>::random(rng);
    let exact = |index: &[usize], output: usize| {
        let (outputs, size) = case.recipe.exact(case.at(index));
        (outputs[output], size)
    };
    let reloaded =
        Elementwise::<3, 2>::load_binary(burn::config::config_to_json(&case.layer).as_bytes())
            .unwrap();
    assert_eq!(reloaded, case.layer);
    for (output, found) in reloaded.forward(case.tensors.clone()).into_iter().enumerate() {
        let expected: Vec<_> =
            indices(&case.shape).iter().map(|index| exact(index, output)).collect();
        assert_near(found, &case.shape, case.dtype, &expected);
    }
    let (axis, mut joined) = (rng.usize(..D), case.shape.clone());
    joined[axis] *= 2;
    let expected: Vec<_> =
        indices(&joined).iter().map(|index| exact(index, index[axis] / case.shape[axis])).collect();
    let found = case.layer.forward_concat(case.tensors.clone(), random::spelled(rng, axis, D));
    assert_near(found, &joined, case.dtype, &expected);
}
property!(values_are_right / 2: <1> <3>);

fn gradients_are_right<const D: usize>(rng: &mut Rng) {
    let case = Case::<D>::random(rng);
    let weights = [0, 1].map(|_| floats::floats::<D>(rng, &case.shape, case.dtype));
    // By hand, by one output, by both, or by their concat.
    let way = rng.usize(..4);
    let used = if way == 1 { 1 } else { 2 };
    let mut expected = case.inputs.each_ref().map(|input| vec![(0.0, 0.0); input.items.len()]);
    for index in indices(&case.shape) {
        for (input, sums) in expected.iter_mut().enumerate() {
            let [(above, size), (below, _)] = [1e-6, -1e-6].map(|step| {
                let mut moved = case.at(&index);
                moved[input] += step;
                case.recipe.exact(moved)
            });
            let term: f64 =
                (0..used).map(|at| weights[at].1.at(&index) * (above[at] - below[at]) / 2e-6).sum();
            let [_, arithmetic] = tolerances(case.tensors[input].dtype());
            let is_wide = case.dtype == DType::F64 || case.tensors[input].dtype() != DType::F64;
            let slack = size * if is_wide { 4.0 * arithmetic + 1e-8 } else { 1e-4 };
            let sum = &mut sums[case.inputs[input].position(&index)];
            *sum = (sum.0 + term, sum.1 + slack / arithmetic);
        }
    }
    let weights = weights.map(|own| own.0);
    let found: [Option<Tensor<D>>; 3] = if way == 0 {
        case.layer.backward(weights, case.tensors.clone()).map(Some)
    } else {
        let device = Device::default().autodiff();
        let device = if rng.bool() { device.gradient_checkpointing() } else { device };
        let sure = rng.usize(..3);
        let leaves: [Tensor<D>; 3] = std::array::from_fn(|at| {
            on_tape(case.tensors[at].clone(), &device)
                .set_require_grad(at == sure || rng.u8(..4) > 0)
        });
        // Not leaves, so that checkpointing has something to make again.
        let inputs = leaves.clone().map(|leaf| leaf.flipped(&[0]).flipped(&[0]));
        let weights = weights.map(|weight| on_tape(weight, &device));
        let terms = match way {
            3 => vec![(case.layer.forward_concat(inputs, 0), ops::concat(weights, 0))],
            _ => case.layer.forward(inputs).into_iter().zip(weights).take(used).collect(),
        };
        let anchor = Tensor::<1>::zeros([1], (&device, case.dtype)).require_grad();
        let grads = terms
            .into_iter()
            .fold(anchor, |loss, (output, weight)| loss + weighed(output, weight))
            .backward();
        leaves.map(|leaf| {
            let zeros = || leaf.clone().without_autodiff().zeros_like();
            // Burn's own tape gives no gradient to an input that the loss does not depend on.
            let is_stock = backend_path(&device) == BackendPath::Stock;
            let grad =
                leaf.grad(&grads).or_else(|| (is_stock && leaf.is_require_grad()).then(zeros));
            assert_eq!(grad.is_some(), leaf.is_require_grad());
            grad
        })
    };
    for ((found, tensor), expected) in found.into_iter().zip(&case.tensors).zip(&expected) {
        found
            .into_iter()
            .for_each(|found| assert_near(found, &tensor.dims(), tensor.dtype(), expected));
    }
}
property!(gradients_are_right / 2: <1> <3>);

const EXTREMES: [f32; 9] =
    [f32::NEG_INFINITY, -1e30, -100.0, -0.0, 0.0, 100.0, 1e30, f32::INFINITY, f32::NAN];

/// A function's value and slope at each of the extremes.
fn at_extremes(function: impl Fn(Tensor<1>) -> Tensor<1>, dtype: DType) -> [Vec<f64>; 2] {
    let x = Tensor::<1>::from_data(EXTREMES, (&Device::default().autodiff(), dtype)).require_grad();
    let y = function(x.clone());
    [values(y.clone()), values(x.grad(&y.sum().backward()).unwrap())]
}

#[test]
fn extremes_give_their_limits() {
    const INF: f64 = f64::INFINITY;
    const NAN: f64 = f64::NAN;
    let big = f64::from(1e30f32);
    let ramp = |slope| {
        [
            [0.0, 0.0, 0.0, 0.0, 0.0, 100.0, big, INF, NAN],
            [0.0, 0.0, 0.0, slope, slope, 1.0, 1.0, 1.0, NAN],
        ]
    };
    // A root has no slope at -∞ or -0. Burn's tape takes `x^-0.5` there, where we divide by the root.
    let is_stock = backend_path(&Device::default()) == BackendPath::Stock;
    let (at_minus_inf, at_minus_zero) = if is_stock { (0.0, INF) } else { (NAN, -INF) };
    let limits = [
        [[0.0, 0.0, 0.0, 1.0, 1.0, 100f64.exp(), INF, INF, NAN]; 2],
        [
            [NAN, NAN, NAN, -INF, -INF, 100f64.ln(), big.ln(), INF, NAN],
            [0.0, 0.0, -0.01, -INF, INF, 0.01, 0.0, 0.0, NAN],
        ],
        [
            [NAN, NAN, NAN, 0.0, 0.0, 10.0, big.sqrt(), INF, NAN],
            [at_minus_inf, NAN, NAN, at_minus_zero, INF, 0.05, 0.0, 0.0, NAN],
        ],
        [
            [-1.0, -1.0, -1.0, 0.0, 0.0, 1.0, 1.0, 1.0, NAN],
            [0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0, NAN],
        ],
        [
            [0.0, 0.0, 0.0, 0.5, 0.5, 1.0, 1.0, 1.0, NAN],
            [0.0, 0.0, 0.0, 0.25, 0.25, 0.0, 0.0, 0.0, NAN],
        ],
        ramp(0.5),
        ramp(0.5),
        ramp(0.5),
        // As in PyTorch, the gradient of `relu` passes at a NaN.
        [ramp(0.0)[0], [0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0]],
    ];
    let is_near = |one: f64, other: f64| {
        let is_same = one as f32 == other as f32 || (one.is_nan() && other.is_nan());
        is_same || (other.is_finite() && (one - other).abs() <= 1e-5 * other.abs().max(1.0))
    };
    let mut wrong = vec![];
    for dtype in [DType::F32, computable(DType::F64)] {
        for (number, limits) in limits.into_iter().enumerate() {
            let layer = Elementwise::new(|[x]| [ON_TERMS[number](x)]);
            let ours = at_extremes(|x| layer.forward_concat([x], 0), dtype);
            for (side, at) in (0..2).flat_map(|side| (0..EXTREMES.len()).map(move |at| (side, at)))
            {
                let (ours, limit) = (ours[side][at], limits[side][at]);
                let place =
                    format!("function {number}, side {side}, at {} in {dtype:?}", EXTREMES[at]);
                if !is_near(ours, limit) {
                    wrong.push(format!("{place}: {ours}, not {limit}"));
                }
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn an_unused_output_does_not_spoil_the_gradient() {
    let x = tracked([2]);
    let [twice, _] = Elementwise::new(|[x]| [x * 2.0, x.log()]).forward([x.clone()]);
    assert_values(x.grad(&twice.sum().backward()).unwrap(), [2], &[2, 2]);
}

#[test]
fn halves_are_rounded_once() {
    let x = Tensor::<1>::from_data([300.0, 1000.0], (&Device::default(), available(DType::F16)));
    let [same] = Elementwise::new(|[x]| [(x * x + 1.0 - x * x) * x]).forward([x]);
    assert_values(same, [2], &[300, 1000]);
}

#[test]
fn the_largest_formula_runs_forward_and_backward() {
    use burn_shape_layers::limits::{MAX_FORMULA_STEPS, MAX_FORMULA_TENSORS as MOST};
    let deep = Elementwise::<MOST, MOST>::new(|inputs| {
        inputs.map(|x| (0..MAX_FORMULA_STEPS / MOST / 2).fold(x, |total, _| total.relu() + x))
    });
    let leaves = [(); MOST].map(|()| (r_on([100], &Device::flex().autodiff()) + 1).require_grad());
    let outputs = deep.forward(leaves.clone());
    assert_same(outputs[MOST - 1].clone(), leaves[0].clone() * 17);
    let grads = ops::concat(outputs, 0).sum().backward();
    leaves.iter().for_each(|leaf| assert_values(leaf.grad(&grads).unwrap(), [100], &[17; 100]));
}

#[test]
fn a_function_of_f64_is_right_or_refused() {
    let x = Tensor::<1>::from_data([0.5], (&Device::default(), available(DType::F64)));
    match Elementwise::new(|[x]| [x.exp()]).try_forward_concat([x], 0) {
        Ok(found) => {
            approx::assert_relative_eq!(values(found)[0], 0.5f64.exp(), max_relative = 1e-6)
        }
        refused => assert_error(refused, &["f64", "wgpu has no `exp`"]),
    }
}

#[test]
fn inputs_that_interleave_only_in_their_first_row_are_read_apart() {
    let add = Elementwise::new(|[a, b]| [a + b]);
    let x = r([4, 1024]);
    let (even, odd) = (x.clone().sliced(s![.., 0..;2]), x.sliced(s![0..1, 1..;2]));
    let sums: Vec<i32> = (0..2048).map(|at| 2 * at + 2 * (at % 512) + 1).collect();
    assert_values(add.forward_concat([even.clone(), odd.clone()], 0), [4, 512], &sums);
    assert_same(even.clone().gated(odd.clone(), Gate::Relu), even.dense() * odd.dense());

    // Read in pairs, the last row would end past the buffer.
    let flat = r([3 * 1023]);
    let even = flat.clone().reshaped([3, 1023]).sliced(s![.., 0..;2]);
    let odd = flat.sliced(s![1..1024;2]).reshaped([1, 512]);
    let sums: Vec<i32> = (0..1536).map(|at| at / 512 * 1023 + 4 * (at % 512) + 1).collect();
    assert_values(add.forward_concat([even, odd], 0), [3, 512], &sums);
}

#[test]
fn the_gradient_of_a_broadcast_input_adds_unrounded_terms() {
    let options = (&Device::default().autodiff(), available(DType::F16));
    let [x, bias] = [4096, 1].map(|len| Tensor::<1>::zeros([len], options).require_grad());
    let layer = Elementwise::new(|[x, bias]| [(x + bias) * 1e-4]);
    let grad = Tensor::<1>::full([4096], 1e-4, options);
    let [_, by_hand] = layer.backward([grad.clone()], [x.clone(), bias.clone()]);
    let grads = (layer.forward_concat([x, bias.clone()], 0) * grad).sum().backward();
    for found in [by_hand, bias.grad(&grads).unwrap()] {
        approx::assert_relative_eq!(values(found)[0], 4.096e-5, max_relative = 2e-3);
    }
}

#[test]
fn constants_keep_their_digits_in_f64() {
    if available(DType::F64) != DType::F64 {
        return;
    }
    let at_1e10 = |layer: Elementwise<1, 1>| {
        let saved = burn::config::config_to_json(&layer);
        assert_eq!(Elementwise::load_binary(saved.as_bytes()).unwrap(), layer);
        let x = Tensor::<1>::from_data([1e10f64], (&Device::default(), DType::F64));
        values(layer.forward_concat([x], 0))[0]
    };
    let (pi, third) = (std::f64::consts::PI, 1.0f32 / 3.0);
    assert_eq!(at_1e10(Elementwise::new(|[x]| [x * 0.1])), 1e9);
    assert_eq!(at_1e10(Elementwise::new(|[x]| [(0.1 * x).relu()])), 1e9);
    assert_eq!(at_1e10(Elementwise::new(|[x]| [(x * pi).relu()])), 1e10 * pi);
    assert_eq!(at_1e10(Elementwise::new(|[x]| [x * third])), 1e10 * f64::from(third));
    assert_eq!(at_1e10(Elementwise::new(|[x]| [third * x])), 1e10 * f64::from(third));
    let times = |constant: &str| {
        let steps =
            format!(r#"[{{"op": {{"constant": {constant}}}}}, {{"op": "mul", "of": [0, 1]}}]"#);
        let text = format!(r#"{{"inputs": 1, "steps": {steps}, "outputs": [2]}}"#);
        Elementwise::<1, 1>::load_binary(text.as_bytes()).unwrap()
    };
    assert_eq!((at_1e10(times("0.1")), at_1e10(times("1e39"))), (1e9, 1e10 * 1e39));
    assert_eq!(values(times("1e39").forward_concat([r([1]) + 1], 0)), [f64::INFINITY]);
}

#[test]
fn an_f64_result_is_rounded_to_a_half_once() {
    for (dtype, ulp) in [(DType::F16, 2f64.powi(-9)), (DType::BF16, 2f64.powi(-6))] {
        if available(DType::F64) != DType::F64 || available(dtype) != dtype {
            continue;
        }
        let tiny = 2f64.powi(-38);
        // Just past a tie, just short of one, and on one.
        let exact =
            [2.0 + ulp / 2.0 + tiny, -2.0 - 1.5 * ulp + tiny, 2.0 + ulp / 2.0, f64::INFINITY];
        let x = Tensor::<1>::from_data(exact, (&Device::default(), DType::F64));
        let [rounded] =
            Elementwise::new(|[x]| [x]).with_dtype(FloatDType::from(dtype)).forward([x]);
        assert_eq!(values(rounded), [2.0 + ulp, -2.0 - ulp, 2.0, f64::INFINITY], "{dtype:?}");
    }
}
