//! A graph's symbolic shapes: what it prints, and what it refuses.

use burn::nn::conv::{Conv1dConfig, Conv2dConfig, ConvTranspose2dConfig};
use burn::nn::pool::{AvgPool2dConfig, MaxPool2dConfig};
use burn::nn::{self, LinearConfig, LinearLayout, PaddingConfig2d};
use burn::prelude::*;
use burn_shape_layers::{graph::Length, graph::Value, prelude::*};
use fastrand::Rng;

use crate::support::*;

/// The table's shape for the last node.
pub fn printed(graph: &Graph) -> String {
    let table = graph.summary();
    let row = table.lines().rev().nth(1).unwrap();
    row[row.rfind('[').unwrap()..=row.rfind(']').unwrap()].into()
}

/// The value of a printed length in the axes `a` to `d`, or `None` for `?`.
fn evaluate(text: &str, axes: &[usize]) -> Option<i64> {
    let (text, mut depth) = (text.trim(), 0);
    let mut outer = |mark: char| {
        depth += i32::from(mark == '(') - i32::from(mark == ')');
        if depth == 0 { mark } else { ' ' }
    };
    let marks: String = text.chars().map(&mut outer).collect();
    if let Some(at) =
        [&[','][..], &['+', '-'], &['*', '/']].into_iter().find_map(|level| marks.rfind(level))
    {
        let (left, right) = (
            if at == 0 { 0 } else { evaluate(&text[..at], axes)? },
            evaluate(&text[at + 1..], axes)?,
        );
        return Some(match &text[at..=at] {
            "+" => left + right,
            "-" => left - right,
            "*" => left * right,
            "/" => left.div_euclid(right),
            _ => left.min(right),
        });
    }
    match text.split_once('(') {
        Some(("max", rest)) => {
            evaluate(rest.strip_suffix(", 0)").unwrap(), axes).map(|value| value.max(0))
        }
        Some((_, rest)) => evaluate(&rest[..rest.len() - 1], axes),
        None => text.parse().ok().or_else(|| Some(axes["abcd".find(text)?] as i64)),
    }
}

#[track_caller]
fn assert_printed_is_true(graph: &Graph, axes: &[usize], shape: &[usize]) {
    let (text, mut depth) = (printed(graph), 0);
    let lens = text[1..text.len() - 1].split(|mark| {
        depth += i32::from(mark == '(') - i32::from(mark == ')');
        mark == ',' && depth == 0
    });
    let lens: Vec<_> = lens.map(|len| evaluate(len, axes)).collect();
    let fits = |(printed, &len): (&Option<i64>, &usize)| {
        printed.is_none_or(|printed| printed == len as i64)
    };
    assert!(
        lens.len() == shape.len() && lens.iter().zip(shape).all(fits),
        "{shape:?} from {axes:?} in\n{graph}"
    );
}

fn sliding_module(rng: &mut Rng, channels: usize) -> Operator {
    let [size, stride, dilation] =
        [1..4, 1..4, 1..3].map(|range| [rng.usize(range.clone()), rng.usize(range)]);
    let [top, left, bottom, right] = [(); 4].map(|()| rng.usize(..3));
    let paddings = [
        PaddingConfig2d::Valid,
        PaddingConfig2d::Same,
        PaddingConfig2d::Explicit(top, left, top, left),
        PaddingConfig2d::Explicit(top, left, bottom, right),
    ];
    let (padding, ceil, device) = (paddings[rng.usize(..4)].clone(), rng.bool(), Device::flex());
    match rng.u8(..4) {
        0 => Conv2dConfig::new([channels, 2], size)
            .with_stride(stride)
            .with_dilation(dilation)
            .with_padding(padding)
            .init(&device)
            .into(),
        1 => ConvTranspose2dConfig::new([channels, 2], size)
            .with_stride(stride)
            .with_dilation(dilation)
            .with_padding([top / 2, left / 2])
            .init(&device)
            .into(),
        2 => MaxPool2dConfig::new(size)
            .with_strides(stride)
            .with_dilation(dilation)
            .with_padding(padding)
            .with_ceil_mode(ceil)
            .init()
            .into(),
        _ => AvgPool2dConfig::new(size)
            .with_strides(stride)
            .with_padding(padding)
            .with_ceil_mode(ceil)
            .init()
            .into(),
    }
}

