"""Default settings must not inflate scores, leak names or lose data."""

import csv
import json
import subprocess
from pathlib import Path

import edfio
import numpy as np
import pytest
from scipy.signal import iirnotch, lfilter
from support import (
    CHANNELS,
    DATA_DIR,
    EVOFA,
    FAST_FLAGS,
    assert_close,
    compute_entropy,
    export_features,
    get_error,
    inspect_session,
    join_notes,
    make_noise,
    needs_data,
    run_checked,
    run_cli,
    run_evaluate,
    run_inspect,
    write_edf,
    write_session,
    write_table,
)

CASES_DIR = DATA_DIR / "cases/defaults"
EVENTS = [(0.5 + 5 * index, 4, label) for index, label in enumerate("abbaabba")]


def run_predict(*arguments):
    return json.loads(run_checked("predict", *arguments, "--json"))


def run_study(*arguments, protocol="online"):
    return run_cli("study", "data", "--protocol", protocol, "--out", "study", *FAST_FLAGS, *arguments)


def write_subjects(count):
    for subject in range(1, count + 1):
        write_session(f"data/sub-{subject}.npz", subject)


def write_feature_table(path, seed, **columns):
    write_table(
        path, columns | {f"{name}_alpha": make_noise(48, seed=seed + index) for index, name in enumerate(CHANNELS)}
    )


