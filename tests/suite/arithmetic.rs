//! Gate, Rotary, Normalize and Cast against their definitions, in any layout.

use burn::nn::RotaryEncodingConfig;
use burn::prelude::*;
use burn::tensor::{DType, FloatDType};
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::floats::{self, *};
use crate::support::random::{self, property};
use crate::support::tensors::{any_bits, bits_of, strided};
use crate::support::*;

/// Checks `forward`, and its gradients on a tape, against `exact`. That gives an element of the
/// output from a way to read the inputs. Returns the first input's gradient, and the output's.
fn check<const D: usize, const N: usize>(
    rng: &mut Rng,
    inputs: &[(Tensor<D>, Floats); N],
    shape: &[usize],
    forward: impl Fn([Tensor<D>; N]) -> Tensor<D>,
    exact: impl Fn(&[usize], &mut dyn FnMut(usize, &[usize]) -> f64) -> f64,
) -> [Tensor<D>; 2] {
    let dtype = inputs[0].0.dtype();
    let (weight, weights) = floats::floats::<D>(rng, shape, dtype);
    let (mut outputs, mut sums) =
        (vec![], inputs.each_ref().map(|own| vec![(0.0, 0.0); own.1.items.len()]));
    let [rounding, arithmetic] = tolerances(dtype);
    for index in indices(shape) {
        let mut reads = std::collections::BTreeSet::new();
        let value = exact(&index, &mut |input, at| {
            reads.insert((input, inputs[input].1.position(at)));
            inputs[input].1.at(at)
        });
        outputs.push((value, value.abs() + 1.0));
        for read in reads {
            let [above, below] = [1e-6, -1e-6].map(|step| {
                let moved = |input: usize, at: &[usize]| {
                    if (input, inputs[input].1.position(at)) == read { step } else { 0.0 }
                };
                exact(&index, &mut |input, at| inputs[input].1.at(at) + moved(input, at))
            });
            let (term, sum) =
                (weights.at(&index) * (above - below) / 2e-6, &mut sums[read.0][read.1]);
            *sum =
                (sum.0 + term, sum.1 + (term.abs() + 1.0) * (1.0 + (rounding + 1e-7) / arithmetic));
        }
    }
    assert_near(forward(inputs.each_ref().map(|own| own.0.clone())), shape, dtype, &outputs);
    let device = Device::default().autodiff();
    let device = if rng.bool() { device.gradient_checkpointing() } else { device };
    let leaves = inputs.each_ref().map(|own| on_tape(own.0.clone(), &device).require_grad());
    let grads = weighed(forward(leaves.clone()), on_tape(weight.clone(), &device)).backward();
    for (leaf, expected) in leaves.iter().zip(&sums) {
        assert_near(leaf.grad(&grads).unwrap(), &leaf.dims(), leaf.dtype(), expected);
    }
    [leaves[0].grad(&grads).unwrap(), weight]
}

#[track_caller]
fn assert_by_hand<const D: usize>(by_hand: Tensor<D>, taped: Tensor<D>) {
    let expected: Vec<_> =
        values(taped.clone()).into_iter().map(|own| (own, own.abs() + 1.0)).collect();
    assert_near(by_hand, &taped.dims(), taped.dtype(), &expected);
}

fn with(index: &[usize], axis: usize, at: usize) -> Vec<usize> {
    [&index[..axis], &[at], &index[axis + 1..]].concat()
}

