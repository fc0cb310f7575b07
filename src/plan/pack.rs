//! einops' `pack` and `unpack`: joins and splits whose pieces differ in rank.

use alloc::{format, string::String, vec, vec::Vec};
use core::ops::{Deref, Range};

use super::join::join;
use super::{Arity, Dims, Len, Move, Partition, PerAxis, Plan, Rule};
use super::{check_limit, check_rank, checked_size, product};
use crate::error::Cause;
use crate::limits::MAX_PIECES;

/// A pattern with this many named axes before its `*`, and this many after.
#[derive(Clone, Debug)]
pub(crate) struct Pack {
    pub pattern: String,
    pub before: usize,
    pub after: usize,
}

impl Pack {
    /// The axes of an input that the `*` stands for.
    pub fn starred(&self, rank: usize) -> Range<usize> {
        self.before..rank - self.after
    }

    fn shape<L: Len>(&self, inputs: &[impl Deref<Target = [L]>]) -> Result<PerAxis<L>, Cause> {
        check_limit("the number of inputs", inputs.len(), MAX_PIECES)?;
        let mut output: Option<PerAxis<L>> = None;
        for (input, shape) in inputs.iter().enumerate() {
            let named = self.before + self.after;
            if shape.len() < named {
                let rank = shape.len();
                return Err(self
                    .fault(format!("input {input} has rank {rank}, but {named} axes are named")));
            }
            let starred = self.starred(shape.len());
            let mut flat = L::list(&shape[..starred.start]);
            flat.push(product(&shape[starred.clone()]));
            flat.extend(shape[starred.end..].iter().cloned());
            for (at, (own, len)) in flat.iter_mut().zip(output.iter().flatten()).enumerate() {
                let merged = if at == self.before { Some(len.plus(own)) } else { len.agreed(own) };
                *own = merged.ok_or_else(|| Cause::ShapeMismatch {
                    input,
                    axis: if at < self.before { at } else { at + starred.len() - 1 },
                    shape: L::examples(shape),
                    first: L::examples(&inputs[0]),
                })?;
            }
            output = Some(flat);
        }
        output.ok_or(Cause::NoInputs)
    }

    fn fault(&self, problem: String) -> Cause {
        Cause::Pattern { problem, pattern: self.pattern.clone(), span: 0..self.pattern.len() }
    }
}

impl Rule for Pack {
    fn name(&self) -> &'static str {
        "PackLayer"
    }

    fn settings(&self) -> String {
        self.pattern.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

impl Plan for Pack {
    const ARITY: Arity = Arity::ManyToOne;

    fn shapes<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<Option<Vec<PerAxis<L>>>, Cause> {
        Ok(Some(vec![self.shape(inputs)?]))
    }

    fn movement(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Move, Cause> {
        let shape = self.shape(inputs)?;
        inputs.iter().try_for_each(|input| checked_size(input).map(drop))?;
        let starred =
            inputs.iter().map(|input| Dims::from_slice(&input[self.starred(input.len())]));
        join(&inputs[0], Partition::packed(shape, self.before, starred))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Unpack {
    pub pack: Pack,
    /// What the `*` stands for in each piece. One length of all may be -1.
    pub shapes: Vec<Vec<isize>>,
}

impl Unpack {
    fn starred<L: Len>(&self, input: &[L]) -> Result<Vec<PerAxis<L>>, Cause> {
        let (axis, rank) = (self.pack.before, self.pack.before + 1 + self.pack.after);
        if input.len() != rank {
            let problem =
                format!("the pattern needs rank {rank}, but the input has rank {}", input.len());
            return Err(self.pack.fault(problem));
        }
        // The -1 stands as 1 until it is inferred.
        let lens = |shape: &Vec<isize>| shape.iter().map(|len| len.unsigned_abs().into()).collect();
        let mut pieces: Vec<PerAxis<L>> = self.shapes.iter().map(lens).collect();
        let open = self.shapes.iter().position(|shape| shape.contains(&-1));
        let fixed = pieces.iter().enumerate().filter(|(at, _)| Some(*at) != open);
        let total = fixed.fold(L::from(0), |total, (_, lens)| total.plus(&product(lens)));
        let fault = |problem| Cause::AxisLength { axis, len: input[axis].example(), problem };
        let Some(open) = open else {
            let differs = || fault(format!("but the shapes hold {}", total.example()));
            return input[axis].agreed(&total).map(|_| pieces).ok_or_else(differs);
        };
        let rest = input[axis].checked_minus(&total);
        let inferred = rest.and_then(|rest| rest.exactly_over(&product(&pieces[open])));
        let at = self.shapes[open].iter().take_while(|&&len| len != -1).count();
        pieces[open][at] =
            inferred.ok_or_else(|| fault("which leaves no length for the -1".into()))?;
        Ok(pieces)
    }
}

impl Rule for Unpack {
    fn name(&self) -> &'static str {
        "UnpackLayer"
    }

    fn settings(&self) -> String {
        format!("{}, shapes {:?}", self.pack.settings(), self.shapes)
    }

    fn check(&self) -> Result<(), Cause> {
        if self.shapes.is_empty() {
            return Err(Cause::NoPieces);
        }
        check_limit("the number of pieces", self.shapes.len(), MAX_PIECES)?;
        let named = self.pack.before + self.pack.after;
        self.shapes.iter().try_for_each(|shape| check_rank(named + shape.len()))?;
        super::reshape::check_inferred(self.shapes.iter().flatten())
    }
}

impl Plan for Unpack {
    const ARITY: Arity = Arity::OneToMany;

    fn shapes<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<Option<Vec<PerAxis<L>>>, Cause> {
        let (input, axis) = (&inputs[0], self.pack.before);
        let piece = |lens: &PerAxis<L>| {
            input[..axis].iter().chain(lens).chain(&input[axis + 1..]).cloned().collect()
        };
        Ok(Some(self.starred(input)?.iter().map(piece).collect()))
    }

    fn movement(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Move, Cause> {
        // An empty piece can have any lengths beside its 0.
        self.shapes(inputs)?
            .iter()
            .flatten()
            .try_for_each(|piece| checked_size(piece).map(drop))?;
        let starred = self.starred(&inputs[0])?;
        Ok(Move::Split(Partition::packed(inputs[0][..].into(), self.pack.before, starred)))
    }
}
