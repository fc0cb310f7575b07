//! The vector kernels against the portable ones, with no dependencies, so that it can be built
//! for ARM and run under an emulator. `.ci/run` has the commands.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#![allow(dead_code, unused_imports)]

extern crate alloc;

#[path = "../../src/backend"]
mod backend {
    pub(crate) mod flex {
        pub(crate) mod tiles {
            mod table;
            pub(crate) use table::ShuffleTable;
        }
    }
}

mod strided {
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Axis {
        pub len: usize,
        pub src: isize,
        pub dst: isize,
    }

    impl Axis {
        pub const UNIT: Self = Self { len: 1, src: 0, dst: 0 };
    }
}

#[path = "../../src/backend/flex/kernels/kernel.rs"]
mod kernel;

#[path = "../../src/backend/flex/kernels/copy"]
mod copy {
    mod block;
    mod portable;
    mod routines;
    mod rows;
    mod vector;

    use crate::backend::flex::tiles::ShuffleTable;
    use crate::strided::Axis;
    use block::Block;
    use routines::{CopyFn, InstructionSet, Portable};
    use vector::Vectors;

    const ROOM: usize = 1 << 16;
    const LENGTHS: [usize; 8] = [2, 5, 8, 9, 16, 17, 33, 70];

    /// Runs both entries on three planes, from the middle of a source.
    fn compare(entries: [CopyFn; 2], [cross, inner, run]: [Axis; 3], table: Option<&ShuffleTable>) {
        let source: Vec<u8> =
            (0..8 * ROOM as u32).map(|at| (at.wrapping_mul(0x9e37_79b9) >> 24) as u8).collect();
        let axes = &[Axis::UNIT, Axis { len: 3, src: 7, dst: ROOM as isize }, cross, inner, run];
        let [expected, found] = entries.map(|entry| {
            let mut out = vec![0; 3 * ROOM];
            let origins = &[source.as_ptr().wrapping_add(4 * ROOM)];
            // SAFETY: every case stays within `ROOM` bytes a plane, and the CPU has the vectors.
            unsafe { entry(&Block { origins, src: 0, dst: out.as_mut_ptr(), axes, table }) };
            out
        });
        assert!(found == expected && found.iter().any(|&byte| byte != 0), "{axes:?}");
    }

    fn axis(len: usize, src: isize, dst: usize) -> Axis {
        Axis { len, src, dst: dst as isize }
    }

    macro_rules! both {
        ($($call:tt)*) => {
            [Portable::$($call)*, Vectors::$($call)*]
        };
    }

    fn check<T: Copy, const W: usize, const N: usize, const H: usize>() {
        let (unit, run) = (W as isize, axis(1, W as isize, W));
        for len in LENGTHS {
            macro_rules! streams {
                ($($count:literal)*) => {$(
                    let woven = [axis(len, unit, $count * W), axis($count, 1000, W), run];
                    compare(both!(interleave::<T, W, $count>()), woven, None);
                    let apart = [axis($count, unit, 1000), axis(len, $count * unit, W), run];
                    compare(both!(deinterleave::<T, W, $count>()), apart, None);
                )*};
            }
            streams!(2 3 4 5 6 7 8);
            for (other, pitch) in LENGTHS.into_iter().zip([600, 1024].into_iter().cycle()) {
                let lines = [axis(len.min(60), unit, pitch), axis(other, 999, W), run];
                compare(both!(transpose::<T, W, N, H>()), lines, None);
                let pixels = [
                    axis(len.min(60), 3 * unit, 1000),
                    axis(other.min(40), 999, 3 * W),
                    axis(3, unit, W),
                ];
                if W <= 2 {
                    compare(both!(pixels(3 * W)), pixels, None);
                }
                let cross = axis(len.min(25), -3 * unit, 2400);
                let table = ShuffleTable::transpose(
                    &[axis(2, 999, W)],
                    W,
                    W,
                    cross,
                    &[axis(2, unit, 1200)],
                )
                .unwrap();
                compare(
                    both!(listed::<T, W, N>()),
                    [cross, axis(other, 2000, 2 * W), run],
                    Some(&table),
                );
            }
            for (step, inside) in [(3, -1), (-3, 1), (4, 1), (1, 0), (1, 500)] {
                let line = axis(30 * len.min(40), step * unit, 3 * W);
                let table =
                    ShuffleTable::shuffle(line, &[axis(3, inside * unit, W)], W, 8).unwrap();
                compare(both!(shuffle()), [axis(2, 11, ROOM / 2), line, run], Some(&table));
            }
        }
    }

    #[test]
    fn the_vector_kernels_agree_with_the_portable_ones() {
        if !vector::is_available() {
            return assert_eq!(std::env::consts::ARCH, "x86_64", "every ARM target has NEON");
        }
        check::<u8, 1, 16, 8>();
        check::<u16, 2, 8, 4>();
        check::<u32, 4, 4, 2>();
        check::<u64, 8, 2, 1>();
    }
}
