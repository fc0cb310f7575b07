//! What two parameters with one id have to do with each other.

use crate::backend::transposes_are_views;
use crate::graph::weight::Weight;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Relation {
    /// They are one parameter.
    Tied {
        transposed: bool,
    },
    /// The backend does not show whether they are clones or copies.
    Unclear,
    /// Their values are each other's transpose, in memory of their own.
    Mirrored,
    Apart,
}

/// `recorded` says that a record gave both their id, which it did only to those that were tied.
pub(super) fn relation(first: &Weight, later: &Weight, recorded: bool) -> Relation {
    let shapes = [first, later].map(|weight| weight.base().shape());
    if first.trains() != later.trains() {
        return Relation::Apart;
    }
    let turned = matches!(first, Weight::R2(_)).then(|| first.showing(first, true));
    let shared = first.shares_memory_with(later);
    if shared == Some(true) {
        return Relation::Tied { transposed: false };
    }
    if turned.as_ref().is_some_and(|turned| turned.shares_memory_with(later) == Some(true)) {
        return Relation::Tied { transposed: true };
    }
    let is_single = shapes[0].iter().product::<usize>() <= 1 && shapes[0] == shapes[1];
    let mirrored = !is_single && turned.is_some_and(|turned| turned.equals(later));
    let may_hide_a_transpose = mirrored && !transposes_are_views(&first.device());
    match (first.equals(later), mirrored) {
        (true, _) if recorded => Relation::Tied { transposed: false },
        (true, _) if shared.is_none() || may_hide_a_transpose => Relation::Unclear,
        (false, true) if recorded => Relation::Tied { transposed: true },
        (false, true) => Relation::Mirrored,
        _ => Relation::Apart,
    }
}
