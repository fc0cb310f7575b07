//! The catalogue: one file a layer.

mod concat;
mod expand_dims;
mod flatten;
mod permute;
mod rearrange;
mod repeat;
mod reshape;
mod slice;
mod split;
mod squeeze;
mod stack;
mod unstack;

pub use concat::{ConcatLayer, ConcatLayerConfig};
pub use expand_dims::{ExpandDimsLayer, ExpandDimsLayerConfig};
pub use flatten::{FlattenLayer, FlattenLayerConfig};
pub use permute::{PermuteLayer, PermuteLayerConfig};
pub use rearrange::{RearrangeLayer, RearrangeLayerConfig};
pub use repeat::{RepeatLayer, RepeatLayerConfig};
pub use reshape::{ReshapeLayer, ReshapeLayerConfig};
pub use slice::{SliceLayer, SliceLayerConfig};
pub use split::{SplitLayer, SplitLayerConfig};
pub use squeeze::{SqueezeLayer, SqueezeLayerConfig};
pub use stack::{StackLayer, StackLayerConfig};
pub use unstack::{UnstackLayer, UnstackLayerConfig};
