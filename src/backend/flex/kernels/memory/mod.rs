//! The outputs' buffers, and the sizes of the CPU's caches.

pub(super) mod buffer;
pub(super) mod caches;
pub(super) mod output;
pub(super) mod pool;
