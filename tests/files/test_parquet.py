"""Compares Parquet files that pyarrow and pandas write with the same tables in CSV."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import (
    BANDS,
    CHANNELS,
    DATA_DIR,
    assert_close,
    compute_entropy,
    export_features,
    get_error,
    inspect_session,
    join_notes,
    list_trials,
    make_noise,
    needs_data,
    run_inspect,
)

RATE, WINDOW_COUNT = 128, 1200
FEATURE_NAMES = [f"{channel}_{band}" for channel in CHANNELS for band in BANDS]
TRIALS = np.arange(WINDOW_COUNT) // 100


def create_features(**columns):
    values = 2.5 + make_noise(len(FEATURE_NAMES), WINDOW_COUNT) / 30
    metadata = {"label": np.array(["rest", "tâche, 2"])[TRIALS % 2], "trial": TRIALS}
    return pd.DataFrame(metadata | dict(zip(FEATURE_NAMES, values, strict=True)) | columns)


def create_samples(seconds=24, seed=0):
    times = np.arange(seconds * RATE) / RATE
    signals = dict(zip(CHANNELS, make_noise(4, len(times), seed=seed), strict=True))
    return pd.DataFrame({"time": times, **signals, "label": np.where(times // 4 % 2, "task", "rest")})


def assert_matches_csv(frame, *flags, **write_options):
    frame.to_csv("a.csv")
    frame.to_parquet("a.parquet", **write_options)
    expected, actual = export_features("a.csv", *flags), export_features("a.parquet", *flags)
    np.testing.assert_equal(actual, expected)
    assert join_notes(inspect_session("a.parquet", *flags)) == join_notes(inspect_session("a.csv", *flags))
    return actual


@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", [None, "snappy", "zstd", "gzip", "lz4"])
def test_codecs_and_page_versions(codec, page_version):
    options = {"compression": codec, "data_page_version": page_version, "row_group_size": 700}
    frame = create_features()
    assert_close(assert_matches_csv(frame, **options)["features"].reshape(WINDOW_COUNT, -1), frame[FEATURE_NAMES])
    assert_matches_csv(create_samples(), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"use_dictionary": False},
        {"data_page_size": 100, "write_batch_size": 37, "dictionary_pagesize_limit": 1000, "write_page_checksum": True},
        {"use_dictionary": False, "use_byte_stream_split": [*FEATURE_NAMES, "trial"]},
        {"use_dictionary": False, "column_encoding": {"trial": "DELTA_BINARY_PACKED", "label": "DELTA_BYTE_ARRAY"}},
        {"use_dictionary": False, "column_encoding": {"label": "DELTA_LENGTH_BYTE_ARRAY"}},
        {"version": "1.0", "store_schema": False, "write_page_index": True},
    ],
    ids=["plain", "dictionary fallback", "byte stream split", "delta", "delta length", "version 1"],
)
def test_encodings_with_nulls(options):
    frame = create_features(trial=(TRIALS - 5) * (-(2**55)) ** (TRIALS % 2))
    frame.loc[[0, 7, 1100], "O1_beta"] = np.nan
    assert len(assert_matches_csv(frame, "--drop-missing", **options)["labels"]) == WINDOW_COUNT - 3


@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "int8", "uint8", "Int16", "int32", "uint32", "int64", "uint64"]
)
def test_number_types(dtype):
    frame = create_samples()
    # Multiples of 1/2 below 128 are exact in every float type, and in its shortest decimal form.
    values = (2 * frame[CHANNELS]).round() / 2
    values = values if "float" in dtype else values.round()
    frame[CHANNELS] = (values + 100 if dtype.startswith("u") else values).astype(dtype)
    assert_close(assert_matches_csv(frame)["features"], compute_entropy(values.to_numpy().T, RATE))


@pytest.mark.parametrize("as_integer", [False, True])
@pytest.mark.parametrize("digit_count", [3, 12, 25])
def test_decimals(digit_count, as_integer):
    frame = create_samples()
    frame[CHANNELS] = frame[CHANNELS].map(lambda value: Decimal(f"{value:.{digit_count}f}"))
    assert_matches_csv(frame, store_decimal_as_integer=as_integer)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Categorical.from_codes(TRIALS % 2, ["task", " rest", "unused"]),
        TRIALS % 3 - 1,
        (TRIALS % 2).astype("float32") / 10,
        (TRIALS % 2).astype("uint64") + 2**63,
        (TRIALS % 2 + 19_782).astype("datetime64[D]").astype(object),
    ],
    ids=["categorical", "integer", "float", "unsigned", "date"],
)
def test_label_types(labels):
    assert_matches_csv(create_features(label=labels))


@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
def test_boolean_labels(page_version):
    create_features(label=TRIALS % 2 == 1).to_parquet("a.parquet", data_page_version=page_version)
    assert list_trials(inspect_session("a.parquet")) == 6 * [("false", 100), ("true", 100)]


@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
def test_columns_of_only_nulls(page_version):
    assert_matches_csv(create_features(comment=None, session=np.nan), data_page_version=page_version)


def test_null_markers_and_rows():
    frame = create_samples().rename(columns={"label": "marker"})
    frame.loc[frame.index % (4 * RATE) != 0, "marker"] = None
    assert len(set(assert_matches_csv(frame)["trials"])) == 6
    frame = create_features().reindex(range(-2, WINDOW_COUNT + 2)).reset_index(drop=True)
    frame.to_parquet("a.parquet")
    assert inspect_session("a.parquet")["windows"] == WINDOW_COUNT


@pytest.mark.parametrize(
    ("unit", "options"), [("ms", {}), ("us", {}), ("ns", {}), ("ns", {"use_deprecated_int96_timestamps": True})]
)
def test_timestamps_give_the_sample_rate(unit, options):
    frame = create_samples()
    frame["time"] = (pd.Timestamp("2024-02-29 23:59:50") + pd.to_timedelta(frame["time"], unit="s")).dt.as_unit(unit)
    assert_matches_csv(frame, **options)
    assert run_inspect("a.parquet")["recordings"][0]["sample_rate"] == RATE


@pytest.mark.parametrize("dtype", ["float32", "timedelta64[s]", "timedelta64[ms]", "timedelta64[ns]", "time"])
def test_window_starts_are_in_seconds(dtype):
    seconds = np.arange(WINDOW_COUNT) * (1 if dtype == "timedelta64[s]" else 0.1)
    durations = pd.to_timedelta(np.round(1000 * seconds), unit="ms")
    if dtype == "time":
        starts = (pd.Timestamp(0) + durations).time
    else:
        starts = (seconds if dtype == "float32" else durations).astype(dtype)
    create_features(start=starts).to_parquet("a.parquet")
    assert_close(export_features("a.parquet", "--window-seconds", 2)["starts"], seconds, 1e-9)


@pytest.mark.parametrize("name", [None, "position"])
def test_shuffled_index_is_not_a_feature(name):
    frame = create_features().rename(columns=lambda column: column.replace("_", "") + "power" * ("_" in column))
    frame.index = pd.Index(np.random.default_rng(0).permutation(WINDOW_COUNT), name=name)
    assert assert_matches_csv(frame)["features"][0].size == len(FEATURE_NAMES)


def test_named_index_levels_are_columns():
    assert_matches_csv(create_features().set_index(["trial", "label"]))
    frame = create_features().set_axis(pd.RangeIndex(10, 10 + 2 * WINDOW_COUNT, 2, name="start"))
    assert_close(np.diff(assert_matches_csv(frame, "--window-seconds", 4)["starts"]), 2)


def test_directory_of_recordings_and_a_participant_list():
    for extension, write in [("csv", pd.DataFrame.to_csv), ("parquet", pd.DataFrame.to_parquet)]:
        Path(extension).mkdir()
        for seed, name in enumerate(["rest_1", "task_2", "rest_3", "task_4"]):
            write(create_samples(4, seed).drop(columns="label"), f"{extension}/{name}.{extension}")
        write(pd.DataFrame({"subject": ["a", "b"], "age": [30, 40]}), f"{extension}/participants.{extension}")
    for inputs in [["parquet"], sorted(Path("parquet").iterdir())]:
        np.testing.assert_equal(export_features(*inputs), export_features("csv"))


def test_format_is_detected_by_content():
    create_features().to_parquet("a.csv")
    create_features().rename_axis("PARENT").to_csv("b.parquet")
    np.testing.assert_equal(export_features("a.csv"), export_features("b.parquet"))


def test_missing_value_error_gives_the_row():
    frame = create_features()
    frame.loc[1100, "O1_beta"] = np.nan
    frame.to_parquet("a.parquet")
    assert "row 1101, column O1_beta" in get_error("a.parquet")


def test_unsupported_files_name_the_cause():
    create_features().to_parquet("a.parquet", compression="brotli")
    assert "codec brotli is not supported" in get_error("a.parquet")
    for nested in [[[1.0, 2.0]], [{"alpha": 1.0}]]:
        pq.write_table(pa.table({"label": ["a"], "power": nested}), "a.parquet")
        assert "column power is nested" in get_error("a.parquet")
    create_features().iloc[:0].to_parquet("a.parquet")
    assert "has no rows" in get_error("a.parquet")
    Path("a.parquet").write_bytes(b"PARE" + bytes(100) + b"PARE")
    assert "is encrypted" in get_error("a.parquet")


def test_damaged_files_name_the_cause():
    content = create_features().to_parquet(write_page_checksum=True)
    footer_start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    for damaged, cause in [
        (content[:-100], "footer is missing"),
        (content[:footer_start] + bytes(20) + content[footer_start + 20 :], "footer cannot be parsed"),
        (content[:1000] + content[footer_start:], "column chunk is outside the file"),
        (content[:5000] + bytes(8) + content[5008:], "does not match its checksum"),
    ]:
        Path("a.parquet").write_bytes(damaged)
        assert cause in get_error("a.parquet")


def test_small_file_with_too_many_cells_is_rejected():
    nulls = pa.nulls(13_000_000, pa.int8())
    pq.write_table(pa.table(dict.fromkeys(FEATURE_NAMES, nulls)), "a.parquet")
    assert "too many bytes unpacked" in get_error("a.parquet")


@needs_data
def test_shared_case():
    session = inspect_session(DATA_DIR / "cases/tables/frame.parquet")
    assert (session["windows"], len(session["trials"])) == (96, 12)
