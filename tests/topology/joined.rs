//! The HSA backend on synthetic fixtures, alone and beside KFD.

use gpuscope::backends::replay::Tape;
use gpuscope::backends::{OpenOptions, hsa, kfd};
use gpuscope::topology::{Access, LinkClass, Topology};
use gpuscope::{ErrorKind, Result};

use crate::common::repository;
use crate::sysfs::gpu_nodes;

pub fn fixture(name: &str) -> String {
    std::fs::read_to_string(repository(&format!("fixtures/topology/{name}.jsonl"))).unwrap()
}

fn options(fixture: &str) -> OpenOptions {
    OpenOptions {
        tape: Tape::replay("fixture", fixture.as_bytes()).unwrap(),
        ..OpenOptions::default()
    }
}

fn through_hsa(fixture: &str) -> Result<Topology> {
    Topology::discover(&mut *hsa::open(&options(fixture))?.topology()?)
}

/// Replaces text within the reply to `query`.
fn edit(fixture: &str, query: &str, old: &str, new: &str) -> String {
    let line =
        fixture.lines().find(|line| line.contains(&format!(r#""query":"{query}""#))).unwrap();
    assert!(line.contains(old), "{line}");
    fixture.replace(line, &line.replace(old, new))
}

const PEERS: &str = "agent 2 to the pools of agent 3";

#[test]
fn both_sources_give_the_same_edges() {
    let fixture = fixture("two-sockets");
    let joined = through_hsa(&fixture).unwrap();
    let alone =
        Topology::discover(&mut *kfd::open(&options(&fixture)).unwrap().topology().unwrap())
            .unwrap();
    assert!(joined.edges().eq(alone.edges()) && joined.edges().count() == 36);
    assert_eq!(
        (joined.disagreements(), &joined.devices()[2].sources),
        (&[][..], &vec!["hsa".into(), "kfd".into()])
    );
}

#[test]
fn a_gpu_with_no_kfd_tree_is_listed_with_hsa_as_its_source() {
    let topology = through_hsa(&fixture("wsl")).unwrap();
    let gpu = &topology.devices()[1];
    assert_eq!(
        (&*gpu.name, &gpu.sources, topology.nearest_cpu(1)),
        ("gfx1100", &vec!["hsa".into()], Some(0))
    );
}

#[test]
fn where_the_sources_disagree_both_views_are_kept_and_the_cautious_one_is_selected() {
    let fixture = fixture("two-sockets");
    let topology =
        through_hsa(&edit(&fixture, PEERS, r#""link_type":4"#, r#""link_type":2"#)).unwrap();
    let [pair] = topology.disagreements() else { panic!("{:?}", topology.disagreements()) };
    let views: Vec<_> =
        pair.views.iter().map(|view| (&*view.source, view.edge.link_class)).collect();
    assert_eq!(views, [("hsa", LinkClass::PcieSameRoot), ("kfd", LinkClass::NvlinkIf)]);
    assert_eq!(topology.edge(pair.from, pair.to).unwrap().link_class, LinkClass::PcieSameRoot);

    let topology =
        through_hsa(&edit(&fixture, "nodes/2/io_links/1/properties", "flags 1", "flags 17"))
            .unwrap();
    let edge = topology.edge(2, 3).unwrap();
    assert_eq!((edge.link_class, edge.coarse_access), (LinkClass::HostStaged, Access::Never));
    assert!(edge.guaranteed.is_empty() && edge.required.is_empty());
}

#[test]
fn the_true_fine_pool_decides_and_the_extended_one_is_recorded() {
    let edge = *through_hsa(&fixture("two-sockets")).unwrap().edge(2, 4).unwrap();
    assert_eq!((edge.fine_access, edge.extended_access), (Access::Never, Some(Access::Grant)));
}

#[test]
fn a_runtime_with_no_driver_uid_joins_by_address() {
    let fixture = fixture("two-sockets");
    let old = (102..106).fold(fixture.clone(), |text, uid| {
        text.replace(&format!(r#""driver_uid":{uid}"#), r#""driver_uid":null"#)
    });
    assert_ne!(old, fixture);
    assert_eq!(through_hsa(&old), through_hsa(&fixture));
}

#[test]
fn a_gpu_that_the_runtime_drops_is_hidden() {
    let topology = through_hsa(&edit(&fixture("two-sockets"), "agents", "6", "5")).unwrap();
    assert_eq!(gpu_nodes(&topology), [2, 3, 4]);
    assert_eq!(topology.hidden()[0].hidden.as_deref(), Some("hsa does not list it"));
}

#[test]
fn invalid_answers_of_the_runtime_fail_loudly() {
    let fixture = fixture("two-sockets");
    for (query, old, new, kind) in [
        (PEERS, r#""access":[2,"#, r#""access":[99,"#, ErrorKind::OutOfRange),
        (PEERS, r#""links":"#, r#""lost":"#, ErrorKind::InvalidArgument),
        (PEERS, r#""hops":1"#, r#""hops":17"#, ErrorKind::OutOfRange),
        (PEERS, r#""access":[2,"#, r#""access":["#, ErrorKind::InvalidArgument),
        ("agent 3", r#""pools":"#, r#""lost":"#, ErrorKind::Unavailable),
        ("agents", "6", "4000000000", ErrorKind::OutOfRange),
    ] {
        assert_eq!(
            through_hsa(&edit(&fixture, query, old, new)).unwrap_err().kind(),
            kind,
            "{new}"
        );
    }
}

#[test]
fn a_node_whose_read_is_denied_is_hidden() {
    let denied = r#""error":{"kind":"io","message":"nodes/3/gpu_id: Operation not permitted"}"#;
    let fixture = edit(&fixture("two-sockets"), "nodes/3/gpu_id", r#""reply":"103\n""#, denied);
    let topology =
        Topology::discover(&mut *kfd::open(&options(&fixture)).unwrap().topology().unwrap())
            .unwrap();
    assert_eq!((gpu_nodes(&topology), topology.hidden()[0].node), (vec![2, 4, 5], Some(3)));
}

#[test]
fn a_tree_that_changes_while_it_is_read_is_read_again() {
    let with_generations = |generations: &[u32]| {
        let lines = generations
            .iter()
            .map(|id| format!(r#"{{"channel":"kfd","query":"generation_id","reply":"{id}"}}"#));
        let fixture =
            [fixture("two-sockets")].into_iter().chain(lines).collect::<Vec<_>>().join("\n");
        kfd::open(&options(&fixture)).unwrap().topology().map(drop)
    };
    assert_eq!(with_generations(&[8, 9]), Ok(()));
    assert_eq!(with_generations(&[8, 9, 10]).unwrap_err().to_string(), "the tree keeps changing");
}

#[test]
fn the_gpus_of_two_drivers_share_the_cpus_and_copy_through_them() {
    use gpuscope::internals::Combined;
    use gpuscope::topology::{CopyMethod, Topology, TopologyBuilder};

    let driver = |cpus: u32| {
        let mut machine = TopologyBuilder::new();
        for node in 0..cpus {
            let cpu = machine.cpu();
            machine.device_mut(cpu).unwrap().node = Some(node);
        }
        let gpu = machine.gpu(0);
        machine.device_mut(gpu).unwrap().card = Some(0);
        Box::new(machine)
    };
    let topology = Topology::discover(&mut Combined::new(driver(1), driver(2))).unwrap();
    assert_eq!(topology.group_label(&[0, 1, 2, 3]), "cpu0,gpu0,cpu1,gpu1");
    assert_eq!((topology.cards().len(), topology.nearest_cpu(3)), (4, Some(0)));
    assert_eq!(topology.copy_plan(1, 3).unwrap().method, CopyMethod::Staged { through: 0 });
    assert_eq!((topology.edge(1, 2), topology.edge(0, 2).unwrap().weight), (None, Some(32)));
}
