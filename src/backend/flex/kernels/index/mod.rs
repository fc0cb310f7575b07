//! Gathers and scatters.

pub(super) mod indices;
pub(super) mod scatter;
pub(super) mod scatter_blocks;
pub(super) mod scatter_operands;
pub(super) mod scatter_sorted;
pub(super) mod take;
#[cfg(test)]
mod tests;
