//! Turns what a builder collected into a graph.

use std::collections::{HashMap, HashSet};
use std::{boxed::Box, format, string::String, sync::Arc, vec::Vec};

use burn::tensor::Device;

use super::catalogue::make_module;
use super::config::{LayerConfig, Node};
use super::erased::{AnyModule, Parameter};
use super::error::Fault;
use super::input::{Input, declared_shapes};
use super::parameters::{Listed, NodeModule, NodePath};
use super::program::{GraphProgram, NodeAction};
use super::shape_rule::ShapeRule;
use super::ties::{Modules, TieSpec};
use super::weight::MAX_PARAM_RANK;
use super::{Graph, GraphBuilder, GraphConfig, GraphError, symbol};

pub(super) type Rules = HashMap<NodePath, ShapeRule>;

/// What a graph has besides its wiring, by the paths of the nodes.
#[derive(Clone, Debug, Default)]
pub(super) struct Parts {
    pub modules: HashMap<NodePath, Box<dyn AnyModule>>,
    pub rules: Rules,
    pub tie_spec: TieSpec,
}

impl Parts {
    pub fn new(modules: Vec<NodeModule>, rules: Rules, tie_spec: TieSpec) -> Self {
        let modules = modules.into_iter().map(|named| (named.names, named.module)).collect();
        Self { modules, rules, tie_spec }
    }

    /// Adds the parts of the node at the path `node`.
    pub fn insert(&mut self, node: &[Arc<str>], inner: Self) {
        self.modules.extend(
            inner.modules.into_iter().map(|(path, module)| ([node, &path].concat(), module)),
        );
        self.rules
            .extend(inner.rules.into_iter().map(|(path, rule)| ([node, &path].concat(), rule)));
        self.tie_spec.inherit(node, inner.tie_spec);
    }
}

impl GraphConfig {
    /// Builds the graph with new modules on `device`. Every node must be built in.
    ///
    /// ```
    /// # use burn::{nn::LinearConfig, prelude::*};
    /// # use burn_shape_layers::prelude::*;
    /// let device = Device::default();
    /// let graph = Graph::chain([-1, 3]).then(LinearConfig::new(3, 2).init(&device)).build()?;
    /// assert_eq!(graph.config().init(&device)?.num_params(), 8);
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn init(&self, device: &Device) -> Result<Graph, GraphError> {
        self.builder().with_device(device).build()
    }
}

impl GraphBuilder {
    /// Decides the ties, and checks the names, the layers' settings and the shapes. A node is
    /// refused only if no lengths of the dynamic axes could fit it; what cannot be decided is
    /// checked when it runs.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let error = Graph::chain([3, 4]).then(SqueezeLayerConfig::new(vec![1])).build().unwrap_err();
    /// assert!(error.to_string().starts_with("node `node0`: SqueezeLayer"));
    /// ```
    pub fn build(mut self) -> Result<Graph, GraphError> {
        let mut shown: GraphConfig = self.config.clone();
        for (path, operator) in core::mem::take(&mut self.attached) {
            let (names, saved) = self.config.node_at(&path)?;
            if self.parts.modules.keys().any(|taken| taken.starts_with(&names)) {
                return Err(Fault::Other("its module is attached twice".into()).at(&path));
            }
            check_fit(saved, &operator.config)
                .map_err(|problem| Fault::Other(problem).at(&path))?;
            *saved = operator.config;
            self.parts.insert(&names, operator.parts);
        }
        let (config, mut modules) = (core::mem::take(&mut self.config), Vec::new());
        let program = Arc::new(self.program(config, &[], &mut modules)?);
        (shown.outputs, shown.frozen, shown.save_id) =
            (program.config.outputs.clone(), Vec::new(), None);
        let Parts { rules, tie_spec, .. } = self.parts;
        let modules =
            Modules::new(prepared(modules, &tie_spec.frozen)?, &tie_spec, self.awaits_ties)?;
        Ok(Graph { program, config: Arc::new(shown), rules: Arc::new(rules), modules }
            .with_current_ties())
    }

