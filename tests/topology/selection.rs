//! The edge selector and aggregation.

use gpuscope::ErrorKind;
use gpuscope::internals::{aggregate, base_edge, restore_socket_crossing};
use gpuscope::topology::Access::{Default as Allowed, Grant, Never};
use gpuscope::topology::InteropMode::{Copy, Native};
use gpuscope::topology::LinkKind::*;
use gpuscope::topology::*;
use proptest::prelude::*;

use crate::common::seeded;

const P2P: Capabilities = Capabilities::P2P_COPY;
const ALL_FOUR: Capabilities = P2P
    .union(Capabilities::PEER_COHERENT)
    .union(Capabilities::DEVICE_ATOMICS)
    .union(Capabilities::SYSTEM_ATOMICS);

fn facts(hops: &[Hop]) -> PairFacts {
    PairFacts::new("test", Allowed, hops)
}

fn edge(hops: &[Hop]) -> Edge {
    select_edge(&facts(hops)).unwrap()
}

fn costs(edge: &Edge) -> (LinkClass, u8, u8) {
    (edge.link_class, edge.copy_cost, edge.latency_class)
}

fn modes(edge: &Edge) -> [InteropMode; 4] {
    let Modes { noncoherent_read, noncoherent_write, coherent_read, coherent_write } = edge.modes;
    [noncoherent_read, noncoherent_write, coherent_read, coherent_write]
}

#[test]
fn one_xgmi_hop_guarantees_everything() {
    let edge = edge(&[Hop::new(Xgmi, 16)]);
    assert_eq!((costs(&edge), edge.numa_distance), ((LinkClass::NvlinkIf, 3, 3), 3));
    assert_eq!((edge.guaranteed, edge.required), (ALL_FOUR, Capabilities::empty()));
    assert_eq!((modes(&edge), edge.links), ([Native; 4], LinkFlags::XGMI));
}

#[test]
fn a_route_is_as_good_as_its_worst_hop() {
    let weak = Hop { coherent: false, atomics_32: false, ..Hop::new(HyperTransport, 28) };
    let edge = edge(&[Hop::new(Xgmi, 12), weak]);
    assert_eq!((costs(&edge), edge.numa_distance), ((LinkClass::PcieCrossRoot, 9, 9), 9));
    assert_eq!(edge.links, LinkFlags::XGMI | LinkFlags::HYPERTRANSPORT);
    assert_eq!((edge.coherent, edge.atomics_32, edge.atomics_64), (false, false, true));
    assert_eq!((edge.guaranteed, edge.weight), (P2P | Capabilities::SYSTEM_ATOMICS, Some(40)));
}

#[test]
fn coarse_access_does_not_imply_coherent_access() {
    let hop = Hop { coherent: false, atomics_64: false, ..Hop::new(Pcie, 20) };
    for fine in [Some(Never), None] {
        let edge = select_edge(&PairFacts { fine, ..facts(&[hop]) }).unwrap();
        assert_eq!(costs(&edge), (LinkClass::PcieSameRoot, 7, 7));
        assert_eq!(edge.guaranteed, P2P | Capabilities::DEVICE_ATOMICS);
        assert_eq!((modes(&edge), edge.fine_access), ([Native, Native, Copy, Copy], Never));
    }
}

#[test]
fn pools_that_need_a_grant_are_accessible_but_not_native() {
    let edge = select_edge(&PairFacts::new("test", Grant, [Hop::new(Pcie, 20)])).unwrap();
    assert!(edge.guaranteed.contains(P2P));
    assert_eq!((edge.required, modes(&edge)), (Capabilities::PEER_ACCESS_NEEDS_GRANT, [Copy; 4]));
}

#[test]
fn a_link_does_not_imply_access() {
    for (kind, flag) in [(Xgmi, LinkFlags::XGMI), (InfiniBand, LinkFlags::INFINIBAND)] {
        let unreachable = PairFacts::new("test", Never, [Hop::new(kind, 20)]);
        let edge = select_edge(&PairFacts { extended: Some(Allowed), ..unreachable }).unwrap();
        assert_eq!(costs(&edge), (LinkClass::HostStaged, 13, 11));
        assert!(edge.guaranteed.is_empty() && edge.required.is_empty());
        assert_eq!((edge.coherent, edge.atomics_32, edge.atomics_64), (false, false, false));
        assert_eq!((edge.links, edge.numa_distance), (flag, 5));
        assert_eq!(edge.extended_access, Some(Allowed));
    }
}

