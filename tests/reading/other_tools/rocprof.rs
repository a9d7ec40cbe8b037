use std::path::{Path, PathBuf};

use gpuscope::profile::{Command, SpanKind};
use serde_json::json;

use super::{Read, fixture, gzipped, save, text_of};
use crate::common::{failure, gpuscope, json};

const TABLES: [&str; 5] =
    ["agent_info", "hip_api_trace", "kernel_trace", "marker_api_trace", "memory_copy_trace"];

fn table(name: &str) -> String {
    text_of(&format!("rocprofv3/7_{name}.csv"))
}

fn save_run(
    folder: &Path,
    name: impl Fn(&str) -> String,
    change: impl Fn(String) -> Vec<u8>,
) -> Vec<PathBuf> {
    TABLES.iter().map(|it| save(folder, &name(it), change(table(it)))).collect()
}

#[track_caller]
fn assert_is_the_run(read: &Read) {
    const BASE_NS: u64 = 9_007_199_254_740_001;
    let catalog = &read.profile.catalog;
    let describe = |it: &Command| {
        let times = [it.host.enqueue_begin_ns, it.ticks.started, it.ticks.ended];
        let times = times.map(|ns| ns.saturating_sub(BASE_NS));
        let queue = &catalog.queues[&it.queue].name;
        format!("{} on {queue} by {}: {times:?} {:?}", read.name(it), it.thread, it.work.global)
    };
    assert_eq!(
        Vec::from_iter(read.records.commands.iter().map(describe)),
        [
            "copy host to device on stream 3 by 7: [2000, 2500, 3500] [0, 0, 0]",
            "scale(float*, int) on stream 3 by 7: [4000, 5000, 7001] [1024, 2, 1]",
            "scale(float*, int) on queue 1 by 0: [0, 8000, 8501] [64, 1, 1]",
        ]
    );
    assert_eq!(read.span_names(SpanKind::Range), ["solve"]);
    assert_eq!(read.span_names(SpanKind::Wait), ["hipMemcpy", "hipDeviceSynchronize"]);
    let devices =
        catalog.devices.values().map(|it| (&*it.name, &*it.api, it.pci_address.as_deref()));
    assert_eq!(Vec::from_iter(devices), [("Example Instinct", "hip", Some("0000:95:00.0"))]);
    let kernels = catalog.kernels.values().map(|it| (it.vgprs, it.sgprs, it.local_bytes));
    assert_eq!(Vec::from_iter(kernels), [(Some(16), Some(16), Some(512))]);
    assert_eq!(Vec::from_iter(catalog.processes.values().map(|it| it.pid)), [7]);
    assert_eq!(read.notices(), [""; 0]);
}

#[test]
fn the_json_gives_the_run_without_its_arguments() {
    let read = Read::fixture("rocprofv3/results.json");
    assert_is_the_run(&read);
    assert_eq!(read.records.commands[0].work.bytes, 4096);
    assert_eq!(read.profile.info.name, "solver");
    assert!(!format!("{:?}", read.records).contains("secret"));
}

#[test]
fn the_csv_files_join_into_the_run_however_they_were_saved() {
    let changes: [fn(String) -> Vec<u8>; 7] = [
        String::into_bytes,
        gzipped,
        |text| format!("\u{feff}A title\r\n\r\n{}\r\n", text.replace('\n', "\r\n")).into(),
        |text| text.replace(',', ";").replace("; ", ", ").into(),
        |text| text.trim_end().replace("_Timestamp", " timestamp").into(),
        |text| text.replace("Agent 1", "GPU 0").replace("Agent 0", "CPU 0").into(),
        // As ROCm 6 writes them.
        |text| {
            let text = text.replace("\"Agent 1\"", "1").replace("\"Agent 0\"", "0");
            text.replace("MEMORY_COPY_", "").replace("LDS_Block", "Group_Segment").into()
        },
    ];
    let names: [fn(&str) -> String; 3] = [
        |table| format!("7_{table}.csv"),
        |table| table.chars().rev().collect(),
        |table| if table == "kernel_trace" { "mine".into() } else { format!("7_{table}.csv") },
    ];
    for change in changes {
        for name in names {
            let folder = crate::folder();
            assert_is_the_run(&Read::files(&save_run(folder.path(), name, change)).unwrap());
        }
    }
}

#[test]
fn a_range_with_no_thread_holds_the_work_of_its_process() {
    let folder = crate::folder();
    let without_thread = |text: String| text.replace("31\",7,7,", "31\",7,0,").into();
    let paths = save_run(folder.path(), |it| format!("7_{it}.csv"), without_thread);
    let report = json(gpuscope().args(["report", "--by", "range", "--format", "json"]).args(paths));
    assert_eq!(
        crate::pick(crate::list(&report["groups"]), &["name", "commands"]),
        json!([["solve", 2]])
    );
}

