//! The buffer without its rank and kind: which store a change goes to, and when a new one is made.

use alloc::{format, vec::Vec};
use core::ops::Range;

use burn::backend::{Dispatch, DispatchTensor, TensorMetadata};
use burn::tensor::{Device, Int, Tensor, TensorData};

use super::ancestry::Ancestry;
use super::store::{Store, dense, rows_of};
use crate::backend::{Target, check_together, on_tape, run_one};
use crate::error::{Cause, LayerError};
use crate::ops::run::common_dtype;
use crate::plan::{Concat, Plan, Take, checked_size, resolve_axis};

/// With room for a multiple of this many rows, a GPU can show the filled ones as a view.
const ROOM_MULTIPLE: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Rows {
    axis: isize,
    least_capacity: usize,
    /// The leading rows that are never dropped.
    prefix: usize,
    most_rows: usize,
    front: Option<Store>,
    /// An earlier front that a caller's view kept busy. Its rows begin the front's, once it has
    /// dropped as many as are counted here.
    spare: Option<(Store, usize)>,
    ancestry: Ancestry,
}

impl Rows {
    pub fn new(axis: isize, least_capacity: usize) -> Self {
        Self { axis, least_capacity, most_rows: usize::MAX, ..Self::default() }
    }

    pub fn sliding(self, window: usize, prefix: usize) -> Self {
        Self { prefix, most_rows: prefix.saturating_add(window), ..self }
    }

    pub fn error(&self, cause: Cause) -> LayerError {
        LayerError::new(format!("AppendBuffer(axis {})", self.axis), cause, None)
    }

    pub fn len(&self) -> usize {
        self.front.as_ref().map_or(0, |front| front.len)
    }

    pub fn view(&self) -> Option<Result<DispatchTensor, Cause>> {
        self.front.as_ref().map(|front| front.rows(0..front.len))
    }

    pub fn reset(&mut self) {
        (self.front, self.spare, self.ancestry) = Default::default();
    }

    pub fn truncate(&mut self, len: usize) {
        self.spare.take_if(|(_, behind)| *behind > 0);
        for store in self.front.iter_mut().chain(self.spare.iter_mut().map(|(spare, _)| spare)) {
            store.len = store.len.min(len);
        }
        self.ancestry.remove(len..usize::MAX);
    }

    pub fn append(&mut self, rows: DispatchTensor) -> Result<DispatchTensor, Cause> {
        let shape = rows.shape();
        checked_size(&shape)?;
        let axis = resolve_axis(self.axis as i64, shape.len())?;
        if let Some(front) = &self.front {
            let mut joined =
                Concat(self.axis).shapes(&[&front.shape()[..], &shape])?.into_iter().flatten();
            joined.try_for_each(|joined| checked_size(&joined).map(drop))?;
        }
        let both = || self.front.iter().map(|front| (0, &front.tensor)).chain([(1, &rows)]);
        check_together(both()).and_then(|()| common_dtype(both()))?;

        // The rows that leave follow the prefix, in the old rows or in the new.
        let (old, count) = (self.len(), shape[axis]);
        let excess = (old + count).saturating_sub(self.most_rows);
        let leaving = [self.prefix, self.prefix.saturating_add(excess)];
        let [start, end] = leaving.map(|at| at.saturating_sub(old).min(count));
        let added = match start < end {
            true => Vec::from([rows_of(&rows, axis, 0..start)?, rows_of(&rows, axis, end..count)?]),
            false => Vec::from([rows]),
        };
        self.change(axis, leaving[0].min(old)..leaving[1].min(old), added)?.lend()
    }

