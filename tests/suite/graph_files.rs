//! What a folder holds, whatever happens while it is written and read.

use std::fs;

use burn::module::{Lora, ModuleMapper, Param};
use burn::nn::{self, BatchNormConfig, LinearConfig};
use burn::prelude::*;
use burn::store::{BurnpackStore, ModuleRecord, ModuleSnapshot};
use burn::tensor::DType;
use burn_shape_layers::prelude::*;

use crate::support::{graphs::*, *};

/// Its output is `number` squared only if the wiring and the weights belong together.
fn numbered(number: u8) -> Graph {
    both(times(number.into()), Operator::scale(number.into()))
}

#[derive(Module, Debug)]
struct Holder {
    graph: Graph,
}

#[test]
fn a_loaded_graph_has_read_everything() {
    for device in [Device::default(), taped()] {
        let folder = tempfile::tempdir().unwrap();
        let [file, held] = ["weights.bpk", "held.bpk"].map(|name| folder.path().join(name));
        let fresh = || {
            Graph::chain([-1, 1])
                .then(LinearConfig::new(1, 1).with_bias(false).init(&device))
                .build()
                .unwrap()
        };
        let save = |weight: f32| {
            let graph = Graph::chain([-1, 1]).then(times(weight)).build().unwrap();
            graph.save(&folder).unwrap();
            Holder { graph }.save_file(&held).unwrap();
        };
        save(2.0);
        let mut stored = fresh();
        stored.load_from(&mut BurnpackStore::from_file(&file)).unwrap();
        let loaded = [
            Graph::load(&folder, &device).unwrap(),
            fresh().load_file(&file),
            fresh().load_file(folder.path().join("weights")),
            fresh().load_record(ModuleRecord::load(&file).unwrap()),
            Holder { graph: fresh() }.load_file(&held).graph,
            stored,
        ];
        save(3.0);
        // A file that is still open would outlast a save, which renames, but not this.
        [file, held].iter().for_each(|path| fs::write(path, []).unwrap());
        for (number, graph) in loaded.iter().enumerate() {
            assert_eq!(weights(graph)["node0.weight"], [2.0], "{number}");
        }
    }
}

#[cfg(unix)]
#[test]
fn a_save_keeps_the_old_files_permissions() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let files = ["graph.json", "weights.bpk"].map(|name| folder.path().join(name));
    numbered(2).save(&folder).unwrap();
    for mode in [0o600, 0o440] {
        files
            .iter()
            .for_each(|file| fs::set_permissions(file, fs::Permissions::from_mode(mode)).unwrap());
        numbered(3).save(&folder).unwrap();
        assert_eq!(
            files.each_ref().map(|file| fs::metadata(file).unwrap().permissions().mode() & 0o777),
            [mode; 2]
        );
    }
}

#[test]
fn what_was_saved_apart_stays_apart_though_clones_are_attached() {
    let norm = || BatchNormConfig::new(1).init(&taped());
    let block = |norm: nn::BatchNorm| Operator::new(norm, |norm, x: Tensor<2>| norm.forward(x));
    let folder = tempfile::tempdir().unwrap();
    let saved = both(block(norm()), block(norm()));
    saved.save(&folder).unwrap();
    let template = norm();
    let attach = |builder: GraphBuilder| {
        builder.attach("node0", block(template.clone())).attach("node1", block(template.clone()))
    };
    let loaded = Graph::load_with(&folder, &taped(), attach).unwrap();
    assert_eq!(loaded.num_params(), 8);
    assert_eq!(
        weights(&stepped(loaded, x([3, 1])).valid()),
        weights(&stepped(saved, x([3, 1])).valid())
    );
}

#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_old_model() {
    in_own_process(Some("trap '' XFSZ && ulimit -f 16"), || {
        let folder = tempfile::tempdir().unwrap();
        numbered(2).save(&folder).unwrap();
        let heavy = Graph::chain([-1, 99]).then(LinearConfig::new(99, 99).init(&taped()));
        let long = (0..400).fold(Graph::chain([1]), |chain, _| chain.then(nn::Relu));
        for (builder, file) in [(heavy, "weights.bpk"), (long, "graph.json")] {
            assert_error(builder.build().unwrap().save(&folder), &[file, "too large"]);
            assert_eq!(outputs(&Graph::load(&folder, &taped()).unwrap()), [2.0, 4.0]);
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
        }
    });
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn loads_beside_saves_get_one_whole_model() {
    let folder = tempfile::tempdir().unwrap();
    numbered(1).save(&folder).unwrap();
    std::thread::scope(|scope| {
        let folder = &folder;
        let savers = [0, 30].map(|first| {
            scope.spawn(move || (1..30).try_for_each(|at| numbered(first + at).save(folder)))
        });
        while !savers.iter().all(|saver| saver.is_finished()) {
            let found = outputs(&Graph::load(folder, &taped()).unwrap());
            assert_eq!(found[0] * found[0], found[1]);
        }
        savers.into_iter().for_each(|saver| saver.join().unwrap().unwrap());
    });
}

