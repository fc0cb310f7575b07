use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::typed;
use crate::plan::{Flip, Rule};

/// The settings of a [`FlipLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axes": [-1]}"#;
/// let config = FlipLayerConfig::new(vec![-1]);
/// assert_eq!(FlipLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlipLayerConfig {
    axes: Vec<isize>,
}

impl FlipLayerConfig {
    /// `axes` are the axes to reverse. Negative ones count from the end.
    pub fn new(axes: Vec<isize>) -> Self {
        Self { axes }
    }

    /// The axes to reverse.
    pub fn axes(&self) -> &[isize] {
        &self.axes
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> FlipLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<FlipLayer, LayerError> {
        let rule = Flip(self.axes[..].into()).checked()?;
        Ok(FlipLayer { config: self.clone(), rule })
    }
}

/// Reverses axes, as NumPy's `flip` does: a view on the CPU, and one pass on a GPU.
///
/// # Shapes
///
/// - input: any shape that has the axes
/// - output: the same
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let flipped = FlipLayerConfig::new(vec![0]).init().forward(Tensor::arange(0..3, &device));
/// assert_eq!(flipped.into_data().iter::<i64>().collect::<Vec<_>>(), [2, 1, 0]);
/// ```
#[derive(Clone, Debug)]
pub struct FlipLayer {
    config: FlipLayerConfig,
    pub(crate) rule: Flip,
}

impl FlipLayer {
    /// Reverses the axes of a float, int or bool tensor.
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
    /// It is the output's gradient, reversed.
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

module!(FlipLayerConfig => FlipLayer);
