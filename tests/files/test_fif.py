"""Compares the FIF reader with MNE, on files that MNE writes."""

import gzip
from pathlib import Path

import mne
import numpy as np
import pytest
from support import (
    CHANNELS,
    DATA_DIR,
    assert_close,
    compute_entropy,
    export_features,
    get_error,
    inspect_session,
    join_notes,
    list_trials,
    make_noise,
    needs_data,
    run_inspect,
)

RATE, FIRST_SAMPLE = 128, 1000
CODES = [1, 2, 2, 1, 2, 1]
ONSETS = 2 + 4 * np.arange(6)
LONG_ONSETS = 10 + 250 * np.arange(6)
EVENTS = np.c_[FIRST_SAMPLE + RATE * ONSETS, np.zeros(6, int), CODES]
NAMES = [["left: hand", "tâche"][code - 1] for code in CODES]

mne.set_log_level("error")


def create_raw(names=CHANNELS, types="eeg"):
    info = mne.create_info(names, RATE, types)
    data = 1e-6 * make_noise(len(names), 26 * RATE)
    for index in mne.pick_types(info, stim=True):
        data[index] = 0
        data[index, RATE * ONSETS] = CODES
    return mne.io.RawArray(data, info, first_samp=FIRST_SAMPLE)


def assert_trials_match(saved, raw, onsets, seconds, labels):
    data = 1e6 * raw.get_data(list(saved["channels"]))
    rate = round(raw.info["sfreq"])
    trials = [data[:, round(onset * rate) :][:, : seconds * rate] for onset in onsets]
    assert_close(saved["features"], compute_entropy(np.hstack(trials), rate))
    assert list(saved["classes"][saved["labels"]]) == [str(label) for label in np.repeat(labels, seconds)]


@pytest.mark.parametrize("date", [None, 1e9])
@pytest.mark.parametrize(("name", "fmt"), [("a_raw.fif", "single"), ("a_raw.fif.gz", "double"), ("a_raw.fif", "int")])
def test_annotations_and_calibration(name, fmt, date):
    raw = create_raw().set_meas_date(date)
    for index, channel in enumerate(raw.info["chs"]):
        channel["cal"], channel["range"] = 1e-7 * (index + 1), 0.25
    raw.set_annotations(mne.Annotations(ONSETS, 3, NAMES)).save(name, fmt=fmt, buffer_size_sec=3)
    assert_trials_match(export_features(name), mne.io.read_raw_fif(name), ONSETS, 3, NAMES)


def test_only_good_eeg_channels_become_features():
    types = ["eeg", "eeg", "eeg", "stim", "eog", "ecg", "misc", "mag"]
    raw = create_raw(["Fp1", "Fp2", "O1", "O2", "Cz", "Pz", "C3", "C4"], types)
    raw.info["bads"] = ["Fp2"]
    raw.save("a_raw.fif")
    saved = export_features("a_raw.fif")
    assert list(saved["channels"]) == ["Fp1", "O1"]
    assert_trials_match(saved, raw, ONSETS, 4, CODES)


def test_long_channel_names():
    raw = create_raw([f"a long electrode name {index}" for index in range(3)])
    raw.info["bads"] = raw.ch_names[:1]
    raw.set_annotations(mne.Annotations(ONSETS, 3, NAMES)).save("a_raw.fif")
    assert list(export_features("a_raw.fif")["channels"]) == raw.ch_names[1:]


def test_annotations_take_precedence_over_the_stim_channel():
    raw = create_raw([*CHANNELS, "STI 014"], 4 * ["eeg"] + ["stim"])
    raw.set_annotations(mne.Annotations(ONSETS, 3, NAMES)).save("a_raw.fif")
    assert list_trials(inspect_session("a_raw.fif")) == [(name, 3) for name in NAMES]
    for flags in [["--label-column", "STI 014"], ["--events", "1,2"]]:
        assert [name for name, _ in list_trials(inspect_session("a_raw.fif", *flags))] == list(map(str, CODES))


def test_several_stim_channels_give_a_question():
    create_raw([*CHANNELS, "one", "two"], 4 * ["eeg"] + 2 * ["stim"]).save("a_raw.fif")
    assert "which stim channel" in get_error("a_raw.fif")
    assert len(inspect_session("a_raw.fif", "--label-column", "two")["trials"]) == 6


