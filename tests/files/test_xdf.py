"""Tests the XDF reader on simulated streams whose true sample and marker times are known."""

from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
from support import (
    CHANNELS,
    assert_close,
    compute_entropy,
    export_features,
    get_error,
    inspect_session,
    join_notes,
    list_trials,
    make_noise,
)

ENCODER = run_path(str(Path(__file__).parents[1] / "fixtures/xdf.py"))
encode_stream, write_xdf = ENCODER["encode_stream"], ENCODER["write_xdf"]
RATE = 128
SIGNALS = make_noise(4, 50 * RATE)
TIMES = 1000 + np.arange(50 * RATE) / RATE
STARTS = RATE * (2 + 8 * np.arange(6)) + 5
LABELS = list("abbaba")


def encode_eeg(times=TIMES, signals=SIGNALS, stream_id=1, name="amplifier", **overrides):
    channels = [(label, "EEG", "microvolts") for label in CHANNELS]
    defaults = {"kind": "EEG", "rate": RATE, "channel_format": "float32", "channels": channels}
    return encode_stream(stream_id, name, signals.T, times, **defaults | overrides)


def encode_markers(times=TIMES[STARTS], **overrides):
    return encode_stream(2, "cues", LABELS, times, **overrides)


def assert_trials_match(*flags, signals=SIGNALS, labels=LABELS):
    saved = export_features("a.xdf", "--trial-seconds", 3, *flags)
    trials = np.hstack([signals[:, start : start + 3 * RATE] for start in STARTS])
    assert_close(saved["features"], compute_entropy(trials, RATE))
    assert list(saved["classes"][saved["labels"]]) == list(np.repeat(labels, 3))


@pytest.mark.parametrize(
    "times",
    [TIMES, TIMES + make_noise(len(TIMES)) / 2000, np.where(np.arange(len(TIMES)) % 32, np.nan, TIMES)],
    ids=["exact", "jittered", "omitted"],
)
def test_timestamps(times):
    write_xdf("a.xdf", encode_eeg(times), encode_markers())
    assert_trials_match()


def test_clock_offsets_with_drift_and_an_outlier():
    offsets = [(time, 700 + 1e-3 * time + 0.4 * (time == 320)) for time in range(300, 355, 5)]
    write_xdf("a.xdf", encode_eeg(), encode_markers((TIMES[STARTS] - 700) / 1.001, offsets=offsets))
    assert_trials_match()


@pytest.mark.parametrize("jump", [-950, 5000])
@pytest.mark.parametrize("stream", ["eeg", "markers"])
def test_clock_reset(stream, jump):
    def to_stream_clock(times):
        return times + np.where(times < 1024, 300, 300 + jump)

    offset_times = np.arange(1001.0, 1050, 5)
    offsets = list(zip(to_stream_clock(offset_times), offset_times - to_stream_clock(offset_times), strict=True))
    if stream == "eeg":
        write_xdf("a.xdf", encode_eeg(to_stream_clock(TIMES), offsets=offsets), encode_markers())
    else:
        write_xdf("a.xdf", encode_eeg(), encode_markers(to_stream_clock(TIMES[STARTS]), offsets=offsets))
    assert_trials_match()


def test_markers_follow_the_effective_rate():
    times = 1000 + 1.005 * (TIMES - 1000)
    write_xdf("a.xdf", encode_eeg(times), encode_markers(times[STARTS]))
    assert_trials_match()


def test_wrong_nominal_rate_is_flagged():
    write_xdf("a.xdf", encode_eeg(rate=250), encode_markers())
    assert_trials_match()
    assert "states 250 Hz" in join_notes(inspect_session("a.xdf"))


def test_gap_ends_a_trial_and_its_markers_are_dropped():
    times = TIMES + 30 * (np.arange(len(TIMES)) >= STARTS[2] + 4 * RATE)
    markers = encode_stream(2, "cues", [*LABELS, "a"], [*times[STARTS], times[STARTS[2]] + 20])
    write_xdf("a.xdf", encode_eeg(times), markers)
    assert_trials_match()
    session = inspect_session("a.xdf")
    assert list_trials(session) == list(zip(LABELS, [8, 8, 4, 8, 8, 7], strict=True))
    assert "Left out 1 event outside" in join_notes(session)


def test_several_eeg_streams_give_a_question():
    other = make_noise(*SIGNALS.shape, seed=1)
    write_xdf("a.xdf", encode_eeg(), encode_eeg(signals=other, stream_id=3, name="A & B"), encode_markers())
    assert "--variable" in get_error("a.xdf")
    assert_trials_match("--variable", "A & B", signals=other)


def test_several_marker_streams_give_a_question():
    codes = encode_stream(3, "codes", [[code] for code in [1, 2, 1, 2, 1, 2]], TIMES[STARTS], channel_format="int32")
    write_xdf("a.xdf", encode_eeg(), encode_markers(), codes)
    assert "which marker stream" in get_error("a.xdf")
    assert_trials_match("--label-column", "cues")
    assert_trials_match("--label-column", "codes", labels=list("121212"))


def test_units_channel_types_and_trigger_channel():
    trigger = np.zeros(len(TIMES))
    trigger[STARTS] = [1, 2, 1, 2, 1, 2]
    channels = [*((label, "EEG", "volts") for label in [*CHANNELS, "Trigger"]), ("Cz", "EOG", "volts")]
    signals = np.vstack([1e-6 * SIGNALS, trigger, SIGNALS[0]])
    write_xdf("a.xdf", encode_eeg(signals=signals, channels=channels, channel_format="double64"))
    assert_trials_match(labels=list("121212"))


def test_inconsistent_metadata_is_flagged():
    description = b"<channel><label>O2</label><type>EEG</type><unit>microvolts</unit></channel>"
    eeg = encode_eeg().replace(description, b" " * len(description))
    footer = ENCODER["encode_chunk"](6, b"\1\0\0\0<info><sample_count>6400</sample_count></info>")
    write_xdf("a.xdf", encode_markers(), eeg.removesuffix(footer))
    notes = join_notes(inspect_session("a.xdf"))
    assert "has 4 channels and describes 3" in notes
    assert "no footer" in notes


def test_damaged_files_name_the_cause():
    reset_offsets = [(time, 100.0 * (time > 1030)) for time in range(1000, 1050, 5)]
    overlapping_offsets = [(time - 90 * (time > 1100), 90.0 * (time > 1100)) for time in range(1000, 1200, 5)]
    for streams, cause in [
        ([encode_markers(), encode_eeg()[:-5000]], "is incomplete"),
        ([encode_markers()], "no stream with signal samples"),
        ([encode_eeg().replace(b"float32", b"float31")], "channel_format"),
        ([encode_eeg().replace(b"count>4<", b"count>6<")], "invalid chunk of samples"),
        ([encode_eeg(TIMES - 20 * (TIMES > 1030))], "timestamps decrease"),
        ([encode_eeg(offsets=reset_offsets)], "clock was reset"),
        ([encode_eeg(offsets=overlapping_offsets)], "clock was reset"),
    ]:
        write_xdf("a.xdf", *streams)
        assert cause in get_error("a.xdf")
