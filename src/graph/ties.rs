//! Keeps a parameter that several nodes use one parameter.
//!
//! In a graph, float parameters with one id are one. A mapper's result for the first stands for
//! the others. It still sees those, under new ids that an optimiser has no gradient for, because
//! a record has a value for each path. Loading a record restores its ids, and so its ties.

use std::collections::{HashMap, HashSet};
use std::{any::Any, boxed::Box, string::String, vec::Vec};

use burn::module::{Flag, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::{Bool, Int, Tensor};

type Weight<const D: usize> = Param<Tensor<D>>;

#[derive(Clone, Debug, Default)]
pub(super) struct Ties {
    pub any: bool,
    /// The paths of the matrices that are another's transpose.
    pub transposed: HashSet<String>,
}

pub(super) struct Tying<'a, M> {
    mapper: &'a mut M,
    /// `None` while equal ids have not been checked to be one parameter.
    known: Option<&'a Ties>,
    pub found: Ties,
    path: Vec<String>,
    new_ids: HashMap<ParamId, ParamId>,
    /// The mapper's results, by their new ids.
    firsts: HashMap<ParamId, Box<dyn Any>>,
}

impl<'a, M> Tying<'a, M> {
    pub fn new(mapper: &'a mut M, known: Option<&'a Ties>) -> Self {
        let (found, path, new_ids, firsts) = Default::default();
        Self { mapper, known, found, path, new_ids, firsts }
    }

    fn first<const D: usize>(&self, id: ParamId) -> Option<Weight<D>> {
        self.firsts.get(&id)?.downcast_ref().cloned()
    }

    fn tie<const D: usize>(
        &mut self,
        first: Weight<D>,
        later: Weight<D>,
        transposed: bool,
    ) -> Weight<D> {
        self.found.any = true;
        if !transposed {
            return first;
        }
        self.found.transposed.insert(self.path.join("."));
        with_id(later.map(|_| first.val().transpose()), first.id)
    }
}

fn with_id<const D: usize>(mut param: Weight<D>, id: ParamId) -> Weight<D> {
    param.id = id;
    param
}

/// Whether `later` is `first` transposed, or `None` if the two share only their id: copies that
/// were trained apart, or of which one is frozen.
fn relation<const D: usize>(first: &Weight<D>, later: &Weight<D>) -> Option<bool> {
    if !first.is_initialized()
        && !later.is_initialized()
        && first.lazy_shape() == later.lazy_shape()
    {
        return Some(false);
    }
    let equal = |one: Tensor<D>| {
        (one.dims(), one.dtype(), one.device()) == (later.dims(), later.dtype(), later.device())
            && one.into_data().as_bytes() == later.val().into_data().as_bytes()
    };
    let alike = first.is_require_grad() == later.is_require_grad();
    if alike && (core::ptr::eq::<Tensor<D>>(&**first, &**later) || equal(first.val())) {
        return Some(false);
    }
    // A transpose of a trained matrix is on the tape, but is no leaf.
    (D == 2 && (alike || later.is_tracked()) && equal(first.val().transpose())).then_some(true)
}

impl<M: ModuleMapper> ModuleMapper for Tying<'_, M> {
    fn enter_module(&mut self, name: &str, container: &str) {
        self.path.push(name.into());
        self.mapper.enter_module(name, container);
    }

    fn exit_module(&mut self, name: &str, container: &str) {
        self.path.pop();
        self.mapper.exit_module(name, container);
    }

    fn map_float<const D: usize>(&mut self, param: Weight<D>) -> Weight<D> {
        // A norm's running statistics come as parameters too, but share themselves.
        if self.path.last().is_some_and(|name| name.starts_with("running_")) {
            return self.mapper.map_float(param);
        }
        let old_id = param.id;
        let first = self.new_ids.get(&old_id).and_then(|&id| self.first::<D>(id));
        let mut mapped = match self.known.zip(first) {
            Some((known, first)) => {
                let (transposed, stand_in) =
                    (known.transposed.contains(&self.path.join(".")), ParamId::new());
                let leaf = |own: Tensor<D>| own.detach().set_require_grad(first.is_require_grad());
                let param = if transposed { param.map(leaf) } else { param };
                match self.mapper.map_float(with_id(param, stand_in)) {
                    mapped if mapped.id == stand_in => return self.tie(first, mapped, transposed),
                    loaded => loaded,
                }
            }
            None => self.mapper.map_float(param),
        };
        if self.firsts.contains_key(&mapped.id) {
            match self
                .first::<D>(mapped.id)
                .and_then(|first| Some((relation(&first, &mapped)?, first)))
            {
                Some((transposed, first)) => return self.tie(first, mapped, transposed),
                None => mapped.id = ParamId::new(),
            }
        }
        self.new_ids.entry(old_id).or_insert(mapped.id);
        self.firsts.insert(mapped.id, Box::new(mapped.clone()));
        mapped
    }

    fn map_int<const D: usize>(&mut self, param: Param<Tensor<D, Int>>) -> Param<Tensor<D, Int>> {
        self.mapper.map_int(param)
    }

    fn map_bool<const D: usize>(
        &mut self,
        param: Param<Tensor<D, Bool>>,
    ) -> Param<Tensor<D, Bool>> {
        self.mapper.map_bool(param)
    }

    fn map_flag(&mut self, flag: Param<Flag>) -> Param<Flag> {
        self.mapper.map_flag(flag)
    }
}

/// Changes nothing, so that only the ties are made again.
pub(super) struct Unchanged;

impl ModuleMapper for Unchanged {}

/// Shows a visitor each float parameter once.
pub(super) struct Distinct<'a, V>(pub &'a mut V, pub HashSet<ParamId>);

impl<V: ModuleVisitor> ModuleVisitor for Distinct<'_, V> {
    fn visit_float<const D: usize>(&mut self, param: &Weight<D>) {
        if self.1.insert(param.id) {
            self.0.visit_float(param);
        }
    }
}
