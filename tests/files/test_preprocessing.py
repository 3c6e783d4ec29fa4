"""Compares each preprocessing step with MNE or SciPy, and checks its errors and its description."""

import html
import json
from pathlib import Path

import mne
import numpy as np
import pytest
from scipy.io import savemat
from scipy.signal import butter, resample, sosfilt
from support import (
    DATA_DIR,
    FAST_FLAGS,
    assert_close,
    compute_entropy,
    export_features,
    get_error,
    inspect_session,
    join_notes,
    list_trials,
    make_noise,
    needs_data,
    run_checked,
    run_cli,
    run_inspect,
    write_edf,
    write_session,
    write_table,
)

RATE = 256
# Each electrode's polar angle and azimuth in degrees.
ANGLES = {"Fp1": (72, -18), "Fp2": (72, 18), "Fz": (36, 0), "T7": (72, -90), "C3": (36, -90), "Cz": (0, 0)}
ANGLES |= {"C4": (36, 90), "T8": (72, 90), "Pz": (36, 180), "O1": (72, -162), "O2": (72, 162)}
NAMES = list(ANGLES)
EVENTS = [(2 + 5 * index, 4, label) for index, label in enumerate("abbaab")]
ONSETS = [onset for onset, _, _ in EVENTS]
SIGNALS = make_noise(len(NAMES), 32 * RATE)

mne.set_log_level("error")


def create_raw(signals=SIGNALS, names=NAMES, bads=(), events=EVENTS):
    raw = mne.io.RawArray(1e-6 * signals, mne.create_info(names, RATE, "eeg"))
    polar, azimuth = np.radians([ANGLES.get(name, (100, 90)) for name in names]).T
    positions = 0.09 * np.c_[np.sin(polar) * np.sin(azimuth), np.sin(polar) * np.cos(azimuth), np.cos(polar)]
    raw.set_montage(mne.channels.make_dig_montage(dict(zip(names, positions, strict=True)), coord_frame="head"))
    raw.info["bads"] = list(bads)
    return raw.set_annotations(mne.Annotations(*zip(*events, strict=True)) if events else None)


def save_raw(raw, path="a_raw.fif"):
    raw.save(path, fmt="double", overwrite=True)
    return raw


def cut_trials(raw, channels=None, start=0.0, end=4.0):
    data = 1e6 * raw.get_data(None if channels is None else list(channels))
    return [data[:, round((onset + start) * RATE) : round((onset + end) * RATE)] for onset in ONSETS]


def assert_matches_raw(saved, raw, **epoch):
    assert_close(saved["features"], compute_entropy(np.hstack(cut_trials(raw, saved["channels"], **epoch)), RATE))


def subtract_offset(signals):
    return signals - signals[:, :RATE].mean(1, keepdims=True)


@pytest.mark.parametrize(
    ("text", "low", "high"), [("8-30", 8, 30), ("0.5-45", 0.5, 45), ("1-", 1, None), ("-30", None, 30)]
)
def test_band_pass_matches_mne_despite_large_offset(text, low, high):
    raw = save_raw(create_raw(SIGNALS + 60_000))
    trials = [
        mne.filter.filter_data(subtract_offset(trial), RATE, low, high, method="iir", phase="forward")
        for trial in cut_trials(raw)
    ]
    actual = export_features("a_raw.fif", "--band-pass", text)["features"]
    assert_close(actual, compute_entropy(np.hstack(trials), RATE), 1e-3)


@pytest.mark.parametrize("step", [1, 0.25, 3])
def test_filter_state_is_continuous_between_blocks(step):
    signals = write_edf("a.edf", make_noise(4, 100 * RATE), RATE)
    filtered = sosfilt(butter(4, [0.1, 40], "bandpass", fs=RATE, output="sos"), subtract_offset(signals))
    actual = export_features("a.edf", "--band-pass=0.1-40", "--step-seconds", step)["features"]
    assert_close(actual, compute_entropy(filtered, RATE, step=step))


