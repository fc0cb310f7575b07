//! Runs a layer's rule on tensors: plans its operation, checks the tensors, and sends both to their
//! backend.

mod arguments;
pub(crate) mod erased;
mod fused;
mod lists;
mod reductions;
mod typed;

pub(crate) use arguments::Argument;
pub use arguments::{FormulaInput, FormulaInputs};
pub(crate) use erased::BadIndex;
pub(crate) use fused::{gradients, operand};
pub use lists::TensorList;
pub(crate) use lists::{join_list, join_list_gradient, split_list, split_list_gradient};
pub(crate) use typed::*;