#[test]
fn wiring_and_weights_of_different_saves_are_refused() {
    let [one, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    numbered(3).save(&other).unwrap();
    for (from, file) in [other.path(), &saved("whole_graph")]
        .into_iter()
        .flat_map(|from| [(from, "graph.json"), (from, "weights.bpk")])
    {
        numbered(2).save(&one).unwrap();
        fs::copy(from.join(file), one.path().join(file)).unwrap();
        assert_error(Graph::load(&one, &taped()), &["weights.bpk", "not saved together"]);
    }
    let bytes = fs::read(other.path().join("weights.bpk")).unwrap();
    fs::write(other.path().join("weights.bpk"), &bytes[..bytes.len() / 2]).unwrap();
    assert_error(Graph::load(&other, &taped()), &["weights.bpk"]);
}

#[test]
fn what_is_frozen_stays_frozen() {
    let graph = both(times(2.0), times(2.0).no_grad());
    for graph in [reloaded(&graph), reloaded_on(&graph.valid(), &Device::flex()).train()] {
        assert_eq!(stepped_once(graph.clone()), [1.75, 3.5]);
        assert_eq!(stepped_once(reloaded(&graph.unfreeze())), [1.75, 3.0625]);
    }
    let dropout = Graph::chain([-1, 64]).then(nn::DropoutConfig::new(0.5).init()).build().unwrap();
    let drops =
        |graph: &Graph| values::<2, Float>(reloaded(graph).forward(x([1, 64]) + 1)).contains(&0.0);
    assert!(drops(&dropout.valid()) && !drops(&dropout.freeze()));
}

#[test]
fn a_norm_is_saved_with_its_latest_statistics_and_loads_over_later_ones() {
    let graph =
        || Graph::chain([-1, 2]).then(BatchNormConfig::new(2).init(&taped())).build().unwrap();
    let run = |graph: Graph| {
        graph.forward::<Tensor<2>>(x([3, 2]));
        graph
    };
    let mean = |graph: Graph| weights(&graph.valid())["node0.running_mean"].clone();
    assert_close(&mean(reloaded(&run(graph()))), &[0.2, 0.3]);
    assert_close(&mean(run(run(graph())).load_record(run(graph()).into_record())), &[0.2, 0.3]);
}

struct ToHalf;

impl ModuleMapper for ToHalf {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|values| values.cast(DType::F16))
    }
}

#[test]
fn dtypes_come_back() {
    let (own, device) = (LinearConfig::new(2, 2).init(&Device::flex()), Device::flex());
    let builder =
        Graph::chain([-1, 2]).then(own.clone()).then(BatchNormConfig::new(2).init(&device));
    let graph = builder.then(own).build().unwrap().map(&mut ToHalf);
    let input = || r_on([3, 2], &device).cast(DType::F16);
    assert_same::<2>(reloaded_on(&graph, &device).forward(input()), graph.forward(input()));
}

#[test]
fn what_could_not_be_opened_is_refused_before_anything_is_written() {
    let root = tempfile::tempdir().unwrap();
    let refused = |graph: &Graph, words: &[&str]| {
        assert_error(graph.save(root.path().join("model")), words);
        assert_eq!(fs::read_dir(&root).unwrap().count(), 0);
    };
    refused(&numbered(2).apply_lora(Lora::new(1, 1.0)), &["`node0.weight`", "materialize"]);
    let odd = nn::Linear { bias: Some(Param::from_tensor(x([5]))), ..times(1.0) };
    refused(&both(times(1.0), odd), &["node `node1`", "`bias`"]);
    let mut dropout = nn::DropoutConfig::new(0.5).init();
    dropout.prob = 2.0;
    refused(&both(times(1.0), dropout), &["node `node1`", "settings"]);

    let mut graph = Graph::chain([-1, 1]).then(times(2.0)).build().unwrap();
    for depth in 1..=32 {
        graph = Graph::chain([-1, 1]).then(graph).build().unwrap();
        match depth {
            29 => assert_eq!(outputs(&reloaded(&graph)), [2.0]),
            32 => refused(&graph, &["nested too deep"]),
            _ => {}
        }
    }
}

/// An embedding with its transposed head, a norm in two nodes and a frozen layer.
#[test]
fn saved_graphs_open_with_their_ties() {
    for (name, is_frozen) in [("tied_graph_2", false), ("tied_graph_3", true)] {
        let config = GraphConfig::load(saved(name).join("graph.json")).unwrap();
        let by_parts = config.init(&taped()).unwrap().load_file(saved(name).join("weights.bpk"));
        for graph in [Graph::load(saved(name), &taped()).unwrap(), reloaded(&by_parts), by_parts] {
            let tokens = || x([2, 2]).int() % 3;
            let before = weights(&graph);
            assert_eq!(before["embed.weight"], [0.0, 0.25, 0.5, 0.75, 1.0, 1.25]);
            assert_eq!(before["late.running_mean"], [0.5, 1.5]);
            assert_eq!(graph.num_params(), 6 + 8 + 4);
            let after = weights(&stepped(graph, tokens()));
            assert_ne!(after["embed.weight"], before["embed.weight"]);
            assert_eq!(after["embed.weight"][1], after["head.weight"][3]);
            assert_ne!(after["late.running_mean"], before["late.running_mean"]);
            assert_eq!(after["late.running_mean"], after["early.running_mean"]);
            assert_eq!(after["fixed.weight"] == before["fixed.weight"], is_frozen);
        }
    }
}
