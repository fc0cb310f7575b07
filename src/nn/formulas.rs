//! The arithmetic between a transformer's matrix products.

use alloc::vec::Vec;

use burn::nn::activation::Activation;
use burn::nn::{Dropout, Gelu};
use burn::tensor::{Bool, Tensor};
use spin::mutex::SpinMutex;

use crate::number::Number;
use crate::{Elementwise, LayerError, Term};

/// A module has no field for a formula, so the formulas for recent settings are kept here.
struct Cache<S, const N: usize>(SpinMutex<Vec<(S, Elementwise<N, 1>)>>);

impl<S: Copy + PartialEq, const N: usize> Cache<S, N> {
    /// A model has a few settings. A schedule that changes a dropout's probability has any number.
    const CAPACITY: usize = 64;

    const fn new() -> Self {
        Self(SpinMutex::new(Vec::new()))
    }

    /// `formula` may depend on nothing but the settings.
    fn get(
        &self,
        settings: S,
        formula: impl FnOnce([Term; N]) -> Term,
    ) -> Result<Elementwise<N, 1>, LayerError> {
        if let Some((_, known)) = self.0.lock().iter().find(|(known, _)| *known == settings) {
            return Ok(known.clone());
        }
        let made: Elementwise<N, 1> = Elementwise::try_new(|inputs| [formula(inputs)])?;
        let mut kept = self.0.lock();
        kept.truncate(Self::CAPACITY - 1);
        kept.insert(0, (settings, made.clone()));
        Ok(made)
    }
}

/// The probability with which a dropout drops. One that is frozen drops nothing.
pub(super) fn probability(dropout: &Dropout) -> f64 {
    if dropout.training.is_enabled() { dropout.prob } else { 0.0 }
}

/// The activations that a formula has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FusedActivation {
    Identity,
    Gelu,
    GeluTanh,
    Relu,
    Sigmoid,
    Tanh,
}

impl FusedActivation {
    pub fn of_gelu(gelu: &Gelu) -> Self {
        if gelu.approximate { Self::GeluTanh } else { Self::Gelu }
    }

    pub fn of(activation: &Activation) -> Option<Self> {
        match activation {
            Activation::Identity(_) => Some(Self::Identity),
            Activation::Gelu(gelu) => Some(Self::of_gelu(gelu)),
            Activation::Relu(_) => Some(Self::Relu),
            Activation::Sigmoid(_) => Some(Self::Sigmoid),
            Activation::Tanh(_) => Some(Self::Tanh),
            _ => None,
        }
    }

    fn call(self, x: Term) -> Term {
        match self {
            Self::Identity => x,
            Self::Gelu => x.gelu(),
            Self::GeluTanh => x.gelu_tanh(),
            Self::Relu => x.relu(),
            Self::Sigmoid => x.sigmoid(),
            Self::Tanh => x.tanh(),
        }
    }
}

/// A matrix product's result, and the bias that the next formula has yet to add.
pub(super) struct Product<const D: usize>(pub Tensor<D>, pub Option<Tensor<1>>);

/// The parameters of a layer norm.
pub(super) struct Norm {
    pub gain: Tensor<1>,
    pub bias: Option<Tensor<1>>,
    pub epsilon: f64,
}

impl<const D: usize> Product<D> {
    /// Adds the bias.
    pub fn finished(self) -> Result<Tensor<D>, LayerError> {
        self.activated(FusedActivation::Identity, 0.0)
    }

    /// `dropout(function(product + bias))`.
    pub fn activated(
        self,
        function: FusedActivation,
        probability: f64,
    ) -> Result<Tensor<D>, LayerError> {
        static FORMULAS: Cache<(bool, FusedActivation, Number), 2> = Cache::new();
        let (Self(product, bias), has_bias) = (&self, self.1.is_some());
        if !has_bias
            && function == FusedActivation::Identity
            && (probability == 0.0 || !product.device().is_autodiff())
        {
            return Ok(self.0);
        }
        let formula = FORMULAS.get((has_bias, function, Number(probability)), |[x, bias]| {
            function.call(if has_bias { x + bias } else { x }).dropout(probability)
        })?;
        formula.try_apply((product.clone(), bias.clone())).map(|[output]| output)
    }

