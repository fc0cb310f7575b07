//! Configs and records as users save and type them. The files in `tests/saved` were written
//! in a released format, and every later version must open them; never write them again.

use burn::nn::{Linear, LinearConfig, Relu};
use burn::prelude::*;
use burn::tensor::{FloatDType, ops::UnfoldOptions};
use burn_shape_layers::{graph::Value, prelude::*};

use crate::support::{graphs::saved, *};

/// The saved config, which must equal `config` and survive another round trip.
#[track_caller]
fn open<C: Config + PartialEq + std::fmt::Display>(name: &str, config: C) -> C {
    let loaded = C::load(saved(&format!("{name}.json"))).unwrap();
    assert_eq!(loaded, config);
    assert_eq!(C::load_binary(config.to_string().as_bytes()).unwrap(), config);
    loaded
}

#[test]
fn every_saved_layer_gives_its_result() {
    let (x, same) = (|| r([2, 3]), [0, 1, 2, 3, 4, 5]);
    let concat =
        open("concat", ConcatLayerConfig::new(-1).with_dtype(Some(FloatDType::F32))).init();
    assert_values(concat.forward([x(), r([2, 1])]), [2, 4], &[0, 1, 2, 0, 3, 4, 5, 1]);
    assert_values(
        open("stack", StackLayerConfig::new(1)).init().forward([r([2]), r([2])]),
        [2, 2],
        &[0, 0, 1, 1],
    );
    assert_values(
        open("slice_ranges", SliceLayerConfig::ranges(s![1.., 0..3;-2])).init().forward(x()),
        [1, 2],
        &[5, 3],
    );
    let onnx = open("slice_onnx", SliceLayerConfig::onnx(&[1], &[i64::MIN], &[1], &[-1])).init();
    assert_values(onnx.forward(x()), [2, 2], &[1, 0, 4, 3]);
    assert_values(
        open("reshape", ReshapeLayerConfig::new(vec![3, -1]).with_allow_zero(true))
            .init()
            .forward(x()),
        [3, 2],
        &same,
    );
    assert_values(
        open("expand_dims", ExpandDimsLayerConfig::new(vec![-2])).init().forward(x()),
        [2, 1, 3],
        &same,
    );
    assert_values(
        open("squeeze", SqueezeLayerConfig::new(vec![0])).init().forward(r([1, 6])),
        [6],
        &same,
    );
    assert_values(
        open("flatten", FlattenLayerConfig::new().with_start(0)).init().forward(x()),
        [6],
        &same,
    );
    assert_values(
        open("permute", PermuteLayerConfig::new(vec![1, 0])).init().forward(x()),
        [3, 2],
        &[0, 3, 1, 4, 2, 5],
    );
    assert_values(
        open("unstack", UnstackLayerConfig::new(1)).init().forward(x()).remove(2),
        [2],
        &[2, 5],
    );
    let splits = [
        ("split_sizes", SplitLayerConfig::sizes(0, vec![1, 0, 4, 1]), &[5][..]),
        ("split_chunks", SplitLayerConfig::chunks(0, 4), &[]),
        ("split_balanced", SplitLayerConfig::balanced(0, 4), &[5]),
    ];
    for (name, config, last) in splits {
        assert_values(open(name, config).init().forward(r([6])).remove(3), [last.len()], last);
    }
    let rearrange =
        open("rearrange", RearrangeLayerConfig::new("(a b) -> (b a)").with_size("a", 2)).init();
    assert_values(rearrange.forward(r([6])), [6], &[0, 3, 1, 4, 2, 5]);
    let repeat = open("repeat", RepeatLayerConfig::new("a -> (a n)").with_size("n", 2)).init();
    assert_values(repeat.forward(r([2])), [4], &[0, 0, 1, 1]);
}

