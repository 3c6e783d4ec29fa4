//! Reads SEED and SEED-IV feature files. They have no labels or channel names, so those are built in.

use evofa_core::{
    Error, Result,
    diagnostic::Diagnostics,
    question::{Choice, Question},
    require,
    session::{Band, ReadOptions, Scale, UnvalidatedFeatures},
    sorting::CompactSort,
    text::generate_names,
};
use itertools::Itertools;

use super::common::{list_trial_roots, require_array, split_names};
use crate::containers::{Container, RootEntry};

/// SEED's channel names in file order, separated by spaces.
pub const CHANNELS: &str = "Fp1 Fpz Fp2 AF3 AF4 F7 F5 F3 F1 Fz F2 F4 F6 F8 FT7 FC5 FC3 FC1 FCz FC2 FC4 FC6 FT8 \
    T7 C5 C3 C1 Cz C2 C4 C6 T8 TP7 CP5 CP3 CP1 CPz CP2 CP4 CP6 TP8 P7 P5 P3 P1 Pz P2 P4 P6 P8 \
    PO7 PO5 PO3 POz PO4 PO6 PO8 CB1 O1 Oz O2 CB2";
const CHANNEL_COUNT: usize = 62;

/// The trial sequence of a session, identified by its trial and window counts.
pub struct Protocol {
    pub name: &'static str,
    pub classes: &'static [&'static str],
    /// One digit per trial: its index in `classes`.
    labels: &'static str,
    pub window_count: usize,
    pub window_seconds: f64,
}

/// The protocol of SEED with 1 s windows.
pub const SEED: Protocol = Protocol {
    name: "SEED",
    classes: &["negative", "neutral", "positive"],
    labels: "210012012210120",
    window_count: 3394,
    window_seconds: 1.0,
};

const fn define_seed_iv(name: &'static str, labels: &'static str, window_count: usize) -> Protocol {
    Protocol { name, classes: &["neutral", "sad", "fear", "happy"], labels, window_count, window_seconds: 4.0 }
}

/// The known protocols of SEED and SEED-IV.
const PROTOCOLS: [Protocol; 5] = [
    SEED,
    Protocol { window_count: 842, window_seconds: 4.0, ..SEED },
    define_seed_iv("SEED-IV session 1", "123020010121112322330303", 851),
    define_seed_iv("SEED-IV session 2", "213002023323201121030131", 832),
    define_seed_iv("SEED-IV session 3", "122133311210233023002010", 822),
];

/// The duration of each SEED trial.
const TRIAL_SECONDS: [usize; 15] = [235, 233, 206, 238, 185, 195, 237, 216, 265, 237, 235, 233, 235, 238, 206];

impl Protocol {
    /// Returns the class of each trial, in order.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = &'static str> {
        self.labels.bytes().map(|digit| self.classes[usize::from(digit - b'0')])
    }

    /// Returns the class names as owned strings.
    pub fn class_names(&self) -> Vec<String> {
        self.classes.iter().map(|&class| class.into()).collect()
    }

    /// Identifies the protocol of a file. `count_windows` returns its window count for a window length in seconds.
    pub fn detect(
        trial_count: usize,
        count_windows: impl Fn(f64) -> usize,
        diagnostics: &mut Diagnostics,
    ) -> Result<&'static Self> {
        let has_trials = |protocol: &&Self| protocol.labels.len() == trial_count;
        let has_windows = |protocol: &&Self| protocol.window_count == count_windows(protocol.window_seconds);
        match PROTOCOLS.iter().filter(has_trials).find(has_windows) {
            Some(protocol) => Ok(protocol),
            None if trial_count == SEED.labels.len() => {
                let window_count = count_windows(1.0);
                diagnostics.add_note(format!(
                    "It has {window_count} windows where SEED has 3394. Check that its trials are SEED's, in SEED's order."
                ));
                Ok(&SEED)
            }
            None => Err(Error::Invalid(format!(
                "no labels: {trial_count} trials with {} windows match neither SEED (15 trials) nor a SEED-IV session, \
                 so the file is cut short or from another data set",
                count_windows(4.0)
            ))),
        }
    }
}

