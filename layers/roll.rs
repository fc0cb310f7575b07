use crate::layer::prelude::*;
use crate::limits::MAX_PADDED_AXES;

/// Shifts elements along axes in one kernel, as NumPy's `roll` does: what leaves at one end comes
/// back at the other. A shift may exceed its axis, and the shifts of a repeated axis add up.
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
/// let rolled = RollLayerConfig::new(vec![1], vec![-1]).init().forward(x);
/// rolled.into_data().assert_eq(&[[3, 1, 2], [6, 4, 5]].into(), false);
/// ```
#[derive(Clone, Debug)]
pub struct RollLayer {
    config: RollLayerConfig,
}

/// The settings of a [`RollLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RollLayerConfig {
    shifts: PerAxis<isize>,
    axes: PerAxis<isize>,
}

impl RollLayerConfig {
    /// One shift for each axis, towards its end; a list of one goes with every entry of the other.
    pub fn new(shifts: Vec<isize>, axes: Vec<isize>) -> Self {
        Self { shifts: shifts.into(), axes: axes.into() }
    }
}

impl RollLayer {
    twins!(
        /// Rolls a float, int or bool tensor.
        #[twin(try_forward)]
        pub fn forward<const D: usize, K: Basic>(&self, input: Tensor<D, K>) -> Tensor<D, K> {
            run::transform(&self.config, input)
        }

        /// The input's gradient, without a tape: the output's gradient, rolled back.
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

impl Rule for RollLayerConfig {
    fn settings(&self) -> String {
        format!("shifts {:?}, axes {:?}", self.shifts, self.axes)
    }

    fn check(&self) -> Result<(), Cause> {
        let (found, expected) = (self.shifts.len(), self.axes.len());
        // As in NumPy, a list of one goes with every entry of the other.
        if found != expected && (found.min(expected) != 1) {
            return Err(Cause::Count { what: "shifts", found, expected });
        }
        Ok(())
    }
}

impl OneToOne for RollLayerConfig {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        self.axes.iter().try_for_each(|&axis| resolve_axis(axis, input.len()).map(drop))?;
        Ok(L::list(input))
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        let mut starts = PerAxis::from_elem(0, input.len());
        let pairs = self.shifts.iter().cycle().zip(self.axes.iter().cycle());
        for (shift, &axis) in pairs.take(self.shifts.len().max(self.axes.len())) {
            let axis = resolve_axis(axis, input.len())?;
            let len = input[axis].max(1) as isize;
            starts[axis] = (starts[axis] - shift % len).rem_euclid(len);
        }
        let rolled = starts.iter().filter(|&&start| start != 0).count();
        check_limit("the number of rolled axes", rolled, MAX_PADDED_AXES)?;
        Ok(ShapeOp::read(Window::shifted(input, output, starts, Border::Wrap)))
    }
}

twins!(
    /// NumPy's `roll`, as [`RollLayer`] describes.
    #[twin(try_roll)]
    pub fn roll<const D: usize, K: Basic>(
        input: Tensor<D, K>,
        shifts: &[isize],
        axes: &[isize],
    ) -> Tensor<D, K> {
        run::transform(
            &RollLayerConfig { shifts: shifts.into(), axes: axes.into() }.checked()?,
            input,
        )
    }
);

layer!(RollLayerConfig => RollLayer, OneToOne);
