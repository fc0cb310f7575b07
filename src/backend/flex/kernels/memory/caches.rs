//! Fits the thresholds to this CPU's caches.

use crate::backend::flex::tiles::Thresholds;

/// A tile's source and output take half of the second-level cache. An output bypasses the
/// caches if it would fill the third with its source.
#[inline]
pub(crate) fn thresholds() -> &'static Thresholds {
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
    &Thresholds::TUNED
}
