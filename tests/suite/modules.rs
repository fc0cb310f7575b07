//! `forward_fused` against each module's own `forward`, in values and in every gradient.

use burn::module::{Lora, ModuleMapper, ModuleVisitor, Param, ParamGroup, Quantizer};
use burn::nn::activation::*;
use burn::nn::attention::{MhaInput, MultiHeadAttentionConfig};
use burn::nn::transformer::*;
use burn::nn::{DropoutConfig, LayerNormConfig, LinearConfig, LinearLayout, RmsNormConfig};
use burn::prelude::*;
use burn::tensor::quantization::{Calibration, QuantScheme, QuantValue};
use burn::tensor::{DType, Gradients};
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::*;

fn taped() -> Device {
    Device::default().autodiff()
}

fn noise<const D: usize>(shape: [usize; D], seed: u64, device: &Device) -> Tensor<D> {
    let rng = &mut Rng::with_seed(seed);
    let numbers: Vec<f32> = (0..shape.iter().product()).map(|_: usize| rng.f32() - 0.5).collect();
    Tensor::from_data(TensorData::new(numbers, shape), device)
}

/// Gives every parameter seeded numbers, so that no gain is 1 and no bias 0.
struct Scramble(u64);

impl ModuleMapper for Scramble {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        self.0 += 1;
        param.map(|old| {
            noise(old.dims(), self.0, &old.device()).set_require_grad(old.is_require_grad())
        })
    }
}

fn scrambled<M: Module>(module: M) -> M {
    module.map(&mut Scramble(0))
}

struct Collector(Gradients, Vec<Option<Vec<f64>>>);

impl ModuleVisitor for Collector {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let weight = param.base();
        let grad = weight.is_require_grad().then(|| weight.grad(&self.0)).flatten();
        grad.iter().for_each(|grad| assert_eq!(grad.dtype(), DType::F32));
        self.1.push(grad.map(values));
    }
}

/// The output, the input's gradient, and each parameter's.
fn results<M: Module, const D: usize>(
    module: &M,
    input: Tensor<D>,
    call: impl Fn(Tensor<D>) -> Tensor<D>,
) -> Vec<Option<Vec<f64>>> {
    if !input.device().is_autodiff() {
        return vec![Some(values(call(input)))];
    }
    let leaf = input.detach().require_grad();
    let output = call(leaf.clone());
    assert_eq!(output.dtype(), leaf.dtype());
    let grads = (output.clone().cast(DType::F32) * noise(output.dims(), 99, &output.device()))
        .sum()
        .backward();
    let first = vec![Some(values(output)), leaf.grad(&grads).map(values)];
    let mut collector = Collector(grads, first);
    module.visit(&mut collector);
    collector.1
}

/// `ours` gets the input in f32, and then in f16 or bf16, in which it takes this crate's path on every
/// device. `stock` always gets f32.
#[track_caller]
fn compare<M: Module, const D: usize>(
    module: &M,
    input: Tensor<D>,
    ours: impl Fn(Tensor<D>) -> Tensor<D>,
    stock: impl Fn(Tensor<D>) -> Tensor<D>,
) {
    let expected = results(module, input.clone(), stock);
    let is_cpu = backend_path(&Device::default()) == BackendPath::Cpu;
    // Off the CPU, Burn's GELU has the gradient of its approximation.
    for (dtype, tolerance) in
        [(DType::F32, if is_cpu { 1e-4 } else { 3e-3 }), (DType::F16, 2e-2), (DType::BF16, 2e-1)]
    {
        if available(dtype) != dtype || (dtype == DType::BF16 && !is_cpu) {
            continue;
        }
        let found = results(module, input.clone().cast(dtype), &ours);
        assert_eq!(found.len(), expected.len());
        for (at, (found, expected)) in found.iter().zip(&expected).enumerate() {
            assert_eq!(
                found.as_ref().map(Vec::len),
                expected.as_ref().map(Vec::len),
                "result {at}"
            );
            let size =
                expected.iter().flatten().fold(0.1, |most: f64, number| most.max(number.abs()));
            for (found, expected) in found.iter().flatten().zip(expected.iter().flatten()) {
                assert!(
                    (found - expected).abs() <= tolerance * size,
                    "result {at} in {dtype:?}: {found}, not {expected}"
                );
            }
        }
    }
}

