//! A parameter with several paths.

use allocation_counter::measure;
use burn::module::{Lora, ModuleMapper, Param, ParamGroup, Quantizer};
use burn::nn::{BatchNormConfig, Embedding, Linear, LinearConfig, LinearLayout};
use burn::optim::{AdamConfig, GradientsParams};
use burn::prelude::*;
use burn::tensor::quantization::{Calibration, QuantScheme, QuantValue};
use burn_shape_layers::prelude::*;

use crate::support::{graphs::*, *};

#[derive(Module, Debug)]
struct Holder {
    graph: Graph,
}

fn held(graph: Graph) -> Operator {
    Operator::new(Holder { graph }, |holder, x: Tensor<2>| holder.graph.forward::<Tensor<2>>(x))
}

fn chain(first: impl Into<Operator>, second: impl Into<Operator>) -> GraphBuilder {
    Graph::chain([-1, -1]).then(first).then(second)
}

fn turned(weight: &Param<Tensor<2>>) -> Linear {
    linear(weight.clone().map(Tensor::transpose))
}

/// `x w w^T`, with its nodes in either order of original and transpose.
fn coder(values: Tensor<2>, transpose_first: bool) -> Graph {
    let weight = Param::from_tensor(if transpose_first { values.transpose() } else { values });
    match transpose_first {
        true => chain(turned(&weight), linear(weight)),
        false => chain(linear(weight.clone()), turned(&weight)),
    }
    .build()
    .unwrap()
}

fn coded(graph: &Graph, len: usize) -> Vec<f64> {
    let device = graph.devices().pop().unwrap();
    values::<2, Float>(graph.forward(r_on([2, len], &device)))
}

/// The outputs of [`coder`] after a step by hand.
fn coded_after_a_step(weight: Tensor<2>) -> Vec<f64> {
    let (weight, input) = (weight.detach().require_grad(), x([2, 2]));
    let run = |weight: Tensor<2>| input.clone().matmul(weight.clone()).matmul(weight.transpose());
    let grad = weight.grad(&run(weight.clone()).sum().backward()).unwrap();
    values(run((weight.inner() - grad * 0.125).autodiff()))
}

#[test]
fn a_parameter_in_two_nodes_is_one() {
    let nested = |linear: Linear| Graph::chain([-1, 1]).then(linear).build().unwrap();
    let weight = times(2.0);
    let declared =
        chain(times(7.0), times(2.0)).tie("node0", "node1").output("node0").output("node1");
    let graphs = [
        both(weight.clone(), weight.clone()),
        both(weight.clone(), nested(weight.clone())),
        both(weight.valid().train(), weight.clone().fork(&taped())),
        declared.build().unwrap(),
        both(
            held(nested(weight.clone())),
            Operator::new(weight.weight, |weight, x: Tensor<2>| x * weight.val()),
        ),
    ];
    for (number, graph) in graphs.into_iter().enumerate() {
        let mut kinds = vec![
            graph.clone(),
            graph.valid().train(),
            graph.clone().fork(&taped()).materialize(),
            graph.clone().freeze().unfreeze(),
            graph.clone().load_record(graph.clone().into_record()),
        ];
        kinds.extend((number < 4).then(|| reloaded(&graph)));
        for graph in kinds {
            assert_eq!((graph.num_params(), Holder { graph: graph.clone() }.num_params()), (1, 1));
            let graph = stepped(graph, x([1, 1]) + 1);
            assert_eq!(outputs(&graph), [1.5, 2.25]);
            assert_eq!(stepped_once(graph), [1.125, 1.265625]);
        }
    }
}

#[test]
fn ties_hold_inside_and_across_nested_graphs() {
    let inner = coder(x([2, 2]) * 0.25, false);
    let by_hand = {
        let weight = Param::from_tensor(x([2, 2]) * 0.25);
        let builder = chain(linear(weight.clone()), turned(&weight));
        coded(
            &stepped(
                builder.then(linear(weight.clone())).then(turned(&weight)).build().unwrap(),
                x([2, 2]),
            ),
            2,
        )
    };
    let nested = chain(inner.clone(), inner.clone()).build().unwrap();
    for graph in
        [reloaded(&nested), nested, chain(held(inner.clone()), held(inner)).build().unwrap()]
    {
        assert_eq!(graph.num_params(), 4);
        assert_close(&coded(&stepped(graph.valid().train(), x([2, 2])), 2), &by_hand);
    }
}

