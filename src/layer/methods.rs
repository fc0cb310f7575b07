//! The methods of the three kinds of layer. Each macro takes a config and its shapes, from
//! which it writes the methods' examples.

/// Defines methods and their `try_` twins. An example is the setup, what comes before the
/// method's name, its arguments and a check.
macro_rules! twins {
    ($setup:expr; $(
        $(#[doc = $doc:expr])*
        #[example($before:expr, $arguments:expr, $check:expr)]
        fn $name:ident | $try_name:ident [$($generics:tt)*]
            (&$self:ident $(, $argument:ident: $type:ty)*) -> $output:ty $body:block
    )*) => {$(
        $(#[doc = $doc])*
        ///
        /// # Panics
        #[doc = concat!("Where [`Self::", stringify!($try_name), "`] returns an error.")]
        ///
        #[doc = $crate::layer::twins!(@example $setup, $before, $name, $arguments, "", $check)]
        #[track_caller]
        #[inline]
        pub fn $name<$($generics)*>(&$self $(, $argument: $type)*) -> $output {
            $crate::error::or_panic($self.$try_name($($argument),*))
        }

        #[doc = concat!("[`Self::", stringify!($name), "`], with an error in place of a panic.")]
        ///
        #[doc = $crate::layer::twins!(@example $setup, $before, $try_name, $arguments, ".unwrap()", $check)]
        #[inline]
        pub fn $try_name<$($generics)*>(&$self $(, $argument: $type)*)
            -> Result<$output, $crate::LayerError> $body
    )*};
    (@example $setup:expr, $before:expr, $name:ident, $arguments:expr, $unwrap:literal, $check:expr) => {
        concat!(
            "```\n# use burn::{prelude::*, tensor::*};\n# use burn_shape_layers::prelude::*;\n",
            "# let device = Device::default();\n",
            $setup, $before, ".", stringify!($name), $arguments, $unwrap, ";\n", $check, "\n```"
        )
    };
}
pub(crate) use twins;

/// `[D] -> D` declares a layer that keeps the rank, and `[D, D2] -> D2` one that changes it.
macro_rules! one_to_one {
    (
        $layer:ident [$($ranks:ident),*] -> $out:ident,
        $config:literal, $input_rank:literal $input:literal => $output_rank:literal $output:literal
    ) => {
        $crate::layer::display_rule!($layer);

        impl $layer {
            $crate::layer::twins! {
                concat!("let layer = ", $config, ".init();\n");

                /// Applies the layer to a float, int or bool tensor.
                #[example(
                    concat!(
                        "let input = Tensor::<", $input_rank, ">::zeros(", $input, ", &device);\n",
                        "let output: Tensor<", $output_rank, "> = layer"
                    ),
                    "(input)",
                    concat!("assert_eq!(output.dims(), ", $output, ");")
                )]
                fn forward | try_forward [$(const $ranks: usize,)* K: burn::tensor::kind::Basic]
                    (&self, input: burn::tensor::Tensor<D, K>) -> burn::tensor::Tensor<$out, K>
                {
                    $crate::ops::typed::transform(&self.rule, input)
                }

                /// The input's gradient, for callers who keep no tape.
                #[example(
                    concat!(
                        "let grad_output = Tensor::<", $output_rank, ">::ones(", $output, ", &device);\n",
                        "let grad: Tensor<", $input_rank, "> = layer"
                    ),
                    concat!("(grad_output, ", $input, ")"),
                    concat!("assert_eq!(grad.dims(), ", $input, ");")
                )]
                fn backward | try_backward [$(const $ranks: usize),*]
                    (&self, grad_output: burn::tensor::Tensor<$out>, input_shape: impl AsRef<[usize]>)
                    -> burn::tensor::Tensor<D>
                {
                    $crate::ops::typed::transform_gradient(&self.rule, grad_output, input_shape.as_ref())
                }

                /// The output's shape, without any data.
                #[example(
                    "let shape = layer",
                    concat!("(", $input, ")"),
                    concat!("assert_eq!(shape, ", $output, ");")
                )]
                fn output_shape | try_output_shape []
                    (&self, input_shape: impl AsRef<[usize]>) -> alloc::vec::Vec<usize>
                {
                    Ok($crate::plan::OneToOne::plan(&self.rule, input_shape.as_ref())?.output.to_vec())
                }
            }
        }
    };
}
pub(crate) use one_to_one;

