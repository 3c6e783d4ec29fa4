"""Measures accuracy on simulated sessions of SEED, SEED-IV and SEED-V: docs/accuracy.md has the results.

The simulator is tools/seedlike.py under EVOFA_DATA.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

sys.dont_write_bytecode = True
sys.path.append(str(Path(os.environ["EVOFA_DATA"]) / "tools"))
seedlike = importlib.import_module("seedlike")
EVOFA = Path(os.environ.get("CARGO_TARGET_DIR", "target")) / "release" / "evofa"
DESIGNS = {
    "SEED": (seedlike.SEED_LABELS, seedlike.SEED_LENGTHS),
    "SEED-IV": tuple(map(seedlike.numbers, seedlike.SEED_IV[0])),
    "SEED-V": tuple(map(seedlike.numbers, seedlike.SEED_V[0])),
}


def evaluate_design(design: str, seed: int, subject_count: int, effect: float, options: str) -> Any:
    labels, lengths = DESIGNS[design]
    with tempfile.TemporaryDirectory() as directory:
        for subject in range(1, subject_count + 1):
            trials = list(seedlike.session(seed, subject, 0, labels, lengths, effect, 0))
            trial_indices = np.repeat(range(len(trials)), [len(trial) for trial in trials])
            features, classes = np.concatenate(trials), np.array(labels)[trial_indices]
            np.savez(f"{directory}/sub-{subject}.npz", features=features, labels=classes, trials=trial_indices)
        command = [
            str(EVOFA),
            "evaluate",
            directory,
            *f"--split trial --target 0 --device cpu --json {options}".split(),
        ]
        return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def print_accuracies() -> None:
    for design in DESIGNS:
        summary = evaluate_design(design, 1000, 8, 1, "--methods calibrated,nearest-mean,lda --permutations 0")[
            "summary"
        ]
        for curve in summary["curves"]:
            scores = [score for score in summary["results"] if score["method"] == curve["method"]]
            print(design, curve["method"], *(f"{score['shots']}: {100 * score['accuracy']:.1f}" for score in scores))


if __name__ == "__main__":
    print_accuracies()
