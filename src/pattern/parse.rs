//! The grammar of a pattern.

use alloc::{format, string::String, vec, vec::Vec};
use core::ops::Range;

use crate::error::Cause;

/// A broken rule and its place in the text.
pub(super) struct ParseError(pub Range<usize>, pub String);

impl ParseError {
    pub fn in_pattern(self, pattern: &str) -> Cause {
        Cause::Pattern { problem: self.1, pattern: pattern.into(), span: self.0 }
    }
}

/// A name or a number, where it first stands in the text.
#[derive(Clone, Debug)]
pub(super) struct PatternAxis {
    pub span: Range<usize>,
    pub size: Option<usize>,
    pub on_left: bool,
    pub on_right: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PatternTerm {
    Axis(usize),
    Ellipsis,
}

/// One axis of the input or the output, or a bare `...`. `1` and `()` have no terms.
#[derive(Clone, Debug)]
pub(super) struct Group {
    pub terms: Vec<PatternTerm>,
    pub span: Range<usize>,
    pub bracketed: bool,
}

impl Group {
    pub fn axes(&self) -> impl Iterator<Item = usize> {
        self.terms.iter().filter_map(|term| match term {
            PatternTerm::Axis(axis) => Some(*axis),
            PatternTerm::Ellipsis => None,
        })
    }

    #[inline]
    pub fn is_bare_ellipsis(&self) -> bool {
        !self.bracketed && matches!(self.terms[..], [PatternTerm::Ellipsis])
    }

    /// Whether it makes one axis of several.
    #[inline]
    pub fn merges(&self) -> bool {
        self.bracketed && !matches!(self.terms[..], [] | [PatternTerm::Axis(_)])
    }
}

type SideGroups = Vec<Group>;

/// The axes, the left side and the right side.
pub(super) fn parse(text: &str) -> Result<(Vec<PatternAxis>, SideGroups, SideGroups), ParseError> {
    let mut parser = Parser {
        text,
        axes: Vec::new(),
        left: None,
        side: Vec::new(),
        open: None,
        has_ellipsis: false,
    };
    for span in tokens(text) {
        parser.take(span.clone()).map_err(|problem| ParseError(span, problem))?;
    }
    if let Some(group) = parser.open {
        return Err(ParseError(group.span, "this `(` is never closed".into()));
    }
    let Some(left) = parser.left else {
        return Err(ParseError(0..text.len(), "a pattern needs `->` between its two sides".into()));
    };
    if left.is_empty() || parser.side.is_empty() {
        let problem = "each side needs an axis, because Burn has no rank 0; write `1` for one";
        return Err(ParseError(0..text.len(), problem.into()));
    }
    Ok((parser.axes, left, parser.side))
}

/// The number of names before the `*` of a pack's pattern, and after it.
pub(super) fn around_star(text: &str) -> Result<(usize, usize), ParseError> {
    let mut seen = Vec::new();
    for span in tokens(text) {
        let token = &text[span.clone()];
        let is_name = token.starts_with(char::is_alphabetic) && !token.ends_with('_');
        if token != "*" && !is_name {
            let token = token.escape_debug();
            return Err(ParseError(
                span,
                format!("unexpected `{token}`; the pattern has names and one `*`"),
            ));
        }
        if seen.contains(&token) {
            return Err(ParseError(span, format!("`{token}` stands twice")));
        }
        seen.push(token);
    }
    match seen.iter().position(|&token| token == "*") {
        Some(before) => Ok((before, seen.len() - before - 1)),
        None => {
            Err(ParseError(0..text.len(), "the pattern needs a `*` for the packed axes".into()))
        }
    }
}

fn in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Words, runs of dots, arrows and single other characters.
fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut rest = text;
    core::iter::from_fn(move || {
        rest = rest.trim_start();
        let start = text.len() - rest.len();
        rest = match rest.chars().next()? {
            first if in_word(first) => rest.trim_start_matches(in_word),
            '.' => rest.trim_start_matches('.'),
            first => rest.strip_prefix("->").unwrap_or(&rest[first.len_utf8()..]),
        };
        Some(start..text.len() - rest.len())
    })
}

struct Parser<'a> {
    text: &'a str,
    axes: Vec<PatternAxis>,
    /// Set once the arrow is passed.
    left: Option<Vec<Group>>,
    side: Vec<Group>,
    open: Option<Group>,
    has_ellipsis: bool,
}

type Problem = String;

impl Parser<'_> {
    fn take(&mut self, span: Range<usize>) -> Result<(), Problem> {
        let token = &self.text[span.clone()];
        match token {
            "(" if self.open.is_some() => return Err("groups cannot be nested".into()),
            "(" => self.open = Some(Group { terms: Vec::new(), span, bracketed: true }),
            ")" => {
                let mut group = self.open.take().ok_or("this `)` closes no group")?;
                group.span.end = span.end;
                self.side.push(group);
            }
            "->" if self.open.is_some() => return Err("a group is still open at `->`".into()),
            "->" if self.left.is_some() => return Err("a pattern has only one `->`".into()),
            "->" => {
                self.left = Some(core::mem::take(&mut self.side));
                self.has_ellipsis = false;
            }
            "..." | "…" => {
                if core::mem::replace(&mut self.has_ellipsis, true) {
                    return Err("a side has only one `...`".into());
                }
                self.push(vec![PatternTerm::Ellipsis], span);
            }
            _ if token.starts_with(in_word) => {
                let term = self.word(span.clone())?;
                self.push(term.into_iter().collect(), span);
            }
            _ => {
                return Err(format!(
                    "unexpected `{}`; a pattern has names, numbers, spaces, `( )`, `...` and `->`",
                    token.escape_debug()
                ));
            }
        }
        Ok(())
    }

    fn push(&mut self, terms: Vec<PatternTerm>, span: Range<usize>) {
        match &mut self.open {
            Some(group) => group.terms.extend(terms),
            None => self.side.push(Group { terms, span, bracketed: false }),
        }
    }

    /// The axis that a name or a number stands for; `1` stands for none.
    fn word(&mut self, span: Range<usize>) -> Result<Option<PatternTerm>, Problem> {
        let word = &self.text[span.clone()];
        let mut size = None;
        if word.starts_with(char::is_numeric) {
            match word.parse::<usize>() {
                Ok(1) => return Ok(None),
                Ok(0) => return Err("a number in a pattern must be positive".into()),
                Ok(number) => size = Some(number),
                Err(_) => return Err(format!("`{word}` is neither a name nor a usable number")),
            }
        } else if word.starts_with('_') || word.ends_with('_') {
            return Err(format!("a name cannot start or end with `_`, as `{word}` does"));
        }
        // Each number is an axis of its own, even beside an equal one.
        let same = |axis: &PatternAxis| size.is_none() && self.text[axis.span.clone()] == *word;
        let index = self.axes.iter().position(same).unwrap_or_else(|| {
            self.axes.push(PatternAxis { span, size, on_left: false, on_right: false });
            self.axes.len() - 1
        });
        let axis = &mut self.axes[index];
        let seen = if self.left.is_some() { &mut axis.on_right } else { &mut axis.on_left };
        if core::mem::replace(seen, true) {
            return Err(format!("axis `{word}` stands twice on one side"));
        }
        Ok(Some(PatternTerm::Axis(index)))
    }
}
