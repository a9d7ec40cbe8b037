//! Paths of names, such as `step/forward`, each stored once.

use std::sync::Arc;

use foldhash::HashMap;

/// A path in a [`Tree`]. A parent's number is below its children's.
pub type NodeId = u32;

/// The empty path: outside every span.
pub const ROOT: NodeId = 0;

/// A span that lies deeper takes the place of the innermost name.
const MAX_DEPTH: u32 = 128;

#[derive(Clone, Copy, Default)]
pub struct Node {
    pub parent: NodeId,
    /// Equal for the nodes of one name.
    pub name: u32,
    /// How many names its path has.
    pub depth: u32,
    /// How many spans began with this path.
    pub calls: u64,
    /// How long they lasted.
    pub host_ns: u64,
}

pub struct Tree {
    nodes: Vec<Node>,
    children: HashMap<(NodeId, u32), NodeId>,
    names: Vec<Arc<str>>,
    name_ids: HashMap<Arc<str>, u32>,
}

impl Default for Tree {
    fn default() -> Self {
        Self {
            nodes: vec![Node::default()],
            children: HashMap::default(),
            // The root's name is not in `name_ids`, so that no span shares it.
            names: vec!["".into()],
            name_ids: HashMap::default(),
        }
    }
}

impl Tree {
    /// Every node, by its id.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    #[inline]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    /// The innermost name of a path. The root has none.
    pub fn name(&self, id: NodeId) -> Option<&str> {
        (id != ROOT).then(|| &*self.names[self.node(id).name as usize])
    }

    /// A node, then its parent, and so on up to the last below the root.
    pub fn lineage(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let parents = std::iter::successors(Some(id), |&id| Some(self.node(id).parent));
        parents.take_while(|&id| id != ROOT)
    }

    /// The names of a path, outermost first, joined by `/`. The root has none.
    pub fn path(&self, id: NodeId) -> Option<String> {
        let mut names: Vec<_> = self.lineage(id).filter_map(|id| self.name(id)).collect();
        names.reverse();
        (id != ROOT).then(|| names.join("/"))
    }

    /// The longest path with which both begin.
    pub fn common(&self, mut first: NodeId, mut second: NodeId) -> NodeId {
        while first != second {
            if first > second {
                first = self.node(first).parent;
            } else {
                second = self.node(second).parent;
            }
        }
        first
    }

    /// Whether no node above this one has its name. A name's totals are those of such nodes.
    pub fn is_outermost_of_its_name(&self, id: NodeId) -> bool {
        self.lineage(id).skip(1).all(|above| self.node(above).name != self.node(id).name)
    }

    pub(super) fn name_id(&mut self, name: &str) -> u32 {
        if let Some(&id) = self.name_ids.get(name) {
            return id;
        }
        let id = self.names.len() as u32;
        let name: Arc<str> = name.into();
        self.names.push(name.clone());
        self.name_ids.insert(name, id);
        id
    }

    /// The path of a span called `name` inside `parent`. Direct recursion adds no level.
    #[inline]
    pub(super) fn child(&mut self, parent: NodeId, name: u32) -> NodeId {
        let above = *self.node(parent);
        if above.name == name {
            return parent;
        }
        let parent = if above.depth < MAX_DEPTH { parent } else { above.parent };
        *self.children.entry((parent, name)).or_insert_with(|| {
            let depth = MAX_DEPTH.min(above.depth + 1);
            self.nodes.push(Node { parent, name, depth, ..Node::default() });
            self.nodes.len() as NodeId - 1
        })
    }

    #[inline]
    pub(super) fn count_calls(&mut self, id: NodeId, calls: u64, host_ns: u64) {
        let node = &mut self.nodes[id as usize];
        node.calls += calls;
        node.host_ns = node.host_ns.saturating_add(host_ns);
    }
}
