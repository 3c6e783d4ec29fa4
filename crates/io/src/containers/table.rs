//! Reads the cells of a table in delimited text or Parquet, and detects the delimiter and the header of text.

use std::{borrow::Cow, cell::Cell};

use bytes::Bytes;
use csv::{Reader, ReaderBuilder, StringRecord};
use evofa_core::{
    Error, Result, limits, require,
    text::{is_missing, normalize_name},
};
use itertools::{Itertools, chain};

use super::parquet::{ParquetFile, RowCursor};

const DELIMITERS: [u8; 4] = [b'\t', b';', b',', b' '];
const MAX_PREAMBLE_LINES: usize = 50;
const SAMPLE_ROWS: usize = 1000;
const PREVIEW_SHAPE: (usize, usize) = (5, 40);

/// A table, whose rows are parsed on demand.
#[derive(Default)]
pub struct Table<'a> {
    /// If set, it holds the rows and `text` is empty.
    parquet: Option<ParquetFile>,
    text: &'a str,
    delimiter: u8,
    /// The number of non-blank rows before the first data row.
    data_start: usize,
    /// The lines above the header.
    pub preamble: Vec<String>,
    /// The column names, which are generated if the table has no header.
    pub names: Vec<String>,
    pub has_header: bool,
    /// The first rows of data.
    pub sample: Vec<StringRecord>,
    /// The first decimal mark seen. All numbers must use it, so that 1.234 is unambiguous.
    decimal_mark: Cell<Option<u8>>,
}

/// One data row of a [`Table`].
pub struct Row<'a> {
    table: &'a Table<'a>,
    cells: Cells<'a>,
    pub is_last: bool,
}

#[derive(Clone, Copy)]
enum Cells<'a> {
    Text(&'a StringRecord),
    Parquet(&'a RowCursor<'a>),
}

/// Returns the number of rows in the sample of a table with `width` columns.
fn count_sample_rows(width: usize) -> usize {
    SAMPLE_ROWS.min(1 + 2_000_000 / width)
}

fn create_reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes())
}

fn has_content(row: &StringRecord) -> bool {
    row.iter().any(|cell| !cell.trim().is_empty())
}

/// Returns the non-blank rows, trimmed. A flexible reader of valid in-memory text cannot fail.
fn parse_rows(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    create_reader(text, delimiter).into_records().flatten().filter(has_content).update(StringRecord::trim)
}

/// Parses a finite number with either a decimal point or a decimal comma.
pub fn parse_float(cell: &str) -> Option<f64> {
    cell.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite())
}

/// Normalises a label or trial ID, which a spreadsheet may write as 1 or 1.0. A missing value becomes empty.
pub fn normalize_category(cell: &str) -> &str {
    match cell.split_once(['.', ',']) {
        Some((integer, zeros))
            if integer.parse::<i64>().is_ok() && zeros.bytes().all(|digit| digit == b'0') && zeros.len() != 3 =>
        {
            integer
        }
        _ if is_missing(cell) => "",
        _ => cell,
    }
}

/// Replaces the decimal commas in rows such as `1, 6,40, -3,75`, where only a space distinguishes the delimiter.
pub fn repair_decimal_commas(text: Cow<'_, str>) -> Cow<'_, str> {
    let lines = text[..text.floor_char_boundary(1 << 16)].lines().take(MAX_PREAMBLE_LINES);
    let mut rows =
        lines.filter(|line| line.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit())).peekable();
    let is_decimal = |cell: &str| cell.contains(',') && parse_float(cell.trim()).is_some();
    if rows.peek().is_none() || !rows.all(|row| row.split(", ").filter(|cell| is_decimal(cell)).count() > 1) {
        return text;
    }
    let repair_line = |line: &str| line.split(", ").map(|cell| cell.replace(',', ".")).join(", ");
    let is_row = |line: &str| line.contains(", ");
    text.lines().map(|line| if is_row(line) { repair_line(line) } else { line.into() }).join("\n").into()
}

impl<'a> Table<'a> {
    /// Creates a table with the column `names` from comma-separated `text`, whose first line is not a header.
    pub fn with_names(text: &'a str, names: Vec<String>) -> Self {
        let preamble = text.lines().take(1).map(String::from).collect();
        let sample = parse_rows(text, b',').skip(1).take(SAMPLE_ROWS).collect();
        Self { text, delimiter: b',', data_start: 1, preamble, names, has_header: true, sample, ..Self::default() }
    }

    /// Opens the Parquet file in `bytes`.
    pub fn from_parquet(bytes: &Bytes) -> Result<Self> {
        let file = ParquetFile::open(bytes)?;
        let (names, mut cursor, mut sample) = (file.list_names(), RowCursor::new(&file), Vec::new());
        while sample.len() < count_sample_rows(names.len()) && cursor.advance_row()? {
            sample.push((0..names.len()).map(|column| cursor.get_text(column)).collect());
        }
        Ok(Self { parquet: Some(file), names, has_header: true, sample, ..Self::default() })
    }

