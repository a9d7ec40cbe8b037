//! A merge tells of a missing rank, of another run's rank, and of work that it has seen twice.

use std::path::{Path, PathBuf};

use gpuscope::backends::record::protocol::wire::kind_of;
use gpuscope::profile::*;
use serde_json::json;

use crate::build::Build;
use crate::{export, folder, list, page_data, pick, report, rows};

const UNIX: u64 = 1 << 60;

fn rank(number: u32, count: u32) -> Build {
    let mut build = Build::new();
    build.on_host("alpha", number, UNIX, None).run(1, "k", number.into(), 1000);
    build.info.ranks = Some(count);
    build
}

fn save_all(folder: &Path, builds: &[Build]) -> Vec<PathBuf> {
    let save = |(index, build): (usize, &Build)| build.save(folder, &format!("{index}.gscope"));
    builds.iter().enumerate().map(save).collect()
}

/// Why the merge is incomplete, without the files' folder. Its export must say the same.
fn faults(paths: &[impl AsRef<Path>]) -> Vec<String> {
    let paths: Vec<_> = paths.iter().map(AsRef::as_ref).collect();
    let folder = paths[0].with_file_name("").display().to_string();
    let [merged, exported] = [&paths[..], &[&export(&paths, "gscope", &[])]].map(|inputs| {
        let report = report(inputs, &[]);
        let causes = list(&report["notices"]).iter().filter(|it| it["type"] == "incomplete");
        let causes: Vec<_> =
            causes.map(|it| it["cause"].as_str().unwrap().replace(&folder, "")).collect();
        assert_eq!(report["complete"], causes.is_empty());
        causes
    });
    assert_eq!(merged, exported);
    merged
}

fn faults_of(builds: &[Build]) -> Vec<String> {
    faults(&save_all(folder().path(), builds))
}

#[test]
fn missing_ranks_are_named() {
    assert_eq!(faults_of(&[rank(0, 2), rank(1, 2)]), [""; 0]);
    assert_eq!(faults_of(&[rank(1, 2)]), [""; 0]);
    assert_eq!(faults_of(&[rank(0, 3), rank(2, 3)]), ["rank 1 of 3 is missing"]);
    assert_eq!(faults_of(&[rank(1, 9), rank(2, 9)]), ["7 ranks of 9 are missing: 0, 3 to 8"]);
    let mut uncounted = [rank(0, 0), rank(2, 0)];
    uncounted.iter_mut().for_each(|build| build.info.ranks = None);
    assert_eq!(faults_of(&uncounted), ["rank 1 is missing"]);
}

#[test]
fn a_note_about_one_rank_names_it() {
    for text in
        ["nothing was traced: no process loaded the agent", "process 7 (w) exited with code 2"]
    {
        let folder = folder();
        let mut builds = [rank(0, 2), rank(1, 2)];
        builds[1].records.commands.clear();
        builds[1].records.notices.push(Notice::Note { text: text.into() });
        let paths = save_all(folder.path(), &builds);
        let notices = &report(&[&paths[0], &paths[1]], &[])["notices"];
        assert_eq!(pick(list(notices), &["text"]), json!([[format!("rank 1: {text}")]]));
    }
}

#[test]
fn a_later_merge_can_bring_the_missing_ranks() {
    let folder = folder();
    let paths = save_all(folder.path(), &[0, 1, 2, 3].map(|number| rank(number, 4)));
    let halves = [0, 2].map(|first| export(&[&paths[first], &paths[first + 1]], "gscope", &[]));
    assert_eq!(faults(&halves[..1]), ["2 ranks of 4 are missing: 2 to 3"]);
    assert_eq!(faults(&halves), [""; 0]);
}

#[test]
fn ranks_of_two_runs_are_told_by_job_count_or_number() {
    let mixed = |why: &str| [format!("these ranks are not of one run: {why}")];
    let mut jobs = [rank(0, 2), rank(1, 2)];
    jobs[0].info.job = Some("first".into());
    jobs[1].info.job = Some("second".into());
    assert_eq!(faults_of(&jobs), mixed("rank 0 and rank 1 come from different launches"));
    assert_eq!(
        faults_of(&[rank(0, 2), rank(1, 2), rank(2, 3)]),
        mixed("rank 0 is one of 2, and rank 2 is one of 3")
    );
    let mut elsewhere = rank(0, 1);
    elsewhere.on_host("beta", 0, UNIX, None);
    assert_eq!(
        faults_of(&[rank(0, 1), elsewhere]),
        mixed("rank 0 on alpha and rank 0 on beta both hold rank 0")
    );
}

