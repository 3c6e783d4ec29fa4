//! Decodes the pages of one Parquet column in order.

use std::rc::Rc;

use bytes::{Buf, Bytes};
use evofa_core::{Result, limits};
use polars_parquet_format::{Encoding, PageHeader, PageType};

use super::{
    column_type::Storage,
    compression::decompress_page,
    create_error,
    encodings::{Values, take_prefixed},
    file::{Chunk, Column, ColumnSource},
    integers::decode_hybrid_runs,
    thrift::take_page_header,
};

/// The value index of a null cell.
const NULL_INDEX: u32 = u32::MAX;
/// The number of rows that are generated at a time for a [`ColumnSource::Range`].
const RANGE_PAGE_ROWS: usize = 4096;

/// The cells of consecutive rows.
#[derive(Default)]
pub struct Page {
    values: Rc<Values>,
    /// Each row's index in `values`.
    indices: Vec<u32>,
    /// Each row's number, or NaN. Converting a page at a time keeps its dictionary in the cache.
    numbers: Vec<f32>,
    first_row: usize,
}

/// Reads a column a page at a time.
pub struct PageReader<'a> {
    pub column: &'a Column,
    pub page: Page,
    /// The unread part of the current chunk.
    chunk: Option<Chunk>,
    next_chunk_index: usize,
    dictionary: Rc<Values>,
}

impl Page {
    /// Returns the index of the first row after the page.
    pub fn get_end_row(&self) -> usize {
        self.first_row + self.indices.len()
    }

    /// Returns the value in the table's `row`, which must be in this page, or `None` if it is null.
    pub fn get_value(&self, row: usize) -> Option<&[u8]> {
        let index = self.indices[row - self.first_row];
        (index != NULL_INDEX).then(|| self.values.get(index as usize))
    }

    /// Returns the value in the table's `row` if it is a finite float or integer.
    pub fn get_number(&self, row: usize) -> Option<f32> {
        self.numbers.get(row - self.first_row).copied().filter(|number| number.is_finite())
    }
}

/// Adds `size` to the file's `unpacked_bytes`, and checks the total.
fn add_unpacked_bytes(unpacked_bytes: &mut u64, size: u64) -> Result<()> {
    *unpacked_bytes = unpacked_bytes.saturating_add(size);
    limits::UNPACKED_BYTES.check(*unpacked_bytes)
}

fn parse_size(size: i32, max: usize, name: &str) -> Result<usize> {
    let valid_size = usize::try_from(size).ok().filter(|&size| size <= max);
    valid_size.ok_or_else(|| create_error(format!("page has an invalid {name} of {size}")))
}

/// Consumes a page of `chunk`, and returns its header and its compressed content.
fn take_page(chunk: &mut Chunk) -> Result<(PageHeader, Bytes)> {
    let mut rest = &chunk.bytes[..];
    let header = take_page_header(&mut rest)?;
    chunk.bytes.advance(chunk.bytes.len() - rest.len());
    let content = chunk.bytes.split_to(parse_size(header.compressed_page_size, chunk.bytes.len(), "size")?);
    if let Some(expected) = header.crc {
        let mut checksum = flate2::Crc::new();
        checksum.update(&content);
        if checksum.sum() != expected as u32 {
            return Err(create_error("page does not match its checksum"));
        }
    }
    Ok((header, content))
}

impl<'a> PageReader<'a> {
    /// Creates a reader with an empty page before the first row.
    pub fn new(column: &'a Column) -> Self {
        Self { column, page: Page::default(), chunk: None, next_chunk_index: 0, dictionary: Rc::default() }
    }

    /// Replaces the page with the next one that has rows. The caller must not read past the table's last row.
    pub fn load_next_page(&mut self, unpacked_bytes: &mut u64) -> Result<()> {
        let first_row = self.page.get_end_row();
        let (values, indices) = match &self.column.source {
            &ColumnSource::Range { start, step } => {
                let compute_value = |row: usize| start.wrapping_add(step.wrapping_mul(row as i64)).to_le_bytes();
                let bytes = (first_row..first_row + RANGE_PAGE_ROWS).flat_map(compute_value).collect();
                (Rc::new(Values::from_fixed(bytes, 8)), (0..RANGE_PAGE_ROWS as u32).collect())
            }
            ColumnSource::Chunks(chunks) => {
                let mut chunk = self.chunk.take().filter(|chunk| chunk.row_count > 0).unwrap_or_else(|| {
                    (self.dictionary, self.next_chunk_index) = (Rc::default(), self.next_chunk_index + 1);
                    chunks[self.next_chunk_index - 1].clone()
                });
                let page = self.take_data_page(&mut chunk, unpacked_bytes)?;
                self.chunk = Some(chunk);
                page
            }
        };
        let numbers = self.column.column_type.decode_numbers(&values, &indices);
        self.page = Page { values, indices, numbers, first_row };
        // A dictionary lets a small file repeat a long value in every row.
        if !matches!(self.column.storage, Storage::Bit | Storage::Fixed(..=8)) {
            let values = (first_row..self.page.get_end_row()).filter_map(|row| self.page.get_value(row));
            add_unpacked_bytes(unpacked_bytes, values.map(|value| value.len() as u64).sum())?;
        }
        Ok(())
    }

