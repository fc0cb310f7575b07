use crate::layer::prelude::*;
use crate::limits::MAX_PIECES;

/// Cuts a tensor into consecutive pieces along an axis.
///
/// The pieces are views. The gradient joins the pieces' gradients in one kernel.
///
/// # Shapes
///
/// - input: `[..., len, ...]`
/// - outputs: `[..., piece, ...]`, where the pieces add up to `len`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
/// let [left, right] = SplitLayerConfig::chunks(-1, 2).init().forward_array(x);
/// left.into_data().assert_eq(&[[1, 2], [4, 5]].into(), false);
/// right.into_data().assert_eq(&[[3], [6]].into(), false);
/// ```
#[doc(alias("split_with_sizes"))]
#[derive(Clone, Debug)]
pub struct SplitLayer {
    config: SplitLayerConfig,
}

/// The settings of a [`SplitLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SplitLayerConfig {
    axis: isize,
    pieces: Pieces,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Pieces {
    Sizes(Dims),
    Chunks(usize),
    Balanced(usize),
}

impl SplitLayerConfig {
    /// Pieces of these lengths, which must add up to the axis'. Empty ones keep their places.
    pub fn sizes(axis: isize, sizes: Vec<usize>) -> Self {
        Self { axis, pieces: Pieces::Sizes(sizes.into()) }
    }

    /// Always `count` pieces of length `ceil(len / count)`, the last ones shorter or empty.
    pub fn chunks(axis: isize, count: usize) -> Self {
        Self { axis, pieces: Pieces::Chunks(count) }
    }

    /// `count` pieces whose lengths differ by at most 1, as NumPy's `array_split` gives.
    pub fn balanced(axis: isize, count: usize) -> Self {
        Self { axis, pieces: Pieces::Balanced(count) }
    }

    /// The axis, and each piece's length on it.
    fn lengths<L: Len>(&self, input: &[L]) -> Result<(usize, PerAxis<L>), Cause> {
        let axis = resolve_axis(self.axis, input.len())?;
        let len = &input[axis];
        let sizes = match self.pieces {
            Pieces::Sizes(ref sizes) => {
                let total: u128 = sizes.iter().map(|&size| size as u128).sum();
                if usize::try_from(total).ok().and_then(|total| len.agreed(&total.into())).is_none()
                {
                    return Err(Cause::SizesMismatch { axis, total, len: len.example() });
                }
                sizes.iter().map(|&size| size.into()).collect()
            }
            Pieces::Chunks(count) => {
                let size = len.over_rounding_up(count);
                (0..count).map(|done| len.minus(&size.times(&done.into())).at_most(&size)).collect()
            }
            Pieces::Balanced(count) => {
                (0..count).rev().map(|later| len.plus(&later.into()).over(count)).collect()
            }
        };
        Ok((axis, sizes))
    }
}

impl SplitLayer {
    twins!(
        /// Cuts a float, int or bool tensor into consecutive pieces.
        #[twin(try_forward)]
        pub fn forward<const D: usize, K: Basic>(&self, input: Tensor<D, K>) -> Vec<Tensor<D, K>> {
            run::split(&self.config, input)
        }

        /// The pieces as an array, whose length is inferred and checked.
        #[twin(try_forward_array)]
        pub fn forward_array<const D: usize, const N: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
        ) -> [Tensor<D, K>; N] {
            run::split_array(&self.config, input)
        }

        /// The input's gradient, without a tape: the pieces' gradients, joined in one kernel. They
        /// are tensors, or options with `None` for an unused piece.
        #[twin(try_backward)]
        pub fn backward<const D: usize>(
            &self,
            grad_outputs: impl IntoIterator<Item = impl Into<Option<Tensor<D>>>>,
            input_shape: impl AsRef<[usize]>,
        ) -> Tensor<D> {
            run::split_gradient(&self.config, grad_outputs, input_shape.as_ref())
        }
    );
}

impl Rule for SplitLayerConfig {
    fn settings(&self) -> String {
        match &self.pieces {
            Pieces::Sizes(sizes) => format!("axis {}, sizes {sizes:?}", self.axis),
            Pieces::Chunks(count) => format!("axis {}, {count} chunks", self.axis),
            Pieces::Balanced(count) => format!("axis {}, {count} balanced", self.axis),
        }
    }

    fn check(&self) -> Result<(), Cause> {
        let count = match &self.pieces {
            Pieces::Sizes(sizes) => sizes.len(),
            Pieces::Chunks(count) | Pieces::Balanced(count) => *count,
        };
        if count == 0 {
            return Err(Cause::NoPieces);
        }
        check_limit("the number of pieces", count, MAX_PIECES)
    }
}

impl Plan for SplitLayerConfig {
    type Op = ShapeOp;
    const ARITY: Arity = Arity::OneToMany;

    fn output_shapes<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<OutputShapes<L>, Cause> {
        let (axis, sizes) = self.lengths(&inputs[0])?;
        let piece = |size| {
            let mut shape = L::list(&inputs[0]);
            shape[axis] = size;
            shape
        };
        Ok(Some(sizes.into_iter().map(piece).collect()))
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<ShapeOp, Cause> {
        let (axis, lens) = self.lengths(&inputs[0])?;
        Ok(ShapeOp::Split(Partition::of_lengths(
            Dims::from_slice(&inputs[0]),
            axis,
            lens.iter().copied(),
        )))
    }
}

twins!(
    /// Pieces of these lengths along an axis. Empty ones keep their places.
    #[doc(alias("split_with_sizes"))]
    #[twin(try_split)]
    pub fn split<const D: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
        sizes: &[usize],
    ) -> Vec<Tensor<D, K>> {
        run::split(
            &SplitLayerConfig { axis, pieces: Pieces::Sizes(sizes.into()) }.checked()?,
            input,
        )
    }

    /// [`split()`] into an array, for `let [q, k, v] = ..`.
    #[twin(try_split_array)]
    pub fn split_array<const D: usize, const N: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
        sizes: [usize; N],
    ) -> [Tensor<D, K>; N] {
        let config = SplitLayerConfig { axis, pieces: Pieces::Sizes(Dims::from_slice(&sizes)) };
        run::split_array(&config.checked()?, input)
    }

    /// Always `count` pieces of length `ceil(len / count)`, the last ones shorter or empty.
    #[twin(try_chunk)]
    pub fn chunk<const D: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
        count: usize,
    ) -> Vec<Tensor<D, K>> {
        run::split(&SplitLayerConfig::chunks(axis, count).checked()?, input)
    }

    /// [`chunk()`] into an array. The count is the array's length, so the only number to pass is
    /// the axis.
    #[twin(try_chunk_array)]
    pub fn chunk_array<const N: usize, const D: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
    ) -> [Tensor<D, K>; N] {
        run::split_array(&SplitLayerConfig::chunks(axis, N).checked()?, input)
    }

    /// `count` pieces whose lengths differ by at most 1, as NumPy's `array_split` gives.
    #[doc(alias("tensor_split", "array_split"))]
    #[twin(try_split_balanced)]
    pub fn split_balanced<const D: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
        count: usize,
    ) -> Vec<Tensor<D, K>> {
        run::split(&SplitLayerConfig::balanced(axis, count).checked()?, input)
    }
);

layer!(SplitLayerConfig => SplitLayer, OneToMany);
