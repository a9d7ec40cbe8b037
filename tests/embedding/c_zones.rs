//! Tickets, zones, draws, numbers, thread names and the topology, from C.

use gpuscope::analysis::Profile;
use gpuscope::profile::{CommandKind, Definition};

use crate::c_programs::{compile, example_plugin, records, valgrind};
use crate::common::{repository, succeed};

#[test]
#[ignore = "needs the C libraries, a C compiler and valgrind"]
fn frames_that_a_completion_thread_reads_back_keep_their_thread_and_their_zones() {
    let folder = tempfile::tempdir().unwrap();
    let profile = folder.path().join("frames.gscope");
    let source = repository("examples/c/frames.c");
    succeed(valgrind(&compile(folder.path(), &source, &["-lgpuscope", "-pthread"])).arg(&profile));
    assert!(Profile::open(&profile).unwrap().is_complete());

    let records = records(&profile);
    let (mut threads, mut zones) = (Vec::new(), Vec::new());
    for definition in &records.definitions {
        match definition {
            Definition::Thread(thread) => threads.push((&*thread.name, thread.thread)),
            Definition::Zone(zone) => zones.push((&*zone.name, zone.id.0, zone.parent.0)),
            _ => {}
        }
    }
    assert_eq!(zones, [("frame", 1, 0), ("shadows", 2, 1)]);
    let [("render", render), ("completion", completion)] = threads[..] else {
        panic!("{threads:?}")
    };
    assert!(render != completion && records.commands.iter().all(|it| it.thread == render));

    let frame = [
        (CommandKind::Zone, 1, 0, [0, 0, 0], 900_000),
        (CommandKind::CopyHostToDevice, 1, 4096, [0, 0, 0], 100_000),
        (CommandKind::Zone, 2, 0, [0, 0, 0], 600_000),
        (CommandKind::Kernel, 2, 0, [1024, 0, 0], 200_000),
        (CommandKind::Draw, 2, 0, [3600, 2, 0], 300_000),
    ];
    let commands = records.commands.iter().map(|it| {
        (it.work.kind, it.zone.0, it.work.bytes, it.work.global, it.ticks.ended - it.ticks.started)
    });
    assert_eq!(commands.collect::<Vec<_>>(), frame.repeat(5));
    // The third frame was submitted during the pause.
    let lights: Vec<_> = records.counters.iter().map(|it| (it.command, it.value)).collect();
    assert_eq!(lights, [(3, 10.0), (8, 11.0), (13, 13.0), (18, 14.0), (23, 15.0)]);
}

#[test]
#[ignore = "needs the C libraries, a C compiler and valgrind"]
fn details_are_checked_and_a_taped_profiler_replays_byte_for_byte() {
    let folder = tempfile::tempdir().unwrap();
    let source = repository("tests/embedding/c/details.c");
    let program = compile(folder.path(), &source, &["-lgpuscope", "-pthread"]);
    succeed(valgrind(&program).arg(example_plugin(folder.path())).current_dir(&folder));
    let [live, replayed] = ["live.gscope", "replayed.gscope"].map(|name| folder.path().join(name));
    assert!(std::fs::read(&live).unwrap() == std::fs::read(replayed).unwrap());

    let records = records(&live);
    let commands = records.commands.iter().map(|it| (it.zone.0, it.host.enqueue_begin_ns != 0));
    assert_eq!(commands.collect::<Vec<_>>(), [(1, false), (1, true), (0, true), (1, false)]);
    assert_eq!(records.counters.iter().map(|it| it.value).sum::<f64>(), 63.0 * 64.0 / 2.0);
    let is_topology =
        |it: &Definition| matches!(it, Definition::Attachment(it) if it.name == "topology");
    assert!(records.definitions.iter().any(is_topology));
}
