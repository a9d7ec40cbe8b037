//! The language of rocprofiler-compute's panels, and the GPUs that they are for.

use gpuscope::counters::*;

use crate::support::*;

fn two_dispatches() -> Results {
    read_csv("Kernel_Name,TCC_HIT,TCC_MISS\nk,30,10\nk,10,20").unwrap()
}

fn value_of(formula: &str) -> Result<Outcome, String> {
    evaluate(&with_rows(&[("Row", formula)]).unwrap(), &two_dispatches(), "Row", &[])
}

#[test]
fn formulas_mean_what_they_do_in_python() {
    for (formula, expected) in [
        ("SUM(NOISE_CLAMP(TCC_HIT - TCC_MISS, TCC_HIT))", 20.0),
        ("NOISE_CLAMP(SUM(TCC_MISS - TCC_HIT), 1)", 0.0),
        ("MAX(TCC_HIT / TCC_MISS if TCC_MISS != None else 0)", 3.0),
        ("MAX(TCC_HIT if TCC_MISS is not None else 0)", 30.0),
        ("MAX(TCC_HIT if None == TCC_MISS else 7)", 7.0),
        ("SUM(TCC_HIT) / SUM($denom)", 20.0),
        ("100 * SUM(TCC_HIT) / SUM(TCC_HIT + TCC_MISS + 5)", 50.0),
        ("-2 ** 2 + 2 ** -1 + 7 // 2 + +1e3", 999.5),
        ("MAX(MAX(TCC_HIT, 15), 1, 2) if not 0 else 1", 22.5),
    ] {
        assert_eq!(value_of(formula).unwrap().numbers(), [expected], "{formula}");
    }
}

#[test]
fn a_blank_value_has_a_reason() {
    for (formula, reason) in [
        ("None", "no formula"),
        ("SUM(TCC_HIT) / SUM(TCC_MISS * 0)", "divides by zero"),
        ("10 ** 400", "no finite number"),
    ] {
        let outcome = value_of(formula).unwrap();
        assert!(outcome.cells == [Cell::Empty] && outcome.notes[0].contains(reason), "{outcome:?}");
    }
}

#[test]
fn a_blank_input_leaves_its_dispatch_out_of_both_sums() {
    let results = read_csv("Kernel_Name,TCC_HIT,TCC_MISS\nk,30,10\nk,1000,").unwrap();
    let catalog = with_rows(&[("Row", "SUM(TCC_HIT) / SUM(TCC_MISS)")]).unwrap();
    let outcome = evaluate(&catalog, &results, "Row", &[]).unwrap();
    assert_eq!((outcome.numbers(), outcome.dispatches), (vec![3.0], 1));
}

#[test]
fn an_unreadable_formula_costs_only_its_own_row() {
    for bad in ["LATER(TCC_HIT)", "SUM(TCC_HIT", "TCC_HIT ~ 1", "TCC_HIT.where(1)", "3 > 2 > 1"] {
        let catalog = with_rows(&[("Bad", bad), ("Good", "SUM(TCC_HIT)")]).unwrap();
        assert_eq!(evaluate(&catalog, &two_dispatches(), "Good", &[]).unwrap().numbers(), [40.0]);
        let reason = evaluate(&catalog, &two_dispatches(), "Bad", &[]).unwrap_err();
        assert!(reason.contains("panel.yaml:6: Bad: "), "{reason}");
    }

    let defs = std::fs::read_to_string(fixture("counter_defs.yaml")).unwrap();
    let defs = folder(&[("config.yaml", defs.replace("TCC_MISS,sum", "TCC_MISS,median"))]);
    let catalog = open(&request("gfx942", &defs)).unwrap();
    let value = |name| evaluate(&catalog, &two_dispatches(), name, &[]);
    assert_eq!(value("TCC_HIT_sum").unwrap().numbers()[0], 20.0);
    let reason = value("L2HitRate").unwrap_err();
    assert!(reason.contains("config.yaml:83: TCC_MISS_sum: expected sum, avr"), "{reason}");
    let mut plan = command("counters plan --arch gfx942 --all --defs");
    assert!(
        crate::common::stdout(plan.arg(defs.path()).args(["--format", "json"])).contains("median")
    );
}

#[test]
fn a_percent_of_peak_follows_from_its_row() {
    let cells = "SUM(TCC_HIT), peak: 80, pct_of_peak: true";
    let panel = panel(&[("Row", "0")]).replace("\"0\"", cells);
    let catalog = with_panels("gfx942", &folder(&[("panel.yaml", panel)])).unwrap();
    let outcome = evaluate(&catalog, &two_dispatches(), "Row", &[]).unwrap();
    assert_eq!(outcome.numbers(), [40.0, 80.0, 50.0]);
}

