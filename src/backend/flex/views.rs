//! The one rule for when a result or a gradient is a view on the CPU.
//!
//! Some of Flex's operations read any tensor that is not row-major element by element, which costs
//! many times more than our copy. So where stock Burn would give a dense tensor, we give a view
//! only if that is row-major too. This affects the operations that repeat elements or merge axes.
//! Reshapes, slices, splits, permutes, flips and windows stay views, as in stock Burn.

use burn::backend::flex::{FlexTensor, Layout};

use super::source;
use crate::backend::to_shape;
use crate::plan::{ShapeOp, Window};
use crate::strided::View;

/// A larger broadcast stays a view, as a copy might not fit into memory.
const LARGEST_COPIED_BROADCAST: usize = 1 << 30;

/// An output as a layout on the input's buffer, or `None` if it is to be copied.
#[inline(always)]
pub(super) fn view(plan: &ShapeOp, output: usize, input: &FlexTensor) -> Option<Layout> {
    let shape = match plan {
        ShapeOp::Split(partition) => to_shape(&partition.piece_shape(output)),
        _ => to_shape(plan.only_shape()?),
    };
    if shape.contains(&0) {
        return None;
    }
    let View { strides, offset, .. } = View::of(plan, output, &shape, &source(input))?;
    let layout = Layout::new(shape, strides, offset);
    match plan {
        ShapeOp::Read(window) if is_dense_in_stock(window, input) && !layout.is_contiguous() => {
            None
        }
        _ => Some(layout),
    }
}

#[inline]
fn is_dense_in_stock(window: &Window, input: &FlexTensor) -> bool {
    let bytes = || {
        window.piece().iter().fold(input.dtype().size(), |bytes, &len| bytes.saturating_mul(len))
    };
    if window.repeats() > 1 { bytes() <= LARGEST_COPIED_BROADCAST } else { window.merges() }
}
