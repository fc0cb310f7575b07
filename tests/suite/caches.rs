//! The append buffer as a decoder's cache: sliding windows and beams.

use allocation_counter::measure;
use burn::prelude::*;
use burn::tensor::DType;
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::oracle::Array;
use crate::support::random::cases;
use crate::support::tensors::{bits_of, strided};
use crate::support::*;

#[test]
fn any_sequence_of_calls_matches_the_oracle_and_held_views_never_change() {
    for seed in 0..cases() * cases() / 100 {
        let rng = &mut Rng::with_seed(seed);
        let (axis, dtype) = (rng.usize(1..3), available([DType::F16, DType::F32][rng.usize(..2)]));
        let (window, prefix) =
            if rng.bool() { (rng.usize(1..12), rng.usize(..4)) } else { (1 << 40, 0) };
        let mut buffer = AppendBuffer::<3>::sliding(axis as isize, window, prefix);
        // Every row that was appended, and not taken back or dropped.
        let mut all = Array::from_fn(&[[3, 0, 2], [3, 2, 0]][axis - 1], |_| 0);
        let (mut held, most_held) =
            (Vec::<(Tensor<3>, Array)>::new(), rng.usize(..5).saturating_sub(2));
        let with_last = |all: &Array, count: usize| {
            let len = all.shape[axis];
            let kept = (0..len).filter(|row| *row < prefix || len - row <= count);
            all.take(axis, &kept.collect::<Vec<_>>())
        };
        let first = |all: &Array, len: usize| all.take(axis, &(0..len).collect::<Vec<_>>());
        let mut latest = 0;
        for step in 0..70 {
            let (len, kept) = (all.shape[axis], with_last(&all, window).shape[axis]);
            match if step == 0 { 9 } else { rng.u8(..20) } {
                0 => {
                    let cut = kept.saturating_sub(rng.usize(..5));
                    let is_short = kept < len && prefix < cut && cut < kept;
                    assert_eq!(buffer.try_truncate(cut).is_err(), is_short, "seed {seed}");
                    if !is_short && cut < kept {
                        (all, latest) = (first(&all, cut), 0);
                    }
                }
                1 => {
                    let count = rng.usize(..=kept.saturating_sub(prefix));
                    buffer.drop_front(count);
                    if count > 0 {
                        all = with_last(&all, kept - prefix - count);
                        latest = latest.min(all.shape[axis] - prefix);
                    }
                }
                16.. => {
                    let count = rng.usize(..=len.min(latest + 2));
                    match buffer.try_drop_back(count) {
                        Ok(()) => {
                            (all, latest) = (first(&all, len - count), latest.saturating_sub(count))
                        }
                        Err(error) => {
                            assert!(count > latest && window < 12, "seed {seed}: {error}")
                        }
                    }
                }
                3..=6 if seed % 3 > 0 => {
                    let beams = if rng.u8(..6) == 0 { rng.usize(1..5) } else { all.shape[0] };
                    let sources: Vec<_> = (0..beams).map(|_| rng.usize(..all.shape[0])).collect();
                    buffer.reorder(0, &sources);
                    all = all.take(0, &sources);
                }
                _ => {
                    let mut shape = all.shape.clone();
                    latest = if rng.u8(..10) == 0 { rng.usize(..20) } else { rng.usize(1..3) };
                    shape[axis] = latest;
                    let (rows, array) =
                        strided(rng, &shape, dtype, |rng| rng.u64(..) & 0x3f7f_3bff | 0x1000_1000);
                    all = Array::concat(&[all, array], axis);
                    held.insert(
                        0,
                        (buffer.append(rows), with_last(&all, window - 1 + latest.max(1))),
                    );
                }
            }
            let expected = with_last(&all, window);
            assert_eq!(buffer.len(), expected.shape[axis], "seed {seed}, step {step}");
            assert_eq!(bits_of(buffer.view().unwrap()), expected, "seed {seed}, step {step}");
            held.iter()
                .for_each(|(view, then)| assert_eq!(&bits_of(view.clone()), then, "seed {seed}"));
            held.truncate(most_held);
        }
    }
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn a_steady_loop_stays_in_one_buffer_of_twice_the_window() {
    in_own_process(None, || {
        const WINDOW: usize = 500;
        let rows = |first: usize| r_on([4, 1, 256], &Device::flex()) + (first % 7 * 1024) as f32;
        let (mut cache, rng) = (AppendBuffer::sliding(1, WINDOW, 4), &mut Rng::with_seed(0));
        let mut expected = vec![Vec::new(); 4];
        let mut step = |at: usize, cache: &mut AppendBuffer<3>| {
            let address = buffer(&cache.append(rows(at)));
            let sources = [(); 4].map(|()| if at % 100 > 90 { rng.usize(..4) } else { 4 });
            expected
                .iter_mut()
                .zip(0..)
                .for_each(|(beam, own)| beam.push((at % 7 * 1024 + own * 256) as f64));
            if sources[0] < 4 {
                cache.reorder(0, &sources);
                expected = sources.map(|source| expected[source].clone()).into();
            }
            address
        };
        let settled = (0..1500).map(|at| step(at, &mut cache)).last().unwrap();
        let peak =
            measure(|| assert!((1500..2700).all(|at| step(at, &mut cache) == settled))).bytes_max;
        assert!(settled.1 <= 2 * (WINDOW + 12) * 4096 && peak < 1 << 20, "{settled:?}, {peak}");
        let kept = expected.iter().flat_map(|beam| beam[..4].iter().chain(&beam[2700 - WINDOW..]));
        assert_eq!(
            values(cache.view().unwrap().sliced(s![.., .., 0])),
            kept.copied().collect::<Vec<_>>()
        );
    });
}

#[test]
fn gradients_pass_through_a_window_and_a_reorder() {
    let (mut cache, first, second) =
        (AppendBuffer::sliding(1, 2, 1), tracked([2, 3]), tracked([2, 1]));
    cache.append(first.clone());
    cache.reorder(0, &[1, 1]);
    let grads = ramp_loss(cache.append(second.clone())).backward();
    assert_values(first.grad(&grads).unwrap(), [2, 3], &[0, 0, 0, 5, 0, 7]);
    assert_values(second.grad(&grads).unwrap(), [2, 1], &[3, 6]);
}

fn tokens(range: std::ops::Range<i64>) -> Tensor<1, Int> {
    Tensor::arange(range, &Device::default())
}

#[test]
fn an_append_returns_all_that_its_rows_attend_to() {
    let mut cache = AppendBuffer::sliding(0, 4, 0);
    assert_values(cache.append(tokens(0..7)), [7], &[0, 1, 2, 3, 4, 5, 6]);
    assert_values(cache.view().unwrap(), [4], &[3, 4, 5, 6]);
    assert_values(cache.append(tokens(7..10)), [6], &[4, 5, 6, 7, 8, 9]);
}

#[test]
fn rows_that_are_taken_back_restore_the_window_or_are_refused() {
    let mut cache = AppendBuffer::sliding(0, 4, 0);
    (0..5).for_each(|token| drop(cache.append(tokens(token..token + 1))));
    cache.append(tokens(5..9));
    assert_error(cache.try_truncate(1), &["the window has slid", "drop_back"]);
    assert_error(cache.try_drop_back(5), &["5 rows cannot be taken back", "4 can"]);
    assert_error(cache.try_drop_back(10), &["rows to take back is 10", "limit of 9"]);
    cache.drop_back(3);
    assert_values(cache.append(tokens(100..101)), [4], &[3, 4, 5, 100]);
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn appends_are_amortised_for_any_window_prefix_and_chunk() {
    in_own_process(None, || {
        // Rows move through new buffers, so the bytes allocated count those moved too.
        burn_shape_layers::reuse::set_cap(0);
        const ROW: usize = 2 << 10;
        let rows = |count| Tensor::<3>::zeros([2, count, ROW / 8], &Device::flex());
        for seed in 0..120 {
            let rng = &mut Rng::with_seed(seed);
            let (long, short) = (rng.usize(250..262), rng.usize(1..4));
            let (window, prefix) =
                [(long, 0), (long, short), (short, long), (1, long)][seed as usize % 4];
            let (chunk, holds) = ([1, 1, 4, 37][rng.usize(..4)], rng.bool());
            let rejected = if rng.bool() { rng.usize(..=chunk) } else { 0 };
            let (mut cache, new) = (AppendBuffer::sliding(1, window, prefix), rows(chunk));
            let mut held = Some(cache.append(rows(long + rng.usize(..2) * rng.usize(..1000))));
            const STEPS: usize = 300;
            let steps = measure(|| {
                for _ in 0..STEPS {
                    held = Some(cache.append(new.clone())).filter(|_| holds);
                    cache.drop_back(rejected);
                }
            });
            let moved = steps.bytes_total as usize / (STEPS * ROW);
            let case = format!(
                "window {window}, prefix {prefix}, {chunk} less {rejected} rows, held: {holds}"
            );
            assert!(moved <= 4 * chunk + 2 * short + 12, "{moved} rows a step with {case}");
        }
    });
}

#[test]
fn the_room_of_a_long_first_append_is_given_up() {
    let mut cache = AppendBuffer::sliding(0, 32, 1);
    cache.append(r_on([5000, 4], &Device::flex()));
    assert!(buffer(&cache.append(r_on([1, 4], &Device::flex()))).1 <= 80 * 16);
}

#[test]
fn plain_rows_may_follow_rows_on_a_tape() {
    for kept in [0, 1] {
        let mut buffer = AppendBuffer::new(0);
        buffer.append(tracked([2]));
        buffer.truncate(kept);
        assert_values(buffer.append(r([2]) + 3) * 1, [kept + 2], &[0, 3, 4][1 - kept..]);
    }
}

#[test]
fn a_bad_index_or_width_leaves_the_buffer_as_it_was() {
    assert_error(AppendBuffer::<2>::try_sliding(1, 0, 4), &["window is 0"]);
    let mut cache = AppendBuffer::sliding(1, 4, 1);
    assert_error(cache.try_reorder(0, &[0]), &["AppendBuffer(axis 1)", "no inputs"]);
    cache.append(r([2, 3]));
    assert_error(cache.try_reorder(0, &[1, 2]), &["index 2 is out of range for axis 0"]);
    assert_error(cache.try_reorder(-1, &[0]), &["holds the rows"]);
    assert_error(cache.try_reorder(2, &[0]), &["axis 2 is out of range"]);
    assert_error(cache.try_drop_front(3), &["rows to drop is 3", "limit of 2"]);
    assert_same(cache.view().unwrap(), r([2, 3]));
}
