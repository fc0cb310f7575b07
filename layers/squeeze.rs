use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::typed;
use crate::plan::{Rule, Squeeze};

/// The settings of a [`SqueezeLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axes": [-2, -1]}"#;
/// let config = SqueezeLayerConfig::new(vec![-2, -1]);
/// assert_eq!(SqueezeLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SqueezeLayerConfig {
    axes: Vec<isize>,
}

impl SqueezeLayerConfig {
    /// `axes` are the axes to drop. Negative ones count from the end.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = SqueezeLayerConfig::new(vec![-2, -1]).init();
    /// assert_eq!(layer.output_shape([8, 16, 1, 1]), [8, 16]);
    /// ```
    pub fn new(axes: Vec<isize>) -> Self {
        Self { axes }
    }

    /// The axes to drop.
    pub fn axes(&self) -> &[isize] {
        &self.axes
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> SqueezeLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<SqueezeLayer, LayerError> {
        let rule = Squeeze(self.axes[..].into()).checked()?;
        Ok(SqueezeLayer { config: self.clone(), rule })
    }
}

/// Drops the named axes, which must have length 1. It never copies.
///
/// Other axes of length 1 stay, so a batch of one keeps its batch axis. With no axes named,
/// nothing is dropped, where ONNX would drop every axis of length 1.
///
/// # Shapes
///
/// - input: any shape with a 1 on each named axis, and at least one other axis
/// - output: the same, without the named axes
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let pooled = Tensor::<4>::zeros([1, 16, 1, 1], &device);
/// let features: Tensor<2> = SqueezeLayerConfig::new(vec![2, 3]).init().forward(pooled);
/// assert_eq!(features.dims(), [1, 16]);
/// ```
#[derive(Clone, Debug)]
pub struct SqueezeLayer {
    config: SqueezeLayerConfig,
    pub(crate) rule: Squeeze,
}

impl SqueezeLayer {
    /// A view of a float, int or bool tensor without the named axes.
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
    /// It is the output's gradient with the dropped axes back.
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

module!(SqueezeLayerConfig => SqueezeLayer);
