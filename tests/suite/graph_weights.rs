//! The settings of built-in modules, and attaching modules to a saved wiring.

use burn::nn::conv::{Conv1dConfig, Conv2dConfig, ConvTranspose2dConfig};
use burn::nn::pool::{AdaptiveAvgPool2dConfig, AvgPool2dConfig, MaxPool2dConfig};
use burn::nn::{self, LinearConfig, LinearLayout, PaddingConfig2d, Relu};
use burn::prelude::*;
use burn_shape_layers::prelude::*;

use crate::support::{graphs::*, *};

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

#[test]
fn a_layer_norm_keeps_its_exact_epsilon_as_a_module_and_as_a_config() {
    for epsilon in [1e-12, 0.1 + 0.2, 3e20] {
        let config = nn::LayerNormConfig::new(2).with_epsilon(epsilon);
        let module = Graph::chain([-1, 2]).then(config.init(&taped())).build().unwrap();
        let builder = Graph::chain([-1, 2]).then(config.clone());
        assert_error(builder.clone().build(), &["node `node0`", "with_device"]);
        let made = builder.with_device(&taped()).build().unwrap();
        assert_eq!(made.config(), module.config());
        assert_same::<2>(made.forward(x([3, 2])), config.init(&taped()).forward(x([3, 2])));
    }
}
