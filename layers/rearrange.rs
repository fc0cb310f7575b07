use crate::layer::prelude::*;
use crate::pattern::{Dialect, Recipe, Sizes};

/// Splits, reorders and merges axes by a pattern, as einops' `rearrange` does.
///
/// The pattern is parsed once, at `init`. The data moves at most once, and not at all unless
/// axes are merged.
///
/// # Shapes
///
/// - input: as the pattern's left side says
/// - output: as its right side says
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let image = Tensor::<2, Int>::from([[1, 2, 3, 4], [5, 6, 7, 8]]);
/// let patchify = RearrangeLayerConfig::new("i (w j) -> w (i j)").with_size("j", 2).init();
/// let patches: Tensor<2, Int> = patchify.forward(image);
/// patches.into_data().assert_eq(&[[1, 2, 5, 6], [3, 4, 7, 8]].into(), false);
/// ```
#[doc(alias("pixel_shuffle", "pixel_unshuffle"))]
#[derive(Clone, Debug)]
pub struct RearrangeLayer {
    config: RearrangeLayerConfig,
    rule: Recipe<'static>,
}

/// The settings of a [`RearrangeLayer`].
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
    pub fn new(pattern: &str) -> Self {
        Self { pattern: pattern.into(), sizes: Sizes::default() }
    }

    /// Gives an axis' length, which is checked against the input. A group on the left needs
    /// one for all of its axes but one.
    pub fn with_size(self, name: &str, size: usize) -> Self {
        Self { sizes: self.sizes.with(name, size), ..self }
    }

    fn parsed(&self) -> Result<Recipe<'static>, LayerError> {
        Recipe::new(Dialect::Rearrange, &self.pattern, self.sizes.iter())
    }
}

impl RearrangeLayer {
    twins!(
        /// Takes a float, int or bool tensor from the pattern's left side to its right.
        #[twin(try_forward)]
        pub fn forward<const D: usize, const D2: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
        ) -> Tensor<D2, K> {
            run::transform(&self.rule, input)
        }

        /// The input's gradient, without a tape: the output's, taken from the right side to the left.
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
    /// einops' `rearrange`. A [`RearrangeLayer`] and [`rearrange!`](crate::rearrange!) parse their pattern only once.
    #[doc(alias("pixel_shuffle", "pixel_unshuffle"))]
    #[twin(try_rearrange)]
    pub fn rearrange<const D: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        pattern: &str,
        sizes: &[(&str, usize)],
    ) -> Tensor<D2, K> {
        run::transform(&Recipe::new(Dialect::Rearrange, pattern, sizes.iter().copied())?, input)
    }
);

layer!(RearrangeLayerConfig => RearrangeLayer, OneToOne, parsed: Recipe<'static>);
