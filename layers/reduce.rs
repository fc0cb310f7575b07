use crate::layer::prelude::*;
use crate::pattern::{Dialect, Recipe, Sizes};

/// Rearranges and reduces by a pattern in one kernel, as einops' `reduce` does.
///
/// The maximum or minimum of nothing is an error, and ties share the gradient equally.
///
/// # Shapes
///
/// - input: as the pattern's left side says
/// - output: as its right side says
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<1, Int>::from([1, 5, 4, 2]);
/// let pooled: Tensor<1, Int> = ReduceLayerConfig::new("(w 2) -> w", ReduceOp::Max).init().forward(x);
/// pooled.into_data().assert_eq(&[5, 4].into(), false);
/// ```
#[doc(alias("sum", "mean", "amax", "amin"))]
#[derive(Clone, Debug)]
pub struct ReduceLayer {
    config: ReduceLayerConfig,
    rule: Recipe<'static>,
}

/// The settings of a [`ReduceLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReduceLayerConfig {
    pattern: String,
    op: ReduceOp,
    #[serde(default)]
    sizes: Sizes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dtype: Option<FloatDType>,
}

impl ReduceLayerConfig {
    /// A pattern is as for [`RearrangeLayer`](crate::RearrangeLayer), and its left side may also
    /// have axes that the right lacks, as names or as numbers.
    pub fn new(pattern: &str, op: ReduceOp) -> Self {
        Self { pattern: pattern.into(), op, sizes: Sizes::default(), dtype: None }
    }

    /// Gives an axis' length. A group on the left needs one for all of its axes but one.
    pub fn with_size(self, name: &str, size: usize) -> Self {
        Self { sizes: self.sizes.with(name, size), ..self }
    }

    /// Names the output's dtype, for a float input. An f32 sum of f16 terms cannot overflow.
    pub fn with_dtype(self, dtype: impl Into<Option<FloatDType>>) -> Self {
        Self { dtype: dtype.into(), ..self }
    }

    fn parsed(&self) -> Result<Recipe<'static>, LayerError> {
        let recipe = Recipe::new(Dialect::Reduce(self.op), &self.pattern, self.sizes.iter())?;
        Ok(recipe.with_dtype(self.dtype))
    }
}

impl ReduceLayer {
    twins!(
        /// Combines the axes that the pattern's right side lacks.
        #[twin(try_forward)]
        pub fn forward<const D: usize, const D2: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
        ) -> Tensor<D2, K> {
            run::transform(&self.rule, input)
        }

        /// The input's gradient, without a tape: that of a sum or a mean, repeated. A maximum or a
        /// minimum needs [`Self::backward_with_input`].
        #[twin(try_backward)]
        pub fn backward<const D: usize, const D2: usize>(
            &self,
            grad_output: Tensor<D2>,
            input_shape: impl AsRef<[usize]>,
        ) -> Tensor<D> {
            run::gradient(&self.rule, grad_output, input_shape.as_ref())
        }

        /// [`Self::backward`] for any operation, given the input itself. The gradient has its dtype.
        #[twin(try_backward_with_input)]
        pub fn backward_with_input<const D: usize, const D2: usize>(
            &self,
            grad_output: Tensor<D2>,
            input: Tensor<D>,
        ) -> Tensor<D> {
            run::gradient_given(&self.rule, grad_output, input)
        }
    );
}

twins!(
    /// einops' `reduce`, as [`ReduceLayer`] describes. That and [`reduce!`](crate::reduce!) parse their pattern only once.
    #[doc(alias("sum", "mean", "amax", "amin"))]
    #[twin(try_reduce)]
    pub fn reduce<const D: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        pattern: &str,
        op: ReduceOp,
        sizes: &[(&str, usize)],
    ) -> Tensor<D2, K> {
        run::transform(&Recipe::new(Dialect::Reduce(op), pattern, sizes.iter().copied())?, input)
    }

    /// [`reduce()`] of floats, with the output in `dtype`.
    #[twin(try_reduce_as)]
    pub fn reduce_as<const D: usize, const D2: usize>(
        input: Tensor<D>,
        pattern: &str,
        op: ReduceOp,
        sizes: &[(&str, usize)],
        dtype: FloatDType,
    ) -> Tensor<D2> {
        let recipe = Recipe::new(Dialect::Reduce(op), pattern, sizes.iter().copied())?;
        run::transform(&recipe.with_dtype(Some(dtype)), input)
    }
);

layer!(ReduceLayerConfig => ReduceLayer, OneToOne, parsed: Recipe<'static>);
