//! A capture of the real HIP 6.3.3 on the simulated GPU, through the real parsers and driver.

use gpuscope::analysis::Profile;
use gpuscope::backends::replay::{Tape, replay_session};
use gpuscope::profile::MemorySink;

use crate::common::{gpuscope, repository, snapshot, stdout};

const FIXTURE: &str = "fixtures/amd/hipload-simulated.jsonl";

fn replay(fixture: &str) -> gpuscope::Result<Profile> {
    let sink = MemorySink::new();
    replay_session(&Tape::replay("fixture", fixture.as_bytes())?, sink.clone())?;
    Profile::read(sink)
}

fn fixture() -> String {
    std::fs::read_to_string(repository(FIXTURE)).unwrap()
}

#[test]
fn the_capture_gives_its_golden_table_and_clocks() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.gscope");
    let table = stdout(gpuscope().arg("replay").arg(repository(FIXTURE)).arg("-o").arg(&path));
    snapshot("amd-hipload", &(table + &stdout(gpuscope().arg("clock").arg(&path))));
}

#[test]
fn a_copy_between_gpus_names_its_edge_on_replay_too() {
    let queues = replay(&fixture()).unwrap().catalog.queues;
    let name = "copy engines of GPU 0, GPU 0 to GPU 1 (xGMI, direct GPU fabric)";
    assert!(queues.values().any(|queue| queue.name == name), "{queues:?}");
}

#[test]
fn a_gpu_that_kfd_does_not_list_is_placed_by_the_host_alone() {
    let profile =
        replay(&fixture().replace(r#""driver_uid":1000,"freq"#, r#""driver_uid":7,"freq"#))
            .unwrap();
    let mut unlisted = profile.catalog.clocks.values().filter(|clock| clock.driver_uid.is_none());
    assert!(unlisted.next().unwrap().method.contains("KFD does not list"));
    let is_placed = |timed: gpuscope::analysis::TimedCommand<'_>| {
        assert!(timed.placement.started.is_some(), "{timed:?}");
        Ok(())
    };
    profile.for_each_command(is_placed).unwrap();
}

#[test]
fn no_number_in_a_message_makes_the_recorder_panic() {
    let fixture = fixture();
    for field in [
        "ordinal",
        "device",
        "queue",
        "id",
        "kernel",
        "call",
        "thread",
        "timing",
        "kind",
        "pci_location",
        "compute_pgm_rsrc1",
    ] {
        // Some of these still fit in 64 bits, and the others are refused.
        let key = format!("\"{field}\":");
        let edit = |line: &str| {
            if !line.contains(r#""query":"collect""#) {
                return format!("{line}\n");
            }
            line.replace(&key, &format!("{key}18446744073709")) + "\n"
        };
        let _ = replay(&fixture.lines().map(edit).collect::<String>());
    }
}
