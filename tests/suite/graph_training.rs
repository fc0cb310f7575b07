//! Graphs in training, against the same models worked by hand.

use std::collections::HashMap;

use burn::module::{Flag, ModuleMapper, ModuleVisitor, Param, ParamGroup, ParamId, RunningState};
use burn::nn::conv::Conv1dConfig;
use burn::nn::{self, BatchNormConfig, LinearConfig};
use burn::optim::GradientsParams;
use burn::prelude::*;
use burn_shape_layers::{graph::Value, prelude::*};
use fastrand::Rng;

use crate::support::{graphs::*, *};

/// A parameter of the model by hand: a matrix, or a norm.
#[derive(Clone)]
struct Part {
    /// A norm's are its scale and its shift, as rows.
    values: Tensor<2>,
    /// A norm's running mean and variance.
    statistics: Option<[Tensor<2>; 2]>,
    trains: bool,
}

/// Each node is a part's number, and whether it is transposed.
struct ByHand(Vec<Part>, Vec<(usize, bool)>);

impl ByHand {
    fn forward(&mut self, leaves: &[Tensor<2>], mut x: Tensor<2>, training: bool) -> Tensor<2> {
        for &(at, transposed) in &self.1 {
            let (part, leaf) = (&mut self.0[at], leaves[at].clone());
            let Some([mean, variance]) = &mut part.statistics else {
                x = x.matmul(if transposed { leaf.transpose() } else { leaf }).tanh();
                continue;
            };
            let (mut centre, mut spread) = (mean.clone(), variance.clone());
            if training && part.trains {
                centre = x.clone().mean_dim(0);
                spread = (x.clone() - centre.clone()).square().mean_dim(0);
                *mean = mean.clone() * 0.9 + centre.clone().detach() * 0.1;
                *variance = variance.clone() * 0.9 + spread.clone().detach() * 0.1;
            }
            let normal = (x - centre) / (spread + 0.5).sqrt();
            x = (normal * leaf.clone().narrow(0, 0, 1) + leaf.narrow(0, 1, 1)).tanh();
        }
        x
    }

    fn leaves(&self) -> Vec<Tensor<2>> {
        self.0
            .iter()
            .map(|part| part.values.clone().set_require_grad(false).require_grad())
            .collect()
    }

    fn step(&mut self, x: Tensor<2>) {
        let leaves = self.leaves();
        let grads = self.forward(&leaves, x, true).sum().backward();
        for (part, leaf) in self.0.iter_mut().zip(leaves).filter(|(part, _)| part.trains) {
            if let Some(grad) = leaf.grad(&grads) {
                part.values = (leaf.inner() - grad * 0.125).autodiff();
            }
        }
    }

    fn blend(&mut self, kept: Vec<Part>, share: f32) {
        for (part, kept) in self.0.iter_mut().zip(kept) {
            let own = part.statistics.iter_mut().flatten().chain([&mut part.values]);
            for (own, kept) in own.zip(kept.statistics.into_iter().flatten().chain([kept.values])) {
                *own = own.clone() * (1.0 - share) + kept * share;
            }
        }
    }
}

/// A module's values by their ids, as an EMA or a snapshot keeps them, and the ids by their paths.
#[derive(Default)]
struct Snapshot {
    path: Vec<String>,
    values: HashMap<ParamId, TensorData>,
    ids: Vec<(String, ParamId)>,
    /// How much of these values a mapped parameter gets.
    share: f32,
}

impl Snapshot {
    fn of(graph: &Graph, share: f32) -> Self {
        let mut snapshot = Self { share, ..Self::default() };
        graph.valid().visit(&mut snapshot);
        snapshot
    }

    fn group(&self, module: &str) -> ParamGroup {
        let inside = self.ids.iter().filter(|(path, _)| path.starts_with(&format!("{module}.")));
        ParamGroup::from_ids(inside.map(|&(_, id)| id).collect())
    }
}

impl ModuleVisitor for Snapshot {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_flag(&mut self, flag: &Param<Flag>) {
        self.ids.push((self.path.join("."), flag.id));
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.ids.push((self.path.join("."), param.id));
        self.values.insert(param.id, param.val().into_data());
    }
}

impl ModuleMapper for Snapshot {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let kept = Tensor::<D>::from_data(self.values[&param.id].clone(), &taped());
        param.map(|own| {
            let trains = own.is_require_grad();
            (own.set_require_grad(false) * (1.0 - self.share) + kept * self.share)
                .set_require_grad(trains)
        })
    }
}

