//! Hands a written buffer to Burn, and takes it back when the last tensor drops it.

use alloc::boxed::Box;
use core::mem::MaybeUninit;

use burn_std::{AccessError, AccessPolicy, AllocationController, AllocationProperty, Bytes};
use smallvec::SmallVec;

use super::buffer::{BASIC_ALIGN, Buffer};
use super::evaluate::evaluate;
use super::indices::Indices;
use super::isa::Isa;
use super::pool::POOL;
use super::put::{Before, Put};
use super::schedule::write;
use crate::backend::flex::tiles::Thresholds;
use crate::error::Cause;
use crate::plan::{Output, Pass, product};
use crate::strided::{Assembly, Input, Pick, Sweep};

/// An output that is not written yet.
struct Unwritten(Box<dyn AllocationController>, usize);

impl Unwritten {
    #[inline]
    fn new(len: usize) -> Result<Self, Cause> {
        if len <= INLINE_BYTES {
            POOL.count_request();
            let memory = Inline([MaybeUninit::uninit(); _]);
            return Ok(Self(Box::new(Lease { memory, len }), len));
        }
        let buffer = POOL.take(len).ok_or(Cause::Allocation { bytes: len as u64 })?;
        Ok(Self(Box::new(Lease { memory: Pooled(Some(buffer)), len }), len))
    }

    #[inline]
    fn memory(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the lease is new, so nothing counts on its bytes being initialised.
        unsafe { self.0.memory_mut(AccessPolicy::default()) }.expect("a lease gives access")
    }

    /// # Safety
    /// All of its memory has been initialised.
    #[inline]
    unsafe fn into_bytes(self) -> Bytes {
        // SAFETY: the caller's promise, for the bytes that the lease shows.
        unsafe { Bytes::from_controller(self.0, self.1) }
    }
}

/// # Safety
/// `write` initialises every byte that it is given, unless it returns an error.
#[inline]
unsafe fn fresh(
    len: usize,
    write: impl FnOnce(&mut [MaybeUninit<u8>], Isa, &Thresholds) -> Result<(), Cause>,
) -> Result<Bytes, Cause> {
    let mut output = Unwritten::new(len)?;
    write(output.memory(), Isa::best(), super::caches::thresholds())?;
    // SAFETY: the caller's promise.
    Ok(unsafe { output.into_bytes() })
}

/// Hands each output of a pass to `emit`.
#[inline]
pub(in crate::backend::flex) fn compute<'a>(
    pass: &'a Pass,
    input: impl Fn(usize) -> Input<'a>,
    mut emit: impl FnMut(&Output, Bytes),
) -> Result<(), Cause> {
    let mut outputs = SmallVec::<[Unwritten; 4]>::new();
    for output in &pass.outputs {
        outputs.push(Unwritten::new(Sweep::output_bytes(pass, output)?)?);
    }
    let mut memories = SmallVec::<[_; 4]>::new();
    outputs.iter_mut().for_each(|output| memories.push(output.memory()));
    evaluate(pass, input, &mut memories, Isa::best(), super::caches::thresholds())?;
    drop(memories);
    for (output, written) in pass.outputs.iter().zip(outputs) {
        // SAFETY: an evaluation that succeeds writes every byte.
        emit(output, unsafe { written.into_bytes() });
    }
    Ok(())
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

/// The rows that the indices name, or `None` if one is out of range.
#[inline]
pub(in crate::backend::flex) fn take(
    pick: &Pick<&[u8]>,
    indices: Indices<'_>,
) -> Result<Option<Bytes>, Cause> {
    let (len, mut are_inside) = (super::take::taken_bytes(pick).unwrap_or(usize::MAX), false);
    // SAFETY: a take writes every byte.
    let rows = unsafe {
        fresh(len, |out, isa, limits| {
            are_inside = super::take::take(pick, indices, out, isa, limits);
            Ok(())
        })
    };
    rows.map(|rows| are_inside.then_some(rows))
}

/// The gradient of the dense input of a maximum or a minimum, from its output's dense gradient.
pub(in crate::backend::flex) fn share_among_ties(
    extreme: &Assembly<&[u8]>,
    grad: &[u8],
) -> Result<Bytes, Cause> {
    // SAFETY: it writes every byte.
    unsafe {
        fresh(extreme.sums()[0].source().len(), |out, isa, limits| {
            super::ties::share_among_ties(extreme, grad, out, isa, limits);
            Ok(())
        })
    }
}

/// A dense table after a put, or `None` if an index is out of range. A missing table is zeros.
pub(in crate::backend::flex) fn put(
    put: &Put<'_>,
    table: Option<&[u8]>,
) -> Result<Option<Bytes>, Cause> {
    let mut output =
        Unwritten::new(product(&put.lookup.table).saturating_mul(put.element.width()))?;
    let (before, limits) =
        (table.map_or(Before::Zeros, Before::Bytes), super::caches::thresholds());
    // SAFETY: it is not in place, and has written every byte if it says so.
    unsafe {
        Ok(super::put::put(put, before, output.memory(), Isa::best(), limits)?
            .then(|| output.into_bytes()))
    }
}

/// A put into a table's own bytes. It tells whether all the indices are in range.
pub(in crate::backend::flex) fn put_into(put: &Put<'_>, bytes: &mut [u8]) -> Result<bool, Cause> {
    // SAFETY: the bytes are initialised, and a put stores only initialised ones.
    unsafe {
        let out = core::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len());
        super::put::put(put, Before::InPlace, out, Isa::best(), super::caches::thresholds())
    }
}

pub(in crate::backend::flex) fn zeros(len: usize) -> Result<Bytes, Cause> {
    // SAFETY: it writes every byte.
    unsafe {
        fresh(len, |out, _, _| {
            out.fill(MaybeUninit::new(0));
            Ok(())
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
