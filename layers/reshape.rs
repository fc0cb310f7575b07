use crate::layer::prelude::*;

/// Changes the shape and keeps the order of the elements, as ONNX's Reshape does.
///
/// The result is a view whenever the input's strides allow one, and otherwise one copy.
///
/// # Shapes
///
/// - input: any shape
/// - output: the configured shape, with as many elements
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
/// let pairs: Tensor<2, Int> = ReshapeLayerConfig::new(vec![-1, 2]).init().forward(x);
/// pairs.into_data().assert_eq(&[[1, 2], [3, 4], [5, 6]].into(), false);
/// ```
#[doc(alias("view"))]
#[derive(Clone, Debug)]
pub struct ReshapeLayer {
    config: ReshapeLayerConfig,
}

/// The settings of a [`ReshapeLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReshapeLayerConfig {
    shape: PerAxis<isize>,
    #[serde(default)]
    allow_zero: bool,
}

impl ReshapeLayerConfig {
    /// One `-1` in `shape` is inferred, and a `0` keeps the input's length on that axis.
    pub fn new(shape: Vec<isize>) -> Self {
        Self { shape: shape.into(), allow_zero: false }
    }

    /// Makes a `0` in the shape a real length of 0, as ONNX's `allowzero` does.
    pub fn with_allow_zero(self, allow_zero: bool) -> Self {
        Self { allow_zero, ..self }
    }
}

impl ReshapeLayer {
    twins!(
        /// Gives a float, int or bool tensor the target shape.
        #[twin(try_forward)]
        pub fn forward<const D: usize, const D2: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
        ) -> Tensor<D2, K> {
            run::transform(&self.config, input)
        }

        /// The input's gradient, without a tape: the output's gradient in the input's shape.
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

impl Rule for ReshapeLayerConfig {
    fn settings(&self) -> String {
        let zeros = if self.allow_zero { ", zero allowed" } else { "" };
        format!("shape {:?}{zeros}", self.shape)
    }

    fn check(&self) -> Result<(), Cause> {
        check_rank(self.shape.len())?;
        check_inferred(self.shape.iter())?;
        if self.allow_zero && self.shape.contains(&-1) && self.shape.contains(&0) {
            return Err(Cause::InvalidTarget { reason: "-1 cannot be inferred beside a real 0" });
        }
        Ok(())
    }
}

impl OneToOne for ReshapeLayerConfig {
    #[inline]
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let keeps = |axis: usize| !self.allow_zero && self.shape.get(axis) == Some(&0);
        let mut output = PerAxis::new();
        let mut given = 1usize;
        for (axis, &len) in self.shape.iter().enumerate() {
            if keeps(axis) {
                output.push(input[resolve_axis(axis as isize, input.len())?].clone());
            } else {
                // The -1 stands as 1 until it is inferred.
                output.push(len.unsigned_abs().into());
                given = given.saturating_mul(len.unsigned_abs());
            }
        }
        // Kept axes cancel out, so `[0, -1]` also works on an empty batch.
        if let Some(inferred) = self.shape.iter().position(|&len| len == -1) {
            let free =
                product((0..input.len()).filter(|&axis| !keeps(axis)).map(|axis| &input[axis]));
            output[inferred] = free.exactly_over(&given.into()).unwrap_or_else(|| free.over(given));
        }
        let elements = product(input);
        if product(&output).agreed(&elements).is_none() {
            checked_size(&L::examples(&output))?;
            return Err(Cause::ElementCount { elements: elements.example() });
        }
        Ok(output)
    }
}

twins!(
    /// Changes the shape, as [`ReshapeLayer`] does. One `-1` is inferred, and a `0` keeps a length.
    #[doc(alias("view"))]
    #[twin(try_reshape)]
    pub fn reshape<const D: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        shape: &[isize],
    ) -> Tensor<D2, K> {
        let config = ReshapeLayerConfig { shape: PerAxis::from_slice(shape), allow_zero: false };
        run::transform(&config.checked()?, input)
    }

    /// [`reshape()`] to lengths that are all given, as `dims()` gives them. A 0 is a length of 0.
    #[twin(try_reshape_to)]
    pub fn reshape_to<const D: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        shape: [usize; D2],
    ) -> Tensor<D2, K> {
        let config =
            ReshapeLayerConfig { shape: PerAxis::from_slice(&shape.map(signed)), allow_zero: true };
        run::transform(&config.checked()?, input)
    }
);

layer!(ReshapeLayerConfig => ReshapeLayer, OneToOne);