    /// `residual + dropout(product + bias)`, and then the norm if there is one.
    pub fn added_to(
        self,
        residual: Tensor<D>,
        probability: f64,
        norm: Option<Norm>,
    ) -> Result<Tensor<D>, LayerError> {
        static FORMULAS: Cache<(Number, Option<Number>), 5> = Cache::new();
        let epsilon: Option<f64> = norm.as_ref().map(|norm| norm.epsilon);
        let formula = FORMULAS.get(
            (Number(probability), epsilon.map(Number)),
            |[residual, x, x_bias, gain, bias]| {
                let sum: Term = (x + x_bias).dropout(probability) + residual;
                epsilon.map_or(sum, |epsilon| standardised(sum, epsilon) * gain + bias)
            },
        )?;
        let (gain, bias) = norm.map_or((None, None), |norm| (Some(norm.gain), norm.bias));
        formula.try_apply((residual, self.0, self.1, gain, bias)).map(|[output]| output)
    }
}

fn standardised(x: Term, epsilon: f64) -> Term {
    over_root_mean_square(x - x.row_mean(), epsilon)
}

/// Epsilon is a constant and no input, so that the gradient of the root is computed once for each row.
fn over_root_mean_square(x: Term, epsilon: f64) -> Term {
    x * (x.square().row_mean() + epsilon).sqrt().recip()
}

pub(super) fn layer_norm<const D: usize>(
    x: Tensor<D>,
    norm: Norm,
) -> Result<Tensor<D>, LayerError> {
    static FORMULAS: Cache<Number, 3> = Cache::new();
    let formula = FORMULAS
        .get(Number(norm.epsilon), |[x, gain, bias]| standardised(x, norm.epsilon) * gain + bias)?;
    formula.try_apply((x, norm.gain, norm.bias)).map(|[output]| output)
}

pub(super) fn rms_norm<const D: usize>(
    x: Tensor<D>,
    gain: Tensor<1>,
    epsilon: f64,
) -> Result<Tensor<D>, LayerError> {
    static FORMULAS: Cache<Number, 2> = Cache::new();
    let formula =
        FORMULAS.get(Number(epsilon), |[x, gain]| over_root_mean_square(x, epsilon) * gain)?;
    formula.try_apply((x, gain)).map(|[output]| output)
}

/// How attention turns its scores into weights.
pub(super) struct AttentionSoftmax {
    pub scale: f64,
    /// The score of a key that a mask hides.
    pub least: f64,
    /// Whether the softmax has an extra key of score 0, so that all weights can be small.
    pub is_quiet: bool,
    pub probability: f64,
}

impl AttentionSoftmax {
    /// Each mask is true for the keys that it hides.
    pub fn weights(
        &self,
        scores: Tensor<4>,
        masks: [Option<Tensor<4, Bool>>; 2],
    ) -> Result<Tensor<4>, LayerError> {
        static FORMULAS: Cache<(bool, bool, Number), 5> = Cache::new();
        let (&Self { scale, least, is_quiet, probability }, has_mask) =
            (self, masks.iter().any(Option::is_some));
        let formula = FORMULAS.get(
            (has_mask, is_quiet, Number(probability)),
            |[x, one, other, scale, least]| {
                let x: Term =
                    if has_mask { one.max(other).select(least, x * scale) } else { x * scale };
                let shift: Term = if is_quiet { x.row_max().max(0) } else { x.row_max() }.detach();
                let weight: Term = (x - shift).exp();
                let total: Term =
                    if is_quiet { weight.row_sum() + (-shift).exp() } else { weight.row_sum() };
                (weight * total.recip()).dropout(probability)
            },
        )?;
        let [one, other] = masks;
        formula.try_apply((scores, one, other, scale, least)).map(|[output]| output)
    }
}
