//! The manual, from the crate's `docs` folder. Its pictures show only there.

/// Markdown uses a link's first definition, so these replace a page's own links to other files.
macro_rules! pages {
    ($($page:ident: $path:literal,)*) => {$(
        #[doc = "
[arithmetic]: crate::manual::arithmetic
[backends]: crate::manual::backends
[backends#caches]: crate::manual::backends#caches
[backends#gpu-limits]: crate::manual::backends#gpu-limits
[backends#quantized-tables]: crate::manual::backends#quantized-tables
[backends#views]: crate::manual::backends#views
[graph]: crate::manual::graph
[guide]: crate::manual::guide
[layers]: crate::manual::layers
[layers#configs-as-json]: crate::manual::layers#configs-as-json
[layers#when-dense-pays]: crate::manual::layers#when-dense-pays
[performance#a-real-model]: crate::manual::performance#a-real-model
[performance#software-vulkan]: crate::manual::performance#software-vulkan
[performance#the-guides-model]: crate::manual::performance#the-guides-model
[performance#views-and-small-calls]: crate::manual::performance#views-and-small-calls

"]
        #[doc = include_str!($path)]
        pub mod $page {}
    )*};
}

pages! {
    guide: "../docs/guide.md",
    layers: "../docs/layers.md",
    arithmetic: "../docs/arithmetic.md",
    graph: "../docs/graph.md",
    backends: "../docs/backends.md",
    translation: "../docs/translation.md",
    performance: "../docs/performance.md",
}

/// Runs the README's code as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
