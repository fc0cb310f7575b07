//! Tensors with known contents in random layouts.

use std::cell::RefCell;

use burn::backend::{DispatchTensor, flex::Layout};
use burn::prelude::*;
use burn::tensor::{DType, Slice, TensorData, kind::Basic};
use fastrand::Rng;

use super::oracle::Array;

/// How one axis lies in a larger parent.
#[derive(Clone, Copy)]
struct Placement {
    first: usize,
    /// 0 is a broadcast.
    step: isize,
    room: usize,
}

impl Placement {
    fn random(rng: &mut Rng, len: usize) -> Self {
        if rng.u8(..3) > 0 || len == 0 {
            return Self { first: 0, step: 1, room: len };
        }
        let (step, before): (isize, _) = ([1, 1, 0, -1, 2, -3][rng.usize(..6)], rng.usize(..3));
        let reach = (len - 1) * step.unsigned_abs();
        let first = before + if step < 0 { reach } else { 0 };
        Self { first, step, room: before + reach + 1 + rng.usize(..2) }
    }

    /// Every second element, with room for another view in between.
    fn interleaved(len: usize) -> Self {
        Self { first: 0, step: 2, room: 2 * len }
    }

    /// Another place in the same room: often one element further, and else the same, the start or
    /// a broadcast.
    fn sibling(self, rng: &mut Rng, len: usize) -> Self {
        let fits = |place: &Self| {
            let last = place.first as isize + (len as isize - 1) * place.step;
            place.first < place.room && (0..place.room as isize).contains(&last)
        };
        let broadcast = Self { step: 0, ..self };
        let choices = [
            Self { first: self.first + 1, ..self },
            self,
            Self { first: 0, step: 1, ..self },
            broadcast,
        ];
        let skipped = [0, 0, 0, 1, 2, 3][rng.usize(..6)];
        choices.into_iter().skip(skipped).find(fits).unwrap_or(broadcast)
    }

    fn index(&self, at: usize) -> usize {
        self.first.strict_add_signed(at as isize * self.step)
    }
}

/// A buffer that later tensors of the same case may be views of, and the first view's places.
#[derive(Clone)]
struct Parent {
    tensor: DispatchTensor,
    array: Array,
    places: Vec<Placement>,
    made_by: (DType, usize),
}

thread_local! {
    static SHARED: RefCell<Option<Parent>> = const { RefCell::new(None) };
}

/// Starts a case, whose tensors share no buffer with earlier ones.
pub fn forget_shared_buffer() {
    SHARED.take();
}

/// A tensor that may be permuted, flipped, stepped, offset or broadcast, and its elements'
/// bits. `bits` makes each element of the parent buffer, which an earlier tensor may share.
pub fn strided<const D: usize, K: Basic>(
    rng: &mut Rng,
    shape: &[usize],
    dtype: DType,
    bits: fn(&mut Rng) -> u64,
) -> (Tensor<D, K>, Array) {
    if shape.contains(&0) {
        let array = Array::from_fn(shape, |_| 0);
        return (dense(&array, dtype), array);
    }
    let made_by = (dtype, bits as usize);
    let suits = |parent: &Parent| parent.made_by == made_by && parent.places.len() == D;
    let parent = match SHARED.with_borrow(Clone::clone).filter(suits).filter(|_| rng.u8(..4) > 0) {
        Some(parent) => {
            let places =
                parent.places.iter().zip(shape).map(|(place, &len)| place.sibling(rng, len));
            Parent { places: places.collect(), ..parent }
        }
        None => {
            let mut places: Vec<_> = shape.iter().map(|&len| Placement::random(rng, len)).collect();
            let is_shared = rng.u8(..3) == 0;
            if is_shared && rng.bool() {
                places[D - 1] = Placement::interleaved(shape[D - 1]);
            }
            let (tensor, array) = permuted::<D, K>(rng, &places, dtype, bits);
            let parent = Parent { tensor: tensor.into_dispatch(), array, places, made_by };
            SHARED.set(is_shared.then(|| parent.clone()));
            parent
        }
    };
    let Parent { tensor, mut array, places, .. } = parent;
    for (axis, place) in places.iter().enumerate() {
        array = array.take(axis, &(0..shape[axis]).map(|at| place.index(at)).collect::<Vec<_>>());
    }
    (view(Tensor::from_dispatch(tensor), shape, &places), array)
}

