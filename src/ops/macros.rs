//! The einops macros, which read their pattern while the program is compiled.

use burn::tensor::{FloatDType, Tensor, kind::Basic};

use crate::error::or_panic;
use crate::pattern::Dialect;
pub use crate::pattern::Site;
pub use crate::pattern::literal::{EinopsFunction, sides};
use crate::plan::ReduceOp;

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

macro_rules! calls {
    ($($name:ident($($argument:ident: $type:ty),*) = $dialect:expr, $dtype:expr;)*) => {$(
        #[doc = concat!("`ops::", stringify!($name), "`, with the pattern kept at `site`.")]
        #[track_caller]
        #[inline]
        pub fn $name<const D: usize, const D2: usize, K: Basic>(
            site: &Site,
            input: Tensor<D, K>,
            pattern: &str,
            $($argument: $type,)*
            sizes: &[(&str, usize)],
        ) -> Tensor<D2, K> {
            let recipe = or_panic(site.recipe($dialect, pattern, sizes)).with_dtype($dtype);
            or_panic(crate::run::transform(&recipe, input))
        }
    )*};
}

calls! {
    rearrange() = Dialect::Rearrange, None;
    repeat() = Dialect::Repeat, None;
    reduce(op: ReduceOp) = Dialect::Reduce(op), None;
    reduce_as(op: ReduceOp, dtype: FloatDType) = Dialect::Reduce(op), Some(dtype);
}

#[doc(hidden)]
#[macro_export]
macro_rules! __einops {
    ($function:ident, $call:ident, $input:expr, $pattern:expr, [$($argument:expr),*], $($name:ident = $size:expr),*) => {
        $crate::__private::ranked(
            $crate::__einops!(@side 1, $function, $pattern, $($name)*),
            $crate::__private::$call(
                {
                    static SITE: $crate::__private::Site = $crate::__private::Site::new();
                    &SITE
                },
                $crate::__private::ranked($crate::__einops!(@side 0, $function, $pattern, $($name)*), $input),
                $pattern,
                $($argument,)*
                &[$((::core::stringify!($name), $size)),*],
            ),
        )
    };
    (@side $at:literal, $function:ident, $pattern:expr, $($name:ident)*) => {{
        const __SIDE: (usize, bool) = {
            let function = $crate::__private::EinopsFunction::$function;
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
/// let tokens = Tensor::<2, Int>::from([[1, 2, 3, 4], [5, 6, 7, 8]]);
/// let heads = rearrange!(tokens, "t (h d) -> h t d", h = 2);
/// heads.to_data().assert_eq(&[[[1, 2], [5, 6]], [[3, 4], [7, 8]]].into(), false);
/// let merged: Tensor<2, Int> = rearrange!(heads, "... t d -> ... (t d)");
/// merged.into_data().assert_eq(&[[1, 2, 5, 6], [3, 4, 7, 8]].into(), false);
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
/// let keys = Tensor::<2, Int>::from([[1, 2], [3, 4]]);
/// let shared = burn_shape_layers::repeat!(keys, "h d -> (h n) d", n = 2);
/// shared.into_data().assert_eq(&[[1, 2], [1, 2], [3, 4], [3, 4]].into(), false);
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

/// einops' `reduce`, checked as [`rearrange!`] is. `op => dtype` names the output's dtype.
///
/// ```
/// use burn::{prelude::*, tensor::FloatDType};
/// use burn_shape_layers::{ReduceOp, reduce};
///
/// let image = Tensor::<2>::from([[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]]);
/// let pooled = reduce!(image, "(h i) (w 2) -> h w", ReduceOp::Mean, i = 2);
/// pooled.into_data().assert_eq(&[[3.5, 5.5]].into(), false);
///
/// let halves = Tensor::<1>::from([60000.0, 60000.0]).cast(FloatDType::F16);
/// let total = reduce!(halves, "n -> 1", ReduceOp::Sum => FloatDType::F32);
/// assert_eq!(total.into_scalar::<f32>(), 120000.0);
/// ```
///
/// # Panics
/// Where [`ops::try_reduce`](crate::ops::try_reduce) returns an error.
#[macro_export]
macro_rules! reduce {
    ($input:expr, $pattern:expr, $op:expr $(, $name:ident = $size:expr)* $(,)?) => {
        $crate::__einops!(Reduce, reduce, $input, $pattern, [$op], $($name = $size),*)
    };
    ($input:expr, $pattern:expr, $op:expr => $dtype:expr $(, $name:ident = $size:expr)* $(,)?) => {
        $crate::__einops!(Reduce, reduce_as, $input, $pattern, [$op, $dtype], $($name = $size),*)
    };
}
