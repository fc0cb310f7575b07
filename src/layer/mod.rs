//! What all layers share, so that a file in `layers/` holds only what is particular to one.
//!
//! A layer is a struct with the fields `config` and `rule`, and its config has a private
//! method `build`.

pub(crate) mod config;
mod methods;

pub(crate) use methods::{many_to_one, one_to_many, one_to_one, twins};

/// Makes a config a Burn `Config` with `init`, and its layer a `Module` without parameters.
macro_rules! layer {
    ($config:ident => $layer:ident, $example:literal) => {
        $crate::layer::config::json_config!($config);

        impl $config {
            $crate::layer::twins! {
                concat!("let config = ", $example, ";\n");

                /// Checks the settings and makes the layer.
                #[example("let layer = config", "()", "assert_eq!(layer.num_params(), 0);")]
                fn init | try_init [] (&self) -> $layer {
                    self.build()
                }
            }
        }

        impl burn::module::Module for $layer {
            burn::empty!(module);
        }

        impl burn::module::ModuleDisplayDefault for $layer {
            fn content(&self, content: burn::module::Content) -> Option<burn::module::Content> {
                content.add_formatted(self).optional()
            }
        }

        impl burn::module::ModuleDisplay for $layer {}
    };
}
pub(crate) use layer;

/// Prints a layer as its errors name it.
macro_rules! display_rule {
    ($layer:ident) => {
        impl core::fmt::Display for $layer {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.write_str(&$crate::plan::Rule::label(&self.rule))
            }
        }
    };
}
pub(crate) use display_rule;
