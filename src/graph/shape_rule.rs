//! How a module's output shapes follow from its inputs'.

use std::{string::String, sync::Arc, vec::Vec};

use super::error::caught;
use super::length::Length;
use super::symbol::{Expr, Lens};
use crate::plan::Len;

/// `None` where not even the rank is known.
pub(super) type KnownShape = Option<Lens>;

type Inference = dyn Fn(&[Lens]) -> Result<Option<Vec<KnownShape>>, String> + Send + Sync;

/// From a module's input shapes to its outputs', or to `None` if it cannot tell.
#[derive(Clone)]
pub(super) struct ShapeRule(Arc<Inference>);

type Shapes<L> = Result<Vec<Vec<L>>, String>;

impl ShapeRule {
    pub fn apply(&self, inputs: &[Lens]) -> Result<Option<Vec<KnownShape>>, String> {
        self.0(inputs)
    }

    pub fn symbolic(
        rule: impl Fn(&[Lens]) -> Result<Vec<KnownShape>, String> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |inputs| rule(inputs).map(Some)))
    }

    /// A user's rule that says nothing where a length is open.
    pub fn on_numbers(
        rule: impl Fn(&[Vec<usize>]) -> Shapes<usize> + Send + Sync + 'static,
    ) -> Self {
        Self::of_user(rule, Expr::known, Expr::from)
    }

    pub fn on_lengths(
        rule: impl Fn(&[Vec<Length>]) -> Shapes<Length> + Send + Sync + 'static,
    ) -> Self {
        Self::of_user(rule, |len| Some(Length(len.clone())), |len| len.0)
    }

    fn of_user<L: 'static>(
        rule: impl Fn(&[Vec<L>]) -> Shapes<L> + Send + Sync + 'static,
        given: fn(&Expr) -> Option<L>,
        taken: fn(L) -> Expr,
    ) -> Self {
        Self(Arc::new(move |inputs| {
            let inputs: Option<Vec<Vec<L>>> =
                inputs.iter().map(|shape| shape.iter().map(given).collect()).collect();
            let Some(inputs) = inputs else { return Ok(None) };
            let outputs = caught(|| rule(&inputs))??.into_iter();
            Ok(Some(outputs.map(|shape| Some(shape.into_iter().map(taken).collect())).collect()))
        }))
    }
}
