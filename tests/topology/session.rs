//! A whole session on the HSA and KFD backends, captured and replayed with no runtime.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use gpuscope::backends::host::{self, now_ns};
use gpuscope::backends::replay::{Origin, Tape, TapedActivity, TapedSession};
use gpuscope::backends::{OpenOptions, Registry, hsa};
use gpuscope::profile::*;
use gpuscope::store::FileSink;
use gpuscope::topology::{DeviceKind, Topology};
use gpuscope::{ClockSource, Result};

use crate::clock::kfd_clock;
use crate::common::{installed, json, shared, stdout, succeed};
use crate::fakekfd::{in_own_process, on_machine, prepared};
use crate::tree::{command, topology_of};

const FLUSHES: u64 = 5;
const FAKE_COUNTER_HZ: f64 = 100e6;
const FOLDER: &str = "GPUSCOPE_TEST_FOLDER";

/// Stands for a GPU runtime. No kernel runs on the fake driver, so each dispatch is a pause
/// between two readings of its GPU's counter.
struct Runtime {
    uids: Vec<u32>,
    counter: Box<dyn ClockSource>,
    dispatched: u64,
}

impl ActivitySource for Runtime {
    fn families(&self) -> Families {
        Families::DISPATCH_EVENTS
    }

    fn describe(&mut self, batch: &mut Batch) -> Result<()> {
        let process = ProcessId(1);
        batch.definitions.extend([
            Definition::Process(Process {
                id: process,
                pid: 1,
                name: "runtime".into(),
                ..Process::default()
            }),
            Definition::Kernel(KernelInfo {
                id: KernelId(1),
                name: "pause".into(),
                ..Default::default()
            }),
        ]);
        for (id, &uid) in (1..).zip(&self.uids) {
            let (device, clock) = (DeviceId(id), ClockId(id));
            batch.definitions.extend([
                Definition::Device(DeviceInfo {
                    id: device,
                    name: format!("GPU {uid}"),
                    ..Default::default()
                }),
                Definition::Clock(Clock {
                    id: clock,
                    device,
                    driver_uid: Some(uid),
                    frequency_hz: Some(FAKE_COUNTER_HZ),
                    ..Default::default()
                }),
                Definition::Queue(QueueInfo {
                    id: QueueId(id),
                    process,
                    device,
                    clock,
                    ..Default::default()
                }),
            ]);
        }
        Ok(())
    }

    fn start(&mut self, _: Families) -> Result<()> {
        Ok(())
    }

    fn collect(&mut self, batch: &mut Batch) -> Result<()> {
        self.dispatched += 1;
        for (queue, &uid) in (1..).zip(&self.uids) {
            let enqueue_begin_ns = now_ns();
            let started = self.counter.sample(uid)?.device_ticks;
            std::thread::sleep(std::time::Duration::from_millis(2));
            let ended = self.counter.sample(uid)?.device_ticks;
            batch.commands.push(Command {
                id: self.dispatched,
                queue: QueueId(queue),
                work: Work::kernel(KernelId(1), [64, 0, 0], [0; 3]),
                ticks: Ticks { started, ended, ..Ticks::default() },
                host: HostTimestamps {
                    enqueue_begin_ns,
                    enqueue_end_ns: 0,
                    seen_done_ns: now_ns(),
                },
                ..Command::default()
            });
        }
        Ok(())
    }

    fn stop(&mut self, _: &mut Batch) -> Result<()> {
        Ok(())
    }
}

