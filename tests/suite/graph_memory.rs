//! What a graph holds on to, and what its work grows with.

use allocation_counter::measure;
use burn::module::Param;
use burn::nn::{BatchNormConfig, LinearConfig};
use burn::prelude::*;
use burn_shape_layers::prelude::*;

use crate::support::{graphs::*, *};

fn nested(graph: Graph) -> Graph {
    Graph::chain([-1, 2]).then(graph).build().unwrap()
}

/// A transposed tie, a plain one and a shared norm, inside another graph.
fn tied(device: &Device) -> Graph {
    let (weight, norm) =
        (Param::from_tensor(r_on([2, 2], device)), BatchNormConfig::new(2).init(device));
    let builder = Graph::chain([-1, 2])
        .then(linear(weight.clone().map(Tensor::transpose)))
        .then(norm.clone());
    nested(builder.then(linear(weight.clone())).then(norm).then(linear(weight)).build().unwrap())
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn serving_saving_and_loading_leave_nothing_behind() {
    // Burn's tape is shared by all threads, and any backward pass would clear it.
    in_own_process(None, || {
        for device in [Device::flex(), taped()] {
            let (graph, folder) = (tied(&device), tempfile::tempdir().unwrap());
            let mut session = graph.session();
            session.set_input(0, r_on([3, 2], &device)).unwrap();
            let calls: [(&str, &mut dyn FnMut()); 7] = [
                ("run", &mut || session.run().unwrap()),
                ("session", &mut || drop(graph.session())),
                ("valid", &mut || drop(graph.valid())),
                ("num_params", &mut || assert_eq!(graph.num_params(), 12)),
                ("summary", &mut || drop(graph.summary())),
                ("save", &mut || graph.save(&folder).unwrap()),
                ("load", &mut || drop(Graph::load(&folder, &Device::flex()).unwrap())),
            ];
            for (name, call) in calls {
                (0..3).for_each(|_| call());
                let kept = measure(|| (0..20).for_each(|_| call())).bytes_current;
                assert_eq!(kept, 0, "{name} on {device:?}");
            }
        }
    });
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn a_step_grows_no_faster_than_the_depth_of_a_tie() {
    let allocations = |depth: usize| {
        let graph = (0..depth).fold(tied(&taped()), |graph, _| nested(graph));
        measure(|| drop(stepped(graph, x([3, 2])))).count_total
    };
    let [shallow, deep] = [4, 8].map(allocations);
    assert!(deep < 2 * shallow, "{shallow} {deep}");
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn a_loaded_graph_holds_its_parameters_and_not_its_file() {
    const LARGE: i64 = 256 * 256 * 4;
    let (device, folder) = (Device::flex(), tempfile::tempdir().unwrap());
    let large = LinearConfig::new(256, 256).with_bias(false).init(&device);
    let builder = Graph::chain([-1, 256]).then(large.clone()).then(large);
    builder.then(LinearConfig::new(256, 1).init(&device)).build().unwrap().save(&folder).unwrap();

    let held = |replaced: &[&str]| {
        let mut kept = None;
        let bytes = measure(|| {
            let replace =
                |graph: Graph, node: &&str| graph.replace(node, Operator::scale(1.0)).unwrap();
            kept = Some(replaced.iter().fold(Graph::load(&folder, &device).unwrap(), replace));
        });
        bytes.bytes_current
    };
    assert!((LARGE..LARGE * 5 / 4).contains(&held(&[])), "{}", held(&[]));
    assert!(held(&["node0", "node1"]) < LARGE / 4);
}
