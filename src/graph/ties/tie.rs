//! Ties as data: in memory, and as they are saved.

use std::collections::{BTreeSet, HashMap};
use std::{format, string::String, sync::Arc, vec::Vec};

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

impl Link {
    /// The link as a graph sees it that has this one's graph as its node `node`.
    pub fn inside(&self, node: &str) -> Self {
        let [path, to] = [&self.path, &self.to].map(|path| format!("{node}.{path}"));
        Self { path, to, transposed: self.transposed }
    }
}

/// One of a tied parameter's places.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub path: String,
    /// The module's position.
    pub node: usize,
    /// Whether it is the transpose of the tie's first member.
    pub transposed: bool,
}

pub(super) fn links(members: &[Member]) -> Vec<Link> {
    let link = |member: &Member| Link {
        path: member.path.clone(),
        to: members[0].path.clone(),
        transposed: member.transposed != members[0].transposed,
    };
    members.iter().skip(1).map(link).collect()
}

#[derive(Clone, Debug)]
pub(super) enum Shared {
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
    pub shared: Shared,
}

impl Tie {
    pub fn weight(&self) -> Option<&Weight> {
        if let Shared::Weight(weight) = &self.shared { Some(weight) } else { None }
    }
}

/// A tied weight as a visitor or a mapper meets it at `place`. An adapter has no transpose.
pub(super) fn seen_at(place: &Weight, weight: &Weight, transposed: bool) -> Weight {
    let base = place.showing(weight, transposed);
    if transposed { base } else { weight.clone().with_base(base) }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Ties {
    all: Vec<Tie>,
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
                    .extend(matches!(tie.shared, Shared::Statistic).then_some(member.node));
            }
        }
        Self { all, places: Arc::new(places), with_statistics: Arc::new(with_statistics) }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tie> {
        self.all.iter()
    }

    pub fn get(&self, tie: usize) -> &Tie {
        &self.all[tie]
    }

    pub fn shared_mut(&mut self, tie: usize) -> &mut Shared {
        &mut self.all[tie].shared
    }

    pub fn place(&self, path: &str) -> Option<(usize, usize)> {
        self.places.get(path).copied()
    }

    /// The weight that `path` stands for, and whether it is transposed there.
    pub fn weight_at(&self, path: &str) -> Option<(&Weight, bool)> {
        let (tie, member) = self.place(path)?;
        Some((self.all[tie].weight()?, self.all[tie].members[member].transposed))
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
            if let Shared::Weight(weight) = &mut tie.shared {
                *weight = weight.clone().change(change);
            }
        }
    }
}
