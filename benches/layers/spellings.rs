//! Each copy in our spelling and in stock Burn's. Every one ends in dense, row-major tensors.

use burn::backend::DispatchTensor;
use burn::prelude::*;
use burn::tensor::{DType, kind::Basic};
use burn_shape_layers::prelude::*;

use crate::workloads::{Work, Workload};

pub type Spelling = Box<dyn Fn() -> Vec<DispatchTensor>>;

pub struct Spellings {
    pub ours: Spelling,
    pub stock: Vec<Spelling>,
}

/// Whole numbers that every dtype holds exactly. `compare.py` makes the same ones.
pub fn input<const D: usize, K: Basic>(shape: &[usize], seed: usize, dtype: DType) -> Tensor<D, K> {
    let values: Vec<u8> =
        (0..shape.iter().product()).map(|at: usize| ((at + 7 * seed) % 251) as u8).collect();
    Tensor::from_data(
        TensorData::new(values, shape.to_vec()).convert_dtype(dtype),
        (&Device::default(), dtype),
    )
}

/// Burn has no call for this, but its reshape copies whatever is not dense.
pub fn stock_dense<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Tensor<D, K> {
    let shape = tensor.shape();
    tensor.reshape([-1]).reshape(shape)
}

/// A spelling that gets a fresh handle on its input at each call.
fn spell<T: Clone + 'static, const D: usize, K: Basic, O: IntoIterator<Item = Tensor<D, K>>>(
    input: &T,
    work: impl Fn(T) -> O + 'static,
) -> Spelling {
    let input = input.clone();
    Box::new(move || work(input.clone()).into_iter().map(Tensor::into_dispatch).collect())
}

fn concat<const D: usize, K: Basic + 'static>(
    shapes: &[Vec<usize>],
    axis: usize,
    dtype: DType,
) -> Spellings {
    let inputs: Vec<Tensor<D, K>> =
        shapes.iter().zip(0..).map(|(shape, seed)| input(shape, seed, dtype)).collect();
    let layer = ConcatLayerConfig::new(axis as isize).init();
    Spellings {
        ours: spell(&inputs, move |inputs| [layer.forward(inputs)]),
        stock: vec![spell(&inputs, move |inputs| [Tensor::cat(inputs, axis)])],
    }
}

fn rearrange_layer(pattern: &str, sizes: &[(&str, usize)]) -> RearrangeLayer {
    sizes
        .iter()
        .fold(RearrangeLayerConfig::new(pattern), |config, (name, size)| {
            config.with_size(name, *size)
        })
        .init()
}

/// Without its unit axes, which would only slow stock Burn.
fn stock_permute<const D: usize, K: Basic>(
    input: Tensor<D, K>,
    split: [usize; 6],
    order: [usize; 6],
) -> [Tensor<1, K>; 1] {
    match (split, order) {
        ([a, b, c, d, 1, 1], [e, f, g, h, 4, 5]) => {
            [input.reshape([a, b, c, d]).permute([e, f, g, h]).reshape([-1])]
        }
        _ => [input.reshape(split).permute(order).reshape([-1])],
    }
}

pub fn forward<K: Basic + 'static>(Workload { dtype, work, .. }: &Workload) -> Spellings {
    let tensor = |shape: &[usize], seed| input::<4, K>(shape, seed, *dtype);
    match work.clone() {
        Work::Concat { shapes, axis } if shapes[0].len() == 2 => {
            concat::<2, K>(&shapes, axis, *dtype)
        }
        Work::Concat { shapes, axis } => concat::<4, K>(&shapes, axis, *dtype),
        Work::Stack { shape, count } => {
            let inputs: Vec<_> = (0..count).map(|seed| tensor(&shape, seed)).collect();
            let layer = StackLayerConfig::new(-1).init();
            Spellings {
                ours: spell(&inputs, move |inputs| [layer.forward::<4, 5, K>(inputs)]),
                stock: vec![
                    spell(&inputs, |inputs| [Tensor::stack::<5>(inputs, 4)]),
                    spell(&inputs, move |inputs| {
                        [stock_dense(
                            Tensor::cat(inputs, 0).reshape([count as i32, -1]).transpose(),
                        )]
                    }),
                ],
            }
        }
        Work::Crop { shape, rows } => {
            let (x, layer) =
                (tensor(&shape, 0), SliceLayerConfig::ranges(s![.., .., rows..]).init());
            Spellings {
                ours: spell(&x, move |x| [ops::contiguous(layer.forward(x))]),
                stock: vec![
                    spell(&x, move |x| [stock_dense(x.slice(s![.., .., rows..]))]),
                    spell(&x, move |x| {
                        [stock_dense(x.flatten::<3>(2, 3).slice(s![.., .., rows * shape[3]..]))]
                    }),
                ],
            }
        }
        Work::RotateHalf { shape } => {
            let x = tensor(&shape, 0);
            Spellings {
                ours: spell(&x, |x| [ops::concat(ops::chunk(x, 3, 2).into_iter().rev(), 3)]),
                stock: vec![
                    spell(&x, |x| [Tensor::cat(x.chunk(2, 3).into_iter().rev().collect(), 3)]),
                    spell(&x, move |x| {
                        [stock_dense(x.reshape([-1, 2, shape[3] as i32 / 2]).flip([1]))]
                    }),
                ],
            }
        }
        Work::Rearrange { shape, pattern, sizes, split, order } => {
            let (x, layer) = (tensor(&shape, 0), rearrange_layer(pattern, &sizes));
            let ours = match layer.output_shape(shape).len() {
                3 => spell(&x, move |x| [ops::contiguous::<3, K>(layer.forward(x))]),
                _ => spell(&x, move |x| [ops::contiguous::<4, K>(layer.forward(x))]),
            };
            Spellings { ours, stock: vec![spell(&x, move |x| stock_permute(x, split, order))] }
        }
    }
}

