//! Inference with inputs bound by name.

use std::{collections::HashMap, format, string::String, vec, vec::Vec};

use burn::backend::TensorMetadata;
use burn::module::Module;
use burn::tensor::{Device, Tensor, kind::Basic};

use super::program::GraphProgram;
use super::{Graph, GraphError, Value};

/// An input or an output, by name or by index. Strings and `usize` convert to one.
///
/// ```
/// use burn_shape_layers::graph::Key;
///
/// assert_eq!(Key::from("image"), Key::Name("image"));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key<'a> {
    /// The declared name.
    Name(&'a str),
    /// The position among the declared inputs or outputs.
    Index(usize),
}

impl<'a, S: AsRef<str> + ?Sized> From<&'a S> for Key<'a> {
    fn from(name: &'a S) -> Self {
        Self::Name(name.as_ref())
    }
}

impl From<usize> for Key<'_> {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

impl Key<'_> {
    #[inline]
    fn resolve(
        self,
        role: &'static str,
        indices: &HashMap<String, usize>,
    ) -> Result<usize, GraphError> {
        match self {
            Self::Name(name) => indices
                .get(name)
                .copied()
                .ok_or_else(|| GraphError::unknown(role, name, indices.keys())),
            Self::Index(index) if index < indices.len() => Ok(index),
            Self::Index(index) => Err(GraphError::Index { role, index, count: indices.len() }),
        }
    }
}

/// Writes an example around a session `session` whose graph flattens its one input.
macro_rules! example {
    ($($line:literal),*) => {
        concat!(
            "```\n# use burn::prelude::*;\n# use burn_shape_layers::prelude::*;\n",
            "# let image = Tensor::<3>::ones([1, 8, 8], &Device::default());\n",
            "let builder = Graph::builder().input(\"image\", [-1, 8, 8]);\n",
            "let graph = builder.node(\"flat\", FlattenLayerConfig::new(), [\"image\"]).build()?;\n",
            "let mut session = graph.session();\n",
            $($line, "\n",)*
            "# Ok::<(), GraphError>(())\n```"
        )
    };
}

/// A graph in inference mode, with its bound inputs and its latest outputs. Inputs stay bound
/// between runs, and after an error too.
///
#[doc = example!(
    "session.set_input(\"image\", image)?;",
    "session.run()?;",
    "let flat: Tensor<2> = session.output(\"flat\")?;",
    "assert_eq!(flat.dims(), [1, 64]);"
)]
#[derive(Clone, Debug)]
pub struct Session {
    graph: Graph,
    /// Where the parameters are.
    devices: Vec<Device>,
    inputs: Vec<Option<Value>>,
    outputs: Vec<Value>,
}

impl Graph {
    /// A place to bind inputs by name and run them. It has the graph's parameters as they are now,
    /// without a copy, runs in inference mode and never changes the graph.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let graph = Graph::chain([4]).then(ExpandDimsLayerConfig::new(vec![0])).build().unwrap();
    /// assert_eq!(graph.session().input_index("input").unwrap(), 0);
    /// ```
    pub fn session(&self) -> Session {
        let (graph, inputs) = (self.valid(), vec![None; self.program.config.inputs.len()]);
        Session { devices: graph.devices(), graph, inputs, outputs: Vec::new() }
    }
}

impl Session {
    /// An input's index, with which [`Self::set_input`] needs no look-up.
    ///
    #[doc = example!(
        "let index = session.input_index(\"image\")?;",
        "session.set_input(index, image)?;"
    )]
    pub fn input_index(&self, name: &str) -> Result<usize, GraphError> {
        Key::Name(name).resolve("input", &self.graph.program.input_indices)
    }

    /// An output's index, with which [`Self::output`] needs no look-up.
    ///
    #[doc = example!("assert_eq!(session.output_index(\"flat\")?, 0);")]
    pub fn output_index(&self, name: &str) -> Result<usize, GraphError> {
        self.resolve_output(Key::Name(name))
    }

    #[inline]
    fn resolve_output(&self, key: Key<'_>) -> Result<usize, GraphError> {
        let GraphProgram { config, output_indices, .. } = &*self.graph.program;
        key.resolve("output", output_indices).map_err(|error| {
            let made = config.nodes.iter().flat_map(|node| node.outputs().iter().chain([&node.name]));
            match key {
                Key::Name(name) if config.inputs.iter().map(|input| &input.name).chain(made).any(|known| known == name) => {
                    let outputs = &config.outputs;
                    let problem = format!(
                        "`{name}` is no output; the outputs are {outputs:?}, and `GraphBuilder::output` adds one"
                    );
                    GraphError::Outputs { problem }
                }
                _ => error,
            }
        })
    }

    /// Binds an input without copying it. It must have the declared shape and dtype and, if
    /// the graph has parameters, be on a device that holds some.
    ///
    #[doc = example!(
        "assert!(session.set_input(\"imgae\", image.clone()).is_err());",
        "session.set_input(\"image\", image)?;"
    )]
    pub fn set_input<'a>(
        &mut self,
        input: impl Into<Key<'a>>,
        tensor: impl Into<Value>,
    ) -> Result<(), GraphError> {
        self.bind(input.into(), tensor.into())
    }

    fn bind(&mut self, key: Key<'_>, value: Value) -> Result<(), GraphError> {
        let index = key.resolve("input", &self.graph.program.input_indices)?;
        let input = &self.graph.program.config.inputs[index];
        input.check(&value)?;
        if let Some(first) = self.devices.first() {
            let device = Device::from(value.0.device());
            if !self.devices.contains(&device) {
                return Err(input
                    .error(format!("it is on {device:?}, but the parameters are on {first:?}")));
            }
        }
        self.inputs[index] = Some(value.off_tape());
        Ok(())
    }

    /// Runs the graph on the bound inputs. The outputs of the run before are dropped first.
    ///
    #[doc = example!(
        "assert!(session.run().is_err());",
        "session.set_input(\"image\", image)?;",
        "session.run()?;"
    )]
    pub fn run(&mut self) -> Result<(), GraphError> {
        self.outputs.clear();
        let declared = self.graph.program.config.inputs.iter();
        let bound = self.inputs.iter().zip(declared).map(|(value, input)| {
            value.clone().ok_or_else(|| input.error("it is missing; call `set_input`"))
        });
        self.outputs =
            self.graph.program.run(&self.graph.modules, bound.collect::<Result<_, _>>()?)?;
        Ok(())
    }

    /// An output of the latest run, without a copy. Its rank and kind are checked.
    ///
    #[doc = example!(
        "session.set_input(0, image)?;",
        "session.run()?;",
        "assert!(session.output::<3, Float>(\"flat\").is_err());"
    )]
    pub fn output<'a, const D: usize, K: Basic>(
        &self,
        output: impl Into<Key<'a>>,
    ) -> Result<Tensor<D, K>, GraphError> {
        let program: &GraphProgram = &self.graph.program;
        let index = self.resolve_output(output.into())?;
        let value = self
            .outputs
            .get(index)
            .cloned()
            .ok_or_else(|| "it is there only after a successful `run`".into());
        let name = &program.config.outputs[index];
        value
            .and_then(Value::typed)
            .map_err(|problem| GraphError::Outputs { problem: format!("`{name}`: {problem}") })
    }
}
