//! Runs a pass, a tile at a time: the inputs go into registers in the first-level cache, the
//! formula runs on those, and its results go out. Numbers that lie in a row stay where they are.

use alloc::{sync::Arc, vec::Vec};
use core::slice::from_raw_parts_mut;
use core::{mem::MaybeUninit, ops::Range};

use smallvec::SmallVec;

use super::execute::Registers;
use super::isa::Isa;
use super::port::Port;
use super::schedule::share;
use super::transfer::Tile;
use crate::backend::flex::tiles::{Grid, Thresholds};
use crate::error::Cause;
use crate::formula::Formula;
use crate::plan::Pass;
use crate::strided::{Element, Input, Sweep};

/// The registers take most of a first-level cache, unless there are so many that their blocks
/// would be shorter than [`LEAST_BLOCK`].
const REGISTER_BYTES: usize = 24 << 10;
const LEAST_BLOCK: usize = 64;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "it is reached by pointers")] [u8; 64]);

/// Writes every byte of each output.
///
/// # Panics
/// Unless the outputs have the pass's sizes.
#[inline]
pub(super) fn evaluate<'a>(
    pass: &'a Pass,
    input: impl Fn(usize) -> Input<'a>,
    outputs: &mut [&mut [MaybeUninit<u8>]],
    isa: Isa,
    limits: &Thresholds,
) -> Result<(), Cause> {
    static COPY: spin::Once<Arc<Formula>> = spin::Once::new();
    assert_eq!(outputs.len(), pass.outputs.len());
    for (at, output) in pass.outputs.iter().enumerate() {
        assert_eq!(outputs[at].len(), Sweep::output_bytes(pass, output)?);
        if output.cut.rest > 0 && !outputs[at].is_empty() {
            let copy = COPY.call_once(|| Formula::of(|[x]| [x]));
            let rest = Sweep::rest(pass, at, copy.program(), &input)?;
            // SAFETY: the sweep is of this pass, and its output has the pass's size.
            unsafe { run(&rest, Element::of(pass.precision), outputs, isa, limits) };
        }
    }
    if !pass.shape.contains(&0) {
        // A sweep is large, so it is lent instead of moved out of its result.
        match &Sweep::parts(pass, input) {
            // SAFETY: as above, for all outputs.
            Ok(parts) => unsafe { run(parts, Element::of(pass.precision), outputs, isa, limits) },
            Err(refusal) => return Err(refusal.clone().into()),
        }
    }
    Ok(())
}

struct Evaluation<'a, 'pass> {
    sweep: &'a Sweep<'pass>,
    grid: Grid<'a>,
    /// The reads, and then the writes.
    ports: SmallVec<[Port; 8]>,
    precision: Element,
    isa: Isa,
}

// SAFETY: the inputs are only read, and threads write different tiles of the outputs.
unsafe impl Sync for Evaluation<'_, '_> {}

/// # Safety
/// The outputs that the sweep writes have the sizes of its pass.
unsafe fn run(
    sweep: &Sweep<'_>,
    precision: Element,
    outputs: &mut [&mut [MaybeUninit<u8>]],
    isa: Isa,
    limits: &Thresholds,
) {
    assert!(matches!(precision, Element::F32 | Element::F64));
    let fitting = REGISTER_BYTES / ((sweep.program().registers() + 2) * precision.width());
    let block = (fitting / LEAST_BLOCK * LEAST_BLOCK).max(LEAST_BLOCK).min(limits.block);
    let grid = Grid::new(sweep, block);
    let mut work = Evaluation { sweep, grid, ports: SmallVec::new(), precision, isa };
    for read in sweep.reads() {
        let (memory, strides) = (read.memory.as_ptr(), work.grid.strides(work.ports.len()));
        work.ports.push(Port::new::<_, true>(read, memory.cast_mut(), strides, precision, isa));
    }
    let mut starts = SmallVec::<[*mut u8; 4]>::new();
    outputs.iter_mut().for_each(|output| starts.push(output.as_mut_ptr().cast()));
    for write in sweep.writes() {
        let (memory, strides) = (starts[write.memory], work.grid.strides(work.ports.len()));
        work.ports.push(Port::new::<_, false>(write, memory, strides, precision, isa));
    }
    // The thresholds count bytes that are both read and written.
    let each =
        (work.ports.iter().map(|port| port.width).sum::<usize>() + sweep.program().cost()) / 2;
    let (work, bytes) =
        (&work, sweep.axes().iter().fold(each, |all, line| all.saturating_mul(line.len)));
    // SAFETY: the caller's promise, the buffers are borrowed, and `share` gives out each tile once.
    share(work.grid.count(), bytes, limits, &|tiles| unsafe { work.run(tiles) });
}

