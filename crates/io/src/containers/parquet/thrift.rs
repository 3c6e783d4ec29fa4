//! Parses Parquet's Thrift structures with bounded memory.

use evofa_core::Result;
use polars_parquet_format::{
    FileMetaData, PageHeader,
    thrift::{
        self,
        protocol::{
            ReadThrift, TCompactInputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier,
            TMessageIdentifier, TSetIdentifier, TStructIdentifier,
        },
    },
};

use super::create_error;

/// The memory that the strings, or the lists, of one structure may take.
const MAX_METADATA_BYTES: usize = 1 << 28;
/// The library charges up to this many bytes against its allocation limit for each byte that it parses.
const MAX_EXPANSION: usize = 10;
/// The footer's `column_orders`. It is unused here, and the library rejects the variants that newer writers add.
const COLUMN_ORDERS_FIELD: i16 = 7;

/// Wraps the library's parser, which would allocate a list's declared length before reading it.
struct BoundedProtocol<'a, 'b> {
    inner: TCompactInputProtocol<&'a mut &'b [u8]>,
    list_bytes: usize,
    depth: usize,
    /// The ID of a field of the outermost struct to skip.
    skipped_field: Option<i16>,
}

macro_rules! delegate_methods {
    ($($method:ident -> $output:ty),*) => {
        $(fn $method(&mut self) -> thrift::Result<$output> {
            self.inner.$method()
        })*
    };
}

impl TInputProtocol for BoundedProtocol<'_, '_> {
    delegate_methods!(
        read_message_begin -> TMessageIdentifier, read_message_end -> (), read_field_end -> (), read_bool -> bool,
        read_byte -> u8, read_bytes -> Vec<u8>, read_i8 -> i8, read_i16 -> i16, read_i32 -> i32, read_i64 -> i64,
        read_double -> f64, read_list_begin -> TListIdentifier, read_list_end -> (), read_set_begin -> TSetIdentifier,
        read_set_end -> (), read_map_begin -> TMapIdentifier, read_map_end -> ()
    );

    fn read_struct_begin(&mut self) -> thrift::Result<Option<TStructIdentifier>> {
        self.depth += 1;
        self.inner.read_struct_begin()
    }

    fn read_struct_end(&mut self) -> thrift::Result<()> {
        self.depth -= 1;
        self.inner.read_struct_end()
    }

    fn read_field_begin(&mut self) -> thrift::Result<TFieldIdentifier> {
        let mut field = self.inner.read_field_begin()?;
        if self.depth == 1 && field.id == self.skipped_field {
            field.id = Some(i16::MAX);
        }
        Ok(field)
    }

    // Unknown binary fields are skipped as strings, so invalid UTF-8 is not an error.
    fn read_string(&mut self) -> thrift::Result<String> {
        Ok(String::from_utf8_lossy(&self.read_bytes()?).into())
    }

    fn read_list<P: ReadThrift>(&mut self) -> thrift::Result<Vec<P>> {
        let (length, mut items) = (self.read_list_begin()?.size as usize, Vec::new());
        self.list_bytes = self.list_bytes.saturating_add(length.saturating_mul(size_of::<P>()));
        if self.list_bytes > MAX_METADATA_BYTES {
            return Err("its lists are too long".into());
        }
        for _ in 0..length {
            items.push(P::read_from_in_protocol(self)?);
        }
        Ok(items)
    }
}

fn take_struct<T: ReadThrift>(bytes: &mut &[u8], skipped_field: Option<i16>) -> Option<T> {
    let max_bytes = bytes.len().saturating_mul(MAX_EXPANSION).min(MAX_METADATA_BYTES);
    let inner = TCompactInputProtocol::new(bytes, max_bytes);
    T::read_from_in_protocol(&mut BoundedProtocol { inner, list_bytes: 0, depth: 0, skipped_field }).ok()
}

/// Parses the file's metadata.
pub fn parse_footer(mut bytes: &[u8]) -> Result<FileMetaData> {
    take_struct(&mut bytes, Some(COLUMN_ORDERS_FIELD)).ok_or_else(|| create_error("footer cannot be parsed"))
}

/// Consumes a page header.
pub fn take_page_header(bytes: &mut &[u8]) -> Result<PageHeader> {
    take_struct(bytes, None).ok_or_else(|| create_error("page header is missing or cannot be parsed"))
}
