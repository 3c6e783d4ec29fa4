"""Simulated files in the layouts of the published data sets."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from support import (
    SEED_LABELS,
    assert_close,
    compute_entropy,
    export_features,
    get_error,
    inspect_session,
    join_notes,
    list_trials,
    make_noise,
    run_inspect,
)

SEED_SECONDS = [235, 233, 206, 238, 185, 195, 237, 216, 265, 237, 235, 233, 235, 238, 206]
SEED_IV_SESSION_2 = [55, 25, 34, 36, 53, 27, 34, 46, 34, 20, 60, 12, 36, 27, 44, 15, 46, 49, 45, 10, 37, 44, 24, 19]


def write_seed(path, lengths=(2,) * 15, seed=0):
    """Writes the variables in lexicographic order. Returns each feature's trials as (windows, rows, bands)."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    kinds = {"de_LDS": 62, "de_movingAve": 62, "dasm_LDS": 27}
    arrays = {
        kind: [make_noise(length, rows, 5, seed=(seed, index, trial)) for trial, length in enumerate(lengths)]
        for index, (kind, rows) in enumerate(kinds.items())
    }
    variables = {f"{kind}{n}": x.transpose(1, 0, 2) for kind, trials in arrays.items() for n, x in enumerate(trials, 1)}
    savemat(path, dict(sorted(variables.items())))
    return arrays


def test_subjects_and_trials_sort_numerically_and_other_files_are_skipped():
    arrays = {subject: write_seed(f"flat/{subject}_20131027.mat", seed=subject) for subject in (1, 10, 2)}
    savemat("flat/label.mat", {"label": [[1, 0, -1]]})
    Path("flat/readme.txt").write_text("Simulated.\n")
    for paths in (["flat"], sorted(Path("flat").iterdir(), key=lambda path: len(path.name))):
        sessions = run_inspect(*paths)["sessions"]
        assert sorted(session["name"] for session in sessions) == [
            "10_20131027.mat",
            "1_20131027.mat",
            "2_20131027.mat",
        ]
        assert [label for label, _ in list_trials(sessions[0])] == SEED_LABELS
    saved = export_features("flat")
    assert list(dict.fromkeys(saved["subject"])) == ["1", "2", "10"]
    assert_close(saved["features"][18:20], arrays[1]["de_LDS"][9])
    assert saved["classes"][saved["labels"][18]] == SEED_LABELS[9]


def test_download_is_read_from_a_directory_or_a_zip():
    write_seed("SEED/ExtractedFeatures_1s/1_20131027.mat")
    write_seed("SEED/ExtractedFeatures_4s/1_20131027.mat", seed=1)
    Path("SEED/channel-order.xlsx").write_bytes(b"not read")
    Path("SEED/__MACOSX/ExtractedFeatures_1s").mkdir(parents=True)
    Path("SEED/__MACOSX/ExtractedFeatures_1s/._1_20131027.mat").write_bytes(b"\0\5")
    session = inspect_session("SEED")
    assert "Only the folder ExtractedFeatures_1s" in join_notes(session)
    assert inspect_session(shutil.make_archive("download", "zip", ".", "SEED")) == session


