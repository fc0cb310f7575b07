//! Each layer as a function, for code that keeps no layer in a field.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_shape_layers::ops;
//!
//! let packed = Tensor::<3>::zeros([2, 10, 96], &Device::default());
//! let query = ops::chunk(packed, -1, 3).remove(0);
//! let heads: Tensor<4> = ops::rearrange(query, "b t (h d) -> b h t d", &[("h", 4)]);
//! assert_eq!(heads.dims(), [2, 4, 10, 8]);
//! ```

mod ranges;
pub(crate) mod run;
pub(crate) mod typed;

use alloc::vec::Vec;

use burn::tensor::{FloatDType, Tensor, kind::Basic};

use crate::error::{LayerError, or_panic};
use crate::pattern::{Dialect, Recipe};
use crate::plan::{self, OnnxBounds, Pieces, Rule};
pub use ranges::SliceRanges;
pub(crate) use ranges::slice_rule;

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
            or_panic($try_name($($argument),*))
        }

        #[doc = concat!("[`", stringify!($name), "()`], with an error in place of a panic.")]
        ///
        #[doc = functions!(@example stringify!($try_name), $arguments, ".unwrap()", $result, $check)]
        #[inline]
        pub fn $try_name<$($generics)*>($($argument: $type),*) -> Result<$output, LayerError> $body
    )*};
    (@example $name:expr, $arguments:literal, $unwrap:literal, $result:literal, $check:literal) => {
        concat!(
            "```\n# use burn::{prelude::*, tensor::*};\n# use burn_shape_layers::ops;\n",
            "let x = Tensor::<3>::zeros([2, 1, 6], &Device::default());\n",
            "let y: ", $result, " = ops::", $name, $arguments, $unwrap, ";\n",
            "assert_eq!(", $check, ");\n```"
        )
    };
}

