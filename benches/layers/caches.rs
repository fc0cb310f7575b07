//! A decoding step at 2,048 cached rows, with the attention that reads the cache.

use burn::prelude::*;
use burn::tensor::DType::F32;
use burn::tensor::activation::softmax;
use burn::tensor::module::attention;
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::spellings::input;
use crate::timing::{Bench, Contender, contender, fastest};

const ROWS: usize = 2048;
const BEAMS: usize = 4;
/// A cache that grows is cut back after this many steps.
const STEPS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Loop {
    Append,
    Window,
    Beams,
}

type Attend = fn(Tensor<4>, Tensor<4>, Tensor<4>) -> Tensor<4>;

/// Matmul reads a view where it lies, and Burn's `attention` copies it first.
const BY_MATMUL: Attend = |q, k, v| softmax(q.matmul(k.swap_dims(2, 3)) * 0.125, 3).matmul(v);
const FUSED: Attend = |q, k, v| attention(q, k, v, None, None, Default::default());

fn rows(count: usize) -> Tensor<4> {
    input::<4, Float>(&[BEAMS, 8, count, 64], 0, F32) / 1000
}

/// Each beam continues any of the last step's.
fn parents(rng: &mut Rng) -> [usize; BEAMS] {
    [(); BEAMS].map(|()| rng.usize(..BEAMS))
}

fn ours(kind: Loop) -> Contender {
    let empty =
        if kind == Loop::Window { AppendBuffer::sliding(2, ROWS, 0) } else { AppendBuffer::new(2) };
    let (mut caches, token, mut rng) = ([empty.clone(), empty], rows(1), Rng::with_seed(0));
    caches.iter_mut().for_each(|cache| drop(cache.append(rows(ROWS))));
    contender(move || {
        let parents = parents(&mut rng);
        let [keys, values] = caches.each_mut().map(|cache| {
            if cache.len() == ROWS + STEPS {
                cache.truncate(ROWS);
            }
            if kind == Loop::Beams {
                cache.reorder(0, &parents);
            }
            cache.append(token.clone())
        });
        BY_MATMUL(token.clone(), keys, values)
    })
}

/// With `room`, rows are assigned into a larger tensor; otherwise they are concatenated.
fn stock(kind: Loop, room: bool, attend: Attend) -> Contender {
    let (token, mut rng, mut len) = (rows(1), Rng::with_seed(0), ROWS);
    let capacity = if kind == Loop::Window { 2 * ROWS } else { ROWS + STEPS };
    let mut caches = [(); 2].map(|()| Some(rows(if room { capacity } else { ROWS })));
    contender(move || {
        let parents = Tensor::from_data(parents(&mut rng).map(|at| at as i64), &token.device());
        let is_full = len == capacity;
        len = if is_full { ROWS + 1 } else { len + 1 };
        let first = if kind == Loop::Window { len - ROWS } else { 0 };
        let [keys, values] =
            caches.each_mut().map(|slot| {
                let mut cache = slot.take().unwrap();
                if kind == Loop::Beams {
                    cache = cache.select(0, parents.clone());
                }
                if !room {
                    let kept = if kind == Loop::Window { 1..ROWS } else { 0..len - 1 };
                    return slot
                        .insert(Tensor::cat(vec![cache.slice(s![.., .., kept]), token.clone()], 2))
                        .clone();
                }
                if is_full && kind == Loop::Window {
                    cache = cache.roll(&[ROWS as isize], &[2]);
                }
                slot.insert(cache.slice_assign(s![.., .., len - 1], token.clone()))
                    .clone()
                    .slice(s![.., .., first..len])
            });
        attend(token.clone(), keys, values)
    })
}

pub fn run(bench: &mut Bench) {
    for (name, kind) in [("append", Loop::Append), ("window", Loop::Window), ("beams", Loop::Beams)]
    {
        bench.case(&format!("cache/{name}"), ["ours", "cat", "assign", "attention"], || {
            let best =
                |room| fastest([BY_MATMUL, FUSED].map(|attend| stock(kind, room, attend)).into());
            let (token, keys, values) = (rows(1), rows(ROWS), rows(ROWS));
            let alone = contender(move || BY_MATMUL(token.clone(), keys.clone(), values.clone()));
            [ours(kind), best(false), best(true), alone]
        });
    }
}
