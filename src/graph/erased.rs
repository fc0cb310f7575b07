//! Modules of any type behind one pointer.
//!
//! `Module`, its visitors and its mappers are generic, so none can be a trait object. A
//! parameter crosses between them without its type, and gets that back on the far side.

use std::{any::Any, boxed::Box, fmt, string::String, sync::Arc, vec::Vec};

use burn::module::{Devices, Flag, Module, ModuleMapper, ModuleVisitor, Param};
use burn::tensor::{Bool, Device, Int, Tensor};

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

    pub fn frozen(self) -> Self {
        match self {
            Self::Float(weight) => Self::Float(weight.frozen()),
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
    fn visit(&self, visitor: &mut dyn AnyVisitor);
    fn collect_devices(&self, devices: Devices) -> Devices;
    fn as_any(&self) -> &dyn Any;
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

    fn visit(&self, visitor: &mut dyn AnyVisitor) {
        self.module.visit(&mut Erasing(visitor));
    }

    fn collect_devices(&self, devices: Devices) -> Devices {
        self.module.collect_devices(devices)
    }

    fn as_any(&self) -> &dyn Any {
        &self.module
    }
}

/// A weight is a small module: its base, then the parameters of its adapter, such as LoRA's.
impl Weight {
    pub fn visit(&self, visitor: &mut dyn AnyVisitor) {
        at_rank!(self, param => param.visit(&mut Erasing(visitor)));
    }

    pub fn map(self, mapper: &mut dyn AnyMapper) -> Self {
        at_rank!(self, param => Module::map(param, &mut Erasing(mapper)).into())
    }

    pub fn change(self, change: Change<'_>) -> Self {
        at_rank!(self, param => change.apply(param).into())
    }
}

pub(super) trait AnyVisitor {
    fn enter(&mut self, _name: &str, _container: &str) {}
    fn exit(&mut self, _name: &str, _container: &str) {}
    fn param(&mut self, _param: Parameter) {}
    /// A parameter of ints or bools, or one past the highest rank.
    fn other(&mut self, _param: &dyn Any, _rank: usize) {}
}

pub(super) trait AnyMapper {
    fn enter(&mut self, _name: &str, _container: &str) {}
    fn exit(&mut self, _name: &str, _container: &str) {}
    fn param(&mut self, param: Parameter) -> Parameter {
        param
    }
    /// `slot` is an `Option` of a parameter of ints or bools, which is taken and put back.
    fn other(&mut self, _slot: &mut dyn Any) {}
}

/// Looks at nothing and changes nothing.
impl AnyVisitor for () {}
impl AnyMapper for () {}

/// The module's side of the crossing.
struct Erasing<'a, T: ?Sized>(&'a mut T);

const KEEPS_ITS_TYPE: &str = "the far side returns a parameter of the type that it got";

impl<T: AnyVisitor + ?Sized> ModuleVisitor for Erasing<'_, T> {
    fn enter_module(&mut self, name: &str, container: &str) {
        self.0.enter(name, container);
    }

    fn exit_module(&mut self, name: &str, container: &str) {
        self.0.exit(name, container);
    }

    fn visit_flag(&mut self, flag: &Param<Flag>) {
        self.0.param(Parameter::Flag(flag.clone()));
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        match Weight::take_from(&mut Some(param.clone())) {
            Some(weight) => self.0.param(Parameter::Float(weight)),
            None => self.0.other(param, D),
        }
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<D, Int>>) {
        self.0.other(param, D);
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<D, Bool>>) {
        self.0.other(param, D);
    }
}

impl<T: AnyMapper + ?Sized> Erasing<'_, T> {
    fn map_other<P: 'static>(&mut self, param: P) -> P {
        let mut slot = Some(param);
        self.0.other(&mut slot);
        slot.expect(KEEPS_ITS_TYPE)
    }
}

impl<T: AnyMapper + ?Sized> ModuleMapper for Erasing<'_, T> {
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

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let mut slot = Some(param);
        if let Some(weight) = Weight::take_from(&mut slot)
            && let Parameter::Float(mapped) = self.0.param(Parameter::Float(weight))
        {
            mapped.put_into(&mut slot);
        }
        slot.expect(KEEPS_ITS_TYPE)
    }

    fn map_int<const D: usize>(&mut self, param: Param<Tensor<D, Int>>) -> Param<Tensor<D, Int>> {
        self.map_other(param)
    }

    fn map_bool<const D: usize>(
        &mut self,
        param: Param<Tensor<D, Bool>>,
    ) -> Param<Tensor<D, Bool>> {
        self.map_other(param)
    }
}

/// The visitor's or mapper's side of the crossing.
pub(super) struct Restoring<'a, T>(pub &'a mut T);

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

impl<V: ModuleVisitor> AnyVisitor for Restoring<'_, V> {
    fn enter(&mut self, name: &str, container: &str) {
        self.0.enter_module(name, container);
    }

    fn exit(&mut self, name: &str, container: &str) {
        self.0.exit_module(name, container);
    }

    fn param(&mut self, param: Parameter) {
        match param {
            Parameter::Float(weight) => at_rank!(weight, param => self.0.visit_float(&param)),
            Parameter::Flag(flag) => self.0.visit_flag(&flag),
        }
    }

    fn other(&mut self, param: &dyn Any, _: usize) {
        macro_rules! attempt {
            ($visit:ident, $map:ident, $rank:tt) => {
                if let Some(param) = param.downcast_ref() {
                    return self.0.$visit::<$rank>(param);
                }
            };
        }
        each_other_type!(attempt);
    }
}

impl<M: ModuleMapper> AnyMapper for Restoring<'_, M> {
    fn enter(&mut self, name: &str, container: &str) {
        self.0.enter_module(name, container);
    }

    fn exit(&mut self, name: &str, container: &str) {
        self.0.exit_module(name, container);
    }

    fn param(&mut self, param: Parameter) -> Parameter {
        match param {
            Parameter::Float(weight) => {
                Parameter::Float(at_rank!(weight, param => self.0.map_float(param).into()))
            }
            Parameter::Flag(flag) => Parameter::Flag(self.0.map_flag(flag)),
        }
    }

    fn other(&mut self, slot: &mut dyn Any) {
        macro_rules! attempt {
            ($visit:ident, $map:ident, $rank:tt) => {
                if let Some(slot) = slot.downcast_mut::<Option<_>>() {
                    *slot = slot.take().map(|param| self.0.$map::<$rank>(param));
                    return;
                }
            };
        }
        each_other_type!(attempt);
    }
}
