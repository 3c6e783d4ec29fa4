"""Benchmarks evofa against other libraries on the same simulated inputs, and checks that their results agree."""

import argparse
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import edfio
import job_file
import numpy as np
from measure import (
    BENCHES_DIR,
    Command,
    MarginalCost,
    Measurement,
    compare_commands,
    make_browser_cmd,
    make_cli_cmd,
    make_python_cmd,
    measure_command,
)

MINIMAL_QUERY = "methods=nearest-mean&shots=1&episodes=1&permutations=0&target=0"
DATA_DIR = Path(os.environ.get("EVOFA_DATA", "."))


def bench_reading(directory: Path) -> None:
    measure_command(make_python_cmd("reading.py", "write", directory))

    def make_read_cmds(name: str) -> tuple[str, dict[str, Command]]:
        file = directory / name
        commands = {
            "command line": make_cli_cmd("inspect", file, "--json"),
            "page": make_browser_cmd("page", file, "--until", "read", "--query", MINIMAL_QUERY),
        }
        return f"Opening {name}, {file.stat().st_size / 1e6:.0f} MB", commands

    title, commands = make_read_cmds("1_20131027.mat")
    peers = {"scipy.io.loadmat": "loadmat", "scipy.io.loadmat, only de_LDS": "loadmat-needed"}
    compare_commands(
        title,
        commands
        | {name: make_python_cmd("reading.py", mode, directory / "1_20131027.mat") for name, mode in peers.items()},
    )

    def check_features(_: dict[str, Measurement]) -> str:
        max_diff = np.abs(np.load(directory / "evofa.npz")["features"] - np.load(directory / "scipy.npy")).max()
        assert max_diff < 1e-4, max_diff
        return f"The features differ by at most {max_diff:.1e}."

    title, commands = make_read_cmds("hour.edf")
    commands["command line"] = make_cli_cmd("features", directory / "hour.edf", "--out", directory / "evofa.npz")
    compare_commands(
        title,
        commands
        | {"MNE and SciPy": make_python_cmd("reading.py", "mne", directory / "hour.edf", directory / "scipy.npy")},
        check_features,
    )
    for name in ("s01.dat", "raw.csv"):
        compare_commands(*make_read_cmds(name))


class Job:
    """The standard job's files: a simulated SEED session, a 64-wide model trained on another, and the episodes."""

    def __init__(self, directory: Path, windows: int = 3394, episodes: int = 200, shots: str = "1,2,3,5,10,20") -> None:
        self.model, self.directory = directory / "model.safetensors", directory / f"{windows}-{episodes}"
        self.directory.mkdir(exist_ok=True)
        self.source = job_file.simulate_session(directory / "source.npz", seed=1)
        self.session = job_file.simulate_session(self.directory / "session.npz", windows)
        self.settings = {"split": "window", "methods": "protonet,protonet+evofa", "episodes": episodes, "shots": shots}
        if not self.model.exists():
            measure_command(self.make_train_cmd(100, "cpu", self.model))
        measure_command([*self.make_eval_cmd("cpu"), "--episodes-out", self.directory / "episodes.json"])
        job_file.write_job(self.directory, self.session, self.model, self.directory / "episodes.json")

    def make_train_cmd(self, episodes: int, device: str, output_path: Path | None = None, width: int = 64) -> Command:
        flags = f"--method protonet --width {width} --train-episodes {episodes} --device {device}".split()
        return make_cli_cmd("train", self.source, *flags, "--out", output_path or self.directory / "other.safetensors")

    def make_eval_cmd(self, device: str, *sessions: Path, **overrides: object) -> Command:
        flags = [f"--{name}={value}" for name, value in (self.settings | overrides).items()]
        return make_cli_cmd(
            "evaluate", self.session, *sessions, "--model", self.model, *flags, "--device", device, "--json"
        )

    def make_page_cmd(self, device: str, *flags: str, **overrides: object) -> Command:
        query = "&".join(f"{name}={value}" for name, value in (self.settings | overrides | {"device": device}).items())
        return make_browser_cmd("page", self.session, "--model", self.model, "--query", query, *flags)

    def make_torch_cmd(self, task: str, device: str = "cpu", threads: int = os.cpu_count() or 1) -> Command:
        return make_python_cmd("torch_peer.py", task, self.directory, device, threads)


def check_accuracies(runs: dict[str, Measurement]) -> str:
    def get_accuracies(output: dict[str, Any]) -> list[float]:
        results = (
            sorted(output["sessions"][0]["results"], key=lambda result: result["method"])
            if "sessions" in output
            else []
        )
        return [result["accuracy"] for result in results] or output["accuracies"]

    accuracies = np.array([get_accuracies(run.output) for run in runs.values() if "total_s" not in run.output])
    max_diff = np.abs(accuracies - accuracies[0]).max()
    assert max_diff < 0.002, accuracies
    return f"The accuracies, {accuracies.min():.1%} to {accuracies.max():.1%}, differ by at most {100 * max_diff:.2f} points."


