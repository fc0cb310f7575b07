//! The table of Burn's modules. The structs are the saved format, so no field may change.

use std::{format, vec, vec::Vec};

use burn::backend::ops::conv::calculate_conv_transpose_output_size;
use burn::module::Param;
use burn::tensor::{DType, Device, Int, Tensor};
use serde::{Deserialize, Serialize};

use super::builtin::{Builtin, Checked, at_any_rank, burns};
use super::window::{Margin1d, Margin2d, Rounding, SlidingAxis, slide};
use crate::graph::error::caught;
use crate::graph::symbol::{Expr, SymbolicShape};
use crate::graph::value::Value;
use crate::nn::epsilon;
use crate::number::Number;
use crate::plan::Len;
use crate::{Cause, ops};

fn require_rank(shape: &[Expr], rank: usize) -> Checked {
    if shape.len() == rank { Ok(()) } else { Err(format!("the module takes rank {rank}")) }
}

/// Replaces the length `from` on an axis with `to`.
fn map_axis(shape: &mut [Expr], axis: usize, [from, to]: [usize; 2]) -> Checked {
    let len = shape.get_mut(axis).filter(|len| len.agreed(&from.into()).is_some());
    *len.ok_or_else(|| format!("axis {axis} must have length {from}"))? = to.into();
    Ok(())
}

fn map_last(shape: &mut [Expr], lens: [usize; 2]) -> Checked {
    map_axis(shape, shape.len().saturating_sub(1), lens)
}

fn convolve(shape: &mut [Expr], channels: Option<[usize; 2]>, windows: &[SlidingAxis]) -> Checked {
    require_rank(shape, windows.len() + 2)?;
    channels.map_or(Ok(()), |channels| map_axis(shape, 1, channels))?;
    slide(windows, shape)
}

/// Whether a record holds the weight transposed. Asking its values would initialise it.
fn has_column_layout(weight: &Param<Tensor<2>>) -> bool {
    let probe = Tensor::zeros([1, 2], &weight.lazy_device());
    caught(|| weight.clone().transform_for_load(probe, weight.id).dims()) == Ok([2, 1])
}

/// Until a weight is initialised, Burn gives its shape as a record has it.
fn features(weight: &Param<Tensor<2>>) -> [usize; 2] {
    let [rows, columns] = weight.lazy_shape().dims();
    if !weight.is_initialized() && has_column_layout(weight) {
        [columns, rows]
    } else {
        [rows, columns]
    }
}

impl From<burns::LayerNormConfig> for LayerNorm {
    fn from(config: burns::LayerNormConfig) -> Self {
        Self { features: config.d_model, epsilon: Number(config.epsilon), bias: config.bias }
    }
}

/// Burn's `Embedding` reads out of range on a GPU, and dequantizes all of its table.
fn embed(module: &burns::Embedding, ids: Value) -> Checked<Value> {
    let (ids, table): (Tensor<2, Int>, _) = (ids.typed()?, module.weight.val());
    // A take would count a negative one from the end.
    if let least @ ..0 = ids.clone().min().into_scalar::<i64>() {
        let len = table.dims()[0];
        return Err(format!("{}", Cause::IndexOutOfRange { index: least.into(), axis: 0, len }));
    }
    let rows = ops::try_take::<2, 2, 3, _>(table, 0, ids);
    rows.map(Value::from).map_err(|error| format!("{}", error.cause()))
}

/// Each entry reads its fields from the module `m`; the rest has them in scope by name.
/// `fixed` is a `forward` that takes one rank, `any` one that is generic, and `rows` a lookup.
macro_rules! modules {
    (|$m:ident, $device:ident, $shape:ident| $(
        $name:ident, $rank:ident { $($field:ident: $type:ty = $read:expr,)* }
        size: [$($size:expr),*], dtype: $dtype:expr, init: $init:expr, shape: $rule:expr;
    )*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct $name {
            $($field: $type,)*
        }

        #[allow(unused_variables, reason = "each method uses some of the fields")]
        impl Builtin for $name {
            type Module = burns::$name;

            fn of($m: &burns::$name) -> Self {
                Self { $($field: $read,)* }
            }

            fn size(&self) -> Vec<usize> {
                let Self { $($field),* } = self.clone();
                vec![1, $($size),*]
            }

            fn init(&self, $device: &Device) -> burns::$name {
                let Self { $($field),* } = self.clone();
                $init
            }

            fn reshape(&self, $shape: &mut SymbolicShape) -> Checked {
                let Self { $($field),* } = self.clone();
                $rule
            }

            fn dtype($m: &burns::$name) -> Option<DType> {
                $dtype
            }

            fn forward(module: &burns::$name, input: Value) -> Checked<Value> {
                modules!(@$rank module, input)
            }
        }
    )*};
    (@fixed $module:ident, $input:ident) => {
        Ok($module.forward($input.typed()?).into())
    };
    (@rows $module:ident, $input:ident) => {
        embed($module, $input)
    };
    (@any $module:ident, $input:ident) => {
        at_any_rank!($module, $input)
    };
}

