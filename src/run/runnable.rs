//! What the rules that move and those that compute have in common.

use alloc::vec::Vec;
use core::ops::Deref;

#[cfg(feature = "std")]
use burn::backend::DispatchTensor;

use crate::error::Cause;
use crate::plan::{Arithmetic, Arity, Plan, Rule, check_count, checked_size};
#[cfg(feature = "std")]
use crate::{backend::Emit, error::LayerError, plan::Len, plan::Outlines};

/// Stands for the rules that are a [`Plan`].
pub(crate) enum Moves {}

/// Stands for the rules that are [`Arithmetic`].
pub(crate) enum Computes {}

/// `How` only keeps the two implementations apart.
pub(crate) trait Runnable<How>: Rule + Sized {
    fn arity(&self) -> Arity;

    /// The inputs suit the arity.
    #[cfg(feature = "std")]
    fn outlines<L: Len>(&self, inputs: &[impl Deref<Target = [L]>]) -> Result<Outlines<L>, Cause>;

    /// The first output's shape, with the limits checked.
    fn checked_shape(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Vec<usize>, Cause>;

    /// The inputs suit the arity, and are all present.
    #[cfg(feature = "std")]
    fn run(
        &self,
        inputs: &mut [Option<DispatchTensor>],
        emit: Emit<'_, DispatchTensor>,
    ) -> Result<(), LayerError>;
}

impl<R: Plan> Runnable<Moves> for R {
    fn arity(&self) -> Arity {
        R::ARITY
    }

    #[cfg(feature = "std")]
    fn outlines<L: Len>(&self, inputs: &[impl Deref<Target = [L]>]) -> Result<Outlines<L>, Cause> {
        self.shapes(inputs)
    }

    fn checked_shape(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Vec<usize>, Cause> {
        Ok(self.checked_movement(inputs)?.output_shape(0).to_vec())
    }

    #[cfg(feature = "std")]
    fn run(
        &self,
        inputs: &mut [Option<DispatchTensor>],
        emit: Emit<'_, DispatchTensor>,
    ) -> Result<(), LayerError> {
        super::erased::forward(self, inputs, Default::default(), emit)
    }
}

impl<R: Arithmetic> Runnable<Computes> for R {
    fn arity(&self) -> Arity {
        let (inputs, outputs) = self.counts();
        Arity::Exactly { inputs, outputs }
    }

    #[cfg(feature = "std")]
    fn outlines<L: Len>(&self, inputs: &[impl Deref<Target = [L]>]) -> Result<Outlines<L>, Cause> {
        Ok(Some(alloc::vec![self.shape(inputs)?; self.counts().1]))
    }

    fn checked_shape(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Vec<usize>, Cause> {
        check_count("inputs", inputs.len(), self.counts().0)?;
        inputs.iter().try_for_each(|input| checked_size(input).map(drop))?;
        let shape = self.shape(inputs)?;
        checked_size(&shape).map(|_| shape.to_vec())
    }

    #[cfg(feature = "std")]
    fn run(
        &self,
        inputs: &mut [Option<DispatchTensor>],
        emit: Emit<'_, DispatchTensor>,
    ) -> Result<(), LayerError> {
        super::arithmetic::forward(self, inputs, emit)
    }
}
