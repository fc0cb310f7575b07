//! Any bytes are a config or an error. A config saves to itself, and building it never panics.
#![no_main]

use burn::prelude::*;
use burn_shape_layers::prelude::*;

fn load<C: Config + PartialEq + std::fmt::Display>(bytes: &[u8]) -> Option<C> {
    let config = C::load_binary(bytes).ok()?;
    assert_eq!(C::load_binary(config.to_string().as_bytes()).unwrap(), config);
    Some(config)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    macro_rules! layers {
        ($($method:ident($input:expr): $($config:ident)*;)*) => {$($(
            if let Some(config) = load::<$config>(bytes) {
                for shape in [&[6][..], &[2, 1, 3], &[0, 4]] {
                    let planned = config.try_init().and_then(|layer| layer.$method($input(shape)));
                    assert!(planned.err().is_none_or(|error| !error.to_string().is_empty()));
                }
            }
        )*)*};
    }
    layers! {
        try_output_shape(|shape| [shape; 2]): ConcatLayerConfig StackLayerConfig;
        try_output_shapes(|shape| shape): SplitLayerConfig UnstackLayerConfig;
        try_output_shape(|shape| shape): SliceLayerConfig ReshapeLayerConfig ExpandDimsLayerConfig
            SqueezeLayerConfig FlattenLayerConfig PermuteLayerConfig RearrangeLayerConfig
            RepeatLayerConfig GateLayerConfig NormalizeLayerConfig;
    }
    if let Ok(formula) = Elementwise::<2, 2>::load_binary(bytes) {
        let x = Tensor::<1>::from_data([-1.0, 2.0], &Device::flex());
        let outputs = formula.forward([x.clone(), x.clone()]);
        assert_eq!(formula.backward(outputs, [x.clone(), x])[1].dims(), [2]);
    }
    if let Some(config) = load::<GraphConfig>(bytes) {
        let report = match config.builder().build() {
            Ok(graph) => graph.summary() + &graph.to_mermaid(),
            Err(error) => error.to_string(),
        };
        assert!(!report.is_empty());
    }
});
