//! A tensor with room for more rows, and the changes that are made to it in place.

use alloc::vec::Vec;
use core::ops::Range;

use burn::backend::{Dispatch, DispatchTensor, TensorMetadata};

use crate::backend::{Target, apply, check_room, hides_readers, on_tape, prefers_small_steps};
use crate::backend::{has_unordered_streams, run_one, send_drops, upload};
use crate::error::Cause;
use crate::plan::{
    Dims, Lookup, Partition, ReduceOp, ShapeOp, Span, Window, checked_size, per_axis,
};

/// Rows move within a store through a copy of this size, which stays in the CPU's cache.
const SCRATCH_BYTES: usize = 256 << 10;

/// The rows `start..start + len` of `tensor` are filled. Methods count from `start`.
#[derive(Clone, Debug)]
pub(super) struct Store {
    pub tensor: DispatchTensor,
    pub axis: usize,
    start: usize,
    pub len: usize,
    /// The latest view, on a backend that does not tell whether two tensors share a buffer.
    lent: Option<DispatchTensor>,
    /// Whether callers get copies and not views, because `into_data` may read a view after it is
    /// dropped.
    shows_copies: bool,
    pub has_unordered_streams: bool,
}

pub(super) fn dense(tensor: DispatchTensor) -> Result<DispatchTensor, Cause> {
    apply::<Dispatch>(&ShapeOp::Dense(tensor.shape()[..].into()), tensor)
}

/// The parts, of which there is at least one, and then zeros up to `capacity`.
pub(super) fn joined(
    parts: Vec<DispatchTensor>,
    axis: usize,
    capacity: usize,
) -> Result<DispatchTensor, Cause> {
    let (mut shape, dtype) = (Dims::from_slice(&parts[0].shape()), parts[0].dtype());
    shape[axis] = capacity;
    checked_size(&shape)?;
    let (mut ends, mut len) = (Dims::new(), 0);
    for part in &parts {
        len += part.shape()[axis];
        ends.push(len);
    }
    ends.push(capacity);
    let mut parts: Vec<_> = parts.into_iter().map(Some).chain([None]).collect();
    let join = ShapeOp::Join(Partition::along(shape, axis, ends));
    run_one::<Dispatch>(&join, &mut parts, Target::New(dtype))
}

/// A copy whose index `i` of `axis` is the tensor's index `sources[i]`, which is in range.
pub(super) fn reordered(
    tensor: &DispatchTensor,
    axis: usize,
    sources: &[usize],
) -> Result<DispatchTensor, Cause> {
    let table = Dims::from_slice(&tensor.shape());
    let mut rows = table.clone();
    rows[axis] = sources.len();
    checked_size(&rows)?;
    let inputs = &mut [tensor.clone(), upload::<Dispatch>(sources, &tensor.device())?].map(Some);
    run_one::<Dispatch>(
        &ShapeOp::Take(Lookup { table, axis, rows, along: None }),
        inputs,
        Target::New(tensor.dtype()),
    )
}

impl Store {
    /// The first `len` rows of a dense tensor.
    pub fn new(len: usize, tensor: DispatchTensor, axis: usize) -> Self {
        Self {
            shows_copies: hides_readers(&tensor),
            has_unordered_streams: has_unordered_streams(&tensor),
            tensor,
            axis,
            start: 0,
            len,
            lent: None,
        }
    }

    /// The same rows of another tensor.
    pub fn with_tensor(&self, tensor: DispatchTensor) -> Self {
        Self { tensor, lent: None, ..*self }
    }

    pub fn capacity(&self) -> usize {
        self.tensor.shape()[self.axis]
    }

    pub fn shape(&self) -> Dims {
        let mut shape = Dims::from_slice(&self.tensor.shape());
        shape[self.axis] = self.len;
        shape
    }

    pub fn rows(&self, rows: Range<usize>) -> Result<DispatchTensor, Cause> {
        let rows = self.start + rows.start..self.start + rows.end;
        apply::<Dispatch>(
            &ShapeOp::Read(Window::slab(&self.tensor.shape(), self.axis, rows)),
            self.tensor.clone(),
        )
    }

    /// A view or a copy of these rows, to return to the caller.
    pub fn show(&self, rows: Range<usize>) -> Result<DispatchTensor, Cause> {
        if self.shows_copies { dense(self.rows(rows)?) } else { self.rows(rows) }
    }

    pub fn lend(&mut self, first: usize) -> Result<DispatchTensor, Cause> {
        let view = self.show(first..self.len)?;
        self.lent = self.tensor.can_mut().then(|| view.clone());
        Ok(view)
    }

    pub fn is_held(&self) -> bool {
        !self.tensor.can_mut() || self.lent.as_ref().is_some_and(|view| !view.can_mut())
    }

    pub fn is_writable(&self) -> bool {
        !on_tape(&self.tensor) && !self.is_held()
    }

