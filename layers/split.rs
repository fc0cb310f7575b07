use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::LayerError;
use crate::layer::{layer, one_to_many};
use crate::plan::{Pieces, Rule, Split};

/// The settings of a [`SplitLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axis": -1, "pieces": {"chunks": 3}}"#;
/// assert_eq!(SplitLayerConfig::load_binary(saved).unwrap(), SplitLayerConfig::chunks(-1, 3));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SplitLayerConfig {
    rule: Split,
}

impl SplitLayerConfig {
    /// Pieces of these lengths, which must add up to the axis'. Empty ones keep their places.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = SplitLayerConfig::sizes(0, vec![2, 0, 4]).init();
    /// assert_eq!(layer.output_shapes([6]), [[2], [0], [4]]);
    /// ```
    pub fn sizes(axis: isize, sizes: Vec<usize>) -> Self {
        Self { rule: Split { axis, pieces: Pieces::Sizes(sizes) } }
    }

    /// Always `count` pieces of length `ceil(len / count)`, the last ones shorter or empty.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = SplitLayerConfig::chunks(0, 4).init();
    /// assert_eq!(layer.output_shapes([6]), [[2], [2], [2], [0]]);
    /// ```
    pub fn chunks(axis: isize, count: usize) -> Self {
        Self { rule: Split { axis, pieces: Pieces::Chunks(count) } }
    }

    /// `count` pieces whose lengths differ by at most 1, as NumPy's `array_split` gives.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = SplitLayerConfig::balanced(0, 4).init();
    /// assert_eq!(layer.output_shapes([6]), [[2], [2], [1], [1]]);
    /// ```
    pub fn balanced(axis: isize, count: usize) -> Self {
        Self { rule: Split { axis, pieces: Pieces::Balanced(count) } }
    }

    fn build(&self) -> Result<SplitLayer, LayerError> {
        Ok(SplitLayer { config: self.clone(), rule: self.rule.clone().checked()? })
    }
}

/// Cuts a tensor into consecutive pieces along an axis.
///
/// The gradient joins the pieces' gradients in one pass. The pieces share one entry on the
/// tape, so add their losses and call `backward()` once.
///
/// # Shapes
///
/// - input: `[..., len, ...]`
/// - outputs: `[..., piece, ...]`, where the pieces add up to `len`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let packed = Tensor::<3>::zeros([8, 10, 192], &device);
/// let [query, key, value] = SplitLayerConfig::chunks(-1, 3).init().forward_array(packed);
/// assert_eq!([query.dims(), key.dims(), value.dims()], [[8, 10, 64]; 3]);
/// ```
#[derive(Clone, Debug)]
pub struct SplitLayer {
    pub(crate) config: SplitLayerConfig,
    pub(crate) rule: Split,
}

layer!(SplitLayerConfig => SplitLayer, "SplitLayerConfig::chunks(1, 2)");
one_to_many! {
    SplitLayer [D] -> D,
    "SplitLayerConfig::chunks(1, 2)", 2 "[8, 6]" => 2 "[8, 3]"
}