@pytest.mark.parametrize(("feature", "scale"), [("de_movingAve", "seed"), ("dasm_LDS", "other")])
def test_feature_flag_selects_a_seed_feature(feature, scale):
    arrays = write_seed("1_20131027.mat", [seconds // 4 for seconds in SEED_SECONDS])
    saved = export_features("1_20131027.mat", "--feature", feature)
    assert_close(saved["features"], np.concatenate(arrays[feature]))
    assert (saved["scale"], saved["window_seconds"]) == (scale, 4)
    assert "--feature dasm_LDS | de_LDS | de_movingAve" in get_error("1_20131027.mat", "--feature", "psd")


def test_seed_iv_session_2_is_detected_by_its_832_windows():
    write_seed("anything.mat", SEED_IV_SESSION_2)
    session = inspect_session("anything.mat")
    assert (
        "".join(str(session["classes"].index(label)) for label, _ in list_trials(session)) == "213002023323201121030131"
    )


def test_310_columns_give_the_same_values_in_either_order():
    values, labels = make_noise(40, 62, 5), np.repeat([0, 1, 0, 1], 10)
    np.savez("by-channel.npz", data=values.reshape(40, 310), label=labels)
    np.savez("by-band.npz", data=values.transpose(0, 2, 1).reshape(40, 310), label=labels)
    assert inspect_session("by-band.npz")["columns"] == "channel-major"
    assert_close(export_features("by-channel.npz")["features"], values)
    assert_close(export_features("by-band.npz", "--columns", "band-major")["features"], values)


def test_bare_seed_matrix_gets_seed_labels():
    savemat("sub_1_session_1.mat", {"features": make_noise(3394, 310)})
    assert list_trials(inspect_session("sub_1_session_1.mat")) == list(zip(SEED_LABELS, SEED_SECONDS, strict=False))


def test_seed_vii_is_four_sessions_with_bands_before_channels():
    arrays = [make_noise(2, 5, 62, seed=trial) for trial in range(80)]
    savemat(
        "7.mat", {f"{kind}_{n}": x + (kind != "de_LDS") for n, x in enumerate(arrays, 1) for kind in ("de", "de_LDS")}
    )
    sessions = run_inspect("7.mat")["sessions"]
    emotions = ["anger", "sad", "fear", "neutral", "surprise"]
    assert len(sessions) == 4
    assert [label for label, _ in list_trials(sessions[1])] == (emotions + emotions[::-1]) * 2
    saved = export_features("7.mat")
    assert_close(saved["features"], np.concatenate(arrays).transpose(0, 2, 1))
    assert set(saved["subject"]) == {"7"}


def test_raw_seed_signals_give_features_without_subject_initials():
    arrays = [make_noise(62, 401, seed=trial) for trial in range(15)]
    savemat("ann_lee_20131027.mat", dict(sorted((f"al_eeg{n}", x) for n, x in enumerate(arrays, 1))))
    saved = export_features("ann_lee_20131027.mat")
    assert_close(saved["features"], np.concatenate([compute_entropy(x, 200) for x in arrays]))
    assert list(saved["classes"][saved["labels"][::2]]) == SEED_LABELS
    assert "subject" not in saved


def dump_python_2_pickle(arrays):
    """Serialises `arrays` as Python 2's cPickle did for DEAP, with strings as raw bytes."""

    def encode_string(data):
        return b"T" + len(data).to_bytes(4, "little") + data

    def encode_array(x):
        shape = b"".join(b"J" + size.to_bytes(4, "little") for size in x.shape)
        dtype = b"cnumpy\ndtype\nU\2f8K\0K\1\x87R(K\3U\1<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
        start = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R"
        return start + b"(K\1(" + shape + b"t" + dtype + b"\x89" + encode_string(x.tobytes()) + b"tb"

    return b"\x80\2}(" + b"".join(encode_string(name.encode()) + encode_array(x) for name, x in arrays.items()) + b"u."


@pytest.mark.parametrize("name", ["s01.dat", "s01.mat"])
def test_deap_baseline_is_dropped_and_ratings_are_thresholded(name):
    arrays = {
        "labels": np.array([[5, 9, 1, 1], [5.01, 1, 1, 1], [1, 8, 1, 1], [9, 2, 1, 1]]),
        "data": make_noise(4, 40, 8064),
    }
    if name.endswith(".dat"):
        Path(name).write_bytes(dump_python_2_pickle(arrays))
        assert np.array_equal(pickle.loads(Path(name).read_bytes(), encoding="latin1")["data"], arrays["data"])
    else:
        savemat(name, arrays)
    session = inspect_session(name, "--window-seconds", 6)
    assert list_trials(session) == [("low valence", 10), ("high valence", 10)] * 2
    assert "exactly 5, or less, is low" in join_notes(session)
    assert_close(
        export_features(name, "--window-seconds", 6)["features"][10:20],
        compute_entropy(arrays["data"][1, :32, 384:], 128, 6),
    )
    assert [
        label[0] for label, _ in list_trials(inspect_session(name, "--rating", "arousal", "--threshold", 1.5))
    ] == list("hlhh")
    assert "--threshold" in get_error(name, "--rating", "liking")


def test_one_deap_trial_gives_ten_windows_of_32_channels():
    np.save("trial.npy", make_noise(40, 8064))
    assert export_features("trial.npy", "--window-seconds", 6)["features"].shape == (10, 32, 5)


def test_dreamer_gives_one_session_per_subject():
    def make_cell_array(items):
        column = np.empty((len(items), 1), object)
        for index, item in enumerate(items):
            column[index, 0] = item
        return column

    stimuli = [[make_noise(256 + 128 * trial, 14, seed=(subject, trial)) for trial in range(4)] for subject in range(3)]
    ratings = [[3, 4, 1, 5], [5, 5, 5, 5], [4, 1, 5, 2]]
    subjects = [
        {
            "Age": "20",
            "EEG": {"baseline": make_cell_array(trials[::-1]), "stimuli": make_cell_array(trials)},
            "ScoreValence": np.c_[scores],
        }
        for trials, scores in zip(stimuli, ratings, strict=False)
    ]
    savemat(
        "DREAMER.mat", {"DREAMER": {"Data": make_cell_array(subjects).T, "EEG_SamplingRate": 128}}, do_compression=True
    )
    first, third = run_inspect("DREAMER.mat")["sessions"]
    assert list_trials(first) == [("low valence", 2), ("high valence", 3), ("low valence", 4), ("high valence", 5)]
    assert (third["name"], "subject 2" in join_notes(third)) == ("DREAMER.mat (subject 3)", True)
    assert [row["part"] for row in run_inspect("DREAMER.mat")["manifest"]] == [None, 1, 3]
    assert_close(
        export_features("DREAMER.mat")["features"][14:], np.concatenate([compute_entropy(x.T, 128) for x in stimuli[2]])
    )


def test_faced_is_read_from_features_or_signals():
    features, signals = make_noise(28, 32, 30, 5), make_noise(28, 32, 7500).astype(np.float32)
    for path, array in {"F/EEG_Features/DE/sub000.pkl.pkl": features, "F/Processed_data/sub000.pkl": signals}.items():
        Path(path).parent.mkdir(parents=True)
        Path(path).write_bytes(pickle.dumps(array))
    labels = [label for label, _ in list_trials(inspect_session("F"))]
    assert (labels[:4], labels[12:17], labels[-1]) == (
        ["anger"] * 3 + ["disgust"],
        ["neutral"] * 4 + ["amusement"],
        "tenderness",
    )
    assert_close(export_features("F")["features"], features[:, :30].transpose(0, 2, 1, 3).reshape(840, 30, 5))
    saved = export_features("F/Processed_data", "--rating", "valence")
    assert_close(saved["features"][-30:], compute_entropy(signals[-1, :30], 250))
    assert list(np.bincount(saved["labels"])) == [360, 120, 360]


def test_neuroscan_error_suggests_the_feature_files():
    Path("1_1_20180804.cnt").write_bytes(b"Version 3.0\0" + bytes(900))
    assert "EEG_DE_features" in get_error("1_1_20180804.cnt")
