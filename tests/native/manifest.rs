//! Tests the catalog behind the page's manifest table, and that its edits equal the manifest that it downloads.

use std::{
    io::{Cursor, Write},
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use evofa_core::{
    Result,
    random::{self, Purpose},
    session::{Catalog, Field, ManifestEdit, Origin, ReadOptions, SessionRole},
    settings::Backbone,
};
use evofa_engine::job::{
    roles::plan_training,
    study::{build_catalog, summarise_loading},
    training::TrainingData,
};
use evofa_io::{ByteSource, File, InputFile, OpenError, SessionLoader};
use evofa_report::format_stated_manifest;
use itertools::{Itertools, chain};
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::support::{DEFAULT_SIMULATION, Simulation, assert_error_contains};

type Files = Vec<(String, Vec<u8>)>;

fn format_features(seed: u64) -> String {
    Simulation { seed, trial_classes: "abab", trial_length: 6, channels: "Fp1 O2", ..DEFAULT_SIMULATION }.to_csv()
}

/// Returns a feature table with a session for each of `subjects`.
fn format_subject_table(subjects: &[&str]) -> String {
    let tables = subjects.iter().zip(100..).map(|(subject, seed)| (subject, format_features(seed))).collect_vec();
    let rows =
        tables.iter().flat_map(|(subject, table)| table.lines().skip(1).map(move |row| format!("{subject},{row}\n")));
    format!("subject,{}\n{}", tables[0].1.lines().next().unwrap(), rows.format(""))
}

/// Returns four seconds of raw samples at 128 Hz, with a time column if `has_times`.
fn format_samples(seed: u64, has_times: bool) -> String {
    let rng = &mut random::create_rng(seed, Purpose::Sample, [0, 0]);
    let format_row = |index| {
        let time = if has_times { format!(",{}", f64::from(index) / 128.0) } else { String::new() };
        format!("{:.3},{:.3}{time}\n", 10.0 * random::sample_normal(rng), 10.0 * random::sample_normal(rng))
    };
    format!("Fp1,O2{}\n{}", if has_times { ",time" } else { "" }, (0..512).map(format_row).join(""))
}

fn create_files<const N: usize>(files: [(&str, String); N]) -> Files {
    files.map(|(path, text)| (path.into(), text.into_bytes())).into()
}

fn create_edit(path: &str, part: Option<usize>, column: &str, text: &str) -> ManifestEdit {
    ManifestEdit { path: path.into(), part, column: column.into(), text: text.into() }
}

/// Opens `files` as the page does: those under `data/` are a directory.
fn open_files(
    files: &Files,
    manifest: Option<&str>,
    options: &ReadOptions,
    edits: &[ManifestEdit],
) -> Result<SessionLoader, OpenError> {
    let files = files.iter().map(|(path, bytes)| File::new(path, Bytes::from(bytes.clone())));
    let (nested, others): (Vec<_>, Vec<_>) = files.partition(|file| file.path.starts_with("data/"));
    let directory = (!nested.is_empty()).then(|| InputFile::Directory("data".into(), nested));
    let manifest =
        manifest.map(|text| InputFile::Manifest(File::new("downloads/manifest.csv", Bytes::from(text.to_owned()))));
    let inputs = chain!(directory, others.into_iter().map(InputFile::File), manifest).collect();
    SessionLoader::with_edits(inputs, Vec::new(), options, edits)
}

fn read_catalog(files: &Files, edits: &[ManifestEdit]) -> Catalog {
    build_catalog(&open_files(files, None, &ReadOptions::default(), edits).unwrap(), drop)
}

/// Returns the catalog, and the sessions as JSON. An invalid value gives neither, since its error names its source.
fn read_outcome(loader: Result<SessionLoader, OpenError>) -> Option<(Catalog, Result<String>)> {
    let loader = loader.ok()?;
    Some((
        build_catalog(&loader, drop),
        loader.load_sessions().map(|sessions| serde_json::to_string(&sessions).unwrap()),
    ))
}

/// Returns sets of inputs, each with the `--person` to read it with.
fn create_scenarios() -> Vec<(Files, &'static str)> {
    let mixed = create_files([
        ("data/sub-1.csv", format_features(1)),
        ("data/sub-1.txt", format_features(1)),
        ("data/sub-2.csv", format_features(2)),
        ("data/all.csv", format_subject_table(&["7", "8", "9"])),
        ("data/extra/sub-3.txt", format_features(3)),
        ("data/extra/sub-4.txt", format_features(4).replace("\nb,", "\nc,")),
        ("data/junk.pkl", "not a pickle".into()),
        ("data/README.md", "A companion".into()),
    ]);
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, bytes) in &mixed {
        zip.start_file(path, SimpleFileOptions::DEFAULT).unwrap();
        zip.write_all(bytes).unwrap();
    }
    let manifest = "path,part,subject,drop-bands\nsub-1.csv,,ann,gamma\nsub-2.csv,,,gamma\nall.csv,2,bo,\n";
    let with_manifest = [mixed.clone(), create_files([("data/manifest.csv", manifest.into())])].concat();
    let recordings = ["S1_rest_1", "S1_task_2", "S1_rest_3", "S1_task_4", "S2_rest_1", "S2_task_2"].iter().zip(0..);
    let recordings = recordings.map(|(name, seed)| (format!("{name}.csv"), format_samples(seed, true).into_bytes()));
    let nested_names = create_files([("sub-1.csv", format_features(1)), ("data/sub-1.csv", format_features(2))]);
    vec![
        (vec![("all.zip".into(), zip.finish().unwrap().into_inner())], ""),
        (mixed.clone(), ""),
        (mixed, "name"),
        (with_manifest, ""),
        (recordings.collect(), ""),
        (nested_names, ""),
    ]
}

