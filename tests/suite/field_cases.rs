//! Small inputs for kinds of fault that were reported against Burn, candle, PyTorch,
//! ONNX Runtime and MLX.

use burn::prelude::*;
use burn::tensor::{DType, TensorData};
use burn_shape_layers::prelude::*;

use crate::support::*;

fn lens(pieces: &[Tensor<1>]) -> Vec<usize> {
    pieces.iter().map(|piece| piece.dims()[0]).collect()
}

#[test]
fn chunks_keep_their_count() {
    assert_eq!(lens(&ops::chunk(r([5]), 0, 4)), [2, 2, 1, 0]);
    assert_eq!(lens(&ops::chunk(r([6]), 0, 4)), [2, 2, 2, 0]);
    assert_eq!(lens(&ops::split_balanced(r([6]), 0, 4)), [2, 2, 1, 1]);
    assert_error(ops::try_chunk(r([4]), 0, 0), &["at least 1"]);
}

#[test]
fn an_empty_piece_keeps_its_place() {
    let pieces = ops::split(r([5]), 0, &[2, 0, 3]);
    assert_eq!(lens(&pieces), [2, 0, 3]);
    assert_values(pieces[2].clone(), [3], &[2, 3, 4]);
}

#[test]
fn onnx_bounds_walk_down_and_clamp() {
    let slice = |len, start, end, step| ops::slice_onnx(r([len]), &[start], &[end], &[0], &[step]);
    assert_values(slice(10, 8, 2, -2), [3], &[8, 6, 4]);
    assert_values(slice(4, -1, i64::MIN, -1), [4], &[3, 2, 1, 0]);
    assert_values(slice(4, -1, i64::MAX, -1), [0], &[]);
    assert_values(slice(5, 0, 5, i64::MAX), [1], &[0]);
    assert_values(slice(5, 0, 5, 1 << 32), [1], &[0]);
}

#[test]
fn an_empty_slice_has_a_gradient_of_zeros() {
    let x = tracked([3]);
    let grads = ops::slice(x.clone(), s![1..1]).sum().backward();
    assert_values(x.grad(&grads).unwrap(), [3], &[0, 0, 0]);
}

#[test]
fn an_empty_input_has_an_empty_gradient() {
    let (empty, x) = (tracked([0]), tracked([2]));
    let grads = ramp_loss(ops::concat([empty.clone(), x.clone()], 0)).backward();
    assert_values(empty.grad(&grads).unwrap(), [0], &[]);
    assert_values(x.grad(&grads).unwrap(), [2], &[1, 2]);
}

#[test]
fn empty_tensors_reshape_and_join() {
    let swap = ReshapeLayerConfig::new(vec![4, 0]).with_allow_zero(true).init();
    assert_values(swap.forward(r([0, 4])), [4, 0], &[]);
    assert_same(ops::concat([r([2, 3]), r([2, 0])], 1), r([2, 3]));
    assert_values(ops::stack([r([0, 3]), r([0, 3])], 0), [2, 0, 3], &[]);
}

