//! Real traces give the answers that others have published for them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::common::shared;
use crate::{list, report};

fn path(name: &str) -> PathBuf {
    shared(&format!("data/traces/{name}"))
}

fn report_of(trace: &str, options: &[&str]) -> Value {
    report(&[&path(&format!("{trace}/trace.json.gz"))], options)
}

fn table(trace: &str, name: &str) -> Vec<BTreeMap<String, String>> {
    let mut reader = csv::Reader::from_path(path(&format!("{trace}/{name}"))).unwrap();
    let rows: Vec<_> = reader.deserialize().map(Result::unwrap).collect();
    assert!(!rows.is_empty());
    rows
}

fn sum(rows: &Value, key: &str) -> u64 {
    list(rows).iter().map(|row| row[key].as_u64().unwrap()).sum()
}

/// TraceLens adds times as floats, which rounds each end of a command by up to half a nanosecond.
#[track_caller]
fn assert_close(ours_ns: u64, theirs_ns: f64, commands: u64, what: &str) {
    assert!(
        (ours_ns as f64 - theirs_ns).abs() <= commands as f64,
        "{what}: {ours_ns} and {theirs_ns}"
    );
}

#[test]
#[ignore = "reads ../shared/data"]
fn commands_busy_time_and_exposed_communication_are_exact() {
    let answers = std::fs::read(path("answers.json")).unwrap();
    let answers: BTreeMap<String, BTreeMap<String, u64>> =
        serde_json::from_slice(&answers).unwrap();
    assert_eq!(answers.len(), 10);
    for (name, answers) in answers {
        let report = report(&[&path(&name)], &[]);
        assert_eq!(report["complete"], true, "{name}");
        for (key, answer) in answers {
            let ours = match &*key {
                "commands" => sum(&report["commands"], "calls"),
                "total_ns" => sum(&report["commands"], "total_ns"),
                key => sum(&report["devices"], key),
            };
            assert_eq!(ours, answer, "{name}: {key}");
        }
    }
}

#[test]
#[ignore = "reads ../shared/data"]
fn the_timeline_is_that_of_tracelens() {
    for trace in ["mi210-gpu-only", "mi300-bert", "sglang-graphs"] {
        let report = report_of(trace, &[]);
        let [device] = list(&report["devices"]) else { panic!("{trace}") };
        let of = |key: &str| device[key].as_u64().unwrap();
        // TraceLens counts copies within a device too, which `copy_ns` does not. In these traces
        // no copy overlaps another command.
        let is_copy = |row: &&Value| row["kind"].as_str().unwrap().starts_with("copy");
        let copies = Value::from_iter(list(&report["commands"]).iter().filter(is_copy).cloned());
        let copy_ns = sum(&copies, "total_ns");
        for row in table(trace, "gpu_timeline.csv") {
            let ours = match &*row["type"] {
                "computation_time" => of("busy_ns") - copy_ns,
                // These traces have no communication at all.
                "exposed_comm_time" | "total_comm_time" => of("exposed_communication_ns"),
                "exposed_memcpy_time" | "total_memcpy_time" => copy_ns,
                "busy_time" => of("busy_ns"),
                "idle_time" => of("idle_ns"),
                "total_time" => of("to_ns") - of("from_ns"),
                other => panic!("{other}"),
            };
            let theirs = row["time ms"].parse::<f64>().unwrap() * 1e6;
            assert_close(ours, theirs, of("commands"), &format!("{trace}: {}", row["type"]));
        }
    }
}

#[test]
#[ignore = "reads ../shared/data"]
fn each_operator_has_the_gpu_time_that_tracelens_gives_it() {
    for trace in ["h100-qwen", "mi300-bert", "mi300-qwen"] {
        let report = report_of(trace, &["--by", "op"]);
        let groups = list(&report["groups"]);
        let rows = table(trace, "ops_summary.csv");
        assert_eq!(
            groups.iter().filter(|group| group["self_gpu_ns"] != 0).count(),
            rows.len(),
            "{trace}"
        );
        for row in rows {
            let group =
                groups.iter().find(|group| group["name"] == row["name"]).expect(&row["name"]);
            let theirs = row["total_direct_kernel_time_sum"].parse::<f64>().unwrap() * 1e3;
            let [ours, commands] =
                ["self_gpu_ns", "commands"].map(|key| group[key].as_u64().unwrap());
            assert_close(ours, theirs, commands, &format!("{trace}: {}", row["name"]));
        }
    }
}