#[test]
fn stated_manifest_gives_the_result_of_random_edits() {
    let cells: [(&str, &[&str]); 8] = [
        ("subject", &["ann", " S01 ", "2.0", "=a,\"b\"", "NA", ""]),
        ("subject", &["bo", "1"]),
        ("session", &["1", "2", "pre"]),
        ("use", &["skip", "Train", "VALIDATE"]),
        ("use", &["skip", "train", "validate", "test"]),
        ("class", &["rest", "task", "-1"]),
        ("run", &["1", "2"]),
        ("sample_rate", &["128", "128.0", "fast"]),
    ];
    for (scenario, (files, person)) in create_scenarios().iter().enumerate() {
        let options = &ReadOptions::default().with_overrides(&[("person".into(), (*person).into())]).unwrap();
        let initial = build_catalog(&open_files(files, None, options, &[]).unwrap(), drop).rows;
        let mut success_count = 0;
        for seed in 0..25 {
            let rng = &mut random::create_rng(seed, Purpose::Sample, [scenario, 0]);
            let mut sample_index = |count: usize| random::sample_distinct(&(0..count).collect_vec(), 1, rng)[0];
            let sample_edit = |_| {
                let (row, (column, texts)) = (&initial[sample_index(initial.len())], cells[sample_index(cells.len())]);
                let path = if sample_index(10) == 0 { "absent.csv" } else { &row.path };
                create_edit(path, row.part, column, texts[sample_index(texts.len())])
            };
            let edits = (0..seed % 5).map(sample_edit).collect_vec();
            let expected = read_outcome(open_files(files, None, options, &edits));
            success_count += usize::from(matches!(expected, Some((_, Ok(_)))));
            let read_stated =
                |rows| read_outcome(open_files(files, Some(&format_stated_manifest(rows, &edits)), options, &[]));
            let context = format!("scenario {scenario}, {edits:?}");
            let current = expected.as_ref().map_or(&initial, |(catalog, _)| &catalog.rows);
            assert_eq!(read_stated(current), expected, "{context}");
            // The page may download the manifest before the edits have been read. Only the listed rows may differ then.
            let remove_rows = |outcome: Option<(Catalog, _)>| {
                outcome.map(|(catalog, sessions)| (catalog.error, catalog.training_warnings, sessions))
            };
            assert_eq!(remove_rows(read_stated(&initial)), remove_rows(expected), "{context}");
        }
        assert!(success_count >= 10, "scenario {scenario} gave sessions for only {success_count} sets of edits");
    }
}

#[test]
fn stated_manifest_omits_inferred_values() {
    let files = create_files([("sub-1.csv", format_features(1)), ("all.csv", format_subject_table(&["a", "b"]))]);
    let edits = [create_edit("all.csv", Some(2), "use", "skip"), create_edit("sub-1.csv", None, "session", "=2")];
    let expected = "path,part,subject,session,run,class,order,sample_rate,use\nsub-1.csv,,,'=2,,,,,\nall.csv,,,,,,,,\n\
                    all.csv,1,,,,,,,\nall.csv,2,,,,,,,skip\n";
    assert_eq!(format_stated_manifest(&read_catalog(&files, &[]).rows, &edits), expected);
}

