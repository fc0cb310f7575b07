//! Strided copies: [`schedule`] orders the tiles of a copy plan, and the other modules each copy one tile.

pub(super) mod block;
pub(super) mod columns;
pub(super) mod convert;
pub(super) mod portable;
pub(super) mod routines;
pub(super) mod rows;
pub(super) mod schedule;
#[cfg(test)]
mod tests;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) mod vector;
