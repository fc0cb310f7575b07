//! The einops language. `init` parses the text into a recipe, and each call turns the recipe into a
//! shape operation.

mod bind;
pub mod literal;
mod parse;
mod sizes;
#[cfg(test)]
mod tests;

use alloc::{borrow::Cow, format, string::String, vec::Vec};
use core::ops::Range;

use burn::tensor::{DType, FloatDType};

use crate::error::{Cause, LayerError};
use crate::limits::{MAX_PATTERN_BYTES, check_limit};
use crate::plan::{Dims, LayerName, ReduceOp, Rule, per_axis};
use parse::{Group, ParseError, PatternAxis, PatternTerm};
pub(crate) use sizes::Sizes;

/// Which of einops' functions a pattern is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Rearrange,
    Repeat,
    Reduce(ReduceOp),
}

impl Dialect {
    fn reduces(self) -> bool {
        matches!(self, Self::Reduce(_))
    }

    fn layer(self) -> &'static str {
        match self {
            Self::Rearrange => "RearrangeLayer",
            Self::Repeat => "RepeatLayer",
            Self::Reduce(_) => "ReduceLayer",
        }
    }
}

fn compiled<T>(
    layer: &str,
    text: &str,
    compile: impl FnOnce() -> Result<T, ParseError>,
) -> Result<T, LayerError> {
    check_limit("the pattern's length in bytes", text.len(), MAX_PATTERN_BYTES)
        .and_then(|()| compile().map_err(|fault| fault.in_pattern(text)))
        .map_err(|cause| LayerError::new(layer.into(), cause, None))
}

/// The pattern of a pack or an unpack: so many named axes before its `*`, and so many after.
#[derive(Clone, Debug)]
pub(crate) struct Starred {
    text: String,
    pub before: usize,
    pub after: usize,
}

impl Starred {
    /// An error names `layer`.
    pub fn new(layer: &str, text: &str) -> Result<Self, LayerError> {
        let (before, after) = compiled(layer, text, || parse::around_star(text))?;
        Ok(Self { text: text.into(), before, after })
    }

    /// The axes of a piece that the `*` stands for.
    pub fn starred(&self, rank: usize) -> Range<usize> {
        self.before..rank - self.after
    }

    pub fn fault(&self, problem: String) -> Cause {
        ParseError(0..self.text.len(), problem).in_pattern(&self.text)
    }

    pub fn tidied(&self) -> String {
        tidied(&self.text)
    }
}

/// The text with single spaces.
fn tidied(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A parsed pattern that is right for some input shape, once the `given` axes have their sizes.
#[derive(Clone, Debug)]
struct ParsedPattern {
    text: String,
    axes: Vec<PatternAxis>,
    left: Vec<Group>,
    right: Vec<Group>,
    given: Vec<usize>,
}

/// A pattern with its sizes.
#[derive(Clone, Debug)]
pub(crate) struct Recipe<'a> {
    dialect: Dialect,
    form: Cow<'a, ParsedPattern>,
    /// For each axis, its size, or else 1.
    sizes: Dims,
    /// The output's dtype, if a reduction names one.
    dtype: Option<FloatDType>,
}

/// The pattern of one use of a macro, which is parsed at its first call.
#[derive(Default)]
pub struct Site(spin::Once<Recipe<'static>>);

impl Site {
    /// For a `static`.
    pub const fn new() -> Self {
        Self(spin::Once::new())
    }

    /// Every call names the same function, text and axes. The sizes and a reduction may differ.
    #[inline(always)]
    pub(crate) fn recipe(
        &self,
        dialect: Dialect,
        text: &str,
        given: &[(&str, usize)],
    ) -> Result<Recipe<'_>, LayerError> {
        let first = self.0.try_call_once(|| Recipe::new(dialect, text, given.iter().copied()))?;
        let mut sizes = per_axis(first.sizes.len(), |axis| first.sizes[axis]);
        first.form.given.iter().zip(given).for_each(|(&axis, &(_, size))| sizes[axis] = size);
        Ok(Recipe { dialect, form: Cow::Borrowed(&first.form), sizes, dtype: None })
    }
}

impl Recipe<'_> {
    pub fn new<'a>(
        dialect: Dialect,
        text: &str,
        sizes: impl IntoIterator<Item = (&'a str, usize)>,
    ) -> Result<Self, LayerError> {
        let compile = || {
            let (axes, left, right) = parse::parse(text)?;
            let mut form =
                ParsedPattern { text: text.into(), axes, left, right, given: Vec::new() };
            for (name, size) in sizes {
                form.give_size(name, size)?;
            }
            form.check_axes(dialect)?;
            form.check_groups(dialect)?;
            let sizes = form.axes.iter().map(|axis| axis.size.unwrap_or(1)).collect();
            Ok(Self { dialect, form: Cow::Owned(form), sizes, dtype: None })
        };
        compiled(dialect.layer(), text, compile)
    }

    #[inline(always)]
    pub fn with_dtype(self, dtype: Option<FloatDType>) -> Self {
        Self { dtype, ..self }
    }
}

