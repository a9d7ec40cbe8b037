//! Plays the recordings of several processes or hosts as one.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::alignment::Alignment;
use super::caveats::process_end;
use super::origin::{self, SessionOrigin};
use super::renumber::{Numbering, Renumbering};
use super::repeats::{Activity, Repeats};
use super::shared;
use crate::profile::*;
use crate::{Error, Result, text};

/// Several recordings as one: ids are made distinct, and host times are put on one clock.
///
/// It carries a list of [`SessionOrigin`]s, and a notice for each host that says how well it is aligned.
pub struct Merged {
    info: SessionInfo,
    members: Vec<Member>,
    /// The members that have a command in common. It takes two passes, so it is found only once.
    shared: Option<BTreeSet<[usize; 2]>>,
}

struct Member {
    recording: Box<dyn Recording>,
    info: SessionInfo,
    alignment: Alignment,
    label: String,
}

impl Merged {
    /// Merges `recordings`.
    pub fn new(mut recordings: Vec<Box<dyn Recording>>) -> Result<Self> {
        let infos = recordings.iter_mut().map(|recording| info_of(recording.as_mut()));
        let infos = infos.collect::<Result<Vec<_>>>()?;
        let (reference, alignments) = Alignment::of(&infos);
        let Some(mut info) = infos.get(reference).cloned() else {
            return Err(Error::invalid_argument("there is no profile to read"));
        };
        info.rank = None;
        info.ranks = None;
        info.job = None;
        info.families = infos.iter().map(|info| info.families).collect();
        if let Some(host) = &mut info.host {
            let shift_ns = alignments[reference].shift_ns();
            host.host_ns = host.host_ns.saturating_add(shift_ns);
            if shift_ns != 0 {
                host.boot.clear();
            }
        }
        let labels = labels(&infos, &recordings);
        let members = (recordings.into_iter().zip(infos).zip(alignments).zip(labels)).map(
            |(((recording, info), alignment), label)| Member { recording, info, alignment, label },
        );
        Ok(Self { info, members: members.collect(), shared: None })
    }

    fn shared_commands(&mut self) -> Result<&BTreeSet<[usize; 2]>> {
        if self.shared.is_none() {
            let mut recordings: Vec<&mut dyn Recording> = Vec::new();
            for member in &mut self.members {
                recordings.push(member.recording.as_mut());
            }
            self.shared = Some(shared::pairs(&mut recordings)?);
        }
        Ok(self.shared.get_or_insert_default())
    }
}

impl Recording for Merged {
    fn name(&self) -> &str {
        "the merged profile"
    }

    fn play(&mut self, sink: &mut dyn ProfileSink) -> Result<()> {
        sink.begin(&self.info)?;
        let (mut numbering, mut attached) = (Numbering::default(), HashMap::default());
        let (mut origins, mut notices) = (Vec::new(), AlignmentNotes::default());
        let mut repeats = Repeats::default();
        for Member { recording, info, alignment, label } in &mut self.members {
            let boot = info.host.as_ref().map_or("", |host| &host.boot);
            let mut relay = Relay {
                sink,
                label,
                renumbering: Renumbering::new(&mut numbering, boot, alignment.shift_ns()),
                attached: &mut attached,
                origins: None,
                exit: None,
                activity: Activity::default(),
                records: Batch::default(),
            };
            recording.play(&mut relay)?;
            let Relay { mut renumbering, origins: nested, exit, activity, .. } = relay;
            let error_ns = alignment.error_ns(renumbering.last_ns);
            notices.add(info, label, alignment, error_ns);
            let (processes, devices) = renumbering.members();
            let own = SessionOrigin {
                label: label.clone(),
                processes,
                devices,
                exit,
                lasted_ns: lasted_ns(
                    info,
                    renumbering.last_ns.saturating_sub(alignment.shift_ns()),
                ),
                ..SessionOrigin::of(info)
            };
            let first_origin = origins.len();
            origins.extend(nested.unwrap_or(vec![own]).into_iter().map(|mut origin| {
                origin.processes.iter_mut().for_each(|id| renumbering.process(id));
                origin.devices.iter_mut().for_each(|id| renumbering.device(id));
                origin.alignment_error_ns =
                    origin.alignment_error_ns.zip(error_ns).map(|(a, b)| a.saturating_add(b));
                origin.unix_offset_ns = (origin.unix_offset_ns)
                    .and_then(|offset| offset.checked_sub_unsigned(alignment.shift_ns()));
                origin.lasted_ns = origin
                    .lasted_ns
                    .map(|times| times.map(|ns| ns.saturating_add(alignment.shift_ns())));
                origin
            }));
            repeats.add(recording.name(), &activity, &origins[first_origin..]);
        }
        if repeats.needs_commands() {
            repeats.add_shared(self.shared_commands()?);
        }
        for origin in &mut origins {
            origin.devices.retain(|device| !numbering.shared_devices.contains(device));
        }
        let exit = SessionOrigin::worst_exit(&origins);
        let content =
            serde_json::to_value(origins).map_err(|it| Error::internal(it.to_string()))?;
        let attachment = Attachment { name: origin::ATTACHMENT.into(), content };
        sink.write(Chunk::Definitions(&[Definition::Attachment(attachment)]))?;
        sink.write(Chunk::Notices(&notices.finish(&self.info)))?;
        sink.write(Chunk::Notices(&repeats.notices()))?;
        sink.end(&Ending { error: None, exit })
    }
}

