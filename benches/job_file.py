"""Exports the standard job for the other libraries: the model with batch norms folded, inputs and episodes."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

Array = NDArray[Any]
SEED_CHANNELS = (
    "Fp1 Fpz Fp2 AF3 AF4 F7 F5 F3 F1 Fz F2 F4 F6 F8 FT7 FC5 FC3 FC1 FCz FC2 FC4 FC6 FT8 T7 C5 C3 C1 Cz C2 C4 C6 T8 "
    "TP7 CP5 CP3 CP1 CPz CP2 CP4 CP6 TP8 P7 P5 P3 P1 Pz P2 P4 P6 P8 PO7 PO5 PO3 POz PO4 PO6 PO8 CB1 O1 Oz O2 CB2"
)
ELECTRODE_ROWS = {
    "Fp": 4,
    "AF": 3,
    "F": 2,
    "FC": 1,
    "FT": 1,
    "C": 0,
    "T": 0,
    "CP": -1,
    "TP": -1,
    "P": -2,
    "PO": -3,
    "O": -4,
}


def simulate_session(path: Path, windows: int = 3394, channels: int = 62, seed: int = 0) -> Path:
    """Fifteen trials of three classes. Beyond SEED's 62, channels have no scalp position."""
    rng, names = np.random.default_rng(seed), SEED_CHANNELS.split() + [f"E{n}" for n in range(62, channels)]
    trials = np.arange(windows) * 15 // windows
    labels = np.array([int(digit) for digit in "210012012210120"])[trials]
    class_means = np.random.default_rng(0).normal(0, 0.07, (3, channels, 5))
    values = (
        2.5
        + class_means[labels]
        + rng.normal(0, 0.03, (15, channels, 5))[trials]
        + rng.normal(0, 0.3, (windows, channels, 5))
    )
    selected = [names[n * len(names) // channels] for n in range(channels)]
    np.savez(path, features=values.astype(np.float32), labels=labels, trials=trials, channels=selected)
    return path


def to_cartesian(polar: float, azimuth: float) -> Array:
    polar, azimuth = np.radians([polar, azimuth])
    return np.array([np.sin(polar) * np.sin(azimuth), np.sin(polar) * np.cos(azimuth), np.cos(polar)])


def get_position(name: str) -> Array:
    letters, number = re.findall(r"(\D+?)(z|\d+)", name)[0]
    side = 0 if number == "z" else (-1) ** int(number)
    if letters == "CB":
        return to_cartesian(90, side * 153)
    midline, ring = (
        to_cartesian(18 * ELECTRODE_ROWS[letters], 0),
        to_cartesian(72, side * (90 - 18 * ELECTRODE_ROWS[letters])),
    )
    if side == 0 or abs(ELECTRODE_ROWS[letters]) == 4:
        return ring if side else midline
    arc, fraction = np.arccos(midline @ ring), (int(number) + 1) // 2 / 4
    return np.asarray((np.sin((1 - fraction) * arc) * midline + np.sin(fraction * arc) * ring) / np.sin(arc))


def export_weights(model: Path, channels: list[str]) -> dict[str, Array]:
    weights = load_file(model)

    def fold_batch_norm(name: str) -> tuple[Array, Array]:
        scale = weights[f"{name}.gamma"] / np.sqrt(weights[f"{name}.running_var"] + 1e-5)
        return scale, weights[f"{name}.beta"] - weights[f"{name}.running_mean"] * scale

    positions = np.array([get_position(name) for name in channels])
    x, y = -positions[:, :2].round(3).T
    arrays = {name: weights[name] for name in ("centre", "whitener")}
    arrays |= {name: weights[f"adapter.{name}"] for name in ("w1", "b1", "w2", "b2")}
    arrays["feature"] = weights["g2g.feature.weight"]
    arrays["positions"] = (
        positions @ weights["g2g.place.weight"] + weights["g2g.place.bias"] + weights["g2g.feature.bias"]
    )
    arrays["orders"] = np.stack([np.lexsort((x, y)), np.lexsort((y, x))])
    arrays["plane_scale"], arrays["plane_shift"] = fold_batch_norm("g2g.norm")
    for block in range(4):
        scale, arrays[f"shift{block}"] = fold_batch_norm(f"convnet.blocks.{block}.norm")
        arrays[f"kernel{block}"] = (weights[f"convnet.blocks.{block}.convolution.weight"].transpose(2, 3, 1, 0)) * scale
    for axis, (name, sum_axis) in enumerate([("row", 1), ("column", 0)]):
        arrays[f"scorer{axis}"] = (weights[f"g2g.{name}"][:, :, None] * np.eye(6)[:, None]).reshape(60, 6)
        arrays[f"taps{axis}"] = arrays["kernel0"].sum(sum_axis)
    return arrays | {"sources": weights["sources"].reshape(-1, len(arrays["b1"]))}


def write_job(directory: Path, session: Path, model: Path, episodes: Path) -> None:
    """Writes job.bin, with every array as float32, and job.json, with their shapes in the same order."""
    features, exported = np.load(session), json.loads(episodes.read_text())
    arrays = export_weights(model, list(features["channels"]))
    arrays |= {"windows": features["features"].reshape(len(features["labels"]), -1), "labels": features["labels"]}
    (model_draws,), (points,) = exported["models"], [entry["points"] for entry in exported["sessions"]]
    rows = np.array(model_draws["source_rows"])
    arrays["source_rows"] = rows.reshape(*rows.shape[:2], 2, -1, 15)
    for point in points:
        arrays |= {
            f"{part}{point['shots']}": np.array([e[part] for e in point["episodes"]]) for part in ("support", "queries")
        }
    (directory / "job.bin").write_bytes(b"".join(array.astype("<f4").tobytes() for array in arrays.values()))
    shapes = {name: array.shape for name, array in arrays.items()}
    (directory / "job.json").write_text(
        json.dumps({"shots": [p["shots"] for p in points], "rate": model_draws["rate"], "shapes": shapes})
    )
