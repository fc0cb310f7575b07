//! Inputs on which other libraries' pads, windows, takes and reductions fail, and bad input.

use burn::prelude::*;
use burn::tensor::ops::UnfoldOptions;
use burn::tensor::{DType, module};
use burn_shape_layers::prelude::*;

use crate::support::*;

fn gradient<const D: usize>(x: Tensor<D>, loss: impl Fn(Tensor<D>) -> Tensor<1>) -> Tensor<D> {
    let x = x.autodiff().require_grad();
    x.grad(&loss(x.clone()).backward()).unwrap()
}

fn unit() -> UnfoldOptions {
    UnfoldOptions::new([1, 1], [0, 0], [1, 1])
}

#[test]
fn a_pad_may_be_wider_than_its_axis_or_crop_it() {
    let x = |len| r([len]) + 1;
    assert_values(x(3).padded(&[(4, 1)], Padding::Reflect), [8], &[1, 2, 3, 2, 1, 2, 3, 2]);
    assert_values(gradient(x(3), |x| x.padded(&[(4, 1)], Padding::Edge).sum()), [3], &[5, 1, 2]);
    assert_values(x(4).padded(&[(-1, 2)], Padding::Circular), [5], &[2, 3, 4, 2, 3]);
    assert_values(x(3).padded(&[(-4, 2)], Padding::Constant(9.0)), [1], &[9]);
    assert_values(r([0]).padded(&[(1, 1)], Padding::Constant(-2.0)), [2], &[-2, -2]);
    assert_values(
        x(3).int().padded_to_multiple(&[4], Padding::Constant(-7.0)),
        [4],
        &[1, 2, 3, -7],
    );
    let mask = r([1]).bool().padded(&[(1, 0)], Padding::Constant(1.0));
    assert_values(mask.int(), [2], &[1, 0]);
    let masked =
        x(1).cast(available(DType::F16)).padded(&[(0, 2)], Padding::Constant(f64::NEG_INFINITY));
    assert_eq!(values(masked), [1.0, f64::NEG_INFINITY, f64::NEG_INFINITY]);
    let long = x(3).padded(&[(100_000, 0)], Padding::Symmetric);
    assert_values(long.narrowed(0, -7, 7), [7], &[3, 3, 2, 1, 1, 2, 3]);
}

#[test]
fn rolls_take_any_shift() {
    assert_values(r([5]).rolled(&[-7], &[0]), [5], &[2, 3, 4, 0, 1]);
    assert_values(r([3]).rolled(&[isize::MIN, isize::MAX], &[0, -1]), [3], &[1, 2, 0]);
}

#[test]
fn col2im_adds_overlaps_and_keeps_an_infinity_in_its_place() {
    let columns = ops::unfold4d(r([1, 1, 2, 3]) + 1, [2, 2], unit());
    assert_values(ops::fold4d(columns, [2, 3], [2, 2], unit()), [1, 1, 2, 3], &[1, 4, 3, 4, 10, 6]);
    let column = Tensor::from_data([[[1.0], [f32::INFINITY], [3.0], [4.0]]], &Device::default());
    assert_eq!(
        values(ops::fold4d::<Float>(column, [2, 2], [2, 2], unit())),
        [1.0, f64::INFINITY, 3.0, 4.0]
    );
    let (image, options) =
        (r_on([2, 3, 7, 6], &Device::flex()), || UnfoldOptions::new([2, 1], [1, 2], [1, 2]));
    let columns = module::unfold4d(image.clone(), [3, 2], options());
    assert_same(ops::unfold4d(image, [3, 2], options()), columns.clone());
    assert_same(
        ops::fold4d(columns.clone(), [7, 6], [3, 2], options()),
        module::fold4d(columns, [7, 6], [3, 2], options()),
    );
}

