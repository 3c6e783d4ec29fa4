"""Custom arrays and tables: an unambiguous layout is inferred, and an ambiguous one requires flags."""

import pickle
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
from scipy.io import savemat
from support import (
    BANDS,
    CHANNELS,
    assert_close,
    compute_entropy,
    export_features,
    get_error,
    inspect_session,
    join_notes,
    list_trials,
    make_noise,
    run_evaluate,
    run_inspect,
    write_table,
)

LABELS = np.repeat([0, 1, 1, 0, 1, 0], 8)
TRIALS = np.repeat(np.arange(6), 8)
VALUES = make_noise(48, 4, 5).round(4)
COLUMNS = {f"{c}_{band}": VALUES[:, i, j] for i, c in enumerate(CHANNELS) for j, band in enumerate(BANDS)}


def write_v73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            dataset = file.create_dataset(name, data=np.atleast_2d(value).T, compression="gzip")
            dataset.attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def write_hdf5(path, variables):
    with h5py.File(path, "w") as file:
        file.update(variables)


WRITERS = {
    "v5.mat": savemat,
    "struct.mat": lambda path, variables: savemat(path, {"dataset": variables}, do_compression=True),
    "v73.mat": write_v73,
    "plain.h5": write_hdf5,
    "custom.npz": lambda path, variables: np.savez(path, **variables),
    "dict.npy": np.save,
    "lists.pkl": lambda path, variables: Path(path).write_bytes(
        pickle.dumps({k: v.tolist() for k, v in variables.items()})
    ),
} | {
    f"protocol-{n}.pkl": lambda path, variables, n=n: Path(path).write_bytes(pickle.dumps(variables, n))
    for n in range(6)
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_container_gives_the_same_features(name):
    WRITERS[name](name, {"de": VALUES.transpose(1, 0, 2), "label": LABELS, "trial": TRIALS})
    saved = export_features(name)
    assert_close(saved["features"], VALUES)
    assert (list(saved["labels"]), list(saved["trials"])) == (list(LABELS), list(TRIALS))
    assert "as channels, windows, bands" in join_notes(inspect_session(name))


def test_mat_v4_and_a_label_among_the_columns():
    savemat("old.mat", {"m": np.c_[VALUES.reshape(48, 20), LABELS]}, format="4")
    assert "--label-column m:21 | none" in get_error("old.mat")
    assert_close(
        export_features("old.mat", "--label-column", "m:21", "--channels", ",".join(CHANNELS))["features"], VALUES
    )


def test_arrays_in_separate_files_form_one_session():
    np.save("s01_X.npy", VALUES)
    np.save("s01_y.npy", np.eye(2)[LABELS])
    session = inspect_session(".")
    assert list_trials(session) == [("0", 8), ("1", 16), ("0", 8), ("1", 8), ("0", 8)]
    assert "each run of one label" in join_notes(session)


def test_each_ambiguity_error_names_the_flag_that_resolves_it():
    values = make_noise(48, 4, 3)
    savemat(
        "custom.mat",
        {"a": values, "b": make_noise(7, 9), "mood": LABELS, "clip": TRIALS, "names": np.array(CHANNELS, object)},
    )
    flags = []
    for flag, value in {
        "variable": "a",
        "label-column": "mood",
        "axes": "windows,channels,bands",
        "trial-column": "clip",
    }.items():
        message = get_error("custom.mat", *flags)
        assert f"--{flag}" in message
        assert value in message.split(f"--{flag}")[1]
        flags += [f"--{flag}", value]
    saved = export_features("custom.mat", *flags)
    assert_close(saved["features"], values)
    assert (list(saved["channels"]), list(saved["trials"])) == (CHANNELS, list(TRIALS))


def test_numbered_arrays_are_trials_in_numeric_order():
    arrays = [make_noise(4, 256 + 128 * (n % 2), seed=n) for n in range(12)]
    savemat(
        "custom.mat", dict(sorted((f"clip{n + 1}", x) for n, x in enumerate(arrays))) | {"y": [0, 1] * 6, "fs": 128}
    )
    assert_close(export_features("custom.mat")["features"], np.concatenate([compute_entropy(x, 128) for x in arrays]))
    assert list_trials(inspect_session("custom.mat")) == [("0", 2), ("1", 3)] * 6


def test_epochs_are_trials_only_with_the_axes_flag():
    arrays, labels = make_noise(40, 4, 256), np.random.default_rng(0).integers(2, size=40)
    np.savez("epochs.npz", X=arrays, y=labels, sfreq=128)
    assert "windows,channels,samples | trials,channels,samples" in get_error("epochs.npz")
    assert len(inspect_session("epochs.npz", "--axes", "trials,channels,samples")["trials"]) == 40
    assert inspect_session("epochs.npz", "--axes", "windows,channels,samples")["shuffled"]
    assert_close(
        export_features("epochs.npz", "--axes", "windows,channels,samples")["features"][3],
        compute_entropy(arrays[3], 128, 2)[0],
    )


def generate_table_variants():
    rows = [
        ["label", "trial", *COLUMNS],
        *zip(np.array(["rêve", "éveil"])[LABELS], TRIALS, *COLUMNS.values(), strict=False),
    ]
    lines = [",".join(map(str, row)) for row in rows]
    clean = "\n".join(lines) + "\n"
    texts = {
        "clean": clean,
        "decimal commas": clean.replace(",", ";").replace(".", ","),
        "a mark": "\ufeff" + clean,
        "CRLF": clean.replace("\n", "\r\n"),
        "a title": "Pilot study; day 1, 2027\n\n" + clean,
        "empty rows": "\n,,,\n\n".join(lines),
        "letter case": "\n".join([lines[0].upper(), *lines[1:]]),
        "an index": "\n".join(f"{n - 1 if n else ''},{line}" for n, line in enumerate(lines)),
        "R's row names": "\n".join(f'"{n}",{line}' if n else line for n, line in enumerate(lines)),
        "a total": clean + "Total,," + ",".join(["1.5"] * 20),
    }
    yield from ((name, text.encode()) for name, text in texts.items())
    yield "UTF-16", clean.replace(",", "\t").encode("utf-16")
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes", "only"])
    sheet = workbook.create_sheet("features")
    for row in [["A title"], [], *rows]:
        sheet.append(list(row))
    workbook.save("book.xlsx")
    yield "a workbook", Path("book.xlsx").read_bytes()


def test_table_variants_give_the_same_report():
    reports = {}
    for name, content in generate_table_variants():
        Path("table.csv").write_bytes(content)
        (report,) = run_evaluate("table.csv")["sessions"]
        reports[name] = (report["results"], report["read"]["trials"], report["read"]["channels"])
        assert reports[name] == reports["clean"], name
    assert len(reports) == 12


def test_ambiguous_columns_require_flags_and_metadata_columns_are_not_features():
    columns = {"": range(48)} | {f"f{n}": column for n, column in enumerate(COLUMNS.values(), 1)}
    write_table("custom.csv", columns | {"video": TRIALS, "valence": 2.5 + 4 * LABELS + TRIALS / 10, "emotion": LABELS})
    assert "--label-column video | valence | emotion" in get_error("custom.csv")
    assert "--trial-column video | valence | none" in get_error("custom.csv", "--label-column", "emotion")
    saved = export_features("custom.csv", "--label-column", "valence", "--threshold", 5, "--trial-column", "video")
    assert_close(saved["features"].reshape(48, 4, 5), VALUES)
    assert (list(saved["labels"]), list(saved["classes"])) == (list(LABELS), ["low valence", "high valence"])
    assert run_evaluate("saved/features.npz")["sessions"][0]["results"][0]["split"] == "trial"


def test_shuffled_rows_get_only_the_optimistic_split():
    order = np.random.default_rng(0).permutation(48)
    write_table("custom.csv", {name: column[order] for name, column in (COLUMNS | {"label": LABELS}).items()})
    (report,) = run_evaluate("custom.csv")["sessions"]
    assert {result["split"] for result in report["results"]} == {"window"}
    assert "No held-out score can be had" in " ".join(report["warnings"])


def test_missing_values_are_rejected_or_dropped_and_flat_channels_are_flagged():
    values = VALUES.copy()
    values[3, 0, 0], values[:, 2] = np.nan, 1
    np.savez("custom.npz", features=values, labels=LABELS, channels=["EEG FP1-REF", "Fp2.", "EEG.O1", "T4"])
    assert "--drop-missing" in get_error("custom.npz")
    session = inspect_session("custom.npz", "--drop-missing")
    assert session["flags"] == ["Left out 1 of 48 windows with missing values.", "Flat throughout: O1."]
    assert session["channels"] == ["Fp1", "Fp2", "O1", "T8"]


def write_constant_trials(path, seed, signal=0.0):
    labels = np.repeat([0, 1] * 5, 20)
    values = np.repeat(make_noise(10, 4, 5, seed=seed), 20, axis=0) + make_noise(200, 4, 5, seed=seed + 1000) / 100
    np.savez(path, features=values + signal * labels[:, None, None], labels=labels)


def get_accuracy(report, split):
    return next(result["accuracy"] for result in report["results"] if (result["split"], result["shots"]) == (split, 5))


def test_constant_trials_score_near_chance_and_the_window_split_is_optimistic():
    for subject in range(20):
        write_constant_trials(f"sub-{subject}.npz", subject)
    summary = run_evaluate(".")["summary"]
    assert get_accuracy(summary, "trial") == pytest.approx(0.5, abs=0.1)
    assert get_accuracy(summary, "window") > 0.75
    assert [(panel["split"], panel["claim"] == "optimistic") for panel in summary["panels"]] == [
        ("trial", False),
        ("window", True),
    ]


def test_subjects_are_scored_individually_with_a_mean_and_interval():
    for subject, signal in enumerate([0, 0, 100]):
        write_constant_trials(f"sub-{subject}.npz", subject, signal)
    report = run_evaluate(".")
    accuracies = [get_accuracy(findings, "trial") for findings in report["sessions"]]
    mean = next(result for result in report["summary"]["results"] if (result["split"], result["shots"]) == ("trial", 5))
    assert accuracies[2] == 1 > max(accuracies[:2])
    assert mean["accuracy"] == pytest.approx(np.mean(accuracies))
    assert mean["low"] < mean["accuracy"] < mean["high"]


def test_subject_list_beside_the_data_is_skipped():
    np.savez("sub-1.npz", features=VALUES, labels=LABELS)
    write_table("people.csv", {"Subject": ["a", "b"], "Age": [20, 30]})
    assert "Passed over 1 file as holding no EEG. (people.csv)" in join_notes(run_inspect(".")["sessions"][0])


def test_named_column_is_not_a_feature_and_participant_column_gives_subjects():
    columns = {f"f{n}": column for n, column in enumerate(COLUMNS.values())}
    write_table(
        "custom.csv", columns | {"rt": LABELS + make_noise(48) / 50, "label": LABELS, "participant": TRIALS // 3}
    )
    sessions = run_inspect("custom.csv")["sessions"]
    assert [(len(session["channels"]), session["windows"]) for session in sessions] == [(20, 24)] * 2


def test_fieldtrip_label_field_gives_channel_names():
    arrays = np.empty(4, object)
    arrays[:] = [make_noise(4, 256 + 128 * (n % 2), seed=n) for n in range(4)]
    fields = {"label": np.array(CHANNELS, object), "trial": arrays, "fsample": 128, "trialinfo": [1, 2, 1, 2]}
    savemat("ft.mat", {"data": fields | {"sampleinfo": np.arange(8).reshape(4, 2) + 1}})
    assert "--label-column data.trialinfo" in get_error("ft.mat")
    session = inspect_session("ft.mat", "--label-column", "data.trialinfo")
    assert (session["channels"], list_trials(session)) == (CHANNELS, [("1", 2), ("2", 3)] * 2)
