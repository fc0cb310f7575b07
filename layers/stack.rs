use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::typed;
use crate::plan::Stack;

/// The settings of a [`StackLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axis": 1}"#;
/// assert_eq!(StackLayerConfig::load_binary(saved).unwrap(), StackLayerConfig::new(1));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StackLayerConfig {
    axis: isize,
}

impl StackLayerConfig {
    /// `axis` is the new axis' position in the output. A negative one counts from its end.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert_eq!(StackLayerConfig::new(-1).init().output_shape([[8], [8], [8]]), [8, 3]);
    /// ```
    pub fn new(axis: isize) -> Self {
        Self { axis }
    }

    /// The new axis' position.
    pub fn axis(&self) -> isize {
        self.axis
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> StackLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<StackLayer, LayerError> {
        let rule = Stack(self.axis);
        Ok(StackLayer { config: self.clone(), rule })
    }
}

/// Joins tensors along a new axis in one pass, as NumPy's `stack` does.
///
/// # Shapes
///
/// - inputs: `n` tensors of one shape
/// - output: that shape, with `n` inserted at the axis
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let steps = (0..20).map(|_| Tensor::<2>::zeros([8, 64], &device));
/// let sequence: Tensor<3> = StackLayerConfig::new(1).init().forward(steps);
/// assert_eq!(sequence.dims(), [8, 20, 64]);
/// ```
#[derive(Clone, Debug)]
pub struct StackLayer {
    config: StackLayerConfig,
    pub(crate) rule: Stack,
}

impl StackLayer {
    /// Joins float, int or bool tensors along the new axis, in one pass.
    ///
    /// # Panics
    /// Where [`Self::try_forward`] returns an error.
    #[track_caller]
    pub fn forward<const D: usize, const D2: usize, K: Basic>(
        &self,
        inputs: impl IntoIterator<Item = Tensor<D, K>>,
    ) -> Tensor<D2, K> {
        or_panic(self.try_forward(inputs))
    }

    /// [`Self::forward`], with an error in place of a panic.
    pub fn try_forward<const D: usize, const D2: usize, K: Basic>(
        &self,
        inputs: impl IntoIterator<Item = Tensor<D, K>>,
    ) -> Result<Tensor<D2, K>, LayerError> {
        typed::join(&self.rule, inputs, None)
    }

    /// The inputs' gradients, for callers who keep no tape.
    /// Each is a view of one index of the output's gradient.
    ///
    /// # Panics
    /// Where [`Self::try_backward`] returns an error.
    #[track_caller]
    pub fn backward<const D: usize, const D2: usize>(
        &self,
        grad_output: Tensor<D2>,
        input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
    ) -> Vec<Tensor<D>> {
        or_panic(self.try_backward(grad_output, input_shapes))
    }

    /// [`Self::backward`], with an error in place of a panic.
    pub fn try_backward<const D: usize, const D2: usize>(
        &self,
        grad_output: Tensor<D2>,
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
}

module!(StackLayerConfig => StackLayer);
