//! Blocks of real models. The arithmetic is Burn's on every side, and only the moves differ.

use std::rc::Rc;

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::Distribution;
use burn::tensor::activation::{relu, sigmoid, silu, softmax, tanh};
use burn_shape_layers::prelude::*;

use crate::movers::By;
use crate::timing::{Bench, contender};

impl By {
    fn cat<const D: usize>(&self, inputs: Vec<Tensor<D>>, axis: usize) -> Tensor<D> {
        self.many(
            inputs,
            |all| vec![ops::concat(all, axis as isize)],
            |all| vec![Tensor::cat(all, axis)],
        )
        .remove(0)
    }

    fn split<const D: usize, const N: usize>(
        &self,
        x: Tensor<D>,
        axis: usize,
        sizes: [usize; N],
    ) -> [Tensor<D>; N] {
        let ours = |mut x: Vec<_>| ops::split(x.remove(0), axis as isize, &sizes);
        self.many(vec![x], ours, |mut x| x.remove(0).split_with_sizes(sizes.into(), axis))
            .try_into()
            .unwrap()
    }

    fn heads(&self, x: Tensor<3>, h: usize) -> Tensor<4> {
        let [b, t, c] = x.dims();
        self.one(
            x,
            |x| rearrange!(x, "b t (h d) -> b h t d", h = h),
            |x| x.reshape([b, t, h, c / h]).swap_dims(1, 2),
        )
    }

    fn attend(&self, [q, k, v]: [Tensor<4>; 3]) -> Tensor<3> {
        let mixed = softmax(q.matmul(k.swap_dims(2, 3)) * 0.125, 3).matmul(v);
        self.one(
            mixed,
            |x| rearrange!(x, "b h t d -> b t (h d)"),
            |x| x.swap_dims(1, 2).flatten(2, 3),
        )
    }

    fn roll(&self, x: Tensor<4>, shift: isize) -> Tensor<4> {
        self.one(x, |x| x.rolled(&[shift], &[1, 2]), |x| x.roll(&[shift, shift], &[1, 2]))
    }
}

/// The input's shape, and the way from it to a loss.
type Block = ([usize; 4], Rc<dyn Fn(&By, Tensor<4>) -> Tensor<1>>);

fn linears<const N: usize>(device: &Device, sizes: [(usize, usize); N]) -> [Linear; N] {
    sizes.map(|(from, to)| LinearConfig::new(from, to).init(device))
}

fn conv(device: &Device, channels: [usize; 2], side: usize, groups: usize) -> Conv2d {
    Conv2dConfig::new(channels, [side; 2])
        .with_groups(groups)
        .with_padding(PaddingConfig2d::Same)
        .init(device)
}

fn loss<const D: usize>(output: Tensor<D>) -> Tensor<1> {
    (output.clone() * output).mean()
}

fn llama(n: usize, device: &Device) -> Block {
    let [qkv, out, up, down] = linears(device, [(576, 960), (576, 576), (576, 3072), (1536, 576)]);
    let angles = Tensor::<4>::random([1, 1, 128, 64], Distribution::Default, device);
    let (cos, sin) = (angles.clone().cos(), angles.sin());
    let block = move |by: &By, x: Tensor<4>| {
        let rotate = |x: Tensor<4>| {
            let [low, high] = by.split(x.clone(), 3, [32, 32]);
            x * cos.clone() + by.cat(vec![-high, low], 3) * sin.clone()
        };
        let share = |x: Tensor<4>| {
            let stock = |x: Tensor<4>| {
                x.unsqueeze_dim::<5>(2).expand([n, 3, 3, 128, 64]).reshape([n, 9, 128, 64])
            };
            by.one(x, |x| repeat!(x, "b h t d -> b (h 3) t d"), stock)
        };
        let x: Tensor<3> = x.squeeze_dim(0);
        let [q, k, v] = by.split(qkv.forward(x.clone()), 2, [576, 192, 192]);
        let heads = [rotate(by.heads(q, 9)), share(rotate(by.heads(k, 3))), share(by.heads(v, 3))];
        let x = x + out.forward(by.attend(heads));
        let [gate, value] = by.split(up.forward(x.clone()), 2, [1536; 2]);
        loss(x + down.forward(silu(gate) * value))
    };
    ([1, n, 128, 576], Rc::new(block))
}

