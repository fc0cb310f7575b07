//! Beam search. With one beam it is greedy.

use burn::prelude::*;

/// A language model, with its caches of keys and values.
pub trait Decoder {
    /// The logits `[beams, vocabulary]` of the token after each beam's `tokens`, which follow the
    /// `past` ones that it has read.
    fn next(&mut self, tokens: &[&[u32]], past: usize) -> Tensor<2>;

    /// Each beam goes on from the caches of its parent.
    fn reorder(&mut self, parents: &[usize]);
}

/// The texts so far, the likeliest first, each with its log-probability.
type Beams = Vec<(Vec<u32>, f32)>;

/// The best `width` continuations by one token, and the beam that each goes on from.
fn extend(beams: &Beams, logits: Tensor<2>, width: usize) -> (Beams, Vec<usize>) {
    let words = logits.dims()[1];
    let scores = burn::tensor::activation::log_softmax(logits.cast(burn::tensor::DType::F32), 1);
    let total = |(at, score): (usize, f32)| (beams[at / words].1 + score, at);
    let mut all: Vec<_> = scores.into_data().iter().enumerate().map(total).collect();
    let order = |one: &(f32, usize), other: &(f32, usize)| {
        other.0.total_cmp(&one.0).then(one.1.cmp(&other.1))
    };
    let kept = width.min(all.len());
    all.select_nth_unstable_by(kept - 1, order);
    all[..kept].sort_by(order);
    let longer = |&(score, at): &(f32, usize)| {
        (([&beams[at / words].0[..], &[(at % words) as u32]].concat(), score), at / words)
    };
    all[..kept].iter().map(longer).unzip()
}

/// The likeliest text after each further token, without end.
pub fn search(
    mut decoder: impl Decoder,
    width: usize,
    prompt: &[u32],
) -> impl Iterator<Item = Vec<u32>> {
    let (mut beams, mut past) = (vec![(prompt.to_vec(), 0.0)], 0);
    std::iter::repeat_with(move || {
        let unread: Vec<_> = beams.iter().map(|(text, _)| &text[past..]).collect();
        let logits = decoder.next(&unread, past);
        past = beams[0].0.len();
        let parents;
        (beams, parents) = extend(&beams, logits, width);
        decoder.reorder(&parents);
        beams[0].0.clone()
    })
}

/// Which of `all` keys each of the last `new` tokens must not see: the later ones, and those before
/// its `window`.
pub fn unseen(new: usize, all: usize, window: usize, device: &Device) -> Tensor<2, Bool> {
    let row = |query: usize| (0..all).map(move |key| key > query || query - key >= window);
    Tensor::from_data(TensorData::new((all - new..all).flat_map(row).collect(), [new, all]), device)
}