def bench_standard(directory: Path) -> None:
    job, reference = Job(directory), DATA_DIR / "tools/reference.py"
    commands = {
        "command line": job.make_eval_cmd("cpu"),
        "page": job.make_page_cmd("cpu"),
        "PyTorch": job.make_torch_cmd("job"),
    }
    commands["JavaScript package in Node, one thread"] = [
        "node",
        BENCHES_DIR / "node.js",
        job.session,
        job.model,
        json.dumps(job.settings),
    ]
    commands["TensorFlow.js, wasm"] = make_browser_cmd("tensorflow", job.directory)
    if reference.exists():
        commands["reference.py, with its own network"] = make_python_cmd(str(reference), "time")
    compare_commands("The standard job on the CPU", commands, check_accuracies)


def bench_embedding(directory: Path) -> None:
    def check_embeddings(runs: dict[str, Measurement]) -> str:
        embeddings = np.array([run.output["first"] for run in runs.values() if "first" in run.output])
        assert np.ptp(embeddings, axis=0).max() < 1e-4 * np.abs(embeddings).max()
        return f"The peers' first embeddings differ by at most {np.ptp(embeddings, axis=0).max():.1e}."

    job = Job(directory)
    measure_command(job.make_torch_cmd("onnx"))
    commands = {
        "page, with reading and one episode": job.make_page_cmd(
            "cpu", "--warm", methods="protonet", episodes=1, shots=1
        )
    }
    commands |= {
        "TensorFlow.js, wasm": make_browser_cmd("tensorflow", job.directory, "--embed"),
        "ONNX Runtime Web": make_browser_cmd("onnx", job.directory),
    }
    compare_commands("Embedding the session", commands, check_embeddings)


def bench_webgpu(directory: Path) -> None:
    job = Job(directory, windows=60, episodes=4, shots="1,5")
    commands = {
        "page": job.make_page_cmd("gpu", "--warm"),
        "TensorFlow.js": make_browser_cmd("tensorflow", job.directory, "--backend", "webgpu"),
    }
    compare_commands(
        "A job of 60 windows and 8 episodes on the browser's WebGPU adapter, warm", commands, check_accuracies
    )


def bench_training(directory: Path) -> None:
    job = Job(directory)
    command = MarginalCost(job.make_train_cmd(5, "cpu"), job.make_train_cmd(55, "cpu"), 50)
    peers = {
        "PyTorch, one thread": job.make_torch_cmd("train", threads=1),
        "PyTorch, every core": job.make_torch_cmd("train"),
    }
    compare_commands("A training episode", {"command line, one thread": command, **peers})


def bench_gpu(directory: Path) -> None:
    job = Job(directory)
    extra_sessions = [job_file.simulate_session(directory / f"more-{seed}.npz", seed=seed) for seed in range(2, 22)]
    per_session = MarginalCost(job.make_eval_cmd("gpu"), job.make_eval_cmd("gpu", *extra_sessions), len(extra_sessions))
    commands = {
        "PyTorch, CUDA": job.make_torch_cmd("job", "cuda"),
        "GPU, with start-up": job.make_eval_cmd("gpu"),
        "CPU": job.make_eval_cmd("cpu"),
    }
    compare_commands(
        "The standard job on the GPU", {"GPU, each further session": per_session, **commands}, check_accuracies
    )
    episodes = {
        device: MarginalCost(job.make_train_cmd(5, device), job.make_train_cmd(105, device), 100)
        for device in ("gpu", "cpu")
    }
    compare_commands("A training episode on each device", episodes)


def bench_gpu_page(directory: Path) -> None:
    job = Job(directory)
    commands = {
        "page": job.make_page_cmd("auto", "--warm", "--count"),
        "TensorFlow.js": make_browser_cmd("tensorflow", job.directory, "--backend", "webgpu"),
        "page, CPU": job.make_page_cmd("cpu", "--warm"),
    }
    compare_commands("The standard job on the browser's hardware adapter, warm", commands, check_accuracies)
    new_tabs = {
        "first point of ProtoNet + EvoFA": job.make_page_cmd("gpu", "--until", "evofa"),
        "the standard job": job.make_page_cmd("auto"),
        "default settings": make_browser_cmd("page", job.session, "--query", "device=auto"),
        "default settings, CPU": make_browser_cmd("page", job.session, "--query", "device=cpu"),
    }
    compare_commands("In a new tab, from a drop 2 s after it loads", new_tabs)


