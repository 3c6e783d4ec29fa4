//! The n-dimensional array type that all containers return.

use evofa_core::{
    Error, Result, limits,
    numeric_buffer::NumericBuffer,
    session::{SampleLocations, Signal},
};
use itertools::Itertools;

/// An n-dimensional array of numbers or strings.
#[derive(Clone, Debug)]
pub struct Array {
    pub shape: Vec<usize>,
    /// Whether the first axis varies fastest, as in MATLAB.
    pub column_major: bool,
    pub values: ArrayData,
}

/// The elements of an [`Array`].
#[derive(Clone, Debug)]
pub enum ArrayData {
    Numeric(NumericBuffer),
    Text(Vec<String>),
    /// Data that is not decoded, with a description such as "a sparse matrix".
    Unsupported(String),
}

/// Returns the element count of `shape`. The limit also applies to the other dimensions when one is 0.
pub fn count_elements(shape: impl IntoIterator<Item = u64>) -> Result<usize> {
    let multiply = |(count, bound): (u64, u64), dim| (count.saturating_mul(dim), bound.saturating_mul(dim.max(1)));
    let (count, bound) = shape.into_iter().fold((1, 1), multiply);
    limits::ARRAY_VALUES.check(bound).map(|()| count as usize)
}

impl Array {
    /// Creates a numeric array from `buffer`, and drops any elements beyond `shape`.
    pub fn from_buffer(shape: Vec<usize>, column_major: bool, mut buffer: NumericBuffer) -> Result<Self> {
        let count = count_elements(shape.iter().map(|&dim| dim as u64))?;
        if buffer.element_count() < count {
            return Err(Error::Truncated(format!("an array of shape {shape:?} has fewer than {count} values")));
        }
        buffer.bytes.truncate(count * buffer.element_type.byte_size());
        Ok(Self { shape, column_major, values: ArrayData::Numeric(buffer) })
    }

    /// Creates a one-dimensional numeric array.
    pub fn from_vec(values: Vec<f64>) -> Self {
        Self { shape: vec![values.len()], column_major: false, values: ArrayData::Numeric(values.into()) }
    }

    /// Creates a one-dimensional text array.
    pub fn from_strings(strings: Vec<String>) -> Self {
        Self { shape: vec![strings.len()], column_major: false, values: ArrayData::Text(strings) }
    }

    /// Creates one string per row of a MATLAB character matrix, from its UTF-16 code units in column-major order.
    pub fn from_char_matrix(row_count: usize, units: &[u16]) -> Self {
        let decode_row =
            |row| String::from_utf16_lossy(&units.iter().skip(row).step_by(row_count).copied().collect_vec());
        Self::from_strings((0..row_count.min(units.len())).map(decode_row).collect())
    }

    /// Creates a placeholder for data that is not decoded.
    pub fn unsupported(shape: Vec<usize>, description: &str) -> Self {
        Self { shape, column_major: false, values: ArrayData::Unsupported(description.into()) }
    }

    /// Returns the product of the dimensions.
    pub fn element_count(&self) -> usize {
        self.shape.iter().fold(1, |count: usize, &dim| count.saturating_mul(dim))
    }

    /// Returns whether the elements are numbers.
    pub fn is_numeric(&self) -> bool {
        matches!(self.values, ArrayData::Numeric(_))
    }

    /// Returns the shape without its dimensions of size 1.
    pub fn squeezed_shape(&self) -> Vec<usize> {
        self.shape.iter().copied().filter(|&dim| dim != 1).collect()
    }

    /// Returns the stride of each axis, in elements.
    fn strides(&self) -> Vec<usize> {
        let inner_dims = |axis| if self.column_major { &self.shape[..axis] } else { &self.shape[axis + 1..] };
        (0..self.shape.len()).map(|axis| inner_dims(axis).iter().product()).collect()
    }

