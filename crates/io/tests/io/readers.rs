//! Tests the file readers on common format variations and on invalid files.

use std::io::{Cursor, Write};

use evofa_core::{
    report::Inspection,
    session::{ColumnOrder, Order, ReadOptions, Scale, Session},
};
use itertools::Itertools;
use zip::{CompressionMethod, write::SimpleFileOptions};

use crate::support::*;

/// Asserts that `session` has the values that tests/fixtures/make.py writes.
fn assert_ramp(session: &Session) {
    let windows = &session.windows;
    let indices = (0..windows.window_count()).cartesian_product(0..windows.channels.len()).cartesian_product(0..5);
    let ramp = indices.map(|((window, channel), band)| window as f32 + channel as f32 / 64.0 + band as f32 / 512.0);
    assert_eq!(*windows.values, ramp.collect_vec());
}

fn format_trial_classes(session: &Session) -> String {
    session.trials.iter().map(|trial| &session.classes[trial.class]).join(" ")
}

#[test]
fn npz_opens_with_any_dtype_and_memory_order() {
    for name in ["plain.npz", "unusual.npz"] {
        let session = parse_session(read_fixture(name)).unwrap();
        assert_ramp(&session);
        assert_eq!(format_trial_classes(&session), "rest tâche rest tâche");
        assert_eq!(session.windows.channels, ["Fp1", "O2"]);
        assert_eq!(session.diagnostics.format_notes().is_empty(), name == "unusual.npz", "assumptions are shown");
    }
    assert_eq!(format_trial_classes(&parse_session(read_fixture("objects.npz")).unwrap()), "0 1 0 1");
    assert_eq!(parse_session(read_fixture("unusual.npz")).unwrap().subject_or_name(), "7");
}

#[test]
fn seed_file_opens_with_trials_in_numeric_order() {
    let session = evofa_io::read_sessions("1_20131027.mat", &read_fixture("1_20131027.mat"), &ReadOptions::default())
        .unwrap()
        .remove(0);
    assert_ramp(&session);
    let published = [1, 0, -1, -1, 0, 1, -1, 0, 1, 1, 0, -1, 0, 1, -1];
    let names = published.map(|label: i32| ["negative", "neutral", "positive"][(label + 1) as usize]);
    assert_eq!(format_trial_classes(&session), names.join(" "));
    assert_eq!((session.windows.scale, session.subject_or_name()), (Scale::Seed, "1"));
    assert_eq!((session.windows.channels.len(), session.windows.channels[27].as_str()), (62, "Cz"));
}

#[test]
fn seed_iv_session_is_identified_by_window_counts() {
    let session = parse_session(read_fixture("seed-iv.mat")).unwrap();
    assert_eq!(
        session.trials.iter().map(|trial| trial.class).join(" "),
        "2 1 3 0 0 2 0 2 3 3 2 3 2 0 1 1 2 1 0 3 0 1 3 1"
    );
    assert_eq!((session.windows.window_count(), session.windows.seconds), (832, 4.0));
    assert_eq!(session.windows.row(831), [23.0; 310]);
}

#[test]
fn seed_v_file_yields_three_sessions_for_each_pickle_protocol() {
    for protocol in [2, 3, 5] {
        let bytes = read_fixture(&format!("seed-v-protocol-{protocol}.npz"));
        let sessions = evofa_io::read_sessions("7_123.npz", &bytes, &ReadOptions::default()).unwrap();
        assert_ramp(&sessions[0]);
        assert_eq!(
            sessions.iter().map(|s| (s.subject_or_name(), s.windows.values[0])).collect_vec(),
            [("7", 0.0), ("7", 1.0), ("7", 2.0)]
        );
        assert_eq!(format_trial_classes(&sessions[2]), ["disgust fear sad neutral happy"; 3].join(" "));
        assert!(sessions[0].diagnostics.format_notes()[0].contains("channel-major"));

        let options = ReadOptions { columns: Some(ColumnOrder::BandMajor), ..ReadOptions::default() };
        let band_major = evofa_io::read_sessions("7_123.npz", &bytes, &options).unwrap().remove(0);
        assert_eq!(
            band_major.windows.row(0)[..6],
            [0, 62, 124, 186, 248, 1].map(|column| sessions[0].windows.row(0)[column])
        );
    }
}

/// Returns a SEED-V archive whose two members contain `pickle`.
fn create_seed_v_archive(pickle: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '|S{}', 'fortran_order': False, 'shape': ()}}\n", pickle.len());
    let member = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), pickle].concat();
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for name in ["data.npy", "label.npy"] {
        archive.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).unwrap();
        archive.write_all(&member).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn pickle_that_executes_code_is_rejected() {
    assert_error_contains(
        parse_session(create_seed_v_archive(b"\x80\x02cbuiltins\nprint\nU\x02hi\x85R.")),
        "would run builtins.print",
    );
}