modules! {
    |m, device, shape|

    Linear, any {
        features: [usize; 2] = features(&m.weight),
        bias: bool = m.bias.is_some(),
        column_layout: bool = has_column_layout(&m.weight),
    }
    size: [features[0], features[1]], dtype: Some(m.weight.dtype()),
    init: burns::LinearConfig::new(features[0], features[1])
        .with_layout(if column_layout { burns::LinearLayout::Col } else { burns::LinearLayout::Row })
        .with_bias(bias).init(device),
    shape: map_last(shape, features);

    Embedding, rows {
        rows: usize = m.weight.lazy_shape()[0],
        features: usize = m.weight.lazy_shape()[1],
    }
    size: [rows, features], dtype: Some(m.weight.dtype()),
    init: burns::EmbeddingConfig::new(rows, features).init(device),
    shape: require_rank(shape, 2).map(|()| shape.push(features.into()));

    Conv1d, fixed {
        channels: [usize; 2] = [m.weight.lazy_shape()[1] * m.groups, m.weight.lazy_shape()[0]],
        kernel: usize = m.kernel_size,
        stride: usize = m.stride,
        dilation: usize = m.dilation,
        padding: Margin1d = Margin1d::of(&m.padding),
        groups: usize = m.groups,
        bias: bool = m.bias.is_some(),
    }
    size: [channels[0], channels[1], kernel], dtype: Some(m.weight.dtype()),
    init: burns::Conv1dConfig::new(channels[0], channels[1], kernel)
        .with_stride(stride).with_dilation(dilation).with_padding(padding.config())
        .with_groups(groups).with_bias(bias).init(device),
    shape: {
        let window = SlidingAxis { size: kernel, stride, dilation, margin: padding, rounding: Rounding::Down };
        convolve(shape, Some(channels), &[window])
    };

    Conv2d, fixed {
        channels: [usize; 2] = [m.weight.lazy_shape()[1] * m.groups, m.weight.lazy_shape()[0]],
        kernel: [usize; 2] = m.kernel_size,
        stride: [usize; 2] = m.stride,
        dilation: [usize; 2] = m.dilation,
        padding: Margin2d = Margin2d::of(&m.padding),
        groups: usize = m.groups,
        bias: bool = m.bias.is_some(),
    }
    size: [channels[0], channels[1], kernel[0], kernel[1]], dtype: Some(m.weight.dtype()),
    init: burns::Conv2dConfig::new(channels, kernel)
        .with_stride(stride).with_dilation(dilation).with_padding(padding.config())
        .with_groups(groups).with_bias(bias).init(device),
    shape: {
        let windows = SlidingAxis::pair([kernel, stride, dilation], &padding, Rounding::Down);
        convolve(shape, Some(channels), &windows)
    };

    ConvTranspose2d, fixed {
        channels: [usize; 2] = [m.weight.lazy_shape()[0], m.weight.lazy_shape()[1] * m.groups],
        kernel: [usize; 2] = m.kernel_size,
        stride: [usize; 2] = m.stride,
        dilation: [usize; 2] = m.dilation,
        padding: [usize; 2] = m.padding,
        padding_out: [usize; 2] = m.padding_out,
        groups: usize = m.groups,
        bias: bool = m.bias.is_some(),
    }
    size: [channels[0], channels[1], kernel[0], kernel[1]], dtype: Some(m.weight.dtype()),
    init: burns::ConvTranspose2dConfig::new(channels, kernel)
        .with_stride(stride).with_dilation(dilation).with_padding(padding)
        .with_padding_out(padding_out).with_groups(groups).with_bias(bias).init(device),
    shape: {
        require_rank(shape, 4)?;
        map_axis(shape, 1, channels)?;
        (0..2).try_for_each(|at| {
            let first = calculate_conv_transpose_output_size(
                kernel[at].max(1), stride[at], 0, padding_out[at], dilation[at], 1,
            );
            let later = shape[2 + at].checked_minus(&1.into());
            let uncropped = later.map(|later| later.times(&stride[at].into()).plus(&first.into()));
            let len = uncropped.and_then(|len| len.checked_minus(&padding[at].times(&2).into()));
            shape[2 + at] = len.ok_or_else(|| format!("axis {} is too short", 2 + at))?;
            Ok(())
        })
    };

    MaxPool2d, fixed {
        kernel: [usize; 2] = m.kernel_size,
        stride: [usize; 2] = m.stride,
        dilation: [usize; 2] = m.dilation,
        padding: Margin2d = Margin2d::of(&m.padding),
        ceil_mode: bool = m.ceil_mode,
    }
    size: [], dtype: None,
    init: burns::MaxPool2d {
        kernel_size: kernel, stride, dilation, padding: padding.config(), ceil_mode,
    },
    shape: {
        let rounding = Rounding::UpForMax.if_ceil(ceil_mode);
        convolve(shape, None, &SlidingAxis::pair([kernel, stride, dilation], &padding, rounding))
    };

    AvgPool2d, fixed {
        kernel: [usize; 2] = m.kernel_size,
        stride: [usize; 2] = m.stride,
        padding: Margin2d = Margin2d::of(&m.padding),
        count_include_pad: bool = m.count_include_pad,
        ceil_mode: bool = m.ceil_mode,
    }
    size: [], dtype: None,
    init: burns::AvgPool2d {
        kernel_size: kernel, stride, padding: padding.config(), count_include_pad, ceil_mode,
    },
    shape: {
        let rounding = Rounding::UpForAverage.if_ceil(ceil_mode);
        convolve(shape, None, &SlidingAxis::pair([kernel, stride, [1, 1]], &padding, rounding))
    };

    AdaptiveAvgPool2d, fixed { output_size: [usize; 2] = m.output_size, }
    size: [output_size[0], output_size[1]], dtype: None,
    init: burns::AdaptiveAvgPool2d { output_size },
    shape: require_rank(shape, 4).map(|()| shape[2..].clone_from_slice(&output_size.map(Expr::from)));

    LayerNorm, any {
        features: usize = m.gamma.lazy_shape()[0],
        epsilon: Number = Number(epsilon(m)),
        bias: bool = m.beta.is_some(),
    }
    size: [features], dtype: Some(m.gamma.dtype()),
    init: burns::LayerNormConfig::new(features).with_epsilon(epsilon.0).with_bias(bias).init(device),
    shape: map_last(shape, [features; 2]);

    RmsNorm, any {
        features: usize = m.gamma.lazy_shape()[0],
        epsilon: Number = Number(m.epsilon),
    }
    size: [features], dtype: Some(m.gamma.dtype()),
    init: burns::RmsNormConfig::new(features).with_epsilon(epsilon.0).init(device),
    shape: map_last(shape, [features; 2]);

    BatchNorm, any {
        channels: usize = m.gamma.lazy_shape()[0],
        epsilon: Number = Number(m.epsilon),
        momentum: Number = Number(m.momentum),
    }
    size: [channels], dtype: Some(m.gamma.dtype()),
    init: burns::BatchNormConfig::new(channels)
        .with_epsilon(epsilon.0).with_momentum(momentum.0).init(device),
    shape: map_axis(shape, 1, [channels; 2]);

    GroupNorm, any {
        groups: usize = m.num_groups,
        channels: usize = m.num_channels,
        epsilon: Number = Number(m.epsilon),
        affine: bool = m.affine,
    }
    size: [channels], dtype: m.gamma.as_ref().map(|gamma| gamma.dtype()),
    init: burns::GroupNormConfig::new(groups, channels)
        .with_epsilon(epsilon.0).with_affine(affine).init(device),
    shape: map_axis(shape, 1, [channels; 2]);

    Dropout, any { probability: Number = Number(m.prob), }
    size: [], dtype: None, init: burns::DropoutConfig::new(probability.0).init(), shape: Ok(());

    Gelu, any { approximate: bool = m.approximate, }
    size: [], dtype: None, init: burns::Gelu { approximate }, shape: Ok(());
}
