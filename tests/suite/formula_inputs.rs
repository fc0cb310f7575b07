//! Masks, biases and numbers as a formula's inputs.

use burn::prelude::*;
use burn::tensor::{DType, FloatDType};
use burn_shape_layers::prelude::*;

use crate::support::{graphs::saved, *};

#[test]
fn inputs_of_any_kind_rank_and_dtype_broadcast() {
    let formula = Elementwise::new(|[x, scale, bias, is_kept, shift, count]| {
        [is_kept.select(x * scale + bias, shift) + count]
    });
    let (device, half) = (Device::default().autodiff(), available(DType::F16));
    let (x, bias) = (r_on([2, 3], &device).cast(half).require_grad(), tracked([3]));
    let is_kept = Tensor::<2, Int>::from([[1], [0]]).bool();
    let [y] = formula.apply((x.clone(), 2.0, bias.clone(), is_kept, r([3]).int() * 10, 100usize));
    assert_eq!(y.dtype(), half);
    assert_values(y.clone(), [2, 3], &[100, 103, 106, 100, 110, 120]);
    let grads = ramp_loss(y).backward();
    let (of_x, of_bias) = (x.grad(&grads).unwrap(), bias.grad(&grads).unwrap());
    assert_eq!([of_x.dtype(), of_bias.dtype()], [half, DType::F32]);
    assert_values(of_x, [2, 3], &[2, 4, 6, 0, 0, 0]);
    assert_values(of_bias, [3], &[1, 2, 3]);
}

#[test]
fn a_number_may_change_at_each_call_and_keeps_its_digits() {
    let step = Elementwise::new(|[x, rate, count]| [x - rate / count.sqrt(), rate.max(count)]);
    for count in [1, 4] {
        let [stepped, most] = step.apply((r([2]), 2.0f32, count * count));
        assert_eq!(values(stepped), [0.0, 1.0].map(|x| x - 2.0 / f64::from(count)));
        assert_values(most, [2], &[(count * count).max(2); 2]);
    }
    let times = Elementwise::new(|[x, factor]| [x * factor]);
    let [wide] =
        times.apply((Tensor::<1>::from_data([1e10f64], (&Device::flex(), DType::F64)), 0.1));
    assert_eq!(values(wide), [1e9]);
    let [named] = times.with_dtype(FloatDType::F16).apply((r_on([1], &Device::flex()), 3));
    assert_eq!(named.dtype(), DType::F16);
}

#[test]
fn an_error_counts_the_numbers_among_the_inputs() {
    let sum = Elementwise::new(|[a, b, c]| [a + b + c]);
    assert_error(
        sum.try_apply((r([2, 3]), 1.0, r([2]))),
        &["input 2 has shape [2]", "does not broadcast"],
    );
    assert_error(
        sum.try_apply((r([3]), 1.0, r([2, 3]).bool())),
        &["input 2 has shape [2, 3]", "at most the rank"],
    );
    assert_error(ops::try_softmax(r([2, 3]), 2), &["softmax(axis 2)", "out of range for rank 2"]);
}

/// It has each operation that format version 3 lacked.
fn formula() -> Elementwise<2, 1> {
    Elementwise::new(|[x, is_real]| {
        let functions = [
            Term::abs,
            Term::square,
            Term::recip,
            Term::sin,
            Term::cos,
            Term::erf,
            Term::log1p,
            Term::softplus,
        ];
        let odd = functions
            .into_iter()
            .fold(x, |x, function| function(x))
            .powf(2)
            .min(x)
            .max(0)
            .clamp(0, 1);
        let never = odd.greater(1)
            + odd.greater_equal(2)
            + odd.lower(0)
            + odd.lower_equal(-1)
            + odd.equal(2);
        let x = is_real.select(x.dropout(0.5), never.detach());
        [x.row_sum() + x.row_mean() - x.row_max()]
    })
}

#[test]
fn a_saved_formula_opens_and_takes_a_mask_in_a_graph() {
    assert_eq!(Elementwise::load(saved("elementwise_rows.json")).unwrap(), formula());
    let builder = Graph::builder().input("x", "batch 4").input("is_real", [4]);
    let graph = builder.node("y", formula(), ["x", "is_real"]).output("y").build().unwrap();
    let folder = tempfile::tempdir().unwrap();
    graph.save(folder.path()).unwrap();
    let device = Device::flex();
    let is_real = Tensor::<1, Bool>::from_data([true, true, false, false], &device);
    let y: Tensor<2> = Graph::load(folder.path(), &device)
        .unwrap()
        .forward((r_on([1, 4], &device) * 2 + 1, is_real));
    assert_values(y, [1, 4], &[2; 4]);
}
