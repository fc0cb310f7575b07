//! Runs a formula one tile at a time. It loads the inputs into registers that stay in the cache,
//! executes the instructions there, and stores the results. An input whose rows are dense and have the
//! formula's dtype is read where it lies, and such an output is written where it belongs.

use alloc::{sync::Arc, vec, vec::Vec};
use core::{cell::Cell, mem::MaybeUninit, ops::Range};

use smallvec::SmallVec;

use super::super::isa::Isa;
use super::super::parallel::parallel_for;
use super::dropout::MaskTile;
use super::execute::{Execution, Sweep};
use super::operand::Operand;
use super::registers::{Numbers, RegisterFile};
use super::sums::TileSum;
use super::transfer::{OperandTile, Transfer};
use crate::backend::flex::tiles::{Grid, LANES, Place, Thresholds};
use crate::error::Cause;
use crate::formula::{Formula, Op, Program};
use crate::number::Number;
use crate::plan::FusedOp;
use crate::strided::{Element, FusedInput, LoopNest, Slabs, is_summed};

/// The registers stay in the second-level cache, unless there are so many that their blocks would be
/// shorter than [`MIN_BLOCK`]. Blocks that fit the first-level cache lose more to the cost of starting
/// each instruction than they gain.
const REGISTER_BYTES: usize = 160 << 10;
const MIN_BLOCK: usize = 64;

/// Writes every byte of each output.
///
/// # Panics
/// Unless the outputs have the sizes that the slabs give them.
#[inline]
pub(crate) fn evaluate<'a>(
    fused: &'a FusedOp,
    slabs: Slabs,
    input: impl Fn(usize) -> FusedInput<'a>,
    outputs: &mut [&mut [MaybeUninit<u8>]],
    isa: Isa,
    limits: &Thresholds,
) -> Result<(), Cause> {
    static COPY: spin::Once<Arc<Formula>> = spin::Once::new();
    assert_eq!(outputs.len(), fused.outputs.len());
    let mut starts = SmallVec::<[*mut u8; 4]>::new();
    for (output, memory) in fused.outputs.iter().zip(outputs) {
        assert_eq!(memory.len(), LoopNest::output_bytes(fused, slabs, output)?);
        if is_summed(fused, output) {
            memory.fill(MaybeUninit::new(0));
        }
        starts.push(memory.as_mut_ptr().cast());
    }
    let setting = Setting {
        outputs: &starts,
        precision: Element::of(fused.precision),
        row_len: fused.shape[fused.row_axis],
        isa,
        limits,
    };
    for (at, output) in fused.outputs.iter().enumerate() {
        if output.chunks.rest > 0 && !output.chunks.whole(&fused.shape).contains(&0) {
            let copy = COPY.call_once(|| Formula::of(|[x]| [x]));
            // SAFETY: the loop nest is of this fused operation, whose outputs are borrowed.
            unsafe {
                Evaluation::new(
                    &LoopNest::rest(fused, (slabs, at), copy.program(), &input)?,
                    &setting,
                )
                .share(limits)
            };
        }
    }
    if fused.shape.contains(&0) {
        return Ok(());
    }
    if !fused.outputs.iter().any(|output| is_summed(fused, output)) {
        // A loop nest is large, so it is borrowed from its `Result` and not moved out.
        match &LoopNest::parts(fused, (slabs, 0), input) {
            // SAFETY: as above, and nothing is summed.
            Ok(nest) => unsafe { Evaluation::new(nest, &setting).share(limits) },
            Err(refusal) => return Err(refusal.clone().into()),
        }
        return Ok(());
    }
    let nests = (0..slabs.count()).map(|slab| LoopNest::parts(fused, (slabs, slab), &input));
    let nests: Vec<LoopNest<'_>> = nests.collect::<Result<_, _>>()?;
    let work: Vec<Evaluation<'_, '_>> =
        nests.iter().map(|nest| Evaluation::new(nest, &setting)).collect();
    parallel_for(work.len(), work[0].bytes().saturating_mul(work.len()), limits, &|slabs| {
        // SAFETY: as above. The totals are initialised, and each slab goes to one thread.
        work[slabs].iter().for_each(|slab| unsafe { slab.run(0..slab.steps()) })
    });
    Ok(())
}

