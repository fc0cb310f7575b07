//! The macros, the methods and the functions that return arrays.

use burn::prelude::*;
use burn::tensor::*;
use burn_shape_layers::prelude::*;

use crate::support::*;

#[test]
fn the_macros_take_their_ranks_from_the_pattern() {
    let heads = 2;
    let split = rearrange!(r([1, 2, 4]), "b t (h d) -> b h t d", h = heads,);
    assert_same(split.clone(), r([1, 2, 2, 2]).swap_dims(1, 2));
    assert_values(rearrange!(split, "... d -> (...) d").sliced(s![1]), [1, 2], &[4, 5]);
    let moved: Tensor<3, Int> = rearrange!(r([2, 1, 2]).int(), "a ... -> ... a");
    assert_values(moved, [1, 2, 2], &[0, 2, 1, 3]);
    const TILE: &str = "a -> (n a) 1";
    assert_values(repeat!(r([2]), TILE, n = 2), [4, 1], &[0, 1, 0, 1]);
    assert_values(reduce!(r([2, 4]), "a (b 2) -> b a", ReduceOp::Sum), [2, 2], &[1, 9, 5, 13]);
}

#[test]
fn pieces_come_as_arrays_whose_length_is_the_count() {
    let [a, _, c] = r([2, 6]).chunked(1);
    assert_values(shape_ops::concat([c, a], 1), [2, 4], &[4, 5, 0, 1, 10, 11, 6, 7]);
    let [_, rest] = r([3]).split_into(0, [1, 2]);
    assert_values(rest, [2], &[1, 2]);
    let [_, row]: [Tensor<1>; 2] = shape_ops::unstack_array(r([2, 2]), 0);
    assert_values(row, [2], &[2, 3]);
    assert_error(
        shape_ops::try_unstack_array::<3, 2, 1, _>(r([2, 2]), 0),
        &["pieces is 2, but must be 3"],
    );
}

#[test]
fn lengths_from_dims_need_no_cast_and_zero_is_a_length() {
    let [batch, steps, _] = r([0, 3, 4]).dims();
    assert_eq!(r([0, 3, 4]).reshaped([steps, batch]).dims(), [3, 0]);
    assert_error(shape_ops::try_reshape_to(r([1]), [usize::MAX]), &["too large"]);
    let x = r([2, 3]).unsqueezed::<3>(&[0]).narrowed(2, -2, 2).dense();
    assert_eq!(x.dtype(), DType::F32);
    assert_values(x.squeezed::<2>(&[0]).indexed(0, -1), [2], &[4, 5]);
}

#[test]
fn widths_and_positions_are_integers_of_any_type() {
    let [rows, columns] = r([2, 3]).dims();
    let padded = r([1])
        .padded(&[(rows, 0)], Padding::Constant(7.0))
        .padded(&[(-1isize, 1u8)], Padding::Edge);
    assert_values(padded, [3], &[7, 0, 0]);
    assert_values(r([2, 3]).narrowed(1, rows - 1, rows).indexed(0, columns - 2), [2], &[4, 5]);
    assert_values(r([2, 3]).narrowed(1, -1i64, 1).indexed(0, -2isize), [1], &[2]);
    // A length past `isize` must not wrap round to count from the end.
    assert_error(shape_ops::try_narrow(r([3]), 0, usize::MAX, 1), &["out of range"]);
    assert_error(shape_ops::try_pad(r([3]), &[(usize::MAX, 0)], Padding::Edge), &["too large"]);
}

#[test]
fn a_macro_takes_new_sizes_and_a_new_reduction_at_each_call() {
    let pooled = |n: usize, op| reduce!(r([6]), "(a n) -> a", op, n = n);
    assert_values(pooled(2, ReduceOp::Sum), [3], &[1, 5, 9]);
    assert_values(pooled(3, ReduceOp::Max), [2], &[2, 5]);
    let message = std::panic::catch_unwind(|| pooled(4, ReduceOp::Min)).unwrap_err();
    assert!(message.downcast_ref::<String>().unwrap().contains("`n` = 4 does not divide"));
}
