//! Orders the changes to one buffer with the work of other threads.
//!
//! Each thread has its own queue on a GPU, a stream. On CUDA and ROCm, Burn makes one stream wait for
//! another only until a tensor is allocated, and not for a later write in place.

use burn::backend::{Backend, Dispatch, TensorMetadata};
use burn_std::id::StreamId;

use super::store::Store;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Streams {
    writers: Writers,
    /// Whether the user has said that no other thread reads the views.
    pub is_single_threaded: bool,
}

#[derive(Clone, Copy, Debug, Default)]
enum Writers {
    #[default]
    None,
    /// All changes came from this stream, and may still be in its queue.
    One(StreamId),
    /// Each change is finished before its call returns.
    Several,
}

impl Streams {
    pub fn forget_writers(&mut self) {
        self.writers = Writers::None;
    }

    pub fn wait_for_changes(self, store: &Store) {
        if let Writers::One(stream) = self.writers
            && stream != StreamId::current()
        {
            stream.executes(|| finish(store));
        }
    }

    pub fn begin_change(&mut self, store: Option<&Store>) {
        let current = StreamId::current();
        match (self.writers, store) {
            (_, None) | (Writers::None, _) => self.writers = Writers::One(current),
            (Writers::One(stream), Some(store)) if stream != current => {
                self.wait_for_changes(store);
                self.writers = Writers::Several;
            }
            _ => {}
        }
    }

    pub fn end_change(self, store: Option<&Store>) {
        if let Some(store) = store
            && self.waits_after_change(store.has_unordered_streams)
        {
            finish(store);
        }
    }

    /// Any view may be handed to another thread. Where streams are unordered, the rows must be
    /// written by then.
    fn waits_after_change(self, has_unordered_streams: bool) -> bool {
        matches!(self.writers, Writers::Several)
            || (has_unordered_streams && !self.is_single_threaded)
    }
}

/// A device that fails says so at the next read.
fn finish(store: &Store) {
    _ = Dispatch::sync(&store.tensor.device());
}

#[test]
fn unordered_streams_are_waited_for_unless_the_user_opts_out() {
    let mut streams = Streams::default();
    streams.begin_change(None);
    assert!(streams.waits_after_change(true) && !streams.waits_after_change(false));
    streams.is_single_threaded = true;
    assert!(!streams.waits_after_change(true));
    streams.writers = Writers::Several;
    assert!(streams.waits_after_change(false));
}
