//! Runs shape operations and formulas under Burn's fusion.
//!
//! A custom operation ends a fused kernel. So an operation that Burn can fuse is queued under
//! Burn's own description, and our kernel runs it only if it stays alone. Burn then fuses it
//! exactly where it would fuse the stock operation.

mod custom;

use alloc::{format, vec::Vec};
use core::marker::PhantomData;

use burn::backend::ir::{BaseOperationIr, CatOpIr, ShapeOpIr};
use burn::backend::{get_device_settings, tensor::BoolTensor};
use burn_cubecl::CubeDevice;
use burn_fusion::custom::{
    CustomOpIr, HandleContainer, Operation, OperationIr, StreamId, TensorIr,
};
use burn_fusion::{ExecutionError, Fusion, FusionBackend, FusionRuntime, FusionTensor};

use super::cube::{check_buffers, check_fused_op, choice};
use super::groups::{GroupPicker, Groups};
use super::{
    Emit, Primitive, ShapeBackend, Storage, Target, apply, first_present, run_all, run_one, stock,
    to_shape,
};
use crate::error::Cause;
use crate::plan::{Dims, FusedOp, ShapeOp};
use custom::{InputGuard, custom_unary};

/// A shape operation of the inner backend, waiting in the fusion stream.
#[derive(Debug)]
struct Deferred<B> {
    plan: ShapeOp,
    inputs: Vec<Option<TensorIr>>,
    target: Target<TensorIr>,
    outputs: Vec<TensorIr>,
    backend: PhantomData<B>,
}

impl<B> Deferred<B> {
    /// The stock operation that does the same, if there is one that Burn can fuse.
    fn as_stock(&self) -> Option<BaseOperationIr> {
        let out = self.outputs[0].clone();
        let inputs = || self.inputs.iter().flatten().cloned();
        if inputs().any(|input| input.dtype != out.dtype || input.shape.contains(&0)) {
            return None;
        }
        match &self.plan {
            ShapeOp::Reshape { from, to } if from != to => {
                Some(BaseOperationIr::Reshape(ShapeOpIr { input: inputs().next()?, out }))
            }
            ShapeOp::Join(partition) if choice::is_fusable_cat(&self.plan, &self.inputs) => {
                Some(BaseOperationIr::Cat(CatOpIr {
                    tensors: inputs().collect(),
                    dim: partition.axis(),
                    out,
                }))
            }
            _ => None,
        }
    }

    fn description(&self) -> OperationIr {
        match self.as_stock() {
            Some(stock) if self.outputs[0].dtype.is_float() => OperationIr::BaseFloat(stock),
            Some(stock) if self.outputs[0].dtype.is_bool() => OperationIr::BaseBool(stock),
            Some(stock) => OperationIr::BaseInt(stock),
            None => {
                let inputs: Vec<_> =
                    self.inputs.iter().flatten().chain(self.target.tensor()).cloned().collect();
                OperationIr::Custom(CustomOpIr::new("shape_layers", &inputs, &self.outputs))
            }
        }
    }
}

impl<B: FusionBackend + ShapeBackend> Operation<B::FusionRuntime> for Deferred<B> {
    fn execute(&self, handles: &mut HandleContainer<B::Handle>) -> Result<(), ExecutionError> {
        let mut fetch = |input: &TensorIr| handles.get_float_tensor::<B>(input);
        let mut inputs: Vec<_> =
            self.inputs.iter().map(|input| input.as_ref().map(&mut fetch)).collect();
        let target = self.target.clone().map(|tensor| fetch(&tensor));
        let results = run_all::<B>(&self.plan, &mut inputs, target);
        let results = results.map_err(|cause| ExecutionError::generic(format!("{cause}")))?;
        for (output, result) in self.outputs.iter().zip(results) {
            handles.register_float_tensor::<B>(&output.id, result);
        }
        Ok(())
    }
}

