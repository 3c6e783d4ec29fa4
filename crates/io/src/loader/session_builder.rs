//! Builds sessions from an item's files. A file with several classes is a session; other files are concatenated.

use evofa_core::{
    Result,
    diagnostic::{Diagnostic, Severity},
    question::Choice,
    report::RecordingSummary,
    require,
    session::{Field, ManifestRow, Origin, ReadOptions, Session, UnvalidatedFeatures, paths},
    text::{format_list, normalize_name},
};
use itertools::Itertools;

use super::{
    joining::{concat_parts, group_in_order},
    recording_features::compute_features,
};
use crate::{
    containers::table::normalize_category,
    content::FileContent,
    manifest::identity,
    signal::{EegChannels, trials},
    summaries::{describe_inputs, summarise_recording},
};

/// The features of one file, or of one of its recordings.
struct Part {
    /// The entire file as one trial. `None` if it has two or more classes.
    unsegmented: Option<UnvalidatedFeatures>,
    /// The file's labelled trials, if any.
    labelled: Option<UnvalidatedFeatures>,
    /// The classes of the events of a recording to label, which only decide whether it is a session by itself.
    ignored_classes: Vec<String>,
    start_time: Option<f64>,
    /// Parts with the same key are runs of one session.
    run_key: Option<String>,
}

/// Accumulates the features of an item's files and groups them into sessions.
#[derive(Default)]
pub struct SessionBuilder {
    parts: Vec<Part>,
}

impl Part {
    fn get_features(&self) -> &UnvalidatedFeatures {
        self.unsegmented.as_ref().or(self.labelled.as_ref()).expect("a part has `unsegmented` or `labelled` features")
    }

    fn get_row(&self) -> &ManifestRow {
        &self.get_features().manifest_rows[0]
    }

    fn get_session_key(&self) -> (Option<String>, Option<String>) {
        (self.get_features().subject.as_deref().map(paths::normalize_subject), self.get_features().session_id.clone())
    }

    fn list_classes(&self) -> impl Iterator<Item = String> {
        let labels = self.labelled.iter().flat_map(|features| features.labels.iter().flatten());
        labels.chain(&self.ignored_classes).dedup().map(|label| normalize_name(label))
    }
}

impl SessionBuilder {
    /// Adds a file's `content`, computing features if it holds signals.
    pub fn add_file(
        &mut self,
        content: FileContent,
        row: &ManifestRow,
        name: &str,
        options: &ReadOptions,
        mut summaries: Option<&mut Vec<RecordingSummary>>,
    ) -> Result<()> {
        let has_runs = matches!(content, FileContent::Runs(_));
        let run_key = match &row.run {
            _ if has_runs => Some(row.path.clone()),
            Some(_) if paths::parse_entity(&row.path, "run").is_some() => Some(remove_run(name)),
            Some(_) => Some(String::new()),
            None => None,
        };
        let resolve_identity = |features: &mut UnvalidatedFeatures, row: &ManifestRow, has_several: bool| {
            let subject = features.subject.as_ref().or(features.subjects.iter().flatten().next());
            let description = Session::format_ids([subject, features.session_id.as_ref()]);
            features.name =
                if has_several && !description.is_empty() { format!("{name} ({description})") } else { name.into() };
            identity::resolve_identity(features, row.clone(), has_several);
        };
        match content {
            FileContent::Features(feature_sets) => {
                let has_several = feature_sets.len() > 1;
                for mut features in feature_sets {
                    resolve_identity(&mut features, row, has_several);
                    normalize_labels(&mut features);
                    let run_key = run_key.clone().filter(|_| Field::get_user_value(&row.run).is_some());
                    let (unsegmented, labelled) = if row.class.is_some() {
                        let window_count = features.window_count();
                        features.trials.get_or_insert_with(|| vec![String::new(); window_count]);
                        (Some(features), None)
                    } else {
                        (None, Some(features))
                    };
                    self.parts.push(Part {
                        unsegmented,
                        labelled,
                        ignored_classes: Vec::new(),
                        start_time: None,
                        run_key,
                    });
                }
            }
            FileContent::Signals(recordings) | FileContent::Runs(recordings) => {
                for recording in &recordings {
                    let eeg = EegChannels::select(recording, options);
                    let uses_events = row.class.is_none() && !options.ignores_labels();
                    let result = eeg.clone().and_then(|eeg| compute_features(recording, &eeg, options, uses_events));
                    if let Some(summaries) = &mut summaries {
                        let features = result.iter().flatten().flatten().next();
                        summaries.push(summarise_recording(recording, name, eeg.as_ref().ok(), features));
                    }
                    let mut row = row.clone();
                    add_sample_rate(&mut row, eeg?.rate, recording.provenance.sample_rate, options)?;
                    let [mut unsegmented, mut labelled] = result?;
                    for features in unsegmented.iter_mut().chain(&mut labelled) {
                        resolve_identity(features, &row, recordings.len() > 1);
                        features.provenance.sample_rate = Field::get_origin(&row.sample_rate);
                    }
                    let (start_time, run_key) = (recording.start_time, run_key.clone());
                    let ignored_trials = (options.is_unlabelled && row.class.is_none())
                        .then(|| trials::extract_trials(recording, options).unwrap_or_default().segments);
                    let ignored_classes = ignored_trials.into_iter().flatten().map(|segment| segment.label).collect();
                    self.parts.push(Part { unsegmented, labelled, ignored_classes, start_time, run_key });
                }
            }
        }
        Ok(())
    }

