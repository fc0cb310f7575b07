//! The rules that join tensors into one.

use alloc::{format, string::String};

use super::axes::widen;
use super::{Dims, ManyToOne, Partition, Rule, check_limit, checked_size, resolve_axis};
use crate::error::{Cause, LayerError};
use crate::limits::MAX_PIECES;

/// Checks a later input against the first, on every axis but `joined`.
#[inline]
fn check_input(
    input: usize,
    shape: &[usize],
    first: &[usize],
    joined: Option<usize>,
) -> Result<(), Cause> {
    check_limit("the number of inputs", input + 1, MAX_PIECES)?;
    if shape.len() != first.len() {
        return Err(Cause::RankMismatch { input, shape: shape.into(), first: first.into() });
    }
    match (0..first.len()).find(|&axis| shape[axis] != first[axis] && Some(axis) != joined) {
        Some(axis) => {
            Err(Cause::ShapeMismatch { input, axis, shape: shape.into(), first: first.into() })
        }
        None => Ok(()),
    }
}

/// The first input's shape, and the axis in an output with `added` more axes than that.
fn first_input(
    rule: &impl Rule,
    shapes: &mut dyn Iterator<Item = Dims>,
    axis: isize,
    added: usize,
) -> Result<(Dims, usize), LayerError> {
    let first = shapes.next().ok_or_else(|| rule.error(Cause::NoInputs, None))?;
    let axis = checked_size(&first)
        .and_then(|_| resolve_axis(widen(axis), first.len() + added))
        .map_err(|cause| rule.error(cause, Some(&first)))?;
    Ok((first, axis))
}

#[derive(Clone, Debug)]
pub(crate) struct Concat(pub isize);

impl Rule for Concat {
    fn name(&self) -> &'static str {
        "ConcatLayer"
    }

    fn settings(&self) -> String {
        format!("axis {}", self.0)
    }
}

impl ManyToOne for Concat {
    fn plan(&self, shapes: &mut dyn Iterator<Item = Dims>) -> Result<Partition, LayerError> {
        let fail = |cause| self.error(cause, None);
        let (first, axis) = first_input(self, shapes, self.0, 0)?;
        let mut output = first.clone();
        let mut ends = Dims::from_slice(&[first[axis]]);
        for shape in shapes {
            check_input(ends.len(), &shape, &first, Some(axis)).map_err(fail)?;
            output[axis] = output[axis].saturating_add(shape[axis]);
            ends.push(output[axis]);
        }
        checked_size(&output).map_err(fail)?;
        Ok(Partition::along(&output, axis, ends))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Stack(pub isize);

impl Rule for Stack {
    fn name(&self) -> &'static str {
        "StackLayer"
    }

    fn settings(&self) -> String {
        format!("axis {}", self.0)
    }
}

impl ManyToOne for Stack {
    fn plan(&self, shapes: &mut dyn Iterator<Item = Dims>) -> Result<Partition, LayerError> {
        let fail = |cause| self.error(cause, None);
        let (first, axis) = first_input(self, shapes, self.0, 1)?;
        let mut count = 1;
        for shape in shapes {
            check_input(count, &shape, &first, None).map_err(fail)?;
            count += 1;
        }
        let mut output = first;
        output.insert(axis, count);
        checked_size(&output).map_err(fail)?;
        Ok(Partition::each(&output, axis))
    }
}
