//! The moves under Burn's fusion.
//!
//! A custom operation ends a fused kernel. So a move that Burn can fuse enters the stream
//! under Burn's own description, with our kernel as the way to run it alone. Burn then fuses
//! it exactly where it would fuse the stock operation.

use alloc::{vec, vec::Vec};
use core::marker::PhantomData;

use burn::backend::TensorMetadata;
use burn::backend::ir::{BaseOperationIr, CatOpIr, ShapeOpIr};
use burn::tensor::DType;
use burn_cubecl::CubeDevice;
use burn_fusion::custom::{
    CustomOpIr, HandleContainer, Operation, OperationIr, OperationOutput, StreamId, TensorIr,
};
use burn_fusion::{ExecutionError, Fusion, FusionBackend, FusionRuntime};

use super::cube::{MOST_ELEMENTS, check_output};
use super::moves::{Moved, Moves, Primitive, first_present, to_shape};
use super::stock::Stock;
use crate::plan::{Dims, Partition};

/// A fused cat tests each element against its inputs' ranges in turn.
const MOST_FUSED_INPUTS: usize = 8;

#[derive(Debug)]
enum Move {
    Reshape,
    Dense,
    Cut(Partition, usize),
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

impl<B> Deferred<B> {
    /// The stock operation that does the same, if there is one that Burn can fuse.
    fn as_stock(&self) -> Option<BaseOperationIr> {
        let (out, inputs) = (self.output.clone(), self.inputs.iter().cloned());
        let mut tensors: Vec<_> = inputs.collect::<Option<_>>()?;
        if tensors.iter().any(|input| input.dtype != out.dtype || input.shape.contains(&0)) {
            return None;
        }
        match &self.kind {
            Move::Reshape => {
                Some(BaseOperationIr::Reshape(ShapeOpIr { input: tensors.pop()?, out }))
            }
            Move::Join(partition) if tensors.len() <= MOST_FUSED_INPUTS => {
                Some(BaseOperationIr::Cat(CatOpIr { tensors, dim: partition.axis()?, out }))
            }
            _ => None,
        }
    }

    fn description(&self) -> OperationIr {
        match self.as_stock() {
            Some(stock) if self.output.dtype.is_float() => OperationIr::BaseFloat(stock),
            Some(stock) if self.output.dtype.is_bool() => OperationIr::BaseBool(stock),
            Some(stock) => OperationIr::BaseInt(stock),
            None => {
                let inputs: Vec<_> = self.inputs.iter().flatten().cloned().collect();
                let outputs = core::slice::from_ref(&self.output);
                OperationIr::Custom(CustomOpIr::new("shape_layers", &inputs, outputs))
            }
        }
    }
}

impl<B: FusionBackend + Moves> Operation<B::FusionRuntime> for Deferred<B> {
    fn execute(&self, handles: &mut HandleContainer<B::Handle>) -> Result<(), ExecutionError> {
        let mut fetch = |input: &TensorIr| handles.get_float_tensor::<B>(input);
        let first = first_present(&self.inputs);
        let output = match &self.kind {
            Move::Reshape => B::reshape(fetch(first), &self.output.shape),
            Move::Dense => B::dense(fetch(first)),
            Move::Cut(partition, piece) => B::cut(fetch(first), partition, *piece),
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

fn defer<B: FusionBackend + Moves>(
    kind: Move,
    pieces: Vec<Option<Primitive<Fusion<B>>>>,
    shape: &[usize],
    dtype: DType,
) -> Primitive<Fusion<B>> {
    let client = first_present(&pieces).client.clone();
    let inputs = pieces.into_iter().map(|piece| piece.map(|piece| piece.into_ir())).collect();
    let output = TensorIr::uninit(client.create_empty_handle(), to_shape(shape), dtype);
    let operation = Deferred::<B> { kind, inputs, output, backend: PhantomData };
    client.register(StreamId::current(), operation.description(), operation).output()
}

impl<B> Moves for Fusion<B>
where
    B: FusionBackend<FusionRuntime: FusionRuntime<FusionDevice = CubeDevice>> + Moves,
{
    const MAX_RANK: usize = B::MAX_RANK;

    // Whether a reshape or a cut copies is known only when it runs, which is too late to
    // refuse it. So Burn takes the tensors that are past our kernels' reach.
    fn reshape(tensor: Primitive<Self>, shape: &[usize]) -> Moved<Self> {
        if *tensor.shape == *shape || tensor.shape.num_elements() > MOST_ELEMENTS {
            return Ok(Stock::<Self>::reshape(tensor, shape));
        }
        let dtype = tensor.dtype;
        Ok(defer::<B>(Move::Reshape, vec![Some(tensor)], shape, dtype))
    }

    fn dense(tensor: Primitive<Self>) -> Moved<Self> {
        let (shape, dtype) = (tensor.shape(), tensor.dtype);
        check_output(&shape, dtype, &tensor.device())?;
        Ok(defer::<B>(Move::Dense, vec![Some(tensor)], &shape, dtype))
    }

    fn cut(tensor: Primitive<Self>, partition: &Partition, piece: usize) -> Moved<Self> {
        if tensor.shape.num_elements() > MOST_ELEMENTS {
            return Ok(Stock::<Self>::cut(tensor, partition, piece));
        }
        let (shape, dtype) = (partition.piece_shape(piece), tensor.dtype);
        Ok(defer::<B>(Move::Cut(partition.clone(), piece), vec![Some(tensor)], &shape, dtype))
    }

    fn join(
        mut pieces: Vec<Option<Primitive<Self>>>,
        partition: &Partition,
        dtype: DType,
    ) -> Moved<Self> {
        let (mut partition, shape) = (partition.clone(), partition.shape());
        check_output(shape, dtype, &first_present(&pieces).device())?;
        // Burn fuses a stack only as a cat of tensors that have the new axis.
        if let Some(axis) = partition.dropped_axis()
            && pieces.len() <= MOST_FUSED_INPUTS
        {
            partition = Partition::along(shape, axis, (1..=pieces.len()).collect::<Dims>());
            let unit = partition.piece_shape(0);
            for piece in &mut pieces {
                *piece = piece.take().map(|piece| Self::reshape(piece, &unit)).transpose()?;
            }
        }
        Ok(defer::<B>(Move::Join(partition), pieces, shape, dtype))
    }

    fn permute(tensor: Primitive<Self>, order: &[usize]) -> Primitive<Self> {
        Stock::<Self>::permute(tensor, order)
    }

    fn expand(tensor: Primitive<Self>, shape: &[usize]) -> Primitive<Self> {
        Stock::<Self>::expand(tensor, shape)
    }
}
