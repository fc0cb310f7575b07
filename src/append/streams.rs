//! Orders the changes that several threads make to one buffer.
//!
//! Each thread has its own queue on a GPU, a stream. Burn makes one stream wait for another only
//! until a tensor is allocated, and not for a later write in place.

use burn::backend::{Backend, Dispatch, TensorMetadata};
use burn_std::id::StreamId;

use super::store::Store;

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Streams {
    #[default]
    None,
    /// All changes came from this one, and may still be in its queue.
    One(StreamId),
    /// Each change is finished before its call returns.
    Several,
}

impl Streams {
    pub fn wait_for_changes(self, store: &Store) {
        if let Self::One(stream) = self
            && stream != StreamId::current()
        {
            stream.executes(|| finish(store));
        }
    }

    pub fn begin_change(&mut self, store: Option<&Store>) {
        let current = StreamId::current();
        match (*self, store) {
            (_, None) | (Self::None, _) => *self = Self::One(current),
            (Self::One(stream), Some(store)) if stream != current => {
                self.wait_for_changes(store);
                *self = Self::Several;
            }
            _ => {}
        }
    }

    pub fn end_change(self, store: Option<&Store>) {
        if let (Self::Several, Some(store)) = (self, store) {
            finish(store);
        }
    }
}

/// A device that fails says so at the next read.
fn finish(store: &Store) {
    _ = Dispatch::sync(&store.tensor.device());
}
