//! Sums, means, maxima and minima, and the gradient of the last two.

pub(super) mod accumulator;
pub(super) mod arithmetic;
pub(super) mod groups;
pub(super) mod max_grad;
pub(super) mod sums;
#[cfg(test)]
mod tests;
