//! Runs a formula one tile at a time. It loads the inputs into registers in the first-level cache,
//! executes the instructions there, and stores the results. An input that is dense and has the
//! formula's dtype is read where it lies.

use alloc::{sync::Arc, vec::Vec};
use core::slice::from_raw_parts_mut;
use core::{mem::MaybeUninit, ops::Range};

use smallvec::SmallVec;

use super::super::isa::Isa;
use super::super::parallel::parallel_for;
use super::execute::Registers;
use super::operand::Operand;
use super::transfer::OperandTile;
use crate::backend::flex::tiles::{Grid, Place, Thresholds};
use crate::error::Cause;
use crate::formula::Formula;
use crate::plan::FusedOp;
use crate::strided::{Element, FusedInput, LoopNest};

/// The registers take most of a first-level cache, unless there are so many that their blocks
/// would be shorter than [`MIN_BLOCK`].
const REGISTER_BYTES: usize = 24 << 10;
const MIN_BLOCK: usize = 64;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "it is reached by pointers")] [u8; 64]);

/// Writes every byte of each output.
///
/// # Panics
/// Unless the outputs have the fused operation's sizes.
#[inline]
pub(crate) fn evaluate<'a>(
    fused: &'a FusedOp,
    input: impl Fn(usize) -> FusedInput<'a>,
    outputs: &mut [&mut [MaybeUninit<u8>]],
    isa: Isa,
    limits: &Thresholds,
) -> Result<(), Cause> {
    static COPY: spin::Once<Arc<Formula>> = spin::Once::new();
    assert_eq!(outputs.len(), fused.outputs.len());
    for (at, output) in fused.outputs.iter().enumerate() {
        assert_eq!(outputs[at].len(), LoopNest::output_bytes(fused, output)?);
        if output.chunks.rest > 0 && !outputs[at].is_empty() {
            let copy = COPY.call_once(|| Formula::of(|[x]| [x]));
            let rest = LoopNest::rest(fused, at, copy.program(), &input)?;
            // SAFETY: the loop nest is of this fused operation, and its output has the fused
            // operation's size.
            unsafe { run(&rest, Element::of(fused.precision), outputs, isa, limits) };
        }
    }
    if !fused.shape.contains(&0) {
        // A loop nest is large, so it is borrowed from its `Result` and not moved out.
        match &LoopNest::parts(fused, input) {
            // SAFETY: as above, for all outputs.
            Ok(parts) => unsafe { run(parts, Element::of(fused.precision), outputs, isa, limits) },
            Err(refusal) => return Err(refusal.clone().into()),
        }
    }
    Ok(())
}

struct Evaluation<'a, 'fused> {
    nest: &'a LoopNest<'fused>,
    grid: Grid<'a>,
    /// The reads, and then the writes.
    operands: SmallVec<[Operand; 8]>,
    precision: Element,
    isa: Isa,
}

// SAFETY: the inputs are only read, and threads write different tiles of the outputs.
unsafe impl Sync for Evaluation<'_, '_> {}

/// # Safety
/// The outputs that the loop nest writes have the sizes of its fused operation.
unsafe fn run(
    nest: &LoopNest<'_>,
    precision: Element,
    outputs: &mut [&mut [MaybeUninit<u8>]],
    isa: Isa,
    limits: &Thresholds,
) {
    assert!(matches!(precision, Element::F32 | Element::F64));
    let fitting = REGISTER_BYTES / ((nest.program().registers() + 2) * precision.width());
    let block = (fitting / MIN_BLOCK * MIN_BLOCK).max(MIN_BLOCK).min(limits.block);
    let grid = Grid::new(nest, block);
    let mut work = Evaluation { nest, grid, operands: SmallVec::new(), precision, isa };
    for read in nest.reads() {
        let (memory, strides) = (read.memory.as_ptr(), work.grid.strides(work.operands.len()));
        work.operands.push(Operand::new::<_, true>(
            read,
            memory.cast_mut(),
            strides,
            precision,
            isa,
        ));
    }
    let mut starts = SmallVec::<[*mut u8; 4]>::new();
    outputs.iter_mut().for_each(|output| starts.push(output.as_mut_ptr().cast()));
    for write in nest.writes() {
        let (memory, strides) = (starts[write.memory], work.grid.strides(work.operands.len()));
        work.operands.push(Operand::new::<_, false>(write, memory, strides, precision, isa));
    }
    // The thresholds count bytes that are both read and written.
    let each = (work.operands.iter().map(|operand| operand.width).sum::<usize>()
        + nest.program().cost())
        / 2;
    let (work, bytes) =
        (&work, nest.axes().iter().fold(each, |all, line| all.saturating_mul(line.len)));
    // SAFETY: the caller's promise, the buffers are borrowed, and `parallel_for` gives out each tile once.
    parallel_for(work.grid.count(), bytes, limits, &|tiles| unsafe { work.run(tiles) });
}

