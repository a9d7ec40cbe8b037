//! Recorded machines: the KFD backend, the real HSA runtime, and the replay of each.

use std::process::Command;

use gpuscope::backends::replay::Tape;
use gpuscope::backends::{OpenOptions, hsa};
use gpuscope::internals::{HsaLinkInfo, hsa_constants};
use gpuscope::topology::{Access, DeviceKind, LinkClass, LinkKind, PairFacts, Topology};
use serde_json::{Value, json};

use crate::common::{self, installed, shared, stdout, succeed};
use crate::fakekfd::{assert_in_c, layout, on_machine, prepared};
use crate::tree::{command, topology_of};

fn recorded_answers(name: &str) -> Value {
    serde_json::from_slice(
        &std::fs::read(shared(&format!("data/amd/hsa-answers/{name}.json"))).unwrap(),
    )
    .unwrap()
}

fn dump(machine: &str) -> Command {
    let mut topo = command("topo");
    topo.arg("--sysfs").arg(prepared(machine));
    topo
}

/// The row that the runtime would print for one view of one pool, after `from`, `to` and the flags.
fn row_of(view: &PairFacts, pool_flags: u64) -> Vec<Value> {
    let access = match pool_flags {
        4 => view.coarse,
        2 | 3 => view.fine,
        _ => view.extended,
    };
    let code =
        (0..3).find(|&code| Access::from_code(code).ok() == access).expect("the pool exists");
    let Some(hop) = view.hops.first().filter(|_| code != 0) else {
        return vec![json!(code), json!(0)];
    };
    let kinds = [
        LinkKind::HyperTransport,
        LinkKind::Qpi,
        LinkKind::Pcie,
        LinkKind::InfiniBand,
        LinkKind::Xgmi,
    ];
    let kind = kinds.iter().position(|&kind| kind == hop.kind).unwrap() as u32;
    let figures =
        [hop.min_bandwidth_mb_s, hop.max_bandwidth_mb_s, hop.min_latency_ns, hop.max_latency_ns];
    let properties = [hop.atomics_32, hop.atomics_64, hop.coherent].map(u32::from);
    let head = [code, view.hops.len() as u32, kind, hop.distance];
    head.into_iter()
        .chain(properties)
        .chain(figures.map(|figure| figure.unwrap_or(0)))
        .map(Value::from)
        .collect()
}

/// Checks every row against each source's facts, and against the selected edge.
fn check_rows(answers: &Value, tape: Tape, topology: &Topology) {
    let agents = answers["agents"].as_array().unwrap();
    assert_eq!(agents.len(), topology.devices().len());
    for (agent, device) in agents.iter().zip(topology.devices()) {
        assert_eq!(
            (&agent["type"], &agent["compute_units"]),
            (&json!(device.kind), &json!(device.compute_units))
        );
        assert!(agent["driver_uid"].is_null() || agent["driver_uid"] == json!(device.driver_uid));
        assert!(device.kind == DeviceKind::Cpu || agent["name"] == device.name);
    }
    let mut facts =
        hsa::open(&OpenOptions { tape, ..OpenOptions::default() }).unwrap().topology().unwrap();
    facts.devices().unwrap();
    let rows = answers["answers"].as_array().unwrap();
    assert!(rows.len() >= 2 * agents.len().pow(2));
    for row in rows.iter().map(|row| row.as_array().unwrap()) {
        let [from, to, flags] = [0, 1, 2].map(|column| row[column].as_u64().unwrap());
        let views = facts.pair(from as usize, to as usize).unwrap();
        assert_eq!(views.iter().map(|view| &*view.source).collect::<Vec<_>>(), ["hsa", "kfd"]);
        for view in &views {
            assert_eq!(row_of(view, flags), row[3..], "{} on {row:?}", view.source);
            let has_fine =
                agents[to as usize]["pool_flags"].as_array().unwrap().contains(&json!(2));
            assert_eq!(view.fine.is_some(), has_fine);
        }
        let edge = topology.edge(from as usize, to as usize).unwrap();
        let access = Access::from_code(row[3].as_u64().unwrap() as u32).unwrap();
        match flags {
            4 => assert_eq!(edge.coarse_access, access),
            2 | 3 => assert_eq!(edge.fine_access, access),
            _ => assert_eq!(edge.extended_access, Some(access)),
        }
        if let [weight, atomics_32, atomics_64, coherent] = row.get(6..10).unwrap_or_default() {
            let selected = [edge.atomics_32, edge.atomics_64, edge.coherent];
            assert_eq!(
                (weight, [atomics_32 == 1, atomics_64 == 1, coherent == 1]),
                (&json!(edge.weight), selected)
            );
        }
    }
}

