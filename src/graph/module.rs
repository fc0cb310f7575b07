//! A graph as a Burn `Module`.

use std::{format, sync::Arc};

use burn::backend::{Backend, Dispatch};
use burn::module::{
    Content, Devices, Module, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor,
    ParamGroup,
};
use burn::store::{ModuleRecord, RecordError};
use burn::tensor::Device;

use super::Graph;
use super::bytes::CopyWhere;
use super::erased::{Change, Mapping, Visiting};
use crate::backend::keeps_given_bytes;

impl Graph {
    fn change(self, change: Change<'_>) -> Self {
        Self { modules: self.modules.change(change), ..self }
    }

    /// Updates the config's ties from `modules`.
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
        self.modules.count(|_| true)
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        self.modules.visit(&mut Visiting(visitor));
    }

    /// Has read all the values that the mapper gave, when it returns.
    fn map<M: ModuleMapper>(self, mapper: &mut M) -> Self {
        let modules = self.modules.map(&mut Mapping(mapper));
        for device in modules.collect_devices(Devices::new()) {
            // A GPU reads a file when it sends the upload. If it fails, it says so at the next read.
            _ = Dispatch::flush(device.as_dispatch());
        }
        Self { modules, ..self }.with_current_ties()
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

    /// The parameters do not keep the record's buffer alive.
    fn try_load_record(self, record: ModuleRecord) -> Result<Self, RecordError> {
        let loaded = Some(self).try_load_record(record)?.expect("a map keeps an `Option` filled");
        Ok(loaded.map(&mut CopyWhere(keeps_given_bytes)))
    }
}

impl ModuleDisplayDefault for Graph {
    fn content(&self, content: Content) -> Option<Content> {
        let nodes = self.program.config.nodes.iter().zip(&self.program.steps);
        let lines = nodes.fold(content.set_top_level_type("Graph"), |content, (node, step)| {
            content.add(&node.name, &format!("{} <- {}", step.label, node.inputs.join(", ")))
        });
        lines.optional()
    }

    fn num_params(&self) -> usize {
        Module::num_params(self)
    }
}

impl ModuleDisplay for Graph {}