@pytest.mark.parametrize("missing_index", [1000, 8100, 8191, 8192])
def test_filter_restarts_after_missing_sample(missing_index):
    signals = make_noise(2, 40 * RATE) + 5000
    signals[0, missing_index] = np.nan
    write_table("a.csv", {"C3": signals[0], "C4": signals[1]})
    sos = butter(4, 1, "highpass", fs=RATE, output="sos")
    runs = [sosfilt(sos, subtract_offset(run)) for run in np.split(signals[:1], [missing_index, missing_index + 1], 1)]
    expected = np.delete(compute_entropy(np.hstack(runs), RATE), missing_index // RATE, 0)
    assert_close(export_features("a.csv", "--sample-rate", RATE, "--band-pass=1-")["features"][:, :1], expected)


def test_notch_removes_mains_from_first_window_of_each_trial():
    mains = 300 * np.sin(2 * np.pi * 50 * np.arange(32 * RATE) / RATE + 1)
    save_raw(create_raw(SIGNALS + mains + 60_000))
    save_raw(create_raw(), "clean_raw.fif")
    assert_close(*(export_features(path, "--notch=50")["features"] for path in ["a_raw.fif", "clean_raw.fif"]), 1e-3)


def test_bands_outside_pass_band_are_flagged():
    save_raw(create_raw())
    assert "among the features: delta, theta and gamma" in join_notes(inspect_session("a_raw.fif", "--band-pass=8-30"))
    flags = ["--band-pass=8-30", "--drop-bands=delta,theta,gamma"]
    assert "Outside the pass band" not in join_notes(inspect_session("a_raw.fif", *flags))


@pytest.mark.parametrize("rate", [100, 125, 128, 500])
def test_resampling_matches_scipy(rate):
    raw = save_raw(create_raw(SIGNALS + 60_000))
    windows = resample(np.hstack(cut_trials(raw)).reshape(len(NAMES), -1, RATE), rate, axis=2)
    bands = {"alpha": (8, 14), "top": (40, 128)}
    actual = export_features("a_raw.fif", "--resample", rate, "--bands=alpha,top:40-128")["features"]
    assert_close(actual, compute_entropy(windows.reshape(len(NAMES), -1), rate, bands=bands))


@pytest.mark.parametrize("reference", ["average", "Cz", "T7,T8"])
def test_reference_matches_mne(reference):
    raw = save_raw(create_raw())
    saved = export_features("a_raw.fif", "--reference", reference)
    assert list(saved["channels"]) == [name for name in NAMES if name != reference]
    assert_matches_raw(saved, raw.set_eeg_reference(reference if reference == "average" else reference.split(",")))


def test_reference_channels_need_not_be_features():
    names = [f"EEG {name}-REF" for name in ["C3", "Cz", "C4", "A1", "A2"]]
    signals = write_edf("a.edf", SIGNALS[:5], RATE, names)
    saved = export_features("a.edf", "--reference=A1,A2")
    assert_close(saved["features"], compute_entropy(signals[:3] - signals[3:].mean(0), RATE))
    saved = export_features("a.edf", "--reference=C3,C4", "--pick-channels=Cz")
    assert_close(saved["features"], compute_entropy(signals[1:2] - signals[[0, 2]].mean(0), RATE))


def test_reference_without_unit_is_scaled_like_the_eeg():
    write_table("a.csv", dict(zip(["C3", "C4", "Cz"], 1e-6 * SIGNALS[:3], strict=True)))
    saved = export_features("a.csv", "--sample-rate", RATE, "--reference=Cz", "--drop-channels=Cz")
    assert_close(saved["features"], compute_entropy(SIGNALS[:2] - SIGNALS[2], RATE))


@pytest.mark.parametrize("flags", [["--reference=average"], ["--reference=average", "--interpolate=Cz"]])
def test_faulty_channels_do_not_reach_the_others(flags):
    signals = SIGNALS.copy()
    signals[0, 16 * RATE :], signals[1], signals[2], signals[3] = 3000, 7, 50 * signals[2], np.nan
    signals[4, 16 * RATE :] /= 1000
    raw = save_raw(create_raw(signals, bads=["Fz"])).drop_channels(NAMES[:5])
    raw.info["bads"] = ["Cz"] if len(flags) > 1 else []
    saved = export_features("a_raw.fif", *flags, "--drop-channels=T7")
    assert list(saved["channels"]) == NAMES[5:]
    assert_matches_raw(saved, raw.interpolate_bads(origin=(0, 0, 0)).set_eeg_reference())
    notes = join_notes(inspect_session("a_raw.fif", *flags, "--drop-channels=T7"))
    for phrase in ["Fp1, which is flat in 12", "C3, which is flat in 12", "not among the features: Fp2", "file: Fz"]:
        assert phrase in notes


@pytest.mark.parametrize("flag", ["--reference=average", "--band-pass=0.5-"])
def test_window_with_flat_channel_is_excluded(flag):
    signals = SIGNALS.copy()
    signals[0, 8 * RATE : 9 * RATE] = 3000 + signals[0, :RATE] / 1000
    save_raw(create_raw(signals))
    assert "1 of 24 windows in which Fp1 is flat" in join_notes(inspect_session("a_raw.fif", flag))
    saved = export_features("a_raw.fif", flag)
    assert len(saved["starts"]) == 23 and 8 not in saved["starts"] and saved["features"].max() < 4


@pytest.mark.parametrize("fault", ["marked", "dead", "interpolated"])
def test_all_files_of_a_session_use_the_same_channels(fault):
    rest, task = create_raw(events=()), create_raw(SIGNALS[:, ::-1], events=())
    faulty = task.copy().apply_function(lambda signal: 0 * signal, picks="C3")
    faulty.info["bads"] = [] if fault == "dead" else ["C3"]
    save_raw(rest, "rest_raw.fif"), save_raw(faulty, "task_raw.fif")
    flags = ["--reference=average"] + ["--interpolate=bads"] * (fault == "interpolated")
    saved = export_features("rest_raw.fif", "task_raw.fif", "--labels=rest,task", *flags)
    raw = mne.concatenate_raws([rest, task])
    raw.info["bads"] = ["C3"]
    raw = raw.interpolate_bads(origin=(0, 0, 0)) if fault == "interpolated" else raw.drop_channels("C3")
    assert_close(saved["features"], compute_entropy(1e6 * raw.set_eeg_reference().get_data(), RATE))


def test_faulty_reference_is_an_error():
    signals = SIGNALS[:4].copy()
    signals[3, 16 * RATE :] = 0
    save_raw(create_raw(signals, ["C3", "Cz", "C4", "M1"], bads=["Cz"]))
    assert "reference M1 is flat in part" in get_error("a_raw.fif", "--reference=M1")
    assert "reference Cz is marked bad" in get_error("a_raw.fif", "--reference=Cz")


@pytest.mark.parametrize(
    ("text", "bads"), [("bads", ["C3", "O2"]), ("Fz,C3,O2", ["Fz", "C3", "O2"]), ("bads,fz", ["Fz", "C3", "O2"])]
)
def test_interpolation_matches_mne(text, bads):
    raw = save_raw(create_raw(bads=["C3", "O2"]))
    raw.info["bads"] = bads
    saved = export_features("a_raw.fif", "--interpolate", text)
    assert list(saved["channels"]) == NAMES
    assert_matches_raw(saved, raw.interpolate_bads(origin=(0, 0, 0)))


def test_interpolation_requires_positions():
    write_edf("a.edf", SIGNALS[:4], RATE, ["E1", "E2", "E3", "Cz"], EVENTS)
    assert "position of E2, which is not a 10-5" in get_error("a.edf", "--interpolate=E2")
    assert "position of E1, which is not a 10-5" in get_error("a.edf", "--interpolate=Cz")


def test_picked_channels_keep_recording_order():
    raw = save_raw(create_raw())
    saved = export_features("a_raw.fif", "--pick-channels=c4,T3,Cz,C3", "--drop-channels=Cz", "--reference=average")
    assert list(saved["channels"]) == ["T7", "C3", "C4"]
    assert_matches_raw(saved, raw.pick(["T7", "C3", "C4"]).set_eeg_reference())


@pytest.mark.parametrize(("start", "end"), [(0.5, 2.5), (-1, 2), (-2, -1)])
def test_epochs_match_mne(start, end):
    raw = save_raw(create_raw())
    epochs = mne.Epochs(raw, tmin=start, tmax=end - 1 / RATE, baseline=None, preload=True)
    saved = export_features("a_raw.fif", "--epoch-start", start, "--epoch-end", end)
    assert_close(saved["features"], compute_entropy(1e6 * np.hstack(epochs.get_data()), RATE))


@pytest.mark.parametrize(
    ("flags", "first_starts"),
    [
        (["--epoch-start=-2", "--epoch-end=9"], [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]),
        (["--epoch-start=-3"], [[0, 1, 2, 3], [4, 5, 6, 7, 8]]),
        (["--epoch-start=2", "--trial-seconds=9"], [[4, 5, 6], [9, 10, 11]]),
    ],
)
def test_trial_ends_at_next_event_or_trial(flags, first_starts):
    save_raw(create_raw())
    saved = export_features("a_raw.fif", *flags)
    assert [list(saved["starts"][saved["trials"] == trial]) for trial in (0, 1)] == first_starts
    assert np.diff(saved["starts"]).min() >= 1


def test_negative_start_stops_at_discontinuity():
    save_raw(create_raw(events=[*EVENTS, (6.5, 0, "boundary")]))
    saved = export_features("a_raw.fif", "--epoch-start=-2", "--epoch-end=1")
    assert list(saved["starts"][saved["trials"] == 1]) == [6.5]


@pytest.mark.parametrize("flags", [[], ["--label-column=none"]])
def test_negative_start_stops_at_start_of_stored_epoch(flags):
    raw = create_raw()
    mne.Epochs(raw, tmin=-1, tmax=3 - 1 / RATE, baseline=None).save("a-epo.fif", fmt="double")
    assert_matches_raw(export_features("a-epo.fif", "--epoch-start=-2", "--epoch-end=2", *flags), raw, start=-1, end=2)


def test_file_without_events_is_cropped_from_its_first_sample():
    for seed, name in enumerate(["rest.edf", "task.edf"]):
        write_edf(name, make_noise(4, 20 * 128, seed=seed))
    session = inspect_session("rest.edf", "task.edf", "--epoch-start=5", "--epoch-end=17")
    assert list_trials(session) == [("rest", 12), ("task", 12)]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--band-pass=1-128", "edge at 128 Hz, not below half the sample rate of 256 Hz"),
        ("--resample=50", "a signal at 50 Hz has no gamma band"),
        ("--resample=0.1", "a window has no sample at 0.1 Hz"),
        ("--resample=1e9", "too many samples in a window"),
        ("--resample=1000 --bands=high:200-300", "a signal at 256 Hz has no high band"),
        ("--reference=M1", "--reference names M1, which is not among Fp1, Fp2"),
        ("--reference=average --pick-channels=Cz", "only channel is the reference"),
        ("--pick-channels=C3,C5", "--pick-channels names C5"),
        ("--interpolate=C5", "--interpolate names C5"),
        ("--interpolate=C3 --pick-channels=C3,Cz,C4", "needs 3 good channels, and it has 2"),
    ],
)
def test_flags_that_do_not_fit_the_recording_are_errors(flags, expected):
    save_raw(create_raw())
    assert expected in get_error("a_raw.fif", *flags.split())


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--band-pass=30-8", 'not "30-8"'),
        ("--band-pass=8", 'not "8"'),
        ("--band-pass=-", 'not "-"'),
        ("--epoch-end=2 --trial-seconds=2", "give only one"),
        ("--epoch-start=2 --epoch-end=1", "must end after epoch-start"),
        ("--reference=average,Cz", "not both"),
    ],
)
def test_invalid_values_are_usage_errors(flags, expected):
    save_raw(create_raw())
    result = run_cli("evaluate", "a_raw.fif", *flags.split(), *FAST_FLAGS)
    assert result.returncode == 2 and expected in result.stderr, result.stderr


