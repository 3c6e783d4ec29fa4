//! Reads a Parquet file's footer, and checks its schema and sizes.

use bytes::{Buf, Bytes};
use evofa_core::{Error, Result, limits, require};
use itertools::Itertools;
use polars_parquet_format::{ColumnChunk, CompressionCodec, FieldRepetitionType, FileMetaData, SchemaElement};

use super::{
    arrow_schema,
    column_type::{ColumnType, Storage},
    create_error, pandas, thrift,
};

const MAGIC: &[u8] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8] = b"PARE";
const ENCRYPTION_MESSAGE: &str = "this Parquet file is encrypted; write it again without encryption";
/// A run of equal values takes almost no space in the file, so each cell counts as this many unpacked bytes.
const CELL_BYTES: u64 = 8;

/// The pages of one column in one row group.
#[derive(Clone)]
pub struct Chunk {
    pub bytes: Bytes,
    pub codec: CompressionCodec,
    pub row_count: usize,
}

/// The origin of a column's values.
pub enum ColumnSource {
    Chunks(Vec<Chunk>),
    /// An arithmetic sequence.
    Range {
        start: i64,
        step: i64,
    },
}

/// A column of scalars.
pub struct Column {
    pub name: String,
    pub column_type: ColumnType,
    pub storage: Storage,
    pub is_nullable: bool,
    pub source: ColumnSource,
}

/// A table whose pages are decoded on demand.
pub struct ParquetFile {
    pub(super) columns: Vec<Column>,
    pub(super) row_count: usize,
}

/// Returns whether `bytes` starts a Parquet file, rather than text such as a header cell `PARENT`.
pub fn is_parquet(bytes: &[u8]) -> bool {
    let is_binary = || bytes.iter().take(64).any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    [MAGIC, ENCRYPTED_MAGIC].iter().any(|magic| bytes.starts_with(magic) && (bytes.ends_with(magic) || is_binary()))
}

fn read_footer(bytes: &[u8]) -> Result<FileMetaData> {
    require!(!bytes.starts_with(ENCRYPTED_MAGIC), "{ENCRYPTION_MESSAGE}");
    let find_footer = || {
        let (rest, length) = bytes.strip_suffix(MAGIC)?.split_last_chunk::<4>()?;
        rest.get(rest.len().checked_sub((&length[..]).get_u32_le() as usize)?..)
    };
    let footer = thrift::parse_footer(find_footer().ok_or_else(|| create_error("footer is missing"))?)?;
    require!(footer.encryption_algorithm.is_none(), "{ENCRYPTION_MESSAGE}");
    Ok(footer)
}

fn locate_chunk(bytes: &Bytes, chunk: &ColumnChunk, row_count: i64) -> Result<Chunk> {
    require!(chunk.file_path.is_none(), "its data are in other Parquet files; give those files");
    let locate = || {
        let metadata = chunk.meta_data.as_ref().filter(|metadata| metadata.num_values == row_count)?;
        let start = metadata.dictionary_page_offset.filter(|&offset| offset > 0).unwrap_or(metadata.data_page_offset);
        let pages = bytes.get(start.try_into().ok()?..)?.get(..metadata.total_compressed_size.try_into().ok()?)?;
        Some(Chunk { bytes: bytes.slice_ref(pages), codec: metadata.codec, row_count: row_count.try_into().ok()? })
    };
    locate().ok_or_else(|| create_error(format!("column chunk is outside the file, or does not have {row_count} rows")))
}

fn check_flat(element: &SchemaElement) -> Result<()> {
    require!(
        element.num_children.unwrap_or(0) == 0 && element.repetition_type != Some(FieldRepetitionType::REPEATED),
        "column {} is nested (a list, struct or map); write each of its values as a column",
        element.name
    );
    Ok(())
}

impl ParquetFile {
    /// Parses the footer of `bytes`.
    pub fn open(bytes: &Bytes) -> Result<Self> {
        let footer = read_footer(bytes)?;
        let elements = footer.schema.get(1..).unwrap_or_default();
        limits::COLUMNS.check(elements.len())?;
        elements.iter().try_for_each(check_flat)?;
        let row_groups = footer.row_groups.iter().filter(|group| group.num_rows != 0).collect_vec();
        let row_count = row_groups.iter().fold(0, |sum: u64, group| sum.saturating_add(group.num_rows as u64));
        if row_count != footer.num_rows as u64 || row_groups.iter().any(|group| group.columns.len() != elements.len()) {
            let (row_count, column_count) = (footer.num_rows, elements.len());
            return Err(create_error(format!("row groups do not hold {row_count} rows of {column_count} columns")));
        } else if row_count == 0 || elements.is_empty() {
            return Err(Error::NoFeatures("this Parquet table has no rows".into()));
        }
        limits::UNPACKED_BYTES.check(row_count.saturating_mul(elements.len() as u64 * CELL_BYTES))?;

        let find_metadata =
            |key| footer.key_value_metadata.iter().flatten().find(|entry| entry.key == key)?.value.as_deref();
        let duration_scales = find_metadata(arrow_schema::METADATA_KEY)
            .and_then(|schema| arrow_schema::find_duration_scales(schema, elements.len()));
        let parse_column = |index: usize, element: &SchemaElement| {
            let (mut column_type, storage) = ColumnType::parse(element)?;
            if let (ColumnType::Signed { scale }, Some(scales)) = (&mut column_type, &duration_scales) {
                *scale = scales[index].unwrap_or(*scale);
            }
            let chunks = row_groups.iter().map(|group| locate_chunk(bytes, &group.columns[index], group.num_rows));
            let is_nullable = element.repetition_type != Some(FieldRepetitionType::REQUIRED);
            let source = ColumnSource::Chunks(chunks.collect::<Result<_>>()?);
            Ok(Column { name: element.name.clone(), column_type, storage, is_nullable, source })
        };
        let mut columns = Vec::new();
        for (index, element) in elements.iter().enumerate() {
            columns.push(parse_column(index, element).map_err(|error| add_column_name(error, &element.name))?);
        }
        pandas::restore_index(&mut columns, find_metadata(pandas::METADATA_KEY));
        Ok(Self { columns, row_count: row_count as usize })
    }

    /// Returns the trimmed column names.
    pub fn list_names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.trim().into()).collect()
    }
}

/// Prefixes `error` with the `name` of its column.
pub fn add_column_name(error: Error, name: &str) -> Error {
    error.with_context(&format!("column {name}"))
}