    /// Checks the graph at the path `around`, and adds its modules to those of the graphs around it.
    fn program(
        &mut self,
        mut config: GraphConfig,
        around: &[Arc<str>],
        modules: &mut Vec<NodeModule>,
    ) -> Result<GraphProgram, GraphError> {
        if config.outputs.is_empty() {
            config.outputs = config.nodes.last().map_or(&[][..], Node::outputs).to_vec();
        }
        let (tied, frozen) =
            (config.ties.take().unwrap_or_default(), config.frozen.drain(..).collect());
        self.parts.tie_spec.inherit(around, TieSpec { tied, frozen, ..TieSpec::default() });
        config.save_id = None;

        let mut program: GraphProgram =
            GraphProgram::link(config, |Node { name, layer, .. }| {
                let path: NodePath = [around, &[name.as_str().into()]].concat();
                let action: NodeAction = if let LayerConfig::Graph(inner) = layer {
                    let nested = self.program(core::mem::take(inner), &path, modules);
                    let nested: GraphProgram = nested.map_err(|error| error.inside(name))?;
                    **inner = nested.config.clone();
                    NodeAction::Graph(Box::new(nested))
                } else {
                    let module = self
                        .module(&path, layer)
                        .map_err(|problem| Fault::Other(problem).at(name))?;
                    modules.push(NodeModule::new(path.clone(), module));
                    NodeAction::Module(modules.len() - 1)
                };
                Ok((action, self.parts.rules.get(&path).cloned()))
            })?;
        let inputs: &[Input] = &program.config.inputs;
        let shapes = program.infer_shapes(declared_shapes(inputs));
        program.shapes = shapes.map_err(|error| match inputs.iter().any(Input::is_dynamic) {
            true => GraphError::OpenAxes { len: symbol::EXAMPLE, error: Box::new(error) },
            false => error,
        })?;
        Ok(program)
    }

    /// The module that was given for a node, or else a new one with its settings.
    fn module(
        &mut self,
        path: &NodePath,
        settings: &LayerConfig,
    ) -> Result<Box<dyn AnyModule>, String> {
        if !self.parts.modules.contains_key(path)
            && let Some(made) =
                self.device.as_ref().and_then(|device| make_module(settings, device))
        {
            self.parts.insert(path, made?.parts);
        }
        let advice: &str = "call `attach`, or `with_device` if it is built in";
        self.parts.modules.remove(path).ok_or_else(|| format!("no module is attached; {advice}"))
    }
}

/// Settings are compared where both sides have them. A label that a user wrote fits any module.
fn check_fit(saved: &LayerConfig, given: &LayerConfig) -> Result<(), String> {
    let fits = match (saved, given) {
        _ if given.module_label().is_none() => {
            return Err("only a module can be attached; a layer belongs in the wiring".into());
        }
        (LayerConfig::Module(label), _) if !LayerConfig::names_a_builtin(label) => true,
        (LayerConfig::Module(_), _) | (_, LayerConfig::Module(_)) => {
            saved.module_label() == given.module_label()
        }
        _ => saved == given,
    };
    let [saved, given] =
        [saved, given].map(|config| serde_json::to_string(config).unwrap_or_default());
    let problem = || format!("the attached module is {given:.300}, but {saved:.300} was saved");
    fits.then_some(()).ok_or_else(problem)
}

/// Freezes the `frozen` paths, and refuses parameters that a record could not hold or tell apart.
fn prepared(
    modules: Vec<NodeModule>,
    frozen: &HashSet<String>,
) -> Result<Vec<NodeModule>, GraphError> {
    let mut paths: HashSet<String> = HashSet::new();
    for named in &modules {
        for Listed { path, param, other_rank, .. } in named.list() {
            // A record holds no flags.
            let is_new = paths.insert(path.clone()) || matches!(param, Some(Parameter::Flag(_)));
            let problem: String = if other_rank > MAX_PARAM_RANK {
                format!("a parameter's rank is past the limit of {MAX_PARAM_RANK}")
            } else if !is_new {
                format!(
                    "its parameter would be saved as `{path}`, as an earlier node's is; rename one"
                )
            } else {
                continue;
            };
            return Err(Fault::Other(problem).at(&named.names.join(".")));
        }
    }
    if let Some(path) = frozen.difference(&paths).min() {
        return Err(GraphError::unknown("frozen parameter", path, paths.iter()));
    }
    let freeze =
        |path: &str, param: Parameter| if frozen.contains(path) { param.frozen() } else { param };
    Ok(modules.into_iter().map(|named| named.edit(freeze)).collect())
}
