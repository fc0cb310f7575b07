use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::typed;
use crate::plan::{Fold, Rule};

/// The settings of a [`FoldLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axis": -1, "step": 160}"#;
/// let config = FoldLayerConfig::new(-1, 160);
/// assert_eq!(FoldLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FoldLayerConfig {
    axis: isize,
    step: usize,
}

impl FoldLayerConfig {
    /// `axis` counts in the output, and the windows start every `step` along it.
    pub fn new(axis: isize, step: usize) -> Self {
        Self { axis, step }
    }

    /// The output's axis that the windows lie along.
    pub fn axis(&self) -> isize {
        self.axis
    }

    /// The distance from one window's start to the next.
    pub fn step(&self) -> usize {
        self.step
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> FoldLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<FoldLayer, LayerError> {
        let rule = Fold { axis: self.axis, step: self.step }.checked()?;
        Ok(FoldLayer { config: self.clone(), rule })
    }
}

/// Overlap-add in one pass: the adjoint of [`UnfoldLayer`](crate::UnfoldLayer).
///
/// # Shapes
///
/// - input: `[..., windows, ..., size]`
/// - output: `[..., (windows - 1) * step + size, ...]`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let frames = Tensor::<3>::zeros([8, 98, 400], &device);
/// let sound: Tensor<2> = FoldLayerConfig::new(-1, 160).init().forward(frames);
/// assert_eq!(sound.dims(), [8, 15920]);
/// ```
#[derive(Clone, Debug)]
pub struct FoldLayer {
    config: FoldLayerConfig,
    pub(crate) rule: Fold,
}

impl FoldLayer {
    /// Adds up the windows of a float or int tensor. Floats are added in f32 or wider.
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
    /// It is the windows of the output's gradient.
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

module!(FoldLayerConfig => FoldLayer);
