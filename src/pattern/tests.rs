use alloc::{string::ToString, vec::Vec};

use super::*;
use crate::plan::{Plan, ShapeOp};

type GivenSizes<'a> = &'a [(&'a str, usize)];

fn plan(
    dialect: Dialect,
    text: &str,
    sizes: GivenSizes<'_>,
    shape: &[usize],
) -> Result<ShapeOp, LayerError> {
    Recipe::new(dialect, text, sizes.iter().copied())?.try_plan(&[shape])
}

#[test]
fn patterns_give_einops_shapes() {
    let table: [(&str, GivenSizes<'_>, &[usize], &[usize]); 10] = [
        ("a b c -> c (a b)", &[], &[2, 3, 4], &[4, 6]),
        ("a ... -> ... a", &[], &[2, 3, 4], &[3, 4, 2]),
        ("a ... -> (...) a", &[], &[2, 3, 4], &[12, 2]),
        ("a ... -> (...) a", &[], &[2], &[1, 2]),
        ("... (a b) -> b ... a", &[("b", 2)], &[3, 4, 10], &[2, 3, 4, 5]),
        ("1 a () -> () (a 1) 1 1", &[], &[1, 5, 1], &[1, 5, 1, 1]),
        ("(a b) -> a b", &[("a", 2), (" b ", 3)], &[6], &[2, 3]),
        ("höhe x_1 -> x_1 höhe", &[], &[0, 3], &[3, 0]),
        ("a -> (a 2) 2 n", &[("n", 4)], &[3], &[6, 2, 4]),
        ("a … -> n … a", &[("n", 0)], &[3, 2], &[0, 2, 3]),
    ];
    for (text, sizes, input, output) in table {
        assert_eq!(
            &plan(Dialect::Repeat, text, sizes, input).unwrap().output_shape(0)[..],
            output,
            "{text}"
        );
    }
}

#[test]
fn spacing_changes_nothing() {
    let plan = |text| plan(Dialect::Rearrange, text, &[("i", 2)], &[3, 4, 5]).unwrap();
    let clean = plan("b (h i) ... -> (i b) ... h");
    for typed in ["b(h i)...->(i b)...h", "\tb  ( h\u{a0}i )\r\n ... ->( i b ) ... h\n"] {
        assert_eq!(plan(typed), clean);
    }
}

#[test]
fn the_macros_reader_accepts_what_the_parser_does_with_the_same_ranks() {
    use literal::{EinopsFunction, SideRank, sides};
    let words = [
        "a", "b", "é", "a", "b", "(", ")", "(a b)", "...", "…", "1", "2", "()", "0", "_a", "2a",
        ",", "..",
    ];
    let mut accepted = 0;
    for seed in 0..30_000 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut side = || {
            (0..rng.usize(..4))
                .map(|_| words[rng.usize(..words.len()).min(rng.usize(..30))])
                .collect::<Vec<_>>()
                .join(" ")
        };
        let (text, names) = (format!("{} -> {}", side(), side()), &["a", "b"][..rng.usize(..3)]);
        let (dialect, function) = [
            (Dialect::Rearrange, EinopsFunction::Rearrange),
            (Dialect::Repeat, EinopsFunction::Repeat),
            (Dialect::Reduce(ReduceOp::Sum), EinopsFunction::Reduce),
        ][rng.usize(..3)];
        let side = |groups: &[Group]| {
            let rank = groups.iter().filter(|group| !group.is_bare_ellipsis()).count();
            SideRank { rank, open: rank < groups.len() }
        };
        let parsed = Recipe::new(dialect, &text, names.iter().map(|&name| (name, 2))).ok();
        let read = std::panic::catch_unwind(|| sides(function, &text, names)).ok();
        assert_eq!(
            read,
            parsed.map(|recipe| [side(&recipe.form.left), side(&recipe.form.right)]),
            "{dialect:?} {text} {names:?}"
        );
        accepted += usize::from(read.is_some());
    }
    assert!(accepted > 200, "{accepted}");
}

#[test]
fn each_fault_is_named_and_marked() {
    let table: [(&str, GivenSizes<'_>, &str, &str); 28] = [
        ("a b", &[], "a b", "needs `->`"),
        ("a -> b -> a", &[], "->", "only one `->`"),
        ("a b -> ", &[], "a b -> ", "each side needs an axis"),
        ("-> 1", &[], "-> 1", "each side needs an axis"),
        ("a b -> (a b", &[], "(", "never closed"),
        ("(a b -> a b", &[], "->", "still open"),
        ("a b) -> a b", &[], ")", "closes no group"),
        ("((a) b) -> a b", &[], "(", "nested"),
        ("a, b -> b a", &[], ",", "unexpected `,`"),
        ("a b → b a", &[], "→", "unexpected `→`"),
        ("a .. -> a ..", &[], "..", "unexpected `..`"),
        ("... a ... -> a", &[], "...", "only one `...`"),
        ("a ... -> a", &[], "...", "both sides"),
        ("a b -> a b ...", &[], "...", "both sides"),
        ("(a ...) -> a ...", &[], "(a ...)", "inside a group"),
        ("a a -> a", &[], "a", "twice on one side"),
        ("_a b -> b", &[], "_a", "start or end with `_`"),
        ("a_ b -> b", &[], "a_", "start or end with `_`"),
        ("a b -> a b 0", &[], "0", "positive"),
        ("2a b -> b", &[], "2a", "neither a name"),
        ("(a 2) b -> a b", &[], "2", "cannot stand on the left"),
        ("a b -> a", &[], "b", "missing from the right"),
        ("a b -> a b c", &[], "c", "need RepeatLayer"),
        ("(a b) c -> a b c", &[], "(a b)", "both unknown"),
        ("a b -> b a", &[("c", 2)], "a b -> b a", "`c`, which is not an axis"),
        ("a b c -> c b a", &[], "a b c", "needs rank 3, but the input has rank 2"),
        ("a b -> b a", &[("b", 5)], "b", "length 6, but `b` = 5 is given"),
        ("a 1 -> a", &[], "1", "must have length 1"),
    ];
    for (text, sizes, marked, words) in table {
        let error = plan(Dialect::Rearrange, text, sizes, &[4, 6]).unwrap_err();
        let Cause::Pattern { problem, span, .. } = error.cause() else { panic!("{error}") };
        assert!(problem.contains(words) && &text[span.clone()] == marked, "{error}");
    }
}

#[test]
fn sizes_and_ranks_are_checked() {
    let table: [(&str, GivenSizes<'_>, &str); 6] = [
        ("a b -> a b n", &[], "needs a size"),
        ("a b -> a b 2", &[("2", 2)], "not an axis"),
        ("a b -> b a", &[("a", 4), ("a", 4)], "given twice"),
        ("(a b) c -> a b c", &[("a", 0)], "cannot be inferred beside `a` = 0"),
        ("a b c ... -> a b c ...", &[], "at least rank 3"),
        ("a -> a", &[], "needs rank 1"),
    ];
    for (text, sizes, words) in table {
        let message = plan(Dialect::Repeat, text, sizes, &[4, 6]).unwrap_err().to_string();
        assert!(message.starts_with("RepeatLayer: ") && message.contains(words), "{message}");
    }
}

#[test]
fn an_error_points_into_the_pattern() {
    let (text, sizes) = ("b c (h i) (w j) -> b (h w) (i j c)", [("i", 16), ("j", 16)]);
    let error = plan(Dialect::Rearrange, text, &sizes, &[8, 3, 30, 32]).unwrap_err().to_string();
    assert_eq!(
        error.lines().collect::<Vec<_>>(),
        [
            "RearrangeLayer: axis `h` has length 30, which `i` = 16 does not divide",
            "  b c (h i) (w j) -> b (h w) (i j c)",
            "      ^^^^^                           input shape [8, 3, 30, 32]",
        ]
    );
    let recipe = Recipe::new(Dialect::Repeat, " a  ->\na n", [("n", 2)]);
    assert_eq!(recipe.unwrap().label(), "RepeatLayer(a -> a n, n = 2)");
}
