//! Reads a pattern while the program is compiled, for the ranks that the macros need.
//!
//! A `const fn` cannot allocate, so this is a second reader; a test holds it to the first.

use crate::limits::MAX_PATTERN_BYTES;

/// Which of einops' functions a macro stands for.
#[derive(Clone, Copy, Debug)]
pub enum EinopsFunction {
    /// `rearrange!`
    Rearrange,
    /// `repeat!`
    Repeat,
    /// `reduce!`
    Reduce,
}

/// What one side of a pattern says of a tensor's rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SideRank {
    /// The axes that are written out.
    pub rank: usize,
    /// Whether a bare `...` stands for more.
    pub open: bool,
}

/// The two sides of a pattern for which `sizes` are given.
///
/// # Panics
/// If the pattern is wrong for every input, which in a constant is a compile error.
pub const fn sides(function: EinopsFunction, text: &str, sizes: &[&str]) -> [SideRank; 2] {
    assert!(text.len() <= MAX_PATTERN_BYTES, "the pattern is too long");
    let (left, right) = halves(text);
    let mut at = 0;
    while at < sizes.len() {
        let uses = count(left, sizes[at]) + count(right, sizes[at]);
        assert!(uses > 0, "a size is given for a name that is not an axis of the pattern");
        assert!(!is_among(sizes[at], sizes.split_at(at).0), "a size is given twice");
        at += 1;
    }
    [side(function, true, left, right, sizes), side(function, false, right, left, sizes)]
}

const fn side(
    function: EinopsFunction,
    is_left: bool,
    text: &str,
    other: &str,
    sizes: &[&str],
) -> SideRank {
    let may_be_alone = matches!(
        (function, is_left),
        (EinopsFunction::Reduce, true) | (EinopsFunction::Repeat, false)
    );
    let mut side = SideRank { rank: 0, open: false };
    // Inside a group, the number of its axes that have no size.
    let mut group: Option<usize> = None;
    let mut rest = text;
    while let Some((token, after)) = next(rest) {
        rest = after;
        if same(token, "(") {
            assert!(group.is_none(), "groups cannot be nested");
            group = Some(0);
            side.rank += 1;
        } else if same(token, ")") {
            assert!(group.is_some(), "a `)` closes no group");
            group = None;
        } else if same(token, "...") {
            assert!(count(text, token) == 1, "a side has only one `...`");
            let shared = count(other, token) > 0 || (is_left && may_be_alone);
            assert!(shared, "`...` must stand on both sides or on neither");
            assert!(!is_left || group.is_none(), "`...` cannot stand inside a group on the left");
            side.open = group.is_none();
        } else {
            let unknown = match number(token) {
                Some(number) => {
                    assert!(number > 0, "a number in a pattern must be positive");
                    assert!(number == 1 || may_be_alone, "a number cannot stand on this side");
                    false
                }
                None => {
                    assert!(count(text, token) == 1, "an axis stands twice on one side");
                    let shared = count(other, token) > 0;
                    assert!(shared || may_be_alone, "an axis is missing from the other side");
                    assert!(shared || is_left || is_among(token, sizes), "a new axis needs a size");
                    is_left && !is_among(token, sizes)
                }
            };
            match &mut group {
                Some(unknowns) => {
                    *unknowns += unknown as usize;
                    assert!(*unknowns < 2, "two axes of a group are unknown; give a size for one");
                }
                None => side.rank += 1,
            }
        }
    }
    assert!(group.is_none(), "a `(` is never closed");
    assert!(side.rank > 0 || side.open, "each side needs an axis; write `1` for one");
    side
}

/// The value of a number, or `None` for a name.
const fn number(word: &str) -> Option<usize> {
    let (first, last) = (word.as_bytes()[0], word.as_bytes()[word.len() - 1]);
    assert!(in_word(character(word)), "a pattern has names, numbers, `( )`, `...` and one `->`");
    assert!(first != b'_' && last != b'_', "a name cannot start or end with `_`");
    match usize::from_str_radix(word, 10) {
        Ok(number) => Some(number),
        Err(_) if first.is_ascii_digit() => panic!("a word is neither a name nor a usable number"),
        Err(_) => None,
    }
}

const fn halves(text: &str) -> (&str, &str) {
    let mut rest = text;
    while let Some((token, after)) = next(rest) {
        if same(token, "->") {
            return (text.split_at(text.len() - rest.len()).0, after);
        }
        rest = after;
    }
    panic!("a pattern needs `->` between its two sides")
}

/// The first token, and what follows it.
const fn next(mut text: &str) -> Option<(&str, &str)> {
    while !text.is_empty() && character(text).is_whitespace() {
        text = text.split_at(character(text).len_utf8()).1;
    }
    if text.is_empty() {
        return None;
    }
    let first = character(text);
    let mut end = first.len_utf8();
    while end < text.len() {
        let later = character(text.split_at(end).1);
        let arrow = first == '-' && later == '>' && end == 1;
        if !(arrow || (first == '.' && later == '.') || (in_word(first) && in_word(later))) {
            break;
        }
        end += later.len_utf8();
    }
    let (token, rest) = text.split_at(end);
    Some((if first == '…' { "..." } else { token }, rest))
}

/// Unicode's tables are out of reach here, so only its blocks of symbols are left out. The
/// first reader finds the rest when the program runs.
const fn in_word(character: char) -> bool {
    match character {
        '\0'..='\u{7f}' => character.is_ascii_alphanumeric() || character == '_',
        '\u{2000}'..='\u{206f}' | '\u{2190}'..='\u{2bff}' => false,
        _ => !character.is_whitespace(),
    }
}

/// The first character of a text that is not empty.
const fn character(text: &str) -> char {
    let bytes = text.as_bytes();
    let len = bytes[0].leading_ones() as usize;
    let (mut code, mut at) = (bytes[0] as u32 & (0x7f >> len), 1);
    while at < len {
        code = code << 6 | (bytes[at] as u32 & 0x3f);
        at += 1;
    }
    char::from_u32(code).expect("a str is UTF-8")
}

const fn count(mut text: &str, wanted: &str) -> usize {
    let mut count = 0;
    while let Some((token, rest)) = next(text) {
        count += same(token, wanted) as usize;
        text = rest;
    }
    count
}

const fn is_among(name: &str, names: &[&str]) -> bool {
    matches!(names, [first, rest @ ..] if same(first, name) || is_among(name, rest))
}

const fn same(a: &str, b: &str) -> bool {
    let (a, b, mut at) = (a.as_bytes(), b.as_bytes(), 0);
    while at < a.len() && at < b.len() && a[at] == b[at] {
        at += 1;
    }
    at == a.len() && at == b.len()
}
