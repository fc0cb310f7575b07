//! The nodes that compute without parameters.

use std::{format, string::String, vec, vec::Vec};

use burn::backend::ops::{ActivationOps, FloatTensorOps, IntTensorOps};
use burn::backend::{Dispatch, DispatchTensor, TensorMetadata};
use serde::{Deserialize, Serialize};

use super::Value;
use super::error::Fault;
use super::layer::Layer;
use super::symbol::Lens;
use crate::backend::{check_room, check_together};
use crate::number::Number;
use crate::plan::{Arity, broadcast_shape, checked_size, resolve_axis};
use crate::run::erased::common_dtype;

#[derive(Clone, Copy)]
pub(super) enum Binary {
    Add,
    Subtract,
    Multiply,
}

impl Layer for Binary {
    fn arity(&self) -> Arity {
        Arity::to_one(2)
    }

    fn shapes(&self, inputs: &[Lens]) -> Result<Option<Vec<Lens>>, Fault> {
        Ok(Some(vec![broadcast_shape(inputs)?]))
    }

    fn run(&self, values: &mut Vec<Value>) -> Result<(), Fault> {
        let [left, right]: [Value; 2] = super::value::take_all(values)?;
        let (left, right) = (left.dequantized()?, right.dequantized()?);
        let shape = broadcast_shape(&[left.shape(), right.shape()])?;
        let both = || [&left.0, &right.0].into_iter().enumerate();
        let dtype = checked_size(&shape)
            .and_then(|_| check_together(both()))
            .and_then(|()| common_dtype(both()))?;
        check_room(
            &left.0,
            shape.iter().fold(dtype.size(), |bytes, &len| bytes.saturating_mul(len)),
        )?;
        let compute: fn(DispatchTensor, DispatchTensor) -> DispatchTensor =
            match (self, dtype.is_float()) {
                _ if dtype.is_bool() => return Err(String::from("bools have no arithmetic").into()),
                (Self::Add, true) => Dispatch::float_add,
                (Self::Subtract, true) => Dispatch::float_sub,
                (Self::Multiply, true) => Dispatch::float_mul,
                (Self::Add, false) => Dispatch::int_add,
                (Self::Subtract, false) => Dispatch::int_sub,
                (Self::Multiply, false) => Dispatch::int_mul,
            };
        let lined_up = |value: Value| match shape.len() - value.0.rank() {
            0 => Ok(value),
            missing => {
                let padded = [vec![1; missing], value.shape()].concat();
                value.reshaped(&padded)
            }
        };
        values.push(match shape.contains(&0) {
            true => Value::empty(&shape, dtype, vec![left, right])?,
            false => Value(compute(lined_up(left)?.0, lined_up(right)?.0)),
        });
        Ok(())
    }
}

/// Replaces the one input, a float tensor, unless it is empty.
fn map_floats(
    values: &mut Vec<Value>,
    map: impl FnOnce(DispatchTensor) -> DispatchTensor,
) -> Result<(), Fault> {
    let input = super::value::take_all::<Value>(values)?.dequantized()?;
    if !input.0.dtype().is_float() {
        return Err(
            format!("the input has dtype {}, but must be a float", input.0.dtype().name()).into()
        );
    }
    check_room(&input.0, input.0.shape().num_elements().saturating_mul(input.0.dtype().size()))?;
    values.push(if input.is_empty() { input } else { Value(map(input.0)) });
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Scale {
    pub factor: Number,
}

impl Layer for Scale {
    fn arity(&self) -> Arity {
        Arity::to_one(1)
    }

    fn shapes(&self, inputs: &[Lens]) -> Result<Option<Vec<Lens>>, Fault> {
        Ok(Some(inputs.into()))
    }

    fn run(&self, values: &mut Vec<Value>) -> Result<(), Fault> {
        map_floats(values, |input| Dispatch::float_mul_scalar(input, self.factor.0.into()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Softmax {
    pub axis: isize,
}

impl Layer for Softmax {
    fn arity(&self) -> Arity {
        Arity::to_one(1)
    }

    fn shapes(&self, inputs: &[Lens]) -> Result<Option<Vec<Lens>>, Fault> {
        resolve_axis(self.axis, inputs[0].len())?;
        Ok(Some(inputs.into()))
    }

    fn run(&self, values: &mut Vec<Value>) -> Result<(), Fault> {
        let axis = resolve_axis(self.axis, values[0].0.rank())?;
        map_floats(values, |input| Dispatch::softmax(input, axis))
    }
}
