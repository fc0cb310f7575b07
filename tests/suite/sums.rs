//! Long sums against f64, and sums of narrow ints.

use burn::prelude::*;
use burn::tensor::{DType, FloatDType, ops::UnfoldOptions};
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::random::cases;
use crate::support::*;

/// Equal terms round the same way again and again, so they drift the most.
const TERM: f32 = 0.7;

fn terms<const D: usize>(shape: [usize; D]) -> Tensor<D> {
    Tensor::full(shape, TERM, &Device::default())
}

/// Every element is the sum of `count` terms.
#[track_caller]
fn assert_sums<const D: usize>(sums: Tensor<D>, count: usize) {
    for sum in values(sums) {
        approx::assert_relative_eq!(sum, f64::from(TERM) * count as f64, max_relative = 1e-5);
    }
}

/// The gradient, where each element of the output has a term as its own.
fn gradient<const D: usize, const D2: usize>(
    shape: [usize; D],
    layer: impl Fn(Tensor<D>) -> Tensor<D2>,
) -> Tensor<D> {
    let x = tracked(shape);
    x.grad(&(layer(x.clone()) * TERM).sum().backward()).unwrap()
}

#[test]
fn a_hundred_million_terms() {
    // Only the kernels read a broadcast where it lies.
    let side = if backend_path(&Device::default()) == BackendPath::Stock { 3000 } else { 10_000 };
    assert_sums(
        reduce!(terms([1, side]).expand([side, side]), "a b -> 1", ReduceOp::Sum),
        side * side,
    );
}

#[test]
fn reductions_in_any_layout() {
    const LEN: usize = 100_003;
    assert_sums(reduce!(terms([8, 224, 224, 3]), "b h w c -> c", ReduceOp::Mean), 1);
    assert_sums(reduce!(terms([3, LEN]), "c n -> c", ReduceOp::Sum), LEN);
    assert_sums(reduce!(terms([LEN / 4, 40]), "n c -> c", ReduceOp::Sum), LEN / 4);
    assert_sums(reduce!(terms([LEN, 2, 2]), "n c i -> c", ReduceOp::Sum), 2 * LEN);
    assert_sums(
        reduce!(terms([LEN, 6]).sliced(s![..;-1, ..;3]), "n c -> 1", ReduceOp::Sum),
        2 * LEN,
    );
    let halves = Tensor::<2>::ones([1, 2], &Device::default()).cast(available(DType::F16));
    let rows = if backend_path(&Device::default()) == BackendPath::Cpu { 20_000_000 } else { LEN };
    let mean = values(reduce!(halves.expand([rows, 2]), "n c -> c", ReduceOp::Mean));
    approx::assert_relative_eq!(mean[..], [1.0; 2][..], max_relative = 1e-3);
}

#[test]
fn a_long_reduction_with_few_outputs_counts_every_term_once() {
    for rows in [1 << 17, (1 << 17) + 13] {
        // The largest term is in the last row, after any whole number of parts.
        let x = (r([rows, 3]) % 7).slice_fill(s![-1, ..], 9);
        let items = values(x.clone());
        let column = |first: usize| items[first..].iter().step_by(3).copied();
        let sums = [0, 1, 2].map(|first| column(first).sum::<f64>());
        assert_eq!(values(reduce!(x.clone(), "n c -> c", ReduceOp::Sum)), sums);
        assert_eq!(
            values(reduce!(x.clone().transpose(), "c n -> 1", ReduceOp::Sum)),
            [sums.iter().sum::<f64>()]
        );
        assert_eq!(
            values(reduce!(x.cast(available(DType::F16)), "n c -> c", ReduceOp::Max)),
            [9.0; 3]
        );
    }
}

#[test]
fn a_fold_with_a_deep_overlap() {
    const DEPTH: usize = 1500;
    let sums = terms([DEPTH, DEPTH + 1]).folded::<1>(0, 1);
    assert_sums(sums.narrowed(0, DEPTH as isize - 1, 2), DEPTH);
}

#[test]
fn gradients_of_repeats_pads_and_takes() {
    const COUNT: usize = 200_003;
    assert_sums(gradient([3], |bias| repeat!(bias, "c -> n 2 c", n = COUNT)), 2 * COUNT);
    assert_sums(gradient([3], |x| repeat!(x, "c -> (c n)", n = COUNT)), COUNT);
    assert_sums(gradient([1], |x| x.padded(&[(COUNT as isize, 0)], Padding::Edge)), COUNT + 1);
    for (rows, width, count) in [(1, 1, COUNT), (2, 17, COUNT / 8), (70_000, 1, COUNT / 8)] {
        let picks = || Tensor::<1, Int>::zeros([count], &Device::default());
        let by_hand =
            TakeLayerConfig::new(0).init().backward(terms([count, width]), [rows, width], picks());
        for grad in [by_hand, gradient([rows, width], |x| x.taken::<1, 2>(0, picks()))] {
            assert_sums(grad.narrowed(0, 0, 1), count);
        }
    }
}

