//! Every call with several tensors, on every mix of a plain device and its autodiff device. A
//! validation pass has such a mix: its weights are plain, and its batch comes from the training device.

use burn::module::Module;
use burn::nn::EmbeddingConfig;
use burn::prelude::*;
use burn::tensor::{IndexingUpdateOp, activation::relu};
use burn_shape_layers::prelude::*;

use crate::support::*;

#[derive(Clone)]
struct Inputs {
    x: Tensor<1>,
    y: Tensor<1>,
    ids: Tensor<1, Int>,
}

type Call = fn(Inputs) -> Tensor<1>;

fn added(Inputs { x, y, ids }: Inputs) -> Tensor<1> {
    x.scatter(0, ids, y, IndexingUpdateOp::Add)
}

fn into_zeros(Inputs { x, y, ids }: Inputs) -> Tensor<1> {
    added(Inputs { x: x.zeros_like(), y: x, ids }).reshape(y.dims())
}

/// Our calls, each with stock Burn's spelling.
const CALLS: [(Call, Call); 15] = [
    (|i| i.x.taken(0, i.ids), |i| i.x.select(0, i.ids)),
    (|i| i.x.taken_along(0, i.ids), |i| i.x.gather(0, i.ids)),
    (|i| i.x.int().taken_along(0, i.ids).float(), |i| i.x.int().gather(0, i.ids).float()),
    (|i| i.x.put_along(0, i.ids, i.y, Update::Add), added),
    (
        |i| i.x.put_along(0, i.ids, i.y, Update::Replace),
        |i| i.x.scatter(0, i.ids, i.y, IndexingUpdateOp::Assign),
    ),
    (|i| i.x.assigned(s![..], i.y), |i| i.x.slice_assign(s![..], i.y)),
    (|i| ops::concat([i.x, i.y], 0), |i| Tensor::cat(vec![i.x, i.y], 0)),
    (|i| i.x.gated(i.y, Gate::Relu), |i| relu(i.x) * i.y),
    (|i| i.ids.normalized(i.x, i.y), |i| (i.ids.float() - i.x) / i.y),
    (
        |i| NormalizeLayerConfig::new(vec![1.0], vec![2.0]).with_axis(0).init().forward(i.ids),
        |i| (i.ids.float() - 1) / 2,
    ),
    (
        |i| {
            i.x.rotated(
                i.y.clone().narrow(0, 0, 2).mul_scalar(0) + 1,
                i.y.narrow(0, 0, 2).mul_scalar(0),
                Pairs::Halves,
            )
        },
        |i| i.x + i.y.mul_scalar(0),
    ),
    (|i| TakeLayerConfig::new(0).init().backward::<1, 1, 1>(i.x, [4], i.ids), into_zeros),
    (|i| TakeAlongLayerConfig::new(0).init().backward(i.x, [4], i.ids), into_zeros),
    (
        |i| PutAlongLayerConfig::new(0, Update::Replace).init().backward(i.x, i.ids, [4]).1,
        |i| i.x.gather(0, i.ids),
    ),
    (|i| Elementwise::new(|[x]| [x * x]).backward([i.y], [i.x])[0].clone(), |i| i.x * i.y * 2),
];

#[test]
fn results_equal_stock_burns_and_land_on_the_same_device() {
    let plain = Device::default();
    for autodiff in [plain.clone().autodiff(), plain.clone().autodiff().gradient_checkpointing()] {
        for mix in 0..8 {
            let device = |input: usize| if mix >> input & 1 == 1 { &autodiff } else { &plain };
            let inputs = Inputs {
                x: Tensor::from_data([3.0, 5.0, 7.0, 9.0], device(0)),
                y: Tensor::from_data([1.0, 2.0, 4.0, 8.0], device(1)),
                ids: Tensor::from_data([2, 0, 3, 1], device(2)),
            };
            for (number, (ours, stock)) in CALLS.into_iter().enumerate() {
                let [ours, stock] = [ours, stock].map(|call| call(inputs.clone()) * 2.0);
                let outline = |result: Tensor<1>| (result.device().is_autodiff(), values(result));
                assert_eq!(outline(ours), outline(stock), "call {number}, mix {mix}");
            }
        }
    }
}

#[test]
fn a_validation_graph_takes_ids_from_the_training_device() {
    let device = Device::default().autodiff();
    let embedding = EmbeddingConfig::new(3, 2).init(&device);
    let graph = Graph::chain([1, 2]).then(embedding.clone()).build().unwrap();
    let ids = Tensor::<2, Int>::from_data([[2, 0]], &device);
    let rows: Tensor<3> = graph.valid().forward(ids.clone());
    assert_same(rows * 2, embedding.valid().forward(ids) * 2);
}
