//! Lengths that depend on a graph's dynamic axes.

mod display;

use std::{collections::BTreeMap, sync::Arc, vec, vec::Vec};

use crate::plan::{Len, PerAxis, greatest_common_divisor};

/// The length at which a message shows a dynamic axis.
pub(super) const EXAMPLE: usize = 2;
/// A longer formula would help no reader, and could grow with every node.
const MAX_PARTS: usize = 48;

pub(super) type SymbolicShape = PerAxis<Expr>;

/// A length: never negative, for any input that gets as far as the node that gives it.
#[derive(Clone, Debug)]
pub(super) enum Expr {
    Number(usize),
    Formula(Arc<Polynomial>),
    Unknown,
}

/// Products of factors, each with a coefficient that is not 0. The empty product is the constant.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Polynomial(BTreeMap<Vec<Factor>, i128>);

/// No factor is ever negative.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Factor {
    /// A dynamic axis, by its number and its name.
    Dynamic(usize, Option<Arc<str>>),
    /// Rounded down.
    Quotient(Polynomial, usize),
    Least(Polynomial, Polynomial),
    OrZero(Polynomial),
}

impl Factor {
    fn parts(&self) -> usize {
        match self {
            Self::Dynamic(..) => 1,
            Self::Quotient(sum, _) | Self::OrZero(sum) => 1 + sum.parts(),
            Self::Least(one, other) => 1 + one.parts() + other.parts(),
        }
    }

    fn at(&self, dynamic: &impl Fn(usize, bool) -> Option<usize>) -> Option<i128> {
        Some(match self {
            Self::Dynamic(number, name) => dynamic(*number, name.is_some())? as i128,
            Self::Quotient(sum, divisor) => sum.at(dynamic)?.max(0) / *divisor as i128,
            Self::Least(one, other) => one.at(dynamic)?.min(other.at(dynamic)?).max(0),
            Self::OrZero(sum) => sum.at(dynamic)?.max(0),
        })
    }
}

impl From<Factor> for Polynomial {
    fn from(factor: Factor) -> Self {
        Self([(vec![factor], 1)].into())
    }
}

impl Polynomial {
    fn add(mut self, product: Vec<Factor>, coefficient: i128) -> Self {
        let total = self.0.remove(&product).unwrap_or(0).saturating_add(coefficient);
        self.0.extend((total != 0).then_some((product, total)));
        self
    }

    /// `self + times * other`
    fn with(&self, times: i128, other: &Self) -> Self {
        let add = |sum: Self, (product, coefficient): (&Vec<_>, &i128)| {
            sum.add(product.clone(), coefficient.saturating_mul(times))
        };
        other.0.iter().fold(self.clone(), add)
    }

    fn constant(&self) -> i128 {
        self.0.get(&[][..]).copied().unwrap_or(0)
    }

    fn coefficients(&self) -> impl Iterator<Item = i128> {
        self.0
            .iter()
            .filter(|(product, _)| !product.is_empty())
            .map(|(_, &coefficient)| coefficient)
    }

    fn parts(&self) -> usize {
        self.0.keys().map(|product| product.iter().map(Factor::parts).sum::<usize>().max(1)).sum()
    }

    /// The value, given each dynamic axis' length by its number and by whether it has a name.
    fn at(&self, dynamic: &impl Fn(usize, bool) -> Option<usize>) -> Option<i128> {
        self.0.iter().try_fold(0i128, |total, (product, &coefficient)| {
            let times =
                |term: i128, factor: &Factor| Some(term.saturating_mul(factor.at(dynamic)?));
            Some(total.saturating_add(product.iter().try_fold(coefficient, times)?))
        })
    }

    /// Whether this can be seen never to exceed the length `bound`.
    fn is_within(&self, bound: &Self) -> bool {
        let only = self.0.first_key_value().filter(|&(_, &times)| times == 1 && self.0.len() == 1);
        bound.with(-1, self).0.values().all(|&coefficient| coefficient > 0)
            || match only.map(|(product, _)| &product[..]) {
                Some([Factor::OrZero(sum)]) => sum.is_within(bound),
                Some([Factor::Least(one, other)]) => one.is_within(bound) || other.is_within(bound),
                Some([Factor::Quotient(sum, divisor)]) => {
                    let divisor = *divisor as i128;
                    sum.is_within(
                        &Self::default().add(Vec::new(), divisor - 1).with(divisor, bound),
                    )
                }
                _ => false,
            }
    }