fn gates<const D: usize>(rng: &mut Rng) {
    let (kind, activation): (Gate, fn(f64) -> f64) = [
        (Gate::Silu, silu as fn(f64) -> f64),
        (Gate::Gelu, gelu),
        (Gate::GeluTanh, gelu_tanh),
        (Gate::Sigmoid, sigmoid),
        (Gate::Relu, relu),
    ][rng.usize(..5)];
    let (shape, dtype, axis, value_first) =
        (random::shape(rng, D), any_float(rng), rng.usize(..D), rng.bool());
    let inputs =
        [thinned(rng, &shape), shape.clone()].map(|shape| floats::floats::<D>(rng, &shape, dtype));
    let apart = |[gate, value]: [Tensor<D>; 2]| gate.gated(value, kind);
    check(rng, &inputs, &shape, apart, |index, read| activation(read(0, index)) * read(1, index));

    let config = GateLayerConfig::new(kind).with_axis(random::spelled(rng, axis, D));
    let layer = config.with_value_first(value_first).init();
    let inputs = [floats::floats::<D>(rng, &with(&shape, axis, 2 * shape[axis]), dtype)];
    assert_eq!(layer.output_shape(inputs[0].0.dims()), shape);
    let [grad, weight] = check(
        rng,
        &inputs,
        &shape,
        |[x]| layer.forward(x),
        |index, read| {
            let mut half = |second: bool| {
                read(0, &with(index, axis, index[axis] + usize::from(second) * shape[axis]))
            };
            activation(half(value_first)) * half(!value_first)
        },
    );
    assert_by_hand(layer.backward(weight, inputs[0].0.clone()), grad);
}
property!(gates / 2: <3>);

fn rotations<const D: usize>(rng: &mut Rng) {
    let (shape, dtype, last) = (random::shape(rng, D), any_float(rng), D - 1);
    let pairs = if rng.bool() { shape[last] / 2 } else { rng.usize(..=shape[last] / 2) };
    let kind = if rng.bool() { Pairs::Halves } else { Pairs::Adjacent };
    let mut table = || with(&thinned(rng, &shape), last, pairs);
    let shapes = [shape.clone(), table(), table()];
    let of_tables = if rng.bool() { dtype } else { DType::F32 };
    let inputs =
        [0, 1, 2].map(|at| floats::floats::<D>(rng, &shapes[at], [dtype, of_tables][at.min(1)]));
    let forward = |[x, cos, sin]: [Tensor<D>; 3]| x.rotated(cos, sin, kind);
    let [grad, weight] = check(rng, &inputs, &shape, forward, |index, read| {
        let (pair, is_second, other) = match (index[last], kind) {
            (at, _) if at >= 2 * pairs => return read(0, index),
            (at, Pairs::Halves) => (at % pairs, at >= pairs, (at + pairs) % (2 * pairs)),
            (at, Pairs::Adjacent) => (at / 2, at % 2 == 1, at ^ 1),
        };
        let turned = read(0, &with(index, last, other)) * read(2, &with(index, last, pair));
        read(0, index) * read(1, &with(index, last, pair))
            + if is_second { turned } else { -turned }
    });
    let [x, cos, sin] = inputs.map(|own| own.0);
    assert_by_hand(RotaryLayerConfig::new(kind).init().backward(weight, x, cos, sin), grad);
}
property!(rotations / 2: <1> <4>);

#[test]
fn adjacent_pairs_turn_as_in_burns_rotary_encoding() {
    let (x, device) = (r([2, 3, 4]), Device::default());
    let angles = r([1, 3, 1]) * Tensor::<3>::from([[[1.0, 0.01]]]);
    let ours = x.clone().rotated(angles.clone().cos(), angles.sin(), Pairs::Adjacent);
    assert!(ours.all_close(
        RotaryEncodingConfig::new(3, 4).init(&device).forward(x),
        Some(1e-4),
        Some(1e-4)
    ));
}

