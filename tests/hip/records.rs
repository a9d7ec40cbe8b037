//! What a profile says of each command, beyond its times.

use std::collections::{BTreeMap, BTreeSet};

use gpuscope::profile::{CommandKind, MemoryAction, SpanKind};
use gpuscope::program::CodeFile;

use crate::rig::{RIG, RUNTIMES, Rig, assert_lacks, built, hsa_program};

#[test]
#[ignore = "needs the HIP runtimes"]
fn each_launch_has_its_thread_its_call_and_its_range() {
    for runtime in &RUNTIMES[..2] {
        let run = Rig { runtime, ..RIG }.hipload(&[], &[]).succeed();
        let (catalog, records) = (run.profile().catalog, run.records());
        let mut by_thread = BTreeMap::<_, u32>::new();
        let mut by_graph_launch = BTreeMap::<_, u32>::new();
        for command in &records.commands {
            let call = catalog.frames_of(command.stack).next().map(|frame| frame.function);
            let call = call.and_then(|label| catalog.text_of(label));
            let range = records.spans.iter().find(|span| {
                let covers = (span.begin_ns..span.end_ns).contains(&command.host.enqueue_begin_ns);
                span.kind == SpanKind::Range && span.thread == command.thread && covers
            });
            let found = (call, range.and_then(|span| catalog.text_of(span.label)));
            match &*catalog.name_of(&command.work) {
                "on_thread" => {
                    assert_eq!(found, (Some("hipLaunchKernel"), Some("thread")));
                    assert_eq!(command.launch, 0);
                    *by_thread.entry(command.thread).or_default() += 1;
                }
                "in_graph" => {
                    assert_eq!(found, (Some("hipGraphLaunch"), Some("graph")));
                    *by_graph_launch.entry(command.launch).or_default() += 1;
                }
                "copy between devices" => assert_eq!(call, Some("hipMemcpyPeerAsync")),
                _ => {}
            }
        }
        assert_eq!(Vec::from_iter(by_thread.into_values()), [500; 6]);
        assert_eq!(Vec::from_iter(by_graph_launch.into_values()), [300; 60]);
        let waits = records.spans.iter().filter(|span| span.kind == SpanKind::Wait);
        let names: BTreeSet<_> = waits.filter_map(|span| catalog.text_of(span.label)).collect();
        assert!(names.contains("hipEventSynchronize"), "{names:?}");
    }
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn transfers_have_their_direction_their_bytes_and_their_edge() {
    for runtime in RUNTIMES {
        let run = Rig { runtime, ..RIG }.hipload(&[], &["brief"]).succeed();
        let (catalog, records) = (run.profile().catalog, run.records());
        let mut transfers = BTreeMap::<_, u32>::new();
        for command in records.commands.iter().filter(|it| it.work.kind != CommandKind::Kernel) {
            *transfers.entry((command.work.kind, command.work.bytes)).or_default() += 1;
            if command.work.kind == CommandKind::CopyPeer {
                let name = &catalog.queues[&command.queue].name;
                assert!(name.ends_with("GPU 0 to GPU 1 (xGMI, direct GPU fabric)"), "{name}");
            }
        }
        let expected = [
            ((CommandKind::CopyHostToDevice, 2 << 20), 3),
            ((CommandKind::CopyDeviceToHost, 1 << 20), 3),
            ((CommandKind::CopyBuffer, 512 << 10), 3),
            ((CommandKind::CopyBuffer, 1001), 1),
            ((CommandKind::CopyBuffer, 256 * 7), 1),
            ((CommandKind::FillBuffer, 256 << 10), 3),
            ((CommandKind::CopyPeer, 3 << 20), 1),
        ];
        assert_eq!(transfers, expected.into(), "{runtime}");
        for action in [MemoryAction::Allocate, MemoryAction::Free] {
            let events =
                records.memory.iter().filter(|it| (it.action, it.bytes) == (action, 3 << 20));
            let mut gpus: Vec<_> = events.map(|it| catalog.devices[&it.device].index).collect();
            gpus.sort();
            assert_eq!(gpus, [0, 1, 2, 3], "{runtime}");
        }
        assert!(catalog.attachments.contains_key("topology"));
    }
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_kernel_has_the_hash_and_the_resources_of_its_code_object() {
    let catalog = hsa_program("hsaload", "start launch").profile().catalog;
    let file = CodeFile::open(built("hipload.hsaco")).unwrap().select(None).unwrap();
    let stated = &file.kernels.iter().find(|kernel| kernel.info.name == "tiny").unwrap().info;
    let kernel = catalog.kernels.values().next().unwrap();
    let program = &catalog.programs[&kernel.program];
    assert_eq!((&*program.name, &program.hash), ("hipload.hsaco", &file.program.hash));
    assert_eq!(kernel.vgprs, stated.vgprs.map(|count| count.next_multiple_of(8)));
    assert_eq!(kernel.sgprs, stated.sgprs.map(|count| count.next_multiple_of(8)));
    assert_eq!(kernel.simd_width, stated.simd_width);

    let catalog = RIG.hipload(&[], &["brief"]).succeed().profile().catalog;
    let named = |name| catalog.kernels.values().filter(move |kernel| kernel.name == name);
    assert_eq!(named("void mangled<3>(int*)").next().unwrap().local_bytes, Some(512));
    assert_eq!(named("on_each_gpu").count(), 1);
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn ranks_that_see_one_gpu_under_other_numbers_share_its_device_and_clock() {
    let line = "for gpus in 2 1,2 2,3; do ROCR_VISIBLE_DEVICES=$gpus \"$0\" brief; done";
    let run = RIG.script(line).succeed();
    let catalog = run.profile().catalog;
    assert_eq!((catalog.processes.len(), catalog.devices.len(), catalog.clocks.len()), (3, 3, 3));
    crate::truth::assert_true(&run);
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_signal_that_is_used_again_times_each_launch_and_so_does_a_second_runtime() {
    let run = hsa_program("hsaload", "start launch stop start launch");
    run.assert_timed(&[("tiny", 20)]);
    crate::truth::assert_true(&run);
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_batch_with_one_ring_is_timed_whole_also_where_the_queue_wraps() {
    let run = hsa_program("hsaload", "start batch batch batch batch batch");
    run.assert_timed(&[("tiny", 100)]);
    crate::truth::assert_true(&run);
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn launches_that_share_a_signal_are_counted_and_get_no_times() {
    let run = hsa_program("hsaload", "start share launch");
    assert_eq!(run.kernels()["tiny"], (13, 10));
    assert!(run.stderr().contains("share a completion signal"), "{}", run.stderr());
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_refused_copy_has_failed_and_blocking_ones_are_counted() {
    let run = hsa_program("hsaload", "start copy launch");
    let listing = run.listing();
    assert_eq!(listing[..3], ["copy buffer 100", "fill buffer 8192", "copy device to host 4096"]);
    assert_eq!(run.records().commands[0].outcome, gpuscope::profile::Outcome::Failed);
    run.assert_timed(&[("tiny", 10)]);
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_roctx_range_is_recorded_or_counted_as_missed() {
    let run = hsa_program("hsaload", "push start push marks pop pop");
    assert_eq!(run.listing(), ["span: mark", "span: started", "span: pushed"]);
    assert_lacks(&run, "dropped 1 records: they end ROCTX ranges that began before");
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn the_work_of_amds_opencl_is_left_to_the_opencl_layer() {
    let run = hsa_program("as-opencl", "start launch copy");
    let records = run.records();
    assert!(records.commands.is_empty() && records.memory.is_empty() && records.spans.is_empty());
    assert!(!run.stderr().contains("HSA"), "{}", run.stderr());
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_gpus_metrics_come_with_its_commands() {
    let run = RIG.hipload(&[], &["brief"]);
    let devices = run.folder.path().join("devices");
    std::fs::create_dir_all(devices.join("0000:10:00.0")).unwrap();
    std::fs::write(devices.join("0000:10:00.0/gpu_busy_percent"), "42\n").unwrap();
    let run = run.env("GPUSCOPE_PCI_DEVICES", devices).succeed();
    let (catalog, records) = (run.profile().catalog, run.records());
    let first_gpu = catalog.devices.values().find(|device| device.index == 0).unwrap();
    assert_eq!(catalog.series[&records.metrics[0].series].pci_address, first_gpu.pci_address);
    assert_eq!(records.metrics[0].value, 42.0);
}