#[test]
fn scatters_and_the_gradients_of_gathers() {
    const COUNT: usize = 70_003;
    // Dense and sparse totals, an index for each element and for each row.
    for (len, width, picked) in [(1, 2, 2), (2, 17, 1), (2_000_000, 1, 1)] {
        let picks = || Tensor::<2, Int>::zeros([COUNT, picked], &Device::default());
        let added = terms([len, width]).put_along(0, picks(), terms([1, 1]), Update::Add);
        assert_sums(added.narrowed(0, 0, 1), COUNT + 1);
        assert_sums(gradient([len, width], |x| x.taken_along(0, picks())).narrowed(0, 0, 1), COUNT);
    }
    let ones = Tensor::<1>::ones([1], &Device::default()).cast(available(DType::F16));
    let picks = Tensor::zeros([4095], &Device::default());
    assert_eq!(values(ones.clone().put_along(0, picks, ones, Update::Add)), [4096.0]);
    assert_sums(gradient([1], |value| tracked([COUNT]).assigned(s![..], value)), COUNT);
}

#[test]
fn infinities_stay_infinite_in_a_long_sum() {
    let x = terms([300]).slice_fill(s![7], f32::INFINITY);
    let picks = Tensor::<1, Int>::zeros([300], &Device::default());
    assert_eq!(values(reduce!(x.clone(), "n -> 1", ReduceOp::Sum)), [f64::INFINITY]);
    assert_eq!(
        values(TakeLayerConfig::new(0).init().backward::<1, 1, 1>(x, [1], picks)),
        [f64::INFINITY]
    );
}

#[test]
fn the_gradient_of_many_slices_that_overlap() {
    // There Burn's tape adds them, as for any tensor with many readers.
    if backend_path(&Device::default()) == BackendPath::Stock {
        return;
    }
    const SLICES: usize = 2000;
    let grad = gradient([3], |x| ops::concat((0..SLICES).map(|_| x.clone().sliced(s![1..])), 0));
    assert_sums(grad.narrowed(0, 1, 2), SLICES);
    for seed in 0..cases().div_ceil(8) {
        let (rng, mut expected) = (&mut Rng::with_seed(seed), vec![0; 48]);
        let x = tracked([6, 8]);
        let slice = |weight: i32| {
            let (top, left, step) = (rng.usize(..4), rng.usize(..5), rng.usize(1..3));
            let (rows, columns) = (top..rng.usize(top..6) + 1, left..rng.usize(left..=8));
            for row in rows.clone() {
                columns
                    .clone()
                    .step_by(step)
                    .for_each(|column| expected[8 * row + column] += weight);
            }
            let flat = x.clone().sliced(s![rows, columns;step]).flattened::<1>(0, 1);
            // Burn's fusion can get a product wrong that shares a kernel with an empty one.
            if flat.dims() == [0] { flat } else { flat * weight }
        };
        let loss = ops::concat((0..200).map(slice), 0).sum();
        assert_values(x.grad(&loss.backward()).unwrap(), [6, 8], &expected);
    }
}