#[test]
fn sums_of_halves_do_not_stall() {
    let device = Device::default();
    for dtype in [DType::F16, DType::BF16].into_iter().filter(|&dtype| device.supports_dtype(dtype))
    {
        let (one, picks) =
            (|| Tensor::<1>::ones([1], (&device, dtype)), Tensor::<1, Int>::zeros([4096], &device));
        let total = |x: Tensor<1>| x.cast(DType::F32).sum();
        let losses: [&dyn Fn(Tensor<1>) -> Tensor<1>; 3] = [
            &|x| total(x.taken(0, picks.clone())),
            &|x| total(repeat!(x, "a -> (a 4096)")),
            &|x| total(x.padded(&[(4095, 0)], Padding::Edge)),
        ];
        losses.into_iter().for_each(|loss| assert_values(gradient(one(), loss), [1], &[4096]));
        assert_values(reduce!(one().expand([4096]), "a -> 1", ReduceOp::Sum), [1], &[4096]);
        assert_values(reduce!(one().expand([100_000]) * 8, "a -> 1", ReduceOp::Mean), [1], &[8]);
    }
}

#[test]
fn ties_share_the_gradient_and_a_nan_wins() {
    let tensor = |items: [f32; 4]| Tensor::<1>::from_data(items, &Device::default());
    let shares =
        gradient(tensor([7.0, 7.0, 7.0, 1.0]), |x| reduce!(x, "a -> 1", ReduceOp::Max) * 3);
    assert_values(shares, [4], &[1, 1, 1, 0]);
    for op in [ReduceOp::Max, ReduceOp::Min] {
        assert!(values(reduce!(tensor([1.0, f32::NAN, 9.0, -9.0]), "a -> 1", op))[0].is_nan());
        let (x, layer) =
            (tensor([f32::NAN, 1.0, 9.0, f32::NAN]), ReduceLayerConfig::new("a -> 1", op).init());
        assert_values(gradient(x.clone(), |x| layer.forward::<1, 1, _>(x) * 4), [4], &[2, 0, 0, 2]);
        assert_values(layer.backward_with_input(r([1]) + 4, x), [4], &[2, 0, 0, 2]);
    }
    assert_values(reduce!(r([2, 2]).bool(), "a b -> a", ReduceOp::Min).int(), [2], &[0, 1]);
    assert_values(reduce!(r([2, 2]).int() - 2, "a b -> b", ReduceOp::Max), [2], &[0, 1]);
    assert_values(reduce!(r([2, 0]), "a b -> a", ReduceOp::Sum), [2], &[0, 0]);
    assert!(values(reduce!(r([1, 0]), "a b -> a", ReduceOp::Mean))[0].is_nan());
}

