//! Modules of any type behind one pointer.
//!
//! `Module`, its visitors and its mappers are generic, so none can be a trait object. A
//! parameter crosses between them without its type, and gets that back on the far side.

use std::{any::Any, boxed::Box, fmt, string::String, sync::Arc, vec::Vec};

use burn::module::{Devices, Flag, Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::{Bool, Device, Float, Int, Tensor};

use super::bytes::read_now;
use super::value::Value;
use super::weight::{MAX_PARAM_RANK, Weight, at_rank};

/// A parameter that can be tied or frozen.
#[derive(Clone, Debug)]
pub(super) enum Parameter {
    Float(Weight),
    /// Whether a norm or a dropout is in training.
    Flag(Param<Flag>),
}

impl Parameter {
    pub fn float(&self) -> Option<&Weight> {
        if let Self::Float(weight) = self { Some(weight) } else { None }
    }

    /// Whether it is not frozen.
    pub fn trains(&self) -> bool {
        match self {
            Self::Float(weight) => weight.trains(),
            Self::Flag(flag) => flag.clone().train().is_enabled(),
        }
    }

    /// With `id`, if there is one.
    pub fn with_id(mut self, id: Option<&ParamId>) -> Self {
        match (&mut self, id) {
            (Self::Float(weight), Some(&id)) => at_rank!(weight, param => param.id = id),
            (Self::Flag(flag), Some(&id)) => flag.id = id,
            (_, None) => {}
        }
        self
    }

    pub fn frozen(self) -> Self {
        match self {
            Self::Float(weight) => {
                Self::Float(at_rank!(weight, param => param.set_require_grad(false).into()))
            }
            Self::Flag(flag) => Self::Flag(flag.with_value(false)),
        }
    }

    pub fn map_float(self, change: impl FnOnce(Weight) -> Weight) -> Self {
        if let Self::Float(weight) = self { Self::Float(change(weight)) } else { self }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    Fork(&'a Device),
    ToDevice(&'a Device),
    Train,
    Valid,
    Materialize,
}

impl Change<'_> {
    pub fn apply<M: Module>(self, module: M) -> M {
        match self {
            Self::Fork(device) => module.fork(device),
            Self::ToDevice(device) => module.to_device(device),
            Self::Train => module.train(),
            Self::Valid => module.valid(),
            Self::Materialize => module.materialize(),
        }
    }
}

pub(super) trait AnyModule: Send + Sync + fmt::Debug {
    /// Replaces the inputs in `values` with the outputs.
    fn call(&self, values: &mut Vec<Value>) -> Result<(), String>;
    fn duplicate(&self) -> Box<dyn AnyModule>;
    fn change(self: Box<Self>, change: Change<'_>) -> Box<dyn AnyModule>;
    fn map(self: Box<Self>, mapper: &mut dyn AnyMapper) -> Box<dyn AnyModule>;
    fn visit(&self, visitor: &mut dyn AnyMapper);
    fn collect_devices(&self, devices: Devices) -> Devices;
}

impl Clone for Box<dyn AnyModule> {
    fn clone(&self) -> Self {
        self.duplicate()
    }
}

type Forward<M> = Arc<dyn Fn(&M, &mut Vec<Value>) -> Result<(), String> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Held<M> {
    module: M,
    forward: Forward<M>,
}

impl<M: Module + Sync + 'static> Held<M> {
    /// `forward` replaces the inputs in its list with the outputs.
    pub fn boxed(
        module: M,
        forward: impl Fn(&M, &mut Vec<Value>) -> Result<(), String> + Send + Sync + 'static,
    ) -> Box<dyn AnyModule> {
        Box::new(Self { module, forward: Arc::new(forward) })
    }
}

impl<M: fmt::Debug> fmt::Debug for Held<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.module.fmt(f)
    }
}

impl<M: Module + Sync + 'static> AnyModule for Held<M> {
    fn call(&self, values: &mut Vec<Value>) -> Result<(), String> {
        (self.forward)(&self.module, values)
    }

    fn duplicate(&self) -> Box<dyn AnyModule> {
        Box::new(self.clone())
    }

    fn change(mut self: Box<Self>, change: Change<'_>) -> Box<dyn AnyModule> {
        self.module = change.apply(self.module);
        self
    }

    fn map(mut self: Box<Self>, mapper: &mut dyn AnyMapper) -> Box<dyn AnyModule> {
        self.module = self.module.map(&mut Erasing(mapper));
        self
    }

    fn visit(&self, visitor: &mut dyn AnyMapper) {
        self.module.visit(&mut Erasing(visitor));
    }

    fn collect_devices(&self, devices: Devices) -> Devices {
        self.module.collect_devices(devices)
    }
}

/// A weight is a small module: its base, then the parameters of its adapter, such as LoRA's.
impl Weight {
    pub fn visit(&self, visitor: &mut dyn AnyMapper) {
        at_rank!(self, param => param.visit(&mut Erasing(visitor)));
    }

    pub fn map(self, mapper: &mut dyn AnyMapper) -> Self {
        at_rank!(self, param => Module::map(param, &mut Erasing(mapper)).into())
    }

    pub fn change(self, change: Change<'_>) -> Self {
        at_rank!(self, param => change.apply(param).into())
    }
}

