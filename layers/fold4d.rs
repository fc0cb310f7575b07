use super::unfold4d::{Sliding, Unfold4dLayerConfig};
use crate::layer::prelude::*;
use burn::tensor::ops::UnfoldOptions;

/// col2im in one kernel: the adjoint of [`Unfold4dLayer`](crate::Unfold4dLayer).
///
/// # Shapes
///
/// - input: `[batch, channels * kernel height * kernel width, the kernel's positions]`
/// - output: `[batch, channels, height, width]`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let columns = Tensor::<3, Int>::from([[[1, 2], [10, 20]]]);
/// let image = Fold4dLayerConfig::new([1, 3], [1, 2]).init().forward(columns);
/// image.into_data().assert_eq(&[[[[1, 12, 20]]]].into(), false);
/// ```
#[doc(alias("col2im"))]
#[derive(Clone, Debug)]
pub struct Fold4dLayer {
    config: Fold4dLayerConfig,
}

/// The settings of a [`Fold4dLayer`].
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
    pub fn with_options(self, UnfoldOptions { stride, padding, dilation }: UnfoldOptions) -> Self {
        Self { options: Sliding { stride, padding, dilation }, ..self }
    }

    fn adjoint(&self) -> Unfold4dLayerConfig {
        Unfold4dLayerConfig { kernel: self.kernel, options: self.options }
    }
}

impl Fold4dLayer {
    twins!(
        /// Adds up the blocks of a float or int tensor. Floats are added in f32 or wider.
        #[twin(try_forward)]
        pub fn forward<K: Basic>(&self, input: Tensor<3, K>) -> Tensor<4, K> {
            run::transform(&self.config, input)
        }

        /// The input's gradient, without a tape: the blocks of the output's gradient.
        #[twin(try_backward)]
        pub fn backward(
            &self,
            grad_output: Tensor<4>,
            input_shape: impl AsRef<[usize]>,
        ) -> Tensor<3> {
            run::gradient(&self.config, grad_output, input_shape.as_ref())
        }
    );
}

impl Rule for Fold4dLayerConfig {
    fn settings(&self) -> String {
        format!("size {:?}, {}", self.size, self.adjoint().settings())
    }

    fn check(&self) -> Result<(), Cause> {
        self.adjoint().check()?;
        checked_size(&self.size)?;
        self.adjoint().grid(&self.size).map(drop)
    }

    fn check_dtype(&self, dtype: DType) -> Result<(), Cause> {
        check_addable(dtype)
    }
}

impl OneToOne for Fold4dLayerConfig {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        check_count("the input's axes", input.len(), 3)?;
        let fault =
            |axis: usize, problem| Cause::AxisLength { axis, len: input[axis].example(), problem };
        let (area, blocks) = (product(&self.kernel), product(&self.adjoint().grid(&self.size)?));
        let channels = input[1]
            .exactly_over(&area.into())
            .ok_or_else(|| fault(1, format!("which the kernel's {area} elements do not divide")))?;
        input[2].agreed(&blocks.into()).ok_or_else(|| {
            fault(2, format!("but the kernel has {blocks} positions in the output"))
        })?;
        Ok(L::list(&[input[0].clone(), channels, self.size[0].into(), self.size[1].into()]))
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        Ok(ShapeOp::write(self.adjoint().window(&output, input.into())?, ReduceOp::Sum))
    }
}

twins!(
    /// col2im, with the arguments and the result of Burn's function of this name.
    #[doc(alias("col2im"))]
    #[twin(try_fold4d)]
    pub fn fold4d<K: Basic>(
        input: Tensor<3, K>,
        size: [usize; 2],
        kernel: [usize; 2],
        options: UnfoldOptions,
    ) -> Tensor<4, K> {
        run::transform(
            &Fold4dLayerConfig::new(size, kernel).with_options(options).checked()?,
            input,
        )
    }
);

layer!(Fold4dLayerConfig => Fold4dLayer, OneToOne);
