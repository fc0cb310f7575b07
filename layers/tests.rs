use alloc::{string::ToString, vec, vec::Vec};

use burn::tensor::Slice;

use super::types::*;
use crate::error::Cause;
use crate::limits::{MAX_ELEMENTS, MAX_PIECES, MAX_RANK};
use crate::plan::*;

fn planned(rule: impl Plan<Op = ShapeOp>, shapes: &[&[usize]]) -> Result<ShapeOp, Cause> {
    rule.checked().and_then(|rule| rule.try_plan(shapes)).map_err(|error| error.cause().clone())
}

fn output(rule: impl OneToOne, shape: &[usize]) -> Result<Vec<usize>, Cause> {
    planned(rule, &[shape]).map(|plan| plan.output_shape(0).to_vec())
}

fn pieces(rule: impl Plan<Op = ShapeOp>, shape: &[usize]) -> Result<Vec<Vec<usize>>, Cause> {
    let plan = planned(rule, &[shape])?;
    Ok((0..plan.output_count()).map(|piece| plan.output_shape(piece).to_vec()).collect())
}

fn joined(rule: impl Plan<Op = ShapeOp>, shapes: &[&[usize]]) -> Result<Partition, Cause> {
    let ShapeOp::Join(partition) = planned(rule, shapes)? else { panic!("not a join") };
    Ok(partition)
}

fn reshape(target: &[isize], allow_zero: bool) -> ReshapeLayerConfig {
    ReshapeLayerConfig::new(target.into()).with_allow_zero(allow_zero)
}

fn onnx(starts: &[i64], ends: &[i64], axes: &[i64], steps: &[i64]) -> SliceLayerConfig {
    SliceLayerConfig::onnx(starts, ends, axes, steps)
}

fn ranges(bounds: &[(i64, Option<i64>, i64)]) -> SliceLayerConfig {
    let range = |&(start, end, step): &(i64, Option<i64>, i64)| Slice {
        start: start as isize,
        end: end.map(|end| end as isize),
        step: step as isize,
    };
    SliceLayerConfig::ranges(bounds.iter().map(range).collect::<Vec<_>>())
}

fn selected(rule: SliceLayerConfig, len: usize) -> Vec<i64> {
    let window = planned(rule, &[&[len]]).unwrap().window(0).unwrap();
    let step = window.sub_axes().first().map_or(1, |sub_axis| sub_axis.step);
    (0..window.piece()[0] as isize).map(|at| (window.starts()[0] + at * step) as i64).collect()
}

#[test]
fn slices_select_what_walking_the_indices_selects() {
    let bounds = || (-7..=7).chain([i64::MIN, i64::MAX]);
    for len in 0..=5i64 {
        let from_end = |index: i64| if index < 0 { index + len } else { index };
        for (start, end) in bounds().flat_map(|start| bounds().map(move |end| (start, end))) {
            for step in [1, 2, 3, -1, -2, i64::MAX, i64::MIN] {
                let positions = |inside: &dyn Fn(&i64) -> bool| -> Vec<i64> {
                    let indices = (0..len).map(|at| if step < 0 { len - 1 - at } else { at });
                    indices.filter(inside).step_by(step.unsigned_abs() as usize).collect()
                };
                let upward = |at: &i64| (from_end(start)..from_end(end)).contains(at);
                let downward = |at: &i64| from_end(end) < *at && *at <= from_end(start);
                assert_eq!(
                    selected(ranges(&[(start, Some(end), step)]), len as usize),
                    positions(&upward)
                );
                let python = if step < 0 { positions(&downward) } else { positions(&upward) };
                assert_eq!(selected(onnx(&[start], &[end], &[0], &[step]), len as usize), python);
            }
        }
    }
}

