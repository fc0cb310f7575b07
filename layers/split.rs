use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::typed;
use crate::plan::{self, Rule, Split};

/// The settings of a [`SplitLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axis": -1, "pieces": {"chunks": 3}}"#;
/// assert_eq!(SplitLayerConfig::load_binary(saved).unwrap(), SplitLayerConfig::chunks(-1, 3));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SplitLayerConfig {
    axis: isize,
    pieces: Pieces,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Pieces {
    Sizes(Vec<usize>),
    Chunks(usize),
    Balanced(usize),
}

impl SplitLayerConfig {
    /// Pieces of these lengths, which must add up to the axis'. Empty ones keep their places.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = SplitLayerConfig::sizes(0, vec![2, 0, 4]).init();
    /// assert_eq!(layer.output_shapes([6]), [[2], [0], [4]]);
    /// ```
    pub fn sizes(axis: isize, sizes: Vec<usize>) -> Self {
        Self { axis, pieces: Pieces::Sizes(sizes) }
    }

    /// Always `count` pieces of length `ceil(len / count)`, the last ones shorter or empty.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = SplitLayerConfig::chunks(0, 4).init();
    /// assert_eq!(layer.output_shapes([6]), [[2], [2], [2], [0]]);
    /// ```
    pub fn chunks(axis: isize, count: usize) -> Self {
        Self { axis, pieces: Pieces::Chunks(count) }
    }

    /// `count` pieces whose lengths differ by at most 1, as NumPy's `array_split` gives.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = SplitLayerConfig::balanced(0, 4).init();
    /// assert_eq!(layer.output_shapes([6]), [[2], [2], [1], [1]]);
    /// ```
    pub fn balanced(axis: isize, count: usize) -> Self {
        Self { axis, pieces: Pieces::Balanced(count) }
    }

    /// The axis to cut.
    pub fn axis(&self) -> isize {
        self.axis
    }

    /// The number of pieces.
    pub fn count(&self) -> usize {
        match &self.pieces {
            Pieces::Sizes(sizes) => sizes.len(),
            Pieces::Chunks(count) | Pieces::Balanced(count) => *count,
        }
    }

    /// The pieces' lengths, if the config came from [`Self::sizes`].
    pub fn piece_sizes(&self) -> Option<&[usize]> {
        if let Pieces::Sizes(sizes) = &self.pieces { Some(sizes) } else { None }
    }

    /// Whether the config came from [`Self::balanced`].
    pub fn is_balanced(&self) -> bool {
        matches!(self.pieces, Pieces::Balanced(_))
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> SplitLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<SplitLayer, LayerError> {
        let pieces = match &self.pieces {
            Pieces::Sizes(sizes) => plan::Pieces::Sizes(sizes[..].into()),
            Pieces::Chunks(count) => plan::Pieces::Chunks(*count),
            Pieces::Balanced(count) => plan::Pieces::Balanced(*count),
        };
        let rule = Split { axis: self.axis, pieces }.checked()?;
        Ok(SplitLayer { config: self.clone(), rule })
    }
}

/// Cuts a tensor into consecutive pieces along an axis.
///
/// The pieces are views, but a large one with gaps is copied where Burn would read it slowly.
/// The gradient joins the pieces' gradients in one pass.
///
/// # Shapes
///
/// - input: `[..., len, ...]`
/// - outputs: `[..., piece, ...]`, where the pieces add up to `len`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let packed = Tensor::<3>::zeros([8, 10, 192], &device);
/// let [query, key, value] = SplitLayerConfig::chunks(-1, 3).init().forward_array(packed);
/// assert_eq!([query.dims(), key.dims(), value.dims()], [[8, 10, 64]; 3]);
/// ```
#[derive(Clone, Debug)]
pub struct SplitLayer {
    config: SplitLayerConfig,
    pub(crate) rule: Split,
}

impl SplitLayer {
    /// Cuts a float, int or bool tensor into consecutive pieces.
    ///
    /// # Panics
    /// Where [`Self::try_forward`] returns an error.
    #[track_caller]
    pub fn forward<const D: usize, K: Basic>(&self, input: Tensor<D, K>) -> Vec<Tensor<D, K>> {
        or_panic(self.try_forward(input))
    }

    /// [`Self::forward`], with an error in place of a panic.
    pub fn try_forward<const D: usize, K: Basic>(
        &self,
        input: Tensor<D, K>,
    ) -> Result<Vec<Tensor<D, K>>, LayerError> {
        typed::split(&self.rule, input)
    }

    /// The pieces as an array, whose length is inferred and checked.
    ///
    /// # Panics
    /// Where [`Self::try_forward_array`] returns an error.
    #[track_caller]
    pub fn forward_array<const D: usize, const N: usize, K: Basic>(
        &self,
        input: Tensor<D, K>,
    ) -> [Tensor<D, K>; N] {
        or_panic(self.try_forward_array(input))
    }

    /// [`Self::forward_array`], with an error in place of a panic.
    pub fn try_forward_array<const D: usize, const N: usize, K: Basic>(
        &self,
        input: Tensor<D, K>,
    ) -> Result<[Tensor<D, K>; N], LayerError> {
        typed::split_array(&self.rule, input)
    }

    /// The input's gradient, for callers who keep no tape.
    /// It joins the pieces' gradients in one pass. They are tensors, or options with
    /// `None` for an unused piece.
    ///
    /// # Panics
    /// Where [`Self::try_backward`] returns an error.
    #[track_caller]
    pub fn backward<const D: usize>(
        &self,
        grad_outputs: impl IntoIterator<Item = impl Into<Option<Tensor<D>>>>,
        input_shape: impl AsRef<[usize]>,
    ) -> Tensor<D> {
        or_panic(self.try_backward(grad_outputs, input_shape))
    }

    /// [`Self::backward`], with an error in place of a panic.
    pub fn try_backward<const D: usize>(
        &self,
        grad_outputs: impl IntoIterator<Item = impl Into<Option<Tensor<D>>>>,
        input_shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<D>, LayerError> {
        typed::split_gradient(&self.rule, grad_outputs, input_shape.as_ref())
    }

    /// The pieces' shapes, without any data.
    ///
    /// # Panics
    /// Where [`Self::try_output_shapes`] returns an error.
    #[track_caller]
    pub fn output_shapes(&self, input_shape: impl AsRef<[usize]>) -> Vec<Vec<usize>> {
        or_panic(self.try_output_shapes(input_shape))
    }

    /// [`Self::output_shapes`], with an error in place of a panic.
    pub fn try_output_shapes(
        &self,
        input_shape: impl AsRef<[usize]>,
    ) -> Result<Vec<Vec<usize>>, LayerError> {
        typed::output_shapes(&self.rule, input_shape.as_ref())
    }
}

module!(SplitLayerConfig => SplitLayer);
