//! Tests that mutated data and model files that still open give finite scores. `evofa-io` fuzzes the parsers alone.

#[path = "../../crates/io/tests/io/mutation.rs"]
mod mutation;

use evofa_core::{Result, method::Method, session::Session, settings::Settings};
use evofa_engine::{
    job::{self, WorkerPool},
    model::{Model, ModelSet},
};
use evofa_io::SessionLoader;
pub use mutation::run_fuzz_test;
use mutation::{arbitrary_mutations, fuzz_fixtures, mutate_bytes};

use crate::support::*;

/// A mutated number can yield a valid session that contains an extreme value.
fn assert_scores_are_finite(sessions: &[Session], model: Option<Model>) {
    let methods = if model.is_some() {
        [Method::Protonet, Method::ProtonetEvofa]
    } else {
        [Method::Calibrated, Method::NearestMean]
    };
    let (settings, models) =
        (Settings { target: 0, ..create_settings(&methods, &[1], 2) }, ModelSet(Vec::from_iter(model)));
    let report = pollster::block_on(job::evaluate(
        sessions,
        &models,
        &settings,
        &mut WorkerPool::on_current_thread(),
        &mut drop,
    ));
    let scores = report.iter().flat_map(|report| report.findings()).flat_map(|findings| &findings.results);
    scores.for_each(|score| assert!((0.0..=1.0).contains(&score.accuracy) && score.macro_f1.is_finite(), "{score:?}"));
}

fn score_sessions(loader: &SessionLoader) -> Result<()> {
    let sessions = loader.load_sessions()?;
    // Fitting SEED's 310 features would dominate the test's run time.
    if sessions.iter().all(|session| session.windows.feature_count() < 100) {
        assert_scores_are_finite(&sessions, None);
    }
    Ok(())
}

#[test]
fn mutated_arrays_give_finite_scores() {
    fuzz_fixtures(&["parsers/v4.mat", "parsers/v5.mat", "parsers/v5-packed.mat", "parsers/plain.h5"], score_sessions);
    fuzz_fixtures(&["plain.npz", "unusual.npz", "objects.npz", "parsers/dict.npy"], score_sessions);
    fuzz_fixtures(&["parsers/protocol-0.pkl", "parsers/protocol-2.pkl", "parsers/protocol-5.pkl"], score_sessions);
}

#[test]
fn mutated_recordings_and_tables_give_finite_scores() {
    fuzz_fixtures(&["parsers/plus.edf", "parsers/plus.edf parsers/events.tsv"], score_sessions);
    fuzz_fixtures(
        &["parsers/vision.vhdr parsers/vision.vmrk parsers/vision.eeg", "parsers/epochs.set"],
        score_sessions,
    );
    fuzz_fixtures(&["parsers/raw.csv", "parsers/features.csv", "parsers/book.xlsx"], score_sessions);
    fuzz_fixtures(&["parsers/pandas.parquet", "parsers/encodings.parquet"], score_sessions);
}

#[test]
fn fuzz_model_parser() {
    let sessions = [Simulation { trial_classes: "abab", trial_length: 3, ..DEFAULT_SIMULATION }.to_session()];
    for name in ["protonet-eegmat", "encoder"] {
        let bytes = read_fixture(&format!("../../models/{name}.safetensors"));
        run_fuzz_test(arbitrary_mutations(), |mutations| {
            if let Ok(model) = Model::from_bytes(&mutate_bytes(bytes.clone(), &mutations)) {
                assert!(model.weights.values().all(|array| array.values.iter().all(|value| value.is_finite())));
                assert_scores_are_finite(&sessions, Some(model));
            }
        });
    }
}
