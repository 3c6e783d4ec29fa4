"""Checks that no preprocessing step carries a query's samples into the features of a support window."""

import json
from pathlib import Path

import mne
import numpy as np
import pytest
from support import export_features, make_noise, run_checked

RATE = 128
NAMES = ["Fz", "C3", "Cz", "C4", "Pz"]
LABELS = list("abbaab")
SIGNALS = make_noise(len(NAMES), 100 * RATE)
FLAG_SETS = [
    "--notch=50",
    "--band-pass=0.1-40",
    "--resample=100",
    (
        "--notch=50 --band-pass=0.1- --resample=200 --reference=average --interpolate=Cz --epoch-start=-1 "
        "--step-seconds=0.5 --smooth-features=2"
    ),
]

mne.set_log_level("error")


def write_recording(signals, layout):
    """Writes trials that are adjacent, or epochs that overlap by 3 s. Returns the path."""
    raw = mne.io.RawArray(1e-6 * signals, mne.create_info(NAMES, RATE, "eeg"))
    raw.set_annotations(mne.Annotations(2 + 14 * np.arange(6), 14, LABELS))
    if layout == "continuous":
        raw.save("a_raw.fif", overwrite=True)
        return "a_raw.fif"
    mne.Epochs(raw, tmin=-1, tmax=17 - 1 / RATE, baseline=None).save("a-epo.fif", overwrite=True)
    return "a-epo.fif"


def list_episodes(split, *arguments):
    flags = ["--methods=nearest-mean", "--shots=1", "--episodes=150", "--permutations=0", "--device=cpu"]
    run_checked("evaluate", *arguments, *flags, "--split", split, "--episodes-out", "episodes.json")
    session = json.loads(Path("episodes.json").read_text())["sessions"][0]
    return next(point["episodes"] for point in session["points"] if point["split"] == split)


@pytest.mark.parametrize("flags", FLAG_SETS)
@pytest.mark.parametrize("split", ["trial", "time", "online"])
@pytest.mark.parametrize("layout", ["continuous", "epochs"])
def test_support_features_do_not_depend_on_query_samples(layout, split, flags):
    path = write_recording(SIGNALS, layout)
    original = export_features(path, *flags.split())
    episodes = list_episodes(split, path, *flags.split())
    assert list_episodes(split, "saved/features.npz") == episodes
    folds = {}
    for episode in episodes:
        fold = frozenset(original["trials"][episode["queries"]]) if split == "trial" else None
        support, queries = folds.setdefault(fold, (set(), set()))
        support.update(episode["support"]), queries.update(episode["queries"])
    for support, queries in ((sorted(support), sorted(queries)) for support, queries in folds.values()):
        signals, replacement = SIGNALS.copy(), 2 * make_noise(*SIGNALS.shape, seed=1)
        for first in np.round(RATE * original["starts"][queries]).astype(int):
            signals[:, first : first + RATE] = replacement[:, first : first + RATE]
        changed = export_features(write_recording(signals, layout), *flags.split())["features"]
        assert len(support) > 4 and changed[support].tobytes() == original["features"][support].tobytes()
        assert (changed[queries] != original["features"][queries]).any(axis=(1, 2)).all()
