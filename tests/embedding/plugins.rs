//! The plugin table, through a plugin that is written in Rust and linked in.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpuscope::backends::plugin::abi::*;
use gpuscope::backends::replay::{Origin, Tape};
use gpuscope::backends::{Backend, OpenOptions, Registry, host, plugin};
use gpuscope::mock::conformance::{Conformance, HostTimes};
use gpuscope::topology::Topology;
use gpuscope::{ErrorKind, Result};

pub const OK: u32 = gpuscope_status::Ok as u32;
pub const END: u32 = gpuscope_status::OutOfRange as u32;

pub fn text(text: &str) -> gpuscope_text {
    std::array::from_fn(|index| text.as_bytes().get(index).map_or(0, |&byte| byte as _))
}

/// Declares functions of the table. Each body gets its outputs as references.
macro_rules! calls {
    ($(fn $name:ident($($input:ident),*; $output:ident: $type:ty, $error:ident) $body:block)*) => {$(
        unsafe extern "C" fn $name(_: *mut c_void, $($input: u32,)* output: *mut $type, error: *mut gpuscope_error) -> u32 {
            // SAFETY: the table's contract makes both valid.
            let ($output, $error) = unsafe { (&mut *output, &mut *error) };
            $body
        }
    )*};
}

calls! {
    fn clock_device(index; device: gpuscope_clock_device, _error) {
        // The name fills its field, and so has no NUL.
        (device.driver_uid, device.frequency_hz, device.name) = (5, 1e9, [b'x' as _; _]);
        if index == 0 { OK } else { END }
    }
    fn read_clock(uid; ticks: u64, error) {
        *ticks = host::now_ns();
        (error.message, error.remedy) = (text("no such device"), text("ask for 5"));
        if uid == 5 { OK } else { gpuscope_status::InvalidArgument as u32 }
    }
    fn topology_device(index; device: gpuscope_topology_device, _error) {
        device.name = text("gpu");
        if index < 2 { OK } else { END }
    }
    fn pair(from, to; pair: gpuscope_pair, _error) {
        pair.coarse_access = gpuscope_access::Default as u32;
        if from == to { OK } else { gpuscope_status::Unavailable as u32 }
    }
    fn long_route(_from, _to; pair: gpuscope_pair, _error) {
        pair.hop_count = u32::MAX;
        OK
    }
    fn endless_devices(_index; _device: gpuscope_topology_device, _error) {
        OK
    }
    fn odd_status(_index; _device: gpuscope_topology_device, _error) {
        u32::MAX
    }
}

unsafe extern "C" fn open(
    _: *mut *mut c_void,
    summary: *mut gpuscope_text,
    _: *mut gpuscope_error,
) -> u32 {
    // SAFETY: the table's contract makes it valid.
    unsafe { summary.write(text("two GPUs")) };
    OK
}

pub const TABLE: gpuscope_plugin = gpuscope_plugin {
    version: GPUSCOPE_PLUGIN_VERSION,
    size: size_of::<gpuscope_plugin>() as u32,
    open: Some(open),
    close: None,
    clock_device: Some(clock_device),
    read_clock: Some(read_clock),
    topology_device: Some(topology_device),
    pair: Some(pair),
    metric: None,
    read_metric: None,
    clock_valid_bits: None,
    activity_device: None,
    activity_queue: None,
    activity_kernel: None,
    activity_zone: None,
    start_activity: None,
    stop_activity: None,
    take_command: None,
    take_dropped: None,
};

pub fn opened(table: gpuscope_plugin, tape: &Tape) -> Result<Box<dyn Backend>> {
    // SAFETY: every function here keeps the contract.
    unsafe { plugin::from_table(&table, tape) }
}

#[test]
fn a_plugin_conforms_live_and_from_its_fixture() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let tape = Tape::capture(Origin::Synthetic { about: "a test".into() }, file.reopen().unwrap());
    let live = opened(TABLE, &tape).unwrap();
    Conformance::of(live.as_ref(), HostTimes::Live).assert_passed();
    let error = live.clock().unwrap().sample(6).unwrap_err();
    assert_eq!((error.kind(), error.remedy()), (ErrorKind::InvalidArgument, Some("ask for 5")));
    let topology = Topology::discover(live.topology().unwrap().as_mut()).unwrap();
    assert_eq!((topology.devices().len(), topology.edges().count()), (2, 2));
    tape.finish().unwrap();

    let options = OpenOptions {
        backend: Some("plugin".into()),
        tape: Tape::open(file.path()).unwrap(),
        ..Default::default()
    };
    let replayed = Registry::builtin().probe(&options).unwrap().opened.remove(0).backend;
    Conformance::of(replayed.as_ref(), HostTimes::Recorded).assert_passed();
    assert_eq!(Topology::discover(replayed.topology().unwrap().as_mut()), Ok(topology));
}

#[test]
fn a_table_that_is_wrong_is_a_clear_error() {
    let tables = [
        gpuscope_plugin { version: 7, ..TABLE },
        gpuscope_plugin { size: 12, ..TABLE },
        gpuscope_plugin { open: None, ..TABLE },
        gpuscope_plugin { read_clock: None, ..TABLE },
        gpuscope_plugin { topology_device: None, pair: None, ..TABLE },
        gpuscope_plugin { pair: Some(long_route), ..TABLE },
        gpuscope_plugin { topology_device: Some(endless_devices), ..TABLE },
        gpuscope_plugin { topology_device: Some(odd_status), ..TABLE },
    ];
    let discover =
        |table| Topology::discover(opened(table, &Tape::default())?.topology()?.as_mut());
    let errors = tables.map(|table| discover(table).unwrap_err().to_string());
    crate::common::snapshot("embedding-plugin-errors", &errors.join("\n"));
}

#[test]
fn the_state_is_closed_once_after_its_last_source() {
    static CLOSED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn close(_: *mut c_void) {
        CLOSED.fetch_add(1, Ordering::Relaxed);
    }
    let clock =
        opened(gpuscope_plugin { close: Some(close), ..TABLE }, &Tape::default()).unwrap().clock();
    assert_eq!(CLOSED.load(Ordering::Relaxed), 0);
    drop(clock);
    assert_eq!(CLOSED.load(Ordering::Relaxed), 1);
}

#[test]
fn a_path_that_is_no_library_is_named() {
    let mut registry = Registry::empty();
    registry.register_plugin("absent", "absent.so");
    registry.register_plugin("text", crate::common::repository("Cargo.toml"));
    let refused = registry.probe_all(&OpenOptions::default()).refused;
    assert!(refused[0].error.to_string().starts_with("absent.so: "), "{refused:?}");
    assert!(
        refused[1].error.to_string().contains("Cargo.toml: it does not load as a shared library"),
        "{refused:?}"
    );
}

#[test]
fn a_shorter_table_lacks_its_last_calls() {
    let size = std::mem::offset_of!(gpuscope_plugin, topology_device) as u32;
    let plugin = opened(gpuscope_plugin { size, ..TABLE }, &Tape::default()).unwrap();
    assert_eq!(plugin.clock().unwrap().devices().unwrap().len(), 1);
    assert_eq!(plugin.topology().err().unwrap().to_string(), "this plugin has no topology");
}