#[test]
fn each_collectable_is_taken_from_a_run_that_has_all_of_it() {
    let collectables = "hit_rate: SUM($hits) / SUM(End_Timestamp - Start_Timestamp)\nhits: TCC_HIT\n\
                        miss_rate: SUM(TCC_MISS) / SUM(End_Timestamp - Start_Timestamp)\n\
                        hbmBandwidth: 5\nlater: LATER(1)\n";
    let rows = [("Rate", "$hit_rate + $miss_rate"), ("Peak", "$hbmBandwidth"), ("Bad", "$later")];
    let panels = folder(&[
        ("gfx94x/panel.yaml", &*panel(&rows)),
        ("collectables/gfx94x_collectables.yaml", collectables),
    ]);
    let pass =
        |counter, end| format!("Kernel_Name,Start_Timestamp,End_Timestamp,{counter}\nk,0,{end},40");
    let passes = [
        ("1_counter_collection.csv", pass("TCC_HIT", 10)),
        ("2_counter_collection.csv", pass("TCC_MISS", 20)),
    ];
    let results = Results::read(&[folder(&passes)]).unwrap();
    for path in ["", "gfx94x", "gfx94x/panel.yaml"] {
        let catalog = with_panels("gfx942", &panels.path().join(path)).unwrap();
        let value = |name| evaluate(&catalog, &results, name, &[]);
        let rate = value("Rate").unwrap();
        assert_eq!((rate.numbers(), rate.origin), (vec![6.0], ValueOrigin::SeveralRuns));
        assert_eq!(value("Peak").unwrap().numbers(), [5.0]);
        assert!(value("Bad").unwrap_err().contains("collectables.yaml:5: later"));
    }
}

#[test]
fn any_architecture_that_the_definitions_name_is_listed_and_evaluated() {
    let defs = std::fs::read_to_string(fixture("counter_defs.yaml")).unwrap();
    for (target, architecture, has_limits) in [
        ("gfx1170", "gfx1170", true),
        ("amdgpu12.50-amd-amdhsa-unknown-gfx1250:xnack-", "gfx1250", true),
        ("gfx1250-strict", "gfx1250", true),
        ("gfx1154", "gfx1154", true),
        ("gfx1310", "gfx1310", false),
    ] {
        let defs = folder(&[("config.yaml", defs.replace("gfx90a", architecture))]);
        let catalog = open(&request(target, &defs)).unwrap();
        assert_eq!(
            evaluate(&catalog, &two_dispatches(), "TCC_HIT", &[]).unwrap().numbers()[0],
            20.0
        );
        let plans = |options: &str| {
            let mut plan =
                command(&format!("counters plan --arch {target} {options} SQ_WAVES --defs"));
            plan.arg(defs.path()).output().unwrap().status.success()
        };
        assert_eq!((plans(""), plans("--limit SQ=8")), (has_limits, true), "{target}");
    }
}

#[test]
fn a_panel_file_that_is_not_yaml_costs_only_its_rows() {
    let broken = panel(&[("Lost", "SUM(TCC_MISS)")]).replace('}', "]");
    let panels =
        folder(&[("a.yaml", broken.clone()), ("b.yaml", panel(&[("Good", "SUM(TCC_HIT)")]))]);
    let catalog = with_panels("gfx942", &panels).unwrap();
    assert_eq!(evaluate(&catalog, &two_dispatches(), "Good", &[]).unwrap().numbers(), [40.0]);
    assert!(matches!(&catalog.notes()[..], [note] if note.contains("a.yaml:6: ")));
    assert!(catalog.select(&["Lost"]).unwrap_err().remedy().unwrap().contains("a.yaml:6: "));

    for arguments in [&["list"][..], &["plan", "--all"], &["eval", "results", "--all"]] {
        let mut command = crate::common::gpuscope();
        command.current_dir(fixture("")).arg("counters").args(arguments);
        command.args(["--arch", "gfx942", "--defs", "counter_defs.yaml", "--panels"]);
        let output = crate::common::succeed(command.arg(panels.path()));
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(text.contains("1:Good") && text.contains("a.yaml:6: "), "{text}");
    }
    let alone = with_panels("gfx942", &folder(&[("a.yaml", broken)])).unwrap_err();
    assert!(alone.to_string().contains("a.yaml:6: "), "{alone}");
}

/// A row for the first of two kernels, which have these vector and accumulation registers.
fn registers(architecture: &str, row: &str, counts: [(u32, u32); 2]) -> Result<Outcome, String> {
    let rows = panel(&[("Vector", "AVG(Arch_VGPR)"), ("Accumulation", "AVG(Accum_VGPR)")]);
    let definitions = std::fs::read_to_string(fixture("counter_defs.yaml")).unwrap();
    let files =
        folder(&[("panel.yaml", rows), ("defs.yaml", definitions.replace("gfx942", architecture))]);
    let mut request = request(architecture, &files.path().join("defs.yaml"));
    request.panels = Some(files.path().join("panel.yaml"));

    let [(a, b), (c, d)] = counts;
    let csv = format!("Kernel_Name,Arch_VGPR,Accum_VGPR,TCC_HIT\nk,{a},{b},1\nother,{c},{d},1");
    let mut results = read_csv(csv).unwrap();
    results.retain_kernels(|name| name == "k");
    evaluate(&open(&request).unwrap(), &results, row, &[])
}

#[test]
fn vector_registers_that_rocprofiler_halved_are_doubled_or_unknown() {
    // gfx950 allocates eight at a time, so 12 is half of a count.
    let halved = registers("gfx950", "Vector", [(32, 0), (12, 0)]).unwrap();
    assert!(halved.numbers() == [64.0] && halved.notes[0].contains("doubled"), "{halved:?}");
    let apart = registers("gfx950", "Accumulation", [(32, 0), (12, 0)]).unwrap_err();
    assert!(apart.contains("among the vector ones"), "{apart}");

    let unknown = registers("gfx950", "Vector", [(32, 0), (16, 0)]).unwrap_err();
    assert!(unknown.contains("nothing shows whether"), "{unknown}");
    for (architecture, accumulation) in [("gfx950", 4), ("gfx942", 0)] {
        let right = registers(architecture, "Vector", [(32, 0), (12, accumulation)]).unwrap();
        assert_eq!((right.numbers(), right.notes.len()), (vec![32.0], 0));
    }
}
