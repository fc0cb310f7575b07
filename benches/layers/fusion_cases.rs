//! Calls between the element-wise operations that surround them in a model, for a GPU with fusion.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{rc::Rc, sync::Arc};

use burn::prelude::*;
use burn::tensor::activation::{gelu, sigmoid, silu, tanh};
use burn::tensor::{DType, Distribution, FloatDType, ops::PadMode};
use burn_shape_layers::prelude::*;
use cubecl::logging::{LaunchObservation, LaunchObserver};

type Call = Rc<dyn Fn(Tensor<4>) -> Tensor<1>>;

pub struct FusionCase {
    pub name: &'static str,
    shape: [usize; 4],
    /// This crate's spelling, and stock Burn's.
    calls: [Call; 2],
}

fn case<const D: usize>(
    name: &'static str,
    shape: [usize; 4],
    ours: impl Fn(Tensor<4>) -> Tensor<D> + 'static,
    stock: impl Fn(Tensor<4>) -> Tensor<D> + 'static,
) -> FusionCase {
    fn between<const D: usize>(call: impl Fn(Tensor<4>) -> Tensor<D> + 'static) -> Call {
        Rc::new(move |x| tanh(call(x * 1.5 + 0.25)).flatten(0, D - 1))
    }
    FusionCase { name, shape, calls: [between(ours), between(stock)] }
}

impl FusionCase {
    /// This crate's step and stock Burn's, which give the same result. On an autodiff device the
    /// result is the gradient.
    pub fn steps(&self, device: &Device) -> [impl Fn() -> Tensor<1> + use<>; 2] {
        let input = Tensor::<4>::random(self.shape, Distribution::Normal(0.0, 1.0), device);
        let steps = self.calls.clone().map(|call| {
            let input = input.clone();
            move || {
                if !input.device().is_autodiff() {
                    return call(input.clone());
                }
                let leaf = input.clone().require_grad();
                leaf.grad(&call(leaf.clone()).sum().backward()).unwrap().flatten(0, 3)
            }
        });
        let [ours, stock] = steps.each_ref().map(|step| step().cast(DType::F32).into_data());
        ours.assert_approx_eq::<f32>(&stock, burn::tensor::Tolerance::rel_abs(1e-2, 1e-2));
        steps
    }
}

