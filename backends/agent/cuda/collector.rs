//! Attaches CUPTI, switches its records on and off, and detaches it where that is harmless.
//!
//! CUPTI serves one client. The agent never keeps the subscription, so a program that profiles
//! itself always gets it. The agent then leaves CUPTI alone for good, and only counts launches.
//!
//! A hooked launch holds the *gate* for reading, and records are only switched off with the gate
//! held for writing. So the hook knows whether its launch will have a record. No one blocks
//! on the write lock, since a launch can block until another thread has launched something.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{
    Mutex, MutexGuard, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard,
};
use std::time::Duration;

use super::budget::Budget;
use super::buffers::Buffers;
use super::channel::Channel;
use super::cupti::Cupti;
use super::driver::Driver;
use super::exit;
use super::protocol::messages::{CuDetached, CuStarted};
pub use super::switches::Level;
use super::switches::Switches;
use super::takeover;
use crate::os::{self, lock};
use crate::process::Process;
use crate::retry::{lock_within, try_lock};

/// An older CUPTI waits for the whole GPU when kernel records go off, which hangs a program whose
/// kernel waits for the host. Detaching has been tried on none of them.
const FIRST_VERSION_TO_SWITCH_FREELY: u64 = 130_001;
/// CUPTI stays attached for a while after it was needed. That time doubles whenever it has to
/// come back for something other than a sample, since each return takes over 10 ms.
const SHORTEST_STAY_NS: u64 = 10_000_000;
const LONGEST_STAY_NS: u64 = 4_000_000_000;
/// How long a thread waits for the others to leave their launches, and how soon it tries again.
const RAISING_PATIENCE_NS: u64 = 10_000_000;
const LOWERING_PATIENCE_NS: u64 = 100_000;
const GATE_RETRY_NS: u64 = 10_000_000;
const FLUSH_PATIENCE: Duration = Duration::from_millis(10);

const TAKEOVER: &str = "the program took CUPTI over for a profiler of its own";

enum State {
    Detached,
    Attached(Switches),
    /// CUPTI is missing, has failed, or is the program's.
    GivenUp,
}

