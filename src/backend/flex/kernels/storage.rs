//! Hands a written buffer to Burn, and takes it back when the last tensor drops it.

use alloc::boxed::Box;
use core::mem::MaybeUninit;

use burn_std::{AccessError, AccessPolicy, AllocationController, AllocationProperty, Bytes};

use super::buffer::{BASIC_ALIGN, Buffer};
use super::schedule::{Thresholds, write};
use super::select::Isa;
use crate::backend::flex::pool::POOL;
use crate::strided::Assembly;

/// The assembly's output, or `None` if there is no memory for it.
pub(in crate::backend::flex) fn assemble(assembly: &Assembly<&[u8]>) -> Option<Bytes> {
    let len = assembly.bytes();
    let mut buffer = POOL.take(len)?;
    write(assembly, &mut buffer.memory_mut()[..len], Isa::best(), &Thresholds::TUNED);
    // SAFETY: `write` has initialised the `len` bytes that the lease shows.
    Some(unsafe { Bytes::from_controller(Box::new(Lease { buffer: Some(buffer), len }), len) })
}

/// Shows `len` bytes only, because a reused buffer has an older tensor's bytes after them.
struct Lease {
    buffer: Option<Buffer>,
    len: usize,
}

impl AllocationController for Lease {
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
        Ok(self.buffer.as_mut().map_or(&mut [], |buffer| &mut buffer.memory_mut()[..self.len]))
    }

    fn memory(&self, _: AccessPolicy) -> Result<&[MaybeUninit<u8>], AccessError> {
        Ok(self.buffer.as_ref().map_or(&[], |buffer| &buffer.memory()[..self.len]))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            POOL.give_back(buffer);
        }
    }
}
