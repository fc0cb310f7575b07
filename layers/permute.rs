use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::typed;
use crate::plan::{Permute, Rule};

/// The settings of a [`PermuteLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axes": [0, 2, 1]}"#;
/// let config = PermuteLayerConfig::new(vec![0, 2, 1]);
/// assert_eq!(PermuteLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PermuteLayerConfig {
    axes: Vec<isize>,
}

impl PermuteLayerConfig {
    /// Axis `i` of the output is axis `axes[i]` of the input. Negative ones count from the end.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = PermuteLayerConfig::new(vec![0, 2, 1]).init();
    /// assert_eq!(layer.output_shape([8, 3, 5]), [8, 5, 3]);
    /// ```
    pub fn new(axes: Vec<isize>) -> Self {
        Self { axes }
    }

    /// The input's axis for each of the output's.
    pub fn axes(&self) -> &[isize] {
        &self.axes
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> PermuteLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<PermuteLayer, LayerError> {
        let rule = Permute(self.axes[..].into()).checked()?;
        Ok(PermuteLayer { config: self.clone(), rule })
    }
}

/// Reorders the axes, as NumPy's `transpose` does.
///
/// The result is a view; [`ops::contiguous`](crate::ops::contiguous) moves its data.
///
/// # Shapes
///
/// - input: any shape with one axis for each entry of `axes`
/// - output: `[input[axes[0]], input[axes[1]], ...]`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let images = Tensor::<4>::zeros([8, 3, 32, 32], &device);
/// let channels_last = PermuteLayerConfig::new(vec![0, 2, 3, 1]).init().forward(images);
/// assert_eq!(channels_last.dims(), [8, 32, 32, 3]);
/// ```
#[derive(Clone, Debug)]
pub struct PermuteLayer {
    config: PermuteLayerConfig,
    pub(crate) rule: Permute,
}

impl PermuteLayer {
    /// A view of a float, int or bool tensor with its axes reordered.
    ///
    /// # Panics
    /// Where [`Self::try_forward`] returns an error.
    #[track_caller]
    pub fn forward<const D: usize, K: Basic>(&self, input: Tensor<D, K>) -> Tensor<D, K> {
        or_panic(self.try_forward(input))
    }

    /// [`Self::forward`], with an error in place of a panic.
    pub fn try_forward<const D: usize, K: Basic>(
        &self,
        input: Tensor<D, K>,
    ) -> Result<Tensor<D, K>, LayerError> {
        typed::transform(&self.rule, input)
    }

    /// The input's gradient, for callers who keep no tape.
    /// It is the output's gradient with the axes back in their order.
    ///
    /// # Panics
    /// Where [`Self::try_backward`] returns an error.
    #[track_caller]
    pub fn backward<const D: usize>(
        &self,
        grad_output: Tensor<D>,
        input_shape: impl AsRef<[usize]>,
    ) -> Tensor<D> {
        or_panic(self.try_backward(grad_output, input_shape))
    }

    /// [`Self::backward`], with an error in place of a panic.
    pub fn try_backward<const D: usize>(
        &self,
        grad_output: Tensor<D>,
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

module!(PermuteLayerConfig => PermuteLayer);
