//! Profiles of several ranks and hosts, read as one.

use std::path::{Path, PathBuf};

use gpuscope::profile::*;
use serde_json::json;

use crate::build::{Build, PID, T0};
use crate::common::{failure, gpuscope};
use crate::{folder, list, pick, report, rows};

const SECOND: u64 = 1_000_000_000;
const UNIX: u64 = 1_800_000_000 * SECOND;

/// Both have one pid and run a kernel at the same true moment, but beta's clock is 11 s behind.
pub fn two_hosts(folder: &Path, beta_error_ns: Option<u64>) -> [PathBuf; 2] {
    let (mut alpha, mut beta) = (Build::new(), Build::new());
    alpha.on_host("alpha", 0, UNIX, Some(200_000)).run(1, "step", 11 * SECOND, 11 * SECOND + 1000);
    beta.kernel("only on beta");
    beta.on_host("beta", 1, UNIX + 11 * SECOND, beta_error_ns).run(1, "step", 0, 3000);
    [alpha.save(folder, "alpha.gscope"), beta.save(folder, "beta.gscope")]
}

#[test]
fn hosts_with_one_pid_stay_distinct_and_are_aligned_with_a_bound() {
    let folder = folder();
    let [alpha, beta] = two_hosts(folder.path(), Some(300_000));
    let commands = rows(&[&beta, &alpha], "command", &[]);
    let (start, unix) = (T0 + 11 * SECOND, UNIX + 11 * SECOND);
    assert_eq!(
        pick(
            &commands,
            &["host", "rank", "pid", "name", "start_ns", "start_unix_ns", "duration_ns"]
        ),
        json!([
            ["beta", 1, PID, "step", start, unix, 3000],
            ["alpha", 0, PID, "step", start, unix, 1000]
        ])
    );
    // Both wall clocks' errors, and 500 ppm over the 11 s since alpha read its own.
    assert_eq!(pick(&commands, &["alignment_error_ns"]), json!([[6_000_004], [0]]));
    let report = report(&[&alpha, &beta], &["--by", "process"]);
    assert_eq!(
        pick(list(&report["commands"]), &["group"]),
        json!([["app (pid 4242, rank 0 on alpha)"], ["app (pid 4242, rank 1 on beta)"]])
    );
    assert_eq!(report["notices"][0]["text"], "beta is aligned with alpha to within 6.00 ms");
}

#[test]
fn a_host_with_no_bound_on_its_wall_clock_is_marked_unaligned() {
    let folder = folder();
    let [alpha, beta] = two_hosts(folder.path(), None);
    let mut nameless = Build::new();
    nameless.run(1, "step", 0, 5);
    let nameless = nameless.save(&folder, "c.gscope");
    let inputs = [&*alpha, &beta, &nameless];
    assert_eq!(
        pick(&rows(&inputs, "command", &[]), &["alignment_error_ns"]),
        json!([[0], [null], [null]])
    );
    let report = report(&inputs, &[]);
    assert_eq!(pick(list(&report["commands"]), &["calls", "total_ns"]), json!([[3, 4005]]));
    let notices = report["notices"].to_string();
    assert!(
        notices.contains("beta is unaligned") && notices.contains("c.gscope is unaligned"),
        "{notices}"
    );
}

#[test]
fn ranks_of_one_boot_share_its_clock_and_its_card() {
    let folder = folder();
    let paths = [0, 1].map(|rank| {
        let mut build = Build::new();
        let pci_address = Some("0000:03:00.0".into());
        build.records.definitions.retain(|it| !matches!(it, Definition::Device(_)));
        let device =
            DeviceInfo { id: DeviceId(1), name: "Card".into(), pci_address, ..Default::default() };
        build.records.definitions.insert(0, Definition::Device(device));
        // The wall clock was stepped between the two, which must not move them apart.
        build.on_host("alpha", rank, UNIX + u64::from(rank) * SECOND, None);
        build.run(1, "step", u64::from(rank) * 600, u64::from(rank) * 600 + 1000);
        build.records.notices.push(Notice::Dropped { count: 2, cause: "full".into() });
        build.save(&folder, &format!("{rank}.gscope"))
    });
    let report = report(&[&paths[0], &paths[1]], &[]);
    assert_eq!(pick(list(&report["devices"]), &["device", "busy_ns"]), json!([["Card", 1600]]));
    assert_eq!(
        pick(list(&report["notices"]), &["cause"]),
        json!([["rank 0: full"], ["rank 1: full"]])
    );
    assert_eq!(report["dropped"], 4);
}

#[test]
fn a_file_given_twice_or_no_profile_at_all_is_named() {
    let folder = folder();
    let [alpha, beta] = two_hosts(folder.path(), None);
    let error = |second: &Path| failure(gpuscope().arg("report").args([&alpha, second]), 1);
    assert!(error(&alpha).contains("alpha.gscope: this file is given twice"));
    assert!(error(folder.path()).contains("this is a folder"));
    std::fs::write(&beta, "name,calls\n").unwrap();
    assert!(error(&beta).contains("beta.gscope: this is not a gpuscope profile"));
}
