use crate::layer::prelude::*;
use crate::pattern::{Dialect, Recipe, Sizes};

/// Rearranges and repeats by a pattern, as einops' `repeat` does.
///
/// It is one copy, as Burn reads a broadcast slowly on the CPU. Above 1 GiB, a new axis that stands
/// alone is a view.
/// The gradient sums over the repeats.
///
/// # Shapes
///
/// - input: as the pattern's left side says
/// - output: as its right side says
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<1, Int>::from([1, 2]);
/// let upsampled: Tensor<1, Int> = RepeatLayerConfig::new("w -> (w 3)").init().forward(x);
/// upsampled.into_data().assert_eq(&[1, 1, 1, 2, 2, 2].into(), false);
/// ```
#[doc(alias("tile", "expand", "broadcast_to", "repeat_interleave"))]
#[derive(Clone, Debug)]
pub struct RepeatLayer {
    config: RepeatLayerConfig,
    rule: Recipe<'static>,
}

/// The settings of a [`RepeatLayer`].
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
    pub fn new(pattern: &str) -> Self {
        Self { pattern: pattern.into(), sizes: Sizes::default() }
    }

    /// Gives an axis' length. Every new name needs one.
    pub fn with_size(self, name: &str, size: usize) -> Self {
        Self { sizes: self.sizes.with(name, size), ..self }
    }

    fn parsed(&self) -> Result<Recipe<'static>, LayerError> {
        Recipe::new(Dialect::Repeat, &self.pattern, self.sizes.iter())
    }
}

impl RepeatLayer {
    twins!(
        /// Repeats a float, int or bool tensor along the pattern's new axes.
        #[twin(try_forward)]
        pub fn forward<const D: usize, const D2: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
        ) -> Tensor<D2, K> {
            run::transform(&self.rule, input)
        }

        /// The input's gradient, without a tape: the output's, summed over the new axes in f32 or wider.
        #[twin(try_backward)]
        pub fn backward<const D: usize, const D2: usize>(
            &self,
            grad_output: Tensor<D2>,
            input_shape: impl AsRef<[usize]>,
        ) -> Tensor<D> {
            run::gradient(&self.rule, grad_output, input_shape.as_ref())
        }
    );
}

twins!(
    /// einops' `repeat`. A [`RepeatLayer`] and [`repeat!`](crate::repeat!) parse their pattern only once.
    #[doc(alias("tile", "expand", "broadcast_to", "repeat_interleave"))]
    #[twin(try_repeat)]
    pub fn repeat<const D: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        pattern: &str,
        sizes: &[(&str, usize)],
    ) -> Tensor<D2, K> {
        run::transform(&Recipe::new(Dialect::Repeat, pattern, sizes.iter().copied())?, input)
    }
);

layer!(RepeatLayerConfig => RepeatLayer, OneToOne, parsed: Recipe<'static>);
