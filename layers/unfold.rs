use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::typed;
use crate::plan::{Rule, Unfold};

/// The settings of an [`UnfoldLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axis": -1, "size": 400, "step": 160}"#;
/// let config = UnfoldLayerConfig::new(-1, 400, 160);
/// assert_eq!(UnfoldLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnfoldLayerConfig {
    axis: isize,
    size: usize,
    step: usize,
}

impl UnfoldLayerConfig {
    /// Windows of `size` along `axis`, which start every `step`.
    pub fn new(axis: isize, size: usize, step: usize) -> Self {
        Self { axis, size, step }
    }

    /// The axis that the windows slide along.
    pub fn axis(&self) -> isize {
        self.axis
    }

    /// A window's length.
    pub fn size(&self) -> usize {
        self.size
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
    pub fn init(&self) -> UnfoldLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<UnfoldLayer, LayerError> {
        let rule = Unfold { axis: self.axis, size: self.size, step: self.step }.checked()?;
        Ok(UnfoldLayer { config: self.clone(), rule })
    }
}

/// Sliding windows along one axis, as `torch.Tensor.unfold` gives: a view on the CPU.
///
/// # Shapes
///
/// - input: `[..., len, ...]`, where `len` is at least `size`
/// - output: `[..., (len - size) / step + 1, ..., size]`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let sound = Tensor::<2>::zeros([8, 16000], &device);
/// let frames: Tensor<3> = UnfoldLayerConfig::new(-1, 400, 160).init().forward(sound);
/// assert_eq!(frames.dims(), [8, 98, 400]);
/// ```
#[derive(Clone, Debug)]
pub struct UnfoldLayer {
    config: UnfoldLayerConfig,
    pub(crate) rule: Unfold,
}

impl UnfoldLayer {
    /// The windows of a float, int or bool tensor.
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
    /// It adds the windows' gradients where they overlap.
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

module!(UnfoldLayerConfig => UnfoldLayer);
