//! Against AMD's real definitions and runs, and the peers' answers.

use std::collections::BTreeSet;

use gpuscope::counters::*;

use crate::checker::Checker;
use crate::common::{gpuscope, json};
use crate::vendor::*;

#[test]
#[ignore = "reads ../shared"]
fn graphics_plans_are_legal_and_as_short_as_the_best_known() {
    for generation in GENERATIONS {
        let (catalog, checker) =
            (open(&graphics_request(generation)), graphics_checker(generation));
        let reference = read_json(&format!("gpa_passes/vk_{generation}.json"));
        let (mut ours, mut best) = (0, 0);
        for case in reference["subsets"].as_array().unwrap().iter().chain([&reference["all"]]) {
            let metrics = catalog.select(&strings(&case["counters"])).unwrap();
            let capped = catalog.scheduler().plan(&metrics).unwrap();
            checker.check(&catalog, &capped, Some(number(&case["cap"])));
            assert_eq!(capped.pass_cap, Some(number(&case["cap"]) as u32));
            assert!(capped.passes.len() <= number(&case["gpa_passes"]), "{case}");
            (ours, best) = (ours + capped.passes.len(), best + number(&case["best_with_cap"]));

            let free = catalog.scheduler().without_pass_cap().plan(&metrics).unwrap();
            checker.check(&catalog, &free, None);
            assert!(free.passes.len() <= number(&case["best_no_cap"]), "{case}");
            assert!(free.lower_bound.passes >= number(&case["lb_rules"]), "{case}");
            let counters: BTreeSet<_> =
                free.passes.iter().flat_map(|pass| &pass.counters).collect();
            assert_eq!(counters.len(), number(&case["hw_counters"]));
        }
        let all = catalog.scheduler().without_pass_cap().plan(&collectable(&catalog)).unwrap();
        assert_eq!(
            (all.lower_bound.passes, all.lower_bound.block.as_deref()),
            (all.passes.len(), Some("TA"))
        );
        assert!(ours <= best, "{generation}: {ours} passes, and the best known is {best}");
        assert_eq!(
            Vec::from_iter(catalog.metrics().map(Metric::name)),
            strings(&reference["all"]["counters"])
        );
        for metric in catalog.metrics() {
            let passes = catalog.scheduler().plan(&[metric]).unwrap().passes.len();
            assert!(passes <= number(&reference["single"][metric.name()]), "{}", metric.name());
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn streaming_plans_and_plans_of_every_hardware_counter_are_legal() {
    let limits = read_json("block_limits.json");
    for generation in GENERATIONS {
        let (mut request, mut checker) =
            (graphics_request(generation), graphics_checker(generation));
        request.visibility = Visibility::all();
        let catalog = open(&request);
        let metrics = collectable(&catalog);
        assert!(metrics.len() > 2000);
        checker.check(
            &catalog,
            &catalog.scheduler().without_pass_cap().plan(&metrics).unwrap(),
            None,
        );

        (request.visibility, request.sampling) = (Visibility::empty(), Sampling::Streaming);
        for fact in checker.facts.values_mut() {
            fact.slots = number(&limits["gpa"][generation]["blocks"][&fact.group.0]["max_spm"]);
        }
        let catalog = open(&request);
        let plan = catalog.scheduler().without_pass_cap().plan(&collectable(&catalog)).unwrap();
        assert!(plan.metrics.len() > 50 && catalog.select(&["GPUTime"]).is_err());
        checker.check(&catalog, &plan, None);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn all_panels_fit_the_best_known_number_of_passes_with_no_needless_split() {
    let reference = read_json("rocm_same_pass.json");
    for (key, normalization) in [
        ("gfx90a", Normalization::PerKernel),
        ("gfx942", Normalization::PerKernel),
        ("gfx942_per_wave", Normalization::PerWave),
        ("gfx950", Normalization::PerKernel),
    ] {
        let (catalog, reference) = (panels(&key[..6], normalization), &reference[key]);
        let (metrics, checker) = (collectable(&catalog), compute_checker(&catalog));
        let plan = catalog.scheduler().plan(&metrics).unwrap();
        checker.check(&catalog, &plan, None);
        assert!(plan.passes.len() <= number(&reference["best"]), "{key}: {}", plan.passes.len());
        assert!(plan.lower_bound.passes >= number(&reference["lb"]));
        assert!(catalog.metrics().count() - metrics.len() <= 2, "{key}");

        // The reference found each metric's events in its own way. One pass has those too.
        let mut together = 0;
        for (name, events) in reference["metric_events"].as_object().unwrap() {
            let events = Vec::from_iter(
                strings(events)
                    .iter()
                    .map(|event| event.split_once(':').unwrap().1.replace("@acc", "_ACCUM")),
            );
            let has_all = |pass: &Pass| {
                events
                    .iter()
                    .all(|event| pass.counters.iter().any(|&id| catalog.counter(id).name == *event))
            };
            let is_whole = plan.passes.iter().any(has_all);
            let is_excused = plan.split_metrics().any(|it| it.metric.name() == name)
                || (name, &key[..6]) == (&"301:VL1 Lat".into(), "gfx942");
            assert!(is_whole || is_excused, "{key}: {name}");
            together += usize::from(is_whole);
        }
        assert!(together + 1 >= number(&reference["fit_one_pass"]), "{key}: {together}");

        let some = catalog.scheduler().plan_most(&metrics, 3).unwrap();
        checker.check(&catalog, &some, None);
        assert!(
            some.passes.len() == 3 && some.metrics.len() > metrics.len() * 3 / plan.passes.len()
        );
    }
}

#[test]
#[ignore = "reads ../shared"]
fn values_equal_those_of_gpuperfapi() {
    let agreement = graphics_values();
    assert!(agreement.values == 1536 && agreement.worst <= 1e-9, "{agreement:?}");
}

#[test]
#[ignore = "reads ../shared"]
fn values_equal_the_vendors_analysis_of_a_real_run() {
    let agreement = mi200_values();
    assert!(agreement.values > 1300 && agreement.worst <= 1e-9, "{agreement:?}");
}

#[test]
#[ignore = "reads ../shared"]
fn both_schemas_give_catalogs_that_can_be_planned() {
    for definitions in ["rocm/defs/counter_defs.yaml", "rocm/defs_2024/counter_defs.yaml"] {
        for architecture in ["gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100"] {
            let catalog =
                open(&compute_request(architecture, definitions, None, Normalization::default()));
            let metrics = collectable(&catalog);
            assert!(
                metrics.len() > 20 && metrics.len() * 10 >= catalog.metrics().count() * 9,
                "{definitions} {architecture}"
            );
            let plan = catalog.scheduler().plan(&metrics).unwrap();
            Checker::of(&catalog, None).check(&catalog, &plan, None);
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn the_shipped_tables_agree_with_the_reference() {
    let mut devices = csv::Reader::from_path(data("amd_devices.csv")).unwrap();
    for row in devices.records().map(Result::unwrap) {
        let gpu =
            format!("{}:{}", &row[0], &row[1]).parse::<Hardware>().unwrap().identify().unwrap();
        assert_eq!(
            (&*gpu.generation, gpu.architecture),
            (&row[2], row[3].to_lowercase().replace(' ', ""))
        );
        if !gpu.generation.starts_with("cdna") {
            assert_eq!(gpu.constants.get("NUM_CUS"), row[12].parse().ok(), "{row:?}");
        }
    }
    for generation in GENERATIONS {
        let (catalog, limits) = (
            open(&graphics_request(generation)),
            &read_json("block_limits.json")["gpa"][generation],
        );
        assert_eq!(catalog.blocks().len(), limits["blocks"].as_object().unwrap().len());
        for block in catalog.blocks() {
            let expected = ["instances", "max_discrete", "max_spm"]
                .map(|key| number(&limits["blocks"][&block.name][key]) as u32);
            assert_eq!([block.instances, block.discrete_slots, block.streaming_slots], expected);
        }
        for (name, value) in limits["device_constants"].as_object().unwrap() {
            assert_eq!(catalog.gpu().constants.get(name), value.as_f64(), "{name}");
        }
    }
    // These have names files of their own, one of them blank.
    for architecture in ["gfx1031", "gfx1102", "gfx1150"] {
        let mut request = Request::new(Hardware::Architecture(architecture.into()));
        request.definitions.push(data("gpa"));
        assert!(open(&request).metrics().count() > 100);
    }
}

fn eval(run: &str, arguments: &[&str]) -> serde_json::Value {
    let mut command = gpuscope();
    command
        .args(["counters", "eval", "--format=json", "--defs"])
        .arg(data("rocm/defs/compute_counter_defs.yaml"));
    json(command.arg(data(run)).args(arguments))
}

#[test]
#[ignore = "reads ../shared"]
fn every_real_workload_evaluates_and_its_split_metrics_are_flagged() {
    let panels = format!("--panels={}", data("rocm/panels").display());
    for run in ["MI200", "MI300A_A1", "MI300X_A1", "MI300X_A1_rocpd", "MI350"] {
        let output = eval(&format!("rocm/runs/vcopy_{run}"), &[&panels, "--all", "--per=wave"]);
        let metrics = output["kernels"][0]["metrics"].as_array().unwrap();
        let named = |name: &str| metrics.iter().find(|metric| metric["name"] == name).unwrap();
        assert_eq!(output["kernels"][0]["dispatches"], 3, "{run}");
        assert!(
            metrics.len() > 500 && metrics.iter().all(|metric| metric["origin"] != "unknown"),
            "{run}"
        );
        // The kernel copies 2^20 doubles, 64 to a wave.
        assert_eq!(named("701:Grid Size")["value"], 1_048_576.0);
        assert_eq!(named("1001:VMEM")["value"], 2.0, "{run}");
        assert_eq!(named("201:VALU FLOPs")["origin"].as_str().unwrap_or_default(), "several_runs");
    }
}

#[test]
#[ignore = "reads ../shared"]
fn the_vendors_mi300x_plan_is_seen_to_split_metrics_that_fit() {
    let (catalog, results) = (
        panels("gfx942", Normalization::PerKernel),
        Results::read(&[data("rocm/runs/vcopy_MI300X_A1_rocpd")]).unwrap(),
    );
    let mut metrics = collectable(&catalog);
    metrics.retain(|metric| catalog.scheduler().plan(&[metric]).unwrap().passes.len() == 1);
    let evaluator = Evaluator::new(&catalog, &results, &metrics, &Constants::default()).unwrap();
    let kernel = evaluator.kernels().next().unwrap();
    let split: BTreeSet<_> = kernel
        .metrics
        .iter()
        .filter(|it| it.origin == ValueOrigin::SeveralRuns)
        .map(|it| it.metric.name())
        .collect();
    assert_eq!(split.len(), 129);
}

#[test]
#[ignore = "reads ../shared"]
fn both_layouts_of_rocprofv3_results_are_read() {
    for (file, dispatches) in [("counter_collection.csv", 1), ("counter_collection_2024.csv", 4)] {
        let output = eval(&format!("rocm/rocprofv3_io/{file}"), &["--arch=gfx942", "SQ_WAVES_sum"]);
        let kernel = &output["kernels"][0];
        assert_eq!(
            kernel["name"],
            "void addition_kernel<float>(float*, float const*, float const*, int, int)"
        );
        assert_eq!(
            (&kernel["dispatches"], &kernel["metrics"][0]["value"]),
            (&dispatches.into(), &16384.0.into())
        );
    }
}
