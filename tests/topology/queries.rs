//! What a runtime asks of a topology, and its stored form.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use gpuscope::topology::*;
use gpuscope::{Error, ErrorKind};
use proptest::prelude::*;
use serde_json::json;

use crate::common::seeded;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises hold.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises hold.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// CPUs 0 and 1. GPUs 2 and 3 hang off the first, and 4 and 5 off the second, joined by NVLink.
fn two_sockets() -> TopologyBuilder {
    let mut machine = TopologyBuilder::new();
    for cpu in [machine.cpu(), machine.cpu()] {
        machine.gpu(cpu);
        machine.gpu(cpu);
    }
    machine.link(4, 5, Hop::new(LinkKind::NvLink, 15));
    for (gpu, far_cpu) in [(2, 1), (3, 1), (4, 0), (5, 0)] {
        machine.link(gpu, far_cpu, Hop::new(LinkKind::Pcie, 52));
    }
    machine
}

fn discover(machine: &mut TopologyBuilder) -> Topology {
    Topology::discover(machine).unwrap()
}

#[test]
fn a_lookup_allocates_nothing_and_a_wild_id_has_no_edge() {
    let before_discovery = ALLOCATIONS.get();
    let topology = discover(&mut two_sockets());
    let before = ALLOCATIONS.get();
    let found = (0..8 * 8).filter(|pair| topology.edge(pair / 8, pair % 8).is_some()).count();
    let homes = [0, 1, 2, 5, 6].map(|id| topology.nearest_cpu(id));
    assert!(before > before_discovery && ALLOCATIONS.get() == before);
    assert_eq!((found, homes), (36, [Some(0), Some(1), Some(0), Some(1), None]));
    assert_eq!(topology.edge(usize::MAX, usize::MAX), None);
}

#[test]
fn a_copy_is_direct_or_granted_or_staged() {
    let mut machine = two_sockets();
    let pcie = Hop::new(LinkKind::Pcie, 40);
    machine.set(3, 2, [PairFacts::new("test", Access::Default, [pcie])]);
    let topology = discover(&mut machine);
    let plan = |from, to| topology.copy_plan(from, to).unwrap();

    assert_eq!(plan(4, 5).method, CopyMethod::AfterGrant { by: 4 });
    assert!(plan(4, 5).reason.contains("over NVLink"));
    assert_eq!(plan(2, 3).method, CopyMethod::Direct { by: 3 }, "only the destination has access");
    assert!(plan(2, 3).reason.starts_with("gpu1 reads the memory of gpu0"));
    assert_eq!(plan(0, 2).method, CopyMethod::AfterGrant { by: 2 }, "a GPU has copy engines");
    assert_eq!(plan(2, 2).method, CopyMethod::Direct { by: 2 });
    assert_eq!(plan(2, 4).method, CopyMethod::Staged { through: 0 });
    assert_eq!(plan(4, 2).method, CopyMethod::Staged { through: 1 });
    assert_eq!(topology.copy_plan(2, 9).unwrap_err().kind(), ErrorKind::OutOfRange);
}

#[test]
fn staging_takes_a_cpu_that_both_reach_or_says_that_there_is_none() {
    let mut machine = two_sockets();
    let cut = |machine: &mut TopologyBuilder, gpu, cpu| {
        discover(machine.link_with(gpu, cpu, Access::Never, Hop::new(LinkKind::Pcie, 52)))
            .copy_plan(2, 4)
    };
    assert_eq!(cut(&mut machine, 4, 0).unwrap().method, CopyMethod::Staged { through: 1 });
    assert_eq!(cut(&mut machine, 2, 1).unwrap_err().kind(), ErrorKind::Unavailable);
}

#[test]
fn numa_nodes_of_one_socket_are_not_called_sockets() {
    let mut machine = two_sockets();
    machine.link(2, 4, Hop::new(LinkKind::Pcie, 52));
    let across = *discover(&mut machine).edge(2, 4).unwrap();
    assert_eq!((across.link_class, across.route), (LinkClass::PcieCrossRoot, Route::AcrossSockets));
    machine.link_with(0, 1, Access::Default, Hop::new(LinkKind::HyperTransport, 12));
    let within = *discover(&mut machine).edge(2, 4).unwrap();
    assert_eq!((within.link_class, within.route), (LinkClass::PcieCrossRoot, Route::WithinSocket));
}

