use super::unfold::frames;
use crate::layer::prelude::*;

/// Overlap-add in one kernel: the adjoint of [`UnfoldLayer`](crate::UnfoldLayer).
///
/// # Shapes
///
/// - input: `[..., windows, ..., size]`
/// - output: `[..., (windows - 1) * step + size, ...]`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
/// let sound: Tensor<1, Int> = FoldLayerConfig::new(0, 2).init().forward(x);
/// sound.into_data().assert_eq(&[1, 2, 3 + 4, 5, 6].into(), false);
/// ```
#[doc(alias("overlap_add"))]
#[derive(Clone, Debug)]
pub struct FoldLayer {
    config: FoldLayerConfig,
}

/// The settings of a [`FoldLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FoldLayerConfig {
    axis: isize,
    step: usize,
}

impl FoldLayerConfig {
    /// `axis` counts in the output, and the windows start every `step` along it.
    pub fn new(axis: isize, step: usize) -> Self {
        Self { axis, step }
    }
}

impl FoldLayer {
    twins!(
        /// Adds up the windows of a float or int tensor. Floats are added in f32 or wider.
        #[twin(try_forward)]
        pub fn forward<const D: usize, const D2: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
        ) -> Tensor<D2, K> {
            run::transform(&self.config, input)
        }

        /// The input's gradient, without a tape: the windows of the output's gradient.
        #[twin(try_backward)]
        pub fn backward<const D: usize, const D2: usize>(
            &self,
            grad_output: Tensor<D2>,
            input_shape: impl AsRef<[usize]>,
        ) -> Tensor<D> {
            run::gradient(&self.config, grad_output, input_shape.as_ref())
        }
    );
}

impl Rule for FoldLayerConfig {
    fn settings(&self) -> String {
        format!("axis {}, step {}", self.axis, self.step)
    }

    fn check(&self) -> Result<(), Cause> {
        if self.step == 0 { Err(Cause::ZeroStep { axis: self.axis as i64 }) } else { Ok(()) }
    }

    fn check_dtype(&self, dtype: DType) -> Result<(), Cause> {
        check_addable(dtype)
    }
}

impl OneToOne for FoldLayerConfig {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        check_rank(input.len() - 1)?;
        let (size, mut output) = (&input[input.len() - 1], L::list(&input[..input.len() - 1]));
        let axis = resolve_axis(self.axis, output.len())?;
        let steps = output[axis].checked_minus(&1.into()).ok_or_else(|| Cause::AxisLength {
            axis,
            len: 0,
            problem: "but there must be a window to fold".into(),
        })?;
        output[axis] = steps.times(&self.step.into()).plus(size);
        Ok(output)
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        let axis = resolve_axis(self.axis, output.len())?;
        Ok(ShapeOp::write(frames(&output, input.into(), axis, self.step), ReduceOp::Sum))
    }
}

twins!(
    /// Overlap-add, as [`FoldLayer`] does. The last axis is the window, and `axis` counts in the output.
    #[doc(alias("overlap_add"))]
    #[twin(try_fold)]
    pub fn fold<const D: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
        step: usize,
    ) -> Tensor<D2, K> {
        run::transform(&FoldLayerConfig { axis, step }.checked()?, input)
    }
);

layer!(FoldLayerConfig => FoldLayer, OneToOne);
