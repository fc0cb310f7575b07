//! Formulas that choose and that reduce rows, against dual numbers in f64.

use burn::prelude::*;
use burn::tensor::DType;
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::floats::{self, *};
use crate::support::random::{self, property};
use crate::support::*;

/// A value, and its derivative in one direction.
type Dual = (f64, f64);

/// Each step is a kind, two earlier values and an input. Only inputs are compared, so that rounding
/// cannot make the host choose another branch.
struct Recipe(Vec<(usize, [usize; 3])>);

impl Recipe {
    fn random(rng: &mut Rng) -> Self {
        let count = rng.usize(1..8);
        let step = |at: usize| {
            let kind = if rng.u8(..3) == 0 { rng.usize(..3) } else { rng.usize(3..20) };
            (kind, [rng.usize(at - 2..at), rng.usize(..at), rng.usize(..3)])
        };
        Self((3..3 + count).map(step).collect())
    }

    fn layer(&self) -> Elementwise<3, 1> {
        Elementwise::new(|inputs: [Term; 3]| {
            let mut values = inputs.to_vec();
            for &(kind, [x, y, input]) in &self.0 {
                let (x, y, a, b) = (values[x], values[y], inputs[input], inputs[(input + 1) % 3]);
                values.push(match kind {
                    0 => x.sin().row_sum() / 8.0 + y,
                    1 => (x * y).row_mean().cos(),
                    2 => x * a.row_max(),
                    3 => x - y.row_mean(),
                    4 => a.max(b) + x,
                    5 => a.min(0.5) * x,
                    6 => a.clamp(-1, b) - x,
                    7 => a.greater(0).select(a.log() * x, y),
                    8 => {
                        a.lower_equal(b).select(x, (a - b).sqrt().row_mean().detach().lower(0) + y)
                    }
                    9 => a.abs() * x,
                    10 => (x.square() + 1).recip(),
                    11 => x.erf(),
                    12 => x.square().log1p(),
                    13 => x.softplus(),
                    14 => (x.square() + 1).powf(y.sin()),
                    15 => a.powf(3) / 8 + x,
                    16 => x * y.detach(),
                    17 => x + a.equal(b) - a.greater_equal(b),
                    18 => a.row_max().lower(0).select((-a).row_mean().sqrt() * x, y),
                    _ => x / (y.square().row_mean() + 1).sqrt(),
                });
            }
            [values[values.len() - 1] + values[values.len() / 2]]
        })
    }

    /// One row of the output, and the largest number on the way.
    fn exact(&self, inputs: &[Vec<Dual>; 3]) -> (Vec<Dual>, f64) {
        let add = |x: Dual, y: Dual| (x.0 + y.0, x.1 + y.1);
        let mul = |x: Dual, y: Dual| (x.0 * y.0, x.1 * y.0 + x.0 * y.1);
        let times = |x: Dual, factor: f64| mul(x, (factor, 0.0));
        let chain = |x: Dual, value: f64, slope: f64| (value, slope * x.1);
        let power = |x: Dual, by: f64| chain(x, x.0.powf(by), by * x.0.powf(by - 1.0));
        let sin = |x: Dual| chain(x, x.0.sin(), x.0.cos());
        let above_one = |x: Dual| add(mul(x, x), (1.0, 0.0));
        let mean = |row: &mut dyn Iterator<Item = Dual>| {
            let row: Vec<Dual> = row.collect();
            times(row.iter().copied().fold((0.0, 0.0), add), 1.0 / row.len() as f64)
        };
        let max = |row: &[Dual]| {
            let most = row.iter().fold(f64::MIN, |most, x| most.max(x.0));
            (most, mean(&mut row.iter().copied().filter(|x| x.0 == most)).1)
        };
        let mut values = inputs.to_vec();
        for &(kind, [x, y, input]) in &self.0 {
            let (xs, ys, all, others) =
                (&values[x], &values[y], &inputs[input], &inputs[(input + 1) % 3]);
            let of_row = match kind {
                0 => times(mean(&mut xs.iter().copied().map(sin)), xs.len() as f64 / 8.0),
                1 => mean(&mut xs.iter().zip(ys).map(|(&x, &y)| mul(x, y))),
                2 => max(all),
                3 => mean(&mut ys.iter().copied()),
                18 => power(times(mean(&mut all.iter().copied()), -1.0), 0.5),
                _ => power(mean(&mut ys.iter().copied().map(above_one)), -0.5),
            };
            let is_negative = max(all).0 < 0.0;
            let element = |at: usize| {
                let (x, y, a, b) = (xs[at], ys[at], all[at], others[at]);
                match kind {
                    0 => add(of_row, y),
                    1 => chain(of_row, of_row.0.cos(), -of_row.0.sin()),
                    3 => add(x, times(of_row, -1.0)),
                    4 => add(max(&[a, b]), x),
                    5 => mul(times(max(&[times(a, -1.0), (-0.5, 0.0)]), -1.0), x),
                    6 if a.0.max(-1.0) > b.0 => add(b, times(x, -1.0)),
                    6 => add(if a.0 < -1.0 { (-1.0, 0.0) } else { a }, times(x, -1.0)),
                    7 if a.0 > 0.0 => mul(chain(a, a.0.ln(), 1.0 / a.0), x),
                    8 if a.0 <= b.0 => x,
                    7 | 8 => y,
                    9 => mul(times(a, a.0.signum()), x),
                    10 => power(above_one(x), -1.0),
                    11 => chain(
                        x,
                        libm::erf(x.0),
                        std::f64::consts::FRAC_2_SQRT_PI * (-x.0 * x.0).exp(),
                    ),
                    12 => chain(above_one(x), above_one(x).0.ln(), 1.0 / above_one(x).0),
                    13 => chain(x, x.0.max(0.0) + (-x.0.abs()).exp().ln_1p(), sigmoid(x.0)),
                    14 => {
                        let base = above_one(x);
                        let log = mul(chain(base, base.0.ln(), 1.0 / base.0), sin(y));
                        chain(log, log.0.exp(), log.0.exp())
                    }
                    15 => add(times(power(a, 3.0), 0.125), x),
                    16 => times(x, y.0),
                    17 => add(x, (f64::from(a.0 == b.0) - f64::from(a.0 >= b.0), 0.0)),
                    18 if !is_negative => y,
                    _ => mul(x, of_row),
                }
            };
            values.push((0..xs.len()).map(element).collect());
        }
        let size =
            values.iter().flatten().fold(1.0, |most: f64, x| most.max(x.0.abs()).max(x.1.abs()));
        let (last, middle) = (&values[values.len() - 1], &values[values.len() / 2]);
        (last.iter().zip(middle).map(|(&x, &y)| add(x, y)).collect(), size)
    }
}