impl Evaluation<'_, '_> {
    /// # Safety
    /// The operands' buffers are alive, the grid has these tiles, and nobody else runs them.
    unsafe fn run(&self, tiles: Range<usize>) {
        let (program, block) = (self.nest.program(), self.grid.largest());
        let pitch = (block * self.precision.width()).div_ceil(size_of::<CacheLine>());
        // Elements that are converted wait after the registers, and may be twice as wide.
        let lines = (program.registers() + 2) * pitch;
        let mut near =
            MaybeUninit::<[CacheLine; REGISTER_BYTES / size_of::<CacheLine>()]>::uninit();
        let mut far = Vec::<CacheLine>::new();
        let first: *mut CacheLine = match lines * size_of::<CacheLine>() {
            ..=REGISTER_BYTES => near.as_mut_ptr().cast(),
            _ => {
                far.reserve_exact(lines);
                far.as_mut_ptr()
            }
        };
        let storage = RegisterFile {
            first,
            pitch,
            staging: first.wrapping_add(program.registers() * pitch).cast(),
        };
        // SAFETY: there is room for the lines, and a constant's register is some of them.
        unsafe {
            for &(register, value) in program.constants() {
                match self.precision {
                    Element::F32 => fill(storage.register(register), block, value as f32),
                    _ => fill(storage.register(register), block, value),
                }
            }
        }
        let mut places = SmallVec::<[*mut u8; 24]>::new();
        (0..program.registers()).for_each(|register| places.push(storage.register(register)));
        // The tile that each operand had last. An input that is broadcast need not be loaded again.
        let mut latest =
            SmallVec::<[OperandTile; 8]>::from_elem(OperandTile::NONE, self.operands.len());
        let (places, latest) = (&mut places[..], &mut latest[..]);
        // SAFETY: the caller's promise. Each stage has what the one before it left.
        self.grid.visit(tiles, |place| unsafe {
            self.load(&place, storage, places, latest);
            self.execute(&place, storage, places, latest);
            self.store(storage, places, latest);
        });
    }

    /// Points each input's entry in `places` at its numbers, after a copy into its register if need be.
    ///
    /// # Safety
    /// As for [`Self::run`], for this tile. `storage` has room for the program's registers.
    #[inline(always)]
    unsafe fn load(
        &self,
        place: &Place<'_>,
        storage: RegisterFile,
        places: &mut [*mut u8],
        latest: &mut [OperandTile],
    ) {
        let mut inputs = self.operands[..self.nest.reads().len()].iter().enumerate();
        while let Some((number, input)) = inputs.next() {
            let tile: OperandTile = input.tile(place, number);
            let partner = if input.moves_pairs(&tile) { inputs.next() } else { None };
            let previous: OperandTile = core::mem::replace(&mut latest[number], tile);
            if previous == tile {
                continue;
            }
            tile.prefetch_next(&previous);
            // SAFETY: each tile is part of a checked read, and no larger than a register.
            unsafe {
                if let Some((partner_number, partner)) = partner {
                    let registers =
                        [storage.register(input.register), storage.register(partner.register)];
                    input.move_pairs(tile, registers, storage.staging, true);
                    [places[input.register], places[partner.register]] = registers;
                    latest[partner_number] = OperandTile::NONE;
                } else {
                    places[input.register] =
                        input.load(tile, storage.register(input.register), storage.staging);
                }
            }
        }
    }

    /// Runs the instructions. A result goes straight into its output, where that is dense and has its dtype.
    ///
    /// # Safety
    /// [`Self::load`] has run for this tile.
    #[inline(always)]
    unsafe fn execute(
        &self,
        place: &Place<'_>,
        storage: RegisterFile,
        places: &mut [*mut u8],
        latest: &mut [OperandTile],
    ) {
        let (program, [rows, len]) = (self.nest.program(), place.lens());
        for (number, output) in self.operands.iter().enumerate().skip(self.nest.reads().len()) {
            let tile: OperandTile = output.tile(place, number);
            tile.prefetch_next(&core::mem::replace(&mut latest[number], tile));
            if program.is_result(output.register) {
                places[output.register] = if output.is_direct(&tile) {
                    tile.start
                } else {
                    storage.register(output.register)
                };
            }
        }
        let registers = Registers { instructions: program.instructions(), places };
        // SAFETY: the inputs are loaded. A result's place is its own register, or its own part of an
        // output. The kernel suits the precision and the CPU.
        unsafe { self.isa.execution(self.precision)(&registers, 0..rows * len) };
    }

    /// Copies the results that are still in registers into their outputs.
    ///
    /// # Safety
    /// [`Self::execute`] has run for this tile.
    #[inline(always)]
    unsafe fn store(&self, storage: RegisterFile, places: &[*mut u8], latest: &[OperandTile]) {
        let first: usize = self.nest.reads().len();
        let mut outputs = self.operands[first..].iter().zip(&latest[first..]);
        while let Some((output, &tile)) = outputs.next() {
            let partner = if output.moves_pairs(&tile) { outputs.next() } else { None };
            // SAFETY: each tile is part of a checked write, and its register has been written.
            unsafe {
                if let Some((partner, _)) = partner {
                    let registers = [places[output.register], places[partner.register]];
                    output.move_pairs(tile, registers, storage.staging, false);
                } else if places[output.register] != tile.start {
                    output.store(tile, places[output.register], storage.staging);
                }
            }
        }
    }
}

/// One thread's registers.
#[derive(Clone, Copy)]
struct RegisterFile {
    first: *mut CacheLine,
    /// The cache lines of one register.
    pitch: usize,
    /// Where elements wait that are being converted.
    staging: *mut u8,
}

impl RegisterFile {
    #[inline(always)]
    fn register(self, register: usize) -> *mut u8 {
        self.first.wrapping_add(register * self.pitch).cast()
    }
}

/// # Safety
/// The place is aligned, and has room for `len` numbers.
unsafe fn fill<T: Copy>(place: *mut u8, len: usize, value: T) {
    // SAFETY: the caller's promise.
    unsafe { from_raw_parts_mut(place.cast(), len) }.fill(MaybeUninit::new(value));
}
