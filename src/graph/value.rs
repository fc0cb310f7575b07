//! Tensors of any rank and kind, as they flow between nodes.

use std::{format, string::String, vec, vec::Vec};

use burn::backend::{Dispatch, DispatchAutodiffContext, DispatchTensor, TensorMetadata};
use burn::tensor::kind::{Autodiff, Basic, Kind};
use burn::tensor::{Bool, DType, Device, Float, Int, Tensor};

use super::symbol::SymbolicShape;
use crate::backend::{apply, dequantized, on_tape};
use crate::{Cause, ConcatLayerConfig, ops, plan::ShapeOp, tuples::each_tuple};

/// A tensor of any rank and kind, for lists of inputs or outputs whose types differ.
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::graph::Value;
///
/// let value = Value::from(Tensor::<2, Int>::zeros([2, 3], &Device::default()));
/// assert_eq!(value.shape(), [2, 3]);
/// ```
#[derive(Clone, Debug)]
pub struct Value(pub(super) DispatchTensor);

impl Value {
    /// The lengths of the axes.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::graph::Value;
    /// assert_eq!(Value::from(Tensor::<1>::zeros([3], &Device::default())).shape(), [3]);
    /// ```
    pub fn shape(&self) -> Vec<usize> {
        self.0.shape().to_vec()
    }

    /// The tensor, or `None` if it has another rank or kind.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::graph::Value;
    /// let value = Value::from(Tensor::<1>::zeros([3], &Device::default()));
    /// assert!(value.into_tensor::<1, Int>().is_none());
    /// ```
    pub fn into_tensor<const D: usize, K: Basic>(self) -> Option<Tensor<D, K>> {
        self.typed().ok()
    }

    #[inline]
    pub(super) fn typed<const D: usize, K: Basic>(self) -> Result<Tensor<D, K>, String> {
        self.check(D, K::KIND).map(|()| Tensor::from_dispatch(self.0))
    }

    pub(super) fn lens(&self) -> SymbolicShape {
        self.0.shape().iter().map(|&len| len.into()).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.shape().contains(&0)
    }

    pub(super) fn dequantized(self) -> Result<Self, Cause> {
        dequantized(self.0).map(Self)
    }

    pub(super) fn is_autodiff(&self) -> bool {
        self.0.autodiff != DispatchAutodiffContext::Disabled
    }

    /// The same values on the plain device.
    #[inline]
    pub(super) fn off_tape(self) -> Self {
        // The rank does not matter to this.
        fn plain<K: Basic + Autodiff>(value: Value) -> Value {
            Tensor::<1, K>::from_dispatch(value.0).without_autodiff().into()
        }
        match self.0.dtype() {
            _ if !self.is_autodiff() => self,
            dtype if dtype.is_bool() => plain::<Bool>(self),
            dtype if dtype.is_int() || dtype.is_uint() => plain::<Int>(self),
            _ => plain::<Float>(self),
        }
    }

    /// A result without elements, which gives each of `sources` a gradient of zeros. Burn's own
    /// operations fail on such shapes.
    pub(super) fn empty(shape: &[usize], dtype: DType, sources: Vec<Self>) -> Result<Self, Cause> {
        let device = Device::from(sources[0].0.device());
        if !dtype.is_float() {
            return Self::from(Tensor::<1, Int>::zeros([0], (&device, dtype))).reshaped(shape);
        }
        let mut parts = vec![Tensor::<1>::zeros([0], (&device, dtype))];
        for source in sources.into_iter().filter(|source| on_tape(&source.0)) {
            let len = source.0.shape().num_elements();
            parts.push(ops::narrow(
                Tensor::<1>::from_dispatch(source.reshaped(&[len])?.0),
                0,
                0,
                0,
            ));
        }
        let joined =
            ConcatLayerConfig::new(0).with_dtype(Some(dtype.into())).init().try_forward(parts);
        Self::from(joined.map_err(|error| error.cause().clone())?).reshaped(shape)
    }

    /// `shape` has as many elements.
    pub(super) fn reshaped(self, shape: &[usize]) -> Result<Self, Cause> {
        apply::<Dispatch>(
            &ShapeOp::Reshape { from: self.0.shape()[..].into(), to: shape.into() },
            self.0,
        )
        .map(Self)
    }