fn vit(n: usize, device: &Device) -> Block {
    let [embed, qkv, out] = linears(device, [(768, 192), (192, 576), (192, 192)]);
    let class = Tensor::<3>::random([1, 1, 192], Distribution::Default, device);
    let block = move |by: &By, x: Tensor<4>| {
        let patches = by.one(
            x,
            |x| rearrange!(x, "b c (h i) (w j) -> b (h w) (i j c)", i = 16, j = 16),
            |x| {
                x.reshape([n, 3, 14, 16, 14, 16]).permute([0, 2, 4, 3, 5, 1]).reshape([n, 196, 768])
            },
        );
        let x = by.cat(vec![class.clone().expand([n, 1, 192]), embed.forward(patches)], 1);
        let heads = by.split(qkv.forward(x.clone()), 2, [192; 3]).map(|x| by.heads(x, 3));
        loss(x + out.forward(by.attend(heads)))
    };
    ([n, 3, 224, 224], Rc::new(block))
}

fn swin(n: usize, device: &Device) -> Block {
    let [qkv, out, shrink] = linears(device, [(96, 288), (96, 96), (384, 192)]);
    let block = move |by: &By, x: Tensor<4>| {
        let windows = by.one(
            by.roll(x.clone(), -3),
            |x| rearrange!(x, "b (h i) (w j) c -> (b h w) (i j) c", i = 7, j = 7),
            |x| x.reshape([n, 8, 7, 8, 7, 96]).swap_dims(2, 3).reshape([n * 64, 49, 96]),
        );
        let heads = by.split(qkv.forward(windows), 2, [96; 3]).map(|x| by.heads(x, 3));
        let image = by.one(
            out.forward(by.attend(heads)),
            |x| rearrange!(x, "(b h w) (i j) c -> b (h i) (w j) c", h = 8, w = 8, i = 7),
            |x| x.reshape([n, 8, 8, 7, 7, 96]).swap_dims(2, 3).reshape([n, 56, 56, 96]),
        );
        let merged = by.one(
            x + by.roll(image, 3),
            |x| rearrange!(x, "b (h i) (w j) c -> b h w (j i c)", i = 2, j = 2),
            |x| {
                x.reshape([n, 28, 2, 28, 2, 96])
                    .permute([0, 1, 3, 4, 2, 5])
                    .reshape([n, 28, 28, 384])
            },
        );
        loss(shrink.forward(merged))
    };
    ([n, 56, 56, 96], Rc::new(block))
}

fn densenet(n: usize, device: &Device) -> Block {
    let pair =
        |at: usize| [conv(device, [128 + 32 * at, 128], 1, 1), conv(device, [128, 32], 3, 1)];
    let layers: [_; 8] = std::array::from_fn(pair);
    let block = move |by: &By, x| {
        let mut features = vec![x];
        for [narrow, grow] in &layers {
            features.push(grow.forward(relu(narrow.forward(relu(by.cat(features.clone(), 1))))));
        }
        loss(by.cat(features, 1))
    };
    ([n, 128, 28, 28], Rc::new(block))
}

fn shufflenet(n: usize, device: &Device) -> Block {
    let units = [(); 3].map(|()| {
        [(1, 1), (3, 58), (1, 1)].map(|(side, groups)| conv(device, [58; 2], side, groups))
    });
    let block = move |by: &By, x| {
        loss(units.iter().fold(x, |x, [first, depthwise, last]| {
            let [kept, branch] = by.split(x, 1, [58; 2]);
            let branch = relu(last.forward(depthwise.forward(relu(first.forward(branch)))));
            by.one(
                by.cat(vec![kept, branch], 1),
                |x| rearrange!(x, "b (g c) h w -> b (c g) h w", g = 2),
                |x| x.reshape([2 * n, 2, 58, 28, 28]).swap_dims(1, 2).reshape([2 * n, 116, 28, 28]),
            )
        }))
    };
    ([2 * n, 116, 28, 28], Rc::new(block))
}

