//! Reads the rows of an SQLite file's tables, as <https://sqlite.org/fileformat.html> lays them out.
//!
//! SQLite's own library would need a C compiler for every target, and would run the file's views.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use crate::counters::input::too_many;
use crate::{Error, Result};

const MAGIC: &[u8; 16] = b"SQLite format 3\0";
const HEADER_BYTES: usize = 100;
const INTERIOR_PAGE: u8 = 5;
const LEAF_PAGE: u8 = 13;
const MAX_ROW_MIB: usize = 16;
/// SQLite's own limit, unless it was built with another.
const MAX_COLUMNS: usize = 2000;

pub(super) fn is_database(path: &Path) -> bool {
    let mut start = [0; 16];
    // Reading from a pipe would take the bytes away.
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *MAGIC
}

fn damaged(page: u64) -> Error {
    Error::invalid_argument(format!("the SQLite database is cut short or damaged at page {page}"))
}

struct Table {
    root_page: u64,
    columns: Vec<String>,
}

pub(super) struct Database {
    pages: Pages,
    tables: BTreeMap<String, Table>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        for ending in ["-wal", "-journal"] {
            let mut log = path.as_os_str().to_owned();
            log.push(ending);
            if Path::new(&log).metadata().is_ok_and(|log| log.len() > 0) {
                let message = format!("the SQLite database has changes in its {ending} file");
                return Err(Error::unavailable(message)
                    .with_remedy("wait for its writer to end, or run `sqlite3 FILE vacuum`"));
            }
        }
        let mut pages = Pages::new(File::open(path)?)?;
        let mut tables = BTreeMap::new();
        let columns = ["type", "name", "tbl_name", "rootpage", "sql"].map(String::from).into();
        pages.scan(&Table { root_page: 1, columns }, |row| {
            if row.text("type") == "table" {
                let root_page = row.integer("rootpage").unwrap_or_default() as u64;
                let columns = column_names(&row.text("sql"));
                tables.insert(row.text("name").into(), Table { root_page, columns });
            }
            Ok(())
        })?;
        Ok(Self { pages, tables })
    }

    pub fn table_names(&self) -> impl Iterator<Item = &str> {
        self.tables.keys().map(String::as_str)
    }

    /// Visits each row of a table, if there is one of this name. A table can be read only once.
    pub fn scan(
        &mut self,
        name: &str,
        visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Option<Result<()>> {
        Some(self.pages.scan(self.tables.get(name)?, visit))
    }
}

/// The first word of each part of a `CREATE TABLE`. Those of its constraints follow its columns'.
fn column_names(sql: &str) -> Vec<String> {
    let (mut names, mut part, mut depth) = (Vec::new(), String::new(), 0);
    let mut characters = sql.chars().peekable();
    while let Some(character) = characters.next().filter(|_| names.len() < MAX_COLUMNS) {
        match character {
            '-' if characters.peek() == Some(&'-') => _ = characters.find(|&it| it == '\n'),
            '"' | '\'' | '`' => part.extend(characters.by_ref().take_while(|&it| it != character)),
            '(' if depth == 0 => (part, depth) = (String::new(), 1),
            ',' | ')' if depth == 1 => {
                names.push(part.split_whitespace().next().unwrap_or_default().into());
                part.clear();
            }
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => part.push(character),
        }
    }
    names
}

struct Pages {
    file: File,
    page_bytes: u64,
    /// Extensions can keep the end of each page for themselves.
    usable_bytes: usize,
    /// No page belongs to two tables, so reading more than the file has means that pages form a loop.
    unread: u64,
}

impl Pages {
    fn new(mut file: File) -> Result<Self> {
        let mut header = [0; HEADER_BYTES];
        file.read_exact(&mut header).map_err(|_| damaged(1))?;
        let page_bytes = match big_endian(&header[16..18]) {
            1 => 65_536,
            bytes if bytes >= 512 && bytes.is_power_of_two() => bytes,
            _ => return Err(damaged(1)),
        };
        if big_endian(&header[56..60]) > 1 {
            return Err(Error::unimplemented(
                "the SQLite database is in UTF-16, as no rocpd one is",
            ));
        }
        let usable_bytes = page_bytes as usize - usize::from(header[20]);
        let unread = file.metadata()?.len() / page_bytes;
        Ok(Self { file, page_bytes, usable_bytes, unread })
    }

    fn read(&mut self, number: u64) -> Result<Vec<u8>> {
        let offset = number.checked_sub(1).and_then(|index| index.checked_mul(self.page_bytes));
        let (Some(offset), 1..) = (offset, self.unread) else { return Err(damaged(number)) };
        self.unread -= 1;
        let mut page = vec![0; self.usable_bytes];
        let read =
            self.file.seek(SeekFrom::Start(offset)).and_then(|_| self.file.read_exact(&mut page));
        read.map(|()| page).map_err(|_| damaged(number))
    }

