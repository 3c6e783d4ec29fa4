"""Subject identification and duplicate detection, which prevent leakage between training and test data."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import FAST_FLAGS, make_noise, run_checked, run_cli, run_evaluate, write_edf, write_session

NAMES = ["zelda", "yusuf", "xenia"]
STUDY_FLAGS = ["--protocol", "inter", "--methods", "gcn", "--width", "4", "--train-episodes", "3", "--shots", "1"]
TRAIN_FLAGS = ["--method", "protonet", "--width", "4", "--train-episodes", "3", "--out", "model.safetensors"]


def write_dataset(pattern):
    for subject, name in enumerate(NAMES, 1):
        for day in [1, 2]:
            write_session(pattern.format(p=subject, n=name, d=day) + ".npz", 10 * subject + day)


def run_study(*arguments):
    return json.loads(run_checked("study", *arguments, *STUDY_FLAGS, "--out", f"out-{arguments[0]}", "--json"))


def group_by_subject(entries):
    """Returns each subject's data digests, in session order."""
    subjects = {}
    for entry in sorted(entries, key=lambda entry: entry["session"]):
        subjects.setdefault(entry["person"], []).append(entry["digest"])
    return sorted(subjects.values())


def list_flagged(findings):
    return [check["name"] for check in findings["checks"] if check["flagged"]]


@pytest.mark.parametrize(
    ("pattern", "path_part"),
    [("P0{p}/S{d}", "folder"), ("S{d}/{n}", "name"), ("{n}/day{d}", "folder"), ("A0{p}T{d}", "number")],
)
def test_ambiguous_paths_require_person_flag_which_resolves_them(pattern, path_part):
    write_dataset("clear/sub-{p}_ses-{d}")
    write_dataset("lab/" + pattern)
    for command in [["study", *STUDY_FLAGS, "--out", "out"], ["train", *TRAIN_FLAGS]]:
        result = run_cli(*command, "lab")
        assert result.returncode == 1 and f"`{path_part}` is" in result.stderr and "use --person" in result.stderr
    expected = group_by_subject(run_study("clear")["sessions"])
    assert group_by_subject(run_study("lab", "--person", path_part)["sessions"]) == expected
    assert group_by_subject(run_evaluate("lab", "--person", path_part)["data"]) == expected
    for export in ["report.json", "report.html", "results.csv", "tables.md"]:
        assert not any(name in Path("out-lab", export).read_text() for name in NAMES)
    assert group_by_subject(run_study("lab", "--sessions", "out-lab/sessions.csv")["sessions"]) == expected


def test_evaluate_requires_person_flag_only_if_the_subject_count_would_be_wrong():
    write_dataset("named/{n}/day{d}")
    assert run_evaluate("named")["summary"]["name"] == "Mean of 6 files"
    write_dataset("coded/P{p}/S{d}")
    assert "use --person folder | name | path" in run_cli("evaluate", "coded", *FAST_FLAGS).stderr
    assert run_evaluate("coded", "--person", "folder", "--out", "out")["summary"]["name"] == "Mean of 3 people"
    run_checked("evaluate", "coded", "--rerun", "out/report.json")
    assert 'has no "word-2"' in run_cli("evaluate", "coded", "--person", "word-2").stderr


def test_subject_field_makes_person_flag_unnecessary():
    write_dataset("lab/P{p}/S{d}")
    for path in Path("lab").rglob("*.npz"):
        np.savez(path, **dict(np.load(path)), subject=path.parent.name)
    assert run_evaluate("lab")["summary"]["name"] == "Mean of 3 people"
    assert run_evaluate("lab", "--person", "name")["summary"]["name"] == "Mean of 2 people"


def test_groups_with_the_same_subject_ids_require_person_flag():
    write_dataset("lab/group{d}/sub-{p}")
    assert "folder,name" in run_cli("evaluate", "lab", *FAST_FLAGS).stderr
    assert run_evaluate("lab", "--person", "folder,name")["summary"]["name"] == "Mean of 6 people"


