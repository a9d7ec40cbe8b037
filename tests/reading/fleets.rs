//! Many hosts and ranks: Parquet in DuckDB, and a real `mpirun`.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::build::{hostile, varied};
use crate::common::{installed, repository, succeed};
use crate::{export, folder, list, pick, report, rows};

/// The rows of a query, as objects.
fn duckdb(folder: &Path, sql: &str) -> Value {
    let script = "import duckdb, json, sys; r = duckdb.sql(sys.argv[1]); \
                  print(json.dumps([dict(zip(r.columns, row)) for row in r.fetchall()]))";
    crate::common::json(
        Command::new(installed("READING_PYTHON")).args(["-c", script, sql]).current_dir(folder),
    )
}

#[test]
#[ignore = "needs DuckDB"]
fn parquet_holds_the_rows_of_jsonl_and_what_is_missing() {
    let folder = folder();
    for (build, dropped) in [(varied(), "3"), (hostile(), "0"), (crate::build::Build::new(), "0")] {
        let profile = build.save(&folder, "a.gscope");
        export(&[&profile], "parquet", &[]);
        let found = duckdb(folder.path(), "select 'command' as type, * from 'a.out.parquet'");
        assert_eq!(list(&found), rows(&[&profile], "command", &[]));
        let sql = "select decode(value) as it from parquet_kv_metadata('a.out.parquet') where key = 'gpuscope.dropped'";
        assert_eq!(duckdb(folder.path(), sql), json!([{"it": dropped}]));
    }
}

#[test]
#[ignore = "needs DuckDB and perfetto-sql"]
fn the_documented_query_finds_the_slow_host_and_a_trace_keeps_hosts_apart() {
    let folder = folder();
    let [alpha, beta] = crate::merging::two_hosts(folder.path(), Some(1000));
    for profile in [&alpha, &beta] {
        export(&[profile], "parquet", &[]);
    }
    let page = std::fs::read_to_string(repository("docs/exports.md")).unwrap();
    let sql = page.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    let found = duckdb(folder.path(), sql);
    assert_eq!(
        pick(list(&found), &["name", "host", "against_fleet"]),
        json!([["step", "beta", 1.5], ["step", "alpha", 0.5]])
    );

    let sql = "select count(distinct upid), count(distinct ts) from slice s join thread_track t on t.id = s.track_id join thread using (utid) where category = 'launch'";
    for format in ["perfetto", "chrome"] {
        assert_eq!(crate::traces::query(&export(&[&alpha, &beta], format, &[]), [sql])[0], ["2 1"]);
    }
}

#[test]
#[ignore = "needs mpirun, PoCL, DuckDB, iree-profile and perfetto-sql"]
fn two_real_ranks_write_their_own_files_and_merge() {
    let folder = folder();
    let mut mpirun = Command::new("mpirun");
    mpirun.args([
        "--allow-run-as-root",
        "--oversubscribe",
        "-n",
        "2",
        env!("CARGO_BIN_EXE_gpuscope"),
        "record",
        "--",
    ]);
    succeed(
        mpirun
            .arg(installed("CLLOAD"))
            .args(["-n", "40000", "-k", "2", "-t", "2", "-s", "500"])
            .current_dir(&folder),
    );
    let paths = [0, 1].map(|rank| folder.path().join(format!("clload.rank{rank}.gscope")));
    let inputs = [&*paths[0], &paths[1]];

    let merged = report(&inputs, &["--filter", "load_0", "--by", "process"]);
    assert_eq!(
        pick(list(&merged["commands"]), &["calls", "timed"]),
        json!([[20_002, 20_002], [20_002, 20_002]])
    );
    assert!(merged["commands"][1]["group"].as_str().unwrap().ends_with(", rank 1)"));
    assert!(merged["complete"] == true && !merged["notices"].to_string().contains("aligned"));

    export(&inputs, "parquet", &[]);
    let sql = "select rank, count(distinct pid) as pids, sum(duration_ns) as total_ns from '*.parquet' \
               where name = 'load_0' and alignment_error_ns = 0 group by 1 order by 1";
    let totals = [0, 1].map(|rank| json!([rank, 1, merged["commands"][rank]["total_ns"]]));
    assert_eq!(
        pick(list(&duckdb(folder.path(), sql)), &["rank", "pids", "total_ns"]),
        json!(totals)
    );
    crate::traces::assert_traces_match_the_report(&inputs, &[]);
    crate::iree::assert_same_kernels(inputs[0], &export(&inputs[..1], "ireeprof", &[]));
}
