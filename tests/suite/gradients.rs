//! Gradients of whole expressions: beside stock Burn, and by finite differences.

use approx::assert_relative_eq;
use burn::prelude::*;
use burn::tensor::{DType, TensorData};
use burn_shape_layers::prelude::*;

use crate::support::*;

/// Compares two spellings of a loss, with and without checkpointing. The input is not a leaf,
/// so that checkpointing has something to make again.
#[track_caller]
fn assert_same_gradient<const D: usize>(
    shape: [usize; D],
    ours: impl Fn(Tensor<D>) -> Tensor<1>,
    stock: impl Fn(Tensor<D>) -> Tensor<1>,
) {
    let plain = Device::default().autodiff();
    for device in [plain.clone(), plain.gradient_checkpointing()] {
        let gradient = |loss: &dyn Fn(Tensor<D>) -> Tensor<1>| {
            let x = r_on(shape, &device).require_grad();
            x.grad(&loss(x.clone() + 1).backward()).unwrap()
        };
        assert_same(gradient(&ours), gradient(&stock));
    }
}

#[test]
fn pieces_that_are_unused_used_twice_or_empty() {
    let loss =
        |first: Tensor<2>, last: Tensor<2>| ramp_loss(first.clone() * first) + ramp_loss(last);
    assert_same_gradient(
        [3, 8],
        |x| {
            let [first, _, _, last] =
                SplitLayerConfig::sizes(1, vec![2, 0, 3, 3]).init().forward_array(x);
            loss(first, last)
        },
        |x| loss(x.clone().narrow(1, 0, 2), x.narrow(1, 5, 3)),
    );
}

#[test]
fn an_input_that_is_also_used_elsewhere() {
    let loss = |whole: Tensor<2>, row: Tensor<2>| ramp_loss(whole * row);
    assert_same_gradient(
        [3, 4],
        |x| loss(x.clone(), ops::chunk(x, 0, 3).remove(1)),
        |x| loss(x.clone(), x.narrow(0, 1, 1)),
    );
}

#[test]
fn a_split_of_a_split() {
    assert_same_gradient(
        [4, 6],
        |x| {
            let [top, bottom] = SplitLayerConfig::chunks(0, 2).init().forward_array(x);
            let columns: Vec<Tensor<1>> = ops::unstack(bottom, 1);
            ramp_loss(top) + ramp_loss(columns[4].clone() * columns[1].clone())
        },
        |x| {
            let column = |at: usize| x.clone().slice(s![2.., at]);
            ramp_loss(x.clone().narrow(0, 0, 2)) + ramp_loss(column(4) * column(1))
        },
    );
}

#[test]
fn a_recurrence_whose_pieces_enter_at_different_depths() {
    let recur = |steps: Vec<Tensor<2>>| {
        let states = steps.into_iter().scan(None, |state: &mut Option<Tensor<2>>, step| {
            *state = Some(state.take().map_or(step.clone(), |state| step - state));
            state.clone()
        });
        states.collect::<Vec<_>>()
    };
    assert_same_gradient(
        [2, 70, 2],
        |x| ramp_loss(ops::stack::<2, 3, _>(recur(ops::unstack(x, 1)), 1)),
        |x| {
            ramp_loss(Tensor::stack::<3>(
                recur(x.iter_dim(1).map(|step| step.squeeze_dim(1)).collect()),
                1,
            ))
        },
    );
}

#[test]
fn views_are_made_again_under_checkpointing() {
    let square = |x: Tensor<2>| ramp_loss(x.clone() * x);
    assert_same_gradient(
        [4, 6],
        |x| square(ops::contiguous(ops::reshape(ops::slice(x, s![1..;2, ..;-1]), &[3, 4]))),
        |x| square(x.slice(s![1..;2, ..;-1]).reshape([3, 4])),
    );
    assert_same_gradient(
        [4, 6],
        |x| square(ops::reshape(ops::slice(x, s![1..]), &[9, 2])),
        |x| square(x.slice(s![1..]).reshape([9, 2])),
    );
    // A reshape that had to copy is let go, though the product's gradient needs it.
    in_own_process(None, || {
        burn_shape_layers::reuse::set_cap(0);
        let kept = |device: Device| {
            let (x, mut loss) = (r_on([100, 100], &device).require_grad(), None);
            let flat = || rearrange!(x.clone().sliced(s![1..]), "a b -> (b a)");
            allocation_counter::measure(|| loss = Some((flat() * flat()).sum())).bytes_current
        };
        let device = Device::flex().autodiff();
        assert!(kept(device.clone()) > 70_000 && kept(device.gradient_checkpointing()) < 20_000);
    });
}

