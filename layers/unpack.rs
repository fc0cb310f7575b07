use crate::layer::prelude::*;
use crate::limits::MAX_PIECES;
use crate::pattern::Starred;

/// Cuts a tensor into views of different ranks, as einops' `unpack` does.
///
/// # Shapes
///
/// - input: the named axes, with one in place of the `*`
/// - outputs: the named axes, with one of the shapes in place of the `*`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let layer = UnpackLayerConfig::new("b *", vec![vec![], vec![2, -1]]).init();
/// let tokens = Tensor::<2, Int>::from([[9, 1, 2, 3, 4]]);
/// let (class, patches): (Tensor<1, Int>, Tensor<3, Int>) = layer.forward(tokens);
/// class.into_data().assert_eq(&[9].into(), false);
/// patches.into_data().assert_eq(&[[[1, 2], [3, 4]]].into(), false);
/// ```
#[derive(Clone, Debug)]
pub struct UnpackLayer {
    config: UnpackLayerConfig,
    rule: Unpack,
}

/// The settings of an [`UnpackLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnpackLayerConfig {
    pattern: String,
    shapes: Vec<Vec<isize>>,
}

impl UnpackLayerConfig {
    /// The pattern is as for [`PackLayer`](crate::PackLayer), and `shapes` say what its `*` stands
    /// for in each piece. One length among them all may be -1, to be inferred.
    pub fn new(pattern: &str, shapes: Vec<Vec<isize>>) -> Self {
        Self { pattern: pattern.into(), shapes }
    }

    fn parsed(&self) -> Result<Unpack, LayerError> {
        Unpack { pattern: Starred::new("UnpackLayer", &self.pattern)?, shapes: self.shapes.clone() }
            .checked()
    }
}

impl UnpackLayer {
    twins!(
        /// The pieces of a float, int or bool tensor. Empty ones keep their places.
        #[twin(try_forward)]
        pub fn forward<const D: usize, K: Basic, L: TensorList<K>>(
            &self,
            input: Tensor<D, K>,
        ) -> L {
            run::split_list(&self.rule, input)
        }

        /// The input's gradient, without a tape: the pieces' gradients, packed in one kernel.
        #[twin(try_backward)]
        pub fn backward<const D: usize>(
            &self,
            grad_outputs: impl TensorList,
            input_shape: impl AsRef<[usize]>,
        ) -> Tensor<D> {
            run::split_list_gradient(&self.rule, grad_outputs, input_shape.as_ref())
        }
    );
}

/// The settings, parsed.
#[derive(Clone, Debug)]
pub(crate) struct Unpack {
    pattern: Starred,
    shapes: Vec<Vec<isize>>,
}

impl LayerName for Unpack {
    fn name(&self) -> &'static str {
        "UnpackLayer"
    }
}

impl Unpack {
    fn starred<L: Len>(&self, input: &[L]) -> Result<Vec<PerAxis<L>>, Cause> {
        let (axis, rank) = (self.pattern.before, self.pattern.before + 1 + self.pattern.after);
        if input.len() != rank {
            let problem =
                format!("the pattern needs rank {rank}, but the input has rank {}", input.len());
            return Err(self.pattern.fault(problem));
        }
        // The -1 stands as 1 until it is inferred.
        let lens = |shape: &Vec<isize>| shape.iter().map(|len| len.unsigned_abs().into()).collect();
        let mut pieces: Vec<PerAxis<L>> = self.shapes.iter().map(lens).collect();
        let open = self.shapes.iter().position(|shape| shape.contains(&-1));
        let fixed = pieces.iter().enumerate().filter(|(at, _)| Some(*at) != open);
        let total = fixed.fold(L::from(0), |total, (_, lens)| total.plus(&product(lens)));
        let fault = |problem| Cause::AxisLength { axis, len: input[axis].example(), problem };
        let Some(open) = open else {
            let differs = || fault(format!("but the shapes hold {}", total.example()));
            return input[axis].agreed(&total).map(|_| pieces).ok_or_else(differs);
        };
        let rest = input[axis].checked_minus(&total);
        let inferred = rest.and_then(|rest| rest.exactly_over(&product(&pieces[open])));
        let at = self.shapes[open].iter().take_while(|&&len| len != -1).count();
        pieces[open][at] =
            inferred.ok_or_else(|| fault("which leaves no length for the -1".into()))?;
        Ok(pieces)
    }
}

impl Rule for Unpack {
    fn settings(&self) -> String {
        format!("{}, shapes {:?}", self.pattern.tidied(), self.shapes)
    }

    fn check(&self) -> Result<(), Cause> {
        if self.shapes.is_empty() {
            return Err(Cause::NoPieces);
        }
        check_limit("the number of pieces", self.shapes.len(), MAX_PIECES)?;
        let named = self.pattern.before + self.pattern.after;
        self.shapes.iter().try_for_each(|shape| check_rank(named + shape.len()))?;
        check_inferred(self.shapes.iter().flatten())
    }
}

impl Plan for Unpack {
    type Op = ShapeOp;
    const ARITY: Arity = Arity::OneToMany;

    fn output_shapes<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<OutputShapes<L>, Cause> {
        let (input, axis) = (&inputs[0], self.pattern.before);
        let piece = |lens: &PerAxis<L>| {
            input[..axis].iter().chain(lens).chain(&input[axis + 1..]).cloned().collect()
        };
        Ok(Some(self.starred(input)?.iter().map(piece).collect()))
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<ShapeOp, Cause> {
        // An empty piece can have any lengths beside its 0.
        self.output_shapes(inputs)?
            .iter()
            .flatten()
            .try_for_each(|piece| checked_size(piece).map(drop))?;
        let starred = self.starred(&inputs[0])?;
        Ok(ShapeOp::Split(Partition::packed(inputs[0][..].into(), self.pattern.before, starred)))
    }
}

twins!(
    /// einops' `unpack`: views that have each of `shapes` in place of the `*`. An [`UnpackLayer`] can
    /// also infer one length.
    #[twin(try_unpack)]
    pub fn unpack<const D: usize, K: Basic, L: TensorList<K>>(
        input: Tensor<D, K>,
        shapes: &[Vec<usize>],
        pattern: &str,
    ) -> L {
        let shapes =
            shapes.iter().map(|shape| shape.iter().copied().map(signed).collect()).collect();
        run::split_list(&UnpackLayerConfig::new(pattern, shapes).parsed()?, input)
    }
);

layer!(UnpackLayerConfig => UnpackLayer, OneToMany, parsed: Unpack);
