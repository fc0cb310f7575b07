use crate::formula::{Step, Steps, record};
use crate::layer::prelude::*;
use crate::run::{Argument, FormulaInputs};

/// A formula of `N` inputs and `M` outputs, which runs as one kernel, and so does its gradient. [`Term`]
/// lists what a formula can say: functions, comparisons, sums over the last axis, and dropout.
///
/// On the CPU that kernel is vectorised and threaded, and reads split pieces, views and broadcasts
/// where they lie. The tape keeps only the inputs. On other devices it is Burn's own operations.
/// Arithmetic is in f32, or in f64 if a tensor is, and each output is rounded once.
///
/// It is a `Module` and a graph node, and as a `Config` it saves and loads as JSON.
///
/// # Shapes
///
/// - inputs: any that broadcast
/// - outputs: the shape that they broadcast to
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let butterfly = Elementwise::new(|[a, b]| [a + b, (a - b).relu() * 0.5]);
/// let [sum, excess] = butterfly.forward(Tensor::<1>::from([5.0, 1.0, 2.0, 3.0]).chunked(0));
/// sum.into_data().assert_eq(&[7.0, 4.0].into(), false);
/// excess.into_data().assert_eq(&[1.5, 0.0].into(), false);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Computation", try_from = "Computation")]
pub struct Elementwise<const N: usize, const M: usize>(Computation);

/// An [`Elementwise`] of any counts, as a graph holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Saved", try_from = "Saved")]
pub(crate) struct Computation {
    formula: Arc<Formula>,
    dtype: Option<FloatDType>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    inputs: usize,
    steps: Vec<Step>,
    outputs: Vec<usize>,
    #[serde(default)]
    dtype: Option<FloatDType>,
}

impl<const N: usize, const M: usize> Elementwise<N, M> {
    twins!(
        /// Runs the closure once, on [`Term`]s, and keeps the formula that it computes.
        #[twin(try_new)]
        pub fn new(formula: impl FnOnce([Term; N]) -> [Term; M]) -> Self {
            let steps =
                record(formula).map_err(|cause| LayerError::new(NAME.into(), cause, None))?;
            Ok(Self(Computation { formula: Formula::new(steps), dtype: None }))
        }

        /// The outputs, each dense and row-major. Burn allows one backward pass through them all,
        /// so add their losses first.
        #[twin(try_forward)]
        pub fn forward<const D: usize>(&self, inputs: [Tensor<D>; N]) -> [Tensor<D>; M] {
            run::compute(&self.0, &mut inputs.map(run::operand))
        }

        /// [`Self::forward`] for a tuple of mixed inputs. The first is a float tensor, and gives the outputs
        /// their rank, and their dtype unless [`Self::with_dtype`] does. The others are float, int or bool
        /// tensors of that rank or less, which broadcast as in NumPy, or plain numbers.
        ///
        /// ```
        /// # use burn::prelude::*;
        /// # use burn_shape_layers::prelude::*;
        /// let masked = Elementwise::new(|[x, is_padding, scale]| [is_padding.select(0.0, x * scale)]);
        /// let is_padding = Tensor::<1, Bool>::from([false, true]);
        /// let [y] = masked.apply((Tensor::<2>::from([[1.0, 2.0], [3.0, 4.0]]), is_padding, 10.0));
        /// y.into_data().assert_eq(&[[10.0, 0.0], [30.0, 0.0]].into(), false);
        /// ```
        #[twin(try_apply)]
        pub fn apply<const D: usize>(&self, inputs: impl FormulaInputs<D, N>) -> [Tensor<D>; M] {
            let (mut tensors, mut numbers) = (PerTensor::new(), Vec::new());
            for (position, argument) in inputs.into_arguments().into_iter().enumerate() {
                match argument {
                    Argument::Tensor(tensor) => tensors.push(Some(tensor)),
                    Argument::Number(number) => numbers.push((position, Generated::Number(number))),
                }
            }
            run::compute(&Mixed { computation: &self.0, numbers }, &mut tensors)
        }

        /// The outputs, written straight into their concat along `axis`.
        #[twin(try_forward_concat)]
        pub fn forward_concat<const D: usize>(
            &self,
            inputs: [Tensor<D>; N],
            axis: isize,
        ) -> Tensor<D> {
            run::compute(&Joined(&self.0, axis), &mut inputs.map(run::operand)).map(|[all]| all)
        }

        /// The inputs' gradients, without a tape, each in its input's shape and dtype.
        #[twin(try_backward)]
        pub fn backward<const D: usize>(
            &self,
            grad_outputs: [Tensor<D>; M],
            inputs: [Tensor<D>; N],
        ) -> [Tensor<D>; N] {
            run::gradients(&self.0, grad_outputs, inputs)
        }

        /// The shape of each output, without any data.
        #[twin(try_output_shape)]
        pub fn output_shape(
            &self,
            input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
        ) -> Vec<usize> {
            run::output_shape(&self.0, input_shapes)
        }
    );

    /// Names the outputs' dtype. The inputs may then be floats of any dtypes.
    pub fn with_dtype(self, dtype: impl Into<Option<FloatDType>>) -> Self {
        Self(Computation { dtype: dtype.into(), ..self.0 })
    }
}

const NAME: &str = "Elementwise";

impl LayerName for Computation {
    fn name(&self) -> &'static str {
        NAME
    }
}

