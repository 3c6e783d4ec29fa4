//! Test helpers: fixtures, simulated tables and loaders over in-memory files.

use std::{fs, path::Path};

use bytes::Bytes;
use evofa_core::{
    Result,
    random::{self, Purpose},
    session::{BANDS, ReadOptions, Session},
};
use evofa_io::{File, InputFile, SessionLoader};
use itertools::{Itertools, iproduct};

pub fn read_fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(name)).unwrap()
}

/// Returns a function that formats a given number of comma-separated random values.
pub fn create_noise(seed: u64) -> impl FnMut(usize) -> String {
    let mut rng = random::create_rng(seed, Purpose::Sample, [1, 0]);
    move |count| (0..count).map(|_| format!("{:.4}", 2.5 + 0.3 * random::sample_normal(&mut rng))).join(",")
}

/// Returns a table of two channels, with a trial of six windows for each letter of `trial_classes`.
pub fn format_feature_table(trial_classes: &str, seed: u64) -> String {
    let names = iproduct!(["Fp1", "O2"], BANDS).map(|(channel, (band, _))| format!("{channel}_{band}")).join(",");
    let mut noise = create_noise(seed);
    let rows = iproduct!(trial_classes.chars().enumerate(), 0..6);
    let rows = rows.map(|((trial, label), _)| format!("{label},{trial},{}\n", noise(10))).join("");
    format!("label,trial,{names}\n{rows}")
}

/// Returns the options that the (flag, value) pairs set.
pub fn parse_options(flags: &[(&str, &str)]) -> ReadOptions {
    let flags = flags.iter().map(|&(flag, value)| (flag.into(), value.into())).collect_vec();
    ReadOptions::default().with_overrides(&flags).unwrap()
}

/// Opens a directory called `data` that holds `files`, given as name and content.
pub fn open_directory(files: &[(&str, impl AsRef<[u8]>)], flags: &[(&str, &str)]) -> Result<SessionLoader> {
    let files = files
        .iter()
        .map(|(name, content)| File::new(&format!("data/{name}"), Bytes::copy_from_slice(content.as_ref())));
    SessionLoader::new(vec![InputFile::Directory("data".into(), files.collect())], Vec::new(), &parse_options(flags))
}

pub fn parse_session(bytes: impl AsRef<[u8]>) -> Result<Session> {
    Ok(evofa_io::read_sessions("file", bytes.as_ref(), &ReadOptions::default())?.remove(0))
}

#[track_caller]
pub fn assert_error_contains<T>(result: Result<T>, expected: &str) {
    let message = result.err().expect("expected an error").to_string();
    assert!(message.contains(expected), "\"{message}\" does not contain \"{expected}\"");
}
