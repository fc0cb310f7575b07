//! What a node can be, as it is saved, and this crate's layers as nodes.

use std::{boxed::Box, format, string::String, string::ToString, vec::Vec};

use burn::tensor::{DType, Device};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::arithmetic::{Binary, Scale, Softmax};
use super::error::Fault;
use super::nn::{self, Builtin};
use super::symbol::Lens;
use super::{GraphConfig, Operator, Value};
use crate::layers::*;
use crate::ops::run::{self, Wanted};
use crate::plan::{Arity, Len, Plan};

/// A node without a module. Its methods may assume that the wiring suits the arity.
pub(super) trait Layer: Send + Sync {
    fn arity(&self) -> Arity;

    /// `None` if the number of outputs depends on an open axis.
    fn shapes(&self, inputs: &[Lens]) -> Result<Option<Vec<Lens>>, Fault>;

    /// Replaces the inputs in `values` with the outputs.
    fn run(&self, values: &mut Vec<Value>) -> Result<(), Fault>;

    fn check_wiring(&self, inputs: usize, outputs: usize) -> Result<(), String> {
        let arity = self.arity();
        Err(match arity {
            Arity::ManyToOne if inputs == 0 => "the layer needs at least 1 input".into(),
            Arity::OneToOne | Arity::OneToMany if inputs != 1 => {
                format!("the layer takes 1 input, but {inputs} are named")
            }
            Arity::TwoToOne if inputs != 2 => {
                format!("the layer takes 2 inputs, but {inputs} are named")
            }
            _ if arity != Arity::OneToMany && outputs != 1 => {
                format!("the layer has 1 output, but {outputs} are named")
            }
            _ => return Ok(()),
        })
    }
}

/// A layer's rule, and the dtype that it converts to.
struct Moving<R>(R, Option<DType>);

impl<R: Plan + Send + Sync> Layer for Moving<R> {
    fn arity(&self) -> Arity {
        R::ARITY
    }

    fn shapes(&self, inputs: &[Lens]) -> Result<Option<Vec<Lens>>, Fault> {
        let within_limits = |outputs: Option<Vec<Lens>>| {
            let least =
                |shape: &Lens| shape.iter().map(|len| len.known().unwrap_or(1)).collect::<Vec<_>>();
            outputs
                .iter()
                .flatten()
                .try_for_each(|shape| crate::plan::checked_size(&least(shape)).map(drop))?;
            Ok(outputs)
        };
        Ok(self
            .0
            .shapes(inputs)
            .and_then(within_limits)
            .map_err(|cause| self.0.blame(cause, inputs))?)
    }

    fn run(&self, values: &mut Vec<Value>) -> Result<(), Fault> {
        if let Some(Value(input)) = values.pop_if(|_| R::ARITY == Arity::OneToOne) {
            values.push(Value(run::transform(&self.0, input, None)?));
            return Ok(());
        }
        let mut inputs: SmallVec<[_; 2]> = values.drain(..).map(|value| Some(value.0)).collect();
        let outputs =
            run::forward(&self.0, &mut inputs, Wanted { dtype: self.1, ..Wanted::default() })?;
        values.extend(outputs.into_iter().map(Value));
        Ok(())
    }
}

type Labelled = (String, Option<Box<dyn Layer>>);

fn labelled(label: impl ToString, layer: impl Layer + 'static) -> Labelled {
    (label.to_string(), Some(Box::new(layer)))
}

