use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::typed;
use crate::plan::{ExpandDims, Rule};

/// The settings of an [`ExpandDimsLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axes": [0, -1]}"#;
/// let config = ExpandDimsLayerConfig::new(vec![0, -1]);
/// assert_eq!(ExpandDimsLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpandDimsLayerConfig {
    axes: Vec<isize>,
}

impl ExpandDimsLayerConfig {
    /// `axes` are positions in the output, in any order. Negative ones count from its end.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = ExpandDimsLayerConfig::new(vec![0, -1]).init();
    /// assert_eq!(layer.output_shape([2, 3]), [1, 2, 3, 1]);
    /// ```
    pub fn new(axes: Vec<isize>) -> Self {
        Self { axes }
    }

    /// The new axes' positions.
    pub fn axes(&self) -> &[isize] {
        &self.axes
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> ExpandDimsLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<ExpandDimsLayer, LayerError> {
        let rule = ExpandDims(self.axes[..].into()).checked()?;
        Ok(ExpandDimsLayer { config: self.clone(), rule })
    }
}

/// Adds axes of length 1, as NumPy's `expand_dims` does. It never copies.
///
/// # Shapes
///
/// - input: any shape
/// - output: the same, with a 1 at each of the named positions
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let mask = Tensor::<2, Bool>::from_data([[true, true, false]], &device);
/// let per_head: Tensor<4, Bool> = ExpandDimsLayerConfig::new(vec![1, 2]).init().forward(mask);
/// assert_eq!(per_head.dims(), [1, 1, 1, 3]);
/// ```
#[derive(Clone, Debug)]
pub struct ExpandDimsLayer {
    config: ExpandDimsLayerConfig,
    pub(crate) rule: ExpandDims,
}

impl ExpandDimsLayer {
    /// A view of a float, int or bool tensor with the new axes.
    ///
    /// # Panics
    /// Where [`Self::try_forward`] returns an error.
    #[track_caller]
    pub fn forward<const D: usize, const D2: usize, K: Basic>(
        &self,
        input: Tensor<D, K>,
    ) -> Tensor<D2, K> {
        or_panic(self.try_forward(input))
    }

    /// [`Self::forward`], with an error in place of a panic.
    pub fn try_forward<const D: usize, const D2: usize, K: Basic>(
        &self,
        input: Tensor<D, K>,
    ) -> Result<Tensor<D2, K>, LayerError> {
        typed::transform(&self.rule, input)
    }

    /// The input's gradient, for callers who keep no tape.
    /// It is the output's gradient without the new axes.
    ///
    /// # Panics
    /// Where [`Self::try_backward`] returns an error.
    #[track_caller]
    pub fn backward<const D: usize, const D2: usize>(
        &self,
        grad_output: Tensor<D2>,
        input_shape: impl AsRef<[usize]>,
    ) -> Tensor<D> {
        or_panic(self.try_backward(grad_output, input_shape))
    }

    /// [`Self::backward`], with an error in place of a panic.
    pub fn try_backward<const D: usize, const D2: usize>(
        &self,
        grad_output: Tensor<D2>,
        input_shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<D>, LayerError> {
        typed::gradient(&self.rule, grad_output, &[input_shape.as_ref()], None)
    }

    /// The output's shape, without any data.
    ///
    /// # Panics
    /// Where [`Self::try_output_shape`] returns an error.
    #[track_caller]
    pub fn output_shape(&self, input_shape: impl AsRef<[usize]>) -> Vec<usize> {
        or_panic(self.try_output_shape(input_shape))
    }

    /// [`Self::output_shape`], with an error in place of a panic.
    pub fn try_output_shape(
        &self,
        input_shape: impl AsRef<[usize]>,
    ) -> Result<Vec<usize>, LayerError> {
        typed::output_shape(&self.rule, [input_shape])
    }
}

module!(ExpandDimsLayerConfig => ExpandDimsLayer);