#[test]
#[ignore = "reads ../shared/data"]
fn each_matrix_product_has_the_flops_and_time_that_tracelens_gives_it() {
    for trace in ["h100-qwen", "mi300-bert", "mi300-qwen"] {
        let report = report_of(trace, &["--by", "op"]);
        let rows = table(trace, "GEMM.csv");
        assert_eq!(list(&report["products"]).len(), rows.len() + 1, "{trace}");
        for row in rows {
            let shape =
                format!("M={} N={} K={} ", row["param: M"], row["param: N"], row["param: K"]);
            let is_it = |it: &&Value| {
                it["name"] == row["name"] && it["shape"].as_str().unwrap().contains(&shape)
            };
            let product = list(&report["products"]).iter().find(is_it).expect(&shape);
            let [flops, calls, gpu_ns] =
                ["flops", "calls", "gpu_ns"].map(|key| product[key].as_u64().unwrap());
            let theirs = |key: &str| row[key].parse::<f64>().unwrap();
            assert_eq!(flops as f64, (theirs("GFLOPS_first") * 1e9).round(), "{trace}: {shape}");
            assert_eq!(calls as f64, theirs("name_count"), "{trace}: {shape}");
            assert_close(gpu_ns, theirs("Kernel Time (µs)_sum") * 1e3, 2 * calls, &shape);
            // Its mean is of each call's rate. Ours is the rate over all calls.
            let rate = theirs("GFLOPS_first") * 1e3 / theirs("Kernel Time (µs)_mean");
            assert!(
                (product["tflop_per_s"].as_f64().unwrap() / rate - 1.0).abs() < 1e-3,
                "{product}"
            );
        }

        // The one more is attention, which its table of products leaves out.
        let is_attention = |it: &&Value| it["name"] == "aten::_scaled_dot_product_flash_attention";
        let attention = list(&report["products"]).iter().find(is_attention).unwrap();
        let [calls, gpu_ns] = ["calls", "gpu_ns"].map(|key| attention[key].as_u64().unwrap());
        let rows = table(trace, "ops_summary.csv");
        let row = rows.iter().find(|row| row["name"] == "aten::_flash_attention_forward").unwrap();
        assert_eq!(calls.to_string(), row["Count"]);
        let theirs = row["total_subtree_kernel_time_sum"].parse::<f64>().unwrap() * 1e3;
        assert_close(gpu_ns, theirs, 2 * calls, trace);
    }
}

#[test]
#[ignore = "reads ../shared/data"]
fn the_csv_of_rocprofv3s_manual_is_read_whole() {
    let rows = table("rocprofv3", "kernel_trace.csv");
    let time = |key: &str| rows.iter().map(|row| row[key].parse::<u64>().unwrap()).sum::<u64>();
    let commands = &report(&[&path("rocprofv3/kernel_trace.csv")], &[])["commands"];
    assert_eq!(sum(commands, "calls"), rows.len() as u64);
    assert_eq!(sum(commands, "total_ns"), time("End_Timestamp") - time("Start_Timestamp"));
}

#[test]
#[ignore = "reads ../shared/data"]
fn two_real_ranks_merge_as_ranks_of_their_run() {
    let ranks = ["two-ranks/rank-0.json.gz", "two-ranks/rank-1.json.gz"].map(path);
    let report = report(&[&ranks[0], &ranks[1]], &[]);
    assert_eq!(sum(&report["devices"], "busy_ns"), 547_656_000 + 580_050_000);
    let notices = report["notices"].to_string();
    assert!(
        notices.contains("rank 1 is unaligned") && notices.contains("126 ranks of 128"),
        "{notices}"
    );
}
