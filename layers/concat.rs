use alloc::vec::Vec;

use burn::tensor::{DType, FloatDType, Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::typed;
use crate::plan::{Concat, Rule};

/// The settings of a [`ConcatLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axis": 1}"#;
/// assert_eq!(ConcatLayerConfig::load_binary(saved).unwrap(), ConcatLayerConfig::new(1));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConcatLayerConfig {
    axis: isize,
    #[serde(default)]
    dtype: Option<FloatDType>,
}

impl ConcatLayerConfig {
    /// `axis` is the axis to join along. A negative one counts from the end.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert_eq!(ConcatLayerConfig::new(-1).init().output_shape([[8, 2], [8, 3]]), [8, 5]);
    /// ```
    pub fn new(axis: isize) -> Self {
        Self { axis, dtype: None }
    }

    /// Names the output's dtype. Float inputs of any dtypes are then converted during the
    /// copy, rounded as `Tensor::cast` rounds, and each gets its gradient in its own dtype.
    /// In JSON it is `"dtype": "F16"`.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// # use burn::{prelude::*, tensor::*};
    /// let single = Tensor::<1>::ones([3], &Device::default());
    /// let half = single.clone().cast(FloatDType::F16);
    /// let layer = ConcatLayerConfig::new(0).with_dtype(Some(FloatDType::F16)).init();
    /// assert_eq!(layer.forward([single, half]).dtype(), DType::F16);
    /// ```
    pub fn with_dtype(self, dtype: Option<FloatDType>) -> Self {
        Self { dtype, ..self }
    }

    /// The axis to join along.
    pub fn axis(&self) -> isize {
        self.axis
    }

    /// The output's dtype, if one is named.
    pub fn dtype(&self) -> Option<FloatDType> {
        self.dtype
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> ConcatLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<ConcatLayer, LayerError> {
        let rule = Concat(self.axis);
        Ok(ConcatLayer { config: self.clone(), rule })
    }
}

/// Joins tensors along an axis, as NumPy's `concatenate` does: one allocation, and each byte
/// written once, straight from strided inputs.
///
/// # Shapes
///
/// - inputs: `[..., len, ...]`, equal on every other axis
/// - output: `[..., the sum of the lengths, ...]`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let skip = Tensor::<4>::zeros([8, 32, 28, 28], &device);
/// let upsampled = Tensor::<4>::zeros([8, 64, 28, 28], &device);
/// let joined = ConcatLayerConfig::new(1).init().forward([skip, upsampled]);
/// assert_eq!(joined.dims(), [8, 96, 28, 28]);
/// ```
#[derive(Clone, Debug)]
pub struct ConcatLayer {
    config: ConcatLayerConfig,
    pub(crate) rule: Concat,
}

impl ConcatLayer {
    /// Joins float, int or bool tensors along the axis, in one pass.
    ///
    /// # Panics
    /// Where [`Self::try_forward`] returns an error.
    #[track_caller]
    pub fn forward<const D: usize, K: Basic>(
        &self,
        inputs: impl IntoIterator<Item = Tensor<D, K>>,
    ) -> Tensor<D, K> {
        or_panic(self.try_forward(inputs))
    }

    /// [`Self::forward`], with an error in place of a panic.
    pub fn try_forward<const D: usize, K: Basic>(
        &self,
        inputs: impl IntoIterator<Item = Tensor<D, K>>,
    ) -> Result<Tensor<D, K>, LayerError> {
        typed::join(&self.rule, inputs, self.config.dtype.map(Into::into))
    }

    /// The inputs' gradients, for callers who keep no tape.
    /// Each is a view of its input's range of the output's gradient.
    ///
    /// # Panics
    /// Where [`Self::try_backward`] returns an error.
    #[track_caller]
    pub fn backward<const D: usize>(
        &self,
        grad_output: Tensor<D>,
        input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
    ) -> Vec<Tensor<D>> {
        or_panic(self.try_backward(grad_output, input_shapes))
    }

    /// [`Self::backward`], with an error in place of a panic.
    pub fn try_backward<const D: usize>(
        &self,
        grad_output: Tensor<D>,
        input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
    ) -> Result<Vec<Tensor<D>>, LayerError> {
        typed::join_gradient(&self.rule, grad_output, input_shapes, None)
    }

    /// The output's shape, without any data.
    ///
    /// # Panics
    /// Where [`Self::try_output_shape`] returns an error.
    #[track_caller]
    pub fn output_shape(
        &self,
        input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
    ) -> Vec<usize> {
        or_panic(self.try_output_shape(input_shapes))
    }

    /// [`Self::output_shape`], with an error in place of a panic.
    pub fn try_output_shape(
        &self,
        input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
    ) -> Result<Vec<usize>, LayerError> {
        typed::output_shape(&self.rule, input_shapes)
    }

    /// [`Self::backward`] for inputs that were converted: each gradient gets its input's dtype.
    ///
    /// # Panics
    /// Where [`Self::try_backward_as`] returns an error.
    #[track_caller]
    pub fn backward_as<const D: usize>(
        &self,
        grad_output: Tensor<D>,
        input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
        input_dtypes: &[DType],
    ) -> Vec<Tensor<D>> {
        or_panic(self.try_backward_as(grad_output, input_shapes, input_dtypes))
    }

    /// [`Self::backward_as`], with an error in place of a panic.
    pub fn try_backward_as<const D: usize>(
        &self,
        grad_output: Tensor<D>,
        input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
        input_dtypes: &[DType],
    ) -> Result<Vec<Tensor<D>>, LayerError> {
        typed::join_gradient(&self.rule, grad_output, input_shapes, Some(input_dtypes))
    }
}

module!(ConcatLayerConfig => ConcatLayer, |layer| match layer.config.dtype {
    Some(dtype) => layer.rule.label() + " to " + DType::from(dtype).name(),
    None => layer.rule.label(),
});
