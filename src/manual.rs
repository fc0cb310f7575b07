//! The manual, from the crate's `docs` folder. Its pictures show only there.

/// Markdown uses a link's first definition, so these replace a page's own links to other files.
macro_rules! pages {
    ($($page:ident: $path:literal,)*) => {$(
        #[doc = "
[arithmetic]: super::arithmetic
[backends]: super::backends
[backends#caches]: super::backends#caches
[backends#gpu-limits]: super::backends#gpu-limits
[backends#quantized-tables]: super::backends#quantized-tables
[backends#views]: super::backends#views
[graph]: super::graph
[guide]: super::guide
[layers]: super::layers
[layers#configs-as-json]: super::layers#configs-as-json
[layers#when-dense-pays]: super::layers#when-dense-pays
[performance#a-real-model]: super::performance#a-real-model
[performance#software-vulkan]: super::performance#software-vulkan
[performance#the-guides-model]: super::performance#the-guides-model
[performance#views-and-small-calls]: super::performance#views-and-small-calls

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
