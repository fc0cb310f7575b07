//! The append buffer without its rank and kind: which rows it keeps, returns and can take back.
//!
//! After the prefix, the storage holds all rows that the latest append returned. That is more than
//! the window until the next append, so `drop_back` only has to shorten it.

use alloc::format;

use burn::backend::{DispatchTensor, TensorMetadata};

use super::store::{Store, dense, joined, reordered};
use super::stores::Stores;
use super::streams::Streams;
use crate::backend::{check_together, dequantized};
use crate::error::{Cause, LayerError};
use crate::limits::check_limit;
use crate::plan::{checked_size, joined_shape, resolve_axis};
use crate::run::erased::common_dtype;

#[derive(Clone, Debug)]
pub(super) struct BufferRows {
    axis: isize,
    /// The leading rows that are never dropped.
    prefix: usize,
    window: usize,
    stores: Stores,
    /// The row that the latest append pushed out of the window. It is needed if that whole append
    /// is taken back. It is kept here only in a buffer with a prefix, where it would lie inside the
    /// view.
    parted: Option<DispatchTensor>,
    /// The rows that have left the window for good.
    lost: usize,
    pub streams: Streams,
}

impl BufferRows {
    pub fn new(axis: isize, least_capacity: usize, window: usize, prefix: usize) -> Self {
        let stores = Stores::new(prefix, least_capacity, window < usize::MAX);
        Self { axis, prefix, window, stores, parted: None, lost: 0, streams: Streams::default() }
    }

    pub fn error(&self, cause: Cause) -> LayerError {
        LayerError::new(format!("AppendBuffer(axis {})", self.axis), cause, None)
    }

    /// Runs a change after all earlier changes have finished, whichever threads made them.
    pub fn in_order<T>(
        &mut self,
        change: impl FnOnce(&mut Self) -> Result<T, Cause>,
    ) -> Result<T, LayerError> {
        self.streams.begin_change(self.stores.front());
        let changed = change(self);
        self.streams.end_change(self.stores.front());
        changed.map_err(|cause| self.error(cause))
    }

    /// The number of stored rows in the prefix, and the number after it.
    fn stored(&self) -> (usize, usize) {
        let len = self.stores.front().map_or(0, |front| front.len);
        (len.min(self.prefix), len.saturating_sub(self.prefix))
    }

    /// The rows after the prefix that are still there, in the window or before it.
    fn recent(&self) -> usize {
        self.stored().1 + usize::from(self.parted.is_some())
    }

    pub fn len(&self) -> usize {
        self.stored().0 + self.recent().min(self.window)
    }

    pub fn view(&self) -> Option<Result<DispatchTensor, Cause>> {
        let (front, (head, tail)) = (self.stores.front()?, self.stored());
        self.streams.wait_for_changes(front);
        let shown = self.recent().min(self.window);
        Some(match shown == tail || head == 0 {
            true => front.show(tail - shown..head + tail),
            false => self.gathered(front, shown, tail),
        })
    }

    /// A copy of the prefix, followed by the `count` rows that end `end` stored rows after the
    /// prefix.
    fn gathered(&self, front: &Store, count: usize, end: usize) -> Result<DispatchTensor, Cause> {
        let last = front.rows(self.prefix + end.saturating_sub(count)..self.prefix + end)?;
        let parted = self.parted.clone().filter(|_| count > end);
        let parts = [Some(front.rows(0..self.prefix)?), parted, Some(last)];
        joined(parts.into_iter().flatten().collect(), front.axis, self.prefix + count)
    }

    pub fn reset(&mut self) {
        self.stores.clear();
        self.streams.forget_writers();
        (self.parted, self.lost) = (None, 0);
    }

