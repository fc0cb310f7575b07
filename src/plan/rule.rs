//! What every layer's rule provides.

use alloc::{format, string::String, vec, vec::Vec};
use core::ops::Deref;

use burn::tensor::DType;

use super::{Dims, Len, Move, PerAxis, checked_size};
use crate::error::{Cause, LayerError};

/// What errors call a rule.
pub(crate) trait Named {
    fn name(&self) -> &'static str;
}

/// A layer's settings, without any tensor.
pub(crate) trait Rule: Named {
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
}

/// An error with the first input's shape, unless the fault lies between inputs.
#[cold]
pub(crate) fn blame<L: Len>(
    rule: &dyn Rule,
    arity: Arity,
    cause: Cause,
    inputs: &[impl Deref<Target = [L]>],
) -> LayerError {
    let shown = match cause {
        Cause::AxisOutOfRange { .. } => true,
        Cause::Broadcast { .. } => false,
        _ => arity != Arity::ManyToOne,
    };
    let shape = inputs.first().filter(|_| shown).map(|shape| L::examples(shape));
    rule.error(cause, shape.as_deref())
}

/// The outputs' shapes, or `None` if their number depends on a symbol.
pub(crate) type Outlines<L> = Option<Vec<PerAxis<L>>>;

/// A rule's two uses. Both may assume that the inputs suit the arity and the limits.
pub(crate) trait Plan: Rule + Sized {
    const ARITY: Arity;

    fn shapes<L: Len>(&self, inputs: &[impl Deref<Target = [L]>]) -> Result<Outlines<L>, Cause>;

    fn movement(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Move, Cause>;

    /// [`Self::movement`], with the limits checked.
    #[inline(always)]
    fn checked_movement(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Move, Cause> {
        checked_size(inputs.first().ok_or(Cause::NoInputs)?)?;
        self.movement(inputs)
    }

    #[cold]
    fn blame<L: Len>(&self, cause: Cause, inputs: &[impl Deref<Target = [L]>]) -> LayerError {
        blame(self, Self::ARITY, cause, inputs)
    }

    /// [`Self::checked_movement`], with the layer named in an error.
    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Move, LayerError> {
        self.checked_movement(inputs).map_err(|cause| self.blame(cause, inputs))
    }
}

/// A rule with one input and one output.
pub(crate) trait OneToOne: Rule {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause>;

    /// `output` is what [`Self::shape`] gave, and is within the limits.
    #[inline]
    fn transform(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        Ok(Move::Reshape { from: usize::list(input), to: output })
    }
}

impl<R: OneToOne> Plan for R {
    const ARITY: Arity = Arity::to_one(1);

    fn shapes<L: Len>(&self, inputs: &[impl Deref<Target = [L]>]) -> Result<Outlines<L>, Cause> {
        Ok(Some(vec![self.shape(&inputs[0])?]))
    }

    #[inline(always)]
    fn movement(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Move, Cause> {
        let output = self.shape(&inputs[0])?;
        checked_size(&output)?;
        self.transform(&inputs[0], output)
    }
}