fn run_and_capture(folder: &Path) -> Result<()> {
    let tape = Tape::capture(
        Origin::Captured { on: "fakekfd".into() },
        File::create(folder.join("run.jsonl"))?,
    );
    let options = OpenOptions { tape: tape.clone(), ..OpenOptions::default() };
    let topology = Topology::discover(&mut *hsa::open(&options)?.topology()?)?;
    let content = serde_json::json!(topology);
    fs::write(folder.join("topology.json"), content.to_string())?;

    let uids = topology
        .ids_of(DeviceKind::Gpu)
        .filter_map(|id| topology.devices()[id].driver_uid)
        .collect();
    let runtime = Runtime { uids, counter: kfd_clock(&Tape::default()), dispatched: 0 };
    let activity = Box::new(TapedActivity::new(&tape, Box::new(runtime))?);
    let probe = Registry::builtin().probe_all(&options);
    let mut session = TapedSession::new(&tape, &probe, activity, Filter::default());
    let families = Families::DISPATCH_EVENTS | Families::DEVICE_METRICS;
    let info = SessionInfo {
        families,
        host: Some(HostInfo { name: String::new(), ..host::info() }),
        ..Default::default()
    };
    session.begin(&info, FileSink::create(folder.join("live.gscope"))?)?;
    let attachment = Definition::Attachment(Attachment { name: "topology".into(), content });
    session.add(Batch { definitions: vec![attachment], ..Batch::default() });
    (0..FLUSHES).try_for_each(|_| session.flush())?;
    session.end()?;
    tape.finish()
}

#[test]
#[ignore = "needs the HSA runtime and ../shared"]
fn a_captured_session_replays_to_the_same_edges_and_the_same_report() {
    // No metrics of an MI210 are recorded, so its first card borrows those of another.
    for (machine, address, card, gpus) in [
        ("phoenix-apu", "0000:64:00.0", "phoenix", 1),
        ("mi210-2hives-8", "0000:63:00.0", "rx6900xt", 8),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str| folder.path().join(name);
        let is_runtime = in_own_process(|runtime| {
            let device = file("pci").join(address);
            fs::create_dir_all(&device).unwrap();
            std::os::unix::fs::symlink(
                prepared("hwmon").join(card).join("hwmon"),
                device.join("hwmon"),
            )
            .unwrap();
            fs::copy(
                shared(&format!("data/amd/gpu_metrics/{card}/gpu_metrics")),
                device.join("gpu_metrics"),
            )
            .unwrap();
            on_machine(runtime, &prepared(machine)).env("FAKEKFD_EINTR", "3");
            runtime.env("GPUSCOPE_PCI_DEVICES", file("pci")).env(FOLDER, folder.path());
        });
        if is_runtime {
            return run_and_capture(&installed(FOLDER)).unwrap();
        }
        fs::remove_dir_all(file("pci")).unwrap();

        let live: Topology =
            serde_json::from_slice(&fs::read(file("topology.json")).unwrap()).unwrap();
        assert_eq!(
            topology_of(
                command("topo").args(["--backend", "hsa", "--replay"]).arg(file("run.jsonl"))
            ),
            live
        );

        let report = json(command("report").arg(file("live.gscope")).args(["--format", "json"]));
        let replayed = json(command("replay").arg(file("run.jsonl")).args(["--format", "json"]));
        assert_eq!(replayed, report);
        let pause = &report["commands"][0];
        assert_eq!(
            (&report["complete"], &pause["timed"]),
            (&true.into(), &(gpus * (FLUSHES + 1)).into()),
            "{report}"
        );
        assert!(pause["min_ns"].as_u64().unwrap() >= 1_900_000, "{pause}");

        succeed(command("replay").arg(file("run.jsonl")).arg("-o").arg(file("again.gscope")));
        // The two files are written in blocks of different sizes, which orders their rows.
        let [rows, again] = ["live.gscope", "again.gscope"].map(|name| {
            let rows =
                stdout(command("export").arg(file(name)).args(["--format", "jsonl", "-o", "-"]));
            rows.lines().map(String::from).collect::<BTreeSet<_>>()
        });
        assert_eq!(again, rows);
        assert_eq!(
            rows.iter().filter(|row| row.contains("socket_power")).count() as u64,
            FLUSHES + 1
        );
    }
}
