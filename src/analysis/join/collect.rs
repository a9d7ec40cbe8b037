//! The pass that gathers each thread's spans, to be read back in order.

use foldhash::HashMap;

use super::{Join, LAYERS, Layer, ROOT, Thread, name_in_path};
use crate::Result;
use crate::analysis::{Profile, ProfileCatalog, flops};
use crate::profile::{Argument, ArgumentValue, LabelId, Span, SpanKind};
use crate::store::scratch::Sorter;

/// A span without its thread. Spans sort by their beginnings, and then outermost first.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub begin_ns: u64,
    pub end_ns: u64,
    /// A name in the layer's tree, or for a line or shapes its node.
    pub name: u32,
    /// It adds to the calls and the host time of its path.
    pub is_counted: bool,
    /// If not, it adds only to the host time: it is a module put around a backward operator.
    pub is_call: bool,
}

impl Stretch {
    pub fn from_row([begin_ns, reversed_length, _, name]: [u64; 4]) -> Self {
        let end_ns = begin_ns + !reversed_length;
        Self {
            begin_ns,
            end_ns,
            name: (name >> 2) as u32,
            is_counted: name & 1 != 0,
            is_call: name & 2 != 0,
        }
    }

    fn to_row(self, order: u64) -> [u64; 4] {
        let name =
            u64::from(self.name) << 2 | u64::from(self.is_call) << 1 | u64::from(self.is_counted);
        [self.begin_ns, !(self.end_ns - self.begin_ns), order, name]
    }
}

/// The spans of one layer on one thread.
pub struct ThreadSpans {
    pub layer: Layer,
    pub thread: Thread,
    pub sorter: Sorter<4>,
    pub first_ns: u64,
    pub last_ns: u64,
}

struct Collector<'a> {
    catalog: &'a ProfileCatalog,
    join: &'a mut Join,
    is_wanted: [bool; LAYERS],
    lists: Vec<ThreadSpans>,
    places: HashMap<(Layer, Thread), usize>,
    names: HashMap<(Layer, LabelId), u32>,
    count: u64,
}

pub fn spans(
    profile: &Profile,
    layers: &[Layer],
    join: &mut Join,
    mut is_counted: impl FnMut(&Span) -> Result<bool> + Send,
) -> Result<Vec<ThreadSpans>> {
    if !profile.has_spans {
        return Ok(Vec::new());
    }
    let mut collector = Collector {
        catalog: &profile.catalog,
        join,
        is_wanted: [false; LAYERS],
        lists: Vec::new(),
        places: HashMap::default(),
        names: HashMap::default(),
        count: 0,
    };
    layers.iter().for_each(|&layer| collector.is_wanted[layer as usize] = true);
    profile.for_each_span(|span| collector.add(span, is_counted(span)?))?;
    Ok(collector.lists)
}

impl Collector<'_> {
    fn add(&mut self, span: &Span, is_counted: bool) -> Result<()> {
        let layer = match span.kind {
            SpanKind::Range => Layer::Range,
            SpanKind::Wait => Layer::Wait,
            SpanKind::Operator => Layer::Operator,
            SpanKind::Module => Layer::Module,
            SpanKind::Function | SpanKind::Sample => Layer::Line,
            SpanKind::Call => return Ok(()),
        };
        if span.end_ns < span.begin_ns {
            return Ok(());
        }
        if layer == Layer::Operator
            && self.is_wanted[Layer::Product as usize]
            && let Some(name) = self.product_name(span)
        {
            self.keep(Layer::Product, span, name, is_counted)?;
        }
        if layer == Layer::Operator && self.is_wanted[Layer::Shapes as usize] {
            let node = self.join.shapes_node(text_argument(span, "shapes", self.catalog));
            self.keep(Layer::Shapes, span, node, false)?;
        }
        if matches!(span.kind, SpanKind::Wait | SpanKind::Sample) {
            self.add_line(span)?;
        }
        if !self.is_wanted[layer as usize] || span.kind == SpanKind::Sample {
            return Ok(());
        }
        if layer != Layer::Line {
            let name = self.name(layer, span.label);
            return self.keep(layer, span, name, is_counted);
        }
        // A library's function adds no line to its caller's.
        let caller = self.catalog.stacks.get(&span.stack).map(|stack| stack.prefix);
        let line = self.join.line_of(span.stack);
        if line == ROOT || caller.is_some_and(|caller| self.join.line_of(caller) == line) {
            return Ok(());
        }
        self.keep(layer, span, line, is_counted)
    }

    /// Takes a span as a time at the line of its stack, and not as a call of that line.
    fn add_line(&mut self, span: &Span) -> Result<()> {
        let line = self.join.line_of(span.stack);
        if line == ROOT {
            return Ok(());
        }
        self.keep(Layer::Line, span, line, false)
    }

    fn name(&mut self, layer: Layer, label: LabelId) -> u32 {
        *self.names.entry((layer, label)).or_insert_with(|| {
            let text = name_in_path(self.catalog, label);
            self.join.trees[layer as usize].name_id(if layer == Layer::Wait {
                "wait"
            } else {
                text
            })
        })
    }

    fn product_name(&mut self, span: &Span) -> Option<u32> {
        let operator = self.catalog.text_of(span.label)?;
        if !flops::is_product(operator) {
            return None;
        }
        let [shapes, types, settings] =
            ["shapes", "types", "settings"].map(|name| text_argument(span, name, self.catalog));
        self.join.product_name(operator, flops::InputTexts { shapes, types, settings })
    }

    fn keep(&mut self, layer: Layer, span: &Span, name: u32, is_counted: bool) -> Result<()> {
        let &Span { process, thread, begin_ns, end_ns, id, .. } = span;
        let thread = Thread { process, id: thread };
        let place = *self.places.entry((layer, thread)).or_insert_with(|| {
            let sorter = Sorter::default();
            self.lists.push(ThreadSpans { layer, thread, sorter, first_ns: u64::MAX, last_ns: 0 });
            self.lists.len() - 1
        });
        self.count += 1;
        let list = &mut self.lists[place];
        list.first_ns = list.first_ns.min(begin_ns);
        list.last_ns = list.last_ns.max(end_ns);
        let order = if id.0 == 0 { self.count } else { id.0 };
        let is_inferred = |it: &Argument| self.catalog.text_of(it.name) == Some("inferred");
        let is_call = layer != Layer::Module || !span.arguments.iter().any(is_inferred);
        list.sorter.push(Stretch { begin_ns, end_ns, name, is_counted, is_call }.to_row(order));
        if self.count.is_multiple_of(Sorter::<4>::RUN_ROWS as u64) {
            for list in &mut self.lists {
                list.sorter.store(&self.join.scratch)?;
            }
        }
        Ok(())
    }
}

/// Empty if the span has no such text.
fn text_argument<'a>(span: &'a Span, name: &str, catalog: &ProfileCatalog) -> &'a str {
    match span.arguments.iter().find(|it| catalog.text_of(it.name) == Some(name)) {
        Some(Argument { value: ArgumentValue::Text(text), .. }) => text,
        _ => "",
    }
}
