//! Keeps the running statistics of a shared norm equal in all of its nodes.
//!
//! Burn's clones share them, but `valid`, `train` and a load from a folder do not keep that, and
//! no mapper can restore it. So they are copied to the other nodes whenever one has run.

use std::collections::{BTreeSet, HashMap};
use std::{string::String, vec::Vec};

use super::Modules;
use super::tie::TiedValue;
use crate::graph::erased::{Change, Parameter};
use crate::graph::value::Value;

impl Modules {
    /// Runs `call` on a node, and hands what it learnt to the nodes that share its norms.
    pub(super) fn sharing_statistics(
        &self,
        node: usize,
        values: &mut Vec<Value>,
        call: impl FnOnce(&mut Vec<Value>) -> Result<(), String>,
    ) -> Result<(), String> {
        if !self.ties.has_statistic_in(node) {
            return call(values);
        }
        let before = self.stored[node].list();
        call(values)?;
        if !values.iter().any(Value::is_autodiff) {
            return Ok(());
        }
        // Burn holds a batch's statistics back until this.
        drop(self.stored[node].clone().change(Change::Valid));
        let mut learnt = HashMap::new();
        for (before, after) in before.iter().zip(self.stored[node].list()) {
            if let Some((tie, _)) = self.ties.place(&after.path)
                && matches!(self.ties.all[tie].shared, TiedValue::Statistic)
                && let (Some(old), Some(new)) = (before.float(), after.float())
                && old.shares_memory_with(new) != Some(true)
            {
                learnt.insert(tie, Parameter::Float(new.clone()));
            }
        }
        for node in self.nodes_of(&learnt) {
            drop(
                self.stored[node]
                    .clone()
                    .edit(|path, current| self.shared_or(&learnt, path, current)),
            );
        }
        Ok(())
    }

    /// Gives each statistic and flag in a tie the value of its first member.
    pub(super) fn share_first_statistics(&mut self) {
        let mut firsts = HashMap::new();
        for listed in self.ties.nodes().into_iter().flat_map(|node| self.stored[node].list()) {
            if let (Some((tie, 0)), Some(param)) = (self.ties.place(&listed.path), listed.param)
                && self.ties.all[tie].weight().is_none()
            {
                firsts.insert(tie, param);
            }
        }
        for node in self.nodes_of(&firsts) {
            let shared = |path: &str, current: Parameter| self.shared_or(&firsts, path, current);
            self.stored[node] = self.stored[node].clone().edit(shared);
        }
    }

    fn nodes_of(&self, by_tie: &HashMap<usize, Parameter>) -> BTreeSet<usize> {
        by_tie
            .keys()
            .flat_map(|&tie| &self.ties.all[tie].members)
            .map(|member| member.node)
            .collect()
    }

    fn shared_or(
        &self,
        by_tie: &HashMap<usize, Parameter>,
        path: &str,
        current: Parameter,
    ) -> Parameter {
        self.ties.place(path).and_then(|(tie, _)| by_tie.get(&tie)).cloned().unwrap_or(current)
    }
}
