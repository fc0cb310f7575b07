use burn::backend::{
    Dispatch, DispatchDevice, DispatchTensor, TensorMetadata, ops::FloatTensorOps,
};
use burn::tensor::TensorData;
use spin::mutex::SpinMutex;

use crate::layer::prelude::*;
use crate::number::Number;

/// `(x - mean) / std` with one mean and one deviation for each channel, in one kernel from ints or
/// floats of any layout to row-major floats. So a permuted batch of u8 images is read only once.
///
/// # Shapes
///
/// - input: `[..., channels, ...]`
/// - output: the same
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let pixels = Tensor::<2, Int>::from([[0, 255], [128, 55]]);
/// let layer = NormalizeLayerConfig::new(vec![128.0, 55.0], vec![64.0, 100.0]).init();
/// layer.forward(pixels).into_data().assert_eq(&[[-2.0, 2.0], [0.0, 0.0]].into(), false);
/// ```
#[derive(Clone, Debug)]
pub struct NormalizeLayer {
    config: NormalizeLayerConfig,
}

/// The settings of a [`NormalizeLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NormalizeLayerConfig {
    mean: Vec<Number>,
    std: Vec<Number>,
    #[serde(default = "channel_axis")]
    axis: isize,
    #[serde(default)]
    dtype: Option<FloatDType>,
    #[serde(skip)]
    uploaded: Uploaded,
}

/// The means and deviations as tensors, kept for the next call. An upload in every call would make a
/// GPU wait, and `capture` cannot record one. They follow from the settings, so any two are equal.
#[derive(Default)]
struct Uploaded(SpinMutex<Vec<[DispatchTensor; 2]>>);

impl Clone for Uploaded {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Uploaded {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Uploaded {}

impl core::fmt::Debug for Uploaded {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("..")
    }
}

fn channel_axis() -> isize {
    1
}

impl NormalizeLayerConfig {
    /// The channels are on axis 1. A single mean, or a single deviation, serves all of them.
    pub fn new(mean: Vec<f64>, std: Vec<f64>) -> Self {
        let [mean, std] = [mean, std].map(|list| list.into_iter().map(Number).collect());
        Self { mean, std, axis: channel_axis(), dtype: None, uploaded: Uploaded::default() }
    }

    /// The channels' axis. A negative one counts from the end.
    pub fn with_axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// The output's dtype. Without it, floats keep theirs and ints get the device's default.
    pub fn with_dtype(self, dtype: impl Into<Option<FloatDType>>) -> Self {
        Self { dtype: dtype.into(), ..self }
    }
}

impl NormalizeLayer {
    twins!(
        /// Normalises a float or int tensor.
        #[twin(try_forward)]
        pub fn forward<const D: usize, K: Basic>(&self, input: Tensor<D, K>) -> Tensor<D> {
            run::compute(&self.config, &mut [run::operand(input)]).map(|[output]| output)
        }

        /// A float input's gradient, without a tape: the output's, divided by the deviation.
        #[twin(try_backward)]
        pub fn backward<const D: usize>(
            &self,
            grad_output: Tensor<D>,
            input: Tensor<D>,
        ) -> Tensor<D> {
            run::gradients(&self.config, [grad_output], [input]).map(|[grad]| grad)
        }
    );
}

fn formula() -> &'static Arc<Formula> {
    static SCALE: spin::Once<Arc<Formula>> = spin::Once::new();
    SCALE.call_once(|| Formula::of(|[x, mean, std]| [(x - mean) / std]))
}

impl Rule for NormalizeLayerConfig {
    fn settings(&self) -> String {
        let [mean, std] = [&self.mean, &self.std]
            .map(|list| list.iter().map(|number| number.0).collect::<Vec<_>>());
        format!("mean {mean:?}, std {std:?}, axis {}", self.axis)
    }

    fn check(&self) -> Result<(), Cause> {
        check_positive("number of means", &[self.mean.len()])?;
        check_positive("number of deviations", &[self.std.len()])?;
        if self.mean.len() > 1 && self.std.len() > 1 {
            check_count("deviations", self.std.len(), self.mean.len())?;
        }
        let is_wrong = |number: &Number| !number.0.is_finite();
        match self.mean.iter().chain(&self.std).any(is_wrong)
            || self.std.iter().any(|number| number.0 == 0.0)
        {
            true => Err(Cause::Setting {
                reason: "each mean and deviation must be finite, and no deviation 0",
            }),
            false => Ok(()),
        }
    }