pub struct Collector {
    process: &'static Process,
    driver: &'static Driver,
    channel: &'static Channel,
    buffers: &'static Buffers,
    /// Whether the hooks count launches. If not, CUPTI has to record the calls.
    is_hooked: bool,
    version: OnceLock<u64>,
    state: Mutex<State>,
    gate: RwLock<()>,
    /// These three mirror `state`, for the hooks.
    level: AtomicU8,
    is_attached: AtomicBool,
    has_given_up: AtomicBool,
    detaches: AtomicU64,
    may_detach: AtomicBool,
    /// How many graphs are being captured. Attaching would spoil them, and so would a query.
    captures: AtomicU64,
    stay_ns: AtomicU64,
    stays_until_ns: AtomicU64,
    retries_gate_at_ns: AtomicU64,
    /// It is odd while work records are being switched on.
    raises: AtomicU64,
    flushing: Budget,
    /// Runs before the program gets CUPTI, with no lock held.
    pub before_hand_over: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Collector {
    pub fn new(process: &'static Process, driver: &'static Driver, is_hooked: bool) -> Self {
        Self {
            process,
            driver,
            channel: Channel::of(process),
            buffers: Buffers::of(process),
            is_hooked,
            version: OnceLock::new(),
            state: Mutex::new(State::Detached),
            gate: RwLock::new(()),
            level: AtomicU8::new(Level::Nothing as u8),
            is_attached: AtomicBool::new(false),
            has_given_up: AtomicBool::new(false),
            detaches: AtomicU64::new(0),
            may_detach: AtomicBool::new(true),
            captures: AtomicU64::new(0),
            stay_ns: AtomicU64::new(SHORTEST_STAY_NS),
            stays_until_ns: AtomicU64::new(0),
            retries_gate_at_ns: AtomicU64::new(0),
            raises: AtomicU64::new(0),
            flushing: Budget::new(2000, 2_000_000),
            before_hand_over: OnceLock::new(),
        }
    }

    #[inline]
    pub fn is_attached(&self) -> bool {
        self.is_attached.load(Relaxed)
    }

    /// Whether raising the level would attach CUPTI, which waits for the whole GPU.
    #[inline]
    pub fn would_attach(&self) -> bool {
        !self.is_attached() && !self.has_given_up.load(Relaxed)
    }

    /// Whether an idle GPU would let it do less.
    pub fn awaits_idle_gpu(&self) -> bool {
        if !self.is_attached() {
            return false;
        }
        if self.switches_freely() {
            return self.may_detach.load(Relaxed);
        }
        self.level.load(Relaxed) == Level::Work as u8
    }

    /// Once CUPTI has been attached.
    pub fn library(&self) -> Option<os::Library> {
        self.buffers.cupti.get().map(|cupti| cupti.library)
    }

    pub fn is_capturing(&self) -> bool {
        self.captures.load(SeqCst) > 0
    }

    /// CUPTI reports no release of memory that was allocated before it last attached.
    pub fn has_detached(&self) -> bool {
        self.detaches() > 0
    }

    #[inline]
    pub fn detaches(&self) -> u64 {
        self.detaches.load(Relaxed)
    }

    /// A mark for [`has_raised_since`](Self::has_raised_since).
    #[inline]
    pub fn raises(&self) -> u64 {
        self.raises.load(SeqCst)
    }

    /// Whether a launch that was not to have a record may have got one.
    #[inline]
    pub fn has_raised_since(&self, mark: u64) -> bool {
        mark % 2 == 1 || self.raises() != mark
    }

    fn switches_freely(&self) -> bool {
        self.version.get().is_some_and(|&version| version >= FIRST_VERSION_TO_SWITCH_FREELY)
    }

    /// Keeps the records from being switched off. Returns whether work is recorded.
    #[inline]
    pub fn hold_level(&self) -> (Option<RwLockReadGuard<'_, ()>>, bool) {
        if !self.is_attached() {
            return (None, false);
        }
        let gate = self.gate.read().unwrap_or_else(PoisonError::into_inner);
        (Some(gate), self.level.load(Acquire) == Level::Work as u8)
    }

    /// Goes to this level, unless other threads are in the way. Returns whether that took any time.
    #[inline]
    pub fn aim_for(&'static self, level: Level) -> bool {
        let current = self.level.load(Acquire);
        if current == level as u8 || self.has_given_up.load(Relaxed) {
            return false;
        }
        if current < level as u8 { self.raise(level) } else { self.lower(level) }
    }

    /// Goes to at least this level, and stays attached for a while.
    #[inline]
    pub fn require(&'static self, level: Level) -> bool {
        if self.level.load(Acquire) >= level as u8 {
            return false;
        }
        if self.has_detached() && !self.is_attached() {
            let stay_ns = (2 * self.stay_ns.load(Relaxed)).min(LONGEST_STAY_NS);
            self.stay_ns.store(stay_ns, Relaxed);
        }
        let has_waited = self.aim_for(level);
        if has_waited {
            self.stays_until_ns.store(os::now_ns() + self.stay_ns.load(Relaxed), Relaxed);
        }
        has_waited
    }

    /// Stops recording work, and goes on recording memory if it did.
    #[inline]
    pub fn stop_timing(&self) -> bool {
        self.level.load(Acquire) == Level::Work as u8 && self.lower(Level::Memory)
    }

    #[cold]
    fn raise(&'static self, level: Level) -> bool {
        let mut state = lock(&self.state);
        if !self.is_attached() && self.is_capturing() {
            return false;
        }
        self.attach_if_detached(&mut state);
        if self.level.load(Relaxed) < level as u8 {
            // A launch that is under way would get a record that no one expects. One that stays
            // in the driver for long must not hold up a resumption, and learns of it from `raises`.
            let _gate = within(RAISING_PATIENCE_NS, || self.gate.try_write().ok());
            let step = u64::from(level == Level::Work);
            self.raises.fetch_add(step, SeqCst);
            self.switch(&mut state, level);
            self.raises.fetch_add(step, SeqCst);
        }
        true
    }

    #[cold]
    fn lower(&self, level: Level) -> bool {
        // Without hooks it is not the program's thread that would wait.
        let is_harmless = || {
            self.switches_freely()
                || !self.is_hooked
                || self.level.load(Relaxed) != Level::Work as u8
        };
        self.lower_if(level, is_harmless)
    }

    /// The way to stop timing that is open to an older CUPTI too.
    pub fn stop_timing_if_idle(&self, is_gpu_idle: impl Fn() -> bool) {
        if self.level.load(Acquire) == Level::Work as u8 && !self.switches_freely() {
            self.lower_if(Level::Memory, is_gpu_idle);
        }
    }

    fn lower_if(&self, level: Level, is_harmless: impl Fn() -> bool) -> bool {
        if !is_harmless() {
            return false;
        }
        let Some((mut state, _gate)) = self.close_gate() else { return false };
        let is_higher = self.level.load(Relaxed) > level as u8;
        if is_higher && is_harmless() && self.confirm_is_ours(&mut state) {
            self.switch(&mut state, level);
        }
        true
    }

    /// Waits a moment for the other threads to leave their launches. Those that come meanwhile
    /// want the same, and wait here too.
    fn close_gate(&self) -> Option<(MutexGuard<'_, State>, RwLockWriteGuard<'_, ()>)> {
        let began_ns = os::now_ns();
        if began_ns < self.retries_gate_at_ns.load(Relaxed) {
            return None;
        }
        let both = || Some((try_lock(&self.state)?, self.gate.try_write().ok()?));
        let guards = within(LOWERING_PATIENCE_NS, both);
        if guards.is_none() {
            self.retries_gate_at_ns.store(began_ns + GATE_RETRY_NS, Relaxed);
        }
        guards
    }

    fn switch(&self, state: &mut State, level: Level) {
        let State::Attached(switches) = state else { return };
        match switches.set(level) {
            Ok(()) => self.level.store(level as u8, Release),
            Err(why) => {
                self.give_up(state, &format!("CUDA tracing did not pause or resume: {why}"))
            }
        }
    }

    /// Attaches CUPTI with its records off.
    pub fn attach(&'static self) {
        self.attach_if_detached(&mut lock(&self.state));
    }

    fn attach_if_detached(&'static self, state: &mut State) {
        if !matches!(state, State::Detached) {
            return;
        }
        match self.try_to_attach() {
            Ok(switches) => {
                *state = State::Attached(switches);
                self.is_attached.store(true, Relaxed);
            }
            Err(why) => self.give_up(state, &why),
        }
    }

    fn try_to_attach(&'static self) -> Result<Switches, String> {
        if self.buffers.cupti.get().is_none() {
            let (cupti, version) = Cupti::load(self.driver)?;
            takeover::watch(self.process, cupti.library, || self.hand_over());
            self.buffers.cupti.get_or_init(|| cupti);
            self.version.get_or_init(|| version);
        }
        let (Some(cupti), Some(&version)) = (self.buffers.cupti.get(), self.version.get()) else {
            return Err("CUPTI did not load".into());
        };
        cupti.require_no_client()?;
        cupti.use_host_clock_and_thread_ids()?;
        self.buffers.register()?;
        if !self.has_detached() {
            // Exit handlers run last to first, and ours has to come before CUPTI's.
            os::at_exit(exit::flush_at_exit);
        }
        self.channel.send(&CuStarted { version });
        if self.is_hooked {
            return Ok(Switches::without_calls(cupti));
        }
        Ok(Switches::with_calls(cupti, |name| self.channel.send(&name)))
    }

    /// A graph that CUPTI has timed faults once CUPTI is gone. And detaching waits for the whole
    /// GPU, which is not safe where work can depend on the host.
    pub fn never_detach(&self) {
        if self.may_detach.swap(false, Relaxed) {
            // Lets a thread that is detaching finish.
            drop(self.hold_level());
        }
    }

    pub fn begin_capture(&self) {
        self.captures.fetch_add(1, SeqCst);
        if !self.is_attached() {
            // Lets a thread that is attaching finish.
            drop(lock(&self.state));
        }
    }

    pub fn end_capture(&self) {
        let _ = self.captures.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }

    /// Attached, CUPTI slows each launch even with all its records off.
    pub fn detach_if_harmless(&self, is_gpu_idle: impl Fn() -> bool) {
        let is_harmless = || self.may_detach.load(Relaxed) && is_gpu_idle();
        if !self.is_attached()
            || self.level.load(Relaxed) == Level::Work as u8
            || !self.switches_freely()
            || os::now_ns() < self.stays_until_ns.load(Relaxed)
            || !is_harmless()
        {
            return;
        }
        let Some((mut state, _gate)) = self.close_gate() else { return };
        if !is_harmless() || !self.confirm_is_ours(&mut state) {
            return;
        }
        if self.buffers.cupti.get().is_some_and(Cupti::has_subscriber) {
            // It would lose its callbacks.
            return self.may_detach.store(false, Relaxed);
        }
        self.switch(&mut state, Level::Nothing);
        if !self.is_attached() {
            return;
        }
        if let Err(why) = self.buffers.flush_and_detach() {
            return self.give_up(&mut state, &why);
        }
        *state = State::Detached;
        self.is_attached.store(false, Relaxed);
        self.detaches.fetch_add(1, Relaxed);
        self.channel.send(&CuDetached {});
    }

    /// Has CUPTI put later records in a new buffer, if time allows. Returns whether it took any.
    /// The caller holds the gate.
    pub fn begin_new_buffer(&self) -> bool {
        if self.is_capturing() {
            self.buffers.mix_streams();
            return false;
        }
        self.buffers.begin_new()
    }

    /// Gets back what records it can. After the last flush, all have come.
    pub fn flush(&self, is_last: bool) {
        let mut state = lock(&self.state);
        if is_last {
            self.may_detach.store(false, Relaxed);
        }
        if !matches!(*state, State::Attached(_)) {
            return self.buffers.end_round();
        }
        match self.buffers.flush_if_ours(is_last) {
            Ok(true) => {}
            Ok(false) => self.give_up(&mut state, TAKEOVER),
            Err(why) => self.process.report_loss(format!("CUPTI had no last flush: {why}")),
        }
    }

    /// A process that is killed, or leaves by `_exit`, has no last flush. It often ends soon after a wait.
    pub fn flush_after_wait(&self) {
        if self.level.load(Relaxed) != Level::Work as u8 {
            return;
        }
        self.flushing.spend_on(|| {
            // A flush that is under way may have looked before the work had finished.
            if let Some(state) = lock_within(&self.state, FLUSH_PATIENCE)
                && let (State::Attached(_), Some(cupti)) = (&*state, self.buffers.cupti.get())
            {
                let _ = cupti.flush_finished();
            }
        });
    }

    /// Leaves CUPTI to the program, with none of the agent's records on and none of its buffers.
    fn hand_over(&self) {
        if let Some(prepare) = self.before_hand_over.get() {
            prepare();
        }
        let mut state = lock(&self.state);
        match (&mut *state, self.buffers.cupti.get()) {
            (State::GivenUp, _) => return,
            (State::Attached(switches), Some(cupti)) => {
                self.level.store(Level::Nothing as u8, Release);
                switches.turn_all_off();
                let _ = cupti.flush_forced();
            }
            _ => {}
        }
        self.give_up(&mut state, TAKEOVER);
    }

    /// CUPTI's own id of a stream. The caller holds the gate, and work is recorded.
    ///
    /// # Safety
    /// The stream is in the context.
    pub unsafe fn id_of_stream(&self, context: u64, stream: u64) -> Option<u64> {
        // SAFETY: the caller vouches for the handles.
        unsafe { self.buffers.cupti.get()?.id_of_stream(context, stream) }
    }

    /// Switching anything off would spoil the records of a program that has taken CUPTI over
    /// through a function that it had looked up before the agent came.
    fn confirm_is_ours(&self, state: &mut State) -> bool {
        if !matches!(state, State::Attached(_)) {
            return false;
        }
        if !self.buffers.is_still_ours() {
            self.give_up(state, TAKEOVER);
            return false;
        }
        true
    }

    fn give_up(&self, state: &mut State, why: &str) {
        let consequence = match (self.is_hooked, self.is_attached() || self.has_detached()) {
            (true, true) => "later CUDA work was counted and not timed",
            (true, false) => "CUDA work was counted and not timed",
            (false, true) => "later CUDA work is missing",
            (false, false) => "CUDA was not traced",
        };
        self.process.report_loss(format!("{consequence}: {why}"));
        *state = State::GivenUp;
        self.has_given_up.store(true, Relaxed);
        self.is_attached.store(false, Relaxed);
        self.level.store(Level::Nothing as u8, Release);
        self.channel.send(&CuDetached {});
    }
}

/// Tries again and again for a moment.
fn within<T>(patience_ns: u64, attempt: impl Fn() -> Option<T>) -> Option<T> {
    let began_ns = os::now_ns();
    loop {
        let outcome = attempt();
        if outcome.is_some() || os::now_ns() - began_ns >= patience_ns {
            return outcome;
        }
        std::thread::yield_now();
    }
}
