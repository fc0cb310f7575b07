//! Building, training and printing graphs.

use allocation_counter::measure;
use burn::module::Param;
use burn::nn::conv::{Conv1dConfig, Conv2dConfig};
use burn::nn::pool::{AdaptiveAvgPool2dConfig, AvgPool2dConfig, MaxPool2dConfig};
use burn::nn::{self, Linear, LinearConfig, PaddingConfig2d, Relu};
use burn::optim::{GradientsParams, SgdConfig};
use burn::prelude::*;
use burn_shape_layers::{graph::Value, prelude::*};
use fastrand::Rng;

use crate::support::*;

#[derive(Module, Debug)]
struct ByHand {
    embed: Linear,
    head: Linear,
}

impl ByHand {
    fn new(device: &Device) -> Self {
        let fixed = |inputs, outputs| Linear {
            weight: Param::from_tensor(r_on([inputs, outputs], device).sin()),
            bias: None,
        };
        Self { embed: fixed(3, 4), head: fixed(4, 1) }
    }

    fn forward(&self, (x, extra): (Tensor<2>, Tensor<2>)) -> Tensor<2> {
        let hidden = self.embed.forward(x);
        let gated = hidden.clone().narrow(1, 0, 2) * hidden.narrow(1, 2, 2);
        self.head.forward(Tensor::cat(vec![gated, extra], 1))
    }

    fn wired(&self) -> Graph {
        let builder = Graph::builder()
            .input("x", [-1, 3])
            .input("extra", [-1, 2])
            .node("embed", self.embed.clone(), ["x"])
            .node_with_outputs(
                "halves",
                SplitLayerConfig::chunks(1, 2).init(),
                ["embed"],
                ["value", "gate"],
            )
            .node("gated", product(), ["value", "gate"])
            .node("all", ConcatLayerConfig::new(1), ["gated", "extra"])
            .node("head", self.head.clone(), ["all"]);
        builder.build().unwrap()
    }
}

fn product() -> Operator {
    Operator::function(|[a, b]: [Tensor<2>; 2]| a * b)
        .with_symbolic_shapes(|inputs| Ok(inputs[..1].to_vec()))
}

fn inputs(device: &Device) -> (Tensor<2>, Tensor<2>) {
    (r_on([5, 3], device).cos(), r_on([5, 2], device).sin())
}

#[test]
fn trains_as_the_hand_written_model_does() {
    let device = Device::default().autodiff();
    let mut model = ByHand::new(&device);
    let mut graph = ByHand::new(&device).wired();
    let before = values(model.forward(inputs(&device)));
    let (mut ours, mut stock) = (SgdConfig::new().init(), SgdConfig::new().init());
    for _ in 0..3 {
        let loss = graph.forward::<Tensor<2>>(inputs(&device)).square().mean();
        let grads = GradientsParams::from_grads(loss.backward(), &graph);
        graph = ours.step(0.01, graph, grads);
        let grads = GradientsParams::from_grads(
            model.forward(inputs(&device)).square().mean().backward(),
            &model,
        );
        model = stock.step(0.01, model, grads);
    }
    let served: Tensor<2> = graph.valid().forward(inputs(&Device::default()));
    assert!(!served.device().is_autodiff());
    approx::assert_relative_eq!(
        values(served.clone())[..],
        values(model.forward(inputs(&device)))[..],
        epsilon = 1e-5
    );
    assert_ne!(values(served), before);
}

#[test]
fn wiring_and_weights_round_trip() {
    let (device, folder) = (Device::default(), tempfile::tempdir().unwrap());
    let (graph, path) = (ByHand::new(&device).wired(), |name| folder.path().join(name));
    graph.config().save(path("graph.json")).unwrap();
    graph.clone().save_file(path("graph.bpk")).unwrap();

    let fresh = |inputs, outputs| LinearConfig::new(inputs, outputs).with_bias(false).init(&device);
    let builder = GraphConfig::load(path("graph.json")).unwrap().builder();
    let loaded =
        builder.attach("head", fresh(4, 1)).attach("embed", fresh(3, 4)).attach("gated", product());
    let loaded = loaded.build().unwrap().load_file(path("graph.bpk"));
    assert_eq!(loaded.config(), graph.config());
    assert_same::<2>(loaded.forward(inputs(&device)), graph.forward(inputs(&device)));
    // Nodes are recorded as fields are, so a struct with the same names opens the record.
    let model = ByHand { embed: fresh(3, 4), head: fresh(4, 1) }.load_file(path("graph.bpk"));
    assert_same(model.embed.weight.val(), ByHand::new(&device).embed.weight.val());
}

