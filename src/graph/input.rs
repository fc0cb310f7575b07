//! What a graph declares about an input.

use std::{format, string::String, vec::Vec};

use burn::backend::TensorMetadata;
use burn::tensor::DType;
use serde::{Deserialize, Serialize};

use super::{GraphError, Value};

/// An input's shape and dtype, as far as they are known. An array converts to one.
///
/// ```
/// use burn::tensor::DType;
/// use burn_shape_layers::prelude::*;
///
/// let builder = Graph::builder()
///     .input("image", [-1, 3, 32, 32])
///     .input("tokens", InputSpec::shape(&[-1, 77]).with_dtype(DType::I32))
///     .input("extra", InputSpec::any());
/// assert!(builder.output("image").build().is_ok());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputSpec {
    shape: Option<Vec<isize>>,
    dtype: Option<DType>,
}

impl InputSpec {
    /// Any tensor. The nodes that read it are checked when they run.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert!(Graph::chain(InputSpec::any()).then(FlattenLayerConfig::new()).build().is_ok());
    /// ```
    pub fn any() -> Self {
        Self { shape: None, dtype: None }
    }

    /// A tensor of this shape, where `-1` leaves an axis open.
    ///
    /// ```
    /// # use burn_shape_layers::InputSpec;
    /// assert_eq!(InputSpec::shape(&[-1, 8]), InputSpec::from([-1, 8]));
    /// ```
    pub fn shape(shape: &[isize]) -> Self {
        Self { shape: Some(shape.into()), dtype: None }
    }

    /// Also requires a dtype. All of Burn's bool dtypes count as one.
    ///
    /// ```
    /// # use burn::{prelude::*, tensor::DType};
    /// # use burn_shape_layers::prelude::*;
    /// let graph = Graph::chain(InputSpec::any().with_dtype(DType::F16)).output("input").build()?;
    /// assert!(graph.session().set_input(0, Tensor::<1>::ones([2], &Device::default())).is_err());
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn with_dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }
}

impl<const D: usize> From<[isize; D]> for InputSpec {
    fn from(shape: [isize; D]) -> Self {
        Self::shape(&shape)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shape: Option<Vec<isize>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dtype: Option<DType>,
}

const OPEN: isize = -1;

impl Input {
    pub fn new(name: &str, InputSpec { shape, dtype }: InputSpec) -> Self {
        Self { name: name.into(), shape, dtype }
    }

    pub fn error(&self, problem: impl Into<String>) -> GraphError {
        GraphError::Input { name: self.name.clone(), problem: problem.into() }
    }

    pub fn check_declaration(&self) -> Result<(), GraphError> {
        if self.shape.iter().flatten().any(|&len| len < OPEN) {
            return Err(self.error("the only negative length is -1, for an open axis"));
        }
        let checked = self.shape_at(1).map(|shape| crate::plan::checked_size(&shape));
        checked.transpose().map(drop).map_err(|cause| self.error(format!("{cause}")))
    }

    pub fn is_open(&self) -> bool {
        self.shape.iter().flatten().any(|&len| len == OPEN)
    }

    /// The declared shape, with `open` for each open axis.
    pub fn shape_at(&self, open: usize) -> Option<Vec<usize>> {
        Some(self.shape.as_ref()?.iter().map(|&len| usize::try_from(len).unwrap_or(open)).collect())
    }

    pub fn check(&self, value: &Value) -> Result<(), GraphError> {
        if let Some(declared) = &self.shape {
            let shape = value.0.shape();
            let fits =
                |(&declared, &len): (&isize, &usize)| declared == OPEN || declared as usize == len;
            if declared.len() != shape.len() || !declared.iter().zip(shape.iter()).all(fits) {
                return Err(self.error(format!(
                    "the shape is {:?}, but {declared:?} is declared",
                    &shape[..]
                )));
            }
        }
        match (self.dtype, value.0.dtype()) {
            (Some(declared), dtype)
                if declared != dtype && !(declared.is_bool() && dtype.is_bool()) =>
            {
                Err(self.error(format!(
                    "the dtype is {}, but {} is declared",
                    dtype.name(),
                    declared.name()
                )))
            }
            _ => Ok(()),
        }
    }
}