#[test]
fn a_transpose_is_tied_in_either_order_on_either_device_whatever_its_values() {
    let square = |values: [[f32; 2]; 2]| Tensor::<2>::from_data(values, &taped());
    for start in [x([2, 3]), x([2, 2]), square([[1.0, 0.0], [0.0, 1.0]])] {
        for (first, plain) in [(false, false), (true, false), (false, true), (true, true)] {
            let graph = coder(if plain { start.clone().inner() } else { start.clone() }, first);
            for graph in [reloaded(&graph), graph.train()] {
                assert_eq!(graph.num_params(), start.shape().num_elements());
                // An earlier pass must not use up the transpose's gradient.
                graph.forward::<Tensor<2>>(x([2, 2])).sum().backward();
                assert_close(
                    &coded(&stepped(graph, x([2, 2])), 2),
                    &coded_after_a_step(start.clone()),
                );
            }
        }
    }
}

#[test]
fn a_head_may_be_its_embedding_transposed_on_the_default_device() {
    let device = Device::default().autodiff();
    let weight = Param::from_tensor(r_on([3, 2], &device));
    let graph = chain(Embedding { weight: weight.clone() }, turned(&weight)).build().unwrap();
    let tokens = || r_on([1, 3], &device).int();
    let by_hand = |weight: Tensor<2>| weight.clone().matmul(weight.transpose());
    let leaf = r_on([3, 2], &device).require_grad();
    let after = r([3, 2]) - leaf.grad(&by_hand(leaf.clone()).sum().backward()).unwrap() * 0.125;
    for graph in [reloaded_on(&graph, &device), graph] {
        let grads = graph.forward::<Tensor<3>>(tokens()).sum().backward();
        let grads = GradientsParams::from_grads(grads, &graph);
        let graph = burn::optim::SgdConfig::new().init().step(0.125, graph, grads);
        assert_same(graph.forward(tokens()), by_hand(after.clone()).unsqueeze::<3>());
    }
}

#[test]
fn a_forward_with_a_transposed_tie_does_no_work_for_other_parameters() {
    let allocations = |idle: usize| {
        let weight = Param::from_tensor(x([2, 2]));
        let others: Vec<_> = (0..idle).map(|_| times(1.0)).collect();
        let builder = chain(linear(weight.clone()), turned(&weight));
        let graph =
            builder.then(Operator::new(others, |_, x: Tensor<2>| x)).build().unwrap().valid();
        measure(|| drop(coded(&graph, 2))).count_total
    };
    allocations(1);
    assert_eq!(allocations(100), allocations(1));
}

#[test]
fn what_only_shares_an_id_stays_apart() {
    let first = times(2.0);
    let drifted = linear(Param::initialized(first.weight.id, times(3.0).weight.val()));
    assert_eq!(stepped_once(both(first.clone(), drifted)), [1.625, 4.46875]);
    assert_eq!(stepped_once(both(first.clone(), first.clone().no_grad())), [1.75, 3.5]);
    assert_eq!(stepped_once(both(first.valid(), first.valid().no_grad()).train()), [1.75, 3.5]);

    let kept =
        chain(first.clone(), first.clone()).keep_apart("node1").output("node0").output("node1");
    let record = first.into_record();
    let [one, other] = [(); 2].map(|()| times(0.0).load_record(record.clone()));
    for graph in [kept.build().unwrap(), both(one, other)] {
        assert_eq!(stepped_once(reloaded(&graph)), [1.75, 3.0625]);
        assert_eq!(stepped_once(graph), [1.75, 3.0625]);
    }
}

#[test]
fn lazy_clones_are_told_apart_by_what_was_done_to_them() {
    for device in [Device::flex(), taped()] {
        let lazy = || LinearConfig::new(1, 1).with_bias(false).init(&device);
        let student = lazy();
        let graph = both(student.clone(), student.no_grad()).train();
        let (before, after) = (weights(&graph), weights(&stepped(graph, x([1, 1]) + 1)));
        assert_ne!(before["node0.weight"], after["node0.weight"]);
        assert_eq!(before["node1.weight"], after["node1.weight"]);

        let first = lazy();
        let graph = both(first.clone(), linear(first.weight.init_mapper(|weight| weight * 0.0)));
        assert_eq!((graph.num_params(), outputs(&graph)[1]), (2, 0.0));
        let first = lazy();
        assert_eq!(both(first.clone(), first).num_params(), 1);
    }
}

