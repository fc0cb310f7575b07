//! Runs a mapper over tied parameters.
//!
//! A mapper may choose by path, so it meets a tied parameter, unchanged, at each of its paths.
//! The first path at which it changes the values, freezes them or adds an adapter speaks for all.
//! Only that first member has the parameter's id, so an optimiser takes one step.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{string::String, vec, vec::Vec};

use burn::module::{Flag, Param, ParamId};

use super::tie::{Member, Shared, Tie, Ties, seen_at};
use super::{Modules, Wishes};
use crate::graph::erased::{AnyMapper, Parameter};
use crate::graph::parameters::mapping;
use crate::graph::weight::Weight;

/// What a mapper did to a weight's base, or to one of its adapter's parameters.
#[derive(Clone)]
struct Step {
    before: Weight,
    trained: bool,
    after: Weight,
}

impl Step {
    fn changed_values(&self) -> bool {
        !self.before.equals(&self.after)
    }
}

/// What a mapper did at one of a tie's paths.
#[derive(Clone)]
struct Outcome {
    member: Member,
    steps: Vec<Step>,
    /// With its adapter.
    result: Weight,
    was_loaded: bool,
}

impl Outcome {
    fn of(member: &Member, is_first: bool, shown: Weight, mapper: &mut dyn AnyMapper) -> Self {
        let (loaded, mut steps, mut was_loaded) =
            (Arc::new(AtomicBool::new(false)), Vec::new(), false);
        let result = shown.map(&mut mapping(mapper, |_, param, mapper| {
            let Parameter::Float(own) = param else { return mapper.param(param) };
            let before = if is_first { own } else { own.with_id(ParamId::new()) };
            let shown = if steps.is_empty() {
                before.clone().reporting_loads(&loaded)
            } else {
                before.clone()
            };
            let trained = before.trains();
            mapper.param(Parameter::Float(shown)).map_float(|after| {
                was_loaded |= loaded.load(Ordering::Relaxed);
                steps.push(Step { before, trained, after: after.clone() });
                after
            })
        }));
        Self { member: member.clone(), steps, result, was_loaded }
    }

    fn agrees_with(&self, other: &Self) -> bool {
        let transposed = self.member.transposed != other.member.transposed;
        let same = |(own, other): (&Step, &Step)| {
            own.after.equals(&other.after.showing(&other.after, transposed))
        };
        self.steps.iter().zip(&other.steps).all(same)
    }
}

/// Takes out the members to which a record gave other values than to the first, as no saved
/// weight may be lost.
fn take_dissenters(outcomes: &mut Vec<Outcome>) -> Vec<Outcome> {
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
    if let Some(adapted @ 1..) = outcomes.iter().position(|outcome| outcome.result.is_adapted()) {
        let (id, turned) = (outcomes[0].result.id(), outcomes[adapted].member.transposed);
        outcomes.swap(0, adapted);
        outcomes.iter_mut().for_each(|outcome| outcome.member.transposed ^= turned);
        // An optimiser's state for the old id would not fit a transpose.
        if !turned {
            outcomes[0].result = outcomes[0].result.clone().with_id(id);
        }
    }
    let (first, others, mut numbers) = (&outcomes[0], &outcomes[1..], 0..);
    let mut adopt = |mut own: Weight| {
        let number: usize = numbers.next().unwrap_or_default();
        let Some(step) = first.steps.get(number) else { return own };
        let others = || others.iter().filter_map(|other| Some((other.steps.get(number)?, other)));
        let trains = match others().any(|(other, _)| other.after.trains() != other.trained) {
            true => !step.trained,
            false => own.trains(),
        };
        if !first.was_loaded
            && let Some((other, outcome)) = others().find(|(other, _)| other.changed_values())
            && !step.changed_values()
        {
            own = own.showing(&other.after, outcome.member.transposed).with_id(own.id());
        }
        if own.trains() == trains { own } else { own.detached(trains) }
    };
    first.result.clone().map(&mut mapping(&mut (), |_, param, _| param.map_float(&mut adopt)))
}

