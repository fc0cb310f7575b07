use alloc::{string::String, vec::Vec};

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::{module, saved::Sizes};
use crate::ops::typed;
use crate::pattern::{Dialect, Recipe};

/// The settings of a [`RearrangeLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"pattern": "b (h d) -> b h d", "sizes": {"h": 4}}"#;
/// let config = RearrangeLayerConfig::new("b (h d) -> b h d").with_size("h", 4);
/// assert_eq!(RearrangeLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RearrangeLayerConfig {
    pattern: String,
    #[serde(default)]
    sizes: Sizes,
}

impl RearrangeLayerConfig {
    /// A pattern has names, groups in `( )`, at most one `...` a side, and `1` or `()` for an
    /// axis of length 1. Both sides have the same names.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = RearrangeLayerConfig::new("b c ... -> b (...) c").init();
    /// assert_eq!(layer.output_shape([8, 3, 4, 5]), [8, 20, 3]);
    /// ```
    pub fn new(pattern: &str) -> Self {
        Self { pattern: pattern.into(), sizes: Sizes::default() }
    }

    /// Gives an axis' length, which is checked against the input. A group on the left needs
    /// one for all of its axes but one.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = RearrangeLayerConfig::new("(a b) -> b a").with_size("a", 2).init();
    /// assert_eq!(layer.output_shape([6]), [3, 2]);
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
    pub fn init(&self) -> RearrangeLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<RearrangeLayer, LayerError> {
        let rule = Recipe::new(Dialect::Rearrange, &self.pattern, self.sizes())?;
        Ok(RearrangeLayer { config: self.clone(), rule })
    }
}

/// Splits, reorders and merges axes by a pattern, as einops' `rearrange` does.
///
/// The pattern is parsed once, at `init`. The data moves at most once, and not at all where
/// a view exists.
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
/// let patchify = RearrangeLayerConfig::new("b c (h i) (w j) -> b (h w) (i j c)")
///     .with_size("i", 16)
///     .with_size("j", 16)
///     .init();
/// let patches: Tensor<3> = patchify.forward(Tensor::<4>::zeros([1, 3, 64, 64], &device));
/// assert_eq!(patches.dims(), [1, 16, 768]);
/// ```
#[derive(Clone, Debug)]
pub struct RearrangeLayer {
    config: RearrangeLayerConfig,
    pub(crate) rule: Recipe,
}

impl RearrangeLayer {
    /// Takes a float, int or bool tensor from the pattern's left side to its right.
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
    /// It is the output's gradient, taken from the right side to the left.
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

module!(RearrangeLayerConfig => RearrangeLayer);