fn concat_backward<const D: usize>(
    shapes: Vec<Vec<usize>>,
    axis: usize,
    dtype: DType,
) -> Spellings {
    let layer = ConcatLayerConfig::new(axis as isize).init();
    let grad: Tensor<D> = input(&layer.output_shape(&shapes), 0, dtype);
    let sizes: Vec<_> = shapes.iter().map(|shape| shape[axis]).collect();
    Spellings {
        ours: spell(&grad, move |grad| {
            layer.backward(grad, &shapes).into_iter().map(ops::contiguous)
        }),
        stock: vec![spell(&grad, move |grad| {
            grad.split_with_sizes(sizes.clone(), axis).into_iter().map(stock_dense)
        })],
    }
}

/// The gradients of the inputs. A join's gradients are views, so here they are also made dense.
pub fn backward(workload @ Workload { dtype, work, .. }: &Workload) -> Spellings {
    match work.clone() {
        Work::Concat { shapes, axis } if shapes[0].len() == 2 => {
            concat_backward::<2>(shapes, axis, *dtype)
        }
        Work::Concat { shapes, axis } => concat_backward::<4>(shapes, axis, *dtype),
        Work::Stack { shape, count } => {
            let (layer, shapes) = (StackLayerConfig::new(-1).init(), vec![shape; count]);
            let grad: Tensor<5> = input(&layer.output_shape(&shapes), 0, *dtype);
            Spellings {
                ours: spell(&grad, move |grad| {
                    layer.backward::<4, 5>(grad, &shapes).into_iter().map(ops::contiguous)
                }),
                stock: vec![spell(&grad, move |grad| {
                    grad.chunk(count, 4).into_iter().map(stock_dense)
                })],
            }
        }
        Work::Crop { shape, rows } => {
            let layer = SliceLayerConfig::ranges(s![.., .., rows..]).init();
            let grad: Tensor<4> = input(&layer.output_shape(shape), 0, *dtype);
            Spellings {
                ours: spell(&grad, move |grad| [layer.backward(grad, shape)]),
                stock: vec![spell(&grad, move |grad| {
                    [Tensor::zeros(shape, (&grad.device(), grad.dtype()))
                        .slice_assign(s![.., .., rows..], grad)]
                })],
            }
        }
        // It is its own inverse.
        Work::RotateHalf { .. } => forward::<Float>(workload),
        Work::Rearrange { shape, pattern, sizes, split, order } => {
            let layer = rearrange_layer(pattern, &sizes);
            let output = layer.output_shape(shape);
            let ours = match output.len() {
                3 => spell(&input(&output, 0, *dtype), move |grad| {
                    [ops::contiguous(layer.backward::<4, 3>(grad, shape))]
                }),
                _ => spell(&input(&output, 0, *dtype), move |grad| {
                    [ops::contiguous(layer.backward::<4, 4>(grad, shape))]
                }),
            };
            let mut inverse = [0; 6];
            order.iter().enumerate().for_each(|(at, &axis)| inverse[axis] = at);
            let grad: Tensor<4> = input(&shape, 0, *dtype);
            Spellings {
                ours,
                stock: vec![spell(&grad, move |grad| {
                    stock_permute(grad, order.map(|axis| split[axis]), inverse)
                })],
            }
        }
    }
}
