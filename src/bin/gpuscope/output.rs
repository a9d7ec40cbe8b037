//! Printing: tables that fit the terminal, JSON and errors.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use comfy_table::{CellAlignment, ContentArrangement, Table};
use gpuscope::text::printable;
use gpuscope::{Error, Result};
use serde::Serialize;

/// The forms of a command that prints for people or for scripts.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum TableOrJson {
    #[default]
    Table,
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

/// A plain table. The first `text_columns` hold text and wrap to fit a terminal; the rest hold
/// numbers. Every cell is made printable.
pub fn table<Row, Text>(
    header: &[&str],
    text_columns: usize,
    rows: impl IntoIterator<Item = Row>,
) -> Table
where
    Row: IntoIterator<Item = Text>,
    Text: AsRef<str>,
{
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    table.set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(header);
    for row in rows {
        table.add_row(
            row.into_iter().map(|cell| printable(cell.as_ref()).into_owned()).collect::<Vec<_>>(),
        );
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { 2 }, 0));
        if index >= text_columns {
            column.set_cell_alignment(CellAlignment::Right);
            column.set_constraint(comfy_table::ColumnConstraint::ContentWidth);
        }
    }
    table
}
