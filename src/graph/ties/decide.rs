//! Decides which paths are one parameter: those that were declared so, and clones.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::{format, string::String, sync::Arc, vec, vec::Vec};

use burn::module::ParamId;

use super::relation::{Relation, relation};
use super::tie::{Link, Member, Tie, TiedValue, family};
use crate::graph::erased::Parameter;
use crate::graph::error::GraphError;
use crate::graph::parameters::{Listed, NodeModule, is_under};
use crate::graph::weight::Weight;

/// What the user or a saved wiring says. A path names a parameter, or a module for all of its.
#[derive(Clone, Debug, Default)]
pub(in crate::graph) struct TieSpec {
    pub tied: Vec<Link>,
    pub apart: Vec<String>,
    /// The paths of the parameters that a saved wiring freezes.
    pub frozen: HashSet<String>,
    /// For each path of a tie that got an adapter in an earlier graph, the weight with that adapter.
    pub adapted: HashMap<String, Weight>,
    /// Whether only what is declared is tied.
    pub ignores_clones: bool,
    /// The ids that a record gave, if that is where the ties are to come from.
    pub recorded: Option<HashMap<String, ParamId>>,
}

impl TieSpec {
    /// Adds the ties and frozen paths of the nested graph at the path `node`.
    pub fn inherit(&mut self, node: &[Arc<str>], inner: Self) {
        let outer =
            |path: String| node.iter().rev().fold(path, |path, name| format!("{name}.{path}"));
        self.frozen.extend(inner.frozen.into_iter().map(outer));
        let link =
            |Link { path, to, transposed }| Link { path: outer(path), to: outer(to), transposed };
        self.tied.splice(..0, inner.tied.into_iter().map(link));
        self.adapted.extend(inner.adapted.into_iter().map(|(path, weight)| (outer(path), weight)));
    }
}

#[derive(Default)]
pub(super) struct Decision {
    pub ties: Vec<Tie>,
    /// The weights that need an id and a place on the tape of their own, and whether they train.
    pub separate: HashMap<String, bool>,
    /// The modules whose statistics Burn shares with a module that they are not tied to.
    pub unshared: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Weight,
    Statistic,
    Flag,
}

struct Candidate {
    path: String,
    node: usize,
    kind: Kind,
    param: Parameter,
    adapter: Option<Vec<ParamId>>,
    /// The candidate that it was tied to, and whether as its transpose.
    parent: Option<(usize, bool)>,
    /// Whether something was declared to be this one.
    is_target: bool,
}

impl Candidate {
    fn weight(&self) -> &Weight {
        self.param.float().expect("the entry is no flag")
    }

    /// The path of its module, and its name there.
    fn split(&self) -> (&str, &str) {
        self.path.rsplit_once('.').unwrap_or(("", &self.path))
    }
}

struct Candidates {
    all: Vec<Candidate>,
    by_path: BTreeMap<String, usize>,
}

pub(super) fn decide(modules: &[NodeModule], tie_spec: &TieSpec) -> Result<Decision, GraphError> {
    let (mut entries, recorded) =
        (Candidates::new(modules, &tie_spec.adapted), tie_spec.recorded.as_ref());
    tie_spec.tied.iter().try_for_each(|link| entries.declare(link))?;
    tie_spec.apart.iter().try_for_each(|path| entries.under(path).map(drop))?;
    // Statistics follow their norm's weights, so those come first.
    for kind in [Kind::Weight, Kind::Statistic] {
        let mut originals: HashMap<_, Vec<usize>> = HashMap::new();
        for at in 0..entries.all.len() {
            let entry = &entries.all[at];
            if entry.kind != kind || tie_spec.ignores_clones {
                continue;
            }
            let id = recorded.and_then(|ids| ids.get(&entry.path).copied());
            let scope: Vec<_> =
                tie_spec.apart.iter().map(|path| is_under(&entry.path, path)).collect();
            let earlier =
                originals.entry((family(id.unwrap_or(entry.weight().id())), scope)).or_default();
            let is_tied = earlier.iter().any(|&other| entries.root(other).0 == entries.root(at).0)
                || match kind {
                    Kind::Weight => entries.tie_weight(at, earlier, recorded.is_some())?,
                    _ => entries.tie_statistic(at, earlier),
                };
            earlier.extend((!is_tied).then_some(at));
        }
    }
    entries.into_decision(&tie_spec.adapted)
}

