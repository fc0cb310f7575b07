//! The model of `docs/guide.md`: checks and times a training step after each of the guide's changes.

use std::time::{Duration, Instant};

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::{log_softmax, silu, softmax};
use burn::tensor::{DType, Distribution};
use burn_shape_layers::prelude::*;

const STEPS: [&str; 5] = ["stock Burn", "1. patches", "2. heads", "3. gate", "4. pool and loss"];
const BATCH: usize = 32;

#[derive(Module, Debug)]
struct Model {
    embed: Linear,
    qkv: Linear,
    up: Linear,
    down: Linear,
    head: Linear,
}

impl Model {
    fn new(device: &Device) -> Self {
        let sizes = [(192, 64), (64, 192), (64, 512), (256, 64), (64, 10)];
        let [embed, qkv, up, down, head] =
            sizes.map(|(from, to)| LinearConfig::new(from, to).init(device));
        Self { embed, qkv, up, down, head }
    }

    /// The loss, with the first `changes` of the guide made.
    fn loss(&self, pixels: Tensor<4, Int>, labels: Tensor<2, Int>, changes: usize) -> Tensor<1> {
        let [mean, std] =
            [128, 64].map(|value| Tensor::<4>::full([1, 1, 1, 3], value, &pixels.device()));
        let patches = match changes {
            1.. => rearrange!(
                pixels.normalized(mean, std),
                "b (h i) (w j) c -> b (h w) (i j c)",
                i = 8,
                j = 8
            ),
            _ => ((pixels.float() - mean) / std)
                .reshape([BATCH, 8, 8, 8, 24])
                .swap_dims(2, 3)
                .reshape([BATCH, 64, 192]),
        };
        let x = self.embed.forward(patches);

        let qkv = self.qkv.forward(x.clone());
        let [q, k, v] = match changes {
            2.. => qkv.chunked(-1).map(|part| rearrange!(part, "b t (h d) -> b h t d", h = 4)),
            _ => [0, 64, 128].map(|at| {
                qkv.clone().narrow(2, at, 64).reshape([BATCH, 64, 4, 16]).swap_dims(1, 2)
            }),
        };
        let mixed = softmax(q.matmul(k.swap_dims(2, 3)) * 0.25, 3).matmul(v);
        let x = match changes {
            2.. => x + rearrange!(mixed, "b h t d -> b t (h d)"),
            _ => x + mixed.swap_dims(1, 2).reshape([BATCH, 64, 64]),
        };

        let both = self.up.forward(x.clone());
        let hidden = match changes {
            3.. => GateLayerConfig::new(Gate::Silu).init().forward(both),
            _ => silu(both.clone().narrow(2, 0, 256)) * both.narrow(2, 256, 256),
        };
        let x = x + self.down.forward(hidden);

        let scores = |pooled: Tensor<2>| log_softmax(self.head.forward(pooled), 1);
        match changes {
            4.. => {
                -scores(reduce!(x, "b t d -> b d", ReduceOp::Mean)).taken_along(1, labels).mean()
            }
            _ => -scores(x.mean_dim(1).squeeze_dim(1)).gather(1, labels).mean(),
        }
    }
}

fn main() {
    let device = Device::flex().autodiff();
    let random = |end: f64| Distribution::Uniform(0.0, end);
    let pixels =
        Tensor::<4, Int>::random([BATCH, 64, 64, 3], random(256.0), &device).cast(DType::U8);
    let (labels, model) =
        (Tensor::<2, Int>::random([BATCH, 1], random(10.0), &device), Model::new(&device));
    let gradient = |changes: usize| {
        let grads = model.loss(pixels.clone(), labels.clone(), changes).backward();
        model.embed.weight.grad(&grads).expect("the first layer is trained")
    };
    let mut times = STEPS.map(|_| Vec::<Duration>::new());
    for changes in (0..STEPS.len()).cycle().take(41 * STEPS.len()) {
        let start = Instant::now();
        gradient(changes);
        times[changes].push(start.elapsed());
    }
    let medians = times.map(|mut own| own.select_nth_unstable(20).1.as_secs_f64());
    for (changes, (name, median)) in STEPS.iter().zip(medians).enumerate() {
        assert!(
            gradient(changes).all_close(gradient(0), Some(1e-3), Some(1e-6)),
            "{name} changes the gradient"
        );
        println!("{name:18}{:6.1} ms {:5.2}×", 1e3 * median, medians[0] / median);
    }
}
