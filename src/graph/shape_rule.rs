//! How a module's output shapes follow from its inputs'.

use std::{fmt, string::String, sync::Arc, vec::Vec};

use super::error::caught;
use super::length::Length;
use super::symbol::{Expr, SymbolicShape};
use crate::plan::Len;

type Inference =
    dyn Fn(&[SymbolicShape]) -> Result<Option<Vec<SymbolicShape>>, String> + Send + Sync;

/// From a module's input shapes to its outputs', or to `None` if it cannot tell.
#[derive(Clone)]
pub(super) struct ShapeRule(pub Arc<Inference>);

impl fmt::Debug for ShapeRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ShapeRule")
    }
}

type Shapes<L> = Result<Vec<Vec<L>>, String>;

impl ShapeRule {
    /// A user's rule that says nothing where a length is dynamic.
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
            Ok(Some(outputs.map(|shape| shape.into_iter().map(taken).collect()).collect()))
        }))
    }
}
