//! Interprets a Parquet column's stored bytes as numbers, or as the text that a CSV file would hold.

use bytes::Buf;
use evofa_core::{Error, Result};
use npyz::half::f16;
use polars_parquet_format::{ConvertedType, LogicalType, SchemaElement, TimeUnit, Type};

use super::{create_error, encodings::Values};
use crate::tables::timestamps::format_date;

const DAY_SECONDS: i128 = 86_400;
const JULIAN_DAY_OF_1970: i128 = 2_440_588;
/// A 128-bit integer holds this many decimal digits.
const MAX_DECIMAL_DIGITS: u32 = 38;

/// The size of a value in the plain encoding.
#[derive(Clone, Copy)]
pub enum Storage {
    Bit,
    /// A positive number of bytes.
    Fixed(usize),
    Variable,
}

/// The meaning of a column's values. A `scale` is the number of decimal places in the stored integer.
#[derive(Clone, Copy, PartialEq)]
pub enum ColumnType {
    Boolean,
    Float,
    Unsigned,
    /// A signed integer, a decimal, or a duration in seconds.
    Signed {
        scale: u32,
    },
    BigEndianDecimal {
        scale: u32,
    },
    Date,
    Time {
        scale: u32,
    },
    Timestamp {
        scale: u32,
    },
    /// `INT96`: the nanoseconds of the day, and the Julian day.
    JulianTimestamp,
    Text,
}

fn get_scale(unit: &TimeUnit) -> u32 {
    match unit {
        TimeUnit::MILLIS(_) => 3,
        TimeUnit::MICROS(_) => 6,
        TimeUnit::NANOS(_) => 9,
    }
}

impl ColumnType {
    /// Returns the type and storage of the leaf `element`.
    pub fn parse(element: &SchemaElement) -> Result<(Self, Storage)> {
        let storage = match (element.type_, element.type_length) {
            (Some(Type::BOOLEAN), _) => return Ok((Self::Boolean, Storage::Bit)),
            (Some(Type::FLOAT), _) => return Ok((Self::Float, Storage::Fixed(4))),
            (Some(Type::DOUBLE), _) => return Ok((Self::Float, Storage::Fixed(8))),
            (Some(Type::INT96), _) => return Ok((Self::JulianTimestamp, Storage::Fixed(12))),
            (Some(Type::INT32), _) => Storage::Fixed(4),
            (Some(Type::INT64), _) => Storage::Fixed(8),
            (Some(Type::BYTE_ARRAY), _) => Storage::Variable,
            (Some(Type::FIXED_LEN_BYTE_ARRAY), Some(width @ 1..)) => Storage::Fixed(width as usize),
            _ => return Err(create_error("schema has an invalid physical type")),
        };
        let is_integer = matches!(element.type_, Some(Type::INT32 | Type::INT64));
        let create_decimal = |scale: i32, precision: i32| match (scale as u32, precision as u32) {
            (scale @ ..=MAX_DECIMAL_DIGITS, ..=MAX_DECIMAL_DIGITS) => {
                Ok(if is_integer { Self::Signed { scale } } else { Self::BigEndianDecimal { scale } })
            }
            _ => Err(Error::Invalid(format!("decimal({precision}, {scale}) is not supported; cast it to a float"))),
        };
        // Older writers state only the converted type.
        let column_type = match (&element.logical_type, element.converted_type) {
            (Some(LogicalType::DECIMAL(decimal)), _) => create_decimal(decimal.scale, decimal.precision)?,
            (_, Some(ConvertedType::DECIMAL)) => {
                create_decimal(element.scale.unwrap_or(0), element.precision.unwrap_or(0))?
            }
            (Some(LogicalType::FLOAT16(_)), _) if matches!(storage, Storage::Fixed(2)) => Self::Float,
            _ if !is_integer => Self::Text,
            (Some(LogicalType::INTEGER(integer)), _) if !integer.is_signed => Self::Unsigned,
            (Some(LogicalType::TIME(time)), _) => Self::Time { scale: get_scale(&time.unit) },
            (Some(LogicalType::TIMESTAMP(timestamp)), _) => Self::Timestamp { scale: get_scale(&timestamp.unit) },
            (Some(LogicalType::DATE(_)), _) | (_, Some(ConvertedType::DATE)) => Self::Date,
            (_, Some(ConvertedType::UINT_32 | ConvertedType::UINT_64)) => Self::Unsigned,
            (_, Some(ConvertedType::TIME_MILLIS)) => Self::Time { scale: 3 },
            (_, Some(ConvertedType::TIME_MICROS)) => Self::Time { scale: 6 },
            (_, Some(ConvertedType::TIMESTAMP_MILLIS)) => Self::Timestamp { scale: 3 },
            (_, Some(ConvertedType::TIMESTAMP_MICROS)) => Self::Timestamp { scale: 6 },
            _ => Self::Signed { scale: 0 },
        };
        Ok((column_type, storage))
    }