impl<B> ShapeBackend for Fusion<B>
where
    B: FusionBackend<FusionRuntime: FusionRuntime<FusionDevice = CubeDevice>> + ShapeBackend,
{
    fn run(
        plan: &ShapeOp,
        inputs: &mut [Option<Primitive<Self>>],
        target: Target<Primitive<Self>>,
        emit: Emit<'_, Primitive<Self>>,
    ) -> Result<(), Cause> {
        let (client, dtype) = (first_present(inputs).client.clone(), target.dtype());
        let mut plan = plan.clone();
        let shapes: Vec<_> = (0..plan.output_count()).map(|at| plan.output_shape(at)).collect();
        // A queued operation cannot return an error. So an operation that is too large to copy is
        // tried at once. That costs nothing, because it gives either views or an error.
        if (0..shapes.len()).any(|at| check_buffers(&plan, at, dtype, client.device()).is_err()) {
            let resolve =
                |input: &Option<_>| Some(client.resolve_tensor_float::<B>(input.clone()?));
            run_all::<B>(
                &plan,
                &mut inputs.iter().map(resolve).collect::<Vec<_>>(),
                Target::New(dtype),
            )?;
        }
        if let (Target::New(_), Some(input)) = (&target, &inputs[0])
            && choice::is_fusable(&plan, input, dtype)
        {
            let may_write_in_place: bool = matches!(plan, ShapeOp::Take(_) | ShapeOp::Divide(..));
            let _guard =
                may_write_in_place.then(|| InputGuard::new(&client, inputs.iter().flatten()));
            return stock::run_fusable::<Self, _>(&plan, inputs, dtype).map(emit);
        }
        // A reshape that changes nothing would end a fused kernel, and so would a stack: Burn
        // fuses that only as a cat of tensors that have the new axis.
        match &plan {
            _ if shapes.is_empty() => return Ok(()),
            ShapeOp::Reshape { from, to } if from == to && first_present(inputs).dtype == dtype => {
                inputs[0].take().into_iter().for_each(emit);
                return Ok(());
            }
            // A view and a reshape, which Burn can fuse with what reads it.
            ShapeOp::Read(window)
                if let Some(unmerged) = window.unmerged()
                    && window.merges()
                    && unmerged.piece() != window.piece()
                    && unmerged.piece().len() <= choice::MAX_GPU_RANK =>
            {
                let reshape =
                    ShapeOp::Reshape { from: unmerged.piece().into(), to: window.piece().into() };
                inputs[0] =
                    Some(run_one::<Self>(&ShapeOp::Read(unmerged), inputs, target.clone())?);
                plan = reshape;
            }
            ShapeOp::Join(partition) if choice::is_fusable_cat(&plan, inputs) => {
                let kept = partition.with_axis_kept();
                for (at, input) in inputs.iter_mut().enumerate() {
                    let reshape = ShapeOp::Reshape {
                        from: partition.piece_shape(at),
                        to: kept.piece_shape(at),
                    };
                    *input =
                        input.take().map(|input| apply::<Self>(&reshape, input)).transpose()?;
                }
                plan = ShapeOp::Join(kept);
            }
            _ => {}
        }
        let output = |shape: &[usize]| {
            TensorIr::uninit(client.create_empty_handle(), to_shape(shape), dtype)
        };
        let operation = Deferred::<B> {
            plan,
            inputs: inputs.iter_mut().map(|input| Some(input.take()?.into_ir())).collect(),
            target: target.map(|tensor| tensor.into_ir()),
            outputs: shapes.iter().map(|shape| output(shape)).collect(),
            backend: PhantomData,
        };
        client
            .register(StreamId::current(), operation.description(), operation)
            .into_iter()
            .for_each(emit);
        Ok(())
    }

    fn compute(
        fused: &FusedOp,
        inputs: &mut [Option<Primitive<Self>>],
        emit: Emit<'_, Primitive<Self>>,
    ) -> Result<(), Cause> {
        let client = &first_present(inputs).client;
        check_fused_op(fused, client.device())?;
        let _guard = InputGuard::new(client, inputs.iter().flatten());
        for (input, chunks) in inputs.iter_mut().zip(&fused.inputs) {
            let whole: Dims = chunks.whole(&fused.shape);
            let may_be_reduced = |input: &mut Primitive<Self>| {
                input.shape.iter().zip(&whole).filter(|(len, whole)| len != whole).count() == 1
            };
            if let Some(reduced) = input.take_if(may_be_reduced) {
                *input = Some(stock::end_fused_kernel::<Self>(reduced)?);
            }
        }
        stock::compute::<Self, _>(fused, inputs, false, emit)
    }

    fn max_grad(
        plan: &ShapeOp,
        input: Primitive<Self>,
        grad: Primitive<Self>,
    ) -> Result<Primitive<Self>, Cause> {
        let _guard = InputGuard::new(&input.client, [&input, &grad].into_iter());
        super::gradient::max_grad_by_masks::<Self>(plan, input, grad)
    }

    fn nan_mask(input: Primitive<Self>) -> BoolTensor<Self> {
        let (shape, bools) =
            (input.shape.clone(), get_device_settings::<Self>(input.client.device()).bool_dtype);
        custom_unary(input, shape, bools.into(), |handles, input, output| {
            let mask = B::nan_mask(handles.get_float_tensor::<B>(input));
            handles.register_bool_tensor::<B>(&output.id, mask);
            Ok(())
        })
    }
}

impl<B: FusionBackend + GroupPicker> GroupPicker for Fusion<B> {
    fn pick_groups(
        table: FusionTensor<B::FusionRuntime>,
        groups: &Groups,
    ) -> Result<FusionTensor<B::FusionRuntime>, Cause> {
        let (shape, dtype) = (to_shape(&groups.lookup(&table.shape)?.0.rows), table.dtype);
        let groups = groups.clone();
        Ok(custom_unary(table, shape, dtype, move |handles, table, output| {
            let picked = B::pick_groups(handles.get_quantized_tensor::<B>(table), &groups)?;
            handles.register_quantized_tensor::<B>(&output.id, picked);
            Ok(())
        }))
    }
}

impl<B: FusionBackend + Storage> Storage for Fusion<B> {
    fn same_elements(one: Primitive<Self>, other: Primitive<Self>) -> bool {
        let client = one.client.clone();
        let [one, other] = [one, other].map(|tensor| client.resolve_tensor_float::<B>(tensor));
        B::same_elements(one, other)
    }
}
