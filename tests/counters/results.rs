//! Reading results, and the runs that each metric is taken from.

use gpuscope::counters::*;

use crate::support::*;

const LONG: &str =
    "Dispatch_Id,Process_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp\n";

fn recorded() -> Results {
    Results::read(&[fixture("results")]).unwrap()
}

#[test]
fn a_ratio_is_evaluated_from_the_pass_that_has_all_its_inputs() {
    // The second run has hits too, and they would give 78% and 64%.
    for order in [["pmc_1", "pmc_2"], ["pmc_2", "pmc_1"]] {
        let results = Results::read(&order.map(|run| fixture("results").join(run))).unwrap();
        let outcome = evaluate(&compute(), &results, "L2HitRate", &[]).unwrap();
        assert_eq!(
            (outcome.numbers(), outcome.origin),
            (vec![62.5, 50.0, 75.0], ValueOrigin::OneRun)
        );
    }
}

#[test]
fn a_metric_whose_inputs_came_from_different_runs_is_flagged() {
    let outcome = evaluate(&compute(), &recorded(), "L2Traffic", &[]).unwrap();
    assert_eq!(
        (outcome.numbers(), outcome.origin),
        (vec![1666.5, 1111.0, 2222.0], ValueOrigin::SeveralRuns)
    );
}

#[test]
fn dispatches_of_different_runs_are_paired_by_kernel_and_order() {
    let first = format!(
        "{LONG}1,7,k,TCC_HIT,1,10\n2,7,other,TCC_HIT,0,20\n3,7,k,TCC_HIT,30,30\n4,7,k,TCC_HIT,5,40"
    );
    let second = format!("{LONG}9,8,k,TCC_MISS,10,30\n5,8,k,TCC_MISS,3,10");
    let results = Results::read(&[folder(&[
        ("1_counter_collection.csv", first),
        ("2_counter_collection.csv", second),
    ])])
    .unwrap();
    let outcome = evaluate(&compute(), &results, "L2HitRate", &[]).unwrap();
    assert_eq!((outcome.numbers(), outcome.dispatches), (vec![50.0, 25.0, 75.0], 2));
    assert!(outcome.notes[0].contains("different numbers of dispatches"));
}

#[test]
fn one_file_can_hold_several_runs_and_several_files_one_run() {
    let runs = read_csv(format!("{LONG}1,7,k,TCC_HIT,1,10\n1,7,k,TCC_MISS,3,99")).unwrap();
    assert_eq!(
        evaluate(&compute(), &runs, "L2HitRate", &[]).unwrap().origin,
        ValueOrigin::SeveralRuns
    );

    let process = |hits| format!("{LONG}1,{hits},k,TCC_HIT,{hits},10\n1,{hits},k,TCC_MISS,1,10");
    let folder = folder(&[
        ("host/1_counter_collection.csv", process(1)),
        ("host/3_counter_collection.csv", process(3)),
    ]);
    let results =
        Results::read(&[folder.path(), &folder.path().join("host/1_counter_collection.csv")])
            .unwrap();
    let outcome = evaluate(&compute(), &results, "L2HitRate", &[]).unwrap();
    assert_eq!(
        (outcome.numbers()[0], outcome.dispatches, outcome.origin),
        (62.5, 2, ValueOrigin::OneRun)
    );
}

#[test]
fn a_sum_is_not_passed_off_as_the_largest_instance() {
    let (catalog, results) = (compute(), recorded());
    assert!(
        evaluate(&catalog, &results, "BusiestAddressUnit", &[])
            .unwrap_err()
            .contains("each instance of TA_BUSY")
    );
    // The number of dies cancels out of this ratio, but it is still only an estimate.
    let ratio = evaluate(&catalog, &results, "GpuBusy", &[]).unwrap();
    assert!(ratio.numbers()[0] == 75.0 && ratio.notes[0].starts_with("an estimate"));
    let one_die = open(&request("gfx90a", "counter_defs.yaml")).unwrap();
    assert!(evaluate(&one_die, &results, "GpuBusy", &[]).unwrap().notes.is_empty());
    // The collector's own value is exact, and comes first.
    let own = read_csv("Kernel_Name,TA_BUSY,BusiestAddressUnit\nk,640,17").unwrap();
    assert_eq!(evaluate(&catalog, &own, "BusiestAddressUnit", &[]).unwrap().numbers()[0], 17.0);
}

#[test]
fn constants_come_from_the_agent_file_unless_they_are_given() {
    let counters = "Kernel_Name,SQ_LEVEL_WAVES_ACCUM,GRBM_GUI_ACTIVE\nk,64000,800";
    let agents =
        "Agent_Type,Simd_Count,Simd_Per_Cu,Num_Xcc,Name\nCPU,0,0,1,A processor\nGPU,320,4,8,gfx942";
    let missing =
        evaluate(&compute(), &read_csv(counters).unwrap(), "Occupancy", &[("num_xcd", 8.0)])
            .unwrap_err();
    assert!(missing.contains("needs the constant simd_count"), "{missing}");

    let results = Results::read(&[folder(&[
        ("9_counter_collection.csv", counters),
        ("9_agent_info.csv", agents),
    ])])
    .unwrap();
    assert_eq!(evaluate(&compute(), &results, "Occupancy", &[]).unwrap().numbers()[0], 8.0);
    assert_eq!(
        evaluate(&compute(), &results, "Occupancy", &[("CU_NUM", 40.0)]).unwrap().numbers()[0],
        16.0
    );

    let other = open(&request("gfx90a", "counter_defs.yaml")).unwrap();
    let error = Evaluator::new(&other, &results, &[], &Constants::default()).err().unwrap();
    assert_eq!(error.to_string(), "the results are from gfx942, not gfx90a");
}

