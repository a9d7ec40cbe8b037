//! Keeps each thread's open operators and modules, and tells the recorder as they begin and end.

use std::cell::RefCell;
use std::sync::{Mutex, OnceLock};

use foldhash::HashMap;

use super::layout::scope;
use super::libtorch::{Call, Libtorch};
use super::messages::{TorchBegin, TorchEnd, TorchNesting, kind};
use super::pytorch::ForwardSites;
use super::signatures::{Signature, Signatures, is_module};
use crate::os::{self, lock};
use crate::per_process::{ApiState, PerProcess};
use crate::process::Process;
use crate::python;
use crate::stream::Stream;

/// A range that another thread ends stays open here. Past this many, the oldest is forgotten.
const MOST_OPEN: usize = 1 << 10;
/// The autograd engine wraps each backward operator in one of these, which also sums gradients.
const ENGINE: &str = "autograd::engine::evaluate_function: ";

/// `torch.compile` can put one of these in place of a module's own `forward`.
const COMPILERS_MODULES: [&str; 2] = ["GraphModule", "<lambda>"];

/// Where in the program a forward operator was called.
#[derive(Clone, Copy, Default)]
struct Site {
    stack: u64,
    /// The id of the modules around it, or zero.
    nesting: u64,
}

/// The modules of `nesting`, but for those of `within`, which have their spans.
#[derive(Clone, Copy, Default)]
struct Inferred {
    nesting: u64,
    within: u64,
}

struct Open {
    /// What its end will be known by.
    key: usize,
    /// Zero if it began during a pause.
    call: u64,
    signature: Signature,
    /// What holds inside a module or a backward operator. A module has no stack of its own.
    site: Option<Site>,
    /// The modules that the recorder has to put around it, since they have no span there.
    inferred: Option<Inferred>,
    /// It, or a call around it, began during a pause.
    has_gap: bool,
    /// That of its caller, if it is known and no Python runs inside it.
    stack: u64,
    has_captured: bool,
}

thread_local! {
    /// Outermost first.
    static OPEN: RefCell<Vec<Open>> = const { RefCell::new(Vec::new()) };
}

/// `None` once the thread has begun to end.
#[inline]
fn with_open<T>(work: impl FnOnce(&mut Vec<Open>) -> T) -> Option<T> {
    OPEN.try_with(|open| Some(work(&mut *open.try_borrow_mut().ok()?))).ok()?
}

/// A module or an operator in which a graph's node was captured.
pub struct Scope {
    pub signature: Signature,
    /// This call has captured no node before.
    pub is_first: bool,
}

struct Shared {
    stream: Stream,
    signatures: Signatures,
    calls: u64,
    forward: ForwardSites<Site>,
    /// By their ids less one: the nesting around each, and its innermost module.
    nestings: Vec<(u64, Signature)>,
    nesting_ids: HashMap<u64, HashMap<String, u64>>,
}

pub struct Tracer {
    process: &'static Process,
    pub libtorch: &'static Libtorch,
    shared: Mutex<Shared>,
}

struct Slot(OnceLock<Tracer>);

static TRACER: PerProcess<Slot> = PerProcess::new();

impl ApiState for Slot {
    fn new(_: &'static Process, _: Option<&Self>) -> Self {
        Self(OnceLock::new())
    }
}

impl Tracer {
    pub fn start(process: &'static Process, libtorch: &'static Libtorch) {
        TRACER.get(process).0.get_or_init(|| {
            os::at_exit(flush_at_exit);
            // In a forked child these are the parent's.
            with_open(Vec::clear);
            python::stand_in(0);
            let shared = Shared {
                stream: process.new_stream(),
                signatures: Signatures::new(libtorch),
                calls: 0,
                forward: ForwardSites::default(),
                nestings: Vec::new(),
                nesting_ids: HashMap::default(),
            };
            Self { process, libtorch, shared: Mutex::new(shared) }
        });
    }

