//! A quantized input gives the values of its dequantized form.

use burn::module::Quantizer;
use burn::nn::{EmbeddingConfig, LinearConfig};
use burn::prelude::*;
use burn::tensor::quantization::{Calibration, QuantScheme, QuantStore, QuantValue, ScaleDtype};
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::*;

fn schemes(device: &Device) -> Vec<QuantScheme> {
    let plain = device.settings().quantization.scheme;
    let mut schemes = vec![plain];
    if backend_path(device) != BackendPath::Stock {
        let nibbles = plain.with_value(QuantValue::Q4S).with_store(QuantStore::PackedU32(0));
        let blocks = |sizes: &[u8]| plain.per_block(sizes, ScaleDtype::F32);
        let two_levels = plain.per_block([16], ScaleDtype::F16).per_tensor(ScaleDtype::F32);
        schemes.extend([nibbles, blocks(&[16]), blocks(&[4, 8]), two_levels]);
    }
    schemes
}

fn table(shape: [usize; 2], scheme: &QuantScheme, device: &Device) -> Tensor<2> {
    (r_on(shape, device).sin() * r_on(shape, device)).quantize_dynamic(scheme)
}

#[test]
fn every_kind_of_move() {
    let moves: [fn(Tensor<2>) -> Tensor<2>; 7] = [
        |x| ops::concat([x.clone(), x.dequantize()], 1),
        |x| x.sliced(s![1..;2, 3..]),
        |x| x.chunked::<2>(1)[1].clone(),
        |x| repeat!(x, "a b -> (2 b) a"),
        |x| reduce!(x, "(a 2) b -> a b", ReduceOp::Mean),
        |x| x.padded(&[(1, 2)], Padding::Constant(0.5)),
        |x| AppendBuffer::new(0).append(x),
    ];
    for device in [Device::default(), Device::default().autodiff()] {
        let x = table([8, 16], &schemes(&device)[0], &device);
        moves.iter().for_each(|moved| assert_same(moved(x.clone()), moved(x.clone().dequantize())));
    }
}

#[test]
fn a_take_on_any_axis_of_any_scheme() {
    let (rng, device) = (&mut Rng::with_seed(0), Device::default());
    for scheme in schemes(&device) {
        let x = table([48, 64], &scheme, &device);
        for (x, axis, count) in [
            (x.clone(), 0, 3),
            (x.clone(), 1, 2),
            (x.clone(), 0, 99),
            (x.clone(), 1, 0),
            (x.clone().transpose(), 0, 2),
            (x.transpose(), 1, 2),
        ] {
            let picks: Vec<i64> = (0..count).map(|_| rng.i64(-48..48)).collect();
            let picks = Tensor::<2, Int>::from_data(TensorData::new(picks, [1, count]), &device);
            println!("{scheme:?}, axis {axis}, {count} rows");
            assert_same::<3>(
                x.clone().taken(axis, picks.clone()),
                x.dequantize().taken(axis, picks),
            );
        }
    }
    let (x, beyond) =
        (table([8, 16], &schemes(&device)[0], &device), Tensor::from_data([8], &device));
    assert_error(ops::try_take::<2, 1, 2, _>(x, 0, beyond), &["index 8 is out of range"]);
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn a_take_does_not_dequantize_the_table() {
    const ELEMENTS: usize = 1 << 18;
    for device in [Device::flex(), Device::flex().autodiff()] {
        for scheme in schemes(&device) {
            let x = table([ELEMENTS / 64, 64], &scheme, &device);
            let picks = Tensor::<1, Int>::from_data([5, -1, 5], &device);
            let bytes = allocation_counter::measure(|| drop(x.taken::<1, 2>(0, picks))).bytes_max;
            // With two levels of scales, Flex makes us copy the table's bytes.
            let copies = scheme.block_size().is_some() && scheme.tensor_scale().is_some();
            let most = if copies { 4 * ELEMENTS } else { ELEMENTS / 2 };
            assert!(bytes < most as u64, "{scheme:?}: {bytes} bytes");
        }
    }
}

#[test]
fn a_graph_runs_after_quantize_weights() {
    let device = Device::default();
    let (embed, head) =
        (EmbeddingConfig::new(16, 8).init(&device), LinearConfig::new(8, 8).init(&device));
    let graph = Graph::chain([1, -1]).then(embed.clone()).then(head.clone()).build().unwrap();
    let quantizer = || Quantizer::new(Calibration::MinMax, schemes(&device)[0]);
    let ids = Tensor::<2, Int>::from_data([[3, 15, 3]], &device);
    let rows = embed
        .quantize_weights(&mut quantizer())
        .weight
        .val()
        .dequantize()
        .select(0, ids.clone().squeeze());
    let expected = values(head.quantize_weights(&mut quantizer()).forward(rows));
    let found = values(graph.quantize_weights(&mut quantizer()).forward::<Tensor<3>>(ids));
    approx::assert_relative_eq!(found[..], expected[..], epsilon = 1e-5);
}
