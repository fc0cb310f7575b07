//! Runs a formula's instructions on one block of numbers, each as a loop that vectorises.

use core::slice::{from_raw_parts, from_raw_parts_mut};
use core::{marker::PhantomData, mem::MaybeUninit, ops::Range};

use num_traits::{Float, Zero};

use super::super::kernel::Kernel;
use super::functions::Functions;
use crate::formula::{Instruction, Op};

/// A program's instructions, and where each of its registers lies.
pub(crate) struct Registers<'a> {
    pub instructions: &'a [Instruction],
    pub places: &'a [*mut u8],
}

/// The loop runs over the numbers of a block, from 0. Each register has room for them and is
/// aligned. A register that an instruction writes overlaps no other. The constants and the inputs
/// that are read are initialised.
pub(crate) struct RunInstructions<F>(PhantomData<F>);

impl<F: Functions> Kernel for RunInstructions<F> {
    type Work<'a> = Registers<'a>;

    #[inline(always)]
    unsafe fn run(work: &Registers<'_>, numbers: Range<usize>) {
        let (len, zero) = (numbers.end, F::Number::zero());
        for &Instruction { op, to, of } in work.instructions {
            // SAFETY: the caller's promise. An instruction reads only what has been written, and
            // not what it writes itself.
            let (to, [x, y]) = unsafe {
                let read = |register: usize| {
                    from_raw_parts(work.places[register].cast::<F::Number>(), len)
                };
                (
                    from_raw_parts_mut(work.places[to].cast::<MaybeUninit<F::Number>>(), len),
                    [read(of[0]), read(of[1])],
                )
            };
            // Not a closure, which could be left out of line, without the vector instructions.
            macro_rules! each {
                ($x:ident $($y:ident)? => $result:expr) => {
                    for at in 0..len {
                        let $x = x[at];
                        $(let $y = y[at];)?
                        to[at].write($result);
                    }
                };
            }
            macro_rules! in_two_loops {
                ($first:ident, |$x:ident, $half:ident| $result:expr) => {{
                    each!(x => F::$first(x));
                    for at in 0..len {
                        // SAFETY: the first loop has written it.
                        let ($x, $half) = (x[at], unsafe { to[at].assume_init() });
                        to[at].write($result);
                    }
                }};
            }
            match op {
                Op::Add => each!(x y => x + y),
                Op::Sub => each!(x y => x - y),
                Op::Mul => each!(x y => x * y),
                Op::Div => each!(x y => x / y),
                Op::Neg => each!(x => -x),
                Op::Sqrt => each!(x => Float::sqrt(x)),
                Op::Relu | Op::IfPositive => each!(x y => if x <= zero { zero } else { y }),
                Op::Exp => each!(x => F::exp(x)),
                Op::Log => each!(x => F::log(x)),
                Op::Tanh => each!(x => F::tanh(x)),
                Op::Sigmoid => in_two_loops!(decay, |x, decay| F::sigmoid(x, decay)),
                Op::Silu => in_two_loops!(decay, |x, decay| F::silu(x, decay)),
                Op::Gelu => in_two_loops!(bell, |x, bell| F::gelu(x, bell)[0]),
                Op::GeluSlope => in_two_loops!(bell, |x, bell| F::gelu(x, bell)[1]),
                Op::GeluTanh => each!(x => F::gelu_tanh(x)[0]),
                Op::GeluTanhSlope => each!(x => F::gelu_tanh(x)[1]),
                Op::Constant(_) => unreachable!("a constant is no instruction"),
            }
        }
    }
}