fn random_matrix(rng: &mut Rng, rows: usize) -> Tensor<2> {
    let values: Vec<_> = (0..rows * 2).map(|_| rng.f32() * 2.0 - 1.0).collect();
    Tensor::from_data(TensorData::new(values, [rows, 2]), &taped())
}

/// The graph, its twin by hand, and the path of each node's module.
fn random_model(rng: &mut Rng) -> (Graph, ByHand, Vec<String>) {
    let device = if rng.bool() { taped() } else { Device::flex() };
    let on_device = |values: Tensor<2>| Tensor::<2>::from_data(values.into_data(), &device);
    let mut originals = Vec::new();
    let (mut model, mut paths, mut builder) =
        (ByHand(vec![], vec![]), vec![], Graph::chain([-1, 2]));
    for node in 0..rng.usize(2..7) {
        if originals.is_empty() || rng.u8(..3) == 0 {
            let values = random_matrix(rng, 2);
            let row = |at| {
                Param::from_tensor(on_device(values.clone()).narrow(0, at, 1).reshape([2]).detach())
            };
            let norm = rng.bool().then(|| nn::BatchNorm {
                gamma: row(0),
                beta: row(1),
                ..BatchNormConfig::new(2).with_epsilon(0.5).init(&device)
            });
            let statistics = norm.as_ref().map(|_| [x([1, 2]).zeros_like(), x([1, 2]).ones_like()]);
            originals.push((
                model.0.len(),
                Param::from_tensor(on_device(values.clone())),
                norm,
                model.0.len(),
            ));
            model.0.push(Part { values, statistics, trains: true });
        }
        let (mut at, weight, norm, _) = originals[rng.usize(..originals.len())].clone();
        let (transposed, frozen) = (norm.is_none() && rng.bool(), rng.u8(..5) == 0);
        if frozen {
            // Frozen clones of one module are tied to each other, and not to the module.
            let original = originals.iter_mut().find(|original| original.0 == at).unwrap();
            if original.3 == at {
                original.3 = model.0.len();
                model.0.push(Part { trains: false, ..model.0[at].clone() });
            }
            at = original.3;
        }
        let weight = linear(if transposed { weight.map(Tensor::transpose) } else { weight });
        let operator: Operator = match (norm, frozen) {
            (Some(norm), true) => norm.freeze().into(),
            (Some(norm), false) => norm.into(),
            (None, true) => weight.freeze().into(),
            (None, false) => weight.into(),
        };
        let nested = rng.u8(..4) == 0;
        builder = match nested {
            true => builder.then(Graph::chain([-1, 2]).then(operator).build().unwrap()),
            false => builder.then(operator),
        };
        builder = builder.then(nn::Tanh);
        paths.push(format!("node{}{}", 2 * node, if nested { ".node0" } else { "" }));
        model.1.push((at, transposed));
    }
    (builder.build().unwrap().train(), model, paths)
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn a_random_graph_under_random_steps_stays_the_model_worked_by_hand() {
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let (mut graph, mut model, paths) = random_model(rng);
        for _ in 0..10 {
            let (input, node) = (random_matrix(rng, 3), rng.usize(..paths.len()));
            let group = match rng.bool() {
                true => ParamGroup::from_regex(format!("^{}\\.", paths[node])).unwrap(),
                false => Snapshot::of(&graph, 0.0).group(&paths[node]),
            };
            graph = match rng.u8(..13) {
                0 => graph.valid().train(),
                1 => graph.fork(&taped()),
                2 => reloaded(&graph),
                3 => reloaded_on(&graph.valid(), &Device::flex()).train(),
                4 => {
                    model.0[model.1[node].0].trains = false;
                    graph.freeze_group(group)
                }
                5 => {
                    model.0[model.1[node].0].trains = true;
                    graph.unfreeze_group(group)
                }
                6 => {
                    let spared = model.1[node].0;
                    model
                        .0
                        .iter_mut()
                        .enumerate()
                        .for_each(|(at, part)| part.trains &= at == spared);
                    let ids = Snapshot::of(&graph, 0.0).group(&paths[node]);
                    graph.freeze_group(ParamGroup::all().exclude(ids))
                }
                7 | 8 => {
                    let share = [0.5, 1.0][rng.usize(..2)];
                    let (mut snapshot, kept) = (Snapshot::of(&graph, share), model.0.clone());
                    model.step(input.clone());
                    model.blend(kept, share);
                    stepped(graph, input.clone()).map(&mut snapshot)
                }
                _ => {
                    model.step(input.clone());
                    stepped(graph, input.clone())
                }
            };
            // Looking must not be what keeps the graph right.
            if rng.bool() {
                let ours = values::<2, Float>(graph.valid().forward(input.clone().inner()));
                let expected = values(model.forward(&model.leaves(), input, false));
                assert!(
                    approx::relative_eq!(ours[..], expected[..], epsilon = 1e-4),
                    "seed {seed}: {ours:?} {expected:?}"
                );
            }
        }
    }
}

