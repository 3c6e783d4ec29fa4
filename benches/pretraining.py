"""Prints the tables of docs/accuracy.md for real EEG: each set scored by an encoder that was trained without it, and by
the built-in one. Needs `evofa` on PATH, and the data directory as an argument."""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

TRAIN_SCRIPT = Path(__file__).parent.parent / "scripts" / "train-encoder"
SHOTS = [1, 5, 20]
SECONDS = [2, 5, 10]
HEADS = ["protonet", "matchingnet", "relationnet"]
NETWORKS = [head + suffix for head in HEADS for suffix in ["", "+evofa", "+evofa-u"]]
METHODS = ["nearest-mean", *NETWORKS, "calibrated", "lda"]
# The mean balanced accuracy in % of each method and shot count.
Scores = dict[tuple[str, int], float]


@dataclass
class DataSet:
    name: str
    split: str
    # The subjects that the built-in encoder was trained and designed on. All others are test subjects.
    design_subjects: str


DATA_SETS = [
    DataSet("emotions27", "trial", ""),
    DataSet("sam40", "trial", "01 04 07 10 13 16 19 22 25 28 31 34 37 40"),
    DataSet("ssvep-exo", "trial", "01 04 07 10"),
    DataSet("muse-ssvep", "trial", "01 04"),
    DataSet("eegmmidb", "trial", ""),
    DataSet("eegmat", "time", "00 03 06 07 12 13 15 19 21 24 27 31"),
    DataSet("gameemo", "time", "10 13"),
]


def run_command(*arguments: str | Path) -> str:
    return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout


def list_feature_files(data_set: DataSet, data_directory: Path, work_directory: Path) -> dict[str, Path]:
    """Returns each subject's feature file, which is extracted into `work_directory` for a raw set."""
    if (data_directory / data_set.name).is_dir():
        return {path.name[4:6]: path for path in sorted((data_directory / data_set.name).glob("*.npz"))}
    recordings = sorted((data_directory / "signals" / data_set.name).glob("*.edf"))
    if data_set.name == "eegmmidb":
        # Runs 6, 10 and 14 are imagined fists or feet.
        manifest, output = work_directory / "eegmmidb.csv", work_directory / "eegmmidb.npz"
        runs = recordings[1::2]
        manifest.write_text("path,subject,run\n" + "".join(f"{run.name},1,{run.stem[-2:]}\n" for run in runs))
        run_command("evofa", "features", *runs, "--manifest", manifest, "--events", "T1,T2", "--out", output)
        return {"01": output}
    files = {path.name[4:6]: work_directory / f"{path.name[:6]}_task-{data_set.name}.npz" for path in recordings}
    for subject, output in files.items():
        run_command("evofa", "features", *(path for path in recordings if path.name[4:6] == subject), "--out", output)
    return files


def score_files(files: list[Path], split: str, *flags: str | Path) -> Scores:
    fixed_flags = ["--split", split, "--permutations", "0", "--target", "0", "--device", "cpu", "--json"]
    sessions = json.loads(run_command("evofa", "evaluate", *files, *fixed_flags, *flags))["sessions"]
    accuracies: dict[tuple[str, int], list[float]] = {}
    for score in (score for session in sessions for score in session["results"]):
        accuracies.setdefault((score["method"], score["shots"]), []).append(100 * score["accuracy"])
    return {key: float(np.mean(values)) for key, values in accuracies.items()}


def print_row(label: str, cells: list[str]) -> None:
    print(f"| {label} | {' | '.join(cells)} |")


def print_gains(label: str, gains: list[float]) -> None:
    """Prints each set's gain, and their mean with its 95% t interval over sets."""
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    print_row(label, [*(f"{gain:+.1f}" for gain in gains), f"{np.mean(gains):+.1f} ({low:+.1f} to {high:+.1f})"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--design", action="store_true", help="score the design subjects, not the test subjects")
    arguments = parser.parse_args()
    names, unseen, built_in, short_gains = [], [], [], []
    with tempfile.TemporaryDirectory() as directory:
        for data_set in DATA_SETS:
            if arguments.design and not data_set.design_subjects:
                continue
            subjects = list_feature_files(data_set, arguments.data_directory, Path(directory))
            design_subjects = data_set.design_subjects.split()
            files = [path for subject, path in subjects.items() if (subject in design_subjects) == arguments.design]
            model_flags: list[str | Path] = []
            if design_subjects:
                model_flags = ["--model", Path(directory) / f"without-{data_set.name}.safetensors"]
                run_command(TRAIN_SCRIPT, arguments.data_directory, model_flags[1], data_set.name)
            names.append(f"{data_set.name} ({len(files)})")
            shots = ",".join(map(str, SHOTS))
            unseen.append(
                score_files(files, data_set.split, "--methods", ",".join(METHODS), "--shots", shots, *model_flags)
            )
            built_in.append(score_files(files, data_set.split, "--methods", "protonet+evofa", "--shots", "5"))
            gains = []
            for seconds in [*SECONDS, None]:
                # The encoder does not read the scale `other`, so there `calibrated` has no prior.
                flags = ["--methods", "calibrated", "--shots", str(seconds or 5)]
                flags += ["--calibration-seconds", str(seconds)] if seconds else []
                [after], [before] = (
                    score_files(files, data_set.split, *flags, *extra).values()
                    for extra in (model_flags, ["--scale", "other"])
                )
                gains.append(after - before)
            short_gains.append(gains)

    print_row("set (subjects)", names)
    for method in METHODS:
        print_row(method, [", ".join(f"{scores[method, shots]:.1f}" for shots in SHOTS) for scores in unseen])
    print_row("gain at 5 shots", [*names, "mean"])
    for method, baseline in [
        ("protonet+evofa", "nearest-mean"),
        ("protonet+evofa", "protonet"),
        ("protonet+evofa-u", "protonet"),
        ("calibrated", "nearest-mean"),
    ]:
        print_gains(f"{method} over {baseline}", [scores[method, 5] - scores[baseline, 5] for scores in unseen])
    pairs = zip(built_in, unseen, strict=True)
    print_gains(
        "built-in protonet+evofa over nearest-mean", [a["protonet+evofa", 5] - b["nearest-mean", 5] for a, b in pairs]
    )
    for index, length in enumerate([*SECONDS, "all"]):
        print_gains(f"the prior of calibrated, {length} s", [gains[index] for gains in short_gains])


if __name__ == "__main__":
    main()
