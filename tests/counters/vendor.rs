//! AMD's own files and the peers' answers, from the shared folder. The benchmark uses it too.
#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use gpuscope::counters::*;
use serde_json::Value;

use crate::checker::{Checker, Fact};
use crate::common::shared;

pub const GENERATIONS: [&str; 4] = ["gfx10", "gfx103", "gfx11", "gfx12"];

pub fn data(path: &str) -> PathBuf {
    shared(&format!("data/counters/{path}"))
}

pub fn read_json(path: &str) -> Value {
    serde_json::from_slice(&fs::read(data(path)).unwrap()).unwrap()
}

pub fn number(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

pub fn strings(value: &Value) -> Vec<&str> {
    value.as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect()
}

pub fn graphics_request(generation: &str) -> Request {
    let limits = read_json("block_limits.json");
    let mut request =
        Request::new(limits["gpa"][generation]["device"].as_str().unwrap().parse().unwrap());
    request.definitions.push(data("gpa"));
    request
}

pub fn compute_request(
    architecture: &str,
    definitions: &str,
    panels: Option<&str>,
    normalization: Normalization,
) -> Request {
    let mut request = Request::new(Hardware::Architecture(architecture.into()));
    request.definitions.push(data(definitions));
    (request.panels, request.normalization) = (panels.map(data), normalization);
    request
}

pub fn open(request: &Request) -> Catalog {
    Registry::builtin().open(request).unwrap()
}

pub fn panels(architecture: &str, normalization: Normalization) -> Catalog {
    open(&compute_request(
        architecture,
        "rocm/defs/compute_counter_defs.yaml",
        Some("rocm/panels"),
        normalization,
    ))
}

pub fn collectable(catalog: &Catalog) -> Vec<&Metric> {
    catalog.metrics().filter(|metric| catalog.scheduler().check(metric).is_ok()).collect()
}

/// A checker whose facts come from the vendor's names file and the reference limits alone.
pub fn graphics_checker(generation: &str) -> Checker {
    let limits = &read_json("block_limits.json")["gpa"][generation];
    let blocks = limits["blocks"].as_object().unwrap();
    let names =
        fs::read_to_string(data(&format!("gpa/public_counter_names_vk_{generation}.txt"))).unwrap();
    let facts = names.lines().map(|line| {
        let cells: Vec<_> = line.split(',').map(str::trim).collect();
        let index: usize = cells[0].parse().unwrap();
        let earlier = blocks.iter().filter(|(_, block)| number(&block["first_index"]) <= index);
        let (name, block) = earlier.max_by_key(|(_, block)| number(&block["first_index"])).unwrap();
        let (offset, events) =
            (index - number(&block["first_index"]), number(&block["events_per_instance"]));
        let fact = Fact {
            group: (name.clone(), (offset / events) as u32),
            slots: number(&block["max_discrete"]),
            event: (offset % events) as u32,
            stage: block["sq_stage"].as_str().map(Into::into),
            is_texture: block["isolated_from_stage_sq"] == true,
            timestamp_kind: (block["timestamp"] == true)
                .then(|| cells[1].contains("TOP_TO").into()),
            accumulates: None,
        };
        (cells[1].to_string(), fact)
    });
    Checker { facts: facts.collect(), shader_events: Some(number(&limits["max_sq_events"])) }
}

/// A checker whose facts come from the counters' names and the reference limits alone.
pub fn compute_checker(catalog: &Catalog) -> Checker {
    let limits = &read_json("block_limits.json")["aqlprofile"]["gfx9"]["counters_per_instance"];
    let names =
        catalog.metrics().flat_map(|metric| metric.inputs()).map(|&id| &catalog.counter(id).name);
    let facts = names.map(|name| {
        let block = name.split('_').next().unwrap().replace("SQC", "SQ");
        let accumulates = name.strip_suffix("_ACCUM").map(Into::into);
        (
            name.clone(),
            Fact {
                slots: number(&limits[&block]),
                group: (block, 0),
                accumulates,
                ..Fact::default()
            },
        )
    });
    Checker { facts: facts.collect(), shader_events: None }
}

/// How many values were compared, and the largest relative difference.
#[derive(Debug, Default)]
pub struct Agreement {
    pub values: usize,
    pub worst: f64,
    pub worst_name: String,
}

impl Agreement {
    fn add(&mut self, name: &str, ours: &Cell, theirs: &str) {
        let difference = match (ours, theirs.parse::<f64>()) {
            (Cell::Number(ours), Ok(theirs)) if *ours == theirs => 0.0,
            (Cell::Number(ours), Ok(theirs)) => {
                (ours - theirs).abs() / ours.abs().max(theirs.abs())
            }
            (Cell::Text(ours), _) if ours == theirs => 0.0,
            (Cell::Empty, _) if theirs.is_empty() => 0.0,
            _ => f64::INFINITY,
        };
        self.values += 1;
        if difference > self.worst || difference.is_nan() {
            (self.worst, self.worst_name) = (difference, format!("{name}: {ours:?}, not {theirs}"));
        }
    }
}

/// Our values against those of GPUPerfAPI's evaluator, on its synthetic inputs.
pub fn graphics_values() -> Agreement {
    let mut agreement = Agreement::default();
    for generation in GENERATIONS {
        let reference = read_json(&format!("gpa_eval/vk_{generation}.json"));
        let cases = reference["cases"].as_array().unwrap();
        let mut text = String::from("Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n");
        for (index, case) in cases.iter().enumerate() {
            for (name, value) in case["inputs"].as_object().unwrap() {
                writeln!(text, "{index},case {index},{name},{value}").unwrap();
            }
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let (catalog, results) =
            (open(&graphics_request(generation)), Results::read(&[&file]).unwrap());
        let mut constants = Constants::default();
        constants.set("TS_FREQ", reference["constants"]["ts_freq"].as_f64().unwrap());
        let evaluator =
            Evaluator::new(&catalog, &results, &Vec::from_iter(catalog.metrics()), &constants)
                .unwrap();
        for (kernel, case) in evaluator.kernels().zip(cases) {
            assert!(kernel.missing.is_empty(), "{:?}", kernel.missing[0].1);
            for value in &kernel.metrics {
                agreement.add(
                    &value.name(),
                    &value.cells[0].1,
                    &case["expected"][value.metric.name()].to_string(),
                );
            }
        }
    }
    agreement
}

/// Our values against the vendor's own analysis of a real MI200 run.
pub fn mi200_values() -> Agreement {
    let panels = Some("rocm/mixbench_2022/panels_gfx90a");
    let catalog = open(&compute_request(
        "gfx90a",
        "rocm/defs/counter_defs.yaml",
        panels,
        Normalization::PerWave,
    ));
    let mut results = Results::read(&[data("rocm/mixbench_2022/mi200")]).unwrap();
    results.combine_kernels("all").unwrap();
    let evaluator = Evaluator::new(
        &catalog,
        &results,
        &Vec::from_iter(catalog.metrics()),
        &Constants::default(),
    )
    .unwrap();
    let kernel = evaluator.kernels().next().unwrap();
    assert_eq!(kernel.dispatches, 167);
    // Where we have no value at all, the vendor must have none either.
    let missing = kernel.missing.iter().map(|&(metric, _)| (metric, vec![("value", Cell::Empty)]));
    let mut agreement = Agreement::default();
    for (metric, cells) in
        kernel.metrics.iter().map(|value| (value.metric, value.cells.clone())).chain(missing)
    {
        let (table, name) = metric.name().split_once(':').unwrap();
        let mut file = csv::Reader::from_path(data(&format!(
            "rocm/mixbench_2022/mi200/prev_analysis/{table}.csv"
        )))
        .unwrap();
        let header = file.headers().unwrap().clone();
        let row = file.records().map(Result::unwrap).find(|row| &row[0] == name).unwrap();
        let theirs: Vec<_> = header
            .iter()
            .zip(&row)
            .skip(1)
            .filter(|(heading, _)| !["unit", "units", "alias"].contains(&&*heading.to_lowercase()))
            .collect();
        assert_eq!(theirs.len(), cells.len(), "{name}");
        for ((_, theirs), (_, ours)) in theirs.into_iter().zip(&cells) {
            agreement.add(metric.name(), ours, theirs);
        }
    }
    agreement
}
