//! Visits every id in a batch, for whoever has to renumber its records.
//!
//! Each pattern here names all the fields of its record. A new field then fails to compile until
//! someone has decided whether it is an id.

use super::*;

/// The types of id that a [`Definition`] gives out. Each is numbered apart.
///
/// A [`SpanId`] is not among them: it holds within its process, so it needs no renumbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum IdKind {
    Process,
    Device,
    Clock,
    Queue,
    Program,
    Kernel,
    Label,
    Series,
    Frame,
    Stack,
    Zone,
}

impl IdKind {
    /// For arrays that are indexed by `kind as usize`.
    pub const COUNT: usize = Self::Zone as usize + 1;
}

/// An id of any type.
#[cfg(feature = "record")]
pub(crate) type AnyId = (IdKind, u32);

#[cfg(feature = "record")]
impl Definition {
    /// The id that it gives out.
    pub(crate) fn own_id(&self) -> Option<AnyId> {
        Some(match self {
            Self::Process(it) => (IdKind::Process, it.id.0),
            Self::Device(it) => (IdKind::Device, it.id.0),
            Self::Clock(it) => (IdKind::Clock, it.id.0),
            Self::Queue(it) => (IdKind::Queue, it.id.0),
            Self::Program(it) => (IdKind::Program, it.id.0),
            Self::Kernel(it) => (IdKind::Kernel, it.id.0),
            Self::Label(it) => (IdKind::Label, it.id.0),
            Self::Series(it) => (IdKind::Series, it.id.0),
            Self::Frame(it) => (IdKind::Frame, it.id.0),
            Self::Stack(it) => (IdKind::Stack, it.id.0),
            Self::Zone(it) => (IdKind::Zone, it.id.0),
            Self::Attachment(_)
            | Self::Thread(_)
            | Self::InFlight(_)
            | Self::CommandTotal(_)
            | Self::RangeTotal(_) => {
                return None;
            }
        })
    }

    /// Every id that it gives out or refers to, and zero where it has none.
    pub(crate) fn ids(&mut self) -> Vec<AnyId> {
        let mut ids = Vec::new();
        definition_ids(self, &mut |kind, id| ids.push((kind, *id)));
        ids
    }
}

impl Batch {
    /// Gives `visit` each id that its records define or refer to. Zero is no id, and is left out.
    #[inline]
    pub(crate) fn for_each_id(&mut self, mut visit: impl FnMut(IdKind, &mut u32)) {
        let mut visit = |kind: IdKind, id: &mut u32| {
            if *id != 0 {
                visit(kind, id);
            }
        };
        let Self { definitions, spans, memory, commands, counters, clocks, metrics, notices: _ } =
            self;
        for definition in definitions {
            definition_ids(definition, &mut visit);
        }
        for command in commands {
            command_ids(command, &mut visit);
        }
        for span in spans {
            span_ids(span, &mut visit);
        }
        for event in memory {
            let MemoryEvent { process, device, action: _, allocation: _, bytes: _, host_ns: _ } =
                event;
            visit(IdKind::Process, &mut process.0);
            visit(IdKind::Device, &mut device.0);
        }
        for CounterSample { series, queue, command: _, instance: _, value: _ } in counters {
            visit(IdKind::Series, &mut series.0);
            visit(IdKind::Queue, &mut queue.0);
        }
        for ClockReading { clock, sample: _ } in clocks {
            visit(IdKind::Clock, &mut clock.0);
        }
        for MetricSample { series, host_ns: _, value: _ } in metrics {
            visit(IdKind::Series, &mut series.0);
        }
    }
}

#[inline]
fn command_ids(command: &mut Command, visit: &mut impl FnMut(IdKind, &mut u32)) {
    let Command {
        queue,
        work,
        stack,
        zone,
        id: _,
        thread: _,
        launch: _,
        outcome: _,
        ticks: _,
        host: _,
    } = command;
    let Work { kernel, kind: _, bytes: _, global: _, local: _ } = work;
    visit(IdKind::Queue, &mut queue.0);
    visit(IdKind::Kernel, &mut kernel.0);
    visit(IdKind::Stack, &mut stack.0);
    visit(IdKind::Zone, &mut zone.0);
}

