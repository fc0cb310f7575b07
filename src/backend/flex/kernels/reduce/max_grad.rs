//! The gradient of a maximum or a minimum, in one pass over memory. Equal elements share the
//! gradient. Each step finds its extremes, counts the elements that equal them and writes their
//! shares, while its part of the input is in the cache.

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Range;

use half::{bf16, f16};
use num_traits::{Float, One, Zero};

use super::super::isa::Isa;
use super::super::kernel::Kernel;
use super::super::parallel::parallel_for;
use super::accumulator::{Accumulator, CHUNK, Scratch};
use super::arithmetic::{Add, Extreme, Reduction, Summand};
use super::groups::fold_groups;
use super::sums::{SumSteps, store};
use crate::backend::flex::tiles::Thresholds;
use crate::plan::ReduceOp;
use crate::strided::{Combine, CopyPlan, Element, offsets};

/// The steps write the input's gradient, which has the input's layout. The pointer is the output's
/// gradient, which has the output's layout.
struct MaxGradWork<'a>(SumSteps<'a>, *const u8);

// SAFETY: that gradient is only read, and the steps are `Sync`.
unsafe impl Sync for MaxGradWork<'_> {}

struct MaxGrad<T, R>(PhantomData<(T, R)>);

impl<T: Summand<Acc: Float>, R: Reduction> Kernel for MaxGrad<T, R> {
    type Work<'a> = MaxGradWork<'a>;

    #[inline(always)]
    unsafe fn run(MaxGradWork(steps, grad): &MaxGradWork<'_>, numbers: Range<usize>) {
        let (zero, one, group) = (T::Acc::zero(), T::Acc::one(), steps.group);
        let (stride, reduced_axes) = steps.lines(&steps.sum.terms()[0]);
        let (mut carried, mut cursor) = (Accumulator::<T::Acc>::new(), steps.cursor(numbers.start));
        let (mut folded, mut best, mut shares, mut line) =
            (Scratch::new(), Scratch::new(), Scratch::new(), Scratch::new());
        let combine = Combine { op: ReduceOp::Sum, divisor: 1, onto: false };
        for _ in numbers {
            let (len, grad_stride) = steps.extent(&cursor);
            let (width, input) = (CHUNK.min(len * group), steps.sum.source().as_ptr().cast::<T>());
            let (best, shares, line) = (best.first(width), shares.first(width), line.first(width));
            // Runs `$body` for each line of the step, with its values and its offset.
            macro_rules! each_line {
                (|$values:ident, $offset:ident| $body:expr) => {
                    for done in (0..len * group).step_by(CHUNK) {
                        for addend_offset in offsets(reduced_axes) {
                            let $offset = cursor.src + done as isize + addend_offset;
                            let $values = &mut line[..width.min(len * group - done)];
                            T::widen_line(input.offset($offset), stride, $values);
                            $body
                        }
                    }
                };
            }
            // SAFETY: the sum is checked. Its source is as large as the destination, and reaches
            // each element from one step only. The gradient is as large as the sum's own output.
            unsafe {
                spread(
                    steps.totals::<T, T::Acc, R>(&cursor, &mut carried, &mut folded),
                    group,
                    best,
                );
                shares.fill(zero);
                each_line!(|values, offset| {
                    for ((count, &value), &best) in shares.iter_mut().zip(&*values).zip(&*best) {
                        *count = *count + if (value == best) | value.is_nan() { one } else { zero };
                    }
                });
                let ties = folded.first(len);
                fold_groups::<_, Add>(shares, group.min(CHUNK), ties);
                T::widen_line(
                    grad.cast::<T>().add(steps.sum.dst()).offset(cursor.dst),
                    grad_stride,
                    &mut line[..len],
                );
                ties.iter_mut().zip(&*line).for_each(|(ties, &grad)| *ties = grad / *ties);
                spread(ties, group, shares);
                each_line!(|values, offset| {
                    for ((value, &share), &best) in values.iter_mut().zip(&*shares).zip(&*best) {
                        *value = if (*value == best) | value.is_nan() { share } else { zero };
                    }
                    match stride {
                        1 => store(values, steps.out.cast::<T>().offset(offset), 1, combine),
                        _ => store(values, steps.out.cast::<T>().offset(offset), stride, combine),
                    }
                });
            }
            cursor.advance();
        }
    }
}

/// Writes each value `group` times, as far as there is room.
#[inline(always)]
fn spread<W: Copy>(values: &[W], group: usize, to: &mut [W]) {
    #[inline(always)]
    fn small<W: Copy, const G: usize>(values: &[W], to: &mut [W]) {
        to.as_chunks_mut::<G>()
            .0
            .iter_mut()
            .zip(values)
            .for_each(|(group, &value)| *group = [value; G]);
    }
    match group {
        1 => small::<W, 1>(values, to),
        2 => small::<W, 2>(values, to),
        3 => small::<W, 3>(values, to),
        4 => small::<W, 4>(values, to),
        _ => to.chunks_mut(group).zip(values).for_each(|(group, &value)| group.fill(value)),
    }
}

/// Initialises every byte of `out`, with the gradient of the input of a maximum or a minimum.
///
/// # Panics
/// Unless the input is dense floats, and `out` and `grad` have its size and the output's.
pub(crate) fn max_grad(
    extreme: &CopyPlan<&[u8]>,
    grad: &[u8],
    out: &mut [MaybeUninit<u8>],
    isa: Isa,
    limits: &Thresholds,
) {
    let [sum] = extreme.sums() else { panic!("a reduction is one sum") };
    let ((element, same), bytes) = (sum.elements(), out.len());
    assert!(element == same && grad.len() == extreme.bytes() && sum.source().len() == bytes);
    assert!(bytes.is_multiple_of(element.width()) && sum.reads_once(bytes / element.width()));
    macro_rules! entry {
        ($max:literal) => {
            match element {
                Element::F16 => isa.kernel::<MaxGrad<f16, Extreme<$max>>>(),
                Element::BF16 => isa.kernel::<MaxGrad<bf16, Extreme<$max>>>(),
                Element::F32 => isa.kernel::<MaxGrad<f32, Extreme<$max>>>(),
                Element::F64 => isa.kernel::<MaxGrad<f64, Extreme<$max>>>(),
                _ => unreachable!("only floats have a gradient"),
            }
        };
    }
    let entry = if extreme.combine().op == ReduceOp::Max { entry!(true) } else { entry!(false) };
    let work = &MaxGradWork(
        SumSteps::by_lines(sum, extreme.combine(), out.as_mut_ptr().cast()),
        grad.as_ptr(),
    );
    // SAFETY: the sizes are checked, the buffers borrowed, and each step is run once. The CPU has
    // the instruction set.
    parallel_for(work.0.count(), 2 * bytes, limits, &|numbers| unsafe { entry(work, numbers) });
}
