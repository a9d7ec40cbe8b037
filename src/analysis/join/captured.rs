//! The modules, operators and products in which the nodes of graphs were captured.

use foldhash::{HashMap, HashSet};

use super::{Join, Layer, NodeId, ROOT};
use crate::analysis::ProfileCatalog;
use crate::analysis::flops::InputTexts;
use crate::profile::captured::{
    CAPTURE_FILE, INPUTS_FILE, INPUTS_SEPARATOR, MODULE_FILE, OPERATOR_FILE,
};
use crate::profile::{LabelId, StackId};

/// Where a node was captured.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    /// The stack from which its graph was launched.
    pub launch: StackId,
    /// Its stack, as far as the capture's innermost line.
    site: StackId,
    shapes: NodeId,
    pub module: NodeId,
    pub operator: NodeId,
    pub product: NodeId,
    /// How many of its innermost modules, and of its innermost operators, it is the first node of.
    begun_modules: u32,
    begun_operators: u32,
    /// It is the first node of its product's call.
    pub begins_product: bool,
}

impl Origin {
    /// `None` if the capture says nothing about that layer.
    pub fn node(&self, layer: Layer) -> Option<NodeId> {
        match layer {
            Layer::Module if self.module != ROOT => Some(self.module),
            Layer::Operator if self.operator != ROOT => Some(self.operator),
            Layer::Shapes if self.operator != ROOT => Some(self.shapes),
            _ => None,
        }
    }

    /// How many levels of that path, from the innermost, begin a call with this node.
    pub fn begun(&self, layer: Layer) -> usize {
        match layer {
            Layer::Module => self.begun_modules as usize,
            Layer::Operator => self.begun_operators as usize,
            Layer::Range | Layer::Line | Layer::Wait | Layer::Product | Layer::Shapes => 0,
        }
    }
}

/// Only the stacks of captured nodes have an entry.
pub fn origins(catalog: &ProfileCatalog, join: &mut Join) -> HashMap<StackId, Origin> {
    let mut origins: HashMap<StackId, Origin> = HashMap::default();
    if !catalog.frames.values().any(|frame| catalog.text_of(frame.file) == Some(CAPTURE_FILE)) {
        return origins;
    }
    // Products that only call another, as under autocast.
    let mut wrappers = HashSet::default();
    let mut products: HashMap<(NodeId, LabelId), Option<u32>> = HashMap::default();
    // A stack's prefix is defined before it, and so has the lower id.
    for stack in catalog.stacks.values() {
        let Some(frame) = catalog.frames.get(&stack.frame) else { continue };
        let name = catalog.text_of(frame.function).unwrap_or_default();
        let file = catalog.text_of(frame.file);
        if file == Some(CAPTURE_FILE) {
            origins.insert(stack.id, Origin { launch: stack.prefix, ..Origin::default() });
        }
        let Some(mut origin) = origins.get(&stack.prefix).copied() else { continue };
        let mut enter = |layer: Layer, node: &mut NodeId, begun: &mut u32| {
            let tree = &mut join.trees[layer as usize];
            let name = tree.name_id(name);
            let outer = std::mem::replace(node, tree.child(*node, name));
            // Direct recursion adds no level.
            if frame.line == 1 && *node != outer {
                *begun += 1;
            }
        };
        match file {
            Some(MODULE_FILE) => {
                enter(Layer::Module, &mut origin.module, &mut origin.begun_modules)
            }
            Some(OPERATOR_FILE) => {
                enter(Layer::Operator, &mut origin.operator, &mut origin.begun_operators);
                origin.shapes = ROOT;
            }
            Some(INPUTS_FILE) => {
                origin.shapes =
                    join.shapes_node(name.split(INPUTS_SEPARATOR).next().unwrap_or(name));
                let product = *products
                    .entry((origin.operator, frame.function))
                    .or_insert_with(|| product_name(origin.operator, name, join));
                if let Some(product) = product {
                    let outer = origin.product;
                    origin.product = join.trees[Layer::Product as usize].child(ROOT, product);
                    let operator = catalog.frames_of(stack.prefix).next();
                    origin.begins_product = operator.is_some_and(|it| it.line == 1);
                    if outer != origin.product {
                        wrappers.insert((origin.site, outer));
                    }
                }
            }
            _ => origin.site = stack.id,
        }
        origins.insert(stack.id, origin);
    }
    for origin in
        origins.values_mut().filter(|origin| wrappers.contains(&(origin.site, origin.product)))
    {
        origin.product = ROOT;
    }
    origins
}

fn product_name(operator: NodeId, inputs: &str, join: &mut Join) -> Option<u32> {
    let operator = join.tree(Layer::Operator).name(operator)?.to_owned();
    let mut texts = inputs.split(INPUTS_SEPARATOR);
    let (shapes, types, settings) = (texts.next()?, texts.next()?, texts.next()?);
    join.product_name(&operator, InputTexts { shapes, types, settings })
}
