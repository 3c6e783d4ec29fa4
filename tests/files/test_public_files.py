"""Compares public files with independent readers' output, and real recordings with their published features."""

import json
import re

import numpy as np
import pytest
from support import DATA_DIR, assert_close, export_features, needs_data, run_cli, run_inspect

pytestmark = needs_data
FILES_DIR = DATA_DIR / "format-files"
EXPECTED = json.loads((FILES_DIR / "expected.json").read_text()) if FILES_DIR.exists() else {}


def list_files_with(key):
    return [name for name, expected in EXPECTED.items() if isinstance(expected, dict) and key in expected]


@pytest.mark.parametrize("name", list_files_with("sample_rate"))
def test_recording_channels_samples_and_events_match_the_reference(name):
    expected, (parsed,) = EXPECTED[name], run_inspect(FILES_DIR / name)["recordings"]
    pyedflib_values = expected.get("pyedflib", {})
    if channels := pyedflib_values.get("channels", expected["channels"]):
        assert parsed["channels"] == channels
    else:
        assert len(parsed["channels"]) == expected["n_channels"]
    assert (parsed["sample_rate"], parsed["samples"]) == (expected["sample_rate"], expected["n_samples"])
    assert parsed["sample_rates"] == pyedflib_values.get(
        "sample_rates", [parsed["sample_rate"]] * len(parsed["channels"])
    )
    assert parsed["epochs"] == expected.get("n_epochs")
    assert parsed["first_microvolts"] == pytest.approx(expected["first_3_uV"], rel=1e-7, abs=1e-6)
    assert parsed["events"] == (
        expected.get("n_event_entries") or expected["n_annotations"] + expected.get("n_status_events", 0)
    )
    for actual, (onset, duration, label) in zip(
        parsed["first_events"], expected.get("first_annotations", []), strict=False
    ):
        assert actual == [pytest.approx(onset, abs=1e-6), pytest.approx(duration, abs=1e-6), label]
    codes = expected.get("status_events_sample_code", expected.get("first_markers_row_code", []))
    assert [
        [round(onset * parsed["sample_rate"]), int(code)] for onset, _, code in parsed["first_events"][: len(codes)]
    ] == codes


@pytest.mark.parametrize("name", list_files_with("values"))
def test_container_variables_match_the_reference(name):
    (parsed,) = run_inspect(FILES_DIR / name)["files"]
    actual = {variable["name"]: variable for variable in parsed["variables"]}
    leaves = {path: value for path, value in EXPECTED[name]["values"].items() if "fields" not in value}
    leaves = {path: value for path, value in leaves.items() if not re.match("cell|one reference", value["kind"])}
    assert len(actual) == len(leaves)
    for path, expected in leaves.items():
        spellings = [path, path.replace("(1)", ""), re.sub(r"\.(\w+)\{(\d)\}", r"(\2).\1", path)]
        variable = next(actual[spelling] for spelling in spellings if spelling in actual)
        if expected["kind"] == "char":
            assert variable["text"] == expected["rows"]
            continue
        assert variable["shape"] == expected["shape"]
        if expected["kind"] in ("sparse", "complex128"):
            assert variable["kind"].startswith("skipped")
            continue
        assert variable["sum"] == pytest.approx(expected.get("sum", 0), rel=1e-12)
        if "first_3_column_major" in expected or not expected.get("fortran_order"):
            assert variable["first"] == expected.get("first_3_column_major", expected.get("first_3_row_major", []))
        else:
            assert variable["first"] == list(np.load(FILES_DIR / name)[path].ravel("F")[:3])


@pytest.mark.parametrize("name", list_files_with("n_events"))
def test_bids_events_are_counted(name):
    expected, (parsed,) = EXPECTED[name], run_inspect(FILES_DIR / name)["files"]
    assert (parsed["columns"], parsed["events"]) == (expected["columns"], expected["n_events"])
    assert [event[0] for event in parsed["first_events"]] == expected["first_3_onsets"]
    assert parsed["event_counts"] == expected["trial_type_counts"]


def test_pickle_with_arbitrary_objects_is_rejected():
    result = run_cli("inspect", FILES_DIR / "npy-npz/py3-objarr.npz")
    assert result.returncode == 1
    assert re.search("would run .*range", result.stderr)


@pytest.mark.parametrize(("dataset", "flags"), [("eegmat", []), ("gameemo", ["--sample-rate", 128])])
def test_raw_files_give_the_published_features(dataset, flags):
    matches = json.loads((DATA_DIR / "data" / dataset / "raw/MATCH.json").read_text())
    published = np.load(DATA_DIR / "data" / dataset / matches[0]["features"])
    actual = export_features(*(DATA_DIR / "data" / dataset / "raw" / match["raw"] for match in matches), *flags)
    order = [list(actual["channels"]).index(name) for name in published["channels"]]
    rows = sum(match["rows"] for match in matches)
    assert_close(actual["features"][:, order], published["features"][:rows])
    assert list(actual["trials"]) == list(published["trials"][:rows])


def test_training_recording_is_detected_with_another_window_length():
    recordings = sorted((DATA_DIR / "data/eegmat/raw").glob("*.edf"))
    flags = ["--window-seconds", 2, "--methods", "protonet", "--shots", 1, "--episodes", 2, "--device", "cpu"]
    assert "used to train or choose the model" in run_cli("evaluate", *recordings, *flags).stdout
