//! A graph's modules, among which a parameter may have several paths.
//!
//! `decide` finds the ties once, and from then on they are data. A tied weight is held here, and
//! its places in the modules are blank. Visitors and mappers are shown it at each of its paths,
//! and the modules that run are copies with an alias to it in those places.

mod decide;
mod mapping;
mod modules;
mod relation;
mod statistics;
mod tie;

pub(super) use decide::TieSpec;
pub(super) use modules::Modules;
pub(super) use tie::Link;
