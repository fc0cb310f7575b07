//! What every layer's rule provides.

use alloc::{format, string::String, vec, vec::Vec};
use core::ops::Deref;

use burn::backend::{DispatchDevice, DispatchTensor};
use burn::tensor::DType;

use super::{Dims, Len, PerAxis, ShapeOp, broadcast_shape, check_count, check_float, checked_size};
use crate::error::{Cause, LayerError};

/// What errors call a rule.
pub(crate) trait LayerName {
    fn name(&self) -> &'static str;
}

/// A layer's settings, without any tensor.
pub(crate) trait Rule: LayerName {
    /// The settings in a few words, for messages and summaries.
    fn settings(&self) -> String;

    /// Finds the faults that need no input. The other methods may assume that this passed.
    fn check(&self) -> Result<(), Cause> {
        Ok(())
    }

    /// Refuses a dtype for which the layer has no meaning.
    fn check_dtype(&self, _dtype: DType) -> Result<(), Cause> {
        Ok(())
    }

    /// Whether narrow ints are widened as in a sum, even where each output has only one term.
    fn always_sums(&self) -> bool {
        false
    }

    /// The dtype that floats are converted to, if the layer names one.
    fn output_dtype(&self) -> Option<DType> {
        None
    }

    fn label(&self) -> String {
        const LONGEST_SETTINGS: usize = 160;
        let mut settings = self.settings();
        if let Some((end, _)) = settings.char_indices().nth(LONGEST_SETTINGS) {
            settings.replace_range(end.., "...");
        }
        match settings.is_empty() {
            true => self.name().into(),
            false => format!("{}({settings})", self.name()),
        }
    }

    #[cold]
    fn error(&self, cause: Cause, input_shape: Option<&[usize]>) -> LayerError {
        let layer = match cause {
            // The message shows the pattern already.
            Cause::Pattern { .. } => self.name().into(),
            _ => self.label(),
        };
        LayerError::new(layer, cause, input_shape)
    }

    #[inline]
    fn checked(self) -> Result<Self, LayerError>
    where
        Self: Sized,
    {
        match self.check() {
            Ok(()) => Ok(self),
            Err(cause) => Err(self.error(cause, None)),
        }
    }
}

/// How many tensors a layer takes and gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arity {
    Exactly { inputs: usize, outputs: usize },
    OneToMany,
    ManyToOne,
}

impl Arity {
    pub const fn to_one(inputs: usize) -> Self {
        Self::Exactly { inputs, outputs: 1 }
    }

    /// The numbers of inputs and of outputs. A list of any length counts as one.
    pub const fn counts(self) -> (usize, usize) {
        if let Self::Exactly { inputs, outputs } = self { (inputs, outputs) } else { (1, 1) }
    }
}

/// The outputs' shapes, or `None` if their number depends on a symbol.
pub(crate) type OutputShapes<L> = Option<Vec<PerAxis<L>>>;

/// From the shapes of a layer's inputs to the operation that it runs. The methods may assume that the
/// inputs suit the arity.
pub(crate) trait Plan: Rule + Sized {
    /// [`ShapeOp`] for a layer that only rearranges elements, and [`FusedOp`](super::FusedOp) for a formula.
    type Op;

    const ARITY: Arity = Arity::to_one(1);

    /// [`Self::ARITY`], unless the settings decide it.
    fn arity(&self) -> Arity {
        Self::ARITY
    }

    /// The shape that all outputs have, for numbers and for a graph's symbols. By default the inputs
    /// broadcast.
    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        broadcast_shape(inputs)
    }

    /// A layer that splits its input gives this in place of [`Self::output_shape`].
    fn output_shapes<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<OutputShapes<L>, Cause> {
        Ok(Some(vec![self.output_shape(inputs)?; self.arity().counts().1]))
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Self::Op, Cause>;

    /// The dtype of a formula's outputs, or `None` if the inputs must share it. `default` gives the
    /// device's float dtype.
    #[inline]
    fn formula_dtype(
        &self,
        inputs: &[DType],
        _default: impl FnOnce() -> DType,
    ) -> Result<Option<DType>, Cause> {
        inputs.iter().try_for_each(|&dtype| check_float(dtype)).map(|()| self.output_dtype())
    }

    /// Tensors from the settings, which a formula reads after the inputs. The device has no tape.
    fn constants(
        &self,
        _rank: usize,
        _device: impl FnOnce() -> DispatchDevice,
        _dtype: DType,
    ) -> Result<Vec<DispatchTensor>, Cause> {
        Ok(Vec::new())
    }

    /// [`Self::plan`], for any inputs.
    #[inline(always)]
    fn checked_plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Self::Op, Cause> {
        if let Arity::Exactly { inputs: expected, .. } = self.arity() {
            check_count("inputs", inputs.len(), expected)?;
        }
        checked_size(inputs.first().ok_or(Cause::NoInputs)?)?;
        self.plan(inputs)
    }

    /// [`Self::checked_plan`], with the layer named in an error.
    fn try_plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Self::Op, LayerError> {
        self.checked_plan(inputs).map_err(|cause| self.with_context(cause, inputs))
    }

    /// Adds the layer to a cause, and the first input's shape unless the cause compares inputs.
    #[cold]
    fn with_context<L: Len>(
        &self,
        cause: Cause,
        inputs: &[impl Deref<Target = [L]>],
    ) -> LayerError {
        let shows_shape: bool = match cause {
            Cause::AxisOutOfRange { .. } => true,
            Cause::Broadcast { .. } => false,
            _ => self.arity() != Arity::ManyToOne,
        };
        let shape = inputs.first().filter(|_| shows_shape).map(|shape| L::examples(shape));
        self.error(cause, shape.as_deref())
    }
}

/// A rule with one input and one output.
pub(crate) trait OneToOne: Rule {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause>;

    /// `output` is what [`Self::shape`] gave, and is within the limits.
    #[inline]
    fn transform(&self, input: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        Ok(ShapeOp::Reshape { from: usize::list(input), to: output })
    }
}

impl<R: OneToOne> Plan for R {
    type Op = ShapeOp;

    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        self.shape(&inputs[0])
    }

    #[inline(always)]
    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<ShapeOp, Cause> {
        let output = self.shape(&inputs[0])?;
        checked_size(&output)?;
        self.transform(&inputs[0], output)
    }
}
