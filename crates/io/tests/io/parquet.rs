//! Tests the Parquet reader against CSV, and on every truncation and single-byte change of a file.

use crate::support::*;

const FEATURE_FIXTURES: [&str; 6] = ["snappy", "zstd", "gzip", "lz4", "pandas", "encodings"];

fn read_parquet_fixture(name: &str) -> Vec<u8> {
    read_fixture(&format!("parsers/{name}.parquet"))
}

#[test]
fn parquet_gives_the_same_session_as_csv() {
    for (name, csv_name) in FEATURE_FIXTURES.map(|name| (name, "features")).into_iter().chain([("raw", "raw")]) {
        let [actual, expected] = [read_parquet_fixture(name), read_fixture(&format!("parsers/{csv_name}.csv"))]
            .map(|bytes| parse_session(bytes).unwrap());
        assert_eq!(actual.windows.values, expected.windows.values, "{name}");
        assert_eq!((actual.trials, actual.classes), (expected.trials, expected.classes), "{name}");
    }
}

#[test]
fn every_truncation_is_reported() {
    let bytes = read_parquet_fixture("snappy");
    for length in 5..bytes.len() {
        assert_error_contains(parse_session(&bytes[..length]), "the Parquet footer is missing");
    }
}

#[test]
fn every_changed_byte_gives_an_error_or_finite_values() {
    // This fixture is uncompressed, so the changes reach the decoders.
    let original = read_parquet_fixture("encodings");
    for index in 0..original.len() {
        let mut bytes = original.clone();
        bytes[index] ^= 0x81;
        if let Ok(session) = parse_session(bytes) {
            assert!(session.windows.values.iter().all(|value| value.is_finite()), "byte {index}");
        }
    }
}