    pub fn drop_front(&mut self, count: usize) -> Result<(), Cause> {
        let limit = self.len().saturating_sub(self.prefix);
        crate::plan::check_limit("the number of rows to drop", count, limit)?;
        match &self.front {
            Some(front) if count > 0 => {
                self.change(front.axis, self.prefix..self.prefix + count, Vec::new()).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Removes the rows `dropped` and adds others at the end. All that can fail comes first.
    fn change(
        &mut self,
        axis: usize,
        dropped: Range<usize>,
        added: Vec<DispatchTensor>,
    ) -> Result<&mut Store, Cause> {
        let (old, count) = (self.len(), added.iter().map(|rows| rows.shape()[axis]).sum::<usize>());
        let kept = old - dropped.len();
        let taped = added.iter().chain(self.front.iter().map(|front| &front.tensor)).any(on_tape);
        let fits = |store: &Store, behind: usize| {
            !taped && store.is_writable() && store.has_room(behind + dropped.len(), kept, count)
        };
        let in_place = |front: &Store| (dropped.start == 0 && added.is_empty()) || fits(front, 0);
        let all_dense = |rows: Vec<_>| rows.into_iter().map(dense).collect::<Result<Vec<_>, _>>();
        let caught_up = |(spare, behind): &(Store, usize)| {
            let gone = behind + dropped.len();
            fits(spare, *behind) && (gone == 0 || self.prefix + gone <= spare.len)
        };

        let store = if self.front.as_ref().is_some_and(in_place) {
            let added = all_dense(added)?;
            let front = self.front.take().expect("it was just seen");
            self.spare.iter_mut().for_each(|(_, behind)| *behind += dropped.len());
            added.into_iter().fold(front.remove(dropped.clone()), Store::push)
        } else if let (Some(front), Some((spare, behind))) =
            (&self.front, self.spare.as_ref().filter(|spare| caught_up(spare)))
        {
            let missed = front.rows(spare.len - behind..old)?;
            let added = all_dense([missed].into_iter().chain(added).collect())?;
            let before = self.front.take().map(|front| (front, dropped.len()));
            let (spare, behind) =
                core::mem::replace(&mut self.spare, before).expect("it was just seen");
            added.into_iter().fold(spare.remove(dropped.start..dropped.end + behind), Store::push)
        } else {
            let is_held = self.front.as_ref().is_some_and(Store::is_held);
            let capacity = match &self.front {
                // Room is wasted on a tape, and on a caller who keeps every view.
                _ if taped
                    || (is_held
                        && self.spare.as_ref().is_some_and(|(spare, _)| spare.is_held())) =>
                {
                    kept + count
                }
                Some(front) if front.has_room(dropped.len(), kept, count) => front.capacity(),
                _ => {
                    let wanted = (2 * kept).max(kept + count).max(self.least_capacity);
                    wanted.checked_next_multiple_of(ROOM_MULTIPLE).unwrap_or(wanted)
                }
            };
            let ranges = if dropped.is_empty() {
                [0..old, 0..0]
            } else {
                [0..dropped.start, dropped.end..old]
            };
            let ranges = ranges.into_iter().filter(|rows| !rows.is_empty());
            let parts = ranges.filter_map(|rows| Some(self.front.as_ref()?.rows(rows)));
            let store = Store::new(
                parts.chain(added.into_iter().map(Ok)).collect::<Result<_, _>>()?,
                axis,
                capacity,
            )?;
            self.spare =
                self.front.take().filter(|_| is_held && !taped).map(|front| (front, dropped.len()));
            store
        };
        self.ancestry.remove(dropped);
        Ok(self.front.insert(store))
    }

    pub fn reorder(&mut self, batch_axis: isize, sources: &[usize]) -> Result<(), Cause> {
        let front = self.front.as_ref().ok_or(Cause::NoInputs)?;
        let (shape, len) = (front.tensor.shape(), front.len);
        let axis = resolve_axis(batch_axis as i64, shape.len())?;
        if axis == front.axis {
            return Err(Cause::AxisLength {
                axis,
                len,
                problem: "and holds the rows, not the batch".into(),
            });
        }
        if let Some(&index) = sources.iter().find(|&&source| source >= shape[axis]) {
            return Err(Cause::IndexOutOfRange { index: index as i128, axis, len: shape[axis] });
        }
        if sources.iter().copied().eq(0..shape[axis]) {
            return Ok(());
        }
        if sources.len() == shape[axis] && front.is_writable() {
            let moved = sources.iter().copied().enumerate().filter(|(to, from)| to != from);
            let moves: Vec<_> =
                moved.map(|(to, from)| (to, from, self.ancestry.common(axis, to, from))).collect();
            self.front = self.front.take().map(|front| front.reorder(axis, &moves));
        } else {
            let take = Take(batch_axis).movement(&[&shape[..], &[sources.len()]])?;
            let data = TensorData::new(
                sources.iter().map(|&source| source as i64).collect(),
                [sources.len()],
            );
            let indices = Tensor::<1, Int>::from_data(data, &Device::from(front.tensor.device()));
            let mut inputs = [front.tensor.clone(), indices.into_dispatch()].map(Some);
            let tensor =
                run_one::<Dispatch>(&take, &mut inputs, Target::New(front.tensor.dtype()))?;
            self.front = Some(front.with_tensor(tensor));
        }
        self.spare = None;
        self.ancestry.reorder(axis, sources, len);
        Ok(())
    }
}
