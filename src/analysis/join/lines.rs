//! Which lines of a stack are the user's own.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::sources::{self, Source};
use super::{NodeId, ROOT, Tree};
use crate::analysis::ProfileCatalog;
use crate::profile::{Frame, LabelId, StackId};

/// Stands for a line while a thread's event loop runs none of the user's tasks.
pub const EVENT_LOOP: &str = "(event loop)";

/// A command's script imports its package and calls it, and does no more.
const LINES_OF_COMMAND: usize = 2;

/// For each stack, the path of its own lines.
pub fn nodes(catalog: &ProfileCatalog, tree: &mut Tree) -> HashMap<StackId, NodeId> {
    let mut lines = Lines::new(catalog, tree);
    let mut descents = lines.descend();
    let callers: HashSet<_> = catalog.stacks.values().map(|stack| stack.prefix).collect();
    if descents.iter().all(|(stack, descent)| descent.node == ROOT || callers.contains(stack)) {
        // The whole program is installed, as under `vllm serve`.
        lines.owns_first_package = true;
        descents = lines.descend();
    }
    let mut nodes = HashMap::default();
    for (stack, Descent { mut node, is_in_event_loop, .. }) in descents {
        if is_in_event_loop {
            let name = lines.tree.name_id(EVENT_LOOP);
            node = lines.tree.child(node, name);
        }
        nodes.insert(stack, node);
    }
    nodes
}

/// What a stack's frames have shown, from the outermost on.
#[derive(Clone, Copy, Default)]
struct Descent<'a> {
    node: NodeId,
    /// The file of the outermost frame.
    script: Option<LabelId>,
    first_package: Option<&'a str>,
    has_own_file: bool,
    is_in_event_loop: bool,
}

struct Lines<'a> {
    catalog: &'a ProfileCatalog,
    tree: &'a mut Tree,
    sources: HashMap<LabelId, Source<'a>>,
    owns_first_package: bool,
}

impl<'a> Lines<'a> {
    fn new(catalog: &'a ProfileCatalog, tree: &'a mut Tree) -> Self {
        let mut lines: HashMap<LabelId, HashSet<u32>> = HashMap::default();
        for frame in catalog.frames.values() {
            lines.entry(frame.file).or_default().insert(frame.line);
        }
        let mut sources = HashMap::default();
        for (label, lines) in lines {
            let file = catalog.text_of(label).unwrap_or_default();
            let only_starts = sources::is_command(file) && lines.len() <= LINES_OF_COMMAND;
            sources.insert(label, if only_starts { Source::Other } else { Source::of(file) });
        }
        Self { catalog, tree, sources, owns_first_package: false }
    }

    fn descend(&mut self) -> BTreeMap<StackId, Descent<'a>> {
        let mut descents = BTreeMap::new();
        // A stack's prefix is defined before it, and so has the lower id.
        for stack in self.catalog.stacks.values() {
            let mut descent = descents.get(&stack.prefix).copied().unwrap_or_default();
            if let Some(frame) = self.catalog.frames.get(&stack.frame) {
                self.enter(frame, &mut descent);
            }
            descents.insert(stack.id, descent);
        }
        descents
    }

    fn enter(&mut self, frame: &Frame, descent: &mut Descent<'a>) {
        let file = self.catalog.text_of(frame.file).unwrap_or_default();
        let is_script = *descent.script.get_or_insert(frame.file) == frame.file;
        let function = self.catalog.text_of(frame.function).unwrap_or_default();
        descent.is_in_event_loop = sources::is_event_loop(file, function)
            || descent.is_in_event_loop && file.ends_with("/selectors.py");
        // `multiprocessing` starts its workers with `python -c`, which is no line of the user's.
        if !descent.has_own_file && sources::starts_workers(file) {
            *descent = Descent { script: Some(frame.file), ..Descent::default() };
        }
        let name = match self.sources.get(&frame.file) {
            Some(Source::Own(name)) => {
                descent.has_own_file = true;
                name
            }
            Some(Source::Generated) if is_script => sources::name_of(file),
            Some(Source::Text) if is_script && !descent.has_own_file => file,
            Some(&Source::Package(path)) if self.owns_first_package => {
                let package = sources::package_of(path);
                if *descent.first_package.get_or_insert(package) != package {
                    return;
                }
                path
            }
            _ => return,
        };
        let name = self.tree.name_id(&format!("{name}:{}", frame.line));
        descent.node = self.tree.child(descent.node, name);
    }
}
