//! Blocks of real models. Every contender uses Burn's matrix products, convolutions, softmax and
//! loss.

use std::rc::Rc;
use std::sync::LazyLock;

use burn::module::Param;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::activation::{relu, sigmoid, silu, softmax, tanh};
use burn::tensor::{DType, Distribution};
use burn_shape_layers::prelude::*;

/// Which calls a block makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    /// This crate's shape operations and fused arithmetic.
    Ours,
    /// This crate's shape operations, and Burn's arithmetic.
    #[allow(dead_code, reason = "the example that shares this file has no use for it")]
    ShapeOpsOnly,
    Stock,
}

/// The outputs of a formula of the named tensors, or else of the stock spelling.
macro_rules! computed {
    ($by:expr, |$($x:ident),+| [$($ours:expr),+], $stock:expr) => {{
        static FORMULA: LazyLock<Elementwise<{ [$(stringify!($x)),+].len() }, { [$(stringify!($ours)),+].len() }>> =
            LazyLock::new(|| Elementwise::new(|[$($x),+]| [$($ours),+]));
        if *$by == By::Ours { FORMULA.forward([$($x),+]) } else { $stock }
    }};
}

impl By {
    fn one<I, O>(&self, input: I, ours: impl FnOnce(I) -> O, stock: impl FnOnce(I) -> O) -> O {
        if *self == Self::Stock { stock(input) } else { ours(input) }
    }

    fn add<const D: usize>(&self, x: Tensor<D>, y: Tensor<D>) -> Tensor<D> {
        let [sum] = computed!(self, |x, y| [x + y], [x + y]);
        sum
    }

    fn relu(&self, x: Tensor<4>) -> Tensor<4> {
        let [result] = computed!(self, |x| [x.relu()], [relu(x)]);
        result
    }

    fn cat<const D: usize>(&self, inputs: Vec<Tensor<D>>, axis: usize) -> Tensor<D> {
        self.one(inputs, |all| ops::concat(all, axis as isize), |all| Tensor::cat(all, axis))
    }

