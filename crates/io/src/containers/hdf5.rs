//! Parses HDF5 and MAT v7.3, which is HDF5 with reversed axes and MATLAB's classes as attributes.

use std::io::Cursor;

use bytes::Bytes;
use evofa_core::{
    Error, Result, limits,
    numeric_buffer::{ElementType, NumericBuffer},
    sorting::CompactSort,
};
use hdf5_pure::{DType, Dataset, Datatype, DatatypeByteOrder, Group, Object, ReadSeekSource};
use itertools::{Itertools, chain};

use super::{Array, Container, RootEntry, array::count_elements, container::Visitor};

/// The state of visiting the arrays of one top-level object.
struct Traversal<'a, 'b> {
    is_matlab: bool,
    /// Limited, since references can reach one object by exponentially many paths.
    visit_count: u64,
    visitor: &'a mut Visitor<'b>,
}

fn to_error(error: impl Into<hdf5_pure::Error>) -> Error {
    Error::Truncated(format!("HDF5: {}", error.into()))
}

/// Lists the objects in the root group, which are decoded on demand.
pub fn open(bytes: &Bytes) -> Result<Container> {
    let (is_matlab, mut roots) = (bytes.starts_with(b"MATLAB"), Vec::new());
    let content = if is_matlab { upgrade_layout_messages(bytes) } else { bytes.clone() };
    let source = ReadSeekSource::new(Cursor::new(content)).map_err(to_error)?;
    let members = list_members(&hdf5_pure::File::from_source(source).map_err(to_error)?.root())?;
    for (name, object) in members.into_iter().filter(|(name, _)| !name.starts_with('#')) {
        let shape = if let Object::Dataset(dataset) = &object { read_shape(dataset, is_matlab)? } else { Vec::new() };
        roots.push(RootEntry::new(name, shape, move |name, visitor| {
            Traversal { is_matlab, visit_count: 0, visitor }.visit_object(name, &object, 0)
        }));
    }
    Ok(Container { format_name: if is_matlab { "MAT v7.3" } else { "HDF5" }, roots })
}

fn read_shape(dataset: &Dataset, is_matlab: bool) -> Result<Vec<usize>> {
    let dims = dataset.shape().map_err(to_error)?.into_iter().map(|dim| usize::try_from(dim).unwrap_or(usize::MAX));
    Ok(if is_matlab { dims.rev().collect() } else { dims.collect() })
}

impl Traversal<'_, '_> {
    fn visit_object(&mut self, path: String, object: &Object, depth: u64) -> Result<()> {
        self.visit_count += 1;
        limits::NESTING.check(depth).and(limits::ARRAYS.check(self.visit_count))?;
        match object {
            Object::Dataset(dataset) if has_references(dataset)? => {
                self.visit_references(dataset, |item| format!("{path}{{{item}}}"), depth)
            }
            Object::Dataset(dataset) => self.read_array(dataset).and_then(|array| (self.visitor)(path, array)),
            Object::Group(group) if group.attrs().map_err(to_error)?.contains_key("MATLAB_sparse") => {
                (self.visitor)(path, Array::unsupported(Vec::new(), "a sparse matrix"))
            }
            Object::Group(group) => list_members(group)?.into_iter().try_for_each(|(field, object)| match object {
                // A struct array stores, for each field, a reference to every element's value.
                Object::Dataset(dataset)
                    if self.is_matlab && read_class(&dataset)?.is_empty() && has_references(&dataset)? =>
                {
                    self.visit_references(&dataset, |item| format!("{path}({item}).{field}"), depth)
                }
                _ => self.visit_object(format!("{path}.{field}"), &object, depth + 1),
            }),
            _ => (self.visitor)(path, Array::unsupported(Vec::new(), "an HDF5 object of another kind")),
        }
    }

    /// Visits the objects that `dataset` references. `format_path` receives their 1-based index.
    fn visit_references(&mut self, dataset: &Dataset, format_path: impl Fn(usize) -> String, depth: u64) -> Result<()> {
        limits::ARRAYS.check(count_elements(dataset.shape().map_err(to_error)?)? as u64)?;
        let mut items = (1..).zip(dataset.dereference().map_err(to_error)?);
        items.try_for_each(|(item, object)| self.visit_object(format_path(item), &object, depth + 1))
    }

