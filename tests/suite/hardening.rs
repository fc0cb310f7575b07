//! Many threads, long runs and absurd configs, on the CPU.

use std::panic::AssertUnwindSafe;

use allocation_counter::measure;
use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops};
use burn::backend::{Autodiff, Flex};
use burn::prelude::*;
use burn_shape_layers::{Cause, prelude::*, reuse};
use fastrand::Rng;

use crate::support::*;

/// One training step whose values and gradient are known, and are no other step's.
fn step(rows: usize, half: usize) {
    let device = Device::flex().autodiff();
    let x = (r_on([rows, 2 * half], &device) + rows as f32).require_grad();
    let [left, right] = SplitLayerConfig::chunks(1, 2).init().forward_array(x.clone());
    let flat: Tensor<1> = ops::rearrange(ops::concat([right, left * 3], 1), "a b -> (b a)", &[]);
    let grad = x.grad(&ramp_loss(flat.clone()).backward()).unwrap();
    let [flat, grad] =
        [flat.into_data(), grad.into_data()].map(|data| data.try_into_vec::<f32>().unwrap());
    for (at, &grad) in grad.iter().enumerate() {
        let (row, column) = (at / (2 * half), at % (2 * half));
        let (place, factor) =
            ((column + half) % (2 * half) * rows + row, if column < half { 3 } else { 1 });
        assert!(
            flat[place] == (factor * (at + rows)) as f32 && grad == (factor * (place + 1)) as f32
        );
    }
}

/// Fails a backward pass, as any operation on a tape may.
#[derive(Debug)]
struct Fails;

impl Backward<Flex, 1> for Fails {
    type State = ();

    fn backward(self, _: Ops<(), 1>, _: &mut Gradients, _: &mut Checkpointer) {
        panic!("planted");
    }
}