@needs_data
def test_invalid_score_is_marked_in_every_export():
    run_evaluate(CASES_DIR / "giveaway-unmarked-in-figure.npz", "--out", "out")
    assert all(row["void"] for row in csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    for name in ("accuracy.svg", "report.html", "tables.tex"):
        assert "Void: a feature gives the label away" in Path("out", name).read_text()
    assert (
        "†" in run_checked("compare", "out", "--out", "compared") and "†" in Path("compared/comparison.svg").read_text()
    )


@needs_data
def test_classes_from_file_names_are_numbered_in_exports():
    directory = CASES_DIR / "file-names-in-exports"
    run_evaluate(directory, "--out", "out", "--episodes-out", "out/episodes.json")
    run_checked("predict", directory / "AnnSmith.edf", "--calibration", directory, "--out", "labels")
    Path("named.json").write_text(json.dumps(run_evaluate(directory)))
    run_checked("compare", "named.json", "--out", "compared")
    for path in Path().glob("*/*"):
        assert "smith" not in path.read_text().lower(), path
    assert json.loads(Path("out/report.json").read_text())["sessions"][0]["classes"] == ["Class 1", "Class 2"]


def test_edited_study_unit_is_recomputed():
    write_subjects(3)
    expected = run_study().stdout
    path = next(Path("study/units").iterdir())
    unit = json.loads(path.read_text())
    unit["findings"]["results"][0]["accuracy"] = 1
    path.write_text(json.dumps(unit))
    result = run_study()
    assert "1 unit to run" in result.stderr and result.stdout == expected


def test_edited_exports_and_other_protocols_are_not_overwritten():
    write_subjects(3)
    assert run_study().returncode == 0
    assert "online protocol" in run_study(protocol="inter").stderr
    for command, path in [
        (["evaluate", "data", *FAST_FLAGS, "--out", "out"], Path("out/tables.tex")),
        (["compare", "out", "--out", "compared"], Path("compared/comparison.tex")),
    ]:
        assert [run_cli(*command).returncode for _ in range(2)] == [0, 0]
        path.write_text(edited := path.read_text() + "% mine\n")
        assert "was edited" in run_cli(*command).stderr and path.read_text() == edited


def test_sessions_csv_edits_survive_a_removed_file():
    write_subjects(4)
    run_study()
    path = Path("study/sessions.csv")
    path.write_text(edited := path.read_text().replace("sub-4.npz,4", "sub-4.npz,ann"))
    Path("data/sub-1.npz").rename("elsewhere.npz")
    assert run_study().returncode == 1 and path.read_text() == edited
    Path("data/sub-4.npz").rename("data/sub-1.npz")
    assert run_study().returncode == 0 and "sub-4.npz,ann" in path.read_text()


def test_control_characters_do_not_reach_the_terminal():
    write_session("a.npz", 0, classes=("\x1b[2J", "b\x9b", "c"))
    for arguments in (
        ["evaluate", *FAST_FLAGS],
        ["inspect"],
        ["predict", "--calibration", "a.npz"],
        ["evaluate", "--drop-classes", "x"],
    ):
        result = run_cli(*arguments, "a.npz")
        assert "[2J" in result.stdout + result.stderr and not {"\x1b", "\x9b"} & set(result.stdout + result.stderr)


def test_files_are_written_when_stdout_is_closed():
    command = [EVOFA, "evaluate", write_session("a.npz", 0), *FAST_FLAGS, "--out", "out"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    process.stdout.close()
    assert process.wait() == 0 and Path("out/report.json").exists()


@pytest.mark.skipif(not Path("/sys/kernel/uevent_seqnum").exists(), reason="needs a file that is shorter than its size")
def test_file_shorter_than_its_reported_size_is_rejected():
    Path("shortened.csv").symlink_to("/sys/kernel/uevent_seqnum")
    assert "shortened.csv: the file is cut short" in get_error("shortened.csv")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_an_error_names_its_line_with_any_line_ending(newline):
    rows = [
        "label,Fp1_alpha,O1_alpha",
        "",
        *(f"{index // 5},{index}.5,{'' if index == 6 else 1.5}" for index in range(10)),
    ]
    Path("table.csv").write_text(newline.join(rows), newline="")
    assert "line 9," in get_error("table.csv")


@pytest.mark.parametrize("flag", ["--notch=50", "--reject=100", "--smooth-features=3", "--bands=alpha"])
def test_signal_flags_are_rejected_for_feature_files(flag):
    assert f"{flag.split('=')[0]} cannot apply" in get_error(write_session("a.npz", 0), flag)


def test_dropped_channels_must_exist():
    write_edf("a.edf", make_noise(4, 41 * 128), events=EVENTS)
    assert "no channel Fp9" in get_error("a.edf", "--drop-channels", "Fp9")
    assert inspect_session("a.edf", "--drop-channels", "Fp1 Fp2")["channels"] == ["O1", "O2"]


@pytest.mark.parametrize("mains_hz", [50, 60])
def test_notch_matches_scipy(mains_hz):
    signals = write_edf(
        "a.edf", make_noise(4, 20 * 128) / 2 + 100 * np.sin(2 * np.pi * (mains_hz + 0.05) * np.arange(2560) / 128)
    )
    # The filter starts as if the first window's mains sinusoid had lasted for the 10 s before it.
    signals -= signals[:, :128].mean(1, keepdims=True)
    phasor = np.exp(2j * np.pi * mains_hz * np.arange(-1280, 128) / 128)
    amplitudes = 2 * np.average(signals[:, :128] / phasor[1280:], 1, np.hanning(129)[:-1])
    extended = np.hstack([np.outer(amplitudes, phasor[:1280]).real, signals])
    expected = compute_entropy(lfilter(*iirnotch(mains_hz, mains_hz / 2, 128), extended)[:, 1280:], 128)
    assert_close(export_features("a.edf", "--notch", mains_hz)["features"], expected, 1e-3)


def test_a_wrapping_counter_is_not_a_channel():
    np.savetxt("a.csv", np.column_stack([np.arange(1024) % 256, make_noise(1024, 3)]), delimiter=",", fmt="%g")
    assert len(run_inspect("a.csv", "--sample-rate", "128")["recordings"][0]["eeg_channels"]) == 3


def test_one_window_per_trial_is_not_flagged_as_smoothed():
    write_edf(
        "a.edf", make_noise(4, 96 * 128), events=[(4 * index, 0, label) for index, label in enumerate("abba" * 6)]
    )
    findings = run_evaluate("a.edf", "--trial-seconds", "4", "--window-seconds", "4")["sessions"][0]
    assert len(findings["read"]["trials"]) == 24
    assert not any(check["flagged"] for check in findings["checks"] if check["name"] == "smoothing")


def test_channel_that_is_flat_in_one_class_is_dropped():
    for seed, name in enumerate(["rest_1", "task_2", "rest_3", "task_4"]):
        write_edf(f"data/{name}.edf", make_noise(4, 1280, seed=seed) * np.array([[1], [1], [1], [seed % 2]]) + 5)
    assert inspect_session("data")["channels"] == CHANNELS[:3]


def test_predict_uses_the_calibration_bands():
    write_edf("a.edf", make_noise(4, 41 * 128), events=EVENTS)
    write_edf("b.edf", make_noise(4, 10 * 128, seed=1))
    bands = ["--bands", "alpha:8-13,beta:13-30"]
    run_checked("features", "a.edf", *bands, "--out", "calibration.npz")
    assert (
        run_predict("b.edf", "--calibration", "calibration.npz")["windows"]
        == run_predict("b.edf", "--calibration", "a.edf", *bands, "--representation=entropy")["windows"]
    )
    run_checked("features", "b.edf", "--bands", "alpha,beta", "--out", "other.npz")
    assert "alpha:8-14" in run_cli("predict", "other.npz", "--calibration", "calibration.npz").stderr


def test_events_do_not_change_predictions():
    write_edf("calibration.edf", make_noise(4, 41 * 128), events=EVENTS)
    write_edf("events.edf", make_noise(4, 41 * 128, seed=1), events=EVENTS)
    write_edf("plain.edf", make_noise(4, 41 * 128, seed=1))
    with_events, without_events = (
        run_predict(name, "--calibration", "calibration.edf", "--smooth", "3")["windows"]
        for name in ("events.edf", "plain.edf")
    )
    assert with_events == without_events and len(without_events) == 41
    windows = run_predict("calibration.edf", "--calibration", "calibration.edf", "--first-trials", "4")["windows"]
    assert [window["in_calibration"] for window in windows] == [True] * 20 + [False] * 21


def test_windows_keep_their_numbers_and_need_no_label_column():
    write_feature_table("calibration.csv", 0, state=np.repeat(list("abbaab"), 8), trial=np.repeat(range(6), 8))
    write_feature_table("recording.csv", 10)
    lines = Path("recording.csv").read_text().splitlines()
    lines[3] = "NaN," + lines[3].split(",", 1)[1]
    Path("recording.csv").write_text("\n".join(lines))
    windows = run_predict(
        "recording.csv", "--calibration", "calibration.csv", "--label-column", "state", "--drop-missing"
    )["windows"]
    assert [(window["window"], window["start"]) for window in windows[:3]] == [(1, 0), (2, 1), (4, 3)]


@pytest.mark.parametrize("name", ["sub-1_task-a_channels.tsv", "channels.tsv"])
def test_a_bad_channel_is_found_under_another_name(name):
    write_edf("data/sub-1_task-a_eeg.edf", make_noise(4, 41 * 128), events=EVENTS)
    Path("data", name).write_text("name\tstatus\nE1\tbad\nE2\tgood\nE3\tgood\nE4\tgood\n")
    assert inspect_session("data")["channels"] == CHANNELS[1:]
    Path("data", name).write_text("name\tstatus\nE1\tbad\n")
    assert "no such channel" in get_error("data")


def test_outage_on_all_channels_is_dropped():
    write_edf("a.edf", make_noise(4, 41 * 128) * np.where(np.arange(41 * 128) < 35 * 128, 1, 0.01), events=EVENTS)
    assert inspect_session("a.edf")["windows"] == 28


def test_responses_and_end_markers_are_not_classes():
    offsets = [(0, "{}"), (1, "response"), (4, "{}End")]
    events = [(onset + offset, 0, text.format(label * 4)) for onset, _, label in EVENTS for offset, text in offsets]
    write_edf("a.edf", make_noise(4, 41 * 128), events=events)
    assert (inspect_session("a.edf")["classes"], inspect_session("a.edf")["windows"]) == (["aaaa", "bbbb"], 32)


def test_a_line_that_idles_high_is_masked_on_any_trigger_channel():
    codes = np.repeat([8, 9, 8, 10] * 4, [128, 512] * 8)
    signals = [
        edfio.EdfSignal(values, 128, label=name)
        for values, name in zip(make_noise(4, len(codes)), CHANNELS, strict=True)
    ]
    trigger = edfio.EdfSignal(codes.astype(float), 128, label="Trigger", physical_range=(-32768, 32767))
    edfio.Edf([*signals, trigger]).write("a.edf")
    assert inspect_session("a.edf")["classes"] == ["1", "2"]


def test_exports_omit_array_names_and_absent_merge_labels():
    labels = np.tile(np.repeat(["a", "b", "c"], 8), 2)
    np.savez("a.npz", annsmith=make_noise(48, 4, 5), bobjones=labels)
    flags = ["--variable", "annsmith", "--label-column", "bobjones", "--merge-classes", "a=b+carolwu"]
    notes = join_notes(inspect_session("a.npz", *flags))
    assert "annsmith" in notes and "bobjones" in notes and "carolwu" in notes
    run_evaluate("a.npz", *flags, "--out", "out")
    report = json.loads(Path("out/report.json").read_text())
    exported = json.dumps(report["sessions"]) + json.dumps(report["notes"])
    assert not any(name in exported for name in ("annsmith", "bobjones", "carolwu"))
