//! Runs a mapper over tied parameters.
//!
//! A mapper may choose by path, so it meets a tied parameter, unchanged, at each of its paths.
//! The first path at which it changes the values, freezes them or adds an adapter speaks for all.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{string::String, vec, vec::Vec};

use burn::module::{Flag, Param, ParamId};

use super::tie::{Member, Tie, TiedValue, Ties, family};
use super::{Modules, TieSpec};
use crate::graph::erased::{AnyMapper, Parameter};
use crate::graph::parameters::{NodeModule, by_path};
use crate::graph::weight::Weight;

/// What a mapper did to a weight's base, or to one of its adapter's parameters.
#[derive(Clone)]
struct MappedPart {
    before: Weight,
    trained: bool,
    after: Weight,
}

impl MappedPart {
    fn changed_values(&self) -> bool {
        !self.before.equals(&self.after)
    }
}

/// What a mapper did at one of a tie's paths.
#[derive(Clone)]
struct Outcome {
    member: Member,
    steps: Vec<MappedPart>,
    /// With its adapter.
    result: Weight,
    was_loaded: bool,
}

impl Outcome {
    fn of(member: &Member, shown: Weight, mapper: &mut dyn AnyMapper) -> Self {
        let (loaded, mut steps, mut was_loaded) =
            (Arc::new(AtomicBool::new(false)), Vec::new(), false);
        let result = shown.map(&mut by_path(mapper, |_, param, mapper| {
            let Parameter::Float(before) = param else { return mapper.param(param) };
            let base: Weight = before.clone();
            let shown: Weight = if steps.is_empty() { base.reporting_loads(&loaded) } else { base };
            let trained = before.trains();
            mapper.param(Parameter::Float(shown)).map_float(|after| {
                was_loaded |= loaded.load(Ordering::Relaxed);
                steps.push(MappedPart { before, trained, after: after.clone() });
                after
            })
        }));
        Self { member: member.clone(), steps, result, was_loaded }
    }

    /// Whether the mapper froze or unfroze the weight, and did nothing else.
    fn only_toggles(&self) -> bool {
        let step = &self.steps[0];
        step.after.trains() != step.trained
            && !step.changed_values()
            && self.result.adapter().is_none()
    }

    fn agrees_with(&self, other: &Self) -> bool {
        let transposed = self.member.transposed != other.member.transposed;
        let same = |(step, other): (&MappedPart, &MappedPart)| {
            step.after.equals(&other.after.showing(&other.after, transposed))
        };
        self.steps.iter().zip(&other.steps).all(same)
    }
}

/// Takes out the members to which a record gave other values than to the first, as no saved
/// weight may be lost.
fn untie_differing(outcomes: &mut Vec<Outcome>) -> Vec<Outcome> {
    let Some(first) = outcomes.iter().position(|outcome| outcome.was_loaded) else {
        return Vec::new();
    };
    let loaded = outcomes[first].clone();
    outcomes
        .extract_if(first + 1.., |other| other.was_loaded && !other.agrees_with(&loaded))
        .collect()
}

/// The one parameter that the outcomes come to. They are left in the order of the tie's members.
fn merge(outcomes: &mut [Outcome]) -> Weight {
    // An adapter cannot be transposed, so the member that got one becomes the first.
    if let Some(adapted @ 1..) =
        outcomes.iter().position(|outcome| outcome.result.adapter().is_some())
    {
        let (id, turned) = (outcomes[0].result.id(), outcomes[adapted].member.transposed);
        outcomes.swap(0, adapted);
        outcomes.iter_mut().for_each(|outcome| outcome.member.transposed ^= turned);
        // An optimiser's state for the old id would not fit a transpose.
        if !turned {
            outcomes[0].result = outcomes[0].result.clone().with_id(id);
        }
    }
    let (first, others, mut numbers) = (&outcomes[0], &outcomes[1..], 0..);
    let mut adopt = |mut merged: Weight| {
        let number: usize = numbers.next().unwrap_or_default();
        let Some(step) = first.steps.get(number) else { return merged };
        let others = || others.iter().filter_map(|other| Some((other.steps.get(number)?, other)));
        let trains = match others().any(|(other, _)| other.after.trains() != other.trained) {
            true => !step.trained,
            false => merged.trains(),
        };
        if !first.was_loaded
            && let Some((other, outcome)) = others().find(|(other, _)| other.changed_values())
            && !step.changed_values()
        {
            merged = merged.showing(&other.after, outcome.member.transposed).with_id(merged.id());
        }
        if merged.trains() == trains && merged.is_leaf() == trains {
            merged
        } else {
            merged.detached(trains)
        }
    };
    first.result.clone().map(&mut by_path(&mut (), |_, param, _| param.map_float(&mut adopt)))
}

/// What one pass of a mapper leaves to be written into the modules.
#[derive(Default)]
struct MapperRun {
    /// For each tie and each of its members.
    outcomes: Vec<Vec<Option<Outcome>>>,
    /// By their ties, the flags that changed.
    flags: HashMap<usize, Param<Flag>>,
    ids: HashSet<u64>,
    /// The ids that the mapper gave, if a record is to decide the ties.
    recorded: Option<HashMap<String, ParamId>>,
    repeats_an_id: bool,
}