#[test]
fn flags_and_running_state_pass_through() {
    let device = Device::default().autodiff();
    let graph = Graph::chain([-1, 64]).then(nn::DropoutConfig::new(0.5).init()).build().unwrap();
    let zeros = |graph: Graph| {
        values::<2, Float>(graph.forward(Tensor::<2>::ones([4, 64], &device))).contains(&0.0)
    };
    assert!(
        zeros(graph.clone())
            && !zeros(graph.valid())
            && zeros(graph.valid().train())
            && !zeros(graph.freeze())
    );

    let norm = || nn::BatchNormConfig::new(2).init(&device);
    let (graph, stock) = (Graph::chain([-1, 2, 3]).then(norm()).build().unwrap(), norm());
    assert_same(graph.forward(r_on([4, 2, 3], &device)), stock.forward(r_on([4, 2, 3], &device)));
    assert_same(graph.valid().forward(r([1, 2, 3])), stock.valid().forward(r([1, 2, 3])));
}

#[test]
fn building_checks_names() {
    let start = || Graph::builder().input("image", [-1, 4]).input("mask", [-1, 4]);
    let concat = || ConcatLayerConfig::new(1);
    assert_error(
        start().node("all", concat(), ["image", "Masks"]).build(),
        &["node `all`", "`Masks`", "did you mean `mask`"],
    );
    assert_error(
        start().node("a", Relu, ["b"]).node("b", Relu, ["mask"]).build(),
        &["node `a`", "before that is made"],
    );
    assert_error(start().node("mask", Relu, ["image"]).build(), &["`mask` is given twice"]);
    assert_error(
        start().then(FlattenLayerConfig::new()).build(),
        &["node `node0`", "1 input, but 2"],
    );
    assert_error(start().then(Relu).build(), &["node `node0`", "1 input, but 2"]);
    assert_error(start().build(), &["no outputs"]);
    assert_error(Graph::chain([-2]).output("input").build(), &["input `input`", "-1"]);
    assert_error(
        start().node("s", SplitLayerConfig::chunks(0, 0), ["mask"]).build(),
        &["node `s`: SplitLayer"],
    );
    let halves = || {
        start().node_with_outputs("halves", SplitLayerConfig::chunks(1, 2), ["mask"], ["a", "b"])
    };
    assert_error(halves().node("c", Relu, ["halves"]).build(), &["node `c`", r#"["a", "b"]"#]);

    let config = Graph::chain([4]).node("relu", Relu, ["input"]).build().unwrap().config().clone();
    assert_error(config.builder().build(), &["node `relu`", "attach"]);
    assert_error(config.builder().attach("rleu", Relu).build(), &["did you mean `relu`"]);
    assert_error(config.builder().attach("relu", Relu).attach("relu", Relu).build(), &["twice"]);
    assert_error(config.builder().attach("relu", concat()).build(), &["only a module"]);
    let deep = Param::from_tensor(Tensor::<9>::zeros([1; 9], &Device::flex()));
    assert_error(
        Graph::chain([4]).then(Operator::new(deep, |_, x: Value| x)).build(),
        &["rank", "limit of 8"],
    );
}

#[test]
fn building_checks_shapes_with_the_batch_open() {
    let linear = || LinearConfig::new(6, 2).init(&Device::default());
    let flat =
        |width| Graph::chain([-1, 2, width]).then(FlattenLayerConfig::new()).then(linear()).build();
    assert!(flat(3).is_ok());
    assert_error(
        flat(4),
        &["node `node1`", "axis 1 must have length 6", "[2, 8]", "dynamic axes at 2"],
    );
    assert_error(
        Graph::chain([-1, 6]).then(SplitLayerConfig::chunks(1, 3)).build(),
        &["gives 3 outputs, but the wiring names 1"],
    );
    let windows = RearrangeLayerConfig::new("(b n) d -> b n d").with_size("n", 7);
    let graph = Graph::chain([-1, 6]).then(windows).then(linear()).build().unwrap();
    assert!(graph.summary().contains("[?, 7, 2]"), "{graph}");

    let unchecked = Graph::chain(InputSpec::any()).then(linear()).build().unwrap();
    assert_error(unchecked.try_forward::<Tensor<2>>(r([2, 5])), &["node `node0`", "[2, 5]"]);
    assert_error(unchecked.try_forward::<Tensor<2>>(r([2, 6]).int()), &["node `node0`", "dtype"]);
    assert_error(unchecked.try_forward::<Tensor<3>>(r([2, 6])), &["Tensor<3, Float>", "[2, 2]"]);
    assert_error(unchecked.try_forward::<[Tensor<2>; 2]>(r([2, 6])), &["more places"]);
    assert_error(
        unchecked.try_forward::<Tensor<2>>([r([2, 6]), r([2, 6])]),
        &["2 inputs were passed"],
    );
}

#[test]
fn the_shape_rules_of_burns_modules_agree_with_their_results() {
    let device = Device::flex();
    let check = |operator: Operator, input: Value| {
        let declared: Vec<_> = input.shape().into_iter().map(|len| len as isize).collect();
        let graph = Graph::chain(InputSpec::shape(&declared)).then(operator).build().unwrap();
        let shape = format!("{:?}", graph.forward::<Value>(input).shape());
        assert!(graph.summary().lines().nth(2).unwrap().contains(&shape), "{shape} in\n{graph}");
    };
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let [size, stride, dilation] =
            [2..5, 1..4, 1..3].map(|range| [rng.usize(range.clone()), rng.usize(range)]);
        let pad = [
            PaddingConfig2d::Valid,
            PaddingConfig2d::Same,
            PaddingConfig2d::Explicit(1, 0, 1, 0),
            PaddingConfig2d::Explicit(0, 1, 1, 0),
        ];
        let (pad, ceil) = (&pad[rng.usize(..4)], rng.bool());
        let image = r_on([1, 2, rng.usize(8..13), rng.usize(8..13)], &device);
        let conv = Conv2dConfig::new([2, 4], size)
            .with_groups(2)
            .with_stride(stride)
            .with_dilation(dilation);
        check(conv.with_padding(pad.clone()).init(&device).into(), image.clone().into());
        let pool = MaxPool2dConfig::new(size)
            .with_strides(stride)
            .with_dilation(dilation)
            .with_ceil_mode(ceil);
        check(pool.with_padding(pad.clone()).init().into(), image.clone().into());
        let pool = AvgPool2dConfig::new(size).with_strides(stride).with_ceil_mode(ceil);
        check(pool.with_padding(pad.clone()).init().into(), image.clone().into());
        check(AdaptiveAvgPool2dConfig::new(size).init().into(), image.into());
        check(
            Conv1dConfig::new(2, 3, size[0]).with_stride(stride[0]).init(&device).into(),
            r_on([1, 2, 9], &device).into(),
        );
    }
    check(nn::EmbeddingConfig::new(6, 5).init(&device).into(), r_on([2, 3], &device).int().into());
    check(nn::LayerNormConfig::new(3).init(&device).into(), r_on([2, 3], &device).into());
    check(nn::RmsNormConfig::new(3).init(&device).into(), r_on([2, 2, 3], &device).into());
}

#[test]
fn a_value_is_moved_into_its_last_reader() {
    let add_one = || Operator::function(|x: Tensor<1>| x + 1);
    let graph = (0..20).fold(Graph::chain([-1]), |chain, _| chain.then(add_one())).build().unwrap();
    let input = r_on([10_000], &Device::flex());
    let (address, mut input, mut output) = (buffer(&input), Some(input), None);
    let peak =
        measure(|| output = Some(graph.forward::<Tensor<1>>(input.take().unwrap()))).bytes_max;
    assert_eq!(buffer(&output.unwrap()), address);
    assert!(peak < 10_000, "{peak} bytes");
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn a_chain_of_ten_thousand_nodes_builds_and_runs_in_linear_work() {
    let work = |nodes| {
        let run = || {
            let chain = (0..nodes).fold(Graph::chain([-1, 3]), |chain, _| {
                chain.then(PermuteLayerConfig::new(vec![1, 0]))
            });
            let input = r_on([2, 3], &Device::flex());
            assert_same(chain.build().unwrap().forward(input.clone()), input);
        };
        measure(run).count_total
    };
    assert!(work(10_000) < 11 * work(1000));
}

#[test]
fn prints_a_table_and_a_diagram() {
    let graph = ByHand::new(&Device::default()).wired();
    let table = "\
node    layer                         output shape  parameters
x       input                         [?, 3]                 0
extra   input                         [?, 2]                 0
embed   Linear                        [?, 4]                12
halves  SplitLayer(axis 1, 2 chunks)  2 x [?, 2]             0
gated   Function                      [?, 2]                 0
all     ConcatLayer(axis 1)           [?, 4]                 0
head    Linear                        [?, 1]                 4
total                                                       16";
    assert_eq!(graph.to_string(), table);
    assert!(graph.to_mermaid().contains("n1 -->|\"gate [?, 2]\"| n2"));
    let graph = Graph::builder()
        .input("a \"b\"", [2])
        .then(RepeatLayerConfig::new("a -> a 3"))
        .build()
        .unwrap();
    let diagram = r#"flowchart TD
    in0(["a #34;b#34;"])
    n0["node0<br>RepeatLayer(a -#62; a 3)"]
    in0 -->|"[2]"| n0
    out0(["node0"])
    n0 -->|"[2, 3]"| out0"#;
    assert_eq!(graph.to_mermaid(), diagram);
}

#[test]
fn names_stay_text_in_a_diagram() {
    let graph = Graph::builder()
        .input("", [1])
        .node("%%{init: \"x\"}%%\r`*a*`", Relu, [""])
        .build()
        .unwrap();
    let diagram = graph.to_mermaid();
    assert!(
        diagram.contains("in0([\"#32;\"])") && diagram.contains("#37;#37;#123;init#58; #34;x"),
        "{diagram}"
    );
    assert!(!diagram.contains(['%', '{', '`', '*', '\r']), "{diagram}");
}