    /// `None` in a forked child that has started no GPU runtime, such as a data loader's worker.
    #[inline]
    pub fn existing() -> Option<&'static Self> {
        TRACER.existing()?.0.get()
    }

    #[inline]
    pub fn begin_call(&self, key: usize, call: &Call<'_>) {
        with_open(|open| match (call.scope, call.sequence) {
            (scope::USER, _) => {
                self.push(&mut lock(&self.shared), open, key, kind::RANGE, call.name, None);
            }
            (scope::BACKWARD, Some(sequence)) => self.begin_backward(open, key, call, sequence),
            (_, Some(sequence)) => self.begin_forward(open, key, call, sequence),
            (_, None) => {
                self.push(
                    &mut lock(&self.shared),
                    open,
                    key,
                    kind::OPERATOR,
                    call.name,
                    Some(call),
                );
            }
        });
    }

    #[inline]
    fn begin_forward(&self, open: &mut Vec<Open>, key: usize, call: &Call<'_>, sequence: u64) {
        let inherited = open.last().map(|outer| outer.stack).filter(|&stack| stack != 0);
        let stack = inherited.unwrap_or_else(python::current_stack);
        let site = Site { stack, nesting: site_within(open).nesting };
        let shared = &mut lock(&self.shared);
        shared.forward.add(call.forward_thread, sequence, site);
        let begun = self.push(shared, open, key, kind::OPERATOR, call.name, Some(call));
        if call.name.starts_with(b"aten::") {
            begun.stack = stack;
        }
    }

    fn begin_backward(&self, open: &mut Vec<Open>, key: usize, call: &Call<'_>, sequence: u64) {
        let is_wrapped = open.last().is_some_and(|outer| outer.signature.name.starts_with(ENGINE));
        let within = recorded_nesting(&open[..open.len() - usize::from(is_wrapped)]);
        let shared = &mut lock(&self.shared);
        self.push(shared, open, key, kind::OPERATOR, call.name, Some(call));
        let Some(&site) = shared.forward.get(call.forward_thread, sequence) else { return };
        let Some(whole) = open.iter_mut().nth_back(is_wrapped.into()) else { return };
        whole.site = Some(site);
        whole.inferred = Some(Inferred { nesting: site.nesting, within });
        python::stand_in(site.stack);
    }

    pub fn begin_module(&self, key: usize, name: &str) {
        with_open(|open| {
            let outer = site_within(open).nesting;
            if outer != 0
                && COMPILERS_MODULES.iter().any(|class| name.split('#').next() == Some(class))
            {
                return;
            }
            let shared = &mut lock(&self.shared);
            let begun = self.push(shared, open, key, kind::MODULE, name.as_bytes(), None);
            begun.site = Some(Site { stack: 0, nesting: shared.nest(outer, &begun.signature) });
            // A checkpoint calls modules again during the backward pass, from their own lines.
            python::stand_in(0);
        });
    }

    #[inline]
    fn push<'a>(
        &self,
        shared: &mut Shared,
        open: &'a mut Vec<Open>,
        key: usize,
        kind: u64,
        name: &[u8],
        call: Option<&Call<'_>>,
    ) -> &'a mut Open {
        let inputs = call.map_or(&[][..], |call| call.inputs);
        let signature = shared.signatures.intern(kind, name, inputs, &mut shared.stream);
        let mut call = 0;
        if self.process.is_recording() {
            shared.calls += 1;
            call = shared.calls;
            let (thread, host_ns) = (os::thread_id(), os::now_ns());
            shared.stream.send(&TorchBegin { call, thread, signature: signature.id, host_ns });
        }
        if open.len() == MOST_OPEN {
            self.send_end(&open.remove(0), &mut shared.stream);
        }
        let is_in_gap = open.last().is_some_and(|outer| outer.has_gap);
        // A range can outlast the modules around it, so they go around its operators instead.
        let inferred = if is_in_gap && kind != kind::RANGE { begun_in_pause(open) } else { None };
        let has_gap = is_in_gap || call == 0;
        let (site, stack, has_captured) = Default::default();
        let place = open.len();
        open.push(Open { key, call, signature, site, inferred, has_gap, stack, has_captured });
        &mut open[place]
    }

    /// Ranges need not end in the reverse order, and a call can have begun before the tracer.
    #[inline]
    pub fn end(&self, key: usize) {
        with_open(|open| {
            let Some(place) = open.iter().rposition(|it| it.key == key) else { return };
            let ended = open.remove(place);
            if ended.site.is_some() {
                python::stand_in(site_within(open).stack);
            }
            self.send_end(&ended, &mut lock(&self.shared).stream);
        });
    }

    #[inline]
    fn send_end(&self, ended: &Open, stream: &mut Stream) {
        if ended.call == 0 {
            return;
        }
        let Inferred { nesting, within } = ended.inferred.unwrap_or_default();
        stream.send(&TorchEnd { call: ended.call, nesting, within, host_ns: os::now_ns() });
    }

    /// The modules and then the operators in which this thread is capturing a node, outermost first.
    pub fn capture(&self) -> Vec<Scope> {
        let mut scopes = Vec::new();
        with_open(|open| {
            let shared = lock(&self.shared);
            let mut nesting = site_within(open).nesting as usize;
            while let Some((outer, module)) = shared.nestings.get(nesting.wrapping_sub(1)) {
                scopes.insert(0, Scope { signature: module.clone(), is_first: false });
                nesting = *outer as usize;
            }
            // The modules that are open are the innermost. The others lie around a backward operator.
            let since = open.iter().rposition(|it| it.site.is_some() && !is_module(&it.signature));
            let inner = &mut open[since.unwrap_or(0)..];
            let modules = inner.iter_mut().rev().filter(|it| is_module(&it.signature));
            for (module, scope) in modules.zip(scopes.iter_mut().rev()) {
                scope.is_first = !std::mem::replace(&mut module.has_captured, true);
            }
            for operator in open.iter_mut().filter(|it| it.signature.kind == kind::OPERATOR) {
                let is_first = !std::mem::replace(&mut operator.has_captured, true);
                scopes.push(Scope { signature: operator.signature.clone(), is_first });
            }
        });
        scopes
    }
}