fn yolo_c2f(n: usize, device: &Device) -> Block {
    let [first, last] = [64, 128].map(|from| conv(device, [from, 64], 1, 1));
    let necks = [(); 2].map(|()| conv(device, [32; 2], 3, 1));
    let block = move |by: &By, x| {
        let mut parts = Vec::from(by.split(silu(first.forward(x)), 1, [32; 2]));
        for neck in &necks {
            let latest = parts[parts.len() - 1].clone();
            parts.push(latest.clone() + silu(neck.forward(latest)));
        }
        loss(last.forward(by.cat(parts, 1)))
    };
    ([n, 64, 80, 80], Rc::new(block))
}

fn lstm(n: usize, device: &Device) -> Block {
    let [from_input, from_hidden] = linears(device, [(64, 256); 2]);
    let block = move |by: &By, x: Tensor<4>| {
        let mut hidden = Tensor::<2>::zeros([8 * n, 64], &x.device());
        let mut cell = hidden.clone();
        let steps: Vec<Tensor<2>> = by.many(
            vec![from_input.forward(x.squeeze_dim::<3>(0))],
            |mut x| x.remove(0).unstacked(1),
            |mut x| x.remove(0).iter_dim(1).map(|step| step.squeeze_dim(1)).collect(),
        );
        let advance = |step: Tensor<2>| {
            let [enter, forget, leave, new] =
                by.split(step + from_hidden.forward(hidden.clone()), 1, [64; 4]);
            cell = sigmoid(forget) * cell.clone() + sigmoid(enter) * tanh(new);
            hidden = sigmoid(leave) * tanh(cell.clone());
            hidden.clone()
        };
        let states = steps.into_iter().map(advance).collect();
        loss::<3>(
            by.many(states, |all| vec![ops::stack(all, 1)], |all| vec![Tensor::stack(all, 1)])
                .remove(0),
        )
    };
    ([1, 8 * n, 256, 64], Rc::new(block))
}

fn dlrm(n: usize, device: &Device) -> Block {
    let (tables, [top]) = (linears(device, [(4, 16); 64]), linears(device, [(1024, 128)]));
    let block = move |by: &By, x: Tensor<4>| {
        let fields = by.split(x.reshape([512 * n, 256]), 1, [4; 64]);
        let features = fields.into_iter().zip(&tables).map(|(field, table)| table.forward(field));
        loss(top.forward(by.cat(features.collect(), 1)))
    };
    ([1, 1, 512 * n, 256], Rc::new(block))
}

pub fn run(bench: &mut Bench) {
    macro_rules! named {
        ($($block:ident)*) => {
            [$((stringify!($block), $block as fn(usize, &Device) -> Block)),*]
        };
    }
    // The ceiling is made of CPU tensors.
    let cpu = Device::flex();
    for (name, build) in named!(llama vit swin densenet shufflenet yolo_c2f lstm dlrm) {
        for (mode, device) in [("infer", cpu.clone()), ("train", cpu.clone().autodiff())] {
            for batch in [1, 4, 6] {
                bench.in_turns(
                    &format!("model/{name}_{mode}_{batch}"),
                    ["ours", "stock", "ceiling"],
                    || {
                        let (shape, block) = build(batch, &device);
                        let x = Tensor::<4>::random(shape, Distribution::Normal(0.0, 1.0), &device);
                        let step = move |by: &By| -> Tensor<1> {
                            by.rewind();
                            if mode == "infer" {
                                return block(by, x.clone());
                            }
                            let x = x.clone().require_grad();
                            x.grad(&block(by, x.clone()).backward()).unwrap().flatten(0, 3)
                        };
                        let (ours, stock) = (step(&By::Ours), step(&By::Stock));
                        let error: f32 =
                            ((ours - stock.clone()).abs().sum() / stock.abs().sum()).into_scalar();
                        assert!(error < 5e-3, "stock Burn differs by {error}");
                        [By::Ours, By::Stock, By::nobody()].map(|by| {
                            let step = step.clone();
                            contender(move || step(&by))
                        })
                    },
                );
            }
        }
    }
}
