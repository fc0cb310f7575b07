//! An index out of range never gives a plausible value.

use burn::nn::EmbeddingConfig;
use burn::prelude::*;
use burn_shape_layers::prelude::*;

use crate::support::*;

const BAD: [i64; 3] = [3, -4, i32::MAX as i64];

fn picks(bad: i64) -> Tensor<1, Int> {
    Tensor::from_data([1, bad], &Device::default())
}

fn panic_of<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(call))
        .map_err(|panic| *panic.downcast().unwrap())
}

#[test]
fn try_calls_ints_and_bools_give_the_error() {
    let layer = TakeLayerConfig::new(0).init();
    assert_values(ops::try_take::<1, 1, 1, _>(r([3]), 0, picks(-3)).unwrap(), [2], &[1, 0]);
    for bad in BAD {
        let words = &["TakeLayer", &format!("index {bad} is out of range"), "length 3"];
        assert_error(ops::try_take::<2, 1, 2, _>(r([3, 2]), 0, picks(bad)), words);
        assert_error(ops::try_take::<2, 1, 2, _>(r([3, 0]), 0, picks(bad)), words);
        assert_error(layer.try_forward::<2, 1, 2, _>(tracked([3, 2]), picks(bad)), words);
        assert_error(layer.try_backward::<2, 1, 2>(r([2, 2]), [3, 2], picks(bad)), words);
        assert_error(panic_of(|| r([3]).int().taken::<1, 1>(0, picks(bad))), words);
        assert_error(panic_of(|| layer.forward::<1, 1, 1, _>(r([3]).bool(), picks(bad))), words);
    }
}

#[test]
fn a_session_gives_the_error() {
    let take =
        Graph::builder().input("table", [3, 2]).input("ids", [1, 2]).then(TakeLayerConfig::new(0));
    let embedding = EmbeddingConfig::new(3, 2).init(&Device::default());
    let embed = Graph::builder().input("table", [3, 2]).input("ids", [1, 2]).node(
        "rows",
        embedding,
        ["ids"],
    );
    for (graph, also) in [(take, 7), (embed, -1)] {
        let mut session = graph.build().unwrap().session();
        session.set_input("table", r([3, 2])).unwrap();
        for bad in BAD.into_iter().chain([also]) {
            session.set_input("ids", picks(bad).unsqueeze::<2>()).unwrap();
            assert_error(session.run(), &[&format!("index {bad} is out of range"), "length 3"]);
        }
        session.set_input("ids", picks(2).unsqueeze::<2>()).unwrap();
        session.run().unwrap();
    }
}

#[test]
fn a_plain_take_of_floats_panics_or_on_a_gpu_gives_nans() {
    let nans = |tensor: Tensor<2>| values(tensor).into_iter().map(f64::is_nan).collect::<Vec<_>>();
    for (bad, dtype) in BAD
        .into_iter()
        .zip([burn::tensor::DType::F16, burn::tensor::DType::F32].into_iter().cycle())
    {
        let table = r([3, 2]).cast(available(dtype)).autodiff().require_grad();
        let rows = panic_of(|| table.clone().taken::<1, 2>(0, picks(bad)));
        if backend_path(&Device::default()) != BackendPath::Gpu {
            assert_error(rows, &["out of range"]);
            continue;
        }
        assert_eq!(nans(rows.clone().unwrap()), [false, false, true, true]);
        let grad = table.grad(&rows.unwrap().sum().backward()).unwrap();
        assert_eq!(nans(grad), [true, true, false, false, false, false]);
    }
}

#[test]
fn lookups_along_an_axis_follow_the_same_rule() {
    let is_gpu = backend_path(&Device::default()) == BackendPath::Gpu;
    for (bad, update) in BAD.into_iter().zip([Update::Replace, Update::Add, Update::Replace]) {
        let words = &[&format!("index {bad} is out of range")[..], "length 3"];
        // The good index comes last, and must not hide the bad one.
        let (picks, layer) = (|| picks(bad).flip([0]), PutAlongLayerConfig::new(0, update).init());
        let held = r([3]);
        assert_error(ops::try_take_along(held.clone(), 0, picks()), words);
        assert_error(ops::try_take_along(r([3, 0]), 0, picks().unsqueeze_dim(1)), words);
        assert_error(
            ops::try_put_along(r([3, 20]), 0, picks().unsqueeze_dim(1), r([2, 20]), update),
            words,
        );
        assert_error(layer.try_forward(held.clone(), picks(), r([2])), words);
        assert_error(layer.try_backward(held.clone(), picks(), [2]), words);
        assert_error(panic_of(|| layer.forward(held.clone().int(), picks(), r([2]).int())), words);
        assert_error(panic_of(|| held.clone().bool().taken_along(0, picks())), words);
        let take = TakeAlongLayerConfig::new(0).init();
        for plain in [
            panic_of(|| take.forward(held.clone(), picks())),
            panic_of(|| take.backward(r([2]), [3], picks())),
            panic_of(|| layer.forward(held.clone(), picks(), r([2]))),
        ] {
            match plain {
                Ok(made) if is_gpu => assert!(values(made)[0].is_nan()),
                other => assert_error(other, words),
            }
        }
        assert_values(held, [3], &[0, 1, 2]);
    }
}
