//! A whole graph in a folder.

use std::{fmt::Display, fs, path::Path, string::ToString};

use burn::config::Config;
use burn::module::Module;
use burn::tensor::Device;

use super::{Graph, GraphConfig, GraphError};

const CONFIG: &str = "graph.json";
const WEIGHTS: &str = "weights.bpk";

fn at<E: Display>(path: &Path) -> impl Fn(E) -> GraphError {
    move |error| GraphError::File { path: path.display().to_string(), problem: error.to_string() }
}

impl Graph {
    /// Writes the wiring and the built-in modules' settings to `graph.json`, and the parameters
    /// to `weights.bpk`, in a folder that is made if it is missing.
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
        let folder = folder.as_ref();
        let [config, weights] = [CONFIG, WEIGHTS].map(|name| folder.join(name));
        fs::create_dir_all(folder).map_err(at(folder))?;
        self.clone().save_file(&weights).map_err(at(&weights))?;
        self.outline.whole.save(&config).map_err(at(&config))
    }

    /// Opens what [`Self::save`] wrote, on `device`. Every node must be built in; otherwise load
    /// the [`GraphConfig`], attach the others and load the weights as for any module.
    pub fn load(folder: impl AsRef<Path>, device: &Device) -> Result<Self, GraphError> {
        let [config, weights] = [CONFIG, WEIGHTS].map(|name| folder.as_ref().join(name));
        let graph = GraphConfig::load(&config).map_err(at(&config))?.init(device)?;
        graph.try_load_file(&weights).map_err(at(&weights))
    }
}
