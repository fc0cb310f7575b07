//! Gives a parameter bytes of its own.
//!
//! Flex keeps the bytes that a record hands it. They may be a part of a larger buffer, or a range of a
//! file that is read at its first use, when another model may have been saved there.

use burn::backend::DispatchTensor;
use burn::module::{Module, ModuleMapper, Param};
use burn::tensor::{Bool, Int, Tensor, TensorData, kind::Basic};

use crate::backend::{is_column_major, may_read_file};

/// Copies each parameter for which the function holds.
pub(super) struct CopyWhere(pub fn(&DispatchTensor) -> bool);

pub(super) fn read_now<M: Module>(param: M) -> M {
    param.map(&mut CopyWhere(may_read_file))
}

impl CopyWhere {
    fn copied<const D: usize, K: Basic>(&self, value: &Tensor<D, K>) -> Option<Tensor<D, K>> {
        let erased: DispatchTensor = Some(value.clone().into_dispatch()).filter(self.0)?;
        // The copy keeps a column layout.
        let turned = |matrix: Tensor<D, K>| {
            if is_column_major(&erased) { matrix.transpose() } else { matrix }
        };
        let data: TensorData = turned(value.clone()).into_data();
        let copy = TensorData::from_bytes_vec(
            data.as_bytes().to_vec(),
            data.shape().clone(),
            value.dtype(),
        );
        Some(turned(Tensor::from_data(copy, (&value.device(), value.dtype()))))
    }
}

/// A parameter that is not initialised yet has no bytes.
macro_rules! map_kind {
    ($method:ident, $type:ty, $finish:expr) => {
        fn $method<const D: usize>(&mut self, param: Param<$type>) -> Param<$type> {
            match param.is_initialized().then(|| self.copied(&param)).flatten() {
                Some(copy) => param.map(|old| $finish(copy, old)),
                None => param,
            }
        }
    };
}

impl ModuleMapper for CopyWhere {
    map_kind!(map_float, Tensor<D>, |copy: Tensor<D>, old: Tensor<D>| copy
        .set_require_grad(old.is_require_grad()));
    map_kind!(map_int, Tensor<D, Int>, |copy, _| copy);
    map_kind!(map_bool, Tensor<D, Bool>, |copy, _| copy);
}
