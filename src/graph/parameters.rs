//! Reads and changes parameters by their paths, which are those of a record: `block.head.weight`.

use std::collections::HashMap;
use std::{any::Any, boxed::Box, string::String, sync::Arc, vec::Vec};

use burn::module::ParamId;

use super::erased::{AnyMapper, AnyModule, Change, Parameter};
use super::weight::Weight;

/// Nodes are recorded as a derived module's fields are.
const CONTAINER: &str = "Struct:Graph";

/// Whether `path` is `prefix`, or lies inside it.
pub(super) fn is_under(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

#[derive(Default)]
struct Path {
    text: String,
    /// The text's length before each name.
    starts: Vec<usize>,
}

impl Path {
    fn push(&mut self, name: &str) {
        self.starts.push(self.text.len());
        self.text.extend([if self.starts.len() > 1 { "." } else { "" }, name]);
    }

    fn pop(&mut self) {
        self.text.truncate(self.starts.pop().unwrap_or(0));
    }
}

/// Hands each float and flag to `each`, with its path and with `inner`, which gets all else.
struct ByPath<'a, F> {
    path: Path,
    inner: &'a mut dyn AnyMapper,
    each: F,
}

pub(super) fn by_path<'a>(
    inner: &'a mut dyn AnyMapper,
    each: impl FnMut(&str, Parameter, &mut dyn AnyMapper) -> Parameter + 'a,
) -> impl AnyMapper + 'a {
    ByPath { path: Path::default(), inner, each }
}

impl<F: FnMut(&str, Parameter, &mut dyn AnyMapper) -> Parameter> AnyMapper for ByPath<'_, F> {
    fn enter(&mut self, name: &str, container: &str) {
        self.path.push(name);
        self.inner.enter(name, container);
    }

    fn exit(&mut self, name: &str, container: &str) {
        self.path.pop();
        self.inner.exit(name, container);
    }

    fn param(&mut self, param: Parameter) -> Parameter {
        (self.each)(&self.path.text, param, self.inner)
    }

    fn other(&mut self, slot: &mut dyn Any, rank: usize) {
        self.inner.other(slot, rank);
    }
}

/// A parameter as a visit met it.
pub(super) struct Listed {
    pub path: String,
    /// `None` for ints and bools.
    pub param: Option<Parameter>,
    /// The rank of a parameter of ints or bools, or of one past the highest rank.
    pub other_rank: usize,
    /// If it has an adapter, the ids of that adapter's parameters.
    pub adapter: Option<Vec<ParamId>>,
}

impl Listed {
    pub fn float(&self) -> Option<&Weight> {
        self.param.as_ref()?.float()
    }
}

#[derive(Default)]
struct Listing {
    path: Path,
    found: Vec<Listed>,
    /// The parameters whose adapters the visit is inside.
    adapted: Vec<usize>,
}

/// What Burn tells a visitor that enters an adapter.
const ADAPTER: &str = "Reparameterization";

impl Listing {
    fn add(&mut self, param: Option<Parameter>, other_rank: usize) {
        self.found.push(Listed { path: self.path.text.clone(), param, other_rank, adapter: None });
    }
}

impl AnyMapper for Listing {
    fn enter(&mut self, name: &str, container: &str) {
        self.path.push(name);
        if let (ADAPTER, Some(base)) = (container, self.found.last_mut()) {
            base.adapter = Some(Vec::new());
            self.adapted.push(self.found.len() - 1);
        }
    }

    fn exit(&mut self, _: &str, container: &str) {
        self.path.pop();
        self.adapted.pop_if(|_| container == ADAPTER);
    }

    fn param(&mut self, param: Parameter) -> Parameter {
        if let Some(&base) = self.adapted.last() {
            self.found[base].adapter.get_or_insert_default().extend(param.float().map(Weight::id));
        }
        self.add(Some(param.clone()), 0);
        param
    }

    fn other(&mut self, _: &mut dyn Any, rank: usize) {
        self.add(None, rank);
    }
}

