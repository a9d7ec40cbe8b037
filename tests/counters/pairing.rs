//! What may be paired or averaged: never two GPUs, two processes or two runs.

use gpuscope::counters::*;

use crate::support::*;

const SECOND: u64 = 1_000_000_000;

/// The file of one process. A dispatch is a GPU, a start and its values.
fn file(pid: u32, counters: &str, dispatches: &[(u32, u64, &str)]) -> String {
    let row = |(id, (gpu, start, values)): (usize, &(u32, u64, &str))| {
        format!("{id},Agent {gpu},{pid},k,{start},{values}\n")
    };
    let rows: String = dispatches.iter().enumerate().map(row).collect();
    format!("Dispatch_Id,Agent_Id,Process_Id,Kernel_Name,Start_Timestamp,{counters}\n{rows}")
}

/// Each part's name within the folder, and its least and greatest value or why it has none.
fn parts(metric: &str, files: &[(&str, String)]) -> Vec<String> {
    let (catalog, folder) = (compute(), folder(files));
    let results = Results::read(&[&folder]).unwrap();
    let metrics = catalog.select(&[metric]).unwrap();
    let evaluator = Evaluator::new(&catalog, &results, &metrics, &Constants::default()).unwrap();
    let describe = |kernel: KernelMetrics<'_>| {
        let label = kernel.label("k").replace(&format!("{}/", folder.path().display()), "");
        let number = |(_, cell): &(&str, Cell)| cell.number().unwrap();
        match kernel.metrics.first() {
            Some(it) => format!("{label} {} to {}", number(&it.cells[1]), number(&it.cells[2])),
            None => format!("{label} {}", kernel.missing[0].1),
        }
    };
    evaluator.kernels().map(describe).collect()
}

fn hit_rates(files: &[(&str, String)]) -> Vec<String> {
    parts("L2HitRate", files)
}

#[test]
fn passes_are_paired_within_each_gpu() {
    let hits =
        ("pmc_1/1_counter_collection.csv", file(1, "TCC_HIT", &[(1, 0, "9"), (2, 1, "900")]));
    let misses = |dispatches| ("pmc_2/2_counter_collection.csv", file(2, "TCC_MISS", dispatches));
    assert_eq!(hit_rates(&[hits.clone(), misses(&[(2, 0, "100"), (1, 1, "1")])]), ["k 90 to 90"]);
    assert!(hit_rates(&[hits, misses(&[(3, 0, "1")])])[0].ends_with("on different GPUs"));

    let hosts = [
        ("pmc_1/a/1_counter_collection.csv", file(1, "TCC_HIT", &[(1, 0, "9")])),
        ("pmc_2/b/2_counter_collection.csv", file(2, "TCC_MISS", &[(1, 0, "1")])),
    ];
    assert!(hit_rates(&hosts)[0].ends_with("on different GPUs"));
}

#[test]
fn processes_that_share_a_gpu_are_paired_only_by_their_files_names() {
    let texts =
        [(1, "TCC_HIT", "9"), (2, "TCC_HIT", "900"), (3, "TCC_MISS", "100"), (4, "TCC_MISS", "1")]
            .map(|(pid, counter, value)| file(pid, counter, &[(1, 0, value)]));
    let named = |prefixes: [&str; 4]| {
        let names = prefixes.map(|prefix| format!("{prefix}_counter_collection.csv"));
        hit_rates(&Vec::from_iter(names.iter().map(String::as_str).zip(texts.clone())))
    };
    assert_eq!(named(["pmc_1/a_1", "pmc_1/b_2", "pmc_2/b_3", "pmc_2/a_4"]), ["k 90 to 90"]);
    let unnamed = named(["pmc_1/1", "pmc_1/2", "pmc_2/3", "pmc_2/4"]);
    assert!(unnamed.len() == 1 && unnamed[0].contains("nothing says which is which"));
}

#[test]
fn launches_are_paired_within_each_size() {
    let hits = file(1, "Grid_Size,TCC_HIT", &[(1, 0, "64,9"), (1, 1, "6400,900")]);
    let misses = file(2, "Grid_Size,TCC_MISS", &[(1, 0, "6400,100"), (1, 1, "64,1")]);
    let files = [("1_counter_collection.csv", hits), ("2_counter_collection.csv", misses)];
    assert_eq!(hit_rates(&files), ["k 90 to 90"]);
}

