"""The baselines and representations on raw signals, against pyRiemann, MNE, SciPy and scikit-learn."""

import json
from pathlib import Path

import mne
import numpy as np
import pytest
from pyriemann.classification import MDM
from pyriemann.tangentspace import TangentSpace
from scipy import linalg, signal
from sklearn.covariance import ledoit_wolf, oas
from sklearn.cross_decomposition import CCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from support import BANDS, export_features, get_error, make_noise, run_checked, run_cli, write_edf

RATE = 128
NAMES = ["O1", "O2", "Oz", "P3", "P4", "Pz"]
FREQUENCIES = [8.57, 12, 17]


def write_recording(class_count=2, trial_seconds=3, amplitude=1.0, trials_per_class=8, source_gain=0.15):
    """Returns the windows, (windows, channels, samples). Each class adds a sinusoid and changes one source's power."""
    rng = np.random.default_rng(1)
    classes = np.concatenate([rng.permutation(class_count) for _ in range(trials_per_class)])
    sources = make_noise(len(classes), len(NAMES), trial_seconds * RATE)
    for trial, label in zip(sources, classes, strict=True):
        trial[label] *= 1 + source_gain * amplitude
        trial[-1] += (
            2.5
            * amplitude
            * np.sin(2 * np.pi * FREQUENCIES[label] * np.arange(trial.shape[1]) / RATE + rng.uniform(0, 7))
        )
    signals = (np.eye(len(NAMES)) + 0.3 * rng.standard_normal((len(NAMES),) * 2)) @ np.hstack(list(sources))
    events = [(index * trial_seconds, trial_seconds, f"{FREQUENCIES[label]} Hz") for index, label in enumerate(classes)]
    return write_edf("raw.edf", signals, RATE, NAMES, events).reshape(len(NAMES), -1, RATE).transpose(1, 0, 2)


def compute_coefficients(windows, low, high):
    """The real and imaginary Fourier coefficients from `low` to below `high` Hz, (windows, channels, samples)."""
    taper = signal.windows.tukey(RATE, 0.25, sym=False)
    spectra = np.fft.rfft(signal.detrend(windows, type="constant") * taper)[..., low:high]
    return np.concatenate([spectra.real, spectra.imag], -1)


def compare_predictions(predict, *flags, tolerance=0.004):
    """Compares evofa's confusion matrix with that of `predict(support windows by shot, labels, query windows)`."""
    arguments = ["evaluate", "raw.edf", "--shots=3", "--episodes=16", "--permutations=0", "--target=0", "--json"]
    findings = json.loads(run_checked(*arguments, "--episodes-out=episodes.json", *flags))["sessions"][0]
    session = json.loads(Path("episodes.json").read_text())["sessions"][0]
    trials, labels = np.array(session["trials"]), np.array(session["labels"])
    rows = [[window] for window in range(len(trials))]
    if session.get("unit") == "trial":
        rows = [np.flatnonzero(trials == trial) for trial in np.unique(trials)]
    counts = np.zeros((trials.max() + 1, labels.max() + 1))
    for episode in session["points"][0]["episodes"]:
        support, queries = ([rows[row] for row in episode[key]] for key in ("support", "queries"))
        predictions = predict(support, [labels[row[0]] for row in support], queries)
        np.add.at(counts, ([trials[row[0]] for row in queries], predictions), 1)
    is_queried, classes = counts.any(1), labels[np.unique(trials, return_index=True)[1]]
    fractions = counts[is_queried] / counts[is_queried].sum(1, keepdims=True)
    expected = np.array([fractions[classes[is_queried] == label].mean(0) for label in np.unique(labels)])
    assert 1 / len(expected) + 0.03 < expected.diagonal().mean() < 0.99, "the case must be neither null nor trivial"
    np.testing.assert_allclose(findings["results"][0]["confusion"], expected, atol=tolerance)


def join_windows(coefficients, rows):
    return np.array([np.hstack(list(coefficients[row])) for row in rows])


@pytest.mark.parametrize(("class_count", "unit"), [(2, "window"), (3, "trial")])
@pytest.mark.parametrize("method", ["mdm", "tangent-lr"])
def test_riemannian_baselines_match_pyriemann(method, class_count, unit):
    coefficients = compute_coefficients(write_recording(class_count), 8, 30)
    pipeline = MDM() if method == "mdm" else make_pipeline(TangentSpace(), LogisticRegression(tol=1e-8, max_iter=1000))

    def predict(support, labels, queries):
        train, test = (
            np.array([oas(row.T, assume_centered=True)[0] for row in join_windows(coefficients, rows)])
            for rows in (support, queries)
        )
        return pipeline.fit(train, np.array(labels)).predict(test)

    compare_predictions(predict, f"--methods={method}", f"--unit={unit}")


