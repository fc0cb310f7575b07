//! What a write by index or by range costs, and scatters at the sizes of real models.

use allocation_counter::measure;
use burn::prelude::*;
use burn::tensor::DType;
use burn_shape_layers::{prelude::*, reuse};
use fastrand::Rng;

use crate::support::random::cases;
use crate::support::*;

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn a_put_in_place_allocates_no_more_for_a_table_of_ten_times_the_size() {
    let device = Device::flex();
    // Whole rows, an index for each element, and a row for each sequence of a cache.
    for picks in [[1, 1, 3, 1], [1, 1, 3, 32], [2, 1, 1, 1]] {
        for (dtype, update) in [DType::F32, DType::F16]
            .into_iter()
            .flat_map(|dtype| [(dtype, Update::Add), (dtype, Update::Replace)])
        {
            let allocated = |rows: usize| {
                let table = Tensor::<4>::zeros([2, 2, rows, 32], (&device, dtype));
                let (indices, one) =
                    (Tensor::ones(picks, &device), Tensor::ones([1; 4], (&device, dtype)));
                measure(|| drop(table.put_along(2, indices, one, update))).bytes_total
            };
            assert!(allocated(10_000) < 2 * allocated(1000), "{picks:?}, {dtype:?}, {update:?}");
        }
    }
}

/// The table is mapped but never touched, so walking it would pass the cap on CPU time.
#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn a_put_in_place_does_not_walk_its_table() {
    in_own_process(Some("ulimit -t 20"), || {
        let device = Device::flex();
        let mut table = Tensor::<2>::zeros([1 << 22, 32], &device);
        for step in 0..4000 {
            let indices = Tensor::full([1, [1, 32][step % 2]], 7, &device);
            table = table.put_along(0, indices, r_on([1, 1], &device) + 1, Update::Add);
        }
        assert_values(table.sliced(s![6..9, 5..6]), [3, 1], &[0, 4000, 0]);
    });
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn the_backward_pass_of_a_loop_of_writes_allocates_in_proportion_to_its_length() {
    type Write = fn(Tensor<2>, usize, Tensor<2>) -> Tensor<2>;
    fn index(at: usize, count: usize) -> Tensor<2, Int> {
        Tensor::full([count, 1], at as i64, &Device::flex())
    }
    let writes: [Write; 3] = [
        |all, at, row| all.assigned(s![at..at + 1], row),
        |all, at, row| all.put_along(0, index(at, 1), row, Update::Replace),
        |all, at, row| all.put_along(0, index(at, 2), row, Update::Add),
    ];
    in_own_process(None, || {
        reuse::set_cap(0);
        for write in writes {
            let allocated = |steps: usize| {
                let device = Device::flex().autodiff();
                let rows: Vec<_> =
                    (0..steps).map(|_| r_on([1, 1024], &device).require_grad()).collect();
                let all = Tensor::zeros([steps, 1024], &device);
                let all =
                    rows.iter().enumerate().fold(all, |all, (at, row)| write(all, at, row.clone()));
                let loss = (all * 2).sum();
                measure(|| drop(loss.backward())).bytes_total
            };
            assert!(allocated(500) < 12 * allocated(50));
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(feature = "_cube", ignore = "a GPU's driver needs more address space")]
fn bools_are_added_without_a_wider_copy_or_refused() {
    in_own_process(Some("ulimit -v 1500000"), || {
        let device = Device::default();
        let flags = Tensor::<1, Bool>::full([400_000_000], false, &device);
        let (picks, set) =
            (Tensor::from_data([1, 1], &device), Tensor::from_data([true, false], &device));
        match ops::try_put_along(flags, 0, picks, set, Update::Add) {
            Ok(flags) => assert_values(flags.sliced(s![..3]).int(), [3], &[0, 1, 0]),
            refused => {
                assert_eq!(backend_path(&device), BackendPath::Stock);
                assert_error(refused, &["cannot allocate"]);
            }
        }
    });
}

#[test]
fn the_gradient_of_a_broadcast_table_has_the_tables_size() {
    const LEN: usize = 50_000;
    let table = tracked([1, LEN]);
    let picks = r([LEN]).int() / 2;
    let grads = table.clone().taken_along(1, picks.reshape([LEN, 1])).sum().backward();
    let expected: Vec<i32> = (0..LEN).map(|at| if at < LEN / 2 { 2 } else { 0 }).collect();
    assert_values(table.grad(&grads).unwrap(), [1, LEN], &expected);
}

/// On software Vulkan the logits fit into the largest buffer, and f32 totals for them would not.
#[test]
#[cfg_attr(not(feature = "_cube"), ignore = "only a GPU has a largest buffer")]
fn the_gradient_of_large_f16_logits_needs_no_wider_table() {
    let (shape, options) = ([4096, 12288], (&Device::default(), available(DType::F16)));
    for count in [1, 2] {
        let labels = Tensor::<2, Int>::full([4096, count], -2, &Device::default());
        let grad = TakeAlongLayerConfig::new(1).init().backward(
            Tensor::ones([4096, count], options),
            shape,
            labels,
        );
        assert_values(grad.sliced(s![.., -2..]), [4096, 2], &[count, 0].repeat(4096));
    }
}

#[test]
fn a_histogram_of_many_ints() {
    let ids = r([300_000]).int() % 3;
    let [counts, one] = [3, 1].map(|len| Tensor::<1, Int>::ones([len], &Device::default()));
    assert_values(counts.put_along(0, ids, one, Update::Add), [3], &[100_001; 3]);
}

#[test]
fn terms_of_any_size_and_sign_are_added_accurately() {
    for seed in 0..cases().div_ceil(4) {
        let rng = &mut Rng::with_seed(seed);
        let (len, count, spread) = (rng.usize(1..40), rng.usize(200..3000), rng.i32(1..20));
        let (scale, offset) = (10f32.powi(rng.i32(-15..15)), rng.f32());
        let terms: Vec<f32> = (0..count)
            .map(|_| (rng.f32() - offset) * scale * 10f32.powi(rng.i32(-spread..spread)))
            .collect();
        let picks: Vec<i32> = (0..count).map(|_| rng.i32(0..len as i32)).collect();
        let zeros = Tensor::<1>::zeros([len], &Device::default());
        let sums =
            zeros.put_along(0, Tensor::from(&picks[..]), Tensor::from(&terms[..]), Update::Add);
        for (at, sum) in values(sums).into_iter().enumerate() {
            let own = || {
                (0..count)
                    .filter(|&term| picks[term] == at as i32)
                    .map(|term| f64::from(terms[term]))
            };
            assert!(
                (sum - own().sum::<f64>()).abs() <= 1e-5 * own().map(f64::abs).sum::<f64>(),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn infinities_and_nans_reach_only_their_own_element_of_a_long_scatter() {
    const INF: f32 = f32::INFINITY;
    let special = [(0, INF), (1, -INF), (2, INF), (2, -INF), (3, f32::NAN), (3, INF)];
    let (picks, terms): (Vec<i32>, Vec<f32>) =
        (0..500).map(|at| (at % 5, -1.5)).chain(special).unzip();
    let sums = r([6]).put_along(0, Tensor::from(&picks[..]), Tensor::from(&terms[..]), Update::Add);
    assert_eq!(format!("{:?}", values(sums)), "[inf, -inf, NaN, NaN, -146.0, 5.0]");
}
