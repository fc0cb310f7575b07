//! What is the same for all layers, so that a file in `layers/` holds only what is particular.

pub(crate) mod config;

/// What a layer's file needs.
pub(crate) mod prelude {
    pub(crate) use alloc::{format, string::String, sync::Arc, vec, vec::Vec};
    pub(crate) use core::ops::Deref;

    pub(crate) use burn::tensor::{DType, FloatDType, Int, Tensor, kind::Basic};
    pub(crate) use num_traits::PrimInt;
    pub(crate) use serde::{Deserialize, Serialize};

    pub(crate) use super::{layer, twins};
    pub(crate) use crate::error::{Cause, LayerError};
    pub(crate) use crate::formula::{Formula, Term};
    pub(crate) use crate::limits::check_limit;
    pub(crate) use crate::plan::*;
    pub(crate) use crate::run::{self, TensorList};
}

/// A layer in a summary.
pub(crate) fn describe(
    rule: &dyn crate::plan::Rule,
    f: &mut core::fmt::Formatter<'_>,
) -> core::fmt::Result {
    f.write_str(&rule.label())?;
    rule.output_dtype().map_or(Ok(()), |dtype| write!(f, " to {}", dtype.name()))
}

/// Defines functions or methods, each with the twin that `#[twin(..)]` names. The body gives a
/// `Result`: the twin returns it, and the plain one panics on an error, at its caller's line.
///
/// A second name in `#[twin(..)]` is bound to what becomes of an index out of range on a GPU. Only
/// the twin always waits to report it.
macro_rules! twins {
    ($(
        $(#[doc $($doc:tt)*])*
        #[twin($twin:ident $(, $bad_index:ident)?)]
        pub fn $name:ident $(<$($generic:ident $($constant:ident)?: $bound:path),* $(,)?>)?
            ($(&$this:ident $(,)?)? $($argument:ident: $type:ty),* $(,)?) -> $output:ty $body:block
    )*) => {$(
        $(#[doc $($doc)*])*
        ///
        /// # Panics
        #[doc = concat!("Where `", stringify!($twin), "` returns an error.")]
        #[track_caller]
        #[inline]
        #[allow(clippy::redundant_closure_call, reason = "it gives `?` a place to return to")]
        pub fn $name $(<$($generic $($constant)?: $bound),*>)?
            ($(&$this,)? $($argument: $type),*) -> $output
        {
            $(let $bad_index = $crate::run::BadIndex::NanIfFloat;)?
            $crate::error::or_panic((|| -> Result<$output, $crate::LayerError> { $body })())
        }

        #[doc = concat!("`", stringify!($name), "`, with an error in place of a panic.")]
        #[inline]
        pub fn $twin $(<$($generic $($constant)?: $bound),*>)?
            ($(&$this,)? $($argument: $type),*) -> Result<$output, $crate::LayerError>
        {
            $(let $bad_index = $crate::run::BadIndex::Error;)?
            $body
        }
    )*};
}
pub(crate) use twins;

/// Gives a config `init` and Burn's `Config`, and its layer `output_shape` and `Module`.
///
/// The layer has the field `config`, which is its rule. A config that must be parsed names the
/// method for that and its result, which the layer then has in the field `rule`.
macro_rules! layer {
    ($config:ident => $layer:ident, $arity:ident) => {
        impl LayerName for $config {
            fn name(&self) -> &'static str {
                stringify!($layer)
            }
        }

        layer!(@all $config => $layer, $arity, config, |settings| $layer { config: settings.clone().checked()? });
    };
    ($config:ident => $layer:ident, $arity:ident, $parse:ident: $rule:ty) => {
        layer!(@all $config => $layer, $arity, rule, |settings| {
            let rule: $rule = settings.$parse()?;
            $layer { config: settings.clone(), rule }
        });
    };
    (@all $config:ident => $layer:ident, $arity:ident, $rule:ident, |$settings:ident| $made:expr) => {
        $crate::layer::config::json_config!($config);

        impl $config {
            twins!(
                /// Checks the settings and makes the layer.
                #[twin(try_init)]
                pub fn init(&self) -> $layer {
                    let $settings = self;
                    Ok($made)
                }
            );
        }

        impl $layer {
            layer!(@shapes $arity, $rule);

            #[cfg(feature = "std")]
            pub(crate) fn into_rule(self) -> impl Plan<Op: run::erased::Execute> + Send + Sync {
                self.$rule
            }
        }

        impl From<$layer> for $config {
            fn from(layer: $layer) -> Self {
                layer.config
            }
        }

        impl core::fmt::Display for $layer {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                $crate::layer::describe(&self.$rule, f)
            }
        }

        layer!(@module [] $layer);
    };
    (@module [$($generics:tt)*] $layer:ty) => {
        impl<$($generics)*> burn::module::Module for $layer {
            burn::empty!(module);
        }

        impl<$($generics)*> burn::module::ModuleDisplayDefault for $layer {
            fn content(&self, content: burn::module::Content) -> Option<burn::module::Content> {
                content.add_formatted(self).optional()
            }
        }

        impl<$($generics)*> burn::module::ModuleDisplay for $layer {}
    };
    (@shapes OneToOne, $rule:ident) => {
        layer!(@shape $rule, (input_shape: impl AsRef<[usize]>) => [input_shape]);
    };
    (@shapes ManyToOne, $rule:ident) => {
        layer!(@shape $rule, (input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>) => input_shapes);
    };
    (@shapes TwoToOne, $rule:ident) => {
        layer!(@shape $rule, (input_shape: impl AsRef<[usize]>, other_shape: impl AsRef<[usize]>)
            => [input_shape.as_ref(), other_shape.as_ref()]);
    };
    (@shapes ThreeToOne, $rule:ident) => {
        layer!(@shape $rule, (input_shape: impl AsRef<[usize]>, indices_shape: impl AsRef<[usize]>, values_shape: impl AsRef<[usize]>)
            => [input_shape.as_ref(), indices_shape.as_ref(), values_shape.as_ref()]);
    };
    (@shapes OneToMany, $rule:ident) => {
        twins!(
            /// The pieces' shapes, without any data.
            #[twin(try_output_shapes)]
            pub fn output_shapes(&self, input_shape: impl AsRef<[usize]>) -> Vec<Vec<usize>> {
                run::output_shapes(&self.$rule, input_shape.as_ref())
            }
        );
    };
    (@shape $rule:ident, ($($arguments:tt)*) => $shapes:expr) => {
        twins!(
            /// The output's shape, without any data.
            #[twin(try_output_shape)]
            pub fn output_shape(&self, $($arguments)*) -> Vec<usize> {
                run::output_shape(&self.$rule, $shapes)
            }
        );
    };
}
pub(crate) use layer;
