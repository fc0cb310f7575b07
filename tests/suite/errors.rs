//! Bad input gets an error that names the layer, the input and the shapes.

use burn::prelude::*;
use burn::tensor::{DType, FloatDType};
use burn_shape_layers::prelude::*;

use crate::support::*;

#[test]
fn a_mismatch_names_the_input_and_both_shapes() {
    let inputs = [r([8, 32, 2, 28]), r([8, 1, 2, 28]), r([8, 64, 2, 27])];
    assert_eq!(
        ConcatLayerConfig::new(1).init().try_forward(inputs).unwrap_err().to_string(),
        "ConcatLayer(axis 1): input 2 has shape [8, 64, 2, 27], but input 0 has [8, 32, 2, 28]; \
         axis 3 must match"
    );
}

#[test]
fn joins_refuse_inputs_that_do_not_belong_together() {
    assert_error(ops::try_concat(Vec::<Tensor<1>>::new(), 0), &["ConcatLayer", "no inputs"]);
    assert_error(ops::try_concat([r([2])], -2), &["axis -2 is out of range for rank 1", "[2]"]);
    assert_error(ops::try_stack::<1, 2, _>([r([2]), r([3])], 0), &["StackLayer", "input 1", "[3]"]);
    assert_error(ops::try_stack::<1, 3, _>([r([2])], 0), &["[1, 2]", "rank 3"]);
    let cpu = r_on([2], &Device::flex());
    assert_error(
        ops::try_concat([cpu.clone().cast(DType::F16), cpu], 0),
        &["input 1 has dtype f32", "f16"],
    );
    let checkpointed = r_on([2], &Device::default().autodiff().gradient_checkpointing());
    assert_error(
        ops::try_concat([r([2]), tracked([2]), checkpointed], 0),
        &["input 2 is on device"],
    );
    if Device::default() != Device::flex() {
        assert_error(
            ops::try_concat([r([2]), r_on([2], &Device::flex())], 0),
            &["input 1 is on device", "Flex"],
        );
    }
    let converting = ConcatLayerConfig::new(0).with_dtype(Some(FloatDType::F32)).init();
    assert_error(converting.try_forward([r([2]).int()]), &["only floats are converted"]);
}

#[test]
fn settings_are_checked_at_init() {
    assert_error(
        SliceLayerConfig::onnx(&[0], &[4], &[1], &[0]).try_init(),
        &["step on axis 1 is 0"],
    );
    assert_error(ReshapeLayerConfig::new(vec![-1, -1]).try_init(), &["only one length can be -1"]);
    assert_error(ExpandDimsLayerConfig::new(vec![1, 1]).try_init(), &["axis 1 is named twice"]);
    assert_error(SqueezeLayerConfig::new(vec![0, 0]).try_init(), &["named twice"]);
    assert_error(PermuteLayerConfig::new(vec![0, -2]).try_init(), &["named twice"]);
    assert_error(SplitLayerConfig::sizes(0, vec![]).try_init(), &["at least 1"]);
    assert_error(RearrangeLayerConfig::new("a b -> a").try_init(), &["`b` is missing", "^"]);
    assert_error(RepeatLayerConfig::new("a -> a n").try_init(), &["`n` needs a size"]);
}

#[test]
fn a_fault_in_one_input_gives_its_shape() {
    let x = || r([2, 6]);
    let shape = "input shape [2, 6]";
    assert_error(ops::try_slice(x(), s![.., .., 1]), &["SliceLayer", "axis 2", shape]);
    assert_error(ops::try_reshape::<2, 2, _>(x(), &[5, -1]), &["12 elements", shape]);
    assert_error(ops::try_expand_dims::<2, 4, _>(x(), &[3, -1]), &["axis 3 is named twice", shape]);
    assert_error(ops::try_squeeze::<2, 1, _>(x(), &[0]), &["axis 0 has length 2", shape]);
    assert_error(ops::try_permute(x(), &[0]), &["number of axes is 1", shape]);
    assert_error(ops::try_split(x(), 1, &[2, 3]), &["add up to 5", shape]);
    assert_error(ops::try_unstack::<2, 2, _>(x(), 0), &["[6]", "rank 2", shape]);
    let thirds = SplitLayerConfig::chunks(1, 3).init();
    assert_error(thirds.try_forward_array::<2, 2, _>(x()), &["pieces is 3, but must be 2", shape]);
}

#[test]
fn a_gradient_must_fit_its_output() {
    let flatten = FlattenLayerConfig::new().init();
    assert_error(flatten.try_backward::<3, 2>(r([2, 5]), [2, 2, 3]), &["[2, 5]", "[2, 6]"]);
    assert_error(flatten.try_backward::<2, 2>(r([2, 6]), [2, 2, 3]), &["rank 2"]);
    let halves = SplitLayerConfig::chunks(0, 2).init();
    assert_error(halves.try_backward([r([2])], [4]), &["gradients is 1, but must be 2"]);
    assert_error(halves.try_backward([r([2]), r([3])], [4]), &["gradient 1 has shape [3]"]);
    assert_error(halves.try_backward([None::<Tensor<1>>, None], [4]), &["at least one"]);
    assert_error(
        ConcatLayerConfig::new(0).init().try_backward(r([4]), [[2], [3]]),
        &["[4]", "[5]"],
    );
}

#[test]
fn a_panic_has_the_same_message_at_the_callers_line() {
    in_own_process(None, || {
        let (sender, places) = std::sync::mpsc::channel();
        std::panic::set_hook(Box::new(move |panic| {
            sender
                .send((
                    panic.location().unwrap().file().to_owned(),
                    panic.payload_as_str().unwrap().to_owned(),
                ))
                .unwrap();
        }));
        let layer = SqueezeLayerConfig::new(vec![0]).init();
        let calls: [&dyn Fn() -> Tensor<1>; 2] =
            [&|| layer.forward(r([2, 3])), &|| ops::squeeze(r([2, 3]), &[0])];
        let failed =
            calls.map(|call| std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).is_err());
        drop(std::panic::take_hook());
        let expected =
            (file!().to_owned(), layer.try_output_shape([2, 3]).unwrap_err().to_string());
        assert_eq!((failed, places.iter().collect::<Vec<_>>()), ([true; 2], vec![expected; 2]));
    });
}

#[test]
fn the_device_takes_the_path_that_its_features_promise() {
    let expected = match std::env::var("BURN_DEVICE").as_deref() {
        Ok("ndarray") => BackendPath::Stock,
        _ if cfg!(feature = "_cube") => BackendPath::Gpu,
        _ => BackendPath::Cpu,
    };
    assert_eq!(backend_path(&Device::default()), expected);
    assert_eq!(backend_path(&Device::default().autodiff()), expected);
    // With no adapter, this is where a GPU run fails.
    assert_values(ops::concat([r([1]), r([2])], 0), [3], &[0, 0, 1]);
}

#[test]
fn a_gradient_cannot_be_converted_to_what_is_no_float() {
    let layer = ConcatLayerConfig::new(0).init();
    let convert = |dtypes: &[DType]| layer.try_backward_as(r([2]), [[1], [1]], dtypes);
    let bool_dtype = r([1]).bool().dtype();
    for dtype in [DType::I32, DType::U8, bool_dtype, DType::QFloat(Default::default())] {
        assert_error(convert(&[DType::F32, dtype]), &["ConcatLayer", "only floats are converted"]);
    }
    assert_error(convert(&[DType::F32]), &["dtypes is 1, but must be 2"]);
}