#[test]
fn a_rerun_into_the_same_folder_is_shown_apart() {
    let two = |gpu, start| {
        let first = file(1, "TCC_HIT", &[(1, 0, "1000"), (1, 50, "1000")]);
        let second = file(2, "TCC_HIT", &[(gpu, start, "100")]);
        parts(
            "TCC_HIT",
            &[("1_counter_collection.csv", first), ("2_counter_collection.csv", second)],
        )
    };
    let apart =
        ["k [1_counter_collection.csv] 1000 to 1000", "k [2_counter_collection.csv] 100 to 100"];
    assert_eq!(two(1, 51), apart);
    assert_eq!(two(2, 2 * SECOND), ["k [agent 1] 1000 to 1000", "k [agent 2] 100 to 100"]);
    // These are two processes of one run.
    assert_eq!(two(1, 49), ["k 100 to 1000"]);
    assert_eq!(two(2, 51), ["k 100 to 1000"]);

    let timeless = |value| format!("Kernel_Name,TCC_HIT\nk,{value}");
    let files =
        [("a/counter_collection.csv", timeless(1)), ("a/counter_collection_2.csv", timeless(2))];
    assert_eq!(parts("TCC_HIT", &files).len(), 2);
}

#[test]
fn a_stale_pass_is_paired_with_no_other() {
    let files = [
        ("pmc_1/1_counter_collection.csv", file(1, "TCC_HIT", &[(1, 0, "9")])),
        ("pmc_1/3_counter_collection.csv", file(3, "TCC_HIT", &[(1, 90 * SECOND, "900")])),
        ("pmc_2/4_counter_collection.csv", file(4, "TCC_MISS", &[(1, 99 * SECOND, "100")])),
    ];
    let parts = hit_rates(&files);
    assert!(parts.len() == 3 && parts.iter().all(|part| part.contains("parts are not paired")));
}

#[test]
fn a_rerun_with_other_counters_is_shown_apart() {
    let old = file(1, "TCC_HIT,TCC_MISS", &[(1, 0, "9,1")]);
    let new = file(2, "TCC_HIT,TCC_MISS,SQ_WAVES", &[(1, 60 * SECOND, "1,9,1")]);
    let of = |[first, second]: [&str; 2]| hit_rates(&[(first, old.clone()), (second, new.clone())]);
    assert_eq!(
        of(["1_counter_collection.csv", "2_counter_collection.csv"]),
        ["k [1_counter_collection.csv] 90 to 90", "k [2_counter_collection.csv] 10 to 10"]
    );
    // The passes of a plan can repeat a counter.
    assert_eq!(of(["pmc_1/counter_collection.csv", "pmc_2/counter_collection.csv"]).len(), 1);
}

#[test]
fn passes_of_another_day_are_paired_with_none_of_todays() {
    let today = 90_000 * SECOND;
    let files = [
        ("pmc_1/1_counter_collection.csv", file(1, "TCC_HIT,SQ_WAVES", &[(1, 0, "1,1")])),
        ("pmc_1/2_counter_collection.csv", file(2, "TCC_HIT", &[(1, today, "9")])),
        ("pmc_2/3_counter_collection.csv", file(3, "TCC_MISS", &[(1, today + 5 * SECOND, "1")])),
    ];
    let parts = hit_rates(&files);
    assert!(parts[0].contains("1_counter_collection.csv] the results lack TCC_MISS"), "{parts:?}");
    assert_eq!(parts[1..], ["k [pmc_1/2_counter_collection.csv] 90 to 90"]);
}

#[test]
fn ranks_that_start_apart_are_paired_by_their_gpus() {
    let rank =
        |pid, counter, gpu, start, value| file(pid, counter, &[(gpu, start * SECOND, value)]);
    let files = [
        ("pmc_1/1_counter_collection.csv", rank(1, "TCC_HIT", 1, 0, "9")),
        ("pmc_1/2_counter_collection.csv", rank(2, "TCC_HIT", 2, 2, "5")),
        ("pmc_2/3_counter_collection.csv", rank(3, "TCC_MISS", 1, 10, "1")),
        ("pmc_2/4_counter_collection.csv", rank(4, "TCC_MISS", 2, 12, "5")),
    ];
    assert_eq!(hit_rates(&files), ["k [agent 1] 90 to 90", "k [agent 2] 50 to 50"]);
}

