//! Packs the regions of a copy plan into the fewest launches.
//!
//! Lengths, strides and the rank are passed in a table at run time, so all shapes share a few
//! compiled kernels.

use alloc::{vec, vec::Vec};

use crate::plan::PerAxis;
use crate::strided::{Axis, CopyPlan, Element, Memory, Region, SumRegion};

// A row of the table has these fields, and then those of each axis, fastest first. Offsets and
// strides count vectors, and negative ones wrap.
/// The position among the launch's inputs, or [`NO_INPUT`]. For a sum, where its terms begin.
pub(super) const INPUT: usize = 0;
pub(super) const RANK: usize = 1;
/// The steps of one thread each.
pub(super) const COUNT: usize = 2;
pub(super) const SRC: usize = 3;
pub(super) const DST: usize = 4;
/// The stride between the lanes of a vector, on a side that copies them one by one. In a batched
/// launch it is the true length of the fastest axis. For a sum it is the number of elements in the
/// rows before.
pub(super) const LANE_STRIDE: usize = 5;
/// The first of the cubes that work on the row.
pub(super) const FIRST_CUBE: usize = 6;
pub(super) const AXES: usize = 7;
/// The row writes the constant.
pub(super) const NO_INPUT: u32 = u32::MAX;

/// An axis has a length as a divisor, and its strides in the source and in the destination.
pub(super) const AXIS_WORDS: usize = DIVISOR_WORDS + 2;
/// A divisor takes three words: its value, and the factor and the shift that divide by it.
pub(super) const DIVISOR_WORDS: usize = 3;
/// Where no vector fits, a thread copies this many single elements, so that they share the index
/// arithmetic.
pub(super) const BATCH: usize = 4;

/// Keeps a table well below the size of any device's argument buffer.
const MAX_ROWS: usize = 256;

/// The buffer of one of a join's pieces.
#[derive(Clone, Copy, Debug)]
pub(super) struct Binding {
    pub piece: Option<usize>,
    pub bytes: usize,
}

impl Binding {
    /// The constant, which is an argument of the kernel.
    pub const FILL: Self = Self { piece: None, bytes: 8 };
}

impl Memory for Binding {
    fn bytes(self) -> usize {
        self.bytes
    }
}

#[derive(Debug)]
pub(super) struct Launch {
    /// Whether each thread moves up to [`BATCH`] single elements.
    pub batched: bool,
    /// Whether the data moves as `u32`, whatever its dtype.
    pub packed: bool,
    /// The words in one load and in one store. They are equal, or one of them is 1.
    pub lanes: [usize; 2],
    pub pieces: Vec<usize>,
    pub table: LaunchTable,
}

/// The lengths and strides of one launch. The kernels trust them, so only this file sets them.
#[derive(Debug)]
pub(super) struct LaunchTable {
    /// The rows, and after them the terms of sums.
    words: Vec<u32>,
    rows: usize,
    row_len: usize,
}

impl LaunchTable {
    fn new(rows: usize, rank: usize) -> Self {
        let row_len = AXES + AXIS_WORDS * rank;
        Self { words: vec![0; rows * row_len], rows, row_len }
    }

    /// Writes a row's axes and offsets, and its count.
    fn set(&mut self, row: usize, offsets: [usize; 2], axes: &[Axis]) -> &mut [u32] {
        let row = &mut self.words[row * self.row_len..][..self.row_len];
        row[COUNT] = axes.iter().map(|axis| axis.len).product::<usize>() as u32;
        row[RANK] = axes.len() as u32;
        [row[SRC], row[DST]] = offsets.map(|offset| offset as u32);
        for (axis, fields) in axes.iter().zip(row[AXES..].chunks_mut(AXIS_WORDS)) {
            fields[..DIVISOR_WORDS].copy_from_slice(&divisor(axis.len));
            fields[DIVISOR_WORDS..].copy_from_slice(&[axis.src as u32, axis.dst as u32]);
        }
        row
    }

    /// A table of one row, from axes that are fastest first.
    pub fn single(offsets: [usize; 2], axes: &[Axis]) -> Self {
        let mut table = Self::new(1, axes.len());
        table.set(0, offsets, axes);
        table
    }

