//! The bytes that a remote server allocates for appends. It runs in this process, alone.

use std::alloc::System;

use burn::prelude::*;
use burn_shape_layers::AppendBuffer;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

mod server;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[test]
fn an_append_does_not_copy_the_capacity() {
    const CAPACITY_BYTES: usize = 4096 * 4096;
    let device = server::remote_device();
    for hold in [false, true] {
        let (mut buffer, mut held) = (AppendBuffer::with_capacity(1, 4096), None);
        let mut append = |steps| {
            for step in 0..steps {
                let view = buffer.append(Tensor::<3>::full([2, 1, 512], step, &device));
                assert_eq!(view.clone().slice(s![1, -1, 7]).into_scalar::<f32>(), step as f32);
                held = hold.then_some(view);
            }
        };
        append(4);
        let counted = Region::new(ALLOCATOR);
        append(50);
        let bytes = counted.change().bytes_allocated;
        assert!(bytes < 3 * CAPACITY_BYTES, "{bytes} bytes, with the last view held: {hold}");
    }
}
