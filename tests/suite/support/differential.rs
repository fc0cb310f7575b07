//! Compares a layer's shapes, values and gradients with the oracle's.

use burn::prelude::*;
use burn::tensor::{DType, GradientCheckpointingStrategy, kind::Basic};
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use super::oracle::{Array, ZERO, numbered};
use super::tensors::{any_bits, bits_of, small_f32, strided};
use super::values;

type Shapes = [Vec<usize>];

/// A layer, with lists on both sides.
pub trait Subject<const D: usize, const D2: usize>: std::fmt::Display {
    fn run<K: Basic>(&self, inputs: Vec<Tensor<D, K>>) -> Vec<Tensor<D2, K>>;
    fn by_hand(&self, grads: Vec<Tensor<D2>>, shapes: &Shapes) -> Option<Vec<Tensor<D>>>;
    fn shapes(&self, shapes: &Shapes) -> Vec<Vec<usize>>;
}

macro_rules! subjects {
    ($family:tt $($layer:ident [$($rank:ident),*] $out:ident),*) => {$(
        impl<$(const $rank: usize),*> Subject<D, $out> for $layer {
            subjects!(@methods $out $family);
        }
    )*};
    (@methods $out:ident {|$it:ident, $tensors:ident, $shapes:ident| $run:expr, $by_hand:expr, $outputs:expr}) => {
        #[allow(unused_mut)]
        fn run<K: Basic>(&$it, mut $tensors: Vec<Tensor<D, K>>) -> Vec<Tensor<$out, K>> {
            $run
        }

        #[allow(unused_mut)]
        fn by_hand(&$it, mut $tensors: Vec<Tensor<$out>>, $shapes: &Shapes) -> Option<Vec<Tensor<D>>> {
            $by_hand
        }

        fn shapes(&$it, $shapes: &Shapes) -> Vec<Vec<usize>> {
            $outputs
        }
    };
}

subjects! {
    {|self, tensors, shapes|
        vec![self.forward(tensors.remove(0))],
        Some(vec![self.backward(tensors.remove(0), &shapes[0])]),
        vec![self.output_shape(&shapes[0])]}
    SliceLayer [D] D, PermuteLayer [D] D, ReshapeLayer [D, D2] D2, FlattenLayer [D, D2] D2,
    ExpandDimsLayer [D, D2] D2, SqueezeLayer [D, D2] D2, RearrangeLayer [D, D2] D2,
    RepeatLayer [D, D2] D2, PadLayer [D] D, RollLayer [D] D, FlipLayer [D] D, UnfoldLayer [D, D2] D2,
    FoldLayer [D, D2] D2, ReduceLayer [D, D2] D2
}
subjects! {
    {|self, tensors, shapes|
        self.forward(tensors.remove(0)),
        (!tensors.is_empty()).then(|| vec![self.backward(tensors, &shapes[0])]),
        self.output_shapes(&shapes[0])}
    SplitLayer [D] D, UnstackLayer [D, D2] D2
}
subjects! {
    {|self, tensors, shapes|
        vec![self.forward(tensors)],
        Some(self.backward(tensors.remove(0), shapes)),
        vec![self.output_shape(shapes)]}
    ConcatLayer [D] D, StackLayer [D, D2] D2
}

/// `meaning` is what the layer should do, said with the oracle's arrays.
pub fn check<const D: usize, const D2: usize>(
    rng: &mut Rng,
    layer: &impl Subject<D, D2>,
    shapes: &Shapes,
    meaning: impl Fn(&[Array]) -> Vec<Array>,
) {
    let context = format!("{layer} on {shapes:?}");
    let origins = meaning(&numbered(shapes));
    let expected_shapes: Vec<_> = origins.iter().map(|output| output.shape.clone()).collect();
    assert_eq!(layer.shapes(shapes), expected_shapes, "{context}");

    let device = Device::default();
    let bool_dtype = Tensor::<1, Bool>::from_data([true], &device).dtype();
    let dtypes = [
        DType::F32,
        DType::F16,
        DType::BF16,
        DType::F64,
        DType::I64,
        DType::I32,
        DType::I16,
        DType::U8,
    ];
    let dtypes: Vec<_> = dtypes
        .into_iter()
        .filter(|&dtype| device.supports_dtype(dtype))
        .chain([bool_dtype])
        .collect();
    match dtypes[rng.usize(..dtypes.len())] {
        dtype if dtype.is_float() => {
            check_bits::<D, D2, Float>(rng, layer, shapes, &origins, dtype)
        }
        dtype if dtype.is_bool() => check_bits::<D, D2, Bool>(rng, layer, shapes, &origins, dtype),
        dtype => check_bits::<D, D2, Int>(rng, layer, shapes, &origins, dtype),
    }
    check_gradients(rng, layer, shapes, &origins, &context);
}