impl Candidates {
    fn new(modules: &[NodeModule], adapted: &HashMap<String, Weight>) -> Self {
        let mut all = Vec::new();
        for (node, named) in modules.iter().enumerate() {
            for Listed { path, param, adapter, .. } in named.list() {
                let Some(param) = param else { continue };
                let kind = match param {
                    Parameter::Flag(_) => Kind::Flag,
                    _ if named.statistics.contains_key(&path) => Kind::Statistic,
                    _ => Kind::Weight,
                };
                let adapter = adapted.get(&path).map_or(adapter, Weight::adapter);
                all.push(Candidate {
                    path,
                    node,
                    kind,
                    param,
                    adapter,
                    parent: None,
                    is_target: false,
                });
            }
        }
        let by_path = all.iter().enumerate().map(|(at, entry)| (entry.path.clone(), at)).collect();
        Self { all, by_path }
    }

    /// The candidate whose values `at` has, and whether it has them transposed.
    fn root(&self, mut at: usize) -> (usize, bool) {
        let mut transposed = false;
        while let Some((parent, turned)) = self.all[at].parent {
            (at, transposed) = (parent, transposed != turned);
        }
        (at, transposed)
    }

    /// Gives `one` the values of `other`. Returns false if they are tied the other way round.
    fn join(&mut self, one: usize, other: usize, transposed: bool) -> bool {
        let [(one, first), (other, second)] = [one, other].map(|at| self.root(at));
        let transposed = transposed ^ first ^ second;
        if one != other {
            self.all[one].parent = Some((other, transposed));
        }
        one != other || !transposed
    }

    /// The candidates that a path names, by what follows it in theirs.
    fn under(&self, path: &str) -> Result<Vec<(String, usize)>, GraphError> {
        if let Some(&at) = self.by_path.get(path) {
            return Ok(vec![(String::new(), at)]);
        }
        let inside = self.by_path.range(format!("{path}.")..format!("{path}/"));
        let inside: Vec<_> =
            inside.map(|(inner_path, &at)| (inner_path[path.len()..].into(), at)).collect();
        match inside.is_empty() {
            true => Err(GraphError::unknown("float parameter", path, self.by_path.keys())),
            false => Ok(inside),
        }
    }

    fn declare(&mut self, Link { path, to, transposed }: &Link) -> Result<(), GraphError> {
        let (sources, theirs) = (self.under(path)?, self.under(to)?);
        if !sources.iter().map(|entry| &entry.0).eq(theirs.iter().map(|entry| &entry.0)) {
            let problem = format!("it cannot be tied to `{to}`, which has other parameters");
            return Err(GraphError::parameter(path, problem));
        }
        for ((_, at), (_, target)) in sources.into_iter().zip(theirs) {
            let mut fit = check_fit(&self.all[at], &self.all[target], *transposed);
            if self.all[at].adapter != self.all[target].adapter {
                fit = Err("one has an adapter of its own; call `apply_lora` on the graph".into());
            }
            if fit.is_ok() && !self.join(at, target, *transposed) {
                fit = Err("it would be its own transpose".into());
            }
            fit.map_err(|problem| {
                let problem =
                    format!("it cannot be tied to `{}`: {problem}", self.all[target].path);
                GraphError::parameter(&self.all[at].path, problem)
            })?;
            self.all[target].is_target = true;
        }
        Ok(())
    }

    /// Ties a weight to the one among `earlier` that it is a clone of, if there is one.
    fn tie_weight(
        &mut self,
        at: usize,
        earlier: &[usize],
        recorded: bool,
    ) -> Result<bool, GraphError> {
        let entry = &self.all[at];
        let related = |&other: &usize| match self.all[other].adapter == entry.adapter {
            true => (relation(self.all[other].weight(), entry.weight(), recorded), other),
            false => (Relation::Apart, other),
        };
        let mut found: Vec<_> = earlier.iter().map(related).collect();
        found.retain(|&(relation, _)| relation != Relation::Apart);
        found.sort_unstable();
        let (other, transposed) = match found[..] {
            [] => return Ok(false),
            [(Relation::Tied { transposed }, other), ..] => (other, transposed),
            [(Relation::Mirrored, other)] => (other, true),
            [(_, other), ..] => {
                let (path, to) = (&entry.path, &self.all[other].path);
                let problem = format!(
                    "it has the id and the values of `{to}`, and may be a clone or a copy; call \
                     `tie({path:?}, {to:?})`, `tie_transposed` or `keep_apart({path:?})`"
                );
                return Err(GraphError::parameter(path, problem));
            }
        };
        // The original of a transpose is the one that an optimiser should hold.
        let rank = |at: usize| {
            let root = &self.all[self.root(at).0];
            (root.is_target, root.weight().is_leaf())
        };
        let (one, other) = if rank(at) > rank(other) { (other, at) } else { (at, other) };
        Ok(self.join(one, other, transposed))
    }