#[test]
fn invalid_facts_fail_loudly() {
    assert_eq!([0, 1, 2].map(Access::from_code), [Ok(Never), Ok(Allowed), Ok(Grant)]);
    assert_eq!(Access::from_code(99).unwrap_err().kind(), ErrorKind::OutOfRange);
    assert_eq!(facts(&[]).check_hop_count(1).unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(select_edge(&PairFacts::default()).unwrap_err().kind(), ErrorKind::Unavailable);

    let discover = |hops: usize| {
        let mut machine = TopologyBuilder::new();
        let cpu = machine.cpu();
        let gpu = machine.gpu(cpu);
        Topology::discover(machine.set(gpu, cpu, [facts(&vec![Hop::new(Pcie, 20); hops])]))
    };
    assert!(discover(16).is_ok());
    let error = discover(17).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfRange);
    assert_eq!(error.to_string(), "from gpu0 to cpu0: 17 hops exceed the limit, 16");
    assert!(select_edge(&facts(&[Hop::new(Pcie, 20); 17])).is_ok(), "the selector has no limit");
}

#[test]
fn each_kind_of_link_has_its_class_and_flag() {
    for (kind, name, copy_cost, latency, description) in [
        (Xgmi, "nvlink_if", 3, 3, "xGMI"),
        (NvLink, "nvlink_if", 3, 3, "NVLink"),
        (Pcie, "pcie_same_root", 7, 7, "PCIe"),
        (HyperTransport, "pcie_cross_root", 9, 9, "HyperTransport"),
        (Qpi, "pcie_cross_root", 9, 9, "QPI"),
        (Socket, "pcie_cross_root", 9, 9, "CPU link"),
        (InfiniBand, "fabric", 15, 14, "InfiniBand"),
        (Other, "other", 11, 10, "other"),
    ] {
        let edge = edge(&[Hop::new(kind, 10)]);
        assert_eq!(
            (edge.link_class.name(), edge.copy_cost, edge.latency_class),
            (name, copy_cost, latency)
        );
        assert_eq!(serde_json::json!(edge.link_class), name);
        assert_eq!(edge.links.description(), description);
    }
    let local = edge(&[]);
    assert_eq!((costs(&local), local.guaranteed), ((LinkClass::SameDie, 0, 0), ALL_FOUR));
}

#[test]
fn numa_distances_are_scaled_and_capped() {
    let scaled =
        [0, 10, 11, 12, 20, 32, 40, u32::MAX].map(|distance| edge(&[Hop::new(Pcie, distance)]));
    assert_eq!(scaled.map(|edge| edge.numa_distance), [0, 0, 0, 1, 5, 11, 15, 15]);
    let bases = [base_edge(true, None), base_edge(false, None), base_edge(false, Some(32))];
    assert_eq!(bases.map(|edge| edge.numa_distance), [0, 3, 11]);
}

#[test]
fn one_hop_of_unknown_bandwidth_makes_the_whole_unknown() {
    let hop = |max_bandwidth_mb_s| Hop { max_bandwidth_mb_s, ..Hop::new(Xgmi, 15) };
    assert_eq!(edge(&[hop(Some(50_000)), hop(Some(32_000))]).bandwidth_mb_s, Some(32_000));
    assert_eq!(edge(&[hop(Some(50_000)), hop(None)]).bandwidth_mb_s, None);
    assert_eq!(edge(&[hop(None), hop(None)]).route, Route::IndirectFabric);
}

#[test]
fn costs_follow_the_class_within_a_pair_and_fold_by_themselves_across_pairs() {
    let hops = [Hop::new(InfiniBand, 10), Hop::new(Other, 10)];
    assert_eq!(costs(&edge(&hops)), (LinkClass::Other, 11, 10));
    let folded = aggregate(&base_edge(true, None), hops.map(|hop| edge(&[hop]))).unwrap();
    assert_eq!(costs(&folded), (LinkClass::Other, 15, 14));
}

