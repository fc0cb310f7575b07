//! A graph's parameters: ties, and saving whole.

use burn::module::Param;
use burn::nn::conv::{Conv1dConfig, Conv2dConfig, ConvTranspose2dConfig};
use burn::nn::pool::{AdaptiveAvgPool2dConfig, AvgPool2dConfig, MaxPool2dConfig};
use burn::nn::{self, Embedding, Linear, LinearConfig, LinearLayout, PaddingConfig2d, Relu};
use burn::optim::{GradientsParams, SgdConfig};
use burn::prelude::*;
use burn_shape_layers::{graph::Value, prelude::*};

use crate::support::*;

/// Ties do not depend on the backend, and a GPU would tune a matmul for each case.
fn taped() -> Device {
    Device::flex().autodiff()
}

fn r<const D: usize>(shape: [usize; D]) -> Tensor<D> {
    r_on(shape, &Device::flex())
}

fn times(weight: f32) -> Linear {
    Linear { weight: Param::from_data([[weight]], &taped()), bias: None }
}

fn both(first: impl Into<Operator>, second: impl Into<Operator>) -> Graph {
    Graph::chain([-1, 1]).then(first).then(second).output("node0").output("node1").build().unwrap()
}

/// The first weight, and the product of the two.
fn outputs(graph: &Graph) -> Vec<f64> {
    graph.forward::<Vec<Tensor<2>>>(r([1, 1]) + 1).into_iter().flat_map(values).collect()
}

fn stepped(graph: Graph, input: impl Into<Value>) -> Graph {
    let last = graph.forward::<Vec<Value>>(input.into()).pop().unwrap();
    let loss = last
        .clone()
        .into_tensor::<2, Float>()
        .map_or_else(|| last.into_tensor::<3, Float>().unwrap().sum(), Tensor::sum);
    let grads = GradientsParams::from_grads(loss.backward(), &graph);
    SgdConfig::new().init().step(0.125, graph, grads)
}

fn reloaded(graph: &Graph) -> Graph {
    let folder = tempfile::tempdir().unwrap();
    graph.save(folder.path().join("model")).unwrap();
    Graph::load(folder.path().join("model"), &taped()).unwrap()
}

#[derive(Module, Debug)]
struct Holder {
    graph: Graph,
}

#[test]
fn a_parameter_in_two_nodes_is_one() {
    let nested = |linear: Linear| Graph::chain([-1, 1]).then(linear).build().unwrap();
    let weight = times(2.0);
    let graphs = [
        both(weight.clone(), weight.clone()),
        both(weight.clone(), nested(weight.clone())),
        both(
            nested(weight.clone()),
            Operator::new(weight.weight, |weight, x: Tensor<2>| x * weight.val()),
        ),
    ];
    for (number, graph) in graphs.into_iter().enumerate() {
        let mut kinds = vec![
            graph.clone(),
            graph.valid().train(),
            graph.clone().fork(&taped()),
            graph.clone().freeze().unfreeze(),
        ];
        kinds.extend((number < 2).then(|| reloaded(&graph)));
        for graph in kinds {
            assert_eq!((graph.num_params(), Holder { graph: graph.clone() }.num_params()), (1, 1));
            let graph = stepped(graph, r([1, 1]) + 1);
            assert_eq!(outputs(&graph), [1.5, 2.25]);
            assert_eq!(outputs(&stepped(graph, r([1, 1]) + 1)), [1.125, 1.265625]);
        }
    }
}

#[test]
fn a_head_may_be_its_embedding_transposed() {
    for rows in [2, 3] {
        let weight = Param::from_tensor(r_on([rows, 2], &taped()));
        let head = Linear { weight: weight.clone().map(Tensor::transpose), bias: None };
        let graph = Graph::chain([-1, -1]).then(Embedding { weight }).then(head).build().unwrap();
        let tokens = || r([1, rows]).int();
        let by_hand = |weight: Tensor<2>| weight.clone().matmul(weight.transpose());
        let leaf = r([rows, 2]).autodiff().require_grad();
        let after =
            r([rows, 2]) - leaf.grad(&by_hand(leaf.clone()).sum().backward()).unwrap() * 0.125;
        for graph in [reloaded(&graph), graph] {
            assert_eq!(graph.num_params(), 2 * rows);
            // An earlier pass must not use up the transpose's gradient.
            graph.forward::<Tensor<3>>(tokens()).sum().backward();
            assert_same(
                stepped(graph, tokens()).forward(tokens()),
                by_hand(after.clone()).unsqueeze::<3>(),
            );
        }
    }
}

#[test]
fn copies_that_share_only_their_id_stay_apart() {
    let first = times(2.0);
    let drifted =
        Linear { weight: Param::initialized(first.weight.id, times(3.0).weight.val()), bias: None };
    assert_eq!(outputs(&stepped(both(first.clone(), drifted), r([1, 1]) + 1)), [1.625, 4.46875]);
    assert_eq!(outputs(&stepped(both(first.clone(), first.no_grad()), r([1, 1]) + 1)), [1.75, 3.5]);
}

#[derive(Module, Debug)]
struct Pair {
    node0: Linear,
    node1: Linear,
}