@pytest.mark.parametrize("unit", ["window", "trial"])
def test_csp_matches_mne_and_scikit_learn(unit):
    coefficients = compute_coefficients(write_recording(), 8, 30)

    def predict(support, labels, queries):
        labels, train = np.array(labels), join_windows(coefficients, support)
        with mne.use_log_level("ERROR"):
            parameters = {"oas": {"assume_centered": True, "store_precision": False}}
            csp = mne.decoding.CSP(4, reg="oas", log=True, cov_method_params=parameters).fit(train, labels)
        train, test = csp.transform(train), csp.transform(join_windows(coefficients, queries))
        means = np.array([train[labels == label].mean(0) for label in (0, 1)])
        scale = (train - means[labels]).std(0)
        covariance = ledoit_wolf((train - means[labels]) / scale, assume_centered=True)[0]
        offsets = (test[:, None] - means) / scale
        return np.einsum("qci,ij,qcj->qc", offsets, np.linalg.inv(covariance), offsets).argmin(1)

    compare_predictions(predict, "--methods=csp-lda", f"--unit={unit}")


@pytest.mark.parametrize("unit", ["window", "trial"])
def test_cca_matches_scikit_learn(unit):
    windows = write_recording(3, amplitude=0.8 if unit == "trial" else 1.8)
    coefficients = compute_coefficients(windows, 1, 50)
    names = [
        trial["class"] for trial in json.loads(run_checked("inspect", "raw.edf", "--json"))["sessions"][0]["trials"]
    ]

    def correlate(row, hertz):
        phases = 2 * np.pi * hertz * (np.arange(len(row) * RATE) / RATE).reshape(len(row), 1, RATE)
        waves = np.concatenate([wave(harmonic * phases) for harmonic in (1, 2) for wave in (np.sin, np.cos)], 1)
        # With their negatives appended, the samples have the zero mean that scikit-learn would impose.
        pair = [np.hstack([*part, *-part]).T for part in (coefficients[row], compute_coefficients(waves, 1, 50))]
        return np.corrcoef(*(scores.T for scores in CCA(1, max_iter=5000, tol=1e-10).fit_transform(*pair)))[0, 1]

    cache = {}

    def predict(_support, _labels, queries):
        for row in queries:
            if row[0] not in cache:
                cache[row[0]] = np.argmax([correlate(row, float(name[:-3])) for name in dict.fromkeys(names)])
        return [cache[row[0]] for row in queries]

    compare_predictions(predict, "--methods=cca", f"--unit={unit}")


def compare_representation(name, windows, compute_features):
    """In the online split, each class's first trial is the calibration."""
    powers = (np.abs(compute_coefficients(windows[:40], 1, 50)) ** 2).sum(1).reshape(40, 2, -1).sum(1)
    powers = (powers / np.sort(powers, 0)[20]).sum(1)
    features = compute_features(np.minimum(np.sort(powers)[20] / powers, 1))

    def predict(support, labels, queries):
        means = [features[np.ravel(support)[np.array(labels) == label]].mean(0) for label in (0, 1)]
        return ((features[np.ravel(queries)][:, None] - means) ** 2).sum(2).argmin(1)

    compare_predictions(predict, "--methods=nearest-mean", f"--representation={name}", "--split=online", tolerance=0.01)


def average_covariance(coefficients, weights):
    return np.einsum("w,wis,wjs->ij", weights, coefficients[:40], coefficients[:40]) / (40 * coefficients.shape[2])


def test_covariance_representation_matches_pyriemann():
    windows = write_recording(trial_seconds=20, amplitude=2.5, trials_per_class=3)

    def compute_features(weights):
        features = []
        for edges in BANDS.values():
            coefficients = compute_coefficients(windows, *edges)
            reference, sample_count = average_covariance(coefficients, weights), coefficients.shape[2]
            covariances = 0.7 * coefficients @ coefficients.transpose(0, 2, 1) / sample_count + 0.3 * reference
            features.append(TangentSpace().fit(reference[None]).transform(covariances) * np.sqrt(sample_count / 2))
        return np.hstack(features)

    compare_representation("covariance", windows, compute_features)


def test_spectrum_representation_matches_scipy():
    windows = write_recording(trial_seconds=20, amplitude=2, trials_per_class=3)

    def compute_features(weights):
        bins = {hertz: compute_coefficients(windows, hertz, hertz + 1) for hertz in range(1, 50)}
        covariances, features = {hertz: average_covariance(part, weights) for hertz, part in bins.items()}, []
        for hertz in range(3, 48):
            noise = np.mean([covariances[hertz + offset] for offset in (-2, -1, 1, 2)], 0)
            filters = linalg.eigh(covariances[hertz], noise)[1][:, -2:]
            level = np.mean([(filters.T @ bins[hertz + offset]) ** 2 for offset in (-2, -1, 1, 2)], (0, 3))
            features.append(np.linalg.norm(filters.T @ bins[hertz], axis=2) / np.sqrt(np.maximum(level / 2, 1)))
        return np.hstack(features)

    compare_representation("spectrum", windows, compute_features)