#[test]
fn a_logical_edge_is_the_worst_of_its_physical_pairs() {
    let mut machine = two_sockets();
    machine.link(3, 4, Hop::new(LinkKind::NvLink, 15));
    let topology = discover(&mut machine);
    let linked = topology.logical_edge(&[3], &[4]).unwrap();
    assert_eq!((linked.link_class, linked.numa_distance), (LinkClass::NvlinkIf, 11));
    let partly = topology.logical_edge(&[2, 3], &[4]).unwrap();
    assert_eq!(
        (partly.link_class, partly.guaranteed),
        (LinkClass::HostStaged, Capabilities::empty())
    );
    assert_eq!(topology.logical_edge(&[], &[4]).unwrap_err().kind(), ErrorKind::Internal);
    assert_eq!(topology.logical_edge(&[2], &[4, 77]).unwrap_err().kind(), ErrorKind::OutOfRange);
}

#[test]
fn the_best_gpus_are_not_the_first_ones() {
    let topology = discover(&mut two_sockets());
    assert_eq!(topology.best_gpus(2).unwrap(), [4, 5]);
    assert_eq!(topology.best_gpus(4).unwrap(), [2, 3, 4, 5]);
    for count in [0, 5] {
        assert_eq!(topology.best_gpus(count).unwrap_err().kind(), ErrorKind::OutOfRange);
    }
}

#[test]
fn the_best_cards_are_whole_where_the_best_gpus_are_partitions_of_one() {
    let mut machine = TopologyBuilder::new();
    let cpu = machine.cpu();
    let cards: Vec<Vec<usize>> =
        (0..6).map(|_| (0..4).map(|_| machine.gpu(cpu)).collect()).collect();
    for (from, to) in (1..=24).flat_map(|from| (1..from).map(move |to| (from, to))) {
        let (from_card, to_card) = ((from - 1) / 4, (to - 1) / 4);
        machine.device_mut(from).unwrap().card = Some(from_card as u32);
        machine.device_mut(to).unwrap().card = Some(to_card as u32);
        // The first card has no fabric, and one partition of the second lacks it.
        if from_card == to_card || (to_card > 0 && to != 8) {
            let weight = if from_card == to_card { 13 } else { 15 };
            machine.link(from, to, Hop::new(LinkKind::Xgmi, weight));
        }
    }
    let topology = discover(&mut machine);
    assert_eq!(topology.best_gpus(4).unwrap(), cards[0]);
    assert_eq!(topology.best_cards(4).unwrap(), cards[2..]);
    assert_eq!(topology.best_cards(7).unwrap_err().to_string(), "cannot choose 7 of 6 cards");
    assert_eq!(discover(&mut two_sockets()).best_cards(2).unwrap(), [[4], [5]]);
}

#[test]
fn facts_are_asked_in_order_once_each_and_never_about_a_hidden_device() {
    let (mut facts, mut order) = (MockTopologyFacts::new(), mockall::Sequence::new());
    let hidden = Device { hidden: Some("denied".into()), ..Device::default() };
    let devices = vec![Device::default(), hidden, Device::default()];
    facts.expect_devices().once().in_sequence(&mut order).return_const(Ok(devices));
    for pair in [(0, 0), (0, 2), (2, 0), (2, 2)] {
        let asked = facts.expect_pair().withf(move |&from, &to| (from, to) == pair);
        asked.once().in_sequence(&mut order).return_const(Ok(vec![]));
    }
    facts.expect_notes().once().in_sequence(&mut order).return_const(vec!["odd".to_owned()]);
    let topology = Topology::discover(&mut facts).unwrap();
    assert_eq!((topology.devices().len(), topology.hidden().len()), (2, 1));
    assert_eq!((topology.edges().count(), topology.notes()), (0, &["odd".to_owned()][..]));
    assert_eq!(
        topology.copy_plan(0, 1).unwrap_err().to_string(),
        "the link from gpu0 to gpu1 is unknown"
    );
    assert_eq!(topology.best_gpus(2).unwrap_err().kind(), ErrorKind::Unavailable);
}

