//! A tensor that grows along one axis.

mod ancestry;
mod rows;
mod store;
mod stores;
mod streams;

use core::marker::PhantomData;

use burn::tensor::{Float, Tensor, kind::Basic};

use crate::error::{Cause, LayerError, or_panic};
use rows::BufferRows;

/// A tensor that grows along one axis, as a decoder's key and value caches do.
///
/// An append writes only the new rows, amortised, and returns the filled part as a view.
/// A view that is still held never changes: the buffer then writes to a second copy. Holding
/// views from two or more earlier appends makes each append copy everything, as a concat
/// would; so do inputs on an autodiff device, which get their gradients. Threads may take turns
/// with one buffer, and read each other's views. On CUDA and ROCm each change waits for the device to
/// make that safe, unless the buffer is [`single_threaded`](Self::single_threaded).
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::AppendBuffer;
///
/// let mut keys = AppendBuffer::new(2);
/// for step in 1..=5 {
///     let all = keys.append(Tensor::<4>::ones([1, 8, 1, 64], &Device::default()));
///     assert_eq!(all.dims(), [1, 8, step, 64]);
/// }
/// ```
#[derive(Clone, Debug)]
pub struct AppendBuffer<const D: usize, K: Basic = Float> {
    rows: BufferRows,
    kind: PhantomData<K>,
}

impl<const D: usize, K: Basic> AppendBuffer<D, K> {
    /// An empty buffer. The first append sets its other lengths, its dtype and its device.
    ///
    /// ```
    /// # use burn_shape_layers::AppendBuffer;
    /// assert!(AppendBuffer::<3>::new(-2).is_empty());
    /// ```
    pub fn new(axis: isize) -> Self {
        Self::with_capacity(axis, 0)
    }

    /// An empty buffer whose first append makes room for `capacity` rows. It still grows.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::AppendBuffer;
    /// let mut buffer = AppendBuffer::with_capacity(0, 2048);
    /// let filled = buffer.append(Tensor::<2>::ones([1, 64], &Device::default()));
    /// assert_eq!(filled.dims(), [1, 64]);
    /// ```
    pub fn with_capacity(axis: isize, capacity: usize) -> Self {
        Self { rows: BufferRows::new(axis, capacity, usize::MAX, 0), kind: PhantomData }
    }

    /// An empty buffer that keeps only its first `prefix` rows (attention sinks) and its last
    /// `window` rows, in order, in about twice their memory. An append also moves the prefix or
    /// the window, whichever is shorter.
    ///
    /// # Panics
    /// Where [`Self::try_sliding`] returns an error.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::AppendBuffer;
    /// # let list = |rows: Tensor<1, Int>| rows.into_data().iter::<i64>().collect::<Vec<_>>();
    /// let (mut tokens, device) = (AppendBuffer::sliding(0, 3, 1), Device::default());
    /// tokens.append(Tensor::arange(0..7, &device));
    /// assert_eq!(list(tokens.append(Tensor::arange(7..9, &device))), [0, 5, 6, 7, 8]);
    /// assert_eq!(list(tokens.view().unwrap()), [0, 6, 7, 8]);
    /// ```
    #[track_caller]
    pub fn sliding(axis: isize, window: usize, prefix: usize) -> Self {
        or_panic(Self::try_sliding(axis, window, prefix))
    }

    /// [`Self::sliding`], with an error in place of a panic for a window of 0.
    pub fn try_sliding(axis: isize, window: usize, prefix: usize) -> Result<Self, LayerError> {
        let rows = BufferRows::new(axis, 0, window, prefix);
        match window {
            0 => Err(rows.error(Cause::Zero { what: "window" })),
            _ => Ok(Self { rows, kind: PhantomData }),
        }
    }

    /// Says that only the thread which changes the buffer reads its views, so that on CUDA and ROCm
    /// a change need not wait for the device. Before another thread reads a view of such a buffer,
    /// call `device.sync()`.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::AppendBuffer;
    /// let mut keys = AppendBuffer::new(0).single_threaded();
    /// assert_eq!(keys.append(Tensor::<2>::ones([1, 64], &Device::default())).dims(), [1, 64]);
    /// ```
    #[must_use]
    pub fn single_threaded(mut self) -> Self {
        self.rows.streams.is_single_threaded = true;
        self
    }

    /// Adds rows at the end, and returns every row that they attend to. That is all rows. In a
    /// [sliding](Self::sliding) buffer it is the prefix, the `window - 1` rows before the new rows,
    /// and the new rows. With no new rows, it is the [`view`](Self::view).
    ///
    /// # Panics
    /// Where [`Self::try_append`] returns an error.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::AppendBuffer;
    /// let (mut tokens, device) = (AppendBuffer::new(0), Device::default());
    /// tokens.append(Tensor::<1, Int>::arange(0..3, &device));
    /// assert_eq!(tokens.append(Tensor::arange(3..5, &device)).dims(), [5]);
    /// ```
    #[track_caller]
    pub fn append(&mut self, rows: Tensor<D, K>) -> Tensor<D, K> {
        or_panic(self.try_append(rows))
    }

    /// [`Self::append`], with an error in place of a panic. The error calls the buffer
    /// input 0 and the rows input 1, and the buffer keeps what it had.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::AppendBuffer;
    /// let (mut buffer, device) = (AppendBuffer::new(0), Device::default());
    /// buffer.append(Tensor::<2>::ones([1, 4], &device));
    /// assert!(buffer.try_append(Tensor::ones([1, 5], &device)).is_err());
    /// ```
    pub fn try_append(&mut self, rows: Tensor<D, K>) -> Result<Tensor<D, K>, LayerError> {
        self.rows.in_order(|all| all.append(rows.into_dispatch())).map(Tensor::from_dispatch)
    }

