//! Runs a formula's instructions on one tile, each as a loop over vectors.
//!
//! An instruction computes no more than its operands call for. If they are all the same along a row,
//! as a mean and a constant are, it computes one vector for each row. If they are the same in each row,
//! as a bias is, it computes one row.

use core::{cell::Cell, marker::PhantomData, ops::Range};

use num_traits::{Float, One, Zero};

use super::super::copy::block::prefetch;
use super::super::kernel::Kernel;
use super::super::reduce::arithmetic::{Acc, Add, Extreme, Reduction};
use super::functions::Functions;
use super::registers::{Numbers, Register};
use super::sums::{RunningTotals, reduce_rows};
use crate::backend::flex::tiles::LANES;
use crate::formula::{Arithmetic, Instruction, Op};

/// A program's instructions on one tile.
pub(crate) struct Execution<'a> {
    pub instructions: &'a [Instruction],
    pub registers: &'a [Register],
    /// The tile's rows, and their length.
    pub lens: [usize; 2],
    /// `None` unless the formula reduces rows that are longer than the tile's.
    pub sweep: Option<Sweep<'a>>,
    /// Where the operands' next tiles are likely to lie. Each instruction prefetches one as it goes.
    pub ahead: &'a [Numbers],
}

/// One pass over rows that span several tiles.
#[derive(Clone, Copy)]
pub(crate) struct Sweep<'a> {
    pub number: usize,
    pub is_first_tile: bool,
    /// For each register, one for each row.
    pub totals: &'a [Cell<f64>],
}

/// The constants, and the inputs that are read, have their values. Each register's storage and output
/// have room for the tile, and overlap nothing else. If the rows are shorter than a vector, then all
/// values lie in their storage, which is initialised for a vector past the tile, and no
/// register has an output.
pub(crate) struct RunInstructions<F>(PhantomData<F>);

impl<F: Functions> Kernel for RunInstructions<F> {
    type Work<'a> = Execution<'a>;

    #[inline(always)]
    unsafe fn run(work: &Execution<'_>, _: Range<usize>) {
        let mut ahead = work.ahead.iter();
        for instruction in work.instructions {
            if work.sweep.is_some_and(|sweep| !instruction.sweeps.contains(&sweep.number)) {
                continue;
            }
            // SAFETY: the caller's promise. An instruction reads only what has been written, and not what
            // it writes itself.
            unsafe {
                match instruction.op {
                    Op::RowSum => reduce::<F::Number, Add, 1>(work, instruction),
                    Op::RowDot => reduce::<F::Number, Add, 2>(work, instruction),
                    Op::RowMax => reduce::<F::Number, Extreme<true>, 1>(work, instruction),
                    Op::Broadcast => broadcast::<F::Number>(work, instruction),
                    _ => map::<F>(work, instruction, &mut ahead),
                }
            }
        }
    }
}

/// Reduces the product of so many operands over each row.
///
/// # Safety
/// As for [`RunInstructions`], and the instruction's operands have their values.
#[inline(always)]
unsafe fn reduce<T: Acc + Float, R: Reduction, const FACTORS: usize>(
    work: &Execution<'_>,
    &Instruction { to, of, .. }: &Instruction,
) {
    let (rows, register): (usize, &Register) = (work.lens[0], &work.registers[to]);
    register.value.set(Numbers::packed(register.storage, rows, size_of::<T>(), [false, true]));
    let running = work.sweep.map(|Sweep { totals, is_first_tile, .. }| RunningTotals {
        totals: &totals[to * rows..][..rows],
        is_first_tile,
    });
    let factors: [Numbers; FACTORS] =
        core::array::from_fn(|side| work.registers[of[side]].value.get());
    // SAFETY: the caller's promise.
    unsafe { reduce_rows::<T, R, FACTORS>(factors, work.lens, running, register.storage.cast()) }
}

/// # Safety
/// As for [`reduce`].
#[inline(always)]
unsafe fn broadcast<T: Copy>(work: &Execution<'_>, &Instruction { to, of, .. }: &Instruction) {
    let (numbers, register): (Numbers, &Register) =
        (work.registers[of[0]].value.get(), &work.registers[to]);
    let rows: usize = if numbers.stride == 0 { 1 } else { work.lens[0] };
    register.value.set(Numbers::packed(register.storage, LANES, size_of::<T>(), [rows > 1, false]));
    for row in 0..rows {
        // SAFETY: the caller's promise.
        unsafe {
            register
                .storage
                .cast::<[T; LANES]>()
                .add(row)
                .write([numbers.at::<T>(0, row).read(); LANES])
        };
    }
}