    pub fn append(&mut self, rows: DispatchTensor) -> Result<DispatchTensor, Cause> {
        let (shape, front) = (rows.shape(), self.stores.front());
        checked_size(&shape)?;
        let (axis, rows) = (resolve_axis(self.axis, shape.len())?, dequantized(rows)?);
        if let Some(front) = front {
            checked_size(&joined_shape(&[&front.shape()[..], &shape], Some(axis))?)?;
        }
        let both = || front.iter().map(|front| (0, &front.tensor)).chain([(1, &rows)]);
        check_together(both()).and_then(|()| common_dtype(both()))?;
        if shape[axis] == 0
            && let Some(view) = self.view()
        {
            return view;
        }

        // Keeps the old rows that the first new row attends to, and one more for `drop_back`.
        let tail = self.stored().1;
        let attended = tail.min(self.window - 1);
        let kept = if self.prefix == 0 { tail.min(self.window) } else { attended };
        let leaving = self.prefix..self.prefix.saturating_add(tail - kept);
        let parting = front.filter(|_| self.prefix > 0 && !leaving.is_empty());
        let parted =
            parting.map(|front| dense(front.rows(leaving.end - 1..leaving.end)?)).transpose()?;
        let (recent, count) = (self.recent(), shape[axis]);
        self.stores.change(axis, leaving, Some(rows))?;
        self.parted = parted.or(self.parted.take());
        self.lost += recent - kept - usize::from(self.parted.is_some());
        self.stores.lend(kept - attended).inspect_err(|_| _ = self.drop_back(count))
    }

    pub fn drop_back(&mut self, count: usize) -> Result<(), Cause> {
        let ((head, tail), recent) = (self.stored(), self.recent());
        let all = head + self.lost + recent;
        check_limit("the number of rows to take back", count, all)?;
        if all - count <= head {
            self.stores.truncate(all - count);
            (self.parted, self.lost) = (None, 0);
            return Ok(());
        }
        let most = recent.saturating_sub(self.window);
        if self.lost > 0 && count > most {
            return Err(Cause::RowsGone { count, most });
        }
        match self.stores.front() {
            // The next append would attend to the evicted row, so that row goes back into the
            // storage.
            Some(front) if self.parted.is_some() && recent - count < self.window => {
                let whole = self.gathered(front, recent - count, tail - count)?;
                self.stores.replace(whole);
                self.parted = None;
            }
            _ => self.stores.truncate(head + tail - count),
        }
        Ok(())
    }

    pub fn truncate(&mut self, len: usize) -> Result<(), Cause> {
        let all = self.stored().0 + self.lost + self.recent();
        match self.len() {
            kept if len >= kept => Ok(()),
            kept if kept < all && len > self.prefix => Err(Cause::ShortWindow { len }),
            _ => self.drop_back(all - len),
        }
    }

    pub fn drop_front(&mut self, count: usize) -> Result<(), Cause> {
        let shown = self.recent().min(self.window);
        check_limit("the number of rows to drop", count, shown)?;
        if let Some(front) = self.stores.front().filter(|_| count > 0) {
            let leaving = self.stored().1 - (shown - count);
            self.stores.change(front.axis, self.prefix..self.prefix + leaving, None)?;
            (self.parted, self.lost) = (None, 0);
        }
        Ok(())
    }

    pub fn reorder(&mut self, batch_axis: isize, sources: &[usize]) -> Result<(), Cause> {
        let front = self.stores.front().ok_or(Cause::NoInputs)?;
        let shape = front.tensor.shape();
        let axis = resolve_axis(batch_axis as i64, shape.len())?;
        if axis == front.axis {
            let problem = "and holds the rows, not the batch".into();
            return Err(Cause::AxisLength { axis, len: self.len(), problem });
        }
        if let Some(&index) = sources.iter().find(|&&source| source >= shape[axis]) {
            return Err(Cause::IndexOutOfRange { index: index as i128, axis, len: shape[axis] });
        }
        if !sources.iter().copied().eq(0..shape[axis]) {
            let parted =
                self.parted.as_ref().map(|row| reordered(row, axis, sources)).transpose()?;
            self.stores.reorder(axis, sources)?;
            self.parted = parted;
        }
        Ok(())
    }
}
