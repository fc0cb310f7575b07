//! The sizes at which a copy changes its method.

use super::select::Isa;
use crate::strided::{Region, Tiling};

/// Sizes in bytes of output. Tests shrink them, to cross every one with small tensors.
#[derive(Clone, Copy, Debug)]
pub(super) struct Thresholds {
    /// What one kernel call writes. A smaller output is not divided at all.
    pub tile: usize,
    /// Regions that alternate in shorter stretches than this advance together, in bands.
    pub stretch: usize,
    /// From this mean length of a run, regions that lie side by side go row by row.
    pub column: usize,
    /// What all regions together write in a band, and the least for one on average.
    pub band: usize,
    pub band_per_region: usize,
    /// What a thread takes at a time, and the least that is worth a thread.
    pub task: usize,
    pub per_thread: usize,
    /// From here up, long runs are written past the caches.
    pub bypass_cache: usize,
    /// The least region that repays a table.
    pub table: usize,
}

impl Thresholds {
    /// For 512 KiB of second-level cache and 32 MiB of third.
    pub const TUNED: Self = Self {
        tile: 128 << 10,
        stretch: 2 << 10,
        column: 20,
        band: 16 << 10,
        band_per_region: 1 << 10,
        task: 128 << 10,
        per_thread: 192 << 10,
        bypass_cache: 16 << 20,
        table: 16 << 10,
    };

    /// A tile's source and output take half of the second-level cache. An output passes the
    /// caches if it would fill the third with its source.
    #[inline]
    pub fn of_this_cpu() -> &'static Self {
        #[cfg(all(feature = "std", target_os = "linux", target_env = "gnu"))]
        {
            static MEASURED: std::sync::LazyLock<Thresholds> = std::sync::LazyLock::new(|| {
                let size = |name| {
                    // SAFETY: `sysconf` takes any name, and only returns a number.
                    let size = unsafe { libc::sysconf(name) };
                    usize::try_from(size).ok().filter(|&size| size > 0)
                };
                let tuned = Thresholds::TUNED;
                let tile = size(libc::_SC_LEVEL2_CACHE_SIZE).map_or(tuned.tile, |size| size / 4);
                let bypass =
                    size(libc::_SC_LEVEL3_CACHE_SIZE).map_or(tuned.bypass_cache, |size| size / 2);
                // The system may count caches that this core cannot use.
                Thresholds {
                    tile: tile.clamp(64 << 10, 256 << 10),
                    bypass_cache: bypass.clamp(4 << 20, 16 << 20),
                    ..tuned
                }
            });
            &MEASURED
        }
        #[cfg(not(all(feature = "std", target_os = "linux", target_env = "gnu")))]
        &Self::TUNED
    }

    #[inline]
    pub fn tiling(&self, region: &Region<&[u8]>, target: usize, isa: Isa) -> Tiling {
        let tabled = region.bytes() >= self.table && isa.has_vectors();
        tabled
            .then(|| Tiling::tabled(region, target))
            .flatten()
            .unwrap_or_else(|| Tiling::new(region, target))
    }
}
