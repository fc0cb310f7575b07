//! Runs a formula's steps as Burn's operations.

use alloc::vec::Vec;
use core::marker::PhantomData;

use burn::backend::{Scalar, TensorMetadata, get_device_settings};
use burn::tensor::{BoolDType, DType};

use super::super::tensor::{Stock, UniformBackend};
use super::{end_fused_kernel, functions, spread};
use crate::backend::{ShapeBackend, apply};
use crate::error::Cause;
use crate::formula::{Op, Step, Steps};
use crate::plan::{Dims, FusedOp, ReduceOp, ShapeOp, broadcast_shape, broadcast_window, per_axis};

/// A value of a formula.
#[derive(Clone)]
pub(super) enum StockValue<T> {
    Number(f64),
    Floats(T),
    /// They stand for 1 and 0. A comparison can so go into a `select` without a cast.
    Bools(T),
}
use StockValue::{Bools, Floats, Number};

/// A fused operation on one device.
pub(super) struct Replay<'a, B: UniformBackend<T>, T> {
    fused: &'a FusedOp,
    device: &'a B::Device,
    bools: BoolDType,
    /// Whether Burn's tape differentiates the operations.
    taped: bool,
    primitive: PhantomData<T>,
}

impl<'a, B: ShapeBackend + UniformBackend<T>, T: TensorMetadata<Device = B::Device>>
    Replay<'a, B, T>
{
    pub fn new(fused: &'a FusedOp, device: &'a B::Device, taped: bool) -> Self {
        let bools: BoolDType = get_device_settings::<B>(device).bool_dtype;
        Self { fused, device, bools, taped, primitive: PhantomData }
    }

    /// A tensor of any dtype as a value.
    pub fn input(&self, tensor: T) -> Result<StockValue<T>, Cause> {
        Ok(match tensor.dtype() {
            dtype if dtype.is_float() => {
                self.broadcast(Stock::<B, T>::new(tensor).cast(self.fused.precision).0)?
            }
            dtype if dtype.is_bool() => Bools(tensor),
            _ => Floats(B::int_into_float(tensor, self.fused.precision.into())),
        })
    }

    /// Burn panics on a number that the tensor's dtype cannot hold.
    pub fn number(&self, number: f64) -> StockValue<T> {
        Number(if self.fused.precision == DType::F64 { number } else { f64::from(number as f32) })
    }

    /// The formula's outputs. A value's last reader gets the tensor itself, so fusion never stores it.
    pub fn run(&self, mut values: Vec<Option<StockValue<T>>>) -> Result<Vec<Option<T>>, Cause> {
        let formula = &self.fused.formula;
        let steps: &Steps = if self.taped { formula.for_burns_tape() } else { formula.steps() };
        let mut reads: Vec<usize> = steps.read_counts();
        let mut read = |values: &mut [Option<StockValue<T>>], value: usize| {
            reads[value] -= 1;
            if reads[value] == 0 { values[value].take() } else { values[value].clone() }
                .expect("a value that is read is present")
        };
        for Step { op, of } in &steps.list {
            let mut operands = of.iter().map(|&value| read(&mut values, value));
            let result: StockValue<T> = match (operands.next(), operands.next(), operands.next()) {
                (None, ..) if let Op::Constant(constant) = op => self.number(constant.0),
                (None, ..) => self.number(self.fused.shape[self.fused.row_axis] as f64),
                (Some(x), None, _) => self.unary(*op, x)?,
                (Some(x), Some(y), None) => self.binary(*op, x, y)?,
                (Some(x), Some(y), Some(z)) if *op == Op::Select => self.select(x, y, z)?,
                (Some(x), Some(low), Some(high)) => self.clamp(x, low, high)?,
            };
            values.push(Some(result));
        }
        let output =
            |&value: &usize| Some(self.floats(read(&mut values, value), &self.fused.shape));
        Ok(steps.outputs.iter().map(output).collect())
    }

    /// On a tape, a broadcast is made by a shape operation, whose gradient adds accurately.
    fn broadcast(&self, tensor: T) -> Result<StockValue<T>, Cause> {
        Ok(Floats(if self.taped { spread::<B, T>(tensor, &self.fused.shape)? } else { tensor }))
    }

    /// The value as a float tensor. A number gets this shape.
    fn floats(&self, value: StockValue<T>, shape: &[usize]) -> T {
        match value {
            Number(number) => {
                Stock::<B, T>::full(shape, number, self.device, self.fused.precision).0
            }
            Floats(tensor) => tensor,
            Bools(mask) => B::bool_into_float(mask, self.fused.precision.into()),
        }
    }

    /// The shape that these values broadcast to.
    fn shape_of(&self, values: &[&StockValue<T>]) -> Dims {
        let shape = |value: &&StockValue<T>| -> Dims {
            match value {
                Number(_) => per_axis(self.fused.shape.len(), |_| 1),
                Floats(tensor) | Bools(tensor) => tensor.shape()[..].into(),
            }
        };
        broadcast_shape(&values.iter().map(shape).collect::<Vec<Dims>>())
            .expect("the inputs broadcast")
    }

    fn unary(&self, op: Op, x: StockValue<T>) -> Result<StockValue<T>, Cause> {
        let shape: Dims = self.shape_of(&[&x]);
        Ok(match (op, x) {
            (Op::Detach, Floats(x)) if self.taped => {
                Floats(B::float_set_require_grad(B::float_detach(x), false))
            }
            (Op::Detach | Op::Dropout(_), x) => x,
            (Op::RowSum, x) => self.reduce(ReduceOp::Sum, x)?,
            (Op::RowMean, x) => self.reduce(ReduceOp::Mean, x)?,
            (Op::RowMax, x) => self.reduce(ReduceOp::Max, x)?,
            (op, x) => Floats(functions::function::<B, T>(op, self.floats(x, &shape), self.taped)),
        })
    }

    fn reduce(&self, op: ReduceOp, x: StockValue<T>) -> Result<StockValue<T>, Cause> {
        let (mut rows, axis): (Dims, usize) = (self.shape_of(&[&x]), self.fused.row_axis);
        let mut totals: Dims = rows.clone();
        (rows[axis], totals[axis]) = (self.fused.shape[axis], 1);
        let terms: T = spread::<B, T>(self.floats(x, &rows), &rows)?;
        let totals: T = apply::<B>(&ShapeOp::write(broadcast_window(&totals, &rows), op), terms)?;
        self.broadcast(end_fused_kernel::<B>(totals)?)
    }

    fn binary(&self, op: Op, x: StockValue<T>, y: StockValue<T>) -> Result<StockValue<T>, Cause> {
        let (shape, is_single): (Dims, bool) =
            (self.shape_of(&[&x, &y]), self.fused.precision == DType::F32);
        let floats = |value: StockValue<T>| self.floats(value, &shape);
        Ok(Floats(match (op, x, y) {
            (op, x, y) if op.is_comparison() => return Ok(self.compare(op, x, y)),
            (Op::Powf, x, y) => return self.power(x, y),
            (Op::Min | Op::Max, x, y) => return self.extreme(op, x, y),
            (Op::IfPositive, x, y) => {
                return self.select(self.compare(Op::LowerEqual, x, Number(0.0)), Number(0.0), y);
            }
            (Op::GradientIf, x, mask) => {
                return self.select(mask, x.clone(), self.unary(Op::Detach, x)?);
            }
            (Op::Add, x, Number(number)) | (Op::Add, Number(number), x) => {
                B::float_add_scalar(floats(x), number.into())
            }
            (Op::Mul, x, Number(number)) | (Op::Mul, Number(number), x) => {
                B::float_mul_scalar(floats(x), number.into())
            }
            (Op::Sub, x, Number(number)) => B::float_sub_scalar(floats(x), number.into()),
            // The gradient of Burn's `div_scalar` has only the digits of an f32.
            (Op::Div, x, Number(number)) if is_single => {
                B::float_div_scalar(floats(x), number.into())
            }
            (Op::Add, x, y) => B::float_add(floats(x), floats(y)),
            (Op::Sub, x, y) => B::float_sub(floats(x), floats(y)),
            (Op::Mul, x, y) => B::float_mul(floats(x), floats(y)),
            (Op::Div, x, y) => B::float_div(floats(x), floats(y)),
            (op, ..) => unreachable!("{op:?} does not read two values"),
        }))
    }

    fn compare(&self, op: Op, x: StockValue<T>, y: StockValue<T>) -> StockValue<T> {
        type WithTensor<T> = fn(T, T, BoolDType) -> T;
        type WithNumber<T> = fn(T, Scalar, BoolDType) -> T;
        let (with_tensor, with_number): (WithTensor<T>, WithNumber<T>) = match op {
            Op::Greater => (B::float_greater, B::float_greater_elem),
            Op::GreaterEqual => (B::float_greater_equal, B::float_greater_equal_elem),
            Op::Lower => (B::float_lower, B::float_lower_elem),
            Op::LowerEqual => (B::float_lower_equal, B::float_lower_equal_elem),
            Op::Equal => (B::float_equal, B::float_equal_elem),
            _ => unreachable!("{op:?} is no comparison"),
        };
        let shape: Dims = self.shape_of(&[&x, &y]);
        Bools(match y {
            Number(number) => with_number(self.floats(x, &shape), number.into(), self.bools),
            y => with_tensor(self.floats(x, &shape), self.floats(y, &shape), self.bools),
        })
    }

    fn select(
        &self,
        condition: StockValue<T>,
        then: StockValue<T>,
        otherwise: StockValue<T>,
    ) -> Result<StockValue<T>, Cause> {
        let shape: Dims = self.shape_of(&[&condition, &then, &otherwise]);
        // Burn does not broadcast what a mask fills. Nor does ndarray broadcast the mask of a `mask_where`.
        let whole = |value: StockValue<T>| spread::<B, T>(self.floats(value, &shape), &shape);
        match (condition, then) {
            (Number(number), then) => Ok(if number == 0.0 { otherwise } else { then }),
            (condition @ Floats(_), then) => {
                self.select(self.compare(Op::Equal, condition, Number(0.0)), otherwise, then)
            }
            (Bools(mask), Number(number)) => {
                Ok(Floats(B::float_mask_fill(whole(otherwise)?, mask, number.into())))
            }
            (Bools(mask), then) => {
                let mask: T = spread::<B, T>(mask, &shape)?;
                Ok(Floats(B::float_mask_where(whole(otherwise)?, mask, whole(then)?)))
            }
        }
    }

    /// A shader's `pow` has none of the special cases at a base of 0 or 1, or at an exponent of 0. On a
    /// tape, choosing them here would hide their gradients.
    fn power(&self, x: StockValue<T>, y: StockValue<T>) -> Result<StockValue<T>, Cause> {
        let shape: Dims = self.shape_of(&[&x, &y]);
        let mut power =
            Floats(B::float_powf(self.floats(x.clone(), &shape), self.floats(y.clone(), &shape)));
        if self.taped || matches!(y, Number(exponent) if exponent > 0.0 && exponent.is_finite()) {
            return Ok(power);
        }
        let is = |value: &StockValue<T>, op: Op, number: f64| {
            self.compare(op, value.clone(), Number(number))
        };
        let of_zero: StockValue<T> =
            self.select(is(&y, Op::Lower, 0.0), Number(f64::INFINITY), power.clone())?;
        power = self.select(is(&x, Op::Equal, 0.0), of_zero, power)?;
        power = self.select(is(&x, Op::Equal, 1.0), Number(1.0), power)?;
        self.select(is(&y, Op::Equal, 0.0), Number(1.0), power)
    }

    /// Burn's own `max_pair` may drop a NaN, and gives the gradient of equal values to one of them.
    fn extreme(&self, op: Op, x: StockValue<T>, y: StockValue<T>) -> Result<StockValue<T>, Cause> {
        let (beats, at_least) = if op == Op::Max {
            (Op::Greater, Op::GreaterEqual)
        } else {
            (Op::Lower, Op::LowerEqual)
        };
        let is =
            |op: Op, x: &StockValue<T>, y: &StockValue<T>| self.compare(op, x.clone(), y.clone());
        let nan: StockValue<T> = self.binary(Op::Add, x.clone(), y.clone())?;
        let mut result = self.select(is(at_least, &x, &y), x.clone(), nan)?;
        if self.taped {
            let half = |value: &StockValue<T>| self.binary(Op::Mul, value.clone(), Number(0.5));
            result = self.select(
                is(Op::Equal, &x, &y),
                self.binary(Op::Add, half(&x)?, half(&y)?)?,
                result,
            )?;
        }
        self.select(self.compare(beats, y.clone(), x), y, result)
    }

    fn clamp(
        &self,
        x: StockValue<T>,
        low: StockValue<T>,
        high: StockValue<T>,
    ) -> Result<StockValue<T>, Cause> {
        let limit = |x: StockValue<T>, [outside, inside]: [Op; 2], limit: StockValue<T>| {
            let within: StockValue<T> = match limit {
                Number(number) if !number.is_nan() => x.clone(),
                // A limit that is NaN wins.
                _ => self.select(
                    self.compare(inside, x.clone(), limit.clone()),
                    x.clone(),
                    self.binary(Op::Add, x.clone(), limit.clone())?,
                )?,
            };
            self.select(self.compare(outside, x, limit.clone()), limit, within)
        };
        limit(limit(x, [Op::Lower, Op::GreaterEqual], low)?, [Op::Greater, Op::LowerEqual], high)
    }
}