#[test]
fn build_says_so_where_it_cannot_tell_a_clone_from_a_copy() {
    // Each is the transpose of two matrices that are no clones of each other.
    let first = Param::from_tensor(x([2, 3]));
    let copy = |values: Tensor<2>| {
        linear(Param::initialized(first.id, (values + 0).detach().require_grad()))
    };
    let builder =
        chain(copy(x([2, 3])), turned(&Param::from_tensor(x([2, 3])))).then(copy(x([2, 3])));
    let builder = builder.then(copy(x([2, 3]).transpose()));
    assert_error(
        builder.clone().build(),
        &["`node3.weight`", "`tie(", "`tie_transposed`", "`keep_apart("],
    );
    assert_eq!(builder.clone().keep_apart("node3").build().unwrap().num_params(), 24);
    assert_eq!(
        builder.tie_transposed("node3.weight", "node2.weight").build().unwrap().num_params(),
        18
    );

    // Backends differ in what they show, but none may guess.
    let own = linear(Param::from_tensor(r([2, 2])));
    let loads = [(); 2].map(|()| own.clone().load_record(own.clone().into_record()));
    let [one, other] = loads.map(|own| linear(own.weight.map(|values| values + 0)));
    match (chain(one, other).build(), backend_path(&Device::default())) {
        (unclear, BackendPath::Stock) => assert_error(unclear, &["keep_apart"]),
        (graph, _) => assert_eq!(graph.unwrap().num_params(), 8),
    }
}

#[test]
fn a_tie_that_cannot_be_is_refused() {
    let layer = |from, to| LinearConfig::new(from, to).init(&taped());
    let builder = || chain(layer(2, 3), layer(3, 3)).then(BatchNormConfig::new(3).init(&taped()));
    assert_error(
        builder().tie("node1.wieght", "node0.weight").build(),
        &["did you mean `node1.weight`"],
    );
    assert_error(builder().keep_apart("node9").build(), &["`node9` is unknown"]);
    assert_error(
        builder().tie("node1", "node0").build(),
        &["`node1.weight`", "[3, 3], not [2, 3]"],
    );
    assert_error(builder().tie("node2", "node1").build(), &["other parameters"]);
    assert_error(builder().tie_transposed("node1.bias", "node0.bias").build(), &["only a matrix"]);
    assert_error(
        builder().tie("node2.running_var", "node0.bias").build(),
        &["statistic is no weight"],
    );
    assert_error(
        builder().tie_transposed("node1.weight", "node1.weight").build(),
        &["own transpose"],
    );
}

#[test]
fn a_module_that_has_an_adapter_of_its_own_is_not_tied() {
    let plain = linear(Param::from_tensor(x([2, 2]))).no_grad();
    let builder = chain(plain.clone(), plain.apply_lora(Lora::new(1, 1.0)));
    assert_eq!(builder.clone().build().unwrap().num_params(), 12);
    assert_error(
        builder.tie("node1.weight", "node0.weight").build(),
        &["`apply_lora` on the graph"],
    );
}

#[test]
fn a_tie_keeps_each_members_saved_layout() {
    let layer = |from, to, layout| LinearConfig::new(from, to).with_layout(layout).init(&taped());
    let column = layer(2, 2, LinearLayout::Col);
    let declared = chain(layer(2, 3, LinearLayout::Row), layer(3, 2, LinearLayout::Col));
    let builders = [
        chain(column.clone(), column),
        declared.clone().tie_transposed("node1.weight", "node0.weight"),
        declared.tie_transposed("node0.weight", "node1.weight"),
    ];
    for builder in builders {
        let graph = stepped(builder.build().unwrap(), x([2, 2]));
        let loaded = reloaded(&graph);
        assert_eq!((weights(&loaded), loaded.config()), (weights(&graph), graph.config()));
        assert_close(&coded(&stepped(loaded, x([2, 2])), 2), &coded(&stepped(graph, x([2, 2])), 2));
    }
}

/// Doubles the parameters whose path has this name, and only passes the others through.
struct Double(&'static str, bool);

impl ModuleMapper for Double {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.1 = if name.starts_with("node") { name.starts_with(self.0) } else { self.1 };
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|values| if self.1 { (values * 2).detach().require_grad() } else { values })
    }
}

