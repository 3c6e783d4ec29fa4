//! Describes the subjects, sessions, features and preprocessing.

use evofa_core::{
    report::Inspection,
    session::{Scale, SessionInfo, UNNAMED_BAND},
    text::{format_list, parse_list},
};
use itertools::Itertools;

use super::{
    Analysis, MethodsText,
    phrases::{format_distribution, format_items, format_quantity, format_range, join_alternatives},
};

/// For each read option that depends on the file format: its name, and the text before and after its value.
const FORMAT_OPTIONS: [[&str; 3]; 14] = [
    ["feature", "We used the data set's ", " features"],
    ["rating", "The classes were defined by ", ""],
    ["threshold", "Ratings above ", " counted as high, and all others as low"],
    ["trial-seconds", "Trials lasted up to ", " s from their events"],
    ["epoch-start", "Trials started at ", " s relative to their events"],
    ["epoch-end", "Trials ended no later than ", " s relative to their events"],
    ["pick-channels", "The channels were restricted to ", ""],
    ["interpolate", "We interpolated ", " by spherical splines"],
    ["reference", "The signals were re-referenced to ", ""],
    ["notch", "The signals were notch-filtered at ", " Hz and its harmonics"],
    ["band-pass", "A causal fourth-order Butterworth filter, restarted in each trial, passed frequencies ", " Hz"],
    ["resample", "Each window was resampled to ", " Hz by the Fourier method"],
    ["reject", "Windows were rejected if a channel's peak-to-peak amplitude exceeded ", " µV"],
    ["smooth-features", "Features were smoothed within each trial by a trailing mean of ", " windows"],
];
/// The read options that list excluded items, and the noun for an item.
const EXCLUSION_OPTIONS: [[&str; 2]; 3] =
    [["drop-classes", "class"], ["drop-channels", "channel"], ["drop-bands", "band"]];

impl MethodsText {
    pub(super) fn describe_data(&mut self, analysis: &Analysis) {
        let sessions = analysis.list_used_sessions();
        self.describe_sessions(analysis, &sessions);
        self.describe_sizes(analysis, &sessions);
        self.describe_features(&analysis.list_inspections());
        self.describe_read_options(analysis);
    }

    fn describe_sessions(&mut self, analysis: &Analysis, sessions: &[&SessionInfo]) {
        let subjects = sessions.iter().map(|session| &session.person).unique();
        let count_sessions = |subject| sessions.iter().filter(|session| &session.person == subject).count();
        let counts = subjects.map(count_sessions).collect_vec();
        let per_subject = match 1 < counts.len() && counts.len() < sessions.len() {
            true => format!(" ({} per subject)", format_range(&counts, "session")),
            false => String::new(),
        };
        self.add_sentence(format!(
            "We evaluated few-shot calibration with evofa {} on {} from {}{per_subject}, with {}.",
            analysis.version,
            format_quantity(sessions.len(), "EEG session"),
            format_quantity(counts.len(), "subject"),
            format_items(&analysis.results.iter().map(|result| result.classes.clone()).collect_vec(), "class"),
        ));
        let unknown_count = sessions.iter().filter(|session| session.is_subject_unknown()).count();
        if unknown_count > 0 && sessions.len() > 1 {
            let unknown = format_quantity(unknown_count, "session");
            self.add_sentence(format!(
                "The subject of {unknown} was not identified; each such session counted as a separate subject."
            ));
        }
        if let Some(count) = analysis.results.iter().map(|result| result.skipped_count).max().filter(|&count| count > 0)
        {
            let skipped = format_quantity(count, "further input");
            self.add_sentence(format!("We excluded {skipped} (files or sessions) before scoring."));
        }
    }

    fn describe_sizes(&mut self, analysis: &Analysis, sessions: &[&SessionInfo]) {
        // Reports of earlier releases have some counts only in a tested session's inspection.
        let inspections = analysis.list_inspections();
        let get_sizes = |session: &&SessionInfo| match inspections.iter().find(|read| read.name == session.name) {
            Some(read) => [(!read.shuffled).then_some(read.trials.len()), Some(read.windows)],
            None => [session.trial_count, Some(session.windows).filter(|&count| count > 0)],
        };
        let (mut totals, mut distributions) = (Vec::new(), Vec::new());
        for (index, noun) in ["trial", "window"].into_iter().enumerate() {
            if let Some(counts) = sessions.iter().map(|session| get_sizes(session)[index]).collect::<Option<Vec<_>>>() {
                totals.push(format_quantity(counts.iter().copied().fold(0, usize::saturating_add), noun));
                distributions.push(format_distribution(&counts, noun));
            }
        }
        let (totals, distributions) = (totals.join(" and "), distributions.join(" and "));
        match sessions.len() {
            _ if totals.is_empty() => {}
            1 => self.add_sentence(format!("The session comprised {totals}.")),
            _ => self.add_sentence(format!("Each session comprised {distributions}, for a total of {totals}.")),
        }
    }

