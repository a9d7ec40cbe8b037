//! The traces of torch.profiler and rocprofv3.

mod bounds;
mod damage;
mod formats;
mod published;
mod rocprof;
mod torch;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use gpuscope::analysis::Profile;
use gpuscope::profile::{Batch, Command, LabelId, Span, SpanKind, StackId};

use crate::common::repository;

fn fixture(name: &str) -> PathBuf {
    repository("fixtures/traces").join(name)
}

fn text_of(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

fn save(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    fs::write(&path, content).unwrap();
    path
}

fn gzipped(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// A trace with all its records.
struct Read {
    profile: Profile,
    records: Batch,
}

impl Read {
    fn files(paths: &[impl AsRef<Path>]) -> gpuscope::Result<Self> {
        let profile = Profile::open_all(paths, None)?;
        let mut records = Batch::default();
        profile.for_each_chunk(|chunk| {
            records.push(chunk);
            Ok(())
        })?;
        records.commands.sort_by_key(|command| command.ticks.started);
        Ok(Self { profile, records })
    }

    fn fixture(name: &str) -> Self {
        Self::files(&[fixture(name)]).unwrap()
    }

    fn content(content: impl AsRef<[u8]>) -> gpuscope::Result<Self> {
        Self::files(&[save(crate::folder().path(), "trace", content)])
    }

    fn label(&self, id: LabelId) -> &str {
        self.profile.catalog.labels.get(&id).map_or("", |label| &label.text)
    }

    /// From the outermost frame to the innermost.
    fn stack(&self, mut id: StackId) -> Vec<String> {
        let catalog = &self.profile.catalog;
        let mut frames = Vec::new();
        while let Some(stack) = catalog.stacks.get(&id) {
            let frame = catalog.frames[&stack.frame];
            frames.insert(
                0,
                format!("{}:{} {}", self.label(frame.file), frame.line, self.label(frame.function)),
            );
            id = stack.prefix;
        }
        frames
    }

    fn spans(&self, kind: SpanKind) -> Vec<(&str, &Span)> {
        let mut spans: Vec<_> =
            self.records.spans.iter().filter(|span| span.kind == kind).collect();
        spans.sort_by_key(|span| (span.begin_ns, span.id));
        spans.into_iter().map(|span| (self.label(span.label), span)).collect()
    }

    fn span_names(&self, kind: SpanKind) -> Vec<&str> {
        self.spans(kind).into_iter().map(|(name, _)| name).collect()
    }

    fn name(&self, command: &Command) -> String {
        self.profile.catalog.name_of(&command.work).into_owned()
    }

    fn notices(&self) -> Vec<String> {
        self.profile.notices.iter().map(ToString::to_string).collect()
    }
}
