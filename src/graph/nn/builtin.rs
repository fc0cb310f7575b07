//! What makes one of Burn's modules a built-in node: its settings, its shape rule and its checks.

use std::{boxed::Box, format, string::String, sync::Arc, vec, vec::Vec};

use burn::backend::TensorMetadata;
use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::{DType, Device, Tensor};

use crate::backend::check_room;
use crate::graph::erased::{AnyModule, Held};
use crate::graph::error::caught;
use crate::graph::shape_rule::ShapeRule;
use crate::graph::symbol::SymbolicShape;
use crate::graph::value::{Value, take_all};
use crate::plan::{Len, checked_size};

/// Burn's modules, under the names that their settings have here.
pub(in crate::graph) mod burns {
    pub use burn::nn::{conv::*, pool::*, *};
}

pub(super) type Checked<T = ()> = Result<T, String>;

/// A module that checks its input, and its shape rule.
pub(in crate::graph) type CheckedModule = (Box<dyn AnyModule>, ShapeRule);

/// The saved settings of a module with one input and one output.
pub(in crate::graph) trait Builtin: Clone + Send + Sync + 'static {
    type Module: Module + Sync + 'static;

    fn of(module: &Self::Module) -> Self;

    /// Lengths whose product is the size of the largest parameter.
    fn size(&self) -> Vec<usize>;

    fn init(&self, device: &Device) -> Self::Module;

    /// Turns the input's shape into the output's.
    fn reshape(&self, shape: &mut SymbolicShape) -> Checked;

    /// The dtype that the input must have, if the parameters fix it.
    fn dtype(module: &Self::Module) -> Option<DType>;

    fn forward(module: &Self::Module, input: Value) -> Checked<Value>;

    fn make(&self, device: &Device) -> Checked<Self::Module> {
        checked_size(&self.size()).map_err(|cause| format!("its parameters' {cause}"))?;
        caught(|| self.init(device))
    }

    fn node(self, module: Self::Module) -> CheckedModule {
        checked(module, move |shape| self.reshape(shape), Self::dtype, Self::forward)
    }
}

/// Collects what a module's output depends on.
struct Sources(Vec<Value>);

impl ModuleVisitor for Sources {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.0.push(param.val().into());
    }
}

/// A node that checks its input at each call, where Burn itself would panic or crash.
pub(in crate::graph) fn checked<M: Module + Sync + 'static>(
    module: M,
    reshape: impl Fn(&mut SymbolicShape) -> Checked + Clone + Send + Sync + 'static,
    dtype: fn(&M) -> Option<DType>,
    forward: fn(&M, Value) -> Checked<Value>,
) -> CheckedModule {
    let rule = move |input: &SymbolicShape| {
        let mut shape = input.clone();
        reshape(&mut shape)
            .map_err(|problem| format!("{problem}; input shape {:?}", Len::examples(input)))?;
        Checked::Ok(shape)
    };
    let check = rule.clone();
    let call = move |module: &M, values: &mut Vec<Value>| {
        let input = take_all::<Value>(values)?.dequantized().map_err(|cause| format!("{cause}"))?;
        let (output, found, required) = (check(&input.lens())?, input.0.dtype(), dtype(module));
        // Only an embedding takes another dtype than its parameters', and it adds an axis.
        let embeds = output.len() > input.0.rank();
        if let Some(required) =
            required.filter(|&required| required.is_float() && required != found && !embeds)
        {
            return Err(format!(
                "the input has dtype {}, but the parameters have {}",
                found.name(),
                required.name()
            ));
        }
        let elements = output.iter().map(Len::example).fold(1, usize::saturating_mul);
        check_room(&input.0, elements.saturating_mul(found.size()))
            .map_err(|cause| format!("{cause}"))?;
        let is_empty = output.iter().any(|len| len.known() == Some(0));
        values.push(match (input.is_empty(), is_empty) {
            (false, false) => forward(module, input)?,
            (true, false) => {
                return Err(format!(
                    "the input {:?} is empty, but the output would not be",
                    input.shape()
                ));
            }
            (_, true) => {
                let dtype = match required {
                    Some(DType::QFloat(_)) => {
                        Device::from(input.0.device()).settings().float_dtype.into()
                    }
                    required => required.unwrap_or(found),
                };
                let mut sources = Sources(vec![input]);
                module.visit(&mut sources);
                Value::empty(&Len::examples(&output), dtype, sources.0)
                    .map_err(|cause| format!("{cause}"))?
            }
        });
        Ok(())
    };
    let shapes = ShapeRule(Arc::new(move |inputs| match inputs {
        [input] => Ok(Some(vec![rule(input)?])),
        _ => Err(format!("the module takes 1 input, but {} are named", inputs.len())),
    }));
    (Held::boxed(module, call), shapes)
}

/// Calls a `forward` that is generic over the rank.
macro_rules! at_any_rank {
    ($module:ident, $input:ident) => {
        $crate::graph::nn::at_any_rank!($module, $input, 1 2 3 4 5 6)
    };
    ($module:ident, $input:ident, $($rank:literal)*) => {{
        let input: $crate::graph::value::Value = $input;
        match burn::backend::TensorMetadata::rank(&input.0) {
            $($rank => Ok(burn::Tensor::<$rank>::into($module.forward(input.typed()?))),)*
            rank => Err(std::format!("rank {rank} needs `Operator::new`")),
        }
    }};
}
pub(in crate::graph) use at_any_rank;
