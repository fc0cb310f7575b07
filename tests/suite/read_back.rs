//! Data that was read back never changes. A GPU reads it only when it is first used, so a write in
//! place could still reach it.

use burn::prelude::*;
use burn::tensor::kind::Basic;
use burn_shape_layers::prelude::*;

use crate::support::*;

/// Whether a call that is given the only handle to `x` leaves its earlier data as it was.
fn keeps<K: Basic, R: Basic>(x: Tensor<1, K>, call: &dyn Fn(Tensor<1, K>) -> Tensor<1, R>) -> bool {
    let (expected, data) = (values(x.clone()), x.to_data());
    values(call(x));
    data.iter::<f64>().collect::<Vec<_>>() == expected
}

#[test]
fn no_call_changes_data_that_was_read_back() {
    let (x, picks) = (|| r([4]) + 1, || r([4]).int() - 2);
    let formula = Elementwise::new(|[a, b]| [(a * 3.0 + b).silu()]);
    let put = |update| PutAlongLayerConfig::new(0, update).init();
    let reduce = |op| ReduceLayerConfig::new("(a 2) -> a", op).init();
    let on_floats: [(&str, &dyn Fn(Tensor<1>) -> Tensor<1>); 14] = [
        ("assign", &|table| table.assigned(s![..1], r([1]) + 9)),
        ("replace", &|table| table.put_along(0, picks(), x() * 9, Update::Replace)),
        ("add", &|table| table.put_along(0, picks(), x(), Update::Add)),
        ("added values", &|values| x().put_along(0, picks(), values, Update::Add)),
        ("formula", &|a| formula.forward_concat([a, x()], 0)),
        ("function", &|a| Elementwise::new(|[a]| [a * 3.0 + 1.0]).forward([a])[0].clone()),
        ("formula's gradient", &|grad| formula.backward([grad], [x(), x()])[0].clone()),
        ("gate", &|value| x().gated(value, Gate::Silu)),
        ("rotary", &|heads| heads.rotated(r([2]), r([2]), Pairs::Adjacent)),
        ("normalize", &|input| input.normalized(x(), x())),
        ("mean's gradient", &|grad| reduce(ReduceOp::Mean).backward(grad, [8])),
        ("maximum's gradient", &|grad| {
            reduce(ReduceOp::Max).backward_with_input(grad, r([8]).mul_scalar(0))
        }),
        ("assign's gradient", &|grad| AssignLayerConfig::new(s![..1]).init().backward(grad, [1]).0),
        ("replace's gradient", &|grad| put(Update::Replace).backward(grad, picks(), [4]).0),
    ];
    type OnIndices<'a> = &'a dyn Fn(Tensor<1, Int>) -> Tensor<1>;
    let on_indices: [(&str, OnIndices); 3] = [
        ("take's indices", &|indices| x().taken(0, indices)),
        ("take_along's indices", &|indices| x().taken_along(0, indices)),
        ("put_along's indices", &|indices| x().put_along(0, indices, x(), Update::Add)),
    ];
    let floats = on_floats.into_iter().filter(|(_, call)| !keeps(x(), call)).map(|(name, _)| name);
    let ints =
        on_indices.into_iter().filter(|(_, call)| !keeps(picks(), call)).map(|(name, _)| name);
    assert_eq!(floats.chain(ints).collect::<Vec<_>>(), [""; 0]);
}
