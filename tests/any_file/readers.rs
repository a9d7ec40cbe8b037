//! Each kind of file that gpuscope reads, and what users do with one.
//!
//! The seeded tests and the fuzzer both work from this table.

use std::fs;
use std::path::Path;

use gpuscope::MetricSource;
use gpuscope::backends::replay::Tape;
use gpuscope::internals::CardMetrics;

use crate::{blocks, seeds};

/// What the input is called in its folder.
pub const INPUT: &str = "input";

pub struct Reader {
    pub name: &'static str,
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Makes a file or a folder of the input.
    pub save: fn(&[u8], &Path),
    /// Arguments of `gpuscope`, where `{}` is the input, `{}/*` its CSV files, and `@` the folder of
    /// fixtures.
    pub commands: &'static [&'static str],
}

const PROFILE_COMMANDS: &[&str] = &[
    "report {}",
    "report {} --verbose --by queue --format csv",
    "report {} --from 1ms --to 9ms --by device --format json",
    "report {} @version-1/graph.gscope --by process",
    "report {} --arch gfx942 --defs @counters/counter_defs.yaml",
    "export {} --format perfetto -o -",
    "export {} --format chrome -o -",
    "export {} --format jsonl -o -",
    "export {} --format parquet -o -",
    "export {} --format html -o -",
    "export {} --format ireeprof -o -",
    "export {} @version-1/graph.gscope --format gscope --from 1ms -o -",
    "diff {} --against @version-1/graph.gscope",
    "clock {}",
    "kernels {}",
];

const TRACE_COMMANDS: &[&str] = &[
    "report {}",
    "report {} --by op",
    "report {} --by line",
    "report {} @traces/torch-2021.json --by module",
    "export {} --format perfetto -o -",
    "export {} --format jsonl -o -",
    "export {} --format html -o -",
    "diff {} --against {}",
];

const TABLES: &str = "7_agent_info.csv 7_hip_api_trace.csv 7_kernel_trace.csv \
                      7_marker_api_trace.csv 7_memory_allocation_trace.csv 7_memory_copy_trace.csv";

pub const READERS: &[Reader] = &[
    Reader {
        name: "profile",
        seeds: seeds::plain_profiles,
        save: save_framed,
        commands: PROFILE_COMMANDS,
    },
    Reader { name: "profile-frames", seeds: seeds::profiles, save, commands: &["report {}"] },
    Reader { name: "ireeprof", seeds: seeds::ireeprofs, save, commands: PROFILE_COMMANDS },
    Reader {
        name: "torch",
        seeds: || seeds::fixtures("traces", "torch.json torch-2021.json torch-rocm.json"),
        save,
        commands: TRACE_COMMANDS,
    },
    Reader {
        name: "rocprof-json",
        seeds: || seeds::fixtures("traces", "rocprofv3/results.json"),
        save,
        commands: TRACE_COMMANDS,
    },
    Reader {
        name: "rocprof-database",
        seeds: || seeds::fixtures("traces", "rocprofv3/results.db"),
        save,
        commands: &["report {}", "export {} --format jsonl -o -"],
    },
    Reader {
        name: "rocprof-csv",
        seeds: || vec![seeds::copy_of("traces/rocprofv3", TABLES)],
        save: save_folder,
        commands: &["report {}/*", "export {}/* --format jsonl -o -"],
    },
    Reader { name: "gzip", seeds: seeds::gzipped_traces, save, commands: &["report {}"] },
    Reader { name: "session-fixture", seeds: seeds::sessions, save, commands: &["replay {}"] },
    Reader {
        name: "machine-fixture",
        seeds: || {
            let others = seeds::fixtures("topology", "opencl.jsonl partitions.jsonl wsl.jsonl");
            [others, seeds::fixtures("nvidia", "four-gpus.jsonl")].concat()
        },
        save,
        commands: &[
            "topo --replay {} --partitions",
            "topo --replay {} --format json",
            "topo --replay {} --format svg",
            "topo --replay {} --best 2",
            "topo --replay {} --explain 1 2",
        ],
    },
    Reader {
        name: "sysfs",
        seeds: seeds::dumps,
        save: save_folder,
        commands: &[
            "topo --sysfs {}",
            "topo --sysfs {} --format svg",
            "topo --sysfs {} --explain 2 3",
        ],
    },
    Reader {
        name: "gpu_metrics",
        seeds: seeds::metric_tables,
        save: sample_metrics,
        commands: &[],
    },
    Reader {
        name: "code-object",
        seeds: || {
            seeds::fixtures(
                "embedding",
                "tiles-gfx942.hsaco tiles-host.o tiles-zstd.hipfb tiles.hipfb",
            )
        },
        save,
        commands: &["kernels {}"],
    },
    Reader {
        name: "ptx",
        seeds: || seeds::fixtures("embedding", "tiles.ptx"),
        save,
        commands: &["kernels {}"],
    },
    Reader {
        name: "definitions",
        seeds: || {
            let files = seeds::fixtures("counters", "counter_defs.yaml counter_defs_2024.yaml");
            files.into_iter().map(|it| seeds::folder([("counter_defs.yaml", it)])).collect()
        },
        save: save_folder,
        commands: &[
            "counters plan --arch gfx942 --defs {} --all",
            "counters eval --arch gfx942 --defs {} @counters/results --all",
        ],
    },
    Reader {
        name: "panels",
        seeds: || vec![seeds::copy_of("counters/panels", "0100_cache.yaml")],
        save: save_folder,
        commands: &[
            "counters plan --arch gfx942 --defs @counters/counter_defs.yaml --panels {} --all --fit 1",
            "counters eval --arch gfx942 --defs @counters/counter_defs.yaml --panels {} @counters/results --all --per wave",
        ],
    },
    Reader {
        name: "graphics-definitions",
        seeds: || {
            let names = "public_counter_definitions_gfx11.txt public_counter_names_vk_gfx11.txt \
                         public_counter_names_vk_gfx11_gfx1102.txt";
            let results = "Kernel_Name,TA0_BUSY,TA1_BUSY,CPF_BUSY,CPF_CYCLES\nk,1,2,3,4\n";
            let results = seeds::folder([("counter_collection.csv", results.into())]);
            vec![[seeds::copy_of("counters/graphics", names), results].concat()]
        },
        save: save_folder,
        commands: &[
            "counters plan --arch gfx1100 --defs {} --all",
            "counters list --arch gfx1102 --defs {} --hardware",
            "counters eval --arch gfx1100 --defs {} {} --all",
        ],
    },
    Reader {
        name: "results",
        seeds: seeds::results,
        save: save_folder,
        commands: &[
            "counters eval --arch gfx942 --defs @counters/counter_defs.yaml {} --all --format csv",
            "counters eval --arch gfx942 --defs @counters/counter_defs.yaml --panels @counters/panels {} --all --combine",
        ],
    },
    Reader {
        name: "results-database",
        seeds: || vec![seeds::copy_of("counters/rocprofv3", "7_results.db")],
        save: save_folder,
        commands: &["counters eval --arch gfx942 --defs @counters/counter_defs.yaml {} --all"],
    },
];