#[test]
fn a_student_leaves_its_teachers_statistics_alone() {
    let student = BatchNormConfig::new(2).init(&taped());
    let graph = Graph::chain([-1, 2]).then(student.clone()).then(student.freeze()).build().unwrap();
    let found = weights(&stepped(graph, x([3, 2])));
    assert_close(&found["node0.running_mean"], &[0.2, 0.3]);
    assert_eq!(found["node1.running_mean"], [0.0, 0.0]);
}

#[derive(Module, Debug)]
struct Counter {
    seen: RunningState<Tensor<1>>,
    running_scale: Param<Tensor<1>>,
}

#[test]
fn a_statistic_is_known_by_its_type_and_not_by_its_name() {
    let counter =
        Counter { seen: RunningState::new(x([1])), running_scale: Param::from_tensor(x([1]) + 2) };
    let node = || {
        Operator::new(counter.clone(), |counter, x: Tensor<2>| {
            counter.seen.update(counter.seen.value_sync() + 1);
            x * counter.running_scale.val().unsqueeze()
        })
    };
    let found = weights(&stepped(both(node(), node()).valid().train(), x([1, 1]) + 1));
    assert_eq!(found.into_values().flatten().collect::<Vec<_>>(), [1.5, 2.0, 1.5, 2.0]);
}

#[test]
fn a_session_runs_in_inference_mode_and_leaves_the_graph_alone() {
    let builder = Graph::chain([-1, 2, 3]).then(Conv1dConfig::new(2, 2, 1).init(&taped()));
    let builder = builder
        .then(BatchNormConfig::new(2).init(&taped()))
        .then(nn::DropoutConfig::new(0.5).init());
    let graph = stepped(builder.build().unwrap(), x([4, 2, 3]));
    let (before, mut session) = (weights(&graph.valid()), graph.session());
    for input in [x([4, 2, 3]), x([4, 2, 3]).inner()] {
        session.set_input(0, input).and_then(|()| session.run()).unwrap();
        let output: Tensor<3> = session.output(0).unwrap();
        assert!(!output.is_autodiff());
        assert_same(output, graph.valid().forward(x([4, 2, 3]).inner()));
    }
    assert_eq!(weights(&graph.valid()), before);
    assert_error(session.output::<3, Float>("node1"), &["`node1` is no output", "node2"]);
    assert_error(session.output_index("input"), &["`input` is no output"]);
}

#[test]
fn an_empty_batch_gives_gradients_of_zero() {
    let device = Device::default().autodiff();
    let weight = Param::from_tensor(r_on([3, 2], &device));
    let (bias, head) =
        (r_on([2], &device).require_grad(), linear(weight.clone().map(Tensor::transpose)));
    let graph = Graph::builder()
        .input("ids", [-1, 4])
        .input("bias", [2])
        .node("rows", nn::Embedding { weight: weight.clone() }, ["ids"])
        .node("sum", Operator::add(), ["rows", "bias"])
        .then(Conv1dConfig::new(4, 4, 1).init(&device))
        .then(BatchNormConfig::new(4).init(&device))
        .then(nn::Relu)
        .then(head)
        .then(LinearConfig::new(3, 1).init(&device))
        .then(Operator::softmax(-1))
        .build()
        .unwrap();
    let ids = Value::from(Tensor::<2, Int>::zeros([0, 4], &device));
    let output: Tensor<3> = graph.forward((ids, bias.clone()));
    // Not every backend can sum no elements.
    let grads = ops::concat([output.reshaped([0]), r_on([1], &device)], 0).sum().backward();
    assert_values(bias.grad(&grads).unwrap(), [2], &[0, 0]);
    let grads = GradientsParams::from_grads(grads, &graph);
    assert_eq!(grads.len(), 7);
    assert_values(grads.get::<2>(weight.id).unwrap(), [3, 2], &[0; 6]);

    let graph = Graph::chain([-1, 2]).then(LinearConfig::new(2, 3).init(&taped())).build().unwrap();
    assert_eq!(weights(&stepped(graph.clone(), x([0, 2]))), weights(&graph));
}
