//! Hands a written buffer to Burn, and takes it back when the last tensor drops it.

use alloc::boxed::Box;
use core::mem::MaybeUninit;

use burn_std::{AccessError, AccessPolicy, AllocationController, AllocationProperty, Bytes};

use super::buffer::{BASIC_ALIGN, Buffer};
use super::pool::POOL;
use crate::error::Cause;

/// An output that is not written yet.
pub(crate) struct Unwritten(Box<dyn AllocationController>, usize);

impl Unwritten {
    #[inline]
    pub fn new(len: usize) -> Result<Self, Cause> {
        if len <= INLINE_BYTES {
            POOL.count_request();
            let memory = Inline([MaybeUninit::uninit(); _]);
            return Ok(Self(Box::new(OutputBytes { memory, len }), len));
        }
        let buffer = POOL.take(len).ok_or(Cause::Allocation { bytes: len as u64 })?;
        Ok(Self(Box::new(OutputBytes { memory: Pooled(Some(buffer)), len }), len))
    }

    #[inline]
    pub fn memory(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the memory is new, so nothing counts on its bytes being initialised.
        unsafe { self.0.memory_mut(AccessPolicy::default()) }.expect("a lease gives access")
    }

    /// # Safety
    /// All of its memory has been initialised.
    #[inline]
    pub unsafe fn into_bytes(self) -> Bytes {
        // SAFETY: the caller's promise, for the bytes that are shown.
        unsafe { Bytes::from_controller(self.0, self.1) }
    }
}

/// An output this small is stored inline, which saves an allocation.
const INLINE_BYTES: usize = 256;

#[repr(align(16))]
struct Inline([MaybeUninit<u8>; INLINE_BYTES]);

/// A buffer that goes back to the pool.
struct Pooled(Option<Buffer>);

trait Backing {
    fn bytes(&self) -> &[MaybeUninit<u8>];
    fn bytes_mut(&mut self) -> &mut [MaybeUninit<u8>];
}

impl Backing for Inline {
    fn bytes(&self) -> &[MaybeUninit<u8>] {
        &self.0
    }

    fn bytes_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        &mut self.0
    }
}

impl Backing for Pooled {
    fn bytes(&self) -> &[MaybeUninit<u8>] {
        self.0.as_ref().map_or(&[], Buffer::memory)
    }

    fn bytes_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        self.0.as_mut().map_or(&mut [], Buffer::memory_mut)
    }
}

/// Shows `len` bytes only, because a reused buffer has an older tensor's bytes after them.
struct OutputBytes<M> {
    memory: M,
    len: usize,
}

impl<M: Backing> AllocationController for OutputBytes<M> {
    fn alloc_align(&self) -> usize {
        // Cloning the bytes asks for this alignment, and Burn refuses a larger one.
        BASIC_ALIGN
    }

    fn property(&self) -> AllocationProperty {
        AllocationProperty::Native
    }

    unsafe fn memory_mut(
        &mut self,
        _: AccessPolicy,
    ) -> Result<&mut [MaybeUninit<u8>], AccessError> {
        Ok(&mut self.memory.bytes_mut()[..self.len])
    }

    fn memory(&self, _: AccessPolicy) -> Result<&[MaybeUninit<u8>], AccessError> {
        Ok(&self.memory.bytes()[..self.len])
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if let Some(buffer) = self.0.take() {
            POOL.give_back(buffer);
        }
    }
}
