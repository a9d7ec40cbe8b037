//! Reads the rows of rocpd's schema 3.
//!
//! Each process has its own tables, whose names end in its UUID. Only those are read, and never the
//! views, which differ between releases and could run any query.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::messages::excerpt;
use crate::{Error, Result};

const MAX_VALUE_MIB: i32 = 16;
const DISPATCHES: &str = "rocpd_kernel_dispatch";
/// Schema 3.0.3 added it. In older files it reads as null.
const LATER_COLUMN: &str = "sample_id";

/// What a row refers to: a name for it, its table, and the column that has its id.
const REFERENCES: [(&str, &str, &str); 4] = [
    ("event", "rocpd_event", "own.event_id"),
    ("category", "rocpd_string", "event.category_id"),
    ("name", "rocpd_string", "own.name_id"),
    ("track", "rocpd_track", "own.track_id"),
];

pub(crate) struct Database {
    connection: Connection,
    tables: BTreeSet<String>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let path = path.canonicalize()?;
        refuse_unfinished(&path)?;
        let connection = connect(&path).map_err(failure)?;
        let tables = table_names(&connection).map_err(failure)?;
        // SQLite notices a missing page, but fills the rest of a partial one with zeros.
        let page_bytes: u32 =
            connection.pragma_query_value(None, "page_size", |row| row.get(0)).map_err(failure)?;
        if !path.metadata()?.len().is_multiple_of(page_bytes.into()) {
            return Err(damaged());
        }
        let database = Self { connection, tables };
        if database.processes().next().is_none() {
            return Err(Error::unimplemented(format!(
                "this SQLite database is not rocprofv3's: it has no table {DISPATCHES}"
            ))
            .with_remedy("give the results that it was made from"));
        }
        Ok(database)
    }

    pub fn processes(&self) -> impl Iterator<Item = Process<'_>> {
        let uuids = self.tables.iter().filter_map(|name| name.strip_prefix(DISPATCHES));
        uuids.map(|uuid| Process { database: self, uuid })
    }
}

/// A log of changes means that the writer still runs or was killed, so a dispatch could have only
/// some of its values.
fn refuse_unfinished(path: &Path) -> Result<()> {
    for ending in ["-wal", "-journal"] {
        let mut log = path.as_os_str().to_owned();
        log.push(ending);
        if Path::new(&log).metadata().is_ok_and(|log| log.len() > 0) {
            let message = format!("the SQLite database has changes in its {ending} file");
            return Err(Error::unavailable(message)
                .with_remedy("wait for its writer to end, or run `sqlite3 FILE vacuum`"));
        }
    }
    Ok(())
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let bytes = path.as_os_str().as_encoded_bytes();
    let escaped: String = bytes.iter().map(|byte| format!("%{byte:02X}")).collect();
    // An immutable file needs no lock and gets no files beside it, so it opens on any file system.
    let connection = Connection::open_with_flags(
        format!("file:{escaped}?immutable=1"),
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_MIB << 20)?;
    connection.pragma_update(None, "cell_size_check", true)?;
    Ok(connection)
}

/// Those of rocpd's tables. They are plain words, and so can stand in a query.
fn table_names(connection: &Connection) -> rusqlite::Result<BTreeSet<String>> {
    let query = "SELECT name FROM sqlite_schema \
                 WHERE type = 'table' AND name GLOB 'rocpd_*' AND name NOT GLOB '*[^0-9A-Za-z_]*'";
    connection.prepare(query)?.query_map([], |row| row.get(0))?.collect()
}

fn damaged() -> Error {
    Error::invalid_argument("the SQLite database is cut short or damaged")
}

fn failure(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(),
        Some(ErrorCode::TooBig) => {
            Error::out_of_range(format!("a value is over the limit of {MAX_VALUE_MIB} MiB"))
        }
        _ => Error::invalid_argument(format!("SQLite says {}", excerpt(&error.to_string()))),
    }
}

fn other_schema(table: &str, error: rusqlite::Error) -> Error {
    let cause = match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg,
        other => other.to_string(),
    };
    let cause = excerpt(&cause.replace("own.", ""));
    Error::unimplemented(format!("its {table} is not as in rocpd's schema 3: SQLite says {cause}"))
        .with_remedy("convert it with `rocpd convert -i FILE --output-format csv`")
}

/// The tables of one process. Their names are given without its UUID.
pub(crate) struct Process<'a> {
    database: &'a Database,
    uuid: &'a str,
}

impl Process<'_> {
    pub fn tables(&self) -> impl Iterator<Item = &str> {
        self.database.tables.iter().filter_map(|name| name.strip_suffix(self.uuid))
    }

    /// Visits each row of a table. A column can be of a row that it refers to, as in `event.stack_id`.
    pub fn scan<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        mut visit: impl FnMut([Cell<'_>; N]) -> Result<()>,
    ) -> Result<()> {
        let statement = self.database.connection.prepare(&self.query(table, &columns));
        let mut statement = statement.map_err(|error| other_schema(table, error))?;
        let mut rows = statement.query([]).map_err(failure)?;
        let mut last_id = None;
        while let Some(row) = rows.next().map_err(failure)? {
            let cell = |index: usize| Cell(row.get_ref(index).unwrap_or(ValueRef::Null));
            // SQLite would give a page's rows again for each damaged pointer to it.
            let id = cell(0).integer();
            if id <= last_id {
                return Err(damaged());
            }
            last_id = id;
            visit(std::array::from_fn(|index| cell(index + 1)))?;
        }
        Ok(())
    }

    fn query(&self, table: &str, columns: &[&str]) -> String {
        let uuid = self.uuid;
        let mut query = String::from("SELECT own._rowid_");
        for &column in columns {
            if column.contains('.') {
                query += &format!(", {column}");
            } else if column == LATER_COLUMN && !self.has_column(table, column) {
                query += ", NULL";
            } else {
                query += &format!(", own.{column}");
            }
        }
        query += &format!(" FROM {table}{uuid} AS own NOT INDEXED");
        for (name, table, id) in REFERENCES {
            if query.contains(&format!(" {name}.")) {
                query += &format!(" LEFT JOIN {table}{uuid} AS {name} ON {name}.id = {id}");
            }
        }
        query
    }

    fn has_column(&self, table: &str, column: &str) -> bool {
        self.database
            .connection
            .prepare(&format!("SELECT {column} FROM {table}{}", self.uuid))
            .is_ok()
    }
}

/// One value of a row.
#[derive(Clone, Copy)]
pub(crate) struct Cell<'a>(ValueRef<'a>);

impl<'a> Cell<'a> {
    pub fn integer(self) -> Option<i64> {
        self.0.as_i64().ok()
    }

    pub fn unsigned(self) -> Option<u64> {
        self.integer()?.try_into().ok()
    }

    pub fn number(self) -> Option<f64> {
        self.0.as_f64().ok().or(self.integer().map(|number| number as f64))
    }

    /// Empty if there is none.
    pub fn text(self) -> Cow<'a, str> {
        match self.0 {
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes),
            _ => Cow::default(),
        }
    }

    /// The members of the JSON object in it, if there is one.
    pub fn members(self) -> serde_json::Map<String, serde_json::Value> {
        serde_json::from_str(&self.text()).unwrap_or_default()
    }
}
