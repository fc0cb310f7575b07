//! A graph as a Burn `Module`.

use std::{format, fs, path::Path, sync::Arc};

use burn::module::{
    Content, Devices, Module, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor,
    ParamGroup,
};
use burn::store::{ModuleRecord, RecordError};
use burn::tensor::{Bytes, Device};

use super::Graph;
use super::erased::{Change, Restoring};

impl Graph {
    fn change(self, change: Change<'_>) -> Self {
        Self { modules: self.modules.change(change), ..self }
    }

    /// Brings the config's ties in line with those of `modules`.
    pub(super) fn with_current_ties(mut self) -> Self {
        let links = self.modules.links();
        let ties = (!self.modules.awaits_ties || !links.is_empty()).then_some(links);
        if ties != self.config.ties {
            Arc::make_mut(&mut self.config).ties = ties;
        }
        self
    }
}

impl Module for Graph {
    fn collect_devices(&self, devices: Devices) -> Devices {
        self.modules.collect_devices(devices)
    }

    fn fork(self, device: &Device) -> Self {
        self.change(Change::Fork(device))
    }

    fn to_device(self, device: &Device) -> Self {
        self.change(Change::ToDevice(device))
    }

    fn train(self) -> Self {
        self.change(Change::Train)
    }

    fn valid(&self) -> Self {
        self.clone().change(Change::Valid)
    }

    fn materialize(self) -> Self {
        self.change(Change::Materialize).with_current_ties()
    }

    fn num_params(&self) -> usize {
        self.modules.count(0..self.modules.len())
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        self.modules.visit(&mut Restoring(visitor));
    }

    fn map<M: ModuleMapper>(self, mapper: &mut M) -> Self {
        Self { modules: self.modules.map(&mut Restoring(mapper)), ..self }.with_current_ties()
    }

    /// The record has each norm's latest statistics.
    fn into_record(self) -> ModuleRecord {
        self.into_record_group(ParamGroup::all())
    }

    fn into_record_group(self, group: ParamGroup) -> ModuleRecord {
        self.modules.publish_statistics();
        // An `Option` adds nothing to the paths, and records as Burn does.
        Some(self).into_record_group(group)
    }

    /// Reads the whole file at once. Burn would open it again at each parameter's first use.
    fn try_load_file<P: AsRef<Path>>(self, path: P) -> Result<Self, RecordError> {
        let mut path = path.as_ref().to_path_buf();
        if path.extension().is_none() && !path.is_file() {
            path.set_extension(burn_pack::EXTENSION);
        }
        let failed = |error| RecordError::Io(format!("cannot read '{}': {error}", path.display()));
        let bytes = Bytes::from_bytes_vec(fs::read(&path).map_err(failed)?);
        self.try_load_record(ModuleRecord::from_bytes(bytes)?)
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