    fn take_data_page(&mut self, chunk: &mut Chunk, unpacked_bytes: &mut u64) -> Result<(Rc<Values>, Vec<u32>)> {
        loop {
            let (header, mut content) = take_page(chunk)?;
            let size = parse_size(header.uncompressed_page_size, usize::MAX, "uncompressed size")?;
            add_unpacked_bytes(unpacked_bytes, size as u64)?;
            let (row_count, encoding, levels) = match header {
                PageHeader { type_: PageType::DICTIONARY_PAGE, dictionary_page_header: Some(header), .. } => {
                    let count = parse_size(header.num_values, size.saturating_mul(8), "dictionary length")?;
                    let content = decompress_page(chunk.codec, content, size)?;
                    self.dictionary = Rc::new(Values::decode(content, Encoding::PLAIN, self.column.storage, count)?);
                    continue;
                }
                PageHeader { type_: PageType::DATA_PAGE, data_page_header: Some(header), .. } => {
                    content = decompress_page(chunk.codec, content, size)?;
                    let (mut rest, mut levels) = (&content[..], Bytes::new());
                    if self.column.is_nullable {
                        let runs =
                            take_prefixed(&mut rest).filter(|_| header.definition_level_encoding == Encoding::RLE);
                        levels = content.slice_ref(runs.unwrap_or_default());
                    }
                    content = content.slice_ref(rest);
                    (header.num_values, header.encoding, levels)
                }
                PageHeader { type_: PageType::DATA_PAGE_V2, data_page_header_v2: Some(header), .. } => {
                    // Both kinds of levels precede the compressed part.
                    let max_length = content.len().min(size);
                    let start = parse_size(header.repetition_levels_byte_length, max_length, "levels length")?;
                    let length = parse_size(header.definition_levels_byte_length, max_length - start, "levels length")?;
                    let levels = content.split_to(start + length).slice(start..);
                    if header.is_compressed != Some(false) {
                        content = decompress_page(chunk.codec, content, size - start - length)?;
                    }
                    (header.num_values, header.encoding, levels)
                }
                _ => return Err(create_error(format!("page has the invalid type {}", header.type_.0))),
            };
            let row_count = parse_size(row_count, chunk.row_count, "row count")?;
            if row_count > 0 {
                chunk.row_count -= row_count;
                return self.decode_cells(content, encoding, &levels, row_count);
            }
        }
    }

    /// Returns the values, and each row's index among them. The definition `levels` are 0 for a null, and else 1.
    fn decode_cells(
        &self,
        content: Bytes,
        encoding: Encoding,
        levels: &[u8],
        row_count: usize,
    ) -> Result<(Rc<Values>, Vec<u32>)> {
        let levels = if self.column.is_nullable { decode_hybrid_runs(levels, 1, row_count) } else { Some(Vec::new()) };
        let levels = levels.ok_or_else(|| create_error("page has invalid definition levels"))?;
        let count = row_count - levels.iter().filter(|&&level| level == 0).count();
        let (values, indices) = if [Encoding::PLAIN_DICTIONARY, Encoding::RLE_DICTIONARY].contains(&encoding) {
            let ((&width, runs), length) = (content.split_first().unwrap_or((&0, &[])), self.dictionary.len());
            let indices = decode_hybrid_runs(runs, width.into(), count)
                .filter(|indices| indices.iter().all(|&index| (index as usize) < length));
            (self.dictionary.clone(), indices.ok_or_else(|| create_error("page has invalid dictionary indices"))?)
        } else {
            (Rc::new(Values::decode(content, encoding, self.column.storage, count)?), (0..count as u32).collect())
        };
        if count == row_count {
            return Ok((values, indices));
        }
        let mut indices = indices.into_iter();
        let to_index = |level| if level == 0 { NULL_INDEX } else { indices.next().unwrap_or(NULL_INDEX) };
        Ok((values, levels.into_iter().map(to_index).collect()))
    }
}
