//! Formulas as text.

use std::{fmt, string::ToString, vec::Vec};

use super::{Expr, Factor, Polynomial};

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(len) => len.fmt(f),
            Self::Formula(sum) if self.is_printable() => sum.fmt(f),
            _ => f.write_str("?"),
        }
    }
}

impl fmt::Display for Polynomial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut terms: Vec<_> = self.0.iter().collect();
        terms.sort_by_key(|&(product, &coefficient)| (coefficient < 0, product.is_empty()));
        for (at, (product, coefficient)) in terms.into_iter().enumerate() {
            let times = coefficient.unsigned_abs();
            let number = (times != 1 || product.is_empty()).then(|| times.to_string());
            let alone = number.is_none() && product.len() == 1;
            let text = |factor: &Factor| match factor {
                Factor::Quotient(..) if !alone => std::format!("({factor})"),
                _ => factor.to_string(),
            };
            f.write_str([["", "-"], [" + ", " - "]][at.min(1)][usize::from(*coefficient < 0)])?;
            f.write_str(
                &number.into_iter().chain(product.iter().map(text)).collect::<Vec<_>>().join(" * "),
            )?;
        }
        if self.0.is_empty() { f.write_str("0") } else { Ok(()) }
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dynamic(_, name) => f.write_str(name.as_deref().unwrap_or("?")),
            Self::Quotient(sum, divisor) if sum.0.len() == 1 => write!(f, "{sum} / {divisor}"),
            Self::Quotient(sum, divisor) => write!(f, "({sum}) / {divisor}"),
            Self::Least(one, other) => write!(f, "min({one}, {other})"),
            Self::OrZero(sum) => write!(f, "max({sum}, 0)"),
        }
    }
}
