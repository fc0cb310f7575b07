//! What went wrong, and in which layer.

use alloc::{boxed::Box, format, string::String, vec::Vec};
use core::{fmt, ops::Range};

/// Why a layer refused its configuration or its input.
///
/// ```
/// use burn_shape_layers::ConcatLayerConfig;
///
/// let concat = ConcatLayerConfig::new(1).init();
/// let error = concat.try_output_shape([[8, 32, 28], [8, 64, 27]]).unwrap_err();
/// assert_eq!(
///     error.to_string(),
///     "ConcatLayer(axis 1): input 1 has shape [8, 64, 27], but input 0 has [8, 32, 28]; \
///      axis 2 must match"
/// );
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct LayerError(Box<Report>);

#[derive(Clone, PartialEq, Eq)]
struct Report {
    layer: String,
    cause: Cause,
    input_shape: Option<Vec<usize>>,
}

impl LayerError {
    pub(crate) fn new(layer: String, cause: Cause, input_shape: Option<&[usize]>) -> Self {
        let input_shape = input_shape.map(<[usize]>::to_vec);
        Self(Box::new(Report { layer, cause, input_shape }))
    }

    /// The layer's name and settings.
    ///
    /// ```
    /// # use burn_shape_layers::SplitLayerConfig;
    /// let error = SplitLayerConfig::chunks(1, 0).try_init().unwrap_err();
    /// assert_eq!(error.layer(), "SplitLayer(axis 1, 0 chunks)");
    /// ```
    pub fn layer(&self) -> &str {
        &self.0.layer
    }

    /// The rule that was broken.
    ///
    /// ```
    /// # use burn_shape_layers::{Cause, SplitLayerConfig};
    /// let error = SplitLayerConfig::chunks(1, 0).try_init().unwrap_err();
    /// assert_eq!(error.cause(), &Cause::NoPieces);
    /// ```
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// The input's shape, unless the fault is in the configuration or lies between inputs.
    ///
    /// ```
    /// # use burn_shape_layers::SqueezeLayerConfig;
    /// let error = SqueezeLayerConfig::new(vec![0]).init().try_output_shape([2, 3]).unwrap_err();
    /// assert_eq!(error.input_shape(), Some(&[2, 3][..]));
    /// ```
    pub fn input_shape(&self) -> Option<&[usize]> {
        self.0.input_shape.as_deref()
    }
}

impl fmt::Display for LayerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.layer(), self.cause())?;
        let mut separator = String::from("; ");
        if let Cause::Pattern { pattern, span, .. } = self.cause() {
            let column = pattern[..span.start].chars().count();
            let width = pattern[span.clone()].chars().count().max(1);
            // A tab or a line break would move the carets off their mark.
            let line = pattern.replace(char::is_whitespace, " ");
            write!(f, "\n  {line}\n  {:column$}{:^<width$}", "", "")?;
            separator = " ".repeat(line.chars().count().saturating_sub(column + width) + 2);
        }
        match self.input_shape() {
            Some(shape) => write!(f, "{separator}input shape {shape:?}"),
            None => Ok(()),
        }
    }
}

// `unwrap` and `main` print `Debug`, and their readers want the message too.
impl fmt::Debug for LayerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for LayerError {}

