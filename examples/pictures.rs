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
    ops::permute(image, &[2, 0, 1])
}

/// Each three channels of `[channels, height, width]` as an image.
fn in_threes(channels: Tensor<3>) -> Vec<Tensor<3>> {
    let count = channels.dims()[0] / 3;
    ops::chunk(channels, 0, count)
}

/// Saves the inputs, an arrow and the outputs side by side, on a transparent ground.
fn draw(file: &Path, inputs: Vec<Tensor<3>>, outputs: Vec<Tensor<3>>) -> Fallible {
    let device = Device::default();
    let blank = |height, width| Tensor::<3>::zeros([4, height, width], &device);
    let framed = |image: Tensor<3>| {
        let [_, height, width] = image.dims();
        let opaque = ops::concat([image, Tensor::full([1, height, width], 255, &device)], 0);
        let above = (SIDE - height) / 2;
        let column =
            ops::concat([blank(above, width), opaque, blank(SIDE - height - above, width)], 1);
        ops::concat([blank(SIDE, 1), column, blank(SIDE, 1)], 2)
    };
    let inked = |y: usize, x: usize| {
        (2..10).contains(&x) && y.abs_diff(SIDE / 2) <= if x < 7 { 0 } else { 9 - x }
    };
    let ink = |at| [128, 128, 128, if inked(at / 12, at % 12) { 255 } else { 0 }];
    let arrow = TensorData::new((0..SIDE * 12).flat_map(ink).collect(), [SIDE, 12, 4]);
    let arrow = ops::permute(Tensor::from_data(arrow, &device), &[2, 0, 1]);

    let parts =
        inputs.into_iter().map(framed).chain([arrow]).chain(outputs.into_iter().map(framed));
    let zoom = [("i", ZOOM), ("j", ZOOM)];
    let sheet: Tensor<3> = ops::repeat(ops::concat(parts, 2), "c h w -> (h i) (w j) c", &zoom);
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
    let rearranged = |input, pattern, sizes: &[_]| in_threes(ops::rearrange(input, pattern, sizes));

    let pair = vec![scene(), ops::slice(scene(), s![..;-1, .., ..;-1])];
    draw("concat", pair.clone(), vec![ConcatLayerConfig::new(2).init().forward(pair.clone())])?;

    let crop = SliceLayerConfig::ranges(s![.., 4..22, 2..16;-1]).init();
    draw("slice", vec![scene()], vec![crop.forward(scene())])?;

    let patches: Tensor<2> =
        ops::rearrange(scene(), "c (h i) (w j) -> (h w) (i j c)", &[("i", 8), ("j", 8)]);
    let patches: Tensor<4> = ops::rearrange(patches, "n (i j c) -> n c i j", &[("i", 8), ("c", 3)]);
    draw("patchify", vec![scene()], ops::unstack(patches, 0))?;

    let blocks = rearranged(scene(), "c (h i) (w j) -> (i j c) h w", &[("i", 2), ("j", 2)]);
    draw("space_to_depth", vec![scene()], blocks)?;

    let shuffled = rearranged(ops::concat(pair.clone(), 0), "(g c) h w -> (c g) h w", &[("g", 2)]);
    draw("channel_shuffle", pair, shuffled)
}
