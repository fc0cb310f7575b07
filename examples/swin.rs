//! Trains a small shifted-window transformer on handwritten digits, with pad, roll, the window
//! patterns and reduce.

mod common;

use burn::module::Param;
use burn::nn::{Initializer, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::{gelu, softmax};
use burn_shape_layers::prelude::*;

use common::{Classifier, data};

const WIDTH: usize = 48;
const HEADS: usize = 4;
/// A window's side in tokens, and the windows on each side of the image.
const WINDOW: usize = 2;
const GRID: usize = 2;

#[derive(Module, Debug)]
struct Block {
    norms: [LayerNorm; 2],
    qkv: Linear,
    out: Linear,
    up: Linear,
    down: Linear,
}

/// From `[batch, height, width, channels]` to `[batch, windows, tokens, channels]`.
fn windows(x: Tensor<4>, shift: isize) -> Tensor<4> {
    let shifted = x.rolled(&[-shift], &[1, 2]);
    rearrange!(shifted, "b (h i) (w j) c -> b (h w) (i j) c", i = WINDOW, j = WINDOW)
}

/// Keeps the tokens that a roll brought from opposite edges from seeing each other.
fn mask(shift: isize, device: &Device) -> Tensor<5> {
    let wrapped = Tensor::<1>::zeros([GRID * WINDOW], device)
        .padded(&[(shift, -shift)], Padding::Constant(1.0));
    let regions =
        rearrange!(wrapped.clone(), "h -> 1 h 1 1") * 2 + rearrange!(wrapped, "w -> 1 1 w 1");
    let labels: Tensor<5> = windows(regions, shift).unsqueezed(&[2]);
    (labels.clone() - labels.swap_dims(3, 4)).abs() * -100
}

impl Block {
    fn new(device: &Device) -> Self {
        let linear = |from, to| LinearConfig::new(from * WIDTH, to * WIDTH).init(device);
        let norms = [(); 2].map(|()| LayerNormConfig::new(WIDTH).init(device));
        Self { norms, qkv: linear(1, 3), out: linear(1, 1), up: linear(1, 2), down: linear(2, 1) }
    }

    fn forward(&self, x: Tensor<4>, shift: isize) -> Tensor<4> {
        let packed = self.qkv.forward(windows(self.norms[0].forward(x.clone()), shift));
        let [q, k, v] =
            packed.chunked(-1).map(|x| rearrange!(x, "b n t (h d) -> b n h t d", h = HEADS));
        let scores = q.matmul(k.swap_dims(3, 4)) / ((WIDTH / HEADS) as f32).sqrt();
        let mixed = softmax(scores + mask(shift, &x.device()), 4).matmul(v);
        let image =
            rearrange!(mixed, "b (y x) h (i j) d -> b (y i) (x j) (h d)", y = GRID, i = WINDOW);
        let x = x + self.out.forward(image.rolled(&[shift], &[1, 2]));
        x.clone() + self.down.forward(gelu(self.up.forward(self.norms[1].forward(x))))
    }
}

#[derive(Module, Debug)]
struct Swin {
    embed: Linear,
    places: Param<Tensor<4>>,
    blocks: [Block; 2],
    norm: LayerNorm,
    head: Linear,
}

impl Swin {
    fn new(device: &Device) -> Self {
        let side = GRID * WINDOW;
        Self {
            embed: LinearConfig::new(16, WIDTH).init(device),
            places: Initializer::Normal { mean: 0.0, std: 0.3 }
                .init([1, side, side, WIDTH], device),
            blocks: [(); 2].map(|()| Block::new(device)),
            norm: LayerNormConfig::new(WIDTH).init(device),
            head: LinearConfig::new(WIDTH, 10).init(device),
        }
    }
}

impl Classifier for Swin {
    fn scores(&self, images: Tensor<3>) -> Tensor<2> {
        // Patches of 4 by 4 pixels, which overlap by half.
        let padded = images.padded(&[(1, 1), (1, 1)], Padding::Constant(0.0));
        let patches = padded.unfolded::<4>(1, 4, 2).unfolded(2, 4, 2);
        let x =
            self.embed.forward(rearrange!(patches, "b h w i j -> b h w (i j)")) + self.places.val();
        let x = self.blocks.iter().zip(0..).fold(x, |x, (block, shift)| block.forward(x, shift));
        self.head.forward(reduce!(self.norm.forward(x), "b h w c -> b c", ReduceOp::Mean))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::default();
    device.seed(0);
    let (taped, (train, test)) = (device.clone().autodiff(), data::split());
    let batch = data::Batch::new(&test, &device);
    let model = common::train(Swin::new(&taped), (train, test), 20, &taped)?;
    println!("test accuracy {:.4}", batch.accuracy(model.scores(batch.images.clone())));
    Ok(())
}