/// Returns the labels and trial IDs of the 3394 windows of a SEED session.
pub fn list_window_labels() -> (Vec<String>, Vec<String>) {
    let trials = SEED.labels().zip(TRIAL_SECONDS).zip(1..);
    trials.flat_map(|((label, seconds), number)| vec![(label.into(), format!("{number}")); seconds]).unzip()
}

/// Selects the requested feature type, `de_LDS` by default, among those `available` in the file.
pub fn select_feature(available: &[&str], options: &ReadOptions) -> Result<Choice> {
    let requested = options.feature.as_deref().unwrap_or("de_LDS");
    match available.iter().find(|feature| feature.eq_ignore_ascii_case(requested)) {
        Some(feature) => Ok(Choice::new("feature", feature).with_options(available)),
        None => Err(Question::new("feature", format!("it has no {requested}")).with_options(available).into()),
    }
}

/// Returns the scale of `feature`. Only differential entropy is on SEED's scale.
pub fn get_feature_scale(feature: &str) -> Scale {
    if feature.split('_').next() == Some("de") { Scale::Seed } else { Scale::Other }
}

/// Creates features without windows, with the channels and bands that the SEED family shares.
pub fn create_features(layout: &str, classes: Vec<String>, scale: Scale, seconds: f64) -> UnvalidatedFeatures {
    let (layout, channels, bands) = (layout.into(), split_names(CHANNELS), Band::list_standard_names());
    let (scale, window_seconds) = (Some(scale), Some(seconds));
    UnvalidatedFeatures { layout, channels, bands, classes, scale, window_seconds, ..UnvalidatedFeatures::default() }
}

/// Reads a SEED or SEED-IV feature file, or returns `None` if `container` has another layout.
pub fn read(container: &Container, options: &ReadOptions) -> Result<Option<UnvalidatedFeatures>> {
    let stems = container.roots.iter().filter_map(|root| {
        let stem = root.name.trim_end_matches(|c: char| c.is_ascii_digit());
        (stem != root.name && (stem.ends_with("_LDS") || stem.ends_with("_movingAve"))).then_some(stem)
    });
    let available = stems.unique().sorted_compact().collect_vec();
    if available.is_empty() {
        let is_label_file = matches!(&container.roots[..], [root] if root.name == "label");
        return if is_label_file { Err(Error::SeedLabelFile) } else { Ok(None) };
    }
    let choice = select_feature(&available, options)?;
    let (feature, scale) = (choice.value.clone(), get_feature_scale(&choice.value));
    let trials = list_trial_roots(container, |name| name.strip_prefix(&feature))?;
    let arrays: Vec<_> = trials.iter().map(|trial| require_array(container, &trial.name)).try_collect()?;
    let first_rows = arrays.first().and_then(|first| first.shape.first().copied());
    let row_count = first_rows.filter(|_| scale != Scale::Seed).unwrap_or(CHANNEL_COUNT);
    for (RootEntry { name, .. }, array) in trials.iter().zip(&arrays) {
        let is_valid = matches!(*array.shape, [rows, (1..), 5] if rows == row_count && rows <= CHANNEL_COUNT);
        require!(is_valid, "`{name}` has the shape {}, where SEED has (62, windows, 5)", array.format_shape());
    }
    let note = format!("Read from {feature}1 to {}; labels and channel names are built in.", trials.len());
    let mut diagnostics = Diagnostics::from_notes([note]);
    let protocol =
        Protocol::detect(trials.len(), |_| arrays.iter().map(|array| array.shape[1]).sum(), &mut diagnostics)?;
    let layout = format!("{} features (.mat)", protocol.name);
    let mut features = create_features(&layout, protocol.class_names(), scale, protocol.window_seconds);
    (features.diagnostics, features.choices) = (diagnostics, vec![choice]);
    if row_count != CHANNEL_COUNT {
        features.channels = generate_names("pair", row_count);
    }
    for ((trial, array), label) in trials.iter().zip(arrays).zip(protocol.labels()) {
        features.push_trial(array.to_f32_vec(&trial.name, &[1, 0, 2])?, label, &trial.name)?;
    }
    Ok(Some(features))
}
