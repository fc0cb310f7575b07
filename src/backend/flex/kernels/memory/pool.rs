//! Keeps large output buffers for reuse, because faulting in fresh pages costs more than the copy.
//!
//! A steady loop asks for the same sizes again and again, and should find them all. A loop whose
//! sizes grow or drift leaves buffers behind that nothing will ask for. Three rules serve both:
//!
//! 1. Before a new size is allocated, the pool shrinks to a budget that follows the memory in use.
//! 2. If a size that the budget evicted is asked for again, the pool does not shrink for it.
//! 3. A buffer is freed after about 4,000 allocations without use.

use alloc::{collections::VecDeque, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use spin::mutex::SpinMutex;

use super::buffer::Buffer;

/// The allocator keeps smaller buffers well enough by itself.
const SMALLEST: usize = 64 << 10;
/// Keeps the search short.
const MAX_BUFFERS: usize = 256;
/// The least budget for all buffers, idle and in use.
const MIN_BUDGET: usize = 16 << 20;
/// The requests, of any size, in one tick of the pool's clock.
const REQUESTS_PER_TICK: usize = 256;
/// A buffer is freed after this many ticks without use.
const MAX_IDLE_TICKS: u64 = 16;
pub(crate) const DEFAULT_CAP: usize = 1 << 30;

pub(crate) static POOL: Pool = Pool::new(DEFAULT_CAP);

/// A spin lock needs no `std` and cannot be poisoned. No buffer is made or freed under it.
pub(crate) struct Pool {
    state: SpinMutex<State>,
    /// Threads may lose each other's counts, which only slows the clock.
    requests: AtomicUsize,
}

struct State {
    /// Each buffer with the tick at which it became idle, the earliest first.
    idle: Vec<(Buffer, u64)>,
    idle_bytes: usize,
    cap: usize,
    used_bytes: usize,
    /// The recent peak of the bytes in use. It decays with each new size.
    peak_bytes: usize,
    /// The sizes that the budget has recently evicted.
    given_up: VecDeque<usize>,
    now: u64,
}

impl State {
    /// Removes the oldest buffers until the rest fit in `bytes`.
    fn evict(&mut self, bytes: usize) -> Vec<Buffer> {
        let mut count = 0;
        while self.idle_bytes > bytes || self.idle.len() - count > MAX_BUFFERS {
            self.idle_bytes -= self.idle[count].0.len();
            count += 1;
        }
        self.idle.drain(..count).map(|(buffer, _)| buffer).collect()
    }

    /// Advances the clock, and removes the buffers that have been idle for too long.
    fn tick(&mut self) -> Vec<Buffer> {
        self.now += 1;
        let old = self.idle.iter().take_while(|(_, since)| self.now - since > MAX_IDLE_TICKS);
        let old_bytes: usize = old.map(|(buffer, _)| buffer.len()).sum();
        self.evict(self.idle_bytes - old_bytes)
    }

    /// The tightest idle buffer with at most `spare` bytes more than are needed.
    fn reuse(&mut self, bytes: usize, spare: usize) -> Option<Buffer> {
        let len = |&at: &usize| self.idle[at].0.len();
        let fits = |at: &usize| len(at).checked_sub(bytes).is_some_and(|more| more <= spare);
        // Among equals the newest wins, as it may still be in a cache.
        let at = (0..self.idle.len()).rev().filter(fits).min_by_key(len)?;
        self.idle_bytes -= len(&at);
        Some(self.idle.remove(at).0)
    }

    /// An idle buffer, or else the buffers to free before a new one is allocated.
    fn find(&mut self, bytes: usize) -> Result<Buffer, Vec<Buffer>> {
        if let Some(buffer) = self.reuse(bytes, bytes / 4) {
            return Ok(buffer);
        }
        let needed = self.used_bytes.saturating_add(bytes);
        let room = self.peak_bytes.max(needed).saturating_mul(2).max(MIN_BUDGET) - needed;
        if self.idle_bytes > room
            && let Some(buffer) = self.reuse(bytes, bytes)
        {
            return Ok(buffer);
        }
        if let Some(at) = self.given_up.iter().position(|&size| size == bytes) {
            self.given_up.remove(at);
            return Err(Vec::new());
        }
        self.peak_bytes -= self.peak_bytes / 32;
        let evicted = self.evict(room);
        self.given_up.extend(evicted.iter().map(Buffer::len));
        self.given_up.drain(..self.given_up.len().saturating_sub(MAX_BUFFERS));
        Err(evicted)
    }
}

impl Pool {
    const fn new(cap: usize) -> Self {
        let state = SpinMutex::new(State {
            idle: Vec::new(),
            idle_bytes: 0,
            cap,
            used_bytes: 0,
            peak_bytes: 0,
            given_up: VecDeque::new(),
            now: 0,
        });
        Self { state, requests: AtomicUsize::new(0) }
    }

    /// Lets time pass for the idle buffers.
    #[inline]
    pub(crate) fn count_request(&self) {
        let requests = self.requests.load(Relaxed).wrapping_add(1);
        self.requests.store(requests, Relaxed);
        if requests.is_multiple_of(REQUESTS_PER_TICK) {
            let _freed_after_the_lock = self.state.lock().tick();
        }
    }

    /// A buffer of at least `bytes`, and at most a quarter more; past the budget, twice as much.
    #[inline]
    pub(crate) fn take(&self, bytes: usize) -> Option<Buffer> {
        let allocate = || {
            Buffer::new(bytes).or_else(|| {
                self.release();
                Buffer::new(bytes)
            })
        };
        self.count_request();
        if bytes < SMALLEST {
            return allocate();
        }
        let found = self.state.lock().find(bytes);
        let buffer = found.map_err(drop).ok().or_else(allocate)?;
        let mut state = self.state.lock();
        state.used_bytes += buffer.len();
        state.peak_bytes = state.peak_bytes.max(state.used_bytes);
        Some(buffer)
    }

    #[inline]
    pub(crate) fn give_back(&self, buffer: Buffer) {
        if buffer.len() < SMALLEST {
            return;
        }
        let mut state = self.state.lock();
        state.used_bytes = state.used_bytes.saturating_sub(buffer.len());
        let (cap, now) = (state.cap, state.now);
        if buffer.len() <= cap {
            state.idle_bytes += buffer.len();
            state.idle.push((buffer, now));
            let _freed_after_the_lock = state.evict(cap);
            drop(state);
        }
    }

    pub fn release(&self) {
        let mut state = self.state.lock();
        (state.peak_bytes, state.given_up) = (state.used_bytes, VecDeque::new());
        let _freed_after_the_lock = state.evict(0);
        drop(state);
    }

    pub fn set_cap(&self, cap: usize) {
        let mut state = self.state.lock();
        state.cap = cap;
        let _freed_after_the_lock = state.evict(cap);
        drop(state);
    }

    pub fn cap(&self) -> usize {
        self.state.lock().cap
    }

    pub fn idle_bytes(&self) -> usize {
        self.state.lock().idle_bytes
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
        let pool = pool_with(DEFAULT_CAP, &[SMALLEST; MAX_BUFFERS + 9]);
        assert_eq!(pool.idle_bytes(), SMALLEST * MAX_BUFFERS);
    }

    /// Holds each buffer until the next is taken. Gives the most memory held, and the misses.
    fn run(pool: &Pool, sizes: impl Iterator<Item = usize>) -> (usize, usize) {
        let (mut held, mut most, mut misses) = (None::<Buffer>, 0, 0);
        for size in sizes {
            let known: Vec<_> = pool.state.lock().idle.iter().map(|idle| idle.0.len()).collect();
            let next = pool.take(size).unwrap();
            misses += usize::from(!known.contains(&next.len()));
            most = most.max(pool.idle_bytes() + pool.state.lock().used_bytes);
            held.replace(next).into_iter().for_each(|last| pool.give_back(last));
        }
        held.into_iter().for_each(|last| pool.give_back(last));
        (most, misses)
    }

    #[test]
    fn sizes_that_grow_shrink_or_drift_leave_little_behind() {
        let (rng, up) = (&mut fastrand::Rng::with_seed(0), (1..=1200).map(|step| step * 4096));
        let loops: [Vec<usize>; 4] = [
            up.clone().collect(),
            up.clone().rev().collect(),
            up.clone().chain(up.rev()).cycle().take(9600).collect(),
            (0..20_000).map(|_| rng.usize(1..=300) * 16384).collect(),
        ];
        for sizes in loops {
            let (most, _) = run(&Pool::new(DEFAULT_CAP), sizes.into_iter());
            assert!(most < 48 * MB, "{} MB", most / MB);
        }
    }

    #[test]
    fn a_steady_loop_soon_allocates_nothing() {
        for seed in 0..50 {
            let (pool, rng) = (Pool::new(DEFAULT_CAP), &mut fastrand::Rng::with_seed(seed));
            let sizes: Vec<_> =
                (0..rng.usize(1..40)).map(|_| rng.usize(SMALLEST..MB << (seed % 7))).collect();
            let rounds = |count| sizes.iter().copied().cycle().take(count * sizes.len());
            run(&pool, rounds(4));
            assert_eq!(run(&pool, rounds(3)).1, 0, "seed {seed}");
        }
    }

    #[test]
    fn sizes_that_a_loop_has_left_behind_are_freed() {
        for later in [160 << 10, 100] {
            let pool = pool_with(DEFAULT_CAP, &[96 * MB; 4]);
            run(&pool, core::iter::repeat_n(later, 5000));
            assert!(pool.idle_bytes() < MB, "{} MB", pool.idle_bytes() / MB);
        }
    }

    #[test]
    fn an_impossible_size_is_none() {
        assert!(Pool::new(0).take(usize::MAX / 256).is_none());
    }
}