    fn split<const D: usize, const N: usize>(
        &self,
        x: Tensor<D>,
        axis: usize,
        sizes: [usize; N],
    ) -> [Tensor<D>; N] {
        self.one(
            x,
            |x| x.split_into(axis as isize, sizes),
            |x| x.split_with_sizes(sizes.into(), axis).try_into().unwrap(),
        )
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
        let scores = q.matmul(k.swap_dims(2, 3));
        let [scores] = computed!(self, |scores| [scores * 0.125], [scores * 0.125]);
        let mixed = softmax(scores, 3).matmul(v);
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

/// The input's shape, and the function from the input to a loss.
pub type Block = ([usize; 4], Rc<dyn Fn(&By, Tensor<4>) -> Tensor<1>>);

/// Where a block's weights are made, and in which dtype.
pub struct Place(pub Device, pub DType);

impl Place {
    pub fn random<const D: usize>(&self, shape: [usize; D]) -> Tensor<D> {
        Tensor::<D>::random(shape, Distribution::Normal(0.0, 1.0), &self.0).cast(self.1)
    }

    fn param<const D: usize>(&self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        Param::from_tensor(param.val().cast(self.1).detach())
    }
}

fn linears<const N: usize>(place: &Place, sizes: [(usize, usize); N]) -> [Linear; N] {
    sizes.map(|(from, to)| {
        let Linear { weight, bias } = LinearConfig::new(from, to).init(&place.0);
        Linear { weight: place.param(weight), bias: bias.map(|bias| place.param(bias)) }
    })
}

fn conv(place: &Place, channels: [usize; 2], side: usize, groups: usize) -> Conv2d {
    let config = Conv2dConfig::new(channels, [side; 2]).with_groups(groups);
    let conv = config.with_padding(PaddingConfig2d::Same).init(&place.0);
    Conv2d {
        weight: place.param(conv.weight),
        bias: conv.bias.map(|bias| place.param(bias)),
        ..conv
    }
}

fn loss<const D: usize>(output: Tensor<D>) -> Tensor<1> {
    (output.clone() * output).mean()
}

fn llama(n: usize, place: &Place) -> Block {
    let [qkv, out, up, down] = linears(place, [(576, 960), (576, 576), (576, 3072), (1536, 576)]);
    let (angles, swiglu) = (place.random([1, 1, 128, 32]), GateLayerConfig::new(Gate::Silu).init());
    let pairs = [angles.clone().cos(), angles.sin()];
    let [cos, sin] = pairs.clone().map(|table| table.repeat_dim(3, 2));
    let block = move |by: &By, x: Tensor<4>| {
        let rotate = |x: Tensor<4>| {
            if *by == By::Ours {
                return x.rotated(pairs[0].clone(), pairs[1].clone(), Pairs::Halves);
            }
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
        let x = by.add(x, out.forward(by.attend(heads)));
        let hidden = match up.forward(x.clone()) {
            both if *by == By::Ours => swiglu.forward(both),
            both => {
                let [gate, value] = by.split(both, 2, [1536; 2]);
                silu(gate) * value
            }
        };
        loss(by.add(x, down.forward(hidden)))
    };
    ([1, n, 128, 576], Rc::new(block))
}

fn vit(n: usize, place: &Place) -> Block {
    let [embed, qkv, out] = linears(place, [(768, 192), (192, 576), (192, 192)]);
    let class = place.random([1, 1, 192]);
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
        loss(by.add(x, out.forward(by.attend(heads))))
    };
    ([n, 3, 224, 224], Rc::new(block))
}

fn swin(n: usize, place: &Place) -> Block {
    let [qkv, out, shrink] = linears(place, [(96, 288), (96, 96), (384, 192)]);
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
            by.add(x, by.roll(image, 3)),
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

fn densenet(n: usize, place: &Place) -> Block {
    let pair = |at: usize| [conv(place, [128 + 32 * at, 128], 1, 1), conv(place, [128, 32], 3, 1)];
    let layers: [_; 8] = std::array::from_fn(pair);
    let block = move |by: &By, x| {
        let mut features = vec![x];
        for [narrow, grow] in &layers {
            features
                .push(grow.forward(by.relu(narrow.forward(by.relu(by.cat(features.clone(), 1))))));
        }
        loss(by.cat(features, 1))
    };
    ([n, 128, 28, 28], Rc::new(block))
}

fn shufflenet(n: usize, place: &Place) -> Block {
    let units = [(); 3].map(|()| {
        [(1, 1), (3, 58), (1, 1)].map(|(side, groups)| conv(place, [58; 2], side, groups))
    });
    let block = move |by: &By, x| {
        loss(units.iter().fold(x, |x, [first, depthwise, last]| {
            let [kept, branch] = by.split(x, 1, [58; 2]);
            let branch = by.relu(last.forward(depthwise.forward(by.relu(first.forward(branch)))));
            by.one(
                by.cat(vec![kept, branch], 1),
                |x| rearrange!(x, "b (g c) h w -> b (c g) h w", g = 2),
                |x| x.reshape([2 * n, 2, 58, 28, 28]).swap_dims(1, 2).reshape([2 * n, 116, 28, 28]),
            )
        }))
    };
    ([2 * n, 116, 28, 28], Rc::new(block))
}

fn yolo_c2f(n: usize, place: &Place) -> Block {
    let [first, last] = [64, 128].map(|from| conv(place, [from, 64], 1, 1));
    let necks = [(); 2].map(|()| conv(place, [32; 2], 3, 1));
    let block = move |by: &By, x| {
        let x = first.forward(x);
        let [x] = computed!(by, |x| [x.silu()], [silu(x)]);
        let mut parts = Vec::from(by.split(x, 1, [32; 2]));
        for neck in &necks {
            let latest = parts[parts.len() - 1].clone();
            let next = neck.forward(latest.clone());
            parts.extend(computed!(
                by,
                |latest, next| [latest + next.silu()],
                [latest + silu(next)]
            ));
        }
        loss(last.forward(by.cat(parts, 1)))
    };
    ([n, 64, 80, 80], Rc::new(block))
}

fn lstm(n: usize, place: &Place) -> Block {
    let [from_input, from_hidden] = linears(place, [(64, 256); 2]);
    let formula = Elementwise::new(|[enter, forget, leave, new, old]| {
        let cell = forget.sigmoid() * old + enter.sigmoid() * new.tanh();
        [leave.sigmoid() * cell.tanh(), cell]
    });
    let block = move |by: &By, x: Tensor<4>| {
        let mut hidden = Tensor::<2>::zeros([8 * n, 64], (&x.device(), x.dtype()));
        let mut cell = hidden.clone();
        let steps: Vec<Tensor<2>> = by.one(
            from_input.forward(x.squeeze_dim::<3>(0)),
            |x| x.unstacked(1),
            |x| x.iter_dim(1).map(|step| step.squeeze_dim(1)).collect(),
        );
        let advance = |step: Tensor<2>| {
            let gates = by.add(step, from_hidden.forward(hidden.clone()));
            let ([enter, forget, leave, new], old) = (by.split(gates, 1, [64; 4]), cell.clone());
            let by_hand = |[enter, forget, leave, new, old]: [Tensor<2>; 5]| {
                let cell = sigmoid(forget) * old + sigmoid(enter) * tanh(new);
                [sigmoid(leave) * tanh(cell.clone()), cell]
            };
            let inputs = [enter, forget, leave, new, old];
            [hidden, cell] =
                if *by == By::Ours { formula.forward(inputs) } else { by_hand(inputs) };
            hidden.clone()
        };
        let states: Vec<_> = steps.into_iter().map(advance).collect();
        loss::<3>(by.one(states, |all| ops::stack(all, 1), |all| Tensor::stack(all, 1)))
    };
    ([1, 8 * n, 256, 64], Rc::new(block))
}

fn dlrm(n: usize, place: &Place) -> Block {
    let (tables, [top]) = (linears(place, [(4, 16); 64]), linears(place, [(1024, 128)]));
    let block = move |by: &By, x: Tensor<4>| {
        let fields = by.split(x.reshape([512 * n, 256]), 1, [4; 64]);
        let features = fields.into_iter().zip(&tables).map(|(field, table)| table.forward(field));
        loss(top.forward(by.cat(features.collect(), 1)))
    };
    ([1, 1, 512 * n, 256], Rc::new(block))
}

/// Makes a block for a batch size.
pub type Builder = fn(usize, &Place) -> Block;

pub const BLOCKS: [(&str, Builder); 8] = [
    ("llama", llama),
    ("vit", vit),
    ("swin", swin),
    ("densenet", densenet),
    ("shufflenet", shufflenet),
    ("yolo_c2f", yolo_c2f),
    ("lstm", lstm),
    ("dlrm", dlrm),
];