/// A node that keeps the rank of 4, with its number of inputs and of outputs.
fn random_node(rng: &mut Rng, shape: &[usize]) -> (Operator, usize, usize) {
    let (axis, small) = (rng.isize(..4).rem_euclid(4), rng.usize(1..4));
    let mut bound = || rng.i64(-4..6);
    let operator = match (bound(), bound(), rng.u8(..14)) {
        (.., 0) => return (ConcatLayerConfig::new(axis).into(), 2, 1),
        (.., 1) => return (Operator::add(), 2, 1),
        (.., 2) => return (SplitLayerConfig::chunks(axis, small + 1).into(), 1, small + 1),
        (.., 3) => return (SplitLayerConfig::balanced(axis, small).into(), 1, small),
        (start, end, 4) => {
            SliceLayerConfig::onnx(&[start], &[end], &[axis as i64], &[[1, 2, -1][small - 1]])
                .into()
        }
        (before, after, 5) => {
            PadLayerConfig::new(vec![(before as isize, after as isize); 2], Padding::Edge).into()
        }
        (.., 6) => PadLayerConfig::to_multiple(vec![small, 4], Padding::Reflect).into(),
        (.., 7) => ReshapeLayerConfig::new(vec![0, -1, small as isize, shape[3] as isize]).into(),
        (.., 8) => {
            RearrangeLayerConfig::new("b c (h i) w -> b (c i) w h").with_size("i", small).into()
        }
        (.., 9) => ReduceLayerConfig::new("b c h (w i) -> b c h w", ReduceOp::Max)
            .with_size("i", small)
            .into(),
        (.., 10) => RepeatLayerConfig::new("b c h w -> c b (h 2) w").into(),
        (.., 11) => LinearConfig::new(shape[3].max(1), small).init(&Device::flex()).into(),
        _ => sliding_module(rng, shape[1].max(1)),
    };
    (operator, 1, 1)
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn a_graph_that_runs_builds_with_any_axes_open_and_prints_true_shapes() {
    for seed in 0..250 {
        let rng = &mut Rng::with_seed(seed);
        let shape = [rng.usize(..3), rng.usize(1..4), rng.usize(1..9), rng.usize(1..9)];
        let input = Value::from(r_on(shape, &Device::flex()));
        let word = |(len, name): (&usize, &str)| {
            [len.to_string(), name.into(), name.into(), "?".into()][rng.usize(..4)].clone()
        };
        let declared: Vec<_> = shape.iter().zip(["a", "b", "c", "d"]).map(word).collect();
        let (mut builder, mut made) =
            (Graph::chain(&*declared.join(" ")), vec![("input".to_owned(), input.clone())]);
        for at in 0..8 {
            let (name, value) = made[made.len() - 1].clone();
            let (operator, inputs, outputs) = random_node(rng, &value.shape());
            let (other_name, other) = made[rng.usize(..made.len())].clone();
            let names: Vec<_> = (0..outputs).map(|output| format!("v{at}_{output}")).collect();
            let alone = Graph::builder().input("x", InputSpec::any()).input("y", InputSpec::any());
            let alone = alone
                .node_with_outputs("n", operator.clone(), &["x", "y"][..inputs], &names)
                .build()
                .unwrap();
            let Ok(mut results) = alone.try_forward::<Vec<Value>>((value, other)) else { continue };
            let result = results.pop().unwrap();
            builder = builder.node_with_outputs(
                &format!("n{at}"),
                operator,
                &[name, other_name][..inputs],
                &names,
            );
            let graph =
                builder.clone().build().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            let found = graph.forward::<Vec<Tensor<4>>>(input.clone()).pop().unwrap();
            assert_printed_is_true(&graph, &shape, &result.shape());
            assert_eq!(
                found.into_data().as_bytes(),
                result.clone().into_tensor::<4, Float>().unwrap().into_data().as_bytes()
            );
            made.push((names[outputs - 1].clone(), result));
        }
    }
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn the_rules_of_sliding_modules_hold_for_numbers_and_for_symbols() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let (operator, shape) = (sliding_module(rng, 1), [1, 1, rng.usize(1..9), rng.usize(1..9)]);
        let open = Graph::chain("a b c d").then(operator.clone()).build().unwrap();
        let Ok(output) = open.try_forward::<Value>(r_on(shape, &Device::flex())) else { continue };
        assert_printed_is_true(&open, &shape, &output.shape());
        let fixed = Graph::chain(shape.map(|len| len as isize)).then(operator).build().unwrap();
        assert_eq!(printed(&fixed), format!("{:?}", output.shape()), "seed {seed}");
    }
}

