//! Iterates over the rows of a Parquet file.

use std::cell::{Cell, OnceCell};

use evofa_core::Result;

use super::{
    file::{ParquetFile, add_column_name},
    pages::PageReader,
};

/// The current row of a [`ParquetFile`]. A cell is formatted as text only if it is requested as text.
pub struct RowCursor<'a> {
    readers: Vec<PageReader<'a>>,
    texts: Vec<OnceCell<String>>,
    /// One more than the index of the last non-empty entry of `texts`.
    texts_end: Cell<usize>,
    /// The 1-based number of the current row, or 0 before the first.
    pub row_number: usize,
    row_count: usize,
    /// The index of the first row that is not in every column's current page.
    loaded_end: usize,
    unpacked_bytes: u64,
}

impl<'a> RowCursor<'a> {
    /// Creates a cursor before the first row.
    pub fn new(file: &'a ParquetFile) -> Self {
        Self {
            readers: file.columns.iter().map(PageReader::new).collect(),
            texts: vec![OnceCell::new(); file.columns.len()],
            texts_end: Cell::new(0),
            row_number: 0,
            row_count: file.row_count,
            loaded_end: 0,
            unpacked_bytes: 0,
        }
    }

    /// Moves to the next row that is not entirely null, and returns whether there is one.
    pub fn advance_row(&mut self) -> Result<bool> {
        self.texts[..self.texts_end.take()].fill_with(OnceCell::new);
        while !self.is_last() {
            let row = self.row_number;
            if row == self.loaded_end {
                for reader in self.readers.iter_mut().filter(|reader| reader.page.get_end_row() == row) {
                    let result = reader.load_next_page(&mut self.unpacked_bytes);
                    result.map_err(|error| add_column_name(error, &reader.column.name))?;
                }
                self.loaded_end = self.readers.iter().map(|reader| reader.page.get_end_row()).min().unwrap_or(0);
            }
            self.row_number += 1;
            if self.readers.iter().any(|reader| reader.page.get_value(row).is_some()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether no row follows.
    pub fn is_last(&self) -> bool {
        self.row_number == self.row_count
    }

    /// Returns the cell in `column` as trimmed text, which is empty for a null or past the last column.
    pub fn get_text(&self, column: usize) -> &str {
        let Some(PageReader { page, column: description, .. }) = self.readers.get(column) else { return "" };
        self.texts_end.set(self.texts_end.get().max(column + 1));
        let format_cell =
            || page.get_value(self.row_number - 1).map(|value| description.column_type.format_value(value));
        self.texts[column].get_or_init(|| format_cell().unwrap_or_default()).trim()
    }

    /// Returns the cell in `column` if it is a finite float or integer.
    pub fn get_number(&self, column: usize) -> Option<f32> {
        self.readers.get(column)?.page.get_number(self.row_number - 1)
    }
}
