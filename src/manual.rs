//! The manual, from the crate's `docs` folder. Its pictures show only there.

/// Markdown uses a link's first definition, so these replace a page's own links to other files.
macro_rules! pages {
    ($($page:ident: $path:literal,)*) => {$(
        #[doc = "
[append_buffer]: crate::manual::append_buffer
[architecture#on-a-gpu]: crate::manual::architecture#on-a-gpu
[arithmetic]: crate::manual::arithmetic
[backends]: crate::manual::backends
[backends#gpu-limits]: crate::manual::backends#gpu-limits
[backends#quantized-tables]: crate::manual::backends#quantized-tables
[backends#views]: crate::manual::backends#views
[configs]: crate::manual::configs
[examples#llama]: crate::manual::examples#llama
[examples#minilm]: crate::manual::examples#minilm
[graph]: crate::manual::graph
[graph#saving]: crate::manual::graph#saving
[guide]: crate::manual::guide
[layers]: crate::manual::layers
[layers#sums]: crate::manual::layers#sums
[layers#when-dense-pays]: crate::manual::layers#when-dense-pays
[modules]: crate::manual::modules
[patterns]: crate::manual::patterns
[performance#a-transformer-encoder]: crate::manual::performance#a-transformer-encoder
[performance#on-a-gpu]: crate::manual::performance#on-a-gpu
[performance#the-guides-model]: crate::manual::performance#the-guides-model
[performance#views-and-small-calls]: crate::manual::performance#views-and-small-calls
[performance#whole-models]: crate::manual::performance#whole-models

"]
        #[doc = include_str!($path)]
        pub mod $page {}
    )*};
}

pages! {
    guide: "../docs/guide.md",
    modules: "../docs/modules.md",
    arithmetic: "../docs/arithmetic.md",
    layers: "../docs/layers.md",
    patterns: "../docs/patterns.md",
    append_buffer: "../docs/append_buffer.md",
    configs: "../docs/configs.md",
    graph: "../docs/graph.md",
    translation: "../docs/translation.md",
    backends: "../docs/backends.md",
    examples: "../docs/examples.md",
    performance: "../docs/performance.md",
    architecture: "../docs/architecture.md",
}

/// Runs the README's code as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
