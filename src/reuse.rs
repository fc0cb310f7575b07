//! Controls the reuse of output buffers on the CPU.
//!
//! When the last tensor on a buffer of 64 KiB or more is dropped, the buffer is kept for a
//! later output of about its size, so that a training loop does not fault in fresh pages at
//! every step. Buffers that have been idle longest are freed first. All threads share them.
//!
//! Where sizes grow or drift, old buffers are freed, so that all buffers together stay near twice the
//! memory in use, or 16 MiB. A buffer is also freed after about 4,000 allocations without use.
//!
//! ```
//! use burn_shape_layers::reuse;
//!
//! reuse::set_cap(256 << 20);
//! assert!(reuse::idle_bytes() <= 256 << 20);
//! ```

use crate::backend;

/// The most idle memory that is kept, until [`set_cap`] says otherwise: 1 GiB.
///
/// ```
/// # use burn_shape_layers::reuse;
/// assert_eq!(reuse::cap(), reuse::DEFAULT_CAP);
/// ```
pub const DEFAULT_CAP: usize = backend::DEFAULT_CAP;

/// The most idle memory that is kept, in bytes.
///
/// ```
/// # use burn_shape_layers::reuse;
/// assert!(reuse::idle_bytes() <= reuse::cap());
/// ```
pub fn cap() -> usize {
    backend::POOL.cap()
}

/// Sets the cap, and frees what is over it. A cap of 0 switches reuse off.
///
/// ```
/// # use burn_shape_layers::reuse;
/// reuse::set_cap(0);
/// assert_eq!(reuse::cap(), 0);
/// ```
pub fn set_cap(bytes: usize) {
    backend::POOL.set_cap(bytes);
}

/// The memory that is kept now and belongs to no tensor, in bytes.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_shape_layers::{ops, reuse};
/// let half = Tensor::<1>::zeros([1 << 17], &Device::flex());
/// drop(ops::concat([half.clone(), half], 0));
/// assert_eq!(reuse::idle_bytes(), 1 << 20);
/// ```
pub fn idle_bytes() -> usize {
    backend::POOL.idle_bytes()
}

/// Frees all idle memory. Reuse goes on afterwards.
///
/// ```
/// # use burn_shape_layers::reuse;
/// reuse::release();
/// assert_eq!(reuse::idle_bytes(), 0);
/// ```
pub fn release() {
    backend::POOL.release();
}
