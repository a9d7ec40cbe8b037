//! One Parquet row for each command.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, Encoding};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use super::rows::{NUMBER_COLUMNS, Row, Rows, TEXT_COLUMNS};
use crate::analysis::{Caveats, Names, Part, Profile, Selection};
use crate::{Error, Result};

const GROUP_ROWS: usize = 1 << 16;

type Output<'a> = &'a mut (dyn Write + Send);

pub fn write(profile: &Profile, selection: &Selection, output: Output<'_>) -> Result<Caveats> {
    let names = Names::of(profile);
    let mut rows = Rows::new(profile, &names, |text| ByteArray::from(text));
    let (mut file, mut group) = (open(output)?, Group::default());
    let caveats = profile.for_each_part(selection, |part| {
        let Part::Commands(commands) = part else { return Ok(()) };
        for timed in commands {
            group.push(&rows.row(timed));
            if group.len() == GROUP_ROWS {
                group.write(rows.texts(), &mut file)?;
            }
        }
        Ok(())
    })?;
    if group.len() > 0 {
        group.write(rows.texts(), &mut file)?;
    }
    for (key, value) in [
        ("gpuscope.exit", serde_json::json!(caveats.exit).to_string()),
        ("gpuscope.complete", caveats.complete.to_string()),
        ("gpuscope.dropped", caveats.dropped.to_string()),
        ("gpuscope.remarks", serde_json::json!(caveats.remarks()).to_string()),
    ] {
        file.append_key_value_metadata(KeyValue::new(key.into(), value));
    }
    file.close()?;
    Ok(caveats)
}

/// Numbers are signed, because Spark has no unsigned type.
fn open(output: Output<'_>) -> Result<SerializedFileWriter<Output<'_>>, ParquetError> {
    let texts = TEXT_COLUMNS.map(|column| format!("optional binary {column} (STRING);")).concat();
    let numbers = NUMBER_COLUMNS.map(|column| format!("optional int64 {column};")).concat();
    let schema = parse_message_type(&format!("message command {{ {texts}{numbers} }}"))?;
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    for column in NUMBER_COLUMNS {
        properties = properties
            .set_column_dictionary_enabled(column.into(), false)
            .set_column_encoding(column.into(), Encoding::DELTA_BINARY_PACKED);
    }
    SerializedFileWriter::new(output, Arc::new(schema), Arc::new(properties.build()))
}

/// The rows that are not written yet.
#[derive(Default)]
struct Group {
    texts: [Column<u32>; TEXT_COLUMNS.len()],
    numbers: [Column<i64>; NUMBER_COLUMNS.len()],
}

#[derive(Default)]
struct Column<T> {
    /// For each row, 1 if it has a value.
    levels: Vec<i16>,
    values: Vec<T>,
}

impl<T> Column<T> {
    #[inline]
    fn push(&mut self, value: Option<T>) {
        self.levels.push(value.is_some().into());
        if let Some(value) = value {
            self.values.push(value);
        }
    }

    fn clear(&mut self) {
        self.levels.clear();
        self.values.clear();
    }
}

impl Group {
    fn len(&self) -> usize {
        self.texts[0].levels.len()
    }

    fn push(&mut self, row: &Row) {
        self.texts.iter_mut().zip(row.texts).for_each(|(column, text)| column.push(text));
        for (column, number) in self.numbers.iter_mut().zip(row.numbers) {
            column.push(number.and_then(|number| number.try_into().ok()));
        }
    }

    fn write(
        &mut self,
        texts: &[ByteArray],
        file: &mut SerializedFileWriter<Output<'_>>,
    ) -> Result<(), ParquetError> {
        let mut group = file.next_row_group()?;
        for column in &mut self.texts {
            let values: Vec<_> =
                column.values.iter().map(|&text| texts[text as usize].clone()).collect();
            write_column::<ByteArrayType>(&mut group, &values, &column.levels)?;
            column.clear();
        }
        for column in &mut self.numbers {
            write_column::<Int64Type>(&mut group, &column.values, &column.levels)?;
            column.clear();
        }
        group.close().map(drop)
    }
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, Output<'_>>,
    values: &[T::T],
    levels: &[i16],
) -> Result<(), ParquetError> {
    let Some(mut column) = group.next_column()? else { return Ok(()) };
    column.typed::<T>().write_batch(values, Some(levels), None)?;
    column.close()
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(cause) => match cause.downcast::<io::Error>() {
                Ok(cause) => (*cause).into(),
                Err(cause) => Self::internal(cause.to_string()),
            },
            other => Self::internal(other.to_string()),
        }
    }
}
