//! A tensor that grows along one axis.

use alloc::{format, vec};
use core::{marker::PhantomData, ops::Range};

use burn::backend::{DispatchTensor, TensorMetadata};
use burn::tensor::{Float, Tensor, kind::Basic};

use crate::backend::{check_together, on_tape, runner, write_window};
use crate::error::{Cause, LayerError, or_panic};
use crate::ops::run::common_dtype;
use crate::plan::{
    Concat, Dims, ManyToOne, Partition, Span, Step, Transform, checked_size, resolve_axis,
};

/// A tensor that grows along one axis, as a decoder's key and value caches do.
///
/// An append writes only the new rows, amortised, and returns the filled part as a view.
/// A view that is still held never changes: the buffer then writes to a second copy. Holding
/// views from two or more earlier appends makes each append copy everything, as a concat
/// would; so do inputs on an autodiff device, which get their gradients.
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
    rows: Rows,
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
        Self {
            rows: Rows { axis, least_capacity: capacity, front: None, spare: None },
            kind: PhantomData,
        }
    }

    /// Adds rows at the end, and returns all the rows.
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
        let appended = self.rows.append(rows.into_dispatch());
        appended.map(Tensor::from_dispatch).map_err(|cause| self.rows.error(cause))
    }

    /// All the rows, or `None` before the first append and after a reset.
    ///
    /// ```
    /// # use burn_shape_layers::AppendBuffer;
    /// assert!(AppendBuffer::<2>::new(0).view().is_none());
    /// ```
    #[track_caller]
    pub fn view(&self) -> Option<Tensor<D, K>> {
        let front = self.rows.front.as_ref()?;
        let view = front.rows(0..front.len).map_err(|cause| self.rows.error(cause));
        Some(Tensor::from_dispatch(or_panic(view)))
    }

    /// The number of rows.
    ///
    /// ```
    /// # use burn_shape_layers::AppendBuffer;
    /// assert_eq!(AppendBuffer::<2>::new(0).len(), 0);
    /// ```
    pub fn len(&self) -> usize {
        self.rows.front.as_ref().map_or(0, |front| front.len)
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

    /// Keeps at most the first `len` rows, and all of the room.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::AppendBuffer;
    /// let mut buffer = AppendBuffer::new(0);
    /// buffer.append(Tensor::<2>::ones([5, 4], &Device::default()));
    /// buffer.truncate(2);
    /// assert_eq!(buffer.view().unwrap().dims(), [2, 4]);
    /// ```
    pub fn truncate(&mut self, len: usize) {
        for store in [&mut self.rows.front, &mut self.rows.spare].into_iter().flatten() {
            store.len = store.len.min(len);
        }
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
        (self.rows.front, self.rows.spare) = (None, None);
    }
}

/// The buffer without its rank and kind.
#[derive(Clone, Debug)]
struct Rows {
    axis: isize,
    least_capacity: usize,
    front: Option<Store>,
    /// An earlier front that a caller's view kept busy. Its rows begin the front's.
    spare: Option<Store>,
}

impl Rows {
    fn error(&self, cause: Cause) -> LayerError {
        LayerError::new(format!("AppendBuffer(axis {})", self.axis), cause, None)
    }

    fn append(&mut self, rows: DispatchTensor) -> Result<DispatchTensor, Cause> {
        let shape = Dims::from_slice(&rows.shape());
        let axis = resolve_axis(self.axis as i64, shape.len())?;
        let old = self.front.as_ref().map_or_else(|| resized(&shape, axis, 0), Store::shape);
        let (start, end) = (old[axis], old[axis].saturating_add(shape[axis]));
        Concat(self.axis)
            .plan(&mut [old, shape.clone()].into_iter())
            .map_err(|error| error.cause().clone())?;
        let both = || self.front.iter().map(|front| (0, &front.tensor)).chain([(1, &rows)]);
        let (runner, dtype) = (check_together(both())?, common_dtype(both())?);
        let taped = both().any(|(_, tensor)| on_tape(tensor));
        let writable =
            |store: &mut Store| !taped && store.capacity >= end && store.tensor.can_mut();

        if self.front.as_mut().is_some_and(writable) {
            let rows = runner.dense(rows)?;
            self.front = self.front.take().map(|front| front.write(rows));
        } else if let Some(front) = &self.front
            && let Some(spare) = self.spare.take_if(writable)
        {
            let (missed, rows) =
                (runner.dense(front.rows(spare.len..start)?)?, runner.dense(rows)?);
            self.spare = self.front.replace(spare.write(missed).write(rows));
        } else {
            // Room is wasted on a caller who keeps every view.
            let held =
                |store: &Option<Store>| store.as_ref().is_some_and(|store| !store.tensor.can_mut());
            let capacity = match &self.front {
                _ if taped || (held(&self.front) && held(&self.spare)) => end,
                Some(front) if front.capacity >= end => front.capacity,
                _ => (2 * start).max(end).max(self.least_capacity),
            };
            let shape = resized(&shape, axis, capacity);
            checked_size(&shape)?;
            let parts = Partition::along(&shape, axis, Dims::from_slice(&[start, end, capacity]));
            let was_held = held(&self.front);
            let kept = self.front.as_ref().filter(|_| start > 0).map(|front| front.rows(0..start));
            let tensor = runner.join(vec![kept.transpose()?, Some(rows), None], &parts, dtype)?;
            let before = self.front.replace(Store { tensor, axis, len: end, capacity });
            self.spare = before.filter(|_| was_held && !taped);
        }
        self.front.as_ref().expect("every branch sets it").rows(0..end)
    }
}

fn resized(shape: &[usize], axis: usize, len: usize) -> Dims {
    let mut shape = Dims::from_slice(shape);
    shape[axis] = len;
    shape
}

/// A tensor with `capacity` rows, of which the first `len` are filled.
#[derive(Clone, Debug)]
struct Store {
    tensor: DispatchTensor,
    axis: usize,
    len: usize,
    capacity: usize,
}

impl Store {
    fn shape(&self) -> Dims {
        resized(&self.tensor.shape(), self.axis, self.len)
    }

    fn window(&self, rows: Range<usize>) -> Partition {
        let shape = self.tensor.shape();
        let span = |axis| {
            if axis == self.axis {
                Span::new(rows.start, rows.len(), 1)
            } else {
                Span::whole(shape[axis])
            }
        };
        Partition::window(&shape, (0..shape.len()).map(span).collect())
    }

    fn rows(&self, rows: Range<usize>) -> Result<DispatchTensor, Cause> {
        let window = self.window(rows);
        let plan = Transform { output: window.piece_shape(0), step: Step::Cut(window) };
        runner(&self.tensor)?.apply(self.tensor.clone(), &plan)
    }

    fn write(mut self, rows: DispatchTensor) -> Self {
        let shape = rows.shape();
        let window = self.window(self.len..self.len + shape[self.axis]);
        self.len += shape[self.axis];
        if !shape.contains(&0) {
            self.tensor = write_window(self.tensor, &window, rows);
        }
        self
    }
}
