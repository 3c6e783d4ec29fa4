"""Writes the simulated EDF+ recording that docs/tutorial.md analyses. Requires NumPy and edfio."""

import argparse
from pathlib import Path

import edfio
import numpy as np

CHANNELS = [
    *("Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8"),
    *("T7", "C3", "Cz", "C4", "T8"),
    *("P7", "P3", "Pz", "P4", "P8", "O1", "O2"),
]
SAMPLE_RATE = 128
TRIALS_PER_CLASS = 10
TRIAL_SECONDS = 20
PAUSE_SECONDS = 2
# Standard deviation of each channel's log gain between trials. It makes windows of one trial resemble each other.
TRIAL_GAIN_SD = 0.12
# Arithmetic multiplies the amplitude of a band (edges in Hz) on these channels by a factor.
CLASS_EFFECTS = [((4, 8), ["F3", "Fz", "F4"], 1.4), ((8, 14), ["P3", "Pz", "P4", "O1", "O2"], 0.7)]


def simulate_signals(generator: np.random.RandomState, seconds: int, label: str | None) -> np.ndarray:
    """Returns 1/f noise with an alpha peak, in microvolts, with shape (channels, samples)."""
    sample_count = seconds * SAMPLE_RATE
    frequencies = np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE)
    spectrum = 30 / np.sqrt(1 + frequencies) + 20 * np.exp(-((frequencies - 10) ** 2) / 4)
    amplitudes = spectrum * np.exp(generator.normal(0, TRIAL_GAIN_SD, (len(CHANNELS), 1)))
    if label == "arithmetic":
        for (low, high), channels, factor in CLASS_EFFECTS:
            amplitudes[np.ix_(np.isin(CHANNELS, channels), (frequencies >= low) & (frequencies < high))] *= factor
    white_noise = generator.standard_normal((len(CHANNELS), sample_count))
    return np.fft.irfft(np.fft.rfft(white_noise) * amplitudes)


def write_recording(output_path: Path) -> None:
    """Writes rest and arithmetic trials in random order, with one annotation per trial."""
    # NumPy keeps RandomState's stream fixed across versions, and the tutorial quotes results that depend on it.
    generator = np.random.RandomState(0)
    labels = ["rest", "arithmetic"] * TRIALS_PER_CLASS
    generator.shuffle(labels)
    segments, annotations = [], []
    for index, label in enumerate(labels):
        segments.append(simulate_signals(generator, PAUSE_SECONDS, None))
        segments.append(simulate_signals(generator, TRIAL_SECONDS, label))
        onset_seconds = PAUSE_SECONDS + index * (PAUSE_SECONDS + TRIAL_SECONDS)
        annotations.append(edfio.EdfAnnotation(onset_seconds, TRIAL_SECONDS, label))
    signals = [
        edfio.EdfSignal(samples, SAMPLE_RATE, label=channel, physical_dimension="uV", physical_range=(-200, 200))
        for channel, samples in zip(CHANNELS, np.concatenate(segments, axis=1), strict=True)
    ]
    edfio.Edf(signals, annotations=annotations).write(output_path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_path", type=Path, help="the EDF file to write")
    write_recording(parser.parse_args().output_path)
