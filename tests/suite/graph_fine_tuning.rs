//! Loading, changing and training a model that somebody else made.

use burn::nn::{BatchNormConfig, LinearConfig};
use burn::prelude::*;
use burn::store::{ModuleSnapshot, PyTorchToBurnAdapter, SafetensorsStore};
use burn_shape_layers::prelude::*;

use crate::support::{graphs::*, *};

fn nested(operator: impl Into<Operator>, name: &str) -> Graph {
    Graph::chain([-1, 1]).node(name, operator, ["input"]).build().unwrap()
}

#[test]
fn weights_from_pytorch_load_by_the_nodes_names() {
    let norm = BatchNormConfig::new(1).with_epsilon(1e-12).init(&taped());
    let builder = Graph::chain([-1, 1]).node("layer1.0", nested(norm, "bn1"), ["input"]);
    let head = LinearConfig::new(1, 2).with_bias(false).init(&taped());
    let mut graph = builder.node("fc", head, ["layer1.0"]).build().unwrap();
    let store = SafetensorsStore::from_file(saved("pytorch_model.safetensors"));
    graph.load_from(&mut store.with_from_adapter(PyTorchToBurnAdapter)).unwrap();
    // (5 - 1) / sqrt(4) * 2 + 3 is 7.
    assert_close(&values::<2, Float>(graph.valid().forward(x([1, 1]).inner() + 5)), &[35.0, 49.0]);
}

#[test]
fn a_replaced_node_leaves_the_others_as_they_were() {
    let shared = times(2.0);
    let builder = Graph::chain([-1, 1]).then(shared.clone()).then(nested(shared.clone(), "inner"));
    let graph = builder.then(shared).then(times(3.0).no_grad()).build().unwrap();
    for path in ["node0", "node1", "node1.inner", "node2"] {
        let replaced = graph.replace(path, times(1.0)).unwrap();
        assert_eq!((outputs(&replaced), replaced.num_params()), (vec![12.0], 3));
        // The tie goes from 2 to 0.5, the new weight to -0.5, and the frozen one stays.
        assert_eq!(stepped_once(reloaded(&replaced)), [-0.375]);
        assert_eq!(stepped_once(replaced), [-0.375]);
    }
    assert_eq!(outputs(&graph.replace("node1.inner", Operator::scale(5.0)).unwrap()), [60.0]);
    assert_eq!(outputs(&graph), [24.0]);

    let wide = || LinearConfig::new(1, 10).init(&taped());
    assert!(graph.replace("node3", wide()).unwrap().summary().contains("[?, 10]"));
    assert_error(graph.replace("node2", wide()), &["node `node3`", "length 1"]);
    assert_error(graph.replace("node1.iner", wide()), &["node `node1`", "did you mean `inner`"]);
    assert_error(graph.replace("nod3", wide()), &["did you mean `node3`"]);
}

#[test]
fn a_graph_with_a_replaced_node_has_statistics_of_its_own() {
    let norm = BatchNormConfig::new(1).init(&taped());
    let original = Graph::chain([-1, 1])
        .then(nested(norm.clone(), "bn"))
        .then(norm)
        .then(times(2.0))
        .build()
        .unwrap();
    let before = weights(&original.valid());
    let after =
        weights(&stepped(original.replace("node2", times(3.0)).unwrap(), x([3, 1])).valid());
    assert_eq!(weights(&original.valid()), before);
    assert_close(&after["node0.bn.running_mean"], &[0.09]);
    assert_eq!(after["node0.bn.running_mean"], after["node1.running_mean"]);
}

#[test]
fn attach_reaches_into_nested_graphs() {
    let (exp, folder) = (|| Operator::function(Tensor::<2>::exp), tempfile::tempdir().unwrap());
    let block =
        Graph::chain([-1, 1]).then(times(0.0)).node("odds", exp(), ["node0"]).build().unwrap();
    nested(nested(block, "b.0"), "a").save(&folder).unwrap();
    let load = |path| Graph::load_with(&folder, &taped(), |builder| builder.attach(path, exp()));
    assert_eq!(outputs(&load("a.b.0.odds").unwrap()), [1.0]);
    assert_error(load("a.b.0.ods"), &["node `a`: node `b.0`", "did you mean `odds`"]);
    assert_error(Graph::load(&folder, &taped()), &["node `odds`", "attach"]);
}
