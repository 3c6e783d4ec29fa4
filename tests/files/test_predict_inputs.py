"""How `predict` reads its two inputs: each one's flags, and the choice of a session."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import CHANNELS, make_noise, run_checked, run_cli, write_edf, write_session, write_table

EVENTS = [(4 * index, 4, label) for index, label in enumerate("abbaab")]
SIGNAL_FILES = ["recording.csv", "--calibration", "calibration.csv"]


def run_predict(*arguments):
    return json.loads(run_checked("predict", *arguments, "--json"))


def get_predict_error(*arguments):
    result = run_cli("predict", *arguments)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    return result.stderr


def write_signals(calibration_rate, recording_rate, recording_channels=CHANNELS):
    """Writes 3072 labelled and 2560 unlabelled samples. A file has timestamps if its rate is not None."""
    for name, rate, count, columns, channels in [
        ("calibration", calibration_rate, 3072, {"label": np.repeat(list("abbaab"), 512)}, CHANNELS),
        ("recording", recording_rate, 2560, {}, recording_channels),
    ]:
        times = {"time": np.arange(count) / rate} if rate else {}
        write_table(f"{name}.csv", times | columns | dict(zip(channels, make_noise(4, count, seed=count), strict=True)))


def write_sessions(path, **columns):
    """Writes three sessions to `path`, and each one to `part1.npz` and so on."""
    parts = [dict(np.load(write_session(f"part{number}.npz", number))) for number in [1, 2, 3]]
    joined = {name: np.concatenate([part[name] for part in parts]) for name in ["features", "labels", "trials"]}
    np.savez(path, **parts[0] | joined | {name: np.repeat(values, 72) for name, values in columns.items()})


@pytest.mark.parametrize(
    ("rates", "flags", "expected"),
    [
        ((128, None), ["--sample-rate", 256], ["128 Hz (from its timestamps)", "256 Hz (as given)"]),
        ((None, 256), ["--sample-rate", 128], ["128 Hz (as given)", "256 Hz (from its timestamps)"]),
        ((None, None), ["--sample-rate", 128], ["128 Hz (as given)"] * 2),
        ((250, 250), ["--sample-rate", 256], ["256 Hz (as given)"] * 2),
        ((None, 200), ["--sample-rate", 128, "--recording-sample-rate", 256], ["128 Hz (as", "256 Hz (as"]),
        ((128, None), ["--recording-sample-rate", 256], ["128 Hz (from", "256 Hz (as"]),
    ],
)
def test_each_file_is_read_at_its_own_rate(rates, flags, expected):
    write_signals(*rates)
    labelling = run_predict(*SIGNAL_FILES, *flags)
    assert all(text in sentence for text, sentence in zip(expected, labelling["reading"], strict=True))
    calibration_rate, recording_rate = (int(text.split()[0]) for text in expected)
    assert labelling["saw"].startswith(f"{3072 // calibration_rate} labelled windows")
    assert len(labelling["windows"]) == 2560 // recording_rate


def test_reading_is_printed_without_file_names():
    write_signals(128, 256)
    assert run_cli("predict", *SIGNAL_FILES).stderr.splitlines()[:2] == [
        "The calibration was read as Text recording at 128 Hz (from its timestamps), in windows of 1 s.",
        "The recording was read as Text recording at 256 Hz (from its timestamps), in windows of 1 s.",
    ]


def test_rate_that_no_file_needs_and_one_contradicts_is_an_error():
    write_signals(128, 256)
    error = get_predict_error(*SIGNAL_FILES, "--sample-rate", 256)
    assert "the calibration, which gives 128 Hz" in error and "--recording-sample-rate" in error


def test_channel_names_for_one_file_do_not_rename_the_other():
    write_signals(128, 128, CHANNELS[::-1])
    expected = run_predict(*SIGNAL_FILES)["windows"]
    flags = ["--channels", ",".join(CHANNELS[::-1])]
    assert "--channels contradicts the calibration" in get_predict_error(*SIGNAL_FILES, *flags)
    write_signals(128, 128, ["ch1", "ch2", "ch3", "ch4"])
    assert run_predict(*SIGNAL_FILES, *flags)["windows"] == expected


def test_layout_flags_for_one_file_do_not_apply_to_the_other():
    features = np.load(write_session("day.npz", 1))["features"]
    np.savez("custom.npz", mine=features.transpose(1, 0, 2), other=features, channels=CHANNELS)
    flags = ["--calibration", write_session("calibration.npz", 0)]
    actual = run_predict("custom.npz", *flags, "--variable", "mine", "--axes", "channels,windows,bands")
    assert actual["windows"] == run_predict("day.npz", *flags)["windows"]


def test_window_length_for_one_file_does_not_override_the_other():
    np.savez("stated.npz", **dict(np.load(write_session("unstated.npz", 0))), window_seconds=1)
    error = get_predict_error("stated.npz", "--calibration", "unstated.npz", "--window-seconds", 4)
    assert "stated.npz: its window-seconds is 1" in error
    assert run_predict("stated.npz", "--calibration", "stated.npz", "--window-seconds", 4)["windows"][1]["start"] == 4


def test_settings_are_validated_before_files_are_read():
    for flags in (["--smooth", 0], ["--recording-sample-rate", 0], ["--notch", 1]):
        result = run_cli("predict", "absent.csv", "--calibration", "absent.npz", *flags)
        assert result.returncode == 2 and "must be from" in result.stderr


@pytest.mark.parametrize("columns", [{"session": [1, 2, 3], "subject": [1, 1, 1]}, {"subject": [1, 2, 3]}])
def test_sessions_of_one_file_are_chosen(columns):
    write_sessions("all.npz", **columns)
    arguments = ["all.npz", "--calibration", "all.npz"]
    assert "3 sessions, and one must be chosen; use --calibration-session all.npz (" in get_predict_error(*arguments)
    assert "use --calibration-session" in get_predict_error(*arguments, "--calibration-session", 4)
    assert "use --recording-session" in get_predict_error(*arguments, "--calibration-session", 1)
    labelling = run_predict(*arguments, "--calibration-session", 1, "--recording-session", 3)
    assert labelling["windows"] == run_predict("part3.npz", "--calibration", "part1.npz")["windows"]
    by_name = ["--calibration-session", labelling["calibration"], "--recording-session", labelling["name"]]
    assert run_predict(*arguments, *by_name) == labelling


@pytest.mark.parametrize("pattern", ["sub-{}.edf", "day{}.edf", "sub-{}.npz"])
def test_sessions_of_several_files_are_chosen(pattern):
    names = [pattern.format(number) for number in [1, 2, 3]]
    for seed, name in enumerate(names):
        if name.endswith(".edf"):
            write_edf(f"data/{name}", make_noise(4, 24 * 128, seed=seed), events=EVENTS)
        else:
            write_session(f"data/{name}", seed)
    arguments = ["data", "--calibration", "data"]
    assert f"--calibration-session {' | '.join(names)}" in get_predict_error(*arguments)
    arguments += ["--calibration-session", names[1]]
    assert f"--recording-session {' | '.join(names)}" in get_predict_error(*arguments)
    expected = run_predict(f"data/{names[2]}", "--calibration", f"data/{names[1]}")
    assert run_predict(*arguments, "--recording-session", names[2]) == expected


def test_session_flag_must_match_the_only_session():
    path = write_session("day.npz", 0)
    assert "does not identify" in get_predict_error(path, "--calibration", path, "--recording-session", 2)


def test_subject_part_of_the_calibration_is_not_required_of_the_recording():
    for seed, name in enumerate(["ann", "bo"]):
        write_session(f"lab/{name}/day.npz", seed)
    flags = ["--calibration", "lab", "--person", "folder", "--calibration-session", "bo"]
    assert Path(run_predict(write_session("new.npz", 2), *flags)["calibration"]).parent.name == "bo"