/// The example's pieces all have the shape `$piece`, and there are two.
macro_rules! one_to_many {
    (
        $layer:ident [$($ranks:ident),*] -> $out:ident,
        $config:literal, $input_rank:literal $input:literal => $piece_rank:literal $piece:literal
    ) => {
        $crate::layer::display_rule!($layer);

        impl $layer {
            $crate::layer::twins! {
                concat!(
                    "let layer = ", $config, ".init();\n",
                    "let input = Tensor::<", $input_rank, ">::zeros(", $input, ", &device);\n"
                );

                /// Cuts a float, int or bool tensor into views.
                #[example(
                    concat!("let pieces: Vec<Tensor<", $piece_rank, ">> = layer"),
                    "(input)",
                    concat!("assert_eq!(pieces[1].dims(), ", $piece, ");")
                )]
                fn forward | try_forward [$(const $ranks: usize,)* K: burn::tensor::kind::Basic]
                    (&self, input: burn::tensor::Tensor<D, K>)
                    -> alloc::vec::Vec<burn::tensor::Tensor<$out, K>>
                {
                    $crate::ops::typed::split(&self.rule, input)
                }

                /// The pieces as an array, whose length is inferred and checked.
                #[example(
                    concat!("let [first, second]: [Tensor<", $piece_rank, ">; _] = layer"),
                    "(input)",
                    "assert_eq!(first.dims(), second.dims());"
                )]
                fn forward_array | try_forward_array
                    [$(const $ranks: usize,)* const N: usize, K: burn::tensor::kind::Basic]
                    (&self, input: burn::tensor::Tensor<D, K>) -> [burn::tensor::Tensor<$out, K>; N]
                {
                    $crate::ops::typed::split_array(&self.rule, input)
                }

                /// The input's gradient in one pass, for callers who keep no tape. The pieces'
                /// gradients are tensors, or options with `None` for an unused piece.
                #[example(
                    concat!(
                        "let first = Tensor::<", $piece_rank, ">::ones(", $piece, ", &device);\n",
                        "let grad: Tensor<", $input_rank, "> = layer"
                    ),
                    "([Some(first), None], input.dims())",
                    "assert_eq!(grad.dims(), input.dims());"
                )]
                fn backward | try_backward [$(const $ranks: usize),*] (
                    &self,
                    grad_outputs: impl IntoIterator<Item = impl Into<Option<burn::tensor::Tensor<$out>>>>,
                    input_shape: impl AsRef<[usize]>
                ) -> burn::tensor::Tensor<D> {
                    $crate::ops::typed::split_gradient(&self.rule, grad_outputs, input_shape.as_ref())
                }

                /// The pieces' shapes, without any data.
                #[example(
                    "let shapes = layer",
                    "(input.dims())",
                    concat!("assert_eq!(shapes, [", $piece, "; 2]);")
                )]
                fn output_shapes | try_output_shapes []
                    (&self, input_shape: impl AsRef<[usize]>) -> alloc::vec::Vec<alloc::vec::Vec<usize>>
                {
                    Ok($crate::plan::OneToMany::plan(&self.rule, input_shape.as_ref())?.piece_shapes())
                }
            }
        }
    };
}
pub(crate) use one_to_many;

/// The layer also has a method `dtype`. The example joins two inputs of shape `$input`.
macro_rules! many_to_one {
    (
        $layer:ident [$($ranks:ident),*] -> $out:ident,
        $config:literal, $input_rank:literal $input:literal => $output_rank:literal $output:literal
    ) => {
        impl $layer {
            $crate::layer::twins! {
                concat!("let layer = ", $config, ".init();\n");

                /// Joins float, int or bool tensors in one pass.
                #[example(
                    concat!(
                        "let input = Tensor::<", $input_rank, ">::zeros(", $input, ", &device);\n",
                        "let output: Tensor<", $output_rank, "> = layer"
                    ),
                    "([input.clone(), input])",
                    concat!("assert_eq!(output.dims(), ", $output, ");")
                )]
                fn forward | try_forward [$(const $ranks: usize,)* K: burn::tensor::kind::Basic]
                    (&self, inputs: impl IntoIterator<Item = burn::tensor::Tensor<D, K>>)
                    -> burn::tensor::Tensor<$out, K>
                {
                    $crate::ops::typed::join(&self.rule, inputs, self.dtype())
                }

                /// The inputs' gradients, as views of the output's, for callers who keep no tape.
                #[example(
                    concat!(
                        "let grad_output = Tensor::<", $output_rank, ">::ones(", $output, ", &device);\n",
                        "let grads: Vec<Tensor<", $input_rank, ">> = layer"
                    ),
                    concat!("(grad_output, [", $input, "; 2])"),
                    concat!("assert_eq!(grads[1].dims(), ", $input, ");")
                )]
                fn backward | try_backward [$(const $ranks: usize),*] (
                    &self,
                    grad_output: burn::tensor::Tensor<$out>,
                    input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>
                ) -> alloc::vec::Vec<burn::tensor::Tensor<D>> {
                    $crate::ops::typed::join_gradient(&self.rule, grad_output, input_shapes, None)
                }

                /// The output's shape, without any data.
                #[example(
                    "let shape = layer",
                    concat!("([", $input, "; 2])"),
                    concat!("assert_eq!(shape, ", $output, ");")
                )]
                fn output_shape | try_output_shape []
                    (&self, input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>)
                    -> alloc::vec::Vec<usize>
                {
                    Ok($crate::ops::typed::plan_join(&self.rule, input_shapes)?.shape().to_vec())
                }
            }
        }
    };
}
pub(crate) use many_to_one;