/// The kernels that any thread launches for this work. Its result lives until they have run.
pub fn launches<T>(work: impl FnOnce() -> T) -> usize {
    struct Counter(AtomicUsize);

    impl LaunchObserver for Counter {
        fn launched(&self, _: &'static str) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    let (counter, device) = (Arc::new(Counter(AtomicUsize::new(0))), Device::default());
    device.sync().expect("the device works");
    let _observation = LaunchObservation::new(counter.clone());
    let _result = work();
    device.sync().expect("the device works");
    counter.0.load(Relaxed)
}

fn pieces<const N: usize>(x: Tensor<4>) -> [Tensor<4>; N] {
    x.chunk(N, 3).try_into().unwrap()
}

/// `n` is the batch size.
pub fn formulas(n: usize, device: &Device) -> Vec<FusionCase> {
    let table =
        |shape: [usize; 4]| Tensor::<4>::random(shape, Distribution::Uniform(0.5, 1.0), device);
    let swiglu = GateLayerConfig::new(Gate::Silu).init();
    let bias_gelu = Elementwise::new(|[x, bias]| [(x + bias).gelu()]);
    let cell = Elementwise::new(|[i, f, o, g]| {
        let state = f.sigmoid() + i.sigmoid() * g.tanh();
        [o.sigmoid() * state.tanh(), state]
    });
    let [ours, stock] = std::array::repeat([(); 2].map(|()| table([1, 1, 128, 32])));
    let (turns, scales) = ([ours.clone(), stock.clone()], [ours.clone(), stock.clone()]);
    let ([our_turn, stock_turn], [our_scale, stock_scale]) = (turns, scales);
    vec![
        case(
            "gate",
            [1, n, 128, 1024],
            move |x| swiglu.forward(x),
            |x| {
                let [gate, value] = pieces(x);
                silu(gate) * value
            },
        ),
        case(
            "rotary",
            [n, 8, 128, 64],
            move |x| x.rotated(our_turn[0].clone(), our_turn[1].clone(), Pairs::Halves),
            move |x| {
                let ([a, b], [cos, sin]) = (pieces(x), stock_turn.clone());
                Tensor::cat(
                    vec![a.clone() * cos.clone() - b.clone() * sin.clone(), b * cos + a * sin],
                    3,
                )
            },
        ),
        case(
            "bias_gelu",
            [n, 8, 128, 32],
            move |x| bias_gelu.forward_concat([x, ours[0].clone()], 0),
            move |x| gelu(x + stock[0].clone()),
        ),
        case(
            "lstm_cell",
            [1, n, 128, 512],
            move |x| cell.forward_concat(x.chunked(3), 3),
            |x| {
                let [i, f, o, g] = pieces(x);
                let state = sigmoid(f) + sigmoid(i) * tanh(g);
                Tensor::cat(vec![sigmoid(o) * tanh(state.clone()), state], 3)
            },
        ),
        case(
            "normalize",
            [n, 8, 128, 32],
            move |x| x.normalized(our_scale[0].clone(), our_scale[1].clone()),
            move |x| (x - stock_scale[0].clone()) / stock_scale[1].clone(),
        ),
        case("cast", [n, 8, 128, 64], |x| x.converted(FloatDType::F16), |x| x.cast(DType::F16)),
    ]
}

/// `n` is the batch size.
pub fn shape_ops(n: usize, device: &Device) -> Vec<FusionCase> {
    let heads = [n, 8, 128, 64];
    let gates = |[i, f, o, g]: [Tensor<4>; 4]| sigmoid(o) * tanh(sigmoid(f) + sigmoid(i) * tanh(g));
    let swiglu = |[gate, value]: [Tensor<4>; 2]| silu(gate) * value;
    let picks: Vec<i32> = (0..256).map(|at| at * 7 % 128).collect();
    let [our_picks, stock_picks] =
        std::array::repeat(Tensor::<1, Int>::from_data(&picks[..], device));
    vec![
        case(
            "reshape",
            heads,
            move |x| x.reshaped([n, 1024, 64]),
            move |x| x.reshape([n, 1024, 64]),
        ),
        case::<5>("expand_dims", heads, |x| x.unsqueezed(&[2]), |x| x.unsqueeze_dim(2)),
        case("slice", heads, |x| x.sliced(s![.., .., 8..]), |x| x.slice(s![.., .., 8..])),
        case(
            "concat",
            heads,
            |x| ops::concat([x.clone(), -x], 1),
            |x| Tensor::cat(vec![x.clone(), -x], 1),
        ),
        case::<5>(
            "stack",
            heads,
            |x| ops::stack([x.clone(), -x], 4),
            |x| Tensor::stack(vec![x.clone(), -x], 4),
        ),
        case("permute", [n, 128, 8, 64], |x| x.permuted(&[0, 2, 1, 3]), |x| x.swap_dims(1, 2)),
        case(
            "heads",
            [1, n, 128, 512],
            |x| rearrange!(x, "1 b t (h d) -> b h t d", h = 8),
            move |x| x.reshape([n, 128, 8, 64]).swap_dims(1, 2),
        ),
        case(
            "merge_heads",
            heads,
            |x| rearrange!(x, "b h t d -> b t (h d)"),
            move |x| x.swap_dims(1, 2).reshape([n, 128, 512]),
        ),
        case(
            "swiglu",
            [1, n, 128, 1024],
            move |x| swiglu(x.chunked(3)),
            move |x| swiglu(pieces(x)),
        ),
        case(
            "rope",
            heads,
            |x| {
                let [low, high] = x.clone().chunked(3);
                x + ops::concat([-high, low], 3)
            },
            |x| {
                let [low, high] = pieces(x.clone());
                x + Tensor::cat(vec![-high, low], 3)
            },
        ),
        case(
            "lstm_gates",
            [1, n, 128, 512],
            move |x| gates(x.chunked(3)),
            move |x| gates(pieces(x)),
        ),
        case(
            "share_heads",
            [n, 2, 128, 64],
            |x| repeat!(x, "b h t d -> b (h 4) t d"),
            move |x| x.unsqueeze_dim::<5>(2).expand([n, 2, 4, 128, 64]).reshape(heads),
        ),
        case(
            "shuffle",
            [n, 64, 32, 32],
            |x| rearrange!(x, "b (g c) h w -> b (c g) h w", g = 2),
            move |x| x.reshape([n, 2, 32, 32, 32]).swap_dims(1, 2).reshape([n, 64, 32, 32]),
        ),
        case(
            "patchify",
            [n, 3, 128, 128],
            |x| rearrange!(x, "b c (h i) (w j) -> b (h w) (i j c)", i = 16, j = 16),
            move |x| {
                x.reshape([n, 3, 8, 16, 8, 16]).permute([0, 2, 4, 3, 5, 1]).reshape([n, 64, 768])
            },
        ),
        case("flip", heads, |x| x.flipped(&[3]), |x| x.flip([3])),
        case::<4>(
            "take",
            heads,
            move |x| x.taken(2, our_picks.clone()),
            move |x| x.select(2, stock_picks.clone()),
        ),
        case(
            "mean",
            heads,
            |x| reduce!(x, "b c h w -> b c h 1", ReduceOp::Mean),
            |x| x.mean_dim(3),
        ),
        case(
            "global_mean",
            [n, 2, 256, 256],
            |x| reduce!(x, "b c h w -> b c", ReduceOp::Mean),
            move |x| x.reshape([n, 2, 65536]).mean_dim(2).reshape([n, 2]),
        ),
        case(
            "pad",
            [n, 64, 32, 32],
            |x| x.padded(&[(1, 1); 2], Padding::Constant(0.0)),
            |x| x.pad([(1, 1); 2], PadMode::Constant(0.0)),
        ),
        case(
            "roll",
            [n, 32, 32, 64],
            |x| x.rolled(&[-3, -3], &[1, 2]),
            |x| x.roll(&[-3, -3], &[1, 2]),
        ),
    ]
}
