//! Any text is a pattern or an error, and a rearrangement keeps every element.
#![no_main]

use burn::prelude::*;
use burn_shape_layers::prelude::*;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let sizes = [None, Some(2), Some(0), Some(usize::MAX)];
    for (size, shape) in sizes.into_iter().zip([[2, 1, 3], [4, 6, 2], [0, 2, 1], [2, 2, 2]]) {
        let (mut rearrange, mut repeat) =
            (RearrangeLayerConfig::new(text), RepeatLayerConfig::new(text));
        if let Some(size) = size {
            (rearrange, repeat) = (rearrange.with_size("i", size), repeat.with_size("i", size));
        }
        if let Err(error) = repeat.try_init().and_then(|layer| layer.try_output_shape(shape)) {
            assert!(error.to_string().starts_with("RepeatLayer"));
        }
        let count = shape.iter().product::<usize>() as i64;
        let input =
            Tensor::from_data(TensorData::new((0..count).collect(), shape), &Device::flex());
        match rearrange.try_init().and_then(|layer| layer.try_forward::<3, 3, Int>(input)) {
            Ok(output) => {
                let mut items: Vec<i64> = output.into_data().iter().collect();
                items.sort_unstable();
                assert!(items.into_iter().eq(0..count));
            }
            Err(error) => assert!(error.to_string().starts_with("RearrangeLayer")),
        }
    }
});