/// What the loop nests of one fused operation have in common.
struct Setting<'a> {
    /// The first byte of each output.
    outputs: &'a [*mut u8],
    precision: Element,
    row_len: usize,
    isa: Isa,
    limits: &'a Thresholds,
}

struct Evaluation<'a, 'fused> {
    nest: &'a LoopNest<'fused>,
    setting: &'a Setting<'a>,
    grid: Grid<'a>,
    /// The tiles that go to one thread together. They are several if they divide rows that are reduced.
    tiles_per_step: usize,
    /// The reads, and then the writes.
    operands: SmallVec<[Operand; 8]>,
}

// SAFETY: the inputs are only read, and threads write different tiles of the outputs.
unsafe impl Sync for Evaluation<'_, '_> {}

/// What a thread knows of its current tile.
struct Worker<'a> {
    file: &'a RegisterFile,
    /// The tile that each operand had last. An input that is broadcast need not be loaded again.
    latest: &'a mut [OperandTile],
    /// The rows of the latest tile, and their length.
    lens: [usize; 2],
    /// Where the next tiles are likely to lie.
    ahead: SmallVec<[Numbers; 8]>,
}

impl<'a, 'fused> Evaluation<'a, 'fused> {
    #[inline(always)]
    fn new(nest: &'a LoopNest<'fused>, setting: &'a Setting<'a>) -> Self {
        let (&Setting { outputs, precision, isa, limits, .. }, program) = (setting, nest.program());
        assert!(matches!(precision, Element::F32 | Element::F64));
        let tiles: usize = program.per_row().iter().filter(|&&is_per_row| !is_per_row).count() + 2;
        let bytes_per_element: usize = tiles * precision.width();
        let block: usize =
            (REGISTER_BYTES / bytes_per_element / MIN_BLOCK * MIN_BLOCK).max(MIN_BLOCK);
        let grid = Grid::new(nest, block.min(limits.block), limits.whole_rows / bytes_per_element);
        let tiles_per_step: usize = if program.has_reductions() { grid.tiles_per_row() } else { 1 };
        let mut work = Self { nest, setting, grid, tiles_per_step, operands: SmallVec::new() };
        for read in nest.reads() {
            let (memory, strides) =
                (read.memory.as_ptr().cast_mut(), work.grid.strides(work.operands.len()));
            work.operands.push(Operand::new::<_, true>(read, memory, strides, precision, isa));
        }
        for write in nest.writes() {
            let (memory, strides) = (outputs[write.memory], work.grid.strides(work.operands.len()));
            work.operands.push(Operand::new::<_, false>(write, memory, strides, precision, isa));
        }
        work
    }

    fn steps(&self) -> usize {
        self.grid.count() / self.tiles_per_step
    }

    /// The size of a copy that would take as long.
    #[inline(always)]
    fn bytes(&self) -> usize {
        // A copy's bytes are both read and written.
        let moved: usize = self.operands.iter().map(|operand| operand.width).sum();
        let each: usize = (moved + self.nest.program().cost()) / 2;
        self.nest.axes().iter().fold(each, |all, axis| all.saturating_mul(axis.len))
    }

    /// # Safety
    /// The operands' buffers are alive, nobody else writes these outputs, and none of them is summed.
    #[inline(always)]
    unsafe fn share(&self, limits: &Thresholds) {
        // SAFETY: the caller's promise, and `parallel_for` gives out each step once.
        parallel_for(self.steps(), self.bytes(), limits, &|steps| unsafe { self.run(steps) });
    }

    /// # Safety
    /// The operands' buffers are alive, there are these steps, and nobody else writes what they do.
    unsafe fn run(&self, steps: Range<usize>) {
        let (program, width): (&Program, usize) =
            (self.nest.program(), self.setting.precision.width());
        // SAFETY: the caller's promise, and the registers are for this program and grid.
        RegisterFile::with(program, &self.grid, width, &mut |file| unsafe {
            self.run_in(file, steps.clone())
        })
    }

