//! The functions that join tensors, or cut one into pieces.

use alloc::vec::Vec;

use burn::tensor::{FloatDType, Tensor, kind::Basic};

use super::{TensorList, functions, lists, typed};
use crate::pattern::packing;
use crate::plan::{self, Pieces, Rule};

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

    /// Pieces of these lengths along an axis. Empty ones keep their places.
    #[example("(x, 2, &[2, 0, 4])" -> "Vec<Tensor<3>>", "y[2].dims(), [2, 1, 4]")]
    fn split | try_split [const D: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize, sizes: &[usize]) -> Vec<Tensor<D, K>>
    {
        typed::split(&plan::Split { axis, pieces: Pieces::Sizes(sizes.into()) }.checked()?, input)
    }

    /// Always `count` pieces of length `ceil(len / count)`, the last ones shorter or empty.
    #[example("(x, 2, 4)" -> "Vec<Tensor<3>>", "y[3].dims(), [2, 1, 0]")]
    fn chunk | try_chunk [const D: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize, count: usize) -> Vec<Tensor<D, K>>
    {
        typed::split(&plan::Split { axis, pieces: Pieces::Chunks(count) }.checked()?, input)
    }

    /// `count` pieces whose lengths differ by at most 1, as NumPy's `array_split` gives.
    #[example("(x, 2, 4)" -> "Vec<Tensor<3>>", "y[3].dims(), [2, 1, 1]")]
    fn split_balanced | try_split_balanced [const D: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize, count: usize) -> Vec<Tensor<D, K>>
    {
        typed::split(&plan::Split { axis, pieces: Pieces::Balanced(count) }.checked()?, input)
    }

    /// A piece for each index of an axis, without that axis.
    #[example("(x, -1)" -> "Vec<Tensor<2>>", "y.len(), 6")]
    fn unstack | try_unstack [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize) -> Vec<Tensor<D2, K>>
    {
        typed::split(&plan::Unstack(axis), input)
    }

    /// [`split()`] into an array, for `let [q, k, v] = ..`.
    #[example("(x, 2, [4, 1, 1])" -> "[Tensor<3>; 3]", "y[0].dims(), [2, 1, 4]")]
    fn split_array | try_split_array [const D: usize, const N: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize, sizes: [usize; N]) -> [Tensor<D, K>; N]
    {
        let rule = plan::Split { axis, pieces: Pieces::Sizes(sizes[..].into()) };
        typed::split_array(&rule.checked()?, input)
    }

    /// [`chunk()`] into an array. The count is the array's length, so the only number to pass
    /// is the axis.
    #[example("(x, -1)" -> "[Tensor<3>; 3]", "y[0].dims(), [2, 1, 2]")]
    fn chunk_array | try_chunk_array [const N: usize, const D: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize) -> [Tensor<D, K>; N]
    {
        typed::split_array(&plan::Split { axis, pieces: Pieces::Chunks(N) }.checked()?, input)
    }

    /// [`unstack()`] into an array, whose length must be the axis'.
    #[example("(x, 0)" -> "[Tensor<2>; 2]", "y[0].dims(), [1, 6]")]
    fn unstack_array | try_unstack_array [const N: usize, const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, axis: isize) -> [Tensor<D2, K>; N]
    {
        typed::split_array(&plan::Unstack(axis), input)
    }

    /// einops' `pack`: flattens what `*` stands for in each input, and joins the inputs there.
    /// It also returns those lengths, for [`unpack()`].
    #[example(r#"((x.clone(), x.flatten::<2>(1, 2)), "b *")"# -> "(Tensor<2>, Vec<Vec<usize>>)", "y.1, [vec![1, 6], vec![6]]")]
    fn pack | try_pack [const D: usize, K: Basic]
        (inputs: impl TensorList<K>, pattern: &str) -> (Tensor<D, K>, Vec<Vec<usize>>)
    {
        lists::pack(&packing("PackLayer", pattern)?, inputs)
    }

    /// einops' `unpack`: views that have each of `shapes` in place of the `*`. An
    /// [`UnpackLayer`](crate::UnpackLayer) can also infer one length.
    #[example(r#"(x, &[vec![2], vec![2, 2]], "b c *")"# -> "(Tensor<3>, Tensor<4>)", "y.1.dims(), [2, 1, 2, 2]")]
    fn unpack | try_unpack [const D: usize, K: Basic, L: TensorList<K>]
        (input: Tensor<D, K>, shapes: &[Vec<usize>], pattern: &str) -> L
    {
        let signed = |shape: &Vec<usize>| shape.iter().copied().map(typed::signed).collect();
        let (pack, shapes) = (packing("UnpackLayer", pattern)?, shapes.iter().map(signed).collect());
        lists::unpack(&plan::Unpack { pack, shapes }.checked()?, input)
    }
}
