//! Many hosts and ranks: Parquet in DuckDB and Spark, and a real `mpirun`.

use std::path::Path;
use std::process::Command;

use gpuscope::analysis::Profile;
use gpuscope::interchange::Format;
use gpuscope::profile::SpanKind;
use serde_json::{Value, json};

use crate::build::{Build, MAIN, Noise, hostile, varied};
use crate::common::{installed, repository, succeed};
use crate::{export, folder, list, pick, report, rows};

/// The rows of a query, as objects.
pub fn duckdb(folder: &Path, sql: &str) -> Value {
    let script = "import duckdb, json, sys; duckdb.sql('set enable_progress_bar = false'); \
                  r = duckdb.sql(sys.argv[1]); \
                  print(json.dumps([dict(zip(r.columns, row)) for row in r.fetchall()]))";
    crate::common::json(
        Command::new(installed("READING_PYTHON")).args(["-c", script, sql]).current_dir(folder),
    )
}

/// One of the manual's blocks of SQL.
fn documented_sql(index: usize) -> String {
    let page = std::fs::read_to_string(repository("docs/exports.md")).unwrap();
    page.split("```sql").nth(index + 1).unwrap().split("```").next().unwrap().into()
}

const RANKS: u32 = 1024;
const STEPS: u64 = 3;
const DELAY_NS: u64 = 400_000;

/// A rank whose loader or forward pass is late, or that waits in a collective for one that is.
fn training_rank(
    rank: u32,
    [in_data, in_forward, in_collective]: [u64; 3],
    shows_waits: bool,
    noise: &mut Noise,
) -> Build {
    let mut build = Build::new();
    build.on_host(&format!("host{}", rank / 8), rank, 1 << 60, None);
    let mut now = 1000;
    for _ in 0..STEPS {
        let loaded = now + 100_000 + in_data + noise.below(2000);
        let computed = loaded + 1_000_000 + in_forward + noise.below(2000);
        let reduced = computed + 200_000 + in_collective;
        build.launch(MAIN, "gemm", loaded + 100, loaded + 1000, computed);
        // Ranks need not launch a collective in the same range.
        let launched = loaded + if rank % 3 == 2 { 2050 } else { 1100 };
        build.launch(MAIN + 1, "ncclDevKernel_AllReduce_Sum", launched, computed, reduced);
        if shows_waits {
            build.span(SpanKind::Wait, MAIN, "synchronize", loaded + 2100, reduced);
        }
        build.range(MAIN, "data", now, loaded);
        build.range(MAIN, "forward", loaded, loaded + 1000);
        build.range(MAIN, "backward", loaded + 1000, loaded + 2000);
        build.range(MAIN, "log", loaded + 2000, reduced + 100);
        build.range(MAIN, "step", now, reduced + 200);
        now = reduced + 300;
    }
    build
}

/// Exports a fleet in which `waiting` ranks wait for the slow one.
fn fleet(
    slow_rank: u32,
    delays: [u64; 3],
    waiting: std::ops::Range<u32>,
    shows_waits: bool,
) -> tempfile::TempDir {
    let (folder, mut noise) = (folder(), Noise(5));
    for rank in 0..RANKS {
        let waited_ns = if waiting.contains(&rank) { DELAY_NS + noise.below(9000) } else { 0 };
        let delays = if rank == slow_rank { delays } else { [0, 0, waited_ns] };
        let profile =
            Profile::read(training_rank(rank, delays, shows_waits, &mut noise).recording())
                .unwrap();
        for (table, format) in [("commands", Format::Parquet), ("spans", Format::ParquetSpans)] {
            let table = folder.path().join(table);
            std::fs::create_dir_all(&table).unwrap();
            let mut file = std::fs::File::create(table.join(format!("{rank}.parquet"))).unwrap();
            gpuscope::interchange::export(&profile, &Default::default(), format, &mut file)
                .unwrap();
        }
    }
    folder
}

fn assert_finds_slow_ranks(run_query: impl Fn(&Path) -> Value) {
    // A host that polls is not seen to wait, and then the waiting ranks seem slow in `log`.
    let slow_loader = fleet(613, [DELAY_NS, 0, 0], 608..616, false);
    let slow_gpu = fleet(77, [0, DELAY_NS, 0], 0..RANKS, true);
    for (fleet, truth) in [
        (slow_loader, json!([[613, "step/data", "host"]])),
        (slow_gpu, json!([[77, "step/forward", "GPU"]])),
    ] {
        let found = run_query(fleet.path());
        assert_eq!(pick([&found[0]], &["rank", "range_path", "side"]), truth, "{found}");
        let lost = |row: usize| found[row]["lost_ns"].as_f64().unwrap() / (STEPS * DELAY_NS) as f64;
        assert!((0.98..1.02).contains(&lost(0)) && lost(1) < 0.05, "{found}");
    }
}

#[test]
#[ignore = "needs DuckDB"]
fn duckdb_finds_the_slow_rank_and_its_range() {
    assert_finds_slow_ranks(|folder| duckdb(folder, &(documented_sql(1) + &documented_sql(3))));
}

#[test]
#[ignore = "needs Spark"]
fn spark_finds_the_slow_rank_and_its_range() {
    assert_finds_slow_ranks(|folder| {
        let mut python = Command::new(installed("SPARK_PYTHON"));
        python.arg(repository("tests/reading/spark.py")).current_dir(folder);
        crate::common::json(python.arg(documented_sql(2) + &documented_sql(3)))
    });
}

#[test]
#[ignore = "needs DuckDB"]
fn parquet_holds_the_rows_of_jsonl_and_what_is_missing() {
    let folder = folder();
    for (build, dropped) in [(varied(), "3"), (hostile(), "0"), (Build::new(), "0")] {
        let profile = build.save(&folder, "a.gscope");
        export(&[&profile], "parquet", &[]);
        // JSONL has whole stacks, and no key for what few commands have.
        let sql = "select 'command' as type, * exclude (stack, zone_path, thread_name, numbers) from 'a.out.parquet'";
        let found = duckdb(folder.path(), sql);
        assert_eq!(list(&found), rows(&[&profile], "command", &[]));
        export(&[&profile], "parquet-spans", &[]);
        let keys = ["name", "kind", "path", "range_path", "pid", "thread", "start_ns", "end_ns"];
        let found = duckdb(folder.path(), "select * from read_parquet('a.out.parquet-spans')");
        assert_eq!(pick(list(&found), &keys), pick(&rows(&[&profile], "span", &[]), &keys));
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
    let found = duckdb(folder.path(), &documented_sql(0));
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