/// # Safety
/// As for [`RunInstructions`], and the instruction's operands have their values.
#[inline(always)]
unsafe fn map<F: Functions>(
    work: &Execution<'_>,
    &Instruction { op, to, of, is_per_row, .. }: &Instruction,
    ahead: &mut core::slice::Iter<'_, Numbers>,
) {
    let lens: [usize; 2] = if is_per_row { [1, work.lens[0]] } else { work.lens };
    let value = |side: usize| work.registers[of[side]].value.get();
    let ([x, y, z, w], register) = ([value(0), value(1), value(2), value(3)], &work.registers[to]);
    let rows_differ: bool =
        lens[0] > 1 && x.row_stride | y.row_stride | z.row_stride | w.row_stride != 0;
    let numbers_differ: bool = x.stride | y.stride | z.stride | w.stride != 0;
    let mut rows: usize = if rows_differ { lens[0] } else { 1 };
    let mut len: usize = if numbers_differ { lens[1] } else { LANES };
    let result: Numbers = match register.output.get() {
        Some(output) if numbers_differ && rows == lens[0] => output,
        _ => Numbers::packed(
            register.storage,
            len,
            size_of::<F::Number>(),
            [rows_differ, numbers_differ],
        ),
    };
    register.value.set(result);
    let next: Numbers =
        if !is_per_row && [rows, len] == lens { *ahead.next().unwrap_or(&result) } else { result };
    if rows_differ
        && result.is_flat(len)
        && x.is_flat(len)
        && y.is_flat(len)
        && z.is_flat(len)
        && w.is_flat(len)
    {
        (rows, len) = (1, rows * len);
    }
    // After the whole vectors comes one that ends with the row, and overlaps them. If the row is shorter
    // than that, the vector runs on into the next row, which is written after it.
    let (mut first, mut vectors): (usize, usize) = (0, (len / LANES).max(1));
    loop {
        // SAFETY: the caller's promise, and the vectors stay inside the rows or the storage.
        unsafe { map_vectors::<F>(op, [result, x, y, z, w, next], first, [rows, vectors]) };
        if first + vectors * LANES >= len {
            return;
        }
        (first, vectors) = (len - LANES, 1);
    }
}

