//! Burn's common modules as nodes.

mod builtin;
mod modules;
mod window;

pub(super) use builtin::{Builtin, CheckedModule, at_any_rank, burns, checked};
pub(super) use modules::*;

/// Calls `$then!` with its own arguments, then the modules that have settings, then those that
/// have none, with their saved names where snake case does not give them.
macro_rules! each_module {
    ($then:ident { $($arguments:tt)* }) => {
        $then! {
            $($arguments)*
            modules:
                Linear, Embedding, Conv1d, Conv2d, ConvTranspose2d, MaxPool2d, AvgPool2d,
                AdaptiveAvgPool2d, LayerNorm, RmsNorm, BatchNorm, GroupNorm, Dropout, Gelu;
            activations: Relu, Sigmoid, Tanh, SiLU as "silu";
        }
    };
}
pub(super) use each_module;