fn values_and_gradients_are_right<const D: usize>(rng: &mut Rng) {
    let (recipe, shape, dtype) = (Recipe::random(rng), random::shape(rng, D), any_float(rng));
    let whole = rng.usize(..3);
    let made = [0, 1, 2].map(|at| {
        let shape = if at == whole { shape.clone() } else { thinned(rng, &shape) };
        floats::floats::<D>(rng, &shape, dtype)
    });
    let (weight, weights) = floats::floats::<D>(rng, &shape, dtype);
    let (mut outputs, mut grads) =
        (vec![], made.each_ref().map(|(_, input)| vec![(0.0, 0.0); input.items.len()]));
    for row in indices(&shape).chunks(shape[D - 1].max(1)) {
        // The direction is one element of one input, which a broadcast may show several times in the row.
        let duals = |direction: Option<(usize, usize)>| -> [Vec<Dual>; 3] {
            std::array::from_fn(|at| {
                let input = &made[at].1;
                row.iter()
                    .map(|index| {
                        (input.at(index), f64::from(direction == Some((at, input.position(index)))))
                    })
                    .collect()
            })
        };
        let (exact, size) = recipe.exact(&duals(None));
        outputs.extend(exact.iter().map(|output| (output.0, size * size)));
        for (at, (_, input)) in made.iter().enumerate() {
            for index in &row[..input.shape[D - 1].min(row.len())] {
                let (slopes, size) = recipe.exact(&duals(Some((at, input.position(index)))));
                let term: f64 =
                    slopes.iter().zip(row).map(|(slope, index)| slope.1 * weights.at(index)).sum();
                let sum = &mut grads[at][input.position(index)];
                *sum = (sum.0 + term, sum.1 + 4.0 * size * size);
            }
        }
    }
    let saved = burn::config::config_to_json(&recipe.layer());
    let (layer, tensors) = (
        Elementwise::<3, 1>::load_binary(saved.as_bytes()).unwrap(),
        made.map(|(tensor, _)| tensor),
    );
    assert_near(layer.forward_concat(tensors.clone(), 0), &shape, dtype, &outputs);
    let found = if rng.bool() {
        layer.backward([weight], tensors.clone())
    } else {
        let device = Device::default().autodiff();
        let device = if rng.bool() { device.gradient_checkpointing() } else { device };
        let leaves = tensors.clone().map(|tensor| on_tape(tensor, &device).require_grad());
        let [output] = layer.forward(leaves.clone().map(|leaf| leaf.flipped(&[0]).flipped(&[0])));
        let anchor = Tensor::<1>::zeros([1], (&device, dtype)).require_grad();
        let grads = (anchor + weighed(output, on_tape(weight, &device))).backward();
        // On the `Stock` path, an input that the loss does not depend on gets no gradient.
        leaves.map(|leaf| leaf.grad(&grads).unwrap_or_else(|| leaf.without_autodiff().zeros_like()))
    };
    for ((found, tensor), expected) in found.into_iter().zip(&tensors).zip(&grads) {
        assert_near(found, &tensor.dims(), dtype, expected);
    }
}
property!(values_and_gradients_are_right / 3: <1> <3>);

