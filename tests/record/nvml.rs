//! The `nvidia` backend, on a real H100's answers and on a synthetic machine.

use gpuscope::backends::replay::Tape;
use gpuscope::backends::{OpenOptions, Probe, Registry};
use gpuscope::mock::conformance::{CheckResult, Conformance, HostTimes};
use gpuscope::topology::{Access, LinkClass, Route, Topology};

use crate::common::{gpuscope, repository, snapshot, stdout};

fn probe(fixture: &str) -> Probe {
    probe_changed(fixture, &[])
}

/// Replays a fixture in which the first occurrence of each text is replaced.
fn probe_changed(fixture: &str, changes: &[(&str, &str)]) -> Probe {
    let path = repository(&format!("fixtures/nvidia/{fixture}.jsonl"));
    let text = changes.iter().fold(std::fs::read_to_string(path).unwrap(), |text, (from, to)| {
        assert!(text.contains(from), "{from}");
        text.replacen(from, to, 1)
    });
    let tape = Tape::replay(fixture, text.as_bytes()).unwrap();
    Registry::builtin()
        .probe(&OpenOptions { backend: Some("nvidia".into()), tape, sysfs: None })
        .unwrap()
}

fn four_gpus(changes: &[(&str, &str)]) -> Topology {
    let probe = probe_changed("four-gpus", changes);
    Topology::discover(&mut *probe.first(|backend| backend.topology()).unwrap().1).unwrap()
}

fn edge(
    topology: &Topology,
    from: &str,
    to: &str,
) -> (Access, LinkClass, Route, Option<u32>, bool) {
    let edge = topology.edge(topology.find(from).unwrap(), topology.find(to).unwrap()).unwrap();
    (edge.coarse_access, edge.link_class, edge.route, edge.bandwidth_mb_s, edge.atomics_64)
}

#[test]
fn links_become_edges_through_the_common_selector() {
    let topology = four_gpus(&[]);
    let edge = |from, to| edge(&topology, from, to);
    assert_eq!(
        edge("gpu0", "gpu1"),
        (Access::Grant, LinkClass::NvlinkIf, Route::DirectFabric, Some(50_000), true)
    );
    assert_eq!(
        edge("gpu2", "gpu3"),
        (Access::Grant, LinkClass::NvlinkIf, Route::DirectFabric, Some(150_000), true)
    );
    assert_eq!(
        edge("gpu1", "gpu2"),
        (Access::Grant, LinkClass::PcieCrossRoot, Route::AcrossSockets, None, false)
    );
    assert_eq!(
        edge("gpu0", "gpu3"),
        (Access::Never, LinkClass::HostStaged, Route::HostStaged, None, false)
    );
    assert_eq!(
        edge("gpu2", "cpu1"),
        (Access::Grant, LinkClass::PcieSameRoot, Route::WithinSocket, Some(31_504), false)
    );
    assert_eq!(edge("gpu2", "cpu0").1, LinkClass::PcieCrossRoot);
    assert_eq!(
        (topology.devices().len(), topology.hidden().len(), topology.nearest_cpu(5)),
        (6, 1, Some(1))
    );
}

