use crate::layer::prelude::*;

/// Drops the named axes, which must have length 1. It never copies.
///
/// Other axes of length 1 stay, so a batch of one keeps its batch axis. With no axes named,
/// nothing is dropped, where ONNX would drop every axis of length 1.
///
/// # Shapes
///
/// - input: any shape with a 1 on each named axis, and at least one other axis
/// - output: the same, without the named axes
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<3, Int>::from([[[1], [2]]]);
/// let row: Tensor<2, Int> = SqueezeLayerConfig::new(vec![-1]).init().forward(x);
/// row.into_data().assert_eq(&[[1, 2]].into(), false);
/// ```
#[derive(Clone, Debug)]
pub struct SqueezeLayer {
    config: SqueezeLayerConfig,
}

/// The settings of a [`SqueezeLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SqueezeLayerConfig {
    axes: PerAxis<isize>,
}

impl SqueezeLayerConfig {
    /// `axes` are the axes to drop. Negative ones count from the end.
    pub fn new(axes: Vec<isize>) -> Self {
        Self { axes: axes.into() }
    }
}

impl SqueezeLayer {
    twins!(
        /// A view of a float, int or bool tensor without the named axes.
        #[twin(try_forward)]
        pub fn forward<const D: usize, const D2: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
        ) -> Tensor<D2, K> {
            run::transform(&self.config, input)
        }

        /// The input's gradient, without a tape: the output's gradient with the dropped axes back.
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

impl Rule for SqueezeLayerConfig {
    fn settings(&self) -> String {
        format!("axes {:?}", self.axes)
    }

    fn check(&self) -> Result<(), Cause> {
        check_axis_list(&self.axes)
    }
}

impl OneToOne for SqueezeLayerConfig {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let dropped = resolve_axes(&self.axes, input.len())?;
        if let Some(&axis) = dropped.iter().find(|&&axis| input[axis].agreed(&1.into()).is_none()) {
            return Err(Cause::NotUnit { axis, len: input[axis].example() });
        }
        let kept = (0..input.len()).filter(|axis| !dropped.contains(axis));
        Ok(kept.map(|axis| input[axis].clone()).collect())
    }
}

twins!(
    /// Drops these axes, which must have length 1, as [`SqueezeLayer`] does.
    #[twin(try_squeeze)]
    pub fn squeeze<const D: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        axes: &[isize],
    ) -> Tensor<D2, K> {
        run::transform(&SqueezeLayerConfig { axes: PerAxis::from_slice(axes) }.checked()?, input)
    }
);

layer!(SqueezeLayerConfig => SqueezeLayer, OneToOne);