impl ParsedPattern {
    fn axis_name(&self, axis: usize) -> &str {
        &self.text[self.axes[axis].span.clone()]
    }

    fn is_number(&self, axis: usize) -> bool {
        self.axis_name(axis).starts_with(|first: char| first.is_ascii_digit())
    }

    fn give_size(&mut self, name: &str, size: usize) -> Result<(), ParseError> {
        let named = |&axis: &usize| self.axis_name(axis) == name.trim() && !self.is_number(axis);
        let Some(axis) = (0..self.axes.len()).find(named) else {
            let problem =
                format!("a size is given for `{name:.40}`, which is not an axis of the pattern");
            return Err(ParseError(0..self.text.len(), problem));
        };
        if self.axes[axis].size.replace(size).is_some() {
            let problem = format!("the size of `{}` is given twice", self.axis_name(axis));
            return Err(ParseError(self.axes[axis].span.clone(), problem));
        }
        self.given.push(axis);
        Ok(())
    }

    fn check_axes(&self, dialect: Dialect) -> Result<(), ParseError> {
        for (index, axis) in self.axes.iter().enumerate() {
            let name = self.axis_name(index);
            let problem = if axis.on_left && self.is_number(index) && !dialect.reduces() {
                format!(
                    "the number {name} cannot stand on the left; name the axis and give its size"
                )
            } else if !axis.on_right && !dialect.reduces() {
                format!(
                    "axis `{name}` is missing from the right side; dropping an axis needs ReduceLayer"
                )
            } else if !axis.on_left && dialect != Dialect::Repeat {
                format!("axis `{name}` is missing from the left side; new axes need RepeatLayer")
            } else if !axis.on_left && axis.size.is_none() {
                format!("new axis `{name}` needs a size")
            } else {
                continue;
            };
            return Err(ParseError(axis.span.clone(), problem));
        }
        Ok(())
    }

    fn check_groups(&self, dialect: Dialect) -> Result<(), ParseError> {
        for group in &self.left {
            let mut unknown = group.axes().filter(|&axis| self.axes[axis].size.is_none());
            if let (Some(one), Some(other)) = (unknown.next(), unknown.next()) {
                let (one, other) = (self.axis_name(one), self.axis_name(other));
                let problem =
                    format!("`{one}` and `{other}` are both unknown; give a size for one");
                return Err(ParseError(group.span.clone(), problem));
            }
            if group.bracketed && group.terms.contains(&PatternTerm::Ellipsis) {
                let problem = "`...` cannot stand inside a group on the left side";
                return Err(ParseError(group.span.clone(), problem.into()));
            }
        }
        let ellipsis = |side: &[Group]| {
            let group = side.iter().find(|group| group.terms.contains(&PatternTerm::Ellipsis));
            group.map(|group| group.span.clone())
        };
        match (ellipsis(&self.left), ellipsis(&self.right)) {
            (Some(_), None) if dialect.reduces() => Ok(()),
            (Some(span), None) | (None, Some(span)) => {
                Err(ParseError(span, "`...` must stand on both sides or on neither".into()))
            }
            _ => Ok(()),
        }
    }
}

impl LayerName for Recipe<'_> {
    fn name(&self) -> &'static str {
        self.dialect.layer()
    }
}

impl Rule for Recipe<'_> {
    fn settings(&self) -> String {
        let mut settings = tidied(&self.form.text);
        for &axis in &self.form.given {
            settings += &format!(", {} = {}", self.form.axis_name(axis), self.sizes[axis]);
        }
        if let Dialect::Reduce(op) = self.dialect {
            settings += &format!(", {op:?}");
        }
        settings
    }

    fn check_dtype(&self, dtype: DType) -> Result<(), Cause> {
        let reason = match self.dialect {
            Dialect::Reduce(ReduceOp::Mean) if !dtype.is_float() => "only floats have a mean",
            Dialect::Reduce(ReduceOp::Sum) if dtype.is_bool() => "bools cannot be added",
            _ => return Ok(()),
        };
        Err(Cause::unsupported(dtype, reason))
    }

    fn always_sums(&self) -> bool {
        self.dialect == Dialect::Reduce(ReduceOp::Sum)
    }

    fn output_dtype(&self) -> Option<DType> {
        self.dtype.map(Into::into)
    }
}