/// Version 1 trained tied weights apart, and saved both under one id.
#[test]
fn a_record_with_two_values_for_a_tied_weight_opens_whole() {
    let (node0, tied) = (times(1.5), times(9.0));
    let node1 =
        Linear { weight: Param::initialized(node0.weight.id, times(2.0).weight.val()), bias: None };
    let graph = both(tied.clone(), tied).load_record(Pair { node0, node1 }.into_record());
    assert_eq!((outputs(&graph), graph.num_params()), (vec![1.5, 3.0], 2));
}

/// Every built-in module, with settings that are not the defaults.
pub fn every_module(device: &Device) -> Graph {
    let padding = || PaddingConfig2d::Explicit(1, 0, 0, 1);
    let block =
        Graph::chain("n 4 h w").then(nn::GroupNormConfig::new(2, 4).with_epsilon(0.5).init(device));
    let block = block
        .then(nn::activation::SiLU)
        .node("sum", Operator::add(), ["input", "node1"])
        .build()
        .unwrap();
    Graph::chain("batch 6")
        .then(nn::EmbeddingConfig::new(7, 5).init(device))
        .then(
            Conv1dConfig::new(6, 4, 2)
                .with_dilation(2)
                .with_padding(nn::PaddingConfig1d::Explicit(2, 1))
                .init(device),
        )
        .then(nn::LayerNormConfig::new(6).with_epsilon(0.3).with_bias(false).init(device))
        .then(nn::Gelu { approximate: true })
        .then(RepeatLayerConfig::new("b c w -> b c 3 w"))
        .then(Conv2dConfig::new([4, 2], [2, 2]).with_groups(2).with_padding(padding()).init(device))
        .then(nn::BatchNormConfig::new(2).with_epsilon(0.7).init(device))
        .then(
            ConvTranspose2dConfig::new([2, 4], [2, 3])
                .with_stride([2, 1])
                .with_padding([0, 1])
                .init(device),
        )
        .then(block)
        .then(
            MaxPool2dConfig::new([2, 2])
                .with_strides([1, 2])
                .with_ceil_mode(true)
                .with_padding(padding())
                .init(),
        )
        .then(
            AvgPool2dConfig::new([2, 2])
                .with_count_include_pad(false)
                .with_padding(padding())
                .init(),
        )
        .then(AdaptiveAvgPool2dConfig::new([1, 2]).init())
        .then(nn::Tanh)
        .then(FlattenLayerConfig::new())
        .then(nn::RmsNormConfig::new(8).with_epsilon(0.2).init(device))
        .then(nn::DropoutConfig::new(0.25).init())
        .then(LinearConfig::new(8, 3).with_layout(LinearLayout::Col).init(device))
        .then(nn::Sigmoid)
        .then(Relu)
        .then(Operator::scale(9.5))
        .then(Operator::softmax(1))
        .build()
        .unwrap()
}

#[test]
fn built_in_nodes_come_back_from_one_call() {
    let (device, folder) = (Device::flex(), tempfile::tempdir().unwrap());
    let graph = every_module(&device);
    graph.save(&folder).unwrap();
    let loaded = Graph::load(&folder, &device).unwrap();
    assert_eq!((loaded.config(), loaded.summary()), (graph.config(), graph.summary()));
    let tokens = || r_on([1, 6], &device).int();
    assert_same::<2>(loaded.forward(tokens()), graph.forward(tokens()));
    std::fs::remove_file(folder.path().join("weights.bpk")).unwrap();
    assert_error(Graph::load(&folder, &device), &["weights.bpk"]);
}

#[test]
fn an_attached_module_must_fit_the_saved_one() {
    let device = Device::default();
    let linear = |outputs| LinearConfig::new(1, outputs).init(&device);
    let exp = || Operator::function(Tensor::<2>::exp);
    let config = both(linear(1), exp()).config().clone();
    let attached =
        |module: Operator| config.builder().attach("node0", module).attach("node1", exp()).build();
    assert!(attached(linear(1).into()).is_ok());
    assert_error(attached(linear(2).into()), &["node `node0`", "[1,2]", "[1,1]", "was saved"]);
    assert_error(attached(Relu.into()), &["node `node0`", "relu"]);
    assert_error(attached(exp()), &["node `node0`", "Function"]);
    assert_error(config.init(&device), &["node `node1`", "attach"]);
    assert_eq!(
        config.builder().with_device(&device).attach("node1", exp()).build().unwrap().num_params(),
        2
    );

    let text = Graph::chain([1, 2, 3, 3])
        .then(Conv2dConfig::new([2, 2], [1, 1]).init(&device))
        .build()
        .unwrap()
        .config()
        .to_string();
    let edited = |from, to| {
        GraphConfig::load_binary(text.replacen(from, to, 1).as_bytes()).unwrap().init(&device)
    };
    assert_error(edited("\"groups\": 1", "\"groups\": 0"), &["node `node0`"]);
    assert_error(
        edited("\"kernel\": [\n            1", "\"kernel\": [9999999999999"),
        &["too large"],
    );
}

#[test]
fn parameters_that_would_share_a_path_are_refused() {
    let block = Graph::chain([-1, 1]).then(times(1.0)).build().unwrap();
    let builder = Graph::chain([-1, 1]).node("block", block, ["input"]).node(
        "block.node0",
        times(2.0),
        ["block"],
    );
    assert_error(builder.build(), &["node `block.node0`", "`block.node0.weight`"]);
}
