//! Capture and replay of a runtime's own activity source.

use serde::{Deserialize, Serialize};

use crate::backends::privacy::Scrubber;
use crate::backends::tape::Tape;
use crate::profile::{Batch, Definition};
use crate::{ActivitySource, Error, Families, Result};

/// A backend's own source must not be taken for the session's.
fn channel_on(tape: &Tape) -> String {
    match tape.borrower() {
        Some(backend) => format!("activity of {backend}"),
        None => "activity".into(),
    }
}

/// Records what an [`ActivitySource`] gives, or gives it again from a fixture.
pub struct TapedActivity {
    tape: Tape,
    channel: String,
    families: Families,
    live: Option<Box<dyn ActivitySource>>,
}

/// A source can add records and then fail, so a reply holds both.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Reply {
    records: Batch,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

impl TapedActivity {
    /// Passes `source` through `tape`. A tape that replays never calls it.
    pub fn new(tape: &Tape, source: Box<dyn ActivitySource>) -> Result<Self> {
        Self::on_channel(tape.clone(), channel_on(tape), Some(source))
    }

    /// The source that a fixture recorded, if it has one.
    pub fn recorded(tape: &Tape) -> Result<Option<Self>> {
        if !tape.has_reply(&channel_on(tape), "families") {
            return Ok(None);
        }
        Self::on_channel(tape.clone(), channel_on(tape), None).map(Some)
    }

    pub(super) fn on_channel(
        tape: Tape,
        channel: String,
        live: Option<Box<dyn ActivitySource>>,
    ) -> Result<Self> {
        let ask = || Ok(live.as_ref().map_or(Families::empty(), |source| source.families()));
        let families = tape.ask_fact(&channel, "families", ask)?;
        Ok(Self { tape, channel, families, live })
    }

    fn ask(
        &mut self,
        query: &str,
        batch: &mut Batch,
        call: impl FnOnce(&mut dyn ActivitySource, &mut Batch) -> Result<()>,
    ) -> Result<()> {
        let mut reply = self.tape.ask(&self.channel, query, || {
            let mut records = Batch::default();
            let error =
                self.live.as_deref_mut().and_then(|source| call(source, &mut records).err());
            if self.tape.is_capturing() {
                scrub(&mut records);
            }
            Ok(Reply { records, error })
        })?;
        batch.append(&mut reply.records);
        reply.error.map_or(Ok(()), Err)
    }
}

/// Takes the user's paths out of the texts that can hold them.
fn scrub(records: &mut Batch) {
    for definition in &mut records.definitions {
        let texts = match definition {
            Definition::Program(program) => {
                vec![Some(&mut program.name), program.build_options.as_mut()]
            }
            Definition::Kernel(kernel) => vec![Some(&mut kernel.name)],
            Definition::Label(label) => vec![Some(&mut label.text)],
            _ => continue,
        };
        for text in texts.into_iter().flatten() {
            Scrubber::of_this_user().scrub_paths(text);
        }
    }
}

impl ActivitySource for TapedActivity {
    fn families(&self) -> Families {
        self.families
    }

    fn describe(&mut self, batch: &mut Batch) -> Result<()> {
        self.ask("describe", batch, |source, batch| source.describe(batch))
    }

    fn start(&mut self, families: Families) -> Result<()> {
        self.ask("start", &mut Batch::default(), |source, _| source.start(families))
    }

    fn collect(&mut self, batch: &mut Batch) -> Result<()> {
        self.ask("collect", batch, |source, batch| source.collect(batch))
    }

    fn stop(&mut self, batch: &mut Batch) -> Result<()> {
        self.ask("stop", batch, |source, batch| source.stop(batch))
    }
}
