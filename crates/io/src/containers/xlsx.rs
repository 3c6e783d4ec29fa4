//! Converts Excel sheets to tab-separated text, so that one parser handles all tables.

use std::io::Cursor;

use bytes::Bytes;
use calamine::{DataRef, DataType, Reader, Xlsx};
use evofa_core::{Error, Result, limits};

use super::zip;

/// Returns the name and text of each non-empty sheet.
pub fn read_sheets(bytes: &Bytes) -> Result<Vec<(String, String)>> {
    let to_error = |error: calamine::XlsxError| Error::Truncated(error.to_string());
    let mut members = zip::open(Cursor::new(bytes))?;
    let sizes = (0..members.len()).filter_map(|index| Some(members.by_index_raw(index).ok()?.size()));
    limits::UNPACKED_BYTES.check(sizes.fold(0, u64::saturating_add))?;

    let (mut workbook, mut sheets) = (Xlsx::new(Cursor::new(bytes)).map_err(to_error)?, Vec::new());
    for name in workbook.sheet_names() {
        // A sheet may be a chart.
        let Ok(mut cells) = workbook.worksheet_cells_reader(&name) else { continue };
        let (mut text, mut cursor, mut width) = (String::new(), (0, 0), 0);
        while let Some(cell) = cells.next_cell().map_err(to_error)? {
            let value = match cell.get_value() {
                DataRef::Empty => continue,
                DataRef::Bool(flag) => flag.to_string(),
                // Excel stores times in days, with millisecond precision. The table readers expect seconds.
                DataRef::DateTime(time) => ((time.as_f64() * 86_400_000.0).round() / 1000.0).to_string(),
                DataRef::Error(_) => "NaN".into(),
                other => other.as_string().unwrap_or_default(),
            };
            let (row, column) = cell.get_position();
            let padding = if row > cursor.0 { width - cursor.1 } else { 0 };
            let (rows, columns) =
                (row.saturating_sub(cursor.0), if row > cursor.0 { column } else { column.saturating_sub(cursor.1) });
            limits::FILE_BYTES.check(text.len() as u64 + u64::from(padding) + u64::from(rows) + u64::from(columns))?;
            // Empty cells are not stored, so trailing ones must be restored.
            for (separator, count) in [('\t', padding), ('\n', rows), ('\t', columns)] {
                text.extend(std::iter::repeat_n(separator, count as usize));
            }
            text += &format!("\"{}\"", value.replace('"', "\"\""));
            (cursor, width) = ((row, column), width.max(column));
        }
        if !text.is_empty() {
            sheets.push((name, text + &"\t".repeat((width - cursor.1) as usize)));
        }
    }
    Ok(sheets)
}