fn check_machine(machine: &str, setting: &[(&str, &str)], answers: &Value) {
    let live = |subcommand: &str, arguments: &[&str]| {
        let mut command = command(subcommand);
        on_machine(&mut command, &prepared(machine)).envs(setting.iter().copied()).args(arguments);
        command
    };
    let folder = tempfile::tempdir().unwrap();
    let fixture = folder.path().join("machine.jsonl");
    succeed(live("capture", &["-o"]).arg(&fixture));
    let [from_kfd, from_hsa] = ["kfd", "hsa"].map(|backend| {
        let topology = topology_of(&mut live("topo", &["--backend", backend]));
        let replayed =
            topology_of(command("topo").args(["--backend", backend, "--replay"]).arg(&fixture));
        assert!(replayed == topology, "the replay of {backend} on {machine}");
        topology
    });
    assert_eq!(from_hsa.disagreements(), []);
    assert!(from_kfd.edges().eq(from_hsa.edges()), "{machine}");
    assert_eq!(from_kfd.hidden(), from_hsa.hidden());
    if !setting.iter().any(|(name, _)| *name == "FAKEKFD_HIDE") {
        assert!(topology_of(dump(machine).envs(setting.iter().copied())) == from_kfd, "{machine}");
    }
    check_rows(answers, Tape::open(&fixture).unwrap(), &from_kfd);

    let fixture = std::fs::read_to_string(fixture).unwrap();
    let uuids = answers["agents"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|agent| agent["uuid"].as_str()?.get(4..));
    for digits in uuids.filter(|digits| digits.len() == 16) {
        let serial = u64::from_str_radix(digits, 16).unwrap();
        assert!(!fixture.contains(digits) && !fixture.contains(&serial.to_string()));
    }
}

#[test]
#[ignore = "needs the HSA runtime and ../shared"]
fn every_backend_and_its_replay_match_every_recorded_answer() {
    let files = shared("data/amd/hsa-answers").read_dir().unwrap();
    let names: Vec<_> = files
        .map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned())
        .collect();
    assert!(names.len() >= 12);
    for name in names {
        let (machine, setting) = match &*name {
            "mi210-2hives-8.rocr-5.2.3" => ("mi210-2hives-8", None),
            "mi210-hidden-nodes" => ("mi210-2hives-8", Some(("FAKEKFD_HIDE", "128,129,133"))),
            "mi210-visible-5-1" => ("mi210-2hives-8", Some(("ROCR_VISIBLE_DEVICES", "5,1"))),
            "mi210-no-hive-force-fine" => {
                ("mi210-no-hive", Some(("HSA_FORCE_FINE_GRAIN_PCIE", "1")))
            }
            name => (name, None),
        };
        check_machine(machine, setting.as_slice(), &recorded_answers(&name));
    }
}

