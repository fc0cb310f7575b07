//! Well-known patterns, each equal to its stock spelling in values and gradients.

use burn::prelude::*;
use burn_shape_layers::prelude::*;

use crate::support::*;

#[track_caller]
fn assert_spellings<const D: usize, const D2: usize>(
    shape: [usize; D],
    ours: impl Fn(Tensor<D>) -> Tensor<D2>,
    stock: impl Fn(Tensor<D>) -> Tensor<D2>,
) {
    let run = |spelling: &dyn Fn(Tensor<D>) -> Tensor<D2>| {
        let x = tracked(shape);
        let output = spelling(x.clone());
        (output.clone(), x.grad(&ramp_loss(output).backward()).unwrap())
    };
    let (ours, stock) = (run(&ours), run(&stock));
    assert_same(ours.0, stock.0);
    assert_same(ours.1, stock.1);
}

fn blocks<const D: usize>(pattern: &str) -> impl Fn(Tensor<4>) -> Tensor<D> {
    move |x| ops::rearrange(x, pattern, &[("i", 2), ("j", 2)])
}

const IMAGES: [usize; 4] = [2, 3, 4, 6];

fn as_blocks(x: Tensor<4>, order: [usize; 6]) -> Tensor<6> {
    x.reshape([2, 3, 2, 2, 3, 2]).permute(order)
}

#[test]
fn patchify() {
    assert_spellings(IMAGES, blocks("b c (h i) (w j) -> b (h w) (i j c)"), |x| {
        as_blocks(x, [0, 2, 4, 3, 5, 1]).reshape([2, 6, 12])
    });
}

#[test]
fn space_to_depth_in_onnx_order() {
    assert_spellings(IMAGES, blocks("b c (h i) (w j) -> b (i j c) h w"), |x| {
        as_blocks(x, [0, 3, 5, 1, 2, 4]).reshape([2, 12, 2, 3])
    });
}

#[test]
fn space_to_depth_in_pytorch_order() {
    assert_spellings(IMAGES, blocks("b c (h i) (w j) -> b (c i j) h w"), |x| {
        as_blocks(x, [0, 1, 3, 5, 2, 4]).reshape([2, 12, 2, 3])
    });
}

#[test]
fn space_to_depth_in_yolox_order() {
    assert_spellings(IMAGES, blocks("b c (h i) (w j) -> b (j i c) h w"), |x| {
        let corners = [(0, 0), (1, 0), (0, 1), (1, 1)];
        Tensor::cat(
            corners.map(|(row, column)| x.clone().slice(s![.., .., row..;2, column..;2])).into(),
            1,
        )
    });
}

#[test]
fn channel_shuffle() {
    assert_spellings(
        [2, 6, 2, 3],
        |x| ops::rearrange(x, "b (g c) ... -> b (c g) ...", &[("g", 2)]),
        |x| x.reshape([2, 2, 3, 2, 3]).swap_dims(1, 2).reshape([2, 6, 2, 3]),
    );
}

#[test]
fn window_partition() {
    assert_spellings([2, 4, 6, 3], blocks("b (h i) (w j) c -> (b h w) i j c"), |x| {
        x.reshape([2, 2, 2, 3, 2, 3]).swap_dims(2, 3).reshape([12, 2, 2, 3])
    });
}

#[test]
fn heads_split_and_merge() {
    assert_spellings(
        [2, 5, 12],
        |x| ops::rearrange(x, "b t (h d) -> b h t d", &[("h", 3)]),
        |x| x.reshape([2, 5, 3, 4]).swap_dims(1, 2),
    );
    assert_spellings(
        [2, 3, 5, 4],
        |x| ops::rearrange(x, "b h t d -> b t (h d)", &[]),
        |x| x.swap_dims(1, 2).reshape([2, 5, 12]),
    );
}

#[test]
fn repeated_key_value_heads() {
    assert_spellings(
        [2, 2, 3, 4],
        |x| ops::repeat(x, "b h t d -> b (h 3) t d", &[]),
        |x| x.reshape([2, 2, 1, 3, 4]).repeat_dim(2, 3).reshape([2, 6, 3, 4]),
    );
}

#[test]
fn an_ellipsis_inside_a_group() {
    assert_spellings(
        IMAGES,
        |x| ops::rearrange(x, "b ... w -> (w ...) () b", &[]),
        |x| x.permute([3, 1, 2, 0]).reshape([72, 1, 2]),
    );
}
