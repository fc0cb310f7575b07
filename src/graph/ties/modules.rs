//! The modules and their ties, as a graph holds, runs and shows them.

use std::collections::HashSet;
use std::{string::String, vec, vec::Vec};

use burn::module::{Devices, ParamId};

use super::decide::{Decision, TieSpec, decide};
use super::tie::{self, Link, Tie, TiedValue, Ties, family};
use crate::graph::alias::aliased;
use crate::graph::erased::{AnyMapper, Change, Parameter};
use crate::graph::error::GraphError;
use crate::graph::parameters::{Listed, NodeModule, by_path, list};
use crate::graph::value::Value;

#[derive(Clone, Debug)]
pub(in crate::graph) struct Modules {
    /// In the order of their nodes.
    pub(super) stored: Vec<NodeModule>,
    /// For each module that has a tied weight, the copy that runs.
    pub(super) aliased: Vec<Option<NodeModule>>,
    pub(super) ties: Ties,
    /// The wiring says nothing of ties, so the first record that shows any decides them.
    pub awaits_ties: bool,
}

impl Modules {
    pub fn new(
        stored: Vec<NodeModule>,
        tie_spec: &TieSpec,
        awaits_ties: bool,
    ) -> Result<Self, GraphError> {
        let Decision { ties, separate, unshared } = decide(&stored, tie_spec)?;
        let mut modules = Self { stored, aliased: Vec::new(), ties: Ties::default(), awaits_ties };
        // Optimisers and the tape tell parameters apart by ids that copies have in common.
        let mut ids: HashSet<u64> = HashSet::new();
        modules.edit(0..modules.stored.len(), |path, param| match separate.get(path) {
            Some(&trains) => param.map_float(|place| {
                let id = if ids.insert(family(place.id())) { place.id() } else { ParamId::new() };
                place.detached(trains).with_id(id)
            }),
            None => param,
        });
        modules.take_weights(ties);
        modules.update(unshared, NodeModule::with_own_statistics);
        modules.share_first_statistics();
        modules.link();
        Ok(modules)
    }

    /// Makes these the ties, and moves their weights out of the modules.
    fn take_weights(&mut self, mut all: Vec<Tie>) {
        let ties: Ties = Ties::new(all.clone());
        self.edit(ties.nodes(), |path, param| {
            let Some((tie, member)) = ties.place(path) else { return param };
            let TiedValue::Weight(held) = &mut all[tie].shared else { return param };
            param.map_float(|place| {
                if member == 0 {
                    *held = held.clone().with_base(place.clone());
                }
                place.clone().blank(&place.device())
            })
        });
        self.ties = Ties::new(all);
    }

    /// Makes the copies that run.
    pub(super) fn link(&mut self) {
        self.aliased = vec![None; self.stored.len()];
        for node in self.ties.nodes() {
            let alias = |path: &str, param: Parameter| match self.ties.weight_at(path) {
                Some((weight, transposed)) => param.map_float(|place| {
                    aliased(place.showing(weight, transposed), weight, transposed)
                }),
                None => param,
            };
            self.aliased[node] = Some(self.stored[node].clone().edit(alias));
        }
    }

    pub(super) fn update(
        &mut self,
        nodes: impl IntoIterator<Item = usize>,
        mut each: impl FnMut(NodeModule) -> NodeModule,
    ) {
        let nodes: HashSet<usize> = nodes.into_iter().collect();
        let update = |(node, named)| if nodes.contains(&node) { each(named) } else { named };
        self.stored =
            core::mem::take(&mut self.stored).into_iter().enumerate().map(update).collect();
    }

    pub(super) fn edit(
        &mut self,
        nodes: impl IntoIterator<Item = usize>,
        mut each: impl FnMut(&str, Parameter) -> Parameter,
    ) {
        self.update(nodes, |named| named.edit(&mut each));
    }

    /// Runs a module. It replaces the inputs in `values` with the outputs.
    #[inline]
    pub fn call(&self, node: usize, values: &mut Vec<Value>) -> Result<(), String> {
        match &self.aliased[node] {
            None => self.stored[node].module.call(values),
            Some(named) => {
                self.sharing_statistics(node, values, |values| named.module.call(values))
            }
        }
    }

