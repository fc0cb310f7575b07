use crate::layer::prelude::*;
use crate::limits::MAX_PIECES;
use crate::pattern::Starred;

/// Joins tensors of different ranks in one kernel, as einops' `pack` does.
///
/// # Shapes
///
/// - inputs: the named axes, with any number of others in place of the `*`
/// - output: the named axes, with one in place of the `*` that holds all of those
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let (class, patches) = (Tensor::<1, Int>::from([9]), Tensor::<3, Int>::from([[[1, 2], [3, 4]]]));
/// let (tokens, shapes) = PackLayerConfig::new("b *").init().forward::<2, Int>((class, patches));
/// tokens.into_data().assert_eq(&[[9, 1, 2, 3, 4]].into(), false);
/// assert_eq!(shapes, [vec![], vec![2, 2]]);
/// ```
#[derive(Clone, Debug)]
pub struct PackLayer {
    config: PackLayerConfig,
    rule: Pack,
}

/// The settings of a [`PackLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackLayerConfig {
    pattern: String,
}

impl PackLayerConfig {
    /// A pattern has names for the axes that the inputs share, and one `*` for the others.
    pub fn new(pattern: &str) -> Self {
        Self { pattern: pattern.into() }
    }

    fn parsed(&self) -> Result<Pack, LayerError> {
        Starred::new("PackLayer", &self.pattern).map(Pack)
    }
}

impl PackLayer {
    twins!(
        /// The packed tensor, and what the `*` stood for in each input.
        #[twin(try_forward)]
        pub fn forward<const D: usize, K: Basic>(
            &self,
            inputs: impl TensorList<K>,
        ) -> (Tensor<D, K>, Vec<Vec<usize>>) {
            self.rule.pack(inputs)
        }

        /// The inputs' gradients, without a tape: each is a view of its range of the output's.
        #[twin(try_backward)]
        pub fn backward<const D: usize, L: TensorList>(
            &self,
            grad_output: Tensor<D>,
            input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
        ) -> L {
            run::join_list_gradient(&self.rule, grad_output, input_shapes)
        }
    );
}

/// The settings, parsed.
#[derive(Clone, Debug)]
pub(crate) struct Pack(Starred);

impl Pack {
    fn pack<const D: usize, K: Basic>(
        &self,
        inputs: impl TensorList<K>,
    ) -> Result<(Tensor<D, K>, Vec<Vec<usize>>), LayerError> {
        let (packed, shapes) = run::join_list(self, inputs)?;
        Ok((
            packed,
            shapes.iter().map(|shape| shape[self.0.starred(shape.len())].to_vec()).collect(),
        ))
    }
}

impl LayerName for Pack {
    fn name(&self) -> &'static str {
        "PackLayer"
    }
}

impl Rule for Pack {
    fn settings(&self) -> String {
        self.0.tidied()
    }
}

impl Plan for Pack {
    type Op = ShapeOp;
    const ARITY: Arity = Arity::ManyToOne;

    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        check_limit("the number of inputs", inputs.len(), MAX_PIECES)?;
        let mut output: Option<PerAxis<L>> = None;
        for (input, shape) in inputs.iter().enumerate() {
            let named = self.0.before + self.0.after;
            if shape.len() < named {
                let rank = shape.len();
                return Err(self
                    .0
                    .fault(format!("input {input} has rank {rank}, but {named} axes are named")));
            }
            let starred = self.0.starred(shape.len());
            let mut flat = L::list(&shape[..starred.start]);
            flat.push(product(&shape[starred.clone()]));
            flat.extend(shape[starred.end..].iter().cloned());
            for (at, (so_far, len)) in flat.iter_mut().zip(output.iter().flatten()).enumerate() {
                let merged =
                    if at == self.0.before { Some(len.plus(so_far)) } else { len.agreed(so_far) };
                *so_far = merged.ok_or_else(|| Cause::ShapeMismatch {
                    input,
                    axis: if at < self.0.before { at } else { at + starred.len() - 1 },
                    shape: L::examples(shape),
                    first: L::examples(&inputs[0]),
                })?;
            }
            output = Some(flat);
        }
        output.ok_or(Cause::NoInputs)
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<ShapeOp, Cause> {
        let shape = self.output_shape(inputs)?;
        inputs.iter().try_for_each(|input| checked_size(input).map(drop))?;
        let starred =
            inputs.iter().map(|input| Dims::from_slice(&input[self.0.starred(input.len())]));
        join(&inputs[0], Partition::packed(shape, self.0.before, starred))
    }
}

twins!(
    /// einops' `pack`: flattens what `*` stands for in each input, and joins the inputs there.
    /// It also returns those lengths, for [`unpack`](crate::ops::unpack).
    #[twin(try_pack)]
    pub fn pack<const D: usize, K: Basic>(
        inputs: impl TensorList<K>,
        pattern: &str,
    ) -> (Tensor<D, K>, Vec<Vec<usize>>) {
        Pack(Starred::new("PackLayer", pattern)?).pack(inputs)
    }
);

layer!(PackLayerConfig => PackLayer, ManyToOne, parsed: Pack);
