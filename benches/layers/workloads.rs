//! The copies that are timed. `compare.py` builds the peers' versions from the same descriptions.

use burn::tensor::DType::{self, F16, F32, F64, U8};
use serde::Serialize;

#[derive(Clone, Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Work {
    Concat {
        shapes: Vec<Vec<usize>>,
        axis: usize,
    },
    /// On a new last axis.
    Stack {
        shape: [usize; 4],
        count: usize,
    },
    /// Drops the first rows of axis 2.
    Crop {
        shape: [usize; 4],
        rows: usize,
    },
    /// Swaps the halves of the last axis.
    RotateHalf {
        shape: [usize; 4],
    },
    /// `pattern` with `sizes` is a reshape to `split`, a permutation by `order`, and a reshape.
    Rearrange {
        shape: [usize; 4],
        pattern: &'static str,
        sizes: Vec<(&'static str, usize)>,
        split: [usize; 6],
        order: [usize; 6],
    },
}

#[derive(Clone, Serialize)]
pub struct Workload {
    pub name: String,
    pub dtype: DType,
    pub work: Work,
}

fn concat(shapes: &[&[usize]], axis: usize) -> Work {
    Work::Concat { shapes: shapes.iter().map(|shape| shape.to_vec()).collect(), axis }
}

fn many(count: usize, shape: [usize; 2]) -> Work {
    concat(&vec![&shape[..]; count], 1)
}

fn merge_heads(shape @ [b, h, t, d]: [usize; 4]) -> Work {
    Work::Rearrange {
        shape,
        pattern: "b h t d -> b t (h d)",
        sizes: vec![],
        split: [b, h, t, d, 1, 1],
        order: [0, 2, 1, 3, 4, 5],
    }
}

fn channels_last(shape @ [b, c, h, w]: [usize; 4]) -> Work {
    Work::Rearrange {
        shape,
        pattern: "b c h w -> b h w c",
        sizes: vec![],
        split: [b, c, h, w, 1, 1],
        order: [0, 2, 3, 1, 4, 5],
    }
}

fn from_blocks(
    shape @ [b, c, h, w]: [usize; 4],
    side: usize,
    pattern: &'static str,
    order: [usize; 6],
) -> Work {
    Work::Rearrange {
        shape,
        pattern,
        sizes: vec![("i", side), ("j", side)],
        split: [b, c, h / side, side, w / side, side],
        order,
    }
}

fn focus(shape: [usize; 4], side: usize) -> Work {
    from_blocks(shape, side, "b c (h i) (w j) -> b (j i c) h w", [0, 5, 3, 1, 2, 4])
}

fn patchify(shape: [usize; 4], side: usize) -> Work {
    from_blocks(shape, side, "b c (h i) (w j) -> b (h w) (i j c)", [0, 2, 4, 3, 5, 1])
}

fn pixel_shuffle(shape @ [b, c, h, w]: [usize; 4], side: usize) -> Work {
    let (pattern, sizes) = ("b (c i j) h w -> b c (h i) (w j)", vec![("i", side), ("j", side)]);
    Work::Rearrange {
        shape,
        pattern,
        sizes,
        split: [b, c / side / side, side, side, h, w],
        order: [0, 1, 4, 2, 5, 3],
    }
}

fn group<const N: usize>(group: &str, rows: [(&str, DType, Work); N]) -> Vec<Workload> {
    rows.map(|(name, dtype, work)| Workload { name: format!("{group}/{name}"), dtype, work }).into()
}

/// Shapes from real models.
pub fn headline() -> Vec<Workload> {
    let blocks = [
        ("concat_seed", F16, concat(&[&[1, 1, 196, 256], &[1, 1, 196, 1024]], 3)),
        ("concat_skip", F32, concat(&[&[8, 64, 128, 128][..]; 2], 1)),
        ("concat_many", F32, many(64, [2048, 16])),
        ("slice_seed", F32, Work::Crop { shape: [8, 64, 56, 56], rows: 8 }),
        ("rotate_half", F16, Work::RotateHalf { shape: [1, 32, 512, 128] }),
        ("merge_heads", F32, merge_heads([8, 12, 512, 64])),
    ];
    let shuffles = [
        ("stack_last", F16, Work::Stack { shape: [1, 32, 512, 64], count: 2 }),
        ("focus", F32, focus([1, 3, 640, 640], 2)),
        ("channels_last", F32, channels_last([8, 64, 56, 56])),
        ("patchify", F32, patchify([8, 3, 224, 224], 16)),
        ("pixel_shuffle", F16, pixel_shuffle([1, 48, 180, 320], 4)),
    ];
    [group("block", blocks), group("shuffle", shuffles)].concat()
}

