//! Assigns the file flags that a command line gives only once to the calibration, the recording or both.

use evofa_core::{
    Error, Result,
    session::{ReadOptions, UNNAMED_BAND, UnvalidatedFeatures, montage},
};
use evofa_io::SessionLoader;
use itertools::Itertools;

/// The file flags that replace what a file states or implies.
const OVERRIDING_FLAGS: [&str; 4] = ["sample-rate", "variable", "axes", "channels"];
/// The relative error of a sample rate that is estimated from timestamps.
const RATE_TOLERANCE: f64 = 0.02;

/// Returns an input's loader for the given options.
type OpenInput<'a> = &'a dyn Fn(&ReadOptions) -> Result<SessionLoader>;

/// How a flag's value relates to one input.
#[derive(PartialEq)]
enum Relation {
    /// The input does not state the value.
    Required,
    /// The input states the same value.
    Consistent,
    /// The input's format or the manifest leaves no use for the flag.
    Unused,
    /// The input states this other value.
    Contradicted(String),
}

/// An input that was read with as few of the flags as possible.
struct Probe {
    /// Empty if the input cannot be read.
    feature_sets: Vec<UnvalidatedFeatures>,
    required_flags: Vec<&'static str>,
}

/// Returns the options of the calibration and of the recording, given `options` for both. `open_inputs` returns their
/// loaders, in that order. If `recording_rate` is set, the sample rate in `options` is the calibration's.
///
/// A flag overrides what one input states only if it cannot be meant for the other one alone. It is withheld from an
/// input that it contradicts if the other requires it. Any other contradiction is an error.
pub fn assign_shared_flags(
    open_inputs: [OpenInput; 2],
    options: &ReadOptions,
    recording_rate: Option<f64>,
) -> Result<[ReadOptions; 2]> {
    let mut assigned =
        [options.clone(), ReadOptions { sample_rate: recording_rate.or(options.sample_rate), ..options.clone() }];
    // The recording's path may lack the part that identifies the calibration's subjects.
    if !options.person.is_empty() && open_inputs[1](&assigned[1].to_unlabelled()).is_err() {
        assigned[1].person.clear();
    }
    let given = options.to_flag_values();
    let is_shared = |flag: &&str| {
        given.iter().any(|(name, _)| name == flag) && (*flag != "sample-rate" || recording_rate.is_none())
    };
    let flags = OVERRIDING_FLAGS.into_iter().filter(is_shared).collect_vec();
    if flags.is_empty() {
        return Ok(assigned);
    }
    let calibration = Probe::read(open_inputs[0], &assigned[0], &flags)?;
    let first = calibration.feature_sets.first();
    let unlabelled = first.map_or(assigned[1].to_unlabelled(), |first| first.derive_unlabelled_options(&assigned[1]));
    let probes = [calibration, Probe::read(open_inputs[1], &unlabelled, &flags)?];
    for flag in flags {
        let relations = probes.each_ref().map(|probe| probe.find_relation(flag, options));
        for (index, role) in ["calibration", "recording"].into_iter().enumerate() {
            match (&relations[index], &relations[1 - index]) {
                (relation, other) if relation == other => {}
                (Relation::Required | Relation::Consistent, _) | (Relation::Contradicted(_), Relation::Unused) => {}
                (Relation::Unused, _) | (_, Relation::Required) => {
                    assigned[index] = clear_flags(&assigned[index], [flag])?
                }
                (Relation::Contradicted(stated), _) => return Err(build_conflict_error(flag, role, stated)),
            }
        }
    }
    Ok(assigned)
}

fn clear_flags<'a>(options: &ReadOptions, flags: impl IntoIterator<Item = &'a str>) -> Result<ReadOptions> {
    options.with_overrides(&flags.into_iter().map(|flag| (flag.into(), String::new())).collect_vec())
}

fn build_conflict_error(flag: &str, role: &str, stated: &str) -> Error {
    let hint = match flag {
        "sample-rate" => "give the recording's rate with --recording-sample-rate".into(),
        _ => format!("give each file its own `{flag}` in a manifest"),
    };
    Error::Invalid(format!(
        "--{flag} contradicts the {role}, which gives {stated}, and may be meant for the other file; omit it, or {hint}"
    ))
}

impl Probe {
    /// Reads an input with the smallest subset of `flags` that suffices. If none does, all count as required, so that
    /// the job reports the input's error.
    fn read(open_input: OpenInput, options: &ReadOptions, flags: &[&'static str]) -> Result<Self> {
        for required_flags in flags.iter().copied().powerset() {
            let options = clear_flags(options, flags.iter().copied().filter(|flag| !required_flags.contains(flag)))?;
            let feature_sets = open_input(&options).and_then(|loader| loader.load_all_features());
            // Unnamed features are the fallback for numbers that the flags have yet to describe.
            let is_described = |sets: &Vec<UnvalidatedFeatures>| {
                required_flags.len() == flags.len() || sets.iter().all(|features| features.bands != [UNNAMED_BAND])
            };
            if let Some(feature_sets) = feature_sets.ok().filter(is_described) {
                return Ok(Self { feature_sets, required_flags });
            }
        }
        Ok(Self { feature_sets: Vec::new(), required_flags: flags.into() })
    }

    /// Returns the first contradiction among the input's sessions, or else the relation that they have.
    fn find_relation(&self, flag: &str, options: &ReadOptions) -> Relation {
        if self.required_flags.contains(&flag) {
            return Relation::Required;
        }
        let relations = self.feature_sets.iter().map(|features| find_relation(features, flag, options));
        let get_precedence = |relation: &Relation| match relation {
            Relation::Contradicted(_) => 0,
            Relation::Required | Relation::Consistent => 1,
            Relation::Unused => 2,
        };
        relations.min_by_key(get_precedence).unwrap_or(Relation::Required)
    }
}

/// Compares the value of `flag` in `options` with that of `features`, which were read without it.
fn find_relation(features: &UnvalidatedFeatures, flag: &str, options: &ReadOptions) -> Relation {
    let compare = |stated: Option<&String>, given: String| match stated {
        Some(stated) if *stated == given => Relation::Consistent,
        Some(stated) => Relation::Contradicted(stated.clone()),
        None => Relation::Unused,
    };
    match flag {
        _ if features.is_set_by_manifest(flag) => Relation::Unused,
        "sample-rate" => {
            let differs =
                |rate: &&f64| options.sample_rate.is_some_and(|given| (*rate / given - 1.0).abs() > RATE_TOLERANCE);
            match features.sample_rates.iter().find(differs) {
                Some(rate) => Relation::Contradicted(format!("{rate} Hz")),
                None if features.sample_rates.is_empty() => Relation::Unused,
                None => Relation::Consistent,
            }
        }
        "variable" => {
            let data = features.provenance.columns.iter().find(|column| column.role == "data");
            compare(data.and_then(|column| column.names.first()), options.variable.iter().join(""))
        }
        "axes" => {
            let choice = features.choices.iter().find(|choice| choice.flag == flag);
            compare(choice.map(|choice| &choice.value), options.axes.iter().join(","))
        }
        _ => {
            let names = if features.is_computed { &features.recorded_channels } else { &features.channels };
            let is_meaningful =
                |name: &String| montage::is_on_scalp(name) || montage::contains_channel(&options.channels, name);
            let format_names = |names: &[String]| {
                names.iter().map(|name| montage::to_standard_name(name).unwrap_or_else(|| name.clone())).join(",")
            };
            match names.iter().any(is_meaningful) {
                true => compare(Some(&format_names(names)), format_names(&options.channels)),
                false => Relation::Required,
            }
        }
    }
}
