//! The modules and their ties, as a graph holds, runs and shows them.

use std::collections::{HashMap, HashSet};
use std::{string::String, vec, vec::Vec};

use burn::module::{Devices, ParamId};

use super::decide::{Wishes, decide};
use super::tie::{self, Link, Member, Shared, Tie, Ties};
use crate::graph::alias::aliased;
use crate::graph::erased::{AnyVisitor, Change, Parameter};
use crate::graph::error::GraphError;
use crate::graph::parameters::{Listed, Named, is_under, list, visiting};
use crate::graph::value::Value;
use crate::graph::weight::Weight;

#[derive(Clone, Debug)]
pub(in crate::graph) struct Modules {
    /// In the order of their nodes.
    pub(super) stored: Vec<Named>,
    /// For each module that has a tied weight, the copy that runs.
    pub(super) aliased: Vec<Option<Named>>,
    pub(super) ties: Ties,
    /// The wiring says nothing of ties, so the first record that shows any decides them.
    pub awaits_ties: bool,
}

impl Modules {
    pub fn new(stored: Vec<Named>, wishes: &Wishes, awaits_ties: bool) -> Result<Self, GraphError> {
        let mut modules = Self { stored, aliased: Vec::new(), ties: Ties::default(), awaits_ties };
        modules.add_ties(wishes, None)?;
        Ok(modules)
    }

    /// `recorded` has the ids that a record gave, if that is where the ties are to come from.
    pub(super) fn add_ties(
        &mut self,
        wishes: &Wishes,
        recorded: Option<&HashMap<String, ParamId>>,
    ) -> Result<(), GraphError> {
        let decision = decide(&self.stored, &self.ties, wishes, recorded)?;
        // Optimisers and the tape tell parameters apart by ids that copies have in common.
        let mut ids = HashSet::new();
        self.edit(0..self.stored.len(), |path, param| match decision.separate.get(path) {
            Some(&trains) => param.map_float(|own| {
                let id = if ids.insert(own.id()) { own.id() } else { ParamId::new() };
                own.detached(trains).with_id(id)
            }),
            None => param,
        });
        let known = self.ties.len();
        self.ties = Ties::new(self.ties.iter().cloned().chain(decision.ties).collect());
        self.take_weights(known);
        self.unshare_statistics(decision.unshared);
        self.share_first_statistics(known);
        self.link();
        Ok(())
    }

    /// Moves the weights of the ties from `first` on out of the modules.
    fn take_weights(&mut self, first: usize) {
        let mut ties = core::mem::take(&mut self.ties);
        self.edit(ties.nodes(), |path, param| match (ties.place(path), param) {
            (Some((tie, member)), Parameter::Float(own)) if tie >= first => {
                let Shared::Weight(held) = ties.shared_mut(tie) else {
                    return Parameter::Float(own);
                };
                let blank = own.blank(&own.device());
                if member == 0 {
                    *held = own;
                }
                Parameter::Float(blank)
            }
            (_, param) => param,
        });
        self.ties = ties;
    }

    /// Makes the copies that run.
    pub(super) fn link(&mut self) {
        self.aliased = vec![None; self.stored.len()];
        for node in self.ties.nodes() {
            let alias = |path: &str, param: Parameter| match self.ties.weight_at(path) {
                Some((weight, transposed)) => param
                    .map_float(|own| aliased(own.showing(weight, transposed), weight, transposed)),
                None => param,
            };
            self.aliased[node] = Some(self.stored[node].clone().edit(alias));
        }
    }

    pub(super) fn update(
        &mut self,
        nodes: impl IntoIterator<Item = usize>,
        mut each: impl FnMut(Named) -> Named,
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
                self.stored.iter().flat_map(Named::list).map(|listed| listed.path).collect();
            let is_left = |tie: &&Tie| tie.members.iter().all(|member| left.contains(&member.path));
            self.ties = Ties::new(self.ties.iter().filter(is_left).cloned().collect());
            self.take_weights(0);
        }
        self.link();
        self
    }

    /// Puts each tied weight back into its places.
    fn fill(&mut self) {
        let ties = self.ties.clone();
        self.edit(ties.nodes(), |path, param| match ties.weight_at(path) {
            Some((weight, transposed)) => param.map_float(|own| own.showing(weight, transposed)),
            None => param,
        });
    }

    /// The modules with real weights in them, and the ties without the members in the node `name`,
    /// or only without those under `part` of it.
    pub fn taken_apart(
        mut self,
        name: &str,
        part: Option<&str>,
    ) -> Result<(Vec<Named>, Vec<Link>), GraphError> {
        if let Some(tie) = self.ties.iter().find(|tie| tie.weight().is_some_and(Weight::is_adapted))
        {
            let problem = "it is tied and has an adapter; replace nodes before `apply_lora`";
            return Err(GraphError::parameter(&tie.members[0].path, problem));
        }
        self.fill();
        let kept = |tie: &Tie| {
            let outside = |member: &&Member| {
                *self.stored[member.node].name != *name
                    || part.is_some_and(|part| !is_under(&member.path, part))
            };
            tie::links(&tie.members.iter().filter(outside).cloned().collect::<Vec<_>>())
        };
        let links = self.ties.iter().flat_map(kept).collect();
        Ok((self.stored, links))
    }

    pub fn links(&self) -> Vec<Link> {
        self.ties.iter().flat_map(|tie| tie::links(&tie.members)).collect()
    }

    pub fn collect_devices(&self, devices: Devices) -> Devices {
        self.stored.iter().fold(devices, |devices, named| named.module.collect_devices(devices))
    }

    /// The paths of all running statistics.
    pub fn statistics(&self) -> HashSet<&String> {
        self.stored.iter().flat_map(|named| named.statistics.iter()).collect()
    }

    pub fn publish_statistics(&self) {
        self.stored.iter().for_each(Named::publish_statistics);
    }

    fn visit_node(&self, node: usize, visitor: &mut dyn AnyVisitor) {
        self.stored[node].visit(&mut visiting(visitor, |path, param, visitor| {
            match (self.ties.weight_at(path), param) {
                (Some((weight, transposed)), Parameter::Float(place)) => {
                    tie::seen_at(&place, weight, transposed).visit(visitor);
                }
                (_, param) => visitor.param(param),
            }
        }));
    }

    pub fn visit(&self, visitor: &mut dyn AnyVisitor) {
        (0..self.stored.len()).for_each(|node| self.visit_node(node, visitor));
    }

    pub fn list(&self) -> Vec<Listed> {
        list(|visitor| self.visit(visitor))
    }

    /// The number of floats in these modules, in which a tied parameter counts once.
    pub fn count(&self, nodes: core::ops::Range<usize>) -> usize {
        let (mut ids, mut ties, mut total) = (HashSet::new(), HashSet::new(), 0);
        for node in nodes {
            for listed in list(|visitor| self.visit_node(node, visitor)) {
                let Some(weight) = listed.float() else { continue };
                let is_new = match self.stored[node].statistics.contains(&listed.path) {
                    true => self.ties.place(&listed.path).is_none_or(|(tie, _)| ties.insert(tie)),
                    false => ids.insert(weight.id()),
                };
                total += if is_new { weight.lazy_shape().iter().product() } else { 0 };
            }
        }
        total
    }

    pub fn len(&self) -> usize {
        self.stored.len()
    }
}