    /// Concatenates runs and single-class files, and returns the features of each session.
    pub fn build_features(self, options: &ReadOptions) -> Result<Vec<UnvalidatedFeatures>> {
        let (mut feature_sets, mut single_class_parts) = (Vec::new(), Vec::new());
        let get_run_key =
            |index: usize, part: &Part| part.run_key.clone().map(|key| (key, part.get_session_key())).ok_or(index);
        for runs in group_in_order(self.parts, get_run_key) {
            let class_count = runs.iter().flat_map(Part::list_classes).unique().count();
            let has_labelled_file = runs.iter().any(|part| part.unsegmented.is_none());
            if class_count > 1 && options.is_unlabelled && !has_labelled_file {
                feature_sets.push(join_classes(runs, options)?);
            } else if class_count > 1 || has_labelled_file {
                feature_sets.push(join_runs(runs, options)?);
            } else {
                single_class_parts.extend(runs);
            }
        }
        let mut skipped = Vec::new();
        for parts in group_in_order(single_class_parts, |_, part| part.get_session_key()) {
            let is_bids = parts.iter().all(|part| paths::parse_entity(&part.get_row().path, "task").is_some());
            let features = join_classes(parts, options)?;
            // A BIDS session often has a resting recording beside its task.
            match is_bids && !options.is_unlabelled && !feature_sets.is_empty() && features.labels.is_none() {
                true => skipped.push(features.name),
                false => feature_sets.push(features),
            }
        }
        for features in &mut feature_sets {
            features.diagnostics.extend(describe_unlabelled(&skipped));
            identity::complete_single_file(features);
        }
        Ok(feature_sets)
    }
}

fn remove_run(name: &str) -> String {
    name.replace(&format!("run-{}", paths::parse_entity(name, "run").unwrap_or_default()), "")
}

/// Normalises the labels, trial names and classes, so that "1.0" equals "1" in every format.
fn normalize_labels(features: &mut UnvalidatedFeatures) {
    let columns = [&mut features.labels, &mut features.trials].into_iter().flatten().flatten();
    columns.chain(&mut features.classes).for_each(|text| text.truncate(normalize_category(text).len()));
}

/// Records the recording's `rate` in `row`. Fails if the manifest states another.
fn add_sample_rate(row: &mut ManifestRow, rate: f64, origin: Option<Origin>, options: &ReadOptions) -> Result<()> {
    if let Some(stated) = options.sample_rate.filter(|_| row.sample_rate.is_some()) {
        require!((stated / rate - 1.0).abs() < 1e-3, "its header gives {rate} Hz, and the manifest gives {stated} Hz");
    }
    Field::update(&mut row.sample_rate, Some(Field::new(rate, origin.unwrap_or(Origin::Format))));
    Ok(())
}

