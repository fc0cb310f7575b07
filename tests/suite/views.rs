//! Stock operations read every shape operation's result and gradient as the host does. Burn's GPU kernels
//! misread some layouts, so the lengths, steps and offsets are odd, or only partly aligned.

use burn::prelude::*;
use burn::tensor::kind::{Basic, Numeric};
use burn::tensor::{DType, Slice, module::conv1d, ops::ConvOptions};
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::oracle::Array;
use crate::support::random::{cases, shuffled};
use crate::support::*;

fn upload<K: Basic>(array: &Array, dtype: DType) -> Tensor<3, K> {
    let data = TensorData::new(array.items.clone(), array.shape.clone());
    Tensor::from_data(data.convert_dtype(dtype), (&Device::default(), dtype))
}

fn digits(rng: &mut Rng, shape: &[usize]) -> Array {
    Array::from_fn(shape, |_| rng.u64(..4))
}

/// One random shape operation on the tensor, and the same on the array.
fn moved<K: Basic>(rng: &mut Rng, x: Tensor<3, K>, array: Array) -> (Tensor<3, K>, Array) {
    let (shape, axis) = (x.dims(), rng.usize(..3));
    let (len, all) = (shape[axis], 0..shape[axis]);
    let picked = |picks: Vec<usize>| array.take(axis, &picks);
    match rng.u8(..12) {
        0..=4 => {
            let start = if rng.bool() { 0 } else { rng.usize(all) };
            let (end, step) = (rng.usize(start + 1..=len), [1, 1, 2, 3][rng.usize(..4)]);
            let mut ranges = [Slice::full(); 3];
            ranges[axis] = Slice::new(start as isize, Some(end as isize), step as isize);
            (x.sliced(ranges), picked((start..end).step_by(step).collect()))
        }
        5 => {
            let order = shuffled(rng, 3);
            (x.permuted(&[0, 1, 2].map(|at| order[at] as isize)), array.permute(&order))
        }
        6 | 7 => {
            let split = [4, 2, 1].into_iter().find(|part| shape[2] % part == 0).unwrap();
            let target = [shape[0] * shape[1], shape[2] / split, split];
            (x.reshaped(target), array.reshape(&target))
        }
        8 => {
            let row: Tensor<2, K> = x.indexed(axis as isize, 0);
            let pattern = ["a b -> 3 a b", "a b -> a 3 b", "a b -> a b 3"][axis];
            (row.repeated(pattern, &[]), picked(vec![0; 3]))
        }
        9 => {
            let (row, step): (Tensor<2, K>, _) = (x.indexed(1, 0), rng.usize(1..6));
            let size = rng.usize(1..=shape[2].min(4));
            let frames = [shape[0], (shape[2] - size) / step + 1, size];
            (
                row.unfolded(1, size, step),
                Array::from_fn(&frames, |at| array.at(&[at[0], 0, at[1] * step + at[2]])),
            )
        }
        10 => (x.rolled(&[-1], &[axis as isize]), picked(all.map(|at| (at + 1) % len).collect())),
        _ => (
            ops::concat([x.clone().flipped(&[axis as isize]), x], axis as isize),
            picked(all.clone().rev().chain(all).collect()),
        ),
    }
}

fn chain<K: Basic>(seed: u64, x: Tensor<3, K>, array: Array) -> (Tensor<3, K>, Array) {
    let rng = &mut Rng::with_seed(seed);
    (0..rng.usize(1..4)).fold((x, array), |(x, array), _| moved(rng, x, array))
}

fn parent(rng: &mut Rng) -> [usize; 3] {
    [rng.usize(1..4), rng.usize(2..8), [7, 8, 9, 14, 16, 18, 64][rng.usize(..7)]]
}

#[track_caller]
fn assert_is<K: Basic>(tensor: Tensor<3, K>, array: Array) {
    assert_eq!(tensor.dims()[..], array.shape);
    assert_eq!(values(tensor), array.items.iter().map(|&item| item as f64).collect::<Vec<_>>());
}

fn check_consumers<K: Numeric>(view: &Tensor<3, K>, array: &Array) {
    let x = || view.clone();
    assert_is(x(), array.clone());
    assert_is(x() + 1, array.map(|item| item + 1));
    assert_is(x() * upload(array, view.dtype()), array.map(|item| item * item));
    assert_is(Tensor::cat(vec![x(), x()], 1), Array::concat(&[array.clone(), array.clone()], 1));
    let half = array.shape[2].div_ceil(2);
    assert_is(x().slice(s![.., .., ..half]) + 0, array.take(2, &(0..half).collect::<Vec<_>>()));
}