#[test]
fn negative_new_axes_count_in_the_output() {
    assert_values(ops::expand_dims(r([2, 3]), &[-4, -1]), [1, 2, 3, 1], &[0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_size_that_wraps_around_is_an_error() {
    assert_error(ops::try_reshape::<2, 2, _>(r([3, 4]), &[(1 << 62) + 3, 4]), &["overflows"]);
}

#[test]
fn overlapping_windows_are_read_row_by_row() {
    let windows = || r([8]).unfold::<2, _>(0, 4, 1);
    let rows: Vec<_> = (0..5).flat_map(|row| row..row + 4).collect();
    assert_values(ops::concat([windows(), windows()], 0), [10, 4], &rows.repeat(2));
    assert_values(ops::contiguous(windows()), [5, 4], &rows);
    assert_values(ops::reshape(windows(), &[-1]), [20], &rows);
    assert_values(ops::slice(windows(), s![2..]), [3, 4], &rows[8..]);
    let mut buffer = AppendBuffer::with_capacity(0, 16);
    buffer.append(windows());
    assert_values(buffer.append(windows()), [10, 4], &rows.repeat(2));
}

#[test]
fn an_untracked_input_does_not_shift_later_gradients() {
    for constant in [r([2]), r_on([2], &Device::default().autodiff())] {
        let x = tracked([3]);
        let grads = ramp_loss(ops::concat([constant, x.clone()], 0)).backward();
        assert_values(x.grad(&grads).unwrap(), [3], &[3, 4, 5]);
    }
}

#[test]
fn a_tensor_used_twice_gets_both_gradients() {
    let x = tracked([2]);
    let grads = ramp_loss(ops::concat([x.clone(), x.clone()], 0)).backward();
    assert_values(x.grad(&grads).unwrap(), [2], &[4, 6]);
}

#[test]
fn a_stepped_slice_of_one_element() {
    let x = tracked([2, 3]);
    let grads = ramp_loss(ops::slice(x.clone(), s![0..;2])).backward();
    assert_values(x.grad(&grads).unwrap(), [2, 3], &[1, 2, 3, 0, 0, 0]);
}

#[test]
fn an_unused_piece_has_a_gradient_of_zeros() {
    let x = tracked([4]);
    let grads = ramp_loss(ops::chunk(x.clone(), 0, 2).remove(0)).backward();
    assert_values(x.grad(&grads).unwrap(), [4], &[1, 2, 0, 0]);
}

#[test]
fn a_strided_upstream_gradient() {
    let x = tracked([2, 3]);
    let joined = ops::concat([r_on([2, 1], &x.device()), ops::slice(x.clone(), s![.., 1..])], 1);
    let grads = ramp_loss(joined).backward();
    assert_values(x.grad(&grads).unwrap(), [2, 3], &[0, 2, 3, 0, 5, 6]);
}

#[test]
fn a_wrong_output_rank_gives_the_right_shape() {
    assert_error(ops::try_flatten::<3, 1, _>(r([1, 5, 15]), 1, -1), &["[1, 75]", "rank 1"]);
}

#[test]
fn a_full_slice_of_a_permuted_input() {
    let sliced = ops::slice(r([1, 2, 2, 3]).permute([0, 3, 1, 2]), s![.., .., .., ..]);
    assert_values(sliced, [1, 3, 2, 2], &[0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11]);
}

#[test]
fn a_stride_of_zero_does_not_spread() {
    let column = r([3, 1]).expand([3, 2]).slice(s![.., 0..1]);
    assert_values(ops::reshape(column, &[3, 1, 1]), [3, 1, 1], &[0, 1, 2]);
}

#[test]
fn a_view_is_not_taken_for_its_buffer() {
    let joined = ops::concat([r([3, 2]).slice(s![1..2]), r([4, 2]).slice(s![0..2])], 0);
    assert_values(joined, [3, 2], &[2, 3, 0, 1, 2, 3]);
}

#[test]
fn a_misaligned_half_precision_concat() {
    if Device::default().supports_dtype(DType::F16) {
        let parts =
            [r([2, 3]).cast(DType::F16).slice(s![.., 1..]), (r([2, 1]) + 6).cast(DType::F16)];
        assert_values(ops::concat(parts, 1), [2, 3], &[1, 2, 6, 4, 5, 7]);
    }
}

#[test]
fn writing_through_a_view_leaves_the_parent() {
    let parent = r([2, 3]);
    assert_values(ops::slice(parent.clone(), s![1..]).mul_scalar(2), [1, 3], &[6, 8, 10]);
    assert_values(ops::slice(parent.clone(), s![..1]).slice_fill(s![.., 0], 9), [1, 3], &[9, 1, 2]);
    assert_same(parent, r([2, 3]));
    // With no other owner, a write in place would reach every repeat.
    let repeated = || ops::repeat::<1, 2, _>(r([2]), "a -> 2 a", &[]);
    assert_values(repeated().slice_fill(s![0, 0], 9), [2, 2], &[9, 1, 0, 1]);
    assert_values(repeated() + 1, [2, 2], &[1, 2, 1, 2]);
    assert_values(repeated() + r([2, 2]), [2, 2], &[0, 2, 2, 4]);
}

#[test]
fn contiguous_lets_go_of_a_large_parent() {
    let small = ops::contiguous(ops::slice(r_on([1_000_000], &Device::flex()), s![..1000]));
    assert_eq!(buffer(&small).1, 4000);
    assert_values(small, [1000], &(0..1000).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs 4.3 GB"]
fn offsets_past_32_bits() {
    let filled = |value: i8| {
        let data = TensorData::new(vec![value; 32769 * 32768], [32769, 32768]);
        Tensor::<2, Int>::from_data(data, (&Device::flex(), DType::I8))
    };
    let last_row = ops::slice(ops::concat([filled(1), filled(2)], 1), s![-1..]);
    assert_values(last_row, [1, 65536], &[[1; 32768], [2; 32768]].concat());
}

#[test]
fn thousands_of_tracked_inputs() {
    // On a GPU each costs several launches.
    let count = if backend_path(&Device::default()) == BackendPath::Gpu { 1000 } else { 10_000 };
    let inputs: Vec<_> = (0..count).map(|_| tracked([2])).collect();
    let joined = ops::concat(inputs.clone(), 0);
    assert_values(joined.clone(), [2 * count], &[0, 1].repeat(count));
    let grads = ramp_loss(joined).backward();
    for at in [0, 63, 64, 4095, 4096, 9999].map(|at| at % count as i32) {
        assert_values(inputs[at as usize].grad(&grads).unwrap(), [2], &[2 * at + 1, 2 * at + 2]);
    }
}
