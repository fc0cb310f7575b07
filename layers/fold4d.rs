use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic, ops::UnfoldOptions};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::{module, saved::Sliding};
use crate::ops::typed;
use crate::plan::{Blocks, Fold4d, Rule};

/// The settings of a [`Fold4dLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"size": [5, 5], "kernel": [3, 3]}"#;
/// let config = Fold4dLayerConfig::new([5, 5], [3, 3]);
/// assert_eq!(Fold4dLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fold4dLayerConfig {
    size: [usize; 2],
    kernel: [usize; 2],
    #[serde(default)]
    options: Sliding,
}

impl Fold4dLayerConfig {
    /// `size` is the output's height and width, and `kernel` a block's.
    pub fn new(size: [usize; 2], kernel: [usize; 2]) -> Self {
        Self { size, kernel, options: Sliding::default() }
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

    /// The output's height and width.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> Fold4dLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<Fold4dLayer, LayerError> {
        let rule = Fold4d {
            size: self.size,
            blocks: Blocks { kernel: self.kernel, options: self.options() },
        }
        .checked()?;
        Ok(Fold4dLayer { config: self.clone(), rule })
    }
}

/// col2im in one pass: the adjoint of [`Unfold4dLayer`](crate::Unfold4dLayer).
///
/// # Shapes
///
/// - input: `[batch, channels * kernel height * kernel width, the kernel's positions]`
/// - output: `[batch, channels, height, width]`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let columns = Tensor::<3>::zeros([8, 18, 9], &device);
/// assert_eq!(Fold4dLayerConfig::new([5, 5], [3, 3]).init().forward(columns).dims(), [8, 2, 5, 5]);
/// ```
#[derive(Clone, Debug)]
pub struct Fold4dLayer {
    config: Fold4dLayerConfig,
    pub(crate) rule: Fold4d,
}

impl Fold4dLayer {
    /// Adds up the blocks of a float or int tensor. Floats are added in f32 or wider.
    ///
    /// # Panics
    /// Where [`Self::try_forward`] returns an error.
    #[track_caller]
    pub fn forward<K: Basic>(&self, input: Tensor<3, K>) -> Tensor<4, K> {
        or_panic(self.try_forward(input))
    }

    /// [`Self::forward`], with an error in place of a panic.
    pub fn try_forward<K: Basic>(&self, input: Tensor<3, K>) -> Result<Tensor<4, K>, LayerError> {
        typed::transform(&self.rule, input)
    }

    /// The input's gradient, for callers who keep no tape.
    /// It is the blocks of the output's gradient.
    ///
    /// # Panics
    /// Where [`Self::try_backward`] returns an error.
    #[track_caller]
    pub fn backward(&self, grad_output: Tensor<4>, input_shape: impl AsRef<[usize]>) -> Tensor<3> {
        or_panic(self.try_backward(grad_output, input_shape))
    }

    /// [`Self::backward`], with an error in place of a panic.
    pub fn try_backward(
        &self,
        grad_output: Tensor<4>,
        input_shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<3>, LayerError> {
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

module!(Fold4dLayerConfig => Fold4dLayer);