fn check_bits<const D: usize, const D2: usize, K: Basic>(
    rng: &mut Rng,
    layer: &impl Subject<D, D2>,
    shapes: &Shapes,
    origins: &[Array],
    dtype: DType,
) {
    let (inputs, arrays): (Vec<Tensor<D, K>>, Vec<_>) =
        shapes.iter().map(|shape| strided(rng, shape, dtype, any_bits)).unzip();
    let bits: Vec<_> = arrays.into_iter().flat_map(|array| array.items).collect();
    let outputs = layer.run(inputs);
    assert_eq!(outputs.len(), origins.len());
    for (output, origin) in outputs.into_iter().zip(origins) {
        let expected = origin.map(|&number| if number == ZERO { 0 } else { bits[number as usize] });
        assert_eq!(output.dtype(), dtype);
        assert_eq!(
            bits_of(ops::contiguous(output.clone())),
            expected,
            "{layer} on {dtype:?} {shapes:?}, made dense"
        );
        assert_eq!(bits_of(output), expected, "{layer} on {dtype:?} {shapes:?}");
    }
}

fn check_gradients<const D: usize, const D2: usize>(
    rng: &mut Rng,
    layer: &impl Subject<D, D2>,
    shapes: &Shapes,
    origins: &[Array],
    context: &str,
) {
    let mut expected = vec![0.0; shapes.iter().map(|shape| shape.iter().product::<usize>()).sum()];
    let mut upstream: Vec<Tensor<D2>> = Vec::new();
    for origin in origins {
        let (tensor, array) = strided(rng, &origin.shape, DType::F32, small_f32);
        for (&number, &bits) in
            origin.items.iter().zip(&array.items).filter(|(number, _)| **number != ZERO)
        {
            expected[number as usize] += f64::from(f32::from_bits(bits as u32));
        }
        upstream.push(tensor);
    }
    let assert_expected = |grads: Vec<Tensor<D>>, how: &str| {
        assert!(
            grads.iter().map(|grad| grad.dims().to_vec()).eq(shapes.iter().cloned()),
            "{context}, {how}"
        );
        assert_eq!(
            grads.into_iter().flat_map(values).collect::<Vec<_>>(),
            expected,
            "{context}, {how}"
        );
    };
    let Some(by_hand) = layer.by_hand(upstream.clone(), shapes) else { return };
    assert_expected(by_hand, "by hand");
    check_adjoint(rng, layer, shapes, upstream.clone());

    // Burn's own gradients of empty tensors fail on some backends that have no kernels of ours.
    if backend_path(&Device::default()) == BackendPath::Stock
        && numbered(shapes).iter().chain(origins).any(|array| array.items.is_empty())
    {
        return;
    }
    let strategy =
        [GradientCheckpointingStrategy::Disabled, GradientCheckpointingStrategy::Balanced]
            [rng.usize(..2)];
    let taped =
        |tensor: Tensor<D>| tensor.autodiff().with_gradient_checkpointing_strategy(strategy);
    let leaf =
        |shape: &Vec<usize>| taped(strided(rng, shape, DType::F32, small_f32).0).require_grad();
    let inputs: Vec<_> = shapes.iter().map(leaf).collect();
    let weighted = |(output, upstream): (Tensor<D2>, Tensor<D2>)| (output * upstream).sum();
    let mut terms: Vec<_> = layer.run(inputs.clone()).into_iter().zip(upstream).collect();
    // Burn's fusion can get products wrong that share a kernel with an empty one, or with
    // one whose leading unit axis has stride 1.
    let filled = |(output, _): &(Tensor<D2>, _)| !output.dims().contains(&0);
    if backend_path(&Device::default()) == BackendPath::Gpu && terms.iter().any(filled) {
        terms.retain(filled);
        terms.iter_mut().for_each(|(_, upstream)| *upstream = ops::contiguous(upstream.clone()));
    }
    let grads = terms.into_iter().map(weighted).reduce(Tensor::add).unwrap().backward();
    assert_expected(
        inputs.iter().map(|input| input.grad(&grads).expect(context)).collect(),
        "on the tape",
    );
}

/// ⟨f(x), y⟩ = ⟨x, backward(y)⟩, with small whole numbers so that it is exact.
pub fn check_adjoint<const D: usize, const D2: usize>(
    rng: &mut Rng,
    layer: &impl Subject<D, D2>,
    shapes: &Shapes,
    upstream: Vec<Tensor<D2>>,
) {
    fn dot<const D: usize>(one: Vec<Tensor<D>>, other: Vec<Tensor<D>>) -> f64 {
        one.into_iter()
            .flat_map(values)
            .zip(other.into_iter().flat_map(values))
            .map(|(a, b)| a * b)
            .sum()
    }
    let inputs: Vec<Tensor<D>> =
        shapes.iter().map(|shape| strided(rng, shape, DType::F32, small_f32).0).collect();
    let grads = layer.by_hand(upstream.clone(), shapes).unwrap();
    assert_eq!(
        dot(layer.run(inputs.clone()), upstream),
        dot(inputs, grads),
        "{layer} on {shapes:?}"
    );
}
