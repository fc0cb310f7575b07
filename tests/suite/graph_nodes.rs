//! What a graph's built-in nodes and closures do when they run.

use burn::nn::conv::{Conv1dConfig, Conv2dConfig, ConvTranspose2dConfig};
use burn::nn::pool::{AdaptiveAvgPool2dConfig, AvgPool2dConfig, MaxPool2dConfig};
use burn::nn::{self, LinearConfig, Relu};
use burn::prelude::*;
use burn::tensor::activation::softmax;
use burn_shape_layers::{graph::Value, prelude::*};

use crate::graph_shapes::printed;
use crate::support::*;

#[test]
fn arithmetic_broadcasts_and_has_gradients() {
    let builder =
        Graph::builder().input("x", "n 3").input("y", [3]).node("sum", Operator::add(), ["x", "y"]);
    let builder = builder.node("less", Operator::subtract(), ["y", "sum"]).node(
        "times",
        Operator::multiply(),
        ["less", "y"],
    );
    let graph = builder.then(Operator::scale(0.25)).then(Operator::softmax(-1)).build().unwrap();
    assert_eq!(printed(&graph), "[n, 3]");
    let by_hand = |x: Tensor<2>, y: Tensor<2>| softmax((y.clone() - (x + y.clone())) * y * 0.25, 1);
    let [ours, stock] = [true, false].map(|wired| {
        let (x, y) = (tracked([2, 3]), tracked([3]));
        let output =
            if wired { graph.forward((x, y.clone())) } else { by_hand(x, y.clone().unsqueeze()) };
        [values(output.clone()), values(y.grad(&ramp_loss(output).backward()).unwrap())].concat()
    });
    approx::assert_relative_eq!(ours[..], stock[..], epsilon = 1e-5);
    let pair = |shape| {
        Graph::builder().input("x", [-1, 3]).input("y", shape).then(Operator::add()).build()
    };
    assert_error(pair([2]), &["shape [2], which does not broadcast with [2, 3]"]);
    assert_values::<2, Int>(
        pair([1]).unwrap().forward((r([1, 3]).int(), r([1]).int() + 2)),
        [1, 3],
        &[2, 3, 4],
    );
    assert_error(pair([3]).unwrap().try_forward::<Value>((r([1, 3]), r([3]).int())), &["dtype"]);
}

#[test]
fn an_empty_batch_gives_an_empty_result_from_every_module() {
    let device = Device::default();
    let nodes: [(Operator, [usize; 4]); 15] = [
        (LinearConfig::new(4, 3).init(&device).into(), [0, 2, 4, 3]),
        (Conv2dConfig::new([2, 5], [3, 3]).init(&device).into(), [0, 5, 2, 2]),
        (ConvTranspose2dConfig::new([2, 5], [2, 2]).init(&device).into(), [0, 5, 5, 5]),
        (MaxPool2dConfig::new([2, 2]).init().into(), [0, 2, 2, 2]),
        (AvgPool2dConfig::new([2, 2]).init().into(), [0, 2, 2, 2]),
        (AdaptiveAvgPool2dConfig::new([1, 1]).init().into(), [0, 2, 1, 1]),
        (nn::LayerNormConfig::new(4).init(&device).into(), [0, 2, 4, 4]),
        (nn::RmsNormConfig::new(4).init(&device).into(), [0, 2, 4, 4]),
        (nn::BatchNormConfig::new(2).init(&device).into(), [0, 2, 4, 4]),
        (nn::GroupNormConfig::new(1, 2).init(&device).into(), [0, 2, 4, 4]),
        (nn::DropoutConfig::new(0.5).init().into(), [0, 2, 4, 4]),
        (nn::activation::SiLU.into(), [0, 2, 4, 4]),
        (Operator::softmax(1), [0, 2, 4, 4]),
        (Operator::scale(2.0), [0, 2, 4, 4]),
        (
            Graph::chain(InputSpec::any())
                .node("twice", Operator::add(), ["input"; 2])
                .build()
                .unwrap()
                .into(),
            [0, 2, 4, 4],
        ),
    ];
    let run = |operator, input: Value| {
        Graph::chain(InputSpec::any()).then(operator).build().unwrap().try_forward::<Value>(input)
    };
    for (operator, shape) in nodes {
        assert_eq!(run(operator, r([0, 2, 4, 4]).into()).unwrap().shape(), shape);
    }
    assert_eq!(
        run(Conv1dConfig::new(2, 3, 2).init(&device).into(), r([0, 2, 4]).into()).unwrap().shape(),
        [0, 3, 3]
    );
    let rows =
        run(nn::EmbeddingConfig::new(5, 3).init(&device).into(), r([0, 2]).int().into()).unwrap();
    assert_eq!(rows.into_tensor::<3, Float>().unwrap().dims(), [0, 2, 3]);
    assert_error(
        run(AdaptiveAvgPool2dConfig::new([1, 1]).init().into(), r([1, 1, 0, 2]).into()),
        &["is empty"],
    );
}

#[test]
fn a_panic_in_a_closure_names_its_node() {
    let failing = Operator::function(|x: Tensor<1>| x.reshape([7]));
    let inner = Graph::chain([-1]).then(Relu).node("fragile", failing, ["node0"]).build().unwrap();
    let graph = Graph::chain([-1]).node("block", inner, ["input"]).build().unwrap();
    assert_error(
        graph.try_forward::<Value>(r([2])),
        &["node `block`: node `fragile`: it panicked"],
    );
}
