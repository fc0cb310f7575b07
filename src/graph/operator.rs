//! What a node does.

use std::{boxed::Box, string::String, sync::Arc, vec::Vec};

use burn::module::{Module, extract_type_name};

use super::Graph;
use super::arithmetic::{Scale, Softmax};
use super::assemble::Parts;
use super::config::LayerConfig;
use super::erased::{AnyModule, Held};
use super::length::Length;
use super::nn::CheckedModule;
use super::shape_rule::ShapeRule;
use super::value::{Tensors, take_all};
use crate::number::Number;

/// What a node does. This crate's layers and their configs convert to one, and so do a
/// [`Graph`] and Burn's common modules, listed below as `From` impls. [`Operator::new`] takes any other module.
///
/// ```
/// use burn::{nn::InstanceNormConfig, prelude::*};
/// use burn_shape_layers::prelude::*;
///
/// let norm = InstanceNormConfig::new(8).init(&Device::default());
/// let operator = Operator::new(norm, |norm, input: Tensor<4>| norm.forward(input));
/// assert!(Graph::chain([-1, 8, 4, 4]).then(operator).build().is_ok());
/// ```
#[derive(Clone, Debug)]
pub struct Operator {
    pub(super) config: LayerConfig,
    /// Its own module and rule have the empty path.
    pub(super) parts: Parts,
}

impl From<Graph> for Operator {
    fn from(graph: Graph) -> Self {
        let config = LayerConfig::Graph(Box::new(graph.program.config.clone()));
        let (modules, tie_spec) = graph.modules.taken_apart(|_| true);
        Self { config, parts: Parts::new(modules, Arc::unwrap_or_clone(graph.rules), tie_spec) }
    }
}

/// Stands in as the module of a plain function.
#[derive(Module, Debug)]
struct Function;

impl Operator {
    /// A module, and the way to call it. Several inputs or outputs are a tuple, array or `Vec`.
    ///
    /// ```
    /// # use burn::{nn::{Linear, LinearConfig}, prelude::*};
    /// # use burn_shape_layers::prelude::*;
    /// let linear = LinearConfig::new(4, 4).init(&Device::default());
    /// let residual = Operator::new(linear, |linear, x: Tensor<2>| linear.forward(x.clone()) + x);
    /// assert_eq!(Graph::chain([-1, 4]).then(residual).build().unwrap().num_params(), 20);
    /// ```
    pub fn new<M, I, O>(module: M, forward: impl Fn(&M, I) -> O + Send + Sync + 'static) -> Self
    where
        M: Module + Sync + 'static,
        I: Tensors,
        O: Tensors,
    {
        let held = Held::boxed(module, move |module, values| {
            forward(module, take_all(values)?).push_to(values);
            Ok(())
        });
        Self::of(LayerConfig::Module(extract_type_name::<M>().into())).with_module(held)
    }

    /// A function without parameters.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::prelude::*;
    /// let add = Operator::function(|(a, b): (Tensor<1>, Tensor<1>)| a + b);
    /// assert!(Graph::chain([4]).node("twice", add, ["input", "input"]).build().is_ok());
    /// ```
    pub fn function<I: Tensors, O: Tensors>(
        function: impl Fn(I) -> O + Send + Sync + 'static,
    ) -> Self {
        Self::new(Function, move |_, inputs| function(inputs))
    }

    /// Gives a module's output shapes for its input shapes, or says why those do not fit. Without
    /// this, nodes after the module are checked only when they run. This crate's layers keep their
    /// own rule.
    ///
    /// The rule takes numbers, so it is asked only where no input has a dynamic axis. For those,
    /// see [`Self::with_symbolic_shapes`].
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::prelude::*;
    /// let exp = Operator::function(Tensor::<2>::exp).with_shapes(|inputs| Ok(inputs.to_vec()));
    /// let squeeze = SqueezeLayerConfig::new(vec![1]);
    /// assert!(Graph::chain([2, 4]).then(exp).then(squeeze).build().is_err());
    /// ```
    pub fn with_shapes(
        self,
        rule: impl Fn(&[Vec<usize>]) -> Result<Vec<Vec<usize>>, String> + Send + Sync + 'static,
    ) -> Self {
        self.with_rule(ShapeRule::on_numbers(rule))
    }

    /// As [`Self::with_shapes`], with a rule on [`Length`]s, which may depend on dynamic axes.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::prelude::*;
    /// let twice = Operator::function(|x: Tensor<2>| x.repeat_dim(1, 2));
    /// let twice = twice.with_symbolic_shapes(|inputs| match &inputs[0][..] {
    ///     [batch, time] => Ok(vec![vec![batch.clone(), time * 2]]),
    ///     _ => Err("the input must have rank 2".into()),
    /// });
    /// assert!(Graph::chain("b t").then(twice).build()?.summary().contains("[b, 2 * t]"));
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn with_symbolic_shapes(
        self,
        rule: impl Fn(&[Vec<Length>]) -> Result<Vec<Vec<Length>>, String> + Send + Sync + 'static,
    ) -> Self {
        self.with_rule(ShapeRule::on_lengths(rule))
    }

    /// The sum of two float or int inputs, which broadcast as in NumPy.
    ///
    /// ```
    /// # use burn::nn::Relu;
    /// # use burn_shape_layers::prelude::*;
    /// let residual = Graph::chain([-1, 4]).then(Relu).node("sum", Operator::add(), ["input", "node0"]);
    /// assert!(residual.build().is_ok());
    /// ```
    pub fn add() -> Self {
        Self::of(LayerConfig::Add)
    }

    /// The first input minus the second, which broadcast as for [`Self::add`].
    pub fn subtract() -> Self {
        Self::of(LayerConfig::Subtract)
    }

    /// The product of two inputs, element by element, which broadcast as for [`Self::add`].
    pub fn multiply() -> Self {
        Self::of(LayerConfig::Multiply)
    }

    /// A float input times a number.
    pub fn scale(factor: f64) -> Self {
        Self::of(LayerConfig::Scale(Scale { factor: Number(factor) }))
    }

    /// The softmax along an axis. A negative one counts from the end.
    pub fn softmax(axis: isize) -> Self {
        Self::of(LayerConfig::Softmax(Softmax { axis }))
    }

    pub(super) fn of(config: LayerConfig) -> Self {
        Self { config, parts: Parts::default() }
    }

    /// Makes a module a built-in node.
    pub(super) fn built_in(config: LayerConfig, (module, rule): CheckedModule) -> Self {
        Self::of(config).with_module(module).with_rule(rule)
    }

    fn with_module(mut self, module: Box<dyn AnyModule>) -> Self {
        self.parts.modules.insert(Vec::new(), module);
        self
    }

    fn with_rule(mut self, rule: ShapeRule) -> Self {
        self.parts.rules.insert(Vec::new(), rule);
        self
    }
}
