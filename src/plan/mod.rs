//! From shapes to a [`Move`]. Every check of a layer's settings or shapes is made here, once.

mod axes;
mod join;
mod len;
mod moves;
mod pack;
mod pad;
mod partition;
mod permute;
mod reshape;
mod rule;
mod slice;
mod split;
mod take;
#[cfg(test)]
mod tests;
mod unfold;
mod window;

use smallvec::SmallVec;

pub(crate) use axes::{check_limit, check_rank, checked_size, resolve_axis};
pub(crate) use join::{Concat, Stack};
pub(crate) use len::{Len, greatest_common_divisor, product};
pub use moves::ReduceOp;
pub(crate) use moves::{Lookup, Move};
pub(crate) use pack::{Pack, Unpack};
pub use pad::Padding;
pub(crate) use pad::{Pad, Roll, Widths};
pub(crate) use partition::Partition;
pub(crate) use permute::{Flip, Permute};
pub(crate) use reshape::{Contiguous, ExpandDims, Flatten, Reshape, Squeeze};
pub(crate) use rule::{Arity, OneToOne, Plan, Rule};
pub(crate) use slice::{Bounds, Index, Narrow, OnnxBounds, Slice};
pub(crate) use split::{Pieces, Split, Unstack};
pub(crate) use take::Take;
pub(crate) use unfold::{Blocks, Fold, Fold4d, Unfold, Unfold4d};
pub(crate) use window::{Border, Span, Walk, Window};

/// One entry per axis, inline up to rank 8.
pub(crate) type PerAxis<T> = SmallVec<[T; 8]>;
pub(crate) type Dims = PerAxis<usize>;
