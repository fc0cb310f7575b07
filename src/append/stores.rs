//! Decides which store a change goes to, and when to allocate a new one. While the caller holds a
//! view of one store, changes go to a second, and the two then alternate.

use alloc::vec::Vec;
use core::ops::Range;

use burn::backend::{DispatchTensor, TensorMetadata};

use super::ancestry::Ancestry;
use super::store::{Store, dense, joined, reordered};
use crate::backend::on_tape;
use crate::error::Cause;

/// With room for a multiple of this many rows, a GPU can show the filled ones as a view.
const ROOM_MULTIPLE: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Stores {
    /// The leading rows that are never dropped.
    prefix: usize,
    least_capacity: usize,
    /// Whether the capacity that a long append needed is freed afterwards.
    shrinks: bool,
    front: Option<Store>,
    spare: Option<Spare>,
    ancestry: Ancestry,
}

/// An earlier front store, of which the caller still held a view. Once it has dropped `behind` rows
/// after the prefix, its rows are the first rows of the current front.
#[derive(Clone, Debug)]
struct Spare {
    store: Store,
    behind: usize,
}

impl Spare {
    /// The value of `behind` after the front has dropped `count` more.
    fn behind_after(&self, count: usize, prefix: usize) -> usize {
        (self.behind + count).min(self.store.len.saturating_sub(prefix))
    }
}

impl Stores {
    pub fn new(prefix: usize, least_capacity: usize, shrinks: bool) -> Self {
        let (front, spare, ancestry) = Default::default();
        Self { prefix, least_capacity, shrinks, front, spare, ancestry }
    }

    pub fn front(&self) -> Option<&Store> {
        self.front.as_ref()
    }

    pub fn clear(&mut self) {
        (self.front, self.spare, self.ancestry) = Default::default();
    }

    /// Holds all the rows of this tensor, and no others.
    pub fn replace(&mut self, tensor: DispatchTensor) {
        let axis = self.front.as_ref().map(|front| front.axis);
        self.clear();
        self.front = axis.map(|axis| Store::new(tensor.shape()[axis], tensor, axis));
    }

    /// A view of the rows from `first` on. While the caller holds it, the store is not written.
    pub fn lend(&mut self, first: usize) -> Result<DispatchTensor, Cause> {
        self.front.as_mut().ok_or(Cause::NoInputs)?.lend(first)
    }

    pub fn truncate(&mut self, len: usize) {
        if let Some(front) = &mut self.front {
            front.len = front.len.min(len);
        }
        if let Some(Spare { store, behind }) = &mut self.spare {
            if len < self.prefix {
                *behind = 0;
            }
            store.len = store.len.min(len + *behind);
        }
        self.ancestry.remove(len..usize::MAX);
    }

    /// Removes the rows `dropped`, which begin after the prefix, and adds rows at the end. Every
    /// step that can fail comes first, so an error changes nothing.
    pub fn change(
        &mut self,
        axis: usize,
        dropped: Range<usize>,
        added: Option<DispatchTensor>,
    ) -> Result<(), Cause> {
        let count = added.as_ref().map_or(0, |rows| rows.shape()[axis]);
        let (prefix, kept) =
            (self.prefix, self.front().map_or(0, |front| front.len) - dropped.len());
        let taped = added.iter().chain(self.front().map(|front| &front.tensor)).any(on_tape);
        // With this capacity, the kept rows move back to the start only after as many new rows.
        let wanted = (2 * kept).max(kept + count).max(self.least_capacity);
        let wanted = wanted.checked_next_multiple_of(ROOM_MULTIPLE).unwrap_or(wanted);
        let shrinks = self.shrinks && !dropped.is_empty();
        let is_oversized = |store: &Store| shrinks && store.capacity() / 2 > wanted;
        let fits = |store: &Store, gone: usize| {
            !taped
                && !is_oversized(store)
                && store.is_writable()
                && store.has_room(gone, kept, count)
        };
        self.spare.take_if(|spare| taped || is_oversized(&spare.store));
        self.front().map_or(Ok(()), Store::check_scratch)?;

        let only_forgets = prefix == 0 && added.is_none();
        let in_place = |front: &Store| only_forgets || fits(front, dropped.len());
        let gone = self.spare.as_ref().map_or(0, |spare| spare.behind_after(dropped.len(), prefix));
        let store = if self.front().is_some_and(in_place) {
            let added = added.map(dense).transpose()?;
            let front = self.front.take().expect("it was just seen");
            self.spare.iter_mut().for_each(|spare| spare.behind = gone);
            added.into_iter().fold(front.remove(dropped.clone()), Store::push)
        } else if let Some(spare) = self.spare.as_ref().filter(|spare| fits(&spare.store, gone)) {
            let missed = self.kept_from(spare.store.len - gone, &dropped)?;
            let added: Vec<_> =
                missed.into_iter().chain(added).map(dense).collect::<Result<_, _>>()?;
            let spare = self.spare.take().expect("it was just seen").store;
            self.retire_front(dropped.len());
            added.into_iter().fold(spare.remove(prefix..prefix.saturating_add(gone)), Store::push)
        } else {
            let is_held = self.front().is_some_and(Store::is_held);
            let all_held =
                is_held && self.spare.as_ref().is_some_and(|spare| spare.store.is_held());
            let capacity = match self.front().filter(|front| !is_oversized(front)) {
                // Spare capacity would be wasted on an autodiff device, and on a caller who keeps
                // every view.
                _ if taped || all_held => kept + count,
                front => front.map_or(0, Store::capacity).max(wanted),
            };
            let parts: Vec<_> = self.kept_from(0, &dropped)?.into_iter().chain(added).collect();
            let tensor = joined(parts, axis, capacity)?;
            self.retire_front(dropped.len());
            self.spare.take_if(|_| !is_held || taped);
            Store::new(kept + count, tensor, axis)
        };
        self.ancestry.remove(dropped);
        self.front = Some(store);
        Ok(())
    }

    /// The front store's rows without the `dropped` rows, from the `first` kept row on, in at most
    /// two parts.
    fn kept_from(
        &self,
        first: usize,
        dropped: &Range<usize>,
    ) -> Result<Vec<DispatchTensor>, Cause> {
        let Some(front) = self.front() else { return Ok(Vec::new()) };
        let ranges = match dropped.is_empty() {
            true => [first..front.len, 0..0],
            false => [first..dropped.start, first.max(dropped.start) + dropped.len()..front.len],
        };
        ranges.into_iter().filter(|rows| !rows.is_empty()).map(|rows| front.rows(rows)).collect()
    }

    fn retire_front(&mut self, behind: usize) {
        self.spare = self.front.take().map(|store| Spare { store, behind });
    }

    /// The indices are in range.
    pub fn reorder(&mut self, axis: usize, sources: &[usize]) -> Result<(), Cause> {
        let front = self.front.as_ref().ok_or(Cause::NoInputs)?;
        let len = front.len;
        if sources.len() == front.tensor.shape()[axis] && front.is_writable() {
            front.check_scratch()?;
            let moved = sources.iter().copied().enumerate().filter(|(to, from)| to != from);
            let copies: Vec<_> =
                moved.map(|(to, from)| (to, from, self.ancestry.common(axis, to, from))).collect();
            self.front = self.front.take().map(|front| front.reorder(axis, &copies));
        } else {
            self.front = Some(front.with_tensor(reordered(&front.tensor, axis, sources)?));
        }
        self.spare = None;
        self.ancestry.reorder(axis, sources, len);
        Ok(())
    }
}