impl Evaluation<'_, '_> {
    /// # Safety
    /// The ports' buffers are alive, the grid has these tiles, and nobody else runs them.
    unsafe fn run(&self, tiles: Range<usize>) {
        let (program, block) = (self.sweep.program(), self.grid.largest());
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
        let home = |register: usize| first.wrapping_add(register * pitch).cast::<u8>();
        let staging = home(program.registers());
        // SAFETY: there is room for the lines, and a constant's register is some of them.
        unsafe {
            for &(register, value) in program.constants() {
                match self.precision {
                    Element::F32 => fill(home(register), block, value as f32),
                    _ => fill(home(register), block, value),
                }
            }
        }
        let mut places = SmallVec::<[*mut u8; 24]>::new();
        (0..program.registers()).for_each(|register| places.push(home(register)));
        let (reads, writes) = self.ports.split_at(self.sweep.reads().len());
        // The tile that each port had last. An input that is broadcast need not be read again.
        let mut held = SmallVec::<[Tile; 8]>::from_elem(Tile::NONE, self.ports.len());
        let (places, held) = (&mut places[..], &mut held[..]);
        self.grid.visit(tiles, |place| {
            let [rows, len] = place.lens();
            let tile = |operand: usize, port: &Port| {
                let (start, [row_stride, stride]) =
                    (port.origin.wrapping_offset(place.offset(operand)), port.strides);
                Tile { start, rows, row_stride, len, stride }
            };
            let mut operands = reads.iter().enumerate();
            while let Some((operand, port)) = operands.next() {
                let tile = tile(operand, port);
                let twin = if port.moves_pairs(&tile) { operands.next() } else { None };
                let previous = core::mem::replace(&mut held[operand], tile);
                if previous == tile {
                    continue;
                }
                tile.prefetch_next(&previous);
                // SAFETY: each tile is part of a checked read, and no larger than a register.
                unsafe {
                    if let Some((other, twin)) = twin {
                        let registers = [home(port.register), home(twin.register)];
                        port.move_pairs(tile, registers, staging, true);
                        ([places[port.register], places[twin.register]], held[other]) =
                            (registers, Tile::NONE);
                    } else {
                        places[port.register] = port.load(tile, home(port.register), staging);
                    }
                }
            }
            for (operand, port) in (reads.len()..).zip(writes) {
                let previous = core::mem::replace(&mut held[operand], tile(operand, port));
                held[operand].prefetch_next(&previous);
                if program.is_result(port.register) {
                    let is_direct = port.is_direct(&held[operand]);
                    places[port.register] =
                        if is_direct { held[operand].start } else { home(port.register) };
                }
            }
            // SAFETY: the inputs are loaded. A result's place is its own register, or its own part of
            // an output. The entry suits the precision and the CPU.
            unsafe {
                self.isa.execution(self.precision)(
                    &Registers { instructions: program.instructions(), places },
                    0..rows * len,
                )
            };
            let mut operands = writes.iter().zip(&held[reads.len()..]);
            while let Some((port, &tile)) = operands.next() {
                let twin = if port.moves_pairs(&tile) { operands.next() } else { None };
                // SAFETY: each tile is part of a checked write, and its register has been written.
                unsafe {
                    if let Some((twin, _)) = twin {
                        port.move_pairs(
                            tile,
                            [places[port.register], places[twin.register]],
                            staging,
                            false,
                        );
                    } else if places[port.register] != tile.start {
                        port.store(tile, places[port.register], staging);
                    }
                }
            }
        });
    }
}

/// # Safety
/// The place is aligned, and has room for `len` numbers.
unsafe fn fill<T: Copy>(place: *mut u8, len: usize, value: T) {
    // SAFETY: the caller's promise.
    unsafe { from_raw_parts_mut(place.cast(), len) }.fill(MaybeUninit::new(value));
}
