//! A window as stock operations: a slice, a selection on each axis that needs one, and a
//! regrouping of the axes. A write takes the same steps backwards.

use alloc::{vec, vec::Vec};
use core::cmp::Reverse;

use burn::backend::TensorMetadata;
use burn::tensor::Slice;

use super::sums;
use super::tensor::{Stock, UniformBackend};
use crate::allocation::check_available;
use crate::backend::widened;
use crate::error::Cause;
use crate::plan::{Border, Dims, Padding, PerAxis, ReduceOp, Window, broadcast_window};

/// The most axes on the narrowest of Burn's backends, which is ndarray.
const MAX_RANK: usize = 6;

struct StockSteps {
    ranges: PerAxis<Slice>,
    /// For each axis that is not a plain range, the indices to select. The axis' length as an index
    /// stands for the padding constant.
    selections: Vec<(usize, Vec<usize>)>,
    /// The shape after both.
    picked: Dims,
    /// The order of the sub-axes after the selections, with the repeating sub-axes last.
    order: Dims,
}

impl StockSteps {
    fn new(window: &Window) -> Result<Self, Cause> {
        let mut steps = Self {
            ranges: PerAxis::new(),
            selections: vec![],
            picked: Dims::new(),
            order: Dims::new(),
        };
        for (axis, &len) in window.whole().iter().enumerate() {
            let mut sub_axes: PerAxis<_> = window.sub_axes_on(axis).collect();
            sub_axes.sort_by_key(|(_, sub_axis)| Reverse(sub_axis.step.abs()));
            steps.order.extend(sub_axes.iter().map(|&(at, _)| at));
            steps.picked.push(sub_axes.iter().map(|(_, sub_axis)| sub_axis.len).product());
            let (hull, step) =
                (window.hull(axis), sub_axes.last().map_or(1, |(_, sub_axis)| sub_axis.step));
            let is_range = window.is_inside(axis)
                && (sub_axes.len() < 2 || window.nested_range(axis).is_some());
            steps.ranges.push(match steps.picked[axis] {
                0 => Slice::new(0, Some(0), 1),
                _ if is_range => Slice::new(hull.start, Some(hull.end), step),
                _ => {
                    // A list that grows by doubling, beside the one that it is made from.
                    check_available(steps.picked[axis].saturating_mul(4 * size_of::<usize>()))?;
                    let mut indices = vec![window.starts()[axis]];
                    for (_, sub_axis) in sub_axes {
                        let along = |first| {
                            (0..sub_axis.len as isize).map(move |at| first + at * sub_axis.step)
                        };
                        indices = indices.into_iter().flat_map(along).collect();
                    }
                    let shown = |index| source_index(window, axis, index).unwrap_or(len);
                    steps.selections.push((axis, indices.into_iter().map(shown).collect()));
                    Slice::new(0, Some(len as isize), 1)
                }
            });
        }
        steps
            .order
            .extend((0..window.sub_axes().len()).filter(|&at| window.sub_axes()[at].step == 0));
        Ok(steps)
    }

    fn is_partial(&self, whole: &[usize]) -> bool {
        self.ranges
            .iter()
            .zip(whole)
            .any(|(range, &len)| *range != Slice::new(0, Some(len as isize), 1))
    }
}

/// The index that a window shows in place of one that may lie outside the whole.
fn source_index(window: &Window, axis: usize, index: isize) -> Option<usize> {
    let (len, hull) = (window.whole()[axis] as isize, window.hull(axis));
    let (padding, first, end) = match window.border() {
        Some(Border::Pad(padding)) => (padding, hull.start.max(0), hull.end.min(len)),
        _ => (Padding::Circular, 0, len),
    };
    let (at, len) = (index - first, end - first);
    let mirrored =
        |period: isize, sum: isize| at.rem_euclid(period).min(sum - at.rem_euclid(period));
    let at = match padding {
        Padding::Constant(_) => Some(at).filter(|at| (0..len).contains(at))?,
        Padding::Reflect if len > 1 => mirrored(2 * len - 2, 2 * len - 2),
        Padding::Symmetric => mirrored(2 * len, 2 * len - 1),
        Padding::Circular => at.rem_euclid(len),
        _ => at.clamp(0, len - 1),
    };
    Some((first + at) as usize)
}

