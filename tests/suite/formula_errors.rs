//! What the layers that compute refuse, and how they are saved.

use burn::prelude::*;
use burn::tensor::{DType, FloatDType};
use burn_shape_layers::{Cause, limits::MAX_FORMULA_STEPS, prelude::*};

use crate::support::{graphs::saved, *};

#[test]
fn wrong_tensors_are_named() {
    let sum = Elementwise::new(|[a, b, c]| [a + b + c]);
    let words =
        ["Elementwise", "input 2 has shape [2, 4]", "does not broadcast with [2, 1] and [1, 3]"];
    assert_error(sum.try_forward([r([2, 1]), r([1, 3]), r([2, 4])]), &words);
    assert_error(sum.try_output_shape([[1], [2]]), &["number of inputs is 2", "must be 3"]);
    assert_error(sum.try_forward_concat([r([2]), r([2]), r([2])], 1), &["axis 1 is out of range"]);
    assert_error(
        sum.try_backward([r([3])], [r([2]), r([2]), r([2])]),
        &["gradient 0 has shape [3]"],
    );
    let long = |axis: usize| {
        r([1; 3])
            .expand(std::array::from_fn::<_, 3, _>(|at| if at == axis { 1usize << 14 } else { 1 }))
    };
    assert_error(sum.try_forward([long(0), long(1), long(2)]), &["too large"]);

    let cpu = |dtype| r_on([2], &Device::flex()).cast(dtype);
    let [single, half] = [DType::F32, DType::F16].map(cpu);
    assert_error(
        sum.try_forward([single.clone(), half.clone(), single.clone()]),
        &["input 1 has dtype f16"],
    );
    assert_error(
        ops::try_gate(single.clone(), half.clone(), Gate::Silu),
        &["gate(Silu)", "dtypes must match"],
    );
    assert_error(
        ops::try_normalize(single.clone(), single.clone(), half),
        &["`std` must have the dtype of `mean`"],
    );
    assert_error(ops::try_normalize(single.clone().bool(), single.clone(), single), &["bool"]);

    let gate = GateLayerConfig::new(Gate::Gelu).init();
    assert_error(gate.try_forward(r([2, 5])), &["GateLayer", "axis 1 has length 5", "odd"]);
    let rotary = |x, cos, sin| ops::try_rotary(r(x), r(cos), r(sin), Pairs::Halves);
    assert_error(RotaryLayerConfig::load_binary(br#"{"pairs": null}"#), &["pairs", "null"]);
    assert_error(rotary([2, 6], [2, 6], [2, 6]), &["axis 1 has length 6", "6 pairs"]);
    assert_error(rotary([2, 6], [2, 3], [2, 1]), &["pairs in `sin` is 1", "must be 3"]);
    assert_error(rotary([2, 6], [3, 3], [1, 3]), &["input 1 has shape [3, 3]", "[2, 6]"]);

    let normalize =
        |mean: &[f64], std: &[f64]| NormalizeLayerConfig::new(mean.into(), std.into()).try_init();
    assert_error(normalize(&[], &[]), &["number of means is 0"]);
    assert_error(normalize(&[0.0, 1.0], &[1.0; 3]), &["deviations is 3", "must be 2"]);
    assert_error(normalize(&[0.0], &[0.0]), &["no deviation 0"]);
    assert_error(
        normalize(&[0.0; 3], &[1.0; 3]).unwrap().try_forward(r([2, 1])),
        &["length 1", "3 means"],
    );
}

#[test]
fn a_term_from_another_formula_is_refused() {
    let mut kept = None;
    Elementwise::new(|[x]| [*kept.insert(x.exp())]);
    let stale = Elementwise::try_new(|[x]| [x, x + kept.unwrap() * 2.0]).unwrap_err();
    assert!(matches!(stale.cause(), Cause::ForeignTerm { output: 1, .. }), "{stale}");
    Elementwise::new(|[outer]| {
        assert_error(Elementwise::try_new(|[inner]| [inner * outer]), &["another formula"]);
        assert_error(Elementwise::try_new(|[_]| [outer]), &["another formula"]);
        [outer]
    });
}

#[test]
fn a_formula_past_a_limit_is_refused() {
    assert_error(
        Elementwise::try_new(|[x]| [(0..1_000_000).fold(x, |x, _| -x)]),
        &["limit of 1024"],
    );
    assert_error(Elementwise::<33, 1>::try_new(|all| [all[0]]), &["inputs is 33", "limit of 32"]);
    assert_error(Elementwise::<1, 33>::try_new(|[x]| [x; 33]), &["outputs is 33"]);
    assert_error(Elementwise::<1, 0>::try_new(|_| []), &["outputs is 0"]);
}

#[test]
fn wrong_json_is_refused_alone_and_as_a_node() {
    let long = vec![r#"{"op": "neg", "of": [0]}"#; MAX_FORMULA_STEPS + 1].join(",");
    let cases = [
        (r#"{"op": "exp", "of": [1]}"#, 1, "step 0 reads value 1"),
        (r#"{"op": "add", "of": [0]}"#, 1, "names 1 values, but takes 2"),
        (r#"{"op": "tan", "of": [0]}"#, 1, "unknown variant `tan`"),
        (r#"{"op": "gelu_slope", "of": [0]}"#, 1, "unknown variant"),
        (r#"{"op": "exp", "on": [0]}"#, 1, "unknown field `on`"),
        (r#"{"op": "exp", "of": [0]}"#, 2, "an output is value 2"),
        (&long, 1, "past the limit of 1024"),
    ];
    for (steps, output, words) in cases {
        let text = format!(r#"{{"inputs": 1, "steps": [{steps}], "outputs": [{output}]}}"#);
        assert_error(Elementwise::<1, 1>::load_binary(text.as_bytes()), &[words]);
        let node =
            format!(r#"{{"name": "y", "layer": {{"elementwise": {text}}}, "inputs": ["x"]}}"#);
        let graph =
            format!(r#"{{"inputs": [{{"name": "x"}}], "nodes": [{node}], "outputs": ["y"]}}"#);
        assert_error(GraphConfig::load_binary(graph.as_bytes()), &["nodes[0].layer", words]);
    }
    assert_error(
        Elementwise::<3, 2>::load(saved("elementwise.json")),
        &["inputs is 2", "must be 3"],
    );
}

fn formula() -> Elementwise<2, 2> {
    Elementwise::new(|[x, y]| [(x - y).relu() * 0.1, x / f32::INFINITY + y])
        .with_dtype(FloatDType::F32)
}

/// Each kind of node that computes. The tables have fewer axes than what they turn.
fn graph() -> Graph {
    Graph::builder()
        .input("pixels", "batch 8")
        .input("cos", [1])
        .input("sin", [1])
        .node("scaled", NormalizeLayerConfig::new(vec![1.0], vec![0.5]).with_axis(-1), ["pixels"])
        .node("gated", GateLayerConfig::new(Gate::Relu).with_value_first(true), ["scaled"])
        .node("turned", RotaryLayerConfig::new(Pairs::Adjacent), ["gated", "cos", "sin"])
        .node_with_outputs("both", formula(), ["turned", "sin"], ["excess", "ones"])
        .node("narrow", CastLayerConfig::new(FloatDType::F16), ["excess"])
        .output("narrow")
        .output("ones")
        .build()
        .unwrap()
}

#[test]
fn saved_formulas_and_their_nodes_open_and_run() {
    assert_eq!(Elementwise::load(saved("elementwise.json")).unwrap(), formula());
    let folder = tempfile::tempdir().unwrap();
    graph().save(folder.path()).unwrap();
    assert!(graph().summary().contains("[batch, 4]"), "{}", graph().summary());
    for folder in [folder.path(), &saved("arithmetic_graph")] {
        let loaded = Graph::load(folder, &Device::flex()).unwrap();
        assert_eq!(loaded.config(), graph().config());
        let (x, zero) = (r_on([1, 8], &Device::flex()).int(), r_on([1], &Device::flex()));
        let (narrow, ones): (Tensor<2>, Tensor<2>) = loaded.forward((x, zero.clone(), zero + 1));
        // The gate gives -12, 0, 20 and 48, and the first two are turned to 0 and -12.
        assert_eq!(narrow.dtype(), DType::F16);
        approx::assert_relative_eq!(values(narrow)[..], [0.0, 0.0, 1.9, 4.7][..], epsilon = 3e-3);
        assert_values(ones, [1, 4], &[1; 4]);
    }
}

#[test]
fn a_graph_checks_the_nodes_before_any_data_flows() {
    assert_error(Graph::chain([-1, 5]).then(GateLayerConfig::new(Gate::Silu)).build(), &["odd"]);
    assert_error(Graph::chain([-1, 4]).then(formula()).build(), &["takes 2 inputs, but 1"]);
    let two = || Graph::builder().input("a", [-1, 4]).input("b", [3]);
    assert_error(two().node("c", formula(), ["a", "a"]).build(), &["has 2 outputs, but 1"]);
    assert_error(
        two().node_with_outputs("c", formula(), ["a", "b"], ["d", "e"]).build(),
        &["does not broadcast"],
    );
    assert_error(
        two().node("c", RotaryLayerConfig::new(Pairs::Halves), ["a", "b", "b"]).build(),
        &["3 pairs"],
    );
    let gate = Graph::chain([2, 2]).then(GateLayerConfig::new(Gate::Silu)).build().unwrap();
    assert_error(gate.try_forward::<Tensor<2>>(r([2, 2]).int()), &["takes floats"]);
}
