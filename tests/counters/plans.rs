//! The scheduler.

use std::collections::BTreeSet;

use gpuscope::counters::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::checker::Checker;
use crate::common::seeded;
use crate::support::*;

fn checked<'a>(catalog: &'a Catalog, names: &[&str]) -> Plan<'a> {
    let plan = catalog.scheduler().plan(&catalog.select(names).unwrap()).unwrap();
    Checker::of(catalog, None).check(catalog, &plan, None);
    plan
}

fn with_hardware(architecture: &str, definitions: &str) -> Catalog {
    let mut request = request(architecture, definitions);
    request.visibility = Visibility::SHOW_HARDWARE;
    open(&request).unwrap()
}

#[test]
fn nine_counters_of_a_block_with_four_slots_take_three_passes() {
    let catalog = with_hardware("gfx942", "counter_defs.yaml");
    let nine = ["HIT", "MISS", "READ", "WRITE", "ATOMIC", "EVICT", "PROBE", "STALL", "BUSY"]
        .map(|name| format!("TCC_{name}"));
    let plan = checked(&catalog, &nine.each_ref().map(String::as_str));
    assert_eq!(
        (plan.passes.len(), plan.lower_bound.passes, plan.lower_bound.block.as_deref()),
        (3, 3, Some("TCC"))
    );

    let metrics = catalog.select(&nine).unwrap();
    let message = catalog.scheduler().plan_within(&metrics, 1).unwrap_err().to_string();
    assert_eq!(
        message,
        "these metrics need at least 3 passes, not 1: 3 for block TCC, with 9 slots to fill and 4 a pass"
    );
    assert_eq!(catalog.scheduler().plan_within(&metrics, 3).unwrap().passes, plan.passes);
    let most = catalog.scheduler().plan_most(&metrics, 2).unwrap();
    assert_eq!((most.passes.len(), most.metrics.len(), most.left_out.len()), (2, 8, 1));
}

#[test]
fn a_block_with_no_slots_is_an_error_that_names_the_counter_and_the_block() {
    for (catalog, counter, block) in [
        (compute(), "XYZ_TICKS", "XYZ"),
        (with_hardware("gfx1100", "graphics"), "ATC_MISSES", "ATC"),
    ] {
        let message =
            catalog.scheduler().plan(&catalog.select(&[counter]).unwrap()).unwrap_err().to_string();
        assert!(
            message.ends_with(&format!(
                "counter {counter} cannot be collected: block {block} has no slots"
            )),
            "{message}"
        );
    }
    let mut request = request("gfx942", "counter_defs.yaml");
    request.slots = vec![("XYZ".into(), 1), ("SQ".into(), 1)];
    let catalog = open(&request).unwrap();
    let check = |name| catalog.scheduler().check(catalog.select(&[name]).unwrap()[0]);
    assert!(check("XYZ_TICKS").is_ok());
    assert!(check("Occupancy").unwrap_err().to_string().ends_with("block SQ has too few slots"));
}

#[test]
fn a_ratio_that_fits_one_pass_is_in_one_pass() {
    let catalog = with_hardware("gfx942", "counter_defs.yaml");
    // Filling in this order would put the hits in one pass and the misses in the next.
    let plan = checked(&catalog, &["TCC_STALL", "TCC_BUSY", "TCC_READ", "L2HitRate", "L2Traffic"]);
    assert_eq!(plan.metrics[3].passes.len(), 1);
    assert_eq!(names(plan.split_metrics().map(|placement| placement.metric)), ["L2Traffic"]);
}

#[test]
fn timestamps_stages_and_texture_units_are_kept_apart() {
    let catalog = with_hardware("gfx1100", "graphics");
    let plan = checked(
        &catalog,
        &["Time", "Latency", "TextureBusy", "ComputeWaves", "SQG_PS0_WAVES", "BusyTime"],
    );
    assert_eq!((plan.passes.len(), plan.lower_bound.passes, plan.pass_cap), (5, 5, Some(120)));
    assert_eq!(plan.metrics[5].passes.len(), 2);
}

/// Three events on each of 50 instances, with a cap of 120 counters.
fn wide(sampling: Sampling) -> Catalog {
    custom(sampling, || {
        let mut builder =
            CatalogBuilder::new(Blocks(vec![Block { instances: 50, ..Block::new("U", 4, 1) }]));
        builder.pass_cap = Some(120);
        for event in 0..3 {
            let inputs: Vec<_> = (0..50).map(|instance| format!("U{instance}_{event}")).collect();
            (0..).zip(&inputs).try_for_each(|(instance, name)| {
                builder.add_counter(named(name), "U", instance, event)
            })?;
            builder.add_metric(named(&format!("M{event}")), Formula::Infix(&inputs.join("+")))?;
        }
        builder.add_metric(named("Whole"), Formula::Infix("M0+M1+M2")).map(|()| builder)
    })
    .unwrap()
}

#[test]
fn the_cap_holds_until_it_is_lifted_and_never_splits_a_metric() {
    let catalog = wide(Sampling::Discrete);
    let parts = catalog.select(&["M?"]).unwrap();
    assert_eq!(catalog.scheduler().plan(&parts).unwrap().passes.len(), 2);
    assert_eq!(catalog.scheduler().without_pass_cap().plan(&parts).unwrap().passes.len(), 1);
    let whole = checked(&catalog, &["Whole"]);
    assert_eq!((whole.passes.len(), whole.pass_cap), (1, Some(150)));
}

