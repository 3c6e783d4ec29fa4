"""Runs the commands in docs/tutorial.md and compares its output excerpts, numbers and figure with the results."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY_DIRECTORY = (Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target")) / "debug").absolute()
TUTORIAL = (REPOSITORY / "docs" / "tutorial.md").read_text(encoding="utf-8")
FENCED_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
DECIMAL_NUMBER = re.compile(r"-?\d+\.\d+")


def list_blocks(language):
    return [content for block_language, content in FENCED_BLOCK.findall(TUTORIAL) if block_language == language]


def collapse_whitespace(text):
    return " ".join(text.split())


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tutorial")
    (directory / "scripts").symlink_to(REPOSITORY / "scripts")
    return directory


@pytest.fixture(scope="module")
def stdout_by_command(working_directory):
    """Runs each `sh` block in order, with the built evofa and this interpreter first on PATH."""
    assert (BINARY_DIRECTORY / "evofa").is_file(), f"no evofa binary in {BINARY_DIRECTORY}"
    search_path = os.pathsep.join([str(BINARY_DIRECTORY), str(Path(sys.executable).parent), os.environ["PATH"]])
    outputs = {}
    for command in list_blocks("sh"):
        result = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", command],
            cwd=working_directory,
            env={**os.environ, "PATH": search_path},
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        assert result.returncode == 0, f"{command}{result.stderr}"
        outputs[command] = result.stdout
    return outputs


def test_every_fenced_block_is_a_command_or_output():
    assert {language for language, _ in FENCED_BLOCK.findall(TUTORIAL)} == {"sh", "text"}


def test_excerpts_occur_in_order_in_the_output_of_the_preceding_command(stdout_by_command):
    """A blank line in a `text` block stands for omitted output. Line wrapping and indentation are ignored."""
    remaining_output = ""
    for language, content in FENCED_BLOCK.findall(TUTORIAL):
        if language == "sh":
            remaining_output = collapse_whitespace(stdout_by_command[content])
            continue
        for excerpt in map(collapse_whitespace, content.split("\n\n")):
            assert excerpt in remaining_output
            remaining_output = remaining_output.partition(excerpt)[2]


def test_decimal_numbers_in_the_prose_occur_in_the_excerpts():
    prose_numbers = set(DECIMAL_NUMBER.findall(FENCED_BLOCK.sub("", TUTORIAL)))
    assert prose_numbers
    assert prose_numbers <= set(DECIMAL_NUMBER.findall("".join(list_blocks("text"))))


@pytest.mark.usefixtures("stdout_by_command")
def test_figure_equals_the_exported_chart(working_directory):
    exported_path = working_directory / "results" / "accuracy.svg"
    documented_path = REPOSITORY / "docs" / "tutorial-accuracy.svg"
    assert f"]({documented_path.name})" in TUTORIAL
    assert documented_path.read_bytes() == exported_path.read_bytes(), f"copy {exported_path} to {documented_path}"
