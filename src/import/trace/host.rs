//! Makes spans of the host's events, and learns from where each call was made.

use bytemuck::{Pod, Zeroable};

use super::events::{HostEvent, host_kind};
use super::forward::{ForwardOperators, Site};
use super::frames::{self, Frames, Modules};
use super::limits;
use super::output::Output;
use super::sorter::{Sorted, Sorter};
use super::texts::TextId;
use crate::Result;
use crate::profile::{Argument, ArgumentValue, LabelId, Span, SpanId, SpanKind};

/// A call of the runtime, which may have launched commands. Its times are the profile's.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Call {
    pub run: u64,
    pub correlation: u64,
    pub begin_ns: u64,
    pub end_ns: u64,
    /// The [`SpanId`] of the range that it was made in.
    pub parent: u64,
    pub process: u32,
    pub tid: u32,
    pub name: TextId,
    pub stack: u32,
}

impl Call {
    pub fn key(&self) -> (u64, u64) {
        (self.run, self.correlation)
    }
}

/// What holds inside an event.
#[derive(Clone, Default)]
struct Scope {
    end_ns: u64,
    site: Site,
    range: SpanId,
    /// The stack comes from Python's own events, which say more than an operator's arguments.
    is_in_function: bool,
    /// Its site is that of a forward operator, with the sequence number here.
    backward_of: u64,
}

pub fn write(mut events: Sorted<HostEvent, 9>, output: &mut Output<'_>) -> Result<Sorter<Call, 7>> {
    let mut sweep = Sweep {
        open: vec![Vec::new(); output.facts.threads.keys.len()],
        open_count: 0,
        frames: Frames::default(),
        forward: ForwardOperators::default(),
        calls: Sorter::default(),
        argument_names: [LabelId(0); 5],
        output,
    };
    while let Some(event) = events.pop()? {
        sweep.add(&event.with_end_inverted())?;
        sweep.output.send_if_full()?;
    }
    Ok(sweep.calls)
}

#[derive(Clone, Copy)]
enum ArgumentName {
    Step,
    Shapes,
    Types,
    Settings,
    Inferred,
}

struct Sweep<'a, 'b> {
    output: &'a mut Output<'b>,
    /// For each thread, the events that have begun and may not have ended.
    open: Vec<Vec<Scope>>,
    open_count: usize,
    frames: Frames,
    forward: ForwardOperators,
    calls: Sorter<Call, 7>,
    argument_names: [LabelId; 5],
}

impl Sweep<'_, '_> {
    fn add(&mut self, event: &HostEvent) -> Result<()> {
        let mut scope = self.scope_around(event);
        let thread = self.output.facts.threads.keys[event.thread as usize];
        let mut span = Span {
            process: self.output.process(thread.run, thread.pid),
            thread: thread.tid,
            begin_ns: self.output.shift.apply(event.begin_ns),
            end_ns: self.output.shift.apply(event.end_ns),
            parent: scope.range,
            ..Span::default()
        };
        match event.kind {
            host_kind::CALL => {
                return self.calls.push(Call {
                    correlation: event.number,
                    begin_ns: span.begin_ns,
                    end_ns: span.end_ns,
                    parent: span.parent.0,
                    run: thread.run.into(),
                    process: span.process.0,
                    tid: span.thread,
                    name: event.name,
                    stack: scope.site.stack.0,
                });
            }
            host_kind::FUNCTION => {
                span.kind = SpanKind::Function;
                (scope.site.stack, span.label) =
                    self.frames.call(scope.site.stack, event.name, self.output)?;
                scope.is_in_function = true;
            }
            host_kind::MODULE => {
                span.kind = SpanKind::Module;
                span.label = self.output.label(event.name);
                scope.site.modules = frames::with_inner(&scope.site.modules, span.label)?;
            }
            host_kind::OPERATOR => self.operator(event, &mut span, &mut scope)?,
            _ => {
                span.label = self.output.label(event.name);
                if let Some(step) = event.number.checked_sub(1) {
                    span.arguments.push(self.argument(ArgumentName::Step, step.into())?);
                }
            }
        }
        for (name, text) in [
            (ArgumentName::Shapes, event.shapes),
            (ArgumentName::Types, event.types),
            (ArgumentName::Settings, event.settings),
        ] {
            if !text.is_empty() {
                let text = self.output.texts.get(text).clone();
                span.arguments.push(self.argument(name, text.into())?);
            }
        }
        span.id = self.output.next_span_id();
        span.stack = scope.site.stack;
        if span.kind == SpanKind::Range {
            scope.range = span.id;
        }
        self.output.batch.spans.push(span);
        scope.end_ns = event.end_ns;
        self.open[event.thread as usize].push(scope);
        self.open_count += 1;
        if self.open_count > 2 * limits::MAX_OPEN_EVENTS {
            // A thread that has gone quiet still holds its last events.
            self.open.iter_mut().for_each(|open| open.retain(|it| it.end_ns >= event.begin_ns));
            self.open_count = self.open.iter().map(Vec::len).sum();
            limits::check(self.open_count, limits::MAX_OPEN_EVENTS, "events that overlap")?;
        }
        Ok(())
    }

