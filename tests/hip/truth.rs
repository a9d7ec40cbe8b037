//! Every command, beside the simulated GPU's own log.

use std::collections::BTreeMap;

use gpuscope::clock::HostTime;
use gpuscope::profile::{CommandKind, Work};
use gpuscope::text::demangle;

use crate::expected::assert_agrees_with_hipload;
use crate::rig::{RIG, RUNTIMES, Rig, built};
use crate::run::Finished;

/// A GPU's driver uid, and what ran there: a kernel with its grid, or a transfer.
type Kind = (u32, String);

fn kind_of_kernel(name: &str, grid: &str) -> String {
    let is_transfer =
        ["copy", "fill"].iter().any(|it| name.starts_with(&format!("__amd_rocclr_{it}")));
    if is_transfer { "transfer".into() } else { format!("{} {grid}", demangle(name)) }
}

/// The true starts and ends. The HSA runtime's own kernels, which load code, are left out.
fn logged(run: &Finished) -> BTreeMap<Kind, Vec<[u64; 2]>> {
    let mut logged = BTreeMap::<_, Vec<_>>::new();
    for line in std::fs::read_to_string(run.folder.path().join("truth.log")).unwrap().lines() {
        let fields: Vec<_> = line.splitn(8, ' ').collect();
        let [engine, _, gpu, _, start, end, size, name] = fields[..] else { panic!("{line}") };
        let what = match (engine, name) {
            ("kernel", "<hsa-blit>") => continue,
            ("kernel", _) => kind_of_kernel(name, size),
            _ => "transfer".into(),
        };
        let times = [start, end].map(|ns| ns.parse().unwrap());
        logged.entry((gpu.parse().unwrap(), what)).or_default().push(times);
    }
    logged
}

fn recorded(run: &Finished) -> BTreeMap<Kind, Vec<[HostTime; 2]>> {
    let profile = run.profile();
    let catalog = &profile.catalog;
    let mut recorded = BTreeMap::<_, Vec<_>>::new();
    let add = |timed: gpuscope::analysis::TimedCommand<'_>| {
        let work @ Work { global: [x, y, z], .. } = timed.command.work;
        let mut what = "transfer".into();
        if work.kind == CommandKind::Kernel {
            what = format!("{} {x},{y},{z}", catalog.name_of(&work));
        }
        let gpu = catalog.clocks[&catalog.queues[&timed.command.queue].clock].driver_uid.unwrap();
        let times = [timed.placement.started, timed.placement.ended];
        let times = times.map(|time| time.unwrap_or_else(|| panic!("{what}: {timed:?}")));
        recorded.entry((gpu, what)).or_default().push(times);
        Ok(())
    };
    profile.for_each_command(add).unwrap();
    recorded
}

/// Asserts that the profile holds all that ran and nothing else, each on its GPU and within its bound.
#[track_caller]
pub fn assert_true(run: &Finished) {
    assert!(run.report().complete, "{}", run.stderr());
    let (logged, mut recorded) = (logged(run), recorded(run));
    let true_counts: Vec<_> = logged.iter().map(|(kind, all)| (kind, all.len())).collect();
    let counts: Vec<_> = recorded.iter().map(|(kind, all)| (kind, all.len())).collect();
    assert_eq!(counts, true_counts);
    let mut bounds = Vec::new();
    for ((kind, mut truths), placed) in logged.into_iter().zip(recorded.values_mut()) {
        for moment in 0..2 {
            truths.sort_by_key(|times| times[moment]);
            placed.sort_by_key(|times| times[moment].ns);
            for (truth, placed) in truths.iter().zip(&*placed) {
                assert!(placed[moment].contains(truth[moment]), "{kind:?}: {truth:?}, {placed:?}");
                bounds.push(placed[moment].error_ns);
            }
        }
    }
    bounds.sort();
    let median = bounds[bounds.len() / 2];
    println!("{} commands, median bound {median} ns, widest {:?}", bounds.len() / 2, bounds.last());
    // How narrow they are depends on how busy this machine is, so that is only printed.
    assert!(!run.records().clocks.is_empty());
}

fn check_hipload(rig: Rig, visible: Option<&str>) -> Finished {
    let mut run = rig.hipload(&[], &[]);
    if let Some(visible) = visible {
        run = run.env("ROCR_VISIBLE_DEVICES", visible);
    }
    let run = run.succeed();
    assert_agrees_with_hipload(&run.report(), &run.stdout());
    assert_true(&run);
    run
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn each_runtime_has_every_command_within_its_bound() {
    for runtime in RUNTIMES {
        check_hipload(Rig { runtime, ..RIG }, None);
    }
}

#[test]
#[ignore = "needs the HIP runtimes, and ../shared"]
fn eight_mi210_are_eight_devices() {
    for runtime in RUNTIMES {
        let run = check_hipload(Rig { runtime, machine: "mi210-2hives-8" }, None);
        assert_eq!(run.report().devices.len(), 8);
    }
}

#[test]
#[ignore = "needs the HIP runtimes, and ../shared"]
fn partitions_of_an_mi300x_are_devices_that_share_an_address() {
    let run = check_hipload(Rig { machine: "mi300x-cpx-63", ..RIG }, Some("0,1,8,9"));
    let mut cards = BTreeMap::<_, Vec<_>>::new();
    for device in run.profile().catalog.devices.into_values() {
        cards.entry(device.pci_address.unwrap()).or_default().push(device.instance.unwrap());
    }
    assert!(
        cards.len() == 2 && cards.values().all(|it| it.len() == 2 && it[0] != it[1]),
        "{cards:?}"
    );
}

#[test]
#[ignore = "needs the HIP runtimes, and ../shared"]
fn the_rate_of_an_apu_is_measured() {
    let run = check_hipload(Rig { machine: "phoenix-apu", ..RIG }, None);
    let catalog = run.profile().catalog;
    assert!(catalog.clocks.values().all(|clock| clock.frequency_hz.is_none()));
    assert!(catalog.kernels.values().all(|it| it.simd_width == Some(32) && it.sgprs.is_none()));
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn none_of_100_000_launches_in_flight_is_lost() {
    for runtime in RUNTIMES {
        let run = Rig { runtime, ..RIG }.hipload(&[], &["flood", "100000"]).succeed();
        run.assert_timed(&[("producer", 5), ("tiny", 100_000)]);
        assert_true(&run);
    }
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_worker_thread_that_submits_loses_nothing() {
    assert_true(&RIG.hipload(&[], &["brief"]).env("AMD_DIRECT_DISPATCH", "0").succeed());
}

#[test]
#[ignore = "needs the HIP runtimes and IREE"]
fn iree_is_traced_through_its_shutdown() {
    let tool = built("iree/bin/iree-run-module").display().to_string();
    let module = format!("--module={}", built("square.vmfb").display());
    let run = RIG.run(&[], &[&tool, "--device=hip", &module, "--input=1024xf32=2"]).succeed();
    assert!(run.kernels().keys().any(|name| name.starts_with("square")), "{}", run.stderr());
    assert_true(&run);
}

#[test]
#[ignore = "needs the HIP runtimes and rocRAND"]
fn rocrand_is_traced_with_its_library_named() {
    let run =
        Rig { runtime: "5.2.3", ..RIG }.run(&[], &[built("random").to_str().unwrap()]).succeed();
    assert_true(&run);
    let programs = run.profile().catalog.programs;
    assert!(programs.values().any(|it| it.name.starts_with("librocrand.so")), "{programs:?}");
}
