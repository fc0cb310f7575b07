//! What all layers share, so that a file in `layers/` holds only what is particular to one.

pub(crate) mod config;
pub(crate) mod saved;

/// Makes a config a Burn `Config`, and its layer a `Module` without parameters. The layer has
/// the fields `config` and `rule`, and prints as its errors name it, or as `$label` says.
macro_rules! module {
    ($config:ident => $layer:ident) => {
        $crate::layer::module!($config => $layer, |layer| $crate::plan::Rule::label(&layer.rule));
    };
    ($config:ident => $layer:ident, |$it:ident| $label:expr) => {
        $crate::layer::config::json_config!($config);

        impl $layer {
            /// The settings that the layer was made from.
            pub fn config(&self) -> &$config {
                &self.config
            }
        }

        impl core::fmt::Display for $layer {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                let $it = self;
                f.write_str(&$label)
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
pub(crate) use module;