#[test]
fn streaming_uses_its_own_limits() {
    assert_eq!(checked(&wide(Sampling::Streaming), &["M?"]).passes.len(), 3);
}

#[test]
fn a_metric_of_another_catalog_is_refused() {
    let (one, other) = (compute(), compute());
    assert!(one.scheduler().plan(&other.select(&["L2HitRate"]).unwrap()).is_err());
    assert!(one.scheduler().plan(&[]).unwrap().passes.is_empty());
}

/// A catalog with every kind of rule, whose metrics each add up some of its counters.
fn random_catalog(metrics: Vec<Vec<(usize, u32, u32)>>) -> Catalog {
    let shader = |stage: Option<&str>| Role::Shader { stage: stage.map(Into::into) };
    let roles = [
        Role::Plain,
        Role::Plain,
        Role::Texture,
        shader(None),
        shader(Some("PS")),
        shader(Some("CS")),
        Role::Timestamps { events_per_kind: 3 },
    ];
    let blocks: Vec<_> = (0..)
        .zip(roles)
        .map(|(index, role)| Block {
            instances: 2,
            role,
            ..Block::new(format!("B{index}"), 2 + index % 2, 0)
        })
        .collect();
    custom(Sampling::Discrete, move || {
        let mut builder = CatalogBuilder::new(Blocks(blocks.clone()));
        (builder.shader_events, builder.pass_cap) = (Some(3), Some(5));
        for (index, inputs) in metrics.iter().enumerate() {
            let mut terms = Vec::new();
            for &(block, instance, event) in inputs {
                let name = format!("B{block}_{instance}_{event}");
                builder.add_counter(named(&name), &blocks[block].name, instance, event)?;
                terms.push(if block == 1 && event < 2 {
                    format!("accumulate({name},HIGH_RES)")
                } else {
                    name
                });
            }
            builder.add_metric(named(&format!("M{index}")), Formula::Infix(&terms.join("+")))?;
        }
        Ok(builder)
    })
    .unwrap()
}

fn input() -> impl Strategy<Value = (usize, u32, u32)> {
    (
        prop_oneof![3 => 0..2_usize, 1 => 0..7_usize],
        prop_oneof![3 => Just(0), 1 => Just(1)],
        0..6_u32,
    )
}

/// The most of `metrics` that can be added whole to `passes`, by trying every way.
fn most_that_fit<'a>(
    checker: &Checker,
    metrics: &[BTreeSet<&'a str>],
    passes: &mut [BTreeSet<&'a str>],
) -> usize {
    let Some((first, rest)) = metrics.split_first() else { return 0 };
    let mut most = most_that_fit(checker, rest, passes);
    for index in 0..passes.len() {
        let joined = &passes[index] | first;
        if most < metrics.len()
            && checker.fault(&joined).is_none()
            && (index == 0 || !passes[index - 1].is_empty())
        {
            let before = std::mem::replace(&mut passes[index], joined);
            most = most.max(1 + most_that_fit(checker, rest, passes));
            passes[index] = before;
        }
    }
    most
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn every_plan_is_legal_and_repeatable(metrics in vec(vec(input(), 1..7), 1..14), passes in 1..4_usize) {
        let (catalog, twin) = (random_catalog(metrics.clone()), random_catalog(metrics));
        let (checker, all) = (Checker::of(&catalog, Some(3)), Vec::from_iter(catalog.metrics()));
        let plan = catalog.scheduler().plan(&all).unwrap();
        let cap = plan.pass_cap.map(|cap| cap as usize);
        checker.check(&catalog, &plan, cap);
        prop_assert_eq!(plan.metrics.len(), all.len());
        prop_assert_eq!(&plan.passes, &twin.scheduler().plan(&Vec::from_iter(twin.metrics())).unwrap().passes);

        let most = catalog.scheduler().plan_most(&all, passes).unwrap();
        checker.check(&catalog, &most, cap);
        prop_assert!(most.passes.len() <= passes && most.metrics.len() + most.left_out.len() == all.len());
    }

    #[test]
    fn small_plans_match_an_exhaustive_search(metrics in vec(vec(input(), 1..4), 4..8)) {
        let catalog = random_catalog(metrics);
        let (checker, scheduler) = (Checker::of(&catalog, Some(3)), catalog.scheduler().without_pass_cap());
        let inputs = |metric: &Metric| BTreeSet::from_iter(metric.inputs().iter().map(|&id| catalog.counter(id).name.as_str()));
        let fitting: Vec<_> = catalog.metrics().filter(|metric| checker.fault(&inputs(metric)).is_none()).collect();
        let sets: Vec<_> = fitting.iter().map(|metric| inputs(metric)).collect();
        let most = |passes| most_that_fit(&checker, &sets, &mut vec![BTreeSet::new(); passes]);

        let plan = scheduler.plan(&fitting).unwrap();
        checker.check(&catalog, &plan, None);
        prop_assert!(plan.passes.is_empty() || most(plan.passes.len() - 1) < sets.len());
        prop_assert_eq!(scheduler.plan_most(&fitting, 2).unwrap().metrics.len(), most(2));
    }
}
