//! What both scatter kernels are given: the indices with their values, and the table.

use super::indices::Indices;
use crate::plan::{Lookup, Update};
use crate::strided::Element;

/// Dense indices and values for a lookup whose rows are not empty.
pub(crate) struct ScatterValues<'a> {
    pub lookup: &'a Lookup,
    pub indices: Indices<'a>,
    pub values: &'a [u8],
    pub element: Element,
    pub update: Update,
    /// Whether the elements are bools, which are added by `or`.
    pub is_bool: bool,
}

impl ScatterValues<'_> {
    /// Whether one running total in the table's own dtype would lose too much.
    pub(crate) fn needs_wide_totals(&self) -> bool {
        /// So many terms stay within 1e-5 in one f32 total.
        const MAX_F32_TERMS: usize = 128;
        match (self.update, self.element) {
            (Update::Add, Element::F16 | Element::BF16) => self.lookup.max_terms() > 1,
            (Update::Add, Element::F32) => self.lookup.max_terms() > MAX_F32_TERMS,
            _ => false,
        }
    }
}

/// A dense table that is being written.
#[derive(Clone, Copy)]
pub(crate) struct ScatterTable {
    /// What it held, unless that is zeros. It may be `out`.
    pub before: Option<*const u8>,
    pub out: *mut u8,
}

// SAFETY: threads read and write different parts of the table.
unsafe impl Sync for ScatterTable {}

impl ScatterTable {
    pub fn is_in_place(self) -> bool {
        self.before == Some(self.out.cast_const())
    }

    /// Gives these elements of the output their earlier values.
    ///
    /// # Safety
    /// The table has them, and nobody else uses them.
    #[inline(always)]
    pub unsafe fn keep<T>(self, first: usize, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let out = self.out.cast::<T>().add(first).cast::<u8>();
            match self.before {
                None => out.write_bytes(0, len * size_of::<T>()),
                Some(_) if self.is_in_place() => {}
                Some(before) => super::super::copy::rows::copy_run(
                    before.add(first * size_of::<T>()),
                    out,
                    len * size_of::<T>(),
                ),
            }
        }
    }
}

/// The kernel for a scatter's dtype. Signed and unsigned ints add alike.
macro_rules! typed_kernel {
    ($kernel:ident, $scattered:expr, $isa:expr) => {{
        use $crate::backend::flex::kernels::reduce::arithmetic::{Add, Extreme};
        match ($scattered.element, $scattered.update, $scattered.element.width()) {
            (Element::F16, Update::Add, _) => $isa.kernel::<$kernel<half::f16, Add>>(),
            (Element::BF16, Update::Add, _) => $isa.kernel::<$kernel<half::bf16, Add>>(),
            (Element::F32, Update::Add, _) => $isa.kernel::<$kernel<f32, Add>>(),
            (Element::F64, Update::Add, _) => $isa.kernel::<$kernel<f64, Add>>(),
            (.., 1) if $scattered.is_bool => $isa.kernel::<$kernel<u8, Extreme<true>>>(),
            (.., 1) => $isa.kernel::<$kernel<u8, Add>>(),
            (.., 2) => $isa.kernel::<$kernel<u16, Add>>(),
            (.., 4) => $isa.kernel::<$kernel<u32, Add>>(),
            _ => $isa.kernel::<$kernel<u64, Add>>(),
        }
    }};
}
pub(crate) use typed_kernel;
