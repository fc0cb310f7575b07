use alloc::{string::String, vec::Vec};

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::{module, saved::Sizes};
use crate::ops::typed;
use crate::pattern::{Dialect, Recipe};

/// The settings of a [`RepeatLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"pattern": "b d -> b n d", "sizes": {"n": 4}}"#;
/// let config = RepeatLayerConfig::new("b d -> b n d").with_size("n", 4);
/// assert_eq!(RepeatLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RepeatLayerConfig {
    pattern: String,
    #[serde(default)]
    sizes: Sizes,
}

impl RepeatLayerConfig {
    /// A pattern is as for [`RearrangeLayer`](crate::RearrangeLayer), and its right side may
    /// also have new axes, as names or as numbers.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let upsample = RepeatLayerConfig::new("h w -> (h 2) (w 2)").init();
    /// assert_eq!(upsample.output_shape([3, 4]), [6, 8]);
    /// ```
    pub fn new(pattern: &str) -> Self {
        Self { pattern: pattern.into(), sizes: Sizes::default() }
    }

    /// Gives an axis' length. Every new name needs one.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let tile = RepeatLayerConfig::new("a -> (n a)").with_size("n", 3).init();
    /// assert_eq!(tile.output_shape([2]), [6]);
    /// ```
    pub fn with_size(mut self, name: &str, size: usize) -> Self {
        self.sizes.0.insert(name.into(), size);
        self
    }

    /// The pattern.
    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    /// The lengths that are given, in the order of their names.
    pub fn sizes(&self) -> impl Iterator<Item = (&str, usize)> {
        self.sizes.iter()
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> RepeatLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<RepeatLayer, LayerError> {
        let rule = Recipe::new(Dialect::Repeat, &self.pattern, self.sizes())?;
        Ok(RepeatLayer { config: self.clone(), rule })
    }
}

/// Rearranges and repeats by a pattern, as einops' `repeat` does.
///
/// A new axis that stands alone is a broadcast view, and one inside a group takes one copy.
/// The gradient sums over the repeats.
///
/// # Shapes
///
/// - input: as the pattern's left side says
/// - output: as its right side says
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let share = RepeatLayerConfig::new("b h t d -> b (h group) t d").with_size("group", 4).init();
/// let keys: Tensor<4> = share.forward(Tensor::<4>::zeros([1, 2, 10, 64], &device));
/// assert_eq!(keys.dims(), [1, 8, 10, 64]);
/// ```
#[derive(Clone, Debug)]
pub struct RepeatLayer {
    config: RepeatLayerConfig,
    pub(crate) rule: Recipe,
}

impl RepeatLayer {
    /// Repeats a float, int or bool tensor along the pattern's new axes.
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
    /// It sums the output's gradient over the new axes, in f32 or wider.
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

module!(RepeatLayerConfig => RepeatLayer);
