//! Picks the machine code for a tiling.

use half::{bf16, f16};

use super::block::{Block, Routine};
use super::columns::{self, ColumnsEntry};
use super::convert::Convert;
use super::portable::{Deinterleave, General, Interleave, Transpose};
use super::rows::Rows;
#[cfg(target_arch = "x86_64")]
use super::x86;
use crate::strided::{Element, Kernel, MAX_STREAMS, Tiling};

/// A [`Routine`] compiled for one instruction set.
pub(super) type Entry = unsafe fn(&Block<'_>);

/// An instruction set that this CPU has; only [`Isa::available`] makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Isa(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
}

impl Isa {
    /// The fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let levels = [
            #[cfg(target_arch = "x86_64")]
            x86::has_avx2().then_some(Level::Avx2),
            Some(Level::Portable),
        ];
        levels.into_iter().flatten().map(Self)
    }

    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self(Level::Portable))
    }

    /// `bypass_cache` says that the output is too large to be found in a cache afterwards.
    #[inline]
    pub fn entry(self, tiling: &Tiling, elements: (Element, Element), bypass_cache: bool) -> Entry {
        match self.0 {
            Level::Portable => entry::<Portable>(tiling, elements, bypass_cache),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => entry::<x86::Avx2>(tiling, elements, bypass_cache),
        }
    }

    pub fn columns(self) -> ColumnsEntry {
        match self.0 {
            Level::Portable => columns::copy,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => x86::copy_columns,
        }
    }
}

/// The routines of one instruction set. `W` is the size of `T`.
pub(super) trait Routines {
    fn compile<R: Routine>() -> Entry;

    fn rows(_run_bytes: usize, _bypass_cache: bool) -> Entry {
        Self::compile::<Rows>()
    }

    fn interleave<T: Copy, const W: usize, const K: usize>() -> Entry {
        Self::compile::<Interleave<T, K>>()
    }

    fn deinterleave<T: Copy, const W: usize, const K: usize>() -> Entry {
        Self::compile::<Deinterleave<T, K>>()
    }

    /// `N` units fill 16 bytes, and `H` units fill 8.
    fn transpose<T: Copy, const W: usize, const N: usize, const H: usize>() -> Entry {
        Self::compile::<Transpose<T>>()
    }
}

struct Portable;

impl Routines for Portable {
    fn compile<R: Routine>() -> Entry {
        R::run
    }
}

fn entry<S: Routines>(tiling: &Tiling, elements: (Element, Element), bypass_cache: bool) -> Entry {
    let (streams, unit) = tiling.streams_and_unit();
    match (tiling.kernel, unit) {
        (Kernel::Rows, _) => S::rows(unit, bypass_cache),
        (Kernel::Convert, _) => conversion::<S>(elements),
        (kernel, 1) => by_unit::<S, u8, 1, 16, 8>(kernel, streams),
        (kernel, 2) => by_unit::<S, u16, 2, 8, 4>(kernel, streams),
        (kernel, 4) => by_unit::<S, u32, 4, 4, 2>(kernel, streams),
        (kernel, 8) => by_unit::<S, u64, 8, 2, 1>(kernel, streams),
        _ => unreachable!("only rows and conversions take other units"),
    }
}

fn by_unit<S: Routines, T: Copy, const W: usize, const N: usize, const H: usize>(
    kernel: Kernel,
    streams: usize,
) -> Entry {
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
        Kernel::Interleave => by_streams!(interleave: 2 3 4 5 6 7),
        Kernel::Deinterleave => by_streams!(deinterleave: 2 3 4 5 6 7),
        Kernel::Transpose => S::transpose::<T, W, N, H>(),
        _ => S::compile::<General<T>>(),
    }
}

fn conversion<S: Routines>(elements: (Element, Element)) -> Entry {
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