#[test]
fn a_leaf_can_be_split_again_after_a_backward_pass() {
    let x = tracked([4]);
    for (piece, expected) in [(0, [1, 2, 0, 0]), (1, [0, 0, 1, 2])] {
        let grads = ramp_loss(ops::chunk(x.clone(), 0, 2).remove(piece)).backward();
        assert_values(x.grad(&grads).unwrap(), [4], &expected);
    }
}

#[test]
fn finite_differences_agree() {
    let model = |x: Tensor<2>| {
        let [left, right] = SplitLayerConfig::balanced(1, 2).init().forward_array(x.clone().sin());
        let joined = ops::concat([right.tanh(), ops::slice(x, s![..;-1, ..;2]), left], 1);
        let grid: Tensor<3> = ops::expand_dims(ops::reshape::<2, 2, _>(joined, &[-1, 2]), &[0]);
        let repeated: Tensor<2> = ops::repeat(grid, "1 (a b) c -> (c 2) (b a)", &[("a", 4)]);
        ramp_loss(ops::stack::<1, 2, _>(ops::unstack(repeated.cos(), 0), -1).square())
    };
    let device = Device::flex().autodiff();
    let tensor = |point: &[f64]| {
        Tensor::from_data(TensorData::new(point.to_vec(), [3, 5]), (&device, DType::F64))
    };
    let point: Vec<f64> = (0..15).map(|at| f64::from(at).sqrt() - 2.0).collect();
    let x = tensor(&point).require_grad();
    let gradient = values(x.grad(&model(x.clone()).backward()).unwrap());
    for (at, &analytic) in gradient.iter().enumerate() {
        let moved = |by: f64| {
            let mut point = point.clone();
            point[at] += by;
            values(model(tensor(&point)))[0]
        };
        assert_relative_eq!(
            analytic,
            (moved(1e-6) - moved(-1e-6)) / 2e-6,
            epsilon = 1e-5,
            max_relative = 1e-6
        );
    }
}

#[test]
fn a_layer_that_changes_nothing_gives_a_node_of_its_own() {
    let layers: [fn(Tensor<2>) -> Tensor<2>; 7] = [
        |x| x.reshaped([1, 1]),
        |x| x.flattened(1, 1),
        |x| ops::concat([x], 0),
        |x| repeat!(x, "a b -> (a n) b", n = 1),
        |x| x.sliced(s![..]),
        |x| ops::chunk(x, 0, 1).remove(0),
        |x| x.dense(),
    ];
    for layer in layers {
        let x = r([1, 1]).autodiff();
        let (a, b) = (x.clone().require_grad(), layer(x).require_grad());
        let grads = (a.clone() * 2 + b.clone() * 3).sum().backward();
        assert_eq!([a, b].map(|leaf| values(leaf.grad(&grads).unwrap())), [[2.0], [3.0]]);
    }
}

#[test]
fn each_piece_of_a_leaf_can_have_a_backward_pass_of_its_own() {
    let x = tracked([2, 1]);
    for (row, expected) in x.clone().unstacked::<1>(0).into_iter().zip([[1, 0], [0, 1]]) {
        assert_values(x.grad(&row.sum().backward()).unwrap(), [2, 1], &expected);
    }
}

#[test]
fn many_slices_of_one_tensor_add_up_however_they_overlap() {
    for seed in 0..random::cases().min(40) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let range = |rng: &mut fastrand::Rng| {
            let start = rng.isize(0..5);
            let end = if seed % 2 == 0 { start + 1 } else { rng.isize(start + 1..6) };
            burn::tensor::Slice::new(start, Some(end), [1, 1, 2, -1][rng.usize(..4)])
        };
        let cuts: Vec<_> = (0..rng.usize(1..6))
            .map(|_| [if seed % 4 == 3 { range(rng) } else { (..).into() }, range(rng)])
            .collect();
        let loss = |x: Tensor<2>, cut: fn(Tensor<2>, [burn::tensor::Slice; 2]) -> Tensor<2>| {
            cuts.iter().fold(ramp_loss(x.clone()), |total, &ranges| {
                total + ramp_loss(cut(x.clone(), ranges))
            })
        };
        assert_same_gradient(
            [5, 5],
            |x| loss(x, |x, ranges| x.sliced(ranges)),
            |x| loss(x, |x, ranges| x.slice(ranges)),
        );
    }
}
