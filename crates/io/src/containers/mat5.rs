//! Parses MAT v5 files. Variables are decompressed as streams, since DREAMER is a single 2 GB variable.

use std::io::{self, BufReader, Cursor, Read};

use bytes::{Buf, Bytes};
use evofa_core::{
    Error, Result, limits,
    numeric_buffer::{ElementType, NumericBuffer},
};
use flate2::bufread::ZlibDecoder;
use itertools::Itertools;

use super::{Array, Container, RootEntry, array::count_elements, container::Visitor, zip::decompress_stream};

const HEADER_BYTES: usize = 128;
// Element data types.
const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;
const UTF8: u32 = 16;
// Array flags, whose low byte is the class.
const COMPLEX_FLAG: u32 = 0x800;

const CELL: u32 = 1;
const STRUCT: u32 = 2;
const CHARACTERS: u32 = 4;
const SPARSE: u32 = 5;
const OPAQUE: u32 = 17;

/// A data element: its type code and its payload.
struct Element {
    data_type: u32,
    data: Bytes,
}

enum Source {
    Plain(Bytes),
    Compressed { reader: Box<BufReader<ZlibDecoder<Cursor<Bytes>>>>, compressed_size: u64 },
}

/// A cursor over tagged data elements.
struct ElementReader {
    source: Source,
    position: u64,
    is_big_endian: bool,
}

/// The header of a matrix element.
struct MatrixHeader {
    flags: u32,
    shape: Vec<usize>,
    name: String,
}

fn truncated_error() -> Error {
    Error::Truncated("a variable ends early".into())
}

/// Returns whether `bytes` starts with a MAT v5 header.
pub fn is_mat5(bytes: &[u8]) -> bool {
    bytes.starts_with(b"MATLAB") || matches!(bytes.get(124..HEADER_BYTES), Some(b"\x00\x01IM" | b"\x01\x00MI"))
}

/// Lists the top-level variables, decoding only their headers.
pub fn open(bytes: &Bytes) -> Result<Container> {
    let header = bytes.get(..HEADER_BYTES).ok_or(Error::Truncated("the header ends early".into()))?;
    let (is_big_endian, mut roots) = (header.ends_with(b"MI"), Vec::new());
    let mut stream = ElementReader::new(bytes.slice(HEADER_BYTES..), is_big_endian);
    while stream.position < (bytes.len() - HEADER_BYTES) as u64 {
        let element = stream.read_element()?;
        if matches!(element.data_type, MATRIX | COMPRESSED) {
            let open_matrix = move || ElementReader::open_matrix(&element, is_big_endian);
            let MatrixHeader { name, shape, .. } = open_matrix()?.read_header()?;
            roots.push(RootEntry::new(name, shape, move |name, visitor| open_matrix()?.visit_root(name, visitor)));
        }
    }
    // The unnamed variable is MATLAB's internal storage for objects.
    roots.retain(|root| !root.name.is_empty());
    Ok(Container { format_name: "MAT v5", roots })
}

impl ElementReader {
    fn new(bytes: Bytes, is_big_endian: bool) -> Self {
        Self { source: Source::Plain(bytes), position: 0, is_big_endian }
    }

    /// Returns a reader positioned at the matrix header of `element`.
    fn open_matrix(element: &Element, is_big_endian: bool) -> Result<Self> {
        let mut stream = Self::new(element.data.clone(), is_big_endian);
        if element.data_type == COMPRESSED {
            let reader = BufReader::with_capacity(256, ZlibDecoder::new(Cursor::new(element.data.clone())));
            stream.source = Source::Compressed { reader: reader.into(), compressed_size: element.data.len() as u64 };
            stream.read_bytes(8)?;
        }
        Ok(stream)
    }

    /// Visits the arrays of the top-level variable `name`.
    fn visit_root(mut self, name: String, visitor: &mut Visitor) -> Result<()> {
        self.visit_matrix(name, 0, visitor)?;
        if let Source::Compressed { reader, .. } = self.source {
            // The checksum is verified at the stream's end.
            io::copy(&mut reader.take(8), &mut io::sink()).map_err(|error| Error::Truncated(error.to_string()))?;
        }
        Ok(())
    }

    fn read_bytes(&mut self, length: u64) -> Result<Bytes> {
        self.position += length;
        match &mut self.source {
            Source::Plain(rest) if length > rest.len() as u64 => Err(truncated_error()),
            Source::Plain(rest) => Ok(rest.split_to(length as usize)),
            Source::Compressed { reader, compressed_size } => decompress_stream(reader, length, *compressed_size),
        }
    }

    fn read_u32(&mut self) -> Result<u32> {
        self.read_bytes(4).map(|mut bytes| if self.is_big_endian { bytes.get_u32() } else { bytes.get_u32_le() })
    }