    fn output_dtype(&self) -> Option<DType> {
        self.dtype.map(Into::into)
    }
}

impl Plan for NormalizeLayerConfig {
    type Op = FusedOp;

    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        let (axis, mut shape) = (resolve_axis(self.axis, inputs[0].len())?, L::list(&inputs[0]));
        if let channels @ 2.. = self.mean.len().max(self.std.len()) {
            shape[axis] = shape[axis].agreed(&channels.into()).ok_or_else(|| {
                let what = if self.mean.len() > 1 { "means" } else { "deviations" };
                let problem = format!("but there are {channels} {what}");
                Cause::AxisLength { axis, len: shape[axis].example(), problem }
            })?;
        }
        Ok(shape)
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<FusedOp, Cause> {
        FusedOp::new(formula(), self.output_shape(inputs)?, self.arity())
    }

    fn formula_dtype(
        &self,
        inputs: &[DType],
        default: impl FnOnce() -> DType,
    ) -> Result<Option<DType>, Cause> {
        let input_dtype = inputs[0].is_float().then_some(inputs[0]);
        check_addable(inputs[0])
            .map(|()| Some(self.output_dtype().or(input_dtype).unwrap_or_else(default)))
    }

    fn constants(
        &self,
        rank: usize,
        device: impl FnOnce() -> DispatchDevice,
        dtype: DType,
    ) -> Result<Vec<DispatchTensor>, Cause> {
        let (axis, device) = (resolve_axis(self.axis, rank)?, &device());
        let lists = [&self.mean, &self.std];
        let shapes = lists.map(|list| per_axis(rank, |at| if at == axis { list.len() } else { 1 }));
        let fits = |tables: &&[DispatchTensor; 2]| {
            let is_same = |table: &DispatchTensor, shape: &Dims| {
                *table.shape() == **shape && table.dtype() == dtype && table.device() == *device
            };
            is_same(&tables[0], &shapes[0]) && is_same(&tables[1], &shapes[1])
        };
        if let Some(tables) = self.uploaded.0.lock().iter().find(fits) {
            return Ok(tables.to_vec());
        }
        let tables: [DispatchTensor; 2] = core::array::from_fn(|at| {
            let values: Vec<f64> = lists[at].iter().map(|number| number.0).collect();
            let data = TensorData::new(values, &shapes[at][..]).convert_dtype(dtype);
            Dispatch::float_from_data(data, device)
        });
        self.uploaded.0.lock().push(tables.clone());
        Ok(tables.to_vec())
    }
}

/// The function's rule, where the mean and the deviation are tensors.
struct ByTensors;

impl LayerName for ByTensors {
    fn name(&self) -> &'static str {
        "normalize"
    }
}

impl Rule for ByTensors {
    fn settings(&self) -> String {
        String::new()
    }
}

impl Plan for ByTensors {
    type Op = FusedOp;
    const ARITY: Arity = Arity::to_one(3);

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<FusedOp, Cause> {
        FusedOp::new(formula(), broadcast_shape(inputs)?, self.arity())
    }

    fn formula_dtype(
        &self,
        inputs: &[DType],
        _: impl FnOnce() -> DType,
    ) -> Result<Option<DType>, Cause> {
        match inputs[1] == inputs[2] {
            true => check_addable(inputs[0]).map(|()| Some(inputs[1])),
            false => Err(Cause::unsupported(inputs[2], "`std` must have the dtype of `mean`")),
        }
    }
}

twins!(
    /// `(input - mean) / std` in one kernel, from ints or floats of any layout. The three
    /// broadcast. The output is row-major, in the dtype of `mean` and `std`.
    #[twin(try_normalize)]
    pub fn normalize<const D: usize, K: Basic>(
        input: Tensor<D, K>,
        mean: Tensor<D>,
        std: Tensor<D>,
    ) -> Tensor<D> {
        let inputs = &mut [run::operand(input), run::operand(mean), run::operand(std)];
        run::compute(&ByTensors, inputs).map(|[output]| output)
    }
);

layer!(NormalizeLayerConfig => NormalizeLayer, OneToOne);