#[test]
fn slices_have_defaults_and_check_their_lists() {
    assert_eq!(output(onnx(&[1, 2], &[9, 9], &[], &[]), &[4, 4, 4]), Ok(vec![3, 2, 4]));
    assert_eq!(output(onnx(&[1], &[9], &[-1], &[]), &[4, 4]), Ok(vec![4, 3]));
    assert_eq!(output(ranges(&[(0, None, 1)]), &[4, 5]), Ok(vec![4, 5]));
    let count = |what, found| Err(Cause::Count { what, found, expected: 1 });
    assert_eq!(output(onnx(&[0], &[], &[], &[]), &[4]), count("ends", 0));
    assert_eq!(output(onnx(&[0], &[1], &[0, 1], &[]), &[4]), count("axes", 2));
    assert_eq!(output(onnx(&[0], &[1], &[], &[1, 1]), &[4]), count("steps", 2));
    assert_eq!(output(onnx(&[0], &[1], &[2], &[0]), &[4]), Err(Cause::ZeroStep { axis: 2 }));
    assert_eq!(
        output(ranges(&[(0, None, 1), (0, None, 0)]), &[4]),
        Err(Cause::ZeroStep { axis: 1 })
    );
    assert_eq!(
        output(ranges(&[(0, None, 1); 2]), &[4]),
        Err(Cause::AxisOutOfRange { axis: 1, rank: 1 })
    );
    assert_eq!(
        output(onnx(&[0; 2], &[1; 2], &[1, -1], &[]), &[4, 4]),
        Err(Cause::RepeatedAxis { axis: 1 })
    );
}

#[test]
fn reshape_infers_keeps_and_refuses() {
    assert_eq!(output(reshape(&[0, -1, 2], false), &[3, 4, 5]), Ok(vec![3, 10, 2]));
    assert_eq!(output(reshape(&[0, -1], false), &[0, 4, 5]), Ok(vec![0, 20]));
    assert_eq!(output(reshape(&[4, 0], true), &[0, 4]), Ok(vec![4, 0]));
    assert_eq!(output(reshape(&[-1, 2], true), &[6]), Ok(vec![3, 2]));
    assert_eq!(output(reshape(&[5, -1], false), &[12]), Err(Cause::ElementCount { elements: 12 }));
    assert_eq!(
        output(reshape(&[12, 0], false), &[12]),
        Err(Cause::AxisOutOfRange { axis: 1, rank: 1 })
    );
    assert_eq!(output(reshape(&[], false), &[1]), Err(Cause::RankZero));
    for invalid in [reshape(&[-2], false), reshape(&[-1, -1], false), reshape(&[-1, 0], true)] {
        assert!(matches!(invalid.check(), Err(Cause::InvalidTarget { .. })));
    }
}

#[test]
fn axis_rules_give_numpy_shapes() {
    assert_eq!(output(ExpandDimsLayerConfig::new(vec![-1, -4]), &[2, 3]), Ok(vec![1, 2, 3, 1]));
    assert_eq!(
        output(ExpandDimsLayerConfig::new(vec![3]), &[2, 3]),
        Err(Cause::AxisOutOfRange { axis: 3, rank: 3 })
    );
    assert_eq!(output(SqueezeLayerConfig::new(vec![-1]), &[1, 3, 1]), Ok(vec![1, 3]));
    assert_eq!(
        output(SqueezeLayerConfig::new(vec![1]), &[1, 3]),
        Err(Cause::NotUnit { axis: 1, len: 3 })
    );
    assert_eq!(output(SqueezeLayerConfig::new(vec![0]), &[1]), Err(Cause::RankZero));
    assert_eq!(
        output(FlattenLayerConfig::new().with_start(1).with_end(-2), &[2, 3, 4, 5]),
        Ok(vec![2, 12, 5])
    );
    assert_eq!(
        output(FlattenLayerConfig::new().with_start(1).with_end(1), &[2, 3]),
        Ok(vec![2, 3])
    );
    assert_eq!(
        output(FlattenLayerConfig::new().with_start(1).with_end(0), &[2, 3]),
        Err(Cause::BackwardRange { start: 1, end: 0 })
    );
    assert_eq!(output(PermuteLayerConfig::new(vec![2, 0, -2]), &[2, 3, 4]), Ok(vec![4, 2, 3]));
    assert_eq!(
        output(PermuteLayerConfig::new(vec![0]), &[2, 3]),
        Err(Cause::Count { what: "axes", found: 1, expected: 2 })
    );
}

