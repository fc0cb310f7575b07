//! Runs a layer's rule on tensors: plans its move or its pass, checks the tensors, and routes it.

mod arithmetic;
pub(crate) mod erased;
mod lists;
mod reductions;
mod typed;

pub(crate) use arithmetic::{gradients, operand};
pub(crate) use erased::{BadIndex, Execute};
pub use lists::TensorList;
pub(crate) use lists::{join_list, join_list_gradient, split_list, split_list_gradient};
pub(crate) use typed::*;
