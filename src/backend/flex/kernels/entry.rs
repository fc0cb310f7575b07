//! The safe entry points. Each allocates an output or borrows one, and runs a kernel on it.

use core::mem::MaybeUninit;

use burn::tensor::DType;
use burn_std::Bytes;
use smallvec::SmallVec;

use super::copy::schedule::write;
use super::formula::evaluate::evaluate;
use super::index::indices::Indices;
use super::index::scatter::InitialValues;
use super::index::scatter_operands::ScatterValues;
use super::index::{scatter, take};
use super::isa::Isa;
use super::memory::caches::thresholds;
use super::memory::output::Unwritten;
use super::reduce::max_grad;
use crate::backend::flex::tiles::Thresholds;
use crate::error::Cause;
use crate::plan::{Dims, FusedOp, product};
use crate::strided::{CopyPlan, FusedInput, GatherPlan, LoopNest, Slabs};

/// # Safety
/// `write` initialises every byte that it is given, unless it returns an error.
#[inline]
unsafe fn fresh(
    len: usize,
    write: impl FnOnce(&mut [MaybeUninit<u8>], Isa, &Thresholds) -> Result<(), Cause>,
) -> Result<Bytes, Cause> {
    let mut output = Unwritten::new(len)?;
    write(output.memory(), Isa::best(), thresholds())?;
    // SAFETY: the caller's promise.
    Ok(unsafe { output.into_bytes() })
}

/// # Safety
/// Only initialised bytes are stored through the result.
unsafe fn as_output(bytes: &mut [u8]) -> &mut [MaybeUninit<u8>] {
    // SAFETY: the two types have one layout, and the caller keeps the bytes initialised.
    unsafe { core::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len()) }
}

/// Hands each output of a fused operation to `emit`, with its shape and its dtype.
#[inline]
pub(crate) fn compute<'a>(
    fused: &'a FusedOp,
    input: impl Fn(usize) -> FusedInput<'a>,
    mut emit: impl FnMut(Bytes, (Dims, DType)),
) -> Result<(), Cause> {
    let (mut outputs, slabs) =
        (SmallVec::<[Unwritten; 4]>::new(), Slabs::new(fused, thresholds().slab));
    for output in &fused.outputs {
        outputs.push(Unwritten::new(LoopNest::output_bytes(fused, slabs, output)?)?);
    }
    let mut memories = SmallVec::<[_; 4]>::new();
    outputs.iter_mut().for_each(|output| memories.push(output.memory()));
    evaluate(fused, slabs, input, &mut memories, Isa::best(), thresholds())?;
    drop(memories);
    for (output, written) in fused.outputs.iter().zip(outputs) {
        // SAFETY: an evaluation that succeeds writes every byte.
        emit(unsafe { written.into_bytes() }, slabs.output_layout(fused, output));
    }
    Ok(())
}

/// A fresh copy plan's output.
pub(crate) fn copy_to_new(copy_plan: &CopyPlan<&[u8]>) -> Result<Bytes, Cause> {
    assert!(copy_plan.is_fresh());
    // SAFETY: a fresh copy plan writes every byte, and reads none.
    unsafe {
        fresh(copy_plan.bytes(), |out, isa, limits| {
            write(copy_plan, out, isa, limits);
            Ok(())
        })
    }
}

/// Writes a copy plan into a tensor's own bytes.
pub(crate) fn update(copy_plan: &CopyPlan<&[u8]>, bytes: &mut [u8]) {
    // SAFETY: the bytes are initialised, and `write` stores only initialised ones.
    unsafe { write(copy_plan, as_output(bytes), Isa::best(), thresholds()) }
}

/// The rows that the indices name, or `None` if one is out of range.
#[inline]
pub(crate) fn take(
    gather_plan: &GatherPlan<&[u8]>,
    indices: Indices<'_>,
) -> Result<Option<Bytes>, Cause> {
    let (len, mut are_inside) = (take::taken_bytes(gather_plan).unwrap_or(usize::MAX), false);
    // SAFETY: a take writes every byte.
    let rows = unsafe {
        fresh(len, |out, isa, limits| {
            are_inside = take::take(gather_plan, indices, out, isa, limits);
            Ok(())
        })
    };
    rows.map(|rows| are_inside.then_some(rows))
}

/// The gradient of the dense input of a maximum or a minimum, from its output's dense gradient.
pub(crate) fn max_grad(extreme: &CopyPlan<&[u8]>, grad: &[u8]) -> Result<Bytes, Cause> {
    // SAFETY: it writes every byte.
    unsafe {
        fresh(extreme.sums()[0].source().len(), |out, isa, limits| {
            max_grad::max_grad(extreme, grad, out, isa, limits);
            Ok(())
        })
    }
}

/// A dense table after a scatter, or `None` if an index is out of range. A missing table is zeros.
pub(crate) fn scatter(
    scattered: &ScatterValues<'_>,
    table: Option<&[u8]>,
) -> Result<Option<Bytes>, Cause> {
    let mut output =
        Unwritten::new(product(&scattered.lookup.table).saturating_mul(scattered.element.width()))?;
    let (before, limits) = (table.map_or(InitialValues::Zeros, InitialValues::Bytes), thresholds());
    // SAFETY: it is not in place, and has written every byte if it says so.
    unsafe {
        Ok(scatter::scatter(scattered, before, output.memory(), Isa::best(), limits)?
            .then(|| output.into_bytes()))
    }
}

/// A scatter into a table's own bytes. It tells whether all the indices are in range.
pub(crate) fn scatter_in_place(
    scattered: &ScatterValues<'_>,
    bytes: &mut [u8],
) -> Result<bool, Cause> {
    // SAFETY: the bytes are initialised, and a scatter stores only initialised ones.
    unsafe {
        let out = as_output(bytes);
        scatter::scatter(scattered, InitialValues::InPlace, out, Isa::best(), thresholds())
    }
}

pub(crate) fn zeros(len: usize) -> Result<Bytes, Cause> {
    // SAFETY: it writes every byte.
    unsafe {
        fresh(len, |out, _, _| {
            out.fill(MaybeUninit::new(0));
            Ok(())
        })
    }
}
