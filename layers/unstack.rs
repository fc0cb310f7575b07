use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::typed;
use crate::plan::Unstack;

/// The settings of an [`UnstackLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axis": 1}"#;
/// assert_eq!(UnstackLayerConfig::load_binary(saved).unwrap(), UnstackLayerConfig::new(1));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnstackLayerConfig {
    axis: isize,
}

impl UnstackLayerConfig {
    /// `axis` is the axis to step through. A negative one counts from the end.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert_eq!(UnstackLayerConfig::new(-1).init().output_shapes([8, 3]), [[8]; 3]);
    /// ```
    pub fn new(axis: isize) -> Self {
        Self { axis }
    }

    /// The axis to step through.
    pub fn axis(&self) -> isize {
        self.axis
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> UnstackLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<UnstackLayer, LayerError> {
        let rule = Unstack(self.axis);
        Ok(UnstackLayer { config: self.clone(), rule })
    }
}

/// Gives one tensor for each index of an axis, as NumPy's `unstack` does.
///
/// The gradient takes one pass however many steps there are.
///
/// # Shapes
///
/// - input: `[..., n, ...]`, of rank 2 or more
/// - outputs: `n` tensors without that axis
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let sequence = Tensor::<3>::zeros([8, 20, 64], &device);
/// let steps: Vec<Tensor<2>> = UnstackLayerConfig::new(1).init().forward(sequence);
/// assert_eq!((steps.len(), steps[0].dims()), (20, [8, 64]));
/// ```
#[derive(Clone, Debug)]
pub struct UnstackLayer {
    config: UnstackLayerConfig,
    pub(crate) rule: Unstack,
}

impl UnstackLayer {
    /// A piece for each index of the axis, which is a view or a copy as for a split.
    ///
    /// # Panics
    /// Where [`Self::try_forward`] returns an error.
    #[track_caller]
    pub fn forward<const D: usize, const D2: usize, K: Basic>(
        &self,
        input: Tensor<D, K>,
    ) -> Vec<Tensor<D2, K>> {
        or_panic(self.try_forward(input))
    }

    /// [`Self::forward`], with an error in place of a panic.
    pub fn try_forward<const D: usize, const D2: usize, K: Basic>(
        &self,
        input: Tensor<D, K>,
    ) -> Result<Vec<Tensor<D2, K>>, LayerError> {
        typed::split(&self.rule, input)
    }

    /// The pieces as an array, whose length is inferred and checked.
    ///
    /// # Panics
    /// Where [`Self::try_forward_array`] returns an error.
    #[track_caller]
    pub fn forward_array<const D: usize, const D2: usize, const N: usize, K: Basic>(
        &self,
        input: Tensor<D, K>,
    ) -> [Tensor<D2, K>; N] {
        or_panic(self.try_forward_array(input))
    }

    /// [`Self::forward_array`], with an error in place of a panic.
    pub fn try_forward_array<const D: usize, const D2: usize, const N: usize, K: Basic>(
        &self,
        input: Tensor<D, K>,
    ) -> Result<[Tensor<D2, K>; N], LayerError> {
        typed::split_array(&self.rule, input)
    }

    /// The input's gradient, for callers who keep no tape.
    /// It stacks the pieces' gradients in one pass. They are tensors, or options with
    /// `None` for an unused piece.
    ///
    /// # Panics
    /// Where [`Self::try_backward`] returns an error.
    #[track_caller]
    pub fn backward<const D: usize, const D2: usize>(
        &self,
        grad_outputs: impl IntoIterator<Item = impl Into<Option<Tensor<D2>>>>,
        input_shape: impl AsRef<[usize]>,
    ) -> Tensor<D> {
        or_panic(self.try_backward(grad_outputs, input_shape))
    }

    /// [`Self::backward`], with an error in place of a panic.
    pub fn try_backward<const D: usize, const D2: usize>(
        &self,
        grad_outputs: impl IntoIterator<Item = impl Into<Option<Tensor<D2>>>>,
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

module!(UnstackLayerConfig => UnstackLayer);