/// When a session began and when it made its last record, if it can be placed beside others.
fn lasted_ns(info: &SessionInfo, last_ns: u64) -> Option<[u64; 2]> {
    let host = info.host.as_ref().filter(|host| host.unix_ns != 0)?;
    Some([host.host_ns, last_ns.max(host.host_ns)])
}

/// The rank and host of each session, or where those do not tell them apart, its file.
fn labels(infos: &[SessionInfo], recordings: &[Box<dyn Recording>]) -> Vec<String> {
    let origins: Vec<_> = infos.iter().map(SessionOrigin::of).collect();
    let is_one_host = origins.iter().all(|origin| origin.host == origins[0].host);
    let label =
        |origin: &SessionOrigin| match (origin.rank, origin.host.as_ref().filter(|_| !is_one_host))
        {
            (Some(rank), Some(host)) => Some(format!("rank {rank} on {host}")),
            (Some(rank), None) => Some(format!("rank {rank}")),
            (None, host) => host.cloned(),
        };
    let labels: Option<Vec<_>> = origins.iter().map(label).collect();
    labels
        .filter(|labels| labels.iter().collect::<HashSet<_>>().len() == labels.len())
        .unwrap_or_else(|| recordings.iter().map(|recording| recording.name().into()).collect())
}

/// Plays a recording only as far as its beginning.
fn info_of(recording: &mut dyn Recording) -> Result<SessionInfo> {
    struct Peek(Option<SessionInfo>);

    impl ProfileSink for Peek {
        fn begin(&mut self, info: &SessionInfo) -> Result<()> {
            self.0 = Some(info.clone());
            Err(Error::internal("no more is wanted"))
        }

        fn write(&mut self, _: Chunk<'_>) -> Result<()> {
            Ok(())
        }

        fn end(&mut self, _: &Ending) -> Result<()> {
            Ok(())
        }
    }

    let mut peek = Peek(None);
    let outcome = recording.play(&mut peek);
    peek.0.map_or_else(|| outcome.map(|()| SessionInfo::default()), Ok)
}

/// Passes one member's records on.
struct Relay<'a> {
    sink: &'a mut dyn ProfileSink,
    label: &'a str,
    renumbering: Renumbering<'a>,
    /// The first attachment of each name.
    attached: &'a mut HashMap<String, serde_json::Value>,
    /// The member's own list, if it is itself a merged profile.
    origins: Option<Vec<SessionOrigin>>,
    exit: Option<Exit>,
    activity: Activity,
    records: Batch,
}

impl ProfileSink for Relay<'_> {
    fn begin(&mut self, _: &SessionInfo) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        let (records, label) = (&mut self.records, self.label);
        records.push(chunk);
        self.renumbering.apply(records);
        self.activity.add(records);
        records.definitions.retain_mut(|definition| match definition {
            Definition::Attachment(it) if it.name == origin::ATTACHMENT => {
                self.origins = Vec::deserialize(&it.content).ok();
                false
            }
            Definition::Attachment(it) => {
                let first = self.attached.entry(it.name.clone());
                if *first.or_insert_with(|| it.content.clone()) != it.content {
                    it.name = format!("{} of {label}", it.name);
                }
                true
            }
            Definition::Series(series) => {
                series.device = format!("{} ({label})", series.device);
                true
            }
            _ => true,
        });
        for notice in &mut records.notices {
            if let Notice::Dropped { cause, .. } | Notice::Incomplete { cause } = notice {
                *cause = format!("{label}: {cause}");
            } else if is_about_one_session(notice) {
                *notice = Notice::Note { text: format!("{label}: {notice}") };
            }
        }
        records.drain(|chunk| self.sink.write(chunk))
    }

    fn end(&mut self, ending: &Ending) -> Result<()> {
        self.exit = ending.exit;
        self.write(Chunk::Notices(ending.notice().as_slice()))
    }
}

/// Whether a note would mislead if it were read as one about the whole merge.
fn is_about_one_session(notice: &Notice) -> bool {
    let Notice::Note { text } = notice else { return false };
    text.starts_with("nothing was traced") || process_end(notice).is_some()
}

/// The widest bound of each host that is not on the common clock.
#[derive(Default)]
struct AlignmentNotes(std::collections::BTreeMap<String, Result<u64, &'static str>>);

impl AlignmentNotes {
    fn add(&mut self, info: &SessionInfo, label: &str, alignment: &Alignment, bound: Option<u64>) {
        let bound = match alignment {
            Alignment::Reference { .. } => return,
            Alignment::Unknown => Err("it recorded no wall clock, so it keeps its own times"),
            _ => bound.ok_or("it is placed by a wall clock whose error is unknown"),
        };
        let host = SessionOrigin::of(info).host.unwrap_or_else(|| label.into());
        let widest = self.0.entry(host).or_insert(bound);
        *widest = bound.max(*widest);
    }

    fn finish(self, common: &SessionInfo) -> Vec<Notice> {
        let common = SessionOrigin::of(common).host.unwrap_or_else(|| "the first profile".into());
        let text = |(host, bound)| match bound {
            Ok(ns) => format!("{host} is aligned with {common} to within {}", text::duration(ns)),
            Err(why) => format!("{host} is unaligned: {why}"),
        };
        self.0.into_iter().map(|host| Notice::Note { text: text(host) }).collect()
    }
}
