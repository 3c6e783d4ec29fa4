//! Restores a pandas index as the first columns, where `to_csv` writes it.

use serde::Deserialize;

use super::{
    column_type::{ColumnType, Storage},
    file::{Column, ColumnSource},
};

/// The key of pandas' description in the footer's metadata.
pub const METADATA_KEY: &str = "pandas";
/// The name prefix of an index level without a name.
const UNNAMED_PREFIX: &str = "__index_level_";

#[derive(Deserialize)]
struct Metadata {
    /// A column's name, or the description of a `RangeIndex`, which is not stored as a column.
    index_columns: Vec<serde_json::Value>,
}

/// Moves the index levels that `json` lists to the front of `columns`, and clears their generated names.
pub fn restore_index(columns: &mut Vec<Column>, json: Option<&str>) {
    let metadata = json.and_then(|json| serde_json::from_str::<Metadata>(json).ok());
    let level_count = columns.len();
    for level in metadata.iter().flat_map(|metadata| metadata.index_columns.iter().take(level_count).rev()) {
        if let Some(index) = columns.iter().position(|column| level.as_str() == Some(&column.name)) {
            columns[..=index].rotate_right(1);
        } else if let (Some(name), Some(start), Some(step)) =
            (level["name"].as_str(), level["start"].as_i64(), level["step"].as_i64())
        {
            let (column_type, source) = (ColumnType::Signed { scale: 0 }, ColumnSource::Range { start, step });
            let storage = Storage::Fixed(8);
            columns.insert(0, Column { name: name.into(), column_type, storage, is_nullable: false, source });
        }
    }
    columns.iter_mut().filter(|column| column.name.starts_with(UNNAMED_PREFIX)).for_each(|column| column.name.clear());
}
