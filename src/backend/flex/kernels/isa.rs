//! Picks each kernel's machine code for the instruction sets that this CPU has.

use half::{bf16, f16};

#[cfg(all(target_arch = "x86_64", feature = "std"))]
use super::avx512;
use super::copy::convert::{Convert, RoundedOnce};
use super::copy::portable::{Gather, General};
use super::copy::routines::{CopyFn, InstructionSet, Portable};
use super::copy::rows::Rows;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use super::copy::vector;
use super::formula::dropout::{DrawMask, MaskTile};
use super::formula::execute::{Execution, RunInstructions};
use super::formula::functions::Double;
use super::formula::single::Single;
use super::formula::sums::{AddTile, TileSum};
use super::formula::transfer::{Cast, CopyPairs, CopyTile, PairTransfer, Transfer};
use super::kernel::{Kernel, KernelFn};
use super::reduce::arithmetic::{Add, Extreme, Reduction, Summand};
use super::reduce::sums::{Reduce, SumSteps};
use crate::backend::flex::tiles::{CopyKernel, MAX_STREAMS, Tiling};
use crate::plan::ReduceOp;
use crate::strided::Element;

/// An instruction set that this CPU has; only [`Isa::available`] makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Isa(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Portable,
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    Vectors,
    /// Formulas are bound by arithmetic, and use AVX-512. Copies gain nothing from it.
    #[cfg(all(target_arch = "x86_64", feature = "std"))]
    Avx512,
}

