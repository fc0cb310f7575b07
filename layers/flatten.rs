use crate::layer::prelude::*;

/// Merges a range of axes into one, as `torch.nn.Flatten` does.
///
/// The result is a view whenever the input's strides allow one, and otherwise one copy.
/// A tensor of rank 1 has no axis 1, so it is an error unless the start is 0.
///
/// # Shapes
///
/// - input: `[..., start, ..., end, ...]`
/// - output: `[..., start * ... * end, ...]`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let image = Tensor::<3, Int>::from([[[1, 2], [3, 4]]]);
/// let features: Tensor<2, Int> = FlattenLayerConfig::new().init().forward(image);
/// features.into_data().assert_eq(&[[1, 2, 3, 4]].into(), false);
/// ```
#[derive(Clone, Debug)]
pub struct FlattenLayer {
    config: FlattenLayerConfig,
}

/// The settings of a [`FlattenLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FlattenLayerConfig {
    start: isize,
    end: isize,
}

impl FlattenLayerConfig {
    /// Merges every axis but the first.
    pub fn new() -> Self {
        Self::default()
    }

    /// The first axis to merge; 1 by default.
    pub fn with_start(self, start: isize) -> Self {
        Self { start, ..self }
    }

    /// The last axis to merge; -1 by default.
    pub fn with_end(self, end: isize) -> Self {
        Self { end, ..self }
    }
}

impl Default for FlattenLayerConfig {
    fn default() -> Self {
        Self { start: 1, end: -1 }
    }
}

impl FlattenLayer {
    twins!(
        /// Merges the axes of a float, int or bool tensor.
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

impl Rule for FlattenLayerConfig {
    fn settings(&self) -> String {
        format!("axes {} to {}", self.start, self.end)
    }
}

impl OneToOne for FlattenLayerConfig {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let start = resolve_axis(self.start, input.len())?;
        let end = resolve_axis(self.end, input.len())?;
        if start > end {
            return Err(Cause::BackwardRange { start, end });
        }
        let mut output = L::list(&input[..start]);
        output.push(product(&input[start..=end]));
        output.extend(input[end + 1..].iter().cloned());
        Ok(output)
    }
}

twins!(
    /// Merges the axes from `start` to `end`, both included, as [`FlattenLayer`] does.
    #[twin(try_flatten)]
    pub fn flatten<const D: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        start: isize,
        end: isize,
    ) -> Tensor<D2, K> {
        run::transform(&FlattenLayerConfig { start, end }, input)
    }
);

layer!(FlattenLayerConfig => FlattenLayer, OneToOne);
