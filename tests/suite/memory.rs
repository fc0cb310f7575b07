//! On the CPU: what shares a buffer, what is allocated, and how buffers are reused.

use allocation_counter::measure;
use burn::module::Param;
use burn::prelude::*;
use burn_shape_layers::{prelude::*, reuse};

use crate::support::*;

fn cpu<const D: usize>(shape: [usize; D]) -> Tensor<D> {
    r_on(shape, &Device::flex())
}

#[test]
fn views_share_their_inputs_buffer() {
    let x = cpu([4, 6, 8]);
    let shared = buffer(&x);
    let (swapped, third) = (x.clone().swap_dims(0, 2), ops::chunk(x.clone(), 1, 3).remove(1));
    assert_eq!(buffer(&third), shared);
    assert_eq!(buffer::<2>(&ops::reshape(x.clone(), &[-1, 3])), shared);
    assert_eq!(buffer::<4>(&ops::reshape(swapped.clone(), &[2, 4, 6, 4])), shared);
    assert_eq!(buffer::<2>(&ops::flatten(third, 1, 2)), shared);
    assert_eq!(
        buffer::<3>(&ops::squeeze(ops::expand_dims::<3, 5, _>(swapped.clone(), &[0, 2]), &[0, 2])),
        shared
    );
    assert_eq!(buffer(&ops::slice(swapped.clone(), s![1..;3, ..;-1])), shared);
    assert_eq!(buffer::<2>(&ops::unstack(swapped.clone(), 1)[3]), shared);
    assert_eq!(
        buffer::<4>(&ops::rearrange(x.clone(), "b t (h d) -> b h t d", &[("h", 2)])),
        shared
    );
    assert_eq!(buffer(&ops::contiguous(ops::concat([x], 0))), shared);
    assert_ne!(buffer::<2>(&ops::flatten(swapped, 0, 1)), shared);
}

#[test]
fn what_stock_burn_gives_dense_is_no_view_that_it_reads_slowly() {
    let is_dense = |x: &Tensor<3>| {
        x.clone().try_into_primitive::<burn::backend::Flex>().unwrap().is_contiguous()
    };
    let x = cpu([4, 6, 8]);
    assert!(is_dense(&repeat!(x.clone(), "a b c -> (a b) 5 c")));
    assert!(is_dense(&rearrange!(x.clone(), "c h w -> 1 (h w) c")));
    assert!(is_dense(&rearrange!(cpu([4, 1, 8]), "c h w -> 1 (h w) c")));
    let split = RearrangeLayerConfig::new("1 (h w) c -> c h w").with_size("h", 6).init();
    assert!(is_dense(&split.backward(x.clone(), [1, 48, 4])));
    let mean = ReduceLayerConfig::new("a b c -> b", ReduceOp::Mean).init();
    assert!(is_dense(&mean.backward(cpu([6]), [4, 6, 8])));

    let heads = rearrange!(x.clone(), "b t (h d) -> b h t d", h = 2);
    assert_eq!(buffer(&rearrange!(heads, "b h t d -> b t (h d)")), buffer(&x));
    assert_eq!(buffer(&repeat!(x.clone(), "a b c -> n a b c", n = 1 << 21)), buffer(&x));
}

#[test]
fn a_copy_allocates_its_output_and_little_else() {
    in_own_process(None, || {
        reuse::set_cap(0);
        let x = cpu([64, 64, 64]).swap_dims(0, 2);
        let patchify = RearrangeLayerConfig::new("(a i) b (c j) -> (j a) (b c i)")
            .with_size("i", 4)
            .with_size("j", 2)
            .init();
        let (crop, steps) =
            (SliceLayerConfig::ranges(s![1..;2, 3..]).init(), UnstackLayerConfig::new(1).init());
        let grad: Tensor<2> = patchify.forward(x.clone());
        let copies: [&dyn Fn() -> usize; 5] = [
            &|| buffer(&ops::concat([x.clone(), x.clone()], 1)).1,
            &|| buffer::<2>(&patchify.forward(x.clone())).1,
            &|| buffer::<3>(&patchify.backward(grad.clone().transpose().transpose(), [64; 3])).1,
            &|| buffer(&crop.backward(crop.forward(x.clone()), [64; 3])).1,
            &|| buffer::<3>(&steps.backward(steps.forward::<3, 2, _>(x.clone()), [64; 3])).1,
        ];
        for copy in copies {
            let mut output = 0;
            let extra = measure(|| output = copy()).bytes_total as usize - output;
            assert!(extra < 256 << 10, "{extra} bytes beside an output of {output}");
        }
    });
}