#[test]
fn valid_models_build_and_wrong_ones_do_not() {
    let shape = |builder: GraphBuilder, inputs: Vec<Value>| {
        builder.build().unwrap().forward::<Value>(inputs).shape()
    };
    let patchify = RearrangeLayerConfig::new("b c (h i) (w j) -> b (h w) (i j c)")
        .with_size("i", 14)
        .with_size("j", 14);
    assert_eq!(
        shape(Graph::chain([-1, 3, -1, -1]).then(patchify.clone()), vec![r([2, 3, 28, 42]).into()]),
        [2, 6, 588]
    );
    assert_eq!(
        printed(&Graph::chain("n 3 h w").then(patchify).build().unwrap()),
        "[n, (h / 14) * (w / 14), 588]"
    );
    let heads = Graph::chain([-1, -1]).then(ReshapeLayerConfig::new(vec![0, -1, 256]));
    assert_eq!(shape(heads, vec![r([2, 768]).into()]), [2, 3, 256]);
    let cache = Graph::builder()
        .input("past", [1, -1, 4])
        .input("new", [1, -1, 4])
        .input("mask", [1, -1, 1]);
    let cache = cache.node("all", ConcatLayerConfig::new(1), ["past", "new"]).node(
        "both",
        ConcatLayerConfig::new(2),
        ["all", "mask"],
    );
    assert_eq!(
        shape(cache, [[1, 3, 4], [1, 1, 4], [1, 4, 1]].map(|shape| r(shape).into()).into()),
        [1, 4, 5]
    );
    let column = LinearConfig::new(2, 3).with_layout(LinearLayout::Col).init(&Device::default());
    assert_eq!(shape(Graph::chain([-1, 2]).then(column), vec![r([1, 2]).into()]), [1, 3]);
    let pool = MaxPool2dConfig::new([1, 1])
        .with_padding(PaddingConfig2d::Explicit(2, 2, 2, 2))
        .with_ceil_mode(true);
    assert_eq!(
        printed(&Graph::chain([1, 1, 1, 1]).then(pool.init()).build().unwrap()),
        "[1, 1, 3, 3]"
    );

    let doubled = || Graph::chain("n").then(RepeatLayerConfig::new("a -> (a 2)"));
    assert_error(
        doubled().then(ReshapeLayerConfig::new(vec![7])).build(),
        &["node `node1`", "cannot hold"],
    );
    let longer = Graph::chain("n").then(PadLayerConfig::new(vec![(1, 0)], Padding::Edge));
    assert_error(
        longer.node("pair", StackLayerConfig::new(0), ["input", "node0"]).build(),
        &["node `pair`", "must match"],
    );
}

#[test]
fn a_run_that_breaks_a_named_axis_names_both_inputs() {
    let builder = Graph::builder().input("past", "[batch, past, 2]").input("new", "batch new 2");
    let graph = builder.node("all", ConcatLayerConfig::new(1), ["past", "new"]).build().unwrap();
    assert_eq!(printed(&graph), "[batch, past + new, 2]");
    let words = ["input `new`", "`batch` has length 3", "2 in input `past`"];
    assert_error(graph.try_forward::<Value>([r([2, 1, 2]), r([3, 1, 2])]), &words);
    let mut session = graph.session();
    session.set_input("past", r([2, 1, 2])).and(session.set_input("new", r([3, 1, 2]))).unwrap();
    assert_error(session.run(), &words);
    assert_error(Graph::chain("batch 2x3").output("input").build(), &["`2x3` is neither"]);
}

#[test]
fn a_users_rule_gives_only_true_lengths() {
    let rule = |inputs: &[Vec<usize>]| Ok(vec![vec![inputs[0][0], inputs[0][1].max(128)]]);
    let node = || Operator::function(|x: Tensor<2>| x);
    let last_row = |shape: &str, node| {
        Graph::chain(shape).then(node).build().unwrap().summary().lines().nth(2).unwrap().to_owned()
    };
    assert!(last_row("2 8", node().with_shapes(rule)).contains("[2, 128]"));
    assert!(!last_row("b t", node().with_shapes(rule)).contains('['));

    let symbolic = node().with_symbolic_shapes(|inputs| {
        let [a, b] = [&inputs[0][0], &inputs[0][1]];
        Ok(vec![vec![
            a.max(128),
            (b.div_ceil(8) * 8).min(a),
            (a * b + 3 - b) / 2,
            Length::unknown(),
        ]])
    });
    let graph = Graph::chain("a b").then(symbolic).build().unwrap();
    assert_eq!(printed(&graph).matches('?').count(), 1);
    for [a, b] in [[0usize, 9], [5, 0], [128, 17], [300, 301]] {
        let expected =
            [a.max(128), b.next_multiple_of(8).min(a), (a * b + 3).saturating_sub(b) / 2, 1];
        assert_printed_is_true(&graph, &[a, b], &expected);
    }
}

#[test]
fn quotients_of_quotients_print_as_one() {
    let halve = || {
        Conv1dConfig::new(1, 1, 3).with_stride(2).with_padding(nn::PaddingConfig1d::Explicit(1, 1))
    };
    let chain =
        (0..5).fold(Graph::chain("1 1 h"), |chain, _| chain.then(halve().init(&Device::flex())));
    assert_eq!(printed(&chain.build().unwrap()), "[1, 1, (h + 31) / 32]");
}