    fn describe_features(&mut self, inspections: &[&Inspection]) {
        let join_values = |describe: fn(&Inspection) -> String| {
            join_alternatives(inspections.iter().map(|read| describe(read)).collect())
        };
        if inspections.iter().all(|read| read.has_window_length()) {
            let overlap = match inspections.iter().any(|read| read.step_seconds < read.window_seconds) {
                true => format!(" and started every {} s", join_values(|read| format_seconds(read.step_seconds))),
                false => String::new(),
            };
            let length = join_values(|read| format_seconds(read.window_seconds));
            self.add_sentence(format!("Windows were {length} s long{overlap}."));
        }
        let channel_counts = inspections.iter().map(|read| read.channels.len()).collect_vec();
        self.add_sentence(match inspections.iter().all(|read| read.bands == [UNNAMED_BAND]) {
            true => format!("Each window had {}.", format_range(&channel_counts, "feature")),
            false => format!(
                "Each window had features for {} in {}.",
                format_range(&channel_counts, "channel"),
                format_items(&inspections.iter().map(|read| list_bands(read)).collect_vec(), "frequency band")
            ),
        });
        for read in inspections {
            let formula = match read.scale {
                Scale::Textbook => "½·ln(2πe·σ²)",
                Scale::Seed => "on the SEED data set's scale, log2(100·P)",
                Scale::Other => continue,
            };
            self.add_sentence(match find_choice(read, "bands") {
                Some(_) => format!("Features were computed from the signals as differential entropy, {formula}."),
                None => format!("Precomputed features were treated as differential entropy, {formula}."),
            });
        }
    }

    fn describe_read_options(&mut self, analysis: &Analysis) {
        let (inspections, options) = (analysis.list_inspections(), analysis.read_options);
        for [name, prefix, suffix] in FORMAT_OPTIONS {
            // An inspection lists the options that apply to its format, with an empty value unless it resolved one.
            let choices = inspections.iter().flat_map(|read| &read.choices).filter(|choice| choice.flag == name);
            let values =
                choices.map(|choice| Some(&choice.value).filter(|value| !value.is_empty()).or(options.get(name)));
            let value = join_alternatives(values.clone().flatten().map(|value| format_option(name, value)).collect());
            if !value.is_empty() {
                let scope = if values.clone().any(|value| value.is_none()) { " (in some recordings only)" } else { "" };
                self.add_sentence(format!("{prefix}{value}{suffix}{scope}."));
            }
        }
        if options.contains_key("merge-classes") {
            self.add_sentence("Some of the original labels were merged to form the classes.".into());
        }
        for [name, noun] in EXCLUSION_OPTIONS {
            if let Some(value) = options.get(name) {
                self.add_sentence(format!("We excluded {}.", format_items(&[parse_list(value)], noun)));
            }
        }
        if options.contains_key("drop-missing") {
            self.add_sentence("Windows with missing values were excluded.".into());
        }
    }
}

/// Formats the `value` of the option `name` for its sentence in [`FORMAT_OPTIONS`].
fn format_option(name: &str, value: &str) -> String {
    let format_channel = |channel: &String| match channel.to_lowercase().as_str() {
        "average" => "the average of the retained channels".into(),
        "bads" => "the channels marked as bad".into(),
        _ => channel.clone(),
    };
    let format_channels = || format_list(parse_list(value).iter().map(format_channel));
    match (name, value.split_once(['-', '–']).map(|(low, high)| (low.trim(), high.trim()))) {
        ("band-pass", Some((low, ""))) => format!("above {low}"),
        ("band-pass", Some(("" | "0", high))) => format!("below {high}"),
        ("band-pass", Some((low, high))) => format!("from {low} to {high}"),
        ("reference", _) if value.contains(',') => format!("the mean of {}", format_channels()),
        ("pick-channels" | "interpolate" | "reference", _) => format_channels(),
        _ => value.into(),
    }
}

fn format_seconds(seconds: f64) -> String {
    ((1000.0 * seconds).round() / 1000.0).to_string()
}

fn find_choice<'a>(inspection: &'a Inspection, flag: &str) -> Option<&'a String> {
    inspection.choices.iter().find(|choice| choice.flag == flag).map(|choice| &choice.value)
}

/// Returns the band names, with their edges if evofa computed the features: "alpha 8–14 Hz".
fn list_bands(inspection: &Inspection) -> Vec<String> {
    let definitions = find_choice(inspection, "bands").map_or("", String::as_str).split(',');
    let add_edges = |band: &String| {
        let edges = definitions.clone().find_map(|definition| definition.strip_prefix(band)?.strip_prefix(':'));
        edges.map_or(band.clone(), |edges| format!("{band} {} Hz", edges.replace('-', "–")))
    };
    inspection.bands.iter().map(add_edges).collect()
}
