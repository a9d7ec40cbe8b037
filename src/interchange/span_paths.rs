//! The paths of ranges that JSONL and Parquet give each span.

use std::sync::Arc;

use foldhash::HashMap;

use crate::Result;
use crate::analysis::ProfileCatalog;
use crate::analysis::join::{Join, Layer, Locator, NodeId, Tree, name_in_path};
use crate::profile::{Span, SpanKind};

pub struct SpanPaths<'a> {
    catalog: &'a ProfileCatalog,
    tree: &'a Tree,
    locator: Locator<'a>,
    paths: HashMap<NodeId, Option<Arc<str>>>,
}

/// Paths such as `step/forward`.
pub struct Paths {
    /// That of the ranges in which the span began.
    pub around: Option<Arc<str>>,
    /// For a range, the `range_path` of the commands that are launched directly in it.
    pub own: Option<Arc<str>>,
}

impl<'a> SpanPaths<'a> {
    pub fn new(catalog: &'a ProfileCatalog, join: &'a Join) -> Self {
        let (tree, locator) = (join.tree(Layer::Range), join.locator(Layer::Range));
        Self { catalog, tree, locator, paths: HashMap::default() }
    }

    pub fn of(&mut self, span: &Span) -> Result<Paths> {
        let is_range = span.kind == SpanKind::Range;
        let name = is_range.then(|| name_in_path(self.catalog, span.label));
        let place = self.locator.place_of(span, name)?;
        let around = self.path(place.around);
        let own = match (place.own, name, &around) {
            (Some(node), ..) => self.path(node),
            (None, Some(name), Some(around)) => Some(format!("{around}/{name}").into()),
            (None, name, _) => name.map(Arc::from),
        };
        Ok(Paths { around, own })
    }

    fn path(&mut self, node: NodeId) -> Option<Arc<str>> {
        self.paths.entry(node).or_insert_with(|| self.tree.path(node).map(Arc::from)).clone()
    }
}
