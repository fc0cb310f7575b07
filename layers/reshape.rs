use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::typed;
use crate::plan::{Reshape, Rule};

/// The settings of a [`ReshapeLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"shape": [0, -1]}"#;
/// let config = ReshapeLayerConfig::new(vec![0, -1]);
/// assert_eq!(ReshapeLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReshapeLayerConfig {
    shape: Vec<isize>,
    #[serde(default)]
    allow_zero: bool,
}

impl ReshapeLayerConfig {
    /// One `-1` in `shape` is inferred, and a `0` keeps the input's length on that axis.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = ReshapeLayerConfig::new(vec![0, -1, 4]).init();
    /// assert_eq!(layer.output_shape([8, 12]), [8, 3, 4]);
    /// ```
    pub fn new(shape: Vec<isize>) -> Self {
        Self { shape, allow_zero: false }
    }

    /// Makes a `0` in the shape a real length of 0, as ONNX's `allowzero` does.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = ReshapeLayerConfig::new(vec![4, 0]).with_allow_zero(true).init();
    /// assert_eq!(layer.output_shape([0, 4]), [4, 0]);
    /// ```
    pub fn with_allow_zero(self, allow_zero: bool) -> Self {
        Self { allow_zero, ..self }
    }

    /// The target shape.
    pub fn shape(&self) -> &[isize] {
        &self.shape
    }

    /// Whether a `0` in the shape is a real length.
    pub fn allow_zero(&self) -> bool {
        self.allow_zero
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> ReshapeLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<ReshapeLayer, LayerError> {
        let rule =
            Reshape { target: self.shape[..].into(), allow_zero: self.allow_zero }.checked()?;
        Ok(ReshapeLayer { config: self.clone(), rule })
    }
}

/// Changes the shape and keeps the order of the elements, as ONNX's Reshape does.
///
/// The result is a view whenever the input's strides allow one, and otherwise one copy.
///
/// # Shapes
///
/// - input: any shape
/// - output: the configured shape, with as many elements
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let pixels = Tensor::<2>::zeros([8, 64], &device);
/// let images: Tensor<4> = ReshapeLayerConfig::new(vec![0, 1, 8, -1]).init().forward(pixels);
/// assert_eq!(images.dims(), [8, 1, 8, 8]);
/// ```
#[derive(Clone, Debug)]
pub struct ReshapeLayer {
    config: ReshapeLayerConfig,
    pub(crate) rule: Reshape,
}

impl ReshapeLayer {
    /// Gives a float, int or bool tensor the target shape.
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
    /// It is the output's gradient in the input's shape.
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

module!(ReshapeLayerConfig => ReshapeLayer);
