"""Compares the GDF reader with MNE's, on simulated files in the layout of BCI Competition IV."""

from pathlib import Path
from runpy import run_path

import mne
import numpy as np
import pytest
from support import (
    assert_close,
    compute_entropy,
    export_features,
    get_error,
    inspect_session,
    list_trials,
    make_noise,
    run_inspect,
)

write_gdf = run_path(str(Path(__file__).parents[1] / "fixtures/gdf.py"))["write_gdf"]
RATE = 128
STORED = (10 * make_noise(4, 52 * RATE)).astype("<i2")
SIGNALS = dict(zip(["EEG-C3", "EEG:Cz", "EEG-C4", "EOG-left"], STORED, strict=True))
CUES = [769, 770, 770, 769, 770, 769]


def list_events(cues=CUES):
    """Returns 8 s trials with a 3 s cue after 2 s. The third trial is rejected."""
    events = [(0, 32766, 0), (0, 276, 2 * RATE), (2 * RATE, 277, 2 * RATE), (20 * RATE, 1023, 8 * RATE)]
    for start, cue in zip(RATE * (4 + 8 * np.arange(6)), cues, strict=True):
        events += [(start, 768, 8 * RATE), (start + 2 * RATE, cue, 3 * RATE), (start + 3 * RATE, 781, 2 * RATE)]
    return sorted(events)


def list_expected_trials(window_count):
    return [(str(cue), window_count) for cue in np.delete(CUES, 2)]


@pytest.mark.parametrize("dtype", ["<i2", "<f4"])
@pytest.mark.parametrize(("version", "unit"), [(1.25, "uV"), (1.99, "uV"), (2.2, "mV")])
def test_signals_and_events_match_mne(version, unit, dtype):
    signals = {name: values.astype(dtype) for name, values in SIGNALS.items()}
    write_gdf("a.gdf", version, signals, list_events(), unit=unit)
    raw = mne.io.read_raw_gdf("a.gdf", preload=True, verbose="error")
    events, _ = mne.events_from_annotations(raw, {"769": 769, "770": 770}, verbose="error")
    trials = [1e6 * raw.get_data()[:3, start : start + 3 * RATE] for start in np.delete(events[:, 0], 2)]
    saved = export_features("a.gdf")
    assert list(saved["channels"]) == ["C3", "Cz", "C4"]
    assert_close(saved["features"], compute_entropy(np.hstack(trials), RATE))
    assert list_trials(inspect_session("a.gdf")) == list_expected_trials(3)


@pytest.mark.parametrize(("version", "has_float_duration"), [(2.21, True), (2.51, True), (2.51, False)])
@pytest.mark.parametrize("rate", [128, 250])
def test_record_duration_may_be_a_float_from_version_2_21(version, has_float_duration, rate):
    events = [(0, 769, 3 * rate), (3 * rate, 770, 3 * rate)]
    write_gdf("a.gdf", version, SIGNALS, events, rate=rate, has_float_duration=has_float_duration)
    assert run_inspect("a.gdf")["recordings"][0]["sample_rate"] == rate
    assert_close(export_features("a.gdf")["features"], compute_entropy(STORED[:3, : 6 * rate] / 10, rate))


def test_table_without_durations():
    write_gdf("a.gdf", 2.2, SIGNALS, list_events(), mode=1)
    assert list_trials(inspect_session("a.gdf")) == list_expected_trials(6)
    ends = [(sample + length, code | 0x8000, 0) for sample, code, length in list_events() if code in CUES]
    write_gdf("a.gdf", 2.2, SIGNALS, list_events() + ends, mode=1)
    assert list_trials(inspect_session("a.gdf")) == list_expected_trials(3)


def test_mixed_element_types_and_trigger_channel():
    codes = np.repeat(np.array([1, 2, 1, 2], "<i2"), 13 * RATE)
    signals = {"one": STORED[0], "two": STORED[1].astype("<f8"), "code": 10 * codes - 500}
    write_gdf("a.gdf", 2.2, signals, [(0, 32766, 0)])
    saved = export_features("a.gdf", "--label-column", "code")
    assert list(saved["channels"]) == ["one", "two"]
    assert list(saved["classes"][saved["labels"]]) == list(codes[::RATE].astype(str))
    assert_close(saved["features"], compute_entropy(STORED[:2] / 10, RATE))


def test_unknown_cues_are_not_classes():
    write_gdf("a.gdf", 2.2, SIGNALS, list_events(6 * [783]))
    assert "code 783" in get_error("a.gdf")


@pytest.mark.parametrize(
    ("size", "cause"),
    [(100, "header ends early"), (600, "header ends early"), (9000, "declares 6656 records"), (-5, "its 22 events")],
)
def test_truncated_files_name_the_cause(size, cause):
    write_gdf("a.gdf", 2.2, SIGNALS, list_events())
    Path("a.gdf").write_bytes(Path("a.gdf").read_bytes()[:size])
    assert cause in get_error("a.gdf")