    fn check(&self, rank: usize, kind: Kind) -> Result<(), String> {
        let dtype = self.0.dtype();
        let fits = match kind {
            Kind::Float => dtype.is_float() || matches!(dtype, DType::QFloat(_)),
            Kind::Int => dtype.is_int() || dtype.is_uint(),
            Kind::Bool => dtype.is_bool(),
        };
        if fits && self.0.rank() == rank {
            return Ok(());
        }
        let (dtype, shape) = (dtype.name(), self.shape());
        Err(format!("a `Tensor<{rank}, {kind:?}>` is wanted, but the value is {dtype} {shape:?}"))
    }
}

impl<const D: usize, K: Basic> From<Tensor<D, K>> for Value {
    #[inline]
    fn from(tensor: Tensor<D, K>) -> Self {
        Self(tensor.into_dispatch())
    }
}

/// What goes into or comes out of a graph or a node: a `Tensor`, a [`Value`], or a tuple,
/// array or `Vec` of those.
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let graph = Graph::builder().input("a", [2]).input("b", [3]).output("b").output("a").build()?;
/// let device = Device::default();
/// let inputs = (Tensor::<1>::ones([2], &device), Tensor::<1, Int>::ones([3], &device));
/// let (b, a): (Tensor<1, Int>, Tensor<1>) = graph.forward(inputs);
/// assert_eq!((a.dims(), b.dims()), ([2], [3]));
/// # Ok::<(), GraphError>(())
/// ```
pub trait Tensors: sealed::ValueList {}

impl<T: sealed::ValueList> Tensors for T {}

type ValueDrain<'a> = std::vec::Drain<'a, Value>;

mod sealed {
    use super::*;

    pub trait ValueList: Sized {
        fn push_to(self, values: &mut Vec<Value>);
        fn take_from(values: &mut ValueDrain<'_>) -> Result<Self, String>;
    }
}
use sealed::ValueList;

/// Empties `values` into a `T`, which must have a place for each of them.
#[inline]
pub(super) fn take_all<T: Tensors>(values: &mut Vec<Value>) -> Result<T, String> {
    let (count, mut source) = (values.len(), values.drain(..));
    let taken = T::take_from(&mut source)?;
    match source.len() {
        0 => Ok(taken),
        left => {
            Err(format!("there are {count} values, but the type has a place for {}", count - left))
        }
    }
}

impl ValueList for Value {
    #[inline]
    fn push_to(self, values: &mut Vec<Value>) {
        values.push(self);
    }

    #[inline]
    fn take_from(values: &mut ValueDrain<'_>) -> Result<Self, String> {
        values.next().ok_or_else(|| "the type has more places than there are values".into())
    }
}

impl<const D: usize, K: Basic> ValueList for Tensor<D, K> {
    fn push_to(self, values: &mut Vec<Value>) {
        values.push(self.into());
    }

    fn take_from(values: &mut ValueDrain<'_>) -> Result<Self, String> {
        Value::take_from(values)?.typed()
    }
}

impl<T: ValueList> ValueList for Vec<T> {
    fn push_to(self, values: &mut Vec<Value>) {
        self.into_iter().for_each(|item| item.push_to(values));
    }

    fn take_from(values: &mut ValueDrain<'_>) -> Result<Self, String> {
        // Bounded by the count, because an item such as `[Value; 0]` takes nothing.
        (0..values.len()).map_while(|_| (values.len() > 0).then(|| T::take_from(values))).collect()
    }
}

impl<T: ValueList, const N: usize> ValueList for [T; N] {
    fn push_to(self, values: &mut Vec<Value>) {
        self.into_iter().for_each(|item| item.push_to(values));
    }

    fn take_from(values: &mut ValueDrain<'_>) -> Result<Self, String> {
        let items = (0..N).map(|_| T::take_from(values)).collect::<Result<Vec<_>, _>>()?;
        Ok(items.try_into().ok().expect("N items were taken"))
    }
}

macro_rules! tuple {
    ($($type:ident $item:ident),+) => {
        impl<$($type: ValueList),+> ValueList for ($($type,)+) {
            fn push_to(self, values: &mut Vec<Value>) {
                let ($($item,)+) = self;
                $($item.push_to(values);)+
            }

            fn take_from(values: &mut ValueDrain<'_>) -> Result<Self, String> {
                Ok(($($type::take_from(values)?,)+))
            }
        }
    };
}

each_tuple!(tuple);