/// All that `visit` shows, in its order.
pub(super) fn list(visit: impl FnOnce(&mut dyn AnyMapper)) -> Vec<Listed> {
    let mut listing = Listing::default();
    visit(&mut listing);
    listing.found
}

impl Weight {
    /// If it has an adapter, the ids of that adapter's parameters.
    pub fn adapter(&self) -> Option<Vec<ParamId>> {
        list(|visitor| self.visit(visitor)).swap_remove(0).adapter
    }

    /// `base` with this weight's adapter.
    pub fn with_base(self, base: Self) -> Self {
        let mut base = Some(Parameter::Float(base));
        self.map(&mut by_path(&mut (), |_, param, _| base.take().unwrap_or(param)))
    }
}

/// The names of the nested graphs around a node, and then its own.
pub(super) type NodePath = Vec<Arc<str>>;

/// A node's module.
#[derive(Clone, Debug)]
pub(super) struct NodeModule {
    pub names: NodePath,
    pub module: Box<dyn AnyModule>,
    /// The paths of its running statistics, and the ids that they are shown with.
    pub statistics: Arc<HashMap<String, ParamId>>,
}

impl NodeModule {
    pub fn new(names: NodePath, module: Box<dyn AnyModule>) -> Self {
        let named = Self { names, module, statistics: Arc::default() };
        // Burn shows a statistic as a parameter, but does not let a mapper change its id.
        let renamed = named.clone().edit(|_, param| param.with_id(Some(&ParamId::new())));
        let kept_its_id = |(before, after): (Listed, Listed)| {
            let id: ParamId = before.float()?.id();
            (id == after.float()?.id()).then_some((before.path, id))
        };
        let statistics = named.list().into_iter().zip(renamed.list()).filter_map(kept_its_id);
        Self { statistics: Arc::new(statistics.collect()), ..named }
    }

    pub fn visit(&self, visitor: &mut dyn AnyMapper) {
        self.names.iter().for_each(|name| visitor.enter(name, CONTAINER));
        self.module.visit(visitor);
        self.names.iter().rev().for_each(|name| visitor.exit(name, CONTAINER));
    }

    pub fn list(&self) -> Vec<Listed> {
        list(|visitor| self.visit(visitor))
    }

    pub fn map(mut self, mapper: &mut dyn AnyMapper) -> Self {
        self.names.iter().for_each(|name| mapper.enter(name, CONTAINER));
        self.module = self.module.map(mapper);
        self.names.iter().rev().for_each(|name| mapper.exit(name, CONTAINER));
        self
    }

    /// A statistic is changed in the module's clones too, as Burn shares it among them.
    pub fn edit(self, mut each: impl FnMut(&str, Parameter) -> Parameter) -> Self {
        self.map(&mut by_path(&mut (), |path, param, _| each(path, param)))
    }

    pub fn change(self, change: Change<'_>) -> Self {
        Self { module: self.module.change(change), ..self }
    }

    /// Burn holds a batch's statistics back until the next batch, or until `valid()`. A module
    /// that is still lazy has seen no batch, and stays lazy.
    pub fn publish_statistics(&self) {
        let is_ready = |listed: &Listed| listed.float().is_none_or(Weight::is_initialized);
        if !self.statistics.is_empty() && self.list().iter().all(is_ready) {
            drop(self.clone().change(Change::Valid));
        }
    }

    /// The module with norms that share neither statistics nor ids of flags with their clones.
    pub fn with_own_statistics(mut self) -> Self {
        if self.statistics.is_empty() {
            return self;
        }
        Arc::make_mut(&mut self.statistics).values_mut().for_each(|id| *id = ParamId::new());
        let on_tape =
            |listed: &Listed| listed.float().is_some_and(|weight| weight.device().is_autodiff());
        let change = if self.list().iter().any(on_tape) { Change::Train } else { Change::Valid };
        self.change(change).edit(|_, param| {
            let id: Option<ParamId> = param.float().is_none().then(ParamId::new);
            param.with_id(id.as_ref())
        })
    }
}