/// What one pass of a mapper leaves to be written into the modules.
#[derive(Default)]
struct Pass {
    /// For each tie and each of its members.
    outcomes: Vec<Vec<Option<Outcome>>>,
    /// By their ties, the flags that changed.
    flags: HashMap<usize, Param<Flag>>,
    ids: HashSet<ParamId>,
    /// The ids that the mapper gave, if a record is to decide the ties.
    recorded: Option<HashMap<String, ParamId>>,
    repeats_an_id: bool,
}

impl Pass {
    fn map(
        &mut self,
        ties: &Ties,
        path: &str,
        param: Parameter,
        mapper: &mut dyn AnyMapper,
    ) -> Parameter {
        let Some((at, number)) = ties.place(path) else {
            let old_id = param.float().map(Weight::id);
            return mapper.param(param).map_float(|own| self.with_own_id(path, own, old_id));
        };
        let (tie, member) = (ties.get(at), &ties.get(at).members[number]);
        match &param {
            Parameter::Float(place) => {
                let shown = tie.weight().map(|weight| seen_at(place, weight, member.transposed));
                let shown = shown.unwrap_or_else(|| place.clone());
                self.outcomes[at][number] = Some(Outcome::of(member, number == 0, shown, mapper));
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
        if self.ids.insert(weight.id()) {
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
        let mut pass = Pass {
            outcomes: ties.iter().map(|tie| vec![None; tie.members.len()]).collect(),
            recorded: self.awaits_ties.then(HashMap::new),
            ..Pass::default()
        };
        let mut tying = mapping(mapper, |path, param, mapper| pass.map(&ties, path, param, mapper));
        self.update(0..self.stored.len(), |named| named.map(&mut tying));
        drop(tying);
        self.settle(&ties, &mut pass);
        if let Some(recorded) = pass.recorded.filter(|_| pass.repeats_an_id) {
            // A record leaves nothing unclear. Were a tie refused, its members would stay apart.
            self.awaits_ties = self.add_ties(&Wishes::default(), Some(&recorded)).is_err();
        }
        self
    }

    /// Makes the ties anew from the outcomes, and brings their members in line.
    fn settle(&mut self, ties: &Ties, pass: &mut Pass) {
        let (mut settled, mut unshared, mut has_dissent) = (Vec::new(), Vec::new(), false);
        // The members that hold their values themselves.
        let mut values: HashMap<String, Weight> = HashMap::new();
        for (tie, outcomes) in ties.iter().zip(core::mem::take(&mut pass.outcomes)) {
            let mut outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
            if outcomes.len() < tie.members.len() {
                settled.push(tie.clone());
                continue;
            }
            let is_statistic = matches!(tie.shared, Shared::Statistic);
            for Outcome { member, result, .. } in take_dissenters(&mut outcomes) {
                has_dissent = true;
                unshared.extend(is_statistic.then_some(member.node));
                values.insert(member.path, result.with_id(ParamId::new()));
            }
            let weight = merge(&mut outcomes);
            let members: Vec<_> = outcomes.into_iter().map(|outcome| outcome.member).collect();
            let weight = pass.with_own_id(&members[0].path, weight.clone(), Some(weight.id()));
            if is_statistic || members.len() == 1 {
                values.extend(members.iter().map(|member| (member.path.clone(), weight.clone())));
            }
            let shared = if is_statistic { Shared::Statistic } else { Shared::Weight(weight) };
            settled.extend((members.len() > 1).then_some(Tie { members, shared }));
        }
        let settled = Ties::new(settled);
        self.unshare_statistics(unshared);
        self.edit(ties.nodes(), |path, param| match param {
            Parameter::Float(place) => {
                // A graph inside this one may have the same tie, and must let go of it too.
                if has_dissent && ties.place(path).is_some() {
                    place.report_load();
                }
                Parameter::Float(match (values.get(path), settled.weight_at(path)) {
                    (Some(weight), _) => seen_at(&place, weight, false),
                    (_, Some((weight, _))) => place.blank(&weight.device()),
                    _ => place,
                })
            }
            Parameter::Flag(own) => {
                let changed = ties.place(path).and_then(|(tie, _)| pass.flags.get(&tie));
                Parameter::Flag(changed.cloned().unwrap_or(own))
            }
        });
        self.ties = settled;
        self.link();
    }
}