fn normalisations<const D: usize>(rng: &mut Rng) {
    let (shape, dtype, axis) = (random::shape(rng, D), any_float(rng), rng.usize(..D));
    let shapes = [shape.clone(), thinned(rng, &shape), thinned(rng, &shape)];
    let inputs = shapes.map(|shape| floats::floats::<D>(rng, &shape, dtype));
    let exact = |index: &[usize], read: &mut dyn FnMut(usize, &[usize]) -> f64| {
        (read(0, index) - read(1, index)) / read(2, index)
    };
    // The slope at a small deviation is past what f16 holds.
    if dtype != DType::F16 {
        check(rng, &inputs, &shape, |[x, mean, std]| x.normalized(mean, std), exact);
    }

    let int =
        available(rng.choice([DType::U8, DType::U8, DType::I16, DType::I32, DType::I64]).unwrap());
    let (pixels, items) = strided::<D, Int>(rng, &shape, int, |rng| rng.u64(..256));
    let expected = |of: &dyn Fn(&[usize], f64) -> f64| -> Vec<_> {
        indices(&shape)
            .iter()
            .map(|index| of(index, items.at(index) as f64))
            .map(|own| (own, own.abs() + 1.0))
            .collect()
    };
    let found = pixels.clone().normalized(inputs[1].0.clone(), inputs[2].0.clone());
    assert_near(
        found,
        &shape,
        dtype,
        &expected(&|index, x| (x - inputs[1].1.at(index)) / inputs[2].1.at(index)),
    );

    let [mean, std] = [0.5, 3.0].map(|first| {
        let channels = if rng.bool() { shape[axis].max(1) } else { 1 };
        (0..channels).map(|at| first + at as f64).collect::<Vec<_>>()
    });
    let config = NormalizeLayerConfig::new(mean.clone(), std.clone())
        .with_axis(random::spelled(rng, axis, D));
    let by_channel = |index: &[usize], x: f64| {
        (x - mean[index[axis] % mean.len()]) / std[index[axis] % std.len()]
    };
    assert_near(config.init().forward(pixels.clone()), &shape, DType::F32, &expected(&by_channel));
    let named = config.clone().with_dtype(FloatDType::from(dtype)).init();
    assert_near(named.forward(pixels), &shape, dtype, &expected(&by_channel));
    let (layer, input) = (config.init(), [inputs[0].clone()]);
    let [grad, weight] = check(
        rng,
        &input,
        &shape,
        |[x]| layer.forward(x),
        |index, read| by_channel(index, read(0, index)),
    );
    assert_by_hand(layer.backward(weight, input[0].0.clone()), grad);
}
property!(normalisations / 2: <3>);

#[test]
fn normalised_ints_can_go_on_into_a_model_that_trains() {
    let device = Device::default().autodiff();
    let (pixels, weight) =
        (Tensor::<2, Int>::from_data([[4, 8]], &device), r_on([1, 2], &device).require_grad());
    let scaled = NormalizeLayerConfig::new(vec![2.0], vec![2.0]).init().forward(pixels.clone());
    assert_values(
        weight.grad(&(scaled * weight.clone()).sum().backward()).unwrap(),
        [1, 2],
        &[1, 3],
    );
    let centred = pixels.normalized(weight.clone(), weight.ones_like());
    assert_values(weight.grad(&centred.sum().backward()).unwrap(), [1, 2], &[-1, -1]);
}

fn casts<const D: usize>(rng: &mut Rng) {
    let (shape, from, to) = (random::shape(rng, D), any_float(rng), any_float(rng));
    let (x, _) = strided::<D, Float>(rng, &shape, from, any_bits);
    let mut found = [x.clone().converted(to.into()), x.dense().cast(to)];
    assert_eq!(found[0].dtype(), to);
    // Only the CPU says which NaN a conversion gives.
    if backend_path(&Device::default()) != BackendPath::Cpu && !shape.contains(&0) {
        found = found.map(|own| own.clone().mask_fill(own.is_nan(), 7.0));
    }
    let [ours, stock] = found.map(bits_of);
    assert_eq!(ours, stock, "{from:?} to {to:?}");
}
property!(casts / 2: <1> <3>);

#[test]
fn a_cast_rounds_near_ties_as_burn_does_and_gives_the_gradient_its_inputs_dtype() {
    let near_ties = [2f64.powi(-11), 2f64.powi(-8), 2f64.powi(-24)]
        .map(|half| [-1e-12, 0.0, 1e-12].map(|off| 1.0 + half + off));
    let x = Tensor::<2>::from_data(near_ties, (&Device::flex(), DType::F64));
    for to in [FloatDType::F16, FloatDType::BF16, FloatDType::F32] {
        assert_same(x.clone().converted(to), x.clone().cast(to));
    }
    let (x, half) = (tracked([3]), FloatDType::from(available(DType::F16)));
    let layer = CastLayerConfig::new(half).init();
    assert_same(x.grad(&ramp_loss(layer.forward(x.clone())).backward()).unwrap(), r([3]) + 1);
    assert_same(layer.backward(r([3]).cast(half), FloatDType::F32), r([3]));
}
