//! Random formulas against f64, and their gradients against finite differences.

use std::ops::{Add, Div, Mul, Neg, Sub};

use burn::prelude::*;
use burn::tensor::{DType, FloatDType};
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::floats::{self, *};
use crate::support::random::{self, property};

type Function<T> = fn(T) -> T;

pub const ON_TERMS: [Function<Term>; 9] = [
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
