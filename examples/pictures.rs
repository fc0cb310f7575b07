//! Draws the pictures of the layer guide, with the layers that they show.

use std::fs::File;
use std::path::{Path, PathBuf};

use burn::prelude::*;
use burn_shape_layers::prelude::*;
use clap::Parser;

type Fallible = Result<(), Box<dyn std::error::Error>>;

const SIDE: usize = 24;
const ZOOM: usize = 5;

/// Draws a small coloured image going through several layers.
#[derive(Parser)]
struct Options {
    /// Where the PNG files go
    #[arg(default_value = "docs/pictures")]
    folder: PathBuf,
}

/// A house under the sun, as `[3, SIDE, SIDE]`.
fn scene() -> Tensor<3> {
    let colour = |y: i32, x: i32| match (y, x) {
        _ if (y - 4).pow(2) + (x - 19).pow(2) < 12 => [255, 205, 40],
        (15..20, 6..9) => [110, 60, 30],
        (14..17, 11..13) => [40, 90, 200],
        (12..20, 4..15) => [245, 225, 190],
        (5..12, _) if (x - 9).abs() < y - 4 => [205, 55, 45],
        (20.., _) => [50 + 3 * x, 160, 70],
        _ => [80 + 4 * y, 160 + 3 * y, 245],
    };
    let side = SIDE as i32;
    let pixels = (0..side * side).flat_map(|at| colour(at / side, at % side)).collect();
    let image = Tensor::from_data(TensorData::new(pixels, [SIDE, SIDE, 3]), &Device::default());
    rearrange!(image, "h w c -> c h w")
}

/// Each three channels of `[channels, height, width]` as an image.
fn in_threes(channels: Tensor<3>) -> Vec<Tensor<3>> {
    rearrange!(channels, "(n c) h w -> n c h w", c = 3).unstacked(0)
}

/// Saves the inputs, an arrow and the outputs side by side, on a transparent ground.
fn draw(file: &Path, inputs: Vec<Tensor<3>>, outputs: Vec<Tensor<3>>) -> Fallible {
    let device = Device::default();
    let tallest = inputs.iter().chain(&outputs).map(|image| image.dims()[1]).fold(SIDE, usize::max);
    let centred = |image: Tensor<3>| {
        let spare = (tallest - image.dims()[1]) as isize;
        image.padded(&[(spare / 2, spare - spare / 2), (1, 1)], Padding::Constant(0.0))
    };
    let framed = |image: Tensor<3>| {
        centred(image.padded(&[(0, 1), (0, 0), (0, 0)], Padding::Constant(255.0)))
    };
    let inked = |y: usize, x: usize| {
        (2..10).contains(&x) && y.abs_diff(SIDE / 2) <= if x < 7 { 0 } else { 9 - x }
    };
    let ink = |at| [128, 128, 128, if inked(at / 12, at % 12) { 255 } else { 0 }];
    let arrow = TensorData::new((0..SIDE * 12).flat_map(ink).collect(), [SIDE, 12, 4]);
    let arrow = centred(rearrange!(Tensor::from_data(arrow, &device), "h w c -> c h w"));

    let parts =
        inputs.into_iter().map(framed).chain([arrow]).chain(outputs.into_iter().map(framed));
    let sheet = repeat!(ops::concat(parts, 2), "c h w -> (h i) (w j) c", i = ZOOM, j = ZOOM);
    let [height, width, _] = sheet.dims();
    let mut encoder = png::Encoder::new(File::create(file)?, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgba);
    let bytes: Vec<u8> = sheet.into_data().iter().collect();
    Ok(encoder.write_header()?.write_image_data(&bytes)?)
}

fn main() -> Fallible {
    let folder = Options::parse().folder;
    std::fs::create_dir_all(&folder)?;
    let draw = |name: &str, inputs, outputs| {
        let file = folder.join(name).with_extension("png");
        println!("{}", file.display());
        draw(&file, inputs, outputs)
    };

    let pair = vec![scene(), scene().flipped(&[0, 2])];
    draw("concat", pair.clone(), vec![ConcatLayerConfig::new(2).init().forward(pair.clone())])?;

    let crop = SliceLayerConfig::ranges(s![.., 4..22, 2..16;-1]).init();
    draw("slice", vec![scene()], vec![crop.forward(scene())])?;

    let patches = rearrange!(scene(), "c (h i) (w j) -> (h w) c i j", i = 8, j = 8);
    draw("patchify", vec![scene()], patches.unstacked(0))?;

    let blocks = rearrange!(scene(), "c (h i) (w j) -> (i j c) h w", i = 2, j = 2);
    draw("space_to_depth", vec![scene()], in_threes(blocks))?;

    let shuffled = rearrange!(ops::concat(pair.clone(), 0), "(g c) h w -> (c g) h w", g = 2);
    draw("channel_shuffle", pair, in_threes(shuffled))?;

    let paddings = [Padding::Constant(0.0), Padding::Reflect, Padding::Edge, Padding::Circular];
    draw(
        "pad",
        vec![scene()],
        paddings.map(|padding| scene().padded(&[(8, 8); 2], padding)).into(),
    )?;

    draw("roll", vec![scene()], vec![scene().rolled(&[6, 10], &[1, 2])])?;

    let frames = scene().unfolded(2, 12, 4);
    draw("unfold", vec![scene()], rearrange!(frames, "c h n w -> n c h w").unstacked(0))?;

    let columns =
        Tensor::<1, Int>::from_data([19, 19, 19, 7, 8, 11, 12, -1, 0, 7], &Device::default());
    draw("take", vec![scene()], vec![scene().taken(2, columns)])?;

    let pooled = |op| reduce!(scene(), "c (h 2) (w 2) -> c h w", op);
    draw("reduce", vec![scene()], [ReduceOp::Mean, ReduceOp::Max, ReduceOp::Min].map(pooled).into())
}
