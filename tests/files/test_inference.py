"""Statistical validity of permutation tests, confidence intervals and headlines."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from support import (
    CHANNELS,
    DATA_DIR,
    EVOFA,
    get_error,
    inspect_session,
    make_noise,
    needs_data,
    run_checked,
    run_evaluate,
    write_session,
    write_table,
)

sys.path.append(str(Path(__file__).parents[2] / "benches"))
import validity

CASES_DIR = DATA_DIR / "cases"
TEST_FLAGS = ["--methods", "calibrated", "--shots", "5", "--device", "cpu"]


def run_permutation_test(*arguments):
    report = json.loads(run_checked("evaluate", *arguments, *TEST_FLAGS, "--json"))
    return report["summary"] or report["sessions"][0]


def list_flagged(findings):
    return [check["name"] for check in findings["checks"] if check["flagged"]]


def write_epochs(path, trial_offset, trial_count=12, has_trial_column=False):
    """Trials without signal, cut into epochs of four windows and shuffled."""
    rng = np.random.default_rng(0)
    epoch_trials = rng.permutation(np.repeat(np.arange(trial_count), 96 // trial_count))
    rows = np.repeat(epoch_trials, 4)
    values = trial_offset * rng.standard_normal((trial_count, 4, 5))[rows] + rng.standard_normal((len(rows), 4, 5))
    trials = {"trials": np.repeat(np.arange(96), 4)} if has_trial_column else {}
    np.savez(path, features=values, labels=rows % 2, **trials)
    return path


@pytest.mark.parametrize("number", [2, 7, 9, 11, 20, 21])
def test_validity_benchmark_subset_meets_its_bounds(number):
    scenario = validity.SCENARIOS[number - 1]
    rates = validity.measure_scenario(scenario, run_count=100, program=EVOFA)
    assert rates.rejected > 0.8 if scenario.effect else rates.rejected <= 0.09
    assert rates.tested == 0 if scenario.order == "one block" else rates.covered >= 0.9
    assert rates.tested >= 0.97 or scenario.order not in ("random", "rounds")


@pytest.mark.parametrize("number", [13, 14])
def test_intervals_over_subjects_allow_for_shared_stimuli(number):
    assert validity.measure_scenario(validity.SCENARIOS[number - 1], run_count=40, program=EVOFA).covered >= 0.9


@needs_data
def test_drift_is_not_significant():
    assert run_permutation_test(CASES_DIR / "statistics/random-order.npz")["tests"][0]["p"] > 0.05
    blocked = run_permutation_test(CASES_DIR / "statistics/baseline-first.npz")
    assert "blocks" in list_flagged(blocked) and not blocked["tests"] and blocked["results"][0]["low"] is None


@needs_data
@pytest.mark.parametrize(
    ("name", "true_accuracy"), [("ceiling.npz", 0.913), ("lapse.npz", 0.93), ("perfect", 0.7), ("clips", 1 / 3)]
)
def test_interval_covers_the_true_accuracy(name, true_accuracy):
    score = run_permutation_test(CASES_DIR / "statistics" / name)["results"][0]
    assert score["low"] <= true_accuracy <= score["high"]


@needs_data
def test_a_recording_length_is_recommended_only_if_its_interval_reaches_the_target():
    path = CASES_DIR / "statistics/lapse.npz"
    assert "cannot show that any length reaches 95%" in run_checked("evaluate", path, *TEST_FLAGS, "--target", "95")
    untimed, timed = (run_permutation_test(path, *flags)["lengths"] for flags in ([], ["--window-seconds", "4"]))
    assert untimed["enough_seconds"] is None and untimed["tried"][-1]["windows"] * 4 == timed["tried"][-1]["seconds"]
    assert f"record {untimed['enough_windows']} window" in run_checked("evaluate", path, *TEST_FLAGS)


@needs_data
def test_headline_states_the_test_outcome():
    for name, outcome in [
        ("random-order.npz", "does not show"),
        ("ceiling.npz", "test shows"),
        ("baseline-first.npz", "no test"),
    ]:
        assert outcome in run_checked("evaluate", CASES_DIR / "statistics" / name, *TEST_FLAGS).splitlines()[1]


@needs_data
def test_flat_or_bad_channel_is_dropped():
    with_dropout = run_evaluate(CASES_DIR / "statistics/electrode-dies.edf")["sessions"][0]
    assert "F4" not in with_dropout["read"]["channels"] and "F4" in " ".join(with_dropout["read"]["flags"])
    reference = run_evaluate(CASES_DIR / "statistics/electrode-lives.edf", "--drop-channels", "F4")["sessions"][0]
    assert with_dropout["results"][1]["accuracy"] == pytest.approx(reference["results"][1]["accuracy"], abs=0.01)
    marked = run_evaluate(CASES_DIR / "defaults/bids-bad-channel")["sessions"][0]
    assert "Fp1" not in marked["read"]["channels"] and marked["results"][1]["accuracy"] < 0.6


@needs_data
def test_shuffled_epochs_require_a_trial_column():
    path = CASES_DIR / "defaults/no-signal-shuffled-epochs.csv"
    assert "--trial-column" in get_error(path)
    assert run_evaluate(path, "--trial-column", "none")["sessions"][0]["headline"] is None
    assert run_permutation_test(CASES_DIR / "defaults/no-signal-same-rows-in-order.csv")["tests"][0]["p"] > 0.05


def test_epochs_numbered_as_trials_invalidate_the_score():
    findings = run_permutation_test(write_epochs("epochs.npz", trial_offset=0.7, has_trial_column=True))
    assert "independence" in list_flagged(findings) and not findings["tests"]
    assert "This score is void" in run_checked("evaluate", "epochs.npz", *TEST_FLAGS)


def test_inferred_trials_without_offsets_support_no_test():
    findings = run_permutation_test(write_epochs("epochs.npz", trial_offset=0.7, trial_count=2))
    assert "trials" in list_flagged(findings) and not findings["tests"] and findings["results"][0]["low"] is None


def test_one_window_per_explicit_trial_uses_the_trial_split():
    labels, values = np.random.default_rng(0).permutation(np.arange(40) % 2), make_noise(40, 4, 5)
    write_table(
        "rows.csv",
        {"label": labels, "trial": range(40)}
        | {f"{name}_alpha": values[:, index, 0] for index, name in enumerate(CHANNELS)},
    )
    np.savez("arrays.npz", X=values[:, None], y=labels)
    for arguments in (["rows.csv"], ["arrays.npz", "--axes", "trials,windows,channels,bands"]):
        findings = run_evaluate(*arguments)["sessions"][0]
        assert (findings["headline"], len(findings["read"]["trials"])) == ("trial", 40)
        assert "smoothing" not in list_flagged(findings)


def test_trial_order_checks_do_not_apply_to_deap():
    ratings = np.repeat([2.0, 8, 2, 8, 2, 8, 2, 8], 5)
    np.savez("s01.npz", data=make_noise(40, 40, 8064).astype(np.float32), labels=np.tile(ratings[:, None], 4))
    findings = run_permutation_test("s01.npz", "--window-seconds", "6")
    assert len(findings["read"]["trials"]) == 40 and findings["tests"] and findings["results"][0]["low"] is not None
    assert "unknown" in next(check["text"] for check in findings["checks"] if check["name"] == "order")
    run_checked("features", "s01.npz", "--window-seconds", "6", "--out", "saved.npz")
    assert len(inspect_session("saved.npz")["trials"]) == 40


def test_rounded_copy_is_detected_as_a_duplicate_session():
    arrays = dict(np.load(write_session("sub-1_ses-1.npz", 0)))
    np.savez("sub-1_ses-2.npz", **arrays | {"features": arrays["features"].round(1)})
    assert "it is a copy of" in get_error(".", "--split", "session")
