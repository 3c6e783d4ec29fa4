"""Writes simulated files at full size, and reads them as SciPy and MNE do at their fastest.

Usage: reading.py write DIRECTORY | loadmat FILE | loadmat-needed FILE | mne FILE OUT.npy
"""

import json
import os
import pickle
import sys
import time
from pathlib import Path
from typing import Any

import edfio
import mne
import numpy as np
from scipy.fft import rfft
from scipy.io import loadmat, savemat
from scipy.signal import get_window

SEED_SECONDS = [235, 233, 206, 238, 185, 195, 237, 216, 265, 237, 235, 233, 235, 238, 206]
SEED_ROWS = {"de": 62, "psd": 62, "dasm": 27, "rasm": 27, "asm": 54, "dcau": 23, "more": 124}
BAND_EDGES = [1, 4, 8, 14, 31, 50]


def write_files(directory: Path) -> None:
    rng = np.random.default_rng(0)
    variables: dict[str, Any] = {
        f"{feature}_{smoothing}{trial}": rng.normal(20, 1, (rows, seconds, 5))
        for trial, seconds in enumerate(SEED_SECONDS, 1)
        for feature, rows in SEED_ROWS.items()
        for smoothing in ("movingAve", "LDS")
    }
    savemat(directory / "1_20131027.mat", variables, do_compression=True)
    names = mne.channels.make_standard_montage("biosemi64").ch_names
    signals = [
        edfio.EdfSignal(rng.normal(0, 20, 3600 * 500), 500, label=name, physical_dimension="uV") for name in names
    ]
    events = [edfio.EdfAnnotation(300 * trial, 300, "abba"[trial % 4]) for trial in range(12)]
    edfio.Edf(signals, annotations=events).write(directory / "hour.edf")
    deap = {"data": rng.normal(0, 20, (40, 40, 8064)), "labels": rng.uniform(1, 9, (40, 4))}
    (directory / "s01.dat").write_bytes(pickle.dumps(deap, 3))
    rows = np.c_[np.arange(600 * 256) / 256, rng.normal(0, 20, (600 * 256, 32)), np.arange(600 * 256) // 15360 % 2]
    np.savetxt(directory / "raw.csv", rows, "%.4f", ",", header=",".join(["time", *names[:32], "label"]), comments="")


def save_entropy(path: str, output_path: str) -> None:
    """Uses float32, cache-sized blocks and every core, which is faster than `periodogram`."""
    raw = mne.io.read_raw_edf(path, verbose="error")
    rate = int(raw.info["sfreq"])
    taper, blocks = get_window("hann", rate).astype(np.float32), []
    for start in range(0, raw.n_times, 120 * rate):
        windows = (
            raw.get_data(start=start, stop=start + 120 * rate).astype(np.float32).reshape(len(raw.ch_names), -1, rate)
        )
        spectra = rfft((windows - windows.mean(2, keepdims=True)) * taper, workers=os.cpu_count())[
            ..., : BAND_EDGES[-1]
        ]
        blocks.append(np.add.reduceat(np.abs(spectra) ** 2, BAND_EDGES[:-1], axis=2) * 2e12 / (rate * (taper**2).sum()))
    np.save(output_path, 0.5 * np.log(2 * np.pi * np.e * np.concatenate(blocks, 1).transpose(1, 0, 2)))


if __name__ == "__main__":
    mne.io.read_raw_edf  # noqa: B018  MNE imports its readers on first use, which is not to be timed.
    start_time = time.perf_counter()
    match sys.argv[1:]:
        case ["write", directory]:
            write_files(Path(directory))
        case ["loadmat", path]:
            loadmat(path)
        case ["loadmat-needed", path]:
            loadmat(path, variable_names=[f"de_LDS{trial}" for trial in range(1, 16)])
        case ["mne", path, output_path]:
            save_entropy(path, output_path)
        case _:
            raise SystemExit(__doc__)
    print(json.dumps({"seconds": time.perf_counter() - start_time}))
