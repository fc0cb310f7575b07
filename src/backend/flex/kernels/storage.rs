//! Hands a written buffer to Burn, and takes it back when the last tensor drops it.

use alloc::boxed::Box;
use core::mem::MaybeUninit;

use burn_std::{AccessError, AccessPolicy, AllocationController, AllocationProperty, Bytes};

use super::buffer::{BASIC_ALIGN, Buffer};
use super::isa::Isa;
use super::pool::POOL;
use super::schedule::write;
use crate::backend::flex::tiles::Thresholds;
use crate::error::Cause;
use crate::strided::{Assembly, Element, Pick};

/// # Safety
/// `write` initialises every byte that it is given, unless it returns an error.
#[inline]
unsafe fn fresh(
    len: usize,
    write: impl FnOnce(&mut [MaybeUninit<u8>], Isa, &Thresholds) -> Result<(), Cause>,
) -> Result<Bytes, Cause> {
    let mut lease: Box<dyn AllocationController> = match len {
        ..=INLINE_BYTES => {
            POOL.count_request();
            Box::new(Lease { memory: Inline([MaybeUninit::uninit(); _]), len })
        }
        _ => {
            let buffer = POOL.take(len).ok_or(Cause::Allocation { bytes: len as u64 })?;
            Box::new(Lease { memory: Pooled(Some(buffer)), len })
        }
    };
    // SAFETY: the lease is new, and `write` stores only initialised bytes.
    let out = unsafe { lease.memory_mut(AccessPolicy::default()) }.expect("a lease gives access");
    write(out, Isa::best(), super::caches::thresholds())?;
    // SAFETY: `write` has initialised the `len` bytes that the lease shows.
    Ok(unsafe { Bytes::from_controller(lease, len) })
}

/// A fresh assembly's output.
pub(in crate::backend::flex) fn assemble(assembly: &Assembly<&[u8]>) -> Result<Bytes, Cause> {
    assert!(assembly.is_fresh());
    // SAFETY: a fresh assembly writes every byte, and reads none.
    unsafe {
        fresh(assembly.bytes(), |out, isa, limits| {
            write(assembly, out, isa, limits);
            Ok(())
        })
    }
}

/// Writes an assembly into a tensor's own bytes.
pub(in crate::backend::flex) fn update(assembly: &Assembly<&[u8]>, bytes: &mut [u8]) {
    // SAFETY: the bytes are initialised, and `write` stores only initialised ones.
    unsafe {
        let out = core::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len());
        write(assembly, out, Isa::best(), super::caches::thresholds());
    }
}

/// The rows at these positions.
pub(in crate::backend::flex) fn take(
    pick: &Pick<&[u8]>,
    positions: &[usize],
) -> Result<Bytes, Cause> {
    let len = super::take::taken_bytes(pick, positions).unwrap_or(usize::MAX);
    // SAFETY: a take writes every byte.
    unsafe {
        fresh(len, |out, isa, limits| {
            super::take::take(pick, positions, out, isa, limits);
            Ok(())
        })
    }
}

/// A table with dense rows added at these positions.
pub(in crate::backend::flex) fn put(
    rows: &[u8],
    element: Element,
    table: [usize; 3],
    positions: &[usize],
) -> Result<Bytes, Cause> {
    let len = table.into_iter().fold(element.width(), usize::saturating_mul);
    // SAFETY: a put that succeeds writes every byte.
    unsafe {
        fresh(len, |out, isa, limits| {
            super::put::put((rows, element), table, positions, out, isa, limits)
        })
    }
}

/// An output this small lies in its lease, which saves an allocation.
const INLINE_BYTES: usize = 256;

#[repr(align(16))]
struct Inline([MaybeUninit<u8>; INLINE_BYTES]);

/// A buffer that goes back to the pool.
struct Pooled(Option<Buffer>);

trait Memory {
    fn bytes(&self) -> &[MaybeUninit<u8>];
    fn bytes_mut(&mut self) -> &mut [MaybeUninit<u8>];
}

impl Memory for Inline {
    fn bytes(&self) -> &[MaybeUninit<u8>] {
        &self.0
    }

    fn bytes_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        &mut self.0
    }
}

impl Memory for Pooled {
    fn bytes(&self) -> &[MaybeUninit<u8>] {
        self.0.as_ref().map_or(&[], Buffer::memory)
    }

    fn bytes_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        self.0.as_mut().map_or(&mut [], Buffer::memory_mut)
    }
}

/// Shows `len` bytes only, because a reused buffer has an older tensor's bytes after them.
struct Lease<M> {
    memory: M,
    len: usize,
}

impl<M: Memory> AllocationController for Lease<M> {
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