macro_rules! catalogue {
    (
        layers: $($layer:ident($config:ident, $made:ident) $(as $dtype:ident)?),*;
        modules: $($module:ident),*;
        activations: $($activation:ident $(as $short:literal)?),*;
    ) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[allow(clippy::large_enum_variant, reason = "read only while a graph is built")]
        pub(super) enum LayerConfig {
            $($layer($config),)*
            Add,
            Subtract,
            Multiply,
            Scale(Scale),
            Softmax(Softmax),
            $($module(nn::$module),)*
            $($(#[serde(rename = $short)])? $activation,)*
            Graph(Box<GraphConfig>),
            /// A place for a module whose settings are not saved, with a label for readers.
            Module(String),
        }

        impl LayerConfig {
            /// The label, and the layer unless this is a module.
            pub fn init(&self) -> Result<Labelled, Fault> {
                Ok(match self {
                    $(Self::$layer(config) => {
                        let layer = config.try_init()?;
                        labelled(layer.to_string(), Moving(layer.rule, None $(.or(config.$dtype().map(Into::into)))?))
                    })*
                    Self::Add => labelled("Add", Binary::Add),
                    Self::Subtract => labelled("Subtract", Binary::Subtract),
                    Self::Multiply => labelled("Multiply", Binary::Multiply),
                    Self::Scale(scale) => labelled(format!("Scale({})", scale.factor.0), *scale),
                    Self::Softmax(softmax) => labelled(format!("Softmax(axis {})", softmax.axis), *softmax),
                    _ => (self.module_label().unwrap_or_default().into(), None),
                })
            }

            pub fn module_label(&self) -> Option<&str> {
                match self {
                    $(Self::$module(_) => Some(stringify!($module)),)*
                    $(Self::$activation => Some(stringify!($activation)),)*
                    Self::Graph(_) => Some("Graph"),
                    Self::Module(label) => Some(label),
                    _ => None,
                }
            }

            pub fn names_a_builtin(label: &str) -> bool {
                [$(stringify!($module),)* $(stringify!($activation),)* "Graph"].contains(&label)
            }

            /// A new module with these settings, if there are any.
            pub fn make(&self, device: &Device) -> Option<Result<Operator, String>> {
                Some(match self {
                    $(Self::$module(settings) => settings.make(device).map(Operator::from),)*
                    $(Self::$activation => Ok(burn::nn::activation::$activation.into()),)*
                    _ => return None,
                })
            }
        }

        $(
            impl From<$config> for Operator {
                fn from(config: $config) -> Self {
                    Self::of(LayerConfig::$layer(config))
                }
            }

            impl From<$made> for Operator {
                fn from(layer: $made) -> Self {
                    layer.config().clone().into()
                }
            }
        )*

        $(impl From<nn::burns::$module> for Operator {
            fn from(module: nn::burns::$module) -> Self {
                let settings = nn::$module::of(&module);
                settings.clone().operator(module, LayerConfig::$module(settings))
            }
        })*

        $(impl From<burn::nn::activation::$activation> for Operator {
            fn from(module: burn::nn::activation::$activation) -> Self {
                let forward = |module: &burn::nn::activation::$activation, input| nn::at_any_rank!(module, input);
                nn::checked(module, LayerConfig::$activation, |_| Ok(()), |_| None, forward)
            }
        })*
    };
}

/// The graph makes the module, on the device that `GraphBuilder::with_device` names.
impl From<nn::burns::LayerNormConfig> for Operator {
    fn from(config: nn::burns::LayerNormConfig) -> Self {
        Self::of(LayerConfig::LayerNorm(config.into()))
    }
}

catalogue! {
    layers:
        Concat(ConcatLayerConfig, ConcatLayer) as dtype,
        Stack(StackLayerConfig, StackLayer),
        Split(SplitLayerConfig, SplitLayer),
        Unstack(UnstackLayerConfig, UnstackLayer),
        Slice(SliceLayerConfig, SliceLayer),
        Reshape(ReshapeLayerConfig, ReshapeLayer),
        Flatten(FlattenLayerConfig, FlattenLayer),
        ExpandDims(ExpandDimsLayerConfig, ExpandDimsLayer),
        Squeeze(SqueezeLayerConfig, SqueezeLayer),
        Permute(PermuteLayerConfig, PermuteLayer),
        Rearrange(RearrangeLayerConfig, RearrangeLayer),
        Repeat(RepeatLayerConfig, RepeatLayer),
        Reduce(ReduceLayerConfig, ReduceLayer),
        Pad(PadLayerConfig, PadLayer),
        Roll(RollLayerConfig, RollLayer),
        Flip(FlipLayerConfig, FlipLayer),
        Unfold(UnfoldLayerConfig, UnfoldLayer),
        Fold(FoldLayerConfig, FoldLayer),
        Unfold4d(Unfold4dLayerConfig, Unfold4dLayer),
        Fold4d(Fold4dLayerConfig, Fold4dLayer),
        Take(TakeLayerConfig, TakeLayer),
        Pack(PackLayerConfig, PackLayer),
        Unpack(UnpackLayerConfig, UnpackLayer);
    modules:
        Linear, Embedding, Conv1d, Conv2d, ConvTranspose2d, MaxPool2d, AvgPool2d, AdaptiveAvgPool2d,
        LayerNorm, RmsNorm, BatchNorm, GroupNorm, Dropout, Gelu;
    activations: Relu, Sigmoid, Tanh, SiLU as "silu";
}
