//! Each layer as a function, for code that keeps no layer in a field. The prelude also exports
//! this module as `shape_ops`, since `burn::tensor` has an `ops` too.
//!
//! ```
//! use burn::tensor::{Int, Tensor};
//! use burn_shape_layers::{ops, rearrange};
//!
//! let packed = Tensor::<1, Int>::from([1, 2, 3, 4, 5, 6, 7, 8]);
//! let [_query, key] = ops::chunk_array(packed, 0);
//! rearrange!(key, "(h d) -> d h", h = 2).into_data().assert_eq(&[[5, 7], [6, 8]].into(), false);
//! ```

pub(crate) mod chain;
pub(crate) mod macros;

pub use crate::layers::functions::*;
pub use crate::plan::SliceRanges;
pub use crate::run::TensorList;
