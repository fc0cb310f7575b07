//! The sizes at which a copy changes its method.

/// Sizes in bytes of output. Tests shrink them, to cross every one with small tensors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Thresholds {
    /// What one kernel call writes. A smaller output is not divided at all.
    pub tile: usize,
    /// Regions that alternate in runs shorter than this are copied together, in bands.
    pub banded_span: usize,
    /// From this mean length of a run, regions that lie side by side go row by row.
    pub column: usize,
    /// What all regions together write in a band, and the least for one on average.
    pub band: usize,
    pub band_per_region: usize,
    /// What a thread takes at a time, and the least that is worth a thread.
    pub task: usize,
    pub per_thread: usize,
    /// From this size up, long runs are written with non-temporal stores.
    pub bypass_cache: usize,
    /// A region with at most this many runs is copied directly, because planning tiles would take
    /// longer.
    pub direct: usize,
    /// The smallest region that repays building a shuffle table.
    pub table: usize,
    /// The most elements that a formula computes at a time.
    pub block: usize,
    /// What a formula's registers may take to hold whole rows. Longer rows are read in sweeps.
    pub whole_rows: usize,
    /// The fewest elements in a slab of a formula that sums gradients.
    pub slab: usize,
}

impl Thresholds {
    /// For 512 KiB of second-level cache and 32 MiB of third.
    pub const TUNED: Self = Self {
        tile: 128 << 10,
        banded_span: 2 << 10,
        column: 20,
        band: 16 << 10,
        band_per_region: 1 << 10,
        task: 128 << 10,
        per_thread: 192 << 10,
        bypass_cache: 16 << 20,
        direct: 64,
        table: 16 << 10,
        block: 4096,
        whole_rows: 512 << 10,
        slab: 16 << 10,
    };
}