macro_rules! compare_forward {
    ($module:expr, $shape:expr) => {{
        let module = $module;
        compare(
            &module,
            noise($shape, 0, &taped()),
            |x| module.forward_fused(x),
            |x| module.forward(x),
        );
    }};
}

#[test]
fn modules_of_one_tensor_match_their_forward() {
    let linear = |bias| scrambled(LinearConfig::new(8, 5).with_bias(bias).init(&taped()));
    compare_forward!(linear(true), [2, 3, 8]);
    compare_forward!(linear(false), [8]);
    compare_forward!(
        LinearConfig::new(8, 5).with_layout(LinearLayout::Col).init(&taped()),
        [2, 1, 3, 8]
    );
    for bias in [true, false] {
        compare_forward!(
            scrambled(LayerNormConfig::new(8).with_epsilon(0.3).with_bias(bias).init(&taped())),
            [2, 3, 8]
        );
    }
    compare_forward!(scrambled(RmsNormConfig::new(8).with_epsilon(0.3).init(&taped())), [3, 8]);
    compare_forward!(Gelu::new(), [3, 8]);
    compare_forward!(Gelu::new_approximate(), [3, 8]);
    compare_forward!(DropoutConfig::new(0.5).init().freeze(), [3, 8]);
}

#[test]
fn every_activation_matches() {
    use ActivationConfig as A;
    let activations = [
        A::Gelu,
        A::SwiGlu(SwiGluConfig::new(12, 12).with_bias(true)),
        A::PRelu(PReluConfig::new().with_num_parameters(3)),
        A::Identity,
        A::GeluApproximate,
        A::Relu,
        A::Sigmoid,
        A::Tanh,
        A::Selu,
        A::HardSwish,
        A::Softsign,
        A::PRelu(PReluConfig::new()),
        LeakyReluConfig::new().into(),
        HardSigmoidConfig::new().into(),
        SoftplusConfig::new().into(),
        EluConfig::new().into(),
        CeluConfig::new().into(),
        ThresholdedReluConfig::new().with_alpha(0.0).into(),
        HardShrinkConfig::new().with_lambda(0.0).into(),
        SoftShrinkConfig::new().with_lambda(0.0).into(),
        ShrinkConfig::new().with_lambda(0.0).with_bias(0.0).into(),
    ];
    // A GPU compiles kernels for each.
    for activation in activations.into_iter().take(random::cases() as usize / 3) {
        let config =
            PositionWiseFeedForwardConfig::new(8, 12).with_dropout(0.0).with_activation(activation);
        compare_forward!(scrambled(config.init(&taped())), [2, 3, 8]);
    }
}

/// The second row is all padding, and the third has some in its middle.
fn padding(length: usize, device: &Device) -> Tensor<2, Bool> {
    let is_padding = |at: usize| at / length == 1 || (at / length == 2 && at % 2 == 1);
    Tensor::from_data(
        TensorData::new((0..3 * length).map(is_padding).collect(), [3, length]),
        device,
    )
}

fn causal([queries, keys]: [usize; 2], device: &Device) -> Tensor<3, Bool> {
    let is_hidden = |at: usize| at % keys > at / keys % queries + 1;
    Tensor::from_data(
        TensorData::new((0..3 * queries * keys).map(is_hidden).collect(), [3, queries, keys]),
        device,
    )
}