fn span_ids(span: &mut Span, visit: &mut impl FnMut(IdKind, &mut u32)) {
    let Span {
        label,
        process,
        stack,
        arguments,
        kind: _,
        thread: _,
        begin_ns: _,
        end_ns: _,
        id: _,
        parent: _,
    } = span;
    visit(IdKind::Label, &mut label.0);
    visit(IdKind::Process, &mut process.0);
    visit(IdKind::Stack, &mut stack.0);
    for Argument { name, value: _ } in arguments {
        visit(IdKind::Label, &mut name.0);
    }
}

fn definition_ids(definition: &mut Definition, visit: &mut impl FnMut(IdKind, &mut u32)) {
    match definition {
        Definition::Process(Process { id, pid: _, name: _, rank: _, ranks: _, job: _ }) => {
            visit(IdKind::Process, &mut id.0)
        }
        Definition::Device(DeviceInfo {
            id,
            parent,
            name: _,
            api: _,
            architecture: _,
            pci_address: _,
            instance: _,
            boot: _,
            index: _,
        }) => {
            visit(IdKind::Device, &mut id.0);
            if let Some(parent) = parent {
                visit(IdKind::Device, &mut parent.0);
            }
        }
        Definition::Clock(Clock {
            id,
            device,
            frequency_hz: _,
            valid_bits: _,
            resolution_ns: _,
            driver_uid: _,
            is_host_clock: _,
            has_unknown_error: _,
            method: _,
        }) => {
            visit(IdKind::Clock, &mut id.0);
            visit(IdKind::Device, &mut device.0);
        }
        Definition::Queue(QueueInfo {
            id,
            process,
            device,
            clock,
            name: _,
            out_of_order: _,
            stretch_ns: _,
        }) => {
            visit(IdKind::Queue, &mut id.0);
            visit(IdKind::Process, &mut process.0);
            visit(IdKind::Device, &mut device.0);
            visit(IdKind::Clock, &mut clock.0);
        }
        Definition::Program(ProgramInfo {
            id,
            name: _,
            hash: _,
            build_options: _,
            build_ns: _,
            target: _,
        }) => visit(IdKind::Program, &mut id.0),
        Definition::Kernel(KernelInfo {
            id,
            program,
            name: _,
            simd_width: _,
            vgprs: _,
            sgprs: _,
            local_bytes: _,
            scratch_bytes: _,
            kernarg_bytes: _,
            placement: _,
        }) => {
            visit(IdKind::Kernel, &mut id.0);
            visit(IdKind::Program, &mut program.0);
        }
        Definition::Label(LabelInfo { id, text: _ }) => visit(IdKind::Label, &mut id.0),
        Definition::Series(Series {
            id,
            device: _,
            pci_address: _,
            name: _,
            unit: _,
            attributes: _,
        }) => visit(IdKind::Series, &mut id.0),
        Definition::Frame(Frame { id, function, file, line: _ }) => {
            visit(IdKind::Frame, &mut id.0);
            visit(IdKind::Label, &mut function.0);
            visit(IdKind::Label, &mut file.0);
        }
        Definition::Stack(Stack { id, frame, prefix }) => {
            visit(IdKind::Stack, &mut id.0);
            visit(IdKind::Frame, &mut frame.0);
            visit(IdKind::Stack, &mut prefix.0);
        }
        Definition::Zone(ZoneInfo { id, parent, name: _ }) => {
            visit(IdKind::Zone, &mut id.0);
            visit(IdKind::Zone, &mut parent.0);
        }
        Definition::Thread(ThreadInfo { process, thread: _, name: _ }) => {
            visit(IdKind::Process, &mut process.0)
        }
        Definition::InFlight(InFlight {
            process,
            states,
            host_ns: _,
            has_ended: _,
            faulted_ns: _,
        }) => {
            visit(IdKind::Process, &mut process.0);
            for CommandState { queue, command: _, is_running: _, since_ns: _ } in states {
                visit(IdKind::Queue, &mut queue.0);
            }
        }
        Definition::CommandTotal(total) => {
            visit(IdKind::Queue, &mut total.queue.0);
            visit(IdKind::Kernel, &mut total.kernel.0);
            visit(IdKind::Zone, &mut total.zone.0);
        }
        Definition::RangeTotal(_) | Definition::Attachment(Attachment { name: _, content: _ }) => {}
    }
}
