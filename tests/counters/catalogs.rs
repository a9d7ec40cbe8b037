//! From a GPU's ids to its catalog.

use gpuscope::ErrorKind;
use gpuscope::counters::*;

use crate::support::*;

fn gathered() -> Blocks {
    Blocks::gather(&["TA0", "TA1", "ATCL2", "GL2C0", "GL2C1"].map(|name| Block::new(name, 2, 4)))
}

fn instances(blocks: &Blocks) -> Vec<(&str, u32)> {
    blocks.0.iter().map(|block| (block.name.as_str(), block.instances)).collect()
}

#[test]
fn groups_are_gathered_into_blocks_by_name() {
    assert_eq!(instances(&gathered()), [("TA", 2), ("ATCL2", 1), ("GL2C", 2)]);
    let groups =
        ["TA10", "TA1", "TA0", "ATCL20", "ATCL21", "GE1"].map(|name| Block::new(name, 2, 4));
    assert_eq!(instances(&Blocks::gather(&groups)), [("TA", 3), ("ATCL2", 2), ("GE1", 1)]);
}

#[test]
fn a_limit_on_an_absent_block_is_fine_only_if_zero_or_streaming() {
    let mut blocks = gathered();
    blocks.set_slots("TD", Sampling::Discrete, 0).unwrap();
    blocks.set_slots("TD", Sampling::Streaming, 4).unwrap();
    assert!(
        blocks
            .set_slots("ATCL", Sampling::Discrete, 1)
            .unwrap_err()
            .to_string()
            .contains("no block ATCL")
    );
    assert_eq!(blocks, gathered());

    blocks.set_slots("ATCL2", Sampling::Discrete, 1).unwrap();
    blocks.set_slots("GL2C", Sampling::Streaming, 16).unwrap();
    let slots: Vec<_> =
        blocks.0.iter().map(|block| (block.discrete_slots, block.streaming_slots)).collect();
    assert_eq!(slots, [(2, 4), (1, 4), (2, 16)]);
}

fn identify(ids: &str) -> gpuscope::Result<Gpu> {
    ids.parse::<Hardware>()?.identify()
}

