//! Estimates what a copy costs with a strided kernel, and with each [`ShuffleTable`] that could run
//! it.
//!
//! Costs are rough cycles for 16 bytes of output.

use core::cmp::Reverse;

use super::kernel::CopyKernel;
use super::table::ShuffleTable;
use crate::plan::PerAxis;
use crate::strided::Axis;

/// A span of this many bytes uses its cache lines well, and hides the cost of starting it.
const LONG: usize = 128;
/// The cycles that it takes to start a span, times 16 bytes.
const START: f32 = 128.0;
/// The cycles of each load of a shuffle.
const LOAD: f32 = 1.4;
/// The most units in a gather's record, whose cache lines must all stay in the first-level cache.
const MAX_GATHERED: usize = 256;

/// A copy by a shuffle table. The run of its last axis is the table's record.
pub(super) struct Tabled {
    pub kernel: CopyKernel,
    pub table: ShuffleTable,
    pub axes: PerAxis<Axis>,
    pub cross: Option<usize>,
    cost: f32,
}

/// The cheapest table, if it beats this kernel with this cross axis. `axes` and `run` are a
/// region's, in bytes. `smallness` scales the cost of building a table: it is 1 for the smallest
/// region that repays a table, and 0.5 for a region of twice that size.
pub(super) fn cheapest_table(
    axes: &[Axis],
    run: usize,
    plain: (CopyKernel, Option<usize>),
    smallness: f32,
) -> Option<Tabled> {
    let plain = plain_cost(axes, run, plain)?;
    let lines = || lines(axes, run, LONG).filter(|&line| span(axes[line]) >= 16);
    let to_beat = |best: &Option<Tabled>| best.as_ref().map_or(plain, |best| best.cost);
    // Making a table takes time, so each is made only if it can win.
    let listings = lines().filter_map(|line| ListedLayout::cheapest(axes, line, run, smallness));
    let listing = listings.min_by(|one, other| one.cost.total_cmp(&other.cost));
    let bound = listing.as_ref().map_or(plain, |listing| listing.cost.min(plain));
    let shuffle = lines().fold(None, |best, line| {
        shuffled(axes, line, run, smallness, to_beat(&best).min(bound)).or(best)
    });
    shuffle
        .or_else(|| gathered(axes, run, bound))
        .or_else(|| listing.filter(|listing| listing.cost < plain)?.tabled(axes, run))
}

/// The axes, from the last, each of whose steps writes a dense record of at most `most` bytes.
fn lines(axes: &[Axis], run: usize, most: usize) -> impl Iterator<Item = usize> {
    let record = move |line: usize| axes.get(line + 1).map_or(run, |&inner| span(inner));
    let is_dense =
        move |&line: &usize| axes[line].dst as usize == record(line) && record(line) <= most;
    (0..axes.len()).rev().take_while(is_dense)
}

/// The bytes of the destination that an axis spans.
fn span(axis: Axis) -> usize {
    axis.len * axis.dst as usize
}

/// `None` where no table could do better.
fn plain_cost(
    axes: &[Axis],
    run: usize,
    (kernel, cross): (CopyKernel, Option<usize>),
) -> Option<f32> {
    let inner = axes.last().filter(|_| run < 32)?;
    let (along, across) = (inner.len * run, cross.map_or(0, |cross| axes[cross].len * run));
    let one_by_one = 18.0 / run as f32 * if run.is_power_of_two() { 1.0 } else { 2.5 };
    let shortest = match kernel {
        CopyKernel::Interleave => across,
        CopyKernel::Deinterleave => along,
        CopyKernel::Transpose => along.min(across),
        CopyKernel::Rows
            if inner.len >= 8 && across >= LONG && cross.is_some_and(|at| axes[at].src > 0) =>
        {
            return (!matches!(run, 3 | 6)).then(|| 0.5 + 11.0 / run as f32);
        }
        // The compiler vectorises these.
        CopyKernel::General
            if cross.is_none()
                && along >= LONG
                && matches!((inner.src / run as isize, run), (-1, _) | (2, 4..)) =>
        {
            return None;
        }
        _ if inner.src == 0 && run.is_power_of_two() && along >= LONG => return None,
        _ => {
            return Some(
                one_by_one + START / along as f32 + 4.0 * spread(axes, axes.len() - 1, run).1,
            );
        }
    };
    match shortest {
        64.. => None,
        16.. if kernel != CopyKernel::Transpose => None,
        16.. => Some(2.0 + 0.5 * START / shortest as f32),
        // It has tiles of half a vector.
        8.. if kernel == CopyKernel::Transpose => Some(5.0 + 2.0 * run as f32),
        _ => Some(one_by_one + START / shortest as f32),
    }
}

