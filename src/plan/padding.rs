//! What lies beyond a tensor's ends.

use serde::{Deserialize, Serialize};

/// What a pad puts beyond a tensor's ends. The examples pad `1 2 3` by 2 on each side.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Padding {
    /// `0 0 1 2 3 0 0`. Ints must hold it exactly, and for bools all but 0 is true.
    Constant(#[serde(with = "crate::number")] f64),
    /// `3 2 1 2 3 2 1`: a mirror image about the first and the last element.
    Reflect,
    /// `2 1 1 2 3 3 2`: a mirror image that repeats them.
    Symmetric,
    /// `1 1 1 2 3 3 3`, which PyTorch calls `replicate`.
    Edge,
    /// `2 3 1 2 3 1 2`, which NumPy calls `wrap`.
    Circular,
}