#[test]
#[ignore = "needs the HSA runtime and ../shared"]
fn they_match_the_runtime_where_no_answer_is_recorded() {
    for (machine, setting) in [
        ("mi300x-cpx-63", &[][..]),
        ("mi210-2hives-8", &[("FAKEKFD_HIDE", "128,129,130,131,133,134,135")]),
        ("mi210-2hives-8", &[("ROCR_VISIBLE_DEVICES", "gpu-a378, 0,0,2"), ("FAKEKFD_HIDE", "128")]),
        ("mi308x-cpx-32", &[("ROCR_VISIBLE_DEVICES", "31,6,GPU-084c")]),
        ("mi308x-cpx-32", &[("ROCR_VISIBLE_DEVICES", "0x1F,010,+3,09,1")]),
        ("mi210-differing-links", &[]),
    ] {
        let mut peer = Command::new(prepared("hsa_answers"));
        let answers =
            common::json(on_machine(&mut peer, &prepared(machine)).envs(setting.iter().copied()));
        check_machine(machine, setting, &answers);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_32_pairs_across_the_sockets_of_the_mi210_machine_are_cross_root() {
    for machine in ["mi210-2hives-8", "mi210-as-captured", "mi210-old-kernel"] {
        let topology = topology_of(&mut dump(machine));
        let peers = topology.edges().filter(|&(from, to, _)| from >= 2 && to >= 2);
        assert_eq!(
            peers.filter(|(.., edge)| edge.link_class == LinkClass::PcieCrossRoot).count(),
            32
        );
    }
}

#[test]
#[ignore = "needs ../shared and xmllint"]
fn every_dump_has_its_cards_a_narrow_table_and_a_valid_picture() {
    for (machine, gpus, cards, integrated, note) in [
        ("mi300x-cpx-63", 63, 10, Some(false), None),
        ("mi308x-cpx-32", 32, 10, Some(false), None),
        ("mi210-as-captured", 8, 10, Some(false), Some("gpu_id")),
        ("strixpoint-apu", 1, 2, Some(true), None),
        ("vangogh-apu", 1, 1, Some(true), Some("nodes/0")),
        ("vega10-edited", 2, 3, None, Some("share gpu_id")),
    ] {
        let topology = topology_of(&mut dump(machine));
        assert_eq!(
            (topology.ids_of(DeviceKind::Gpu).count(), topology.cards().len()),
            (gpus, cards)
        );
        assert_eq!(topology.devices().last().unwrap().integrated, integrated);
        assert_eq!(
            topology.notes().first().map(|text| text.contains(note.unwrap())),
            note.map(|_| true)
        );
        let table = stdout(&mut dump(machine));
        assert!(
            table.lines().count() < 60
                && table.lines().all(|line| line.len() <= 80 || line.starts_with("Note"))
        );
        let picture = tempfile::NamedTempFile::new().unwrap();
        succeed(dump(machine).args(["--format", "svg", "-o"]).arg(picture.path()));
        succeed(Command::new("xmllint").arg("--noout").arg(picture.path()));
    }
}

#[test]
#[ignore = "needs the HSA runtime and ../shared"]
fn the_runtime_starts_only_when_it_is_asked_and_its_failure_is_a_refusal() {
    let run = |machine: &str, arguments: &[&str]| {
        let mut command = command(arguments[0]);
        on_machine(&mut command, &prepared(machine))
            .env("FAKEKFD_TRACE", "1")
            .args(&arguments[1..]);
        let output = command.output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    assert_eq!(run("phoenix-apu", &["topo"]), (true, String::new()));
    assert_eq!(run("phoenix-apu", &["backends", "--backend", "hsa"]), (true, String::new()));
    assert!(run("phoenix-apu", &["topo", "--backend", "hsa"]).1.contains("ioctl"));
    let (succeeded, message) = run("vangogh-apu", &["topo", "--backend", "hsa"]);
    assert!(
        !succeeded && message.contains("the HSA runtime") && message.contains("remedy"),
        "{message}"
    );
}

#[test]
#[ignore = "needs the HSA headers and a C compiler"]
fn the_constants_and_the_link_layout_are_the_headers() {
    let mut facts = layout!(
        HsaLinkInfo,
        "hsa_amd_memory_pool_link_info_t",
        min_latency,
        max_latency,
        min_bandwidth,
        max_bandwidth,
        atomic_support_32bit,
        atomic_support_64bit,
        coherent_support,
        link_type,
        numa_distance
    );
    facts.extend(hsa_constants::ALL.iter().map(|&(name, value)| (name.into(), value as usize)));
    let include = format!("-I{}", installed("GPUSCOPE_ROCR").join("include").display());
    assert_in_c("#include <hsa/hsa_ext_amd.h>", &[&include], &facts);
}

#[test]
#[ignore = "needs PoCL"]
fn opencl_lists_devices_and_sub_devices_and_no_link() {
    let live = |subcommand| {
        let mut command = command(subcommand);
        command.args(["--backend", "opencl"]).env("POCL_MAX_PTHREAD_COUNT", "4");
        command.env("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd");
        command
    };
    let topology = topology_of(&mut live("topo"));
    let partitions: Vec<_> = topology.devices().iter().map(|device| device.partition).collect();
    assert_eq!(partitions, [None, Some(0), Some(1), Some(2), Some(3)]);
    assert!(topology.edges().next().is_none() && topology.notes()[0].contains("links are unknown"));

    let fixture = tempfile::NamedTempFile::new().unwrap();
    succeed(live("capture").arg("-o").arg(fixture.path()));
    let replayed = topology_of(command("topo").arg("--replay").arg(fixture.path()));
    assert_eq!((replayed.cards(), replayed.notes()), (topology.cards(), topology.notes()));
}