/// # Safety
/// In each row, so many vectors from the position `first` on can be written in the first of `values`,
/// and read in the next four. The last is prefetched.
#[inline(always)]
unsafe fn map_vectors<F: Functions>(
    op: Op,
    values: [Numbers; 6],
    first: usize,
    [rows, vectors]: [usize; 2],
) {
    let [result, x, y, z, w, next] = values;
    let (zero, one, numbers) = (F::Number::zero(), F::Number::one(), [F::Number::zero(); LANES]);
    // These are no closures, which could be left out of line, without the vector instructions.
    macro_rules! each_vector {
        ($($name:ident = $value:ident),* => $vector:expr) => {
            for row in 0..rows {
                let mut to: *mut [F::Number; LANES] = result.at(row, first);
                $(let mut $name: *const [F::Number; LANES] = $value.at(row, first);)*
                let mut ahead: *const u8 = next.at(row, first);
                for _ in 0..vectors {
                    prefetch(ahead, 1);
                    ahead = ahead.wrapping_offset(next.stride * LANES as isize);
                    // SAFETY: the caller's promise.
                    unsafe {
                        $(let $name = $name.read_unaligned();)*
                        to.write_unaligned($vector);
                    }
                    to = to.wrapping_add(1);
                    $($name = $name.wrapping_byte_offset($value.stride * LANES as isize);)*
                }
            }
        };
    }
    macro_rules! each {
        ($($name:ident = $value:ident),* => $number:expr) => {
            each_vector!($($name = $value),* => {
                let mut vector: [F::Number; LANES] = numbers;
                for lane in 0..LANES {
                    $(let $name = $name[lane];)*
                    vector[lane] = $number;
                }
                vector
            })
        };
    }
    // A long function runs as two loops, because a shorter loop keeps more vectors in flight.
    macro_rules! in_two_loops {
        ($first:ident, |$a:ident, $half:ident| $number:expr) => {{
            each!(a = x => F::$first(a));
            each!($a = x, $half = result => $number);
        }};
    }
    macro_rules! pair {
        ($inner:tt, $outer:ident) => {
            match $outer {
                Arithmetic::Add => each!(a = x, b = y, c = z => (a $inner b) + c),
                Arithmetic::Sub => each!(a = x, b = y, c = z => (a $inner b) - c),
                Arithmetic::Mul => each!(a = x, b = y, c = z => (a $inner b) * c),
                Arithmetic::Div => each!(a = x, b = y, c = z => (a $inner b) / c),
                Arithmetic::SwappedSub => each!(a = x, b = y, c = z => c - (a $inner b)),
                Arithmetic::SwappedDiv => each!(a = x, b = y, c = z => c / (a $inner b)),
            }
        };
    }
    macro_rules! compare {
        ($operator:tt) => {
            each!(a = x, b = y => if a $operator b { one } else { zero })
        };
    }
    match op {
        Op::Add => each!(a = x, b = y => a + b),
        Op::Sub => each!(a = x, b = y => a - b),
        Op::Mul => each!(a = x, b = y => a * b),
        Op::Div => each!(a = x, b = y => a / b),
        Op::Pair(Arithmetic::Add, outer) => pair!(+, outer),
        Op::Pair(Arithmetic::Sub, outer) => pair!(-, outer),
        Op::Pair(Arithmetic::Mul, outer) => pair!(*, outer),
        Op::Pair(Arithmetic::Div, outer) => pair!(/, outer),
        Op::Affine(Arithmetic::Add) => each!(a = x, b = y, c = z, d = w => (a + b) * c + d),
        Op::Affine(Arithmetic::Sub) => each!(a = x, b = y, c = z, d = w => (a - b) * c + d),
        Op::Affine(Arithmetic::Mul) => each!(a = x, b = y, c = z, d = w => (a * b) * c + d),
        Op::Affine(Arithmetic::Div) => each!(a = x, b = y, c = z, d = w => (a / b) * c + d),
        Op::Neg => each!(a = x => -a),
        Op::Abs => each!(a = x => Float::abs(a)),
        Op::Recip => each!(a = x => one / a),
        Op::Sqrt => each!(a = x => Float::sqrt(a)),
        Op::Relu | Op::IfPositive => each!(a = x, b = y => if a <= zero { zero } else { b }),
        Op::Min => each!(a = x, b = y => Extreme::<false>::apply(a, b)),
        Op::Max => each!(a = x, b = y => Extreme::<true>::apply(a, b)),
        Op::Clamp => {
            each!(a = x, low = y, high = z => Extreme::<false>::apply(Extreme::<true>::apply(a, low), high))
        }
        Op::Greater => compare!(>),
        Op::GreaterEqual => compare!(>=),
        Op::Lower => compare!(<),
        Op::LowerEqual => compare!(<=),
        Op::Equal => compare!(==),
        Op::Select => each!(condition = x, a = y, b = z => if condition == zero { b } else { a }),
        Op::Exp => each!(a = x => F::exp(a)),
        Op::Log => each!(a = x => F::log(a)),
        Op::Log1p => each!(a = x => F::log1p(a)),
        Op::Powf => each!(a = x, b = y => F::powf(a, b)),
        Op::Sin | Op::Cos => each_vector!(a = x => F::sines(a, op == Op::Cos)),
        Op::Erf => each!(a = x => F::erf(a)),
        Op::Tanh => each!(a = x => F::tanh(a)),
        Op::Sigmoid => in_two_loops!(decay, |a, decay| F::sigmoid(a, decay)),
        Op::Softplus => in_two_loops!(decay, |a, decay| F::softplus(a, decay)),
        Op::Silu => in_two_loops!(decay, |a, decay| F::silu(a, decay)),
        Op::Gelu => in_two_loops!(bell, |a, bell| F::gelu(a, bell)[0]),
        Op::GeluSlope => in_two_loops!(bell, |a, bell| F::gelu(a, bell)[1]),
        Op::GeluTanh => each!(a = x => F::gelu_tanh(a)[0]),
        Op::GeluTanhSlope => each!(a = x => F::gelu_tanh(a)[1]),
        Op::RowSum | Op::RowDot | Op::RowMax | Op::Broadcast => unreachable!("it is no map"),
        Op::Constant(_)
        | Op::RowLength
        | Op::Detach
        | Op::Dropout(_)
        | Op::GradientIf
        | Op::Square
        | Op::RowMean
        | Op::Affine(Arithmetic::SwappedSub | Arithmetic::SwappedDiv)
        | Op::Pair(Arithmetic::SwappedSub | Arithmetic::SwappedDiv, _) => {
            unreachable!("no program has this instruction")
        }
    }
}
