//! [`Move`], and what the layers' rules share on their way from shapes to one.

mod checks;
mod join;
mod len;
mod lookup;
mod moves;
mod padding;
mod partition;
mod pass;
mod ranges;
mod rule;
mod window;

pub(crate) use checks::*;
pub(crate) use join::{join, joined_shape};
pub(crate) use len::{Dims, Len, PerAxis, greatest_common_divisor, per_axis, product};
pub(crate) use lookup::Lookup;
pub(crate) use moves::Move;
pub use moves::{ReduceOp, Update};
pub use padding::Padding;
pub(crate) use partition::Partition;
pub(crate) use pass::*;
pub(crate) use ranges::Bounds;
pub use ranges::SliceRanges;
pub(crate) use rule::{Arity, Named, OneToOne, Outlines, Plan, Rule};
pub(crate) use window::{Border, Span, Walk, Window};