    /// Each input of a sum is stored as its offset, its number of addends and its number of reduced
    /// axes. Then come a stride for each output axis, and a divisor and a stride for each reduced
    /// axis. An input with no addends ends the list.
    pub fn of_sums(sums: &[SumRegion<Binding>], before: &mut usize) -> Self {
        let mut table =
            Self::new(sums.len(), sums.iter().map(|sum| sum.axes().len()).max().unwrap_or(0));
        for (at, sum) in sums.iter().enumerate() {
            let axes: PerAxis<_> =
                sum.axes().iter().rev().map(|&(len, dst)| Axis { len, src: 0, dst }).collect();
            let terms = table.words.len() as u32;
            let row = table.set(at, [0, sum.dst()], &axes);
            (row[INPUT], row[LANE_STRIDE]) = (terms, *before as u32);
            *before += sum.len();
            for term in sum.terms() {
                table.words.extend([
                    term.src as u32,
                    term.addend_count() as u32,
                    term.reduced_axes.len() as u32,
                ]);
                table.words.extend(term.strides.iter().rev().map(|&stride| stride as u32));
                for &(len, addend_stride) in term.reduced_axes.iter().rev() {
                    table.words.extend(divisor(len).into_iter().chain([addend_stride as u32]));
                }
            }
            table.words.extend([0, 0]);
        }
        table
    }

    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// The number of rows, and the words in each.
    pub fn size(&self) -> (usize, usize) {
        (self.rows, self.row_len)
    }

    pub fn steps(&self) -> usize {
        self.words.chunks(self.row_len).take(self.rows).map(|row| row[COUNT] as usize).sum()
    }

    /// Gives each row its cubes. Returns their number, and whether all rows have as many.
    pub fn assign_cubes(&mut self, cubes_for: impl Fn(usize) -> usize) -> (usize, bool) {
        let (each, mut cubes, mut alike) = (cubes_for(self.words[COUNT] as usize), 0, true);
        for row in self.words.chunks_mut(self.row_len).take(self.rows) {
            row[FIRST_CUBE] = cubes as u32;
            cubes += cubes_for(row[COUNT] as usize);
            alike &= cubes_for(row[COUNT] as usize) == each;
        }
        (cubes, alike)
    }
}

/// Granlund and Montgomery's division: for `n` below 2^31, `n / len` is the high word of `n * factor`,
/// plus `n`, shifted right. A GPU has no instruction for dividing ints.
fn divisor(len: usize) -> [u32; DIVISOR_WORDS] {
    let (len, shift) = (len as u64, len.next_power_of_two().ilog2());
    [len as u32, ((((1 << shift) - len) << 32) / len + 1) as u32, shift]
}

/// Cuts the sums into groups that each fit one launch.
pub(super) fn batches(sums: &[SumRegion<Binding>]) -> impl Iterator<Item = &[SumRegion<Binding>]> {
    sums.chunks(MAX_ROWS / 4)
}

/// A region, fastest axis first. Its run is an axis too, so there is at least one.
struct RegionLoops {
    piece: Option<usize>,
    source: Element,
    offsets: [usize; 2],
    axes: PerAxis<Axis>,
}

impl RegionLoops {
    /// Counts in elements.
    fn new(region: &Region<Binding>) -> Self {
        let (from, to) = (region.elements().0.width(), region.elements().1.width());
        let in_elements = |axis: &Axis| Axis {
            len: axis.len,
            src: axis.src / from as isize,
            dst: axis.dst / to as isize,
        };
        let mut axes: PerAxis<Axis> = region.axes().iter().rev().map(in_elements).collect();
        if region.run() > 1 || axes.is_empty() {
            axes.insert(0, Axis { len: region.run(), src: 1, dst: 1 });
        }
        let offsets = [region.offsets().0 / from, region.offsets().1 / to];
        Self { piece: region.source().piece, source: region.elements().0, offsets, axes }
    }

    /// Whether the fastest axis can be read (side 0) or written (side 1) in aligned vectors.
    fn is_wide(&self, side: usize, lanes: usize) -> bool {
        let stride = |axis: &Axis| [axis.src, axis.dst][side];
        (side == 0 && self.piece.is_none())
            || (stride(&self.axes[0]) == 1
                && self.offsets[side].is_multiple_of(lanes)
                && self.axes[1..].iter().all(|axis| stride(axis) % lanes as isize == 0))
    }

    /// Counts in groups of `lanes` on the sides that are `wide`, and returns the stride
    /// between the lanes on the other.
    fn group(&mut self, lanes: usize, wide: [bool; 2]) -> isize {
        let fastest = self.axes[0];
        self.axes[0].len /= lanes;
        for (side, wide) in wide.into_iter().enumerate() {
            let divisor = if wide { lanes } else { 1 };
            self.offsets[side] /= divisor;
            for (at, axis) in self.axes.iter_mut().enumerate() {
                let stride = if side == 0 { &mut axis.src } else { &mut axis.dst };
                *stride = *stride * if at == 0 { lanes as isize } else { 1 } / divisor as isize;
            }
        }
        if wide[0] { fastest.dst } else { fastest.src }
    }

