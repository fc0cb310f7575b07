//! Fused formulas, which run one cache-sized tile at a time.

pub(super) mod dropout;
pub(super) mod evaluate;
pub(super) mod execute;
#[cfg(test)]
mod function_tests;
pub(super) mod functions;
pub(super) mod operand;
pub(super) mod registers;
pub(super) mod single;
pub(super) mod sums;
#[cfg(test)]
mod tests;
pub(super) mod transfer;
