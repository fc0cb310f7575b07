//! Formulas on chosen inputs: extremes, roundings, shared buffers and the limits.

use burn::prelude::*;
use burn::tensor::{DType, FloatDType};
use burn_shape_layers::prelude::*;

use crate::formulas::ON_TERMS;
use crate::support::floats::*;
use crate::support::*;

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
