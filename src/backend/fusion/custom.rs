//! Closures as operations in a fusion stream, where they can reach the inner backend's tensors.

use alloc::{format, sync::Arc, vec::Vec};
use std::sync::LazyLock;

use burn::backend::ir::{TensorId, TensorStatus};
use burn::tensor::{DType, Shape};
use burn_fusion::custom::{
    CustomOpIr, HandleContainer, Operation, OperationIr, StreamId, TensorIr,
};
use burn_fusion::{Client, ExecutionError, FusionRuntime, FusionTensor};
use spin::mutex::SpinMutex;

use crate::error::Cause;

/// A closure on the inner backend's tensors, waiting in a fusion stream.
struct Closure<F>(F);

impl<F> core::fmt::Debug for Closure<F> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("Closure")
    }
}

impl<R: FusionRuntime, F> Operation<R> for Closure<F>
where
    F: Fn(&mut HandleContainer<R::FusionHandle>) -> Result<(), Cause> + Send + Sync,
{
    fn execute(
        &self,
        handles: &mut HandleContainer<R::FusionHandle>,
    ) -> Result<(), ExecutionError> {
        self.0(handles).map_err(|cause| ExecutionError::generic(format!("{cause}")))
    }
}

/// Queues an operation from one tensor to another. `run` is given the input and the output.
pub(super) fn custom_unary<R: FusionRuntime>(
    input: FusionTensor<R>,
    shape: Shape,
    dtype: DType,
    run: impl Fn(&mut HandleContainer<R::FusionHandle>, &TensorIr, &TensorIr) -> Result<(), Cause>
    + Send
    + Sync
    + 'static,
) -> FusionTensor<R> {
    let client = input.client.clone();
    let (input, output) =
        (input.into_ir(), TensorIr::uninit(client.create_empty_handle(), shape, dtype));
    let [inputs, outputs] = [&input, &output].map(core::slice::from_ref);
    let description = OperationIr::Custom(CustomOpIr::new("shape_layers", inputs, outputs));
    let operation = Closure(move |handles: &mut HandleContainer<_>| run(handles, &input, &output));
    client.register(StreamId::current(), description, operation).swap_remove(0)
}

/// Keeps the operations that are queued while it lives from writing into their inputs. `into_data` may
/// not have read an input yet, and Burn does not count such a reader.
///
/// A clone of the tensor would not do: Burn fuses the clone's drop too, and then writes in place. So
/// this holds the buffers themselves. An input that is still queued has neither a buffer nor a reader.
pub(super) struct InputGuard<R: FusionRuntime> {
    client: Client<R>,
    buffers: Arc<SpinMutex<Vec<R::FusionHandle>>>,
}

impl<R: FusionRuntime> InputGuard<R> {
    pub fn new<'a>(client: &Client<R>, inputs: impl Iterator<Item = &'a FusionTensor<R>>) -> Self {
        // On the caller's stream, a custom operation would end the fused kernel.
        static SIDE_STREAM: LazyLock<StreamId> = LazyLock::new(StreamId::allocate);
        let guard = Self { client: client.clone(), buffers: Arc::default() };
        let (ids, buffers) =
            (inputs.map(|input| input.id).collect::<Vec<TensorId>>(), guard.buffers.clone());
        let hold = Closure(move |handles: &mut HandleContainer<R::FusionHandle>| {
            buffers.lock().extend(ids.iter().filter_map(|id| handles.get_handle_ref(id).cloned()));
            Ok(())
        });
        client.register(
            *SIDE_STREAM,
            OperationIr::Custom(CustomOpIr::new("shape_layers", &[], &[])),
            hold,
        );
        guard
    }
}

impl<R: FusionRuntime> Drop for InputGuard<R> {
    /// Queues the drop of a tensor that does not exist. That joins the fused kernel, and owns the buffers
    /// until the kernel has been launched.
    fn drop(&mut self) {
        let nothing =
            TensorIr::uninit(self.client.create_empty_handle(), Shape::new([1]), DType::F32);
        let description =
            OperationIr::Drop(TensorIr { status: TensorStatus::ReadWrite, ..nothing });
        let buffers = self.buffers.clone();
        let release = Closure(move |_: &mut HandleContainer<R::FusionHandle>| {
            buffers.lock().clear();
            Ok(())
        });
        self.client.register(StreamId::current(), description, release);
    }
}