#[test]
fn a_mapper_reaches_a_tie_once_by_any_of_its_paths() {
    let graph = || coder(x([2, 3]), false);
    let doubled = coded(&coder(x([2, 3]) * 2, false), 2);
    for name in ["node", "node0", "node1"] {
        let mapped = graph().map(&mut Double(name, false));
        assert_eq!((coded(&mapped, 2), mapped.num_params()), (doubled.clone(), 6));
        assert_close(&coded(&stepped(mapped, x([2, 2])), 2), &coded_after_a_step(x([2, 3]) * 2));
    }
    for path in ["node0.weight", "node1.weight"] {
        let group = || ParamGroup::from_path(path);
        let frozen = stepped(graph().freeze_group(group()), x([2, 2]));
        assert_eq!(coded(&frozen, 2), coded(&graph(), 2));
        let thawed = stepped(graph().freeze().unfreeze_group(group()), x([2, 2]));
        assert_close(&coded(&thawed, 2), &coded_after_a_step(x([2, 3])));

        let scheme = QuantScheme::default().with_value(QuantValue::Q8S);
        let mut quantizer = Quantizer::new(Calibration::MinMax, scheme);
        let quantized =
            coder(x([4, 4]), false).valid().quantize_weights_group(&mut quantizer, group());
        let found = weights(&quantized);
        assert_ne!(found["node0.weight"], values(x([4, 4])));
        assert_eq!(found["node0.weight"][1], found["node1.weight"][4]);
        assert_close(&coded(&reloaded_on(&quantized, &Device::flex()), 4), &coded(&quantized, 4));
    }
}

#[test]
fn an_optimiser_with_state_sees_one_parameter() {
    let (mut graph, mut weight) = (coder(x([2, 3]), true), Param::from_tensor(x([2, 3])));
    let (mut ours, mut stock) = (AdamConfig::new().init(), AdamConfig::new().init());
    for _ in 0..3 {
        let grads = graph.forward::<Tensor<2>>(x([2, 2])).sin().sum().backward();
        let grads = GradientsParams::from_grads(grads, &graph);
        graph = ours.step(0.1, reloaded(&graph), grads);
        let output = x([2, 2]).matmul(weight.val()).matmul(weight.val().transpose());
        let grads = GradientsParams::from_grads(output.sin().sum().backward(), &weight);
        weight = stock.step(0.1, weight, grads);
    }
    assert_close(&weights(&graph)["node0.weight"], &values(weight.val()));
}

#[test]
fn lora_adapts_a_tie_once_by_any_of_its_paths() {
    let weight = Param::from_tensor(x([2, 2]) * 0.25);
    let plain = || chain(linear(weight.clone()), linear(weight.clone())).build().unwrap();
    let lora = |group| Lora::new(1, 1.0).set_param_group(group);
    let mut graphs = vec![];
    for group in [
        ParamGroup::all(),
        ParamGroup::from_path("node0.weight"),
        ParamGroup::from_path("node1.weight"),
    ] {
        graphs.push(plain().apply_lora(lora(group.clone())));
        graphs.push(coder(x([2, 2]) * 0.25, false).apply_lora(lora(group)));
    }
    let adapted = linear(weight.clone()).apply_lora(lora(ParamGroup::all()));
    graphs.push(chain(adapted.clone(), adapted).build().unwrap());
    let nested = |inner: &Graph| Graph::chain([-1, 2]).then(inner.clone()).build().unwrap();
    graphs.extend([nested(&graphs[0]), nested(&graphs[1])]);
    for (number, graph) in graphs.into_iter().enumerate() {
        let before = coded(&graph, 2);
        let trained = stepped(stepped(graph.clone(), x([2, 2])).valid().train(), x([2, 2]));
        let after = coded(&trained, 2);
        assert!(before != after && trained.num_params() == 8, "graph {number}");
        assert_close(&coded(&graph.load_record(trained.clone().into_record()), 2), &after);
        let merged = trained.materialize();
        assert_eq!(merged.num_params(), 4);
        assert_close(&coded(&reloaded(&merged), 2), &after);
    }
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
    let node1 = linear(Param::initialized(node0.weight.id, times(2.0).weight.val()));
    let pair = Pair { node0, node1 };
    for graph in [both(tied.clone(), tied.clone()), both(times(1.0), times(1.0))] {
        let graph = graph.load_record(pair.clone().into_record());
        assert_eq!((outputs(&graph), reloaded(&graph).num_params()), (vec![1.5, 3.0], 2));
        assert_eq!(stepped_once(graph), [1.25, 2.265625]);
    }
    let nested = |first, second| {
        Graph::chain([-1, 1]).then(chain(first, second).build().unwrap()).build().unwrap()
    };
    let graph =
        nested(tied.clone(), tied).load_record(nested(pair.node0, pair.node1).into_record());
    assert_eq!((outputs(&graph), graph.num_params()), (vec![3.0], 2));
}

#[test]
fn a_record_with_one_of_a_ties_paths_fills_both() {
    for path in ["node0.weight", "node1.weight"] {
        let record = coder(x([2, 3]), false).into_record_group(ParamGroup::from_path(path));
        let graph = coder(x([2, 3]).zeros_like(), false).load_record(record.allow_partial(true));
        assert_close(&coded(&stepped(graph, x([2, 2])), 2), &coded_after_a_step(x([2, 3])));
    }
}
