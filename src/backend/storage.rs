//! Tells a clone or a view of a tensor from a copy.

use super::Primitive;

/// A backend that shows where its tensors lie.
pub(super) trait Storage: burn::backend::Backend {
    /// Whether two tensors of one shape, dtype and device read the same elements of one buffer.
    fn same_elements(one: Primitive<Self>, other: Primitive<Self>) -> bool;
}

/// The stride of an axis of length 1 moves nothing.
fn same_strides<T: PartialEq>(shape: &[usize], one: &[T], other: &[T]) -> bool {
    shape.iter().zip(one.iter().zip(other)).all(|(&len, (one, other))| len == 1 || one == other)
}

#[cfg(feature = "flex")]
impl Storage for burn::backend::Flex {
    fn same_elements(one: Primitive<Self>, other: Primitive<Self>) -> bool {
        let (first, second) = (one.layout(), other.layout());
        burn_std::sync::Arc::ptr_eq(&one.data_arc(), &other.data_arc())
            && first.start_offset() == second.start_offset()
            && same_strides(first.shape(), first.strides(), second.strides())
    }
}

#[cfg(feature = "cube")]
impl Storage for burn_cubecl::CubeBackend {
    fn same_elements(one: Primitive<Self>, other: Primitive<Self>) -> bool {
        same_strides(one.meta.shape(), one.meta.strides(), other.meta.strides())
            && one.handle.binding().claim_key() == other.handle.binding().claim_key()
    }
}

#[cfg(feature = "cube")]
impl<B: burn_fusion::FusionBackend + Storage> Storage for burn_fusion::Fusion<B> {
    fn same_elements(one: Primitive<Self>, other: Primitive<Self>) -> bool {
        let client = one.client.clone();
        let [one, other] = [one, other].map(|tensor| client.resolve_tensor_float::<B>(tensor));
        B::same_elements(one, other)
    }
}
