//! Burn's own operations give the same results on our views as on dense copies of them.

use approx::assert_relative_eq;
use burn::nn::pool::MaxPool2dConfig;
use burn::prelude::*;
use burn::tensor::{activation::softmax, module::conv2d, ops::ConvOptions};
use burn_shape_layers::prelude::*;

use crate::support::*;

/// All of shape `[2, 3, 4, 4]`.
fn views() -> [(&'static str, Tensor<4>); 8] {
    let wave = |len| r([len]).sin();
    let block = |shape: [usize; 4]| wave(shape.iter().product()).reshape(shape);
    [
        ("offset", ops::slice(block([3, 3, 4, 4]), s![1..])),
        ("prefix", ops::slice(block([3, 3, 4, 4]), s![..2])),
        ("columns", ops::chunk(block([2, 3, 4, 12]), 3, 3).remove(1)),
        ("stepped", ops::slice(block([2, 3, 8, 8]), s![.., .., 1..;2, ..;2])),
        ("flipped", ops::slice(block([2, 3, 4, 4]), s![..;-1, .., ..;-1, ..;-1])),
        (
            "heads",
            ops::rearrange(
                ops::slice(wave(100), s![4..]),
                "(b t h d) -> b h t d",
                &[("b", 2), ("h", 3), ("d", 4)],
            ),
        ),
        ("broadcast", ops::repeat(wave(12), "(c w) -> 2 c 4 w", &[("c", 3)])),
        ("inner broadcast", ops::repeat(wave(24), "(b c h) -> b c h 4", &[("b", 2), ("c", 3)])),
    ]
}

#[test]
fn stock_operations_read_our_views() {
    let consumers: [fn(Tensor<4>) -> Vec<f64>; 13] = [
        |x| values(x.clone().matmul(x)),
        |x| values(x.clone().swap_dims(2, 3).matmul(x)),
        |x| {
            values(conv2d(
                x,
                r([2, 3, 3, 3]).cos(),
                None,
                ConvOptions::new([1, 1], [1, 1], [1, 1], 1),
            ))
        },
        |x| {
            values(conv2d(
                r([1, 3, 5, 5]).cos(),
                x,
                None,
                ConvOptions::new([1, 1], [0, 0], [1, 1], 1),
            ))
        },
        |x| values(MaxPool2dConfig::new([2, 2]).init().forward(x)),
        |x| values(x.sum()),
        |x| (0..4).flat_map(|axis| values(x.clone().sum_dim(axis))).collect(),
        |x| (0..4).flat_map(|axis| values(x.clone().max_dim(axis))).collect(),
        |x| values(softmax(x, 3)),
        |x| values(x.exp()),
        |x| values(x * r([2, 3, 4, 4]) + 1),
        |x| values(x.greater_elem(0).float()),
        |x| values(x.reshape([6, 16])),
    ];
    for (number, consume) in consumers.into_iter().enumerate() {
        // Fresh views, so that a consumer may work in place.
        for (name, view) in views() {
            let on_copy = consume(Tensor::from_data(view.to_data(), &view.device()));
            let on_view = consume(view);
            println!("consumer {number} on {name}");
            assert_relative_eq!(on_view[..], on_copy[..], epsilon = 1e-4);
        }
    }
}
