//! This crate's layers as nodes.

use std::{boxed::Box, format, string::String, vec, vec::Vec};

use burn::tensor::DType;
use serde::{Deserialize, Serialize};

use super::error::Fault;
use super::{Operator, Value};
use crate::layers::*;
use crate::ops::{run, typed};
use crate::plan::{ManyToOne, OneToMany, OneToOne};

macro_rules! catalogue {
    ($($variant:ident($config:ident, $layer:ident): |$made:ident| $step:expr;)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[allow(clippy::large_enum_variant, reason = "read only while a graph is built")]
        pub(super) enum LayerConfig {
            $($variant($config),)*
            /// A place for a module, with a label for readers.
            Module(String),
        }

        impl LayerConfig {
            /// The label, and the rule unless this is a module.
            pub fn init(&self) -> Result<(String, Option<Layer>), Fault> {
                Ok(match self {
                    $(Self::$variant(config) => {
                        let $made = config.try_init()?;
                        (format!("{}", $made), Some($step))
                    })*
                    Self::Module(label) => (label.clone(), None),
                })
            }
        }

        $(
            impl From<$config> for Operator {
                fn from(config: $config) -> Self {
                    Self { config: LayerConfig::$variant(config), module: None }
                }
            }

            impl From<$layer> for Operator {
                fn from(layer: $layer) -> Self {
                    layer.config.into()
                }
            }
        )*
    };
}

catalogue! {
    Concat(ConcatLayerConfig, ConcatLayer): |layer| Layer::Join(layer.dtype(), Box::new(layer.rule));
    Stack(StackLayerConfig, StackLayer): |layer| Layer::Join(None, Box::new(layer.rule));
    Split(SplitLayerConfig, SplitLayer): |layer| Layer::Split(Box::new(layer.rule));
    Unstack(UnstackLayerConfig, UnstackLayer): |layer| Layer::Split(Box::new(layer.rule));
    Slice(SliceLayerConfig, SliceLayer): |layer| Layer::Transform(Box::new(layer.rule));
    Reshape(ReshapeLayerConfig, ReshapeLayer): |layer| Layer::Transform(Box::new(layer.rule));
    Flatten(FlattenLayerConfig, FlattenLayer): |layer| Layer::Transform(Box::new(layer.rule));
    ExpandDims(ExpandDimsLayerConfig, ExpandDimsLayer): |layer| Layer::Transform(Box::new(layer.rule));
    Squeeze(SqueezeLayerConfig, SqueezeLayer): |layer| Layer::Transform(Box::new(layer.rule));
    Permute(PermuteLayerConfig, PermuteLayer): |layer| Layer::Transform(Box::new(layer.rule));
    Rearrange(RearrangeLayerConfig, RearrangeLayer): |layer| Layer::Transform(Box::new(layer.rule));
    Repeat(RepeatLayerConfig, RepeatLayer): |layer| Layer::Transform(Box::new(layer.rule));
}

pub(super) enum Layer {
    Transform(Box<dyn OneToOne + Send + Sync>),
    Split(Box<dyn OneToMany + Send + Sync>),
    Join(Option<DType>, Box<dyn ManyToOne + Send + Sync>),
}

impl Layer {
    /// The other methods assume that this passed.
    pub fn check_wiring(&self, inputs: usize, outputs: usize) -> Result<(), String> {
        match self {
            Self::Join(..) if inputs == 0 => Err("the layer needs at least 1 input".into()),
            Self::Transform(_) | Self::Split(_) if inputs != 1 => {
                Err(format!("the layer takes 1 input, but {inputs} are named"))
            }
            Self::Transform(_) | Self::Join(..) if outputs != 1 => {
                Err(format!("the layer has 1 output, but {outputs} are named"))
            }
            _ => Ok(()),
        }
    }

    pub fn shapes(&self, inputs: &[Vec<usize>]) -> Result<Vec<Vec<usize>>, Fault> {
        Ok(match self {
            Self::Transform(rule) => vec![rule.plan(&inputs[0])?.output.to_vec()],
            Self::Split(rule) => rule.plan(&inputs[0])?.piece_shapes(),
            Self::Join(_, rule) => vec![typed::plan_join(&**rule, inputs)?.shape().to_vec()],
        })
    }

    /// Replaces the inputs in `values` with the outputs.
    #[inline]
    pub fn run(&self, values: &mut Vec<Value>) -> Result<(), Fault> {
        let mut only = || values.pop().expect("the wiring was checked").0;
        match self {
            Self::Transform(rule) => {
                let output = run::transform(&**rule, only(), None)?;
                values.push(Value(output));
            }
            Self::Split(rule) => {
                let pieces = run::split(&**rule, only(), None, None)?;
                values.extend(pieces.into_iter().map(Value));
            }
            Self::Join(dtype, rule) => {
                let inputs = values.drain(..).map(|value| Some(value.0)).collect();
                values.push(Value(run::join(&**rule, inputs, *dtype, None)?));
            }
        }
        Ok(())
    }
}