    /// A statistic is tied if the rest of its norm is, and the norm's flag with it.
    fn tie_statistic(&mut self, at: usize, earlier: &[usize]) -> bool {
        let twins = |other: usize| -> Vec<(usize, usize)> {
            let [module, twin] = [at, other].map(|at| self.all[at].split().0);
            let beside = self.under(module).unwrap_or_default().into_iter();
            let beside = beside.filter(|&(_, member)| self.all[member].split().0 == module);
            beside
                .filter_map(|(name, member)| {
                    Some((member, *self.by_path.get(&format!("{twin}{name}"))?))
                })
                .filter(|&(member, twin)| self.all[member].kind == self.all[twin].kind)
                .collect()
        };
        let agree = |&(member, twin): &(usize, usize)| match self.all[member].kind {
            Kind::Weight => self.root(member).0 == self.root(twin).0,
            Kind::Flag => self.all[member].param.trains() == self.all[twin].param.trains(),
            Kind::Statistic => true,
        };
        let found = earlier.iter().map(|&other| (other, twins(other))).find(|(other, twins)| {
            twins.iter().all(agree) && self.all[at].weight().equals(self.all[*other].weight())
        });
        let Some((other, twins)) = found else { return false };
        for (member, twin) in twins {
            if self.all[member].kind == Kind::Flag {
                self.join(member, twin, false);
            }
        }
        self.join(at, other, false)
    }

    fn into_decision(self, adapted: &HashMap<String, Weight>) -> Result<Decision, GraphError> {
        let mut groups: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        let mut roots_by_id: HashMap<u64, Vec<usize>> = HashMap::new();
        for (at, entry) in self.all.iter().enumerate() {
            let (root, transposed) = self.root(at);
            if transposed && entry.adapter.is_some() && !adapted.contains_key(&entry.path) {
                let problem =
                    "it has an adapter and is a transpose; call `apply_lora` on the graph";
                return Err(GraphError::parameter(&entry.path, problem));
            }
            if at != root {
                groups.entry(root).or_insert_with(|| vec![root]).push(at);
            } else if let Some(weight) = entry.param.float() {
                roots_by_id.entry(family(weight.id())).or_default().push(at);
            }
        }

        let mut decision = Decision::default();
        let is_fine =
            |roots: &[usize]| matches!(roots, [one] if !self.all[*one].weight().is_derived());
        let copies = roots_by_id.values().filter(|roots| !is_fine(roots)).flatten();
        for entry in copies.map(|&at| &self.all[at]) {
            if entry.kind == Kind::Statistic {
                decision.unshared.push(entry.node);
            } else {
                decision.separate.insert(entry.path.clone(), entry.param.trains());
            }
        }
        for (root, group) in groups {
            let first = &self.all[root];
            let member = |&at: &usize| Member {
                path: self.all[at].path.clone(),
                node: self.all[at].node,
                transposed: self.root(at).1,
                position: at,
            };
            let shared = match first.kind {
                Kind::Weight => {
                    TiedValue::Weight(adapted.get(&first.path).unwrap_or(first.weight()).clone())
                }
                Kind::Statistic => TiedValue::Statistic,
                Kind::Flag => TiedValue::Flag,
            };
            // Freezing a parameter by any of its paths freezes it.
            let trains = group.iter().all(|&at| self.all[at].param.trains());
            if first.kind == Kind::Weight && !(trains && first.weight().is_leaf()) {
                decision.separate.insert(first.path.clone(), trains);
            }
            decision.ties.push(Tie { members: group.iter().map(member).collect(), shared });
        }
        Ok(decision)
    }
}

fn check_fit(source: &Candidate, target: &Candidate, transposed: bool) -> Result<(), String> {
    if source.kind != target.kind {
        return Err(format!("a {:?} is no {:?}", source.kind, target.kind).to_lowercase());
    }
    let shapes =
        [source, target].map(|entry| entry.param.float().map(|weight| weight.base().shape()));
    let [shape, mut wanted] = shapes.map(Option::unwrap_or_default);
    if transposed && (source.kind != Kind::Weight || wanted.len() != 2) {
        return Err("only a matrix of weights has a transpose".into());
    }
    wanted.rotate_left(usize::from(transposed));
    if shape != wanted {
        return Err(format!("its shape is {shape:?}, not {wanted:?}"));
    }
    match [source, target].map(|entry| entry.param.float().map(Weight::device)) {
        [Some(device), Some(other)] if device != other => {
            Err(format!("it is on {device:?}, not on {other:?}"))
        }
        _ => Ok(()),
    }
}