impl Rule for Computation {
    fn settings(&self) -> String {
        let ((inputs, outputs), steps) = (self.arity().counts(), self.formula.steps().list.len());
        format!("inputs {inputs}, steps {steps}, outputs {outputs}")
    }

    fn output_dtype(&self) -> Option<DType> {
        self.dtype.map(Into::into)
    }
}

impl Plan for Computation {
    type Op = FusedOp;

    fn arity(&self) -> Arity {
        let steps: &Steps = self.formula.steps();
        Arity::Exactly { inputs: steps.inputs, outputs: steps.outputs.len() }
    }

    #[inline(always)]
    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<FusedOp, Cause> {
        FusedOp::new(&self.formula, broadcast_shape(inputs)?, self.arity())
    }

    /// Only a graph can give it ints and bools. The first input then names the dtype, as in `apply`.
    #[inline]
    fn formula_dtype(
        &self,
        inputs: &[DType],
        _: impl FnOnce() -> DType,
    ) -> Result<Option<DType>, Cause> {
        let is_mixed: bool = inputs.iter().any(|dtype| !dtype.is_float());
        check_float(inputs[0]).map(|()| self.output_dtype().or(is_mixed.then_some(inputs[0])))
    }
}

/// A computation whose inputs are tensors of any ranks and dtypes, and numbers.
struct Mixed<'a> {
    computation: &'a Computation,
    numbers: Vec<(usize, Generated)>,
}

impl LayerName for Mixed<'_> {
    fn name(&self) -> &'static str {
        NAME
    }
}

impl Rule for Mixed<'_> {
    fn settings(&self) -> String {
        self.computation.settings()
    }
}

impl Plan for Mixed<'_> {
    type Op = FusedOp;

    fn arity(&self) -> Arity {
        let (inputs, outputs): (usize, usize) = self.computation.arity().counts();
        Arity::Exactly { inputs: inputs - self.numbers.len(), outputs }
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<FusedOp, Cause> {
        // A number has no axes. It stays in the list, so that an error counts the inputs as the caller does.
        let mut shapes: PerTensor<&[usize]> = inputs.iter().map(Deref::deref).collect();
        self.numbers.iter().for_each(|&(position, _)| shapes.insert(position, &[]));
        if let Some(input) = shapes.iter().position(|shape| shape.len() > shapes[0].len()) {
            return Err(Cause::RankAboveFirst {
                input,
                shape: shapes[input].into(),
                rank: shapes[0].len(),
            });
        }
        let mut fused =
            FusedOp::new(&self.computation.formula, broadcast_shape(&shapes)?, self.arity())?;
        fused.generated.clone_from(&self.numbers);
        Ok(fused)
    }

    fn formula_dtype(
        &self,
        inputs: &[DType],
        _: impl FnOnce() -> DType,
    ) -> Result<Option<DType>, Cause> {
        Ok(Some(self.computation.output_dtype().unwrap_or(inputs[0])))
    }
}

/// A computation whose outputs are the parts of one tensor, along this axis.
struct Joined<'a>(&'a Computation, isize);

impl LayerName for Joined<'_> {
    fn name(&self) -> &'static str {
        NAME
    }
}

impl Rule for Joined<'_> {
    fn settings(&self) -> String {
        format!("{}, joined on axis {}", self.0.settings(), self.1)
    }

    fn output_dtype(&self) -> Option<DType> {
        self.0.output_dtype()
    }
}

impl Plan for Joined<'_> {
    type Op = FusedOp;

    fn arity(&self) -> Arity {
        Arity::to_one(self.0.arity().counts().0)
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<FusedOp, Cause> {
        let mut fused = FusedOp::new(&self.0.formula, broadcast_shape(inputs)?, self.arity())?;
        let chunks =
            Chunks::blocks(resolve_axis(self.1, fused.shape.len())?, self.0.arity().counts().1);
        fused.outputs[0].chunks = chunks;
        checked_size(&chunks.whole(&fused.shape)).map(|_| fused)
    }
}

impl From<Computation> for Saved {
    fn from(Computation { formula, dtype }: Computation) -> Self {
        let Steps { inputs, list, outputs } = formula.steps().clone();
        Self { inputs, steps: list, outputs, dtype }
    }
}

impl TryFrom<Saved> for Computation {
    type Error = Cause;

    fn try_from(Saved { inputs, steps, outputs, dtype }: Saved) -> Result<Self, Cause> {
        let steps = Steps { inputs, list: steps, outputs };
        steps.check().map(|()| Self { formula: Formula::new(steps), dtype })
    }
}

impl<const N: usize, const M: usize> From<Elementwise<N, M>> for Computation {
    fn from(layer: Elementwise<N, M>) -> Self {
        layer.0
    }
}

impl<const N: usize, const M: usize> TryFrom<Computation> for Elementwise<N, M> {
    type Error = Cause;

    fn try_from(computation: Computation) -> Result<Self, Cause> {
        check_count("inputs", computation.arity().counts().0, N)?;
        check_count("outputs", computation.arity().counts().1, M).map(|()| Self(computation))
    }
}

impl core::fmt::Display for Computation {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        crate::layer::describe(self, f)
    }
}

impl<const N: usize, const M: usize> core::fmt::Display for Elementwise<N, M> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.0.fmt(f)
    }
}

crate::layer::config::json_config!(@load [const N: usize, const M: usize] Elementwise<N, M>);
layer!(@module [const N: usize, const OUTPUTS: usize] Elementwise<N, OUTPUTS>);