#[test]
fn a_failed_query_stops_discovery_and_too_many_devices_never_start_it() {
    let mut facts = MockTopologyFacts::new();
    facts.expect_devices().return_const(Ok(vec![Device::default(); 2]));
    facts.expect_pair().once().return_const(Err(Error::internal("the driver broke")));
    let error = Topology::discover(&mut facts).unwrap_err();
    assert_eq!(error.to_string(), "from gpu0 to gpu0: the driver broke");

    let mut facts = MockTopologyFacts::new();
    facts.expect_devices().return_const(Ok(vec![Device::default(); MAX_DEVICES + 1]));
    assert_eq!(Topology::discover(&mut facts).unwrap_err().kind(), ErrorKind::OutOfRange);
}

#[test]
fn a_stored_topology_reads_back_and_a_damaged_one_is_refused() {
    let mut machine = two_sockets();
    let views = [Access::Grant, Access::Never].map(|access| PairFacts::new("test", access, []));
    machine.set(2, 3, views).set(3, 2, []).device_mut(5).unwrap().hidden = Some("denied".into());
    let topology = discover(&mut machine);
    let stored = json!(topology);
    assert_eq!(serde_json::from_value::<Topology>(stored.clone()).unwrap(), topology);

    for (pointer, value, complaint) in [
        ("/edges/0/to", 5, "no device 5"),
        ("/edges/0/to", 1, "two edges"),
        ("/devices/1/id", 0, "device 1 has the id 0"),
        ("/devices/1/nearest_cpu", 9, "no device 9"),
        ("/disagreements/0/from", 9, "no device 9"),
    ] {
        let mut damaged = stored.clone();
        *damaged.pointer_mut(pointer).unwrap() = json!(value);
        let error = serde_json::from_value::<Topology>(damaged).unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}

#[test]
fn names_stay_text_in_the_picture() {
    let mut machine = two_sockets();
    machine.device_mut(2).unwrap().name = "</svg><script>&\u{1b}".into();
    let picture = svg(&discover(&mut machine));
    assert!(picture.contains("&lt;/svg&gt;&lt;script&gt;&amp;"));
    assert!(!picture.contains("<script") && !picture.contains('\u{1b}'));
    assert!(!svg(&Topology::default()).contains("NaN"));
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn the_best_gpus_are_those_that_trying_every_set_finds(
        weights in prop::collection::vec(15u32..19, 64),
        count in 1usize..=8,
    ) {
        let weight = |a: usize, b: usize| weights[a.min(b) * 8 + a.max(b)];
        let pairs = |set: &[usize]| -> Vec<_> {
            set.iter().flat_map(|&a| set.iter().filter(move |&&b| a < b).map(move |&b| (a, b))).collect()
        };
        let mut machine = TopologyBuilder::new();
        let all: Vec<_> = (0..8).map(|_| machine.device(Device::default())).collect();
        let mut kinds: Vec<_> = pairs(&all).into_iter().map(|(a, b)| weight(a, b)).collect();
        kinds.sort_unstable();
        kinds.dedup();
        for (a, b) in pairs(&all) {
            machine.link(a, b, Hop::new(LinkKind::Xgmi, weight(a, b)));
        }
        let score = |set: &[usize]| {
            let ranks = pairs(set).into_iter().map(|(a, b)| kinds.binary_search(&weight(a, b)).unwrap());
            (ranks.clone().max(), ranks.sum::<usize>())
        };
        let sets = (0..256).map(|mask| (0..8).filter(|bit| mask >> bit & 1 == 1).collect::<Vec<_>>());
        let best = sets.filter(|set| set.len() == count).map(|set| score(&set)).min();
        let chosen = discover(&mut machine).best_gpus(count).unwrap();
        prop_assert_eq!((chosen.len(), Some(score(&chosen))), (count, best));
    }
}