#[test]
fn allocations_give_the_peak_of_the_gpu_alone() {
    let folder = crate::folder();
    let kernels = fixture("rocprofv3/7_kernel_trace.csv");
    let allocations = fixture("rocprofv3/7_memory_allocation_trace.csv");
    // They are out of order. A release has no size and no agent, and one is of an unseen allocation.
    for paths in [vec![kernels.clone(), allocations], vec![fixture("rocprofv3/results.json")]] {
        let read = Read::files(&paths).unwrap();
        let sizes = read.records.memory.iter().map(|event| event.bytes);
        assert_eq!(Vec::from_iter(sizes), [1000, 20, 1000, 300]);
        let report = json(gpuscope().args(["report", "--format", "json"]).args(paths));
        assert_eq!(report["devices"][0]["peak_memory_bytes"], 1020);
    }
    let on_host = table("memory_allocation_trace").replace("Agent 1", "Agent 0");
    let read = Read::files(&[kernels, save(folder.path(), "on_host", on_host)]).unwrap();
    assert_eq!(read.records.memory.len(), 0);
    assert_eq!(
        read.notices(),
        ["records that are not read: 3 of allocations that are not on a known GPU"]
    );
}

#[test]
fn files_with_different_prefixes_are_different_runs() {
    let folder = crate::folder();
    let first = save_run(folder.path(), |it| format!("7_{it}.csv"), String::into_bytes);
    let later = |text: String| text.replace("900719925474", "900719925475").into();
    let second = save_run(folder.path(), |it| format!("8_{it}.csv"), later);
    let both = [first.clone(), second].concat();
    let read = Read::files(&both).unwrap();
    assert_eq!((read.profile.origins.len(), read.records.commands.len()), (2, 6));
    for command in read.records.commands.iter().filter(|command| command.thread != 0) {
        assert!((500..=1000).contains(&(command.ticks.started - command.host.enqueue_begin_ns)));
    }

    let mut diff = gpuscope();
    json(diff.args(["diff", "--format", "json"]).args(&both).arg("--against").args(&first));
}

#[test]
fn the_processes_that_rocpd_puts_in_one_file_stay_apart() {
    let folder = crate::folder();
    let twice = |text: String| {
        let (header, rows) = text.split_once('\n').unwrap();
        let other = rows.replace("900719925474", "900719925475").replace(",7,7,", ",8,8,");
        let mut text = format!("Guid,{header}\n");
        for (guid, rows) in [("a", rows), ("b", &other)] {
            text.extend(rows.lines().map(|row| format!("{guid},{row}\n")));
        }
        text.into_bytes()
    };
    let name = |table: &str| format!("out_{}.csv", table.replace("hip_api", "regions"));
    let read = Read::files(&save_run(folder.path(), name, twice)).unwrap();
    let catalog = &read.profile.catalog;
    let launchers = read
        .records
        .commands
        .iter()
        .map(|it| (catalog.processes[&catalog.queues[&it.queue].process].pid, it.thread));
    assert_eq!(Vec::from_iter(launchers), [(7, 7), (7, 7), (7, 0), (8, 8), (8, 8), (8, 0)]);
}

#[test]
fn files_without_commands_say_what_is_missing() {
    let errors = failure(gpuscope().arg("report").arg(fixture("rocprofv3/7_hip_api_trace.csv")), 1);
    assert!(errors.contains("has no kernels") && errors.contains("kernel_trace.csv"), "{errors}");
}

#[test]
fn a_bad_cell_is_named() {
    for (from, to, message) in [
        (
            "9007199254745001",
            "9.0072E+15",
            ":2: `9.0072E+15` in column `Start_Timestamp` has lost its last digits",
        ),
        ("\"Agent 1\",1,0", "x,1,0", ":3: `x` is no agent"),
        ("\"End_Timestamp\"", "End", ": it has no column End_Timestamp"),
    ] {
        let error = Read::content(table("kernel_trace").replace(from, to)).err().unwrap();
        assert!(error.to_string().ends_with(&format!("trace{message}")), "{error}");
    }
}

#[test]
fn records_that_are_not_read_are_counted() {
    let folder = crate::folder();
    let other =
        "Kind,Agent_Id,Start_Timestamp\nSCRATCH_MEMORY,1,5\nWARP_DRIVE,1,5\nWARP_DRIVE,1,6\n";
    let read = Read::files(&[
        fixture("rocprofv3/7_kernel_trace.csv"),
        save(folder.path(), "other", other),
    ]);
    assert_eq!(
        read.unwrap().notices(),
        [
            "dropped 2 records: `WARP_DRIVE` is an unknown kind of device activity",
            "records that are not read: 1 of `SCRATCH_MEMORY`"
        ]
    );
    let lists = r#""scratch_memory": [{"agent_id": 1}], "warp_drive": [{"agent_id": 1}]"#;
    let text = text_of("rocprofv3/results.json").replace(r#""scratch_memory": []"#, lists);
    assert_eq!(
        Read::content(text).unwrap().notices(),
        [
            "dropped 1 records: `warp_drive` is an unknown kind of device activity",
            "records that are not read: 1 of `scratch_memory`"
        ]
    );
}
