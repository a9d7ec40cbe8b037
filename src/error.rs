//! The error type of the whole crate.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

/// The result of a gpuscope call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in a form that callers can match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The caller, or a file, gave something malformed.
    InvalidArgument,
    /// A value lies outside its range, or past a stated limit.
    OutOfRange,
    /// The call is well formed, but the state that it needs does not hold.
    FailedPrecondition,
    /// The hardware, driver or fact is absent from this machine.
    Unavailable,
    /// The backend or platform has no such operation.
    Unimplemented,
    /// Stored data is damaged.
    DataLoss,
    /// The operating system refused a read or a write.
    Io,
    /// The reader of a pipe has gone away.
    ClosedPipe,
    /// A driver, or gpuscope, broke its own contract. A stored kind that is unknown reads as this.
    #[serde(other)]
    Internal,
}

/// An error: its kind, its cause and, where one is known, its remedy.
///
/// It is plain data, so that a fixture can record it and replay it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    #[serde(default)]
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),* $(,)?) => {$(
        #[doc = concat!("An error of kind [`ErrorKind::", stringify!($kind), "`].")]
        pub fn $name(message: impl Into<String>) -> Self {
            Self::new(ErrorKind::$kind, message)
        }
    )*};
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), remedy: None }
    }

    constructors! {
        invalid_argument => InvalidArgument,
        out_of_range => OutOfRange,
        failed_precondition => FailedPrecondition,
        unavailable => Unavailable,
        unimplemented => Unimplemented,
        data_loss => DataLoss,
        internal => Internal,
    }

    /// Adds what the user can do about it.
    #[must_use]
    pub fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }

    /// Puts a file, line or device in front of the message.
    #[must_use]
    pub fn at(mut self, place: impl Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// The kind, for matching.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What the user can do about it.
    pub fn remedy(&self) -> Option<&str> {
        self.remedy.as_deref()
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::BrokenPipe => ErrorKind::ClosedPipe,
            _ => ErrorKind::Io,
        };
        Self::new(kind, error.to_string())
    }
}

/// Names the place of a failure: `File::open(path).at(path.display())?`.
pub trait At<T> {
    /// See [`Error::at`].
    fn at(self, place: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for Result<T, E> {
    fn at(self, place: impl Display) -> Result<T> {
        self.map_err(|error| error.into().at(place))
    }
}
