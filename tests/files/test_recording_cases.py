"""Simulated recordings and tables in $EVOFA_DATA/cases. Each reproduces a defect found in real files."""

import json
from collections import Counter

import mne
import numpy as np
import pytest
from support import (
    DATA_DIR,
    assert_close,
    compute_entropy,
    export_features,
    get_error,
    inspect_session,
    join_notes,
    list_trials,
    needs_data,
    run_checked,
    run_inspect,
)

pytestmark = needs_data
RECORDINGS_DIR, TABLES_DIR = DATA_DIR / "cases/recordings", DATA_DIR / "cases/tables"


def count_trials(session):
    return Counter(trial["class"] for trial in session["trials"])


def get_accuracy(*arguments):
    flags = ["--methods", "calibrated", "--shots", "5", "--permutations", "0", "--json"]
    return json.loads(run_checked("evaluate", *arguments, *flags))["sessions"][0]["results"][0]["accuracy"]


@pytest.mark.parametrize(
    ("name", "expected_trials", "window_count"),
    [
        ("openvibe.csv", {"769": 6, "770": 6}, 95),
        ("eeglab-numeric-types.set", {"1": 6, "2": 6}, 87),
        ("mne-epochs.set", {"open": 8, "closed": 8}, 64),
        ("dat.set", {"open": 4, "closed": 4}, 80),
        ("bdf-high-lines.bdf", {"201": 6, "202": 6}, 95),
        ("emotiv-labels-cell.csv", {"1": 6, "2": 6}, 95),
        ("bnci-one-run.mat", {"calm": 6, "busy": 6}, 96),
        ("brainvision-segmented-baseline", {"Stimulus/S  1": 6, "Stimulus/S  2": 6}, 36),
        ("eeglab-epoched-bad-intervals.set", {"left": 6, "right": 6}, 36),
        ("edf-markers-same-onset.edf", {"left": 5, "right": 3}, 32),
        ("trigger-falling-edge-skew.bdf", {"17": 6, "18": 6}, 60),
        ("edf-channel-linked-annotations.edf", {"left": 6, "right": 6}, 48),
        ("bdf-status-scaled-mne-export.bdf", {"1": 6, "2": 6}, 60),
        ("openbci-decimal-comma", {"left": 3, "right": 3}, 18),
    ],
)
def test_trials_are_found_and_classified(name, expected_trials, window_count):
    session = inspect_session(RECORDINGS_DIR / name)
    assert (count_trials(session), session["windows"]) == (expected_trials, window_count)
    assert get_accuracy(RECORDINGS_DIR / name) > 0.95


@pytest.mark.parametrize(
    ("name", "channel_count", "sample_rate"),
    [
        ("brainflow-motion", 8, 250),
        ("raw.xlsx", 6, 128),
        ("bids-type", 3, 128),
        ("emotiv-labels-cell.csv", 4, 128),
        ("timestamps-in-half-second-bursts.csv", 4, 250),
        ("openbci-decimal-comma", 8, 250),
        ("openbci-ganglion-no-channel-count", 4, 200),
        ("raw-error-in-time-cell.csv", 4, 128),
    ],
)
def test_the_eeg_channels_and_sample_rate_are_found(name, channel_count, sample_rate):
    for recording in run_inspect(RECORDINGS_DIR / name)["recordings"]:
        assert (len(recording["eeg_channels"]), recording["sample_rate"]) == (channel_count, sample_rate)


@pytest.mark.parametrize(
    ("name", "expected_trials"),
    [
        ("bids-runs", {"rest": 12, "left": 4}),
        ("bids-pheno", {"a": 4, "b": 4}),
        ("bids-stop", {"go": 4, "stop": 4}),
        ("bids-inh/sub-01", {"a": 4, "b": 4}),
        ("bids-inh/sub-01/eeg/sub-01_task-a_eeg.edf", {"a": 4, "b": 4}),
    ],
)
def test_a_bids_data_set_gives_one_session(name, expected_trials):
    assert count_trials(inspect_session(RECORDINGS_DIR / name)) == expected_trials


def test_an_accelerometer_is_not_eeg():
    assert get_accuracy(RECORDINGS_DIR / "brainflow-motion", "--sample-rate", "250") < 0.7
    assert get_accuracy(RECORDINGS_DIR / "openbci-ganglion-no-channel-count") < 0.7


