use alloc::{collections::BTreeMap, string::String};

use serde::{Deserialize, Serialize};

use crate::LayerError;
use crate::layer::{layer, one_to_one};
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
    sizes: BTreeMap<String, usize>,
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
        Self { pattern: pattern.into(), sizes: BTreeMap::new() }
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
        self.sizes.insert(name.into(), size);
        self
    }

    fn build(&self) -> Result<RearrangeLayer, LayerError> {
        Ok(RearrangeLayer {
            config: self.clone(),
            rule: Recipe::with_sizes(Dialect::Rearrange, &self.pattern, &self.sizes)?,
        })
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
    pub(crate) config: RearrangeLayerConfig,
    pub(crate) rule: Recipe,
}

layer! {
    RearrangeLayerConfig => RearrangeLayer,
    r#"RearrangeLayerConfig::new("b (h d) -> b h d").with_size("h", 4)"#
}
one_to_one! {
    RearrangeLayer [D, D2] -> D2,
    r#"RearrangeLayerConfig::new("b (h d) -> b h d").with_size("h", 4)"#, 2 "[8, 12]" => 3 "[8, 4, 3]"
}