    /// Returns the numeric buffer, or an error that calls the array `name`.
    pub fn as_buffer(&self, name: &str) -> Result<&NumericBuffer> {
        match &self.values {
            ArrayData::Numeric(buffer) => Ok(buffer),
            ArrayData::Text(_) => Err(Error::Invalid(format!("`{name}` holds text where numbers are needed"))),
            ArrayData::Unsupported(description) => {
                Err(Error::Invalid(format!("`{name}` holds {description}, which cannot be used")))
            }
        }
    }

    /// Returns the converted elements, with `axes` ordered from outermost to innermost. Other axes stay at index 0.
    pub fn gather_axes<T>(&self, name: &str, axes: &[usize], convert: impl Fn(f64) -> T) -> Result<Vec<T>> {
        let (buffer, strides) = (self.as_buffer(name)?, self.strides());
        limits::VALUES.check(self.element_count())?;
        let (inner, outer) =
            axes.split_last().map_or(((1, 1), axes), |(&axis, rest)| ((self.shape[axis], strides[axis]), rest));
        let (mut row, mut values) = (vec![0.0; inner.0], Vec::with_capacity(self.element_count()));
        let row_count =
            if self.element_count() == 0 { 0 } else { outer.iter().map(|&axis| self.shape[axis]).product() };
        for row_index in 0..row_count {
            let add_offset = |(rest, offset): (usize, usize), &axis: &usize| {
                (rest / self.shape[axis], offset + rest % self.shape[axis] * strides[axis])
            };
            buffer.decode_into(outer.iter().rev().fold((row_index, 0), add_offset).1, inner.1, &mut row);
            values.extend(row.iter().map(|&value| convert(value)));
        }
        Ok(values)
    }

    /// Returns the elements as `f32`, with `axes` ordered from outermost to innermost.
    pub fn to_f32_vec(&self, name: &str, axes: &[usize]) -> Result<Vec<f32>> {
        self.gather_axes(name, axes, |value| value as f32)
    }

    /// Returns the elements in row-major order, regardless of the order in the file.
    pub fn to_f64_vec(&self, name: &str) -> Result<Vec<f64>> {
        self.gather_axes(name, &(0..self.shape.len()).collect_vec(), |value| value)
    }

    /// Returns the value of a numeric array that has exactly one element.
    pub fn to_scalar(&self) -> Option<f64> {
        (self.element_count() == 1).then(|| self.to_f64_vec("").ok()?.pop())?
    }

    /// Returns the elements as trimmed strings, formatting any numbers.
    pub fn to_strings(&self, name: &str) -> Result<Vec<String>> {
        match &self.values {
            ArrayData::Text(text) => Ok(text.iter().map(|text| text.trim().to_owned()).collect()),
            _ => Ok(self.to_f64_vec(name)?.iter().map(f64::to_string).collect()),
        }
    }

    /// Returns one signal per entry of `names`, as views of the first channels. `axes` are the channel and sample axes.
    pub fn to_signals(
        &self,
        names: &[String],
        rate: f64,
        axes: [usize; 2],
        epoch_axis: Option<usize>,
    ) -> Result<Vec<Signal>> {
        let (buffer, strides, [channel_axis, sample_axis]) = (self.as_buffer("the signal")?, self.strides(), axes);
        let (epoch_count, epoch_stride) = epoch_axis.map_or((1, 0), |axis| (self.shape[axis], strides[axis]));
        let locations = SampleLocations::strided(0, strides[sample_axis], self.shape[sample_axis]);
        let locations = locations.repeat(epoch_count, epoch_stride);
        let to_signal = |(name, channel): (&String, usize)| {
            Signal::new(name, rate, buffer, SampleLocations { start: channel * strides[channel_axis], ..locations })
        };
        Ok(names.iter().zip(0..self.shape[channel_axis]).map(to_signal).collect())
    }

    /// Formats the shape as a tuple, such as `(62, 235, 5)`.
    pub fn format_shape(&self) -> String {
        format!("({})", self.shape.iter().format(", "))
    }
}
