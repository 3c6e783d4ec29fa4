"""Tests the BNCI reader on simulated files in the layouts that MOABB reads."""

import numpy as np
import pytest
from scipy.io import savemat
from support import assert_close, compute_entropy, export_features, inspect_session, join_notes, make_noise, run_inspect

TRIAL_SECONDS = 9
LABELS = np.array([1, 2, 2, 1])
HANDS = ["left hand", "right hand"]


def create_run(signal_count, rate, classes, seed=0, labels=LABELS):
    return {
        "X": make_noise(TRIAL_SECONDS * len(LABELS) * rate, signal_count, seed=seed),
        "trial": (1 + TRIAL_SECONDS * rate * np.arange(len(labels))).astype("int32")[:, None],
        "y": labels.astype("uint8")[:, None],
        "fs": float(rate),
        "classes": np.array(classes, object),
        "artifacts": (np.arange(len(labels)) == 1).astype("uint8")[:, None],
        "gender": "f",
        "age": 22,
    }


def write_runs(path, runs):
    savemat(path, {"data": runs[0] if len(runs) == 1 else np.array(runs, object)}, do_compression=True)


@pytest.mark.parametrize(
    ("signal_count", "rate", "classes", "run_count", "period", "channel_count", "first_channel"),
    [
        (25, 250, [*HANDS, "feet", "tongue"], 2, (2, 6), 22, "Fz"),
        (15, 512, ["right hand", "feet"], 2, (3, 8), 15, "channel 1"),
        (13, 512, ["right hand", "both feet"], 1, (0, 5), 13, "FC3"),
        (13, 512, ["calm", "busy"], 1, (0, TRIAL_SECONDS), 13, "channel 1"),
    ],
    ids=["001-2014", "002-2014", "001-2015", "another data set"],
)
def test_trials_are_the_imagery_periods(signal_count, rate, classes, run_count, period, channel_count, first_channel):
    runs = [create_run(signal_count, rate, classes, seed) for seed in range(run_count)]
    baseline_runs = (run_count - 1) * [create_run(signal_count, rate, classes, labels=LABELS[:0])]
    write_runs("A01T.mat", baseline_runs + runs)
    saved, (start, end) = export_features("A01T.mat"), period
    trials = [run["X"][first - 1 :][start * rate : end * rate] for run in runs for first in run["trial"].ravel()]
    assert_close(saved["features"], compute_entropy(np.vstack(trials).T[:channel_count], rate))
    assert list(saved["classes"][saved["labels"]][:: end - start]) == run_count * [classes[y - 1] for y in LABELS]
    assert saved["channels"][0] == first_channel
    assert "`artifacts` marks are included" in join_notes(inspect_session("A01T.mat"))


def test_structs_of_004_2014_are_sessions():
    for name, seeds in [("B01T.mat", [1, 2, 3]), ("B01E.mat", [4, 5])]:
        write_runs(name, [create_run(6, 250, HANDS, seed) for seed in seeds])
    sessions = run_inspect("B01T.mat", "B01E.mat", "--person", "number")["sessions"]
    names = [f"B01{suffix}.mat (session {number})" for number, suffix in enumerate("TTTEE", 1)]
    assert [(session["name"], session["windows"]) for session in sessions] == [(name, 16) for name in names]
    assert all(session["channels"] == ["C3", "Cz", "C4"] for session in sessions)