#[test]
fn faults_that_need_no_shape_are_found_at_init() {
    let repeated = Err(Cause::RepeatedAxis { axis: -2 });
    assert_eq!(ExpandDimsLayerConfig::new(vec![-2, 0, -2]).check(), repeated);
    assert_eq!(SqueezeLayerConfig::new(vec![-2, -2]).check(), repeated);
    assert_eq!(onnx(&[0; 2], &[0; 2], &[-2, -2], &[]).check(), repeated);
    assert_eq!(
        PermuteLayerConfig::new(vec![0, 2]).check(),
        Err(Cause::AxisOutOfRange { axis: 2, rank: 2 })
    );
}

#[test]
fn splits_follow_their_three_rules() {
    let lens = |config: SplitLayerConfig, len| pieces(config, &[len]).map(|shapes| shapes.concat());
    assert_eq!(lens(SplitLayerConfig::chunks(-1, 4), 5), Ok(vec![2, 2, 1, 0]));
    assert_eq!(lens(SplitLayerConfig::balanced(-1, 4), 14), Ok(vec![4, 4, 3, 3]));
    assert_eq!(lens(SplitLayerConfig::sizes(-1, vec![2, 0, 3]), 5), Ok(vec![2, 0, 3]));
    assert_eq!(
        lens(SplitLayerConfig::sizes(-1, vec![usize::MAX, 6]), 5),
        Err(Cause::SizesMismatch { axis: 0, total: usize::MAX as u128 + 6, len: 5 })
    );
    assert_eq!(lens(SplitLayerConfig::balanced(-1, 0), 5), Err(Cause::NoPieces));
    assert_eq!(pieces(UnstackLayerConfig::new(1), &[2, 3, 4]), Ok(vec![vec![2, 4]; 3]));
    assert_eq!(pieces(UnstackLayerConfig::new(0), &[2]), Err(Cause::RankZero));
}

#[test]
fn joins_place_each_input_and_name_the_one_that_differs() {
    let concat = joined(ConcatLayerConfig::new(-1), &[&[2, 3], &[2, 0], &[2, 4]]).unwrap();
    assert_eq!((concat.shape(), concat.axis(), concat.count()), (&[2, 7][..], 1, 3));
    assert_eq!((concat.range(2), &concat.piece_shape(2)[..]), (3..7, &[2, 4][..]));
    let stack = joined(StackLayerConfig::new(-1), &[&[2, 3][..]; 4]).unwrap();
    assert_eq!((stack.shape(), stack.axis()), (&[2, 3, 4][..], 2));
    assert_eq!((stack.range(3), &stack.piece_shape(3)[..]), (3..4, &[2, 3][..]));
    assert!(matches!(
        joined(ConcatLayerConfig::new(0), &[&[1, 3], &[2, 3], &[1, 4]]),
        Err(Cause::ShapeMismatch { input: 2, axis: 1, .. })
    ));
    assert!(matches!(
        joined(StackLayerConfig::new(0), &[&[1, 3], &[2, 3]]),
        Err(Cause::ShapeMismatch { input: 1, axis: 0, .. })
    ));
    assert!(matches!(
        joined(ConcatLayerConfig::new(0), &[&[1, 3], &[3]]),
        Err(Cause::RankMismatch { input: 1, .. })
    ));
    assert_eq!(joined(ConcatLayerConfig::new(0), &[]), Err(Cause::NoInputs));
}

#[test]
fn limits_are_exact() {
    assert_eq!(checked_size(&[MAX_ELEMENTS / 2, 2]), Ok(MAX_ELEMENTS));
    assert_eq!(checked_size(&[MAX_ELEMENTS, 0]), Ok(0));
    for shape in [[MAX_ELEMENTS + 1, 1, 1], [MAX_ELEMENTS, 0, 2], [usize::MAX; 3]] {
        assert!(matches!(checked_size(&shape), Err(Cause::TooLarge { .. })));
    }
    assert_eq!(checked_size(&[1; MAX_RANK]), Ok(1));
    assert!(matches!(checked_size(&[1; MAX_RANK + 1]), Err(Cause::Limit { .. })));
    assert!(matches!(
        joined(ConcatLayerConfig::new(0), &[&[2], &[usize::MAX]]),
        Err(Cause::TooLarge { .. })
    ));
    let join = |count| StackLayerConfig::new(0).try_plan(&vec![&[1][..]; count]);
    assert!(join(MAX_PIECES).is_ok() && join(MAX_PIECES + 1).is_err());
}