#[test]
fn the_split_gradient_allocates_in_proportion_to_the_steps() {
    in_own_process(None, || {
        reuse::set_cap(0);
        let allocated = |steps| {
            let x = r_on([4, steps, 256], &Device::flex().autodiff()).require_grad();
            let pass =
                || drop(ops::stack::<2, 3, _>(ops::unstack(x.clone(), 1), 1).sum().backward());
            measure(pass).bytes_total
        };
        assert!(allocated(1000) < 12 * allocated(100));
    });
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn abandoned_graphs_free_their_memory() {
    in_own_process(None, || {
        reuse::set_cap(0);
        let device = Device::flex().autodiff();
        let weight = r_on([50, 100], &device).require_grad();
        let abandon = |count| {
            for _ in 0..count {
                let pieces: Vec<Tensor<1>> = ops::unstack(weight.clone().exp(), 0);
                drop(ops::concat(pieces.into_iter().map(Tensor::sin), 0));
            }
            // Burn clears abandoned entries at the next backward pass.
            weight.clone().sum().backward();
        };
        abandon(50);
        let kept = measure(|| abandon(50)).bytes_current;
        assert!(kept < 20_000, "{kept} bytes stay");
    });
}

const LEN: usize = 100_000;

fn doubled(len: usize) -> Tensor<1> {
    ops::concat([cpu([len]), cpu([len])], 0)
}

#[test]
fn a_large_buffer_is_reused_until_it_is_released_or_reuse_is_off() {
    in_own_process(None, || {
        let first = buffer(&doubled(LEN));
        assert_eq!(reuse::idle_bytes(), 8 * LEN);
        let second = doubled(LEN);
        assert_eq!((buffer(&second), reuse::idle_bytes()), (first, 0));
        std::thread::spawn(move || drop(second)).join().unwrap();
        assert_eq!(reuse::idle_bytes(), 8 * LEN);
        reuse::release();
        assert_eq!(reuse::idle_bytes(), 0);
        reuse::set_cap(0);
        drop(doubled(LEN));
        assert_eq!(reuse::idle_bytes(), 0);
    });
}

#[test]
fn no_old_byte_shows_in_a_reused_buffer() {
    in_own_process(None, || {
        let old = buffer(&doubled(LEN)).0;
        let grad =
            SliceLayerConfig::ranges(s![5..6]).init().backward(cpu([1]) + 7, [2 * LEN - 100]);
        assert_eq!(buffer(&grad), (old, 8 * LEN - 400));
        let mut expected = vec![0; 2 * LEN - 100];
        expected[5] = 7;
        assert_values(grad, [expected.len()], &expected);
    });
}

#[test]
fn a_tensor_on_a_reused_buffer_behaves_like_any_other() {
    let stock = || Tensor::cat(vec![cpu([LEN]), cpu([LEN])], 0);
    let ours = doubled(LEN);
    assert_same(ours.clone() + 1, stock() + 1);
    assert_same(ours.clone().slice_fill(s![3..9], -1), stock().slice_fill(s![3..9], -1));
    let address = buffer(&ours);
    let in_place = ours * 2;
    assert_eq!(buffer(&in_place), address);
    assert_same(in_place, stock() * 2);

    let data = doubled(LEN).into_data();
    assert_eq!(data.clone().convert::<f64>(), stock().into_data().convert::<f64>());
    assert_eq!(
        data.try_into_vec::<f32>().unwrap(),
        stock().into_data().try_into_vec::<f32>().unwrap()
    );

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("weight.bpk");
    Param::from_tensor(doubled(LEN)).save_file(&file).unwrap();
    assert_same(Param::from_tensor(stock().zeros_like()).load_file(&file).val(), stock());
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn a_loop_of_slices_allocates_in_proportion_to_its_length() {
    in_own_process(None, || {
        reuse::set_cap(0);
        for width in [1, 3] {
            let allocated = |steps: usize| {
                let x =
                    r_on([4, steps + width, 256], &Device::flex().autodiff()).require_grad().exp();
                let slices = (0..steps).map(|at| x.clone().sliced(s![.., at..at + width]).sum());
                measure(|| drop(slices.reduce(Tensor::add).unwrap().backward())).bytes_total
            };
            assert!(allocated(500) < 12 * allocated(50));
        }
    });
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn a_concat_that_grows_does_not_hoard() {
    in_own_process(None, || {
        let (step, mut all) = (cpu([8, 1, 128]), Some(cpu([8, 0, 128])));
        let grow = || {
            (0..1200).for_each(|_| all = Some(ops::concat([all.take().unwrap(), step.clone()], 1)))
        };
        let peak = measure(grow).bytes_max;
        assert!(peak < 48 << 20, "{} MB", peak >> 20);
    });
}

#[test]
fn memory_stays_flat_while_rayons_pool_is_busy() {
    in_own_process(None, || {
        let threads = rayon::current_num_threads();
        let gate = std::sync::Arc::new(std::sync::Barrier::new(threads + 1));
        let (halves, theirs) = ([cpu([LEN]), cpu([LEN])], gate.clone());
        rayon::spawn_broadcast(move |_| (0..2).for_each(|_| _ = theirs.wait()));
        gate.wait();
        let copy = |count| (0..count).for_each(|_| drop(ops::concat(halves.clone(), 0)));
        copy(100);
        let grown = measure(|| copy(500)).bytes_current;
        gate.wait();
        assert!(grown < 4096, "{grown} bytes stay");
    });
}

#[test]
fn a_formula_reads_large_pieces_where_they_lie() {
    let x = cpu([128, 2048]);
    let [gate, value] = x.clone().chunked(1);
    assert_eq!([buffer(&gate), buffer(&value)], [buffer(&x); 2]);
    let mut output = 0;
    let extra = measure(|| output = buffer(&gate.gated(value, Gate::Silu)).1).bytes_total as usize;
    assert!(extra < output + (64 << 10), "{extra} bytes for an output of {output}");
}

#[test]
fn the_tape_keeps_only_the_inputs_that_a_formulas_gradient_reads() {
    in_own_process(None, || {
        reuse::set_cap(0);
        let leaf = r_on([1 << 16], &Device::flex().autodiff()).require_grad();
        let kept = |formula: Elementwise<1, 1>| {
            let mut loss = None;
            let input = || leaf.clone() + 1;
            let bytes =
                measure(|| loss = Some(formula.forward_concat([input()], 0).sum())).bytes_current;
            (bytes as f64 / f64::from(4 << 16)).round()
        };
        assert_eq!(kept(Elementwise::new(|[x]| [(x.gelu() * x.tanh()).exp().silu()])), 1.0);
        assert_eq!(kept(Elementwise::new(|[x]| [x * 2.0 - 1.0])), 0.0);
    });
}

#[test]
#[cfg_attr(feature = "_cube", ignore = "it uses only the CPU")]
fn buffers_that_a_loop_has_left_behind_are_freed() {
    in_own_process(None, || {
        drop([(); 4].map(|()| doubled(LEN)));
        let halves = [cpu([10_000]), cpu([10_000])];
        (0..5000).for_each(|_| drop(ops::concat(halves.clone(), 0)));
        assert_eq!(reuse::idle_bytes(), 80_000);
    });
}