fn describe_unlabelled(names: &[String]) -> Option<Diagnostic> {
    describe_inputs(Severity::Skipped, "recording", names, |files| format!("Skipped {files} without labelled trials."))
}

/// Concatenates the labelled trials of `runs`. A run may have only some of its session's classes, or none.
fn join_runs(runs: Vec<Part>, options: &ReadOptions) -> Result<UnvalidatedFeatures> {
    let unlabelled =
        runs.iter().filter(|run| run.labelled.is_none()).map(|run| run.get_features().name.clone()).collect_vec();
    let labelled = runs.into_iter().filter_map(|run| Some((run.labelled?, run.start_time)));
    let mut features = concat_parts(labelled.collect(), options)?;
    features.diagnostics.extend(describe_unlabelled(&unlabelled));
    Ok(features)
}

/// Makes `features`, a whole file, one trial of `class`.
fn set_class(features: &mut UnvalidatedFeatures, class: &str) {
    features.labels = Some(vec![class.into(); features.window_count()]);
    (features.label_error, features.single_class_error) = (None, None);
    Field::update(&mut features.manifest_rows[0].class, Some(Field::new(class, Origin::Inferred)));
}

/// Joins one session's files that each have at most one class. A file whose class is not stated takes it from its
/// events if those differ among such files, and otherwise from its name.
fn join_classes(mut parts: Vec<Part>, options: &ReadOptions) -> Result<UnvalidatedFeatures> {
    let user_classes = parts.iter().map(|part| Field::get_value(&part.get_row().class).map(String::from)).collect_vec();
    let unstated = user_classes.iter().positions(Option::is_none).collect_vec();
    let event_classes = unstated.iter().map(|&index| parts[index].list_classes().next()).collect::<Option<Vec<_>>>();
    if !options.is_unlabelled && event_classes.is_some_and(|classes| !classes.iter().all_equal()) {
        for (part, class) in parts.iter_mut().zip(user_classes).filter_map(|(part, class)| Some((part, class?))) {
            part.labelled = part.unsegmented.take();
            part.labelled.iter_mut().for_each(|features| set_class(features, &class));
        }
        return join_runs(parts, options);
    }
    let paths = parts.iter().map(|part| part.get_row().path.as_str()).collect_vec();
    let labels = match user_classes.iter().cloned().collect::<Option<Vec<_>>>() {
        _ if options.ignores_labels() => None,
        None if paths.iter().all_equal() => None,
        None => {
            let inferred = identity::infer_classes(&paths, parts[0].get_features().subject.is_some())?;
            Some(user_classes.into_iter().zip(inferred).map(|(class, inferred)| class.unwrap_or(inferred)).collect())
        }
        user_classes => user_classes,
    };
    let label_part = |(index, part): (usize, Part)| {
        let mut features = part.unsegmented?;
        features.labels = None;
        labels.iter().for_each(|labels| set_class(&mut features, &labels[index]));
        Some((features, part.start_time))
    };
    let mut features = concat_parts(parts.into_iter().enumerate().filter_map(label_part).collect(), options)?;
    let Some(labels) = labels else { return Ok(features) };
    features.has_private_classes = !unstated.iter().all(|&index| paths::is_condition(&labels[index]));
    features.provenance.trials = features.manifest_rows.iter().filter_map(|row| Field::get_origin(&row.class)).min();
    let source = match unstated.len() {
        0 => "as given",
        count if count < labels.len() => "as given, or else from its name",
        _ => "from the files' names",
    };
    let text = format!("Each file is one trial, with its class {source}.");
    features.diagnostics.add_named(Severity::Note, text, &format_list(&labels));
    features.choices.retain(|choice| choice.flag != "events" && choice.flag != "trial-seconds");
    features.choices.insert(0, Choice::new("labels", labels.join(",")));
    Ok(features)
}
