use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::typed;
use crate::plan::Flatten;

/// The settings of a [`FlattenLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"start": 2}"#;
/// let config = FlattenLayerConfig::new().with_start(2);
/// assert_eq!(FlattenLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FlattenLayerConfig {
    start: isize,
    end: isize,
}

impl FlattenLayerConfig {
    /// Merges every axis but the first.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert_eq!(FlattenLayerConfig::new().init().output_shape([8, 3, 4]), [8, 12]);
    /// ```
    pub fn new() -> Self {
        Self { start: 1, end: -1 }
    }

    /// The first axis to merge; 1 by default.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert_eq!(FlattenLayerConfig::new().with_start(0).init().output_shape([8, 3]), [24]);
    /// ```
    pub fn with_start(self, start: isize) -> Self {
        Self { start, ..self }
    }

    /// The last axis to merge; -1 by default.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = FlattenLayerConfig::new().with_end(2).init();
    /// assert_eq!(layer.output_shape([8, 3, 4, 5]), [8, 12, 5]);
    /// ```
    pub fn with_end(self, end: isize) -> Self {
        Self { end, ..self }
    }

    /// The first axis to merge.
    pub fn start(&self) -> isize {
        self.start
    }

    /// The last axis to merge.
    pub fn end(&self) -> isize {
        self.end
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> FlattenLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<FlattenLayer, LayerError> {
        let rule = Flatten { start: self.start, end: self.end };
        Ok(FlattenLayer { config: self.clone(), rule })
    }
}

/// Merges a range of axes into one, as `torch.nn.Flatten` does.
///
/// The result is a view whenever the input's strides allow one, and otherwise one copy.
/// A tensor of rank 1 has no axis 1, so it is an error unless the start is 0.
///
/// # Shapes
///
/// - input: `[..., start, ..., end, ...]`
/// - output: `[..., start * ... * end, ...]`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let maps = Tensor::<4>::zeros([8, 16, 4, 4], &device);
/// let features: Tensor<2> = FlattenLayerConfig::new().init().forward(maps);
/// assert_eq!(features.dims(), [8, 256]);
/// ```
#[derive(Clone, Debug)]
pub struct FlattenLayer {
    config: FlattenLayerConfig,
    pub(crate) rule: Flatten,
}

impl FlattenLayer {
    /// Merges the axes of a float, int or bool tensor.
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

impl Default for FlattenLayerConfig {
    fn default() -> Self {
        Self::new()
    }
}

module!(FlattenLayerConfig => FlattenLayer);