/// The same kinds of work with odd widths, other block sizes and every element width.
pub fn variants() -> Vec<Workload> {
    let blocks = [
        ("concat_u8", U8, concat(&[&[3, 5, 211, 333], &[3, 5, 211, 1001]], 3)),
        ("concat_f64", F64, concat(&[&[5, 17, 61, 61], &[5, 30, 61, 61]], 1)),
        ("many_f32", F32, many(50, [3001, 13])),
        ("many_f16", F16, many(26, [4096, 24])),
        ("slice_f16", F16, Work::Crop { shape: [7, 93, 61, 59], rows: 5 }),
        ("rotate_f32", F32, Work::RotateHalf { shape: [3, 14, 333, 80] }),
        ("heads_f16", F16, merge_heads([5, 7, 777, 72])),
        ("heads_u8", U8, merge_heads([4, 16, 1000, 64])),
    ];
    let shuffles = [
        ("stack3_u8", U8, Work::Stack { shape: [1, 2, 721, 1281], count: 3 }),
        ("stack4_f32", F32, Work::Stack { shape: [3, 7, 129, 127], count: 4 }),
        ("stack2_f64", F64, Work::Stack { shape: [3, 7, 129, 127], count: 2 }),
        ("focus2_u8", U8, focus([4, 3, 642, 642], 2)),
        ("focus3_f16", F16, focus([2, 3, 621, 621], 3)),
        ("focus4_f32", F32, focus([2, 3, 500, 500], 4)),
        ("nhwc_u8", U8, channels_last([16, 96, 57, 57])),
        ("nhwc_f16", F16, channels_last([9, 100, 55, 55])),
        ("nhwc_f32", F32, channels_last([3, 255, 41, 41])),
        ("nhwc_f64", F64, channels_last([5, 48, 57, 57])),
        ("nhwc_rgb", F32, channels_last([8, 3, 225, 225])),
        ("patch14_f16", F16, patchify([16, 3, 224, 224], 14)),
        ("patch16_u8", U8, patchify([32, 3, 224, 224], 16)),
        ("patch8_f64", F64, patchify([4, 4, 200, 200], 8)),
        ("pixel2_f32", F32, pixel_shuffle([2, 12, 181, 321], 2)),
        ("pixel3_u8", U8, pixel_shuffle([3, 27, 181, 321], 3)),
    ];
    [group("other_block", blocks), group("other_shuffle", shuffles)].concat()
}

/// Headline rows with ten times the bytes or the inputs. Small inputs keep the bytes as they were.
pub fn scaled() -> Vec<Workload> {
    group(
        "tenfold",
        [
            ("concat_many", F32, many(64, [20480, 16])),
            ("concat_inputs", F32, many(640, [2048, 16])),
            ("concat_small_inputs", F32, many(640, [205, 16])),
            ("slice_seed", F32, Work::Crop { shape: [80, 64, 56, 56], rows: 8 }),
            ("rotate_half", F16, Work::RotateHalf { shape: [10, 32, 512, 128] }),
            ("merge_heads", F32, merge_heads([80, 12, 512, 64])),
            ("stack_last", F16, Work::Stack { shape: [10, 32, 512, 64], count: 2 }),
            ("focus", F32, focus([10, 3, 640, 640], 2)),
            ("channels_last", F32, channels_last([80, 64, 56, 56])),
            ("patchify", F32, patchify([80, 3, 224, 224], 16)),
            ("pixel_shuffle", F16, pixel_shuffle([10, 48, 180, 320], 4)),
        ],
    )
}
