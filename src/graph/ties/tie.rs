//! Ties as data: in memory, and as they are saved.

use std::collections::{BTreeSet, HashMap};
use std::{string::String, sync::Arc, vec::Vec};

use burn::module::ParamId;
use serde::{Deserialize, Serialize};

use crate::graph::erased::Change;
use crate::graph::weight::Weight;

/// Says that the parameter at `path` is the one at `to`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::graph) struct Link {
    pub path: String,
    pub to: String,
    #[serde(default, skip_serializing_if = "core::ops::Not::not")]
    pub transposed: bool,
}

/// One of a tied parameter's places.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub path: String,
    /// The module's position.
    pub node: usize,
    /// Whether it is the transpose of the tie's first member.
    pub transposed: bool,
    /// Its number among all parameters, in the order of a visit.
    pub position: usize,
}

/// The bits in which the ids of one tie may differ: see [`Tie::id_of`].
const TRANSPOSED_BIT: u64 = 1 << 63;
const EARLY_BIT: u64 = 1 << 62;

/// What the ids at all of a tie's paths have in common.
pub(super) fn family(id: ParamId) -> u64 {
    id.val() & !(TRANSPOSED_BIT | EARLY_BIT)
}

/// From each of the later members to the first.
pub(super) fn links<'a>(mut members: impl Iterator<Item = &'a Member>) -> Vec<Link> {
    let Some(first) = members.next() else { return Vec::new() };
    let link = |member: &Member| Link {
        path: member.path.clone(),
        to: first.path.clone(),
        transposed: member.transposed != first.transposed,
    };
    members.map(link).collect()
}

#[derive(Clone, Debug)]
pub(super) enum TiedValue {
    /// As its first member has it.
    Weight(Weight),
    /// A norm writes its statistics itself, so each member has them, and they are kept equal.
    Statistic,
    /// Each member has the flag, and they are kept equal.
    Flag,
}

#[derive(Clone, Debug)]
pub(super) struct Tie {
    /// At least two.
    pub members: Vec<Member>,
    pub shared: TiedValue,
}

impl Tie {
    pub fn weight(&self) -> Option<&Weight> {
        if let TiedValue::Weight(weight) = &self.shared { Some(weight) } else { None }
    }

    /// The weight's own id, but for two members that have a fixed id of their own and no gradient.
    /// A transpose is another tensor. A member that is visited before the first would take the
    /// gradient, and with it the optimiser's settings for its own path.
    pub fn id_of(&self, member: &Member) -> Option<ParamId> {
        let early: u64 = u64::from(member.position < self.members[0].position) * EARLY_BIT;
        Some(
            (self.weight()?.id().val() ^ early ^ (u64::from(member.transposed) * TRANSPOSED_BIT))
                .into(),
        )
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Ties {
    pub all: Vec<Tie>,
    /// For each path, the positions of its tie and of its member.
    places: Arc<HashMap<String, (usize, usize)>>,
    /// The modules that have a tied statistic.
    with_statistics: Arc<BTreeSet<usize>>,
}

impl Ties {
    pub fn new(all: Vec<Tie>) -> Self {
        let (mut places, mut with_statistics) = (HashMap::new(), BTreeSet::new());
        for (at, tie) in all.iter().enumerate() {
            for (number, member) in tie.members.iter().enumerate() {
                places.insert(member.path.clone(), (at, number));
                with_statistics
                    .extend(matches!(tie.shared, TiedValue::Statistic).then_some(member.node));
            }
        }
        Self { all, places: Arc::new(places), with_statistics: Arc::new(with_statistics) }
    }

    pub fn place(&self, path: &str) -> Option<(usize, usize)> {
        self.places.get(path).copied()
    }

    /// The weight that `path` stands for, and whether it is transposed there.
    pub fn weight_at(&self, path: &str) -> Option<(&Weight, bool)> {
        let (tie, member) = self.place(path)?;
        Some((self.all[tie].weight()?, self.all[tie].members[member].transposed))
    }

    /// The tied weight at `path` as a visitor or a mapper meets it, in the saved layout of `place`.
    /// A transpose has no adapter.
    pub fn shown(&self, path: &str, place: &Weight) -> Option<Weight> {
        let (tie, member) = self.place(path).map(|(tie, member)| (&self.all[tie], member))?;
        let (weight, member) = (tie.weight()?, &tie.members[member]);
        let base = place.showing(weight, member.transposed).with_id(tie.id_of(member)?);
        let base = if member.position < tie.members[0].position { base.untracked() } else { base };
        Some(if member.transposed { base } else { weight.clone().with_base(base) })
    }

    /// The modules that have a member.
    pub fn nodes(&self) -> BTreeSet<usize> {
        self.all.iter().flat_map(|tie| &tie.members).map(|member| member.node).collect()
    }

    pub fn has_statistic_in(&self, node: usize) -> bool {
        self.with_statistics.contains(&node)
    }

    pub fn change(&mut self, change: Change<'_>) {
        for tie in &mut self.all {
            if let TiedValue::Weight(weight) = &mut tie.shared {
                *weight = weight.clone().change(change);
            }
        }
    }
}
