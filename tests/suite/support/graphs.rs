//! Small graphs with parameters, on the CPU: a GPU would tune a matmul for each case.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use burn::module::{ModuleVisitor, Param};
use burn::nn::Linear;
use burn::optim::{GradientsParams, SgdConfig};
use burn::prelude::*;
use burn_shape_layers::{graph::Value, prelude::*};

use super::{r_on, values};

pub fn taped() -> Device {
    Device::flex().autodiff()
}

/// 0, 1, 2, ... on the autodiff device.
pub fn x<const D: usize>(shape: [usize; D]) -> Tensor<D> {
    r_on(shape, &taped())
}

pub fn linear(weight: Param<Tensor<2>>) -> Linear {
    Linear { weight, bias: None }
}

pub fn times(weight: f32) -> Linear {
    linear(Param::from_data([[weight]], &taped()))
}

pub fn both(first: impl Into<Operator>, second: impl Into<Operator>) -> Graph {
    Graph::chain([-1, 1]).then(first).then(second).output("node0").output("node1").build().unwrap()
}

/// For [`both`], the first weight and the product of the two.
pub fn outputs(graph: &Graph) -> Vec<f64> {
    graph.forward::<Vec<Tensor<2>>>(x([1, 1]) + 1).into_iter().flat_map(values).collect()
}

/// One step of 1/8 on the sum of the last output.
pub fn stepped(graph: Graph, input: impl Into<Value>) -> Graph {
    let last = graph.forward::<Vec<Value>>(input.into()).pop().unwrap();
    let matrix = last.clone().into_tensor::<2, Float>().map(Tensor::sum);
    let loss = matrix.unwrap_or_else(|| last.into_tensor::<3, Float>().unwrap().sum());
    // Burn refuses to go backward from what depends on no parameter.
    let loss = loss + x([1]).require_grad();
    let grads = GradientsParams::from_grads(loss.backward(), &graph);
    SgdConfig::new().init().step(0.125, graph, grads)
}

pub fn stepped_once(graph: Graph) -> Vec<f64> {
    outputs(&stepped(graph, x([1, 1]) + 1))
}

pub fn reloaded_on(graph: &Graph, device: &Device) -> Graph {
    let folder = tempfile::tempdir().unwrap();
    graph.save(folder.path().join("model")).unwrap();
    Graph::load(folder.path().join("model"), device).unwrap()
}

pub fn reloaded(graph: &Graph) -> Graph {
    reloaded_on(graph, &taped())
}

pub fn saved(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/saved").join(name)
}

/// Every float parameter's values, by its path.
pub fn weights(module: &impl Module) -> BTreeMap<String, Vec<f64>> {
    #[derive(Default)]
    struct Collect(Vec<String>, BTreeMap<String, Vec<f64>>);
    impl ModuleVisitor for Collect {
        fn enter_module(&mut self, name: &str, _: &str) {
            self.0.push(name.into());
        }
        fn exit_module(&mut self, _: &str, _: &str) {
            self.0.pop();
        }
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.1.insert(self.0.join("."), values(param.val().dequantize()));
        }
    }
    let mut found = Collect::default();
    module.visit(&mut found);
    found.1
}

#[track_caller]
pub fn assert_close(ours: &[f64], expected: &[f64]) {
    approx::assert_relative_eq!(ours, expected, epsilon = 1e-4, max_relative = 1e-4);
}