#[test]
fn random_terms_give_the_same_accurate_sum_in_every_run() {
    for seed in 0..cases().div_ceil(16) {
        let rng = &mut Rng::with_seed(seed);
        let (columns, offset) = (rng.usize(1..50), rng.f32());
        let rows = 200_000 / columns;
        let items: Vec<f32> = (0..rows * columns)
            .map(|_| (rng.f32() - offset) * 10f32.powi(rng.i32(-3..3)))
            .collect();
        let x = Tensor::<2>::from_data(
            TensorData::new(items.clone(), [rows, columns]),
            &Device::default(),
        );
        let x = if rng.bool() { x } else { x.transpose().dense().transpose() };
        let [sums, again] = [(); 2].map(|()| values(reduce!(x.clone(), "n c -> c", ReduceOp::Sum)));
        assert_eq!(sums, again);
        for (column, sum) in sums.into_iter().enumerate() {
            let own = || items[column..].iter().step_by(columns).map(|&item| f64::from(item));
            assert!(
                (sum - own().sum::<f64>()).abs() <= 1e-5 * own().map(f64::abs).sum::<f64>(),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn narrow_ints_are_summed_in_the_default_int_dtype() {
    let device = Device::default();
    let narrow = [(DType::U8, 200), (DType::I8, -100), (DType::U16, 60_000), (DType::I16, -30_000)];
    for (dtype, value) in narrow.into_iter().filter(|&(dtype, _)| device.supports_dtype(dtype)) {
        let x = |shape| Tensor::<2, Int>::full(shape, value, (&device, dtype));
        for [kept, count] in [[1, 4], [40, 300], [3, 1], [2, 0]] {
            let rows = reduce!(x([kept, count]), "a b -> a", ReduceOp::Sum);
            for sums in [rows, reduce!(x([count, kept]), "b a -> a", ReduceOp::Sum)] {
                assert_eq!(sums.dtype(), device.settings().int_dtype.into());
                assert_values(sums, [kept], &vec![value * count as i32; kept]);
            }
        }
        assert_eq!(reduce!(x([2, 2]), "a b -> a", ReduceOp::Max).dtype(), dtype);
    }
}

#[test]
fn narrow_ints_never_wrap_around() {
    let device = Device::default();
    if !device.supports_dtype(DType::U8) {
        return;
    }
    let bytes = |shape| Tensor::<2, Int>::full(shape, 255, (&device, DType::U8));
    match ops::try_reduce::<2, 1, _>(bytes([3000, 3000]), "a b -> 1", ReduceOp::Sum, &[]) {
        Ok(sum) => assert_eq!(values(sum), [2_295_000_000.0]),
        refused => assert_error(refused, &["could overflow", "no i64"]),
    }
    assert_values(bytes([2, 2]).folded(0, 1), [3], &[255, 510, 255]);
    let columns = bytes([2, 2]).unsqueeze::<3>();
    assert_values(
        ops::fold4d(columns, [1, 3], [1, 2], UnfoldOptions::new([1; 2], [0; 2], [1; 2])),
        [1, 1, 1, 3],
        &[255, 510, 255],
    );
    // Windows that do not overlap add nothing.
    assert!([2, 3].map(|step| bytes([2, 2]).folded::<1>(0, step).dtype()) == [DType::U8; 2]);
}

#[test]
fn a_reduction_names_its_outputs_dtype() {
    let dtypes = [DType::F16, DType::BF16, DType::F32, DType::F64].map(available);
    for (from, to) in dtypes.into_iter().flat_map(|from| dtypes.map(|to| (from, to))) {
        for (op, pattern, results, slopes) in [
            (ReduceOp::Sum, "a b -> a", &[2, 10][..], [1.0, 1.0, 2.0, 2.0]),
            (ReduceOp::Mean, "a b -> a", &[1, 5], [0.5, 0.5, 1.0, 1.0]),
            (ReduceOp::Max, "a b -> a", &[2, 6], [0.0, 1.0, 0.0, 2.0]),
            (ReduceOp::Sum, "a b -> (a b)", &[0, 2, 4, 6], [1.0, 2.0, 3.0, 4.0]),
        ] {
            let layer = ReduceLayerConfig::new(pattern, op).with_dtype(FloatDType::from(to)).init();
            let device = Device::default().autodiff().gradient_checkpointing();
            let x = (r_on([2, 2], &device) * 2).cast(from).detach().require_grad();
            let reduced: Tensor<1> = layer.forward(x.clone());
            assert_eq!(reduced.dtype(), to);
            assert_values(reduced.clone(), [results.len()], results);
            let ramp = (r_on([results.len()], &device) + 1).cast(to).detach().require_grad();
            let taped = x.grad(&(reduced * ramp.clone()).sum().backward()).unwrap();
            for grad in [taped, layer.backward_with_input(ramp.inner(), x.inner())] {
                assert_eq!(
                    (grad.dtype(), values(grad)),
                    (from, slopes.to_vec()),
                    "{op:?} to {to:?}"
                );
            }
        }
    }
    let ones = Tensor::<1>::ones([128_256], (&Device::default(), available(DType::F16)));
    assert_eq!(values(reduce!(ones, "n -> 1", ReduceOp::Sum => FloatDType::F32)), [128_256.0]);
    assert_error(
        ReduceLayerConfig::new("n -> 1", ReduceOp::Sum)
            .with_dtype(FloatDType::F32)
            .init()
            .try_forward::<1, 1, _>(r([2]).int()),
        &["only floats"],
    );
}

#[test]
fn a_count_past_32_bits_is_right_or_refused() {
    if backend_path(&Device::default()) == BackendPath::Gpu {
        let ones = Tensor::<2>::ones([1, 1], &Device::default());
        let wide = ones.repeated::<2>("1 1 -> a a2", &[("a", 1 << 16), ("a2", 1 << 16)]);
        match ops::try_reduce::<2, 1, _>(wide, "a b -> 1", ReduceOp::Sum, &[]) {
            Ok(sum) => assert_eq!(values(sum), [2f64.powi(32)]),
            refused => assert_error(refused, &["cannot allocate 17179869184 bytes"]),
        }
    }
}