#[test]
fn csv_dialects_and_encodings_parse_identically() {
    let csv = format_feature_table("abab", 0);
    let expected = parse_session(&csv).unwrap();
    let indexed =
        csv.lines().enumerate().map(|(i, line)| if i == 0 { format!(",{line}") } else { format!("{i},{line}") });
    let utf16 = format!("\u{feff}{}", csv.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [(&str, Vec<u8>); 8] = [
        ("decimal commas", csv.replace(',', ";").replace('.', ",").into()),
        ("byte-order mark and CRLF", format!("\u{feff}{}", csv.replace('\n', "\r\n")).into()),
        ("UTF-16", utf16),
        ("a title", format!("Pilot study, day 1\n\n{csv}").into()),
        ("empty rows", csv.replace("\nb,1", "\n,,,\n\nb,1").into()),
        ("letter case", csv.replacen("label,trial,Fp1_delta", "Label,TRIAL,FP1_Delta", 1).into()),
        ("an index column", indexed.collect_vec().join("\n").into()),
        ("spaces", csv.replace(',', ", ").into()),
    ];
    for (name, bytes) in variants {
        let session = parse_session(bytes).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(session.windows.values, expected.windows.values, "{name}");
        assert_eq!((&session.trials, &session.classes), (&expected.trials, &expected.classes), "{name}");
    }
}

#[test]
fn composed_and_decomposed_unicode_names_are_equal() {
    let table = "e\u{301}tat,Cz_alpha\ntâche,1\nta\u{302}che,2\nTÂCHE,3\ntache,4\nge\u{302}ne,5\n";
    let options =
        ReadOptions {
            label_column: Some("état".into()), drop_classes: vec!["gêne".into()], ..ReadOptions::default()
        };
    let session = &evofa_io::read_sessions("day.csv", table.as_bytes(), &options).unwrap()[0];
    assert_eq!(session.classes, ["tâche", "tache"]);
    assert_eq!(session.trials.iter().map(|trial| trial.windows.len()).collect_vec(), [3, 1]);
}

#[test]
fn columns_are_matched_by_name() {
    let session = parse_session("O2_beta,Fp1_alpha,label,Fp1_beta,O2_alpha\n1,2,a,3,4\n5,6,b,7,8\n").unwrap();
    assert_eq!(session.windows.row(0), [1.0, 4.0, 3.0, 2.0]);
    assert_eq!((0..4).map(|i| session.windows.feature_name(i)).join(" "), "O2_beta O2_alpha Fp1_beta Fp1_alpha");
}

#[test]
fn multi_subject_table_yields_sessions_in_natural_order() {
    let rows = [10, 2, 1].map(|subject| format!("{subject},a,1\n{subject},b,{subject}\n")).concat();
    let sessions = evofa_io::read_sessions(
        "all.csv",
        format!("subject,label,Cz_alpha\n{rows}").as_bytes(),
        &ReadOptions::default(),
    );
    let actual = sessions.unwrap().into_iter().map(|s| (s.name, s.windows.values[1])).collect_vec();
    assert_eq!(actual, [1, 2, 10].map(|subject| (format!("all.csv (subject {subject})"), subject as f32)));
}

#[test]
fn trials_are_inferred_from_label_runs_unless_rows_are_shuffled() {
    let parse_table = |labels: &str| {
        parse_session(format!("label,Cz_alpha\n{}", labels.chars().map(|l| format!("{l},1\n")).join(""))).unwrap()
    };
    let inspection = Inspection::from_session(&parse_table("aaaaaabbbbbbaaaaaabbbbbb"));
    assert_eq!(inspection.trials.iter().map(|trial| trial.windows).collect_vec(), [6; 4]);
    assert!(inspection.diagnostics.format_all().iter().any(|note| note.contains("each run of one label")));
    assert_eq!(parse_table("abbaababbbaabaababbaabab").order, Order::Shuffled);
}

#[test]
fn invalid_files_fail_with_specific_errors() {
    let (csv, npz, mat) = (format_feature_table("abab", 0), read_fixture("plain.npz"), read_fixture("1_20131027.mat"));
    let cases: [(&[u8], &str); 20] = [
        (b"", "is empty"),
        (&npz[..npz.len() / 2], "cut short"),
        (&mat[..mat.len() / 2], "cut short"),
        (&mat[..100], "cut short"),
        (&csv.as_bytes()[..csv.len() - 30], "cut short"),
        (b"\x89PNG\r\n", "a picture"),
        (b"0       X X X X", "the EDF header ends early"),
        (b"Dear diary", "no header with feature columns"),
        (&read_fixture("label.mat"), "SEED's label file"),
        (&read_fixture("unlabelled.npz"), "no labels"),
        (b"\x80\x04cpandas.core.frame\nDataFrame\n", "pandas.read_pickle"),
        (b"Cz_alpha\n1\n2\n", "no labels"),
        (b"label,Cz_alpha\na,1\nNA,2\nb,3\n", "window 2 has no label"),
        (b"label,Cz_alpha\n", "no windows"),
        (b"label,Cz_alpha\na,1\na,2\n", "two classes or more"),
        (b"label,Cz_alpha\na,1\nb,NaN\n", "line 3, column Cz_alpha"),
        (b"label;Cz_alpha\na;1,5\nb;1.234\n", "another decimal mark"),
        (b"label,Cz_alpha,Pz_beta\na,1,1\nb,2,2\n", "no column Cz_beta"),
        (b"label,trial,Cz_alpha\na,1,1\nb,1,2\n", "trial 1 has windows of both"),
        (b"label,Cz_alpha\nt\xe2che,1\nb,2\n", "not UTF-8"),
    ];
    for (bytes, expected) in cases {
        assert_error_contains(parse_session(bytes), expected);
    }
}
