//! Decompresses Parquet pages.

use std::io::Read;

use bytes::Bytes;
use evofa_core::{Error, Result};
use flate2::bufread::MultiGzDecoder;
use polars_parquet_format::CompressionCodec;
use ruzstd::decoding::StreamingDecoder;

use super::create_error;

/// An upper bound on the compression ratios of LZ4 and Snappy.
const MAX_BLOCK_RATIO: usize = 256;

fn create_codec_error(name: &str) -> Error {
    Error::Invalid(format!("the Parquet codec {name} is not supported; write the file with snappy, zstd or gzip"))
}

/// Decompresses `input`, which must yield exactly `size` bytes.
pub fn decompress_page(codec: CompressionCodec, input: Bytes, size: usize) -> Result<Bytes> {
    let decompress_lz4 =
        || decompress_block(&input, size, |output| lz4_flex::block::decompress_into(&input, output).ok());
    let output = match codec {
        _ if input.is_empty() => Some(input),
        CompressionCodec::UNCOMPRESSED => Some(input),
        CompressionCodec::SNAPPY => {
            decompress_block(&input, size, |output| snap::raw::Decoder::new().decompress(&input, output).ok())
        }
        CompressionCodec::GZIP => read_stream(&mut MultiGzDecoder::new(&input[..]), size),
        CompressionCodec::ZSTD => {
            StreamingDecoder::new(&input[..]).ok().and_then(|mut decoder| read_stream(&mut decoder, size))
        }
        CompressionCodec::LZ4_RAW => decompress_lz4(),
        // fastparquet writes raw blocks under this deprecated code.
        CompressionCodec::LZ4 => Some(decompress_lz4().ok_or_else(|| create_codec_error("LZ4 with Hadoop framing"))?),
        CompressionCodec::BROTLI => return Err(create_codec_error("brotli")),
        CompressionCodec::LZO => return Err(create_codec_error("LZO")),
        CompressionCodec(code) => return Err(create_codec_error(&code.to_string())),
    };
    let output = output.filter(|output| output.len() == size);
    output.ok_or_else(|| create_error(format!("page does not decompress to its declared {size} bytes")))
}

fn decompress_block(input: &[u8], size: usize, fill: impl FnOnce(&mut [u8]) -> Option<usize>) -> Option<Bytes> {
    let mut output = (size / MAX_BLOCK_RATIO <= input.len()).then(|| vec![0; size])?;
    (fill(&mut output)? == size).then(|| output.into())
}

/// Reads at most `size + 1` bytes. The buffer grows with the output, so a wrong `size` allocates nothing.
fn read_stream(decoder: &mut dyn Read, size: usize) -> Option<Bytes> {
    let mut output = Vec::new();
    decoder.take(size as u64 + 1).read_to_end(&mut output).ok()?;
    Some(output.into())
}
