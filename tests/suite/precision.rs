//! Concat that converts as it copies.

use burn::prelude::*;
use burn::tensor::{DType, FloatDType};
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::tensors::{any_bits, strided};
use crate::support::*;

fn floats() -> Vec<FloatDType> {
    let all = [FloatDType::F32, FloatDType::F16, FloatDType::BF16, FloatDType::F64];
    all.into_iter().filter(|&dtype| Device::default().supports_dtype(dtype)).collect()
}

/// As f64 and as f32, values next to the halfway points of f16 and bf16.
fn near_ties(rng: &mut Rng) -> u64 {
    let single = (0x3f80_0000 | rng.u32(..1 << 11) << 12) + rng.u32(..3) - 1;
    if rng.bool() {
        single.into()
    } else {
        f64::from(f32::from_bits(single)).to_bits() + rng.u64(..3) - 1
    }
}

#[test]
fn rounds_as_cast_does() {
    let rng = &mut Rng::with_seed(0);
    let exact = |tensor| {
        values::<2, Float>(tensor)
            .into_iter()
            .map(|value| (!value.is_nan()).then_some(value.to_bits()))
            .collect::<Vec<_>>()
    };
    for to in floats() {
        for bits in [any_bits, near_ties].repeat(3) {
            let inputs: Vec<Tensor<2>> = floats()
                .into_iter()
                .map(|from| strided(rng, &[5, 300], from.into(), bits).0)
                .collect();
            let joined =
                ConcatLayerConfig::new(1).with_dtype(Some(to)).init().forward(inputs.clone());
            assert_eq!(joined.dtype(), to.into());
            let stock = Tensor::cat(inputs.into_iter().map(|input| input.cast(to)).collect(), 1);
            assert!(exact(joined) == exact(stock), "to {to:?}");
        }
    }
}

#[test]
fn each_gradient_has_its_inputs_dtype() {
    let dtypes: Vec<DType> = floats().into_iter().map(Into::into).collect();
    for to in floats() {
        let layer = ConcatLayerConfig::new(0).with_dtype(Some(to)).init();
        let leaf =
            |&dtype: &DType| r_on([2], &Device::default().autodiff()).cast(dtype).require_grad();
        let inputs: Vec<_> = dtypes.iter().map(leaf).collect();
        let grads = ramp_loss(layer.forward(inputs.clone())).backward();
        let upstream = (r([2 * dtypes.len()]) + 1).cast(to);
        let by_hand = layer.backward_as(upstream, vec![[2]; dtypes.len()], &dtypes);
        for (at, (input, by_hand)) in (0..).zip(inputs.iter().zip(by_hand)) {
            assert_eq!(by_hand.dtype(), input.dtype());
            assert_same(input.grad(&grads).unwrap(), by_hand.clone());
            assert_values(by_hand, [2], &[2 * at + 1, 2 * at + 2]);
        }
    }
}

#[test]
fn a_dtype_that_the_device_lacks_is_an_error() {
    for to in [FloatDType::F16, FloatDType::BF16, FloatDType::F64] {
        match ops::try_concat_as([r([2])], 0, to) {
            Ok(converted) => assert!(floats().contains(&to) && converted.dtype() == to.into()),
            lacking => assert_error(lacking, &["the device does not have it"]),
        }
    }
}
