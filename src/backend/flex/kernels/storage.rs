//! Hands a written buffer to Burn, and takes it back when the last tensor drops it.

use alloc::boxed::Box;
use core::mem::MaybeUninit;

use burn_std::{AccessError, AccessPolicy, AllocationController, AllocationProperty, Bytes};

use super::buffer::{BASIC_ALIGN, Buffer};
use super::lookup;
use super::schedule::write;
use super::select::Isa;
use super::thresholds::Thresholds;
use crate::backend::flex::pool::POOL;
use crate::strided::{Assembly, Element, Pick};

/// `None` if there is no memory.
///
/// # Safety
/// `write` initialises every byte that it is given.
#[inline]
unsafe fn fresh(len: usize, write: impl FnOnce(&mut [MaybeUninit<u8>])) -> Option<Bytes> {
    let mut lease = Box::new(Lease { buffer: Some(POOL.take(len)?), len });
    write(&mut lease.buffer.as_mut()?.memory_mut()[..len]);
    // SAFETY: `write` has initialised the `len` bytes that the lease shows.
    Some(unsafe { Bytes::from_controller(lease, len) })
}

/// A fresh assembly's output, or `None` if there is no memory for it.
pub(in crate::backend::flex) fn assemble(assembly: &Assembly<&[u8]>) -> Option<Bytes> {
    assert!(assembly.is_fresh());
    // SAFETY: a fresh assembly writes every byte, and reads none.
    unsafe {
        fresh(assembly.bytes(), |out| write(assembly, out, Isa::best(), Thresholds::of_this_cpu()))
    }
}

/// Writes an assembly into a tensor's own bytes.
pub(in crate::backend::flex) fn update(assembly: &Assembly<&[u8]>, bytes: &mut [u8]) {
    // SAFETY: the bytes are initialised, and `write` stores only initialised ones.
    unsafe {
        let out = core::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len());
        write(assembly, out, Isa::best(), Thresholds::of_this_cpu());
    }
}

/// The rows at these positions, or `None` if there is no memory for them.
pub(in crate::backend::flex) fn take(pick: &Pick<&[u8]>, positions: &[usize]) -> Option<Bytes> {
    let len = lookup::taken_bytes(pick, positions)?;
    // SAFETY: a take writes every byte.
    unsafe {
        fresh(len, |out| lookup::take(pick, positions, out, Isa::best(), Thresholds::of_this_cpu()))
    }
}

/// A table with dense rows added at these positions, or `None` if there is no memory for it.
pub(in crate::backend::flex) fn put(
    rows: &[u8],
    element: Element,
    table: [usize; 3],
    positions: &[usize],
) -> Option<Bytes> {
    let len = table.into_iter().try_fold(element.width(), usize::checked_mul)?;
    let (isa, limits) = (Isa::best(), Thresholds::of_this_cpu());
    // SAFETY: a put writes every byte.
    unsafe { fresh(len, |out| lookup::put((rows, element), table, positions, out, isa, limits)) }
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
