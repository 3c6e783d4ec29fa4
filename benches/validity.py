"""Counts false rejections and interval coverage on 24 simulated designs. docs/accuracy.md has the results."""

import argparse
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import edfio
import numpy as np
from numpy.typing import NDArray

EVOFA = Path(os.environ.get("CARGO_TARGET_DIR", "target")) / "release" / "evofa"
CHANNELS = ["Fp1", "Fp2", "F3", "F4", "P3", "P4", "O1", "O2"]
FEATURE_COUNT = 5 * len(CHANNELS)
WINDOWS_PER_TRIAL = 10
WINDOW_NOISE = 0.3
SAMPLE_RATE = 100
BAND_WIDTHS = [4, 4, 6, 17, 20]
METHODS = ["calibrated", "nearest-mean"]
OPTIONS = "--split trial --episodes 40 --permutations 99 --target 0 --device cpu --json"


@dataclass(frozen=True)
class Scenario:
    """The sizes of effects are standard deviations per feature."""

    order: Literal["random", "rounds", "short blocks", "one block"]
    class_count: int
    trials_per_class: int
    effect: float = 0
    trial_offset: float = 0.1
    drift: Literal["none", "linear", "random walk"] = "none"
    smoothing: float = 0
    """The correlation of consecutive windows' noise."""
    lapse_rate: float = 0
    """The fraction of trials in which the subject is in another class's state."""
    subject_count: int = 1
    stimulus_offset: float = 0
    shares_order: bool = True
    is_raw: bool = False
    """Writes signals whose log amplitude in each band and window is the simulated feature."""
    unit: str = "window"

    def describe_design(self) -> str:
        parts = [
            f"{self.class_count} × {self.trials_per_class}, {self.order}",
            f"{self.drift} drift" * (self.drift != "none"),
            "smoothed" * (self.smoothing > 0),
            "lapses" * (self.lapse_rate > 0),
            f"{self.subject_count} subjects" * (self.subject_count > 1),
            "shared stimuli" * (self.stimulus_offset > 0),
            "own orders" * (not self.shares_order),
        ]
        return ", ".join(part for part in parts if part)


SCENARIOS = [
    Scenario("random", 2, 5),
    Scenario("random", 2, 20, drift="linear"),
    Scenario("random", 3, 5, drift="random walk", smoothing=0.9),
    Scenario("random", 5, 3, drift="linear"),
    Scenario("random", 2, 40, drift="random walk"),
    Scenario("rounds", 2, 5, drift="linear"),
    Scenario("rounds", 3, 5, drift="random walk", smoothing=0.9),
    Scenario("rounds", 4, 10, drift="linear"),
    Scenario("short blocks", 2, 9, drift="random walk"),
    Scenario("short blocks", 3, 6, drift="linear"),
    Scenario("one block", 4, 5, drift="linear"),
    Scenario("one block", 3, 4, drift="random walk"),
    Scenario("rounds", 3, 5, subject_count=6, stimulus_offset=0.2),
    Scenario("random", 2, 6, subject_count=6, stimulus_offset=0.2, shares_order=False),
    Scenario("random", 2, 5, effect=0.1),
    Scenario("random", 3, 8, effect=0.06),
    Scenario("random", 2, 20, effect=0.05),
    Scenario("rounds", 2, 5, effect=0.1),
    Scenario("rounds", 5, 3, effect=0.08),
    Scenario("rounds", 3, 5, effect=0.21, trial_offset=0.25, smoothing=0.9),
    Scenario("random", 2, 10, effect=0.2, lapse_rate=0.05),
    Scenario("random", 2, 40, effect=0.25, lapse_rate=0.025, drift="linear"),
    Scenario("rounds", 2, 5, effect=0.2, subject_count=3),
    Scenario("rounds", 3, 5, effect=0.12, subject_count=6, stimulus_offset=0.15),
]


@dataclass(frozen=True)
class Rates:
    """Fractions of the runs, for the worse of the two methods. Coverage is among the runs that have an interval."""

    accuracy: float
    tested: float
    rejected: float
    covered: float | None


def draw_order(scenario: Scenario, rng: np.random.Generator) -> NDArray[np.int64]:
    classes = np.repeat(np.arange(scenario.class_count), scenario.trials_per_class)
    if scenario.order == "random":
        return rng.permutation(classes)
    if scenario.order == "one block":
        return np.concatenate(
            [classes[: scenario.trials_per_class], rng.permutation(classes[scenario.trials_per_class :])]
        )
    block_length = 3 if scenario.order == "short blocks" else 1
    rounds = [rng.permutation(scenario.class_count) for _ in range(scenario.trials_per_class // block_length)]
    return np.repeat(np.concatenate(rounds), block_length)


def write_signals(path: Path, features: NDArray[np.float64], classes: NDArray[np.int64], seed: list[int]) -> None:
    amplitudes = np.exp(np.repeat(features.reshape(len(features), len(CHANNELS), 5), BAND_WIDTHS, 2))
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *amplitudes.shape))
    signals = np.hstack(list(np.fft.irfft(10 * amplitudes * (real + 1j * imaginary))))
    channels = [
        edfio.EdfSignal(signal, SAMPLE_RATE, label=name, physical_dimension="uV")
        for signal, name in zip(signals, CHANNELS, strict=True)
    ]
    events = [
        edfio.EdfAnnotation(WINDOWS_PER_TRIAL * trial, WINDOWS_PER_TRIAL, f"class {label}")
        for trial, label in enumerate(classes)
    ]
    edfio.Edf(channels, annotations=events).write(path)


