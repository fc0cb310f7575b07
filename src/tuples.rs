//! The tuples that stand for lists of tensors.

/// Calls `$then!` for each length from 1 to 8, with a type's name and a variable's for each item.
macro_rules! each_tuple {
    ($then:ident) => {
        each_tuple!($then: A a, B b, C c, D d, E e, F f, G g, H h);
    };
    ($then:ident: $first:ident $item:ident $(, $others:ident $items:ident)*) => {
        $then!($first $item $(, $others $items)*);
        each_tuple!($then: $($others $items),*);
    };
    ($then:ident:) => {};
}
pub(crate) use each_tuple;