    fn read_element(&mut self) -> Result<Element> {
        let tag = self.read_u32()?;
        // Up to four bytes are packed into the tag itself.
        if let length @ 1.. = (tag >> 16) as usize {
            let mut data = self.read_bytes(4)?;
            data.truncate(length);
            return Ok(Element { data_type: tag & 0xffff, data });
        }
        let length = u64::from(self.read_u32()?);
        let data = self.read_bytes(length)?;
        if tag != COMPRESSED {
            let padding = self.read_bytes(length.next_multiple_of(8) - length);
            // Some writers omit the last element's padding. In a compressed stream, the error may be a bad checksum.
            if matches!(self.source, Source::Compressed { .. }) {
                padding?;
            }
        }
        Ok(Element { data_type: tag, data })
    }

    /// Uses the element's data type, since MATLAB stores an array in the smallest type that fits, whatever its class.
    fn to_buffer(&self, Element { data_type, data }: Element) -> Result<NumericBuffer> {
        let element_type = match data_type {
            1 => ElementType::Int8,
            2 => ElementType::Uint8,
            3 => ElementType::Int16,
            4 | 17 => ElementType::Uint16,
            5 => ElementType::Int32,
            6 | 18 => ElementType::Uint32,
            7 => ElementType::Float32,
            9 => ElementType::Float64,
            12 => ElementType::Int64,
            13 => ElementType::Uint64,
            _ => return Err(Error::Truncated(format!("an element has the unknown data type {data_type}"))),
        };
        Ok(NumericBuffer { bytes: data, element_type, is_big_endian: self.is_big_endian })
    }

    fn read_buffer(&mut self) -> Result<NumericBuffer> {
        self.read_element().and_then(|element| self.to_buffer(element))
    }

    /// Reads a short list of integers, such as an array's dimensions.
    fn read_sizes(&mut self) -> Result<Vec<usize>> {
        let buffer = self.read_buffer()?;
        limits::NESTING.check(buffer.element_count())?;
        Ok(buffer.to_vec().into_iter().map(|size| size as usize).collect())
    }

    fn read_header(&mut self) -> Result<MatrixHeader> {
        let flags = *self.read_sizes()?.first().ok_or_else(truncated_error)? as u32;
        let shape = if flags & 0xff == OPAQUE { Vec::new() } else { self.read_sizes()? };
        Ok(MatrixHeader { flags, shape, name: String::from_utf8_lossy(&self.read_element()?.data).into_owned() })
    }

    fn visit_matrix(&mut self, path: String, depth: u64, visitor: &mut Visitor) -> Result<()> {
        limits::NESTING.check(depth)?;
        let MatrixHeader { flags, shape, .. } = self.read_header()?;
        let element_count = || count_elements(shape.iter().map(|&dim| dim as u64));
        let array = match flags & 0xff {
            CELL => {
                return (1..=element_count()?)
                    .try_for_each(|item| self.visit_child(format!("{path}{{{item}}}"), depth, visitor));
            }
            STRUCT => {
                let (name_length, names) = (self.read_sizes()?.pop().unwrap_or(1).max(1), self.read_element()?.data);
                let fields =
                    names.chunks(name_length).map(|name| name.split(|&byte| byte == 0).next().unwrap_or_default());
                let (fields, count) = (fields.map(String::from_utf8_lossy).collect_vec(), element_count()?);
                for item in (1..=count).take_while(|_| !fields.is_empty()) {
                    let parent = if count == 1 { path.clone() } else { format!("{path}({item})") };
                    for field in &fields {
                        self.visit_child(format!("{parent}.{field}"), depth, visitor)?;
                    }
                }
                return Ok(());
            }
            CHARACTERS => {
                let units = match self.read_element()? {
                    Element { data_type: UTF8, data } => String::from_utf8_lossy(&data).encode_utf16().collect_vec(),
                    other => self.to_buffer(other)?.to_utf16(),
                };
                Array::from_char_matrix(shape.first().copied().unwrap_or(0), &units)
            }
            SPARSE => Array::unsupported(shape, "a sparse matrix"),
            6..=15 if flags & COMPLEX_FLAG != 0 => Array::unsupported(shape, "complex numbers"),
            6..=15 => element_count().and_then(|_| Array::from_buffer(shape.clone(), true, self.read_buffer()?))?,
            _ => Array::unsupported(shape, "a MATLAB object (cellstr or table2array makes a plain array of one)"),
        };
        visitor(path, array)
    }

    /// Visits a cell's item or a struct's field.
    fn visit_child(&mut self, path: String, depth: u64, visitor: &mut Visitor) -> Result<()> {
        let (_, length) = (self.read_u32()?, u64::from(self.read_u32()?));
        if length == 0 {
            return visitor(path, Array::from_vec(Vec::new()));
        }
        let end = self.position + length;
        self.visit_matrix(path, depth + 1, visitor)?;
        self.read_bytes(end.saturating_sub(self.position)).map(drop)
    }
}
