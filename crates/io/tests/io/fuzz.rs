//! Fuzzes every parser with mutated files, which must promptly yield an error or a valid session.

use evofa_core::Result;
use evofa_io::SessionLoader;

use crate::mutation::fuzz_fixtures;

fn assert_sessions_are_valid(loader: &SessionLoader) -> Result<()> {
    loader.inspect()?;
    for session in loader.load_sessions()? {
        assert!(session.windows.values.iter().all(|value| value.is_finite()));
        let window_count: usize = session.trials.iter().map(|trial| trial.windows.len()).sum();
        assert_eq!(window_count, session.windows.window_count());
    }
    Ok(())
}

#[test]
fn fuzz_mat_v4_parser() {
    fuzz_fixtures(&["parsers/v4.mat"], assert_sessions_are_valid);
}

#[test]
fn fuzz_mat_v5_parser() {
    fuzz_fixtures(&["parsers/v5.mat", "parsers/v5-packed.mat", "1_20131027.mat"], assert_sessions_are_valid);
}

#[test]
fn fuzz_hdf5_and_xlsx_parsers() {
    fuzz_fixtures(&["parsers/plain.h5", "parsers/book.xlsx"], assert_sessions_are_valid);
}

#[test]
fn fuzz_numpy_parser() {
    fuzz_fixtures(
        &["plain.npz", "unusual.npz", "objects.npz", "parsers/dict.npy", "seed-v-protocol-3.npz"],
        assert_sessions_are_valid,
    );
}

#[test]
fn fuzz_pickle_parser() {
    fuzz_fixtures(
        &["parsers/protocol-0.pkl", "parsers/protocol-2.pkl", "parsers/protocol-5.pkl"],
        assert_sessions_are_valid,
    );
}

#[test]
fn fuzz_edf_parser() {
    fuzz_fixtures(&["parsers/plus.edf"], assert_sessions_are_valid);
}

#[test]
fn fuzz_brainvision_parser() {
    fuzz_fixtures(&["parsers/vision.vhdr parsers/vision.vmrk parsers/vision.eeg"], assert_sessions_are_valid);
}

#[test]
fn fuzz_eeglab_parser() {
    fuzz_fixtures(&["parsers/epochs.set"], assert_sessions_are_valid);
}

#[test]
fn fuzz_table_parser() {
    fuzz_fixtures(
        &["parsers/raw.csv", "parsers/features.csv", "parsers/plus.edf parsers/events.tsv"],
        assert_sessions_are_valid,
    );
}

#[test]
fn fuzz_parquet_parser() {
    fuzz_fixtures(
        &[
            "parsers/snappy.parquet",
            "parsers/zstd.parquet",
            "parsers/gzip.parquet",
            "parsers/lz4.parquet",
            "parsers/pandas.parquet",
            "parsers/encodings.parquet",
            "parsers/raw.parquet",
        ],
        assert_sessions_are_valid,
    );
}

#[test]
fn fuzz_fif_parser() {
    fuzz_fixtures(
        &[
            "parsers/mne_raw.fif",
            "parsers/mne_raw.fif parsers/mne-eve.fif",
            "parsers/mne_raw.fif.gz parsers/mne.eve",
            "parsers/mne-epo.fif",
            "parsers/split_raw.fif parsers/split_raw-1.fif",
        ],
        assert_sessions_are_valid,
    );
}

#[test]
fn fuzz_xdf_parser() {
    fuzz_fixtures(&["parsers/streams.xdf"], assert_sessions_are_valid);
}

#[test]
fn fuzz_gdf_parser() {
    fuzz_fixtures(&["parsers/v1.gdf", "parsers/v2.gdf"], assert_sessions_are_valid);
}
