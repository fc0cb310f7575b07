//! Each layer as a function, for code that keeps no layer in a field. The prelude also exports
//! this module as `shape_ops`, since `burn::tensor` has an `ops` too.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_shape_layers::{ops, rearrange};
//!
//! let packed = Tensor::<3>::zeros([2, 10, 96], &Device::default());
//! let [query, _key, _value] = ops::chunk_array(packed, -1);
//! assert_eq!(rearrange!(query, "b t (h d) -> b h t d", h = 4).dims(), [2, 4, 10, 8]);
//! ```

pub(crate) mod chain;
pub(crate) mod lists;
pub(crate) mod macros;
mod pieces;
mod ranges;
pub(crate) mod run;
mod shapes;
pub(crate) mod typed;
mod windows;

pub use lists::TensorList;
pub use pieces::*;
pub use ranges::SliceRanges;
pub(crate) use ranges::bounds;
pub use shapes::*;
pub use windows::*;

/// Defines a function and its `try_` twin, each with the given example.
macro_rules! functions {
    ($(
        $(#[doc = $doc:expr])*
        #[example($arguments:literal -> $result:literal, $check:literal)]
        fn $name:ident | $try_name:ident [$($generics:tt)*] ($($argument:ident: $type:ty),*)
            -> $output:ty $body:block
    )*) => {$(
        $(#[doc = $doc])*
        ///
        /// # Panics
        #[doc = concat!("Where [`", stringify!($try_name), "`] returns an error.")]
        ///
        #[doc = functions!(@example stringify!($name), $arguments, "", $result, $check)]
        #[track_caller]
        #[inline]
        pub fn $name<$($generics)*>($($argument: $type),*) -> $output {
            $crate::error::or_panic($try_name($($argument),*))
        }

        #[doc = concat!("[`", stringify!($name), "()`], with an error in place of a panic.")]
        ///
        #[doc = functions!(@example stringify!($try_name), $arguments, ".unwrap()", $result, $check)]
        #[inline]
        pub fn $try_name<$($generics)*>($($argument: $type),*) -> Result<$output, $crate::LayerError> $body
    )*};
    (@example $name:expr, $arguments:literal, $unwrap:literal, $result:literal, $check:literal) => {
        concat!(
            "```\n# use burn::{prelude::*, tensor::*, tensor::ops::UnfoldOptions};\n",
            "# use burn_shape_layers::{Padding, ReduceOp, ops};\n",
            "let x = Tensor::<3>::zeros([2, 1, 6], &Device::default());\n",
            "let y: ", $result, " = ops::", $name, $arguments, $unwrap, ";\n",
            "assert_eq!(", $check, ");\n```"
        )
    };
}
use functions;
