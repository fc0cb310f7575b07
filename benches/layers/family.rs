//! Pad, roll, windows, take and reduce, alone and with their gradients.

use burn::nn::pool::{AvgPool2dConfig, MaxPool2dConfig};
use burn::prelude::*;
use burn::tensor::DType;
use burn::tensor::DType::{F16, F32};
use burn::tensor::module::{fold4d, interpolate, unfold4d};
use burn::tensor::ops::{InterpolateMode, InterpolateOptions, PadMode, UnfoldOptions};
use burn_shape_layers::prelude::*;

use crate::copies::floor;
use crate::spellings::{input, stock_dense};
use crate::timing::{Bench, Contender, export_folder, fastest, on};

struct Row<'a, const D: usize> {
    bench: &'a mut Bench,
    name: String,
    shape: [usize; D],
    dtype: DType,
}

impl<const D: usize> Row<'_, D> {
    /// The floor is a copy of the input or of the output, whichever is larger. For a take it is the
    /// output.
    fn forward<const D2: usize>(
        self,
        ours: impl Fn(Tensor<D>) -> Tensor<D2> + 'static,
        stock: impl Fn(Tensor<D>) -> Tensor<D2> + 'static,
    ) -> Self {
        self.bench.case(&self.name, ["ours", "stock", "floor"], || {
            let x = input(&self.shape, 0, self.dtype);
            let result = ours(x.clone()).into_data();
            assert!(result == stock(x.clone()).into_data(), "stock Burn has another result");
            if let Some(folder) = export_folder() {
                let file = folder.join(self.name.replace('/', "-"));
                std::fs::write(file.with_extension("bin"), result.as_bytes()).unwrap();
            }
            let read = if self.name.contains("take") { 0 } else { x.shape().num_elements() };
            let bytes = result.as_bytes().len().max(read * self.dtype.size());
            [
                on(&x, move |x| ops::contiguous(ours(x))),
                on(&x, move |x| stock_dense(stock(x))),
                floor(bytes),
            ]
        });
        self
    }

    /// Also times a sum of the result, and its backward pass.
    fn both<const D2: usize>(
        self,
        ours: impl Fn(Tensor<D>) -> Tensor<D2> + Clone + 'static,
        stock: impl Fn(Tensor<D>) -> Tensor<D2> + Clone + 'static,
    ) {
        fn forward_and_backward<const D: usize, const D2: usize>(
            x: &Tensor<D>,
            work: impl Fn(Tensor<D>) -> Tensor<D2> + 'static,
        ) -> Contender {
            on(x, move |x| work(x.autodiff().require_grad()).sum().backward())
        }
        let Self { bench, name, shape, dtype } = self.forward(ours.clone(), stock.clone());
        bench.case(&format!("{name}_grad"), ["ours", "stock"], || {
            let x = input(&shape, 0, dtype);
            let same = stock.clone();
            let stock = fastest(vec![
                forward_and_backward(&x, stock),
                forward_and_backward(&x, move |x| stock_dense(same(x))),
            ]);
            [forward_and_backward(&x, move |x| ops::contiguous(ours(x))), stock]
        });
    }
}

fn indices(count: usize, rows: usize) -> impl Fn() -> Tensor<1, Int> + Clone {
    let picks: Vec<i64> =
        (0..count).map(|at| ((at * at * 31 + at * 7 + 1) % rows) as i64).collect();
    let picks = Tensor::from_data(TensorData::new(picks, [count]), &Device::default());
    move || picks.clone()
}

