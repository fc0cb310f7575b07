//! What went wrong in a graph.

use std::{fmt, format, string::String};

use crate::LayerError;

/// Why a graph could not be built or run.
///
/// ```
/// use burn_shape_layers::prelude::*;
///
/// let error = Graph::builder().input("image", [64]).output("imgae").build().unwrap_err();
/// assert_eq!(error.to_string(), "output `imgae` is unknown; did you mean `image`?");
/// ```
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message defines its fields")]
pub enum GraphError {
    /// Nothing has this name. `role` says where it was used.
    #[error("{role} `{name}` is unknown{}", suggestion(nearest))]
    UnknownName { role: String, name: String, nearest: Option<String> },
    /// Two nodes or two values share a name.
    #[error("the name `{name}` is given twice")]
    DuplicateName { name: String },
    /// The graph would return nothing.
    #[error("the graph has no outputs")]
    NoOutputs,
    /// One of this crate's layers refused its settings or its inputs.
    #[error("node `{node}`: {error}")]
    Layer { node: String, error: LayerError },
    /// A node is wired wrongly, or its module does not fit its inputs.
    #[error("node `{node}`: {problem}")]
    Node { node: String, problem: String },
    /// A parameter cannot be tied or saved as it is.
    #[error("parameter `{path}`: {problem}")]
    #[non_exhaustive]
    Parameter { path: String, problem: String },
    /// A node fits no lengths of the dynamic axes. Its message shows them at `len`.
    #[error("{error} (with the dynamic axes at {len})")]
    OpenAxes { len: usize, error: std::boxed::Box<GraphError> },
    /// An input is missing, or has the wrong shape, dtype or device.
    #[error("input `{name}`: {problem}")]
    Input { name: String, problem: String },
    /// An index is not that of an input or an output.
    #[error("there is no {role} {index}; the graph has {count}")]
    Index { role: &'static str, index: usize, count: usize },
    /// More tensors were passed than the graph has inputs.
    #[error("{found} inputs were passed, but the graph has {expected}")]
    InputCount { found: usize, expected: usize },
    /// The outputs are not there yet, or are not of the type that was asked for.
    #[error("outputs: {problem}")]
    Outputs { problem: String },
    /// A graph's file cannot be written or read, or does not fit the graph.
    #[error("{path}: {problem}")]
    #[non_exhaustive]
    File { path: String, problem: String },
}

fn suggestion(nearest: &Option<String>) -> String {
    nearest.as_ref().map_or_else(String::new, |name| format!("; did you mean `{name}`?"))
}

impl GraphError {
    pub(super) fn parameter(path: &str, problem: impl Into<String>) -> Self {
        Self::Parameter { path: path.into(), problem: problem.into() }
    }

    /// The error of a nested graph, as that of its node.
    pub(super) fn inside(self, node: &str) -> Self {
        Fault::Other(format!("{self}")).at(node)
    }

    pub(super) fn file(path: &std::path::Path, problem: impl fmt::Display) -> Self {
        Self::File { path: format!("{}", path.display()), problem: format!("{problem}") }
    }

    pub(super) fn unknown<'a>(
        role: &str,
        name: &str,
        known: impl Iterator<Item = &'a String>,
    ) -> Self {
        // The distance takes time in the product of the lengths.
        let start =
            |name: &str| name.chars().take(64).flat_map(char::to_lowercase).collect::<String>();
        let typed = start(name);
        let nearest = known.map(|known| (strsim::osa_distance(&typed, &start(known)), known)).min();
        // A name that shares less than half of the letters is no slip of the fingers.
        let nearest =
            nearest.filter(|(distance, _)| *distance <= typed.chars().count().div_ceil(2));
        Self::UnknownName {
            role: role.into(),
            name: name.into(),
            nearest: nearest.map(|(_, known)| known.clone()),
        }
    }
}

// `unwrap` and `main` print `Debug`, and their readers want the message too.
impl fmt::Debug for GraphError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A node's fault, before the node's name is put on it.
pub(super) enum Fault {
    Layer(LayerError),
    Other(String),
}

impl Fault {
    pub fn at(self, node: &str) -> GraphError {
        match self {
            Self::Layer(error) => GraphError::Layer { node: node.into(), error },
            Self::Other(problem) => GraphError::Node { node: node.into(), problem },
        }
    }
}

impl From<LayerError> for Fault {
    fn from(error: LayerError) -> Self {
        Self::Layer(error)
    }
}

impl From<String> for Fault {
    fn from(problem: String) -> Self {
        Self::Other(problem)
    }
}

impl From<crate::Cause> for Fault {
    fn from(cause: crate::Cause) -> Self {
        Self::Other(format!("{cause}"))
    }
}

/// Turns a panic in a module or a closure into a message, to which the node's name is added.
#[inline]
pub(super) fn caught<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).map_err(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        format!("it panicked: {}", text.unwrap_or("no message"))
    })
}
