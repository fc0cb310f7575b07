use crate::layer::prelude::*;

/// Reorders the axes, as NumPy's `transpose` does.
///
/// The result is a view; [`ops::contiguous`](crate::ops::contiguous) moves its data.
///
/// # Shapes
///
/// - input: any shape with one axis for each entry of `axes`
/// - output: `[input[axes[0]], input[axes[1]], ...]`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
/// let columns = PermuteLayerConfig::new(vec![1, 0]).init().forward(x);
/// columns.into_data().assert_eq(&[[1, 4], [2, 5], [3, 6]].into(), false);
/// ```
#[doc(alias("transpose", "movedim"))]
#[derive(Clone, Debug)]
pub struct PermuteLayer {
    config: PermuteLayerConfig,
}

/// The settings of a [`PermuteLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PermuteLayerConfig {
    axes: PerAxis<isize>,
}

impl PermuteLayerConfig {
    /// Axis `i` of the output is axis `axes[i]` of the input. Negative ones count from the end.
    pub fn new(axes: Vec<isize>) -> Self {
        Self { axes: axes.into() }
    }
}

impl PermuteLayer {
    twins!(
        /// A view of a float, int or bool tensor with its axes reordered.
        #[twin(try_forward)]
        pub fn forward<const D: usize, K: Basic>(&self, input: Tensor<D, K>) -> Tensor<D, K> {
            run::transform(&self.config, input)
        }

        /// The input's gradient, without a tape: the output's, with the axes back in their order.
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

impl Rule for PermuteLayerConfig {
    fn settings(&self) -> String {
        format!("axes {:?}", self.axes)
    }

    fn check(&self) -> Result<(), Cause> {
        check_axis_list(&self.axes)?;
        resolve_axes(&self.axes, self.axes.len()).map(drop)
    }
}

impl OneToOne for PermuteLayerConfig {
    #[inline(always)]
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        check_count("axes", self.axes.len(), input.len())?;
        let mut output = L::list(input);
        for (len, &axis) in output.iter_mut().zip(&resolve_axes(&self.axes, input.len())?) {
            *len = input[axis].clone();
        }
        Ok(output)
    }

    #[inline(always)]
    fn transform(&self, input: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        let order = self.axes.iter().map(|&axis| {
            if axis < 0 { input.len().wrapping_add_signed(axis) } else { axis as usize }
        });
        // In decoding, most permutes move only axes of length 1. `ShapeOp::read` would see that too,
        // but building its window is much of a tiny call's time.
        if order.clone().filter(|&axis| input[axis] != 1).is_sorted() {
            return Ok(ShapeOp::Reshape { from: usize::list(input), to: output });
        }
        let sub_axes = order.map(|axis| SubAxis { len: input[axis], axis, step: 1 });
        Ok(ShapeOp::read(Window::new(input, output, per_axis(input.len(), |_| 0), sub_axes, None)))
    }
}

twins!(
    /// A view whose axis `i` is the input's axis `axes[i]`, as [`PermuteLayer`] gives.
    #[doc(alias("transpose", "movedim"))]
    #[twin(try_permute)]
    pub fn permute<const D: usize, K: Basic>(input: Tensor<D, K>, axes: &[isize]) -> Tensor<D, K> {
        // The shape rule finds all that `check` would.
        run::transform(&PermuteLayerConfig { axes: per_axis(axes.len(), |at| axes[at]) }, input)
    }
);

layer!(PermuteLayerConfig => PermuteLayer, OneToOne);