    /// `(n / d + rest) / divisor` as a single quotient: `(n + d * rest) / (d * divisor)`.
    fn without_quotient(&self, divisor: usize) -> Option<(Self, usize)> {
        self.0.iter().find_map(|(product, &times)| match &product[..] {
            [Factor::Quotient(numerator, inner_divisor)] if times == 1 && divisor > 1 => {
                let rest = self.clone().add(product.clone(), -1);
                Some((
                    numerator.with(*inner_divisor as i128, &rest),
                    inner_divisor.checked_mul(divisor)?,
                ))
            }
            _ => None,
        })
    }

    /// Whether some lengths might make this a multiple of `modulus`, where 0 means equal to 0.
    fn may_vanish(&self, modulus: usize) -> bool {
        let coefficients = self.coefficients().map(i128::unsigned_abs);
        let step = coefficients.fold(modulus as u128, greatest_common_divisor);
        self.constant().unsigned_abs().is_multiple_of(step)
    }

    fn is_always(&self, sign: i128) -> bool {
        self.constant().signum() == sign
            && self.coefficients().all(|coefficient| coefficient.signum() == sign)
    }
}

impl From<Polynomial> for Expr {
    fn from(sum: Polynomial) -> Self {
        // Within this bound no product of two coefficients overflows.
        let is_small = |&coefficient: &i128| i64::try_from(coefficient).is_ok();
        match sum.coefficients().count() {
            0 => usize::try_from(sum.constant()).map_or(Self::Unknown, Self::Number),
            _ if sum.parts() <= MAX_PARTS && sum.0.values().all(is_small) => {
                Self::Formula(sum.into())
            }
            _ => Self::Unknown,
        }
    }
}

impl From<usize> for Expr {
    fn from(len: usize) -> Self {
        Self::Number(len)
    }
}

impl Expr {
    pub fn dynamic(number: usize, name: Option<&str>) -> Self {
        Polynomial::from(Factor::Dynamic(number, name.map(Arc::from))).into()
    }

    fn sum(&self) -> Option<Polynomial> {
        match self {
            Self::Number(len) => Some(Polynomial::default().add(Vec::new(), *len as i128)),
            Self::Formula(sum) => Some(Polynomial::clone(sum)),
            Self::Unknown => None,
        }
    }

    fn combined(
        &self,
        other: &Self,
        numbers: fn(&usize, &usize) -> usize,
        sums: fn(Polynomial, Polynomial) -> Polynomial,
    ) -> Self {
        match (self, other) {
            (Self::Number(one), Self::Number(other)) => numbers(one, other).into(),
            _ => self
                .sum()
                .zip(other.sum())
                .map_or(Self::Unknown, |(one, other)| sums(one, other).into()),
        }
    }

    fn difference(&self, other: &Self) -> Option<Polynomial> {
        Some(self.sum()?.with(-1, &other.sum()?))
    }

    /// The length for these lengths of the dynamic axes.
    pub fn at(&self, dynamic: impl Fn(usize) -> usize) -> Option<usize> {
        let value = self.sum()?.at(&|number, _| Some(dynamic(number)))?;
        Some(value.clamp(0, usize::MAX as i128) as usize)
    }

    /// Whether every dynamic axis in it has a name.
    fn is_printable(&self) -> bool {
        self.sum().and_then(|sum| sum.at(&|_, named| named.then_some(0))).is_some()
    }
}

impl Len for Expr {
    fn broadcast(&self, other: &Self) -> Option<Self> {
        let may_be_one = |len: &Self| len.agreed(&1.into()).is_some();
        match (self, other) {
            (Self::Number(1), len) | (len, Self::Number(1)) => Some(len.clone()),
            (Self::Formula(one), Self::Formula(other)) if one == other => Some(self.clone()),
            _ => match (may_be_one(self), may_be_one(other)) {
                (false, false) => self.agreed(other),
                (false, true) => Some(self.clone()),
                (true, false) => Some(other.clone()),
                (true, true) => Some(Self::Unknown),
            },
        }
    }

    fn known(&self) -> Option<usize> {
        if let Self::Number(len) = self { Some(*len) } else { None }
    }

    fn example(&self) -> usize {
        self.at(|_| EXAMPLE).unwrap_or(EXAMPLE)
    }

    fn plus(&self, other: &Self) -> Self {
        self.combined(other, Len::plus, |one, other| one.with(1, &other))
    }

    fn times(&self, other: &Self) -> Self {
        self.combined(other, Len::times, |one, other| {
            let pairs =
                one.0.iter().flat_map(|left| other.0.iter().map(move |right| (left, right)));
            pairs.fold(Polynomial::default(), |sum, (left, right)| {
                let mut product = [&left.0[..], right.0].concat();
                product.sort();
                sum.add(product, left.1.saturating_mul(*right.1))
            })
        })
    }

