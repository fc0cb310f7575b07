use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic, ops::UnfoldOptions};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::{module, saved::Sliding};
use crate::ops::typed;
use crate::plan::{Blocks, Rule, Unfold4d};

/// The settings of an [`Unfold4dLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"kernel": [3, 3], "options": {"stride": [1, 1]}}"#;
/// let config = Unfold4dLayerConfig::new([3, 3]);
/// assert_eq!(Unfold4dLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unfold4dLayerConfig {
    kernel: [usize; 2],
    #[serde(default)]
    options: Sliding,
}

impl Unfold4dLayerConfig {
    /// `kernel` is a block's height and width.
    pub fn new(kernel: [usize; 2]) -> Self {
        Self { kernel, options: Sliding::default() }
    }

    /// The stride, padding and dilation; 1, 0 and 1 by default.
    pub fn with_options(self, options: UnfoldOptions) -> Self {
        Self { options: options.into(), ..self }
    }

    /// The kernel's height and width.
    pub fn kernel(&self) -> [usize; 2] {
        self.kernel
    }

    /// The stride, padding and dilation.
    pub fn options(&self) -> UnfoldOptions {
        self.options.into()
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> Unfold4dLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<Unfold4dLayer, LayerError> {
        let rule = Unfold4d(Blocks { kernel: self.kernel, options: self.options() }).checked()?;
        Ok(Unfold4dLayer { config: self.clone(), rule })
    }
}

/// im2col in one pass: each block that a kernel covers becomes a column.
///
/// # Shapes
///
/// - input: `[batch, channels, height, width]`
/// - output: `[batch, channels * kernel height * kernel width, the kernel's positions]`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let images = Tensor::<4>::zeros([8, 2, 5, 5], &device);
/// assert_eq!(Unfold4dLayerConfig::new([3, 3]).init().forward(images).dims(), [8, 18, 9]);
/// ```
#[derive(Clone, Debug)]
pub struct Unfold4dLayer {
    config: Unfold4dLayerConfig,
    pub(crate) rule: Unfold4d,
}

impl Unfold4dLayer {
    /// The blocks of a float, int or bool image, with zeros for its padding.
    ///
    /// # Panics
    /// Where [`Self::try_forward`] returns an error.
    #[track_caller]
    pub fn forward<K: Basic>(&self, input: Tensor<4, K>) -> Tensor<3, K> {
        or_panic(self.try_forward(input))
    }

    /// [`Self::forward`], with an error in place of a panic.
    pub fn try_forward<K: Basic>(&self, input: Tensor<4, K>) -> Result<Tensor<3, K>, LayerError> {
        typed::transform(&self.rule, input)
    }

    /// The input's gradient, for callers who keep no tape.
    /// It adds the blocks' gradients where they overlap.
    ///
    /// # Panics
    /// Where [`Self::try_backward`] returns an error.
    #[track_caller]
    pub fn backward(&self, grad_output: Tensor<3>, input_shape: impl AsRef<[usize]>) -> Tensor<4> {
        or_panic(self.try_backward(grad_output, input_shape))
    }

    /// [`Self::backward`], with an error in place of a panic.
    pub fn try_backward(
        &self,
        grad_output: Tensor<3>,
        input_shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<4>, LayerError> {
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

module!(Unfold4dLayerConfig => Unfold4dLayer);
