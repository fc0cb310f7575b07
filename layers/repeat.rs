use alloc::{collections::BTreeMap, string::String};

use serde::{Deserialize, Serialize};

use crate::LayerError;
use crate::layer::{layer, one_to_one};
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
    sizes: BTreeMap<String, usize>,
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
        Self { pattern: pattern.into(), sizes: BTreeMap::new() }
    }

    /// Gives an axis' length. Every new name needs one.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let tile = RepeatLayerConfig::new("a -> (n a)").with_size("n", 3).init();
    /// assert_eq!(tile.output_shape([2]), [6]);
    /// ```
    pub fn with_size(mut self, name: &str, size: usize) -> Self {
        self.sizes.insert(name.into(), size);
        self
    }

    fn build(&self) -> Result<RepeatLayer, LayerError> {
        Ok(RepeatLayer {
            config: self.clone(),
            rule: Recipe::with_sizes(Dialect::Repeat, &self.pattern, &self.sizes)?,
        })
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
    pub(crate) config: RepeatLayerConfig,
    pub(crate) rule: Recipe,
}

layer!(RepeatLayerConfig => RepeatLayer, r#"RepeatLayerConfig::new("b d -> b n d").with_size("n", 4)"#);
one_to_one! {
    RepeatLayer [D, D2] -> D2,
    r#"RepeatLayerConfig::new("b d -> b n d").with_size("n", 4)"#, 2 "[8, 3]" => 3 "[8, 4, 3]"
}
