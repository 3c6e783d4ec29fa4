"""Prints the tables of docs/accuracy.md for raw EEG: evofa and its peers on the same episodes.

Needs `evofa` on PATH, and the data directory as an argument.
"""

import argparse
import json
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import raw_peers
from pretraining import DATA_SETS, print_row, run_command
from scipy import stats

SET_NAMES = ["ssvep-exo", "muse-ssvep", "eegmmidb", "eegmat"]
BASELINES = ["csp-lda", "mdm", "tangent-lr", "cca"]
# Each method's accuracy in % for each subject, keyed by method and shot count.
Scores = dict[tuple[str, int], list[float]]


def list_sessions(name: str, directory: Path, is_design: bool) -> list[list[Path]]:
    """Returns each subject's files in the order of their runs."""
    paths = sorted((directory / name).glob("*.edf"), key=lambda path: list(map(int, re.findall(r"\d+", path.name))))
    if name == "eegmmidb":
        # Runs 6, 10 and 14 are imagined fists or feet. There is one subject, so nothing was designed on it.
        return [] if is_design else [paths[1::2]]
    design_subjects = next(data_set for data_set in DATA_SETS if data_set.name == name).design_subjects.split()
    subjects = [
        subject for subject in sorted({path.name[4:6] for path in paths}) if (subject in design_subjects) == is_design
    ]
    return [[path for path in paths if path.name[4:6] == subject] for subject in subjects]


def run_evofa(paths: list[Path], directory: Path, *flags: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the session's findings and its episodes."""
    manifest, episodes = directory / "manifest.csv", directory / "episodes.json"
    is_eegmat = paths[0].parent.name == "eegmat"
    manifest.write_text(
        f"path,subject,{'order' if is_eegmat else 'run'}\n"
        + "".join(f"{path.name},1,{order}\n" for order, path in enumerate(paths, 1))
    )
    flags += ("--events", "T1,T2") if paths[0].parent.name == "eegmmidb" else ()
    flags += ("--split", "time" if is_eegmat else "trial", "--permutations", "0", "--target", "0", "--json")
    report = run_command(
        "evofa", "evaluate", *paths, "--manifest", manifest, "--episodes-out", episodes, "--keep-names", *flags
    )
    return json.loads(report)["sessions"][0], json.loads(episodes.read_text())["sessions"][0]


def score_session(paths: list[Path], unit: str, episode_count: int, has_peers: bool, scores: Scores) -> None:
    flags = ["--unit", unit, "--shots", "1,5", "--episodes", str(episode_count)]
    methods = ["calibrated", *(BASELINES if has_peers else [])]
    with tempfile.TemporaryDirectory() as directory:
        findings, session = run_evofa(paths, Path(directory), *flags, "--methods", ",".join(methods))
        entropy, _ = run_evofa(paths, Path(directory), *flags, "--methods", "calibrated", "--representation", "entropy")
        if session["classes"][0].endswith("Hz"):
            renames = ",".join(f"class {index}={name}" for index, name in enumerate(session["classes"]))
            unnamed, _ = run_evofa(paths, Path(directory), *flags, "--methods=calibrated", "--merge-classes", renames)
            for score in unnamed["results"]:
                scores["calibrated without class names", score["shots"]].append(100 * score["accuracy"])
    for score in findings["results"]:
        scores[score["method"], score["shots"]].append(100 * score["accuracy"])
    for score in entropy["results"]:
        scores["calibrated on entropy", score["shots"]].append(100 * score["accuracy"])
    if not has_peers:
        return
    recordings = raw_peers.read_recordings(paths, session)
    predictors = {
        f"pyRiemann, {name}": raw_peers.create_tangent_predictor(recordings, bands)
        for name, bands in raw_peers.FILTER_BANKS.items()
    }
    if session["classes"][0].endswith("Hz"):
        predictors["NumPy CCA"] = raw_peers.create_cca_predictor(recordings, session["classes"])
    for name, predict in predictors.items():
        for point in session["points"]:
            scores[name, point["shots"]].append(raw_peers.score_point(session, point, predict))
    if unit == "trial":
        # scikit-learn's LDA cannot be fitted on one trial per class.
        predict = raw_peers.create_csp_predictor(recordings)
        scores["MNE CSP + LDA", 5].append(raw_peers.score_point(session, session["points"][1], predict))
        if paths[0].parent.name == "eegmmidb":
            difference = next(item for item in findings["differences"] if item["shots"] == 5)
            low, mean, high = (f"{100 * difference[key]:+.1f}" for key in ("low", "difference", "high"))
            print(f"eegmmidb, 5 trials, {difference['method']} minus calibrated: {mean} ({low} to {high})")


def print_table(unit: str, scores: dict[str, Scores]) -> None:
    print_row(f"1 and 5 {unit}s", [f"{name} ({len(by_method['calibrated', 5])})" for name, by_method in scores.items()])
    for method in dict.fromkeys(method for by_method in scores.values() for method, _ in by_method):
        cells = [
            ", ".join(
                f"{np.mean(by_method[key]):.1f}" if key in by_method else "–" for key in ((method, 1), (method, 5))
            )
            for by_method in scores.values()
        ]
        print_row(method, cells)
    leads = [
        np.mean(by_method["calibrated", shots]) - max(peers)
        for by_method in scores.values()
        for shots in (1, 5)
        if (
            peers := [np.mean(values) for key, values in by_method.items() if "pyRiemann" in key[0] and key[1] == shots]
        )
    ]
    if leads:
        print(f"Mean lead over each set's best pyRiemann pipeline: {np.mean(leads):+.1f}")
    for name, by_method in scores.items():
        if len(by_method.get(("NumPy CCA", 5), [])) > 2:
            differences = np.subtract(by_method["calibrated", 5], by_method["NumPy CCA", 5])
            low, high = stats.ttest_1samp(differences, 0).confidence_interval()
            print(f"{name}, 5 {unit}s, calibrated minus CCA: {differences.mean():+.1f} ({low:+.1f} to {high:+.1f})")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--design", action="store_true", help="score the design subjects, not the test subjects")
    parser.add_argument("--no-peers", action="store_true", help="score only calibrated")
    parser.add_argument("--episodes", type=int, default=40)
    arguments = parser.parse_args()
    for unit in ("window", "trial"):
        scores: dict[str, Scores] = defaultdict(lambda: defaultdict(list))
        # EEGMAT has one trial per class.
        for name in SET_NAMES if unit == "window" else SET_NAMES[:-1]:
            for paths in list_sessions(name, arguments.data_directory / "signals", arguments.design):
                score_session(paths, unit, arguments.episodes, not arguments.no_peers, scores[name])
        print_table(unit, scores)


if __name__ == "__main__":
    main()