def test_no_window_spans_a_discontinuity():
    for name, boundaries in [("pause.bdf", [15]), ("eeglab-numeric-types.set", [448 / 128, 5632 / 128])]:
        starts = export_features(RECORDINGS_DIR / name)["starts"]
        assert not any(np.any((starts < boundary) & (starts + 1 > boundary)) for boundary in boundaries)
    assert list_trials(inspect_session(RECORDINGS_DIR / "pause.bdf"))[1] == ("2", 4)


def test_a_data_offset_is_skipped():
    raw = np.fromfile(RECORDINGS_DIR / "offset.eeg", "<f4", offset=16).reshape(-1, 6).T
    assert_close(raw.mean(1), range(0, 600, 100), 2)
    assert_close(
        export_features(RECORDINGS_DIR / "offset.vhdr", "--label-column", "none")["features"],
        compute_entropy(raw, 128),
        1e-3,
    )


@pytest.mark.parametrize("name", ["trigger-falling-edge-skew.bdf", "bdf-high-lines.bdf"])
def test_trigger_onsets_agree_with_mne(name):
    raw = mne.io.read_raw_bdf(RECORDINGS_DIR / name, verbose="error")
    events = mne.find_events(raw, mask=0xFF, min_duration=2 / 128, consecutive=True, verbose="error")
    saved = export_features(RECORDINGS_DIR / name)
    first_indices = np.unique(saved["trials"], return_index=True)[1]
    assert list(saved["classes"][saved["labels"][first_indices]]) == [str(code) for code in events[:, 2]]
    assert_close(saved["starts"][first_indices] * 128, events[:, 0], 1.01)


def test_bad_intervals_and_baselines_of_epochs_agree_with_mne():
    path = RECORDINGS_DIR / "brainvision-segmented-baseline/x.vhdr"
    raw = mne.io.read_raw_brainvision(path, verbose="error")
    events, _ = mne.events_from_annotations(raw, {"Stimulus/S  1": 1, "Stimulus/S  2": 2}, verbose="error")
    epochs = mne.Epochs(raw, events, tmin=0, tmax=3 - 1 / 128, baseline=None, verbose="error").get_data(verbose="error")
    assert_close(
        export_features(path)["features"], np.concatenate([compute_entropy(1e6 * epoch, 128) for epoch in epochs])
    )
    assert len(export_features(path, "--label-column", "none")["features"]) == 36


def test_label_case_does_not_split_a_trial():
    session = inspect_session(RECORDINGS_DIR / "raw-label-case-one-row.csv")
    assert (session["classes"], session["windows"]) == (["left", "right"], 32)


def test_recording_defects_are_flagged():
    truncated = run_inspect(RECORDINGS_DIR / "edf-count-high.edf")
    assert truncated["recordings"][0]["samples"] == 95 * 128
    assert "95 of 96 records" in " ".join(truncated["sessions"][0]["flags"])
    assert "one onset" in " ".join(inspect_session(RECORDINGS_DIR / "edf-markers-same-onset.edf")["flags"])
    bursts = run_inspect(RECORDINGS_DIR / "timestamps-in-half-second-bursts.csv")["recordings"][0]
    assert bursts["windows"] == 30 and not any("gap" in note for note in bursts["notes"])
    assert run_inspect(RECORDINGS_DIR / "openbci-decimal-comma")["recordings"][0]["first_microvolts"][
        0
    ] == pytest.approx(1.26)


def test_unusual_tables_are_parsed_correctly():
    assert inspect_session(TABLES_DIR / "text-labels.npz")["classes"] == ["0", "1"]
    assert inspect_session(TABLES_DIR / "start.xlsx")["step_seconds"] == 1
    assert [inspect_session(TABLES_DIR / name)["windows"] for name in ("f16.h5", "bool.h5")] == [160, 160]
    assert "pandas.read_pickle" in get_error(TABLES_DIR / "frame.pkl")


def test_band_power_is_converted_to_entropy():
    path = TABLES_DIR / "volts-squared.npz"
    assert "logarithm" in join_notes(inspect_session(path))
    assert_close(export_features(path)["features"], 0.5 * np.log(2 * np.pi * np.e * 1e12 * np.load(path)["features"]))