impl Reader {
    /// The parts of an input that can change in length without disturbing each other.
    pub fn parts<'a>(&self, input: &'a [u8]) -> Vec<&'a [u8]> {
        match self.name {
            "profile" => blocks::split(input).into_iter().map(|(.., content)| content).collect(),
            _ => vec![input],
        }
    }

    /// `input` with other content in one of its parts.
    pub fn with_part(&self, input: &[u8], index: usize, content: &[u8]) -> Vec<u8> {
        if self.name != "profile" {
            return content.into();
        }
        let mut all = blocks::split(input);
        all[index].2 = &content[..content.len().min(u16::MAX.into())];
        all.into_iter()
            .flat_map(|(kind, records, it)| blocks::plain_block(kind, records, it))
            .collect()
    }

    /// Saves `input` in the empty `folder`, and returns the arguments of one of the commands.
    pub fn prepare(&self, input: &[u8], choice: usize, folder: &Path) -> Option<Vec<String>> {
        let path = folder.join(INPUT);
        (self.save)(input, &path);
        Some(arguments(self.commands[choice.checked_rem(self.commands.len())?], &path))
    }
}

pub fn arguments(command: &str, input: &Path) -> Vec<String> {
    let expand = |word: &str| match (word, word.strip_prefix('@')) {
        ("{}", _) => vec![input.display().to_string()],
        ("{}/*", _) => {
            let paths = TABLES.split_whitespace().map(|name| input.join(name));
            paths.map(|path| path.display().to_string()).collect()
        }
        (_, Some(name)) => vec![format!("{}/{name}", seeds::FIXTURES)],
        _ => vec![word.into()],
    };
    command.split(' ').flat_map(expand).collect()
}

fn save(input: &[u8], path: &Path) {
    fs::write(path, input).unwrap();
}

fn save_framed(input: &[u8], path: &Path) {
    save(&blocks::frame(input), path);
}

/// The reverse of [`seeds::folder`]. A file whose name is not a plain one is left out.
fn save_folder(input: &[u8], root: &Path) {
    fs::create_dir(root).unwrap();
    let mut files = vec![(String::new(), Vec::new())];
    for line in input.split_inclusive(|&byte| byte == b'\n') {
        match line.strip_prefix(b"@@ ") {
            Some(name) => files.push((String::from_utf8_lossy(name).trim().into(), Vec::new())),
            None => files.last_mut().unwrap().1.extend(line),
        }
    }
    let is_plain = |part: &str| part.starts_with(char::is_alphanumeric);
    for (name, content) in files.iter().filter(|(name, _)| name.split('/').all(is_plain)) {
        let path = root.join(name);
        // One name may be asked for as both a file and a folder.
        let _ = fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, content));
    }
}

/// No command reads a table alone, so this saves it and then samples it.
fn sample_metrics(input: &[u8], devices: &Path) {
    fs::create_dir_all(devices.join("card")).unwrap();
    save(input, &devices.join("card/gpu_metrics"));
    let Ok(mut metrics) = CardMetrics::open(&Tape::default(), devices, &[("gfx942", "card")])
    else {
        return;
    };
    let count = metrics.series().unwrap().len();
    for value in (0..2).flat_map(|_| metrics.sample().unwrap()) {
        assert!(value.series < count && value.value.is_finite());
    }
}
