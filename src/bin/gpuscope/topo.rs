//! `gpuscope topo`

mod answers;
mod matrix;
mod overview;

use std::path::PathBuf;
use std::process::ExitCode;

use gpuscope::Result;
use gpuscope::backends::replay::Tape;
use gpuscope::backends::{OpenOptions, Registry};
use gpuscope::text::printable;
use gpuscope::topology::{DeviceKind, Topology, svg};

use crate::files::write_file;
use crate::output::wrong_call;

/// Show the devices, and how each reaches the others' memory
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpuscope topo
  gpuscope topo --explain gpu0 gpu5
  gpuscope topo --best 4
  gpuscope topo --backend hsa --format json
  gpuscope topo --sysfs topology/ --format svg -o machine.svg
  gpuscope topo --replay machine.jsonl")]
pub struct Args {
    /// Ask this backend [default: $GPUSCOPE_BACKEND, or else the first that knows]
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// Read a copy of /sys/class/kfd/kfd/topology, in place of this machine's
    #[arg(long, value_name = "DIR", conflicts_with = "replay")]
    sysfs: Option<PathBuf>,
    /// Read a fixture from `gpuscope capture`, in place of this machine
    #[arg(long, value_name = "FIXTURE")]
    replay: Option<PathBuf>,
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Explain one pair, and how to copy from the first to the second (ids, or names as gpu0)
    #[arg(long, num_args = 2, value_names = ["FROM", "TO"], action = clap::ArgAction::Set)]
    explain: Vec<String>,
    /// Choose the N GPUs that are best connected to each other
    #[arg(long, value_name = "N", conflicts_with = "explain", value_parser = clap::value_parser!(u16).range(1..))]
    best: Option<u16>,
    /// Like --best, for N whole cards, where --best would take the partitions of one
    #[arg(long, value_name = "N", conflicts_with_all = ["explain", "best"], value_parser = clap::value_parser!(u16).range(1..))]
    best_cards: Option<u16>,
    /// Give each partition its own row, in place of one row a card
    #[arg(long, conflicts_with_all = ["explain", "best", "best_cards"])]
    partitions: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    Svg,
}

/// A dump stands for another machine, so this machine's other backends must not answer for it.
pub fn backend_for(chosen: Option<String>, has_dump: bool) -> Option<String> {
    chosen.or_else(|| has_dump.then(|| "kfd".into()))
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Some(mistake) = args.mistake() {
        wrong_call(mistake);
    }
    let tape = args.replay.as_deref().map_or_else(|| Ok(Tape::default()), Tape::open)?;
    let backend = backend_for(args.backend.clone(), args.sysfs.is_some());
    let options = OpenOptions { backend, tape, sysfs: args.sysfs.clone() };
    let probe = Registry::builtin().probe(&options)?;
    let (name, mut facts) = probe.topology()?;
    let topology = Topology::discover(facts.as_mut())?;

    // Where two drivers answer, the second is the first source of its own GPUs.
    let gpus = topology.ids_of(DeviceKind::Gpu).map(|id| &topology.devices()[id]);
    let mut names: Vec<_> = gpus.filter_map(|gpu| Some(gpu.sources.first()?.as_str())).collect();
    names.dedup();
    let mut source =
        format!("Source: {}", if names.len() > 1 { names.join(" and ") } else { name.into() });
    if let Some(origin) = options.tape.origin() {
        source += &format!(", from a fixture ({})", printable(&origin.to_string()));
    }
    if probe.opened.len() > 1 {
        source += "\nOther backends may know of other devices: --backend chooses one.";
    }

    let pair = args.explain.iter().map(|name| topology.find(name)).collect::<Result<Vec<_>>>()?;
    let as_json = args.format == Format::Json;
    write_file(&args.output, args.replay.as_slice(), |output| {
        let text = match (&pair[..], args.best, args.best_cards, args.format) {
            (&[from, to], ..) => answers::explain(&topology, from, to, as_json)?,
            (_, Some(count), ..) => answers::best(&topology, count.into(), as_json)?,
            (.., Some(count), _) => answers::best_cards(&topology, count.into(), as_json)?,
            (.., Format::Table) => overview::render(&topology, &source, args.partitions),
            (.., Format::Svg) => svg(&topology),
            (.., Format::Json) => {
                serde_json::to_writer_pretty(&mut *output, &topology)
                    .map_err(std::io::Error::from)?;
                String::new()
            }
        };
        Ok(writeln!(output, "{text}")?)
    })?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn mistake(&self) -> Option<&'static str> {
        let reads_dump =
            |name: &String| ["kfd", "hsa"].iter().any(|known| name.eq_ignore_ascii_case(known));
        if self.format == Format::Svg
            && (self.best.or(self.best_cards).is_some() || !self.explain.is_empty())
        {
            Some("--explain and --best print a table or JSON, not a picture")
        } else if self.sysfs.is_some() && !self.backend.as_ref().is_none_or(reads_dump) {
            Some("--sysfs is for the kfd and hsa backends")
        } else {
            None
        }
    }
}
