//! The sizes past which a layer refuses to work, before it allocates anything.
//!
//! ```
//! use burn_shape_layers::{SplitLayerConfig, limits};
//!
//! assert!(SplitLayerConfig::chunks(0, limits::MAX_PIECES + 1).try_init().is_err());
//! ```

use crate::error::Cause;

/// The most axes that an input or an output may have.
///
/// ```
/// # use burn_shape_layers::{ReshapeLayerConfig, limits::MAX_RANK};
/// assert!(ReshapeLayerConfig::new(vec![1; MAX_RANK]).try_init().is_ok());
/// assert!(ReshapeLayerConfig::new(vec![1; MAX_RANK + 1]).try_init().is_err());
/// ```
pub const MAX_RANK: usize = 32;

/// The most axes that one call may pad or roll. The regions of the copy multiply with each.
pub const MAX_PADDED_AXES: usize = 8;

/// The longest einops pattern, in bytes.
///
/// ```
/// # use burn_shape_layers::{RearrangeLayerConfig, limits::MAX_PATTERN_BYTES};
/// let padded = format!("a b ->{}b a", " ".repeat(MAX_PATTERN_BYTES));
/// assert!(RearrangeLayerConfig::new(&padded).try_init().is_err());
/// ```
pub const MAX_PATTERN_BYTES: usize = 4096;

/// The most tensors that one call may join or return.
///
/// ```
/// # use burn_shape_layers::{UnstackLayerConfig, limits::MAX_PIECES};
/// let steps = UnstackLayerConfig::new(0).init();
/// assert!(steps.try_output_shapes([MAX_PIECES + 1, 8]).is_err());
/// ```
pub const MAX_PIECES: usize = 1 << 20;

/// The most elements in a tensor: 2^38 on 64-bit targets. Zero-length axes count as 1, so
/// that the strides of an empty tensor cannot overflow either.
///
/// ```
/// # use burn_shape_layers::{RepeatLayerConfig, limits::MAX_ELEMENTS};
/// let tile = RepeatLayerConfig::new("a -> n a").with_size("n", MAX_ELEMENTS).init();
/// assert!(tile.try_output_shape([2]).is_err());
/// ```
pub const MAX_ELEMENTS: usize = 1 << if usize::BITS >= 64 { 38 } else { 30 };

/// The most operations and constants in the formula of an [`Elementwise`](crate::Elementwise).
///
/// ```
/// # use burn_shape_layers::{Elementwise, limits::MAX_FORMULA_STEPS};
/// let nested = |depth| Elementwise::try_new(|[x]| [(0..depth).fold(x, |x, _| x.tanh())]);
/// assert!(nested(MAX_FORMULA_STEPS).is_ok() && nested(MAX_FORMULA_STEPS + 1).is_err());
/// ```
pub const MAX_FORMULA_STEPS: usize = 1024;

/// The most inputs, the most outputs and the most dropouts of an [`Elementwise`](crate::Elementwise).
pub const MAX_FORMULA_TENSORS: usize = 32;

#[inline]
pub(crate) fn check_limit(what: &'static str, value: usize, limit: usize) -> Result<(), Cause> {
    if value > limit {
        return Err(Cause::Limit { what, value, limit });
    }
    Ok(())
}