/// The rule that a [`LayerError`] reports. Inputs are counted from 0.
///
/// ```
/// use burn_shape_layers::{Cause, ConcatLayerConfig};
///
/// let error = ConcatLayerConfig::new(0).init().try_output_shape([[1, 3], [1, 4]]).unwrap_err();
/// assert!(matches!(error.cause(), Cause::ShapeMismatch { input: 1, axis: 1, .. }));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message defines its fields")]
pub enum Cause {
    /// A join was given no tensors.
    #[error("there are no inputs; at least one is needed")]
    NoInputs,
    /// A split was asked for no pieces.
    #[error("the number of pieces must be at least 1")]
    NoPieces,
    /// Two inputs differ in rank.
    #[error("input {input} has shape {shape:?}, but input 0 has {first:?}; the ranks must match")]
    RankMismatch { input: usize, shape: Vec<usize>, first: Vec<usize> },
    /// Two inputs differ on an axis that is not joined.
    #[error(
        "input {input} has shape {shape:?}, but may have at most the rank of input 0, which is {rank}"
    )]
    #[non_exhaustive]
    RankAboveFirst { input: usize, shape: Vec<usize>, rank: usize },
    #[error("input {input} has shape {shape:?}, but input 0 has {first:?}; axis {axis} must match")]
    ShapeMismatch { input: usize, axis: usize, shape: Vec<usize>, first: Vec<usize> },
    /// An input has a length that is neither 1 nor that of the inputs before it.
    #[error(
        "input {input} has shape {:?}, which does not broadcast with {}",
        shapes[*input],
        shapes[..*input].iter().map(|shape| format!("{shape:?}")).collect::<Vec<_>>().join(" and ")
    )]
    #[non_exhaustive]
    Broadcast { input: usize, shapes: Vec<Vec<usize>> },
    /// Values do not fit the elements that they are written to.
    #[error(
        "the values have shape {shape:?}, but must have the rank of {places:?} and broadcast to it"
    )]
    #[non_exhaustive]
    ValuesShape { shape: Vec<usize>, places: Vec<usize> },
    /// A formula's closure used a [`Term`](crate::Term) that it was not given.
    #[error(
        "output {output} is made with a term from another formula; pass that value as an input"
    )]
    #[non_exhaustive]
    ForeignTerm { output: usize },
    /// A formula is too long, or its saved steps do not fit together.
    #[error("the formula is not valid: {problem}")]
    #[non_exhaustive]
    Formula { problem: String },
    /// Two inputs differ in dtype.
    #[error("input {input} has dtype {dtype}, but input 0 has {first}; the dtypes must match")]
    DTypeMismatch { input: usize, dtype: String, first: String },
    /// Two inputs are on different devices, or differ in gradient checkpointing.
    #[error("input {input} is on device {device}, but an earlier input is on {first}")]
    DeviceMismatch { input: usize, device: String, first: String },
    /// The layer or the device cannot work with this dtype.
    #[error("the input is on device {input}, but the weights are on {weights}")]
    #[non_exhaustive]
    WeightsDevice { input: String, weights: String },
    #[error("dtype {dtype} is not supported: {reason}")]
    UnsupportedDType { dtype: String, reason: &'static str },
    /// An axis does not exist.
    #[error("axis {axis} is out of range for rank {rank}")]
    AxisOutOfRange { axis: i64, rank: usize },
    /// An axis is named twice.
    #[error("axis {axis} is named twice")]
    RepeatedAxis { axis: i64 },
    /// A list has the wrong number of entries.
    #[error("the number of {what} is {found}, but must be {expected}")]
    Count { what: &'static str, found: usize, expected: usize },
    /// A slice has a step of 0.
    #[error("the step on axis {axis} is 0")]
    ZeroStep { axis: i64 },
    /// A squeezed axis is not of length 1.
    #[error("axis {axis} has length {len}, but only an axis of length 1 can be dropped")]
    NotUnit { axis: usize, len: usize },
    /// A flattened range ends before it starts.
    #[error("the start axis {start} comes after the end axis {end}")]
    BackwardRange { start: usize, end: usize },
    /// A reshape's target makes no sense for any input.
    #[error("{reason}")]
    InvalidTarget { reason: &'static str },
    /// A reshape's target cannot hold the input.
    #[error("the target shape cannot hold exactly the input's {elements} elements")]
    ElementCount { elements: usize },
    /// A split's sizes do not cover the axis.
    #[error("the sizes add up to {total}, but axis {axis} has length {len}")]
    SizesMismatch { axis: usize, total: u128, len: usize },
    /// The caller's tensor type has another rank than the result.
    #[error("the result has shape {shape:?} (rank {}), but rank {requested} was asked for", shape.len())]
    OutputRank { shape: Vec<usize>, requested: usize },
    /// A shape has no axes.
    #[error("a shape with no axes is not a Burn tensor; keep one axis of length 1")]
    RankZero,
    /// A gradient does not have its output's shape.
    #[error("gradient {output} has shape {shape:?}, but that output has {expected:?}")]
    GradientShape { output: usize, shape: Vec<usize>, expected: Vec<usize> },
    /// A shape has more than [`MAX_ELEMENTS`](crate::limits::MAX_ELEMENTS).
    #[error("shape {shape:?} is too large: its size overflows the limit of {limit} elements")]
    TooLarge { shape: Vec<usize>, limit: usize },
    /// Another of the [`limits`](crate::limits), or one of the device's, is passed.
    #[error("{what} is {value}, past the limit of {limit}")]
    Limit { what: &'static str, value: usize, limit: usize },
    /// There is no memory for the output, or for the work that makes it.
    #[error("cannot allocate {bytes} bytes")]
    Allocation { bytes: u64 },
    /// A pattern is wrong, or does not fit the input. `span` is in bytes.
    #[error("{problem}")]
    Pattern { problem: String, pattern: String, span: Range<usize> },
    /// An index names no element of its axis.
    #[error("index {index} is out of range for axis {axis}, which has length {len}")]
    #[non_exhaustive]
    IndexOutOfRange { index: i128, axis: usize, len: usize },
    /// An axis is too short for a window, a width or a range, or does not fit it.
    #[error("axis {axis} has length {len}, {problem}")]
    #[non_exhaustive]
    AxisLength { axis: usize, len: usize, problem: String },
    /// A setting that counts something is 0.
    #[error("the {what} is 0, but must be at least 1")]
    #[non_exhaustive]
    Zero { what: &'static str },
    /// A setting has a value that makes no sense.
    #[error("{reason}")]
    #[non_exhaustive]
    Setting { reason: &'static str },
    /// The gradient of a maximum or a minimum was asked for without the input.
    #[error("this gradient depends on the input's values; call `backward_with_input`")]
    InputNeeded,
    /// A sliding buffer no longer has the rows that its window would go back to.
    #[error("{count} rows cannot be taken back, as earlier ones have left the window; {most} can")]
    #[non_exhaustive]
    RowsGone { count: usize, most: usize },
    /// A truncation would leave a window that has slid without its oldest rows.
    #[error("the window has slid, so its first {len} rows would leave it short; call `drop_back`")]
    #[non_exhaustive]
    ShortWindow { len: usize },
    /// The device failed to give back the data that a check needs.
    #[error("the device failed: {message}")]
    #[non_exhaustive]
    Device { message: String },
}

impl Cause {
    pub(crate) fn unsupported(dtype: burn::tensor::DType, reason: &'static str) -> Self {
        Self::UnsupportedDType { dtype: dtype.name().into(), reason }
    }
}

/// Turns the result of a `try_` call into that of its panicking twin.
#[track_caller]
#[inline]
pub(crate) fn or_panic<T, E: fmt::Display>(result: Result<T, E>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