def test_data_set_sessions_are_screened_separately():
    def make_cell_array(items):
        cells = np.empty(len(items), object)
        for index, item in enumerate(items):
            cells[index] = item
        return cells

    trials = make_noise(2, 4, 4 * 128, 14)
    trials[1, 2, :, 0] = 0
    subjects = [{"EEG": {"stimuli": make_cell_array(list(part))}, "ScoreValence": [1, 5, 1, 5]} for part in trials]
    savemat("DREAMER.mat", {"DREAMER": {"Data": make_cell_array(subjects), "EEG_SamplingRate": 128}})
    flags = ["--reference=average", "--epoch-start=1"]
    sessions = run_inspect("DREAMER.mat", *flags)["sessions"]
    assert [len(session["channels"]) for session in sessions] == [14, 13]
    assert ["AF3, which is flat" in join_notes(session) for session in sessions] == [False, True]
    signals = np.hstack(trials[:, :, 128:].reshape(8, -1, 14).transpose(0, 2, 1))
    references = np.r_[signals[:, : 12 * 128].mean(0), signals[1:, 12 * 128 :].mean(0)]
    assert_close(export_features("DREAMER.mat", *flags)["features"], compute_entropy(signals[1:] - references, 128))


def test_segmented_windows_cannot_be_cropped():
    np.savez("a.npz", data=make_noise(40, 4, RATE), labels=np.arange(40) // 10 % 2)
    flags = ["--axes=windows,channels,samples", f"--sample-rate={RATE}", "--epoch-start=0.5"]
    assert "cannot apply to windows that are already segmented" in get_error("a.npz", *flags)


ALL_FLAGS = ["--epoch-start=-0.5", "--epoch-end=3.5", "--pick-channels=Fz,C3,Cz,C4,Pz", "--interpolate=bads,Cz"]
ALL_FLAGS += ["--reference=average", "--band-pass=1-45", "--resample=128"]


@pytest.mark.parametrize("flag", ALL_FLAGS)
def test_flags_are_rejected_for_feature_files(flag):
    assert f"{flag.split('=')[0]} cannot apply" in get_error(write_session("a.npz", 0), flag)


def test_report_describes_and_reproduces_preprocessing_without_names():
    save_raw(create_raw(bads=["C3"]), "zelda_raw.fif")
    run_checked("evaluate", "zelda_raw.fif", *ALL_FLAGS, *FAST_FLAGS, "--out", "out")
    report = html.unescape(Path("out/report.html").read_text())
    for phrase in [
        "started at -0.5 s relative",
        "no later than 3.5 s relative",
        "restricted to Fz, C3, Cz, C4 and Pz.",
        "interpolated the channels marked as bad and Cz by spherical splines.",
        "re-referenced to the average of the retained channels.",
        "passed frequencies from 1 to 45 Hz.",
        "resampled to 128 Hz",
    ]:
        assert phrase in report
    assert [path for path in Path("out").iterdir() if b"zelda" in path.read_bytes()] == []
    rerun = run_cli("evaluate", "zelda_raw.fif", "--rerun", "out/report.json")
    assert rerun.returncode == 0 and "accuracies exactly" in rerun.stdout + rerun.stderr


def test_manifest_sets_flags_per_file():
    names = ["rest.edf", "task.edf"]
    for seed, name in enumerate(names):
        write_edf(name, make_noise(4, 20 * 128, seed=seed))
    Path("manifest.csv").write_text("path,class,band-pass,reference\nrest.edf,rest,,O1\ntask.edf,task,0-40,O1\n")
    expected = [
        export_features(names[0], "--reference=O1"),
        export_features(names[1], "--reference=O1", "--band-pass=0-40"),
    ]
    saved = export_features(*names, "--manifest=manifest.csv")
    assert np.array_equal(saved["features"], np.vstack([part["features"] for part in expected]))
    run_checked("evaluate", *names, "--manifest=manifest.csv", *FAST_FLAGS, "--out", "out")
    report = Path("out/report.html").read_text()
    for phrase in ["differ in --band-pass.", "below 40 Hz (in some recordings only).", "re-referenced to O1."]:
        assert phrase in report


def test_predict_preprocesses_both_inputs():
    save_raw(create_raw(), "calibration_raw.fif")
    save_raw(create_raw(make_noise(len(NAMES), 10 * RATE, seed=1), events=()), "recording_raw.fif")
    run_checked("features", "calibration_raw.fif", *ALL_FLAGS, "--out", "calibration.npz")
    # The recording to label is read in full.
    run_checked("features", "recording_raw.fif", *ALL_FLAGS[2:], "--out", "recording.npz")
    actual, expected = (
        [window["probabilities"] for window in json.loads(run_checked("predict", *arguments, "--json"))["windows"]]
        for arguments in [
            ["recording_raw.fif", "--calibration", "calibration_raw.fif", *ALL_FLAGS, "--representation=entropy"],
            ["recording.npz", "--calibration", "calibration.npz"],
        ]
    )
    assert len(actual) == 10 and actual == expected


def test_predict_refuses_average_references_over_different_channels():
    save_raw(create_raw(), "calibration_raw.fif")
    recording = create_raw(make_noise(len(NAMES), 10 * RATE, seed=1), events=())
    recording.info["bads"] = [NAMES[0]]
    save_raw(recording, "recording_raw.fif")
    arguments = ["predict", "recording_raw.fif", "--calibration=calibration_raw.fif", "--reference=average"]
    assert f"add {NAMES[0]} to --drop-channels" in run_cli(*arguments).stderr
    run_checked(*arguments, f"--drop-channels={NAMES[0]}")


@needs_data
def test_real_recording_matches_mne():
    path = DATA_DIR / "data/signals/eegmmidb/S001R04.edf"
    raw = mne.io.read_raw_edf(path, preload=True).set_eeg_reference()
    epochs = mne.Epochs(raw, event_id=["T1", "T2"], tmin=0.5, tmax=3.5 - 1 / 160, baseline=None, preload=True)
    data = 1e6 * epochs.get_data()
    data = mne.filter.filter_data(
        data - data[..., :160].mean(2, keepdims=True), 160, 8, 30, method="iir", phase="forward"
    )
    flags = ["--events=T1,T2", "--epoch-start=0.5", "--epoch-end=3.5", "--reference=average", "--band-pass=8-30"]
    actual = export_features(path, *flags, "--bands=mu:8-13,beta:13-30")["features"]
    assert_close(actual, compute_entropy(np.hstack(data), 160, bands={"mu": (8, 13), "beta": (13, 30)}))
