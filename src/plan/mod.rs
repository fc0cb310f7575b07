//! From shapes to plans. Every check of a layer's settings or shapes is made here, once.

mod axes;
mod join;
mod partition;
mod reshape;
mod slice;
mod split;
#[cfg(test)]
mod tests;
mod transform;

use alloc::{format, string::String};
use smallvec::SmallVec;

use crate::error::{Cause, LayerError};
pub(crate) use axes::{check_limit, checked_size, resolve_axis};
pub(crate) use join::{Concat, Stack};
pub(crate) use partition::{Partition, Span};
pub(crate) use reshape::{ExpandDims, Flatten, Reshape, Squeeze};
pub(crate) use slice::{Bounds, OnnxBounds, Slice};
pub(crate) use split::{Pieces, Split, Unstack};
pub(crate) use transform::{Permute, Regroup, Step, Transform};

/// One entry per axis, inline up to rank 8.
pub(crate) type PerAxis<T> = SmallVec<[T; 8]>;
pub(crate) type Dims = PerAxis<usize>;

/// A layer's settings, without any tensor.
pub(crate) trait Rule {
    fn name(&self) -> &'static str;

    /// The settings in a few words, for messages and summaries.
    fn settings(&self) -> String;

    /// Finds the faults that need no input shape. `plan` may assume that this passed.
    fn check(&self) -> Result<(), Cause> {
        Ok(())
    }

    fn label(&self) -> String {
        const LONGEST_SETTINGS: usize = 160;
        let mut settings = self.settings();
        if let Some((end, _)) = settings.char_indices().nth(LONGEST_SETTINGS) {
            settings.replace_range(end.., "...");
        }
        format!("{}({settings})", self.name())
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

/// A rule with one input and one output.
pub(crate) trait OneToOne: Rule {
    /// May assume that `shape` is within the limits.
    fn transform(&self, shape: &[usize]) -> Result<Transform, Cause>;

    fn plan(&self, shape: &[usize]) -> Result<Transform, LayerError> {
        checked_size(shape)
            .and_then(|_| self.transform(shape))
            .and_then(|transform| checked_size(&transform.output).map(|_| transform))
            .map_err(|cause| self.error(cause, Some(shape)))
    }
}

/// A rule that cuts one input into pieces.
pub(crate) trait OneToMany: Rule {
    /// May assume that `shape` is within the limits.
    fn partition(&self, shape: &[usize]) -> Result<Partition, Cause>;

    fn plan(&self, shape: &[usize]) -> Result<Partition, LayerError> {
        checked_size(shape)
            .and_then(|_| self.partition(shape))
            .map_err(|cause| self.error(cause, Some(shape)))
    }
}

/// A rule that joins its inputs into one output.
pub(crate) trait ManyToOne: Rule {
    fn plan(&self, shapes: &mut dyn Iterator<Item = Dims>) -> Result<Partition, LayerError>;
}
