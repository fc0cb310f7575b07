//! Packs an assembly's regions into the fewest launches.
//!
//! Lengths, strides and the rank travel in a table, so a new shape needs no new kernel.

use alloc::{vec, vec::Vec};

use crate::plan::PerAxis;
use crate::strided::{Assembly, Axis, Element, Memory, Region};

// A row of the table has these fields, then (length, source stride, destination stride) for
// each axis, fastest first. Offsets and strides count vectors, and negative ones wrap.
/// The position among the launch's inputs, or [`NO_INPUT`].
pub(super) const INPUT: usize = 0;
pub(super) const RANK: usize = 1;
/// The steps of one thread each, or the tiles.
pub(super) const COUNT: usize = 2;
pub(super) const SRC: usize = 3;
pub(super) const DST: usize = 4;
/// The stride between the lanes of a vector, on a side that moves them one by one.
pub(super) const LANE_STRIDE: usize = 5;
pub(super) const AXES: usize = 6;
/// The row writes zeros.
pub(super) const NO_INPUT: u32 = u32::MAX;

/// The side of a square that is transposed in shared memory.
pub(super) const TILE: u32 = 32;
/// A narrower transpose would leave most of a tile's threads idle.
const SHORTEST_TILED: usize = 12;
/// A launch's grid has one column for each row of its table.
const MOST_ROWS: usize = 4096;

/// The buffer of one of a join's pieces.
#[derive(Clone, Copy, Debug)]
pub(super) struct Binding {
    pub piece: Option<usize>,
    pub bytes: usize,
}

impl Memory for Binding {
    const ZEROS: Self = Self { piece: None, bytes: 8 };

    fn bytes(self) -> usize {
        self.bytes
    }
}

#[derive(Debug)]
pub(super) struct Launch {
    pub tiled: bool,
    /// Whether the data moves as `u32`, whatever its dtype.
    pub packed: bool,
    /// The words in one load and in one store. They are equal, or one of them is 1.
    pub lanes: [usize; 2],
    pub pieces: Vec<usize>,
    pub table: Vec<u32>,
    pub row_len: usize,
}

impl Launch {
    pub fn counts(&self) -> impl ExactSizeIterator<Item = usize> {
        self.table.chunks(self.row_len).map(|row| row[COUNT] as usize)
    }
}

/// A region, fastest axis first. Its run is an axis too, so there is at least one.
struct Walk {
    piece: Option<usize>,
    source: Element,
    offsets: [usize; 2],
    axes: PerAxis<Axis>,
    tiled: bool,
}

impl Walk {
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
        Self {
            piece: region.source().piece,
            source: region.elements().0,
            offsets,
            axes,
            tiled: false,
        }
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

    /// If this is a transpose, puts the source's dense axis second.
    fn choose_tiles(&mut self) {
        let long = |axis: &Axis| axis.len >= SHORTEST_TILED;
        let fastest = self.axes[0];
        let cross = self.axes.iter().position(|axis| axis.src == 1 && long(axis));
        if let Some(cross) = cross
            && fastest.dst == 1
            && fastest.src.abs() > 1
            && long(&fastest)
        {
            self.axes[1..=cross].rotate_right(1);
            self.tiled = true;
        }
    }
}

fn all_wide(walks: &[Walk], lanes: usize) -> [bool; 2] {
    let whole = walks.iter().all(|walk| walk.axes[0].len.is_multiple_of(lanes));
    [0, 1].map(|side| whole && walks.iter().all(|walk| walk.is_wide(side, lanes)))
}

/// Turns narrow elements into `u32` words if all of them pair up, because some devices
/// load only four of anything at a time.
fn pack(walks: &mut [Walk], element: Element) -> bool {
    let lanes = 4 / element.width();
    if lanes == 0 || walks.iter().any(|walk| walk.source != element) {
        return false;
    }
    let packs = lanes == 1 || all_wide(walks, lanes) == [true; 2];
    for walk in walks.iter_mut().filter(|_| packs) {
        walk.group(lanes, [true; 2]);
        walk.drop_finished_run();
    }
    packs
}

/// `widest` gives the most lanes that the device moves at once, for a word's width.
pub(super) fn plan(
    assembly: &Assembly<Binding>,
    most_inputs: usize,
    widest: impl Fn(usize) -> usize,
) -> Vec<Launch> {
    let Some(element) = assembly.regions().first().map(|region| region.elements().1) else {
        return vec![];
    };
    let mut walks: Vec<_> = assembly.regions().iter().map(Walk::new).collect();
    let packed = pack(&mut walks, element);
    walks.iter_mut().for_each(Walk::choose_tiles);
    let kind = |walk: &Walk| (walk.tiled, walk.source as u8);
    walks.sort_by_key(kind);

    let mut launches = vec![];
    for mut rest in walks.chunk_by_mut(|a, b| kind(a) == kind(b)) {
        let widest = widest(if packed { 4 } else { element.width().max(rest[0].source.width()) });
        while !rest.is_empty() {
            let mut inputs = 0;
            let fits = |walk: &&Walk| {
                inputs += usize::from(walk.piece.is_some());
                inputs <= most_inputs
            };
            let count = rest.iter().take(MOST_ROWS).take_while(fits).count();
            let batch;
            (batch, rest) = rest.split_at_mut(count);
            launches.push(tabulate(batch, packed, widest));
        }
    }
    launches
}

fn tabulate(walks: &mut [Walk], packed: bool, widest: usize) -> Launch {
    let tiled = walks[0].tiled;
    let choices = (1..=widest.ilog2()).rev().map(|power| (1 << power, all_wide(walks, 1 << power)));
    let (lanes, wide) =
        choices.filter(|_| !tiled).find(|(_, wide)| wide.contains(&true)).unwrap_or((1, [true; 2]));
    let row_len = AXES + 3 * walks.iter().map(|walk| walk.axes.len()).max().unwrap_or(0);
    let (mut pieces, mut table) = (vec![], vec![0; row_len * walks.len()]);
    for (walk, row) in walks.iter_mut().zip(table.chunks_mut(row_len)) {
        row[LANE_STRIDE] = walk.group(lanes, wide) as u32;
        walk.drop_finished_run();
        row[INPUT] = walk.piece.map_or(NO_INPUT, |_| pieces.len() as u32);
        pieces.extend(walk.piece);
        let steps = |(at, axis): (usize, &Axis)| {
            axis.len.div_ceil(if tiled && at < 2 { TILE as usize } else { 1 })
        };
        row[COUNT] = walk.axes.iter().enumerate().map(steps).product::<usize>() as u32;
        row[RANK] = walk.axes.len() as u32;
        [row[SRC], row[DST]] = walk.offsets.map(|offset| offset as u32);
        for (axis, fields) in walk.axes.iter().zip(row[AXES..].chunks_mut(3)) {
            fields.copy_from_slice(&[axis.len as u32, axis.src as u32, axis.dst as u32]);
        }
    }
    let lanes = wide.map(|wide| if wide { lanes } else { 1 });
    Launch { tiled, packed, lanes, pieces, table, row_len }
}
