use crate::layer::prelude::*;

/// The activation of a gated unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    /// SwiGLU, as in Llama.
    Silu,
    /// GEGLU, with the exact GELU.
    Gelu,
    /// GEGLU, with GELU by way of `tanh`, as in Gemma.
    GeluTanh,
    /// The plain GLU.
    Sigmoid,
    /// ReGLU.
    Relu,
}

/// A gated unit in one kernel: halves an axis, and gives `activation(gate) * value`. The gate is
/// the first half. The gradient is one kernel too, and the tape keeps only the input.
///
/// # Shapes
///
/// - input: `[..., 2 * len, ...]`
/// - output: `[..., len, ...]`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let gated = GateLayerConfig::new(Gate::Relu).init().forward(Tensor::<1>::from([-1.0, 2.0, 3.0, 4.0]));
/// gated.into_data().assert_eq(&[0.0, 8.0].into(), false);
/// ```
#[doc(alias("swiglu", "geglu", "glu"))]
#[derive(Clone, Debug)]
pub struct GateLayer {
    config: GateLayerConfig,
}

/// The settings of a [`GateLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GateLayerConfig {
    activation: Gate,
    #[serde(default = "last_axis")]
    axis: isize,
    #[serde(default)]
    value_first: bool,
}

fn last_axis() -> isize {
    -1
}

impl GateLayerConfig {
    /// A gate on the last axis.
    pub fn new(activation: Gate) -> Self {
        Self { activation, axis: last_axis(), value_first: false }
    }

    /// The axis to halve. A negative one counts from the end.
    pub fn with_axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// Makes the second half the gate, as PyTorch's `glu` does.
    pub fn with_value_first(self, value_first: bool) -> Self {
        Self { value_first, ..self }
    }
}

impl GateLayer {
    twins!(
        /// Gates one half of a float tensor with the other.
        #[twin(try_forward)]
        pub fn forward<const D: usize>(&self, input: Tensor<D>) -> Tensor<D> {
            run::compute(&self.config, &mut [run::operand(input)]).map(|[output]| output)
        }

        /// The input's gradient, without a tape.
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

impl Gate {
    fn formula(self, value_first: bool) -> &'static Arc<Formula> {
        static KNOWN: [[spin::Once<Arc<Formula>>; 2]; 5] =
            [const { [const { spin::Once::new() }; 2] }; 5];
        let activation = match self {
            Self::Silu => Term::silu,
            Self::Gelu => Term::gelu,
            Self::GeluTanh => Term::gelu_tanh,
            Self::Sigmoid => Term::sigmoid,
            Self::Relu => Term::relu,
        };
        KNOWN[self as usize][usize::from(value_first)].call_once(|| match value_first {
            true => Formula::of(|[value, gate]| [activation(gate) * value]),
            false => Formula::of(|[gate, value]| [activation(gate) * value]),
        })
    }
}

impl Rule for GateLayerConfig {
    fn settings(&self) -> String {
        let order = if self.value_first { ", value first" } else { "" };
        format!("{:?}, axis {}{order}", self.activation, self.axis)
    }
}

impl Plan for GateLayerConfig {
    type Op = FusedOp;

    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        let (axis, mut shape) = (resolve_axis(self.axis, inputs[0].len())?, L::list(&inputs[0]));
        shape[axis] = shape[axis].exactly_over(&2.into()).ok_or_else(|| {
            let problem = "which is odd, so it has no two equal halves".into();
            Cause::AxisLength { axis, len: shape[axis].example(), problem }
        })?;
        Ok(shape)
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<FusedOp, Cause> {
        let formula: &Arc<Formula> = self.activation.formula(self.value_first);
        let mut fused = FusedOp::new(formula, self.output_shape(inputs)?, self.arity())?;
        fused.inputs[0] = Chunks::blocks(resolve_axis(self.axis, fused.shape.len())?, 2);
        Ok(fused)
    }
}

/// The function's rule, where the gate and the value are two tensors.
struct TwoTensors(Gate);

impl LayerName for TwoTensors {
    fn name(&self) -> &'static str {
        "gate"
    }
}

impl Rule for TwoTensors {
    fn settings(&self) -> String {
        format!("{:?}", self.0)
    }
}

impl Plan for TwoTensors {
    type Op = FusedOp;
    const ARITY: Arity = Arity::to_one(2);

    #[inline(always)]
    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<FusedOp, Cause> {
        FusedOp::new(self.0.formula(false), broadcast_shape(inputs)?, self.arity())
    }
}

twins!(
    /// `activation(gate) * value` in one kernel. The two broadcast, and are read where they lie.
    /// For the halves of one tensor, [`GateLayer`] also saves a kernel in the gradient.
    #[doc(alias("swiglu", "geglu", "glu"))]
    #[twin(try_gate)]
    pub fn gate<const D: usize>(gate: Tensor<D>, value: Tensor<D>, activation: Gate) -> Tensor<D> {
        run::compute(&TwoTensors(activation), &mut [gate, value].map(run::operand))
            .map(|[output]| output)
    }
);

layer!(GateLayerConfig => GateLayer, OneToOne);
