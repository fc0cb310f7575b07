//! Turns the shapes of a layer's inputs into a [`ShapeOp`] or a [`FusedOp`]. All checks of shapes
//! are here, and nothing here knows of strides or devices.

mod checks;
mod fused_op;
mod join;
mod len;
mod lookup;
mod padding;
mod partition;
mod ranges;
mod rule;
mod shape_op;
mod window;

pub(crate) use checks::*;
pub(crate) use fused_op::*;
pub(crate) use join::{join, joined_shape};
pub(crate) use len::{Dims, Len, PerAxis, greatest_common_divisor, per_axis, product};
pub(crate) use lookup::Lookup;
pub use padding::Padding;
pub(crate) use partition::Partition;
pub(crate) use ranges::Bounds;
pub use ranges::SliceRanges;
pub(crate) use rule::{Arity, LayerName, OneToOne, OutputShapes, Plan, Rule};
pub(crate) use shape_op::ShapeOp;
pub use shape_op::{ReduceOp, Update};
pub(crate) use window::{Border, Span, SubAxis, Window};
