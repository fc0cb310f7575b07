//! A graph as a Burn `Module`.

use std::{any::Any, collections::HashSet, format, string::String, vec::Vec};

use burn::module::{
    Content, Devices, Module, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor,
};
use burn::tensor::Device;

use super::erased::{AnyVisitor, Change, Restoring};
use super::error::Fault;
use super::ties::{Distinct, Tying, Unchanged};
use super::{Graph, GraphError};

/// Nodes are recorded as a derived module's fields are.
const CONTAINER: &str = "Struct:Graph";

impl Graph {
    fn change<'a>(mut self, change: impl Fn() -> Change<'a>) -> Self {
        self.modules = self.modules.into_iter().map(|module| module.change(change())).collect();
        if self.ties.any { self.map(&mut Unchanged) } else { self }
    }

    fn visit_all(&self, visitor: &mut dyn AnyVisitor) {
        for (module, name) in self.modules.iter().zip(self.program.module_names()) {
            visitor.enter(name, CONTAINER);
            module.visit(visitor);
            visitor.exit(name, CONTAINER);
        }
    }

    /// `trust_ids` says that parameters with one id are known to be one.
    fn map_tied<M: ModuleMapper>(mut self, mapper: &mut M, trust_ids: bool) -> Self {
        let mut tying = Tying::new(mapper, trust_ids.then_some(&self.ties));
        let named = self.modules.into_iter().zip(self.program.module_names());
        self.modules = named
            .map(|(module, name)| {
                tying.enter_module(name, CONTAINER);
                let module = module.change(Change::Map(&mut Restoring(&mut tying)));
                tying.exit_module(name, CONTAINER);
                module
            })
            .collect();
        self.ties = tying.found;
        self
    }

    /// Finds the ties, and refuses parameters that a record could not tell apart.
    pub(super) fn with_parameters_checked(self) -> Result<Self, GraphError> {
        let mut paths = Paths::default();
        self.visit_all(&mut paths);
        paths.clash.map_or_else(|| Ok(self.map_tied(&mut Unchanged, false)), Err)
    }
}

#[derive(Default)]
struct Paths {
    current: Vec<String>,
    seen: HashSet<String>,
    clash: Option<GraphError>,
}

impl AnyVisitor for Paths {
    fn enter(&mut self, name: &str, _: &str) {
        self.current.push(name.into());
    }

    fn exit(&mut self, _: &str, _: &str) {
        self.current.pop();
    }

    fn param(&mut self, _: &dyn Any, rank: usize) {
        // Flags have no rank, and are not saved.
        if rank > 0
            && let Some(path) = self.seen.replace(self.current.join("."))
        {
            let problem = format!(
                "its parameter would be saved as `{path}`, as an earlier node's is; rename one"
            );
            self.clash.get_or_insert(Fault::Other(problem).at(&self.current[0]));
        }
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
        // A record needs every path, but a count must meet a tied parameter once. A module that
        // holds the graph counts by this visitor too, which Burn keeps private.
        match core::any::type_name::<V>().contains("::num_params::") {
            true => self.visit_all(&mut Restoring(&mut Distinct(visitor, HashSet::new()))),
            false => self.visit_all(&mut Restoring(visitor)),
        }
    }

    fn map<M: ModuleMapper>(self, mapper: &mut M) -> Self {
        self.map_tied(mapper, true)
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