/// A tensor with room for these places, whose axes may lie in any order.
fn permuted<const D: usize, K: Basic>(
    rng: &mut Rng,
    places: &[Placement],
    dtype: DType,
    bits: fn(&mut Rng) -> u64,
) -> (Tensor<D, K>, Array) {
    let mut order: [usize; D] = std::array::from_fn(|axis| axis);
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    let mut stored_shape = [0; D];
    (0..D).for_each(|axis| stored_shape[order[axis]] = places[axis].room);
    let mask = if dtype.is_bool() { 1 } else { u64::MAX >> (64 - 8 * dtype.size()) };
    let stored = Array::from_fn(&stored_shape, |_| bits(rng) & mask);
    (dense::<D, K>(&stored, dtype).permute(order), stored.permute(&order))
}

fn view<const D: usize, K: Basic>(
    mut parent: Tensor<D, K>,
    shape: &[usize],
    places: &[Placement],
) -> Tensor<D, K> {
    let mut dispatch = parent.clone().into_dispatch();
    // Stock slicing on the CPU copies some of these, so there the layout is set by hand.
    #[allow(irrefutable_let_patterns)]
    if let burn::backend::DispatchTensorKind::Flex(tensor) = &mut dispatch.kind {
        use burn::backend::BackendTensor::{Bool, Float, Int};
        let (Float(tensor) | Int(tensor) | Bool(tensor)) = tensor else {
            panic!("not a plain tensor")
        };
        let axes = || places.iter().zip(tensor.layout().strides());
        let offset = axes().map(|(place, &stride)| place.first * stride as usize).sum();
        let strides = axes().map(|(place, stride)| place.step * stride).collect();
        *tensor = tensor.clone().with_layout(Layout::new(shape.to_vec().into(), strides, offset));
        return Tensor::from_dispatch(dispatch);
    }
    for (axis, (place, &len)) in places.iter().zip(shape).enumerate() {
        let ends = [place.index(0), place.index(len - 1)].map(|end| end as isize);
        let step = if place.step == 0 { 1 } else { place.step };
        if place.room != len || place.step != 1 {
            parent = parent.slice_dim(
                axis,
                Slice::new(ends[0].min(ends[1]), Some(ends[0].max(ends[1]) + 1), step),
            );
        }
    }
    parent.expand(<[usize; D]>::try_from(shape).unwrap())
}

pub fn dense<const D: usize, K: Basic>(array: &Array, dtype: DType) -> Tensor<D, K> {
    let bytes =
        array.items.iter().flat_map(|item| item.to_le_bytes().into_iter().take(dtype.size()));
    let data = TensorData::from_bytes_vec(bytes.collect(), array.shape.clone(), dtype);
    Tensor::from_data(data, (&Device::default(), dtype))
}

pub fn bits_of<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Array {
    let (shape, width) = (tensor.dims().to_vec(), tensor.dtype().size());
    let item = |bytes: &[u8]| bytes.iter().rev().fold(0, |item, &byte| item << 8 | u64::from(byte));
    Array { shape, items: tensor.into_data().as_bytes().chunks(width).map(item).collect() }
}

/// Any bits, with many NaN payloads and negative zeros for every float width.
pub fn any_bits(rng: &mut Rng) -> u64 {
    match rng.u8(..8) {
        0 => rng.u64(..) | 0x7ff0_0000_7f80_7f80 | 0x7c00,
        1 => [1 << 15, 1 << 31, 1 << 63][rng.usize(..3)],
        _ => rng.u64(..),
    }
}

/// Small whole numbers as f32, whose sums are exact.
pub fn small_f32(rng: &mut Rng) -> u64 {
    f32::from(rng.u8(1..)).to_bits().into()
}