#[test]
fn attention_matches_in_its_context_and_its_weights() {
    for settings in (0..16).rev().take(random::cases() as usize / 5) {
        let [has_padding, has_causal, is_quiet, has_bias] =
            [1, 2, 4, 8].map(|bit| settings & bit != 0);
        let config =
            MultiHeadAttentionConfig::new(8, 2).with_dropout(0.0).with_quiet_softmax(is_quiet);
        let config = config
            .with_min_float(if has_bias { -1e4 } else { -2.0 })
            .with_key_bias(has_bias)
            .with_output_bias(has_bias);
        let module =
            scrambled(config.with_query_bias(has_bias).with_value_bias(has_bias).init(&taped()));
        let (mask_pad, mask_attn) = (
            has_padding.then(|| padding(4, &taped())),
            has_causal.then(|| causal([2, 4], &taped())),
        );
        let parts = |x: Tensor<3>| {
            [x.clone().narrow(1, 0, 2), x.clone().narrow(1, 2, 4), x.narrow(1, 1, 4)]
        };
        let both = |output: burn::nn::attention::MhaOutput| {
            Tensor::cat(vec![output.context, output.weights.flatten(2, 3)], 1)
        };
        let ours = |x| {
            let [query, key, value] = parts(x);
            both(module.forward_fused(query, key, value, mask_pad.clone(), mask_attn.clone()))
        };
        let stock = |x| {
            let [query, key, value] = parts(x);
            let input = mask_pad
                .clone()
                .into_iter()
                .fold(MhaInput::new(query, key, value), MhaInput::mask_pad);
            both(module.forward(mask_attn.clone().into_iter().fold(input, MhaInput::mask_attn)))
        };
        compare(&module, noise([3, 6, 8], 0, &taped()), ours, stock);
    }
}

fn config() -> TransformerEncoderConfig {
    TransformerEncoderConfig::new(8, 12, 2, 2).with_dropout(0.0).with_layer_norm_eps(0.01)
}

/// Compares `forward_fused` with both masks, and `forward_unpadded`.
fn compare_encoder(encoder: &TransformerEncoder, device: &Device) {
    let (x, mask_pad, mask_attn) =
        (noise([3, 4, 8], 0, device), padding(4, device), causal([4, 4], device));
    let input = |x| TransformerEncoderInput::new(x).mask_pad(mask_pad.clone());
    let fused = |x| encoder.forward_fused(x, Some(mask_pad.clone()), Some(mask_attn.clone()));
    compare(encoder, x.clone(), fused, |x| encoder.forward(input(x).mask_attn(mask_attn.clone())));
    let zeroed = |x| encoder.forward(input(x)).mask_fill(mask_pad.clone().unsqueeze_dim(2), 0.0);
    compare(encoder, x, |x| encoder.forward_unpadded(x, mask_pad.clone()), zeroed);
}

#[test]
fn the_encoder_matches_with_each_setting() {
    let checkpointing = taped().gradient_checkpointing();
    compare_encoder(&scrambled(config().init(&taped())), &taped());
    compare_encoder(
        &scrambled(config().with_norm_first(true).with_quiet_softmax(true).init(&checkpointing)),
        &checkpointing,
    );
    // With so high a score for the padding, real tokens attend to it.
    let mut leaky = scrambled(config().init(&taped()));
    leaky.layers[1].mha.min_float = -1.0;
    (
        leaky.layers[0].norm_first,
        leaky.layers[0].norm_1.beta,
        leaky.layers[0].pwff.linear_outer.bias,
    ) = (true, None, None);
    compare_encoder(&leaky, &taped());
}

#[test]
fn frozen_parts_lora_and_quantized_weights_match() {
    let encoder = || scrambled(config().init(&taped()));
    compare_encoder(
        &encoder().freeze_group(ParamGroup::from_path("layers.0.mha.key.weight")),
        &taped(),
    );
    compare_encoder(&scrambled(config().with_dropout(0.5).init(&taped())).freeze(), &taped());
    compare_encoder(&scrambled(encoder().apply_lora(Lora::new(2, 1.0))), &taped());

    let mut quantizer =
        Quantizer::new(Calibration::MinMax, QuantScheme::default().with_value(QuantValue::Q8S));
    let cpu = Device::flex();
    compare_encoder(&scrambled(config().init(&cpu)).quantize_weights(&mut quantizer), &cpu);
}

