//! The nodes that compute without parameters.

use std::{vec, vec::Vec};

use burn::backend::{DispatchTensor, TensorMetadata};
use burn::tensor::DType;
use serde::{Deserialize, Serialize};

use super::error::Fault;
use super::layer::Layer;
use super::symbol::SymbolicShape;
use super::value::{Value, take_all};
use crate::backend::{check_room, check_together};
use crate::layers::Computation;
use crate::number::Number;
use crate::plan::{Arity, broadcast_shape, checked_size};
use crate::run::erased::common_dtype;
use crate::{Elementwise, Term};

type IntOp = fn(DispatchTensor, DispatchTensor) -> DispatchTensor;

/// An operator on two tensors that broadcast: a formula for floats, and Burn's operation for ints.
pub(super) struct Binary(Computation, IntOp);

impl Binary {
    pub fn new(floats: fn([Term; 2]) -> [Term; 1], ints: IntOp) -> Self {
        Self(Elementwise::new(floats).into(), ints)
    }
}

impl Layer for Binary {
    fn arity(&self) -> Arity {
        Arity::to_one(2)
    }

    fn shapes(&self, inputs: &[SymbolicShape]) -> Result<Option<Vec<SymbolicShape>>, Fault> {
        Ok(Some(vec![broadcast_shape(inputs)?]))
    }

    fn run(&self, values: &mut Vec<Value>) -> Result<(), Fault> {
        let dtype: DType = values[0].0.dtype();
        if !dtype.is_int() && !dtype.is_uint() {
            if !values[1].0.dtype().is_float() {
                common_dtype([&values[0].0, &values[1].0].into_iter().enumerate())?;
            }
            return self.0.run(values);
        }
        let [left, right]: [Value; 2] = take_all(values)?;
        let shape = broadcast_shape(&[left.shape(), right.shape()])?;
        let both = || [&left.0, &right.0].into_iter().enumerate();
        let elements: usize = checked_size(&shape)?;
        check_together(both()).and_then(|()| common_dtype(both()))?;
        check_room(&left.0, elements.saturating_mul(dtype.size()))?;
        let lined_up = |value: Value| match shape.len() - value.0.rank() {
            0 => Ok(value),
            missing => {
                let padded = [vec![1; missing], value.shape()].concat();
                value.reshaped(&padded)
            }
        };
        values.push(match shape.contains(&0) {
            true => Value::empty(&shape, dtype, vec![left, right])?,
            false => Value(self.1(lined_up(left)?.0, lined_up(right)?.0)),
        });
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Scale {
    pub factor: Number,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Softmax {
    pub axis: isize,
}
