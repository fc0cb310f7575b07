//! Burn's common modules as nodes, with their shape rules.

use std::{format, string::String, vec, vec::Vec};

use burn::backend::TensorMetadata;
use burn::module::Module;
use burn::nn::conv::{Conv1d, Conv2d};
use burn::nn::pool::{AdaptiveAvgPool2d, AvgPool2d, MaxPool2d};
use burn::nn::{
    BatchNorm, Dropout, Embedding, Gelu, LayerNorm, Linear, PaddingConfig1d, PaddingConfig2d, Relu,
    RmsNorm, Sigmoid, Tanh,
};
use burn::tensor::{DType, Tensor};

use super::Operator;
use super::value::{Value, take_all};
use crate::plan::Dims;

type Checked<T = ()> = Result<T, String>;

/// A module with one input and one output. `reshape` turns the input's shape into the
/// output's; it is also checked at each call, where Burn itself would panic.
fn known<M: Module + Sync + 'static>(
    module: M,
    reshape: impl Fn(&mut Dims) -> Checked + Clone + Send + Sync + 'static,
    dtype: fn(&M) -> Option<DType>,
    forward: fn(&M, Value) -> Checked<Value>,
) -> Operator {
    let rule = move |input: &[usize]| {
        let mut shape = Dims::from_slice(input);
        reshape(&mut shape).map_err(|problem| format!("{problem}; input shape {input:?}"))?;
        Checked::Ok(shape)
    };
    let check = rule.clone();
    let call = move |module: &M, values: &mut Vec<Value>| {
        let input: Value = take_all(values)?;
        check(&input.0.shape())?;
        if let Some(own) = dtype(module).filter(|&own| own.is_float() && own != input.0.dtype()) {
            return Err(format!(
                "the input has dtype {}, but the parameters have {}",
                input.0.dtype().name(),
                own.name()
            ));
        }
        values.push(forward(module, input)?);
        Ok(())
    };
    Operator::fallible(module, call).with_shapes(move |inputs| match inputs {
        [input] => Ok(vec![rule(input)?.to_vec()]),
        _ => Err(format!("the module takes 1 input, but {} are named", inputs.len())),
    })
}

fn require_rank(shape: &[usize], rank: usize) -> Checked {
    if shape.len() == rank { Ok(()) } else { Err(format!("the module takes rank {rank}")) }
}

/// Replaces the length `from` on an axis with `to`.
fn map_axis(shape: &mut [usize], axis: usize, from: usize, to: usize) -> Checked {
    let len = shape.get_mut(axis).filter(|len| **len == from);
    *len.ok_or_else(|| format!("axis {axis} must have length {from}"))? = to;
    Ok(())
}

fn last_axis(from: usize, to: usize) -> impl Fn(&mut Dims) -> Checked + Clone {
    move |shape| {
        let last = shape.len().saturating_sub(1);
        map_axis(shape, last, from, to)
    }
}

/// A kernel that slides along one axis.
#[derive(Clone, Copy)]
struct Window {
    size: usize,
    stride: usize,
    dilation: usize,
    /// Before and after; `None` is Burn's `Same`.
    padding: Option<(usize, usize)>,
    ceil: bool,
}

impl Window {
    fn pair(
        size: [usize; 2],
        stride: [usize; 2],
        dilation: [usize; 2],
        padding: &PaddingConfig2d,
        ceil: bool,
    ) -> [Self; 2] {
        let padding = match *padding {
            PaddingConfig2d::Same => [None; 2],
            PaddingConfig2d::Valid => [Some((0, 0)); 2],
            PaddingConfig2d::Explicit(top, left, bottom, right) => {
                [Some((top, bottom)), Some((left, right))]
            }
        };
        [0, 1].map(|at| Self {
            size: size[at],
            stride: stride[at],
            dilation: dilation[at],
            padding: padding[at],
            ceil,
        })
    }

    fn positions(&self, len: usize) -> Option<usize> {
        let stride = self.stride.max(1);
        let same =
            (len.div_ceil(stride).saturating_sub(1) * stride + self.size).saturating_sub(len);
        let (before, after) = self.padding.unwrap_or((same / 2, same - same / 2));
        let slack = if self.ceil { stride - 1 } else { 0 };
        let last = (len + before + after + slack)
            .checked_sub(self.dilation * self.size.saturating_sub(1) + 1)?
            / stride;
        // Rounding up never adds a window that starts past the input.
        Some(last + usize::from(!self.ceil || last * stride < len + before))
    }
}

