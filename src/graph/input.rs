//! What a graph declares about an input.

use std::{collections::HashMap, fmt, format, string::String, vec::Vec};

use burn::backend::TensorMetadata;
use burn::tensor::DType;
use serde::{Deserialize, Serialize};

use super::symbol::{Expr, SymbolicShape};
use super::{GraphError, Value};
use crate::plan::Len;

/// An input's shape and dtype, as far as they are known. An array converts to one, and so
/// does the text that [`InputSpec::axes`] takes.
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
    shape: Option<Vec<DeclaredAxis>>,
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

    /// A tensor of this shape, where `-1` leaves an axis dynamic.
    ///
    /// ```
    /// # use burn_shape_layers::InputSpec;
    /// assert_eq!(InputSpec::shape(&[-1, 8]), InputSpec::from([-1, 8]));
    /// ```
    pub fn shape(shape: &[isize]) -> Self {
        Self { shape: Some(shape.iter().copied().map(DeclaredAxis::Len).collect()), dtype: None }
    }

    /// A tensor with these axes, parted by spaces or commas: a length, `?` or `-1` for a dynamic
    /// axis, or a name. Axes of one name, in any of a graph's inputs, must be equally long.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let graph = Graph::builder()
    ///     .input("past", "batch past 64")
    ///     .input("new", "batch new 64")
    ///     .node("all", ConcatLayerConfig::new(1), ["past", "new"])
    ///     .build()?;
    /// assert!(graph.summary().contains("[batch, past + new, 64]"));
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn axes(axes: &str) -> Self {
        let words = axes.split(|mark: char| mark.is_whitespace() || "[,]".contains(mark));
        Self {
            shape: Some(words.filter(|word| !word.is_empty()).map(DeclaredAxis::typed).collect()),
            dtype: None,
        }
    }

    /// Also requires a dtype, as a `FloatDType` or as any `DType`. All of Burn's bool dtypes count as one.
    ///
    /// ```
    /// # use burn::{prelude::*, tensor::DType};
    /// # use burn_shape_layers::prelude::*;
    /// let graph = Graph::chain(InputSpec::any().with_dtype(DType::F16)).output("input").build()?;
    /// assert!(graph.session().set_input(0, Tensor::<1>::ones([2], &Device::default())).is_err());
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn with_dtype(self, dtype: impl Into<DType>) -> Self {
        Self { dtype: Some(dtype.into()), ..self }
    }
}

impl<const D: usize> From<[isize; D]> for InputSpec {
    fn from(shape: [isize; D]) -> Self {
        Self::shape(&shape)
    }
}

impl From<&str> for InputSpec {
    fn from(axes: &str) -> Self {
        Self::axes(axes)
    }
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "an axis is a whole number or a name")]
enum DeclaredAxis {
    Len(isize),
    Named(String),
}

impl DeclaredAxis {
    fn typed(word: &str) -> Self {
        match word {
            "?" | "_" => Self::Len(DYNAMIC),
            _ => word.parse().map_or_else(|_| Self::Named(word.into()), Self::Len),
        }
    }

    fn fixed(&self) -> Option<usize> {
        if let Self::Len(len) = self { usize::try_from(*len).ok() } else { None }
    }

    fn name(&self) -> Option<&str> {
        if let Self::Named(name) = self { Some(name) } else { None }
    }
}

impl fmt::Debug for DeclaredAxis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Len(len) => len.fmt(f),
            Self::Named(name) => f.write_str(name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shape: Option<Vec<DeclaredAxis>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dtype: Option<DType>,
}

const DYNAMIC: isize = -1;

impl Input {
    pub fn new(name: &str, InputSpec { shape, dtype }: InputSpec) -> Self {
        Self { name: name.into(), shape, dtype }
    }

    pub fn error(&self, problem: impl Into<String>) -> GraphError {
        GraphError::Input { name: self.name.clone(), problem: problem.into() }
    }

