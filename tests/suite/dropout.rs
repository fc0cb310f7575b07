//! Dropout inside a formula.

use burn::prelude::*;
use burn::tensor::DType;
use burn_shape_layers::prelude::*;

use crate::support::*;

const LEN: usize = 1 << 14;

fn ones(shape: [usize; 2]) -> Tensor<2> {
    Tensor::ones(shape, &Device::default().autodiff())
}

/// Asserts that a share of the places is within six deviations of this probability.
#[track_caller]
fn assert_share(holds: impl Iterator<Item = bool>, probability: f64) {
    let (count, all) =
        holds.fold((0.0, 0.0), |(count, all), holds| (count + f64::from(holds), all + 1.0));
    let deviation = (probability * (1.0 - probability) / all).sqrt();
    assert!((count / all - probability).abs() <= 6.0 * deviation, "{count} of {all}");
}

#[test]
fn it_drops_at_its_rate_and_scales_the_rest() {
    for (probability, dtype) in
        [(0.1, DType::F32), (0.75, available(DType::F16)), (0.0, DType::F32)]
    {
        let [y] =
            Elementwise::new(|[x]| [x.dropout(probability)]).forward([ones([4, LEN]).cast(dtype)]);
        let y = values(y);
        assert_share(y.iter().map(|&y| y == 0.0), probability);
        assert!(y.iter().all(|&y| y == 0.0 || (y * (1.0 - probability) - 1.0).abs() < 1e-6));
    }
}

#[test]
fn rows_calls_neighbours_and_dropouts_are_independent() {
    // Each row reads the same elements.
    let twice = Elementwise::new(|[x]| [x.dropout(0.5), x.dropout(0.5)]);
    let call = || twice.forward([ones([1, LEN]).expand([2, LEN])]).map(values);
    let ([first, second], [again, _]) = (call(), call());
    let shifts = [1, 2, 16, 512, LEN].map(|shift| &first[shift..]);
    for other in [&second[..], &again[..]].into_iter().chain(shifts) {
        assert_share(first.iter().zip(other).map(|(one, other)| one == other), 0.5);
    }
}

#[test]
fn both_directions_use_one_mask() {
    let formula = Elementwise::new(|[x, bias]| {
        let dropped = (x + bias).dropout(0.5);
        [dropped + dropped.row_max().detach() * 8]
    });
    let plain = Device::default().autodiff();
    for (device, shape) in
        [(plain.clone(), [300, 129]), (plain.gradient_checkpointing(), [2, 40_000])]
    {
        let x = Tensor::<2>::ones([shape[1], shape[0]], &device).require_grad();
        let bias = Tensor::<1>::zeros([shape[1]], &device).require_grad();
        let [y] = formula.apply((x.clone().transpose(), bias.clone()));
        // The square's gradient reads `y`, which checkpointing computes again.
        let grads = (y.clone() * y.clone()).sum().backward();
        let expected: Vec<f64> = values(y).iter().map(|y| 2.0 * y * (y - 16.0)).collect();
        assert_share(expected.iter().map(|&grad| grad == 0.0), 0.5);
        assert!(values(x.grad(&grads).unwrap().transpose()) == expected);
        let sums =
            (0..shape[1]).map(|column| expected[column..].iter().step_by(shape[1]).sum::<f64>());
        assert!(sums.eq(values(bias.grad(&grads).unwrap())));
    }
}

#[test]
fn a_seed_repeats_the_mask() {
    // Other tests draw from the device's generator too.
    in_own_process(None, || {
        let (dropout, x) = (Elementwise::new(|[x]| [x.dropout(0.5)]), ones([8, 32]));
        let [first, other, again] = [1, 2, 1].map(|seed| {
            x.device().seed(seed);
            values(dropout.forward_concat([x.clone()], 0))
        });
        assert!(first == again && first != other);
    });
}

#[test]
fn it_does_nothing_on_a_plain_device() {
    let dropout = Elementwise::new(|[x]| [x.dropout(0.9)]);
    assert_same(dropout.forward_concat([r([5, 7])], 0), r([5, 7]));
    let [grad] = dropout.backward([r([5, 7])], [r([5, 7])]);
    assert_same(grad, r([5, 7]));
    assert_eq!(dropout.forward_concat([ones([0, 3])], 0).dims(), [0, 3]);
}

#[test]
fn what_has_no_right_result_is_refused() {
    for probability in [-0.1, 1.0, f64::NAN] {
        let words = ["dropout's probability", "at least 0 and below 1"];
        assert_error(Elementwise::try_new(|[x]| [x.dropout(probability)]), &words);
    }
    let text = br#"{"inputs": 1, "steps": [{"op": {"dropout": 10}, "of": [0]}], "outputs": [1]}"#;
    assert_error(Elementwise::<1, 1>::load_binary(text), &["probability is 10"]);
    assert_error(
        Elementwise::try_new(|[x]| [(0..33).fold(x, |x, _| x.dropout(0.1))]),
        &["dropouts is 33"],
    );
    let dropout = Elementwise::new(|[x]| [x.dropout(0.5)]);
    assert_error(dropout.try_backward([ones([2, 2])], [ones([2, 2])]), &["only the tape knows"]);
}
