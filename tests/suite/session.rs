//! Inference with bound inputs.

use burn::nn::LinearConfig;
use burn::prelude::*;
use burn::tensor::DType;
use burn_shape_layers::prelude::*;

use crate::support::*;

fn session() -> Session {
    let builder = Graph::builder()
        .input("left", InputSpec::shape(&[-1, 2]).with_dtype(DType::F32))
        .input("right", [-1, 1])
        .node("flat", ReshapeLayerConfig::new(vec![-1]), ["left"])
        .node("both", ConcatLayerConfig::new(1), ["left", "right"]);
    builder.output("flat").output("both").output("right").build().unwrap().session()
}

#[test]
fn binding_copies_nothing_even_through_a_reshape() {
    let (mut session, device) = (session(), Device::flex());
    let (left, right) = (r_on([3, 2], &device), r_on([3, 1], &device));
    session.set_input("left", left.clone()).unwrap();
    session.set_input(session.input_index("right").unwrap(), right.clone()).unwrap();
    session.run().unwrap();
    assert_eq!(buffer::<1>(&session.output("flat").unwrap()), buffer(&left));
    assert_eq!(buffer::<2>(&session.output(2).unwrap()), buffer(&right));
}

#[test]
fn inputs_stay_bound_between_runs_and_after_errors() {
    let mut session = session();
    session.set_input("left", r([2, 2])).unwrap();
    assert_error(session.run(), &["input `right`", "missing"]);
    assert_error(session.output::<2, Float>("both"), &["`both`", "after a successful `run`"]);
    let far_fetched = session.set_input("pixels", r([2, 1])).unwrap_err();
    assert_eq!(far_fetched.to_string(), "input `pixels` is unknown");
    assert_error(session.set_input("rihgt", r([2, 1])), &["`rihgt`", "did you mean `right`"]);
    assert_error(session.set_input(2, r([2, 1])), &["no input 2"]);
    assert_error(session.set_input("left", r([2, 3])), &["input `left`", "[2, 3]", "[-1, 2]"]);
    assert_error(session.set_input("left", r([2, 2]).int()), &["input `left`", "f32 is declared"]);
    session.set_input("right", r([3, 1])).unwrap();
    assert_error(session.run(), &["node `both`: ConcatLayer", "[3, 1]"]);
    for shift in [10, 20] {
        session.set_input("right", r([2, 1]) + shift).unwrap();
        session.run().unwrap();
        assert_values::<2, Float>(
            session.output("both").unwrap(),
            [2, 3],
            &[0, 1, shift, 2, 3, shift + 1],
        );
    }
    assert_error(session.output::<2, Float>("bath"), &["did you mean `both`"]);
    assert_error(session.output::<2, Int>("both"), &["Tensor<2, Int>", "f32 [2, 3]"]);
}

#[test]
fn an_input_must_be_where_the_parameters_are() {
    let graph =
        Graph::chain([-1, 2]).then(LinearConfig::new(2, 1).init(&Device::flex())).build().unwrap();
    let bound = graph.session().set_input(0, r([1, 2]));
    match Device::default() == Device::flex() {
        true => assert_eq!(bound, Ok(())),
        false => assert_error(bound, &["input `input`", "the parameters are on"]),
    }
    assert_eq!(graph.to_device(&Device::default()).session().set_input(0, r([1, 2])), Ok(()));
}
