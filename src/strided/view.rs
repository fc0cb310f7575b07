//! Reshapes that need no copy.

use crate::plan::PerAxis;

/// Row-major strides, in elements. They stay positive when an axis is empty.
#[inline]
pub(crate) fn dense_strides(shape: &[usize]) -> PerAxis<isize> {
    let mut strides = PerAxis::from_elem(1, shape.len());
    let mut stride = 1;
    for (slot, &len) in strides.iter_mut().zip(shape).rev() {
        *slot = stride;
        stride *= len.max(1) as isize;
    }
    strides
}

/// The strides that show a non-empty layout's elements, in the same order, in the shape
/// `target`; or `None` if that takes a copy. Unit axes get positive strides, because
/// Burn calls a layout with any other stride non-contiguous.
#[inline]
pub(crate) fn reshaped_strides(
    shape: &[usize],
    strides: &[isize],
    target: &[usize],
) -> Option<PerAxis<isize>> {
    let mut sources = shape.iter().zip(strides).rev().filter(|(len, _)| **len != 1);
    let mut result = PerAxis::from_elem(1, target.len());
    // The source axes taken so far end in an evenly strided run of `held` elements,
    // of which the target axes have used `used`.
    let (mut held, mut used, mut step) = (1, 1, 1isize);
    for (slot, &len) in result.iter_mut().zip(target).rev() {
        if len == 1 {
            *slot = (step * used as isize).max(1);
            continue;
        }
        if used == held {
            (held, step) = sources.next().map(|(&len, &stride)| (len, stride))?;
            used = 1;
        }
        *slot = step * used as isize;
        used *= len;
        while held < used {
            let (&len, &stride) = sources.next()?;
            if stride != step * held as isize {
                return None;
            }
            held *= len;
        }
    }
    Some(result)
}
