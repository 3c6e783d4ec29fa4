"""The methods paragraph, the cautions and the LaTeX tables, checked against counts from NumPy."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import CHANNELS, DATA_DIR, FAST_FLAGS, make_noise, needs_data, run_checked, write_edf, write_session

STUDY_FLAGS = ["--methods=nearest-mean", "--shots=1,5", "--episodes=20", "--device=cpu"]
UNUSUAL_CLASSES = ["α≥5µV é", "休息", "运动", "😀", r"_%&#$\^~<>|"]


def export_paragraph(*arguments, directory="out"):
    run_checked(*arguments, "--out", directory)
    section = Path(directory, "report.html").read_text().split("<h2>Methods</h2><p>")[1]
    paragraph = html.unescape(section.split("</p>")[0])
    assert not re.search(r"--|first session; |[Tt]he paper|clips|people", paragraph), paragraph
    return paragraph


def write_trials(path, trials_per_class, windows_per_trial, classes=("a", "b"), drift=0.0):
    """Writes a session whose trials each have a random offset of scale `drift`."""
    trials = np.repeat(np.arange(trials_per_class * len(classes)), windows_per_trial)
    rng = np.random.default_rng(list(path.encode()))
    offsets = drift * rng.standard_normal((trials.max() + 1, len(CHANNELS), 5))
    features = 2.5 + 0.3 * rng.standard_normal((len(trials), len(CHANNELS), 5)) + offsets[trials]
    np.savez(path, features=features, labels=trials % len(classes), trials=trials, classes=classes, channels=CHANNELS)
    return path


def test_paragraph_gives_ranges_and_counts_only_analysed_sessions():
    sizes = {"sub-1_ses-1": (3, 10), "sub-1_ses-2": (4, 10), "sub-2_ses-1": (25, 20), "sub-3_ses-1": (5, 10)}
    paths = [write_trials(f"{name}.npz", *size) for name, size in sizes.items()]
    paths.append(write_trials("sub-4_ses-1.npz", 2, 2))
    paragraph = export_paragraph("evaluate", *paths, *STUDY_FLAGS[:1], "--shots=5", "--episodes=10", "--permutations=0")
    for expected in [
        "4 EEG sessions from 3 subjects (1 to 2 sessions per subject)",
        "excluded one further",
        "6 to 50 trials (median 9) and 60 to 1,000 windows (median 90), for a total of 74 trials and 1,240 windows",
        "in 3 to 20 folds (median 4.5)",
        "at most 10 folds",
    ]:
        assert expected in paragraph


def test_paragraph_states_sessions_that_the_mean_excludes():
    paths = [write_trials(f"sub-{number}.npz", 3, 10, ("a", "b" if number else "c")) for number in range(4)]
    assert "exclude one tested session" in export_paragraph("evaluate", *paths, *FAST_FLAGS)


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("trial", "in 3 folds"),
        ("session", "gave 2 folds"),
        ("online", "single fold"),
        ("time", "single fold"),
        ("window", "optimistic"),
    ],
)
def test_paragraph_counts_each_session_once_in_every_split(split, expected):
    paths = [write_trials(f"sub-1_ses-{number}.npz", 3, 20) for number in (1, 2, 3)]
    paragraph = export_paragraph("evaluate", *paths, *FAST_FLAGS, "--split", split)
    assert "3 EEG sessions from one subject" in paragraph and "total of 18 trials and 360 windows" in paragraph
    assert expected in paragraph


def test_paragraph_describes_read_options_without_flags():
    paths = [f"sub-1_run-{number}.edf" for number in range(14)]
    for seed, path in enumerate(paths):
        write_edf(path, make_noise(4, 128 * 10, seed=seed))
    labels = ",".join(["rest", "task"] * 7)
    options = ["--labels", labels, "--notch=50", "--step-seconds=0.5", "--drop-channels=O1", "--bands=mu:8-12,beta"]
    paragraph = export_paragraph("evaluate", *paths, *FAST_FLAGS, *options)
    for expected in ["14 trials and 266 windows", "every 0.5 s", "at 50 Hz", "one channel (O1)", "mu 8–12 Hz"]:
        assert expected in paragraph
    assert labels not in paragraph and f"--labels {labels}" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("protocol", "phrases"),
    [
        ("intra", ["3 EEG sessions from one subject", "18 trials and 180 windows", "one outer fold"]),
        ("inter", ["5 EEG sessions from 5 subjects", "3 subjects for training and one subject for", "5 outer folds"]),
        ("online", ["5 EEG sessions from 5 subjects", "all others were used for training", "excluded 3 further"]),
    ],
)
def test_study_paragraph_counts_the_sessions_that_the_protocol_uses(protocol, phrases):
    names = [f"sub-{number}_ses-1" for number in range(1, 6)] + [f"sub-1_ses-{number}" for number in (2, 3, 4)]
    paths = [write_trials(f"{name}.npz", 3, 10) for name in names]
    paragraph = export_paragraph("study", *paths, *STUDY_FLAGS, "--protocol", protocol)
    assert [phrase for phrase in phrases if phrase not in paragraph] == [], paragraph


@pytest.mark.parametrize("command", [["evaluate"], ["study", "--protocol=intra"]])
def test_report_and_paragraph_give_method_revisions(command):
    paths = [write_trials(f"sub-1_ses-{number}.npz", 3, 10) for number in (1, 2, 3)]
    paragraph = export_paragraph(*command, *paths, "--methods=calibrated,nearest-mean,lda", *STUDY_FLAGS[1:])
    assert "revision 3 of Calibrated prototypes, and revision 1 of Nearest mean and Shrinkage LDA." in paragraph
    revisions = json.loads(Path("out/report.json").read_text())["revisions"]
    actual = {entry["method"]: entry["revision"] for entry in revisions}
    assert actual == {"calibrated": 3, "nearest-mean": 1, "lda": 1}


@needs_data
@pytest.mark.parametrize("name", ["emotions27", "sam40", "eegmat"])
def test_paragraph_counts_match_numpy_on_real_data(name):
    paths = sorted((DATA_DIR / "data" / name).glob("*.npz"))
    sessions = [np.load(path) for path in paths]
    window_counts = [len(session["labels"]) for session in sessions]
    trial_count = sum(len(np.unique(session["trials"])) for session in sessions)
    paragraph = export_paragraph("evaluate", *paths, *FAST_FLAGS)
    assert f"{len(paths)} EEG sessions from {len(paths)} subjects" in paragraph
    assert f"total of {trial_count:,} trials and {sum(window_counts):,} windows" in paragraph
    trial_labels = [session["labels"][np.unique(session["trials"], return_index=True)[1]] for session in sessions]
    [fold_count] = {np.unique(labels, return_counts=True)[1].max() for labels in trial_labels}
    assert (f"in {fold_count} folds" if fold_count > 1 else "a single fold") in paragraph
    if min(window_counts) < max(window_counts):
        assert (
            f"{min(window_counts)} to {max(window_counts)} windows (median {np.median(window_counts):g})" in paragraph
        )


def test_study_gap_caution_quotes_the_means_of_its_table():
    paths = [write_trials(f"sub-{s}_ses-{n}.npz", 3, 20, drift=0.3) for s in (1, 2, 3) for n in (1, 2)]
    study = json.loads(run_checked("study", *paths, *STUDY_FLAGS, "--protocol=inter", "--out=out", "--json"))
    tables = Path("out/tables.md").read_text()
    assert len(study["groups"]) == 2 and "The EvoFA paper's window split" in tables
    for group in study["groups"]:
        means = {score["split"]: score["accuracy"] for score in group["summary"]["results"] if score["shots"] == 5}
        gap = 100 * (means["window"] - means["trial"])
        assert f"Session {group['session']}. Window split minus headline: {gap:+.1f} points" in tables


def export_latex_tables():
    """Writes a comparison of 24 rows and a report with unusual class names, and returns the LaTeX files' paths."""
    paths = [write_session(f"sub-1_ses-{number}.npz", number) for number in range(1, 9)]
    flags = ["--methods=nearest-mean,calibrated,lda", "--episodes=5", "--permutations=0", "--target=0", "--device=cpu"]
    reports = [f"run-{index}/report.json" for index in range(len(paths))]
    for index, path in enumerate(paths):
        run_checked("evaluate", path, *flags, f"--shots=1,{2 + index % 2}", f"--out=run-{index}")
    run_checked("compare", *reports, "--out=compared")
    run_checked("evaluate", write_trials("day.npz", 3, 10, UNUSUAL_CLASSES), *flags, "--shots=1", "--out=unusual")
    return ["compared/comparison.tex", "unusual/tables.tex"]


def test_latex_continues_long_tables_and_guards_non_ascii_characters():
    comparison, unusual = (Path(path).read_text() for path in export_latex_tables())
    assert "(continued)" in comparison and comparison.count(r"\caption") == 1 and "--shots" not in comparison
    assert re.sub(r"\\evofachar\{.\}", "", unusual).isascii() and "[U+1F600]" in unusual


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_within_the_page_without_packages():
    inputs = "".join(rf"\input{{{path}}}" for path in export_latex_tables())
    # More floats than LaTeX has registers for.
    Path("main.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{inputs * 15}\end{{document}}")
    log = subprocess.run(["pdflatex", "-interaction=nonstopmode", "main"], capture_output=True, check=True).stdout
    assert not re.search(b"Overfull|Float too large", log)
