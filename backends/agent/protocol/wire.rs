//! How a message is laid out as 64-bit words, and the macro that declares an API's messages.
//!
//! A message is a [`Header`] and then its fields. The header holds the message's length, so it can
//! be moved without being understood, and a hash of its name, by which the recorder routes it.

/// The first word of a message.
#[derive(Clone, Copy)]
pub struct Header {
    /// The [`kind_of`] the message's name.
    pub kind: u32,
    /// The length of the message, with this word.
    pub words: usize,
}

impl Header {
    #[inline(always)]
    pub fn to_word(self) -> u64 {
        (self.words as u64) << 32 | u64::from(self.kind)
    }

    #[inline(always)]
    pub fn from_word(word: u64) -> Self {
        Self { kind: word as u32, words: (word >> 32) as usize }
    }
}

/// A hash of a name. No one has to number messages, and the recorder refuses an API whose kinds
/// clash with another's.
pub use crate::fnv::fnv1a as kind_of;

/// Where words are written.
pub trait Put {
    fn put(&mut self, word: u64);
}

impl Put for Vec<u64> {
    fn put(&mut self, word: u64) {
        self.push(word);
    }
}

/// A value that travels as whole words.
pub trait Field: Sized {
    fn words(&self) -> usize;

    fn put(&self, output: &mut impl Put);

    /// Takes a value off the front of `words`. `None` if they do not hold one.
    fn take(words: &mut &[u64]) -> Option<Self>;
}

impl Field for u64 {
    #[inline(always)]
    fn words(&self) -> usize {
        1
    }

    #[inline(always)]
    fn put(&self, output: &mut impl Put) {
        output.put(*self);
    }

    #[inline(always)]
    fn take(words: &mut &[u64]) -> Option<Self> {
        words.split_off_first().copied()
    }
}

impl<const N: usize> Field for [u64; N] {
    #[inline(always)]
    fn words(&self) -> usize {
        N
    }

    #[inline(always)]
    fn put(&self, output: &mut impl Put) {
        for &word in self {
            output.put(word);
        }
    }

    #[inline(always)]
    fn take(words: &mut &[u64]) -> Option<Self> {
        words.split_off(..N)?.try_into().ok()
    }
}

impl Field for Option<u64> {
    fn words(&self) -> usize {
        2
    }

    fn put(&self, output: &mut impl Put) {
        output.put(self.is_some().into());
        output.put(self.unwrap_or_default());
    }

    fn take(words: &mut &[u64]) -> Option<Self> {
        let [is_some, value] = <[u64; 2]>::take(words)?;
        if is_some == 0 {
            return Some(None);
        }
        Some(Some(value))
    }
}

impl Field for String {
    fn words(&self) -> usize {
        1 + self.len().div_ceil(8)
    }

    fn put(&self, output: &mut impl Put) {
        put_bytes(self.as_bytes(), output);
    }

    fn take(words: &mut &[u64]) -> Option<Self> {
        Self::from_utf8(take_bytes(words)?).ok()
    }
}

/// Raw bytes. A fixture holds them in base64.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(
    feature = "record",
    derive(serde::Serialize, serde::Deserialize),
    serde(into = "String", try_from = "String")
)]
pub struct Bytes(pub Vec<u8>);

#[cfg(feature = "record")]
impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes.0)
    }
}

#[cfg(feature = "record")]
impl TryFrom<String> for Bytes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text).map(Self)
    }
}

impl Field for Bytes {
    fn words(&self) -> usize {
        1 + self.0.len().div_ceil(8)
    }

    fn put(&self, output: &mut impl Put) {
        put_bytes(&self.0, output);
    }

    fn take(words: &mut &[u64]) -> Option<Self> {
        take_bytes(words).map(Self)
    }
}

fn put_bytes(bytes: &[u8], output: &mut impl Put) {
    output.put(bytes.len() as u64);
    let (whole_words, rest) = bytes.as_chunks();
    for &word in whole_words {
        output.put(u64::from_le_bytes(word));
    }
    if !rest.is_empty() {
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        output.put(u64::from_le_bytes(last));
    }
}

fn take_bytes(words: &mut &[u64]) -> Option<Vec<u8>> {
    let length = usize::try_from(u64::take(words)?).ok()?;
    let content = words.split_off(..length.div_ceil(8))?;
    let pieces: Vec<[u8; 8]> = content.iter().map(|word| word.to_le_bytes()).collect();
    let mut bytes = pieces.into_flattened();
    bytes.truncate(length);
    Some(bytes)
}

/// How much depends on a message.
#[derive(PartialEq, Eq)]
pub enum Class {
    /// Later messages make no sense without it, so a stream keeps it until it has been sent.
    Definition,
    /// It stands alone. In a long shortage of memory it is dropped, and counted.
    Event,
}

/// One message, as the agent sends it.
pub trait Sendable: Clone {
    const CLASS: Class;

    /// Its length, with the header.
    fn words(&self) -> usize;

    fn put(&self, output: &mut impl Put);
}

/// The enum of all the messages of one API, as the recorder receives them.
pub trait MessageSet: Sized {
    /// What fixtures call each of them.
    const NAMES: &[&str];

    /// `None` if `fields` are not those of a message of this kind.
    fn decode(kind: u32, fields: &[u64]) -> Option<Self>;
}

/// Fixtures leave out the fields that are zero or empty.
#[cfg(feature = "record")]
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a struct for each message of an API, and the enum `Message` of them all.
///
/// Each has its [`Class`], its name in fixtures, and its fields. This module must be in scope as
/// `wire`, because the agent and the recorder have it at different paths.
#[doc(hidden)]
#[macro_export]
macro_rules! wire_messages {
    ($(
        $(#[$doc:meta])*
        $class:ident $name:literal $message:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }
    )*) => {
        #[derive(Clone, Debug, PartialEq)]
        #[cfg_attr(feature = "record", derive(serde::Serialize, serde::Deserialize))]
        #[allow(clippy::enum_variant_names, reason = "the names are unique among all APIs")]
        pub enum Message {
            $(#[cfg_attr(feature = "record", serde(rename = $name))] $message($message),)*
        }

        impl wire::MessageSet for Message {
            const NAMES: &[&str] = &[$($name),*];

            #[inline]
            fn decode(kind: u32, mut fields: &[u64]) -> Option<Self> {
                $(if kind == const { wire::kind_of($name) } {
                    return Some(Self::$message($message { $($field: wire::Field::take(&mut fields)?,)* }));
                })*
                None
            }
        }

        $(
            $(#[$doc])*
            #[derive(Clone, Debug, Default, PartialEq)]
            #[cfg_attr(feature = "record", derive(serde::Serialize, serde::Deserialize), serde(default, deny_unknown_fields))]
            pub struct $message {
                $(
                    $(#[$field_doc])*
                    #[cfg_attr(feature = "record", serde(skip_serializing_if = "wire::is_default"))]
                    pub $field: $type,
                )*
            }

            impl wire::Sendable for $message {
                const CLASS: wire::Class = wire::Class::$class;

                #[inline(always)]
                fn words(&self) -> usize {
                    1 $(+ wire::Field::words(&self.$field))*
                }

                #[inline(always)]
                fn put(&self, output: &mut impl wire::Put) {
                    let header = wire::Header { kind: const { wire::kind_of($name) }, words: self.words() };
                    output.put(header.to_word());
                    $(wire::Field::put(&self.$field, output);)*
                }
            }
        )*
    };
}

pub use wire_messages as messages;
