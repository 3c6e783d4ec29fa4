"""Files that exceed a limit, or whose header overstates their size, are rejected in 1 s and bounded memory."""

import os
import pickle
import struct
import subprocess
import zipfile
import zlib
from io import BytesIO
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat
from support import EVOFA, make_noise, write_edf, write_table

# Most of this is used by the program's code and threads.
ADDRESS_SPACE_LIMIT_KB = 1_000_000


def make_npy_header(shape):
    buffer = BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return buffer.getvalue()


def patch_file(path, old, new):
    content = Path(path).read_bytes()
    assert old in content
    Path(path).write_bytes(content.replace(old, new))


def write_large_file(path):
    with open(path, "wb") as file:
        file.write(make_npy_header((10**6, 150, 5)))
        file.truncate(3 * 10**9)


def write_truncated_npy(path):
    Path(path).write_bytes(make_npy_header((900_000, 100, 5)) + bytes(64))


def write_oversized_npz(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("features.npy", make_npy_header((10**6, 150, 5)).ljust(77_777))
    patch_file(path, struct.pack("<I", 77_777), struct.pack("<I", 3 * 10**9))


def write_truncated_mat(path):
    savemat(path, {"features": np.zeros((7, 11))})
    patch_file(path, struct.pack("<ii", 7, 11), struct.pack("<ii", 30_000, 30_000))


def write_truncated_mat_v4(path):
    savemat(path, {"features": np.zeros((7, 11))}, format="4")
    patch_file(path, struct.pack("<ii", 7, 11), struct.pack("<ii", 30_000, 30_000))


def write_oversized_mat(path):
    savemat(path, {"features": np.zeros((7, 11))})
    patch_file(path, struct.pack("<ii", 7, 11), struct.pack("<ii", 20_000, 20_000))
    patch_file(path, struct.pack("<II", 9, 8 * 77), struct.pack("<II", 9, 32 * 10**8))
    content = Path(path).read_bytes()
    compressed = zlib.compress(struct.pack("<II", 14, 33 * 10**8) + content[136:] + bytes(10**7))
    Path(path).write_bytes(content[:128] + struct.pack("<II", 15, len(compressed)) + compressed)


def write_nested_mat(path):
    value = {"features": np.zeros(3)}
    for _ in range(40):
        value = {"inner": value}
    savemat(path, value)


def write_nested_pickle(path):
    Path(path).write_bytes(b"\x80\x02" + b"]" * 200_000 + b"a" * 199_999 + b".")


def write_truncated_pickle(path):
    Path(path).write_bytes(pickle.PROTO + b"\x04" + pickle.BINBYTES8 + struct.pack("<Q", 1_900_000_000) + b"short")


def write_truncated_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("features", (900_000, 100, 5), "f4", chunks=(1000, 100, 5), compression="gzip")
        file["labels"] = np.arange(4)


def write_truncated_edf(path):
    write_edf(path, make_noise(4, 1280))
    patch_file(path, b"128     " * 4, b"99999999" * 4)


def write_truncated_model(path):
    Path(path).write_bytes(struct.pack("<Q", 90_000_000) + b"{}")


def write_many_channels(path):
    np.savez(path, features=make_noise(8, 300, 5), labels=np.arange(8) // 4)


def write_many_windows(path):
    np.savez(path, features=np.zeros((1_000_001, 2, 1), "f4"), labels=np.arange(1_000_001) // 600_000)


def write_many_columns(path):
    write_table(path, {"label": "ab"} | {f"x{column}": [1, 2] for column in range(21_000)})


def run_with_limits(*arguments):
    command = ["bash", "-c", f'ulimit -v {ADDRESS_SPACE_LIMIT_KB}; exec "$@"', "bash", EVOFA, *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        message = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    # CPU time, unlike wall time, does not depend on machine load.
    assert usage.ru_utime + usage.ru_stime < 1
    return os.waitstatus_to_exitcode(status), message


@pytest.mark.parametrize(
    ("write_file", "extension", "expected_error"),
    [
        (write_large_file, "npy", "too many bytes"),
        (write_truncated_npy, "npy", "cut short"),
        (write_oversized_npz, "npz", "too many bytes"),
        (write_truncated_mat, "mat", "cut short"),
        (write_truncated_mat_v4, "mat", "cut short"),
        (write_oversized_mat, "mat", "too many bytes"),
        (write_nested_mat, "mat", "levels of nesting"),
        (write_nested_pickle, "pkl", "levels of nesting"),
        (write_truncated_pickle, "pkl", "cut short"),
        (write_truncated_hdf5, "h5", "cut short"),
        (write_truncated_edf, "edf", "cut short"),
        (write_many_channels, "npz", "too many channels"),
        (write_many_windows, "npz", "too many windows"),
        (write_many_columns, "csv", "too many columns"),
    ],
)
def test_invalid_file_is_rejected_quickly(write_file, extension, expected_error):
    write_file(f"file.{extension}")
    exit_code, message = run_with_limits("evaluate", f"file.{extension}")
    assert exit_code == 1 and expected_error in message, message


def test_invalid_model_and_setting_are_rejected_quickly():
    write_truncated_model("model.safetensors")
    exit_code, message = run_with_limits("evaluate", "day.npz", "--model", "model.safetensors")
    assert exit_code == 1 and "not a usable model" in message
    assert run_with_limits("evaluate", "day.npz", "--episodes", "100001") == (
        2,
        "error: episodes must be from 1 to 100000, not 100001\n",
    )
