"""Simulates raw recordings from sources, for the benchmarks on raw signals."""

from pathlib import Path
from typing import Any

import edfio
import mne
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
TRIAL_SECONDS = 4
BACKGROUND_SOURCE_COUNT = 100


def simulate_recording(
    path: Path, classes: Array, seed: list[int], channel_count: int = 16, rate: int = 128, suppression: float = 0
) -> Path:
    """Writes an EDF+ file with one trial for each of `classes`.

    The background has drift, rhythms and muscle activity whose power changes independently of the classes. Each class
    lowers the amplitude of its own mu source by the fraction `suppression`.
    """
    rng, sample_count = np.random.default_rng(seed), len(classes) * TRIAL_SECONDS * rate
    montage = mne.channels.make_standard_montage(f"biosemi{channel_count}")
    electrodes = np.array(list(montage.get_positions()["ch_pos"].values())) / 0.095
    frequencies = np.fft.rfftfreq(sample_count, 1 / rate)

    def make_noise(count: int, amplitudes: Array) -> Array:
        noise = np.fft.irfft(np.fft.rfft(rng.standard_normal((count, sample_count))) * amplitudes, sample_count)
        return np.asarray(noise / noise.std(1, keepdims=True))

    def make_envelope(count: int, log_sd: float, hertz: float) -> Array:
        return np.exp(log_sd * make_noise(count, np.exp(-((frequencies / hertz) ** 2))))

    def make_peak(hertz: float, width: float) -> Array:
        return np.exp(-0.5 * ((frequencies - hertz) / width) ** 2)

    def make_patterns(count: int, depth: float) -> Array:
        """The potentials of radial dipoles in a homogeneous medium, with unit mean square."""
        directions = rng.standard_normal((count, 3))
        directions[:, 2] = np.abs(directions[:, 2])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        offsets = electrodes[:, None] - (1 - depth) * directions
        patterns = (offsets * directions).sum(2) / np.linalg.norm(offsets, axis=2) ** 3
        return np.asarray(patterns / np.sqrt((patterns**2).mean(0)))

    background = make_noise(BACKGROUND_SOURCE_COUNT, np.maximum(frequencies, 0.5) ** -0.75)
    signals = 2.5 * make_patterns(len(background), 0.35) @ (background * make_envelope(len(background), 0.2, 0.2))
    signals += 2.5 * make_patterns(8, 0.35) @ (make_noise(8, make_peak(10, 1)) * make_envelope(8, 0.4, 0.3))
    signals += make_patterns(4, 0.1) @ (make_noise(4, frequencies / (frequencies + 30)) * make_envelope(4, 0.7, 0.08))
    signals += (
        2 * make_noise(channel_count, np.maximum(frequencies, 1) ** -0.3) * make_envelope(channel_count, 0.2, 0.01)
    )
    class_count = classes.max() + 1
    gains = 1 - suppression * (np.repeat(classes, TRIAL_SECONDS * rate) == np.arange(class_count)[:, None])
    rhythms = make_noise(class_count, make_peak(11, 1.2) + 0.4 * make_peak(22, 3)) * make_envelope(
        class_count, 0.2, 0.3
    )
    signals += 3 * make_patterns(class_count, 0.3) @ (rhythms * gains)
    channels = [
        edfio.EdfSignal(signal, rate, label=name, physical_dimension="uV")
        for signal, name in zip(signals, montage.ch_names, strict=True)
    ]
    events = [
        edfio.EdfAnnotation(TRIAL_SECONDS * trial, TRIAL_SECONDS, f"class {label}")
        for trial, label in enumerate(classes)
    ]
    edfio.Edf(channels, annotations=events).write(path)
    return path
