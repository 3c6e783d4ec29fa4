//! Mutates files for fuzz tests. The root package's `damaged_files` tests include this module too.

#[path = "../../../../tests/fuzz/runner.rs"]
mod runner;

use std::io::{Cursor, Read, Write};

use bytes::Bytes;
use evofa_core::{Result, session::ReadOptions};
use evofa_io::{File, InputFile, SessionLoader};
use proptest::{
    prelude::*,
    sample::{Index, select},
};
pub use runner::run_fuzz_test;
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::support::read_fixture;

/// Boundary values that parsers commonly mishandle.
const EDGE_VALUES: [&[u8]; 12] = [
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\0\0\0\x10",
    b"\x01",
    b"0",
    b"-1",
    b"9e99",
    b"99999999",
    b"nan",
    b"\n",
    b",",
];

#[derive(Clone, Debug)]
pub enum Mutation {
    Overwrite(Vec<u8>),
    Insert(Vec<u8>),
    Repeat(usize),
    Remove(usize),
    Truncate,
}

/// Generates mutations, each with its offset and whether that is restricted to the header.
pub fn arbitrary_mutations() -> impl Strategy<Value = Vec<(Index, bool, Mutation)>> {
    let bytes =
        || prop_oneof![prop::collection::vec(any::<u8>(), 1..3), select(&EDGE_VALUES[..]).prop_map(<[u8]>::to_vec)];
    let mutation = prop_oneof![
        8 => bytes().prop_map(Mutation::Overwrite),
        2 => bytes().prop_map(Mutation::Insert),
        1 => (1..64_usize).prop_map(Mutation::Repeat),
        1 => (1..64_usize).prop_map(Mutation::Remove),
        1 => Just(Mutation::Truncate),
    ];
    prop::collection::vec((any::<Index>(), any::<bool>(), mutation), 1..4)
}

/// Applies `mutations` in order.
pub fn mutate_bytes(mut bytes: Vec<u8>, mutations: &[(Index, bool, Mutation)]) -> Vec<u8> {
    for (offset, is_in_header, mutation) in mutations {
        let start = offset.index(bytes.len().min(if *is_in_header { 1200 } else { usize::MAX }) + 1);
        let range_of = |length: usize| start..bytes.len().min(start + length);
        let (range, replacement) = match mutation {
            Mutation::Overwrite(replacement) => (range_of(replacement.len()), replacement.clone()),
            Mutation::Insert(replacement) => (range_of(0), replacement.clone()),
            Mutation::Repeat(length) => (range_of(0), bytes[range_of(*length)].to_vec()),
            Mutation::Remove(length) => (range_of(*length), Vec::new()),
            Mutation::Truncate => (start..bytes.len(), Vec::new()),
        };
        bytes.splice(range, replacement);
    }
    bytes
}

/// Mutates one member of a ZIP archive and rebuilds the archive, so that its checksums stay valid.
fn mutate_zip_member(archive: Vec<u8>, member: Index, mutations: &[(Index, bool, Mutation)]) -> Vec<u8> {
    let (mut reader, mut writer) =
        (ZipArchive::new(Cursor::new(archive)).unwrap(), ZipWriter::new(Cursor::new(Vec::new())));
    let target_index = member.index(reader.len());
    for index in 0..reader.len() {
        let (mut member, mut bytes) = (reader.by_index(index).unwrap(), Vec::new());
        member.read_to_end(&mut bytes).unwrap();
        writer
            .start_file(
                member.name().unwrap(),
                SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored),
            )
            .unwrap();
        writer.write_all(&if index == target_index { mutate_bytes(bytes, mutations) } else { bytes }).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// Calls `check` on mutations of `sets`. Each set is a space-separated list of fixtures that are opened together.
pub fn fuzz_fixtures(sets: &'static [&'static str], check: fn(&SessionLoader) -> Result<()>) {
    let open_and_check = |files: Vec<(&str, Vec<u8>)>| {
        let inputs = files.into_iter().map(|(name, bytes)| InputFile::File(File::new(name, Bytes::from(bytes))));
        check(&SessionLoader::new(inputs.collect(), Vec::new(), &ReadOptions::default())?)
    };
    let load = |set: &'static str| set.split(' ').map(|name| (name, read_fixture(name))).collect::<Vec<_>>();
    sets.iter().for_each(|set| open_and_check(load(set)).unwrap());
    run_fuzz_test(
        (select(sets), any::<[Index; 2]>(), any::<bool>(), arbitrary_mutations()),
        |(set, [file, member], mutates_member, mutations)| {
            let mut files = load(set);
            let bytes = &mut file.get_mut(&mut files).1;
            let original = std::mem::take(bytes);
            *bytes = if mutates_member && original.starts_with(b"PK") {
                mutate_zip_member(original, member, &mutations)
            } else {
                mutate_bytes(original, &mutations)
            };
            open_and_check(files).ok();
        },
    );
}
