//! Runs a layer's rule on tensors: plans its move or its pass, checks the tensors, and routes it.

mod arithmetic;
pub(crate) mod erased;
mod lists;
mod reductions;
mod runnable;
mod typed;

pub(crate) use arithmetic::{compute, gradients, operand};
pub(crate) use erased::BadIndex;
pub use lists::TensorList;
pub(crate) use lists::{join_list, join_list_gradient, split_list, split_list_gradient};
#[cfg(feature = "std")]
pub(crate) use runnable::{Computes, Moves, Runnable};
pub(crate) use typed::*;
