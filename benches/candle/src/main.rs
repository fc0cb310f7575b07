//! Prints candle's median microseconds, in its fastest spelling, for the workload whose
//! description is the argument. `compare.py` calls it.

use std::path::PathBuf;
use std::time::Instant;

use candle_core::{DType, Device, Result, Tensor};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Work {
    Concat { shapes: Vec<Vec<usize>>, axis: usize },
    Stack { shape: Vec<usize>, count: usize },
    Crop { shape: Vec<usize>, rows: usize },
    RotateHalf { shape: Vec<usize> },
    Rearrange { shape: Vec<usize>, split: Vec<usize>, order: Vec<usize> },
}

#[derive(Deserialize)]
struct Workload {
    dtype: String,
    work: Work,
}

/// The same values as `input` in `layers/spellings.rs`.
fn input(shape: &[usize], seed: usize, dtype: DType) -> Result<Tensor> {
    let values = (0..shape.iter().product()).map(|at: usize| ((at + 7 * seed) % 251) as u8);
    Tensor::from_vec(values.collect(), shape, &Device::Cpu)?.to_dtype(dtype)
}

fn spell(work: &Work, inputs: &[Tensor], other_way: bool) -> Result<Tensor> {
    let x = &inputs[0];
    match work {
        Work::Concat { axis, .. } => Tensor::cat(inputs, *axis),
        Work::Stack { .. } if other_way => Tensor::stack(inputs, 0)?.flatten_from(1)?.t(),
        Work::Stack { .. } => Tensor::stack(inputs, 4),
        Work::Crop { shape, rows } => x.narrow(2, *rows, shape[2] - rows),
        Work::RotateHalf { shape } if other_way => {
            x.reshape(((), 2, shape[3] / 2))?.index_select(&Tensor::new(&[1u32, 0], x.device())?, 1)
        }
        Work::RotateHalf { shape } => x.roll(shape[3] as i32 / 2, 3),
        Work::Rearrange { split, order, .. } => {
            let rank = if other_way && split[4..] == [1, 1] { 4 } else { 6 };
            x.reshape(&split[..rank])?.permute(&order[..rank])
        }
    }?
    .contiguous()
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let file = PathBuf::from(std::env::args_os().nth(1).ok_or("name a workload's JSON file")?);
    let Workload { dtype, work } = serde_json::from_slice(&std::fs::read(&file)?)?;
    let dtype: DType = dtype.to_lowercase().parse()?;
    let shapes = match &work {
        Work::Concat { shapes, .. } => shapes.clone(),
        Work::Stack { shape, count } => vec![shape.clone(); *count],
        Work::Crop { shape, .. } | Work::RotateHalf { shape } | Work::Rearrange { shape, .. } => {
            vec![shape.clone()]
        }
    };
    let inputs = shapes
        .iter()
        .zip(0..)
        .map(|(shape, seed)| input(shape, seed, dtype))
        .collect::<Result<Vec<_>>>()?;
    let mut best = f64::INFINITY;
    for other_way in [false, true] {
        let mut bytes = Vec::new();
        spell(&work, &inputs, other_way)?.write_bytes(&mut bytes)?;
        if bytes != std::fs::read(file.with_extension("bin"))? {
            return Err("candle has another result".into());
        }
        let timed = |_| {
            let start = Instant::now();
            spell(&work, &inputs, other_way).map(drop).map(|()| start.elapsed())
        };
        let mut times = (0..21).map(timed).collect::<Result<Vec<_>>>()?;
        times.sort();
        best = best.min(1e6 * times[10].as_secs_f64());
    }
    println!("{best}");
    Ok(())
}