impl Isa {
    /// The fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let levels = [
            #[cfg(all(target_arch = "x86_64", feature = "std"))]
            avx512::is_available().then_some(Level::Avx512),
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            vector::is_available().then_some(Level::Vectors),
            Some(Level::Portable),
        ];
        levels.into_iter().flatten().map(Self)
    }

    /// Whether the kernels that use a shuffle table are fast here.
    pub fn has_vectors(self) -> bool {
        self.0 != Level::Portable
    }

    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self(Level::Portable))
    }

    #[inline]
    pub fn entry(self, tiling: &Tiling, elements: (Element, Element)) -> CopyFn {
        match self.0 {
            Level::Portable => entry::<Portable>(tiling, elements),
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            _ => entry::<vector::Vectors>(tiling, elements),
        }
    }

    pub fn kernel<'a, T: Kernel>(self) -> KernelFn<T::Work<'a>> {
        match self.0 {
            Level::Portable => portable::<T>(),
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            _ => vector::kernel::<T> as KernelFn<T::Work<'a>>,
        }
    }

    /// [`Self::kernel`], with the widest vectors that there are.
    #[inline]
    fn widest<'a, T: Kernel>(self) -> KernelFn<T::Work<'a>> {
        #[cfg(all(target_arch = "x86_64", feature = "std"))]
        if self.0 == Level::Avx512 {
            return avx512::kernel::<T>;
        }
        self.kernel::<T>()
    }

    /// The instructions of a formula that computes in f32 or f64.
    #[inline]
    pub fn execution<'a>(self, precision: Element) -> KernelFn<Execution<'a>> {
        match (precision, self.has_vectors()) {
            // Without `std`, a fused multiply-add is a call into a library.
            (Element::F32, true) => {
                self.widest::<RunInstructions<Single<{ cfg!(feature = "std") }>>>()
            }
            (Element::F32, false) => portable::<RunInstructions<Single<false>>>(),
            _ => self.kernel::<RunInstructions<Double>>(),
        }
    }

    pub fn draw_mask(self, precision: Element) -> KernelFn<MaskTile> {
        match precision {
            Element::F32 => self.widest::<DrawMask<f32>>(),
            _ => portable::<DrawMask<f64>>(),
        }
    }

    /// For terms in the precision, and totals that are at least as wide.
    pub fn add_tile(self, precision: Element, width: usize) -> KernelFn<TileSum> {
        match (precision, width) {
            (Element::F32, 4) => self.kernel::<AddTile<f32, f32>>(),
            (Element::F32, _) => self.widest::<AddTile<f32, f64>>(),
            _ => portable::<AddTile<f64, f64>>(),
        }
    }

    #[inline]
    pub fn copy_tile<const TO_PLACE: bool>(self, element: Element) -> KernelFn<Transfer> {
        match element.width() {
            1 => self.kernel::<CopyTile<u8, TO_PLACE>>(),
            2 => self.kernel::<CopyTile<u16, TO_PLACE>>(),
            4 => self.kernel::<CopyTile<u32, TO_PLACE>>(),
            _ => self.kernel::<CopyTile<u64, TO_PLACE>>(),
        }
    }

    /// `None` for elements that are seldom in pairs.
    #[inline]
    pub fn copy_pairs<const TO_PLACES: bool>(self, width: usize) -> Option<KernelFn<PairTransfer>> {
        match width {
            2 => Some(self.kernel::<CopyPairs<u16, TO_PLACES>>()),
            4 => Some(self.kernel::<CopyPairs<u32, TO_PLACES>>()),
            _ => None,
        }
    }

    /// From any element to the precision, f32 or f64, or else from that to another float.
    #[inline]
    pub fn cast(self, element: Element, precision: Element, to_place: bool) -> KernelFn<Transfer> {
        macro_rules! pairs {
            ($to_place:literal: $($from:ident $from_type:ty => $($to:ident $to_type:ty),*;)*) => {
                match if $to_place { (element, precision) } else { (precision, element) } {
                    $($((Element::$from, Element::$to) => self.kernel::<Cast<$from_type, $to_type, $to_place>>(),)*)*
                    _ => unreachable!("a formula computes in f32 or f64, and gives floats"),
                }
            };
        }
        if !to_place {
            return pairs! { false:
                F32 f32 => F16 f16, BF16 bf16, F64 f64;
                F64 f64 => F32 f32;
                F64 RoundedOnce => F16 f16, BF16 bf16;
            };
        }
        pairs! { true:
            F32 f32 => F64 f64;
            F64 f64 => F32 f32;
            F16 f16 => F32 f32, F64 f64;
            BF16 bf16 => F32 f32, F64 f64;
            Bits8 u8 => F32 f32, F64 f64;
            Bits16 u16 => F32 f32, F64 f64;
            Bits32 u32 => F32 f32, F64 f64;
            Bits64 u64 => F32 f32, F64 f64;
            I8 i8 => F32 f32, F64 f64;
            I16 i16 => F32 f32, F64 f64;
            I32 i32 => F32 f32, F64 f64;
            I64 i64 => F32 f32, F64 f64;
        }
    }

    pub fn reduction<'a>(
        self,
        elements: (Element, Element),
        op: ReduceOp,
    ) -> KernelFn<SumSteps<'a>> {
        match (elements, op) {
            ((Element::F16, Element::F32), ReduceOp::Sum | ReduceOp::Mean) => {
                self.kernel::<Reduce<f16, f32, Add>>()
            }
            ((Element::BF16, Element::F32), ReduceOp::Sum | ReduceOp::Mean) => {
                self.kernel::<Reduce<bf16, f32, Add>>()
            }
            ((from, to), ReduceOp::Sum) if from != to && to.width() == 4 => widening::<i32>(from),
            ((from, to), ReduceOp::Sum) if from != to && to.width() == 8 => widening::<i64>(from),
            ((from, to), _) if from != to => unreachable!("only sums are widened"),
            (_, ReduceOp::Max) => self.reduction_by::<Extreme<true>>(elements.0),
            (_, ReduceOp::Min) => self.reduction_by::<Extreme<false>>(elements.0),
            _ => self.reduction_by::<Add>(elements.0),
        }
    }

    fn reduction_by<'a, R: Reduction>(self, element: Element) -> KernelFn<SumSteps<'a>> {
        // Each kernel costs every user time to compile, and ints are seldom reduced.
        match element {
            Element::F16 => self.kernel::<Reduce<f16, f16, R>>(),
            Element::BF16 => self.kernel::<Reduce<bf16, bf16, R>>(),
            Element::F32 => self.kernel::<Reduce<f32, f32, R>>(),
            Element::F64 => self.kernel::<Reduce<f64, f64, R>>(),
            Element::Bits8 => portable::<Reduce<u8, u8, R>>(),
            Element::Bits16 => portable::<Reduce<u16, u16, R>>(),
            Element::Bits32 => portable::<Reduce<u32, u32, R>>(),
            Element::Bits64 => portable::<Reduce<u64, u64, R>>(),
            Element::I8 => portable::<Reduce<i8, i8, R>>(),
            Element::I16 => portable::<Reduce<i16, i16, R>>(),
            Element::I32 => portable::<Reduce<i32, i32, R>>(),
            Element::I64 => portable::<Reduce<i64, i64, R>>(),
        }
    }
}