/// The rule for `[batch, channels, ...]`, with the channels changed from and to, if at all.
fn sliding<const N: usize>(
    windows: [Window; N],
    channels: Option<(usize, usize)>,
) -> impl Fn(&mut Dims) -> Checked + Clone {
    move |shape| {
        require_rank(shape, N + 2)?;
        channels.map_or(Ok(()), |(from, to)| map_axis(shape, 1, from, to))?;
        for (axis, window) in (2..).zip(windows) {
            shape[axis] = window
                .positions(shape[axis])
                .ok_or_else(|| format!("axis {axis} is shorter than the kernel"))?;
        }
        Ok(())
    }
}

/// `rank` is `fixed` where `forward` takes one rank, and `any` where it is generic.
macro_rules! modules {
    ($($module:ident, $rank:ident, |$it:pat_param| dtype: $dtype:expr, shape: $rule:expr;)*) => {$(
        impl From<$module> for Operator {
            fn from(module: $module) -> Self {
                let rule = {
                    let $it = &module;
                    $rule
                };
                #[allow(unused_variables, reason = "some modules have no parameters")]
                known(module, rule, |$it| $dtype, |module, input| modules!(@$rank module, input))
            }
        }
    )*};
    (@fixed $module:ident, $input:ident) => {
        Ok($module.forward($input.typed()?).into())
    };
    (@any $module:ident, $input:ident) => {
        modules!(@ranks $module, $input, 1 2 3 4 5 6)
    };
    (@ranks $module:ident, $input:ident, $($rank:literal)*) => {
        match $input.0.rank() {
            $($rank => Ok(Tensor::<$rank>::into($module.forward($input.typed()?))),)*
            rank => Err(format!("rank {rank} needs `Operator::new`")),
        }
    };
}

modules! {
    Relu, any, |_| dtype: None, shape: |_: &mut Dims| Ok(());
    Gelu, any, |_| dtype: None, shape: |_: &mut Dims| Ok(());
    Sigmoid, any, |_| dtype: None, shape: |_: &mut Dims| Ok(());
    Tanh, any, |_| dtype: None, shape: |_: &mut Dims| Ok(());
    Dropout, any, |_| dtype: None, shape: |_: &mut Dims| Ok(());
    Linear, any, |it| dtype: Some(it.weight.dtype()),
        shape: last_axis(it.weight.lazy_shape()[0], it.weight.lazy_shape()[1]);
    LayerNorm, any, |it| dtype: Some(it.gamma.dtype()),
        shape: last_axis(it.gamma.lazy_shape()[0], it.gamma.lazy_shape()[0]);
    RmsNorm, any, |it| dtype: Some(it.gamma.dtype()),
        shape: last_axis(it.gamma.lazy_shape()[0], it.gamma.lazy_shape()[0]);
    BatchNorm, any, |it| dtype: Some(it.gamma.dtype()), shape: {
        let channels = it.gamma.lazy_shape()[0];
        move |shape: &mut Dims| map_axis(shape, 1, channels, channels)
    };
    Embedding, fixed, |it| dtype: None, shape: {
        let width = it.weight.lazy_shape()[1];
        move |shape: &mut Dims| require_rank(shape, 2).map(|()| shape.push(width))
    };
    Conv1d, fixed, |it| dtype: Some(it.weight.dtype()), shape: {
        let padding = match it.padding {
            PaddingConfig1d::Same => None,
            PaddingConfig1d::Valid => Some((0, 0)),
            PaddingConfig1d::Explicit(before, after) => Some((before, after)),
        };
        let (size, stride, dilation) = (it.kernel_size, it.stride, it.dilation);
        let weight = it.weight.lazy_shape();
        let window = Window { size, stride, dilation, padding, ceil: false };
        sliding([window], Some((weight[1] * it.groups, weight[0])))
    };
    Conv2d, fixed, |it| dtype: Some(it.weight.dtype()), shape: {
        let weight = it.weight.lazy_shape();
        let windows = Window::pair(it.kernel_size, it.stride, it.dilation, &it.padding, false);
        sliding(windows, Some((weight[1] * it.groups, weight[0])))
    };
    MaxPool2d, fixed, |it| dtype: None, shape: {
        sliding(Window::pair(it.kernel_size, it.stride, it.dilation, &it.padding, it.ceil_mode), None)
    };
    AvgPool2d, fixed, |it| dtype: None, shape: {
        sliding(Window::pair(it.kernel_size, it.stride, [1, 1], &it.padding, it.ceil_mode), None)
    };
    AdaptiveAvgPool2d, fixed, |it| dtype: None, shape: {
        let size = it.output_size;
        move |shape: &mut Dims| require_rank(shape, 4).map(|()| shape[2..].copy_from_slice(&size))
    };
}
