"""The largest inputs that the limits allow give a result."""

import json
import resource
import subprocess
from pathlib import Path

import numpy as np
from support import EVOFA, list_trials, make_noise, run_inspect, write_edf

CHANNELS = "Fp1 Fp2 F3 F4 F7 F8 T7 T8 C3 C4 P7 P8 P3 P4 O1 O2 Fz Cz Pz Oz"


def test_a_million_windows_are_scored_within_four_gigabytes():
    rng, trial_numbers = np.random.default_rng(0), np.arange(10**6) * 6 // 10**6
    labels = np.array([0, 1, 1, 0, 0, 1])[trial_numbers]
    features = 2.5 + 0.3 * rng.standard_normal((10**6, 20, 5), dtype=np.float32)
    features[labels == 1] += rng.normal(0, 0.2, (20, 5)).astype(np.float32)
    np.savez("million.npz", features=features, labels=labels, trials=trial_numbers, channels=CHANNELS.split())
    flags = "--methods calibrated,lda,nearest-mean --shots 5 --episodes 6 --permutations 3 --device cpu --json"
    result = subprocess.run(
        [EVOFA, "evaluate", "million.npz", *flags.split()],
        capture_output=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2),
    )
    Path("million.npz").unlink()
    assert result.returncode == 0, result.stderr
    assert min(score["accuracy"] for score in json.loads(result.stdout)["sessions"][0]["results"]) > 0.95


def test_each_of_many_recordings_is_matched_to_its_events_file():
    write_edf("template.edf", make_noise(4, 128 * 6))
    recording, directory = Path("template.edf").read_bytes(), Path("study")
    directory.mkdir()
    for number in range(600):
        (directory / f"sub-{number}_task-a_eeg.edf").write_bytes(recording)
        events = f"onset\tduration\ttrial_type\n0\t2\tfirst{number}\n3\t3\tsecond{number}\n"
        (directory / f"sub-{number}_task-a_events.tsv").write_text(events)
    trials = [list_trials(session) for session in run_inspect(directory)["sessions"]]
    assert trials == [[(f"first{number}", 2), (f"second{number}", 3)] for number in range(600)]
