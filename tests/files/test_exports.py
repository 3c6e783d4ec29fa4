"""The files that `--out` writes, checked with independent parsers."""

import csv
import hashlib
import json
import re
import subprocess
import urllib.error
import urllib.request
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import EVOFA, FAST_FLAGS, get_error, make_noise, run_checked, run_cli, write_edf, write_session

ROOT = Path(__file__).parents[2]
CLASSES = ["<img src=x>", "=1+1", "a_b%\x07"]
CHANNELS_10_20 = "Fp1 Fp2 F3 F4 F7 F8 T7 T8 C3 C4 P7 P8 P3 P4 O1 O2 Fz Cz Pz"
STUDY_FLAGS = (
    "--protocol inter --methods nearest-mean,protonet+evofa,gcn --width 4 --train-episodes 3 --episodes 4 --shots 1"
)


def read_files(directory):
    return {path.name: path.read_text() for path in Path(directory).iterdir() if path.is_file()}


class ParsedHtml(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_exports_are_anonymised_unless_keep_names_is_set():
    files = [write_session(f"lab/sub-{name}.npz", seed) for seed, name in enumerate(["zelda", "yusuf", "xenia"])]
    Path("lab/zelda-consent.csv").write_text("name,signed\nzelda,yes\n")
    for name, seed in [("zelda_rest", 1), ("zelda_task", 2)]:
        write_edf(
            f"{name}.edf", make_noise(4, 128 * 30, seed=seed) * [[1], [1], [1], [1e-9]] * (np.arange(128 * 30) > 256)
        )
    for command in [
        ["evaluate", "lab", *FAST_FLAGS, "--episodes-out", "evaluate/episodes.json"],
        ["evaluate", "zelda_rest.edf", "zelda_task.edf", *FAST_FLAGS],
        ["predict", files[0], "--calibration", files[1]],
        ["study", *files, *STUDY_FLAGS.split()],
    ]:
        run_checked(*command, "--out", command[0])
        exported = {name: text for name, text in read_files(command[0]).items() if name != "sessions.csv"}
        assert [name for name, text in exported.items() if re.search("zelda|yusuf|xenia", text)] == []
    result = run_cli("evaluate", "lab", *FAST_FLAGS, "--out", "kept", "--keep-names")
    assert "sub-zelda.npz" in read_files("kept")["results.csv"] and "by number" not in result.stderr
    assert "Person 3, session 1 is sub-zelda.npz" in run_cli("evaluate", "lab", *FAST_FLAGS, "--out", "out").stderr


def test_anonymisation_keeps_subject_numbers():
    files = [write_session(name, seed) for seed, name in enumerate(["sub-04_ses-2.npz", "sub-17_ses-1.npz"])]
    assert "by number" not in run_cli("evaluate", *files, *FAST_FLAGS, "--out", "out").stderr
    names = [session["name"] for session in json.loads(read_files("out")["report.json"])["sessions"]]
    assert names == ["Person 4, session 2", "Person 17, session 1"]
    result = run_cli("evaluate", *files, write_session("sub-pilot.npz", 2), *FAST_FLAGS, "--out", "out")
    assert "Person 18, session 1 is sub-pilot.npz" in result.stderr
    assert not any("pilot" in text for text in read_files("out").values())


def test_names_are_escaped_in_every_export():
    files = [write_session(f"./{name}.npz", seed, CLASSES) for seed, name in enumerate(["<img src=x>", "=1+1", "a_b%"])]
    run_checked("evaluate", *files, *FAST_FLAGS, "--out", "evaluated", "--keep-names")
    run_checked("study", *files, *STUDY_FLAGS.split(), "--out", "studied", "--keep-names", "--person", "name")
    run_checked("predict", files[0], "--calibration", files[1], "--out", "labelled", "--keep-names")
    for directory in ["evaluated", "studied", "labelled"]:
        for name, text in read_files(directory).items():
            if name.endswith(".svg"):
                assert not any(element.tag.endswith("img") for element in ElementTree.fromstring(text).iter())
            elif name.endswith(".html"):
                page = ParsedHtml(text)
                assert "<img src=x>" in page.text and not page.tags & {"img", "script", "link"}
                assert not page.attributes & {"src", "href"}
            elif name.endswith(".csv"):
                assert not any(cell.startswith("=") for row in csv.reader(text.splitlines()) for cell in row)
            elif name.endswith(".tex"):
                assert r"a\_b\%" in text and "<img" not in text
    assert "<img src=x>" in "".join(ElementTree.parse("labelled/timeline.svg").getroot().itertext())


def test_html_report_has_scores_methods_and_references():
    session_path = write_session("day.npz", 0, channels=CHANNELS_10_20.split())
    stdout = run_checked("evaluate", session_path, "--episodes", 30, "--seed", 7, "--out", "out", "--json")
    text = ParsedHtml(read_files("out")["report.html"]).text
    assert all(f"{100 * score['accuracy']:.1f}" in text for score in json.loads(stdout)["sessions"][0]["results"])
    assert "30 episodes" in text and "seed 7" in text and "optimistic" in text
    cited = set(re.findall(r"\(([A-Z][a-z]+ (?:et al\.|and \w+)), (\d{4})", text))
    assert {authors for authors, _ in cited} >= {"Snell et al.", "Jin et al."}
    assert all(f"{authors} ({year})." in text for authors, year in cited)


def test_rerun_reproduces_a_report_and_detects_changed_data():
    session_path = write_session("day.npz", 0)
    run_checked("evaluate", session_path, "--episodes", 20, "--seed", 3, "--drop-bands", "gamma", "--out", "out")
    rerun = run_cli("evaluate", Path(session_path).rename("renamed.npz"), "--rerun", "out/report.json")
    assert (rerun.returncode, rerun.stderr.splitlines()[-1]) == (0, "This run gave the report's accuracies exactly.")
    other = run_cli("evaluate", write_session("other.npz", 1), "--rerun", "out/report.json")
    assert other.returncode == 1 and "The data are not the report's" in other.stderr
    assert run_cli("evaluate", "renamed.npz", "--rerun", "out/report.json", "--seed", 1).returncode == 2


def test_model_digest_is_the_sha256_of_its_file():
    write_session("day.npz", 0, channels=CHANNELS_10_20.split())
    [model] = json.loads(run_checked("evaluate", "day.npz", "--episodes", 2, "--json"))["models"]
    assert model["digest"] == hashlib.sha256((ROOT / "models/encoder.safetensors").read_bytes()).hexdigest()


def test_comparison_lists_scores_and_differing_settings():
    session_path, flags = write_session("day.npz", 0), {"all": [], "calm": ["--drop-bands", "gamma"]}
    reports = [
        json.loads(run_checked("evaluate", session_path, *FAST_FLAGS, *flags[out], "--out", out, "--json"))
        for out in flags
    ]
    run_checked("compare", "all/report.json", "calm/report.json", "--out", "both")
    rows = list(csv.DictReader(read_files("both")["comparison.csv"].splitlines()))
    scores = [score["accuracy"] for report in reports for score in report["sessions"][0]["results"]]
    assert [float(row["accuracy"]) for row in rows] == pytest.approx(scores, abs=1e-6)
    assert rows[-1]["session"] == "B: Person 1, session 1; Bands to leave out: gamma"


def test_failed_write_leaves_existing_files_unchanged():
    session_path = write_session("day.npz", 0, channels=["x"])
    flags = [*FAST_FLAGS, "--split", "trial", "--target", "0"]
    run_checked("evaluate", session_path, *flags, "--out", "out")
    before = read_files("out")
    # The size limit admits report.json but not report.html.
    size = (len(before["report.json"]) + len(before["report.html"])) // 2
    size_limited = ["bash", "-c", f'trap "" XFSZ; ulimit -f {size // 1024}; exec "$@"', "bash", EVOFA]
    command = [*size_limited, "evaluate", session_path, *flags, "--seed", "1", "--out", "out"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1 and "report.html" in result.stderr and read_files("out") == before


def test_bash_completion_completes_flags():
    script = run_checked("completions", "bash")
    completion_query = (
        'COMP_WORDS=(evofa evaluate --rer); COMP_CWORD=2; _evofa evofa --rer evaluate; echo "${COMPREPLY[@]}"'
    )
    assert subprocess.check_output(["bash", "-c", f"{script}\n{completion_query}"], text=True) == "--rerun\n"


def test_serve_exposes_only_the_site_on_loopback():
    Path("site").mkdir()
    assert "not a built site" in run_cli("serve", "site").stderr
    for name in ["site/index.html", "site/sw.js", "site/app.wasm", "private.csv"]:
        Path(name).write_text(name)
    with subprocess.Popen([EVOFA, "serve", "site", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            [url] = re.findall(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())
            fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
            assert fetch(url + "?shots=1").read() == b"site/index.html"
            assert fetch(url + "app.wasm").headers["Content-Type"] == "application/wasm"
            for path in ["../private.csv", "%2e%2e/private.csv", str(Path("private.csv").absolute())]:
                with pytest.raises(urllib.error.HTTPError, match="404"):
                    fetch(url + path)
        finally:
            server.kill()


def test_file_name_in_a_header_is_not_exported():
    for extension in ["vhdr", "vmrk", "eeg"]:
        content = (ROOT / f"tests/fixtures/parsers/vision.{extension}").read_bytes()
        Path(f"sub-01.{extension}").write_bytes(content.replace(b"vision.", b"zelda."))
    stdout = run_checked("evaluate", "sub-01.vhdr", *FAST_FLAGS, "--split", "window", "--out", "out", "--json")
    assert "zelda" in stdout and not any("zelda" in text for text in read_files("out").values())


def test_stale_figures_are_removed_and_rerun_does_not_overwrite_its_report():
    paths = [write_session(f"sub-1_ses-{number}.npz", number) for number in (1, 2)]
    run_checked("evaluate", *paths, *FAST_FLAGS, "--out", "out")
    Path("out/accuracy-7.svg").write_text("the user's own")
    run_checked("evaluate", paths[0], *FAST_FLAGS, "--out", "out")
    before = read_files("out")
    assert sorted(name for name in before if name.endswith(".svg")) == ["accuracy-7.svg", "accuracy.svg"]
    assert run_cli("evaluate", paths[1], "--rerun", "out/report.json", "--out", "out").returncode == 2
    assert read_files("out") == before


def test_user_tables_are_not_overwritten_and_exported_tables_are_not_inputs():
    session_path = write_session("lab/day.npz", 0)
    for name, command in [
        ("results.csv", ["evaluate", session_path, *FAST_FLAGS]),
        ("labels.csv", ["predict", session_path, "--calibration", session_path]),
        ("sessions.csv", ["study", *(write_session(f"./sub-{n}.npz", n) for n in (1, 2, 3)), *STUDY_FLAGS.split()]),
    ]:
        Path("user").mkdir(exist_ok=True)
        Path("user", name).write_text("window,start,label\n1,0,rest\n")
        before, result = read_files("user"), run_cli(*command, "--out", "user")
        assert (
            result.returncode == 1 and f"{name}: it may be your own" in result.stderr and read_files("user") == before
        )
    run_checked("predict", session_path, "--calibration", session_path, "--out", "lab")
    first = run_checked("evaluate", "lab", *FAST_FLAGS, "--out", "lab")
    resaved = Path("lab/results.csv").read_text().replace(",", ";")
    Path("lab/results.csv").write_text(resaved, encoding="utf-8-sig", newline="\r\n")
    assert "was edited" in run_cli("evaluate", "lab", *FAST_FLAGS, "--out", "lab").stderr
    assert run_checked("evaluate", "lab", *FAST_FLAGS) == first == run_checked("evaluate", session_path, *FAST_FLAGS)


def test_user_files_and_reports_are_not_overwritten():
    session_path = write_session("day.npz", 1)
    for name in ["tables.tex", "report.html", "report.json", "accuracy.svg"]:
        user_path = Path("user-" + name)
        user_path.mkdir()
        (user_path / name).write_text("mine")
        result = run_cli("evaluate", session_path, *FAST_FLAGS, "--out", user_path)
        assert result.returncode == 1 and f"{name}: it may be your own" in result.stderr
        assert read_files(user_path) == {name: "mine"}
    run_checked("evaluate", session_path, *FAST_FLAGS, "--out", "out")
    Path("out/report.json").rename("kept.json")
    run_checked("evaluate", session_path, *FAST_FLAGS, "--out", "out")
    Path("user.json").write_text('{"mine": 1}')
    for path in ["kept.json", "out/report.json", "new/report.json", "user.json"]:
        result = run_cli("evaluate", session_path, *FAST_FLAGS, "--episodes-out", path)
        assert result.returncode == 2 and "must not take the place" in result.stderr
    for seed in [1, 2]:
        run_checked("evaluate", session_path, *FAST_FLAGS, "--seed", seed, "--episodes-out", "new/episodes.json")


def test_features_overwrites_only_its_earlier_output_and_never_an_input():
    user_path, session_path = Path(write_session("user.npz", 1)), write_session("lab/day.npz", 2)
    before = user_path.read_bytes()
    result = run_cli("features", session_path, "--out", user_path)
    assert result.returncode == 1 and "it may be your own" in result.stderr and user_path.read_bytes() == before
    for _ in range(2):
        run_checked("features", session_path, "--out", "lab/saved.npz")
    assert np.array_equal(np.load("lab/saved.npz")["features"], np.load(session_path)["features"].astype("f4"))
    assert "none of the inputs" in run_cli("features", "lab", "--out", "lab/saved.npz").stderr


def test_study_and_evaluate_do_not_overwrite_each_other():
    subjects = [write_session(f"sub-{subject}.npz", subject) for subject in [1, 2, 3]]
    commands = {"study": STUDY_FLAGS.split(), "evaluate": FAST_FLAGS}
    for first, second in [commands, reversed(commands)]:
        run_checked(first, *subjects, *commands[first], "--out", first)
        before = read_files(first)
        result = run_cli(second, *subjects, *commands[second], "--out", first)
        assert result.returncode == 1 and "another command's results" in result.stderr
        assert read_files(first) == before


def test_session_split_reports_that_it_assumes_one_subject():
    paths = [write_session(name, seed) for seed, name in enumerate(["zelda.npz", "yusuf.npz"])]
    assert "taken as one person's" in run_checked("evaluate", *paths, *FAST_FLAGS, "--split", "session", "--out", "out")
    assert "Person 1, session 1 → Person 1, session 2" in read_files("out")["results.csv"]


def test_anonymised_classes_get_a_legend_and_results_as_input_are_rejected():
    for seed, name in enumerate(["zelda.edf", "yusuf.edf"]):
        write_edf(name, make_noise(4, 128 * 30, seed=seed))
    assert "Class 1 is zelda" in run_cli("evaluate", "zelda.edf", "yusuf.edf", *FAST_FLAGS, "--out", "out").stderr
    for path, message in [("out", "holds results"), ("out/report.json", "--rerun"), ("out/report.html", "report.json")]:
        assert message in get_error(path)
    assert run_cli("evaluate", "zelda.edf", "yusuf.edf", "--rerun", "out").returncode == 0
