use crate::layer::prelude::*;
use crate::limits::MAX_RANK;

/// Selects evenly spaced indices on each axis, and keeps the rank.
///
/// On the CPU the result is a view, which keeps the whole input alive until
/// [`ops::contiguous`](crate::ops::contiguous) copies it out.
///
/// # Shapes
///
/// - input: any shape that has the sliced axes
/// - output: the number of selected indices on each axis, which may be 0
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
/// let corners = SliceLayerConfig::ranges(s![1.., ..;2]).init().forward(x);
/// corners.into_data().assert_eq(&[[4, 6]].into(), false);
/// ```
#[derive(Clone, Debug)]
pub struct SliceLayer {
    config: SliceLayerConfig,
}

/// The settings of a [`SliceLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SliceLayerConfig {
    form: Form,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Form {
    Ranges(PerAxis<Bounds>),
    Onnx(OnnxBounds),
}

/// ONNX's four lists. Empty `axes` means the first axes, and empty `steps` means steps of 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct OnnxBounds {
    starts: Vec<i64>,
    ends: Vec<i64>,
    #[serde(default)]
    axes: Vec<i64>,
    #[serde(default)]
    steps: Vec<i64>,
}

impl SliceLayerConfig {
    /// Selects exactly what `Tensor::slice` selects by the same ranges: a negative step
    /// reverses `start..end`, and axes without a range stay whole.
    #[inline]
    pub fn ranges(ranges: impl SliceRanges) -> Self {
        Self { form: Form::Ranges(Bounds::list(ranges)) }
    }

    /// Selects Python's `start:end:step` on the named axes, as ONNX's Slice does: bounds
    /// clamp, and a negative step walks down from `start`. Empty `axes` means the first axes,
    /// and empty `steps` means steps of 1.
    pub fn onnx(starts: &[i64], ends: &[i64], axes: &[i64], steps: &[i64]) -> Self {
        let [starts, ends, axes, steps] = [starts, ends, axes, steps].map(Vec::from);
        Self { form: Form::Onnx(OnnxBounds { starts, ends, axes, steps }) }
    }

    /// `output` is the slice's shape.
    #[inline(always)]
    pub(super) fn window(&self, input: &[usize], output: Dims) -> Result<Window, Cause> {
        let mut spans = Span::wholes(input);
        self.each_axis(input.len(), |axis, bounds| spans[axis] = bounds.span(input[axis]))?;
        Ok(Window::of_spans(input, output, &spans))
    }

    #[inline]
    fn each_axis(&self, rank: usize, mut visit: impl FnMut(usize, &Bounds)) -> Result<(), Cause> {
        match &self.form {
            Form::Ranges(ranges) => {
                for (axis, range) in ranges.iter().enumerate() {
                    visit(resolve_axis(axis as i64, rank)?, range);
                }
            }
            Form::Onnx(lists) => {
                let named: PerAxis<i64> =
                    (0..lists.starts.len()).map(|entry| lists.axis(entry)).collect();
                for (entry, axis) in resolve_axes(&named, rank)?.into_iter().enumerate() {
                    visit(axis, &lists.bounds(entry));
                }
            }
        }
        Ok(())
    }
}

impl SliceLayer {
    twins!(
        /// Selects the ranges of a float, int or bool tensor.
        #[twin(try_forward)]
        pub fn forward<const D: usize, K: Basic>(&self, input: Tensor<D, K>) -> Tensor<D, K> {
            run::transform(&self.config, input)
        }

        /// The input's gradient, without a tape: the output's at the selected indices, and zeros elsewhere.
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

impl OnnxBounds {
    fn axis(&self, entry: usize) -> i64 {
        self.axes.get(entry).copied().unwrap_or(entry as i64)
    }

    fn bounds(&self, entry: usize) -> Bounds {
        let (start, end) = (self.starts[entry], self.ends[entry]);
        let step = self.steps.get(entry).copied().unwrap_or(1);
        if step > 0 {
            return Bounds { start, end: Some(end), step };
        }
        // Walking down takes the indices after `end`, up to and with `start`.
        let after = |index: i64| (index != -1).then(|| index.saturating_add(1));
        Bounds { start: after(end).unwrap_or(i64::MAX), end: after(start), step }
    }

    fn check(&self) -> Result<(), Cause> {
        let expected = self.starts.len();
        check_limit("the number of axes", expected, MAX_RANK)?;
        let lists =
            [("ends", &self.ends, false), ("axes", &self.axes, true), ("steps", &self.steps, true)];
        for (what, list, optional) in lists {
            if list.len() != expected && !(optional && list.is_empty()) {
                return Err(Cause::Count { what, found: list.len(), expected });
            }
        }
        check_axis_list(&self.axes)?;
        match self.steps.iter().position(|&step| step == 0) {
            Some(entry) => Err(Cause::ZeroStep { axis: self.axis(entry) }),
            None => Ok(()),
        }
    }
}

impl Rule for SliceLayerConfig {
    fn settings(&self) -> String {
        match &self.form {
            Form::Ranges(ranges) => {
                format!(
                    "s![{}]",
                    ranges.iter().map(|range| format!("{range}")).collect::<Vec<_>>().join(", ")
                )
            }
            Form::Onnx(OnnxBounds { starts, ends, axes, steps }) => {
                format!("starts {starts:?}, ends {ends:?}, axes {axes:?}, steps {steps:?}")
            }
        }
    }

    fn check(&self) -> Result<(), Cause> {
        match &self.form {
            Form::Ranges(ranges) => {
                check_limit("the number of axes", ranges.len(), MAX_RANK)?;
                match ranges.iter().position(|range| range.step == 0) {
                    Some(axis) => Err(Cause::ZeroStep { axis: axis as i64 }),
                    None => Ok(()),
                }
            }
            Form::Onnx(bounds) => bounds.check(),
        }
    }
}

impl OneToOne for SliceLayerConfig {
    #[inline]
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let mut output = L::list(input);
        self.each_axis(input.len(), |axis, bounds| output[axis] = bounds.select(&input[axis]).2)?;
        Ok(output)
    }

    #[inline]
    fn transform(&self, input: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        Ok(ShapeOp::Read(self.window(input, output)?))
    }
}

twins!(
    /// A view of the ranges that `Tensor::slice` would select.
    #[twin(try_slice)]
    pub fn slice<const D: usize, K: Basic>(
        input: Tensor<D, K>,
        ranges: impl SliceRanges,
    ) -> Tensor<D, K> {
        run::transform(&SliceLayerConfig::ranges(ranges).checked()?, input)
    }

    /// A view of `start:end:step` on the named axes, as [`SliceLayerConfig::onnx`] describes.
    #[twin(try_slice_onnx)]
    pub fn slice_onnx<const D: usize, K: Basic>(
        input: Tensor<D, K>,
        starts: &[i64],
        ends: &[i64],
        axes: &[i64],
        steps: &[i64],
    ) -> Tensor<D, K> {
        run::transform(&SliceLayerConfig::onnx(starts, ends, axes, steps).checked()?, input)
    }
);

layer!(SliceLayerConfig => SliceLayer, OneToOne);