#[test]
fn the_revision_chooses_the_model() {
    let units = |ids| identify(ids).unwrap().constants.get("NUM_CUS");
    assert_eq!(
        [units("744C:C8"), units("1002:744c:cc"), units("0x744C:0xCE")],
        [Some(96.0), Some(84.0), Some(80.0)]
    );
    // With no revision, only what holds for every model is known.
    assert_eq!(units("1002:744C"), None);
    assert_eq!(identify("744C").unwrap().constants.get("NUM_SHADER_ENGINES"), Some(6.0));
    assert_eq!(identify("74A1:07").unwrap().architecture, "gfx942");
    assert_eq!(
        Hardware::Architecture("GFX942:sramecc+:xnack-".into()).identify().unwrap().generation,
        "cdna3"
    );
    assert_eq!(identify("744C:C8:1:2").unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn unsupported_hardware_is_refused_with_its_reason() {
    for (ids, api, reason) in [
        ("FFFF:00", Api::Vulkan, "not a known GPU"),
        ("744C:01", Api::Vulkan, "unknown revision"),
        ("6798:00", Api::Vulkan, "too old for Vulkan"),
        ("67B0:00", Api::DirectX12, "too old for DirectX 12"),
        ("67B0:00", Api::DirectX11, "no catalog of DirectX 11"),
        ("7300:00", Api::Vulkan, "no catalog of Vulkan"),
        ("74A1:00", Api::Vulkan, "no catalog of Vulkan"),
        ("10DE:2330:A1", Api::Compute, "NVIDIA"),
        ("8086:56A0", Api::Vulkan, "Intel"),
    ] {
        let mut request = Request::new(ids.parse().unwrap());
        request.api = Some(api);
        let error = open(&request).unwrap_err();
        let message = error.to_string();
        assert!(
            message.starts_with("hardware not supported: ") && message.contains(reason),
            "{ids}: {message}"
        );
        assert_eq!(error.kind(), ErrorKind::Unavailable);
    }
}

#[test]
fn a_users_generator_serves_new_hardware_and_replaces_a_built_in_one() {
    let generator = |_: Api, gpu: &Gpu, _: &Request| {
        let mut builder = CatalogBuilder::new(gathered());
        builder.add_counter(named("BUSY"), "TA", 1, 7)?;
        builder.add_metric(named(&format!("On{:X}", gpu.vendor)), Formula::Infix("2*BUSY"))?;
        Ok(builder)
    };
    let mut registry = Registry::builtin();
    registry.register(Api::Vulkan, 0x10de, &[], generator);
    registry.register(Api::Vulkan, 0x1002, &["seaisland", "volcanicisland", "gfx11"], generator);
    let metric = |ids: &str| {
        let mut request = Request::new(ids.parse().unwrap());
        request.api = Some(Api::Vulkan);
        registry.open(&request).map(|catalog| names(catalog.metrics()).concat())
    };
    assert_eq!(
        ["10DE:2330", "7300:00", "744C:C8"].map(|ids| metric(ids).unwrap()),
        ["On10DE", "On1002", "On1002"]
    );
    assert!(metric("67B0:00").unwrap_err().to_string().contains("too old"));
}

#[test]
fn flags_hide_the_derived_metrics_or_show_the_hardware() {
    let counts = [
        Visibility::empty(),
        Visibility::SHOW_HARDWARE,
        Visibility::all(),
        Visibility::HIDE_DERIVED,
    ]
    .map(|visibility| {
        let mut request = request("gfx1100", "graphics");
        request.visibility = visibility;
        let catalog = open(&request).unwrap();
        let hardware = catalog.metrics().filter(|metric| metric.is_hardware()).count();
        (catalog.metrics().count() - hardware, hardware)
    });
    assert_eq!(counts, [(5, 0), (5, 10), (0, 10), (0, 0)]);
}

#[test]
fn graphics_definitions_follow_the_sampling_the_tag_and_the_asic() {
    let mut request = request("gfx1102", "graphics");
    request.sampling = Sampling::Streaming;
    let catalog = open(&request).unwrap();
    assert_eq!(names(catalog.metrics()), ["TextureBusy", "ComputeWaves", "PixelWaves"]);
    let metric = catalog.select(&["texturebusy"]).unwrap()[0];
    assert_eq!((&*metric.info().group, &*metric.info().unit), ("Texture", "percentage"));
    assert!(metric.info().description.contains("#0 or #1"));
    let inputs: Vec<_> = metric
        .inputs()
        .iter()
        .map(|&id| catalog.counter(id))
        .map(|it| (&*it.name, it.instance, it.event))
        .collect();
    assert_eq!(inputs, [("TA0_BUSY", 0, 1), ("TA1_BUSY", 1, 2), ("CPF_BUSY", 0, 1)]);
}

#[test]
fn both_schemas_give_the_same_catalog() {
    let describe = |catalog: Catalog| -> Vec<_> {
        let inputs = |metric: &Metric| {
            Vec::from_iter(metric.inputs().iter().map(|&id| catalog.counter(id).clone()))
        };
        catalog
            .metrics()
            .map(|metric| {
                (metric.name().to_string(), metric.info().description.clone(), inputs(metric))
            })
            .collect()
    };
    let versioned = describe(compute());
    assert_eq!(versioned.len(), 9);
    assert_eq!(versioned, describe(open(&request("gfx942", "counter_defs_2024.yaml")).unwrap()));
}

#[test]
fn later_definitions_replace_earlier_ones() {
    let extra = folder(&[(
        "counter_defs.yaml",
        "L2HitRate: {architectures: {gfx942: {expression: TCC_READ}}}",
    )]);
    let mut request = request("gfx942", "counter_defs.yaml");
    request.definitions.push(extra.path().into());
    let catalog = open(&request).unwrap();
    let metrics = catalog.select(&["L2Hit*"]).unwrap();
    assert_eq!((metrics.len(), &*catalog.counter(metrics[0].inputs()[0]).name), (1, "TCC_READ"));
}

#[test]
fn names_are_found_loosely_and_mistakes_get_suggestions() {
    let catalog = with_panels("gfx942", "panels").unwrap();
    assert_eq!(
        names(catalog.metrics()),
        ["101:Hit Rate", "101:Hits", "101:Duration", "101:Waves", "102:Channel Hits"]
    );
    let selected = catalog.select(&["hit rate", "101:H*", "sq_waves", "L2HitRate"]).unwrap();
    assert_eq!(names(selected), ["101:Hit Rate", "101:Hits", "SQ_WAVES", "L2HitRate"]);
    assert_eq!(names(catalog.search(&["SHARE", "requests"])), ["101:Hit Rate"]);
    assert_eq!(
        catalog.select(&["InstructionPerWvae"]).unwrap_err().remedy(),
        Some("did you mean InstructionsPerWave?")
    );
}

#[test]
fn a_bad_definition_names_its_file_and_line() {
    let defs = |body: &str| {
        format!(
            "rocprofiler-sdk:\n  counters:\n  - name: A\n    definitions:\n    - architectures: [gfx942]\n{body}\n"
        )
    };
    for (text, expected) in [
        (defs("      expression: 2*A"), ":6: A: A is defined in terms of itself"),
        (defs("      block: SQ"), ":5: A needs either an expression, or a block and an event"),
        (defs("      block: SQ\n      event: many"), ":7: "),
        (
            defs("      block: SQ\n      event: 1").replace("name: A", "name: A B"),
            ":5: `A B` is not a name",
        ),
        ("rocprofiler-sdk:\n  counters-schema-version: 2\n".into(), ":2: schema 2 is not one"),
        (
            defs("      expression: '1'").replace("gfx942", "gfx950"),
            ": it defines no counter for gfx942, only for gfx950",
        ),
    ] {
        let folder = folder(&[("counter_defs.yaml", text)]);
        let message = open(&request("gfx942", &folder)).unwrap_err().to_string();
        assert!(message.contains(&format!("counter_defs.yaml{expected}")), "{message}");
    }

    let hardware = "0 , CPF_A , gpa_uint64";
    for (counters, metrics, expected) in [
        (
            hardware,
            "name=M\n[VKGfx11]\nCPF_A\neqn=0,1,+",
            "definitions_gfx11.txt:4: M: `1`: it is not a position among the 1 inputs",
        ),
        (
            hardware,
            "name=M\n[VKGfx11]\nCPF_A\neqn=0,0",
            "definitions_gfx11.txt:4: M: the equation leaves 2 values",
        ),
        (
            hardware,
            "name=M\n[VKGfx11]\nCPF_B\neqn=0",
            "definitions_gfx11.txt:4: M: `CPF_B` is not a hardware counter",
        ),
        (
            hardware,
            "\nname=M\n[VKGfx11]\nCPF_A\nname=N",
            "definitions_gfx11.txt:2: M has no `eqn=`",
        ),
        (hardware, "name=M\nunits=x", "definitions_gfx11.txt:2: `units` is not a key"),
        (
            hardware,
            "#include public_counter_definitions_gfx11.txt",
            "definitions_gfx11.txt:1: more than the limit of 32 included files",
        ),
        (
            "\n0 , TA0_A , gpa_uint64",
            "",
            "names_vk_gfx11.txt:2: index 0 is not in the block of `TA0_A`",
        ),
    ] {
        let folder = folder(&[
            ("public_counter_names_vk_gfx11.txt", counters),
            ("public_counter_definitions_gfx11.txt", metrics),
        ]);
        let message = open(&request("gfx1100", &folder)).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_device_of_the_topology_gives_its_catalog_and_its_size() {
    use gpuscope::topology::{Device, DeviceKind};

    let device = |kind, name: &str| Device {
        kind,
        name: name.into(),
        compute_units: Some(38),
        driver_uid: Some(7),
        ..Device::default()
    };
    let mut request = Request::for_device(&device(DeviceKind::Gpu, "gfx942")).unwrap();
    request.definitions.push(fixture("counter_defs.yaml"));
    assert_eq!(open(&request).unwrap().gpu().constants.get("SIMD_NUM"), Some(152.0));
    for device in [device(DeviceKind::Gpu, "NVIDIA H100"), device(DeviceKind::Cpu, "gfx942")] {
        let error = Request::for_device(&device).and_then(|request| open(&request)).unwrap_err();
        assert!(error.to_string().starts_with("hardware not supported"), "{error}");
    }
}