def bench_defaults(directory: Path) -> None:
    measure_command(make_python_cmd("reading.py", "write", directory))
    seed_file = directory / "1_20131027.mat"
    stages = {"first points": "points", "first points of calibrated": "calibrated"}
    commands = {
        name: make_browser_cmd("page", seed_file, "--until", stage, "--query", "methods=calibrated,nearest-mean")
        for name, stage in stages.items()
    }
    compare_commands("Calibrated and nearest mean on a simulated SEED file, in the page", commands)
    for file in (DATA_DIR / "data/eegmat/sub-04_ses-1.npz", seed_file):
        if file.exists():
            compare_commands(
                f"{file.name} at default settings",
                {
                    "command line": make_cli_cmd("evaluate", file, "--device", "cpu"),
                    "page": make_browser_cmd("page", file),
                },
            )


def bench_raw(directory: Path) -> None:
    """The peer is the fastest pyRiemann pipeline, on evofa's episodes. It has a tenth of the default episode count."""
    # Imported here, since the other parts do not need MNE.
    from raw_simulation import simulate_recording

    query = "methods=calibrated&split=trial&episodes=20&permutations=0&target=0"
    flags = [f"--{setting}" for setting in query.split("&")]
    for channel_count, rate, trial_count in [(16, 256, 48), (64, 500, 150)]:
        file, episodes = directory / f"{channel_count}-channels.edf", directory / "episodes.json"
        simulate_recording(file, np.random.default_rng(1).permutation(trial_count) % 2, [1], channel_count, rate, 0.5)
        measure_command(make_cli_cmd("evaluate", file, *flags, "--episodes-out", episodes, "--keep-names"))
        compare_commands(
            f"From {4 * trial_count} s of {channel_count} channels at {rate} Hz to a curve of 120 episodes",
            {
                "command line": make_cli_cmd("evaluate", file, *flags),
                "page": make_browser_cmd("page", file, "--query", query),
                "MNE and pyRiemann, one band": make_python_cmd("raw_peers.py", episodes, "one band", file),
                "command line, default settings": make_cli_cmd("evaluate", file, "--device", "cpu"),
                "page, default settings": make_browser_cmd("page", file),
            },
        )


def write_recordings(parent: Path, count: int) -> Path:
    """Writes `count` short recordings, three per subject (one per class), and returns their directory."""
    directory, noise = parent / f"{count}-recordings", np.random.default_rng(0).normal(0, 20, (2, 512))
    directory.mkdir()
    signals = [
        edfio.EdfSignal(x, 128, label=name, physical_dimension="uV")
        for x, name in zip(noise, ["O1", "O2"], strict=True)
    ]
    recording = edfio.Edf(signals).to_bytes()
    for index in range(count):
        (directory / f"sub-{index // 3}_{'abc'[index % 3]}.edf").write_bytes(recording)
    return directory


def bench_scaling(directory: Path) -> None:
    def make_eval_cmd(flags: str = "", windows: int = 3394, channels: int = 62) -> Command:
        session = job_file.simulate_session(directory / f"{windows}-{channels}.npz", windows, channels)
        return make_cli_cmd("evaluate", session, "--device", "cpu", *flags.split())

    compare_commands(
        "Windows, at default settings", {str(n): make_eval_cmd(windows=n) for n in (100, 1000, 10_000, 100_000)}
    )
    compare_commands("Episodes", {str(n): make_eval_cmd(f"--episodes {n}") for n in (200, 2000)})
    compare_commands("Channels", {str(n): make_eval_cmd(channels=n) for n in (32, 4, 19, 62, 128, 256)})
    compare_commands(
        "Shots",
        {str(n): make_eval_cmd(f"--methods protonet+evofa --split window --shots {n}") for n in (20, 200, 1000)},
    )
    compare_commands(
        "Listing recordings of 4 s",
        {str(n): make_cli_cmd("inspect", write_recordings(directory, n)) for n in (3000, 9000)},
    )
    networks = [head + suffix for head in ("protonet", "matchingnet", "relationnet") for suffix in ("", "+evofa")]
    compare_commands(
        "Methods",
        {name: make_eval_cmd(f"--methods {name}") for name in ["nearest-mean", "calibrated", "lda", *networks]},
    )


PARTS: dict[str, Callable[[Path], None]] = {
    part.__name__.removeprefix("bench_"): part
    for part in (
        bench_reading,
        bench_standard,
        bench_embedding,
        bench_webgpu,
        bench_training,
        bench_defaults,
        bench_raw,
        bench_scaling,
        bench_gpu,
        bench_gpu_page,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all but the last two)"
    )
    with tempfile.TemporaryDirectory() as temp_directory:
        for part in parser.parse_args().parts or list(PARTS)[:-2]:
            PARTS[part](Path(temp_directory))
