//! A whole graph in a folder.

use std::collections::BTreeMap;
use std::{format, io, path::Path, string::String, string::ToString, vec::Vec};

use burn::config::Config;
use burn::module::{Module, ParamId};
use burn::store::ModuleRecord;
use burn::tensor::{Bytes, Device};
use burn_pack::{Reader, Writer};

use super::catalogue::make_module;
use super::config::LayerConfig;
use super::error::caught;
use super::folder::{self, Save, WEIGHTS, WIRING};
use super::parameters::list;
use super::weight::Weight;
use super::{Graph, GraphBuilder, GraphConfig, GraphError};

/// The key of a save's id among the weights' metadata.
const SAVE_ID: &str = "save_id";

impl Graph {
    /// Writes the wiring, the built-in modules' settings, the ties and what is frozen to
    /// `graph.json`, and the parameters to `weights.bpk`, in a folder that is made if it is missing.
    /// A model that is there is replaced whole or not at all. A graph that could not be opened
    /// again, such as one with LoRA adapters, is refused before anything is written.
    ///
    /// ```
    /// # use burn::{nn::LinearConfig, prelude::*};
    /// # use burn_shape_layers::prelude::*;
    /// # let (device, folder) = (Device::default(), tempfile::tempdir().unwrap());
    /// let graph = Graph::chain([-1, 3]).then(LinearConfig::new(3, 2).init(&device)).build()?;
    /// graph.save(&folder)?;
    /// assert_eq!(Graph::load(&folder, &device)?.num_params(), 8);
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<(), GraphError> {
        let (folder, id) = (folder.as_ref(), format!("{:016x}", ParamId::new().val()));
        let wiring = self.saved_config(&id)?.to_string();
        GraphConfig::load_binary(wiring.as_bytes()).map_err(|error| {
            let problem = format!(
                "it could not be read back; are the graphs nested too deep? {:.200}",
                error.to_string()
            );
            GraphError::file(&folder.join(WIRING), problem)
        })?;
        let tensors =
            self.tensors().map_err(|problem| GraphError::file(&folder.join(WEIGHTS), problem))?;
        let shapes =
            tensors.iter().map(|tensor| (tensor.name.clone(), tensor.shape.to_vec())).collect();
        let device: Device = self.devices().pop().unwrap_or_default().without_autodiff();
        check_built_ins(&self.program.config, "", &shapes, &device)?;

        let weights = Writer::new(tensors).with_metadata(SAVE_ID, &id);
        let write = |path: &Path| weights.write_to_file_in_place(path).map_err(io::Error::other);
        Save { folder, id: &id, wiring: wiring.as_bytes() }.run(write)
    }

    /// Opens what [`Self::save`] wrote, on `device`, and has read all of it when it returns. Every
    /// node must be built in; otherwise use [`Self::load_with`].
    pub fn load(folder: impl AsRef<Path>, device: &Device) -> Result<Self, GraphError> {
        Self::load_with(folder, device, |builder| builder)
    }

    /// As [`Self::load`], where `attach` supplies the modules that are not built in. The saved ties
    /// hold, whether or not those modules are clones.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::prelude::*;
    /// # let (device, folder) = (Device::default(), tempfile::tempdir().unwrap());
    /// let exp = || Operator::function(Tensor::<1>::exp);
    /// Graph::chain([-1]).node("odds", exp(), ["input"]).build()?.save(&folder)?;
    /// assert!(Graph::load(&folder, &device).is_err());
    /// Graph::load_with(&folder, &device, |builder| builder.attach("odds", exp()))?;
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn load_with(
        folder: impl AsRef<Path>,
        device: &Device,
        attach: impl FnOnce(GraphBuilder) -> GraphBuilder,
    ) -> Result<Self, GraphError> {
        let folder = folder.as_ref();
        let [wiring, weights] = folder::read(folder)?;
        let config = GraphConfig::load_binary(&wiring);
        let config = config.map_err(|error| GraphError::file(&folder.join(WIRING), error))?;
        let in_weights = |problem: String| GraphError::file(&folder.join(WEIGHTS), problem);
        let record = record_of(weights, config.save_id.as_ref()).map_err(in_weights)?;
        let mut builder = attach(config.builder().with_device(device));
        builder.parts.tie_spec.ignores_clones = true;
        let graph = builder.build()?;
        let loaded = caught(|| graph.try_load_record(record).map_err(|error| error.to_string()));
        let mut graph = loaded.flatten().map_err(in_weights)?;
        graph.modules.awaits_ties = false;
        Ok(graph.with_current_ties())
    }

    fn saved_config(&self, id: &str) -> Result<GraphConfig, GraphError> {
        let mut config = self.program.config.clone();
        (config.ties, config.save_id) = (Some(self.modules.links()), Some(id.into()));
        let statistics = self.modules.statistics();
        for listed in self.modules.list() {
            if listed.adapter.is_some() {
                let problem = "it has an adapter, which a folder cannot hold; save \
                               `materialize()`, or keep the adapters with `save_file`";
                return Err(GraphError::parameter(&listed.path, problem));
            }
            let is_frozen = listed.param.is_some_and(|param| !param.trains());
            if is_frozen && !statistics.contains(&listed.path) {
                config.frozen.push(listed.path);
            }
        }
        Ok(config)
    }

    /// The record's tensors. They pass through its reader, so that its limits apply before a save.
    fn tensors(&self) -> Result<Vec<burn_pack::Tensor>, String> {
        // `valid` brings out the latest statistics, also of a module that is partly lazy.
        let bytes = caught(|| self.valid().into_record().into_bytes())?
            .map_err(|error| error.to_string())?;
        Reader::from_bytes(bytes).and_then(Reader::into_tensors).map_err(|error| error.to_string())
    }
}

fn record_of(weights: Vec<u8>, id: Option<&String>) -> Result<ModuleRecord, String> {
    let bytes = Bytes::from_bytes_vec(weights).shared();
    let reader = Reader::from_bytes(bytes.clone()).map_err(|error| error.to_string())?;
    if reader.metadata().get(SAVE_ID) != id {
        return Err(format!(
            "it was not saved together with `{WIRING}`; to use it all the same, call `load_file` on \
             a graph that is built from the `GraphConfig`"
        ));
    }
    ModuleRecord::from_bytes(bytes).map_err(|error| error.to_string())
}

/// Refuses a built-in module that its settings would not make again, such as one that was put
/// together by hand from parts that do not match. `shapes` has the record's, by their paths.
fn check_built_ins(
    config: &GraphConfig,
    prefix: &str,
    shapes: &BTreeMap<String, Vec<usize>>,
    device: &Device,
) -> Result<(), GraphError> {
    for node in &config.nodes {
        let path = format!("{prefix}{}", node.name);
        if let LayerConfig::Graph(inner) = &node.layer {
            check_built_ins(inner, &format!("{path}."), shapes, device)?;
        }
        let Some(made) = make_module(&node.layer, device) else { continue };
        let refused = |problem: String| GraphError::Node {
            node: path.clone(),
            problem: format!("it could not be made again from its settings: {problem}"),
        };
        let modules = made.map_err(refused)?.parts.modules;
        for listed in modules.values().flat_map(|module| list(|visitor| module.visit(visitor))) {
            let saved: Option<&Vec<usize>> = shapes.get(&format!("{path}.{}", listed.path));
            if let Some(wanted) =
                listed.float().map(Weight::lazy_shape).filter(|shape| Some(shape) != saved)
            {
                return Err(refused(format!("`{}` would have the shape {wanted:?}", listed.path)));
            }
        }
    }
    Ok(())
}
