//! Validity checks reported with each result, which detect the common causes of inflated EEG accuracy.

use evofa_core::{
    method::Split,
    report::{Check, CheckName, Findings},
    session::{Independence, Order, TrialOrder},
    text::{format_count, format_list, format_points},
};

use crate::{plan::SessionPlan, split::count_duplicates};

/// The gap check is flagged if the window split's accuracy exceeds the headline's by more than this.
const MAX_WINDOW_SPLIT_GAP: f64 = 0.05;
const GAP_EXPLANATION: &str = " That part comes from recognising the trial or the moment.";

/// Returns every check that applies to the session, flagged or not.
pub fn run_checks(plan: &SessionPlan, findings: &Findings) -> Vec<Check> {
    let (session, design) = (plan.session, &plan.design);
    let mut checks = Vec::from_iter(check_gap(findings));
    let mut add_check = |name, flagged: bool, pass_text: &str, flag_text: &str| {
        checks.push(Check { name, flagged, text: if flagged { flag_text } else { pass_text }.into() });
    };

    if session.order != Order::Shuffled {
        let class_names = format_list(design.single_trial_classes.iter().map(|&class| session.quote_class(class)));
        let recording_text = format!(
            "There is only one recording of {class_names}, so a score shows that the recordings differ, not that the \
             classes were decoded. For that, record three trials or more of each class, in mixed order."
        );
        add_check(CheckName::Recordings, !class_names.is_empty(), "Every class has several trials.", &recording_text);
        if class_names.is_empty() {
            let (name, pass_text, flag_text) = match session.trial_order {
                TrialOrder::Chronological => (
                    CheckName::Blocks,
                    "The classes' trials are in mixed order.",
                    "The classes, or one of them, were recorded in blocks, so slow drift can pass for class. Mix their \
                     order.",
                ),
                _ => (
                    CheckName::Order,
                    "The order in which the trials ran is unknown. The data set randomised it, which the test assumes.",
                    "The order in which the trials ran is unknown, so slow drift could pass for class. Give each \
                     file's `order` in a manifest.",
                ),
            };
            // A design that allows no permutation of its labels confounds class with time.
            add_check(name, design.shuffle.is_none(), pass_text, flag_text);
            let unverified_text = "The trials are inferred from runs of one label and differ no more than windows do, \
                                   as would shuffled epochs of one recording per class. Add a `trial` column.";
            let violated_text = "Some trials of one class are near copies, like epochs of one trial or repeats of one \
                                 stimulus, so holding one out leaves its copies in. Give those one trial number.";
            let pass_text = "No trials of one class are near copies.";
            match session.independence {
                Independence::Supported => add_check(CheckName::Independence, false, pass_text, violated_text),
                Independence::Unverified => add_check(CheckName::Trials, true, pass_text, unverified_text),
                Independence::Violated => add_check(CheckName::Independence, true, pass_text, violated_text),
            }
        }
    }
    if session.order == Order::InTime {
        let smoothed_text = "The features look smoothed: a trial's windows are near copies, and each holds more \
                             seconds of signal than its length.";
        add_check(CheckName::Smoothing, design.is_smoothed, "The features do not look smoothed.", smoothed_text);
    }

    let duplicate_count = count_duplicates(session);
    let remedy = "Outside the window split, a copy of a query is kept out of the calibration.";
    let duplicate_text = format!("Found {} of earlier windows. {remedy}", format_count(duplicate_count, "duplicate"));
    add_check(CheckName::Duplicates, duplicate_count > 0, "No window is a duplicate.", &duplicate_text);

    let columns = design.leaking_features.iter().take(5).map(|&feature| session.windows.feature_name(feature));
    let columns = format_list(columns) + if design.leaking_features.len() > 5 { " among others" } else { "" };
    let advice = "If that is not EEG, leave it out.";
    let leak_text = format!("The label is given away by {columns}, with almost no variation within a class. {advice}");
    add_check(CheckName::Giveaway, !design.leaking_features.is_empty(), "No column gives the label away.", &leak_text);

    let trained_text =
        "This session was used to train or choose the model, so the scores that use the model are optimistic.";
    let untrained_text = "The model does not recognise this session. It would not recognise a training person's other ones, \
                          nor part of one, nor one in other bands.";
    if let Some(was_trained_on) = plan.methods.was_trained_on {
        add_check(CheckName::Training, was_trained_on, untrained_text, trained_text);
    }
    checks
}

/// Returns the window split's accuracy minus the headline split's at the quoted shot count, for the first method in
/// both, and a text that states it.
fn measure_gap(findings: &Findings) -> Option<(f64, String)> {
    let (headline, shots) = (findings.headline?, findings.headline_shots()?);
    let (held_out, window_split) = findings.curves.iter().find_map(|curve| {
        findings.find_score(headline, curve.method, shots).zip(findings.find_score(Split::Window, curve.method, shots))
    })?;
    let gap = window_split.accuracy - held_out.accuracy;
    let (method, shots) = (held_out.method.title(), format_count(shots, "shot"));
    Some((gap, format!("Window split minus headline: {} points ({method}, {shots})", format_points(gap))))
}

fn check_gap(findings: &Findings) -> Option<Check> {
    let (gap, text) = measure_gap(findings)?;
    let flagged = gap > MAX_WINDOW_SPLIT_GAP;
    Some(Check { name: CheckName::Gap, flagged, text: text + "." + if flagged { GAP_EXPLANATION } else { "" } })
}

/// Describes the gap between the means of `summary`. `flagged_share` counts the flagged sessions: "2 of 9 sessions".
pub(crate) fn describe_mean_gap(summary: &Findings, flagged_share: &str) -> Option<String> {
    let (text, limit) = (measure_gap(summary)?.1, 100.0 * MAX_WINDOW_SPLIT_GAP);
    Some(format!("{text} in the mean, and over {limit:.0} points in {flagged_share}.{GAP_EXPLANATION}"))
}