    fn scan(&mut self, table: &Table, mut visit: impl FnMut(&Row<'_>) -> Result<()>) -> Result<()> {
        let mut waiting = vec![table.root_page];
        while let Some(number) = waiting.pop() {
            let page = self.read(number)?;
            let header = &page[if number == 1 { HEADER_BYTES } else { 0 }..];
            let (is_leaf, pointers) = match header[0] {
                LEAF_PAGE => (true, &header[8..]),
                INTERIOR_PAGE => (false, &header[12..]),
                _ => return Err(damaged(number)),
            };
            let pointers = pointers.get(..2 * big_endian(&header[3..5]) as usize);
            let cells = pointers.ok_or_else(|| damaged(number))?.chunks(2);
            let cells =
                cells.map(|pointer| page.get(big_endian(pointer) as usize..).unwrap_or_default());
            if !is_leaf {
                waiting.push(big_endian(&header[8..12]));
                waiting.extend(cells.rev().map(|cell| cell.get(..4).map_or(0, big_endian)));
                if waiting.len() as u64 > self.unread {
                    return Err(damaged(number));
                }
                continue;
            }
            // Cells that overlapped could make a small file take any time to read.
            let mut room = page.len();
            for cell in cells {
                let cell = Cell::parse(cell, self.usable_bytes).ok_or_else(|| damaged(number))?;
                room = room.checked_sub(cell.local.len()).ok_or_else(|| damaged(number))?;
                let record = self.record(&cell)?;
                let values = values(&record, table.columns.len()).ok_or_else(|| damaged(number))?;
                visit(&Row { id: cell.row_id, columns: &table.columns, values })?;
            }
        }
        Ok(())
    }

    /// A cell's record, with what has overflowed to other pages.
    fn record<'a>(&mut self, cell: &Cell<'a>) -> Result<Cow<'a, [u8]>> {
        if cell.record_bytes > MAX_ROW_MIB << 20 {
            return Err(too_many("MiB in a row", MAX_ROW_MIB));
        }
        let (mut record, mut next) = (Cow::from(cell.local), cell.overflow_page);
        while record.len() < cell.record_bytes {
            let page = self.read(next)?;
            next = big_endian(&page[..4]);
            let lacking = cell.record_bytes - record.len();
            record.to_mut().extend(page[4..].iter().take(lacking));
        }
        Ok(record)
    }
}

/// A row on a leaf page.
struct Cell<'a> {
    row_id: i64,
    record_bytes: usize,
    /// The part of the record that is on this page.
    local: &'a [u8],
    overflow_page: u64,
}

impl<'a> Cell<'a> {
    fn parse(mut bytes: &'a [u8], usable_bytes: usize) -> Option<Self> {
        let record_bytes = usize::try_from(varint(&mut bytes)?).ok()?;
        let row_id = varint(&mut bytes)? as i64;
        let most = usable_bytes - 35;
        if record_bytes <= most {
            let local = bytes.get(..record_bytes)?;
            return Some(Self { row_id, record_bytes, local, overflow_page: 0 });
        }
        // It keeps what leaves the overflow pages full, if that fits.
        let least = (usable_bytes - 12) * 32 / 255 - 23;
        let fitting = least + (record_bytes - least) % (usable_bytes - 4);
        let (local, rest) =
            bytes.split_at_checked(if fitting <= most { fitting } else { least })?;
        Some(Self { row_id, record_bytes, local, overflow_page: big_endian(rest.get(..4)?) })
    }
}

enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Bytes(&'a [u8]),
}

/// A record is the size of its header, a type for each value, and then the values.
fn values(record: &[u8], most: usize) -> Option<Vec<Value<'_>>> {
    let mut rest = record;
    let header_bytes = usize::try_from(varint(&mut rest)?).ok()?;
    let (header, mut body) = record.split_at_checked(header_bytes)?;
    let mut types = header.get(record.len() - rest.len()..)?;
    let mut values = Vec::new();
    while !types.is_empty() && values.len() < most {
        let kind = varint(&mut types)?;
        let size = match kind {
            0..=4 => kind,
            5 => 6,
            6 | 7 => 8,
            8..=11 => 0,
            _ => (kind - 12) / 2,
        };
        let bytes = body.split_off(..usize::try_from(size).ok()?)?;
        values.push(match kind {
            1..=6 => {
                let unused_bits = 64 - 8 * size;
                Value::Integer((big_endian(bytes) << unused_bits) as i64 >> unused_bits)
            }
            7 => Value::Real(f64::from_bits(big_endian(bytes))),
            8 | 9 => Value::Integer(kind as i64 - 8),
            12.. => Value::Bytes(bytes),
            _ => Value::Null,
        });
    }
    Some(values)
}

pub(super) struct Row<'a> {
    /// The value of its integer primary key.
    pub id: i64,
    columns: &'a [String],
    values: Vec<Value<'a>>,
}

impl Row<'_> {
    fn value(&self, column: &str) -> Option<&Value<'_>> {
        self.columns.iter().zip(&self.values).find(|(name, _)| *name == column).map(|it| it.1)
    }

    pub fn integer(&self, column: &str) -> Option<i64> {
        if let Value::Integer(number) = self.value(column)? { Some(*number) } else { None }
    }

    pub fn number(&self, column: &str) -> Option<f64> {
        match *self.value(column)? {
            Value::Integer(number) => Some(number as f64),
            Value::Real(number) => Some(number),
            _ => None,
        }
    }

    /// Empty if there is none.
    pub fn text(&self, column: &str) -> Cow<'_, str> {
        match self.value(column) {
            Some(Value::Bytes(bytes)) => String::from_utf8_lossy(bytes),
            _ => Cow::default(),
        }
    }
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Up to eight bytes of seven bits, and then one of eight.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        number = number << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(number);
        }
    }
    Some(number << 8 | u64::from(*bytes.split_off_first()?))
}
