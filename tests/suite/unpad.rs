//! Takes the padding out of a batch and puts it back.

use burn::prelude::*;
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::floats::{self, *};
use crate::support::random::{self, property};
use crate::support::*;

fn both_calls_and_their_gradients_are_right<const D: usize>(rng: &mut Rng) {
    let (shape, dtype, device) =
        (random::shape(rng, 3), any_float(rng), Device::default().autodiff());
    let (share, width) = (rng.u8(..5), shape[2]);
    let mask: Vec<bool> = (0..shape[0] * shape[1]).map(|_| rng.u8(..4) < share).collect();
    let unpad = Unpad::new(Tensor::from_data(
        TensorData::new(mask.clone(), &shape[..2]),
        &Device::default(),
    ));
    let [(x, inputs), (weight, weights)] =
        [(); 2].map(|()| floats::floats::<3>(rng, &shape, dtype));
    let zeroed = |all: &Floats| -> Vec<f64> {
        all.items
            .iter()
            .enumerate()
            .map(|(at, &item)| if mask[at / width] { 0.0 } else { item })
            .collect()
    };
    let leaf = on_tape(x, &device).require_grad();
    let tokens = unpad.forward(leaf.clone());
    assert_eq!(tokens.dims(), [mask.iter().filter(|is_padding| !**is_padding).count(), width]);
    assert_eq!(
        values(tokens.clone()),
        zeroed(&inputs).into_iter().filter(|&item| item != 0.0).collect::<Vec<_>>()
    );
    let restored = unpad.restore(tokens);
    assert_eq!((&restored.dims()[..], values(restored.clone())), (&shape[..], zeroed(&inputs)));
    let grads = weighed(restored, on_tape(weight, &device)).backward();
    assert_eq!(values(leaf.grad(&grads).unwrap()), zeroed(&weights));
}
property!(both_calls_and_their_gradients_are_right / 2: <3>);

#[test]
fn it_takes_ids_and_refuses_another_batch() {
    let unpad = Unpad::new(Tensor::from([[true, false], [false, false]]));
    assert_values(unpad.restore(unpad.forward(r([2, 2, 1]).int() + 1)), [2, 2, 1], &[0, 2, 3, 4]);
    assert_error(
        unpad.try_forward(r([1, 4, 3])),
        &["Unpad", "axis 0 has length 1", "must have length 2"],
    );
    assert_error(unpad.try_restore(r([1, 3])), &["Unpad", "must have length 3"]);
}
