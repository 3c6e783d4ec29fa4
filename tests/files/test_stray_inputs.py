"""Columns, files and names that come with the data and must not be taken for labels or sessions."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from support import (
    CHANNELS,
    get_error,
    inspect_session,
    join_notes,
    make_noise,
    run_evaluate,
    run_inspect,
    write_edf,
    write_session,
    write_table,
)

STATES = np.repeat(list("abbaab"), 8)
NOTES = "Recorded in 2024, at 128 Hz.\nFp1, Fp2, O1, O2\nBands: 1-4 delta, 4-8 theta\n1 2 3\nAsk the lab for more.\n"


def create_features(seed=0):
    return {f"{name}_alpha": values for name, values in zip(CHANNELS, make_noise(4, 48, seed=seed), strict=True)}


def create_signals(seed=0):
    return {"time": np.arange(3072) / 128} | dict(zip(CHANNELS, make_noise(4, 3072, seed=seed), strict=True))


def read_exports():
    return "".join(path.read_text() for path in Path("out").iterdir())


@pytest.mark.parametrize(("create_columns", "repeat_count"), [(create_features, 1), (create_signals, 64)])
@pytest.mark.parametrize(
    ("has_class", "header", "answer"), [(True, "state", "state"), (True, "", "column 1"), (False, "", "column 1")]
)
def test_constant_or_unnamed_label_column_gives_a_question(create_columns, repeat_count, has_class, header, answer):
    states = np.repeat(STATES, repeat_count)
    write_table("a.csv", {header: states} | ({"class": ["7B"] * len(states)} if has_class else {}) | create_columns())
    assert get_error("a.csv").strip().endswith(f"use --label-column {answer}")
    assert inspect_session("a.csv", "--label-column", answer)["classes"] == ["a", "b"]


def test_class_that_is_constant_within_each_subject_gives_a_question():
    columns = {"subject": np.repeat([1, 2], 24), "class": np.repeat(["7B", "8A"], 24), "state": STATES}
    write_table("a.csv", columns | create_features())
    assert "use --label-column state" in get_error("a.csv")


def test_constant_label_array_or_event_column_gives_a_question():
    np.savez("a.npz", data=make_noise(48, 4, 5), state=STATES, **{"class": ["7B"] * 48})
    assert "use --label-column state" in get_error("a.npz")
    write_edf("data/sub-1_task-a_eeg.edf", make_noise(4, 24 * 128))
    rows = "".join(f"{4 * index}\t4\tstimulus\t{label}\n" for index, label in enumerate("abbaab"))
    Path("data/sub-1_task-a_events.tsv").write_text("onset\tduration\ttrial_type\tvalue\n" + rows)
    assert "use --label-column value" in get_error("data")


def test_single_class_files_are_still_joined():
    for seed, name in enumerate(["rest", "task"]):
        write_table(f"{name}.csv", {"class": ["7B"] * 3072, "block": np.repeat([1, 2], 1536)} | create_signals(seed))
        write_table(f"run{seed}.csv", {"label": [name] * 48, "block": np.repeat([1, 2], 24)} | create_features(seed))
    assert inspect_session("rest.csv", "task.csv")["classes"] == ["rest", "task"]
    Path("files.csv").write_text("path,subject,run\nrun0.csv,1,1\nrun1.csv,1,2\n")
    assert inspect_session("run0.csv", "run1.csv", "--manifest", "files.csv")["classes"] == ["rest", "task"]
    assert inspect_session("run0.csv", "run1.csv", "--labels", "a,b")["classes"] == ["a", "b"]


def test_documents_beside_data_are_passed_over_with_a_note():
    paths = [write_session(f"sub-{number}.npz", number) for number in [1, 2]]
    documents = {
        "SOURCE.txt": NOTES.encode(),
        "sub-1_notes.txt": "Müde.".encode("latin-1"),
        "LICENSE": b"MIT",
        "README.md": b"# Data",
        "paper.pdf": b"%PDF-1.4",
        "cap.png": b"\x89PNG",
        "participants.csv": b"subject,age\n1,23\n2,31\n",
    }
    for name, content in documents.items():
        Path(name).write_bytes(content)
    sessions = run_inspect(*documents, *paths)["sessions"]
    assert len(sessions) == 2
    assert f"Passed over 7 files as holding no EEG. ({', '.join(documents)})" in join_notes(sessions[0])
    assert "PDF document" in get_error("paper.pdf")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("day.txt", b""),
        ("day.txt", b"label,Fp1_alpha,O2_alpha\n"),
        ("day.txt", b"%OpenBCI Raw EEG Data\n%Number of channels = 8\n"),
        ("day.txt", b"1.5,2.5,3.5\n1.5,2"),
        ("day.txt", b"\0" * 100),
        ("day.txt", b"version https://git-lfs.github.com/spec/v1\n"),
        ("sub-2.txt", b"Not found"),
        ("day.csv", b"Not found"),
        ("day.npz", b"%PDF-1.4"),
        ("day.xdf", b"XDF:"),
        ("readme_task.edf", b"damaged"),
    ],
)
def test_damaged_file_beside_data_is_an_error(name, content):
    Path(name).write_bytes(content)
    assert name in get_error(write_session("sub-1.npz", 0), name)


def test_data_with_the_name_of_a_document_are_read():
    write_session("data/changes.npz", 0)
    write_table("data/notes.txt", {"label": STATES} | create_features())
    shutil.copy("data/notes.txt", "data/README.txt")
    assert len(run_inspect(*Path("data").iterdir())["sessions"]) == 3


@pytest.mark.parametrize("pattern", ["{name}_{state}", "{state}_{name}", "{name}/{state}"])
@pytest.mark.parametrize("surname", ["Okafor", "De_Souza"])
def test_surnames_in_file_names_give_the_subject_question(pattern, surname):
    for seed, (name, state) in enumerate((n, s) for n in [surname, "Nagy"] for s in ["rest", "task"]):
        write_edf(f"data/{pattern.format(name=name, state=state)}.edf", make_noise(4, 20 * 128, seed=seed))
    assert "use --person" in get_error("data")
    if pattern == "{name}_{state}":
        report = run_evaluate("data", "--person", "word-1", "--out", "out")
        assert [session["classes"] for session in report["sessions"]] == [["rest", "task"]] * 2
        assert "Nagy" not in read_exports()


@pytest.mark.parametrize("data_shape", [(48, 4, 5), (48, 4, 256)])
def test_name_of_a_rating_array_is_not_exported(data_shape):
    ratings = np.repeat([1, 8, 7, 2, 3, 9], 8)
    savemat("a.mat", {"AnnSmith": {"x": make_noise(*data_shape), "labels": ratings}})
    flags = (
        ["--axes", "trials,channels,samples", "--sample-rate", 128] if data_shape[2] > 5 else ["--trial-column", "none"]
    )
    report = run_evaluate("a.mat", *flags, "--threshold", 5, "--out", "out")
    assert report["sessions"][0]["classes"] == ["low rating", "high rating"] and "AnnSmith" not in read_exports()


def test_column_names_are_not_exported():
    columns = {"AnnSmith valence": np.repeat([1, 8, 7, 2, 3, 9], 8), "AnnSmith note": ["x"] * 48}
    write_table("a.csv", columns | create_features())
    Path("files.csv").write_text("path,label-column\na.csv,AnnSmith valence\n")
    report = run_evaluate("a.csv", "--manifest", "files.csv", "--threshold", 5, "--out", "out")
    assert report["sessions"][0]["classes"] == ["low valence", "high valence"] and "AnnSmith" not in read_exports()