def test_files_without_an_identifiable_subject_are_reported():
    write_dataset("lab/{n}/day{d}")
    write_session("lab/walter.npz", 1)
    assert "xenia/day1.npz" in run_checked("inspect", "lab")
    assert "--person" in run_cli("train", "lab/walter.npz", write_session("v.npz", 2), *TRAIN_FLAGS).stderr
    Path("arrays").mkdir()
    for day in [1, 2]:
        np.save(f"arrays/day{day}_X.npy", make_noise(40, 4, 5, seed=day))
        np.save(f"arrays/day{day}_y.npy", np.arange(40) // 10 % 2)
    assert "a folder of its own" in run_cli("evaluate", "arrays", *FAST_FLAGS).stderr


def test_subject_ids_ignore_case_and_zero_padding():
    write_dataset("clear/sub-{p}_ses-{d}")
    for subject in [1, 2, 3]:
        write_session(f"lab/day1/s0{subject}.npz", 10 * subject + 1)
        write_session(f"lab/day2/S{subject}.npz", 10 * subject + 2)
    expected = group_by_subject(run_evaluate("clear")["data"])
    assert group_by_subject(run_evaluate("lab")["data"]) == group_by_subject(run_study("lab")["sessions"]) == expected


def test_pre_sorts_before_post():
    paths = [write_session(f"sub-1_ses-{phase}.npz", seed) for seed, phase in enumerate(["post", "pre"])]
    assert run_evaluate(*paths, "--split", "session")["sessions"][0]["name"] == f"{paths[1]} → {paths[0]}"


def test_rounded_and_truncated_copy_of_a_training_session_is_flagged():
    write_dataset("lab/sub-{p}_ses-{d}")
    arrays = dict(np.load("lab/sub-1_ses-1.npz"))
    arrays |= {name: arrays[name][:60].round(2) for name in ["features", "labels", "trials"]}
    np.savez("lab/sub-4_ses-1.npz", **arrays)
    flagged = [
        ["copies" in list_flagged(subject) for subject in group["people"]] for group in run_study("lab")["groups"]
    ]
    assert flagged == [[True, False, False, True], [False] * 3]


def test_training_session_is_detected_with_dropped_channels_and_in_predict():
    channels = ["Fp1", "Fp2", "F3", "F4", "O1", "O2"]
    paths = [write_session(f"sub-{subject}.npz", subject, channels=channels) for subject in range(5)]
    assert "both trains and validates" not in run_cli("train", *paths[:4], *TRAIN_FLAGS).stderr
    model = ["--model", "model.safetensors"]
    for path, is_training_data in [(paths[0], True), (paths[4], False)]:
        flags = ["--methods", "protonet", "--episodes", "4", "--drop-channels", "Fp1,F4", "--json"]
        report = json.loads(run_checked("evaluate", path, *model, *flags))
        assert ("training" in list_flagged(report["sessions"][0])) == is_training_data
        result = run_cli("predict", path, "--calibration", path, "--shots", "0", *model)
        assert result.returncode == 0 and ("trained on this session" in result.stderr) == is_training_data
    later_session = write_session("sub-1_ses-2.npz", 9, channels=channels)
    assert "both trains and validates" in run_cli("train", *paths[:4], *TRAIN_FLAGS, "--validate", later_session).stderr


def test_rounded_calibration_windows_are_detected_in_a_recording():
    arrays = dict(np.load(write_session("day.npz", 1)))
    np.savez("rounded.npz", **arrays | {"features": arrays["features"].round(2)})
    for path, is_duplicate in [("rounded.npz", True), ("day.npz", False), (write_session("other.npz", 2), False)]:
        result = run_cli("predict", path, "--calibration", "day.npz")
        assert result.returncode == 0 and ("computed another way" in result.stderr) == is_duplicate


def test_recordings_are_grouped_by_directory_and_keep_their_classes():
    for seed, (subject, state) in enumerate((p, s) for p in ["zelda", "yusuf"] for s in ["rest", "task"]):
        for directory in [f"named/{subject}", f"coded/S{seed // 2}"]:
            write_edf(f"{directory}/{state}.edf", make_noise(4, 40 * 128, seed=seed), 128)
    for report in [run_evaluate("coded"), run_evaluate("named", "--person", "folder")]:
        assert [session["classes"] for session in report["sessions"]] == [["rest", "task"]] * 2
        assert report["summary"]["name"] == "Mean of 2 people"


def test_subject_from_directory_name_is_noted_and_p300_is_not_a_subject():
    for directory in ["P300", "p2"]:
        Path(directory).mkdir()
        for seed, name in enumerate(["zelda", "yusuf"]):
            write_session(f"{directory}/{name}.npz", seed)
    assert run_evaluate("P300")["summary"]["name"] == "Mean of 2 files"
    assert "their folder's name" in run_evaluate("p2")["notes"][0]
