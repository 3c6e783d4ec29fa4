//! Reads BNCI Horizon MAT files: per run, a struct with the signals `X`, the onsets `trial` and the classes `y`.

use evofa_core::{
    Result,
    diagnostic::Diagnostics,
    limits, require,
    session::{Event, Recording, SignalKind, paths},
    text::generate_names,
};
use itertools::Itertools;

use crate::{
    containers::{Array, merge_scalar_lists},
    content::FileContent,
};

/// At 250 Hz, the Graz data sets with these signal counts end in three unnamed EOG channels.
const SIGNAL_COUNTS_WITH_EOG: [usize; 2] = [6, 25];
/// The training file of 004-2014 holds this many sessions, which precede those of its evaluation file.
const TRAINING_SESSION_COUNT: usize = 3;

/// The facts about a motor imagery data set that its files do not store.
struct DataSet {
    name: &'static str,
    /// The signal count, the sample rate in Hz and the class count, which identify the data set.
    signature: (usize, f64, usize),
    /// The names of the signals, if they are documented.
    channels: &'static str,
    /// The start and end of the imagery period, in seconds after the sample in `trial`.
    imagery_period: [f64; 2],
    /// Whether each struct is a session of its own, rather than a run.
    has_sessions: bool,
}

const DATA_SETS: [DataSet; 4] = [
    DataSet {
        name: "001-2014",
        signature: (25, 250.0, 4),
        channels: "Fz FC3 FC1 FCz FC2 FC4 C5 C3 C1 Cz C2 C4 C6 CP3 CP1 CPz CP2 CP4 P1 Pz P2 POz EOG1 EOG2 EOG3",
        imagery_period: [2.0, 6.0],
        has_sessions: false,
    },
    DataSet {
        name: "002-2014",
        signature: (15, 512.0, 2),
        channels: "",
        imagery_period: [3.0, 8.0],
        has_sessions: false,
    },
    DataSet {
        name: "004-2014",
        signature: (6, 250.0, 2),
        channels: "C3 Cz C4 EOG1 EOG2 EOG3",
        imagery_period: [3.0, 7.5],
        has_sessions: true,
    },
    DataSet {
        name: "001-2015",
        signature: (13, 512.0, 2),
        channels: "FC3 FCz FC4 C5 C3 C1 Cz C2 C4 C6 CP3 CPz CP4",
        imagery_period: [0.0, 5.0],
        has_sessions: false,
    },
];

fn find_data_set(signal_count: usize, rate: f64, classes: &[String]) -> Option<&'static DataSet> {
    let is_motor_imagery = classes.iter().any(|class| class.to_lowercase().contains("hand"));
    DATA_SETS.iter().find(|data_set| is_motor_imagery && data_set.signature == (signal_count, rate, classes.len()))
}

/// Reads the runs that have trials from the file at `path`, or returns `None` if `leaves` has another layout.
pub fn read(leaves: &[(String, Array)], path: &str) -> Result<Option<FileContent>> {
    let prefixes = leaves.iter().filter_map(|(path, _)| path.strip_suffix('X')).collect_vec();
    if prefixes.is_empty() {
        return Ok(None);
    }
    let (arrays, mut runs, mut has_sessions) = (merge_scalar_lists(leaves.into()), Vec::new(), false);
    for prefix in prefixes {
        let find_field =
            |field| arrays.iter().find(|(path, _)| path.strip_prefix(prefix) == Some(field)).map(|(_, array)| array);
        let (Some(samples), Some(trials), Some(labels), Some(rate)) =
            (find_field("X"), find_field("trial"), find_field("y"), find_field("fs").and_then(Array::to_scalar))
        else {
            continue;
        };
        let &[sample_count, signal_count] = &samples.shape[..] else { continue };
        let has_trials = (1..sample_count / 2).contains(&trials.element_count());
        if !has_trials || trials.element_count() != labels.element_count() || !(1e-3..1e9).contains(&rate) {
            continue;
        }
        limits::SIGNALS.check(signal_count)?;
        let onsets = trials.to_f64_vec("trial")?;
        let is_in_range = onsets.iter().all(|onset| (0.0..=sample_count as f64).contains(onset));
        require!(is_in_range, "`{prefix}trial` has a first sample outside the {sample_count} samples of `{prefix}X`");
        let read_texts = |field| {
            find_field(field).filter(|array| !array.is_numeric()).and_then(|array| array.to_strings(field).ok())
        };
        let classes = read_texts("classes").unwrap_or_default();
        let stated_names = read_texts("channels").filter(|names| names.len() == signal_count);
        let data_set = find_data_set(signal_count, rate, &classes).filter(|_| stated_names.is_none());
        let [start, end] = data_set.map_or([0.0; 2], |data_set| data_set.imagery_period);
        let to_event = |(onset, label): (&f64, String)| {
            let class = label.parse::<usize>().ok().and_then(|number| classes.get(number.checked_sub(1)?));
            Event::from_class((onset - 1.0).max(0.0) / rate + start, end - start, class.unwrap_or(&label))
        };
        let has_eog = stated_names.is_none() && rate == 250.0 && SIGNAL_COUNTS_WITH_EOG.contains(&signal_count);
        let mut names = stated_names.unwrap_or_else(|| generate_names("channel", signal_count));
        let documented_names = data_set.iter().flat_map(|data_set| data_set.channels.split_whitespace());
        names.iter_mut().zip(documented_names).for_each(|(name, documented)| *name = documented.into());
        let (mut signals, mut diagnostics) = (samples.to_signals(&names, rate, [1, 0], None)?, Diagnostics::default());
        if has_eog {
            signals.iter_mut().rev().take(3).for_each(|signal| signal.kind = Some(SignalKind::Other));
            diagnostics.add_note("The last three signals are taken as EOG, as in the Graz sets.");
        }
        if let Some(data_set) = data_set {
            has_sessions = data_set.has_sessions;
            diagnostics.add_note(format!(
                "The layout is that of BNCI {}, whose imagery period is {start} to {end} s after each sample in `trial`.",
                data_set.name
            ));
        }
        let artifact_flags = find_field("artifacts").and_then(|array| array.to_f64_vec("artifacts").ok());
        if artifact_flags.iter().flatten().any(|&flag| flag != 0.0) {
            diagnostics.add_note("Trials that `artifacts` marks are included.");
        }
        let events = onsets.iter().zip(labels.to_strings("y")?).map(to_event).collect();
        runs.push(Recording { layout: "BNCI recording".into(), signals, events, diagnostics, ..Recording::default() });
    }
    if !has_sessions {
        return Ok((!runs.is_empty()).then_some(FileContent::Runs(runs)));
    }
    let first_number = if paths::file_stem(path).ends_with('E') { TRAINING_SESSION_COUNT + 1 } else { 1 };
    runs.iter_mut().zip(first_number..).for_each(|(run, number)| run.session_id = Some(number.to_string()));
    Ok(Some(FileContent::Signals(runs)))
}
