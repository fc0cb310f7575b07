//! A graph as a Burn `Module`.

use std::format;

use burn::module::{
    Content, Devices, Module, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor,
};
use burn::tensor::Device;

use super::Graph;
use super::erased::{Change, Restoring};

/// Nodes are recorded as a derived module's fields are.
const CONTAINER: &str = "Struct:Graph";

impl Graph {
    fn change<'a>(mut self, change: impl Fn() -> Change<'a>) -> Self {
        self.modules = self.modules.into_iter().map(|module| module.change(change())).collect();
        self
    }
}

impl Module for Graph {
    fn collect_devices(&self, devices: Devices) -> Devices {
        self.modules.iter().fold(devices, |devices, module| module.collect_devices(devices))
    }

    fn fork(self, device: &Device) -> Self {
        self.change(|| Change::Fork(device))
    }

    fn to_device(self, device: &Device) -> Self {
        self.change(|| Change::ToDevice(device))
    }

    fn train(self) -> Self {
        self.change(|| Change::Train)
    }

    fn valid(&self) -> Self {
        self.clone().change(|| Change::Valid)
    }

    fn materialize(self) -> Self {
        self.change(|| Change::Materialize)
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        for (module, name) in self.modules.iter().zip(self.program.module_names()) {
            visitor.enter_module(name, CONTAINER);
            module.visit(&mut Restoring(visitor));
            visitor.exit_module(name, CONTAINER);
        }
    }

    fn map<M: ModuleMapper>(mut self, mapper: &mut M) -> Self {
        let named = self.modules.into_iter().zip(self.program.module_names());
        self.modules = named
            .map(|(module, name)| {
                mapper.enter_module(name, CONTAINER);
                let module = module.change(Change::Map(&mut Restoring(mapper)));
                mapper.exit_module(name, CONTAINER);
                module
            })
            .collect();
        self
    }
}

impl ModuleDisplayDefault for Graph {
    fn content(&self, content: Content) -> Option<Content> {
        let nodes = self.program.config.nodes.iter().zip(&self.program.steps);
        let line =
            |content: Content, (node, step): (&super::config::Node, &super::program::Step)| {
                content.add(&node.name, &format!("{} <- {}", step.label, node.inputs.join(", ")))
            };
        nodes.fold(content.set_top_level_type("Graph"), line).optional()
    }

    fn num_params(&self) -> usize {
        Module::num_params(self)
    }
}

impl ModuleDisplay for Graph {}
