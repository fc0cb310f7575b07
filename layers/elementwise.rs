use crate::formula::{Step, Steps, record};
use crate::layer::prelude::*;

/// A formula of `N` inputs and `M` outputs, which runs as one kernel, and so does its gradient.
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
