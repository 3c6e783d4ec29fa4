"""MNE, pyRiemann and scikit-learn pipelines, scored on the episodes that evofa exports.

As a script, it goes from raw files to one pipeline's learning curve, for the speed comparison.
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mne
import numpy as np
from numpy.typing import NDArray
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

Array = NDArray[Any]
# Returns the predicted classes of the query indices, given the support indices and their classes.
Predictor = Callable[[list[int], Array, list[int]], Array]
FILTER_BANKS = {
    "one band": [(8, 30)],
    "five bands": [(1, 4), (4, 8), (8, 14), (14, 31), (31, 50)],
    "4 Hz bands": [(low, low + 4) for low in range(2, 47, 4)],
}
mne.set_log_level("ERROR")


@dataclass
class Recordings:
    """One session's files, cut as evofa cuts them. A file without class events is one trial."""

    raws: list[mne.io.BaseRaw]
    # The file index, first sample and sample count of each window or trial.
    segments: list[tuple[int, int, int]]
    rate: int

    def cut_segments(self, band: tuple[int, int] | None) -> list[Array]:
        signals = [1e6 * raw.get_data() for raw in self.raws]
        if band:
            signals = [mne.filter.filter_data(signal, self.rate, *band, method="iir") for signal in signals]
        return [signals[file][:, start : start + length] for file, start, length in self.segments]


def read_recordings(paths: Sequence[Path], session: dict[str, Any]) -> Recordings:
    """`session` is an entry of evofa's episode list, whose trials must be the ones found here."""
    raws = [mne.io.read_raw_edf(path, preload=True) for path in paths]
    rate, trials = round(raws[0].info["sfreq"]), []
    for file, raw in enumerate(raws):
        events = [event for event in raw.annotations if event["description"] in session["classes"]]
        spans = [(round(event["onset"] * rate), round(event["duration"] * rate)) for event in events]
        for start, length in spans or [(0, raw.n_times)]:
            trials.append((file, start, min(length, raw.n_times - start) // rate * rate))
    trials = [trial for trial in trials if trial[2]]
    assert np.bincount(session["trials"]).tolist() == [length // rate for *_, length in trials]
    windows = [(file, start + offset, rate) for file, start, length in trials for offset in range(0, length, rate)]
    trials = [(file, start, min(length, session.get("trial_windows", 0) * rate)) for file, start, length in trials]
    return Recordings(raws, trials if session.get("unit") == "trial" else windows, rate)


def create_tangent_predictor(recordings: Recordings, bands: Sequence[tuple[int, int]]) -> Predictor:
    covariances = [
        np.concatenate([Covariances("oas").transform(segment[None]) for segment in recordings.cut_segments(band)])
        for band in bands
    ]

    def predict(support: list[int], labels: Array, queries: list[int]) -> Array:
        maps = [TangentSpace().fit(band[support]) for band in covariances]
        train, test = (
            np.hstack([tangent.transform(band[rows]) for tangent, band in zip(maps, covariances, strict=True)])
            for rows in (support, queries)
        )
        return np.asarray(LogisticRegression(max_iter=1000).fit(train, labels).predict(test))

    return predict


def create_csp_predictor(recordings: Recordings) -> Predictor:
    segments = recordings.cut_segments((8, 30))
    length = min(segment.shape[1] for segment in segments)
    signals = np.array([segment[:, :length] for segment in segments])

    def predict(support: list[int], labels: Array, queries: list[int]) -> Array:
        pipeline = make_pipeline(mne.decoding.CSP(4, log=True), LinearDiscriminantAnalysis())
        return np.asarray(pipeline.fit(signals[support], labels).predict(signals[queries]))

    return predict


def compute_canonical_correlation(signal: Array, rate: int, hertz: float) -> float:
    phases = 2 * np.pi * hertz * np.arange(signal.shape[1]) / rate
    references = np.array([wave(harmonic * phases) for harmonic in (1, 2) for wave in (np.sin, np.cos)])
    first, second = (np.linalg.qr((rows - rows.mean(1, keepdims=True)).T)[0] for rows in (signal, references))
    return float(np.linalg.norm(first.T @ second, 2))


def create_cca_predictor(recordings: Recordings, classes: Sequence[str]) -> Predictor:
    frequencies = [float(name.removesuffix("Hz")) for name in classes]
    correlations = [
        [compute_canonical_correlation(segment, recordings.rate, hertz) for hertz in frequencies]
        for segment in recordings.cut_segments((5, 45))
    ]
    return lambda _support, _labels, queries: np.argmax(correlations, 1)[queries]


def score_trials(session: dict[str, Any], point: dict[str, Any], predict: Predictor) -> Array:
    """Returns each trial's accuracy over the episodes of `point`, or NaN if it is never a query."""
    trials, labels = np.array(session["trials"]), np.array(session["labels"])
    if session.get("unit") == "trial":
        trials, labels = np.unique(trials), labels[np.unique(trials, return_index=True)[1]]
    hits, counts = np.zeros((2, trials.max() + 1))
    for episode in point["episodes"]:
        rows, repeats = np.unique(episode["queries"], return_counts=True)
        predictions = predict(episode["support"], labels[episode["support"]], rows.tolist())
        np.add.at(hits, trials[rows], repeats * (predictions == labels[rows]))
        np.add.at(counts, trials[rows], repeats)
    return np.asarray(hits / np.where(counts > 0, counts, np.nan))


def score_point(session: dict[str, Any], point: dict[str, Any], predict: Predictor) -> float:
    """Returns the balanced accuracy in %, weighted as evofa weights it."""
    classes = np.array(session["labels"])[np.unique(session["trials"], return_index=True)[1]]
    accuracies = score_trials(session, point, predict)
    return 100 * float(np.mean([np.nanmean(accuracies[classes == index]) for index in np.unique(classes)]))


def main() -> None:
    episode_path, filter_bank, *paths = sys.argv[1:]
    session = json.loads(Path(episode_path).read_text())["sessions"][0]
    start = time.perf_counter()
    recordings = read_recordings([Path(path) for path in paths], session)
    predict = create_tangent_predictor(recordings, FILTER_BANKS[filter_bank])
    curve = {f"{point['shots']} shots": round(score_point(session, point, predict), 1) for point in session["points"]}
    print(json.dumps({"seconds": time.perf_counter() - start, "details": curve}))


if __name__ == "__main__":
    main()
