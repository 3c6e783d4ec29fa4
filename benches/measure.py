"""Runs commands interleaved, and reports their median time and peak memory."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCHES_DIR = Path(__file__).parent
RELEASE_DIR = Path(os.environ.get("CARGO_TARGET_DIR", BENCHES_DIR.parent / "target")) / "release"
RUN_COUNT = int(os.environ.get("EVOFA_RUNS", "3"))

Command = Sequence[str | Path | int]


@dataclass
class Measurement:
    seconds: float
    megabytes: float
    output: Any


@dataclass
class MarginalCost:
    """The cost per unit of the `count` extra units of work in `longer`, which excludes start-up."""

    shorter: Command
    longer: Command
    count: int


def measure_command(command: Command | MarginalCost) -> Measurement:
    """If the command prints JSON with `seconds` or `megabytes`, those values, which exclude start-up, are used."""
    if isinstance(command, MarginalCost):
        shorter, longer = measure_command(command.shorter), measure_command(command.longer)
        return Measurement((longer.seconds - shorter.seconds) / command.count, shorter.megabytes, shorter.output)
    # A child process inherits this process's peak RSS, so reset it to the current RSS.
    Path("/proc/self/clear_refs").write_text("5")
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as stderr,
        subprocess.Popen([str(part) for part in command], stdout=subprocess.PIPE, stderr=stderr) as process,
    ):
        assert process.stdout
        stdout = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            stderr.seek(0)
            raise SystemExit(f"{command} failed:\n{stderr.read()}")
    output = json.loads(stdout) if stdout.startswith(b"{") else {}
    if not output:
        output["details"] = {"CPU time": f"{usage.ru_utime + usage.ru_stime:.2f} s"}
    return Measurement(
        output.get("seconds", output.get("total_s", seconds)), output.get("megabytes", usage.ru_maxrss / 1024), output
    )


def make_cli_cmd(*arguments: str | Path | int) -> Command:
    return [RELEASE_DIR / "evofa", *arguments]


def make_python_cmd(script: str, *arguments: str | Path | int) -> Command:
    """TORCH_PYTHON selects a separate interpreter for the PyTorch scripts."""
    interpreter = (
        sys.executable if script in ("reading.py", "raw_peers.py") else os.environ.get("TORCH_PYTHON", sys.executable)
    )
    return [interpreter, BENCHES_DIR / script, *arguments]


def make_browser_cmd(*arguments: str | Path | int) -> Command:
    return ["node", BENCHES_DIR / "browser.js", *arguments]


def compare_commands(
    title: str,
    commands: Mapping[str, Command | MarginalCost],
    check_outputs: Callable[[dict[str, Measurement]], str] | None = None,
) -> None:
    """Prints each command's time, its ratio to the first command's, and its peak memory."""
    for command in commands.values():
        if isinstance(command, MarginalCost):
            # Warm-up: the GPU driver caches compiled shaders, so the first run is slower.
            measure_command(command.shorter)
    rounds = [{name: measure_command(command) for name, command in commands.items()} for _ in range(RUN_COUNT)]
    seconds = {name: statistics.median(runs[name].seconds for runs in rounds) for name in commands}
    print(f"\n{title}")
    for name, median in seconds.items():
        megabytes = max(runs[name].megabytes for runs in rounds)
        details = "".join(f"  {key} {value}" for key, value in rounds[-1][name].output.get("details", {}).items())
        print(f"  {name:44}{median:9.3f} s{median / next(iter(seconds.values())):7.2f} ×{megabytes:7.0f} MB{details}")
    print(f"  {check_outputs(rounds[-1])}" if check_outputs else "", flush=True)
