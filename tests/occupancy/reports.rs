//! In `gpuscope report`.

use std::fs;

use serde_json::{Value, json};

use crate::common::{self, gpuscope, stdout};

/// A trace of torch.profiler. A launch is a name, registers, shared bytes, threads and a duration.
fn trace(device: &str, launches: &[(&str, u32, u32, u32, u32)]) -> tempfile::NamedTempFile {
    let event = |(index, &(name, registers, shared, threads, us)): (
        u32,
        &(&str, u32, u32, u32, u32),
    )| {
        json!({"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": 1000 * index, "dur": us,
               "args": {"device": 0, "stream": 7, "registers per thread": registers,
                        "shared memory": shared, "grid": [999, 1, 1], "block": [threads, 1, 1]}})
    };
    let trace = json!({
        "deviceProperties": [{"id": 0, "name": device, "computeMajor": 9, "computeMinor": 0}],
        "traceEvents": Vec::from_iter((1..).zip(launches).map(event)),
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, trace.to_string()).unwrap();
    file
}

fn rows(file: impl AsRef<std::path::Path>, options: &[&str]) -> Value {
    let mut command = gpuscope();
    command.args(["report", "--format", "json"]).arg(file.as_ref()).args(options);
    common::json(&mut command)["commands"].take()
}

#[test]
fn a_row_has_the_occupancy_of_the_launches_that_took_most_time() {
    let launches = [
        ("varied", 32, 0, 32, 300),
        ("varied", 32, 0, 256, 100),
        ("varied", 32, 0, 256, 100),
        ("hungry", 128, 100_000, 256, 90),
        ("full", 32, 0, 256, 80),
        ("impossible", 255, 0, 1024, 70),
    ];
    let file = trace("NVIDIA H100", &launches);
    let report = rows(&file, &[]);
    let expected = json!({"share": 0.5, "group_size": 32, "groups": 32, "waves": 32, "max_waves": 64,
        "waves_per_simd": 8, "limited_by": ["small_groups"], "min_share": 0.5, "max_share": 1.0});
    assert_eq!(report[0]["occupancy"], expected);
    assert_eq!(report[3].get("occupancy"), None);

    let table = stdout(gpuscope().arg("report").arg(file.path()));
    for (name, cell) in [
        ("varied", " small groups *50%"),
        ("hungry", " registers, shared memory 25%"),
        ("full", "  100%"),
    ] {
        assert!(
            table.lines().any(|line| line.starts_with(name) && line.ends_with(cell)),
            "{table}"
        );
    }
}

#[test]
fn hips_compute_capability_is_not_taken_for_nvidias() {
    let file = trace("AMD Instinct MI210", &[("kernel", 32, 0, 256, 80)]);
    assert_eq!(rows(&file, &[])[0].get("occupancy"), None);
}

#[test]
fn a_rocprofv3_run_takes_its_architecture_from_the_agent_file() {
    // On gfx908 it gives the size of one register file twice.
    for (architecture, waves) in [("gfx90a", 16), ("gfx908", 16), ("gfx900", 8)] {
        let folder = tempfile::tempdir().unwrap();
        let [agents, kernels] =
            ["1_agent_info.csv", "1_kernel_trace.csv"].map(|it| folder.path().join(it));
        let agent = format!("Node_Id,Logical_Node_Id,Agent_Type,Name\n2,2,GPU,{architecture}\n");
        fs::write(&agents, agent).unwrap();
        let launch = "Kind,Agent_Id,Queue_Id,Kernel_Name,Start_Timestamp,End_Timestamp,LDS_Block_Size,\
                      VGPR_Count,Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X\n\
                      KERNEL_DISPATCH,Agent 2,1,blur,1000,2000,0,64,64,16,256\n";
        fs::write(&kernels, launch).unwrap();
        let report = rows(&kernels, &[agents.to_str().unwrap()]);
        assert_eq!(report[0]["occupancy"]["waves"], waves, "{architecture}");
    }
}