#[test]
fn a_rank_may_begin_late_only_if_its_job_names_one_launch() {
    let late = |job: Option<&str>, seconds: u64| {
        let mut builds = [rank(0, 2), rank(1, 2)];
        for build in &mut builds {
            build.info.job = job.map(|name| format!("{:08x}", kind_of(name)));
        }
        builds[1].info.host.as_mut().unwrap().host_ns += seconds * 1_000_000_000;
        faults_of(&builds)
    };
    // Profiles store these tokens, so the hash stays FNV-1a: two of its published values.
    assert_eq!(["a", "foobar"].map(kind_of), [0xe40c_292c, 0xbf9c_f968]);
    let mpirun = Some("prterun-alpha-4242@1");
    assert_eq!(late(mpirun, 2), [""; 0]);
    assert_eq!(late(mpirun, 86_400).len(), 1);
    for job in [None, Some("29500"), Some("none\n29500")] {
        let why = "these ranks are not of one run: rank 1 began 2.00 s after rank 0 had ended";
        assert_eq!(late(job, 2), [why]);
    }
}

#[test]
fn ranks_inside_one_file_are_named_and_counted() {
    let folder = folder();
    let node = |host: &str, job: &str, numbers: [u32; 2]| {
        let mut build = Build::new();
        build.on_host(host, 0, UNIX, None).info.rank = None;
        for (id, number) in (1..).zip(numbers) {
            let process = ProcessId(id);
            build.define(Definition::Process(Process {
                id: process,
                pid: id,
                name: "app".into(),
                rank: Some(number),
                ranks: Some(4),
                job: Some(job.into()),
            }));
            build.define(Definition::Queue(QueueInfo {
                id: QueueId(id),
                process,
                clock: ClockId(1),
                ..Default::default()
            }));
            build.run(id, "k", 0, 1000);
        }
        build.save(&folder, &format!("{host}.gscope"))
    };
    let alpha = node("alpha", "first", [0, 1]);
    let groups = pick(list(&report(&[&alpha], &["--by", "process"])["commands"]), &["group"]);
    assert_eq!(groups, json!([["app (pid 1, rank 0)"], ["app (pid 2, rank 1)"]]));
    assert_eq!(pick(&rows(&[&alpha], "command", &[]), &["rank"]), json!([[0], [1]]));
    assert_eq!(faults(&[&alpha]), [""; 0]);
    assert_eq!(faults(&[&alpha, &node("beta", "first", [2, 3])]), [""; 0]);
    assert_eq!(faults(&[&alpha, &node("gamma", "first", [3, 3])]), ["rank 2 of 4 is missing"]);
    assert_eq!(
        faults(&[&alpha, &node("delta", "second", [2, 3])]),
        ["these ranks are not of one run: alpha and delta come from different launches"]
    );
}

#[test]
fn work_that_two_files_hold_is_told() {
    let folder = folder();
    let session = |host: &str, began: u64, start: u64| {
        let mut build = Build::new();
        build.on_host(host, 0, UNIX + began, None).info.rank = None;
        build.info.host.as_mut().unwrap().host_ns += began;
        build.run(1, "k", start, start + 1000);
        build.run(1, "k", start + 5000, start + 6000);
        build
    };
    let original = session("alpha", 0, 0).save(&folder, "a.gscope");
    let is_told = |other: &Path| {
        let notices = report(&[&original, other], &[])["notices"].to_string();
        notices.contains("hold the same work, which is counted twice")
    };
    let other_host = session("beta", 0, 0).save(&folder, "beta.gscope");
    assert!(!is_told(&other_host));
    assert!(!is_told(&session("alpha", 0, 10_000).save(&folder, "later.gscope")));
    assert!(is_told(&session("alpha", 0, 0).save(&folder, "copy.gscope")));
    assert!(is_told(&session("alpha", 7, 20).save(&folder, "nested.gscope")));
    assert!(is_told(&export(&[&original], "gscope", &["--from", "3us"])));
    assert!(is_told(&export(&[&original], "ireeprof", &[])));
    for window in ["--from", "--to"] {
        assert!(is_told(&export(&[&original], "ireeprof", &[window, "3us"])));
    }
    let later = session("alpha", 0, 10_000).save(&folder, "later.gscope");
    assert!(!is_told(&export(&[&later], "ireeprof", &[])));
    let whole = export(&[&original], "ireeprof", &[]);
    let part = export(&[&original], "gscope", &["--from", "3us"]);
    assert_eq!(report(&[&whole, &part], &[])["complete"], false);
    let merged = export(&[&other_host, &original], "gscope", &[]);
    assert_eq!(
        faults(&[&original, &merged]),
        ["a.gscope and beta.out.gscope hold the same work, which is counted twice"]
    );
}

#[test]
fn the_page_claims_a_bound_only_if_every_file_is_aligned() {
    let folder = folder();
    let bound = |error_ns: Option<u64>| {
        let [alpha, beta] = crate::merging::two_hosts(folder.path(), error_ns);
        page_data(&[&alpha, &beta])["summary"]["bound_ns"].clone()
    };
    assert_eq!(bound(None), json!(null));
    assert_eq!(bound(Some(300_000)), 6_000_004);
}