    fn scope_around(&mut self, event: &HostEvent) -> Scope {
        let open = &mut self.open[event.thread as usize];
        // Where times are whole microseconds, an event with no length can lie at its parent's end.
        let has_ended =
            |scope: &mut Scope| scope.end_ns <= event.begin_ns && scope.end_ns < event.end_ns;
        while open.pop_if(has_ended).is_some() {
            self.open_count -= 1;
        }
        open.last().cloned().unwrap_or_default()
    }

    fn operator(&mut self, event: &HostEvent, span: &mut Span, scope: &mut Scope) -> Result<()> {
        let is_backward = event.forward_thread != 0;
        if is_backward {
            // The engine's operator and the node's own, inside it, have the same number.
            if scope.backward_of != event.number
                && let Some(site) = self.forward.find(event.forward_thread, event.number)
            {
                if scope.site.modules.is_empty() {
                    self.wrap_in_modules(span, &site.modules)?;
                }
                scope.site = site;
                scope.backward_of = event.number;
            }
        } else if scope.backward_of == 0 {
            if !event.frames.is_empty() && !scope.is_in_function {
                scope.site.stack = self.frames.listed(event.frames, self.output)?;
            }
            if !event.modules.is_empty() && scope.site.modules.is_empty() {
                scope.site.modules = frames::listed_modules(event.modules, self.output)?;
                self.wrap_in_modules(span, &scope.site.modules)?;
            }
        }
        if !is_backward && event.number != 0 {
            self.forward.add(event.thread, event.number, &scope.site);
        }
        span.kind = SpanKind::Operator;
        span.label = self.output.label(event.name);
        Ok(())
    }

    fn wrap_in_modules(&mut self, span: &Span, modules: &Modules) -> Result<()> {
        for &label in modules.iter() {
            let id = self.output.next_span_id();
            let module = span.inferred_module(label, self.label_of(ArgumentName::Inferred)?);
            self.output.batch.spans.push(Span { id, ..module });
        }
        Ok(())
    }

    fn argument(&mut self, name: ArgumentName, value: ArgumentValue) -> Result<Argument> {
        Ok(Argument { name: self.label_of(name)?, value })
    }

    fn label_of(&mut self, name: ArgumentName) -> Result<LabelId> {
        let label = &mut self.argument_names[name as usize];
        if *label == LabelId(0) {
            *label = self.output.label_of(match name {
                ArgumentName::Step => "step",
                ArgumentName::Shapes => "shapes",
                ArgumentName::Types => "types",
                ArgumentName::Settings => "settings",
                ArgumentName::Inferred => "inferred",
            })?;
        }
        Ok(*label)
    }
}
