//! Reads and changes parameters by their paths, which are those of a record: `block.head.weight`.

use std::collections::HashSet;
use std::{any::Any, boxed::Box, string::String, sync::Arc, vec::Vec};

use burn::module::ParamId;

use super::erased::{AnyMapper, AnyModule, AnyVisitor, Change, Parameter};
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
struct ByPath<'a, T: ?Sized, F> {
    path: Path,
    inner: &'a mut T,
    each: F,
}

pub(super) fn visiting<'a>(
    inner: &'a mut dyn AnyVisitor,
    each: impl FnMut(&str, Parameter, &mut dyn AnyVisitor) + 'a,
) -> impl AnyVisitor + 'a {
    ByPath { path: Path::default(), inner, each }
}

pub(super) fn mapping<'a>(
    inner: &'a mut dyn AnyMapper,
    each: impl FnMut(&str, Parameter, &mut dyn AnyMapper) -> Parameter + 'a,
) -> impl AnyMapper + 'a {
    ByPath { path: Path::default(), inner, each }
}

impl<F: FnMut(&str, Parameter, &mut dyn AnyVisitor)> AnyVisitor
    for ByPath<'_, dyn AnyVisitor + '_, F>
{
    fn enter(&mut self, name: &str, container: &str) {
        self.path.push(name);
        self.inner.enter(name, container);
    }

    fn exit(&mut self, name: &str, container: &str) {
        self.path.pop();
        self.inner.exit(name, container);
    }

    fn param(&mut self, param: Parameter) {
        (self.each)(&self.path.text, param, self.inner);
    }

    fn other(&mut self, param: &dyn Any, rank: usize) {
        self.inner.other(param, rank);
    }
}

impl<F: FnMut(&str, Parameter, &mut dyn AnyMapper) -> Parameter> AnyMapper
    for ByPath<'_, dyn AnyMapper + '_, F>
{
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

    fn other(&mut self, slot: &mut dyn Any) {
        self.inner.other(slot);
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

impl AnyVisitor for Listing {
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

    fn param(&mut self, param: Parameter) {
        if let Some(&base) = self.adapted.last() {
            self.found[base].adapter.get_or_insert_default().extend(param.float().map(Weight::id));
        }
        self.add(Some(param), 0);
    }

    fn other(&mut self, _: &dyn Any, rank: usize) {
        self.add(None, rank);
    }
}

/// All that `visit` shows, in its order.
pub(super) fn list(visit: impl FnOnce(&mut dyn AnyVisitor)) -> Vec<Listed> {
    let mut listing = Listing::default();
    visit(&mut listing);
    listing.found
}

impl Weight {
    pub fn is_adapted(&self) -> bool {
        list(|visitor| self.visit(visitor))[0].adapter.is_some()
    }

    /// `base` with this weight's adapter.
    pub fn with_base(self, base: Self) -> Self {
        let mut base = Some(Parameter::Float(base));
        self.map(&mut mapping(&mut (), |_, own, _| base.take().unwrap_or(own)))
    }
}

/// A node's module, under the node's name.
#[derive(Clone, Debug)]
pub(super) struct Named {
    pub name: Arc<str>,
    pub module: Box<dyn AnyModule>,
    /// The paths of its running statistics.
    pub statistics: Arc<HashSet<String>>,
}

impl Named {
    pub fn new(name: &str, module: Box<dyn AnyModule>) -> Self {
        let named = Self { name: name.into(), module, statistics: Arc::default() };
        // Burn shows a statistic as a parameter, but does not let a mapper change its id.
        let renamed = named.clone().edit(|_, own| own.map_float(|own| own.with_id(ParamId::new())));
        let kept_its_id = |(before, after): (Listed, Listed)| {
            (before.float()?.id() == after.float()?.id()).then_some(before.path)
        };
        let pairs = named.list().into_iter().zip(renamed.list());
        Self { statistics: Arc::new(pairs.filter_map(kept_its_id).collect()), ..named }
    }

    pub fn visit(&self, visitor: &mut dyn AnyVisitor) {
        visitor.enter(&self.name, CONTAINER);
        self.module.visit(visitor);
        visitor.exit(&self.name, CONTAINER);
    }

    pub fn list(&self) -> Vec<Listed> {
        list(|visitor| self.visit(visitor))
    }

    pub fn map(mut self, mapper: &mut dyn AnyMapper) -> Self {
        mapper.enter(&self.name, CONTAINER);
        self.module = self.module.map(mapper);
        mapper.exit(&self.name, CONTAINER);
        self
    }

    /// A statistic is changed in the module's clones too, as Burn shares it among them.
    pub fn edit(self, mut each: impl FnMut(&str, Parameter) -> Parameter) -> Self {
        self.map(&mut mapping(&mut (), |path, param, _| each(path, param)))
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

    /// The module with statistics that its clones do not share.
    pub fn with_own_statistics(self) -> Self {
        let on_tape =
            |listed: &Listed| listed.float().is_some_and(|own| own.device().is_autodiff());
        let change = if self.list().iter().any(on_tape) { Change::Train } else { Change::Valid };
        self.change(change)
    }
}