functions! {
    /// Joins tensors along an axis, as [`ConcatLayer`](crate::ConcatLayer) does.
    #[example("([x.clone(), x], 1)" -> "Tensor<3>", "y.dims(), [2, 2, 6]")]
    fn concat | try_concat [const D: usize, K: Basic]
        (inputs: impl IntoIterator<Item = Tensor<D, K>>, axis: isize) -> Tensor<D, K>
    {
        typed::join(&plan::Concat(axis), inputs, None)
    }

    /// Joins float tensors along an axis, and converts them to `dtype` in the same pass.
    #[example("([x.clone(), x], 1, FloatDType::F16)" -> "Tensor<3>", "y.dtype(), DType::F16")]
    fn concat_as | try_concat_as [const D: usize]
        (inputs: impl IntoIterator<Item = Tensor<D>>, axis: isize, dtype: FloatDType) -> Tensor<D>
    {
        typed::join(&plan::Concat(axis), inputs, Some(dtype.into()))
    }

    /// Joins tensors along a new axis, as [`StackLayer`](crate::StackLayer) does.
    #[example("([x.clone(), x], -1)" -> "Tensor<4>", "y.dims(), [2, 1, 6, 2]")]
    fn stack | try_stack [const D: usize, const D2: usize, K: Basic]
        (inputs: impl IntoIterator<Item = Tensor<D, K>>, axis: isize) -> Tensor<D2, K>
    {
        typed::join(&plan::Stack(axis), inputs, None)
    }

    /// A view of the ranges that `Tensor::slice` would select.
    #[example("(x, s![.., .., 1..;2])" -> "Tensor<3>", "y.dims(), [2, 1, 3]")]
    fn slice | try_slice [const D: usize, K: Basic]
        (input: Tensor<D, K>, ranges: impl SliceRanges) -> Tensor<D, K>
    {
        checked_transform(&slice_rule(ranges), input)
    }

    /// A view of `start:end:step` on the named axes, as
    /// [`SliceLayerConfig::onnx`](crate::SliceLayerConfig::onnx) describes.
    #[example("(x, &[4], &[0], &[2], &[-2])" -> "Tensor<3>", "y.dims(), [2, 1, 2]")]
    fn slice_onnx | try_slice_onnx [const D: usize, K: Basic]
        (input: Tensor<D, K>, starts: &[i64], ends: &[i64], axes: &[i64], steps: &[i64])
        -> Tensor<D, K>
    {
        checked_transform(&plan::Slice::Onnx(OnnxBounds::new(starts, ends, axes, steps)), input)
    }

    /// Changes the shape. One `-1` is inferred, and a `0` keeps that axis' length.
    #[example("(x, &[0, -1])" -> "Tensor<2>", "y.dims(), [2, 6]")]
    fn reshape | try_reshape [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, shape: &[isize]) -> Tensor<D2, K>
    {
        checked_transform(&plan::Reshape { target: list(shape), allow_zero: false }, input)
    }

    /// Adds axes of length 1 at these positions of the output.
    #[example("(x, &[0])" -> "Tensor<4>", "y.dims(), [1, 2, 1, 6]")]
    fn expand_dims | try_expand_dims [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, axes: &[isize]) -> Tensor<D2, K>
    {
        checked_transform(&plan::ExpandDims(list(axes)), input)
    }

    /// Drops these axes, which must have length 1.
    #[example("(x, &[1])" -> "Tensor<2>", "y.dims(), [2, 6]")]
    fn squeeze | try_squeeze [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, axes: &[isize]) -> Tensor<D2, K>
    {
        checked_transform(&plan::Squeeze(list(axes)), input)
    }

    /// Merges the axes from `start` to `end`, both included.
    #[example("(x, 0, -1)" -> "Tensor<1>", "y.dims(), [12]")]
    fn flatten | try_flatten [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, start: isize, end: isize) -> Tensor<D2, K>
    {
        checked_transform(&plan::Flatten { start, end }, input)
    }

    /// A view whose axis `i` is the input's axis `axes[i]`.
    #[example("(x, &[2, 0, 1])" -> "Tensor<3>", "y.dims(), [6, 2, 1]")]
    fn permute | try_permute [const D: usize, K: Basic]
        (input: Tensor<D, K>, axes: &[isize]) -> Tensor<D, K>
    {
        checked_transform(&plan::Permute(list(axes)), input)
    }

    /// einops' `rearrange`. A [`RearrangeLayer`](crate::RearrangeLayer) parses only once.
    #[example(r#"(x, "b 1 (h d) -> h b d", &[("h", 3)])"# -> "Tensor<3>", "y.dims(), [3, 2, 2]")]
    fn rearrange | try_rearrange [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, pattern: &str, sizes: &[(&str, usize)]) -> Tensor<D2, K>
    {
        typed::transform(&Recipe::new(Dialect::Rearrange, pattern, sizes.iter().copied())?, input)
    }

    /// einops' `repeat`. A [`RepeatLayer`](crate::RepeatLayer) parses only once.
    #[example(r#"(x, "b 1 d -> b n d", &[("n", 5)])"# -> "Tensor<3>", "y.dims(), [2, 5, 6]")]
    fn repeat | try_repeat [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, pattern: &str, sizes: &[(&str, usize)]) -> Tensor<D2, K>
    {
        typed::transform(&Recipe::new(Dialect::Repeat, pattern, sizes.iter().copied())?, input)
    }

    /// Views of these lengths along an axis. Empty ones keep their places.
    #[example("(x, 2, &[2, 0, 4])" -> "Vec<Tensor<3>>", "y[2].dims(), [2, 1, 4]")]
    fn split | try_split [const D: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize, sizes: &[usize]) -> Vec<Tensor<D, K>>
    {
        typed::split(&plan::Split { axis, pieces: Pieces::Sizes(sizes.into()) }.checked()?, input)
    }

    /// Always `count` views of length `ceil(len / count)`, the last ones shorter or empty.
    #[example("(x, 2, 4)" -> "Vec<Tensor<3>>", "y[3].dims(), [2, 1, 0]")]
    fn chunk | try_chunk [const D: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize, count: usize) -> Vec<Tensor<D, K>>
    {
        typed::split(&plan::Split { axis, pieces: Pieces::Chunks(count) }.checked()?, input)
    }

    /// `count` views whose lengths differ by at most 1, as NumPy's `array_split` gives.
    #[example("(x, 2, 4)" -> "Vec<Tensor<3>>", "y[3].dims(), [2, 1, 1]")]
    fn split_balanced | try_split_balanced [const D: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize, count: usize) -> Vec<Tensor<D, K>>
    {
        typed::split(&plan::Split { axis, pieces: Pieces::Balanced(count) }.checked()?, input)
    }

    /// A view for each index of an axis, without that axis.
    #[example("(x, -1)" -> "Vec<Tensor<2>>", "y.len(), 6")]
    fn unstack | try_unstack [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize) -> Vec<Tensor<D2, K>>
    {
        typed::split(&plan::Unstack(axis), input)
    }

    /// Makes a view dense and row-major, and so lets go of a larger parent buffer. A tensor
    /// that is dense already is returned as it is. The gradient passes through unchanged.
    #[example("(x.swap_dims(0, 2))" -> "Tensor<3>", "y.dims(), [6, 1, 2]")]
    fn contiguous | try_contiguous [const D: usize, K: Basic] (input: Tensor<D, K>) -> Tensor<D, K> {
        run::contiguous(input.into_dispatch()).map(Tensor::from_dispatch)
    }
}

#[inline]
fn list(values: &[isize]) -> plan::PerAxis<isize> {
    plan::PerAxis::from_slice(values)
}

/// Does what a layer's `init` and `forward` do.
#[inline]
fn checked_transform<const D: usize, const D2: usize, K: Basic>(
    rule: &dyn plan::OneToOne,
    input: Tensor<D, K>,
) -> Result<Tensor<D2, K>, LayerError> {
    rule.check().map_err(|cause| rule.error(cause, None))?;
    typed::transform(rule, input)
}
