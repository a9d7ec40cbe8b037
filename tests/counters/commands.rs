//! `gpuscope counters`, as a user runs it.

use std::fs;

use serde_json::json;

use crate::common::{failure, json, snapshot, stdout, succeed};
use crate::support::*;

const COMPUTE: &str = "--arch gfx942 --defs counter_defs.yaml";

fn counters(subcommand: &str, rest: &str) -> std::process::Command {
    command(&format!("counters {subcommand} {COMPUTE} {rest}"))
}

#[test]
fn list_searches_names_and_descriptions() {
    snapshot(
        "counters-list",
        &stdout(&mut command("counters list --device 744C:C8 --defs graphics")),
    );
    let found = |words| {
        let listing = json(&mut counters("list --format json", words));
        Vec::from_iter(
            listing["metrics"]
                .as_array()
                .unwrap()
                .iter()
                .map(|metric| metric["name"].as_str().unwrap()),
        )
        .join(" ")
    };
    assert_eq!(found("percentage CACHE"), "L2HitRate");
    assert_eq!(found("evictions"), "TCC_EVICT");
    assert_eq!(found("--hardware --no-derived grbm"), "GRBM_GUI_ACTIVE GRBM_COUNT");
    assert!(failure(&mut counters("list", "Ocupancy"), 1).contains("did you mean Occupancy?"));
}

#[test]
fn plan_explains_itself() {
    snapshot("counters-plan", &stdout(&mut counters("plan", "--all --hardware")));
    snapshot(
        "counters-plan-graphics",
        &stdout(&mut command("counters plan --device 744C:C8 --defs graphics --all")),
    );
    let plan = json(&mut counters("plan --format json", "L2HitRate L2Traffic"));
    assert_eq!((&plan["lower_bound"], &plan["split_metrics"]), (&json!(2), &json!(["L2Traffic"])));
    assert_eq!(plan["passes"][0]["counters"], json!(["TCC_HIT", "TCC_MISS", "TCC_PROBE"]));
    let fitted = json(&mut counters("plan --format json --fit 1", "L2HitRate L2Traffic"));
    assert_eq!(fitted["left_out_metrics"], json!(["L2Traffic"]));
}

