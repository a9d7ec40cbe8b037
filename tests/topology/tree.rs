//! Synthetic KFD trees.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpuscope::topology::Topology;

use crate::common::{gpuscope, stdout};

pub const HYPERTRANSPORT: u32 = 1;
pub const PCIE: u32 = 2;
pub const QPI: u32 = 5;
pub const XGMI: u32 = 11;

/// `gpuscope`, clear of the user's own settings for AMD GPUs.
pub fn command(subcommand: &str) -> Command {
    let mut command = gpuscope();
    for variable in ["ROCR_VISIBLE_DEVICES", "HSA_FORCE_FINE_GRAIN_PCIE", "GPUSCOPE_PCI_DEVICES"] {
        command.env_remove(variable);
    }
    command.arg(subcommand);
    command
}

/// What a `topo` command finds.
#[track_caller]
pub fn topology_of(command: &mut Command) -> Topology {
    serde_json::from_str(&stdout(command.args(["--format", "json"]))).unwrap()
}

pub fn put(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    // Overwriting in place makes some file systems wait for the disk.
    let _ = std::fs::remove_file(path);
    std::fs::write(path, content).unwrap();
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
        .into_iter()
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .collect()
}

pub struct Tree {
    folder: tempfile::TempDir,
    nodes: Vec<BTreeMap<String, u64>>,
}

impl Tree {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), nodes: Vec::new() }
    }

    /// CPUs 0 and 1, with GPUs 2 and 3 in a hive on the first, and 4 and 5 on the second.
    pub fn two_sockets(between: u32) -> Self {
        let mut tree = Self::new();
        let cpus = [tree.cpu(), tree.cpu()];
        tree.both_ways(0, 1, between, 32, 0);
        for cpu in cpus {
            let pair = [(); 2].map(|()| tree.gpu(cpu, &[("hive_id", 77_700_000_001 + cpu as u64)]));
            tree.both_ways(pair[0], pair[1], XGMI, 15, 50_000);
        }
        tree
    }

    /// Adds the routes over both sockets, as the kernel lists them.
    pub fn with_indirect_links(mut self) -> Self {
        let across = [
            (0, 4, 52),
            (0, 5, 52),
            (1, 2, 52),
            (1, 3, 52),
            (2, 4, 72),
            (2, 5, 72),
            (3, 4, 72),
            (3, 5, 72),
        ];
        for (a, b, weight) in across {
            self.link("p2p_links", a, b, [PCIE, weight, 0, 3]);
            self.link("p2p_links", b, a, [PCIE, weight, 0, if a < 2 { 1 } else { 3 }]);
        }
        self
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn file(&self, path: &str) -> PathBuf {
        self.path().join(path)
    }

    pub fn topo(&self) -> Command {
        let mut command = command("topo");
        command.arg("--sysfs").arg(self.path());
        command
    }

    #[track_caller]
    pub fn topology(&self) -> Topology {
        topology_of(&mut self.topo())
    }

    /// Changes a node's properties. `None` removes one.
    pub fn set(&mut self, node: usize, key: &str, value: Option<u64>) {
        match value {
            Some(value) => self.nodes[node].insert(key.into(), value),
            None => self.nodes[node].remove(key),
        };
        let text: String =
            self.nodes[node].iter().map(|(key, value)| format!("{key} {value}\n")).collect();
        put(&self.file(&format!("nodes/{node}/properties")), text);
    }

    pub fn set_memory(&self, node: usize, heap_type: u32) {
        let bank = format!("heap_type {heap_type}\nsize_in_bytes {}\n", 16u64 << 30);
        put(&self.file(&format!("nodes/{node}/mem_banks/0/properties")), bank);
    }

    fn node(&mut self, is_gpu: bool, properties: &[(&str, u64)]) -> usize {
        let node = self.nodes.len();
        let common = [
            ("cpu_cores_count", 0),
            ("simd_count", 0),
            ("io_links_count", 0),
            ("p2p_links_count", 0),
        ];
        self.nodes.push(
            common.iter().chain(properties).map(|&(key, value)| (key.into(), value)).collect(),
        );
        self.set(node, "mem_banks_count", Some(1));
        self.set_memory(node, is_gpu.into());
        put(
            &self.file(&format!("nodes/{node}/gpu_id")),
            format!("{}\n", if is_gpu { 100 + node } else { 0 }),
        );
        node
    }

    pub fn cpu(&mut self) -> usize {
        self.node(false, &[("cpu_cores_count", 16)])
    }

    /// A GPU on PCIe under `cpu`, whose driver uid is 100 plus its node.
    pub fn gpu(&mut self, cpu: usize, properties: &[(&str, u64)]) -> usize {
        let node = self.nodes.len() as u64;
        let usual = [
            ("simd_count", 256),
            ("simd_per_cu", 4),
            ("gfx_target_version", 90010),
            ("location_id", node << 8),
            ("drm_render_minor", 128 + node),
            ("unique_id", 0xabc0_0000_0000_0000 + (node << 48)),
        ];
        let gpu = self.node(true, &[&usual, properties].concat());
        self.link("io_links", cpu, gpu, [PCIE, 20, 32_000, 3]);
        self.link("io_links", gpu, cpu, [PCIE, 20, 32_000, 1]);
        gpu
    }

    pub fn link(&mut self, folder: &str, from: usize, to: usize, link: [u32; 4]) {
        let [kind, weight, bandwidth, flags] = link;
        let key = format!("{folder}_count");
        let index = self.nodes[from][&key];
        let text = format!(
            "type {kind}\nnode_from {from}\nnode_to {to}\nweight {weight}\nmax_bandwidth {bandwidth}\nflags {flags}\n"
        );
        put(&self.file(&format!("nodes/{from}/{folder}/{index}/properties")), text);
        self.set(from, &key, Some(index + 1));
    }

    pub fn both_ways(&mut self, a: usize, b: usize, kind: u32, weight: u32, bandwidth: u32) {
        self.link("io_links", a, b, [kind, weight, bandwidth, 1]);
        self.link("io_links", b, a, [kind, weight, bandwidth, 1]);
    }

    /// One CPU, and `cards` cards of `each` partitions in one hive.
    pub fn partitioned(cards: u64, each: u64) -> Self {
        let mut tree = Self::new();
        let cpu = tree.cpu();
        for part in 0..cards * each {
            let (card, location) = (part / each, 512 + part / each * 256 + part % each);
            let properties = [
                ("gfx_target_version", 90402),
                ("hive_id", 5),
                ("unique_id", 900 + card),
                ("location_id", location),
            ];
            let gpu = tree.gpu(cpu, &properties);
            for other in 0..part {
                let (weight, bandwidth) =
                    if other / each == card { (13, 819_200) } else { (41, 0) };
                tree.both_ways(gpu, other as usize + 1, XGMI, weight, bandwidth);
            }
        }
        tree
    }
}
