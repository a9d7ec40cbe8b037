//! Against NVIDIA's driver and its calculator.

use std::process::Command;

use gpuscope::occupancy::{Limit, Occupancy};

use crate::common::{gpuscope, json, repository, stdout, succeed};
use crate::kernel;

fn numbers<const N: usize>(line: &str) -> [i64; N] {
    Vec::from_iter(line.split(',').map(|cell| cell.parse().unwrap())).try_into().unwrap()
}

fn launch(target: &str, [registers, shared, carveout, threads]: [i64; 4]) -> Occupancy {
    let mut kernel = kernel(registers as u32, shared as u64);
    kernel.placement.carveout_percent = carveout.try_into().ok();
    Occupancy::of_launch(target, &kernel, threads as u32).unwrap()
}

#[test]
fn blocks_are_those_of_the_driver_of_an_h200() {
    let answers = std::fs::read_to_string(repository("fixtures/nvidia/occupancy.csv")).unwrap();
    assert_eq!(answers.lines().skip(1).count(), 320);
    for line in answers.lines().skip(1) {
        let [registers, shared, carveout, threads, blocks] = numbers(line);
        let ours = launch("sm_90", [registers, shared, carveout, threads]);
        assert_eq!(i64::from(ours.groups), blocks, "{line}");
    }
}

#[test]
fn a_recording_of_those_launches_has_the_drivers_figures() {
    let folder = tempfile::tempdir().unwrap();
    let (capture, profile) =
        (repository("fixtures/nvidia/occupancy.jsonl"), folder.path().join("a.gscope"));
    succeed(gpuscope().arg("replay").arg(capture).arg("-o").arg(&profile));
    let report = json(gpuscope().args(["report", "--verbose", "--format", "json"]).arg(profile));
    let mut launches = 0;
    for row in report["commands"].as_array().unwrap() {
        // Each grid has as many blocks as the driver said fit.
        let occupancy = &row["occupancy"];
        let shape =
            format!("grid {}x1x1 block {}x1x1", occupancy["groups"], occupancy["group_size"]);
        assert_eq!(row["shape"], shape);
        assert_eq!(occupancy["min_share"], occupancy["max_share"], "{row}");
        launches += row["calls"].as_u64().unwrap();
    }
    assert_eq!(launches, 290);
}

#[test]
#[ignore = "needs NVIDIA's headers; run .ci/suites/occupancy.sh"]
fn blocks_and_limits_are_those_of_nvidias_calculator() {
    let folder = tempfile::tempdir().unwrap();
    let calculator = folder.path().join("calculator");
    let source = repository("tests/programs/occupancy_calculator.cpp");
    succeed(Command::new("g++").args(["-std=c++17", "-o"]).arg(&calculator).arg(source));
    let answers = stdout(&mut Command::new(calculator));
    assert_eq!(answers.lines().count(), 73_008);
    let bits = [
        (Limit::Registers, 2),
        (Limit::SharedMemory, 4),
        (Limit::SmallGroups, 8),
        (Limit::GroupSize, 1),
    ];
    for line in answers.lines() {
        let [capability, registers, shared, carveout, threads, blocks, factors] = numbers(line);
        let ours = launch(&format!("sm_{capability}"), [registers, shared, carveout, threads]);
        assert_eq!(i64::from(ours.groups), blocks, "{line}");
        if ours.share() < 1.0 {
            let theirs = bits.iter().filter(|(_, bit)| factors & bit != 0).map(|(limit, _)| *limit);
            assert_eq!(ours.limited_by, Vec::from_iter(theirs), "{line}");
        }
    }
}

#[test]
fn what_is_unknown_has_no_occupancy() {
    assert!(Occupancy::of_launch("sm_90a", &kernel(32, 0), 128).is_some());
    for (target, threads) in [("sm_990", 128), ("", 128), ("sm_90", 0), ("sm_90", 1025)] {
        assert_eq!(Occupancy::of_launch(target, &kernel(32, 0), threads), None);
    }
    assert_eq!(Occupancy::of_launch("sm_90", &Default::default(), 128), None);
    assert_eq!(Occupancy::of_launch("sm_90", &kernel(u32::MAX, u64::MAX), 1).unwrap().groups, 0);
}
