//! The functions that change a tensor's shape, or the order of its axes.

use burn::tensor::{Tensor, kind::Basic};

use super::{functions, typed};
use crate::pattern::{Dialect, Recipe};
use crate::plan::{self, PerAxis, ReduceOp, Rule};

functions! {
    /// Changes the shape. One `-1` is inferred, and a `0` keeps that axis' length.
    #[example("(x, &[0, -1])" -> "Tensor<2>", "y.dims(), [2, 6]")]
    fn reshape | try_reshape [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, shape: &[isize]) -> Tensor<D2, K>
    {
        typed::transform(&plan::Reshape { target: PerAxis::from_slice(shape), allow_zero: false }.checked()?, input)
    }

    /// [`reshape()`] to lengths that are all given, as `dims()` gives them. A 0 is a length of 0.
    #[example("(x, [3, 4])" -> "Tensor<2>", "y.dims(), [3, 4]")]
    fn reshape_to | try_reshape_to [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, shape: [usize; D2]) -> Tensor<D2, K>
    {
        let target = shape.into_iter().map(typed::signed).collect();
        typed::transform(&plan::Reshape { target, allow_zero: true }.checked()?, input)
    }

    /// Adds axes of length 1 at these positions of the output.
    #[example("(x, &[0])" -> "Tensor<4>", "y.dims(), [1, 2, 1, 6]")]
    fn expand_dims | try_expand_dims [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, axes: &[isize]) -> Tensor<D2, K>
    {
        typed::transform(&plan::ExpandDims(PerAxis::from_slice(axes)).checked()?, input)
    }

    /// Drops these axes, which must have length 1.
    #[example("(x, &[1])" -> "Tensor<2>", "y.dims(), [2, 6]")]
    fn squeeze | try_squeeze [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, axes: &[isize]) -> Tensor<D2, K>
    {
        typed::transform(&plan::Squeeze(PerAxis::from_slice(axes)).checked()?, input)
    }

    /// Merges the axes from `start` to `end`, both included.
    #[example("(x, 0, -1)" -> "Tensor<1>", "y.dims(), [12]")]
    fn flatten | try_flatten [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, start: isize, end: isize) -> Tensor<D2, K>
    {
        typed::transform(&plan::Flatten { start, end }.checked()?, input)
    }

    /// A view whose axis `i` is the input's axis `axes[i]`.
    #[example("(x, &[2, 0, 1])" -> "Tensor<3>", "y.dims(), [6, 2, 1]")]
    fn permute | try_permute [const D: usize, K: Basic]
        (input: Tensor<D, K>, axes: &[isize]) -> Tensor<D, K>
    {
        typed::transform(&plan::Permute(PerAxis::from_slice(axes)).checked()?, input)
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

    /// einops' `reduce`: combines the axes that the right side lacks, as
    /// [`ReduceLayer`](crate::ReduceLayer) describes.
    #[example(r#"(x, "b 1 (d 2) -> b d", ReduceOp::Max, &[])"# -> "Tensor<2>", "y.dims(), [2, 3]")]
    fn reduce | try_reduce [const D: usize, const D2: usize, K: Basic]
        (input: Tensor<D, K>, pattern: &str, op: ReduceOp, sizes: &[(&str, usize)])
        -> Tensor<D2, K>
    {
        typed::transform(&Recipe::new(Dialect::Reduce(op), pattern, sizes.iter().copied())?, input)
    }

    /// Makes a view dense and row-major, and so lets go of a larger parent buffer. A tensor
    /// that is dense already is returned as it is. The gradient passes through unchanged.
    #[example("(x.swap_dims(0, 2))" -> "Tensor<3>", "y.dims(), [6, 1, 2]")]
    fn contiguous | try_contiguous [const D: usize, K: Basic] (input: Tensor<D, K>) -> Tensor<D, K> {
        typed::transform(&plan::Contiguous, input)
    }
}
