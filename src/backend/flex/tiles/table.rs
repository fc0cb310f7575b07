//! Precomputed offsets and byte shuffles, which replace strides in the kernels for short axes.
//!
//! The output's last few axes form a record, which the tiling treats as one run. For BGR to RGB in
//! u8, a record is one pixel, and its sources are the offsets 2, 1 and 0.

use alloc::{vec, vec::Vec};

use crate::strided::Axis;

/// The bytes of a load or a store.
const VECTOR: usize = 16;
/// The numbers of loads for one store that there are kernels for.
const LOADS: [usize; 6] = [1, 2, 3, 4, 6, 8];
/// A mask's entry that picks no byte.
const NOTHING: u8 = 0x80;

/// Where to load a vector, and which of its bytes goes to each place.
pub(crate) type Load = (isize, [u8; VECTOR]);

/// Offsets are in bytes. The last two fields are a transpose's, and the five before them a
/// shuffle's. The kernels trust them all, so only the constructors set them.
#[derive(Clone, Debug)]
pub(crate) struct ShuffleTable {
    unit: usize,
    /// Where each unit of a record comes from.
    sources: Vec<isize>,
    /// The records that one round of stores writes.
    group: usize,
    stores: Vec<usize>,
    /// For each store, this many of the masked loads: where to load, and which bytes go where.
    loads: usize,
    masked_loads: Vec<Load>,
    /// A faster way through the middle of a long line: one load and one store for this many
    /// records, where the store's other bytes are written again by the next.
    stride: Option<(usize, isize, [u8; VECTOR])>,
    /// For each unit in one step of the cross axis, where its line goes, if it is kept.
    targets: Vec<Option<isize>>,
    /// One past the last of those that is.
    span: usize,
}

/// Repeats the offsets for each index of an axis that is slower than all in them.
fn extend_by(offsets: &mut Vec<isize>, len: usize, stride: isize) {
    let inside = offsets.len();
    offsets.resize(inside * len, 0);
    let (first, others) = offsets.split_at_mut(inside);
    for (others, at) in others.chunks_exact_mut(inside).zip(1..) {
        others.iter_mut().zip(&*first).for_each(|(other, first)| *other = first + at * stride);
    }
}

/// One side's offset of each unit in a run, at every index of these axes, the last fastest.
fn offsets(axes: &[Axis], stride: fn(&Axis) -> isize, units: usize, unit: usize) -> Vec<isize> {
    let mut offsets = Vec::with_capacity(axes.iter().fold(units, |count, axis| count * axis.len));
    offsets.extend((0..units).map(|at| (at * unit) as isize));
    axes.iter().rev().for_each(|axis| extend_by(&mut offsets, axis.len, stride(axis)));
    offsets
}

fn sources(record: &[Axis], run: usize, unit: usize) -> Vec<isize> {
    offsets(record, |axis| axis.src, run / unit, unit)
}

/// The next load that a store needs, among the bytes from `from` on.
#[inline]
fn next_load(wanted: &[isize; VECTOR], from: isize, last_load: isize) -> Option<Load> {
    let first = wanted.iter().map(|&byte| if byte < from { isize::MAX } else { byte }).min()?;
    let load = first.min(last_load);
    let entry = |byte: isize| match (first..load + VECTOR as isize).contains(&byte) {
        true => (byte - load) as u8,
        false => NOTHING,
    };
    (first < isize::MAX).then(|| (load, wanted.map(entry)))
}

impl ShuffleTable {
    fn new(unit: usize, sources: Vec<isize>) -> Self {
        let (group, stores, loads, masked_loads, stride, targets, span) = Default::default();
        Self { unit, sources, group, stores, loads, masked_loads, stride, targets, span }
    }

    /// For runs of `run` bytes on the axes of `record`, which are dense in the destination.
    pub fn gather(record: &[Axis], run: usize, unit: usize) -> Self {
        Self::new(unit, sources(record, run, unit))
    }