@pytest.mark.parametrize("name", ["a-eve.fif", "a_raw-eve.fif.gz", "a.eve", "a-eve.txt"])
def test_events_file_is_paired_by_name(name):
    raw = create_raw()
    Path("data").mkdir()
    raw.save("data/a_raw.fif")
    mne.write_events(f"data/{name}", EVENTS)
    mne.write_events("data/b-eve.fif", EVENTS[:2])
    mne.make_ad_hoc_cov(raw.info).save("data/a-cov.fif")
    for inputs in [["data"], ["data/a_raw.fif"], sorted(Path("data").iterdir())]:
        assert_trials_match(export_features(*inputs), raw, ONSETS, 4, CODES)


def test_events_file_with_another_name_must_be_given():
    create_raw().save("a_raw.fif")
    mne.write_events("b-eve.fif", np.vstack([[10, 0, 2], EVENTS]))
    assert "no events" in get_error("a_raw.fif")
    assert "give it together with its recording" in get_error("b-eve.fif")
    session = inspect_session("a_raw.fif", "b-eve.fif")
    assert list_trials(session) == [(str(code), 4) for code in CODES]
    assert "Left out 1 event outside" in join_notes(session)


def test_data_skip_is_a_discontinuity():
    raw = create_raw()
    raw.set_annotations(mne.Annotations([*ONSETS, 9], [*6 * [3], 5], [*NAMES, "BAD_ACQ_SKIP"]))
    raw.save("a_raw.fif", buffer_size_sec=1)
    assert "FIFF_DATA_SKIP" in mne.io.show_fiff("a_raw.fif")
    assert_trials_match(export_features("a_raw.fif"), raw, np.delete(ONSETS, 2), 3, np.delete(NAMES, 2))


@pytest.mark.parametrize("fmt", ["single", "double"])
def test_epochs(fmt):
    raw = create_raw([*CHANNELS, "Cz"], 4 * ["eeg"] + ["stim"])
    for channel in raw.info["chs"]:
        channel["cal"], channel["range"] = 1e-3, 0.25
    event_id = dict(zip(NAMES, CODES, strict=True))
    mne.Epochs(raw, EVENTS, event_id, tmin=-1.5, tmax=3, baseline=None).save("a-epo.fif", fmt=fmt)
    saved = export_features("a-epo.fif")
    assert list(saved["channels"]) == CHANNELS
    assert_trials_match(saved, raw, ONSETS, 3, NAMES)
    # The original times show which windows of overlapping epochs share samples.
    assert_close(saved["starts"][::3] - saved["starts"][0], ONSETS - ONSETS[0])


def test_bad_annotations_apply_within_epochs():
    raw = create_raw().set_annotations(mne.Annotations([6], [1], ["BAD_blink"]))
    mne.Epochs(raw, EVENTS, tmin=0, tmax=3, baseline=None, reject_by_annotation=False).save("a-epo.fif")
    assert [count for _, count in list_trials(inspect_session("a-epo.fif"))] == [3, 2, 3, 3, 3, 3]


def test_consecutive_event_numbers_are_not_times():
    events = np.c_[np.arange(6), np.zeros(6, int), CODES]
    mne.EpochsArray(1e-6 * make_noise(6, 4, 2 * RATE), create_raw().info, events).save("a-epo.fif")
    assert_close(export_features("a-epo.fif")["starts"], np.arange(12))


def test_microvolts_stored_as_volts_are_flagged():
    raw = create_raw().apply_function(lambda data: 1e6 * data)
    raw.set_annotations(mne.Annotations(ONSETS, 3, NAMES)).save("a_raw.fif")
    assert "too large for EEG" in join_notes(inspect_session("a_raw.fif"))


def create_long_raw(first_sample=FIRST_SAMPLE):
    """Returns 3 MB of samples with a 200 s trial every 250 s, so that trials span the ends of split parts."""
    raw = mne.io.RawArray(1e-6 * make_noise(4, 1500 * RATE), create_raw().info, first_samp=first_sample)
    return raw.set_annotations(mne.Annotations(LONG_ONSETS, 200, NAMES))