#[test]
fn every_saved_layer_of_the_second_family_gives_its_result_alone_and_as_a_node() {
    #[track_caller]
    fn check<C>(name: &str, config: C, inputs: Vec<Value>, expected: &[i32])
    where
        C: Config + PartialEq + std::fmt::Display + Into<Operator>,
    {
        let builder = ["a", "b", "c"][..inputs.len()]
            .iter()
            .fold(Graph::builder(), |builder, name| builder.input(name, InputSpec::any()));
        let flat = ReshapeLayerConfig::new(vec![-1]);
        let text =
            builder.then(open(name, config)).then(flat).build().unwrap().config().to_string();
        let graph =
            GraphConfig::load_binary(text.as_bytes()).unwrap().init(&Device::default()).unwrap();
        assert_values::<1, Float>(graph.forward(inputs), [expected.len()], expected);
    }
    let (x, options) = (|| vec![r([2, 2]).into()], || UnfoldOptions::new([1, 2], [0, 1], [1, 1]));
    check("pad", PadLayerConfig::new(vec![(1, -1)], Padding::Constant(-3.0)), x(), &[-3, 0, -3, 2]);
    check(
        "pad_to_multiple",
        PadLayerConfig::to_multiple(vec![3], Padding::Edge),
        x(),
        &[0, 1, 1, 2, 3, 3],
    );
    check("roll", RollLayerConfig::new(vec![1], vec![0]), x(), &[2, 3, 0, 1]);
    check("flip", FlipLayerConfig::new(vec![-1]), x(), &[1, 0, 3, 2]);
    check("unfold", UnfoldLayerConfig::new(0, 2, 1), x(), &[0, 2, 1, 3]);
    check("fold", FoldLayerConfig::new(0, 1), x(), &[0, 3, 3]);
    let image = vec![(r([1, 1, 1, 2]) + 1).into()];
    check(
        "unfold4d",
        Unfold4dLayerConfig::new([1, 2]).with_options(options()),
        image,
        &[0, 2, 1, 0],
    );
    check(
        "fold4d",
        Fold4dLayerConfig::new([1, 2], [1, 2]).with_options(options()),
        vec![r([1, 2, 2]).into()],
        &[2, 1],
    );
    check(
        "take",
        TakeLayerConfig::new(1),
        vec![r([2, 2]).into(), (r([1]).int() - 1).into()],
        &[1, 3],
    );
    let picks = || Value::from(r([2, 1]).int() - 1);
    check("take_along", TakeAlongLayerConfig::new(1), vec![r([2, 2]).into(), picks()], &[1, 2]);
    let inputs = vec![r([2, 2]).into(), picks(), (r([1, 1]) + 5).into()];
    check("put_along", PutAlongLayerConfig::new(1, Update::Add), inputs, &[0, 6, 7, 3]);
    let inputs = vec![r([2, 2]).into(), (r([1, 1]) + 5).into()];
    check("assign", AssignLayerConfig::new(s![.., 1..]), inputs, &[0, 5, 2, 5]);
    check(
        "reduce",
        ReduceLayerConfig::new("a b -> b", ReduceOp::Max).with_size("a", 2),
        x(),
        &[2, 3],
    );
    check(
        "pack",
        PackLayerConfig::new("a *"),
        vec![r([2, 2]).into(), r([2]).into()],
        &[0, 1, 0, 2, 3, 1],
    );
    check("unpack", UnpackLayerConfig::new("a *", vec![vec![1, -1]]), x(), &[0, 1, 2, 3]);
    for constant in [f64::NAN, f64::NEG_INFINITY, 0.1 + 0.2, -0.0] {
        let config = PadLayerConfig::new(vec![], Padding::Constant(constant));
        assert_eq!(PadLayerConfig::load_binary(config.to_string().as_bytes()).unwrap(), config);
    }
}

#[test]
fn the_saved_whole_graph_opens_without_attach() {
    let graph = Graph::load(saved("whole_graph"), &Device::flex()).unwrap();
    assert_eq!(graph.config(), crate::graph_weights::every_module(&Device::flex()).config());
    let output = values(graph.forward::<Tensor<2>>(r_on([1, 6], &Device::flex()).int()));
    approx::assert_relative_eq!(output[..], [0.124289, 0.415904, 0.459807][..], epsilon = 1e-4);
}