    /// Detects a table in `text`. The header is the row with the most `is_known` names, or else precedes the numbers.
    pub fn detect(text: &'a str, is_known: impl Fn(&str) -> bool) -> Option<Self> {
        // Only a prefix is examined, so that a file with one huge line is rejected without splitting it into cells.
        let prefix = &text[..text.floor_char_boundary(1 << 22)];
        let first_rows = DELIMITERS
            .map(|delimiter| (delimiter, parse_rows(prefix, delimiter).take(MAX_PREAMBLE_LINES).collect_vec()));
        let candidates = first_rows.iter().flat_map(|(delimiter, rows)| {
            let is_split = move |row: &StringRecord| *delimiter != b' ' || !row.as_slice().contains([',', ';', '\t']);
            let indexed_rows = rows.iter().enumerate().filter(move |(_, row)| is_split(row));
            indexed_rows.map(|(index, row)| (row.iter().filter(|name| is_known(name)).count(), *delimiter, index))
        });
        let best = candidates.min_by_key(|&(count, _, index)| (std::cmp::Reverse(count), index));
        let by_name = |min_count| {
            best.filter(|best| best.0 >= min_count).map(|(_, delimiter, row)| (delimiter, (Some(row), row + 1)))
        };
        let by_numbers = || first_rows.iter().find_map(|(delimiter, rows)| Some((*delimiter, find_data_start(rows)?)));
        let (delimiter, (header, data_start)) = by_name(2).or_else(by_numbers).or(by_name(1))?;
        let mut rows = parse_rows(text, delimiter);
        let mut leading_rows = rows.by_ref().take(data_start).collect_vec();
        let mut names = header.and_then(|_| leading_rows.pop()).map(|row| row.iter().map(String::from).collect_vec());
        let width = names.as_ref().map_or(1, Vec::len);
        let sample = rows.take(count_sample_rows(width)).collect_vec();
        // R omits the column of row names from the header.
        let is_numbered = |(row, number): (&StringRecord, usize)| {
            row.len() == width + 1 && row[0] == number.to_string() && !row[width].is_empty()
        };
        if let Some(names) = names.as_mut().filter(|_| sample.len() > 1 && sample.iter().zip(1..).all(is_numbered)) {
            names.insert(0, String::new());
        }
        let default_names =
            || (1..=sample.first().map_or(0, StringRecord::len)).map(|n| format!("column {n}")).collect();
        Some(Self {
            preamble: leading_rows.iter().map(|row| row.iter().join(&char::from(delimiter).to_string())).collect(),
            has_header: names.is_some(),
            names: names.unwrap_or_else(default_names),
            decimal_mark: Cell::new(None),
            parquet: None,
            text,
            delimiter,
            data_start,
            sample,
        })
    }

    /// Returns the index of the column called `name`, comparing normalized names.
    pub fn find_column(&self, name: &str) -> Option<usize> {
        let name = normalize_name(name.trim());
        (0..self.names.len()).find(|&column| normalize_name(&self.get_name(column)) == name)
    }

    /// Returns the header of `column`, or a name such as `column 3` if that is blank.
    pub fn get_name(&self, column: usize) -> String {
        if self.names[column].is_empty() { format!("column {}", column + 1) } else { self.names[column].clone() }
    }

    /// Returns the names of `columns`.
    pub fn get_names(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&column| self.get_name(column)).collect()
    }

    /// Returns the cells of `column` in the sample rows, except missing values.
    pub fn sample_cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.sample.iter().filter_map(move |row| row.get(column)).filter(|cell| !is_missing(cell))
    }

    /// Returns the header and the first rows for display, starting with the `leading` columns.
    pub fn build_preview(&self, leading: &[usize]) -> Vec<Vec<String>> {
        let columns = chain(leading.iter().copied(), 0..self.names.len()).unique().take(PREVIEW_SHAPE.1).collect_vec();
        let format_cell = |cell: &str| match parse_float(cell).filter(|_| cell.len() > 8) {
            Some(number) => (number as f32).to_string(),
            None => cell.chars().take(40).collect(),
        };
        let format_row = |row: &StringRecord| {
            columns.iter().map(|&column| format_cell(row.get(column).unwrap_or_default())).collect()
        };
        let names = self.get_names(&columns);
        chain([names], self.sample.iter().take(PREVIEW_SHAPE.0).map(format_row)).collect()
    }

    /// Calls `visit` on every non-blank data row, and stops at the first error.
    pub fn for_each_row(&self, mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        if let Some(file) = &self.parquet {
            let mut cursor = RowCursor::new(file);
            while cursor.advance_row()? {
                visit(Row { table: self, cells: Cells::Parquet(&cursor), is_last: cursor.is_last() })?;
            }
            return Ok(());
        }
        let mut reader = create_reader(self.text, self.delimiter);
        let mut advance = |row: &mut StringRecord| {
            std::iter::from_fn(|| reader.read_record(row).is_ok_and(|more| more).then(|| has_content(row)))
                .any(|has_cells| has_cells)
        };
        let (mut cells, mut next) = (StringRecord::new(), StringRecord::new());
        let mut has_more = (0..=self.data_start).all(|_| advance(&mut next));
        while has_more {
            std::mem::swap(&mut cells, &mut next);
            has_more = advance(&mut next);
            limits::COLUMNS.check(cells.len())?;
            visit(Row { table: self, cells: Cells::Text(&cells), is_last: !has_more })?;
        }
        Ok(())
    }
}

