//! From layers and modules to a node's saved settings, and back.

use std::{boxed::Box, format, string::String, string::ToString};

use burn::backend::{Dispatch, ops::IntTensorOps};
use burn::nn::activation;
use burn::tensor::Device;

use super::arithmetic::{Binary, Scale, Softmax};
use super::config::LayerConfig;
use super::error::Fault;
use super::layer::Layer;
use super::nn::{self, Builtin, burns, each_module};
use super::operator::Operator;
use crate::layers::{self, Computation, each_layer, types};
use crate::number::Number;

/// A node's label, and its layer unless it is a module.
type Labelled = (String, Option<Box<dyn Layer>>);

fn labelled(label: impl ToString, layer: impl Layer + 'static) -> Labelled {
    (label.to_string(), Some(Box::new(layer)))
}

macro_rules! layers {
    ($($file:ident: $name:ident($config:ident, $layer:ident), $($function:ident)*;)*) => {
        pub(super) fn init_layer(config: &LayerConfig) -> Result<Labelled, Fault> {
            Ok(match config {
                $(LayerConfig::$name(config) => {
                    let layer = config.try_init()?;
                    labelled(layer.to_string(), layer.into_rule())
                })*
                LayerConfig::Elementwise(formula) => labelled(formula, formula.clone()),
                LayerConfig::Add => labelled("Add", Binary::new(|[a, b]| [a + b], Dispatch::int_add)),
                LayerConfig::Subtract => labelled("Subtract", Binary::new(|[a, b]| [a - b], Dispatch::int_sub)),
                LayerConfig::Multiply => labelled("Multiply", Binary::new(|[a, b]| [a * b], Dispatch::int_mul)),
                LayerConfig::Scale(Scale { factor: Number(factor) }) => {
                    let scale = Computation::from(types::Elementwise::new(|[x]| [x * *factor]));
                    labelled(format!("Scale({factor})"), scale)
                }
                &LayerConfig::Softmax(Softmax { axis }) => labelled(format!("Softmax(axis {axis})"), layers::Softmax { axis, is_log: false }),
                _ => (config.module_label().unwrap_or_default().into(), None),
            })
        }

        $(
            impl From<types::$config> for Operator {
                fn from(config: types::$config) -> Self {
                    Self::of(LayerConfig::$name(config))
                }
            }

            impl From<types::$layer> for Operator {
                fn from(layer: types::$layer) -> Self {
                    types::$config::from(layer).into()
                }
            }
        )*
    };
}

each_layer!(layers);

impl<const N: usize, const M: usize> From<types::Elementwise<N, M>> for Operator {
    fn from(layer: types::Elementwise<N, M>) -> Self {
        Self::of(LayerConfig::Elementwise(layer.into()))
    }
}

macro_rules! modules {
    (modules: $($module:ident),*; activations: $($activation:ident $(as $short:literal)?),*;) => {
        /// A new module, if the config has the settings of one of Burn's.
        pub(super) fn make_module(
            config: &LayerConfig,
            device: &Device,
        ) -> Option<Result<Operator, String>> {
            Some(match config {
                $(LayerConfig::$module(settings) => settings.make(device).map(Operator::from),)*
                $(LayerConfig::$activation => Ok(activation::$activation.into()),)*
                _ => return None,
            })
        }

        $(impl From<burns::$module> for Operator {
            fn from(module: burns::$module) -> Self {
                let settings = nn::$module::of(&module);
                Self::built_in(LayerConfig::$module(settings.clone()), settings.node(module))
            }
        })*

        $(impl From<activation::$activation> for Operator {
            fn from(module: activation::$activation) -> Self {
                let forward = |module: &activation::$activation, input| nn::at_any_rank!(module, input);
                let node = nn::checked(module, |_| Ok(()), |_| None, forward);
                Self::built_in(LayerConfig::$activation, node)
            }
        })*
    };
}

each_module!(modules {});

/// The graph makes the module, on the device that `GraphBuilder::with_device` names.
impl From<burns::LayerNormConfig> for Operator {
    fn from(config: burns::LayerNormConfig) -> Self {
        Self::of(LayerConfig::LayerNorm(config.into()))
    }
}
