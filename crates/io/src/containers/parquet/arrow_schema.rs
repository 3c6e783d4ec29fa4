//! Finds the duration columns in the Arrow schema that writers embed. Parquet itself types them as plain integers.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Buf;

/// The key of the schema in the footer's metadata.
pub const METADATA_KEY: &str = "ARROW:schema";
/// A continuation marker and a length precede the message.
const PREFIX_BYTES: usize = 8;
// Field indices and constants of Arrow's FlatBuffers schema.
const MESSAGE_HEADER: usize = 2;
const SCHEMA_FIELDS: usize = 1;
const FIELD_TYPE_CODE: usize = 2;
const FIELD_TYPE: usize = 3;
const DURATION_UNIT: usize = 0;
const DURATION_CODE: u8 = 18;
const MILLISECOND_UNIT: u8 = 1;

/// A FlatBuffers message, which is addressed by byte position.
struct Message<'a>(&'a [u8]);

impl Message<'_> {
    fn follow_offset(&self, position: usize) -> Option<usize> {
        position.checked_add(self.0.get(position..)?.try_get_u32_le().ok()? as usize)
    }

    /// Returns the position of the field at `index` in `table`, unless it has its default value.
    fn find_field(&self, table: usize, index: usize) -> Option<usize> {
        let vtable = table.checked_add_signed((self.0.get(table..)?.try_get_i32_le().ok()? as isize).checked_neg()?)?;
        let vtable = self.0.get(vtable..)?;
        let size = vtable.get(..2)?.get_u16_le();
        let offset = vtable.get(..size.into())?.get(4 + 2 * index..)?.try_get_u16_le().ok()?;
        (offset > 0).then(|| table + usize::from(offset))
    }

    fn get_byte(&self, table: usize, index: usize) -> Option<u8> {
        self.0.get(self.find_field(table, index)?).copied()
    }

    fn find_child(&self, table: usize, index: usize) -> Option<usize> {
        self.follow_offset(self.find_field(table, index)?)
    }
}

/// Returns, for each of the first `column_count` columns, the decimal places of its unit if it is a duration.
pub fn find_duration_scales(encoded_schema: &str, column_count: usize) -> Option<Vec<Option<u32>>> {
    let bytes = STANDARD.decode(encoded_schema).ok()?;
    let message = Message(bytes.get(PREFIX_BYTES..)?);
    let fields = message.find_child(message.find_child(message.follow_offset(0)?, MESSAGE_HEADER)?, SCHEMA_FIELDS)?;
    let find_scale = |column: usize| {
        let field = message.follow_offset(fields.checked_add(4 + 4 * column)?)?;
        message.get_byte(field, FIELD_TYPE_CODE).filter(|&code| code == DURATION_CODE)?;
        let unit = message.get_byte(message.find_child(field, FIELD_TYPE)?, DURATION_UNIT).unwrap_or(MILLISECOND_UNIT);
        (unit <= 3).then(|| 3 * u32::from(unit))
    };
    Some((0..column_count).map(find_scale).collect())
}