#[derive(Module, Debug)]
struct Model {
    flatten: FlattenLayer,
    head: Linear,
}

#[test]
fn the_saved_record_opens_in_a_model_and_in_the_saved_graph() {
    let head = || LinearConfig::new(4, 2).init(&Device::default());
    let model = Model { flatten: FlattenLayerConfig::new().init(), head: head() }
        .load_file(saved("model.bpk"));
    assert_values(model.head.forward(model.flatten.forward(r([1, 2, 2]))), [1, 2], &[-2, 5]);
    assert!(model.to_string().contains("flatten: FlattenLayer(axes 1 to -1)\n"), "{model}");

    let builder = GraphConfig::load(saved("graph.json")).unwrap().builder();
    let graph = builder
        .attach("head", head())
        .attach("relu", Relu)
        .build()
        .unwrap()
        .load_file(saved("model.bpk"));
    let (first, second): (Tensor<1>, Tensor<1>) = graph.forward(r([1, 2, 2]));
    assert_eq!((values(first), values(second)), (vec![0.0], vec![5.0]));
}

#[test]
fn typed_configs_may_leave_out_defaults_and_have_editor_marks() {
    let typed = "\u{feff}{\r\n\t\"shape\" : [ 0,-1 ]\r\n}\r\n\r\n";
    assert_eq!(
        ReshapeLayerConfig::load_binary(typed.as_bytes()).unwrap(),
        ReshapeLayerConfig::new(vec![0, -1])
    );
    assert_eq!(FlattenLayerConfig::load_binary(b"{}").unwrap(), FlattenLayerConfig::new());
    let onnx = SliceLayerConfig::load_binary(br#"{"onnx": {"starts": [1], "ends": [3]}}"#).unwrap();
    assert_values(onnx.init().forward(r([5])), [2], &[1, 2]);
}

#[test]
fn a_wrong_or_missing_field_is_named() {
    let concat = |text: &str| ConcatLayerConfig::load_binary(text.as_bytes());
    assert_error(concat(r#"{"dim": 1}"#), &["unknown field `dim`", "`axis`"]);
    assert_error(concat("{}"), &["missing field `axis`"]);
    assert_error(concat(r#"{"axis": "1"}"#), &["axis: invalid type"]);
    assert_error(concat(r#"{"axis": 1, "dtype": "half"}"#), &["dtype", "`F16`"]);
    assert_error(concat(r#"{"axis": 1,}"#), &["trailing comma", "line 1"]);
    assert_error(concat("// channels\n{\"axis\": 1}"), &["line 1", "without comments"]);
    assert_error(concat(r#"{"axis": 1} {"axis": 2}"#), &["trailing characters"]);
    assert_error(ConcatLayerConfig::load_binary(b"\xff\xfe{\0}\0"), &["UTF-8"]);
    let twice = br#"{"pattern": "(h d) -> h d", "sizes": {"h": 2, "h": 4}}"#;
    assert_error(RearrangeLayerConfig::load_binary(twice), &["`h` is given twice"]);
    assert_error(RepeatLayerConfig::load_binary(twice), &["`h` is given twice"]);
    assert_error(ConcatLayerConfig::load(saved("absent.json")), &["absent.json"]);

    let text = std::fs::read_to_string(saved("graph.json")).unwrap();
    let edited = |from, to| GraphConfig::load_binary(text.replacen(from, to, 1).as_bytes());
    assert_error(edited("\"flatten\"", "\"flaten\""), &["nodes[0].layer", "`flaten`", "`flatten`"]);
    assert_error(edited("\"axis\": 1", "\"axis\": 1.5"), &["nodes[3].layer.unstack.axis"]);
    assert_error(edited("\"name\": \"head\",", ""), &["nodes[1]", "missing field `name`"]);
    assert_error(edited("\"shape\"", "\"dims\""), &["inputs[0]", "unknown field `dims`"]);
    assert_error(edited("\"version\": 1", "\"version\": 4"), &["not version 4"]);
}
