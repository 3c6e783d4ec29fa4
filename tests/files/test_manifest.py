"""The manifest: each file's subject, class, order and options, and skipped files."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from support import (
    CHANNELS,
    DATA_DIR,
    FAST_FLAGS,
    export_features,
    get_error,
    inspect_session,
    list_trials,
    make_noise,
    needs_data,
    run_checked,
    run_cli,
    run_evaluate,
    run_inspect,
    write_edf,
    write_session,
    write_table,
)

CASES_DIR = DATA_DIR / "cases"
TRAIN_FLAGS = ["--method", "protonet", "--width", "4", "--train-episodes", "3", "--out", "model.safetensors"]


def write_samples(path, seed, row_count=768, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_table(path, columns | dict(zip(CHANNELS, make_noise(4, row_count, seed=seed), strict=True)))


def write_sessions(path, **columns):
    """Writes one file with a session for each entry of `columns`, which are `subject` or `session`."""
    count = len(next(iter(columns.values())))
    arrays = [dict(np.load(write_session("one.npz", seed))) for seed in range(count)]
    joined = {name: np.concatenate([session[name] for session in arrays]) for name in ("features", "labels", "trials")}
    np.savez(path, **joined, channels=CHANNELS, **{name: np.repeat(values, 72) for name, values in columns.items()})
    return path


def run_train(*arguments):
    result = run_cli("train", *arguments, *TRAIN_FLAGS)
    assert result.returncode == 0, result.stderr
    return result.stderr


def list_subjects(*arguments):
    return sorted({entry["person"] for entry in run_evaluate(*arguments)["data"]})


def find_check(findings, name):
    return next(check for check in findings["checks"] if check["name"] == name)


@needs_data
@pytest.mark.parametrize(
    ("name", "count"),
    [("people/dated", 3), ("people/hyphen", 3), ("people/folders", 4), ("defaults/uneven-depth-drops-people", 6)],
)
def test_every_subject_is_found_once(name, count):
    assert run_evaluate(CASES_DIR / name)["summary"]["name"] == f"Mean of {count} people"


@needs_data
def test_the_session_split_stays_within_a_subject():
    for findings in run_evaluate(CASES_DIR / "people/folders", "--split", "session")["sessions"]:
        earlier, later = map(Path, findings["name"].split(" → "))
        assert earlier.parent == later.parent and earlier.name.startswith("pre")


@needs_data
def test_study_requires_person_flag_for_ambiguous_subjects():
    result = run_cli(
        "study", CASES_DIR / "defaults/one-person-four-days", "--protocol", "inter", "--out", "study", *FAST_FLAGS
    )
    assert result.returncode == 1 and "--person" in result.stderr


@needs_data
def test_short_session_is_reported_and_the_others_are_averaged():
    report = run_evaluate(CASES_DIR / "defaults/one-short-session-no-mean")
    assert (report["summary"]["name"], report["summary"]["skipped_count"]) == ("Mean of 3 people", 1)
    assert "sub-09.npz" in report["notes"][0]


def test_mixed_formats_are_read_and_exports_count_skipped_files():
    write_session("data/sub-1.npz", 1, classes=("a", "b", "c"))
    events = [(4 * index, 4, label) for index, label in enumerate("abcbcacab")]
    write_edf("data/deep/er/sub-2.edf", make_noise(4, 36 * 128), events=events)
    write_edf("data/sub-1.edf", make_noise(4, 36 * 128, seed=1), events=events)
    Path("data/ann.pkl").write_text("not a pickle")
    report = run_evaluate("data", "--out", "out")
    assert (report["summary"]["name"], report["summary"]["skipped_count"]) == ("Mean of 2 people", 2)
    assert {row["skipped"] for row in csv.DictReader(Path("out/results.csv").read_text().splitlines())} == {"2"}
    for name in ("accuracy.svg", "tables.tex", "report.html"):
        assert "skipped: 2" in Path("out", name).read_text() and "ann.pkl" not in Path("out", name).read_text()


def test_a_manifest_overrides_paths_and_orders_sessions():
    for seed, name in enumerate(["sub-1", "sub-2", "monday", "friday"]):
        write_session(f"data/{name}.npz", seed)
    Path("who.csv").write_text(
        "Path;Subject;Order\r\nsub-1.npz;ann;2\r\ndata\\sub-2.npz;ann;1\r\nmonday.npz;bo;1\r\nfriday.npz;bo;2\r\n",
        encoding="utf-8-sig",
    )
    report = run_evaluate("data", "--manifest", "who.csv", "--split", "session")
    assert sorted(findings["name"] for findings in report["sessions"]) == [
        "monday.npz → friday.npz",
        "sub-2.npz → sub-1.npz",
    ]
    assert report["sessions"][0]["read"]["provenance"]["subject"] == "user"
    assert list_subjects("data", "who.csv") == ["ann", "bo"]


def test_printed_manifest_round_trips():
    for seed, name in enumerate(["S1_rest_1", "S1_task_2", "S1_rest_3", "S1_task_4"]):
        write_samples(f"data/{name}.csv", seed, time=np.arange(768) / 128)
    row = run_inspect("data")["manifest"][0]
    assert [(row[name]["value"], row[name]["origin"]) for name in ("subject", "class", "sample_rate")] == [
        ("S1", "inferred"),
        ("rest", "inferred"),
        ("128", "inferred"),
    ]
    assert "rest (inferred)" in run_checked("inspect", "data")
    Path("edited.csv").write_text(run_checked("inspect", "data", "--csv"))
    assert (
        run_evaluate("data", "--manifest", "edited.csv")["sessions"][0]["results"]
        == run_evaluate("data")["sessions"][0]["results"]
    )


def test_each_file_has_its_own_class_sample_rate_and_options():
    write_samples("a.csv", 0, 512)
    write_table("b.csv", dict(zip(["ch1", "ch2", "ch3", "ch4"], make_noise(4, 512), strict=True)))
    Path("files.csv").write_text('path,class,sample_rate,channels\na.csv,rest,128,\nb.csv,task,256,"Fp1,Fp2,O1,O2"\n')
    session = inspect_session("a.csv", "b.csv", "--manifest", "files.csv")
    assert (list_trials(session), session["channels"]) == ([("rest", 4), ("task", 2)], CHANNELS)


def test_runs_of_a_manifest_are_one_session():
    for seed, name in enumerate("xy"):
        write_session(f"{name}.npz", seed)
    Path("files.csv").write_text("path,subject,run\nx.npz,1,2\ny.npz,1,1\n")
    assert len(inspect_session("x.npz", "y.npz", "--manifest", "files.csv")["trials"]) == 18


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,subjet\na.npz,1\n", "unknown column `subjet`"),
        ("path,subject\nb.npz,1\n", "lists b.npz"),
        ("path,subject\na.npz,1\n./a.npz,2\n", "listed twice"),
        ("path,sample_rate\na.npz,fast\n", "line 2: sample_rate"),
        ("path,use\na.npz,test\n", 'line 2: use is "test"'),
        ("path,use\na.npz,skip\n", "skips every session"),
        ("path,part,use\na.npz,1,skip\n", "skips every session"),
        ("path,part,subject\na.npz,2,ann\n", "part 2 of a.npz, which holds 1 session"),
        ("path,part,subject\na.npz,0,ann\n", "line 2: part is 0"),
        ("path,part,subject\na.npz,1,ann\na.npz,1,bo\n", "a.npz (part 1) is listed twice"),
        ("path,part,class\na.npz,1,rest\n", "only subject, session and use"),
        ("subject,session\n1,1\n", "needs the columns `path`"),
    ],
)
def test_invalid_manifest_is_rejected_with_its_cause(text, message):
    Path("files.csv").write_text(text)
    assert message in get_error(write_session("a.npz", 0), "--manifest", "files.csv")


def test_path_order_is_not_time_order():
    paths = [f"data/{label}/{number}.csv" for number in range(4) for label in ("rest", "task")]
    for seed, path in enumerate(paths):
        write_samples(path, seed, time=np.arange(768) / 128)
    unknown = run_evaluate("data")["sessions"][0]
    assert find_check(unknown, "order")["flagged"] and unknown["results"][0]["low"] is None
    Path("order.csv").write_text("path,order\n" + "".join(f"{path},{index}\n" for index, path in enumerate(paths)))
    explicit = run_evaluate("data", "--manifest", "order.csv")["sessions"][0]
    for seed, path in enumerate(paths):
        write_samples(path, seed, time=1.7e9 + 60 * seed + np.arange(768) / 128)
    for findings, origin in [(explicit, "user"), (run_evaluate("data")["sessions"][0], "format")]:
        assert [label for label, _ in list_trials(findings["read"])] == ["rest", "task"] * 4
        assert findings["read"]["provenance"]["order"] == origin and findings["results"][0]["low"] is not None


def test_subjects_in_file_names_are_inferred_or_require_person_flag():
    for directory, subjects in [("codes", ["subjecta", "subjectb"]), ("names", ["ann", "bo"])]:
        for seed, (subject, label) in enumerate((s, label) for s in subjects for label in ("relaxed", "neutral")):
            write_samples(f"{directory}/{subject}-{label}-1.csv", seed, 2560, time=np.arange(2560) / 128)
    assert list_subjects("codes") == ["subjecta", "subjectb"]
    assert "--person" in get_error("names")
    assert list_subjects("names", "--person", "word-1") == ["ann", "bo"]


def test_short_files_with_jittered_times_get_one_sample_rate():
    for seed in range(6):
        times = np.arange(768) / (256 * (1 + 0.012 * (seed - 2.5)))
        write_samples(f"data/{seed}_{['rest', 'task'][seed % 2]}.csv", seed, time=times)
    assert {recording["sample_rate"] for recording in run_inspect("data")["recordings"]} == {256}


def test_labels_are_merged_into_classes():
    session = inspect_session(write_session("a.npz", 0), "--merge-classes", "ab=a+B")
    assert session["classes"] == ["ab", "c"] and session["windows"] == 72
    assert "no label x and y" in get_error("a.npz", "--merge-classes", "z=x+y")


def test_anonymised_subject_numbers_do_not_collide():
    write_sessions("all.npz", subject=["ann", "sub-01", "sub-03", "sub-04"])
    run_evaluate("all.npz", "--out", "out")
    assert [entry["person"] for entry in json.loads(Path("out/report.json").read_text())["data"]] == [
        "5",
        "1",
        "3",
        "4",
    ]


def test_predict_reads_each_file_with_its_own_options():
    write_samples("calibration.csv", 0, 1536, label=np.repeat(list("abab"), 384))
    write_table("recording.csv", dict(zip(["ch1", "ch2", "ch3", "ch4"], make_noise(4, 1280), strict=True)))
    Path("files.csv").write_text('path,sample_rate,channels\nrecording.csv,256,"Fp1,Fp2,O1,O2"\n')
    arguments = ["recording.csv", "--calibration", "calibration.csv", "--sample-rate", "128", "--manifest", "files.csv"]
    assert len(json.loads(run_checked("predict", *arguments, "--json"))["windows"]) == 5


def test_recordings_of_another_experiment_are_skipped_and_counted():
    for subject in (1, 2):
        write_session(f"data/sub-{subject}.npz", subject)
    for seed, name in enumerate(["rest", "task"]):
        write_edf(f"data/raw/{name}.edf", make_noise(4, 30 * 128, seed=seed))
    assert "rest.edf + task.edf: its classes differ" in run_evaluate("data")["notes"][0]
    report = json.loads(run_checked("study", "data", "--protocol", "online", "--out", "study", *FAST_FLAGS, "--json"))
    assert (len(report["sessions"]), report["groups"][0]["summary"]["skipped_count"]) == (2, 1)


def test_counters_within_each_class_are_not_time_order():
    for seed, (number, label) in enumerate((number, label) for number in range(4) for label in ("rest", "task")):
        write_edf(f"data/{number}_{label}.edf", make_noise(4, 768, seed=seed))
    assert find_check(run_evaluate("data")["sessions"][0], "order")["flagged"]


def test_manifest_template_is_printed_for_unreadable_files():
    Path("data").mkdir()
    for name in ("S1_a", "S1_b"):
        np.savetxt(f"data/{name}.txt", make_noise(512, 4))
    assert run_checked("inspect", "data", "--csv").splitlines()[1:] == [
        "data/S1_a.txt,S1,,,,,,",
        "data/S1_b.txt,S1,,,,,,",
    ]


def test_files_with_one_name_are_duplicates_only_in_parallel_directories():
    events = [(4 * index, 4, label) for index, label in enumerate("abcbcacab")]
    write_session("data/features/sub-1/day1/eeg.npz", 0)
    for seed, day in enumerate(["day1", "day2"]):
        write_edf(f"data/raw/sub-1/{day}/eeg.edf", make_noise(4, 36 * 128, seed=seed), events=events)
    assert [Path(session["name"]).parts[-2:] for session in run_inspect("data")["sessions"]] == [
        ("day1", "eeg.npz"),
        ("day2", "eeg.edf"),
    ]


def test_skipped_file_is_not_read_and_is_counted():
    for subject in range(3):
        write_session(f"data/sub-{subject}.npz", subject)
    Path("data/sub-3.npz").write_text("damaged")
    Path("data/manifest.csv").write_text("path,use\nsub-0.npz,\nsub-1.npz,train\nsub-2.npz,validate\nsub-3.npz,SKIP\n")
    report = run_evaluate("data")
    assert (report["summary"]["name"], report["summary"]["skipped_count"]) == ("Mean of 3 people", 1)
    assert report["notes"] == ["Skipped 1 file, as the manifest says. (data/sub-3.npz)"]
    study = json.loads(run_checked("study", "data", "--protocol", "online", "--out", "study", *FAST_FLAGS, "--json"))
    assert (len(study["sessions"]), study["groups"][0]["summary"]["skipped_count"]) == (3, 1)
    assert run_inspect("data")["manifest"][3]["role"] == {"value": "skip", "origin": "user"}
    assert len(export_features("data")["labels"]) == 3 * 72


def test_skipping_a_file_keeps_the_labels_of_the_others():
    paths = [f"{name}.edf" for name in "xyz"]
    for seed, path in enumerate(paths):
        write_edf(path, make_noise(4, 768, seed=seed))
    Path("files.csv").write_text("path,use\nx.edf,skip\ny.edf,\nz.edf,\n")
    assert inspect_session(*paths, "--labels", "a,b,c", "--manifest", "files.csv")["classes"] == ["b", "c"]


def test_training_takes_roles_from_the_manifest():
    paths = [write_session(f"sub-{subject}_ses-{day}.npz", 2 * subject + day) for subject in range(3) for day in (1, 2)]
    uses = ["validate", "", "", "skip", "", ""]
    Path("files.csv").write_text("path,use\n" + "".join(map("{},{}\n".format, paths, uses)))
    notes = run_train(*paths, "--manifest", "files.csv")
    assert f"Training on {paths[2]}, {paths[4]} and {paths[5]}." in notes and "Skipped 1 file" in notes
    assert f"Validating on {paths[0]} and {paths[1]}." in notes
    model = Path("model.safetensors").read_bytes()
    run_train(paths[2], *paths[4:], "--validate", *paths[:2])
    assert Path("model.safetensors").read_bytes() == model


def test_training_warns_of_a_shared_subject_and_of_different_classes():
    paths = [write_session("sub-1_ses-1.npz", 0), write_session("sub-1_ses-2.npz", 1, classes=("a", "b", "z"))]
    Path("files.csv").write_text(f"path,use\n{paths[0]},validate\n{paths[1]},train\n")
    notes = run_train(*paths, "--manifest", "files.csv")
    assert "Subject 1 both trains and validates" in notes and "classes differ" in notes
    result = run_cli("train", paths[0], "--validate", paths[1], "--manifest", "files.csv", *TRAIN_FLAGS)
    assert result.returncode == 1 and "is given for validation" in result.stderr


def test_joined_files_must_agree_on_their_use():
    for seed, name in enumerate(["rest", "task"]):
        write_edf(f"data/S1_{name}.edf", make_noise(4, 768, seed=seed))
    Path("files.csv").write_text("path,use\nS1_rest.edf,train\nS1_task.edf,validate\n")
    assert "need the same `use`" in get_error("data", "--manifest", "files.csv")


def test_parts_set_the_subject_and_use_of_one_session():
    write_sessions("all.npz", subject=["2", "10", "1"])
    rows = [(row["part"], row["subject"] and row["subject"]["value"]) for row in run_inspect("all.npz")["manifest"]]
    assert rows == [(None, None), (1, "1"), (2, "2"), (3, "10")]
    Path("files.csv").write_text("path,part,subject,use\nall.npz,1,,skip\nall.npz,3,2,\n")
    report = run_evaluate("all.npz", "--manifest", "files.csv")
    assert [(entry["name"], entry["person"], entry["session"]) for entry in report["data"]] == [
        ("all.npz (subject 2)", "2", 1),
        ("all.npz (subject 10)", "2", 2),
    ]
    assert report["notes"][0] == "Skipped 1 session, as the manifest says. (all.npz (part 1))"
    assert len(run_inspect("all.npz", "--manifest", "files.csv")["manifest"]) == 4
    saved = export_features("all.npz", "--manifest", "files.csv")
    assert (set(saved["subject"]), list(saved["session"][::72])) == ({"2"}, ["1", "2"])


def test_printed_parts_round_trip_and_follow_their_file():
    write_sessions("S1.npz", session=["1", "2"])
    template = run_checked("inspect", "S1.npz", "--csv")
    Path("files.csv").write_text(template)
    report, expected = run_evaluate("S1.npz", "--manifest", "files.csv"), run_evaluate("S1.npz")
    assert (report["data"], report["summary"]) == (expected["data"], expected["summary"])
    Path("files.csv").write_text(template.replace("S1.npz,,S1,", "S1.npz,,ann,"))
    assert list_subjects("S1.npz", "--manifest", "files.csv") == ["ann"]


def test_skipped_parts_select_the_calibration_session():
    write_sessions("S1.npz", session=["1", "2", "3"])
    Path("files.csv").write_text("path,part,use\nS1.npz,1,skip\nS1.npz,3,skip\n")
    arguments = [write_session("day2.npz", 1), "--calibration", "S1.npz", "--manifest", "files.csv", "--json"]
    labelling = json.loads(run_checked("predict", *arguments))
    assert labelling["calibration"] == "S1.npz (session 2)"
    assert all(window["in_calibration"] for window in labelling["windows"])


def test_files_without_a_stated_class_take_it_from_their_names_or_events():
    for seed, name in enumerate(["rest_1", "task_2", "rest_3"]):
        write_edf(f"names/{name}.edf", make_noise(4, 768, seed=seed))
        write_edf(f"events/{name}.edf", make_noise(4, 768, seed=seed), events=[(1, 4, "xyx"[seed])])
    Path("files.csv").write_text("path,class\nrest_1.edf,\ntask_2.edf,\nrest_3.edf,sleep\n")
    for directory, expected in [("names", [("rest", 6), ("task", 6)]), ("events", [("x", 4), ("y", 4)])]:
        assert list_trials(inspect_session(directory, "--manifest", "files.csv")) == [*expected, ("sleep", 6)]
