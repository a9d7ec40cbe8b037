//! ROCm's `counter_defs.yaml`, in schema 1 and in the unversioned layout of 2024.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_saphyr::Spanned;

use super::yaml::{self, Entries};
use crate::counters::expr::{Expr, infix};
use crate::counters::input::{Place, too_many};
use crate::counters::symbols::check_name;
use crate::counters::{Block, CatalogBuilder, MetricInfo};
use crate::{At, Error, ErrorKind, Result};

const FILE_NAMES: [&str; 3] = ["counter_defs.yaml", "config.yaml", "sdk_config.yaml"];
const MAX_BLOCKS: usize = 1024;

/// The definition files at these paths or, if there are none, in the ROCm install.
pub(in crate::counters) fn locate(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let find = |path: &Path| {
        if !path.is_dir() {
            return path.metadata().map(|_| path.into()).at(path.display());
        }
        let folders = [path.into(), path.join("share/rocprofiler-sdk")];
        let mut files =
            folders.iter().flat_map(|folder: &PathBuf| FILE_NAMES.map(|name| folder.join(name)));
        files.find(|file| file.is_file()).ok_or_else(|| {
            Error::invalid_argument("it holds no counter definitions").at(path.display())
        })
    };
    if !paths.is_empty() {
        return paths.iter().map(|path| find(path)).collect();
    }
    let mut chosen = ["ROCPROFILER_METRICS_PATH", "ROCM_PATH"].into_iter().filter_map(env::var_os);
    let install =
        PathBuf::from(chosen.find(|value| !value.is_empty()).unwrap_or("/opt/rocm".into()));
    find(&install).map(|file| vec![file]).map_err(|_| {
        Error::unavailable(format!("there is no counter_defs.yaml in {}", install.display())).with_remedy(
            "install rocprofiler-sdk, set ROCM_PATH, or give --defs: a counter_defs.yaml, or a folder of GPUPerfAPI's text files",
        )
    })
}

#[derive(Deserialize)]
struct Definition {
    #[serde(default)]
    architectures: Vec<String>,
    block: Option<String>,
    event: Option<u32>,
    expression: Option<Spanned<String>>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    description: Option<String>,
    definitions: Vec<Spanned<Definition>>,
}

#[derive(Deserialize)]
struct Versioned {
    #[serde(rename = "counters-schema-version")]
    version: Option<Spanned<u32>>,
    #[serde(default)]
    counters: Vec<Entry>,
}

#[derive(Deserialize)]
struct Unversioned {
    description: Option<String>,
    architectures: Entries<Spanned<Definition>>,
}

/// A file in either layout. The unversioned one has a key for each counter.
struct File(Versioned);

impl<'de> Deserialize<'de> for File {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(File(Versioned { version: None, counters: Vec::new() }))
    }
}

impl<'de> Visitor<'de> for File {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("counter definitions")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if name == "rocprofiler-sdk" {
                let mut versioned: Versioned = map.next_value()?;
                self.0.version = versioned.version;
                self.0.counters.append(&mut versioned.counters);
                continue;
            }
            let Unversioned { description, architectures } = map.next_value()?;
            let definitions = architectures.0.into_iter().map(|(names, mut definition)| {
                definition.value.architectures =
                    names.split('/').map(|name| name.trim().into()).collect();
                definition
            });
            self.0.counters.push(Entry { name, description, definitions: definitions.collect() });
        }
        Ok(self)
    }
}

pub(in crate::counters) fn read(
    builder: &mut CatalogBuilder,
    files: &[PathBuf],
    architecture: &str,
) -> Result<()> {
    let mut architectures = BTreeSet::new();
    for (index, path) in files.iter().enumerate() {
        let File(file) = yaml::read(path)?;
        if let Some(version) = file.version.as_ref().filter(|version| version.value != 1) {
            let message = format!(
                "schema {} is not one that this gpuscope reads (1, and that of 2024)",
                version.value
            );
            return Err(Error::unimplemented(message).at(Place(path, version.referenced.line())));
        }
        builder.unversioned_schema |= index == 0 && file.version.is_none();
        for entry in file.counters {
            for mut definition in entry.definitions {
                let names = std::mem::take(&mut definition.value.architectures);
                if names.iter().any(|name| name.eq_ignore_ascii_case(architecture)) {
                    let expression = definition.value.expression.as_ref();
                    let place = Place(
                        path,
                        expression.map_or(definition.referenced, |text| text.referenced).line(),
                    );
                    let info = MetricInfo {
                        name: entry.name.clone(),
                        description: entry.description.as_deref().unwrap_or_default().trim().into(),
                        source: place.to_string(),
                        ..MetricInfo::default()
                    };
                    add(builder, info, &definition.value).at(place)?;
                }
                architectures.extend(names.iter().map(|name| name.to_ascii_lowercase()));
            }
        }
    }
    if architectures.contains(architecture) {
        return Ok(());
    }
    let known: Vec<_> = architectures.into_iter().take(64).collect();
    let paths: Vec<_> = files.iter().map(|path| path.display().to_string()).collect();
    let others =
        if known.is_empty() { String::new() } else { format!(", only for {}", known.join(", ")) };
    Err(Error::unavailable(format!("it defines no counter for {architecture}{others}"))
        .at(paths.join(", ")))
}

fn add(builder: &mut CatalogBuilder, info: MetricInfo, definition: &Definition) -> Result<()> {
    match (&definition.expression, &definition.block, definition.event) {
        (Some(expression), None, None) => {
            check_name(&info.name)?;
            let expr =
                match infix::parse(&expression.value, &mut builder.symbols, None).at(&info.name) {
                    Err(error) if error.kind() == ErrorKind::InvalidArgument => {
                        Expr::unreadable(&error.at(&info.source))
                    }
                    other => other?,
                };
            builder.add_parsed(info, expr, Vec::new())
        }
        (None, Some(block), Some(event)) => {
            if builder.blocks.position(block).is_none() {
                // Nothing is known of its slots, so it has none until the user gives it some.
                check_name(block)?;
                builder.blocks.0.push(Block::new(block, 0, 0));
                if builder.blocks.0.len() > MAX_BLOCKS {
                    return Err(too_many("blocks", MAX_BLOCKS));
                }
            }
            builder.add_counter(info, block, 0, event)
        }
        _ => Err(Error::invalid_argument(format!(
            "{} needs either an expression, or a block and an event",
            info.name
        ))),
    }
}