    fn drop_finished_run(&mut self) {
        if self.axes.len() > 1 && self.axes[0].len == 1 {
            self.axes.remove(0);
        }
    }
}

fn all_wide(all_loops: &[RegionLoops], lanes: usize) -> [bool; 2] {
    let whole = all_loops.iter().all(|loops| loops.axes[0].len.is_multiple_of(lanes));
    [0, 1].map(|side| whole && all_loops.iter().all(|loops| loops.is_wide(side, lanes)))
}

/// Copies narrow elements as `u32` words if they all pair up, because some devices load four bytes
/// at a time.
fn pack(all_loops: &mut [RegionLoops], element: Element) -> bool {
    let lanes = 4 / element.width();
    if lanes == 0 || all_loops.iter().any(|loops| loops.source != element) {
        return false;
    }
    let packs = lanes == 1 || all_wide(all_loops, lanes) == [true; 2];
    for loops in all_loops.iter_mut().filter(|_| packs) {
        loops.group(lanes, [true; 2]);
        loops.drop_finished_run();
    }
    packs
}

/// `widest` gives the most lanes that the device moves at once, for a word's width.
pub(super) fn plan(
    copy_plan: &CopyPlan<Binding>,
    most_inputs: usize,
    widest: impl Fn(usize) -> usize,
) -> Vec<Launch> {
    let Some(element) = copy_plan.regions().first().map(|region| region.elements().1) else {
        return vec![];
    };
    let mut all_loops: Vec<_> = copy_plan.regions().iter().map(RegionLoops::new).collect();
    let packed = pack(&mut all_loops, element);
    let kind = |loops: &RegionLoops| loops.source as u8;
    all_loops.sort_by_key(kind);

    let mut launches = vec![];
    for mut rest in all_loops.chunk_by_mut(|a, b| kind(a) == kind(b)) {
        let widest = widest(if packed { 4 } else { element.width().max(rest[0].source.width()) });
        while !rest.is_empty() {
            let (mut inputs, mut last) = (0, None);
            let fits = |loops: &&RegionLoops| {
                inputs += usize::from(loops.piece.is_some() && loops.piece != last);
                last = loops.piece.or(last);
                inputs <= most_inputs
            };
            let count = rest.iter().take(MAX_ROWS).take_while(fits).count();
            let batch;
            (batch, rest) = rest.split_at_mut(count);
            launches.push(tabulate(batch, packed, widest));
        }
    }
    launches
}

fn tabulate(all_loops: &mut [RegionLoops], packed: bool, widest: usize) -> Launch {
    let mut choices =
        (1..=widest.ilog2()).rev().map(|power| (1 << power, all_wide(all_loops, 1 << power)));
    // A batch gives a thread more work than a short vector does.
    let is_worth_it = |&(lanes, wide): &(usize, [bool; 2])| match wide {
        [true, true] => true,
        [false, false] => false,
        _ => lanes >= BATCH,
    };
    let (lanes, wide) = choices.find(is_worth_it).unwrap_or((1, [true; 2]));
    let rank = all_loops.iter().map(|loops| loops.axes.len()).max().unwrap_or(0);
    let (mut pieces, mut table) = (vec![], LaunchTable::new(all_loops.len(), rank));
    for (at, loops) in all_loops.iter_mut().enumerate() {
        let lane_stride = if lanes == 1 {
            let len = loops.axes[0].len;
            loops.axes[0].len = len.div_ceil(BATCH);
            len as isize
        } else {
            let lane_stride = loops.group(lanes, wide);
            loops.drop_finished_run();
            lane_stride
        };
        let row = table.set(at, loops.offsets, &loops.axes);
        row[LANE_STRIDE] = lane_stride as u32;
        // Neighbouring regions of one input share its binding.
        pieces.extend(loops.piece.filter(|piece| pieces.last() != Some(piece)));
        row[INPUT] = loops.piece.map_or(NO_INPUT, |_| pieces.len() as u32 - 1);
    }
    Launch {
        batched: lanes == 1,
        packed,
        lanes: wide.map(|wide| if wide { lanes } else { 1 }),
        pieces,
        table,
    }
}

#[test]
fn a_factor_and_a_shift_divide_exactly() {
    let (rng, most) = (&mut fastrand::Rng::with_seed(0), (1 << 31) - 1);
    for len in
        (1..2000).chain((0..2000).map(|at| most >> (at % 20)).map(|end| rng.usize(end / 2..=end)))
    {
        let [_, factor, shift] = divisor(len);
        for n in [0, len - 1, len, most / len * len - 1, most / len * len, most].map(|n| n as u32) {
            let high = ((u64::from(n) * u64::from(factor)) >> 32) as u32;
            assert_eq!((high + n) >> shift, n / len as u32);
        }
    }
}