impl Shared {
    /// The id of `module` within the modules of `outer`.
    fn nest(&mut self, outer: u64, module: &Signature) -> u64 {
        let siblings = self.nesting_ids.entry(outer).or_default();
        if let Some(&id) = siblings.get(&module.name) {
            return id;
        }
        self.nestings.push((outer, module.clone()));
        let id = self.nestings.len() as u64;
        siblings.insert(module.name.clone(), id);
        self.stream.send(&TorchNesting { id, outer, name: module.name.clone() });
        id
    }
}

#[inline]
fn site_within(open: &[Open]) -> Site {
    open.iter().rev().find_map(|it| it.site).unwrap_or_default()
}

/// The innermost nesting that the profile will have spans of, around the next call.
#[inline]
fn recorded_nesting(open: &[Open]) -> u64 {
    let nesting = |it: &Open| it.site.map(|it| it.nesting).or(it.inferred.map(|it| it.nesting));
    open.iter().rev().filter(|it| it.call != 0).find_map(nesting).unwrap_or(0)
}

/// The modules around the next call that began during a pause, if any.
#[cold]
fn begun_in_pause(open: &[Open]) -> Option<Inferred> {
    let (nesting, within) = (site_within(open).nesting, recorded_nesting(open));
    (nesting != within).then_some(Inferred { nesting, within })
}

extern "C" fn flush_at_exit() {
    // `exit` can be called from a signal handler that interrupted the lock's holder.
    if let Some(Ok(mut shared)) = Tracer::existing().map(|tracer| tracer.shared.try_lock()) {
        shared.stream.flush();
    }
}