    fn read_array(&self, dataset: &Dataset) -> Result<Array> {
        let (shape, attributes) = (read_shape(dataset, self.is_matlab)?, dataset.attrs().map_err(to_error)?);
        let count = count_elements(shape.iter().map(|&dim| dim as u64))? as u64;
        limits::FILE_BYTES.check(count.saturating_mul(dataset.element_size().map_err(to_error)?))?;
        let read_raw = |element_type, is_big_endian| {
            dataset.read_raw().map(|bytes| NumericBuffer { bytes: bytes.into(), element_type, is_big_endian })
        };
        let buffer = match dataset.dtype().map_err(to_error)? {
            _ if attributes.contains_key("MATLAB_empty") => {
                return Ok(Array { shape: vec![0, 0], ..Array::from_vec(Vec::new()) });
            }
            _ if attributes.contains_key("MATLAB_object_decode") => {
                return Ok(Array::unsupported(shape, "a MATLAB object"));
            }
            _ if read_class(dataset)? == "char" => {
                let units = dataset.read_u16().map_err(to_error)?;
                return Ok(Array::from_char_matrix(shape.first().copied().unwrap_or(0), &units));
            }
            DType::String | DType::VariableLengthString => {
                return Ok(Array::from_strings(dataset.read_string().map_err(to_error)?));
            }
            DType::Compound(_) => return Ok(Array::unsupported(shape, "complex numbers or records")),
            DType::F32 | DType::I8 | DType::U8 | DType::I16 | DType::U16 => dataset.read_f32().map(Into::into),
            DType::F64 | DType::I32 | DType::U32 | DType::I64 | DType::U64 => dataset.read_f64().map(Into::into),
            // h5py stores booleans as an enumeration.
            DType::Enum(_) if dataset.element_size().map_err(to_error)? == 1 => read_raw(ElementType::Int8, false),
            DType::Other(ref datatype)
                if let Datatype::FloatingPoint(float) = &**datatype
                    && float.size().get() == 2
                    && float.layout().exponent_size() == 5 =>
            {
                read_raw(ElementType::Float16, float.byte_order() == DatatypeByteOrder::BigEndian)
            }
            other => return Ok(Array::unsupported(shape, &format!("values of the type {other}"))),
        };
        Array::from_buffer(shape, self.is_matlab, buffer.map_err(to_error)?)
    }
}

/// Rewrites data layout messages of version 1 or 2, which early MAT v7.3 files use and `hdf5_pure` cannot read.
/// The equivalent version 3 message is shorter, so it fits in place.
fn upgrade_layout_messages(bytes: &Bytes) -> Bytes {
    let upgrade = |(offset, prefix): (usize, &[u8])| {
        let &[8, 0, size, 0, _, 0, 0, 0, 1 | 2, rank, class @ (1 | 2), 0, 0, 0, 0, 0] = prefix else { return None };
        let (address, dims) = bytes.get(offset + 16..offset + 24 + 4 * usize::from(rank))?.split_at(8);
        let multiply = |length: u64, &dim: &[u8; 4]| length.checked_mul(u32::from_le_bytes(dim).into());
        let length = dims.as_chunks().0.iter().try_fold(1, multiply)?;
        let is_message = usize::from(size) == (16 + dims.len()).next_multiple_of(8) && rank > 1 && length > 0;
        let message = match class {
            1 => [&[3, 1], address, &length.to_le_bytes()].concat(),
            _ => [&[3, 2, rank], address, dims].concat(),
        };
        is_message.then_some((offset + 8, message))
    };
    let messages = bytes.windows(16).enumerate().step_by(8).filter_map(upgrade).collect_vec();
    if messages.is_empty() {
        return bytes.clone();
    }
    let mut copy = bytes.to_vec();
    messages.iter().for_each(|(offset, message)| copy[*offset..][..message.len()].copy_from_slice(message));
    copy.into()
}

fn list_members(group: &Group) -> Result<Vec<(String, Object)>> {
    let datasets =
        group.iter_datasets().map_err(to_error)?.map(|(name, dataset)| (name, Object::Dataset(Box::new(dataset))));
    let groups = group.iter_groups().map_err(to_error)?.map(|(name, group)| (name, Object::Group(group)));
    Ok(chain(datasets, groups).sorted_compact_by(|(a, _), (b, _)| a.cmp(b)).collect())
}

fn has_references(dataset: &Dataset) -> Result<bool> {
    Ok(dataset.dtype().map_err(to_error)? == DType::ObjectReference)
}

/// Returns the `MATLAB_class` attribute, or an empty string if there is none.
fn read_class(dataset: &Dataset) -> Result<String> {
    let attributes = dataset.attrs().map_err(to_error)?;
    Ok(attributes.get("MATLAB_class").and_then(|class| class.as_str()).unwrap_or_default().to_owned())
}