#[test]
fn catalog_links_sessions_to_their_rows_and_matches_the_corpus() {
    let files = create_files([
        ("all.csv", format_subject_table(&["9", "8", "7"])),
        ("S1_rest.csv", format_samples(1, true)),
        ("S1_task.csv", format_samples(2, true)),
        ("damaged.npz", "PK".into()),
    ]);
    let edits = [
        create_edit("all.csv", Some(1), "use", "skip"),
        create_edit("all.csv", Some(2), "use", "validate"),
        create_edit("all.csv", Some(3), "subject", "ann"),
        create_edit("damaged.npz", None, "use", "skip"),
    ];
    let Catalog { rows, sessions, choices, error, .. } = read_catalog(&files, &edits);
    assert_eq!(error, None);
    let subjects = rows.iter().map(|row| (row.part, Field::get_value(&row.subject).unwrap_or_default())).collect_vec();
    assert_eq!(
        subjects,
        [(None, ""), (Some(1), "7"), (Some(2), "8"), (Some(3), "ann"), (None, "S1"), (None, "S1"), (None, "")]
    );
    let links = sessions.iter().map(|session| (session.info.person.as_str(), session.role, &session.row_indices[..]));
    let expected: [(_, _, &[_]); 3] =
        [("8", SessionRole::Validate, &[2]), ("S1", SessionRole::Train, &[4, 5]), ("ann", SessionRole::Train, &[3])];
    assert_eq!(links.collect_vec(), expected);
    assert!(choices.iter().any(|choice| choice.flag == "window-seconds"));

    let loader = open_files(&files, None, &ReadOptions::default(), &edits).unwrap();
    let plan = plan_training(&loader, loader.load_sessions().unwrap(), Vec::new(), Backbone::G2g).unwrap();
    let TrainingData::G2g(corpus) = plan.data else { panic!("expected G2G's corpus") };
    assert_eq!(corpus.training.iter().map(|session| session.subject_or_name()).collect_vec(), ["ann", "S1"]);
    let Catalog { mut training_warnings, class_mismatch, .. } = read_catalog(&files, &edits);
    training_warnings.extend(class_mismatch);
    assert_eq!(plan.warnings, training_warnings);
}

#[test]
fn catalog_has_rows_when_the_files_or_the_edits_are_refused() {
    let files = create_files([("S1_rest.csv", format_samples(1, false)), ("S1_task.csv", format_samples(2, false))]);
    let create_edits =
        |column, texts: [&str; 2]| [0, 1].map(|index| create_edit(&files[index].0, None, column, texts[index]));
    let catalog = read_catalog(&files, &[]);
    assert!(catalog.error.is_some_and(|error| error.is_unusable_content()) && catalog.rows.len() == 2);
    assert_eq!(read_catalog(&files, &create_edits("sample_rate", ["128", "128"])).error, None);

    let failure =
        open_files(&files, None, &ReadOptions::default(), &create_edits("sample_rate", ["128", "x"])).err().unwrap();
    assert_eq!(failure.rows[1].sample_rate, Some(Field::new("x", Origin::User)));
    assert_error_contains::<()>(Err(failure.error), "S1_task.csv: sample_rate");

    let catalog = read_catalog(&files, &create_edits("use", ["skip", "skip"]));
    assert_eq!(catalog.rows.len(), 2);
    assert_error_contains(catalog.error.map_or(Ok(()), Err), "skips every session");
}

/// Counts the reads of the whole file.
struct CountingSource(Bytes, Arc<AtomicUsize>);

impl ByteSource for CountingSource {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.1.fetch_add((range.end == self.size()).into(), Ordering::Relaxed);
        self.0.read(range)
    }
}

#[test]
fn catalog_reads_each_file_once_and_no_skipped_file() {
    for lists_sessions in [false, true] {
        let counts = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
        let create_input = |index: usize| {
            let source = CountingSource(format_features(0).into(), counts[index].clone());
            InputFile::File(File::new(&format!("sub-{index}.dat"), source))
        };
        let edits = [create_edit("sub-1.dat", None, "use", "skip")];
        let loader =
            SessionLoader::with_edits([0, 1].map(create_input).into(), Vec::new(), &ReadOptions::default(), &edits)
                .unwrap();
        let catalog = if lists_sessions {
            build_catalog(&loader, drop)
        } else {
            summarise_loading(&loader, &loader.load_sessions())
        };
        assert_eq!((catalog.rows.len(), catalog.error), (2, None));
        assert_eq!(counts.map(|count| count.load(Ordering::Relaxed)), [1, 0]);
    }
}
