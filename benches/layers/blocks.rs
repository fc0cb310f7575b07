//! Times the blocks of real models, in inference and in training.

use burn::prelude::*;
use burn::tensor::DType;

use crate::block_models::{BLOCKS, Builder, By, Place};
use crate::timing::{Bench, Contender, contender};

/// One step for each of these, after checking that it gives stock Burn's loss or gradient.
fn contenders<const N: usize>(
    build: Builder,
    batch: usize,
    place: Place,
    all: [By; N],
) -> [Contender; N] {
    let (shape, block) = build(batch, &place);
    let (x, trains) = (place.random(shape), place.0.is_autodiff());
    let step = move |by: &By| -> Tensor<1> {
        if !trains {
            return block(by, x.clone());
        }
        // The factor keeps the gradients of f16 from vanishing.
        let x = x.clone().require_grad();
        x.grad(&(block(by, x.clone()) * 4096).backward()).unwrap().flatten(0, 3)
    };
    let stock = step(&By::Stock).cast(DType::F32);
    all.map(|by| {
        let difference = (step(&by).cast(DType::F32) - stock.clone()).abs().sum();
        let error: f32 = (difference / stock.clone().abs().sum()).into_scalar();
        assert!(
            error < if place.1 == DType::F32 { 5e-3 } else { 5e-2 },
            "stock Burn differs by {error}"
        );
        let step = step.clone();
        contender(move || step(&by))
    })
}

pub fn run(bench: &mut Bench) {
    for (name, build) in BLOCKS {
        for (mode, device) in
            [("infer", Device::default()), ("train", Device::default().autodiff())]
        {
            for batch in [1, 4, 6] {
                let (case, place) =
                    (format!("{name}_{mode}_{batch}"), |dtype| Place(device.clone(), dtype));
                bench.in_turns(&format!("model/{case}"), ["ours", "stock", "shape_ops"], || {
                    contenders(
                        build,
                        batch,
                        place(DType::F32),
                        [By::Ours, By::Stock, By::ShapeOpsOnly],
                    )
                });
                bench.in_turns(&format!("model_f16/{case}"), ["ours", "stock"], || {
                    contenders(build, batch, place(DType::F16), [By::Ours, By::Stock])
                });
            }
        }
    }
}