fn softmax_is_right_on_any_axis<const D: usize>(rng: &mut Rng) {
    let (shape, dtype, axis, is_log) =
        (random::shape(rng, D), any_float(rng), rng.usize(..D), rng.bool());
    let [(x, inputs), (weight, weights)] =
        [(); 2].map(|()| floats::floats::<D>(rng, &shape, dtype));
    let exact = |index: &Vec<usize>| {
        let row: Vec<Vec<usize>> = (0..shape[axis])
            .map(|at| [&index[..axis], &[at], &index[axis + 1..]].concat())
            .collect();
        let total: f64 = row.iter().map(|index| inputs.at(index).exp()).sum();
        let share = |index: &[usize]| inputs.at(index).exp() / total;
        let upstream =
            |index: &[usize]| weights.at(index) * if is_log { 1.0 } else { share(index) };
        let grad =
            upstream(index) - share(index) * row.iter().map(|index| upstream(index)).sum::<f64>();
        ((if is_log { share(index).ln() } else { share(index) }, 1.0), (grad, 2.0))
    };
    let (outputs, grads): (Vec<_>, Vec<_>) = indices(&shape).iter().map(exact).unzip();
    let device = Device::default().autodiff();
    let (leaf, axis) = (on_tape(x, &device).require_grad(), random::spelled(rng, axis, D));
    let output = if is_log {
        ops::log_softmax(leaf.clone(), axis)
    } else {
        ops::softmax(leaf.clone(), axis)
    };
    assert_near(output.clone(), &shape, dtype, &outputs);
    assert_near(
        leaf.grad(&weighed(output, on_tape(weight, &device)).backward()).unwrap(),
        &shape,
        dtype,
        &grads,
    );
}
property!(softmax_is_right_on_any_axis / 3: <3>);

fn layer_norm() -> Elementwise<3, 1> {
    Elementwise::new(|[x, gain, bias]| {
        let centred = x - x.row_mean();
        [centred / (centred.square().row_mean() + 1e-5).sqrt() * gain + bias]
    })
}

#[test]
fn a_layer_norm_is_right_on_long_rows_and_on_many() {
    let rng = &mut Rng::with_seed(0);
    for ([rows, len], dtype) in
        [([3, 128_256], DType::F32), ([5, 4099], DType::F16), ([9001, 17], DType::F32)]
    {
        let dtype = available(dtype);
        let mut random = |shape: [usize; 2], offset: f64| {
            let numbers: Vec<f64> =
                (0..shape[0] * shape[1]).map(|_| offset + f64::from(rng.u8(..)) / 64.0).collect();
            (
                Tensor::<2>::from_data(
                    TensorData::new(numbers.clone(), shape),
                    (&Device::default(), dtype),
                ),
                numbers,
            )
        };
        let [(x, xs), (gain, gains), (bias, biases), (grad, grads)] = [
            random([rows, len], 10.0),
            random([1, len], -2.0),
            random([1, len], -2.0),
            random([rows, len], -1.0),
        ];
        let (mut outputs, mut expected) =
            (vec![], [vec![], vec![(0.0, 0.0); len], vec![(0.0, 0.0); len]]);
        for (xs, grads) in xs.chunks(len).zip(grads.chunks(len)) {
            let mean = |term: &dyn Fn(usize) -> f64| (0..len).map(term).sum::<f64>() / len as f64;
            let centre = mean(&|at| xs[at]);
            let deviation = (mean(&|at| (xs[at] - centre).powi(2)) + 1e-5).sqrt();
            let (normed, upstream) =
                (|at: usize| (xs[at] - centre) / deviation, |at: usize| grads[at] * gains[at]);
            let (shift, tilt) = (mean(&upstream), mean(&|at| upstream(at) * normed(at)));
            for at in 0..len {
                outputs.push((normed(at) * gains[at] + biases[at], 1.0));
                expected[0].push(((upstream(at) - shift - normed(at) * tilt) / deviation, 1.0));
                for (sums, term) in
                    expected[1..].iter_mut().zip([grads[at] * normed(at), grads[at]])
                {
                    sums[at] = (sums[at].0 + term, sums[at].1 + 0.5);
                }
            }
        }
        let inputs = [x, gain, bias];
        assert_near(layer_norm().forward_concat(inputs.clone(), 0), &[rows, len], dtype, &outputs);
        for ((found, input), expected) in
            layer_norm().backward([grad], inputs.clone()).into_iter().zip(inputs).zip(expected)
        {
            assert_near(found, &input.dims(), dtype, &expected);
        }
    }
}

