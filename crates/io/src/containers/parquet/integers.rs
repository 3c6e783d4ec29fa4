//! Decodes Parquet's bit-packed integer encodings. Each function returns `None` for invalid or truncated input.

use polars_parquet_format::thrift::varint::VarIntReader;

/// Returns the `count` little-endian integers of `width` ≤ 64 bits in `bytes`, which must hold that many.
pub fn unpack_bits(bytes: &[u8], width: usize, count: usize) -> impl Iterator<Item = u64> {
    let mask = ((1_u128 << width) - 1) as u64;
    (0..count).map(move |index| {
        let bit = index as u64 * width as u64;
        let (rest, shift) = (&bytes[(bit / 8) as usize..], bit % 8);
        mask & match rest.first_chunk() {
            Some(&word) if width <= 56 => u64::from_le_bytes(word) >> shift,
            _ => (rest.iter().take(9).rfold(0, |word, &byte| word << 8 | u128::from(byte)) >> shift) as u64,
        }
    })
}

/// Decodes `count` integers of `width` bits from alternating repeated and bit-packed runs.
pub fn decode_hybrid_runs(mut bytes: &[u8], width: usize, count: usize) -> Option<Vec<u32>> {
    let mut values = (width <= 32).then(Vec::new)?;
    while values.len() < count {
        let header = bytes.read_varint::<u32>().ok()? as usize;
        let (length, remaining_count) = (header >> 1, count - values.len());
        if header & 1 == 0 {
            let value = unpack_bits(bytes.split_off(..width.div_ceil(8))?, width, 1).next()?;
            values.resize(values.len() + length.min(remaining_count), value as u32);
        } else {
            // Some writers omit the padding of the last run.
            let run_length = length.saturating_mul(8).min(remaining_count);
            let packed = bytes.split_off(..run_length.checked_mul(width)?.div_ceil(8))?;
            values.extend(unpack_bits(packed, width, run_length).map(|value| value as u32));
        }
    }
    Some(values)
}

/// Consumes `count` integers in the encoding `DELTA_BINARY_PACKED`.
pub fn take_deltas(bytes: &mut &[u8], count: usize) -> Option<Vec<i64>> {
    let [block_length, miniblock_count, declared_count] =
        [(); 3].map(|()| bytes.read_varint::<u32>().ok().map(|number| number as usize));
    let miniblock_length = block_length?.checked_div(miniblock_count?).filter(|&length| length > 0)?;
    let mut value: i64 = bytes.read_varint().ok().filter(|_| declared_count == Some(count))?;
    let mut values = Vec::from_iter((count > 0).then_some(value));
    while values.len() < count {
        let min_delta: i64 = bytes.read_varint().ok()?;
        for width in bytes.split_off(..miniblock_count?)?.iter().map(|&width| usize::from(width)) {
            // Unused miniblocks have an arbitrary width and no data.
            let length = miniblock_length.min(count - values.len());
            if length > 0 {
                let size = miniblock_length.checked_mul(width).filter(|_| width <= 64)?.div_ceil(8);
                for delta in unpack_bits(bytes.split_off(..size)?, width, length) {
                    value = value.wrapping_add(min_delta).wrapping_add(delta as i64);
                    values.push(value);
                }
            }
        }
    }
    Some(values)
}