    /// # Safety
    /// As for [`Self::run`], and the registers are for this program and grid.
    unsafe fn run_in(&self, file: &RegisterFile, steps: Range<usize>) {
        let (program, &Setting { precision, row_len, .. }) = (self.nest.program(), self.setting);
        for &(register, op) in program.constants() {
            let number: f64 =
                if let Op::Constant(Number(number)) = op { number } else { row_len as f64 };
            let storage: *mut u8 = file.registers[register].storage;
            // SAFETY: each register has room for a vector, and is aligned.
            unsafe {
                match precision {
                    Element::F32 => storage.cast::<[f32; LANES]>().write([number as f32; LANES]),
                    _ => storage.cast::<[f64; LANES]>().write([number; LANES]),
                }
            }
        }
        let mut latest =
            SmallVec::<[OperandTile; 8]>::from_elem(OperandTile::NONE, self.operands.len());
        let worker =
            &mut Worker { file, latest: &mut latest, lens: [0; 2], ahead: SmallVec::new() };
        if self.tiles_per_step == 1 {
            // SAFETY: the caller's promise.
            return self.grid.visit(steps, |place| unsafe { self.run_tile(&place, None, worker) });
        }
        let totals: &[Cell<f64>] =
            &vec![Cell::new(0.0); file.registers.len() * self.grid.largest()[0]];
        for step in steps {
            for number in 0..program.sweeps() {
                let mut sweep = Sweep { number, is_first_tile: true, totals };
                self.grid.visit(
                    step * self.tiles_per_step..(step + 1) * self.tiles_per_step,
                    |place| {
                        // SAFETY: the caller's promise, and the earlier sweeps over these rows have run.
                        unsafe { self.run_tile(&place, Some(sweep), worker) };
                        sweep.is_first_tile = false;
                    },
                );
            }
        }
    }

    /// # Safety
    /// As for [`Self::run_in`], for this tile.
    #[inline(never)]
    unsafe fn run_tile(
        &self,
        place: &Place<'_>,
        sweep: Option<Sweep<'_>>,
        worker: &mut Worker<'_>,
    ) {
        let (program, &Setting { precision, isa, .. }) = (self.nest.program(), self.setting);
        let gives_outputs: bool = sweep.is_none_or(|sweep| sweep.number + 1 == program.sweeps());
        let is_read = |register: usize| {
            sweep.is_none_or(|sweep| program.input_sweeps()[register].contains(&sweep.number))
        };
        let lens: [usize; 2] = place.lens();
        worker.ahead.clear();
        // SAFETY: the caller's promise. Each stage has what the one before it left, and the kernel suits
        // the precision and the CPU.
        unsafe {
            if core::mem::replace(&mut worker.lens, lens) != lens && lens[1] < LANES {
                self.pad(worker);
            }
            self.load(place, lens, is_read, worker);
            self.draw_masks(place, lens, is_read, worker);
            self.offer_outputs(place, lens, gives_outputs, worker);
            let execution = Execution {
                instructions: program.instructions(),
                registers: &worker.file.registers,
                lens,
                sweep,
                ahead: &worker.ahead,
            };
            isa.execution(precision)(&execution, 0..1);
            if gives_outputs {
                self.store(worker);
            }
        }
    }

    /// An instruction reads past the end of a row that is shorter than a vector. So this puts a vector of
    /// zeros after the tile in each register, which may overwrite an input that was loaded.
    ///
    /// # Safety
    /// As for [`Self::run_tile`].
    unsafe fn pad(&self, Worker { file, latest, lens: [rows, len], .. }: &mut Worker<'_>) {
        let width: usize = self.setting.precision.width();
        let registers = file.registers.iter().zip(self.nest.program().per_row());
        for (register, _) in registers.filter(|&(_, &is_per_row)| !is_per_row) {
            // SAFETY: the register has room for a tile and a vector.
            unsafe { register.storage.add(*rows * *len * width).write_bytes(0, LANES * width) };
        }
        latest.fill(OperandTile::NONE);
    }

    /// Gives each input's register its value, by a copy if need be.
    ///
    /// # Safety
    /// As for [`Self::run_tile`].
    #[inline(always)]
    unsafe fn load(
        &self,
        place: &Place<'_>,
        lens: [usize; 2],
        is_read: impl Fn(usize) -> bool,
        Worker { file, latest, ahead, .. }: &mut Worker<'_>,
    ) {
        let width: usize = self.setting.precision.width();
        let mut inputs = self.operands[..self.nest.reads().len()].iter().enumerate();
        while let Some((number, input)) = inputs.next() {
            let tile: OperandTile = input.tile(place, lens, number);
            let partner = if input.moves_pairs(&tile) { inputs.next() } else { None };
            if (partner.is_none() && !is_read(input.register)) || latest[number] == tile {
                continue;
            }
            tile.next(&core::mem::replace(&mut latest[number], tile))
                .into_iter()
                .for_each(|next| ahead.push(next));
            let register = &file.registers[input.register];
            // SAFETY: each tile is part of a checked read, and no larger than a register.
            unsafe {
                let Some((partner_number, partner)) = partner else {
                    register.value.set(input.load(tile, register.storage, file.staging, width));
                    continue;
                };
                let both = [register, &file.registers[partner.register]];
                input.move_pairs(tile, both.map(|register| register.storage), file.staging, true);
                for register in both {
                    register.value.set(Numbers::packed(
                        register.storage,
                        tile.len,
                        width,
                        [true; 2],
                    ));
                }
                latest[partner_number] = OperandTile::NONE;
            }
        }
    }

