use alloc::{string::String, vec::Vec};

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::{module, saved::Sizes};
use crate::ops::typed;
use crate::pattern::{Dialect, Recipe};
use crate::plan::ReduceOp;

/// The settings of a [`ReduceLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"pattern": "b (h i) -> b h", "op": "mean", "sizes": {"i": 2}}"#;
/// let config = ReduceLayerConfig::new("b (h i) -> b h", ReduceOp::Mean).with_size("i", 2);
/// assert_eq!(ReduceLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReduceLayerConfig {
    pattern: String,
    op: Op,
    #[serde(default)]
    sizes: Sizes,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Op {
    Sum,
    Mean,
    Max,
    Min,
}

impl ReduceLayerConfig {
    /// A pattern is as for [`RearrangeLayer`](crate::RearrangeLayer), and its left side may also
    /// have axes that the right lacks, as names or as numbers.
    pub fn new(pattern: &str, op: ReduceOp) -> Self {
        let op = match op {
            ReduceOp::Sum => Op::Sum,
            ReduceOp::Mean => Op::Mean,
            ReduceOp::Max => Op::Max,
            ReduceOp::Min => Op::Min,
        };
        Self { pattern: pattern.into(), op, sizes: Sizes::default() }
    }

    /// Gives an axis' length. A group on the left needs one for all of its axes but one.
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

    /// How the elements are combined.
    pub fn op(&self) -> ReduceOp {
        match self.op {
            Op::Sum => ReduceOp::Sum,
            Op::Mean => ReduceOp::Mean,
            Op::Max => ReduceOp::Max,
            Op::Min => ReduceOp::Min,
        }
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> ReduceLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<ReduceLayer, LayerError> {
        let rule = Recipe::new(Dialect::Reduce(self.op()), &self.pattern, self.sizes())?;
        Ok(ReduceLayer { config: self.clone(), rule })
    }
}

/// Rearranges and reduces by a pattern in one pass, as einops' `reduce` does.
///
/// The maximum or minimum of nothing is an error, and ties share the gradient equally.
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
/// let pool = ReduceLayerConfig::new("b c (h 2) (w 2) -> b c h w", ReduceOp::Mean).init();
/// let halved: Tensor<4> = pool.forward(Tensor::<4>::zeros([8, 3, 6, 6], &device));
/// assert_eq!(halved.dims(), [8, 3, 3, 3]);
/// ```
#[derive(Clone, Debug)]
pub struct ReduceLayer {
    config: ReduceLayerConfig,
    pub(crate) rule: Recipe,
}

impl ReduceLayer {
    /// Combines the axes that the pattern's right side lacks.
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
    /// It repeats the gradient of a sum or a mean. A maximum or a minimum needs
    /// [`Self::backward_with_input`].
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

    /// [`Self::backward`] for any operation, given the input itself.
    ///
    /// # Panics
    /// Where [`Self::try_backward_with_input`] returns an error.
    #[track_caller]
    pub fn backward_with_input<const D: usize, const D2: usize>(
        &self,
        grad_output: Tensor<D2>,
        input: Tensor<D>,
    ) -> Tensor<D> {
        or_panic(self.try_backward_with_input(grad_output, input))
    }

    /// [`Self::backward_with_input`], with an error in place of a panic.
    pub fn try_backward_with_input<const D: usize, const D2: usize>(
        &self,
        grad_output: Tensor<D2>,
        input: Tensor<D>,
    ) -> Result<Tensor<D>, LayerError> {
        typed::gradient(&self.rule, grad_output, &[&input.dims()], Some(input.into_dispatch()))
    }
}

module!(ReduceLayerConfig => ReduceLayer);