def write_run(scenario: Scenario, run: int, directory: Path) -> None:
    """Class means and the direction of linear drift are fixed, so that a scenario has one long-run accuracy."""
    scenario_index = SCENARIOS.index(replace(scenario, is_raw=False, unit="window"))
    scenario_rng = np.random.default_rng([scenario_index])
    means = scenario.effect * scenario_rng.standard_normal((scenario.class_count, FEATURE_COUNT))
    drift_direction = scenario_rng.standard_normal(FEATURE_COUNT)
    rng = np.random.default_rng([scenario_index, run + 1])
    classes = draw_order(scenario, rng)
    stimuli = scenario.stimulus_offset * rng.standard_normal((len(classes), FEATURE_COUNT))
    trials = np.repeat(np.arange(len(classes)), WINDOWS_PER_TRIAL)
    for subject in range(scenario.subject_count):
        order = np.arange(len(classes)) if scenario.shares_order else rng.permutation(len(classes))
        states = (classes[order] + (rng.random(len(classes)) < scenario.lapse_rate)) % scenario.class_count
        offsets = means[states] + stimuli[order] + scenario.trial_offset * rng.standard_normal(stimuli.shape)
        noise = WINDOW_NOISE * rng.standard_normal((len(classes), WINDOWS_PER_TRIAL, FEATURE_COUNT))
        for window in range(1, WINDOWS_PER_TRIAL):
            noise[:, window] = (
                scenario.smoothing * noise[:, window - 1] + np.sqrt(1 - scenario.smoothing**2) * noise[:, window]
            )
        features = 2.5 + offsets[trials] + noise.reshape(len(trials), -1)
        if scenario.drift == "linear":
            features += 0.7 * np.outer(np.linspace(0, 1, len(trials)), drift_direction)
        elif scenario.drift == "random walk":
            features += 0.6 * rng.standard_normal(features.shape).cumsum(0) / np.sqrt(len(trials))
        path = directory / f"sub-{subject + 1}_ses-{run}.npz"
        if scenario.is_raw:
            write_signals(path.with_suffix(".edf"), features, classes[order], [scenario_index, run, subject])
            continue
        np.savez(
            path,
            features=features.reshape(len(trials), len(CHANNELS), 5).astype(np.float32),
            labels=classes[order][trials],
            trials=trials,
            channels=CHANNELS,
        )


def evaluate_runs(scenario: Scenario, runs: range, program: Path) -> list[Any]:
    """Each run's findings. A design that the trial split rejects has none."""
    with tempfile.TemporaryDirectory() as directory:
        for run in runs:
            write_run(scenario, run, Path(directory))
        command = [str(program), "evaluate", directory, "--methods", ",".join(METHODS), *OPTIONS.split()]
        # The smallest designs have three trials per class, of which one is held out.
        command += ["--unit", scenario.unit, "--shots", "2" if scenario.unit == "trial" else "5"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        report = json.loads(result.stdout)
        return [report["summary"]] if scenario.subject_count > 1 else list(report["sessions"])
    assert "trials cannot be held out" in result.stderr, result.stderr
    if len(runs) == 1:
        return []
    middle = len(runs) // 2
    return evaluate_runs(scenario, runs[:middle], program) + evaluate_runs(scenario, runs[middle:], program)


def measure_scenario(scenario: Scenario, run_count: int, program: Path = EVOFA) -> Rates:
    batch_size = 1 if scenario.subject_count > 1 else 50
    batches = [range(start, min(start + batch_size, run_count)) for start in range(0, run_count, batch_size)]
    all_findings = [findings for runs in batches for findings in evaluate_runs(scenario, runs, program)]
    accuracies, rejections, coverages = [], [], []
    for method in METHODS:
        scores = [score for findings in all_findings for score in findings["results"] if score["method"] == method]
        tests = [test for findings in all_findings for test in findings["tests"] if test["method"] == method]
        p_values = [test["p"] for test in tests if test["baseline"] is None]
        accuracies.append(float(np.mean([score["accuracy"] for score in scores])))
        true_accuracy = accuracies[-1] if scenario.effect else 1 / scenario.class_count
        rejections.append(sum(p <= 0.05 for p in p_values) / run_count)
        hits = [score["low"] <= true_accuracy <= score["high"] for score in scores if score["low"] is not None]
        coverages += [float(np.mean(hits))] if hits else []
    rejected = min(rejections) if scenario.effect else max(rejections)
    return Rates(accuracies[0], len(p_values) / run_count, rejected, min(coverages, default=None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--cells", type=int, nargs="+", default=range(1, len(SCENARIOS) + 1), help="counted from 1")
    parser.add_argument("--program", type=Path, default=EVOFA, help="another build of evofa, to compare power")
    parser.add_argument("--raw", action="store_true", help="simulate signals, so that the representations are combined")
    parser.add_argument("--unit", choices=["window", "trial"], default="window")
    arguments = parser.parse_args()
    print("| design | signal | accuracy | tested | p ≤ 0.05 | covered |\n|---|---|---:|---:|---:|---:|")
    null_rejections = []
    for scenario in (
        replace(SCENARIOS[number - 1], is_raw=arguments.raw, unit=arguments.unit) for number in arguments.cells
    ):
        rates = measure_scenario(scenario, arguments.runs, arguments.program)
        fractions = [rates.accuracy, rates.tested, rates.rejected, rates.covered]
        cells = ["–" if fraction is None else f"{100 * fraction:.1f}" for fraction in fractions]
        print(
            f"| {scenario.describe_design()} | {'yes' if scenario.effect else 'no'} | {' | '.join(cells)} |", flush=True
        )
        null_rejections += [] if scenario.effect else [rates.rejected]
    if null_rejections:
        print(f"\nPooled over the designs without signal, p ≤ 0.05 in {100 * np.mean(null_rejections):.1f}% of runs.")


if __name__ == "__main__":
    main()
