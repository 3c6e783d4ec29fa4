"""Helpers that run the CLI on simulated files written by third-party libraries."""

import json
import os
import subprocess
from pathlib import Path

import edfio
import numpy as np
import pytest
from scipy.signal import periodogram

EVOFA = (Path(os.environ.get("CARGO_TARGET_DIR", "target")) / "debug" / "evofa").absolute()
DATA_DIR = Path(os.environ.get("EVOFA_DATA", "."))
needs_data = pytest.mark.skipif("EVOFA_DATA" not in os.environ, reason="needs EVOFA_DATA")
BANDS = {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 14), "beta": (14, 31), "gamma": (31, 50)}
CHANNELS = ["Fp1", "Fp2", "O1", "O2"]
SEED_LABELS = [["negative", "neutral", "positive"][int(digit)] for digit in "210012012210120"]
FAST_FLAGS = ["--methods=nearest-mean", "--shots=1,5", "--episodes=100", "--permutations=0", "--device=cpu"]


def run_cli(*arguments):
    return subprocess.run([EVOFA, *map(str, arguments)], capture_output=True, text=True, check=False)


def run_checked(*arguments):
    result = run_cli(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_inspect(*arguments):
    return json.loads(run_checked("inspect", *arguments, "--json"))


def inspect_session(*arguments):
    contents = run_inspect(*arguments)
    assert len(contents["sessions"]) == 1, contents
    return contents["sessions"][0]


def list_trials(session):
    return [(trial["class"], trial["windows"]) for trial in session["trials"]]


def join_notes(session):
    return " ".join(session["notes"] + session.get("flags", []))


def run_evaluate(*arguments):
    return json.loads(run_checked("evaluate", *arguments, *FAST_FLAGS, "--json"))


def get_error(*arguments):
    result = run_cli("evaluate", *arguments, *FAST_FLAGS)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    return result.stderr


def export_features(*arguments):
    run_checked("features", *arguments, "--out", "saved/features.npz")
    return dict(np.load("saved/features.npz"))


def make_noise(*shape, seed=0):
    return 10 * np.random.default_rng(seed).standard_normal(shape)


def compute_entropy(signals, rate, seconds=1.0, step=None, bands=BANDS):
    """SciPy's differential entropy of (channels, samples), as (windows, channels, bands)."""
    length = round(seconds * rate)
    windows = np.lib.stride_tricks.sliding_window_view(signals, length, axis=1)[:, :: round((step or seconds) * rate)]
    freqs, density = periodogram(windows.astype(float), rate, window="hann", detrend="constant")
    sums = [density[..., (freqs >= low - 1e-9) & (freqs < high - 1e-9)].sum(-1) for low, high in bands.values()]
    return 0.5 * np.log(2 * np.pi * np.e * np.stack(sums, -1) * rate / length).transpose(1, 0, 2)


def assert_close(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)


def write_edf(path, signals, rate=128, names=CHANNELS, events=()):
    """Returns the signals as read back from the file, after quantisation."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    edf_signals = [
        edfio.EdfSignal(x, rate, label=name, physical_dimension="uV") for x, name in zip(signals, names, strict=True)
    ]
    edfio.Edf(edf_signals, annotations=[edfio.EdfAnnotation(*event) for event in events] or None).write(path)
    return np.array([signal.data for signal in edfio.read_edf(path).signals])


def write_table(path, columns, preamble=""):
    rows = [columns.keys(), *zip(*columns.values(), strict=True)]
    Path(path).write_text(preamble + "".join(",".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")


def write_session(path, seed, classes=("a", "b", "c"), channels=CHANNELS):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    trials = np.repeat(np.arange(9), 8)
    labels = np.array([0, 1, 2, 1, 2, 0, 2, 0, 1])[trials]
    values = 2.5 + make_noise(72, len(channels), 5, seed=seed) / 30 + make_noise(3, len(channels), 5)[labels] / 100
    np.savez(path, features=values, labels=labels, trials=trials, classes=classes, channels=channels)
    return path