#[test]
fn durations_are_exact_after_a_long_uptime_and_absent_once_rounded() {
    let catalog = with_panels("gfx942", "panels").unwrap();
    assert_eq!(
        evaluate(&catalog, &recorded(), "Duration", &[]).unwrap().numbers(),
        [1501.0, 2001.0]
    );
    let rounded =
        read_csv("Kernel_Name,SQ_WAVES,Start_Timestamp,End_Timestamp\nk,1,8.1097E+14,8.1097E+14")
            .unwrap();
    assert!(
        evaluate(&catalog, &rounded, "Duration", &[]).is_err()
            && rounded.notes()[0].contains("spreadsheet")
    );
}

const JOINED: &str = "Dispatch_ID,Kernel_Name,obj,TCC_HIT_sum,TCC_MISS_sum,GRBM_GUI_ACTIVE,Wave_Size_1,TCC_HIT[0],TCC_HIT[1]\n0,k,0x7f,30,10,999,64,7,9";
const LEVEL: &str =
    "Dispatch_ID,Kernel_Name,GRBM_GUI_ACTIVE,SQ_LEVEL_WAVES,SQ_ACCUM_PREV_HIRES\n0,k,200,0,5000";

fn workload(passes: Option<&str>) -> Results {
    let mut files = vec![
        ("pmc_perf.csv", JOINED),
        ("SQ_LEVEL_WAVES.csv", LEVEL),
        (
            "sysinfo.csv",
            "gpu_arch,cu_per_gpu,max_waves_per_cu,num_xcd,total_l2_chan,max_sclk\ngfx942,10,32,2,2,0",
        ),
    ];
    files.extend(passes.map(|passes| ("perfmon/pmc_perf.txt", passes)));
    Results::read(&[folder(&files)]).unwrap()
}

#[test]
fn a_workloads_pass_files_say_which_run_each_column_is_from() {
    let catalog = with_panels("gfx942", "panels").unwrap();
    for (passes, origin) in [
        (
            Some("pmc: TCC_HIT_sum TCC_MISS_sum GRBM_GUI_ACTIVE\npmc: TCC_HIT[0]\n\ngpu:"),
            ValueOrigin::OneRun,
        ),
        (
            Some("pmc: TCC_HIT_sum GRBM_GUI_ACTIVE\npmc: TCC_MISS_sum TCC_HIT[0] TCC_HIT[1]"),
            ValueOrigin::SeveralRuns,
        ),
        (None, ValueOrigin::Unknown),
    ] {
        let results = workload(passes);
        let outcome = evaluate(&catalog, &results, "Hit Rate", &[]).unwrap();
        assert_eq!((outcome.numbers()[0], outcome.origin), (75.0, origin));
        assert_eq!(
            evaluate(&catalog, &results, "101:Waves", &[]).unwrap().numbers(),
            [50.0, 320.0]
        );
        assert_eq!(
            (results.architecture(), results.constants().get("max_sclk")),
            (Some("gfx942"), None)
        );
    }
}

#[test]
fn a_table_of_channels_has_a_row_for_each() {
    let (catalog, results) = (with_panels("gfx942", "panels").unwrap(), workload(None));
    let evaluator = Evaluator::new(
        &catalog,
        &results,
        &catalog.select(&["102:*"]).unwrap(),
        &Constants::default(),
    )
    .unwrap();
    let rows: Vec<_> = evaluator
        .kernels()
        .flat_map(|kernel| kernel.metrics)
        .map(|row| (row.name().into_owned(), row.cells[2].clone()))
        .collect();
    let row =
        |channel, hits| (format!("102:Channel Hits[{channel}]"), ("median", Cell::Number(hits)));
    assert_eq!(rows, [row(0, 7.0), row(1, 9.0)]);
}

#[test]
fn a_file_with_more_counters_than_one_run_holds_is_not_trusted() {
    let results =
        read_csv("Kernel_Name,TCC_READ,TCC_WRITE,TCC_ATOMIC,TCC_EVICT,TCC_PROBE\nk,1,1,1,1,1")
            .unwrap();
    let origin = |name| evaluate(&compute(), &results, name, &[]).unwrap().origin;
    assert_eq!(
        [origin("L2Traffic"), origin("TCC_READ")],
        [ValueOrigin::Unknown, ValueOrigin::OneRun]
    );
}

#[test]
fn kernels_can_be_taken_together() {
    let mut results = recorded();
    results.combine_kernels("all").unwrap();
    let outcome = evaluate(&compute(), &results, "L2Traffic", &[]).unwrap();
    assert_eq!((outcome.numbers(), outcome.dispatches), (vec![2222.0, 1111.0, 3333.0], 3));
}

#[test]
fn a_blank_value_is_not_a_zero() {
    let results = read_csv("Kernel_Name,TCC_HIT,TCC_MISS\nk,3,1\nk,3,").unwrap();
    assert_eq!(evaluate(&compute(), &results, "L2HitRate", &[]).unwrap().numbers(), [75.0; 3]);
    assert!(results.notes()[0].contains("blank values"));
}
