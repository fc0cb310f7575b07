use crate::layer::prelude::*;
use crate::limits::{MAX_PADDED_AXES, MAX_RANK};
use crate::number::Number;

/// Pads or crops the last axes in one kernel, as NumPy's `pad` does.
///
/// A width may exceed its axis. A negative width crops first, as in ONNX; with a constant, a crop
/// may also eat into the other side's padding. Only a constant can pad an empty axis.
///
/// # Shapes
///
/// - input: `[..., len, ...]`
/// - output: `[..., before + len + after, ...]`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
/// let padded = PadLayerConfig::new(vec![(2, 1)], Padding::Reflect).init().forward(x);
/// padded.into_data().assert_eq(&[[3, 2, 1, 2, 3, 2], [6, 5, 4, 5, 6, 5]].into(), false);
/// ```
#[derive(Clone, Debug)]
pub struct PadLayer {
    config: PadLayerConfig,
}

/// The settings of a [`PadLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PadLayerConfig {
    widths: Widths,
    padding: SavedPadding,
}

/// One entry for each of the last axes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Widths {
    /// Before and after.
    Pairs(PerAxis<(isize, isize)>),
    /// As much after as makes the length a multiple of this.
    ToMultiple(Dims),
}

/// A padding that equals itself even if its constant is NaN.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(transparent)]
struct SavedPadding(Padding);

impl PartialEq for SavedPadding {
    fn eq(&self, other: &Self) -> bool {
        match (self.0, other.0) {
            (Padding::Constant(first), Padding::Constant(other)) => Number(first) == Number(other),
            (first, other) => first == other,
        }
    }
}

impl Eq for SavedPadding {}

impl PadLayerConfig {
    /// `widths` are (before, after) for the last axes, in axis order, as in Burn's `pad`.
    pub fn new(widths: Vec<(isize, isize)>, padding: Padding) -> Self {
        Self { widths: Widths::Pairs(widths.into()), padding: SavedPadding(padding) }
    }

    /// Pads the ends of the last axes, until their lengths are multiples of these.
    pub fn to_multiple(multiples: Vec<usize>, padding: Padding) -> Self {
        Self { widths: Widths::ToMultiple(multiples.into()), padding: SavedPadding(padding) }
    }

    fn count(&self) -> usize {
        match &self.widths {
            Widths::Pairs(pairs) => pairs.len(),
            Widths::ToMultiple(multiples) => multiples.len(),
        }
    }

    fn padded<L: Len>(&self, len: &L, (before, after): (isize, isize)) -> Result<L, &'static str> {
        let [grown, cropped] = [1, -1].map(|sign| {
            let widths = [before, after].into_iter().filter(|width| width.signum() == sign);
            L::from(widths.map(isize::unsigned_abs).fold(0, usize::saturating_add))
        });
        let too_short = "which is less than the widths crop";
        if matches!(self.padding.0, Padding::Constant(_)) {
            return len.plus(&grown).checked_minus(&cropped).ok_or(too_short);
        }
        let kept = len.checked_minus(&cropped).ok_or(too_short)?;
        if kept.known() == Some(0) && grown.known() != Some(0) {
            return Err("so nothing is left to repeat; only a constant can pad an empty axis");
        }
        Ok(kept.plus(&grown))
    }
}

impl PadLayer {
    twins!(
        /// Pads a float, int or bool tensor.
        #[twin(try_forward)]
        pub fn forward<const D: usize, K: Basic>(&self, input: Tensor<D, K>) -> Tensor<D, K> {
            run::transform(&self.config, input)
        }

        /// The input's gradient, without a tape: each element gets the sum over the places where
        /// the output shows it.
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

impl Rule for PadLayerConfig {
    fn settings(&self) -> String {
        match &self.widths {
            Widths::Pairs(pairs) => format!("widths {pairs:?}, {:?}", self.padding.0),
            Widths::ToMultiple(sizes) => format!("to multiples of {sizes:?}, {:?}", self.padding.0),
        }
    }

    fn check(&self) -> Result<(), Cause> {
        check_limit("the number of axes", self.count(), MAX_RANK)?;
        let padded = match &self.widths {
            Widths::Pairs(pairs) => pairs.iter().filter(|pair| pair.0 > 0 || pair.1 > 0).count(),
            Widths::ToMultiple(multiples) => {
                check_positive("multiple", multiples)?;
                multiples.iter().filter(|&&multiple| multiple > 1).count()
            }
        };
        check_limit("the number of padded axes", padded, MAX_PADDED_AXES)
    }

    fn check_dtype(&self, dtype: DType) -> Result<(), Cause> {
        let Padding::Constant(value) = self.padding.0 else { return Ok(()) };
        let values = (1u128 << (8 * dtype.size())) as f64;
        let lowest = if dtype.is_int() { -values / 2.0 } else { 0.0 };
        let fits = (lowest..lowest + values).contains(&value) && value % 1.0 == 0.0;
        if (dtype.is_int() || dtype.is_uint()) && !fits {
            return Err(Cause::unsupported(dtype, "it cannot hold the padding's constant exactly"));
        }
        Ok(())
    }
}

impl OneToOne for PadLayerConfig {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        check_limit("the number of axes to pad", self.count(), input.len())?;
        let mut output = L::list(input);
        for (entry, axis) in (input.len() - self.count()..input.len()).enumerate() {
            let len = &input[axis];
            output[axis] = match &self.widths {
                Widths::Pairs(pairs) => self.padded(len, pairs[entry]).map_err(|problem| {
                    Cause::AxisLength { axis, len: len.example(), problem: problem.into() }
                })?,
                Widths::ToMultiple(sizes) => {
                    len.over_rounding_up(sizes[entry]).times(&sizes[entry].into())
                }
            };
        }
        Ok(output)
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        let mut starts = PerAxis::from_elem(0, input.len());
        if let Widths::Pairs(pairs) = &self.widths {
            let axes = starts.iter_mut().zip(input).zip(&output).rev();
            for (((start, &len), &padded), (before, _)) in axes.zip(pairs.iter().rev()) {
                // Further out, the window would show the same constants.
                *start = before.saturating_neg().clamp(-(padded as isize), len as isize);
            }
        }
        Ok(ShapeOp::read(Window::shifted(input, output, starts, Border::Pad(self.padding.0))))
    }
}

twins!(
    /// Pads the last axes by (before, after) each, as [`PadLayer`] describes. The widths are
    /// integers of any type.
    #[twin(try_pad)]
    pub fn pad<const D: usize, K: Basic>(
        input: Tensor<D, K>,
        widths: &[(impl PrimInt, impl PrimInt)],
        padding: Padding,
    ) -> Tensor<D, K> {
        let widths = Widths::Pairs(
            widths.iter().map(|&(before, after)| (signed(before), signed(after))).collect(),
        );
        run::transform(&PadLayerConfig { widths, padding: SavedPadding(padding) }.checked()?, input)
    }

    /// Pads the ends of the last axes, until their lengths are multiples of these.
    #[twin(try_pad_to_multiple)]
    pub fn pad_to_multiple<const D: usize, K: Basic>(
        input: Tensor<D, K>,
        multiples: &[usize],
        padding: Padding,
    ) -> Tensor<D, K> {
        let widths = Widths::ToMultiple(multiples.into());
        run::transform(&PadLayerConfig { widths, padding: SavedPadding(padding) }.checked()?, input)
    }
);

layer!(PadLayerConfig => PadLayer, OneToOne);