    /// The rows that are kept, or `None` before the first append and after a reset.
    ///
    /// ```
    /// # use burn_shape_layers::AppendBuffer;
    /// assert!(AppendBuffer::<2>::new(0).view().is_none());
    /// ```
    #[track_caller]
    pub fn view(&self) -> Option<Tensor<D, K>> {
        Some(Tensor::from_dispatch(or_panic(
            self.rows.view()?.map_err(|cause| self.rows.error(cause)),
        )))
    }

    /// The number of rows that are kept.
    ///
    /// ```
    /// # use burn_shape_layers::AppendBuffer;
    /// assert_eq!(AppendBuffer::<2>::new(0).len(), 0);
    /// ```
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no rows.
    ///
    /// ```
    /// # use burn_shape_layers::AppendBuffer;
    /// assert!(AppendBuffer::<2>::new(0).is_empty());
    /// ```
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Keeps at most the first `len` rows. The capacity stays.
    ///
    /// # Panics
    /// Where [`Self::try_truncate`] returns an error.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::AppendBuffer;
    /// let mut buffer = AppendBuffer::new(0);
    /// buffer.append(Tensor::<2>::ones([5, 4], &Device::default()));
    /// buffer.truncate(2);
    /// assert_eq!(buffer.view().unwrap().dims(), [2, 4]);
    /// ```
    #[track_caller]
    pub fn truncate(&mut self, len: usize) {
        or_panic(self.try_truncate(len));
    }

    /// [`Self::truncate`], with an error in place of a panic. Once old rows have been evicted, a
    /// truncation may not end inside the window; use [`Self::drop_back`] instead. After an error
    /// the buffer is unchanged.
    pub fn try_truncate(&mut self, len: usize) -> Result<(), LayerError> {
        self.rows.in_order(|rows| rows.truncate(len))
    }

    /// Takes back the `count` newest rows, as if they had never been appended. Those of the latest
    /// append can always be taken back, as speculative decoding needs.
    ///
    /// # Panics
    /// Where [`Self::try_drop_back`] returns an error.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::AppendBuffer;
    /// let (mut tokens, device) = (AppendBuffer::sliding(0, 4, 0), Device::default());
    /// tokens.append(Tensor::<1, Int>::arange(0..5, &device));
    /// tokens.append(Tensor::arange(5..9, &device));
    /// tokens.drop_back(3);
    /// assert_eq!(tokens.view().unwrap().into_data().iter::<i64>().collect::<Vec<_>>(), [2, 3, 4, 5]);
    /// ```
    #[track_caller]
    pub fn drop_back(&mut self, count: usize) {
        or_panic(self.try_drop_back(count));
    }

    /// [`Self::drop_back`], with an error in place of a panic if there are fewer rows, or if the
    /// window would need rows that are gone. The buffer then keeps what it had.
    pub fn try_drop_back(&mut self, count: usize) -> Result<(), LayerError> {
        self.rows.in_order(|rows| rows.drop_back(count))
    }

    /// Drops the `count` oldest rows, after the prefix of a [sliding](Self::sliding) buffer.
    /// Later appends use their room.
    ///
    /// # Panics
    /// Where [`Self::try_drop_front`] returns an error.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::AppendBuffer;
    /// let mut buffer = AppendBuffer::new(0);
    /// buffer.append(Tensor::<2>::ones([5, 4], &Device::default()));
    /// buffer.drop_front(2);
    /// assert_eq!(buffer.len(), 3);
    /// ```
    #[track_caller]
    pub fn drop_front(&mut self, count: usize) {
        or_panic(self.try_drop_front(count));
    }

    /// [`Self::drop_front`], with an error in place of a panic if there are fewer such rows.
    /// The buffer then keeps what it had.
    pub fn try_drop_front(&mut self, count: usize) -> Result<(), LayerError> {
        self.rows.in_order(|rows| rows.drop_front(count))
    }

    /// Gives index `i` of a batch axis the rows of index `sources[i]`, as beam search does.
    ///
    /// It works in place, and copies only the rows since the two beams diverged. It copies
    /// everything if the batch size changes, if a view is still held, or on an autodiff device.
    ///
    /// # Panics
    /// Where [`Self::try_reorder`] returns an error.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::AppendBuffer;
    /// let mut beams = AppendBuffer::new(1);
    /// beams.append(Tensor::<2, Int>::from_data([[1], [2], [3]], &Device::default()));
    /// beams.reorder(0, &[2, 0, 0]);
    /// assert_eq!(beams.view().unwrap().into_data().iter::<i64>().collect::<Vec<_>>(), [3, 1, 1]);
    /// ```
    #[track_caller]
    pub fn reorder(&mut self, batch_axis: isize, sources: &[usize]) {
        or_panic(self.try_reorder(batch_axis, sources));
    }

    /// [`Self::reorder`], with an error in place of a panic for a bad axis or index, or before
    /// the first append. The buffer then keeps what it had.
    pub fn try_reorder(&mut self, batch_axis: isize, sources: &[usize]) -> Result<(), LayerError> {
        self.rows.in_order(|rows| rows.reorder(batch_axis, sources))
    }

    /// Lets go of the rows and their memory. The next append may have any shape.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::AppendBuffer;
    /// let (mut buffer, device) = (AppendBuffer::new(0), Device::default());
    /// buffer.append(Tensor::<2>::ones([5, 4], &device));
    /// buffer.reset();
    /// assert_eq!(buffer.append(Tensor::ones([1, 9], &device)).dims(), [1, 9]);
    /// ```
    pub fn reset(&mut self) {
        self.rows.reset();
    }
}
