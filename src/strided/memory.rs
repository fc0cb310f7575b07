//! Buffers, and what is in them.

use burn::tensor::DType;
use half::{bf16, f16};
use num_traits::AsPrimitive;

/// What a kernel needs to know of a dtype. A copy needs only the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    Bits8,
    Bits16,
    Bits32,
    Bits64,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

impl Element {
    #[inline]
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::F32 | DType::Flex32 => Self::F32,
            DType::F16 => Self::F16,
            DType::BF16 => Self::BF16,
            DType::F64 => Self::F64,
            DType::I8 => Self::I8,
            DType::I16 => Self::I16,
            DType::I32 => Self::I32,
            DType::I64 => Self::I64,
            _ => [Self::Bits8, Self::Bits16, Self::Bits32, Self::Bits64]
                [dtype.size().ilog2() as usize],
        }
    }

    #[inline]
    pub fn width(self) -> usize {
        match self {
            Self::Bits8 | Self::I8 => 1,
            Self::Bits16 | Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::Bits32 | Self::I32 | Self::F32 => 4,
            Self::Bits64 | Self::I64 | Self::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Eight bytes of elements that all have this value.
    pub fn repeated(self, value: f64) -> [u8; 8] {
        fn all<T: bytemuck::Pod>(value: f64) -> [u8; 8]
        where
            f64: AsPrimitive<T>,
        {
            let element: T = value.as_();
            core::array::from_fn(|at| bytemuck::bytes_of(&element)[at % size_of::<T>()])
        }
        match self {
            _ if value.to_bits() == 0 => [0; 8],
            Self::Bits8 => all::<u8>(value),
            Self::Bits16 => all::<u16>(value),
            Self::Bits32 => all::<u32>(value),
            Self::Bits64 => all::<u64>(value),
            Self::I8 => all::<i8>(value),
            Self::I16 => all::<i16>(value),
            Self::I32 => all::<i32>(value),
            Self::I64 => all::<i64>(value),
            Self::F16 => all::<f16>(value),
            Self::BF16 => all::<bf16>(value),
            Self::F32 => all::<f32>(value),
            Self::F64 => all::<f64>(value),
        }
    }
}

/// A buffer that a copy reads: bytes on the CPU, or a binding on a GPU.
pub(crate) trait Memory: Copy {
    fn bytes(self) -> usize;
}

impl Memory for &[u8] {
    fn bytes(self) -> usize {
        self.len()
    }
}

/// An input's storage, in elements. Its shape is the one that the operation gives it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source<'a, M> {
    pub memory: M,
    pub element: Element,
    pub offset: usize,
    pub strides: &'a [isize],
}
