//! `gpuscope topo`.

use std::process::Command;

use crate::common::{failure, json, repository, snapshot, stdout, succeed};
use crate::joined::fixture;
use crate::tree::{Tree, command, put, topology_of};

fn replay(name: &str, arguments: &[&str]) -> Command {
    let mut command = command("topo");
    command
        .arg("--replay")
        .arg(repository(&format!("fixtures/topology/{name}.jsonl")))
        .args(arguments);
    command
}

#[test]
fn each_fixture_has_its_table() {
    for name in ["two-sockets", "partitions", "wsl", "opencl"] {
        snapshot(&format!("topology-{name}"), &stdout(&mut replay(name, &[])));
    }
}

#[test]
fn pictures_and_json_keep_their_shape() {
    snapshot("topology-partitions-svg", &stdout(&mut replay("partitions", &["--format", "svg"])));
    snapshot("topology-wsl-json", &stdout(&mut replay("wsl", &["--format", "json"])));
}

#[test]
fn one_pair_is_explained() {
    snapshot(
        "topology-explain",
        &stdout(&mut replay("two-sockets", &["--explain", "cpu0", "GPU3"])),
    );
    let answer = json(&mut replay("two-sockets", &["--explain", "2", "3", "--format", "json"]));
    assert_eq!(
        (&answer["copy"]["method"], &answer["edge"]["route"]),
        (&"after_grant".into(), &"direct_fabric".into())
    );
    let message = failure(&mut replay("two-sockets", &["--explain", "gpu0", "gpu9"]), 1);
    assert!(
        message.contains("no device \"gpu9\"") && message.contains("cpu0-1,gpu0-3"),
        "{message}"
    );
    assert!(failure(&mut replay("opencl", &["--explain", "0", "1"]), 1).contains("is unknown"));
}

#[test]
fn the_best_gpus_are_named() {
    assert!(stdout(&mut replay("two-sockets", &["--best", "2"])).starts_with("gpu0-1\n"));
    let answer = json(&mut replay("partitions", &["--best", "3", "--format", "json"]));
    assert_eq!(
        (&answer["gpus"], &answer["worst_edge"]["route"]),
        (&[1, 2, 3].into(), &"same_card".into())
    );
}

#[test]
fn the_best_cards_are_named_with_their_partitions() {
    let text = stdout(&mut replay("partitions", &["--best-cards", "2"]));
    assert!(text.starts_with("gpu0-2\ngpu3-4\n\n"), "{text}");
    let answer = json(&mut replay("partitions", &["--best-cards", "2", "--format", "json"]));
    assert_eq!(answer["cards"], serde_json::json!([[1, 2, 3], [4, 5]]));
    assert_eq!(answer["worst_edge"]["route"], "direct_fabric");
    let too_many = failure(&mut replay("partitions", &["--best-cards", "3"]), 1);
    assert!(too_many.contains("cannot choose 3 of 2 cards"), "{too_many}");
}

#[test]
fn a_disagreement_shows_both_views() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("edited.jsonl");
    put(
        &path,
        fixture("two-sockets").replacen(
            r#""coherent_support":1,"link_type":4"#,
            r#""link_type":4"#,
            1,
        ),
    );
    let topo = |arguments: &[&str]| {
        stdout(command("topo").args(["--backend", "hsa", "--replay"]).arg(&path).args(arguments))
    };
    let table = topo(&[]);
    snapshot("topology-disagreement", &table[table.find("The sources disagree").unwrap()..]);
    assert!(topo(&["--explain", "gpu0", "gpu1"]).contains("kfd says"));
}

#[test]
fn the_matrix_stays_narrow_however_many_partitions_there_are() {
    let tree = Tree::partitioned(3, 8);
    let (cards, partitions) = (stdout(&mut tree.topo()), stdout(tree.topo().arg("--partitions")));
    assert!(
        cards.lines().count() < 30 && partitions.contains("gpu23  P X X X"),
        "{cards}{partitions}"
    );

    let mut wide = Tree::new();
    let cpu = wide.cpu();
    (0..96).for_each(|_| _ = wide.gpu(cpu, &[]));
    let wide = stdout(&mut wide.topo());
    assert_eq!(
        wide.lines().filter(|line| line.starts_with("gpu95 ")).count(),
        3,
        "one row, in two blocks"
    );
    assert!([cards, partitions, wide].concat().lines().all(|line| line.len() <= 100));
}

#[test]
fn the_replay_backend_gives_the_fixtures_topology() {
    let mut by_name = command("topo");
    by_name
        .env("GPUSCOPE_BACKEND", "replay")
        .env("GPUSCOPE_FIXTURE", repository("fixtures/topology/wsl.jsonl"));
    assert_eq!(topology_of(&mut by_name), topology_of(&mut replay("wsl", &[])));
}

#[test]
fn a_file_is_written_whole_and_never_over_the_input() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("machine");
    succeed(replay("wsl", &["--format", "svg", "-o"]).arg(&path));
    let picture = std::fs::read_to_string(&path).unwrap();
    assert!(picture.starts_with("<svg"));
    failure(replay("wsl", &["--best", "9", "-o"]).arg(&path), 1);
    assert_eq!(std::fs::read_to_string(&path).unwrap(), picture);

    put(&path, fixture("wsl"));
    assert!(
        failure(command("topo").arg("--replay").arg(&path).arg("-o").arg(&path), 1)
            .contains("replace an input")
    );
}

#[test]
fn wrong_calls_exit_with_2_and_refusals_explain_themselves() {
    for arguments in [
        &["--best", "0"][..],
        &["--best", "1", "--format", "svg"],
        &["--sysfs", "."],
        &["--explain", "0"],
    ] {
        failure(&mut replay("wsl", arguments), 2);
    }
    assert!(
        failure(command("topo").args(["--backend", "opencl", "--sysfs", "."]), 2)
            .contains("--sysfs is for")
    );
    assert!(
        failure(command("topo").args(["--backend", "unavailable"]), 1)
            .contains("cannot list devices")
    );
    assert!(failure(&mut replay("wsl", &["--backend", "kfd"]), 1).contains("remedy:"));
}

#[test]
fn a_machine_with_two_vendors_lists_the_gpus_of_both() {
    let nvidia = std::fs::read_to_string(repository("fixtures/nvidia/four-gpus.jsonl")).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    put(file.path(), fixture("two-sockets") + nvidia.split_once('\n').unwrap().1);
    let topo = |arguments: &[&str]| {
        let mut topo = command("topo");
        topo.arg("--replay").arg(file.path()).args(arguments);
        topo
    };
    let [amd, nvidia] = ["kfd", "nvidia"].map(|name| topology_of(&mut topo(&["--backend", name])));
    let both = topology_of(&mut topo(&[]));
    assert_eq!(both.devices().len(), amd.devices().len() + nvidia.devices().len() - 2);
    assert_eq!((both.edge(2, 3), both.edge(6, 7)), (amd.edge(2, 3), nvidia.edge(2, 3)));
    assert!(stdout(&mut topo(&[])).starts_with("Source: kfd and nvml"));
}