/// Returns the indices of the header row, if there is one, and of the first numeric row.
fn find_data_start(rows: &[StringRecord]) -> Option<(Option<usize>, usize)> {
    let is_numeric = |row: &StringRecord| row.len() > 1 && 2 * row.iter().filter_map(parse_float).count() >= row.len();
    let first = rows.iter().position(is_numeric)?;
    // pandas numbers the columns that have no name.
    let numbers = rows[first].iter().filter(|cell| parse_float(cell).is_some()).collect_vec();
    if numbers.len() > 1 && numbers.iter().zip(0..).all(|(cell, number)| **cell == number.to_string()) {
        return Some((Some(first), first + 1));
    }
    let is_header =
        |row: &StringRecord| row.len() + 1 >= rows[first].len() && row.len() > 1 && !row[0].starts_with('%');
    Some((first.checked_sub(1).filter(|&index| is_header(&rows[index])), first))
}

impl Row<'_> {
    /// Returns the 1-based line number, counted from the text since the parser's count lags after CRLF or blank lines.
    /// In Parquet, it is the row number.
    pub fn line_number(&self) -> usize {
        let position = match self.cells {
            Cells::Text(cells) => cells.position(),
            Cells::Parquet(cursor) => return cursor.row_number,
        };
        let (before, rest) = self.table.text.split_at(position.map_or(0, |position| position.byte() as usize));
        let before = &self.table.text[..before.len() + rest.len() - rest.trim_start_matches(['\r', '\n']).len()];
        1 + before.matches('\n').count().max(before.matches('\r').count())
    }

    /// Returns the number of cells.
    pub fn width(&self) -> usize {
        match self.cells {
            Cells::Text(cells) => cells.len(),
            Cells::Parquet(_) => self.table.names.len(),
        }
    }

    /// Returns the trimmed cell in `column`, or an empty string past the end of the row.
    pub fn cell(&self, column: usize) -> &str {
        match self.cells {
            Cells::Text(cells) => cells.get(column).unwrap_or_default().trim(),
            Cells::Parquet(cursor) => cursor.get_text(column),
        }
    }

    /// Formats the line number and column name for an error message.
    pub fn format_location(&self, column: usize) -> String {
        let noun = if self.table.parquet.is_some() { "row" } else { "line" };
        format!("{noun} {}, column {}", self.line_number(), self.table.names[column])
    }

    /// Checks that the row has at least `min_width` cells, and no content past the header's last column.
    pub fn check_width(&self, min_width: usize) -> Result<()> {
        let column_count = self.table.names.len();
        if self.width() >= min_width && (column_count..self.width()).all(|column| self.cell(column).is_empty()) {
            return Ok(());
        }
        let cause = format!("line {} has {} cells and the header has {column_count}", self.line_number(), self.width());
        Err(if self.is_last && self.width() < min_width { Error::Truncated(cause) } else { Error::Invalid(cause) })
    }

    /// Parses the cell in `column`. Missing and infinite values become NaN.
    pub fn parse_number(&self, column: usize) -> Result<f64> {
        self.parse_cell(self.cell(column)).map_err(|error| error.with_context(&self.format_location(column)))
    }

    /// Returns [`Self::parse_number`] as a sample or feature value, without formatting a binary number as text.
    pub fn parse_value(&self, column: usize) -> Result<f32> {
        if let Cells::Parquet(cursor) = self.cells
            && let Some(number) = cursor.get_number(column)
        {
            return Ok(number);
        }
        self.parse_number(column).map(|number| number as f32)
    }

    fn parse_cell(&self, cell: &str) -> Result<f64> {
        let mark = cell.bytes().find(|byte| matches!(byte, b'.' | b','));
        let number = match mark {
            Some(b',') if self.table.delimiter != b',' => parse_float(cell),
            _ => cell.parse().ok().or_else(|| is_missing(cell).then_some(f64::NAN)),
        };
        let number = number.ok_or_else(|| Error::Invalid(format!("\"{cell}\" is not a number")))?;
        if let Some(mark) = mark {
            let expected = self.table.decimal_mark.get().unwrap_or(mark);
            self.table.decimal_mark.set(Some(expected));
            let earlier = char::from(expected);
            require!(
                expected == mark,
                "\"{cell}\" has another decimal mark than the earlier numbers, which use '{earlier}'"
            );
        }
        Ok(if number.is_finite() { number } else { f64::NAN })
    }
}
