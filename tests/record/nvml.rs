//! The `nvidia` backend, on a real H100's answers and on a synthetic machine.

use gpuscope::backends::replay::Tape;
use gpuscope::backends::{OpenOptions, Probe, Registry};
use gpuscope::mock::conformance::{Conformance, HostTimes, Verdict};
use gpuscope::topology::{Access, LinkClass, Route, Topology};

use crate::common::{gpuscope, repository, snapshot, stdout};

fn probe(fixture: &str) -> Probe {
    let tape = Tape::open(&repository(&format!("fixtures/nvidia/{fixture}.jsonl"))).unwrap();
    Registry::builtin()
        .probe(&OpenOptions { backend: Some("nvidia".into()), tape, sysfs: None })
        .unwrap()
}

#[test]
fn links_become_edges_through_the_common_selector() {
    let topology =
        Topology::discover(&mut *probe("four-gpus").first(|backend| backend.topology()).unwrap().1)
            .unwrap();
    let edge = |from, to| {
        let edge = topology.edge(topology.find(from).unwrap(), topology.find(to).unwrap()).unwrap();
        (edge.coarse_access, edge.link_class, edge.route, edge.bandwidth_mb_s, edge.atomics_64)
    };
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
fn it_keeps_the_contracts_of_the_traits() {
    for fixture in ["h100", "four-gpus"] {
        let conformance = Conformance::of(&*probe(fixture).opened[0].backend, HostTimes::Recorded);
        conformance.assert_passed();
        assert!(conformance.checks().iter().any(|check| check.verdict == Verdict::Passed));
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