#[test]
fn another_address_or_another_build_is_not_paired() {
    let second_with = |address, registers: &str| {
        let agent =
            |address: u32| format!("Node_Id,Agent_Type,Name,Location_Id\n1,GPU,gfx942,{address}");
        let files = [
            ("pmc_1/agent_info.csv", agent(256)),
            ("pmc_1/counter_collection.csv", file(1, "TCC_HIT,VGPR_Count", &[(1, 0, "9,48")])),
            ("pmc_2/agent_info.csv", agent(address)),
            (
                "pmc_2/counter_collection.csv",
                file(2, "VGPR_Count,TCC_MISS", &[(1, 0, &format!("{registers},1"))]),
            ),
        ];
        hit_rates(&files).remove(0)
    };
    assert_eq!(second_with(256, "48"), "k 90 to 90");
    assert!(second_with(512, "48").ends_with("on different GPUs"));
    assert!(second_with(256, "128").ends_with("same size and resources"));
}

#[test]
fn constants_from_elsewhere_are_announced() {
    let folder = folder(&[
        ("1_agent_info.csv", "Node_Id,Agent_Type,Name,Simd_Count\n1,GPU,gfx942,8".into()),
        ("1_counter_collection.csv", file(1, "TCC_HIT", &[(1, 0, "7"), (9, 0, "7")])),
        ("2_counter_collection.csv", file(2, "TCC_MISS", &[(1, 0, "1")])),
    ]);
    let mut eval = command("counters eval --defs counter_defs.yaml --format json TCC_HIT");
    let notes = crate::common::json(eval.arg(folder.path()))["notes"].to_string();
    assert!(notes.contains("agent_info.csv lacks `Agent 9`"), "{notes}");
    assert!(notes.contains("2_counter_collection.csv does not describe its GPU"), "{notes}");
}

#[test]
fn each_folder_pairs_its_own_passes() {
    let files = [
        ("old/pmc_1/host/1_counter_collection.csv", file(1, "TCC_HIT", &[(1, 0, "9")])),
        ("old/pmc_2/host/2_counter_collection.csv", file(2, "TCC_MISS", &[(1, 0, "1")])),
        ("new/pass_1/host/3_counter_collection.csv", file(3, "TCC_HIT", &[(1, 0, "100")])),
        ("new/pass_2/host/4_counter_collection.csv", file(4, "TCC_MISS", &[(1, 0, "300")])),
    ];
    assert_eq!(hit_rates(&files), ["k [new/host] 25 to 25", "k [old/host] 90 to 90"]);
}

#[test]
fn constants_are_those_of_the_gpu_that_ran_the_kernel() {
    let agents = "Node_Id,Logical_Node_Id,Agent_Type,Simd_Count,Simd_Per_Cu,Name\n0,0,CPU,0,0,host\n\
                  1,1,GPU,400,4,gfx942\n2,2,GPU,80,4,gfx942\n3,3,GPU,400,4,gfx942\n4,4,GPU,8,2,gfx1036";
    let units = |gpus: &[u32], later: u32| {
        let dispatches = Vec::from_iter(gpus.iter().map(|&gpu| (gpu, 0, "1")));
        let files = [
            ("1_agent_info.csv", agents.into()),
            ("1_counter_collection.csv", file(1, "TCC_HIT", &dispatches)),
            ("2_counter_collection.csv", file(2, "TCC_MISS", &[(later, 0, "1")])),
        ];
        parts("CU_NUM", &files)
    };
    assert_eq!(units(&[2], 2), ["k 20 to 20"]);
    assert_eq!(units(&[1, 3, 4], 1), ["k 100 to 100"]);
    let [large, small] = [1, 2].map(|gpu| format!("k [agent {gpu} in 1_counter_collection.csv]"));
    assert_eq!(units(&[1, 2], 1), [format!("{large} 100 to 100"), format!("{small} 20 to 20")]);
    assert!(units(&[1], 9)[1].contains("it needs the constant simd_count"));
}

#[test]
fn dispatches_on_another_architecture_are_named() {
    let agents = "Node_Id,Logical_Node_Id,Agent_Type,Name\n1,1,GPU,gfx942\n2,2,GPU,gfx1036";
    let counters = file(1, "TCC_HIT", &[(1, 0, "7"), (2, 0, "1")]);
    let folder = folder(&[("agent_info.csv", agents), ("counter_collection.csv", &counters)]);
    let mut eval = command("counters eval --arch gfx942 --defs counter_defs.yaml --format json");
    let output = crate::common::json(eval.arg(folder.path()).arg("TCC_HIT"));
    assert_eq!(output["kernels"][0]["metrics"][0]["value"], 7.0);
    assert!(output["notes"][0].as_str().unwrap().contains("--arch gfx1036"));
}