    pub fn change(mut self, change: Change<'_>) -> Self {
        self.aliased.clear();
        self.ties.change(change);
        // An adapter that a module had before it was tied merges only with the real weight.
        let merges = matches!(change, Change::Materialize);
        if merges {
            self.fill();
        }
        self.update(0..self.stored.len(), |named| named.change(change));
        if merges {
            // The parameters of such an adapter were tied too, and are gone now.
            let left: HashSet<String> =
                self.stored.iter().flat_map(NodeModule::list).map(|listed| listed.path).collect();
            let is_left = |tie: &&Tie| tie.members.iter().all(|member| left.contains(&member.path));
            self.take_weights(self.ties.all.iter().filter(is_left).cloned().collect());
        }
        self.link();
        self
    }

    /// Puts each tied weight back into its places.
    fn fill(&mut self) {
        let ties = self.ties.clone();
        self.edit(ties.nodes(), |path, param| {
            let Some((weight, transposed)) = ties.weight_at(path) else { return param };
            let filled: Parameter = param.map_float(|place| place.showing(weight, transposed));
            if transposed {
                filled.map_float(|place| place.detached(weight.trains()))
            } else {
                filled
            }
        });
    }

    /// The modules with real weights in them, and the ties among those that are kept.
    pub fn taken_apart(
        mut self,
        is_kept: impl Fn(&NodeModule) -> bool,
    ) -> (Vec<NodeModule>, TieSpec) {
        self.fill();
        let mut tie_spec = TieSpec::default();
        for tie in &self.ties.all {
            let kept = tie.members.iter().filter(|member| is_kept(&self.stored[member.node]));
            tie_spec.tied.extend(tie::links(kept));
            if let Some(weight) = tie.weight().filter(|weight| weight.adapter().is_some()) {
                tie_spec
                    .adapted
                    .extend(tie.members.iter().map(|member| (member.path.clone(), weight.clone())));
            }
        }
        (self.stored, tie_spec)
    }

    pub fn links(&self) -> Vec<Link> {
        self.ties.all.iter().flat_map(|tie| tie::links(tie.members.iter())).collect()
    }

    pub fn collect_devices(&self, devices: Devices) -> Devices {
        self.stored.iter().fold(devices, |devices, named| named.module.collect_devices(devices))
    }

    /// The paths of all running statistics.
    pub fn statistics(&self) -> HashSet<&String> {
        self.stored.iter().flat_map(|named| named.statistics.keys()).collect()
    }

    pub fn publish_statistics(&self) {
        self.stored.iter().for_each(NodeModule::publish_statistics);
    }

    fn visit_node(&self, node: usize, visitor: &mut dyn AnyMapper) {
        self.stored[node].visit(&mut by_path(visitor, |path, param, visitor| {
            match param.float().and_then(|place| self.ties.shown(path, place)) {
                Some(weight) => weight.visit(visitor),
                None => {
                    return visitor.param(param.with_id(self.stored[node].statistics.get(path)));
                }
            }
            param
        }));
    }

    pub fn visit(&self, visitor: &mut dyn AnyMapper) {
        (0..self.stored.len()).for_each(|node| self.visit_node(node, visitor));
    }

    pub fn list(&self) -> Vec<Listed> {
        list(|visitor| self.visit(visitor))
    }

    /// The number of floats in the chosen modules, in which a tied parameter counts once.
    pub fn count(&self, is_chosen: impl Fn(&NodeModule) -> bool) -> usize {
        let (mut ids, mut ties, mut total) = (HashSet::new(), HashSet::new(), 0);
        for node in (0..self.stored.len()).filter(|&node| is_chosen(&self.stored[node])) {
            for listed in list(|visitor| self.visit_node(node, visitor)) {
                let Some(weight) = listed.float() else { continue };
                let is_new = match self.stored[node].statistics.contains_key(&listed.path) {
                    true => self.ties.place(&listed.path).is_none_or(|(tie, _)| ties.insert(tie)),
                    false => ids.insert(family(weight.id())),
                };
                total += if is_new { weight.lazy_shape().iter().product() } else { 0 };
            }
        }
        total
    }
}