/// A backward pass over a piece of `x`. With `fails`, it panics at the depth where the piece's
/// gradient waits to be written out; `turn` says on which side of that.
fn piece_gradient(x: &Tensor<2>, fails: bool, turn: usize) -> Tensor<2> {
    let [top, _] = x.clone().chunked(0);
    let mut parts = vec![top];
    if fails {
        let x = x.clone().try_into_primitive::<Autodiff<Flex>>().unwrap();
        let entry = Fails.prepare::<NoCheckpointing>([x.node()]).compute_bound();
        parts.insert(
            turn % 2,
            Tensor::from_primitive::<Autodiff<Flex>>(entry.stateless(x.primitive().clone())),
        );
    }
    x.grad(&ops::concat(parts, 0).sum().backward()).unwrap()
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn eight_threads_train_at_once_while_one_panics() {
    let round = std::sync::Barrier::new(9);
    let survives = |work: &dyn Fn(usize)| {
        let attempt =
            |at| (round.wait(), std::panic::catch_unwind(AssertUnwindSafe(|| work(at))).is_ok()).1;
        (0..6).map(attempt).filter(|&survived| survived).count()
    };
    std::thread::scope(|scope| {
        let worker = |thread: usize| {
            scope.spawn(move || survives(&|round| step(30 + 60 * round + thread, 500)))
        };
        let workers: Vec<_> = (0..8).map(worker).collect();
        // Each failed pass is followed by one that must not find what it left.
        let x = r_on([100, 500], &Device::flex().autodiff()).require_grad();
        let recovers = |turn| {
            let passes = [true, false].map(|fails| {
                std::panic::catch_unwind(AssertUnwindSafe(|| piece_gradient(&x, fails, turn)))
            });
            assert!(
                matches!(passes, [Err(_), Ok(grad)] if values(grad.clone().sum()) == [25_000.0])
            );
        };
        assert_eq!(survives(&recovers), 6);
        assert!(workers.into_iter().all(|worker| worker.join().unwrap() == 6));
    });
    step(100, 500);
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn copies_work_inside_a_rayon_pool_of_any_size() {
    for threads in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.scope(|scope| (0..4).for_each(|_| scope.spawn(|_| step(400, 500))));
    }
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn memory_stays_flat_over_ten_thousand_steps_of_changing_shapes() {
    in_own_process(None, || {
        const CAP: usize = 1 << 20;
        reuse::set_cap(CAP);
        let (mut rng, mut most_idle) = (Rng::with_seed(0), 0);
        let mut run = |steps| {
            for at in 0..steps {
                step(
                    rng.usize(1..9),
                    if at % 20 == 0 { rng.usize(2000..9000) } else { rng.usize(1..50) },
                );
                most_idle = most_idle.max(reuse::idle_bytes());
            }
            reuse::release();
        };
        run(100);
        let grown = measure(|| run(10_000)).bytes_current;
        assert!(grown < 64 << 10, "{grown} bytes stay");
        assert!((CAP / 2..=CAP).contains(&most_idle), "{most_idle} bytes were idle");
    });
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn absurd_configs_are_refused_under_a_memory_cap() {
    // The cap on CPU time makes slow refusals fail too, without a clock in the test.
    in_own_process(Some("ulimit -v 4000000 && ulimit -t 10"), || {
        let x = || r_on([4], &Device::flex());
        let repeat = |times| ops::try_repeat::<1, 1, _>(x(), "a -> (n a)", &[("n", times)]);
        let refused = measure(|| {
            assert_error(repeat(1 << 40), &["too large"]);
            assert_error(ops::try_chunk(x(), 0, 1 << 60), &["number of pieces", "limit"]);
            let long: Tensor<2> = ops::repeat(x(), "a -> n a", &[("n", 1 << 30)]);
            assert_error(ops::try_unstack::<2, 1, _>(long, 0), &["number of pieces", "limit"]);
        });
        assert!(refused.bytes_total < 64 << 10);
        assert_error(
            RearrangeLayerConfig::new(&"(a ".repeat(350_000)).try_init(),
            &["length in bytes", "limit"],
        );
        assert!(
            matches!(repeat(1 << 32).unwrap_err().cause(), Cause::Allocation { bytes } if *bytes == 1 << 36)
        );
        assert_error(AppendBuffer::with_capacity(0, usize::MAX).try_append(x()), &["too large"]);
        assert_error(
            ConcatLayerConfig::new(0).init().try_output_shape(std::iter::repeat([1])),
            &["limit"],
        );
    });
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(feature = "_cube", ignore = "a GPU's driver needs more address space")]
fn no_try_call_aborts_for_lack_of_memory() {
    in_own_process(Some("ulimit -v 1500000"), || {
        const HUGE: usize = 300_000_000;
        let device = Device::default();
        let (one, words) = (|| r_on([1], &device), &["cannot allocate"]);
        let (table, ids) = (r_on([4], &device), one().int().expand([HUGE]));
        assert_error(ops::try_take::<1, 1, 1, _>(table, 0, ids.clone()), words);
        let take = TakeLayerConfig::new(0).init();
        assert_error(take.try_backward::<1, 1, 1>(one().expand([HUGE]), [4], ids), words);
        assert_error(take.try_backward::<1, 1, 1>(one(), [4 * HUGE], one().int()), words);
        assert_error(ops::try_pad(one(), &[(0, 4 * HUGE as isize)], Padding::Edge), words);
        assert_error(
            ops::try_unstack::<2, 1, _>(r_on([1, 1], &device).expand([1 << 20, 1]), 0),
            words,
        );
        assert_error(ops::try_concat(std::iter::repeat_n(one(), 1 << 20), 0), words);
        let largest = ReduceLayerConfig::new("a -> 1", ReduceOp::Max).init();
        assert_error(largest.try_backward_with_input::<1, 1>(one(), one().expand([HUGE])), words);
        assert_error(AppendBuffer::with_capacity(0, 4 * HUGE).try_append(one()), words);
        let sum = Graph::builder().input("a", [-1, 1]).input("b", [-1]).then(Operator::add());
        let inputs = (r_on([40_000, 1], &device), r_on([40_000], &device));
        assert_error(sum.build().unwrap().try_forward::<Tensor<2>>(inputs), words);
    });
}