    /// # Safety
    /// As for [`Self::run_tile`].
    #[inline(always)]
    unsafe fn draw_masks(
        &self,
        place: &Place<'_>,
        lens: [usize; 2],
        is_read: impl Fn(usize) -> bool,
        worker: &Worker<'_>,
    ) {
        let (&Setting { precision, isa, .. }, indices) = (self.setting, self.operands.len());
        for &(register, mask) in self.nest.masks().iter().filter(|(register, _)| is_read(*register))
        {
            let first: usize = self.nest.first_index() + place.offset(indices) as usize;
            let (strides, register) = (
                self.grid.strides(indices).map(isize::unsigned_abs),
                &worker.file.registers[register],
            );
            // SAFETY: the register has room for the tile, and the kernel suits the precision and the CPU.
            unsafe {
                isa.draw_mask(precision)(
                    &MaskTile { mask, first, strides, lens, register: register.storage },
                    0..1,
                )
            };
            register.value.set(Numbers::packed(
                register.storage,
                lens[1],
                precision.width(),
                [true; 2],
            ));
        }
    }

    /// Lets a result go straight into its output, where that has dense rows and the formula's dtype.
    #[inline(always)]
    fn offer_outputs(
        &self,
        place: &Place<'_>,
        lens: [usize; 2],
        gives_outputs: bool,
        Worker { file, latest, ahead, .. }: &mut Worker<'_>,
    ) {
        for (number, output) in self.operands.iter().enumerate().skip(self.nest.reads().len()) {
            let mut direct: Option<Numbers> = None;
            if gives_outputs {
                let tile: OperandTile = output.tile(place, lens, number);
                tile.next(&core::mem::replace(&mut latest[number], tile))
                    .into_iter()
                    .for_each(|next| ahead.push(next));
                direct = output.is_direct(&tile).then(|| tile.numbers());
            }
            if !output.is_summed {
                file.registers[output.register].output.set(direct);
            }
        }
    }

    /// Copies or adds the results that are not yet in their outputs.
    ///
    /// # Safety
    /// The instructions have run for the worker's latest tile.
    #[inline(always)]
    unsafe fn store(&self, Worker { file, latest, .. }: &Worker<'_>) {
        let (&Setting { precision, isa, .. }, first) = (self.setting, self.nest.reads().len());
        let mut outputs = self.operands[first..].iter().zip(&latest[first..]);
        while let Some((output, &tile)) = outputs.next() {
            let partner = if output.moves_pairs(&tile) { outputs.next() } else { None };
            let value = |output: &Operand| file.registers[output.register].value.get();
            let dense = |output: &Operand, spare: *mut u8| {
                let Numbers { start, row_stride, stride } = value(output);
                if stride != 0 && (tile.rows == 1 || value(output).is_flat(tile.len)) {
                    return start;
                }
                let numbers = OperandTile { start, row_stride, stride, ..tile };
                // SAFETY: the value has a number for each element of the tile, and `spare` has room for them.
                unsafe { isa.copy_tile::<true>(precision)(&Transfer(numbers, spare), 0..1) };
                spare
            };
            // SAFETY: each tile is part of a checked write, and its register has been written.
            unsafe {
                if let Some((partner, _)) = partner {
                    let both = [dense(output, file.spare[0]), dense(partner, file.spare[1])];
                    output.move_pairs(tile, both, file.staging, false);
                } else if output.is_summed {
                    isa.add_tile(precision, output.width)(&TileSum(tile, value(output)), 0..1);
                } else if value(output).start != tile.start {
                    output.store(tile, dense(output, file.spare[0]), file.staging);
                }
            }
        }
    }
}