#[test]
fn the_totals_of_halves_are_not_rounded() {
    let options = (&Device::default(), available(DType::F16));
    let x = Tensor::<1>::from_data([1000.0, 1000.5, 1000.0, 1000.5], options);
    let [normed] = layer_norm().apply((x, 1.0, 0.0));
    assert_values(normed.round(), [4], &[-1, 1, -1, 1]);
    let weights = values(ops::softmax(Tensor::<1>::zeros([128_256], options), 0));
    approx::assert_relative_eq!(weights.iter().sum::<f64>(), 1.0, epsilon = 5e-3);
}

#[test]
fn a_long_sum_does_not_drift() {
    let len = 1 << 21;
    let tenths = Tensor::<1>::full([1], 0.1, &Device::default()).expand([len]);
    let [mean] = Elementwise::new(|[x]| [x.row_mean()]).forward([tenths.clone()]);
    let [_, sum] =
        Elementwise::new(|[x, scale]| [x * scale]).backward([tenths.clone()], [tenths, r([1])]);
    approx::assert_relative_eq!(values(mean.narrowed(0, 0, 1))[0], 0.1, max_relative = 1e-5);
    approx::assert_relative_eq!(values(sum)[0], 0.01 * len as f64, max_relative = 1e-5);
}

#[test]
fn a_row_that_is_all_padding_spoils_nothing() {
    let attend = Elementwise::new(|[x, is_real]| {
        let x = is_real.select(x, f64::NEG_INFINITY);
        let weight = (x - x.row_max()).exp();
        [is_real.select(weight / weight.row_sum(), 0.0)]
    });
    let device = Device::default().autodiff();
    let x = Tensor::<2>::from_data([[1.0, f32::NAN, 1.0], [2.0, 3.0, 4.0]], &device).require_grad();
    let is_real = Tensor::<2, Int>::from_data([[1, 0, 1], [0, 0, 0]], &device).bool();
    let [weights] = attend.apply((x.clone(), is_real));
    assert_eq!(values(weights.clone()), [0.5, 0.0, 0.5, 0.0, 0.0, 0.0]);
    assert_eq!(
        values(x.grad(&ramp_loss(weights).backward()).unwrap()),
        [-0.5, 0.0, 0.5, 0.0, 0.0, 0.0]
    );

    let x = Tensor::<2>::from([[f32::NEG_INFINITY, 0.0], [f32::NEG_INFINITY; 2]]);
    let found = [ops::softmax(x.clone(), 1), ops::log_softmax(x, 1)].map(values);
    assert_eq!(format!("{found:?}"), "[[0.0, 1.0, NaN, NaN], [-inf, 0.0, NaN, NaN]]");
}

#[test]
fn empty_rows_give_empty_results_and_gradients_of_zeros() {
    for (shape, len) in [([3, 0], 1), ([0, 3], 3)] {
        let [x, gain] = [shape, [1, len]].map(|shape| Tensor::<2>::ones(shape, &Device::default()));
        let inputs = [x.clone(), gain.clone(), gain];
        assert_eq!(layer_norm().forward_concat(inputs.clone(), 0).dims(), shape);
        let [_, of_gain, _] = layer_norm().backward([x], inputs);
        assert_values(of_gain, [1, len], &vec![0; len]);
    }
}

#[test]
fn a_layer_norms_gradients_take_little_more_than_their_own_memory() {
    in_own_process(None, || {
        burn_shape_layers::reuse::set_cap(0);
        let [x, gain] = [[4096, 384], [1, 384]].map(|shape| r_on(shape, &Device::flex()));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let backward =
            || drop(layer_norm().backward([x.clone()], [x.clone(), gain.clone(), gain.clone()]));
        let peak = pool.install(|| allocation_counter::measure(backward).bytes_max);
        assert!((6 << 20..7 << 20).contains(&peak), "{peak}");
    });
}

/// Burn's fusion gives two such values one register, if the first is read twice.
#[test]
fn two_values_from_one_reduction_stay_apart() {
    let formula = |x: Term, mean: Term| {
        let root = mean.sqrt();
        let inverse = root.recip();
        [x * root + x * x * root + x / inverse]
    };
    let x = Tensor::<2>::from([[4.0, 0.0, 0.0, 0.0], [8.0, 0.0, 0.0, 0.0]]);
    let expected = [48, 0, 0, 0, 320, 0, 0, 0];
    let [y] = Elementwise::new(|[x]| formula(x, x.square().row_mean())).forward([x.clone()]);
    assert_values(y, [2, 4], &expected);
    let mean = (x.clone() * x.clone()).mean_dim(1);
    let [y] = Elementwise::new(|[x, mean]| formula(x, mean)).forward([x, mean]);
    assert_values(y, [2, 4], &expected);
}
