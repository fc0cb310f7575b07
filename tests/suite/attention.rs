//! The manual's advice on attention, against attention worked out on the host.

use burn::prelude::*;
use burn::tensor::activation::softmax;
use burn::tensor::module::attention;
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::random::cases;
use crate::support::*;

/// Of heads with one feature.
fn attend(query: f64, pairs: impl Iterator<Item = (f64, f64)> + Clone) -> f64 {
    let weighted = pairs.clone().map(|(key, value)| (query * key).exp() * value);
    weighted.sum::<f64>() / pairs.map(|(key, _)| (query * key).exp()).sum::<f64>()
}

#[test]
fn chunks_of_any_length_through_a_sliding_cache_match_a_masked_run() {
    for seed in 0..cases() / 4 {
        let rng = &mut Rng::with_seed(seed);
        let (window, prefix) = (rng.usize(1..7), rng.usize(..3));
        let sees =
            |query: usize, key: usize| key <= query && (key < prefix || query - key < window);
        let mut caches = [(); 2].map(|()| AppendBuffer::<2>::sliding(0, window, prefix));
        let mut tokens: Vec<[f32; 3]> = Vec::new();
        while tokens.len() < 30 {
            let (past, count) = (tokens.len(), rng.usize(1..10));
            tokens.extend((0..count).map(|_| [(); 3].map(|()| 2.0 * rng.f32() - 1.0)));
            let new = TensorData::new(tokens[past..].concat(), [count, 3]);
            let [queries, keys, given] = Tensor::<2>::from_data(new, &Device::default()).chunked(1);
            let (keys, given) = (caches[0].append(keys), caches[1].append(given));

            // The rows are the prefix, and then the latest tokens.
            let (rows, all) = (keys.dims()[0], tokens.len());
            let token = |row: usize| if row < prefix { row } else { all - rows + row };
            let hidden =
                (past..all).flat_map(|query| (0..rows).map(move |row| !sees(query, token(row))));
            let mask =
                Tensor::from_data(TensorData::new(hidden.collect(), [count, rows]), &keys.device());
            let scores = (queries * keys.transpose()).mask_fill(mask, -1e9);
            let found = values((softmax(scores, 1) * given.transpose()).sum_dim(1));
            for (query, found) in (past..all).zip(found) {
                let seen = (0..all).filter(|&key| sees(query, key));
                let pairs = seen.map(|key| (tokens[key][1].into(), tokens[key][2].into()));
                approx::assert_relative_eq!(
                    found,
                    attend(tokens[query][0].into(), pairs),
                    epsilon = 1e-4
                );
            }
            let rejected = if rng.bool() { rng.usize(..=count) } else { 0 };
            caches.iter_mut().for_each(|cache| cache.drop_back(rejected));
            tokens.truncate(all - rejected);
        }
    }
}

#[test]
fn query_heads_that_share_a_key_head_train() {
    type Spelling = fn(Tensor<4>, Tensor<4>, Tensor<4>) -> Tensor<4>;
    let repeated: Spelling = |query, keys, values| {
        let [keys, values] = [keys, values].map(|x| repeat!(x, "b h t d -> b (h n) t d", n = 2));
        attention(query, keys, values, None, None, Default::default())
    };
    let as_rows: Spelling = |query, keys, values| {
        let rows = rearrange!(query, "b (h n) t d -> b h (n t) d", n = 2);
        let mixed = softmax(rows.matmul(keys.swap_dims(2, 3)), 3).matmul(values);
        rearrange!(mixed, "b h (n t) d -> b (h n) t d", n = 2)
    };
    // The query, key and value of each place are its number over 8.
    let output = |query: usize, value: &dyn Fn(usize) -> f64| {
        let keys = query / 4 * 3..query / 4 * 3 + 3;
        attend(query as f64 / 8.0, keys.map(|key| (key as f64 / 8.0, value(key))))
    };
    let expected: Vec<f64> = (0..8).map(|query| output(query, &|key| key as f64 / 8.0)).collect();
    let slope = |of: usize| {
        (0..8).map(|query| output(query, &|key| f64::from(key == of))).sum::<f64>() / 8.0
    };
    for spelling in [repeated, as_rows] {
        let given = tracked([1, 2, 3, 1]);
        let mixed =
            spelling(tracked([1, 4, 2, 1]) / 8, tracked([1, 2, 3, 1]) / 8, given.clone() / 8);
        approx::assert_relative_eq!(values(mixed.clone())[..], expected[..], epsilon = 1e-5);
        let grad = values(given.grad(&mixed.sum().backward()).unwrap());
        approx::assert_relative_eq!(
            grad[..],
            (0..6).map(slope).collect::<Vec<_>>()[..],
            epsilon = 1e-5
        );
    }
}