#[test]
fn a_gpu_that_is_near_every_cpu_or_none_reaches_each_by_the_far_route() {
    for near in [r#""first_near_cpu":0,"last_near_cpu":127"#, r#""first_near_cpu":null"#] {
        let topology = four_gpus(&[(r#""first_near_cpu":0"#, near)]);
        for cpu in ["cpu0", "cpu1"] {
            let (access, class, ..) = edge(&topology, "gpu0", cpu);
            assert_eq!((access, class), (Access::Grant, LinkClass::PcieCrossRoot));
        }
        assert!(topology.notes().concat().contains("which CPU is near its GPU 0"));
    }
}

#[test]
fn a_gpu_in_mig_mode_has_no_peers() {
    let topology =
        four_gpus(&[(r#""first_near_cpu""#, r#""is_in_mig_mode":true,"first_near_cpu""#)]);
    let access = |from, to| edge(&topology, from, to).0;
    assert_eq!([access("gpu0", "gpu1"), access("gpu1", "gpu0")], [Access::Never; 2]);
    assert_eq!([access("gpu0", "cpu0"), access("gpu2", "gpu3")], [Access::Grant; 2]);
}

#[test]
fn a_direct_nvlink_counts_where_nvml_does_not_say_that_peers_use_it() {
    let topology = four_gpus(&[(r#""over_nvlink":true"#, r#""over_nvlink":null"#)]);
    assert_eq!(edge(&topology, "gpu0", "gpu1").1, LinkClass::NvlinkIf);
}

#[test]
fn a_gpu_that_is_lost_leaves_the_metrics_of_the_others() {
    let reading = |gpu| {
        format!(
            r#"{{"channel":"nvml","query":"readings of {gpu}","reply":{{"host_ns":1,"values":{{"celsius":40}}}}}}"#
        )
    };
    let lost = r#"{"channel":"nvml","query":"readings of 0","error":{"kind":"unavailable","message":"lost"}}"#;
    let lines = format!("\n{}\n{lost}\n", [0, 1, 2, 3, 1, 2, 3].map(reading).join("\n"));
    let probe = probe_changed("four-gpus", &[("\n", &lines)]);
    let (_, mut metrics) = probe.first(|backend| backend.metrics()).unwrap();
    assert_eq!(
        metrics.sample().unwrap().iter().map(|value| value.series).collect::<Vec<_>>(),
        [1, 2, 3]
    );
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs NVML's header"]
fn a_live_nvml_is_read_as_its_header_declares() {
    use crate::common::{json, succeed};
    let folder = tempfile::tempdir().unwrap();
    succeed(
        std::process::Command::new("cc")
            .current_dir(&folder)
            .args(["-shared", "-fPIC", "-o", "libnvidia-ml.so.1"])
            .arg(repository("tests/programs/odd_nvml.c")),
    );
    let run = |arguments: &[&str]| {
        let mut command = gpuscope();
        command.current_dir(&folder).env("LD_LIBRARY_PATH", folder.path()).args(arguments);
        command
    };
    let listed = json(&mut run(&["topo", "--backend", "nvidia", "--format", "json"]));
    let topology: Topology = serde_json::from_value(listed).unwrap();
    let link = |from, to| {
        let (_, _, route, mb_s, _) = edge(&topology, from, to);
        (route, mb_s)
    };
    assert_eq!(link("gpu0", "gpu1"), (Route::IndirectFabric, None));
    assert_eq!(link("gpu2", "gpu3"), (Route::DirectFabric, Some(150_000)));
    assert!(topology.hidden().is_empty());

    succeed(&mut run(&["record", "-o", "run.gscope", "--capture", "run.jsonl", "--", "true"]));
    let answers = std::fs::read_to_string(folder.path().join("run.jsonl")).unwrap();
    for answer in [
        r#""milliwatts":250000,"throttle_reasons":1028"#,
        r#""c2c_links":10,"c2c_mb_s":44712"#,
        r#""peer 0 to 2","reply":{"can_read":null"#,
    ] {
        assert!(answers.contains(answer), "{answer}");
    }
}

#[test]
fn links_to_the_cpu_are_nvlink_on_grace_hopper() {
    let topology = four_gpus(&[(r#""nvlinks""#, r#""c2c_links":10,"c2c_mb_s":44712,"nvlinks""#)]);
    assert_eq!(
        edge(&topology, "gpu0", "cpu0"),
        (Access::Grant, LinkClass::NvlinkIf, Route::DirectFabric, Some(447_120), false)
    );
}

#[test]
fn it_keeps_the_contracts_of_the_traits() {
    for fixture in ["h100", "four-gpus"] {
        let conformance = Conformance::of(&*probe(fixture).opened[0].backend, HostTimes::Recorded);
        conformance.assert_passed();
        assert!(conformance.checks().iter().any(|check| check.verdict == CheckResult::Passed));
    }
}

#[test]
fn an_h100_gives_its_topology_and_metrics() {
    let topo =
        stdout(gpuscope().args(["topo", "--replay"]).arg(repository("fixtures/nvidia/h100.jsonl")));
    let (_, mut metrics) = probe("h100").first(|backend| backend.metrics()).unwrap();
    let series = metrics.series().unwrap();
    let values = metrics.sample().unwrap().into_iter().map(|value| {
        let series = &series[value.series];
        format!("{} {:.3} {}\n", series.name, value.value, series.unit)
    });
    snapshot("nvidia-h100", &format!("{topo}\n{}", values.collect::<String>()));
}