    fn axes(&self) -> impl Iterator<Item = &DeclaredAxis> {
        self.shape.iter().flatten()
    }

    pub fn check_declaration(&self) -> Result<(), GraphError> {
        if self.axes().any(|axis| matches!(axis, DeclaredAxis::Len(..DYNAMIC))) {
            return Err(self.error("the only negative length is -1, for a dynamic axis"));
        }
        let is_word = |name: &&str| {
            name.starts_with(char::is_alphabetic)
                && name.chars().all(|mark| mark.is_alphanumeric() || mark == '_')
        };
        if let Some(name) = self.axes().filter_map(DeclaredAxis::name).find(|name| !is_word(name)) {
            return Err(self.error(format!(
                "`{name}` is neither a length nor a name of letters, digits and `_`"
            )));
        }
        let least: Vec<_> = self.axes().map(|axis| axis.fixed().unwrap_or(1)).collect();
        let checked = self.shape.as_ref().map(|_| crate::plan::checked_size(&least));
        checked.transpose().map(drop).map_err(|cause| self.error(format!("{cause}")))
    }

    pub fn is_dynamic(&self) -> bool {
        self.axes().any(|axis| axis.fixed().is_none())
    }

    pub fn check_shape<L: Len>(&self, shape: &[L]) -> Result<(), GraphError> {
        let fits = |(axis, len): (&DeclaredAxis, &L)| {
            axis.fixed().is_none_or(|fixed| len.agreed(&fixed.into()).is_some())
        };
        match &self.shape {
            Some(declared)
                if declared.len() != shape.len() || !declared.iter().zip(shape).all(fits) =>
            {
                Err(self.error(format!(
                    "the shape is {:?}, but {declared:?} is declared",
                    L::examples(shape)
                )))
            }
            _ => Ok(()),
        }
    }

    pub fn check(&self, value: &Value) -> Result<(), GraphError> {
        self.check_shape(&value.0.shape())?;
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

/// The declared shapes, with a symbol for each dynamic axis and for each name.
pub(super) fn declared_shapes(inputs: &[Input]) -> Vec<Option<SymbolicShape>> {
    let (mut named, mut numbers) = (HashMap::new(), 0..);
    let mut symbol = |axis: &DeclaredAxis| {
        let mut fresh = || Expr::dynamic(numbers.next().unwrap_or_default(), axis.name());
        match axis {
            DeclaredAxis::Named(name) => named.entry(name.clone()).or_insert_with(fresh).clone(),
            DeclaredAxis::Len(_) => axis.fixed().map_or_else(&mut fresh, Expr::from),
        }
    };
    inputs
        .iter()
        .map(|input| Some(input.shape.as_ref()?.iter().map(&mut symbol).collect()))
        .collect()
}

/// Two axes of one name, each as an input's number and an axis.
pub(super) struct SameAxes(String, [(usize, usize); 2]);

pub(super) fn same_axes(inputs: &[Input]) -> Vec<SameAxes> {
    let (mut firsts, mut pairs) = (HashMap::new(), Vec::new());
    for (number, input) in inputs.iter().enumerate() {
        for (axis, name) in
            input.axes().enumerate().filter_map(|(at, axis)| Some((at, axis.name()?)))
        {
            let first = *firsts.entry(name).or_insert((number, axis));
            pairs.extend(
                (first != (number, axis)).then(|| SameAxes(name.into(), [first, (number, axis)])),
            );
        }
    }
    pairs
}

impl SameAxes {
    /// The values have their declared ranks.
    pub fn check(&self, inputs: &[Input], values: &[Value]) -> Result<(), GraphError> {
        let Self(name, places @ [(first, _), (later, _)]) = self;
        match places.map(|(input, axis)| values[input].0.shape()[axis]) {
            [expected, len] if expected != len => Err(inputs[*later].error(format!(
                "axis `{name}` has length {len}, but {expected} in input `{}`",
                inputs[*first].name
            ))),
            _ => Ok(()),
        }
    }
}
