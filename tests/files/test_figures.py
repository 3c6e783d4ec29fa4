"""The exported figures, read back from their SVG geometry and compared with the report's numbers."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import FAST_FLAGS, assert_close, run_checked, run_cli, run_evaluate, write_session

STORED_DIRECTORY = Path(__file__).parents[1] / "fixtures/stored"
TITLE = "<b>Rest & task</b>, 100% of -x"


class Figure:
    def __init__(self, path):
        self.root = ElementTree.parse(path).getroot()
        self.lines = [element.text.strip() for element in self.root.iterfind(".//{*}text")]
        self.text = " ".join(" ".join(self.lines).split())
        labels = [element for element in self.root.iterfind(".//{*}text") if element.get("text-anchor") == "end"]
        self.ticks = [float(label.text.strip().removesuffix("%")) for label in labels]
        self.grid = [float(line.get("y1")) for line in self.find_class("grid")]

    def find_class(self, name):
        return [element for element in self.root.iter() if name in element.get("class", "").split()]

    def read_accuracy(self, y):
        """Converts a coordinate in the first row of panels to a fraction, by the grid lines."""
        return np.polyval(np.polyfit(self.grid[:2], self.ticks[:2], 1), float(y)) / 100

    def read_subjects(self):
        return [self.read_accuracy(point.get("cy")) for point in self.find_class("subject")]


def write_subjects(numbers, directory="data"):
    return [write_session(f"{directory}/sub-{number}.npz", number) for number in numbers]


def list_accuracies(findings):
    return [score["accuracy"] for score in findings["results"]]


def test_axis_fits_every_mark_with_round_ticks():
    report = run_evaluate(*write_subjects([1, 2, 3, 4]), "--out", "out")
    figure = Figure("out/accuracy.svg")
    values = [score[key] for score in report["summary"]["results"] for key in ("low", "high", "chance")]
    values += [accuracy for session in report["sessions"] for accuracy in list_accuracies(session)]
    [step] = set(np.diff(figure.ticks))
    assert step in (1, 2, 5, 10, 20) and figure.ticks[0] % step == 0
    assert 0 <= 100 * min(values) - figure.ticks[0] < step + 1 and 0 <= figure.ticks[-1] - 100 * max(values) < step + 1
    assert figure.grid == 2 * figure.grid[: len(figure.ticks)] and not figure.find_class("clipped")
    assert_close([figure.read_accuracy(line.get("y1")) for line in figure.find_class("chance")], [1 / 3] * 2, 1e-3)


def test_mean_shows_one_point_for_each_averaged_subject():
    names = ["sub-1_ses-1", "sub-1_ses-2", "sub-3_ses-1", "sub-5_ses-1"]
    for seed, name in enumerate(names):
        write_session(f"data/{name}.npz", seed)
    # Neither a copy nor a session with other classes is averaged.
    shutil.copy("data/sub-1_ses-1.npz", "data/sub-2_ses-1.npz")
    write_session("data/sub-4_ses-1.npz", 9, classes=["x", "y", "z"])
    report = run_evaluate("data", "--out", "out")
    by_name = {Path(session["name"]).stem: list_accuracies(session) for session in report["sessions"]}
    first, second, *others = (by_name[name] for name in names)
    figure = Figure("out/accuracy.svg")
    points = np.reshape(figure.read_subjects(), (-1, 3))
    assert_close(points.T, [np.mean([first, second], axis=0), *others], 1e-3)
    assert_close(points.mean(axis=1), list_accuracies(report["summary"]), 1e-3)
    assert "Mean of 3 people. 4 sessions with 9 trials and 72 windows each" in figure.text
    assert "(Person 3, session 1)" in figure.find_class("subject")[1].findtext("{*}title")
    assert not Figure("out/accuracy-1.svg").find_class("subject")


def test_set_range_clips_marks_instead_of_moving_them():
    report = run_evaluate(*write_subjects([1, 2, 3, 4]), "--out", "out")
    means = list_accuracies(report["summary"])
    low, high = round(100 * np.mean(sorted(means)[:2]), 2), round(100 * np.mean(sorted(means)[-2:]), 2)
    run_evaluate("data", "--out", "out", "--axis-range", f"{low},{high}")
    figure = Figure("out/accuracy.svg")
    circles = figure.root.findall(".//{*}circle")
    for circle in circles:
        stated = float(re.search(r": ([\d.]+)%", circle.findtext("{*}title"))[1])
        assert_close(100 * figure.read_accuracy(circle.get("cy")), stated, 0.1)
    values = means + [accuracy for session in report["sessions"] for accuracy in list_accuracies(session)]
    inside_count = sum(low <= 100 * value <= high for value in values)
    assert (len(circles), len(figure.find_class("clipped"))) == (inside_count, len(values) - inside_count)
    for path in figure.root.iterfind(".//{*}g[@data-method]/{*}path[@fill='none']"):
        for y in re.findall(r"[ML][\d.]+ (-?[\d.]+)", path.get("d")):
            assert low - 0.1 <= 100 * figure.read_accuracy(y) <= high + 0.1
    assert "values beyond the axis" in figure.text and "chance (33.3%, beyond the axis)" in figure.text
    assert not figure.find_class("chance")


@pytest.mark.parametrize("value", ["90,40", "40", "40,50,60", "40,101", "50,50", "nan,50"])
def test_invalid_range_is_rejected(value):
    result = run_cli("evaluate", write_session("day.npz", 0), "--axis-range", value, "--out", "out")
    assert result.returncode == 2 and "axis-range" in result.stderr and not Path("out").exists()


@pytest.mark.parametrize("subjects", [[1], [1, 2], [1, 2, 3]])
def test_caption_gives_the_reported_tests(subjects):
    flags = ["--methods=calibrated,nearest-mean", "--shots=1,5", "--episodes=30", "--permutations=19", "--json"]
    report = json.loads(run_checked("evaluate", *write_subjects(subjects), *flags, "--out", "out"))
    tests, text = (report["summary"] or report["sessions"][0])["tests"], Figure("out/accuracy.svg").text
    assert len(tests) == 3 and re.findall(r"p = (\d\.\d+)", text) == [f"{test['p']:.3f}" for test in tests]
    assert "(trial split, 5 shots, 19 relabellings)" in text and "30 episodes" in text
    assert ("Bars: 95%" in text) == (len(subjects) != 2) and "or test: there are fewer" not in text
    assert "The EvoFA paper's window split" in text and "he paper" not in text


def test_caption_says_why_there_is_no_test():
    run_evaluate(write_session("day.npz", 0), "--split", "window", "--out", "window")
    assert "allows no test, since shots and queries come from the same trials" in Figure("window/accuracy.svg").text
    run_evaluate("day.npz", "--out", "disabled")
    assert "No permutation test is reported" in Figure("disabled/accuracy.svg").text


def test_titled_exports_are_escaped_and_replaceable_unless_edited():
    report = run_evaluate(*write_subjects([1, 2]), "--out", "out", "--title", TITLE)
    assert Figure("out/accuracy.svg").lines[0] == TITLE and TITLE not in Figure("out/accuracy-1.svg").text
    assert "&lt;b&gt;Rest &amp; task" in Path("out/report.html").read_text() and "title" not in report["settings"]
    run_evaluate("data", "--out", "out", "--title", "Second")
    original = Path("out/accuracy.svg").read_text()
    Path("out/accuracy.svg").write_text(original.replace("Second", "Edited"))
    assert "was edited" in run_cli("evaluate", "data", *FAST_FLAGS, "--out", "out").stderr
    Path("out/accuracy.svg").write_text(original)
    run_evaluate("data", "--out", "out")
    assert "Second" not in Figure("out/accuracy.svg").text and not list(Path("out").glob(".*"))


def test_study_figure_has_subjects_title_and_range():
    flags = "--protocol inter --methods nearest-mean --episodes 20 --shots 1 --axis-range 0,100 --json --out out"
    report = json.loads(run_checked("study", *write_subjects([1, 2, 3]), *flags.split(), "--title", TITLE))
    figure = Figure("out/accuracy-session-1.svg")
    assert figure.lines[0] == TITLE and figure.ticks == [0, 20, 40, 60, 80, 100]
    expected = [list_accuracies(subject) for subject in report["groups"][0]["people"]]
    assert_close(figure.read_subjects(), np.ravel(expected, order="F"), 1e-3)


def test_chart_and_comparison_say_that_an_own_model_was_used():
    channels = ["Fp1", "Fp2", "F3", "F4", "F7", "F8", "T7", "T8", "C3", "C4", "P7", "P8", "P3", "P4", "O1", "O2"]
    *training, tested = (write_session(f"sub-{number}.npz", number, channels=channels) for number in range(1, 5))
    training_flags = ["--method=protonet", "--width=4", "--train-episodes=3", "--device=cpu"]
    run_checked("train", *training, *training_flags, "--out", "own.safetensors")
    flags = ["--methods=protonet", "--shots=1", "--episodes=5", "--permutations=0", "--device=cpu"]
    run_checked("evaluate", tested, *flags, "--out", "built-in")
    run_checked("evaluate", tested, *flags, "--model", "own.safetensors", "--out", "own")
    assert "own model" in Figure("own/accuracy.svg").text and "own model" not in Figure("built-in/accuracy.svg").text
    run_checked("compare", "built-in", "own", "--out", "both")
    assert {"Person 4, session 1; Built-in model", "Person 4, session 1; Own model"} <= set(
        Figure("both/comparison.svg").lines
    )


def test_comparison_labels_say_what_differs():
    for seed, name in enumerate(["zelda", "yusuf", "xenia"]):
        run_evaluate(write_session(f"{name}.npz", seed), "--seed", seed // 2, "--out", name, "--keep-names")
    run_checked("compare", "zelda", "yusuf", "xenia", "--out", "people")
    text = Figure("people/comparison.svg").text
    assert re.findall(r"data set (\d); Seed (\d)", text) == [("1", "0"), ("2", "0"), ("3", "1")]
    assert not re.search("zelda|yusuf|xenia", Path("people/comparison.svg").read_text())

    for name, numbers in [("first", [1, 2, 3]), ("second", [1, 5, 6])]:
        run_evaluate(*write_subjects(numbers, name), "--out", f"{name}-out")
    run_checked("compare", "first-out", "second-out", "--out", "cohorts")
    figure = Figure("cohorts/comparison.svg")
    assert "with subjects 2 and 3" in figure.text and "with subjects 5 and 6" in figure.text
    assert len(figure.find_class("subject")) == 2 * 2 * 3


def test_comparison_entries_can_be_renamed():
    run_evaluate(*write_subjects([1, 2]), "--out", "out")
    run_checked("compare", "out", "--label", TITLE, "--label", "Controls", "--title", "Groups", "--out", "both")
    figure = Figure("both/comparison.svg")
    assert {TITLE, "Controls", "Groups"} <= set(figure.lines) and "Person" not in figure.text
    assert "B: Controls" in Path("both/comparison.csv").read_text()
    result = run_cli("compare", "out", "--label", "Controls")
    assert result.returncode == 2 and "has 2 results" in result.stderr


def test_earlier_release_gets_subject_points_and_no_clips():
    run_checked("compare", STORED_DIRECTORY / "0.2.0/report.json", STORED_DIRECTORY / "0.1.0/report.json", "--out", "o")
    figure = Figure("o/comparison.svg")
    assert figure.find_class("subject") and "for these stimuli" in figure.text and "clips" not in figure.text
