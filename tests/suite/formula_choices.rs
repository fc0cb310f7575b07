//! The values and gradients of a formula's functions at ties, at limits and at infinities.

use burn::prelude::*;
use burn_shape_layers::prelude::*;

use crate::support::*;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;
/// Any result will do.
const ANY: f64 = 1234.5;

/// Each case has the inputs, the value, and the gradient of each input.
#[track_caller]
fn check<const N: usize>(formula: fn([Term; N]) -> Term, cases: &[([f64; N], f64, [f64; N])]) {
    let layer = Elementwise::new(|inputs| [formula(inputs)]);
    let device = Device::default().autodiff();
    let leaves: [Tensor<1>; N] = std::array::from_fn(|input| {
        let numbers: Vec<f32> = cases.iter().map(|case| case.0[input] as f32).collect();
        Tensor::from_data(&numbers[..], &device).require_grad()
    });
    let [output] = layer.forward(leaves.clone());
    let grads = (output.clone().sum() + Tensor::<1>::zeros([1], &device).require_grad()).backward();
    // On the `Stock` path, an input that the loss does not depend on gets no gradient.
    let slopes = leaves.map(|leaf| leaf.grad(&grads).map_or(vec![0.0; cases.len()], values));
    let is_near = |found: f64, exact: f64| {
        let is_same = exact == ANY || found == exact || (found.is_nan() && exact.is_nan());
        is_same || (exact.is_finite() && (found - exact).abs() <= 2e-5 * exact.abs())
    };
    let mut wrong = vec![];
    for (at, (value, (inputs, exact, exact_slopes))) in
        values(output).into_iter().zip(cases).enumerate()
    {
        let slopes = slopes.each_ref().map(|slopes| slopes[at]);
        if !is_near(value, *exact)
            || (0..N).any(|input| !is_near(slopes[input], exact_slopes[input]))
        {
            wrong.push(format!("{inputs:?} gives {value} and {slopes:?}"));
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn equal_operands_share_the_gradient_of_min_and_max_and_a_nan_wins() {
    let cases = [
        ([20.0, -1e9], 20.0, [1.0, 0.0]),
        ([-INF, 0.0], 0.0, [0.0, 1.0]),
        ([INF, -INF], INF, [1.0, 0.0]),
        ([3.0, 3.0], 3.0, [0.5, 0.5]),
        ([-INF, -INF], -INF, [0.5, 0.5]),
        ([NAN, 1.0], NAN, [1.0, 1.0]),
        ([INF, NAN], NAN, [1.0, 1.0]),
    ];
    check(|[a, b]| a.max(b), &cases);
    check(|[a, b]| -(-a).min(-b), &cases);
    check(|[x]| x.sqrt().max(0.5), &[([0.0], 0.5, [0.0]), ([4.0], 2.0, [0.25])]);
}

#[test]
fn a_clamp_passes_the_gradient_at_its_limits() {
    check(
        |[x, low, high]| x.clamp(low, high),
        &[
            ([1e8, -1.0, 1.0], 1.0, [0.0, 0.0, 1.0]),
            ([-INF, -1.0, 1.0], -1.0, [0.0, 1.0, 0.0]),
            ([1.0, -1.0, 1.0], 1.0, [1.0, 0.0, 0.0]),
            ([-1.0, -1.0, 1.0], -1.0, [1.0, 0.0, 0.0]),
            ([5.0, -INF, INF], 5.0, [1.0, 0.0, 0.0]),
            ([0.0, 2.0, 1.0], 1.0, [0.0, 0.0, 1.0]),
            ([NAN, -1.0, 1.0], NAN, [0.0; 3]),
            ([0.0, NAN, 1.0], NAN, [0.0; 3]),
            ([0.0, -1.0, NAN], NAN, [0.0; 3]),
        ],
    );
    check(|[x]| x.clamp(0, 6), &[([NAN], NAN, [0.0]), ([INF], 6.0, [0.0]), ([0.0], 0.0, [1.0])]);
}

#[test]
fn the_branch_that_is_not_taken_reaches_neither_value_nor_gradient() {
    check(
        |[condition, a, b]| condition.select(a, b),
        &[
            ([1.0, 2.0, -INF], 2.0, [0.0, 1.0, 0.0]),
            ([-0.0, NAN, 3.0], 3.0, [0.0, 0.0, 1.0]),
            ([-0.5, 2.0, NAN], 2.0, [0.0, 1.0, 0.0]),
        ],
    );
    let logs =
        [([0.0], 0.0, [0.0]), ([-1.0], 0.0, [0.0]), ([NAN], 0.0, [0.0]), ([2.0], 2f64.ln(), [0.5])];
    check(|[x]| x.greater(0.0).select(x.log(), 0.0), &logs);
    // Both branches read one value, and one of them is a choice itself.
    check(
        |[x, y]| {
            let twice = 2.0 * x;
            twice.lower(0).select((-twice).sqrt() * y, twice.equal(0).select(y, twice.log() / y))
        },
        &[
            ([-2.0, 3.0], 6.0, [-1.5, 2.0]),
            ([0.0, 0.0], 0.0, [0.0, 1.0]),
            ([0.5, 2.0], 0.0, [1.0, 0.0]),
        ],
    );
}

#[test]
fn comparisons_give_one_or_zero_and_no_gradient() {
    let bits = |[a, b]: [Term; 2]| {
        [a.greater(b), a.greater_equal(b), a.lower(b), a.lower_equal(b), a.equal(b)]
            .into_iter()
            .reduce(|bits, bit| bits * 10 + bit)
            .unwrap()
    };
    let cases =
        [([2.0, 1.0], 11000.0), ([-INF, 1.0], 110.0), ([0.0, -0.0], 1011.0), ([NAN, NAN], 0.0)];
    check(bits, &cases.map(|(inputs, bits)| (inputs, bits, [0.0; 2])));
    check(|[x]| x * x.detach(), &[([3.0], 9.0, [3.0])]);
}

#[test]
fn functions_have_pytorchs_limits() {
    check(
        |[x]| x.abs(),
        &[([-2.0], 2.0, [-1.0]), ([0.0], 0.0, [0.0]), ([INF], INF, [1.0]), ([NAN], NAN, [ANY])],
    );
    check(|[x]| x.square(), &[([-3.0], 9.0, [-6.0]), ([1e30], INF, [2e30])]);
    check(|[x]| x.recip(), &[([0.0], INF, [-INF]), ([-2.0], -0.5, [-0.25]), ([INF], 0.0, [0.0])]);
    check(|[x]| x.sin() + x.cos(), &[([0.0], 1.0, [1.0]), ([INF], NAN, [NAN])]);
    check(|[x]| x.erf(), &[([-INF], -1.0, [0.0]), ([1e30], 1.0, [0.0]), ([NAN], NAN, [NAN])]);
    check(
        |[x]| x.log1p(),
        &[
            ([1e-10], 1e-10, [1.0]),
            ([-1.0], -INF, [INF]),
            ([-2.0], NAN, [-1.0]),
            ([INF], INF, [0.0]),
        ],
    );
    let tail = (-30f64).exp();
    check(
        |[x]| x.softplus(),
        &[
            ([100.0], 100.0, [1.0]),
            ([0.0], 2f64.ln(), [0.5]),
            ([-30.0], tail, [tail]),
            ([-INF], 0.0, [0.0]),
            ([INF], INF, [1.0]),
            ([NAN], NAN, [NAN]),
        ],
    );
}

#[test]
fn a_power_has_pytorchs_special_cases() {
    check(
        |[x, exponent]| x.powf(exponent),
        &[
            ([2.0, 3.0], 8.0, [12.0, 8.0 * 2f64.ln()]),
            ([-2.0, 3.0], -8.0, [12.0, NAN]),
            ([-2.0, -2.0], 0.25, [0.25, NAN]),
            ([-2.0, 0.5], NAN, [NAN, NAN]),
            ([0.0, 2.0], 0.0, [0.0, 0.0]),
            ([0.0, 1.0], 0.0, [1.0, 0.0]),
            ([0.0, 0.0], 1.0, [0.0, 0.0]),
            ([0.0, 0.5], 0.0, [INF, 0.0]),
            ([0.0, -1.0], INF, [-INF, -INF]),
            ([INF, -1.0], 0.0, [0.0, ANY]),
            ([0.5, INF], 0.0, [ANY, 0.0]),
            ([1.0, INF], 1.0, [INF, 0.0]),
            ([NAN, 0.0], 1.0, [0.0, NAN]),
        ],
    );
    check(|[x]| x.powf(2), &[([-3.0], 9.0, [-6.0]), ([0.0], 0.0, [0.0])]);
}

#[test]
fn a_stable_cross_entropy_has_its_gradient_at_zero() {
    let cases = [([0.0, 1.0], 2f64.ln(), [-0.5, 0.0]), ([200.0, 0.0], 200.0, [1.0, -200.0])];
    check(|[x, y]| x.softplus() - x * y, &cases);
    check(
        |[x, y]| {
            let mut loss = x.max(0);
            loss -= x * y;
            loss += (-x.abs()).exp().log1p();
            loss
        },
        &cases,
    );
}