    /// For runs of `run` bytes on the axes of `record` and then of `line`, which are dense in the
    /// destination. No load reaches past the bytes that its group reads. `None` if a store needs
    /// more than `most_loads`.
    pub fn shuffle(line: Axis, record: &[Axis], run: usize, most_loads: usize) -> Option<Self> {
        let room = LOADS.into_iter().rfind(|&loads| loads <= most_loads)?;
        let sources = sources(record, run, 1);
        let waste = |&group: &usize| {
            let groups = u32::try_from(line.len).unwrap_or(u32::MAX).div_ceil(group as u32);
            groups as usize * ((group * sources.len()).div_ceil(VECTOR) + 1)
        };
        let groups =
            VECTOR.div_ceil(sources.len())..=line.len.min(192usize.div_ceil(sources.len()));
        let (group, mut bytes) = (groups.min_by_key(waste)?, sources.clone());
        extend_by(&mut bytes, group, line.src);
        let (lowest, last_load) = (*bytes.iter().min()?, bytes.iter().max()? + 1 - VECTOR as isize);
        let last_store = bytes.len().checked_sub(VECTOR).filter(|_| last_load >= lowest)?;
        let stores: Vec<_> =
            (0..bytes.len()).step_by(VECTOR).map(|at| at.min(last_store)).collect();
        let (mut masked_loads, mut loads) =
            (vec![(lowest, [NOTHING; VECTOR]); room * stores.len()], 0);
        for (&store, masked_loads) in stores.iter().zip(masked_loads.chunks_exact_mut(room)) {
            let (wanted, mut from, mut count) = (bytes[store..].first_chunk()?, lowest, 0);
            while let Some(masked_load) = next_load(wanted, from, last_load) {
                *masked_loads.get_mut(count)? = masked_load;
                (from, count) = (masked_load.0 + VECTOR as isize, count + 1);
            }
            loads = loads.max(count);
        }
        let loads = LOADS.into_iter().find(|&enough| enough >= loads)?;
        (1..stores.len())
            .for_each(|at| masked_loads.copy_within(at * room..at * room + loads, at * loads));
        masked_loads.truncate(stores.len() * loads);
        let one_load = |records: usize| {
            let wanted = &bytes[..records * sources.len()];
            let load = *wanted.iter().min()?;
            let mask = core::array::from_fn(|at| {
                wanted.get(at).map_or(NOTHING, |byte| (byte - load) as u8)
            });
            let fits = wanted.iter().all(|byte| byte - load < VECTOR as isize);
            (fits && 2 * wanted.len() * loads > VECTOR).then_some((records, load, mask))
        };
        let stride = (1..=VECTOR / sources.len()).rev().find_map(one_load);
        Some(Self { group, stores, loads, masked_loads, stride, ..Self::new(1, sources) })
    }

    /// The axes `within` lie inside one step of `cross` in the source, in whole units.
    pub fn transpose(
        record: &[Axis],
        run: usize,
        unit: usize,
        cross: Axis,
        within: &[Axis],
    ) -> Option<Self> {
        let lines = offsets(within, |axis| axis.src, 1, unit);
        let lowest = *lines.iter().min()?;
        let mut targets = vec![None; cross.src.unsigned_abs() / unit];
        for (src, dst) in lines.into_iter().zip(offsets(within, |axis| axis.dst, 1, unit)) {
            // Windows that overlap would need one line in two places.
            if targets.get_mut((src - lowest) as usize / unit)?.replace(dst).is_some() {
                return None;
            }
        }
        let span = targets.iter().rposition(Option::is_some)? + 1;
        let sources =
            sources(record, run, unit).into_iter().map(|source| source + lowest).collect();
        Some(Self { targets, span, ..Self::new(unit, sources) })
    }

    #[inline(always)]
    pub fn unit(&self) -> usize {
        self.unit
    }

    #[inline(always)]
    pub fn sources(&self) -> &[isize] {
        &self.sources
    }

    #[inline(always)]
    pub fn group(&self) -> usize {
        self.group
    }

    #[inline(always)]
    pub fn stores(&self) -> &[usize] {
        &self.stores
    }

    #[inline(always)]
    pub fn loads(&self) -> usize {
        self.loads
    }

    #[inline(always)]
    pub fn masked_loads(&self) -> &[Load] {
        &self.masked_loads
    }

    #[inline(always)]
    pub fn stride(&self) -> Option<&(usize, isize, [u8; VECTOR])> {
        self.stride.as_ref()
    }

    /// The units of a source line, from the first that is kept to the last.
    #[inline(always)]
    pub fn height(&self, cross: Axis) -> usize {
        (cross.len - 1) * self.targets.len() + self.span
    }

    /// Where the source's lines begin, from line `first` on, in ascending order.
    #[inline(always)]
    pub fn sources_from(
        &self,
        first: usize,
        inner: Axis,
        cross: Axis,
    ) -> impl Iterator<Item = isize> {
        let lowest = (cross.len as isize - 1) * cross.src.min(0);
        cycle(&self.sources, first).map(move |(turn, source)| lowest + turn * inner.src + source)
    }

    /// Where the output's lines go, from the unit `first` of the source's lines on.
    #[inline(always)]
    pub fn targets_from(&self, first: usize, cross: Axis) -> impl Iterator<Item = Option<isize>> {
        let index =
            move |turn: isize| if cross.src < 0 { cross.len as isize - 1 - turn } else { turn };
        cycle(&self.targets, first)
            .map(move |(turn, target)| Some(index(turn) * cross.dst + target?))
    }
}

/// The items again and again, each with the number of its turn.
#[inline(always)]
fn cycle<T: Copy>(items: &[T], first: usize) -> impl Iterator<Item = (isize, T)> {
    let (mut turn, mut at) = ((first / items.len()) as isize, first % items.len());
    core::iter::repeat_with(move || {
        let item = (turn, items[at]);
        (turn, at) = if at + 1 == items.len() { (turn + 1, 0) } else { (turn, at + 1) };
        item
    })
}