@pytest.mark.parametrize(
    ("name", "naming"), [("a_raw.fif", "neuromag"), ("a_raw.fif.gz", "neuromag"), ("sub-01_eeg.fif", "bids")]
)
def test_split_recording_is_one_session(name, naming):
    Path("data").mkdir()
    raw = create_long_raw()
    paths = raw.save(f"data/{name}", split_size="2MB", split_naming=naming)
    assert len(paths) > 2
    for inputs in [["data"], paths[:1], paths[::-1]]:
        assert len(run_inspect(*inputs)["sessions"]) == 1
        assert_trials_match(export_features(*inputs), raw, LONG_ONSETS, 200, NAMES)


def test_split_recording_with_an_events_file():
    raw = create_long_raw()
    paths = raw.save("a_raw.fif", split_size="2MB")
    mne.write_events("b-eve.fif", np.c_[FIRST_SAMPLE + RATE * LONG_ONSETS, EVENTS[:, 1:]])
    assert_trials_match(export_features(*paths, "b-eve.fif", "--trial-seconds", 9), raw, LONG_ONSETS, 9, CODES)


def test_split_epochs_are_one_session():
    Path("data").mkdir()
    raw = create_long_raw()
    epochs = mne.Epochs(raw, tmin=0, tmax=200, baseline=None, preload=True)
    assert len(epochs.save("data/a-epo.fif", split_size="2MB")) > 1
    assert len(run_inspect("data")["sessions"]) == 1
    assert_trials_match(export_features("data"), raw, LONG_ONSETS, 200, NAMES)


def test_numbered_recordings_are_not_parts():
    for seed, name in enumerate(["a_raw.fif", "a_raw-1.fif"]):
        raw = mne.io.RawArray(1e-6 * make_noise(4, 26 * RATE, seed=seed), create_raw().info)
        raw.set_annotations(mne.Annotations(ONSETS, 3, NAMES)).save(name)
    assert len(run_inspect("a_raw.fif", "a_raw-1.fif")["sessions"]) == 2


def test_missing_and_foreign_parts_name_the_cause():
    first, second, *_ = create_long_raw().save("a_raw.fif", split_size="2MB")
    assert "continues a_raw.fif" in get_error(second)
    Path("b_raw.fif").write_bytes(first.read_bytes())
    assert "under its original name" in get_error("b_raw.fif")
    for other, cause in [
        (create_long_raw(first_sample=0), "starts at sample"),
        (create_long_raw().rename_channels({"O1": "Oz"}), "from another recording"),
    ]:
        Path("other").mkdir(exist_ok=True)
        other.save("other/a_raw.fif", split_size="2MB", overwrite=True)[1].replace(second)
        assert cause in get_error(first)
    second.unlink()
    assert "needs a_raw-1.fif" in get_error(first)


def test_damaged_files_name_the_cause():
    create_raw().save("a_raw.fif")
    content = Path("a_raw.fif").read_bytes()
    last_buffer = content.rindex((300).to_bytes(4) + (4).to_bytes(4))
    for damaged, cause in [
        (content[: last_buffer + 100], "ends within the tag"),
        (content[:last_buffer], "ends within block 102"),
        (content[: last_buffer + 12] + last_buffer.to_bytes(4) + content[last_buffer + 16 :], "cycle"),
        (gzip.compress(content)[:-100], "gzip stream"),
    ]:
        Path("b_raw.fif").write_bytes(damaged)
        assert cause in get_error("b_raw.fif")
    Path("a.eve").write_text("1000 0 1\n1256 0\n")
    assert "a.eve: line 2" in get_error("a_raw.fif")


@needs_data
def test_public_recordings():
    directory = DATA_DIR / "data/signals/ssvep-exo-fif"
    assert len(run_inspect(directory)["sessions"]) == 2
    for path in directory.glob("*_raw.fif"):
        raw, events = mne.io.read_raw_fif(path), mne.read_events(str(path).replace("_raw", "-eve"))
        saved = export_features(path, "--trial-seconds", 4)
        assert_trials_match(saved, raw, events[:, 0] / raw.info["sfreq"], 4, events[:, 2])
