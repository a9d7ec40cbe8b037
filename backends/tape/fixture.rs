//! The fixture file: JSON Lines, a header and then one raw reply a line.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{At, Error, Result};

/// The newest fixture version that this build reads, and the one that it writes.
pub const FIXTURE_VERSION: u32 = 2;

const MAX_FIXTURE_BYTES: u64 = 4 << 30;
const MAX_LINE_BYTES: u64 = 64 << 20;

/// Where a fixture's replies came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "origin", rename_all = "snake_case")]
pub enum Origin {
    /// A driver gave them.
    Captured {
        /// The machine or runtime, without any name that identifies it.
        on: String,
    },
    /// Someone made them up.
    Synthetic {
        /// What they stand for.
        about: String,
    },
}

impl std::fmt::Display for Origin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Captured { on } => write!(formatter, "captured on {on}"),
            Self::Synthetic { about } => write!(formatter, "synthetic: {about}"),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub gpuscope_fixture: u32,
    #[serde(flatten)]
    pub origin: Origin,
}

/// One line after the header.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Exchange<Text, Reply> {
    pub channel: Text,
    pub query: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Reply>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

#[derive(Clone)]
pub(super) struct Recorded {
    pub line: usize,
    /// `None` is a JSON null.
    pub reply: Result<Option<Box<RawValue>>>,
}

/// The replies of a fixture that have not been replayed yet.
pub(super) struct Fixture {
    pub name: String,
    pub origin: Origin,
    pub replies: HashMap<(String, String), VecDeque<Recorded>>,
    /// How many queries have found their reply missing or malformed.
    pub faults: u64,
}

impl Fixture {
    pub fn check_size(bytes: u64) -> Result<()> {
        if bytes > MAX_FIXTURE_BYTES {
            return Err(Error::out_of_range("a fixture holds at most 4 GiB"));
        }
        Ok(())
    }

    /// Takes the next reply to a query. With `keep_last`, the last one stays to be taken again.
    pub fn next_reply(&mut self, channel: &str, query: &str, keep_last: bool) -> Result<Recorded> {
        let next = match self.replies.get_mut(&(channel.into(), query.into())) {
            Some(replies) if keep_last && replies.len() == 1 => replies.front().cloned(),
            Some(replies) => replies.pop_front(),
            None => None,
        };
        let name = &self.name;
        next.ok_or_else(|| {
            Error::unavailable(format!("{name} has no reply to {query:?} on channel {channel:?}"))
        })
    }

    pub fn parse(name: &str, input: impl Read) -> Result<Self> {
        let mut input = BufReader::new(crate::text::decoded(input));
        let mut origin = None;
        let mut replies: HashMap<_, VecDeque<_>> = HashMap::default();
        let (mut text, mut total) = (String::new(), 0);
        for line in 1.. {
            let place = format_args!("{name}:{line}");
            text.clear();
            let length =
                (&mut input).take(MAX_LINE_BYTES + 1).read_line(&mut text).at(place)? as u64;
            total += length;
            Self::check_size(total).at(name)?;
            if length > MAX_LINE_BYTES {
                return Err(Error::out_of_range("a line holds at most 64 MiB").at(place));
            }
            if length == 0 {
                break;
            }
            for text in text.split('\r').map(str::trim).filter(|text| !text.is_empty()) {
                if origin.is_none() {
                    origin = Some(parse_header(text).at(place)?);
                    continue;
                }
                let exchange: Exchange<String, Box<RawValue>> = parse_line(text).at(place)?;
                let reply = exchange.error.map_or(Ok(exchange.reply), Err);
                let key = (exchange.channel, exchange.query);
                replies.entry(key).or_default().push_back(Recorded { line, reply });
            }
        }
        let origin =
            origin.ok_or_else(|| Error::invalid_argument("the fixture is empty").at(name))?;
        Ok(Self { name: name.into(), origin, replies, faults: 0 })
    }
}

fn parse_header(text: &str) -> Result<Origin> {
    #[derive(Deserialize)]
    struct Version {
        gpuscope_fixture: u32,
    }

    let Version { gpuscope_fixture: version } =
        parse_line(text).at("not the header of a gpuscope fixture")?;
    if version > FIXTURE_VERSION {
        let message =
            format!("fixture version {version} is newer than this build's, {FIXTURE_VERSION}");
        return Err(Error::unimplemented(message).with_remedy("update gpuscope"));
    }
    Ok(parse_line::<Header>(text)?.origin)
}

pub(crate) fn parse_line<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Error::invalid_argument(error.to_string().replace(" at line 1 column", " at column"))
    })
}
