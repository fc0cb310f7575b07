//! The einops macros, which read their pattern while the program is compiled.

use burn::tensor::{Tensor, kind::Basic};

pub use crate::pattern::literal::{Function, sides};

/// One side of a pattern, as a type.
pub struct Side<const RANK: usize, const OPEN: bool>;

/// The ranks that a side allows. With a bare `...` that is any, and the call checks it.
#[diagnostic::on_unimplemented(
    message = "the tensor's rank is not the one that the pattern gives it"
)]
pub trait HasRank<const D: usize> {}

impl<const D: usize> HasRank<D> for Side<D, false> {}
impl<const D: usize, const NAMED: usize> HasRank<D> for Side<NAMED, true> {}

/// Returns the tensor, and so ties its rank to the side's.
#[inline(always)]
pub fn ranked<const D: usize, K: Basic>(_: impl HasRank<D>, tensor: Tensor<D, K>) -> Tensor<D, K> {
    tensor
}

#[doc(hidden)]
#[macro_export]
macro_rules! __einops {
    ($function:ident, $call:ident, $input:expr, $pattern:expr, [$($op:expr)?], $($name:ident = $size:expr),*) => {
        $crate::__private::ranked(
            $crate::__einops!(@side 1, $function, $pattern, $($name)*),
            $crate::ops::$call(
                $crate::__private::ranked($crate::__einops!(@side 0, $function, $pattern, $($name)*), $input),
                $pattern,
                $($op,)?
                &[$((::core::stringify!($name), $size)),*],
            ),
        )
    };
    (@side $at:literal, $function:ident, $pattern:expr, $($name:ident)*) => {{
        const __SIDE: (usize, bool) = {
            let function = $crate::__private::Function::$function;
            let side = $crate::__private::sides(function, $pattern, &[$(::core::stringify!($name)),*])[$at];
            (side.rank, side.open)
        };
        $crate::__private::Side::<{ __SIDE.0 }, { __SIDE.1 }>
    }};
}

/// einops' `rearrange`, with both ranks taken from the pattern. With a bare `...`, the caller's
/// types give them.
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::rearrange;
///
/// let tokens = Tensor::<3>::zeros([2, 10, 96], &Device::default());
/// let heads = rearrange!(tokens, "b t (h d) -> b h t d", h = 12);
/// assert_eq!(heads.dims(), [2, 12, 10, 8]);
/// let merged: Tensor<3> = rearrange!(heads, "... h t d -> ... t (h d)");
/// assert_eq!(merged.dims(), [2, 10, 96]);
/// ```
///
/// A malformed pattern does not compile:
///
/// ```compile_fail,E0080
/// # let x = burn::Tensor::<2>::zeros([2, 6], &Default::default());
/// burn_shape_layers::rearrange!(x, "b (h d) -> b h d");
/// ```
///
/// Nor does a wrong rank:
///
/// ```compile_fail,E0308
/// # let x = burn::Tensor::<2>::zeros([2, 6], &Default::default());
/// burn_shape_layers::rearrange!(x, "b t d -> t b d");
/// ```
///
/// # Panics
/// Where [`ops::try_rearrange`](crate::ops::try_rearrange) returns an error.
#[macro_export]
macro_rules! rearrange {
    ($input:expr, $pattern:expr $(, $name:ident = $size:expr)* $(,)?) => {
        $crate::__einops!(Rearrange, rearrange, $input, $pattern, [], $($name = $size),*)
    };
}

/// einops' `repeat`, checked as [`rearrange!`] is.
///
/// ```
/// # use burn::prelude::*;
/// let keys = Tensor::<4>::zeros([1, 2, 10, 64], &Device::default());
/// let shared = burn_shape_layers::repeat!(keys, "b h t d -> b (h n) t d", n = 4);
/// assert_eq!(shared.dims(), [1, 8, 10, 64]);
/// ```
///
/// # Panics
/// Where [`ops::try_repeat`](crate::ops::try_repeat) returns an error.
#[macro_export]
macro_rules! repeat {
    ($input:expr, $pattern:expr $(, $name:ident = $size:expr)* $(,)?) => {
        $crate::__einops!(Repeat, repeat, $input, $pattern, [], $($name = $size),*)
    };
}

/// einops' `reduce`, checked as [`rearrange!`] is.
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::{ReduceOp, reduce};
///
/// let maps = Tensor::<4>::zeros([8, 16, 6, 6], &Device::default());
/// let pooled = reduce!(maps, "b c (h i) (w 2) -> b c h w", ReduceOp::Mean, i = 3);
/// assert_eq!(pooled.dims(), [8, 16, 2, 3]);
/// ```
///
/// # Panics
/// Where [`ops::try_reduce`](crate::ops::try_reduce) returns an error.
#[macro_export]
macro_rules! reduce {
    ($input:expr, $pattern:expr, $op:expr $(, $name:ident = $size:expr)* $(,)?) => {
        $crate::__einops!(Reduce, reduce, $input, $pattern, [$op], $($name = $size),*)
    };
}