def test_baselines_say_why_they_cannot_run():
    write_recording()
    export_features("raw.edf")
    for arguments, expected in [
        (["saved/features.npz", "--methods=csp-lda"], "raw signals are needed"),
        (["raw.edf", "--methods=cca", "--merge-classes=left=12 Hz"], '"left" states no frequency'),
        (["raw.edf", "--methods=cca", "--bands=alpha:10-14"], "8.57 Hz lies outside --bands"),
        (["raw.edf", "--methods=mdm", "--drop-bands=alpha,beta"], "between 8 and 30 Hz"),
        (["raw.edf", "--representation=sources", "--bands=delta"], "between 8 and 31 Hz"),
    ]:
        result = run_cli("evaluate", *arguments, "--shots=1", "--episodes=2", "--permutations=0", "--target=0")
        assert expected in result.stderr + result.stdout, arguments
    assert "--representation cannot apply" in get_error("saved/features.npz", "--representation=spectrum")


@pytest.mark.parametrize("flags", [["--reference=average"], ["--pick-channels=Oz"], ["--window-seconds=3"]])
def test_default_method_copes_with_low_rank_and_single_window_trials(flags):
    write_recording(amplitude=5)
    report = json.loads(
        run_checked("evaluate", "raw.edf", "--methods=calibrated", "--shots=5", "--episodes=16", "--json", *flags)
    )
    assert report["sessions"][0]["results"][0]["accuracy"] > 0.7


def test_frequencies_in_class_names_help_unless_the_shots_refute_them():
    write_recording(trials_per_class=20, source_gain=0)
    flags = ["--methods=calibrated", "--shots=1,40", "--episodes=60", "--permutations=0", "--target=0", "--json"]
    named, unnamed, swapped = (
        json.loads(run_checked("evaluate", "raw.edf", *flags, f"--merge-classes={names}"))["sessions"][0]
        for names in ("f12Hz=12 Hz", "a=12 Hz,b=8.57 Hz", "f12Hz=8.57 Hz,f8.57Hz=12 Hz")
    )
    assert "class names" in named["curves"][0]["detail"] and "uses_frequencies" not in unnamed["curves"][0]
    assert named["results"][0]["accuracy"] > unnamed["results"][0]["accuracy"] + 0.03
    assert swapped["results"][1]["accuracy"] > unnamed["results"][1]["accuracy"] - 0.03


def test_predict_combines_the_representations():
    write_recording(amplitude=2, trials_per_class=12)
    labelling = json.loads(run_checked("predict", "raw.edf", "--calibration=raw.edf", "--first-trials=12", "--json"))
    trials = json.loads(run_checked("inspect", "raw.edf", "--json"))["sessions"][0]["trials"]
    expected = np.repeat([trial["class"] for trial in trials], 3)
    assert "narrow-band" in labelling["saw"]
    accuracy = np.mean((np.array([window["label"] for window in labelling["windows"]]) == expected)[36:])
    confidence = np.mean([max(window["probabilities"]) for window in labelling["windows"][36:]])
    assert accuracy > 0.85 and abs(confidence - accuracy) < 0.1


def test_trial_length_does_not_reveal_the_class():
    lengths = np.random.default_rng(0).permutation([2, 6] * 20)
    events = [(6 * index, int(length), f"class {length}") for index, length in enumerate(lengths)]
    write_edf("raw.edf", 0.7 ** np.arange(6)[:, None] * make_noise(6, 240 * RATE), RATE, NAMES, events)
    flags = ["--unit=trial", "--methods=calibrated,mdm,tangent-lr", "--shots=5", "--episodes=40", "--target=0"]
    findings = json.loads(run_checked("evaluate", "raw.edf", *flags, "--permutations=0", "--json"))["sessions"][0]
    assert any("first 2 windows" in warning for warning in findings["warnings"])
    assert all(score["accuracy"] < 0.65 for score in findings["results"]), findings["results"]


def test_exports_state_the_trial_unit():
    write_recording()
    flags = ["--methods=calibrated", "--shots=2", "--episodes=8", "--permutations=0", "--band-pass=2-45"]
    for unit in ("window", "trial", "trial"):
        result = run_cli("evaluate", "raw.edf", *flags, f"--unit={unit}", f"--out={unit}")
        assert result.returncode == 0 and "Only band entropy" not in result.stderr, result.stderr
    header, row = Path("trial/results.csv").read_text().splitlines()
    assert (header.split(",")[-1], row.split(",")[-1]) == ("unit", "trial")
    assert "trials as shots" in Path("trial/tables.tex").read_text()
    assert "labelled trials per class" in Path("trial/accuracy.svg").read_text()
    comparison = run_cli("compare", "window/report.json", "trial/report.json")
    assert "a whole trial in others" in comparison.stdout + comparison.stderr
