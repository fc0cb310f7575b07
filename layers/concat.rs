use alloc::vec::Vec;
use core::fmt;

use burn::tensor::{DType, FloatDType, Tensor};
use serde::{Deserialize, Serialize};

use crate::LayerError;
use crate::layer::{layer, many_to_one, twins};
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

    fn build(&self) -> Result<ConcatLayer, LayerError> {
        Ok(ConcatLayer { config: self.clone(), rule: Concat(self.axis) })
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
    pub(crate) config: ConcatLayerConfig,
    pub(crate) rule: Concat,
}

impl ConcatLayer {
    pub(crate) fn dtype(&self) -> Option<DType> {
        self.config.dtype.map(Into::into)
    }

    twins! {
        "let layer = ConcatLayerConfig::new(0).with_dtype(Some(FloatDType::F16)).init();\n\
         let grad_output = Tensor::<1>::ones([5], (&device, DType::F16));\n";

        /// [`Self::backward`] for inputs that were converted: each gradient gets its input's dtype.
        #[example(
            "let grads = layer",
            "(grad_output, [[2], [3]], &[DType::F32, DType::F16])",
            "assert_eq!(grads[0].dtype(), DType::F32);"
        )]
        fn backward_as | try_backward_as [const D: usize] (
            &self,
            grad_output: Tensor<D>,
            input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
            input_dtypes: &[DType]
        ) -> Vec<Tensor<D>> {
            typed::join_gradient(&self.rule, grad_output, input_shapes, Some(input_dtypes))
        }
    }
}

impl fmt::Display for ConcatLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.rule.label())?;
        self.dtype().map_or(Ok(()), |dtype| write!(f, " to {}", dtype.name()))
    }
}

layer!(ConcatLayerConfig => ConcatLayer, "ConcatLayerConfig::new(1)");
many_to_one! {
    ConcatLayer [D] -> D,
    "ConcatLayerConfig::new(1)", 2 "[8, 5]" => 2 "[8, 10]"
}
