//! What a copy costs by strides, and by each [`Table`] that could make it.
//!
//! Costs are rough cycles for 16 bytes of output.

use super::kernel::Kernel;
use super::table::Table;
use crate::plan::PerAxis;
use crate::strided::Axis;

/// A stretch of this many bytes uses its cache lines well, and hides the cost of starting it.
const LONG: usize = 128;
/// The cycles that it takes to start a stretch, times 16 bytes.
const START: f32 = 128.0;

/// A way to copy whose last axis has the table's cell as its run.
pub(super) struct Tabled {
    pub kernel: Kernel,
    pub table: Table,
    pub axes: PerAxis<Axis>,
    pub cross: Option<usize>,
    cost: f32,
}

/// The cheapest table, if it beats this kernel with this cross axis. `axes` and `run`, in bytes,
/// are a region's.
pub(super) fn cheapest_table(
    axes: &[Axis],
    run: usize,
    plain: (Kernel, Option<usize>),
) -> Option<Tabled> {
    let plain = plain_cost(axes, run, plain)?;
    let (mut best, mut bytes): (Option<Tabled>, _) = (None, run);
    for line in (0..axes.len()).rev() {
        if axes[line].dst as usize != bytes || bytes > LONG {
            break;
        }
        bytes *= axes[line].len;
        if bytes >= 16 {
            let cheapest = best.as_ref().map_or(plain, |best| best.cost);
            best = transposed(axes, line, run).filter(|way| way.cost < cheapest).or(best);
            let cheapest = best.as_ref().map_or(plain, |best| best.cost);
            best = shuffled(axes, line, run, cheapest).or(best);
        }
    }
    best
}

/// `None` where no table could do better.
fn plain_cost(axes: &[Axis], run: usize, (kernel, cross): (Kernel, Option<usize>)) -> Option<f32> {
    let inner = axes.last().filter(|_| run < 32)?;
    let (along, across) = (inner.len * run, cross.map_or(0, |cross| axes[cross].len * run));
    let one_by_one = 24.0 / run as f32 * if run.is_power_of_two() { 1.0 } else { 1.5 };
    let shortest = match kernel {
        Kernel::Interleave => across,
        Kernel::Deinterleave => along,
        Kernel::Transpose => along.min(across),
        Kernel::Rows
            if inner.len >= 8 && across >= LONG && cross.is_some_and(|at| axes[at].src > 0) =>
        {
            return (!matches!(run, 3 | 6)).then(|| 0.5 + 11.0 / run as f32);
        }
        // The compiler vectorises these.
        Kernel::General
            if cross.is_none()
                && along >= LONG
                && [-1, 2].contains(&(inner.src / run as isize)) =>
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
        16.. if kernel != Kernel::Transpose => None,
        16.. => Some(2.0 + 2.0 * START / shortest as f32),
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

fn shuffled(axes: &[Axis], line: usize, run: usize, to_beat: f32) -> Option<Tabled> {
    let (cross, wasted) = spread(axes, line, run);
    let fixed = 0.5 + START / (axes[line].len as f32 * axes[line].dst as f32) + 4.0 * wasted;
    let table =
        (fixed + 0.8 < to_beat).then(|| Table::shuffle(axes[line], &axes[line + 1..], run))??;
    let cost = fixed + 0.8 * table.loads() as f32;
    (cost < to_beat).then(|| Tabled {
        kernel: Kernel::Shuffle,
        table,
        axes: axes[..=line].into(),
        cross,
        cost,
    })
}

fn transposed(axes: &[Axis], line: usize, run: usize) -> Option<Tabled> {
    let mut outer: PerAxis<usize> = (0..line).filter(|&at| axes[at].src != 0).collect();
    outer.sort_unstable_by_key(|&at| axes[at].src.unsigned_abs());
    let (mut best, mut kept, mut bits) = (None::<(f32, usize, usize)>, 1, run | 8);
    for (count, &at) in outer.iter().enumerate() {
        let step = axes[at].src.unsigned_abs();
        bits |= step;
        let unit = 1usize << bits.trailing_zeros();
        let read = step as f32 / (kept * unit) as f32;
        if step > 2 * LONG || read < 1.0 {
            break;
        }
        kept *= axes[at].len;
        let stretches = [axes[line].len * axes[line].dst as usize, step * axes[at].len];
        let starts: f32 =
            stretches.iter().map(|&bytes| 2.0 * START / bytes.min(2 * LONG) as f32).sum();
        let cost = read * (0.6 + 0.3 * (16 / unit).ilog2() as f32) + starts;
        if stretches[1] >= 16 && best.is_none_or(|best| cost < best.0) {
            best = Some((cost, count, unit));
        }
    }
    let (cost, count, unit) = best?;
    let within: PerAxis<Axis> = outer[..count].iter().map(|&at| axes[at]).collect();
    let table = Table::transpose(&axes[line + 1..], run, unit, axes[outer[count]], &within)?;
    let left: PerAxis<usize> = (0..=line).filter(|at| !outer[..count].contains(at)).collect();
    let cross = left.iter().position(|&at| at == outer[count]);
    Some(Tabled {
        kernel: Kernel::Listed,
        table,
        axes: left.iter().map(|&at| axes[at]).collect(),
        cross,
        cost,
    })
}