#[test]
fn an_int_pad_constant_is_exact_or_refused() {
    let dtype = available(DType::I64);
    let pad = |value| ops::try_pad(r([1]).int().cast(dtype), &[(1, 0)], Padding::Constant(value));
    let large: &[i64] =
        if dtype == DType::I64 { &[i64::MIN, (1 << 53) + 2, 10i64.pow(18)] } else { &[] };
    for &value in large.iter().chain(&[i32::MIN.into(), (1 << 24) + 1]) {
        assert_eq!(pad(value as f64).unwrap().into_data().iter::<i64>().next(), Some(value));
    }
    for value in [1.5, -0.5, i64::MAX as f64, f64::INFINITY] {
        assert_error(pad(value), &["PadLayer", "cannot hold the padding's constant exactly"]);
    }
    let load = |text: &str| {
        let json =
            format!(r#"{{"widths": {{"pairs": [[1, 0]]}}, "padding": {{"constant": {text}}}}}"#);
        PadLayerConfig::load_binary(json.as_bytes())
    };
    assert_eq!(
        load("9007199254740994").unwrap(),
        PadLayerConfig::new(vec![(1, 0)], Padding::Constant(9007199254740994.0))
    );
    for text in
        ["9007199254740993", "-9223372036854775807", "18446744073709551615", "\"9007199254740993\""]
    {
        assert_error(load(text), &["padding.constant", text, "would be rounded"]);
    }
}

#[test]
fn unpack_undoes_pack_and_keeps_an_empty_piece_in_its_place() {
    let (a, empty, b) = (tracked([2]), tracked([2, 0]), tracked([2, 2, 2]));
    let (packed, shapes): (Tensor<2>, _) = ops::pack((a.clone(), empty, b.clone()), "n *");
    assert_values(packed.clone(), [2, 5], &[0, 0, 1, 2, 3, 1, 4, 5, 6, 7]);
    let (first, none, last): (Tensor<1>, Tensor<2>, Tensor<3>) =
        ops::unpack(packed, &shapes, "n *");
    assert_eq!(none.dims(), [2, 0]);
    assert_same(last.clone(), b.clone());
    let grads = (ramp_loss(first) + ramp_loss(last)).backward();
    assert_values(a.grad(&grads).unwrap(), [2], &[1, 2]);
    assert_values(b.grad(&grads).unwrap(), [2, 2, 2], &[1, 2, 3, 4, 5, 6, 7, 8]);
    let layer = UnpackLayerConfig::new("* d", vec![vec![], vec![-1, 1]]).init();
    assert_values(layer.backward((r([2]), r([2, 1, 2])), [3, 2]), [3, 2], &[0, 1, 0, 1, 2, 3]);
}

#[test]
fn bad_input_names_its_cause() {
    let (x, zero) = (|| r([2, 3]), Padding::Constant(0.0));
    assert_error(ops::try_pad(x(), &[(1, 1); 3], zero), &["PadLayer", "axes to pad is 3"]);
    assert_error(ops::try_pad(x(), &[(-2, -2)], zero), &["axis 1 has length 3", "crop"]);
    assert_error(ops::try_pad(r([0]), &[(1, 0)], Padding::Edge), &["only a constant"]);
    assert_error(ops::try_pad(x(), &[(isize::MAX, isize::MAX)], Padding::Edge), &["too large"]);
    assert_error(ops::try_pad(x().int(), &[(1, 1)], Padding::Constant(f64::NAN)), &["cannot hold"]);
    assert_error(ops::try_pad_to_multiple(x(), &[0], zero), &["multiple is 0"]);
    assert_error(ops::try_roll(x(), &[1, 2, 3], &[0, 1]), &["RollLayer", "shifts is 3"]);
    assert_error(ops::try_flip(x(), &[1, -1]), &["FlipLayer", "named twice"]);
    assert_error(ops::try_unfold::<2, 3, _>(x(), 1, 4, 1), &["length 3", "size of 4"]);
    assert_error(ops::try_unfold::<2, 3, _>(x(), 1, 2, 0), &["step on axis 1 is 0"]);
    assert_error(ops::try_fold::<2, 1, _>(x(), 0, usize::MAX), &["too large"]);
    assert_error(ops::try_fold::<2, 1, _>(x().bool(), 0, 1), &["bools cannot be added"]);
    assert_error(ops::try_unfold4d(r([1, 1, 2, 2]), [3, 1], unit()), &["axis 2", "kernel's 3"]);
    assert_error(ops::try_unfold4d(r([1, 1, 2, 2]), [0, 1], unit()), &["kernel's size is 0"]);
    assert_error(
        ops::try_fold4d(r([1, 4, 3]), [2, 3], [2, 2], unit()),
        &["axis 2 has length 3", "2 positions"],
    );
    assert_error(ops::try_narrow(x(), 1, 2, 2), &["no 2 indices from 2 on"]);
    assert_error(ops::try_index::<2, 1, _>(x(), 0, -3), &["index -3 is out of range"]);
    assert_error(
        ops::try_reduce::<2, 1, _>(r([2, 0]), "a b -> a", ReduceOp::Max, &[]),
        &["no maximum"],
    );
    assert_error(
        ops::try_reduce::<2, 1, _>(x().int(), "a b -> a", ReduceOp::Mean, &[]),
        &["only floats"],
    );
    assert_error(ops::try_pack::<2, _>((x(), r([3])), "a *"), &["PackLayer", "input 1", "axis 0"]);
    assert_error(ops::try_pack::<2, _>([x()], "a b"), &["`*`"]);
    assert_error(
        ops::try_unpack::<2, _, [Tensor<2>; 1]>(x(), &[vec![2]], "a *"),
        &["the shapes hold 2"],
    );
    let largest = ReduceLayerConfig::new("a b -> a", ReduceOp::Max).init();
    assert_error(largest.try_backward::<2, 1>(r([2]), [2, 3]), &["backward_with_input"]);
}