#[test]
fn aggregation_replaces_five_capabilities_and_cannot_improve_numa() {
    let kept = Capabilities::TIMELINE_SEMAPHORE | Capabilities::HOST_COHERENT;
    let base = Edge {
        guaranteed: kept | Capabilities::PEER_COHERENT,
        required: Capabilities::PEER_ACCESS_NEEDS_GRANT,
        ..base_edge(false, Some(32))
    };
    let fast = edge(&[Hop::new(Xgmi, 15)]);
    let alone = aggregate(&base, [fast]).unwrap();
    assert_eq!(alone, Edge { guaranteed: kept | ALL_FOUR, numa_distance: 11, ..fast });

    let slow = facts(&[Hop { coherent: false, ..Hop::new(Pcie, 40) }]);
    let slow = select_edge(&PairFacts { fine: Some(Grant), ..slow }).unwrap();
    let both = aggregate(&base, [fast, slow]).unwrap();
    assert_eq!(both.guaranteed, kept | (ALL_FOUR - Capabilities::PEER_COHERENT));
    assert_eq!(both.required, Capabilities::PEER_ACCESS_NEEDS_GRANT);
    assert_eq!((costs(&both), both.numa_distance), ((LinkClass::PcieSameRoot, 7, 7), 15));
    assert_eq!(modes(&both), [Native, Native, Copy, Copy]);

    assert_eq!(aggregate(&base, []).unwrap_err().kind(), ErrorKind::Internal);
}

#[test]
fn restoring_a_crossing_changes_the_class_and_none_of_the_reported_figures() {
    let reported = Hop { coherent: false, ..Hop::new(Pcie, 72) };
    let between = Hop { atomics_64: false, ..Hop::new(Qpi, 32) };
    let mut crossing = facts(&[reported]);
    restore_socket_crossing(&mut crossing, Some(&between));
    let edge = select_edge(&crossing).unwrap();
    assert_eq!(
        (edge.link_class, edge.links),
        (LinkClass::PcieCrossRoot, LinkFlags::PCIE | LinkFlags::QPI)
    );
    assert_eq!(
        (edge.weight, edge.numa_distance, edge.coherent, edge.atomics_64),
        (Some(72), 15, false, true)
    );

    for hops in [vec![], vec![Hop::new(Xgmi, 15)], crossing.hops] {
        let mut unchanged = facts(&hops);
        restore_socket_crossing(&mut unchanged, Some(&between));
        assert_eq!(unchanged.hops, hops);
    }
}

fn any_facts() -> impl Strategy<Value = PairFacts> {
    let kind = prop::sample::select(vec![
        Pcie,
        Xgmi,
        HyperTransport,
        Qpi,
        InfiniBand,
        Other,
        NvLink,
        Socket,
    ]);
    let hop = (kind, any::<u32>(), any::<[bool; 3]>()).prop_map(
        |(kind, distance, [coherent, atomics_32, atomics_64])| Hop {
            coherent,
            atomics_32,
            atomics_64,
            ..Hop::new(kind, distance >> (distance % 32))
        },
    );
    let access = || prop::sample::select(vec![Allowed, Grant, Never]);
    (access(), access(), prop::collection::vec(hop, 0..5)).prop_map(|(coarse, fine, hops)| {
        PairFacts { fine: Some(fine), ..PairFacts::new("test", coarse, hops) }
    })
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn another_hop_never_adds_a_guarantee_and_order_does_not_matter(mut facts in any_facts()) {
        let whole = select_edge(&facts).unwrap();
        facts.hops.reverse();
        prop_assert_eq!(select_edge(&facts).unwrap(), whole);
        facts.hops.pop();
        let shorter = select_edge(&facts).unwrap();
        prop_assert!(shorter.guaranteed.contains(whole.guaranteed));
        prop_assert!(shorter.link_class <= whole.link_class);
    }

    #[test]
    fn an_aggregate_promises_no_more_than_any_of_its_pairs(
        pairs in prop::collection::vec(any_facts(), 1..5),
    ) {
        let edges: Vec<_> = pairs.iter().map(|facts| select_edge(facts).unwrap()).collect();
        let base = base_edge(true, None);
        let all = aggregate(&base, edges.iter().copied()).unwrap();
        prop_assert_eq!(aggregate(&base, edges.iter().rev().copied()).unwrap(), all);
        for edge in edges {
            prop_assert!(edge.guaranteed.contains(all.guaranteed) && all.required.contains(edge.required));
            prop_assert!(all.copy_cost >= edge.copy_cost && all.coarse_access >= edge.coarse_access);
        }
    }
}
