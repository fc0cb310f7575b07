use crate::layer::prelude::*;

/// Picks rows by index in one kernel, as NumPy's `take` and ONNX's Gather do.
///
/// Negative indices count from the end, and one out of range is an error. A GPU must be waited for
/// to report it. So for floats there, [`Self::forward`] gives a row of NaNs instead, and the
/// gradient's first row is NaNs too; the `try_` calls wait.
///
/// # Shapes
///
/// - input: `[..., len, ...]`, and indices of any shape
/// - output: `[..., the axes of the indices, ...]`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
/// let columns: Tensor<2, Int> = TakeLayerConfig::new(1).init().forward(x, Tensor::<1, Int>::from([-1, 0]));
/// columns.into_data().assert_eq(&[[3, 1], [6, 4]].into(), false);
/// ```
#[doc(alias("index_select", "embedding"))]
#[derive(Clone, Debug)]
pub struct TakeLayer {
    config: TakeLayerConfig,
}

/// The settings of a [`TakeLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TakeLayerConfig {
    axis: isize,
}

impl TakeLayerConfig {
    /// `axis` is the axis that the indices count along. A negative one counts from the end.
    pub fn new(axis: isize) -> Self {
        Self { axis }
    }

    fn shape<L: Len>(&self, table: &[L], indices: &[L]) -> Result<(PerAxis<L>, usize), Cause> {
        let axis = resolve_axis(self.axis, table.len())?;
        let mut rows = L::list(&table[..axis]);
        indices.iter().chain(&table[axis + 1..]).for_each(|len| rows.push(len.clone()));
        Lookup::check_axis(table, axis, &rows).map(|()| (rows, axis))
    }
}

impl TakeLayer {
    twins!(
        /// The rows of a float, int or bool tensor that the indices name.
        #[twin(try_forward, on_bad_index)]
        pub fn forward<const D: usize, const DI: usize, const D2: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
            indices: Tensor<DI, Int>,
        ) -> Tensor<D2, K> {
            run::take(&self.config, input, indices, on_bad_index)
        }

        /// The input's gradient, without a tape: each row gets the sum over its picks, added in
        /// f32 or wider.
        #[twin(try_backward, on_bad_index)]
        pub fn backward<const D: usize, const DI: usize, const D2: usize>(
            &self,
            grad_output: Tensor<D2>,
            input_shape: impl AsRef<[usize]>,
            indices: Tensor<DI, Int>,
        ) -> Tensor<D> {
            run::take_gradient(
                &self.config,
                grad_output,
                input_shape.as_ref(),
                indices,
                on_bad_index,
            )
        }
    );
}

impl Rule for TakeLayerConfig {
    fn settings(&self) -> String {
        format!("axis {}", self.axis)
    }
}

impl Plan for TakeLayerConfig {
    type Op = ShapeOp;
    const ARITY: Arity = Arity::to_one(2);

    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        Ok(self.shape(&inputs[0], &inputs[1])?.0)
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<ShapeOp, Cause> {
        let (rows, axis) = self.shape(&inputs[0], &inputs[1])?;
        checked_size(&rows)?;
        Ok(ShapeOp::Take(Lookup { table: inputs[0][..].into(), axis, rows, along: None }))
    }
}

twins!(
    /// NumPy's `take`: the indices' axes replace `axis`, as [`TakeLayer`] describes.
    #[doc(alias("index_select", "embedding"))]
    #[twin(try_take, on_bad_index)]
    pub fn take<const D: usize, const DI: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
        indices: Tensor<DI, Int>,
    ) -> Tensor<D2, K> {
        run::take(&TakeLayerConfig { axis }, input, indices, on_bad_index)
    }
);

layer!(TakeLayerConfig => TakeLayer, TwoToOne);