/// The shapes of real models, and others of the same kinds. `peers.py` has the first too.
pub fn run(bench: &mut Bench) {
    for (group, other) in [("family", false), ("other_family", true)] {
        macro_rules! row {
            ($name:literal, $shape:expr, $other:expr $(, $dtype:ident)?) => {{
                let (shape, dtype) = (if other { $other } else { $shape }, [F32 $(, $dtype)?].into_iter().last().unwrap());
                Row { bench: &mut *bench, name: format!("{group}/{}", $name), shape, dtype }
            }};
        }
        let either = |first: usize, second: usize| if other { second } else { first };
        let (width, shift) = (either(3, 1), either(3, 5) as isize);
        row!("pad_reflect", [4, 64, 128, 128], [6, 45, 75, 61]).both(
            move |x| ops::pad(x, &[(width as isize, width as isize); 2], Padding::Reflect),
            move |x| x.pad([(width, width); 2], PadMode::Reflect),
        );
        let before = either(0, 2);
        row!("pad_zero", [8, 96, 56, 56], [5, 300, 27, 29]).both(
            move |x| ops::pad(x, &[(before as isize, 1); 2], Padding::Constant(0.0)),
            move |x| x.pad([(before, 1); 2], PadMode::Constant(0.0)),
        );
        row!("roll", [8, 56, 56, 96], [3, 48, 60, 130]).both(
            move |x| ops::roll(x, &[-shift], &[1, 2]),
            move |x| x.roll(&[-shift, -shift], &[1, 2]),
        );
        let (size, step) = (either(400, 512), either(160, 128));
        row!("frames", [8, 160_000], [5, 100_001])
            .both::<3>(move |x| ops::unfold(x, 1, size, step), move |x| x.unfold(1, size, step));
        let (kernel, stride, side) = ([either(3, 5); 2], either(1, 2), [either(28, 57); 2]);
        let options = move || UnfoldOptions::new([stride; 2], [kernel[0] / 2; 2], [1, 1]);
        row!("im2col", [8, 64, 28, 28], [4, 30, 57, 57]).both(
            move |x| ops::unfold4d(x, kernel, options()),
            move |x| unfold4d(x, kernel, options()),
        );
        row!("col2im", [8, 576, 784], [4, 750, 841]).forward(
            move |x| ops::fold4d(x, side, kernel, options()),
            move |x| fold4d(x, side, kernel, options()),
        );
        let picks = indices(either(4096, 9000), either(32000, 5001));
        let same = picks.clone();
        row!("take_rows", [32000, 512], [5001, 100])
            .both::<2>(move |x| ops::take(x, 0, picks()), move |x| x.select(0, same()));
        let picks = indices(either(4, 5), either(4, 5));
        let same = picks.clone();
        row!("take_beams", [4, 8, 1024, 128], [5, 12, 333, 80], F16)
            .forward::<4>(move |x| ops::take(x, 0, picks()), move |x| x.select(0, same()));
        let picks = indices(either(1 << 21, 1_500_001), either(1 << 21, 300_007));
        let same = picks.clone();
        row!("take_elements", [1 << 21], [300_007])
            .forward::<1>(move |x| ops::take(x, 0, picks()), move |x| x.select(0, same()));
        let times = either(2, 3);
        row!("upsample", [8, 128, 40, 40], [3, 70, 37, 45]).both(
            move |x| repeat!(x, "b c h w -> b c (h i) (w j)", i = times, j = times),
            move |x| {
                let size = [2, 3].map(|axis| times * x.dims()[axis]);
                interpolate(
                    x,
                    InterpolateOptions::new(InterpolateMode::Nearest).with_output_size(size),
                )
            },
        );
        let side = either(2, 4);
        row!("pool_mean", [8, 64, 112, 112], [5, 50, 100, 92]).both(
            move |x| reduce!(x, "b c (h i) (w j) -> b c h w", ReduceOp::Mean, i = side, j = side),
            move |x| AvgPool2dConfig::new([side; 2]).init().forward(x),
        );
        row!("pool_max", [8, 64, 112, 112], [5, 50, 100, 92]).both(
            move |x| reduce!(x, "b c (h i) (w j) -> b c h w", ReduceOp::Max, i = side, j = side),
            move |x| MaxPool2dConfig::new([side; 2]).init().forward(x),
        );
        row!("slice_loop", [32, 256, 256], [20, 150, 333]).both(
            |x| ops::concat((0..x.dims()[1]).map(|at| ops::slice(x.clone(), s![.., at])), 1),
            |x| Tensor::cat((0..x.dims()[1]).map(|at| x.clone().slice(s![.., at])).collect(), 1),
        );
    }
}