    /// Whether `kept` old rows and `added` new rows fit, once `dropped` rows are gone. Moving the
    /// kept rows back to the start is worth it only if that frees half of the store.
    pub fn has_room(&self, dropped: usize, kept: usize, added: usize) -> bool {
        let (capacity, len) = (self.capacity(), kept + added);
        self.start + dropped + len <= capacity || len.max(2 * kept) <= capacity
    }

    /// Refuses a change if there is no memory for the scratch copy of one row.
    pub fn check_scratch(&self) -> Result<(), Cause> {
        check_room(&self.tensor, self.row_bytes(None))
    }

    /// Removes these rows, by moving the rows before them or the rows after them, whichever are
    /// fewer. The store must be writable, unless the removed rows are its first.
    pub fn remove(mut self, rows: Range<usize>) -> Self {
        if rows.is_empty() {
            return self;
        }
        let (start, before, after) = (self.start, rows.start, self.len - rows.end);
        self.len -= rows.len();
        match before <= after {
            true => {
                Self { start: start + rows.len(), ..self.shift(start, start + rows.len(), before) }
            }
            false => self.shift(start + rows.end, start + rows.start, after),
        }
    }

    /// Adds dense rows, for which there must be room.
    pub fn push(mut self, rows: DispatchTensor) -> Self {
        let (count, start, len) = (rows.shape()[self.axis], self.start, self.len);
        if start + len + count > self.capacity() {
            self = Self { start: 0, ..self.shift(start, 0, len) };
        }
        let end = self.start + len;
        self.len += count;
        let window = self.window(end..end + count, None);
        self.write(window, rows)
    }

    /// Applies every `(to, from, first)` as if at the same time: index `to` of `axis` gets the rows
    /// of index `from`, from row `first` on.
    pub fn reorder(mut self, axis: usize, copies: &[(usize, usize, usize)]) -> Self {
        let first = copies.iter().map(|&(.., first)| first).min().unwrap_or(self.len);
        let step = self.rows_at_once(Some(axis)).div_ceil(copies.len().max(1));
        let mut staged = Vec::with_capacity(copies.len());
        for begin in (first..self.len).step_by(step) {
            let end = self.len.min(begin.saturating_add(step));
            for &(to, from, first) in copies.iter().filter(|&&(.., first)| first < end) {
                let window = |beam| {
                    self.window(self.start + first.max(begin)..self.start + end, Some((axis, beam)))
                };
                staged.push((window(to), self.copy(window(from))));
            }
            self = staged.drain(..).fold(self, |store, (window, rows)| store.write(window, rows));
        }
        self
    }

    /// Copies `count` rows between places in the tensor, which may overlap.
    fn shift(mut self, from: usize, to: usize, count: usize) -> Self {
        let step = if count > 1 { self.rows_at_once(None) } else { 1 };
        for done in (0..count).step_by(step) {
            let len = step.min(count - done);
            let at = if to > from { count - done - len } else { done };
            let window = |first: usize| self.window(first + at..first + at + len, None);
            let (target, rows) = (window(to), self.copy(window(from)));
            self = self.write(target, rows);
        }
        self
    }

    /// The bytes of one row: for all beams, or for one beam on the axis `one_of`.
    fn row_bytes(&self, one_of: Option<usize>) -> usize {
        let shape = self.tensor.shape();
        let across = (0..shape.len()).filter(|&axis| axis != self.axis && Some(axis) != one_of);
        across.map(|axis| shape[axis]).product::<usize>() * self.tensor.dtype().size()
    }

    fn rows_at_once(&self, one_of: Option<usize>) -> usize {
        match prefers_small_steps(&self.tensor) {
            true => (SCRATCH_BYTES / self.row_bytes(one_of).max(1)).max(1),
            false => self.capacity().div_ceil(4).max(1),
        }
    }

    fn window(&self, rows: Range<usize>, beam: Option<(usize, usize)>) -> Window {
        let shape = self.tensor.shape();
        let mut spans = Span::wholes(&shape);
        spans[self.axis] = Span::new(rows.start, rows.len(), 1);
        if let Some((axis, index)) = beam {
            spans[axis] = Span::new(index, 1, 1);
        }
        Window::of_spans(&shape, per_axis(spans.len(), |axis| spans[axis].len), &spans)
    }

    fn copy(&self, window: Window) -> DispatchTensor {
        let rows = apply::<Dispatch>(&ShapeOp::Read(window), self.tensor.clone()).and_then(dense);
        rows.expect("there is memory for a few rows")
    }

    fn write(mut self, window: Window, rows: DispatchTensor) -> Self {
        if self.lent.take().map(drop).is_some() {
            send_drops(&self.tensor);
        }
        if !window.piece().contains(&0) {
            let (write, target) =
                (ShapeOp::Write(window, ReduceOp::Sum), Target::Overwrite(self.tensor));
            self.tensor = run_one::<Dispatch>(&write, &mut [Some(rows)], target)
                .expect("a write of dense rows in place allocates nothing");
        }
        self
    }
}