/// The outer axis to cross to, and the share of cache lines that a tile would leave half read.
fn spread(axes: &[Axis], line: usize, run: usize) -> (Option<usize>, f32) {
    let stride = |at: &usize| axes[*at].src.unsigned_abs();
    let widest = (line..axes.len()).map(|at| stride(&at)).max().unwrap_or(0);
    let fastest = (0..line).filter(|at| stride(at) > 0).min_by_key(stride);
    let cross = fastest.filter(|at| stride(at) < widest);
    let mut tile: PerAxis<usize> = (line..axes.len()).chain(cross).collect();
    tile.sort_unstable_by_key(stride);
    let reach = tile.iter().fold(run, |reach, at| {
        if stride(at) <= 4 * reach { reach + stride(at) * (axes[*at].len - 1) } else { reach }
    });
    (cross, (1.0 - reach as f32 / 64.0).max(0.0))
}

fn shuffled(
    axes: &[Axis],
    line: usize,
    run: usize,
    smallness: f32,
    to_beat: f32,
) -> Option<Tabled> {
    let (cross, wasted) = spread(axes, line, run);
    let fixed = 0.5 + START / span(axes[line]) as f32 + 4.0 * wasted + 6.0 * smallness;
    let most_loads = ((to_beat - fixed) / LOAD) as usize;
    let table = ShuffleTable::shuffle(axes[line], &axes[line + 1..], run, most_loads)?;
    let cost = fixed + LOAD * table.loads() as f32;
    Some(Tabled { kernel: CopyKernel::Shuffle, table, axes: axes[..=line].into(), cross, cost })
}

fn gathered(axes: &[Axis], run: usize, to_beat: f32) -> Option<Tabled> {
    let unit = 1usize << (run | 8).trailing_zeros();
    let line = lines(axes, run, MAX_GATHERED * unit).last().filter(|&line| axes[line].dst >= 32)?;
    let cost = 19.0 / unit as f32 + START / axes[line].dst as f32;
    (cost < to_beat).then(|| {
        // A record reads a little from many cache lines, and the next records should read the rest.
        let mut outer: PerAxis<Axis> = axes[..=line].into();
        outer.sort_unstable_by_key(|axis| Reverse(axis.src.unsigned_abs()));
        let table = ShuffleTable::gather(&axes[line + 1..], run, unit);
        Tabled { kernel: CopyKernel::Gather, table, axes: outer, cross: None, cost }
    })
}

/// A listed transpose, before its table is made. Axes are given by their positions.
struct ListedLayout {
    line: usize,
    cross: usize,
    /// The axes that lie inside one step of `cross` in the source.
    within: PerAxis<usize>,
    unit: usize,
    cost: f32,
}

impl ListedLayout {
    fn cheapest(axes: &[Axis], line: usize, run: usize, smallness: f32) -> Option<Self> {
        let mut outer: PerAxis<usize> = (0..line).filter(|&at| axes[at].src != 0).collect();
        outer.sort_unstable_by_key(|&at| axes[at].src.unsigned_abs());
        let (mut best, mut kept, mut bits) = (None::<Self>, 1, run | 8);
        for (count, &cross) in outer.iter().enumerate() {
            let step = axes[cross].src.unsigned_abs();
            bits |= step;
            let unit = 1usize << bits.trailing_zeros();
            let read = step as f32 / (kept * unit) as f32;
            if step > 2 * LONG || read < 1.0 {
                break;
            }
            kept *= axes[cross].len;
            let spans = [span(axes[line]), step * axes[cross].len];
            let starts: f32 = spans.iter().map(|&bytes| 0.5 + 0.7 * START / bytes as f32).sum();
            let shuffles = read * (0.6 + 0.3 * (16 / unit).ilog2() as f32);
            let cost = shuffles + starts + 2.0 * smallness;
            if spans[1] >= 16 && best.as_ref().is_none_or(|best| cost < best.cost) {
                best = Some(Self { line, cross, within: outer[..count].into(), unit, cost });
            }
        }
        best
    }

    fn tabled(self, axes: &[Axis], run: usize) -> Option<Tabled> {
        let Self { line, cross, within, unit, cost } = self;
        let axes_at = |positions: &[usize]| positions.iter().map(|&at| axes[at]).collect();
        let inside: PerAxis<Axis> = axes_at(&within);
        let table = ShuffleTable::transpose(&axes[line + 1..], run, unit, axes[cross], &inside)?;
        let left: PerAxis<usize> = (0..=line).filter(|at| !within.contains(at)).collect();
        let cross = left.iter().position(|&at| at == cross);
        Some(Tabled { kernel: CopyKernel::Listed, table, axes: axes_at(&left), cross, cost })
    }
}