#[test]
fn a_move_that_changes_no_order_is_a_reshape_and_an_adjoint_undoes_an_adjoint() {
    let is_reshape = |plan: Result<ShapeOp, Cause>| matches!(plan, Ok(ShapeOp::Reshape { .. }));
    assert!(is_reshape(planned(PermuteLayerConfig::new(vec![1, 0, 2]), &[&[1, 3, 4]])));
    assert!(is_reshape(planned(PermuteLayerConfig::new(vec![1, 0]), &[&[0, 3]])));
    assert!(is_reshape(planned(RollLayerConfig::new(vec![6], vec![0]), &[&[3]])));
    assert!(is_reshape(planned(UnfoldLayerConfig::new(0, 2, 2), &[&[6]])));
    let plans = [
        planned(PermuteLayerConfig::new(vec![2, 0, 1]), &[&[2, 3, 4]]),
        planned(UnfoldLayerConfig::new(0, 3, 2), &[&[8]]),
        planned(ConcatLayerConfig::new(0), &[&[2], &[3]]),
        planned(TakeLayerConfig::new(0), &[&[2, 3], &[5]]),
    ];
    for plan in plans.map(Result::unwrap) {
        assert!(plan.adjoint() != plan && plan.adjoint().adjoint() == plan, "{plan:?}");
    }
}

#[test]
fn windows_and_partitions_refuse_to_leave_their_shape() {
    fn refused<T>(make: impl FnOnce() -> T + std::panic::UnwindSafe) -> bool {
        std::panic::catch_unwind(make).is_err()
    }
    let window =
        |first, step| move || Window::of_spans(&[5], [3][..].into(), &[Span::new(first, 3, step)]);
    assert!(!refused(window(0, 2)) && !refused(window(4, -2)));
    for (first, step) in [(1, 2), (3, -2), (0, isize::MAX), (4, isize::MIN), (usize::MAX, 1)] {
        assert!(refused(window(first, step)));
    }
    assert!(refused(|| Partition::along([5][..].into(), 0, [3, 2, 5][..].into())));
    assert!(refused(|| Partition::along([5][..].into(), 0, [3, 4][..].into())));
}

#[test]
fn labels_show_the_settings() {
    let labels: [(&dyn Rule, &str); 12] = [
        (&ConcatLayerConfig::new(1), "ConcatLayer(axis 1)"),
        (&StackLayerConfig::new(-1), "StackLayer(axis -1)"),
        (&UnstackLayerConfig::new(0), "UnstackLayer(axis 0)"),
        (&SplitLayerConfig::sizes(1, vec![1, 2]), "SplitLayer(axis 1, sizes [1, 2])"),
        (&SplitLayerConfig::balanced(1, 3), "SplitLayer(axis 1, 3 balanced)"),
        (&ranges(&[(0, None, 1), (1, Some(-1), 2)]), "SliceLayer(s![.., 1..-1;2])"),
        (&onnx(&[1], &[2], &[], &[]), "SliceLayer(starts [1], ends [2], axes [], steps [])"),
        (&reshape(&[4, 0], true), "ReshapeLayer(shape [4, 0], zero allowed)"),
        (&ExpandDimsLayerConfig::new(vec![0]), "ExpandDimsLayer(axes [0])"),
        (&SqueezeLayerConfig::new(vec![0]), "SqueezeLayer(axes [0])"),
        (&PermuteLayerConfig::new(vec![1, 0]), "PermuteLayer(axes [1, 0])"),
        (&FlattenLayerConfig::new().with_start(1).with_end(-1), "FlattenLayer(axes 1 to -1)"),
    ];
    labels.iter().for_each(|(rule, label)| assert_eq!(rule.label(), *label));
    let error = SplitLayerConfig::sizes(1, vec![1; 10_000])
        .try_plan(&[&[2, 3][..]])
        .unwrap_err()
        .to_string();
    assert!(
        error.len() < 300 && error.ends_with("axis 1 has length 3; input shape [2, 3]"),
        "{error}"
    );
}