impl MapperRun {
    fn map(
        &mut self,
        ties: &Ties,
        path: &str,
        param: Parameter,
        mapper: &mut dyn AnyMapper,
    ) -> Parameter {
        let Some((at, number)) = ties.place(path) else {
            let old_id = param.float().map(Weight::id);
            return mapper.param(param).map_float(|mapped| self.with_own_id(path, mapped, old_id));
        };
        let (tie, member) = (&ties.all[at], &ties.all[at].members[number]);
        match &param {
            Parameter::Float(place) => {
                let shown = ties.shown(path, place).unwrap_or_else(|| place.clone());
                let mut outcome = Outcome::of(member, shown.clone(), mapper);
                // A group of everything but one of a tie's ids must spare the members with its other ids.
                let mut toggles = |id: ParamId| {
                    Outcome::of(member, shown.clone().with_id(id), mapper).only_toggles()
                };
                let ids = tie.members.iter().filter_map(|other| tie.id_of(other));
                if outcome.only_toggles()
                    && !ids.filter(|&id| id != shown.id()).all(&mut toggles)
                    && toggles(ParamId::new())
                {
                    outcome = Outcome::of(member, shown, &mut ());
                }
                self.outcomes[at][number] = Some(outcome);
            }
            Parameter::Flag(before) => {
                let after = mapper.param(param.clone());
                if let Parameter::Flag(flag) = &after
                    && (flag.is_enabled(), after.trains()) != (before.is_enabled(), param.trains())
                {
                    self.flags.entry(at).or_insert_with(|| flag.clone());
                }
            }
        }
        param
    }

    /// A record may give one id to parameters that are not tied here, which would then get one
    /// gradient.
    fn with_own_id(&mut self, path: &str, weight: Weight, old_id: Option<ParamId>) -> Weight {
        if let Some(recorded) = &mut self.recorded {
            recorded.insert(path.into(), weight.id());
        }
        if self.ids.insert(family(weight.id())) {
            return weight;
        }
        self.repeats_an_id |= old_id != Some(weight.id());
        weight.with_id(ParamId::new())
    }
}

impl Modules {
    pub fn map(mut self, mapper: &mut dyn AnyMapper) -> Self {
        self.aliased.clear();
        // Statistics that are held back would later overwrite what the mapper gives.
        self.publish_statistics();
        let ties = core::mem::take(&mut self.ties);
        let mut run = MapperRun {
            outcomes: ties.all.iter().map(|tie| vec![None; tie.members.len()]).collect(),
            recorded: self.awaits_ties.then(HashMap::new),
            ..MapperRun::default()
        };
        self.update(0..self.stored.len(), |named| {
            let ids: Arc<_> = named.statistics.clone();
            named.map(&mut by_path(mapper, |path, param, mapper| {
                run.map(&ties, path, param.with_id(ids.get(path)), mapper)
            }))
        });
        self.settle(&ties, &mut run);
        if !(self.awaits_ties && run.repeats_an_id) {
            return self;
        }
        let (modules, tie_spec) = self.clone().taken_apart(|_| true);
        // A record leaves nothing unclear. Were a tie refused, its members would stay apart.
        Self::new(modules, &TieSpec { recorded: run.recorded, ..tie_spec }, false).unwrap_or(self)
    }

    /// Makes the ties anew from the outcomes, and brings their members in line.
    fn settle(&mut self, ties: &Ties, run: &mut MapperRun) {
        let (mut settled, mut unshared, mut has_untied) = (Vec::new(), Vec::new(), false);
        // The members that hold their values themselves.
        let mut values: HashMap<String, Weight> = HashMap::new();
        for (tie, outcomes) in ties.all.iter().zip(core::mem::take(&mut run.outcomes)) {
            let mut outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
            if outcomes.len() < tie.members.len() {
                settled.push(tie.clone());
                continue;
            }
            let is_statistic = matches!(tie.shared, TiedValue::Statistic);
            for Outcome { member, result, .. } in untie_differing(&mut outcomes) {
                has_untied = true;
                unshared.extend(is_statistic.then_some(member.node));
                values.insert(member.path, result.with_id(ParamId::new()));
            }
            let weight = merge(&mut outcomes);
            let members: Vec<_> = outcomes.into_iter().map(|outcome| outcome.member).collect();
            let weight = run.with_own_id(&members[0].path, weight.clone(), Some(weight.id()));
            if is_statistic || members.len() == 1 {
                values.extend(members.iter().map(|member| (member.path.clone(), weight.clone())));
            }
            let shared =
                if is_statistic { TiedValue::Statistic } else { TiedValue::Weight(weight) };
            settled.extend((members.len() > 1).then_some(Tie { members, shared }));
        }
        let settled = Ties::new(settled);
        self.update(unshared, NodeModule::with_own_statistics);
        self.edit(ties.nodes(), |path, param| match param {
            Parameter::Float(place) => {
                // A graph inside a user's module may have the same tie, and must let go of it too.
                if has_untied && ties.place(path).is_some() {
                    place.report_load();
                }
                Parameter::Float(match (values.get(path), settled.weight_at(path)) {
                    (Some(weight), _) => weight.clone().with_base(place.showing(weight, false)),
                    (_, Some((weight, _))) => place.blank(&weight.device()),
                    _ => place,
                })
            }
            Parameter::Flag(flag) => {
                let changed = ties.place(path).and_then(|(tie, _)| run.flags.get(&tie));
                Parameter::Flag(changed.cloned().unwrap_or(flag))
            }
        });
        self.ties = settled;
        self.link();
    }
}