fn check_float_consumers(rng: &mut Rng, view: Tensor<3>, array: &Array) {
    check_consumers(&view, array);
    let ([a, b, c], dtype, axis) = (view.dims(), view.dtype(), rng.usize(..3));
    let lines: Vec<_> = (0..array.shape[axis]).map(|at| array.take(axis, &[at])).collect();
    assert_is(
        view.clone().sum_dim(axis),
        Array::from_fn(&lines[0].shape, |at| lines.iter().map(|line| line.at(&at)).sum()),
    );
    assert_is(
        view.clone().cast(if dtype == DType::F32 { available(DType::F16) } else { DType::F32 }),
        array.clone(),
    );
    // On a GPU, autotune compiles many kernels for each of these.
    if rng.u64(..150) < cases().pow(2) / 20 {
        let (matrix, kernel) = (digits(rng, &[1, c, 2]), digits(rng, &[2, b, 1]));
        let product = Array::from_fn(&[a, b, 2], |at| {
            (0..c).map(|k| array.at(&[at[0], at[1], k]) * matrix.at(&[0, k, at[2]])).sum()
        });
        assert_is(view.clone().matmul(upload(&matrix, dtype)), product);
        let mixed = Array::from_fn(&[a, 2, c], |at| {
            (0..b).map(|k| array.at(&[at[0], k, at[2]]) * kernel.at(&[at[1], k, 0])).sum()
        });
        assert_is(
            conv1d(view, upload(&kernel, dtype), None, ConvOptions::new([1], [0], [1], 1)),
            mixed,
        );
    }
}

#[test]
fn stock_operations_read_each_result() {
    for seed in 0..(2 * cases()).min(200) {
        let rng = &mut Rng::with_seed(seed + 1000);
        let (shape, dtype) = (
            parent(rng),
            available([DType::F32, DType::F32, DType::F16, DType::U8][rng.usize(..4)]),
        );
        let array = digits(rng, &shape);
        println!("seed {seed}");
        if dtype.is_float() {
            let (view, array) = chain(seed, upload(&array, dtype), array);
            check_float_consumers(rng, view, &array);
        } else {
            let (view, array) = chain::<Int>(seed, upload(&array, dtype), array);
            check_consumers(&view, &array);
        }
    }
}

#[test]
fn stock_operations_read_each_gradient() {
    for seed in 0..cases() {
        let rng = &mut Rng::with_seed(seed + 2000);
        let (shape, dtype) = (parent(rng), available([DType::F32, DType::F16][rng.usize(..2)]));
        let numbers = oracle::numbered(&[shape.into()]).remove(0);
        let x: Tensor<3> = upload(&digits(rng, &shape), dtype).autodiff().require_grad();
        let (output, origins) = chain(seed, x.clone(), numbers.clone());
        // The operations' upstream gradient is a view of the concat's.
        let (mut wider, extra) = (origins.shape.clone(), rng.usize(1..4));
        let joined = ops::concat(
            [output.clone(), Tensor::zeros([wider[0], wider[1], extra], (&x.device(), dtype))],
            2,
        );
        wider[2] += extra;
        let weights = digits(rng, &wider);
        let mut expected = numbers.map(|_| 0);
        let own = weights.take(2, &(0..origins.shape[2]).collect::<Vec<_>>());
        origins
            .items
            .iter()
            .zip(own.items)
            .for_each(|(&number, weight)| expected.items[number as usize] += weight);
        println!("seed {seed}");
        check_consumers(
            &x.grad(&(joined * upload(&weights, dtype)).sum().backward()).unwrap(),
            &expected,
        );
    }
}

#[test]
fn strides_that_no_vector_fits() {
    let starts = [0, 14, 28, 42, 49, 63, 77, 91].map(|start| start..start + 4);
    let rows: Vec<_> = starts.into_iter().flatten().collect();
    assert_values(r([2, 7, 7]).sliced(s![.., ..;2, ..4]) + 0, [2, 4, 4], &rows);
    let rows: Vec<_> = (0..18).flat_map(|row| 14 * row..14 * row + 8).collect();
    assert_values(
        r([3, 6, 14]).sliced(s![.., .., ..8]).reshaped([18, 2, 4]) + 0,
        [18, 2, 4],
        &rows,
    );
    let a = tracked([2, 2, 4]);
    let grads =
        ramp_loss(ops::concat([a.clone().flattened::<2>(1, 2), tracked([2, 2])], 1)).backward();
    assert_values(a.grad(&grads).unwrap(), [2, 2, 4], &(1..=8).chain(11..=18).collect::<Vec<_>>());
}

#[test]
fn every_move_can_be_captured_and_replayed() {
    in_own_process(None, capture_and_replay);
}

fn capture_and_replay() {
    let device = Device::default();
    let picks = Tensor::<1, Int>::from_data([2, -1, 0], &device);
    let work = |x: Tensor<2>| {
        let joined =
            ops::concat(vec![x.sliced(s![.., 1..;2]); 40], 1).padded(&[(2, 1)], Padding::Reflect);
        let frames: Tensor<3> =
            joined.rolled(&[1], &[0]).taken::<1, 2>(0, picks.clone()).unfolded(1, 3, 2);
        reduce!(frames.folded::<2>(1, 2), "a b -> b", ReduceOp::Max)
    };
    // Not every backend records launches, so stock Burn sets the bar.
    let stock = burn::tensor::capture(&device, {
        let x = r([4, 5]);
        move || Tensor::cat(vec![x.clone(); 2], 1)
    })
    .is_hardware();
    let (x, expected) = (r([4, 5]), values(work(r([4, 5]))));
    let mut captured = burn::tensor::capture(&device, || work(x.clone()));
    assert_eq!(captured.is_hardware(), stock);
    // SAFETY: the closure and its tensors live as long as the graph, and no other thread has them.
    assert_eq!(values(unsafe { captured.replay() }.clone()), expected);
}