/// Takes the tensor in the shape `lens`, and puts its axis `order[i]` at `i`. Past the highest
/// rank, each step puts one axis in its place and takes the others as three.
fn regroup<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    mut tensor: Stock<B, T>,
    lens: &[usize],
    order: &[usize],
) -> Stock<B, T> {
    if order.is_sorted() {
        return tensor;
    }
    if lens.len() <= MAX_RANK {
        return tensor.fit(lens).permute(order);
    }
    let product = |axes: &mut dyn Iterator<Item = &usize>| axes.map(|&axis| lens[axis]).product();
    for (at, &axis) in order.iter().enumerate() {
        let placed = product(&mut order[..at].iter());
        let passed = product(&mut order[at..].iter().filter(|&&other| other < axis));
        let rest = product(&mut order[at..].iter().filter(|&&other| other > axis));
        if passed > 1 {
            tensor = tensor.fit(&[placed, passed, lens[axis], rest]).permute(&[0, 2, 1, 3]);
        }
    }
    tensor
}

pub(super) fn read<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    mut tensor: Stock<B, T>,
    window: &Window,
    fill: f64,
    taped: bool,
) -> Result<Stock<B, T>, Cause> {
    let (steps, dtype, repeats) = (StockSteps::new(window)?, tensor.0.dtype(), window.repeats());
    if steps.is_partial(window.whole()) {
        tensor = tensor.slice(&steps.ranges);
    }
    // The gradient of the steps below adds, so they run in the dtype of sums.
    if taped && (repeats > 1 || !steps.selections.is_empty()) {
        tensor = tensor.cast(widened(dtype));
    }
    for (axis, indices) in &steps.selections {
        if indices.contains(&window.whole()[*axis]) {
            let constant = tensor.slab(*axis, 1, fill);
            tensor = Stock::cat(vec![tensor, constant], *axis);
        }
        tensor = sums::select(tensor, *axis, indices, taped)?;
    }
    if repeats != 1 {
        let count = steps.picked.iter().product();
        tensor = sums::repeat_rows(tensor.fit(&[count, 1]), repeats, taped);
    }
    let lens: Dims = steps.order.iter().map(|&at| window.sub_axes()[at].len).collect();
    let mut places = steps.order.clone();
    steps.order.iter().enumerate().for_each(|(place, &at)| places[at] = place);
    let output = regroup(tensor, &lens, &places).cast(dtype);
    // Where nothing was done, the reshape gives the output a node of its own.
    Ok(match steps.is_partial(window.whole()) || !places.is_sorted() {
        true => output.fit(window.piece()),
        false => output.reshape(window.piece()),
    })
}

/// A tensor in a shape that it broadcasts to.
pub(super) fn broadcast<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    tensor: Stock<B, T>,
    to: &[usize],
    taped: bool,
) -> Result<Stock<B, T>, Cause> {
    match tensor.shape() {
        from if *from == *to => Ok(tensor),
        from => read(tensor, &broadcast_window(&from, to), 0.0, taped),
    }
}

/// The result may be in the dtype of sums.
pub(super) fn write<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    mut tensor: Stock<B, T>,
    window: &Window,
    op: ReduceOp,
) -> Result<Stock<B, T>, Cause> {
    let (steps, repeats) = (StockSteps::new(window)?, window.repeats());
    if repeats > 1 || !steps.selections.is_empty() {
        let wide = widened(tensor.0.dtype());
        tensor = tensor.cast(wide);
    }
    let lens: Dims = window.sub_axes().iter().map(|sub_axis| sub_axis.len).collect();
    tensor = regroup(tensor, &lens, &steps.order);
    if repeats != 1 {
        tensor = sums::reduce_rows(tensor.fit(&[steps.picked.iter().product(), repeats]), op);
    }
    tensor = tensor.reshape(&steps.picked);
    for (axis, indices) in &steps.selections {
        let len = window.whole()[*axis];
        tensor = sums::add_at(tensor, *axis, indices, len + 1)?.narrow(*axis, 0..len);
    }
    if steps.is_partial(window.whole()) {
        let zeros = Stock::full(window.whole(), 0.0, &tensor.0.device(), tensor.0.dtype());
        tensor = zeros.assign(&steps.ranges, tensor);
    }
    Ok(if op == ReduceOp::Mean { tensor.divide(repeats) } else { tensor })
}

/// Replaces a window of ranges, in place if nothing else holds the whole.
pub(super) fn assign<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    whole: Stock<B, T>,
    piece: Stock<B, T>,
    window: &Window,
) -> Result<Stock<B, T>, Cause> {
    let steps = StockSteps::new(window)?;
    // Burn's unfused GPU kernel misreads overlapping windows, which a reshape makes dense.
    let flat = piece.reshape(&[steps.picked.iter().product()]);
    Ok(whole.assign(&steps.ranges, flat.reshape(&steps.picked)))
}
