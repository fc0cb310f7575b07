//! Gathers, scatters and assignments, on a tensor that the caller still holds.

use burn::prelude::*;
use burn::tensor::DType::{self, F16, F32};
use burn::tensor::{IndexingUpdateOp, Slice};
use burn_shape_layers::prelude::*;
use serde::Serialize;

use crate::spellings::input;
use crate::timing::{Bench, export_folder, fastest, on};

type Call = Box<dyn Fn(Tensor<3>) -> Tensor<3>>;

/// `peers.py` builds PyTorch's version from this.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Work {
    Gather {
        axis: usize,
        indices: [usize; 3],
    },
    Scatter {
        axis: usize,
        indices: [usize; 3],
        update: Update,
    },
    /// Every `step`th element of an axis, from `start` on.
    Assign {
        axis: usize,
        start: usize,
        step: usize,
    },
}

/// Indices below `len`, in no order and with repeats.
fn picks(shape: [usize; 3], len: usize) -> Tensor<3, Int> {
    let pick = |at: u64| (((at * 2_654_435_761) >> 9) % len as u64) as i64;
    let picks: Vec<i64> = (0..shape.iter().product::<usize>() as u64).map(pick).collect();
    Tensor::from_data(TensorData::new(picks, shape), &Device::default())
}

/// The rank-2 form of a lookup, in which stock Burn is much faster. Its indices are made ahead.
#[derive(Clone)]
enum Flat {
    /// Whole rows of this width, for `select` and `select_assign`.
    Rows(usize, Tensor<1, Int>),
    /// Elements of the axes from the indexed one on, merged into one.
    Elements(Tensor<2, Int>),
}

