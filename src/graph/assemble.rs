//! Turns what a builder collected into a graph.

use std::collections::{HashMap, HashSet};
use std::{boxed::Box, format, string::String, string::ToString, sync::Arc, vec::Vec};

use burn::tensor::Device;

use super::catalogue::make_module;
use super::config::{LayerConfig, Node};
use super::container::Outline;
use super::erased::Parameter;
use super::error::Fault;
use super::input::{Input, declared_shapes};
use super::parameters::{Listed, Named, list, mapping};
use super::program::Program;
use super::ties::Modules;
use super::weight::MAX_PARAM_RANK;
use super::{Graph, GraphBuilder, GraphConfig, GraphError, Operator, shapes, symbol};

/// The modules attached to one node.
#[derive(Default)]
struct Attached {
    own: Option<Operator>,
    /// If the node is a graph, by their paths in it.
    inside: Vec<(String, Operator)>,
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
    /// refused only if no lengths of the open axes could fit it; what cannot be decided is checked
    /// when it runs.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let error = Graph::chain([3, 4]).then(SqueezeLayerConfig::new(vec![1])).build().unwrap_err();
    /// assert!(error.to_string().starts_with("node `node0`: SqueezeLayer"));
    /// ```
    pub fn build(mut self) -> Result<Graph, GraphError> {
        if self.config.outputs.is_empty() {
            self.config.outputs = self.config.nodes.last().map_or(&[][..], Node::outputs).to_vec();
        }
        let frozen = core::mem::take(&mut self.config.frozen);
        self.config.save_id = None;
        let program = Program::link(self.config)?;
        let mut attached = by_node(&program, self.modules)?;

        let (mut whole, mut modules, mut rules) = (program.config.clone(), Vec::new(), Vec::new());
        let mut paths = HashSet::new();
        for node in whole.nodes.iter_mut().filter(|node| node.layer.module_label().is_some()) {
            let attached = attached.remove(node.name.as_str()).unwrap_or_default();
            let fault = |problem: String| Fault::Other(problem).at(&node.name);
            let Operator { config, module, ties } =
                operator_of(node, attached, self.device.as_ref()).map_err(fault)?;
            let (module, rule) = module.expect("the fit was checked");
            let listed = list(|visitor| module.visit(visitor));
            check_parameters(&node.name, listed, &mut paths).map_err(fault)?;
            self.wishes.inherited.extend(ties.iter().map(|link| link.inside(&node.name)));
            modules.push(Named::new(&node.name, module));
            rules.push(rule);
            node.layer = config;
        }

        let inputs = &program.config.inputs;
        let shapes = shapes::infer(&program, &rules, declared_shapes(inputs));
        let shapes = shapes.map_err(|error| match inputs.iter().any(Input::is_open) {
            true => GraphError::OpenAxes { len: symbol::EXAMPLE, error: Box::new(error) },
            false => error,
        })?;
        let modules = freeze(Modules::new(modules, &self.wishes, self.awaits_ties)?, &frozen)?;
        let (config, outline) =
            (Arc::new(program.config.clone()), Outline { whole, rules, shapes });
        Ok(Graph { program: Arc::new(program), outline: Arc::new(outline), config, modules }
            .with_current_ties())
    }
}

fn by_node(
    program: &Program,
    modules: Vec<(String, Operator)>,
) -> Result<HashMap<&str, Attached>, GraphError> {
    let mut attached: HashMap<&str, Attached> =
        program.module_names().map(|name| (name.as_str(), Attached::default())).collect();
    for (path, operator) in modules {
        let (name, inside) = match attached.contains_key(path.as_str()) {
            true => (path.as_str(), None),
            false => match program.config.nested_place(&path) {
                Some((node, inside)) => (program.config.nodes[node].name.as_str(), Some(inside)),
                None => {
                    return Err(GraphError::unknown("module node", &path, program.module_names()));
                }
            },
        };
        let node = attached.get_mut(name).expect("a graph is a module");
        if node.own.is_some() || (inside.is_none() && !node.inside.is_empty()) {
            return Err(Fault::Other("its module is attached twice".into()).at(&path));
        }
        match inside {
            Some(inside) => node.inside.push((inside.into(), operator)),
            None => node.own = Some(operator),
        }
    }
    Ok(attached)
}

fn operator_of(
    node: &Node,
    attached: Attached,
    device: Option<&Device>,
) -> Result<Operator, String> {
    match (attached.own, &node.layer) {
        (Some(operator), saved) => check_fit(saved, operator),
        (None, LayerConfig::Graph(config)) => {
            let inner = GraphBuilder {
                modules: attached.inside,
                device: device.cloned(),
                ..config.builder()
            };
            inner.build().map(Operator::from).map_err(|error| error.to_string())
        }
        (None, LayerConfig::Module(_)) => Err("no module is attached; call `attach`".into()),
        (None, settings) => {
            device.and_then(|device| make_module(settings, device)).unwrap_or_else(|| {
                Err("no module is attached; call `attach`, or `with_device` to make one".into())
            })
        }
    }
}

/// Settings are compared where both sides have them. A label that a user wrote fits any module.
fn check_fit(saved: &LayerConfig, operator: Operator) -> Result<Operator, String> {
    if operator.module.is_none() {
        return Err("only a module can be attached; a layer belongs in the wiring".into());
    }
    let fits = match (saved, &operator.config) {
        (LayerConfig::Module(label), _) if !LayerConfig::names_a_builtin(label) => true,
        (LayerConfig::Module(_), given) | (_, given @ LayerConfig::Module(_)) => {
            saved.module_label() == given.module_label()
        }
        (_, given) => saved == given,
    };
    let shown = |config| serde_json::to_string(config).unwrap_or_default();
    match fits {
        true => Ok(operator),
        false => Err(format!(
            "the attached module is {:.300}, but {:.300} was saved",
            shown(&operator.config),
            shown(saved)
        )),
    }
}

/// Refuses parameters that a record could not hold or tell apart. `paths` has the earlier ones.
fn check_parameters(
    node: &str,
    listed: Vec<Listed>,
    paths: &mut HashSet<String>,
) -> Result<(), String> {
    for Listed { path, param, other_rank, .. } in listed {
        if other_rank > MAX_PARAM_RANK {
            return Err(format!("a parameter's rank is past the limit of {MAX_PARAM_RANK}"));
        }
        let path = if path.is_empty() { node.into() } else { format!("{node}.{path}") };
        // A record holds no flags.
        if !matches!(param, Some(Parameter::Flag(_)))
            && let Some(path) = paths.replace(path)
        {
            return Err(format!(
                "its parameter would be saved as `{path}`, as an earlier node's is; rename one"
            ));
        }
    }
    Ok(())
}

fn freeze(modules: Modules, paths: &[String]) -> Result<Modules, GraphError> {
    if paths.is_empty() {
        return Ok(modules);
    }
    let known: HashSet<String> = modules.list().into_iter().map(|listed| listed.path).collect();
    if let Some(path) = paths.iter().find(|path| !known.contains(*path)) {
        return Err(GraphError::unknown("frozen parameter", path, known.iter()));
    }
    let paths: HashSet<&str> = paths.iter().map(String::as_str).collect();
    Ok(modules.map(&mut mapping(
        &mut (),
        |path, own, _| {
            if paths.contains(path) { own.frozen() } else { own }
        },
    )))
}
