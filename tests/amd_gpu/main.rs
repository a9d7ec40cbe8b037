//! The check for an owner of an AMD GPU. `tests/rigs/hip/check-this-gpu` runs it.
#![cfg(all(feature = "cli", target_os = "linux"))]

#[path = "../common/mod.rs"]
mod common;
#[path = "../hip/expected.rs"]
mod expected;

use gpuscope::analysis::{Profile, Report, ReportOptions};

use common::{gpuscope, installed, stdout};

#[test]
#[ignore = "needs an AMD GPU"]
fn hipload_is_traced_and_placed_on_this_machines_gpus() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.gscope");
    let mut record = gpuscope();
    record
        .args(["record", "-o"])
        .arg(&path)
        .arg("--capture")
        .arg(installed("GPUSCOPE_HIP_FIXTURE"));
    record.arg("--").arg(installed("GPUSCOPE_HIPLOAD")).arg("brief");
    let output = stdout(record.stderr(std::process::Stdio::inherit()));
    println!("{output}\n{}", stdout(gpuscope().arg("clock").arg(&path)));

    let profile = Profile::open(&path).unwrap();
    let report = Report::of(&profile, &ReportOptions::default()).unwrap();
    expected::assert_agrees_with_hipload(&report, &output);
    assert!(profile.catalog.clocks.values().all(|clock| clock.driver_uid.is_some()));
    let lies_within_what_the_host_saw = |timed: gpuscope::analysis::TimedCommand<'_>| {
        let start = timed.placement.started.unwrap();
        let end = timed.placement.ended.unwrap();
        assert!(start.ns + start.error_ns >= timed.command.host.enqueue_begin_ns, "{timed:?}");
        assert!(end.ns - end.error_ns <= timed.command.host.seen_done_ns, "{timed:?}");
        // Were the ticks not those of KFD's counter, only the host's wide brackets would place them.
        assert!(start.error_ns < 100_000, "{timed:?}");
        Ok(())
    };
    profile.for_each_command(lies_within_what_the_host_saw).unwrap();
}