impl Flat {
    fn new(shape: [usize; 3], axis: usize, picks: Tensor<3, Int>) -> Self {
        let count = |len: usize| Tensor::<1, Int>::arange(0..len as i64, &picks.device());
        let (outer, inner): (usize, usize) =
            (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
        if inner > 1 && picks.dims()[2] == 1 {
            let first_rows = count(outer).reshape([outer, 1, 1]) * shape[axis] as i64;
            return Self::Rows(inner, (picks + first_rows).flatten(0, 2));
        }
        let columns = count(inner).reshape([1, 1, inner]);
        Self::Elements((picks * inner as i64 + columns).reshape([outer as isize, -1]))
    }

    fn matrix(&self, x: Tensor<3>) -> Tensor<2> {
        match self {
            Self::Rows(width, _) => x.reshape([-1, *width as isize]),
            Self::Elements(picks) => x.reshape([picks.dims()[0] as isize, -1]),
        }
    }

    fn gather(&self, x: Tensor<3>) -> Tensor<2> {
        match self.clone() {
            Self::Rows(_, picks) => self.matrix(x).select(0, picks),
            Self::Elements(picks) => self.matrix(x).gather(1, picks),
        }
    }

    fn scatter(&self, x: Tensor<3>, values: Tensor<3>, op: IndexingUpdateOp) -> Tensor<2> {
        let [x, values] = [x, values].map(|tensor| self.matrix(tensor));
        match self.clone() {
            Self::Rows(_, picks) => x.select_assign(0, picks, values, op),
            Self::Elements(picks) => x.scatter(1, picks, values, op),
        }
    }
}

/// Ours, and then each of stock Burn's spellings.
fn spellings(work: Work, shape: [usize; 3], dtype: DType) -> (Call, Vec<Call>) {
    let along = |axis: usize, count: usize| -> [usize; 3] {
        std::array::from_fn(|at| if at == axis { count } else { shape[at] })
    };
    match work {
        Work::Gather { axis, indices } => {
            let (ours, rows) = (picks(indices, shape[axis]), along(axis, indices[axis]));
            let (expanded, flat) =
                (ours.clone().expand(rows).dense(), Flat::new(shape, axis, ours.clone()));
            (
                Box::new(move |x| x.taken_along(axis as isize, ours.clone())),
                vec![
                    Box::new(move |x| x.gather(axis, expanded.clone())),
                    Box::new(move |x| flat.gather(x).reshape(rows)),
                ],
            )
        }
        Work::Scatter { axis, indices, update } => {
            let (ours, rows) = (picks(indices, shape[axis]), along(axis, indices[axis]));
            let (expanded, flat) =
                (ours.clone().expand(rows).dense(), Flat::new(shape, axis, ours.clone()));
            // Small values keep every sum exact, also in f16.
            let [values, at_rank_3, at_rank_2] =
                std::array::repeat(input::<3, Float>(&rows, 1, dtype).clamp_max(9));
            let op = if update == Update::Add {
                IndexingUpdateOp::Add
            } else {
                IndexingUpdateOp::Assign
            };
            (
                Box::new(move |x| x.put_along(axis as isize, ours.clone(), values.clone(), update)),
                vec![
                    Box::new(move |x| x.scatter(axis, expanded.clone(), at_rank_3.clone(), op)),
                    Box::new(move |x| flat.scatter(x, at_rank_2.clone(), op).reshape(shape)),
                ],
            )
        }
        Work::Assign { axis, start, step } => {
            let mut ranges = [Slice::full(); 3];
            ranges[axis] = Slice::new(start as isize, None, step as isize);
            let piece: [usize; 3] = along(axis, (shape[axis] - start).div_ceil(step));
            let [ours, stock, flat] = std::array::repeat(input::<3, Float>(&piece, 1, dtype));
            // Every assignment here is on the last axis.
            let at_rank_2 = move |x: Tensor<3>| {
                let [x, values] = [x, flat.clone()].map(|tensor| tensor.flatten::<2>(0, 1));
                x.slice_assign([Slice::full(), ranges[2]], values).reshape(shape)
            };
            (
                Box::new(move |x| x.assigned(ranges, ours.clone())),
                vec![Box::new(move |x| x.slice_assign(ranges, stock.clone())), Box::new(at_rank_2)],
            )
        }
    }
}

pub fn run(bench: &mut Bench) {
    use {Update::*, Work::*};
    const TOKENS: [usize; 3] = [8, 512, 768];
    const ODD: [usize; 3] = [5, 333, 1001];
    let rows = [
        ("gather_last", TOKENS, F32, Gather { axis: 2, indices: TOKENS }),
        ("gather_rows", TOKENS, F32, Gather { axis: 1, indices: [8, 128, 1] }),
        ("scatter_add", TOKENS, F32, Scatter { axis: 2, indices: TOKENS, update: Add }),
        ("assign_step", TOKENS, F32, Assign { axis: 2, start: 0, step: 2 }),
        ("gather_odd_f16", ODD, F16, Gather { axis: 2, indices: ODD }),
        ("gather_middle", ODD, F32, Gather { axis: 1, indices: [5, 200, 1001] }),
        ("gather_top_k", [64, 1024, 64], F32, Gather { axis: 2, indices: [64, 1024, 6] }),
        ("scatter_add_odd_f16", ODD, F16, Scatter { axis: 2, indices: ODD, update: Add }),
        ("scatter_add_middle", ODD, F32, Scatter { axis: 1, indices: [5, 200, 1001], update: Add }),
        ("scatter_add_rows", ODD, F32, Scatter { axis: 1, indices: [5, 200, 1], update: Add }),
        (
            "scatter_top_k",
            [64, 1024, 64],
            F32,
            Scatter { axis: 2, indices: [64, 1024, 6], update: Replace },
        ),
        ("assign_third_f16", ODD, F16, Assign { axis: 2, start: 1, step: 3 }),
        ("assign_half", ODD, F32, Assign { axis: 2, start: 500, step: 1 }),
    ];
    for (name, shape, dtype, work) in rows {
        bench.case(&format!("gather/{name}"), ["ours", "stock"], || {
            let (x, (ours, stock)) =
                (input::<3, Float>(&shape, 0, dtype), spellings(work, shape, dtype));
            let result = ours(x.clone()).into_data();
            assert!(
                stock.iter().all(|call| call(x.clone()).into_data() == result),
                "stock Burn has another result"
            );
            if let Some(file) = export_folder().map(|folder| folder.join(format!("gather-{name}")))
            {
                let description = serde_json::json!({"shape": shape, "dtype": dtype, "work": work});
                std::fs::write(file.with_extension("json"), description.to_string()).unwrap();
                std::fs::write(file.with_extension("bin"), result.as_bytes()).unwrap();
            }
            [on(&x, ours), fastest(stock.into_iter().map(|call| on(&x, call)).collect())]
        });
    }
}