#[test]
fn each_dropout_drops_in_training_only() {
    type Dropout = fn(&mut TransformerEncoderLayer) -> &mut burn::nn::Dropout;
    let dropouts: [Dropout; 3] = [
        |layer| &mut layer.dropout,
        |layer| &mut layer.mha.dropout,
        |layer| &mut layer.pwff.dropout,
    ];
    let x = noise([3, 4, 8], 0, &taped());
    for dropout in dropouts {
        let mut encoder = scrambled(config().init(&taped()));
        dropout(&mut encoder.layers[1]).prob = 0.5;
        let [first, second] =
            [(); 2].map(|()| values(encoder.forward_unpadded(x.clone(), padding(4, &taped()))));
        assert_ne!(first, second);
        let (encoder, x) = (encoder.valid(), x.clone().without_autodiff());
        let [first, second] =
            [(); 2].map(|()| values(encoder.forward_fused(x.clone(), None, None)));
        assert_eq!(first, second);
    }
    let dropped =
        values(DropoutConfig::new(0.75).init().forward_fused(Tensor::<1>::ones([4096], &taped())));
    let kept = dropped.iter().filter(|&&number| number == 4.0).count();
    assert!((850..1200).contains(&kept) && dropped.iter().sum::<f64>() == 4.0 * kept as f64);
}

#[test]
fn a_batch_without_tokens_gives_gradients_of_zeros() {
    let encoder = config().init(&taped());
    for (shape @ [batch, length, _], is_unpadded) in
        [([0, 4, 8], false), ([0, 4, 8], true), ([2, 0, 8], false), ([2, 4, 8], true)]
    {
        let (x, mask_pad) = (
            Tensor::<3>::ones(shape, &taped()),
            Tensor::<2, Bool>::full([batch, length], true, &taped()),
        );
        let output = if is_unpadded {
            encoder.forward_unpadded(x, mask_pad)
        } else {
            encoder.forward_fused(x, Some(mask_pad), None)
        };
        assert_values(output.clone(), shape, &vec![0; batch * length * 8]);
        let mut collector =
            Collector(floats::weighed(output.clone(), output.detach()).backward(), vec![]);
        encoder.visit(&mut collector);
        assert!(collector.1.iter().all(|grad| {
            grad.as_ref().is_some_and(|grad| grad.iter().all(|&number| number == 0.0))
        }));
    }
}

#[test]
fn attention_without_keys_gives_the_output_bias() {
    let module = scrambled(MultiHeadAttentionConfig::new(8, 2).init(&taped()));
    let (query, none) = (noise([1, 2, 8], 0, &taped()), Tensor::<3>::ones([1, 0, 8], &taped()));
    let context = module.forward_fused(query, none.clone(), none, None, None).context;
    assert_eq!(values(context), values(module.output.bias.unwrap().val()).repeat(2));
}

#[test]
fn an_input_that_does_not_fit_is_named() {
    let device = Device::default();
    assert_error(
        LinearConfig::new(8, 5).init(&device).try_forward_fused(r([2, 7])),
        &["Linear", "length 7", "must have length 8"],
    );
    assert_error(
        LayerNormConfig::new(8).init(&device).try_forward_fused(r([2, 1])),
        &["LayerNorm", "length 1"],
    );
    let attention = MultiHeadAttentionConfig::new(8, 2).init(&device);
    assert_error(
        attention.try_forward_fused(r([1, 2, 8]), r([1, 3, 8]), r([1, 4, 8]), None, None),
        &["length 3 in the value"],
    );
    let encoder = config().init(&device);
    assert_error(
        encoder.try_forward_fused(r([3, 4, 6]), None, None),
        &["TransformerEncoder", "must have length 8"],
    );
    assert_error(
        encoder.try_forward_unpadded(r([3, 5, 8]), padding(4, &device)),
        &["length 5 in `mask_pad`"],
    );
    assert_error(
        encoder.try_forward_fused(r([1, 4, 8]), None, Some(causal([4, 4], &device))),
        &["length 1 in `mask_attn`"],
    );
}