/// A mapper, or a visitor, which gives back what it got.
pub(super) trait AnyMapper {
    fn enter(&mut self, _name: &str, _container: &str) {}
    fn exit(&mut self, _name: &str, _container: &str) {}
    fn param(&mut self, param: Parameter) -> Parameter {
        param
    }
    /// `slot` is an `Option` of a parameter of ints or bools, or of one past the highest rank.
    fn other(&mut self, _slot: &mut dyn Any, _rank: usize) {}
}

/// Looks at nothing and changes nothing.
impl AnyMapper for () {}

/// The module's side of the crossing.
struct Erasing<'a>(&'a mut dyn AnyMapper);

const KEEPS_ITS_TYPE: &str = "the far side returns a parameter of the type that it got";

impl Erasing<'_> {
    fn pass<P: 'static>(&mut self, param: P, rank: usize) -> P {
        let mut slot: Option<P> = Some(param);
        match Weight::take_from(&mut slot).map(|weight| self.0.param(Parameter::Float(weight))) {
            Some(Parameter::Float(weight)) => weight.put_into(&mut slot),
            _ => self.0.other(&mut slot, rank),
        }
        slot.expect(KEEPS_ITS_TYPE)
    }
}

macro_rules! erasing {
    ($($visit:ident $map:ident $kind:ty),*) => {
        impl ModuleVisitor for Erasing<'_> {
            fn enter_module(&mut self, name: &str, container: &str) {
                self.0.enter(name, container);
            }

            fn exit_module(&mut self, name: &str, container: &str) {
                self.0.exit(name, container);
            }

            fn visit_flag(&mut self, flag: &Param<Flag>) {
                self.0.param(Parameter::Flag(flag.clone()));
            }

            $(fn $visit<const D: usize>(&mut self, param: &Param<Tensor<D, $kind>>) {
                self.pass(param.clone(), D);
            })*
        }

        impl ModuleMapper for Erasing<'_> {
            fn enter_module(&mut self, name: &str, container: &str) {
                self.0.enter(name, container);
            }

            fn exit_module(&mut self, name: &str, container: &str) {
                self.0.exit(name, container);
            }

            fn map_flag(&mut self, flag: Param<Flag>) -> Param<Flag> {
                match self.0.param(Parameter::Flag(flag)) {
                    Parameter::Flag(flag) => flag,
                    Parameter::Float(_) => unreachable!("{KEEPS_ITS_TYPE}"),
                }
            }

            $(fn $map<const D: usize>(&mut self, param: Param<Tensor<D, $kind>>) -> Param<Tensor<D, $kind>> {
                self.pass(param, D)
            })*
        }
    };
}

erasing!(visit_float map_float Float, visit_int map_int Int, visit_bool map_bool Bool);

/// The visitor's side of the crossing.
pub(super) struct Visiting<'a, V>(pub &'a mut V);

/// The mapper's side of the crossing.
pub(super) struct Mapping<'a, M>(pub &'a mut M);

/// Calls `$attempt!(visit, map, rank)` for each type of int or bool parameter.
macro_rules! each_other_type {
    ($attempt:ident) => {
        each_other_type!($attempt: 1 2 3 4 5 6 7 MAX_PARAM_RANK);
        unreachable!("the builder checked the parameters' ranks");
    };
    ($attempt:ident: $($rank:tt)*) => {$(
        $attempt!(visit_int, map_int, $rank);
        $attempt!(visit_bool, map_bool, $rank);
    )*};
}

impl<V: ModuleVisitor> AnyMapper for Visiting<'_, V> {
    fn enter(&mut self, name: &str, container: &str) {
        self.0.enter_module(name, container);
    }

    fn exit(&mut self, name: &str, container: &str) {
        self.0.exit_module(name, container);
    }

    fn param(&mut self, param: Parameter) -> Parameter {
        match &param {
            Parameter::Float(weight) => at_rank!(weight, param => self.0.visit_float(param)),
            Parameter::Flag(flag) => self.0.visit_flag(flag),
        }
        param
    }

    fn other(&mut self, slot: &mut dyn Any, _: usize) {
        macro_rules! attempt {
            ($visit:ident, $map:ident, $rank:tt) => {
                if let Some(Some(param)) = slot.downcast_ref::<Option<_>>() {
                    return self.0.$visit::<$rank>(param);
                }
            };
        }
        each_other_type!(attempt);
    }
}

impl<M: ModuleMapper> AnyMapper for Mapping<'_, M> {
    fn enter(&mut self, name: &str, container: &str) {
        self.0.enter_module(name, container);
    }

    fn exit(&mut self, name: &str, container: &str) {
        self.0.exit_module(name, container);
    }

    fn param(&mut self, param: Parameter) -> Parameter {
        match param {
            Parameter::Float(weight) => Parameter::Float(
                at_rank!(weight, param => read_now(self.0.map_float(param)).into()),
            ),
            Parameter::Flag(flag) => Parameter::Flag(self.0.map_flag(flag)),
        }
    }

    fn other(&mut self, slot: &mut dyn Any, _: usize) {
        macro_rules! attempt {
            ($visit:ident, $map:ident, $rank:tt) => {
                if let Some(slot) = slot.downcast_mut::<Option<_>>() {
                    *slot = slot.take().map(|param| read_now(self.0.$map::<$rank>(param)));
                    return;
                }
            };
        }
        each_other_type!(attempt);
    }
}
