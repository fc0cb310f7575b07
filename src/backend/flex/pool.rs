//! Keeps large output buffers for reuse. Faulting in fresh pages costs more than the copy.

use alloc::vec::Vec;

use spin::mutex::SpinMutex;

use super::kernels::Buffer;

/// The allocator keeps smaller buffers well enough by itself.
const SMALLEST: usize = 64 << 10;
/// Keeps the search short.
const MOST_BUFFERS: usize = 256;
pub(crate) const DEFAULT_CAP: usize = 1 << 30;

pub(crate) static POOL: Pool = Pool::new(DEFAULT_CAP);

/// A spin lock needs no `std` and cannot be poisoned. No buffer is made or freed under it.
pub(crate) struct Pool(SpinMutex<Idle>);

struct Idle {
    /// The longest idle first.
    buffers: Vec<Buffer>,
    bytes: usize,
    cap: usize,
}

impl Idle {
    /// Removes the oldest buffers until the rest fit in `cap`.
    fn evict(&mut self, cap: usize) -> Vec<Buffer> {
        let mut count = 0;
        while self.bytes > cap || self.buffers.len() - count > MOST_BUFFERS {
            self.bytes -= self.buffers[count].len();
            count += 1;
        }
        self.buffers.drain(..count).collect()
    }
}

impl Pool {
    const fn new(cap: usize) -> Self {
        Self(SpinMutex::new(Idle { buffers: Vec::new(), bytes: 0, cap }))
    }

    /// A buffer of at least `bytes`, and at most a quarter more.
    pub(super) fn take(&self, bytes: usize) -> Option<Buffer> {
        if bytes >= SMALLEST {
            let mut idle = self.0.lock();
            let fits = |&at: &usize| {
                idle.buffers[at].len().checked_sub(bytes).is_some_and(|spare| spare <= bytes / 4)
            };
            // Among equals the newest wins, as it may still be in a cache.
            let best =
                (0..idle.buffers.len()).rev().filter(fits).min_by_key(|&at| idle.buffers[at].len());
            if let Some(at) = best {
                idle.bytes -= idle.buffers[at].len();
                return Some(idle.buffers.remove(at));
            }
        }
        Buffer::new(bytes).or_else(|| {
            self.release();
            Buffer::new(bytes)
        })
    }

    pub(super) fn give_back(&self, buffer: Buffer) {
        if buffer.len() < SMALLEST {
            return;
        }
        let mut idle = self.0.lock();
        let cap = idle.cap;
        if buffer.len() <= cap {
            idle.bytes += buffer.len();
            idle.buffers.push(buffer);
            let _freed_after_the_lock = idle.evict(cap);
            drop(idle);
        }
    }

    pub fn release(&self) {
        let _freed_after_the_lock = self.0.lock().evict(0);
    }

    pub fn set_cap(&self, cap: usize) {
        let mut idle = self.0.lock();
        idle.cap = cap;
        let _freed_after_the_lock = idle.evict(cap);
        drop(idle);
    }

    pub fn cap(&self) -> usize {
        self.0.lock().cap
    }

    pub fn idle_bytes(&self) -> usize {
        self.0.lock().bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: usize = 1 << 20;

    fn pool_with(cap: usize, sizes: &[usize]) -> Pool {
        let pool = Pool::new(cap);
        sizes.iter().for_each(|&size| pool.give_back(Buffer::new(size).unwrap()));
        pool
    }

    #[test]
    fn takes_the_tightest_buffer_within_a_quarter() {
        let pool = pool_with(DEFAULT_CAP, &[5 * MB, 4 * MB + 1, 4 * MB - 1, 5 * MB + 1]);
        let taken = [(); 3].map(|()| pool.take(4 * MB).unwrap().len());
        assert_eq!(taken, [4 * MB + 1, 5 * MB, 4 * MB]);
        assert_eq!(pool.idle_bytes(), 9 * MB);
    }

    #[test]
    fn keeps_only_buffers_between_the_smallest_size_and_the_cap() {
        let pool = pool_with(2 * MB, &[SMALLEST - 1, SMALLEST, 2 * MB + 1]);
        assert_eq!(pool.idle_bytes(), SMALLEST);
    }

    #[test]
    fn evicts_the_oldest_past_the_cap_or_the_count() {
        let pool = pool_with(6 * MB, &[MB, 2 * MB, 3 * MB, 2 * MB]);
        assert_eq!(pool.idle_bytes(), 5 * MB);
        pool.set_cap(4 * MB);
        assert_eq!(pool.idle_bytes(), 2 * MB);
        pool.release();
        assert_eq!((pool.idle_bytes(), pool.cap()), (0, 4 * MB));
        let pool = pool_with(DEFAULT_CAP, &[SMALLEST; MOST_BUFFERS + 9]);
        assert_eq!(pool.idle_bytes(), SMALLEST * MOST_BUFFERS);
    }

    #[test]
    fn an_impossible_size_is_none() {
        assert!(Pool::new(0).take(usize::MAX / 256).is_none());
    }
}
