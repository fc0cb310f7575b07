//! Beam search, with a cache or without. With one beam it is greedy.

use burn::prelude::*;

use crate::model::{Gpt2, Sizes};
use crate::spelling::{Spelling, Stock};

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub model: &'a Gpt2,
    pub sizes: &'a Sizes,
    pub beams: usize,
    pub window: usize,
}

/// The texts so far, the likeliest first, each with its log-probability.
type Beams = Vec<(Vec<u32>, f32)>;

impl Search<'_> {
    /// The best continuations by one token, and the beam that each goes on from.
    fn extend(&self, beams: &Beams, next: Tensor<2>) -> (Beams, Vec<usize>) {
        let (words, scores) = (next.dims()[1], next.into_data());
        let total = |(at, score): (usize, f32)| (beams[at / words].1 + score, at);
        let mut all: Vec<_> = scores.iter().enumerate().map(total).collect();
        let order = |one: &(f32, usize), other: &(f32, usize)| {
            other.0.total_cmp(&one.0).then(one.1.cmp(&other.1))
        };
        let kept = self.beams.min(all.len());
        all.select_nth_unstable_by(kept - 1, order);
        all[..kept].sort_by(order);
        let longer = |&(score, at): &(f32, usize)| {
            (([&beams[at / words].0[..], &[(at % words) as u32]].concat(), score), at / words)
        };
        all[..kept].iter().map(longer).unzip()
    }

    fn blocks<S: Spelling>(&self, window: usize) -> Vec<S> {
        (0..self.sizes.n_layer).map(|_| S::new(self.sizes.n_head, window)).collect()
    }

    /// The likeliest text after each further token, without end.
    pub fn cached<S: Spelling>(self, prompt: &[u32]) -> impl Iterator<Item = Vec<u32>> {
        let (mut blocks, mut beams, mut past) =
            (self.blocks::<S>(self.window), vec![(prompt.to_vec(), 0.0)], 0);
        std::iter::repeat_with(move || {
            let unread: Vec<_> = beams.iter().map(|(text, _)| &text[past..]).collect();
            let next = self.model.next(&unread, past, self.window, &mut blocks);
            past = beams[0].0.len();
            let parents;
            (beams, parents) = self.extend(&beams, next);
            blocks.iter_mut().for_each(|block| block.reorder(&parents));
            beams[0].0.clone()
        })
    }

    /// The same search, reading every text from its start for each token.
    pub fn uncached(&self, prompt: &[u32], tokens: usize) -> Vec<u32> {
        let step = |beams: Beams, _| {
            let texts: Vec<_> = beams.iter().map(|(text, _)| &text[..]).collect();
            self.extend(
                &beams,
                self.model.next(&texts, 0, self.window, &mut self.blocks::<Stock>(usize::MAX)),
            )
            .0
        };
        (0..tokens).fold(vec![(prompt.to_vec(), 0.0)], step).swap_remove(0).0
    }
}
