//! Modules of any type behind one pointer.
//!
//! `Module`, its visitors and its mappers are generic, so none can be a trait object. A
//! parameter crosses between them as `Any`, and gets its rank and kind back on the far side.

use std::{any::Any, boxed::Box, fmt, string::String, sync::Arc, vec::Vec};

use burn::module::{Devices, Flag, Module, ModuleMapper, ModuleVisitor, Param};
use burn::tensor::{Bool, Device, Int, Tensor};

use super::Value;

/// Burn's optimisers stop there too.
pub(super) const MAX_PARAM_RANK: usize = 8;

pub(super) enum Change<'a> {
    Fork(&'a Device),
    ToDevice(&'a Device),
    Train,
    Valid,
    Materialize,
    Map(&'a mut dyn AnyMapper),
}

pub(super) trait AnyModule: Send + Sync + fmt::Debug {
    /// Replaces the inputs in `values` with the outputs.
    fn call(&self, values: &mut Vec<Value>) -> Result<(), String>;
    fn duplicate(&self) -> Box<dyn AnyModule>;
    fn change(self: Box<Self>, change: Change<'_>) -> Box<dyn AnyModule>;
    fn visit(&self, visitor: &mut dyn AnyVisitor);
    fn collect_devices(&self, devices: Devices) -> Devices;
    fn num_params(&self) -> usize;
    fn highest_param_rank(&self) -> usize;
}

impl Clone for Box<dyn AnyModule> {
    fn clone(&self) -> Self {
        self.duplicate()
    }
}

type Forward<M> = Arc<dyn Fn(&M, &mut Vec<Value>) -> Result<(), String> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Held<M> {
    pub module: M,
    pub forward: Forward<M>,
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
        self.module = match change {
            Change::Fork(device) => self.module.fork(device),
            Change::ToDevice(device) => self.module.to_device(device),
            Change::Train => self.module.train(),
            Change::Valid => self.module.valid(),
            Change::Materialize => self.module.materialize(),
            Change::Map(mapper) => self.module.map(&mut Erasing(mapper)),
        };
        self
    }

    fn visit(&self, visitor: &mut dyn AnyVisitor) {
        self.module.visit(&mut Erasing(visitor));
    }

    fn collect_devices(&self, devices: Devices) -> Devices {
        self.module.collect_devices(devices)
    }

    fn num_params(&self) -> usize {
        self.module.num_params()
    }

    fn highest_param_rank(&self) -> usize {
        let mut highest = HighestRank(0);
        self.visit(&mut highest);
        highest.0
    }
}

pub(super) trait AnyVisitor {
    fn enter(&mut self, _name: &str, _container: &str) {}
    fn exit(&mut self, _name: &str, _container: &str) {}
    fn param(&mut self, param: &dyn Any, rank: usize);
}

pub(super) trait AnyMapper {
    fn enter(&mut self, name: &str, container: &str);
    fn exit(&mut self, name: &str, container: &str);
    /// `slot` is an `Option` of a parameter, which is taken and put back.
    fn param(&mut self, slot: &mut dyn Any);
}

struct HighestRank(usize);

impl AnyVisitor for HighestRank {
    fn param(&mut self, _: &dyn Any, rank: usize) {
        self.0 = self.0.max(rank);
    }
}

/// The module's side of the crossing.
struct Erasing<'a, T: ?Sized>(&'a mut T);

impl<T: AnyMapper + ?Sized> Erasing<'_, T> {
    fn cross<P: 'static>(&mut self, param: P) -> P {
        let mut slot = Some(param);
        self.0.param(&mut slot);
        slot.expect("the far side puts the parameter back")
    }
}

macro_rules! crossing {
    ($($visit:ident, $map:ident: $tensor:ty;)*) => {
        impl<T: AnyVisitor + ?Sized> ModuleVisitor for Erasing<'_, T> {
            fn enter_module(&mut self, name: &str, container: &str) {
                self.0.enter(name, container);
            }

            fn exit_module(&mut self, name: &str, container: &str) {
                self.0.exit(name, container);
            }

            fn visit_flag(&mut self, flag: &Param<Flag>) {
                self.0.param(flag, 0);
            }

            $(fn $visit<const D: usize>(&mut self, param: &Param<$tensor>) {
                self.0.param(param, D);
            })*
        }

        impl<T: AnyMapper + ?Sized> ModuleMapper for Erasing<'_, T> {
            fn enter_module(&mut self, name: &str, container: &str) {
                self.0.enter(name, container);
            }

            fn exit_module(&mut self, name: &str, container: &str) {
                self.0.exit(name, container);
            }

            fn map_flag(&mut self, flag: Param<Flag>) -> Param<Flag> {
                self.cross(flag)
            }

            $(fn $map<const D: usize>(&mut self, param: Param<$tensor>) -> Param<$tensor> {
                self.cross(param)
            })*
        }
    };
}

crossing! {
    visit_float, map_float: Tensor<D>;
    visit_int, map_int: Tensor<D, Int>;
    visit_bool, map_bool: Tensor<D, Bool>;
}

/// The visitor's or mapper's side of the crossing.
pub(super) struct Restoring<'a, T>(pub &'a mut T);

/// Calls `$attempt!(visit, map)` for each type of parameter.
macro_rules! each_type {
    ($attempt:ident) => {
        $attempt!(visit_flag, map_flag);
        each_type!($attempt: 1 2 3 4 5 6 7 MAX_PARAM_RANK);
    };
    ($attempt:ident: $($rank:tt)*) => {$(
        $attempt!(visit_float, map_float, $rank);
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

    fn param(&mut self, param: &dyn Any, _: usize) {
        macro_rules! attempt {
            ($visit:ident, $map:ident $(, $rank:tt)?) => {
                if let Some(param) = param.downcast_ref() {
                    return self.0.$visit$(::<$rank>)?(param);
                }
            };
        }
        each_type!(attempt);
        unreachable!("the builder checked the parameters' ranks");
    }
}

impl<M: ModuleMapper> AnyMapper for Restoring<'_, M> {
    fn enter(&mut self, name: &str, container: &str) {
        self.0.enter_module(name, container);
    }

    fn exit(&mut self, name: &str, container: &str) {
        self.0.exit_module(name, container);
    }

    fn param(&mut self, slot: &mut dyn Any) {
        macro_rules! attempt {
            ($visit:ident, $map:ident $(, $rank:tt)?) => {
                if let Some(slot) = slot.downcast_mut::<Option<_>>() {
                    *slot = slot.take().map(|param| self.0.$map$(::<$rank>)?(param));
                    return;
                }
            };
        }
        each_type!(attempt);
        unreachable!("the builder checked the parameters' ranks");
    }
}
