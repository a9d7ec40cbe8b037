//! `gpuscope capture`.

use crate::common::{failure, stdout, succeed};
use crate::tree::{HYPERTRANSPORT, Tree, command, put, topology_of};

#[test]
fn a_capture_names_no_card_or_folder_and_replays_to_the_same_topology() {
    for (tree, visible) in [
        (
            Tree::two_sockets(HYPERTRANSPORT).with_indirect_links(),
            "GPU-abc5000000000000,0,gpu-abc3",
        ),
        (Tree::partitioned(2, 3), "4,1,2"),
    ] {
        std::fs::remove_file(tree.file("nodes/2/gpu_id")).unwrap();
        let path = tree.file("machine.jsonl");
        let capture = || {
            let mut capture = command("capture");
            stdout(
                capture
                    .env("ROCR_VISIBLE_DEVICES", visible)
                    .args(["-o", "-", "--sysfs"])
                    .arg(tree.path()),
            )
        };
        let fixture = capture();
        assert_eq!(fixture, capture(), "two captures of one machine have no difference");
        let serial = (0xabc0_0000_0000_0000u64 + (2 << 48)).to_string();
        for secret in ["abc", &serial, "7770000000", "unique_id 900", tree.path().to_str().unwrap()]
        {
            assert!(!fixture.contains(secret), "{secret}");
        }
        put(&path, fixture);
        let live = topology_of(tree.topo().env("ROCR_VISIBLE_DEVICES", visible));
        assert_eq!(live.ids_of(gpuscope::topology::DeviceKind::Gpu).count(), 3);
        std::fs::remove_dir_all(tree.file("nodes")).unwrap();
        assert_eq!(topology_of(command("topo").arg("--replay").arg(&path)), live);
    }
}

#[test]
fn a_capture_says_what_it_holds() {
    let tree = Tree::partitioned(1, 2);
    put(&tree.file("pci/0000:02:00.0/gpu_busy_percent"), "40\n");
    let mut capture = command("capture");
    capture.env("GPUSCOPE_PCI_DEVICES", tree.file("pci")).arg("--sysfs").arg(tree.path());
    let report = String::from_utf8(succeed(capture.args(["-o", "-"])).stderr).unwrap();
    let expected = [
        "topology: 3 devices, 9 edges",
        "clocks: not captured: a sysfs dump has no clock",
        "metrics: one sample of 1 series",
    ];
    assert_eq!(report, expected.map(|line| format!("gpuscope: kfd {line}\n")).concat());
}

#[test]
fn with_nothing_to_capture_it_fails_and_keeps_the_old_file() {
    let tree = Tree::new();
    let path = tree.file("machine.jsonl");
    put(&path, "precious");
    assert!(
        failure(command("capture").arg("--sysfs").arg(tree.path()).arg("-o").arg(&path), 1)
            .contains("no `nodes`")
    );
    assert!(
        failure(command("capture").args(["--backend", "unavailable", "-o"]).arg(&path), 1)
            .contains("cannot list")
    );
    assert_eq!(std::fs::read_to_string(path).unwrap(), "precious");
}