#[test]
fn failures_exit_1_and_wrong_calls_exit_2() {
    for (mut command, code, expected) in [
        (counters("plan", "L2HitRat"), 1, "did you mean L2HitRate"),
        (counters("plan", "L2Traffic --max-passes 1"), 1, "block TCC"),
        (counters("plan", "XYZ_TICKS L2HitRate"), 1, "block XYZ has no slots"),
        (counters("plan", "--all --limit TTC=2"), 1, "no block TTC"),
        (
            counters("eval", "results Occupancy"),
            1,
            "Occupancy has no value: the results lack SQ_LEVEL_WAVES_ACCUM",
        ),
        (counters("eval", "absent.csv --all"), 1, "absent.csv: "),
        (counters("eval", "panels --all"), 1, "panels: it holds no counters of rocprofv3"),
        (command("counters list --device 8086:56A0"), 1, "hardware not supported"),
        (command("counters list --arch gfx942"), 1, "no counter_defs.yaml in absent"),
        (
            command("counters plan --arch gfx1100 --defs graphics --all -o -"),
            1,
            "rocprofv3 does not collect Vulkan",
        ),
        (counters("plan", ""), 2, "<METRIC>"),
        (counters("plan", "--all --device 744C:C8"), 2, "cannot be used with"),
        (counters("eval", "results"), 2, "either --all or the names"),
        (counters("eval", "--all"), 2, "name results"),
        (command("counters plan --all"), 2, "--device, --arch or --gpu"),
        (command("counters list --device radeon"), 2, "hexadecimal"),
    ] {
        let message = failure(&mut command, code);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn definitions_are_found_in_a_rocm_install() {
    let install = folder(&[(
        "share/rocprofiler-sdk/config.yaml",
        fs::read(fixture("counter_defs.yaml")).unwrap(),
    )]);
    assert!(
        stdout(command("counters list --arch gfx942").env("ROCM_PATH", install.path()))
            .contains("L2HitRate")
    );
    assert!(
        stdout(
            command("counters list --device 74A1:00").env("ROCPROFILER_METRICS_PATH", fixture(""))
        )
        .contains("L2HitRate")
    );
}

#[test]
fn plan_writes_the_input_of_rocprofv3() {
    let text = stdout(&mut counters("plan -o -", "L2HitRate L2Traffic GpuBusy"));
    assert_eq!(
        text,
        "pmc: L2HitRate TCC_HIT TCC_MISS TCC_PROBE\npmc: GRBM_COUNT GRBM_GUI_ACTIVE GpuBusy TCC_ATOMIC TCC_EVICT TCC_READ TCC_WRITE\n"
    );
    let text = stdout(&mut counters("plan -o -", "Occupancy"));
    assert_eq!(text, "pmc: GRBM_GUI_ACTIVE Occupancy SQ_LEVEL_WAVES\n");
    let folder = tempfile::tempdir().unwrap();
    for name in ["passes.json", "passes.yaml"] {
        succeed(counters("plan", "L2HitRate -o").arg(folder.path().join(name)));
        let jobs: serde_json::Value =
            serde_saphyr::from_str(&fs::read_to_string(folder.path().join(name)).unwrap()).unwrap();
        assert_eq!(jobs, json!({"jobs": [{"pmc": ["L2HitRate", "TCC_HIT", "TCC_MISS"]}]}));
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn names_that_the_definitions_lack_go_into_a_second_file() {
    for definitions in ["counter_defs.yaml", "counter_defs_2024.yaml"] {
        let folder = tempfile::tempdir().unwrap();
        let options = format!("--arch gfx942 --defs {definitions} --panels panels");
        let plan = stdout(
            command(&format!("counters plan {options} --all --set total_l2_chan=18 -o"))
                .arg(folder.path().join("passes.txt")),
        );
        let (input, extra) = (
            fs::read_to_string(folder.path().join("passes.txt")).unwrap(),
            folder.path().join("passes.extra.yaml"),
        );
        assert!(
            plan.contains("passes.extra.yaml")
                && input.contains(" SQ_LEVEL_WAVES_ACCUM ")
                && input.contains(" TCC_HIT[17] ")
        );
        assert!(
            fs::read_to_string(&extra)
                .unwrap()
                .contains("select(TCC_HIT,[DIMENSION_XCC=[1],DIMENSION_INSTANCE=[1]])")
        );

        // With that file every name is defined, and they still fit one pass.
        let mut again = command(&format!(
            "counters plan {options} --max-passes 1 {} --defs",
            &input["pmc:".len()..]
        ));
        succeed(again.arg(extra));
    }
}

#[test]
fn eval_prints_metrics_for_each_kernel() {
    snapshot("counters-eval", &stdout(&mut counters("eval", "results --all")));
    snapshot(
        "counters-eval-panels",
        &stdout(&mut counters("eval", "results --panels panels --per wave 101:*")),
    );
    snapshot(
        "counters-eval-csv",
        &stdout(&mut counters("eval", "results --format csv --filter copy L2Traffic")),
    );
    let output = json(&mut counters("eval", "--results results --format json --combine L2Traffic"));
    let expected = json!([{
        "name": "L2Traffic", "value": 2222.0, "columns": {"avg": 2222.0, "min": 1111.0, "max": 3333.0}, "unit": "", "dispatches": 3,
        "origin": "several_runs", "notes": [],
        "runs": ([2, 1, 3].map(|run| std::path::Path::new("results").join(format!("pmc_{run}")).join("counter_collection.csv"))),
    }]);
    assert_eq!(output["kernels"][0]["metrics"], expected);
}

#[test]
fn a_kernels_name_stays_text() {
    let folder = folder(&[("counter_collection.csv", "Kernel_Name,SQ_WAVES\n=cmd|\u{1b}[2J,1")]);
    assert!(stdout(counters("eval", "SQ_WAVES").arg(folder.path())).starts_with("=cmd|\\u{1b}[2J"));
    assert!(
        stdout(counters("eval", "SQ_WAVES --format csv").arg(folder.path())).contains("\n'=cmd|")
    );
}

#[test]
fn a_gpu_can_be_named_as_the_topology_names_it() {
    let mut command =
        command("counters plan --gpu gpu1 --defs counter_defs.yaml --format json L2HitRate");
    command
        .env("GPUSCOPE_BACKEND", "replay")
        .env("GPUSCOPE_FIXTURE", "../topology/two-sockets.jsonl");
    assert_eq!(json(&mut command)["architecture"], "gfx90a");
}
