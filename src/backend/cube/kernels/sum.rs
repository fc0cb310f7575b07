//! The reduction kernel. Each output element has a fixed team of threads, so every run adds in the
//! same order.

use std::prelude::rust_2024::*;

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::super::launch::{Binding, COUNT, INPUT, LANE_STRIDE, LaunchTable, RANK, batches};
use super::nan::has_nan_bits;
use super::*;
use crate::backend::widened;
use crate::plan::ReduceOp;
use crate::strided::{Combine, CopyPlan, Element, SumRegion};

/// A thread adds this many terms, and then their sum to its total. So a hundred million terms
/// pass through at most 150 roundings each.
const RUN: u32 = 16;
/// The members of a team that add up the others' totals.
const FIRST_ROUND: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum SumStage {
    Whole,
    /// Several threads share the addends of each element, and write their partial sums to a matrix.
    Parts,
    /// The input has each element's total already.
    Totals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct SumVariant {
    stage: SumStage,
    op: ReduceOp,
    is_f32: bool,
    divides: bool,
    onto: bool,
    /// Whether several threads of a cube add up each element.
    in_teams: bool,
}

#[cube]
#[allow(clippy::eq_op, reason = "only a NaN differs from itself")]
fn combined<A: Numeric>(total: A, value: A, #[comptime] form: SumVariant) -> A {
    let mut result = total + value;
    if comptime![matches!(form.op, ReduceOp::Max | ReduceOp::Min)] {
        let mut wins = value > total;
        if comptime![form.op == ReduceOp::Min] {
            wins = value < total;
        }
        // A shader's compiler may assume that no comparison meets a NaN, so the bits decide.
        if comptime![form.is_f32] {
            let is_nan = has_nan_bits(f32::cast_from(value));
            let was_nan = has_nan_bits(f32::cast_from(total));
            wins = is_nan || (wins && !was_nan);
        } else {
            wins = wins || value != value;
        }
        result = select(wins, value, total);
    }
    result
}

/// Combines the addends number `part`, `part + parts` and so on of one output element, counted
/// across all its inputs.
#[cube]
fn collect<I: Numeric, A: Numeric, O: Numeric>(
    input: &[I],
    output: &Tensor<O>,
    row: usize,
    index: u32,
    part: u32,
    parts: u32,
    #[comptime] form: SumVariant,
) -> A {
    let rank = word(output, row + RANK) as usize;
    let mut total = A::from_int(0);
    let mut earlier = A::from_int(0);
    let mut run = 0u32;
    let mut addend = part;
    let mut term = word(output, row + INPUT) as usize;
    let mut addends = word(output, term + 1);
    while addends > 0 {
        let mut origin = word(output, term);
        let mut rest = index;
        for axis in 0..rank {
            let (quotient, at) = divide(output, row + AXES + AXIS_WORDS * axis, rest);
            origin += at * word(output, term + 3 + axis);
            rest = quotient;
        }
        // A maximum or a minimum has one input, and any of its elements can be the first value.
        if comptime![matches!(form.op, ReduceOp::Max | ReduceOp::Min)] {
            total = A::cast_from(input[origin as usize]);
        }
        let addend_rank = word(output, term + 2) as usize;
        let addend_axes = term + 3 + rank;
        while addend < addends {
            let mut src = origin;
            let mut left = addend;
            for axis in 0..addend_rank {
                let fields = addend_axes + (DIVISOR_WORDS + 1) * axis;
                let mut at = left;
                if axis + 1 < addend_rank {
                    let (quotient, remainder) = divide(output, fields, left);
                    left = quotient;
                    at = remainder;
                }
                src += at * word(output, fields + DIVISOR_WORDS);
            }
            total = combined::<A>(total, A::cast_from(input[src as usize]), form);
            addend += parts;
            if comptime![matches!(form.op, ReduceOp::Sum | ReduceOp::Mean)] {
                run += 1;
                if run == RUN {
                    earlier += total;
                    total = A::from_int(0);
                    run = 0;
                }
            }
        }
        addend -= addends;
        term = addend_axes + (DIVISOR_WORDS + 1) * addend_rank;
        addends = word(output, term + 1);
    }
    if comptime![matches!(form.op, ReduceOp::Sum | ReduceOp::Mean)] {
        total += earlier;
    }
    total
}

#[cube(launch_unchecked)]
fn sum_elements<I: Numeric, A: Numeric, O: Numeric>(
    input: &[I],
    output: &mut Tensor<O>,
    rows: &TableRows,
    parts: u32,
    team_bits: u32,
    elements: u32,
    divisor: u32,
    #[comptime] form: SumVariant,
    #[define(I, A, O)] _types: [ElemType; 3],
) {
    let (row, cube) = find_row(&*output, rows);
    let (thread, count) = (cube * CUBE_DIM + UNIT_POS, word(&*output, row + COUNT));
    let (team, slot) = (1u32 << team_bits, thread >> team_bits);
    let (member, part, index) = (thread & (team - 1), slot / count, slot % count);
    let number = word(&*output, row + LANE_STRIDE) + index;
    let mut total = A::from_int(0);
    if part < parts {
        total = if comptime![form.stage == SumStage::Totals] {
            A::cast_from(input[number as usize])
        } else {
            collect::<I, A, O>(
                input,
                &*output,
                row,
                index,
                part * team + member,
                parts * team,
                form,
            )
        };
    }
    if comptime![form.in_teams] {
        let mut totals = Shared::<[A]>::new_slice(CUBE);
        totals[UNIT_POS as usize] = total;
        sync_cube();
        // In two rounds, so that no term passes through many roundings.
        if member < FIRST_ROUND {
            for turn in 1..team / FIRST_ROUND {
                total =
                    combined::<A>(total, totals[(UNIT_POS + turn * FIRST_ROUND) as usize], form);
            }
            totals[UNIT_POS as usize] = total;
        }
        sync_cube();
        if member == 0 {
            for other in 1..min(team, FIRST_ROUND) {
                total = combined::<A>(total, totals[(UNIT_POS + other) as usize], form);
            }
        }
    }
    if part < parts && member == 0 {
        if comptime![form.stage == SumStage::Parts] {
            output[(part * elements + number) as usize] = O::cast_from(total);
        } else {
            let (_src, dst, _fastest) = locate(&*output, row, index);
            if comptime![form.divides] {
                total /= A::cast_from(divisor);
            }
            if comptime![form.onto] {
                total += A::cast_from(output[dst as usize]);
            }
            output[dst as usize] = O::cast_from(total);
        }
    }
}

/// How many neighbouring threads share each output element, as a power of two up to `most`. Where
/// the addends are adjacent, one thread for each element would make every thread read another cache
/// line.
pub(in super::super) fn team(sums: &[SumRegion<Binding>], most: usize) -> usize {
    const MIN_ADDENDS_EACH: usize = 4;
    let neighbours = |sum: &SumRegion<Binding>| match sum.terms() {
        [term] => term
            .reduced_axes
            .last()
            .filter(|&&(_, addend_stride)| addend_stride == 1)
            .map_or(1, |&(len, _)| len),
        _ => 1,
    };
    let wanted = sums.iter().map(neighbours).min().unwrap_or(1) / MIN_ADDENDS_EACH;
    1 << wanted.min(most).clamp(1, CUBE).ilog2()
}

/// Writes the sums of a copy plan. With more than one part, `output` is a matrix with a row for
/// each part and a column for each summed element.
pub(in super::super) fn sum(
    copy_plan: &CopyPlan<Binding>,
    input: &CubeTensor,
    output: &CubeTensor,
    [parts, team]: [usize; 2],
) {
    run(
        copy_plan,
        input,
        output,
        if parts == 1 { SumStage::Whole } else { SumStage::Parts },
        [parts, team],
    );
}

/// Writes the sums of a copy plan from their totals, which are in the order of the columns of
/// [`sum()`].
pub(in super::super) fn place(
    copy_plan: &CopyPlan<Binding>,
    totals: &CubeTensor,
    output: &CubeTensor,
) {
    run(copy_plan, totals, output, SumStage::Totals, [1, 1]);
}

fn run(
    copy_plan: &CopyPlan<Binding>,
    input: &CubeTensor,
    output: &CubeTensor,
    stage: SumStage,
    [parts, team]: [usize; 2],
) {
    let (client, sums, Combine { op, divisor, onto }) =
        (&output.client, copy_plan.sums(), copy_plan.combine());
    let elements: usize = sums.iter().map(SumRegion::len).sum();
    let reads = |sum: &SumRegion<Binding>| match stage {
        SumStage::Totals => holds(input, elements * input.elem_size()),
        _ => holds(input, sum.source().bytes) && sum.elements().0 == Element::of(input.dtype),
    };
    let written = if stage == SumStage::Parts {
        parts * elements * output.elem_size()
    } else {
        copy_plan.bytes()
    };
    assert!(
        sums.iter().all(reads) && holds(output, written) && team.is_power_of_two() && team <= CUBE
    );

    let carried = if input.dtype.is_float() { widened(input.dtype) } else { output.dtype };
    let types = [input.dtype, carried, output.dtype].map(element_type);
    let is_f32 = Element::of(carried) == Element::F32;
    let form = SumVariant { stage, op, is_f32, divides: divisor != 1, onto, in_teams: team > 1 };
    let mut before = 0;
    for batch in batches(sums) {
        let mut table = LaunchTable::of_sums(batch, &mut before);
        let (grid, rows) =
            assign_cubes(client, &mut table, |count| (count * parts * team).div_ceil(CUBE));
        let (input, output) = (buffer(input, input.dtype), with_table_as_shape(output, &table));
        let [parts, elements, divisor] = [parts, elements, divisor].map(|number| number as u32);
        // SAFETY: the table describes checked sums, the buffers were checked against them above,
        // and the kernel skips the threads past a row's.
        unsafe {
            sum_elements::launch_unchecked(
                client,
                grid,
                cube_dim(),
                input,
                output,
                rows,
                parts,
                team.ilog2(),
                elements,
                divisor,
                form,
                types,
            );
        }
    }
}
