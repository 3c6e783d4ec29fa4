"""Simulated raw recordings, with SciPy's periodogram as the reference."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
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
    run_evaluate,
    run_inspect,
    write_edf,
    write_table,
)

SIGNALS = make_noise(4, 128 * 40).round(3)
BLOCK_EVENTS = [(0, 10, "rest"), (10, 10, "task"), (20, 10, "rest"), (30, 10, "task")]
BLOCK_TRIALS = [("rest", 10), ("task", 10)] * 2
MUSE_CHANNELS = ["TP9", "AF7", "AF8", "TP10"]


def make_sine(frequency, seconds=10, rate=200):
    return np.sin(2 * np.pi * frequency * np.arange(seconds * rate) / rate)


def test_window_step_and_band_flags_are_applied():
    stored = write_edf("a.edf", SIGNALS)
    saved = export_features("a.edf", "--window-seconds", 2, "--step-seconds", 0.125, "--bands", "alpha,mu:7.5-12")
    assert_close(saved["features"], compute_entropy(stored, 128, 2, 0.125, {"alpha": (8, 14), "mu": (7.5, 12)}))
    assert list(saved["starts"][:3]) == [0, 0.125, 0.25]


@pytest.mark.parametrize(("scale", "increase"), [("textbook", np.log(2)), ("seed", 2)])
def test_twice_the_amplitude_raises_alpha(scale, increase):
    write_edf("a.edf", [20 * make_sine(10), 40 * make_sine(10)], 200, ["O1", "O2"])
    alpha = export_features("a.edf", "--scale", scale)["features"][:, :, 2]
    assert_close(alpha[:, 1] - alpha[:, 0], increase)
    power = np.abs(np.fft.rfft(20 * make_sine(10, 1) * np.hanning(201)[:-1])[8:14]) ** 2
    assert_close(
        alpha[:, 0], np.log2(100 * power.mean()) if scale == "seed" else 0.5 * np.log(2 * np.pi * np.e * 200), 1e-3
    )


def test_notch_removes_mains_from_gamma():
    clean = make_noise(1, 2000)
    write_edf("a.edf", clean + 5000 + 300 * make_sine(50), 200, ["O1"])
    expected = compute_entropy(clean, 200)[1:]
    assert (export_features("a.edf")["features"][1:, :, 4] - expected[:, :, 4]).min() > 2
    assert_close(export_features("a.edf", "--notch", 50)["features"][1:], expected, 0.15)


def test_invalid_windows_are_dropped_and_flagged():
    signals = SIGNALS.copy()
    signals[0, 200], signals[1, 1300], signals[:, 2560:2688], signals[3, 3840:4096] = 500, np.nan, 0, 7
    write_table("a.csv", dict(zip(CHANNELS, signals, strict=False)) | {"label": np.repeat([0, 1, 0, 1], 1280)})
    assert "--sample-rate" in get_error("a.csv")
    flags = ["--sample-rate", 128, "--reject", 200]
    assert (
        set(range(40)) - set(export_features("a.csv", *flags)["starts"]) == {1, 10, 20}
        and "O2" not in inspect_session("a.csv", *flags)["channels"]
    )
    assert all(
        phrase in join_notes(inspect_session("a.csv", *flags))
        for phrase in ["missing samples", "threshold", "every channel is flat", "O2, which is flat in 2"]
    )


def test_smoothing_is_causal_and_stays_within_a_trial():
    unsmoothed = compute_entropy(write_edf("a.edf", SIGNALS, events=BLOCK_EVENTS), 128)
    expected = [unsmoothed[max(window - 2, window // 10 * 10) : window + 1].mean(0) for window in range(40)]
    saved = export_features("a.edf", "--smooth-features", 3)
    assert_close(saved["features"], expected)
    assert saved["history_seconds"] == 2


def test_events_become_trials():
    write_edf("lasting.edf", SIGNALS, events=[*BLOCK_EVENTS, (3, None, "blink"), (12, 2.5, "BAD_movement")])
    assert list_trials(inspect_session("lasting.edf")) == [("rest", 10), ("task", 7), ("rest", 10), ("task", 10)]
    point_events = [
        (1, None, "rest"),
        (8, None, "rest end"),
        (10, None, "task"),
        (15, None, "pause"),
        (30, None, "task"),
    ]
    write_edf("points.edf", SIGNALS, events=point_events)
    assert list_trials(inspect_session("points.edf", "--events", "rest,task")) == [
        ("rest", 7),
        ("task", 5),
        ("task", 10),
    ]
    assert list_trials(inspect_session("points.edf", "--trial-seconds", 6)) == [
        ("rest", 6),
        ("task", 5),
        ("pause", 6),
        ("task", 6),
    ]


def test_one_class_per_file_and_saved_features_give_the_same_report():
    for seed, name in enumerate(["rest_1", "rest_2", "task_1", "task_2"]):
        write_edf(
            f"day/ann_{name}.edf",
            make_noise(5, 1280, seed=seed),
            names=[*(CHANNELS if seed else CHANNELS[::-1]), "ECG"],
        )
    session = inspect_session("day")
    assert list_trials(session) == [("rest", 10)] * 2 + [("task", 10)] * 2
    assert "another rate: ECG" in join_notes(session)
    assert [label for label, _ in list_trials(inspect_session("day", "--labels", "a,b,b,a"))] == list("abba")
    export_features("day")
    assert run_evaluate("saved/features.npz")["sessions"][0]["results"] == run_evaluate("day")["sessions"][0]["results"]
    assert b"a\0\0\0n\0\0\0n" not in Path("saved/features.npz").read_bytes()


def test_bids_directory_joins_runs_and_reads_their_events():
    for subject, run in [(1, 1), (1, 2), (2, 1)]:
        stem = f"set/sub-{subject}/eeg/sub-{subject}_task-a_run-{run}"
        write_edf(f"{stem}_eeg.edf", make_noise(4, 5120, seed=(subject, run)), events=[(1, None, "other")])
        rows = [f"{label}\tn/a\t{onset}\n" for onset, _, label in BLOCK_EVENTS]
        Path(f"{stem}_events.tsv").write_text("trial_type\tduration\tonset\n" + "".join(rows))
    Path("set/participants.tsv").write_text("participant_id\tage\nsub-1\t20\n")
    assert [list_trials(session) for session in run_inspect("set")["sessions"]] == [BLOCK_TRIALS * 2, BLOCK_TRIALS]
    Path("set/sub-2/eeg/sub-2_task-a_channels.tsv").write_text("name\tstatus\nFp1\tbad\nO2\tgood\n")
    session = inspect_session("set/sub-2/eeg/sub-2_task-a_run-1_eeg.edf")
    assert (list_trials(session), session["flags"][0].endswith(": Fp1.")) == (BLOCK_TRIALS, True)


def patch_file(path, old, new):
    content = Path(path).read_bytes()
    assert old in content
    assert len(old) == len(new)
    Path(path).write_bytes(content.replace(old, new, 1))


@pytest.mark.parametrize(("unit", "microvolts"), [(b"\xb5V ", 50), (b"\xc2\xb5V", 50), (b"mV ", 5e4), (b"   ", 50)])
def test_edf_units(unit, microvolts):
    write_edf("a.edf", [np.r_[50, SIGNALS[0, 1:]]], names=["Cz"])
    patch_file("a.edf", b"uV ", unit)
    assert run_inspect("a.edf")["recordings"][0]["first_microvolts"][0] == pytest.approx(microvolts, rel=1e-4)


def test_edf_with_invalid_version_is_read_and_truncated_edf_is_rejected():
    write_edf("a.edf", SIGNALS, events=BLOCK_EVENTS)
    patch_file("a.edf", b"0       ", b"12.03.19")
    assert "version field" in join_notes(inspect_session("a.edf"))
    Path("a.edf").write_bytes(Path("a.edf").read_bytes()[:-5000])
    assert "promises 40 records, and the file holds 35" in get_error("a.edf")


def test_no_window_spans_a_gap_of_a_discontinuous_edf():
    stored = write_edf("a.edf", SIGNALS, events=[(0, None, "rest"), (30, None, "task")])
    patch_file("a.edf", b"EDF+C", b"EDF+D")
    for second in range(39, 14, -1):
        patch_file("a.edf", b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second + 5))
    saved = export_features("a.edf", "--window-seconds", 2)
    assert list(saved["starts"]) == [*range(0, 14, 2), *range(25, 39, 2)]
    assert list(np.bincount(saved["labels"])) == [7, 7]
    assert_close(saved["features"][7:], compute_entropy(stored[:, 25 * 128 :], 128, 2))


@pytest.mark.parametrize("orientation", ["MULTIPLEXED", "VECTORIZED"])
@pytest.mark.parametrize("kind", ["INT_16", "INT_32", "IEEE_FLOAT_32", "ASCII"])
def test_brainvision(kind, orientation):
    stored = (SIGNALS * 10).round()
    ordered = stored.T if orientation == "MULTIPLEXED" else stored
    if kind == "ASCII":
        np.savetxt("a.dat", ordered, fmt="%.1f", header="names")
    else:
        Path("a.dat").write_bytes(ordered.astype({"INT_16": "<i2", "INT_32": "<i4"}.get(kind, "<f4")).tobytes())
    channels = "".join(f"Ch{n}={name},,0.0001,mV\n" for n, name in enumerate(CHANNELS, 1))
    Path("a.vhdr").write_text(
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nDataFile=a.dat\nMarkerFile=a.vmrk\n"
        f"DataFormat={'ASCII' if kind == 'ASCII' else 'BINARY'}\nDataOrientation={orientation}\nNumberOfChannels=4\n"
        "SamplingInterval=7812.5\n"
        + ("[ASCII Infos]\nSkipLines=1\n" if kind == "ASCII" else f"[Binary Infos]\nBinaryFormat={kind}\n")
        + f"[Channel Infos]\n{channels}[Coordinates]\nCh1=1,-90,-72\n"
    )
    markers = [
        "New Segment,,1",
        "Stimulus,S  1,1",
        "Response,R  1,300",
        "Stimulus,Müde,2561",
        "Comment,BAD_blink,4993,128",
    ]
    Path("a.vmrk").write_text(
        "[Marker Infos]\n" + "".join(f"Mk{n}={m},1,0\n" for n, m in enumerate(markers, 1)), "latin-1"
    )
    assert_close(export_features("a.vhdr")["features"], compute_entropy(stored / 10, 128)[:39])
    Path("saved/features.npz").unlink()
    assert list_trials(inspect_session(".")) == [("Stimulus/S  1", 20), ("Stimulus/Müde", 19)]


def make_eeglab_fields(data):
    events = np.array(
        [(label, onset * 128 + 1) for onset, _, label in BLOCK_EVENTS], [("type", object), ("latency", object)]
    )
    channels = np.array([(name,) for name in CHANNELS], [("labels", object)])
    return {"srate": 128, "nbchan": 4, "pnts": 5120, "trials": 1, "data": data, "chanlocs": channels, "event": events}


def test_eeglab_reads_the_same_with_and_without_its_struct():
    savemat("a.set", {"EEG": make_eeglab_fields(SIGNALS)})
    savemat("b.set", make_eeglab_fields(SIGNALS))
    wrapped, bare = (run_inspect(name)["recordings"][0] | {"name": ""} for name in ("a.set", "b.set"))
    assert wrapped == bare
    assert (bare["channels"], bare["samples"], bare["events"]) == (CHANNELS, 5120, 4)
    assert list_trials(inspect_session("b.set")) == BLOCK_TRIALS


def test_an_epochs_trial_starts_at_its_event_and_ends_with_the_epoch():
    fields = make_eeglab_fields(SIGNALS.reshape(4, 4, 1280).transpose(0, 2, 1)) | {
        "pnts": 1280,
        "trials": 4,
        "xmin": -2,
    }
    fields["event"]["latency"] += 256
    savemat("a.set", fields)
    after_events = compute_entropy(SIGNALS, 128).reshape(4, 10, 4, 5)[:, 2:].reshape(32, 4, 5)
    for flags in ([], ["--trial-seconds", 20]):
        assert_close(export_features("a.set", *flags)["features"], after_events)


def test_single_window_events_are_trials_and_an_unknown_event_is_flagged():
    write_edf("a.edf", SIGNALS, events=[(2 * n, None, "abba"[n % 4]) for n in range(20)])
    session = inspect_session("a.edf", "--trial-seconds", 1, "--events", "a,b,c")
    assert (len(session["trials"]), session["shuffled"], session["flags"]) == (20, False, ['It has no event "c".'])


def test_renamed_eeglab_pair_is_read_if_the_size_matches():
    savemat("b.set", make_eeglab_fields("a.fdt"))
    assert "needs a.fdt" in get_error("b.set")
    SIGNALS[:, 1:].T.astype("<f4").tofile("b.fdt")
    assert "does not fit" in get_error("b.set", "b.fdt")
    SIGNALS.T.astype("<f4").tofile("b.fdt")
    assert "(b.fdt, not a.fdt)" in join_notes(inspect_session("b.set", "b.fdt"))
    assert_close(export_features("b.set")["features"], compute_entropy(SIGNALS, 128))


def test_a_muse_file_in_milliseconds_with_one_marker_gets_no_accuracy():
    times = 1_500_000_000_000 + (np.arange(5120) * 1000 / 256).round()
    write_table(
        "muse.csv",
        {"timestamps": times} | dict(zip(MUSE_CHANNELS, SIGNALS, strict=False)) | {"Marker0": np.eye(1, 5120, 700)[0]},
    )
    (recording,) = run_inspect("muse.csv")["recordings"]
    assert (recording["sample_rate"], recording["events"]) == (256, 1)
    assert "too few labelled trials" in get_error("muse.csv")


def test_muse_markers_may_start_late_without_a_header():
    rows = [
        f"{n / 256},{','.join(map(str, x))},0" + {1024: ",1", 3072: ",2"}.get(n, ",0" * (n > 900))
        for n, x in enumerate(SIGNALS.T)
    ]
    Path("muse.csv").write_text("\n".join(["timestamps,TP9,AF7,AF8,TP10,Right AUX", *rows]))
    assert list_trials(inspect_session("muse.csv")) == [("1", 8), ("2", 8)]


def write_mind_monitor(rate, row_count):
    powers = [f"{band}_{channel}" for band in ["Delta", "Theta", "Alpha", "Beta", "Gamma"] for channel in MUSE_CHANNELS]
    lines = [["TimeStamp", *powers, *(f"RAW_{channel}" for channel in MUSE_CHANNELS), "Battery", "Elements"]]
    for row in range(row_count):
        time = (datetime(2027, 1, 1, 23, 59, 55) + timedelta(seconds=row / rate)).isoformat(" ", "milliseconds")
        if event := {0: "/Marker/1", row_count // 4: "/muse/elements/blink", row_count // 2: "/Marker/2"}.get(row):
            lines.append([time, *[""] * 25, event])
        lines.append([time, *(row + np.arange(20) / 100), *(800 + SIGNALS[:, row]), 90])
    Path("mind.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))


def test_mind_monitor_gives_a_signal_or_snapshots():
    write_mind_monitor(256, 5120)
    assert list_trials(inspect_session("mind.csv")) == [("/Marker/1", 10), ("/Marker/2", 10)]
    assert_close(export_features("mind.csv")["features"], compute_entropy(SIGNALS, 256))
    write_mind_monitor(1, 40)
    saved = export_features("mind.csv")
    assert (saved["scale"], list(saved["channels"]), list(np.bincount(saved["labels"]))) == (
        "other",
        MUSE_CHANNELS,
        [20, 20],
    )
    assert_close(saved["features"][7], 7 + np.arange(20).reshape(5, 4).T / 100)


def test_emotiv():
    markers = [{0: 1, 2560: 2}.get(row, "") for row in range(5120)]
    columns = {"Timestamp": 1.6e9 + np.arange(5120) / 128, "EEG.Counter": np.arange(5120) % 128}
    columns |= {f"EEG.{name}": 4200 + x for name, x in zip(CHANNELS, SIGNALS, strict=False)}
    columns |= {"MarkerValueInt": markers, "CQ.O1": [4] * 5120, "POW.O1.Alpha": [""] * 5120}
    write_table("a.csv", columns, "title:a, sampling rate:eeg_128;mot_32, samples:5120\n")
    assert list_trials(inspect_session("a.csv")) == [("1", 20), ("2", 20)]
    assert_close(export_features("a.csv")["features"], compute_entropy(SIGNALS, 128), 1e-3)


def test_openbci_uses_the_channels_flag():
    rows = [[0] * 6] + [[n % 256, *(60_000 + x), "12:00:00.000"] for n, x in enumerate(SIGNALS.T)]
    preamble = "%OpenBCI Raw EEG Data\n%Number of channels = 4\n%Sample Rate = 200.0 Hz\n"
    Path("a.txt").write_text(preamble + "\n".join(", ".join(map(str, row)) for row in rows))
    saved = export_features("a.txt", "--channels", "fp1,fp2,t3,ECG")
    assert list(saved["channels"]) == ["Fp1", "Fp2", "T7"]
    assert_close(saved["features"], compute_entropy(SIGNALS[:3], 200), 2e-3)


def test_a_plain_table_in_volts_with_a_gap_in_its_times():
    times = np.arange(5120) / 128 + 60 * (np.arange(5120) >= 1344)
    write_table(
        "a.csv",
        {"time": times}
        | dict(zip(CHANNELS, SIGNALS / 1e6, strict=False))
        | {"state": np.repeat(["rest", "task"] * 2, 1280)},
    )
    assert "--label-column state" in get_error("a.csv")
    assert list_trials(inspect_session("a.csv", "--label-column", "state")) == [
        ("rest", 10),
        ("task", 9),
        ("rest", 10),
        ("task", 10),
    ]
    assert_close(export_features("a.csv")["features"][:10], compute_entropy(SIGNALS, 128)[:10])
