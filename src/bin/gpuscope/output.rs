//! Printing: lines, JSON and errors.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use gpuscope::text::printable;
use gpuscope::{Error, Result};

use crate::table::Stream;
use serde::Serialize;

/// The forms of a command that prints for people or for scripts.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum TableOrJson {
    #[default]
    Table,
    Json,
}

/// The forms of a command that also prints for spreadsheets.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum TableCsvOrJson {
    #[default]
    Table,
    Csv,
    Json,
}

/// Writes a line to standard output. Unlike `println!`, it does not panic on a closed pipe.
pub fn print(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout().lock(), "{text}")?)
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut stdout, value).map_err(io::Error::from)?;
    writeln!(stdout)?;
    Ok(stdout.flush()?)
}

/// One line for each text, with `mark` in front.
pub fn marked<'a>(mark: &str, texts: impl IntoIterator<Item = &'a String>) -> String {
    let lines: Vec<_> =
        texts.into_iter().map(|text| format!("{mark} {}", printable(text))).collect();
    lines.join("\n")
}

/// Like [`marked`], for sentences that a terminal should wrap between words.
pub fn marked_paragraphs<'a>(
    mark: &str,
    texts: impl IntoIterator<Item = &'a String>,
    stream: Stream,
) -> String {
    let mark = format!("{mark} ");
    let paragraphs = texts.into_iter().map(|text| paragraph(&mark, &printable(text), stream));
    paragraphs.collect::<Vec<_>>().join("\n")
}

/// `text` after `mark`, wrapped if the stream is a terminal.
pub fn paragraph(mark: &str, text: &str, stream: Stream) -> String {
    let Some(width) = stream.width() else { return format!("{mark}{text}") };
    let options = textwrap::Options::new(width).initial_indent(mark).subsequent_indent("  ");
    textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}

/// Tells of each program that ended abnormally, above whatever is printed next.
pub fn print_abnormal_ends(ends: &[String]) -> Result<()> {
    if ends.is_empty() {
        return Ok(());
    }
    print(format_args!("{}\n", marked("!", ends)))
}

/// Tells the user something on standard error.
pub fn tell(text: impl Display) {
    // With standard error gone there is no one to tell.
    let _ = writeln!(io::stderr().lock(), "gpuscope: {text}");
}

pub fn print_error(error: &Error) {
    let mut text = error.to_string();
    if let Some(remedy) = error.remedy() {
        text += &format!("\n  remedy: {remedy}");
    }
    tell(text.lines().map(printable).collect::<Vec<_>>().join("\n"));
}

/// Exits as for any wrong call, for one that the parser of the command line cannot see.
pub fn wrong_call(message: &str) -> ! {
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{message}\n")).exit()
}
