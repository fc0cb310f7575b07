use crate::layer::prelude::*;

/// Reverses axes, as NumPy's `flip` does: a view on the CPU, and one kernel on a GPU.
///
/// # Shapes
///
/// - input: any shape that has the axes
/// - output: the same
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
/// let mirrored = FlipLayerConfig::new(vec![-1]).init().forward(x);
/// mirrored.into_data().assert_eq(&[[3, 2, 1], [6, 5, 4]].into(), false);
/// ```
#[derive(Clone, Debug)]
pub struct FlipLayer {
    config: FlipLayerConfig,
}

/// The settings of a [`FlipLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlipLayerConfig {
    axes: PerAxis<isize>,
}

impl FlipLayerConfig {
    /// `axes` are the axes to reverse. Negative ones count from the end.
    pub fn new(axes: Vec<isize>) -> Self {
        Self { axes: axes.into() }
    }
}

impl FlipLayer {
    twins!(
        /// Reverses the axes of a float, int or bool tensor.
        #[twin(try_forward)]
        pub fn forward<const D: usize, K: Basic>(&self, input: Tensor<D, K>) -> Tensor<D, K> {
            run::transform(&self.config, input)
        }

        /// The input's gradient, without a tape: the output's gradient, reversed.
        #[twin(try_backward)]
        pub fn backward<const D: usize>(
            &self,
            grad_output: Tensor<D>,
            input_shape: impl AsRef<[usize]>,
        ) -> Tensor<D> {
            run::gradient(&self.config, grad_output, input_shape.as_ref())
        }
    );
}

impl Rule for FlipLayerConfig {
    fn settings(&self) -> String {
        format!("axes {:?}", self.axes)
    }

    fn check(&self) -> Result<(), Cause> {
        check_axis_list(&self.axes)
    }
}

impl OneToOne for FlipLayerConfig {
    #[inline(always)]
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        resolve_axes(&self.axes, input.len()).map(|_| L::list(input))
    }

    #[inline(always)]
    fn transform(&self, input: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        let mut spans = Span::wholes(input);
        for &axis in &resolve_axes(&self.axes, input.len())? {
            spans[axis] = Span::new(input[axis].saturating_sub(1), input[axis], -1);
        }
        Ok(ShapeOp::read(Window::of_spans(input, output, &spans)))
    }
}

twins!(
    /// Reverses these axes, as [`FlipLayer`] does.
    #[twin(try_flip)]
    pub fn flip<const D: usize, K: Basic>(input: Tensor<D, K>, axes: &[isize]) -> Tensor<D, K> {
        // The shape rule finds all that `check` would.
        run::transform(&FlipLayerConfig { axes: per_axis(axes.len(), |at| axes[at]) }, input)
    }
);

layer!(FlipLayerConfig => FlipLayer, OneToOne);
