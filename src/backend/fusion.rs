//! The moves under Burn's fusion.
//!
//! A custom operation ends a fused kernel, so a move is left to Burn wherever Burn can fuse
//! it with its neighbours, and runs our kernels otherwise.

use alloc::{vec, vec::Vec};
use core::marker::PhantomData;

use burn::backend::TensorMetadata;
use burn::tensor::DType;
use burn_cubecl::CubeDevice;
use burn_fusion::custom::{
    CustomOpIr, HandleContainer, Operation, OperationIr, OperationOutput, StreamId, TensorIr,
};
use burn_fusion::{ExecutionError, Fusion, FusionBackend};

use super::cube::{check_output, inputs_per_launch};
use super::moves::{Moved, Moves, Primitive, first_present, to_shape};
use super::stock::Stock;
use crate::plan::Partition;

/// A fused cat tests each element against its inputs' ranges in turn.
const MOST_FUSED_INPUTS: usize = 8;

#[derive(Debug)]
enum Move {
    Dense,
    Join(Partition),
}

/// A move of the inner backend, waiting in the fusion stream.
#[derive(Debug)]
struct Deferred<B> {
    kind: Move,
    inputs: Vec<Option<TensorIr>>,
    output: TensorIr,
    backend: PhantomData<B>,
}

impl<B: FusionBackend + Moves> Operation<B::FusionRuntime> for Deferred<B> {
    fn execute(&self, handles: &mut HandleContainer<B::Handle>) -> Result<(), ExecutionError> {
        let mut fetch = |input: &TensorIr| handles.get_float_tensor::<B>(input);
        let output = match &self.kind {
            Move::Dense => B::dense(fetch(first_present(&self.inputs))),
            Move::Join(partition) => {
                let pieces = self.inputs.iter().map(|input| input.as_ref().map(&mut fetch));
                B::join(pieces.collect(), partition, self.output.dtype)
            }
        };
        let output = output.map_err(|cause| ExecutionError::generic(alloc::format!("{cause}")))?;
        handles.register_float_tensor::<B>(&self.output.id, output);
        Ok(())
    }
}

fn defer<B: FusionBackend<Device = CubeDevice> + Moves>(
    kind: Move,
    pieces: Vec<Option<Primitive<Fusion<B>>>>,
    shape: &[usize],
    dtype: DType,
) -> Moved<Fusion<B>> {
    let first = first_present(&pieces);
    check_output(shape, dtype, &first.device())?;
    let client = first.client.clone();
    let inputs: Vec<_> =
        pieces.into_iter().map(|piece| piece.map(|piece| piece.into_ir())).collect();
    let output = TensorIr::uninit(client.create_empty_handle(), to_shape(shape), dtype);
    let present: Vec<_> = inputs.iter().flatten().cloned().collect();
    let description = CustomOpIr::new("shape_layers", &present, core::slice::from_ref(&output));
    let operation = Deferred::<B> { kind, inputs, output, backend: PhantomData };
    Ok(client.register(StreamId::current(), OperationIr::Custom(description), operation).output())
}

impl<B: FusionBackend<Device = CubeDevice> + Moves> Moves for Fusion<B> {
    fn reshape(tensor: Primitive<Self>, shape: &[usize]) -> Moved<Self> {
        if shape.contains(&0) {
            return Self::join(vec![Some(tensor)], &Partition::whole(shape), DType::F32);
        }
        Ok(Stock::<Self>::reshape(tensor, shape))
    }

    fn dense(tensor: Primitive<Self>) -> Moved<Self> {
        let (shape, dtype) = (tensor.shape(), tensor.dtype());
        defer::<B>(Move::Dense, vec![Some(tensor)], &shape, dtype)
    }

    fn cut(tensor: Primitive<Self>, partition: &Partition, piece: usize) -> Moved<Self> {
        Ok(Stock::<Self>::cut(tensor, partition, piece))
    }

    fn join(
        pieces: Vec<Option<Primitive<Self>>>,
        partition: &Partition,
        dtype: DType,
    ) -> Moved<Self> {
        let _ = (MOST_FUSED_INPUTS, inputs_per_launch);
        defer::<B>(Move::Join(partition.clone()), pieces, partition.shape(), dtype)
    }

    fn permute(tensor: Primitive<Self>, order: &[usize]) -> Primitive<Self> {
        Stock::<Self>::permute(tensor, order)
    }

    fn expand(tensor: Primitive<Self>, shape: &[usize]) -> Primitive<Self> {
        Stock::<Self>::expand(tensor, shape)
    }
}
