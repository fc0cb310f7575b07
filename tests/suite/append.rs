//! The append buffer, against a list of rows.

use burn::prelude::*;
use burn::tensor::DType;
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::oracle::Array;
use crate::support::tensors::{any_bits, bits_of, strided};
use crate::support::*;

#[test]
fn any_sequence_of_calls_matches_the_oracle_and_held_views_never_change() {
    for seed in 0..(random::cases() / 4).min(20) {
        let rng = &mut Rng::with_seed(seed);
        let axis = rng.usize(..3);
        let mut buffer = AppendBuffer::<3, Int>::with_capacity(axis as isize - 3, rng.usize(..20));
        let (mut expected, mut held): (Option<Array>, Vec<(Tensor<3, Int>, Array)>) =
            (None, Vec::new());
        let most_held = rng.usize(..4);
        for _ in 0..40 {
            match (rng.u8(..12), &mut expected) {
                (0, _) => {
                    buffer.reset();
                    expected = None;
                }
                (1 | 2, Some(all)) => {
                    let len = rng.usize(..all.shape[axis] + 3);
                    buffer.truncate(len);
                    *all = all.take(axis, &(0..len.min(all.shape[axis])).collect::<Vec<_>>());
                }
                _ => {
                    let mut shape = [2, 3, 4];
                    shape[axis] = rng.usize(..4);
                    let (rows, array) = strided(rng, &shape, DType::I32, any_bits);
                    let all = Array::concat(
                        &expected.take().into_iter().chain([array]).collect::<Vec<_>>(),
                        axis,
                    );
                    held.insert(0, (buffer.append(rows), expected.insert(all).clone()));
                }
            }
            assert_eq!(buffer.len(), expected.as_ref().map_or(0, |all| all.shape[axis]));
            assert_eq!(buffer.view().map(bits_of), expected, "seed {seed}");
            held.iter()
                .for_each(|(view, then)| assert_eq!(&bits_of(view.clone()), then, "seed {seed}"));
            held.truncate(most_held);
        }
    }
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn appends_write_in_place_also_while_the_last_view_is_held() {
    in_own_process(None, || {
        // A reused buffer would hide a copy of everything.
        burn_shape_layers::reuse::set_cap(0);
        for hold in [false, true] {
            let (mut rows, mut held, row) =
                (AppendBuffer::new(1), None, r_on([2, 1, 512], &Device::flex()));
            let append =
                || (0..1024).for_each(|_| held = Some(rows.append(row.clone())).filter(|_| hold));
            let allocated = allocation_counter::measure(append).bytes_total;
            assert!(allocated < 12 * 1024 * 4096, "{allocated} bytes");
            assert_same(held.or(rows.view()).unwrap(), row.expand([2, 1024, 512]));
        }
    });
}

#[test]
fn tracked_rows_get_their_gradients() {
    let mut buffer = AppendBuffer::with_capacity(0, 16);
    buffer.append(r([1]));
    let (a, dropped, b) = (tracked([2]), tracked([1]), tracked([2]));
    let early = buffer.append(a.clone());
    buffer.append(dropped.clone());
    buffer.truncate(3);
    let grads = (ramp_loss(early) + ramp_loss(buffer.append(b.clone()))).backward();
    assert_values(a.grad(&grads).unwrap(), [2], &[4, 6]);
    assert_values(dropped.grad(&grads).unwrap(), [1], &[0]);
    assert_values(b.grad(&grads).unwrap(), [2], &[4, 5]);
}

#[test]
fn refused_rows_leave_the_buffer_as_it_was() {
    let cpu = |shape| r_on(shape, &Device::flex());
    let mut buffer = AppendBuffer::new(0);
    buffer.append(cpu([2, 2]));
    assert_error(buffer.try_append(cpu([1, 3])), &["AppendBuffer(axis 0)", "[1, 3]", "[2, 2]"]);
    assert_error(buffer.try_append(cpu([1, 2]).cast(DType::F16)), &["dtype f16"]);
    assert_values(buffer.append(cpu([1, 2])), [3, 2], &[0, 1, 2, 3, 0, 1]);
    assert_error(AppendBuffer::new(2).try_append(cpu([1, 2])), &["axis 2 is out of range"]);
}

#[test]
fn data_that_was_read_back_never_changes() {
    let changes: [fn(&mut AppendBuffer<2>); 3] = [
        |buffer| {
            buffer.truncate(0);
            buffer.append(r([2, 64]).zeros_like());
        },
        |buffer| {
            buffer.drop_back(1);
            buffer.append(r([2, 1]).zeros_like());
        },
        |buffer| buffer.reorder(0, &[1, 1]),
    ];
    for change in changes {
        let mut buffer = AppendBuffer::new(1);
        let data = buffer.append(r([2, 64])).into_data();
        change(&mut buffer);
        assert_ne!(values(buffer.view().unwrap()), values(r([2, 64])));
        assert!(data.iter::<f64>().eq((0..128).map(f64::from)));
    }
}

#[test]
fn another_thread_reads_each_view_as_it_was_appended() {
    let (sender, receiver) = std::sync::mpsc::sync_channel::<Tensor<2>>(0);
    let reader = std::thread::spawn(|| {
        receiver.into_iter().map(|view| values(view.sum())[0]).collect::<Vec<_>>()
    });
    let mut buffer = AppendBuffer::with_capacity(0, 32);
    (0..20).for_each(|_| {
        sender.send(buffer.append(Tensor::ones([1, 64], &Device::default()))).unwrap()
    });
    drop(sender);
    assert_eq!(
        reader.join().unwrap(),
        (1..=20).map(|rows| f64::from(64 * rows)).collect::<Vec<_>>()
    );
}

#[test]
fn threads_that_take_turns_see_each_others_appends() {
    let mut buffer = AppendBuffer::with_capacity(0, 16);
    let row = |value: usize| Tensor::<2>::full([1, 128], value as f32, &Device::default());
    drop(buffer.append(row(0)));
    for step in 1..12 {
        let mut append = || drop(buffer.append(row(step)));
        match step % 3 {
            0 => append(),
            _ => std::thread::scope(|scope| drop(scope.spawn(append))),
        }
        let expected: Vec<f64> = (0..128 * (step + 1)).map(|at| (at / 128) as f64).collect();
        assert_eq!(values(buffer.view().unwrap()), expected);
    }
}