    fn minus(&self, other: &Self) -> Self {
        self.combined(other, Len::minus, |one, other| match one.with(-1, &other) {
            difference if other.0.is_empty() || other.is_within(&one) => difference,
            _ if one.is_within(&other) => Polynomial::default(),
            difference => Factor::OrZero(difference).into(),
        })
    }

    fn checked_minus(&self, other: &Self) -> Option<Self> {
        match self.difference(other) {
            Some(difference) => (!difference.is_always(-1)).then(|| difference.into()),
            None => Some(Self::Unknown),
        }
    }

    fn over(&self, divisor: usize) -> Self {
        let Self::Formula(sum) = self else {
            return self.known().map_or(Self::Unknown, |len| (len / divisor).into());
        };
        if let Some((numerator, both)) = sum.without_quotient(divisor)
            && let numerator @ Self::Formula(_) = Self::from(numerator)
        {
            return numerator.over(both);
        }
        let (by, mut whole, mut rest) =
            (divisor as i128, Polynomial::default(), Polynomial::default());
        for (product, &coefficient) in &sum.0 {
            let left = if product.is_empty() || coefficient % by == 0 {
                coefficient.rem_euclid(by)
            } else {
                coefficient
            };
            whole = whole.add(product.clone(), (coefficient - left) / by);
            rest = rest.add(product.clone(), left);
        }
        match rest.coefficients().min() {
            None => whole.into(),
            // Taken apart, the quotient could be negative.
            Some(..0) => Polynomial::from(Factor::Quotient(Polynomial::clone(sum), divisor)).into(),
            Some(_) => whole.add(vec![Factor::Quotient(rest, divisor)], 1).into(),
        }
    }

    fn exactly_over(&self, divisor: &Self) -> Option<Self> {
        let Some(divisor) = divisor.known() else { return Some(Self::Unknown) };
        let divides = divisor > 0 && self.sum().is_none_or(|sum| sum.may_vanish(divisor));
        divides.then(|| self.over(divisor))
    }

    fn at_most(&self, other: &Self) -> Self {
        self.combined(other, Len::at_most, |one, other| match () {
            () if one.is_within(&other) => one,
            () if other.is_within(&one) => other,
            () => Factor::Least(one, other).into(),
        })
    }

    fn agreed(&self, other: &Self) -> Option<Self> {
        if let (Self::Number(one), Self::Number(other)) = (self, other) {
            return one.agreed(other).map(Self::Number);
        }
        let never = |gap: Polynomial| gap.is_always(1) || gap.is_always(-1) || !gap.may_vanish(0);
        let worth = |len: &&Self| (len.known().is_some(), len.is_printable(), len.sum().is_some());
        [other, self]
            .into_iter()
            .max_by_key(worth)
            .filter(|_| !self.difference(other).is_some_and(never))
            .cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step<L: Len>(kind: u8, one: &L, other: &L, divisor: usize) -> Option<L> {
        match kind {
            0 => Some(one.plus(other)),
            1 => Some(one.times(other)),
            2 => Some(one.minus(other)),
            3 => one.checked_minus(other),
            4 => Some(one.over(divisor)),
            5 => one.exactly_over(&divisor.into()),
            6 => Some(one.at_most(other)),
            _ => one.agreed(other),
        }
    }

    #[test]
    fn whatever_succeeds_on_numbers_succeeds_on_symbols_with_the_same_value() {
        for seed in 0..3000 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let mut numbers: Vec<usize> = (0..5).map(|_| rng.usize(..9)).collect();
            let symbol =
                |at: usize| if at < 3 { Expr::dynamic(at, None) } else { numbers[at].into() };
            let mut symbols: Vec<_> = (0..5).map(symbol).collect();
            for _ in 0..14 {
                let (kind, divisor) = (rng.u8(..8), rng.usize(1..5));
                let [one, other] = [(); 2].map(|()| rng.usize(..numbers.len()));
                let Some(number) = step(kind, &numbers[one], &numbers[other], divisor) else {
                    continue;
                };
                let symbol =
                    step(kind, &symbols[one], &symbols[other], divisor).expect("it can succeed");
                assert!(
                    symbol.at(|at| numbers[at]).is_none_or(|value| value == number),
                    "seed {seed}"
                );
                if number < 1 << 20 {
                    numbers.push(number);
                    symbols.push(symbol);
                }
            }
        }
    }
}
