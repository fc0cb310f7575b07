use crate::layer::prelude::*;

/// Which elements of the last axis a rotary embedding turns together, where there are `r` pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pairs {
    /// `i` and `i + r`, as in Llama.
    Halves,
    /// `2i` and `2i + 1`, as in Burn's `RotaryEncoding`.
    Adjacent,
}

/// A rotary position embedding in one kernel, from any layout: each pair `(a, b)` of the last axis
/// becomes `(a cos − b sin, b cos + a sin)`. Elements after the pairs pass unchanged.
///
/// The output has the input's dtype. `cos` and `sin` may have another, such as f32 for f16 heads.
///
/// # Shapes
///
/// - input: `[..., len]`
/// - `cos` and `sin`: `[..., pairs]`, where `2 * pairs <= len`; the other axes broadcast
/// - output: `[..., len]`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let (cos, sin) = (Tensor::<1>::from([1.0, 0.0]), Tensor::from([0.0, 1.0]));
/// let x = Tensor::from([1.0, 2.0, 3.0, 4.0, 5.0]);
/// let turned = RotaryLayerConfig::new(Pairs::Halves).init().forward(x, cos, sin);
/// turned.into_data().assert_eq(&[1.0, -4.0, 3.0, 2.0, 5.0].into(), false);
/// ```
#[doc(alias("rope"))]
#[derive(Clone, Debug)]
pub struct RotaryLayer {
    config: RotaryLayerConfig,
}

/// The settings of a [`RotaryLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RotaryLayerConfig {
    pairs: Pairs,
}

impl RotaryLayerConfig {
    /// `pairs` must be as the model's weights were trained.
    pub fn new(pairs: Pairs) -> Self {
        Self { pairs }
    }
}

impl RotaryLayer {
    twins!(
        /// Turns each pair by its angle. On a tape, `cos` and `sin` get gradients too.
        #[twin(try_forward)]
        pub fn forward<const D: usize>(
            &self,
            input: Tensor<D>,
            cos: Tensor<D>,
            sin: Tensor<D>,
        ) -> Tensor<D> {
            run::compute(&self.config, &mut [input, cos, sin].map(run::operand))
                .map(|[output]| output)
        }

        /// The input's gradient, without a tape: the output's, turned back.
        #[twin(try_backward)]
        pub fn backward<const D: usize>(
            &self,
            grad_output: Tensor<D>,
            input: Tensor<D>,
            cos: Tensor<D>,
            sin: Tensor<D>,
        ) -> Tensor<D> {
            run::gradients(&self.config, [grad_output], [input, cos, sin]).map(|[grad]| grad)
        }
    );
}

impl Rule for RotaryLayerConfig {
    fn settings(&self) -> String {
        format!("{:?}", self.pairs)
    }
}

impl Plan for RotaryLayerConfig {
    type Op = FusedOp;
    const ARITY: Arity = Arity::to_one(3);

    #[inline]
    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        let [input, cos, sin] = [0, 1, 2].map(|at| inputs[at].split_at(inputs[at].len() - 1));
        let (len, axis) = (&input.1[0], input.0.len());
        let pairs = cos.1[0].agreed(&sin.1[0]).ok_or_else(|| Cause::Count {
            what: "pairs in `sin`",
            found: sin.1[0].example(),
            expected: cos.1[0].example(),
        })?;
        if len.checked_minus(&pairs.times(&2.into())).is_none() {
            let problem = format!("too short for the {} pairs of `cos` and `sin`", pairs.example());
            return Err(Cause::AxisLength { axis, len: len.example(), problem });
        }
        let mut shape = broadcast_leading(inputs, 1)?;
        shape.push(len.clone());
        Ok(shape)
    }

    #[inline(always)]
    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<FusedOp, Cause> {
        static ROTATE: spin::Once<Arc<Formula>> = spin::Once::new();
        let formula = ROTATE
            .call_once(|| Formula::of(|[a, b, cos, sin]| [a * cos - b * sin, b * cos + a * sin]));
        inputs[1..].iter().try_for_each(|table| checked_size(table).map(drop))?;
        let mut fused = FusedOp::new(formula, self.output_shape(inputs)?, self.arity())?;
        let (axis, pairs): (usize, usize) = (fused.shape.len() - 1, inputs[1][inputs[1].len() - 1]);
        let (interleaved, rest) = (self.pairs == Pairs::Adjacent, fused.shape[axis] - 2 * pairs);
        let chunks = Chunks { axis, parts: 2, interleaved, rest };
        (fused.shape[axis], fused.inputs[0], fused.outputs[0].chunks) = (pairs, chunks, chunks);
        Ok(fused)
    }

    #[inline]
    fn formula_dtype(
        &self,
        inputs: &[DType],
        _: impl FnOnce() -> DType,
    ) -> Result<Option<DType>, Cause> {
        inputs.iter().try_for_each(|&dtype| check_float(dtype)).map(|()| Some(inputs[0]))
    }
}

twins!(
    /// A rotary position embedding, as [`RotaryLayer`] describes. `cos` and `sin` have one entry for
    /// each pair on their last axis.
    #[doc(alias("rope"))]
    #[twin(try_rotary)]
    pub fn rotary<const D: usize>(
        input: Tensor<D>,
        cos: Tensor<D>,
        sin: Tensor<D>,
        pairs: Pairs,
    ) -> Tensor<D> {
        RotaryLayer { config: RotaryLayerConfig { pairs } }.try_forward(input, cos, sin)
    }
);

layer!(RotaryLayerConfig => RotaryLayer, ManyToOne);