/// A sum of narrow ints into `O`, or into the unsigned int with the same bits.
fn widening<'a, O>(from: Element) -> KernelFn<SumSteps<'a>>
where
    O: Summand<Acc: From<u8> + From<u16> + From<i8> + From<i16>>,
{
    match from {
        Element::Bits8 => portable::<Reduce<u8, O, Add>>(),
        Element::Bits16 => portable::<Reduce<u16, O, Add>>(),
        Element::I8 => portable::<Reduce<i8, O, Add>>(),
        Element::I16 => portable::<Reduce<i16, O, Add>>(),
        _ => unreachable!("only halves and narrow ints are widened"),
    }
}

fn portable<'a, T: Kernel>() -> KernelFn<T::Work<'a>> {
    T::run
}

fn entry<S: InstructionSet>(tiling: &Tiling, elements: (Element, Element)) -> CopyFn {
    let (streams, unit) = tiling.streams_and_unit();
    match (tiling.kernel(), unit) {
        (CopyKernel::Rows, _) => S::compile::<Rows>(),
        (CopyKernel::Streamed, _) => S::streamed(),
        (CopyKernel::Pixels, _) => S::pixels(unit),
        (CopyKernel::Convert, _) => conversion::<S>(elements),
        (CopyKernel::Shuffle, _) => S::shuffle(),
        (kernel, 1) => by_unit::<S, u8, 1, 16, 8>(kernel, streams),
        (kernel, 2) => by_unit::<S, u16, 2, 8, 4>(kernel, streams),
        (kernel, 4) => by_unit::<S, u32, 4, 4, 2>(kernel, streams),
        (kernel, 8) => by_unit::<S, u64, 8, 2, 1>(kernel, streams),
        _ => unreachable!("only rows and conversions take other units"),
    }
}

fn by_unit<S: InstructionSet, T: Copy, const W: usize, const N: usize, const H: usize>(
    kernel: CopyKernel,
    streams: usize,
) -> CopyFn {
    macro_rules! by_streams {
        ($routine:ident: $($count:literal)*) => {
            match streams {
                $($count => S::$routine::<T, W, $count>(),)*
                MAX_STREAMS => S::$routine::<T, W, MAX_STREAMS>(),
                _ => unreachable!("more streams make a transpose"),
            }
        };
    }
    match kernel {
        CopyKernel::Interleave => by_streams!(interleave: 2 3 4 5 6 7),
        CopyKernel::Deinterleave => by_streams!(deinterleave: 2 3 4 5 6 7),
        CopyKernel::Listed => S::listed::<T, W, N>(),
        CopyKernel::Gather => Portable::compile::<Gather<T>>(),
        CopyKernel::Transpose => S::transpose::<T, W, N, H>(),
        _ => S::compile::<General<T>>(),
    }
}

fn conversion<S: InstructionSet>(elements: (Element, Element)) -> CopyFn {
    macro_rules! pairs {
        ($($a:ident $a_type:ty, $b:ident $b_type:ty;)*) => {
            match elements {
                $(
                    (Element::$a, Element::$b) => S::compile::<Convert<$a_type, $b_type>>(),
                    (Element::$b, Element::$a) => S::compile::<Convert<$b_type, $a_type>>(),
                )*
                _ => unreachable!("only floats are converted"),
            }
        };
    }
    pairs! {
        F32 f32, F16 f16;
        F32 f32, BF16 bf16;
        F32 f32, F64 f64;
        F64 f64, F16 f16;
        F64 f64, BF16 bf16;
        F16 f16, BF16 bf16;
    }
}
