//! Seeded cases for the properties.

use burn::prelude::*;
use burn_shape_layers::prelude::*;
use fastrand::Rng;

/// Makes a test that runs a property at each of these ranks. A divisor after its name gives it
/// fewer cases.
macro_rules! property {
    ($name:ident $(/ $fewer:literal)?: $(<$($rank:literal),*>)*) => {
        mod $name {
            #[test]
            fn matches_the_oracle() {
                for seed in 0..$crate::support::random::cases() $(/ $fewer)? {
                    $(
                        super::$name::<$($rank),*>(&mut fastrand::Rng::with_seed(seed));
                        $crate::support::tensors::forget_shared_buffer();
                    )*
                }
            }
        }
    };
}
pub(crate) use property;

/// A GPU compiles a kernel for most new cases.
pub fn cases() -> u64 {
    if backend_path(&Device::default()) == BackendPath::Gpu { 10 } else { 150 }
}

pub fn len(rng: &mut Rng) -> usize {
    if rng.u8(..24) == 0 { 0 } else { rng.usize(1..5) }
}

pub fn shape(rng: &mut Rng, rank: usize) -> Vec<usize> {
    let mut shape: Vec<_> =
        (0..rank).map(|_| if rank > 5 { rng.usize(1..3) } else { len(rng) }).collect();
    if rng.bool() {
        shape[rng.usize(..rank)] = rng.usize(4..if rank > 3 { 9 } else { 40 });
    }
    shape
}

/// The axis counted from the start or from the end.
pub fn spelled(rng: &mut Rng, axis: usize, rank: usize) -> isize {
    axis as isize - if rng.bool() { rank as isize } else { 0 }
}

pub fn shuffled(rng: &mut Rng, count: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..count).collect();
    rng.shuffle(&mut order);
    order
}

pub fn all_spelled(rng: &mut Rng, axes: &[usize], rank: usize) -> Vec<isize> {
    axes.iter().map(|&axis| spelled(rng, axis, rank)).collect()
}
