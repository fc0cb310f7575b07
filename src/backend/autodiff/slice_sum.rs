//! Adds up the gradients of a tensor's slices, into one gradient of the whole tensor.

use alloc::vec::Vec;

use burn::backend::TensorMetadata;
use burn::tensor::DType;

use crate::backend::{FAN_IN, Primitive, ShapeBackend, Target, converted, run_one, widened};
use crate::error::Cause;
use crate::plan::{Partition, ReduceOp, ShapeOp, Window, greatest_common_divisor};

type Piece<B> = (Window, Primitive<B>);

/// One join, if the slices lie side by side. Otherwise each gradient is added in place.
pub(super) fn write_out<B: ShapeBackend>(pieces: Vec<Piece<B>>) -> Result<Primitive<B>, Cause> {
    let dtype = pieces[0].1.dtype();
    let (windows, grads): (Vec<_>, Vec<_>) = pieces.into_iter().unzip();
    if let Some((mut partition, numbers)) = Partition::around(&windows) {
        partition.holds_gradients = true;
        let mut grads: Vec<_> = grads.into_iter().map(Some).collect();
        let mut pieces: Vec<_> = numbers.into_iter().map(|number| grads[number?].take()).collect();
        return run_one::<B>(&ShapeOp::Join(partition), &mut pieces, Target::New(dtype));
    }
    // Rounding after each of many additions would lose the small ones.
    let carried = if windows.len() > 2 { widened(dtype) } else { dtype };
    let mut pieces: Vec<Piece<B>> = windows.into_iter().zip(grads).collect();
    while pieces.len() > FAN_IN && max_overlaps::<B>(&pieces) > FAN_IN {
        pieces = add_neighbours::<B>(pieces, carried)?;
    }
    converted::<B>(add_in_turn::<B>(pieces.into_iter(), carried)?, dtype)
}

fn add_in_turn<B: ShapeBackend>(
    pieces: impl Iterator<Item = Piece<B>>,
    dtype: DType,
) -> Result<Primitive<B>, Cause> {
    let mut total = None;
    for (window, grad) in pieces {
        let target = total.map_or(Target::New(dtype), Target::AddTo);
        total =
            Some(run_one::<B>(&ShapeOp::Write(window, ReduceOp::Sum), &mut [Some(grad)], target)?);
    }
    Ok(total.expect("there is a piece"))
}

/// Gives fewer pieces with the same sum. Each new piece is a few neighbours, added up in their
/// bounding box.
fn add_neighbours<B: ShapeBackend>(
    mut pieces: Vec<Piece<B>>,
    dtype: DType,
) -> Result<Vec<Piece<B>>, Cause> {
    pieces.retain(|(window, _)| !window.piece().contains(&0));
    pieces.sort_by(|(one, _), (other, _)| one.starts().cmp(other.starts()));
    let (mut rest, mut fewer) = (pieces.into_iter(), Vec::new());
    while rest.len() > 0 {
        let few = &rest.as_slice()[..rest.len().min(FAN_IN)];
        let around = Window::around(few.iter().map(|(window, _)| window));
        let inside =
            rest.by_ref().take(FAN_IN).map(|(window, grad)| (window.within(&around), grad));
        let total = add_in_turn::<B>(inside, dtype)?;
        fewer.push((around, total));
    }
    Ok(fewer)
}

/// An upper bound on the number of windows that share one element.
fn max_overlaps<B: ShapeBackend>(pieces: &[Piece<B>]) -> usize {
    let windows =
        || pieces.iter().map(|(window, _)| window).filter(|window| !window.piece().contains(&0));
    let on_axis = |axis: usize| {
        let steps = windows()
            .flat_map(|window| window.sub_axes_on(axis))
            .map(|(_, sub_axis)| sub_axis.step.abs());
        // Windows with a common step never meet if they start at different remainders.
        let step = steps.fold(0, greatest_common_divisor).max(1);
        let ends = |window: &Window| {
            let hull = window.hull(axis);
            [(hull.start % step, hull.start, 1), (hull.start % step, hull.end, -1)]
        };
        let mut ends: Vec<(isize, isize, isize)> = windows().flat_map(ends).collect();
        ends.sort_unstable();
        let open = ends.into_iter().scan(0, |open, (.., change)| {
            *open += change;
            Some(*open as usize)
        });
        open.max().unwrap_or(0)
    };
    (0..pieces[0].0.whole().len()).map(on_axis).min().unwrap_or(0)
}
