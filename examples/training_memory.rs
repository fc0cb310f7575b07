//! Prints the most memory that one training step of each benchmark block takes, beside its weights.

#[path = "../benches/layers/block_models.rs"]
mod block_models;

use burn::prelude::*;
use burn::tensor::DType;

use block_models::{BLOCKS, By, Place};

const BATCH: usize = 4;

fn main() {
    // Idle buffers would count for us, and not for stock Burn, whose allocator keeps its own.
    burn_shape_layers::reuse::set_cap(0);
    let place = Place(Device::flex().autodiff(), DType::F32);
    println!("{:12}{:>8}{:>8}{:>8}", "MiB", "ours", "moves", "stock");
    for (name, build) in BLOCKS {
        let (shape, block) = build(BATCH, &place);
        let x = place.random(shape).require_grad();
        let [ours, moves, stock] = [By::Ours, By::Moves, By::Stock].map(|by| {
            let step = || drop(block(&by, x.clone()).backward());
            step();
            allocation_counter::measure(step).bytes_max as f64 / f64::from(1 << 20)
        });
        println!("{name:12}{ours:8.1}{moves:8.1}{stock:8.1}");
    }
}