    /// Decodes the floats or integers at `indices`. Other types give none, and are parsed from their text.
    pub fn decode_numbers(self, values: &Values, indices: &[u32]) -> Vec<f32> {
        match (self, values.width) {
            (Self::Float, 2) => values.gather_numbers(indices, |bytes| f16::from_le_bytes(bytes).to_f32()),
            (Self::Float, 4) => values.gather_numbers(indices, f32::from_le_bytes),
            (Self::Float, 8) => values.gather_numbers(indices, |bytes| f64::from_le_bytes(bytes) as f32),
            (Self::Signed { scale: 0 }, 4) => values.gather_numbers(indices, |bytes| i32::from_le_bytes(bytes) as f32),
            (Self::Signed { scale: 0 }, 8) => values.gather_numbers(indices, |bytes| i64::from_le_bytes(bytes) as f32),
            _ => Vec::new(),
        }
    }

    /// Formats `value` as a CSV cell.
    pub fn format_value(self, mut value: &[u8]) -> String {
        let width = value.len();
        match self {
            Self::Boolean => (value != [0]).to_string(),
            Self::Float if width == 2 => f16::from_bits(value.get_u16_le()).to_f32().to_string(),
            Self::Float if width == 4 => value.get_f32_le().to_string(),
            Self::Float => value.get_f64_le().to_string(),
            Self::Unsigned => value.get_uint_le(width).to_string(),
            Self::Signed { scale } => format_decimal(value.get_int_le(width).into(), scale),
            Self::BigEndianDecimal { scale } => {
                let sign = value.first().map_or(0, |&byte| -i128::from(byte >> 7));
                format_decimal(value.iter().fold(sign, |number, &byte| number << 8 | i128::from(byte)), scale)
            }
            Self::Date => format_date(value.get_int_le(width).into()),
            Self::Time { scale } => format_time(value.get_int_le(width).into(), scale),
            Self::Timestamp { scale } => format_timestamp(value.get_int_le(width).into(), scale),
            Self::JulianTimestamp => {
                let (nanoseconds, day) = (i128::from(value.get_i64_le()), i128::from(value.get_i32_le()));
                format_timestamp((day - JULIAN_DAY_OF_1970) * DAY_SECONDS * 1_000_000_000 + nanoseconds, 9)
            }
            // Escaping keeps distinct binary values distinct.
            Self::Text => str::from_utf8(value).map_or_else(|_| value.escape_ascii().to_string(), String::from),
        }
    }
}

fn format_decimal(number: i128, scale: u32) -> String {
    let (sign, magnitude, unit) = (if number < 0 { "-" } else { "" }, number.unsigned_abs(), 10_u128.pow(scale));
    match scale as usize {
        0 => format!("{sign}{magnitude}"),
        scale => format!("{sign}{}.{:0scale$}", magnitude / unit, magnitude % unit),
    }
}

fn format_time(ticks: i128, scale: u32) -> String {
    let (unit, digit_count) = (10_i128.pow(scale), scale as usize);
    // fastparquet stores durations as times, which may be negative.
    if ticks < 0 {
        return format_decimal(ticks, scale);
    }
    let (seconds, fraction) = (ticks / unit, ticks % unit);
    let time = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if fraction == 0 { time } else { format!("{time}.{fraction:0digit_count$}") }
}

fn format_timestamp(ticks: i128, scale: u32) -> String {
    let day_ticks = DAY_SECONDS * 10_i128.pow(scale);
    format!("{} {}", format_date(ticks.div_euclid(day_ticks)), format_time(ticks.rem_euclid(day_ticks), scale))
}
