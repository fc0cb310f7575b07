//! Runs a layer's rule on tensors: plans its move, checks the tensors, and routes it.

pub(crate) mod erased;
mod lists;
mod typed;

pub(crate) use erased::BadIndex;
pub use lists::TensorList;
pub(crate) use lists::{join_list, join_list_gradient, split_list, split_list_gradient};
pub(crate) use typed::*;
