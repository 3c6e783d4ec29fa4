//! The features that a reader extracted from a file, and their validation into sessions.

use itertools::Itertools;

use super::{
    Band, ManifestRow, Origin, Provenance, ReadOptions, Scale, Session, Spectra, TrialOrder, UNNAMED_BAND, Windows,
    montage, windows::is_valid_value,
};
use crate::{
    Error, Result,
    diagnostic::{Diagnostics, Severity},
    method::Representation,
    question::Choice,
    require,
    sorting::CompactSort,
    text::{format_count, format_list},
};

/// A file's features and metadata before validation. Each optional column has one entry per window.
#[derive(Clone, Debug, Default)]
pub struct UnvalidatedFeatures {
    /// The file name.
    pub name: String,
    /// A description of the file format.
    pub layout: String,
    /// Shape: `[window_count, channel_count, band_count]`.
    pub values: Vec<f32>,
    pub spectra: Option<Spectra>,
    /// The file has channels and bands on one axis and does not specify their order.
    pub is_flat: bool,
    pub channels: Vec<String>,
    pub bands: Vec<String>,
    /// The bands with their edges, where those are known.
    pub band_definitions: Vec<Band>,
    /// Channels that were removed as bad.
    pub bad_channels: Vec<String>,
    /// The names of all signals in the source recordings.
    pub recorded_channels: Vec<String>,
    /// An unlabelled window has an empty string.
    pub labels: Option<Vec<String>>,
    /// The display order of the classes. If empty, the order of first occurrence.
    pub classes: Vec<String>,
    /// The class names come from file names, and could be subjects' names.
    pub has_private_classes: bool,
    pub trials: Option<Vec<String>>,
    pub trial_order: TrialOrder,
    /// Empty until a window is removed or computed; each window's position is then its index.
    pub positions: Vec<WindowPosition>,
    pub start_times: Option<Vec<f64>>,
    pub subjects: Option<Vec<String>>,
    pub sessions: Option<Vec<String>>,
    pub scale: Option<Scale>,
    pub window_seconds: Option<f64>,
    /// Seconds before a window's start whose samples affect it through smoothing.
    pub history_seconds: f64,
    /// The features were computed from raw signals, so they are worth caching.
    pub is_computed: bool,
    /// The distinct sample rates of those signals, in Hz.
    pub sample_rates: Vec<f64>,
    /// The subject and session ID, where the file's content specifies them.
    pub subject: Option<String>,
    pub session_id: Option<String>,
    /// The session's rank among the subject's sessions, if the manifest specifies one.
    pub stated_order: Option<String>,
    /// The session's 1-based index in its file, if the reader may omit other sessions of that file.
    pub part: Option<usize>,
    /// The rows of the source files, followed by those of their parts.
    pub manifest_rows: Vec<ManifestRow>,
    pub provenance: Provenance,
    /// The reason that the labels give no session. The features can still be classified or saved.
    pub label_error: Option<Error>,
    /// The question about the label column, for when no session has two classes, even after files are joined.
    pub single_class_error: Option<Error>,
    pub diagnostics: Diagnostics,
    /// The read options that apply to this file format.
    pub choices: Vec<Choice>,
}

/// A window's position before any windows were removed.
#[derive(Clone, Copy, Debug)]
pub struct WindowPosition {
    pub index: usize,
    /// A hash that identifies the raw recording, and the window's start within it in seconds.
    pub in_recording: Option<(u64, f64)>,
}

/// The validated features of a recording whose labels, if any, are ignored.
#[derive(Clone, Debug)]
pub struct UnlabelledRecording {
    pub name: String,
    pub windows: Windows,
    /// The window indices of each continuous segment, in time order.
    pub runs: Vec<Vec<usize>>,
    /// Each window's start in seconds: from the file, or else derived from its index.
    pub start_times: Vec<f64>,
    pub positions: Vec<WindowPosition>,
    pub band_definitions: Vec<Band>,
    pub bad_channels: Vec<String>,
    pub diagnostics: Diagnostics,
}

impl UnvalidatedFeatures {
    /// Returns one session for each subject and session ID in the file.
    pub fn into_sessions(self, options: &ReadOptions) -> Result<Vec<Session>> {
        let (name, unlabelled_index) = (self.name.clone(), self.labels.iter().flatten().position(String::is_empty));
        if let Some(window) = unlabelled_index.filter(|_| self.label_error.is_none()) {
            return Err(Error::Invalid(format!("window {} has no label", window + 1)).with_context(&name));
        }
        self.check_signal_options(options).map_err(|error| error.with_context(&name))?;
        self.into_labelled_sessions(options)
    }

    /// Like [`Self::into_sessions`], but skips unlabelled windows.
    pub fn into_labelled_sessions(mut self, options: &ReadOptions) -> Result<Vec<Session>> {
        let options = &self.get_file_options(options)?;
        let sessions = self.take_windows(options).and_then(|windows| self.split_sessions(&windows, options));
        sessions.map_err(|error| error.with_context(&self.name))
    }

    /// Fails if `options` has a flag that needs raw signals, which would be reported without having been applied.
    pub fn check_signal_options(&self, options: &ReadOptions) -> Result<()> {
        if self.is_computed { Ok(()) } else { self.get_file_options(options)?.reject_signal_options() }
    }

    /// Returns the options for a recording that this calibration data will classify: no labels, and the same bands.
    pub fn derive_unlabelled_options(&self, options: &ReadOptions) -> ReadOptions {
        let bands = if options.bands.is_empty() { &self.band_definitions } else { &options.bands }.clone();
        ReadOptions { bands, ..options.to_unlabelled() }
    }

    /// Returns the subject and session ID of `window`, where the file has a column for them.
    pub fn get_session_key(&self, window: usize) -> [Option<&String>; 2] {
        [&self.subjects, &self.sessions].map(|column| column.as_ref().map(|column| &column[window]))
    }

    /// Returns whether the manifest sets `flag` for every source file.
    pub fn is_set_by_manifest(&self, flag: &str) -> bool {
        let has_flag = |row: &ManifestRow| row.options.iter().any(|(name, _)| name == flag);
        !self.manifest_rows.is_empty() && self.manifest_rows.iter().all(has_flag)
    }

    /// Returns `options` with the manifest's overrides for the first source file.
    pub fn get_file_options(&self, options: &ReadOptions) -> Result<ReadOptions> {
        options.with_overrides(self.manifest_rows.first().map_or(&[], |row| &row.options))
    }

    /// Validates the features of a single session, ignoring its labels.
    pub fn into_unlabelled(mut self, options: &ReadOptions) -> Result<UnlabelledRecording> {
        let windows = self.take_windows(options).map_err(|error| error.with_context(&self.name))?;
        let is_single_session =
            [&self.subjects, &self.sessions].iter().all(|column| column.iter().flatten().all_equal());
        require!(is_single_session, "{}: it holds several subjects or sessions; give one at a time", self.name);
        self.fill_positions(windows.window_count());
        let to_seconds = |position: &WindowPosition| position.index as f64 * windows.seconds;
        let start_times = self.start_times.unwrap_or_else(|| self.positions.iter().map(to_seconds).collect());
        let trials =
            (0..windows.window_count()).into_group_map_by(|&window| self.trials.as_ref().map(|names| &names[window]));
        let sort_by_time = |run: Vec<usize>| {
            run.into_iter().sorted_compact_by(|&a, &b| start_times[a].total_cmp(&start_times[b])).collect()
        };
        let runs = trials.into_values().sorted_compact().map(sort_by_time).collect();
        let Self { name, positions, band_definitions, bad_channels, diagnostics, .. } = self;
        Ok(UnlabelledRecording {
            name,
            windows,
            runs,
            start_times,
            positions,
            band_definitions,
            bad_channels,
            diagnostics,
        })
    }

    /// Moves the values out, applies `options` and validates the result. The metadata stays in `self`.
    pub fn take_windows(&mut self, options: &ReadOptions) -> Result<Windows> {
        let options = &self.get_file_options(options)?;
        let (mut scale, seconds) = match self.is_computed {
            true => (self.scale, self.window_seconds),
            false => (options.scale.or(self.scale), options.window_seconds.or(self.window_seconds)),
        };
        if scale.is_none() && self.convert_band_power() {
            scale = Some(Scale::Textbook);
        }
        self.provenance.window_seconds = seconds.map(|_| Origin::from_option(&options.window_seconds, Origin::Format));
        let assumed = [
            scale.is_none().then_some("the textbook scale"),
            seconds.is_none().then_some("1 s windows"),
            (seconds.is_none() && self.start_times.is_none()).then_some("no overlap"),
        ];
        let assumed = format_list(assumed.into_iter().flatten());
        if !assumed.is_empty() {
            self.diagnostics.add_note(format!("Not in the file, so assumed: {assumed}."));
        }
        match options.format_dropped() {
            Some(names) if self.has_private_classes => {
                self.diagnostics.add_named(Severity::Note, "Left out as asked.", &names);
            }
            Some(names) => self.diagnostics.add_note(format!("Left out as asked: {names}.")),
            None => {}
        }
        if self.is_flat {
            let order = options.columns.unwrap_or_default();
            self.diagnostics.add_note(format!("The file does not state its column order, which is taken as {order}."));
            self.values =
                order.to_channel_major(std::mem::take(&mut self.values), self.channels.len(), self.bands.len());
        }
        if options.drop_missing {
            self.drop_missing();
        }
        let user_names = if self.is_computed { None } else { options.get_channel_names(self.channels.len())? };
        let standardize_name = |name: &String| montage::to_standard_name(name).filter(|_| self.bands != [UNNAMED_BAND]);
        let channels = user_names.as_ref().unwrap_or(&self.channels).iter();
        let windows = Windows {
            channels: channels.map(|name| standardize_name(name).unwrap_or_else(|| name.trim().into())).collect(),
            values: std::mem::take(&mut self.values).into(),
            bands: self.bands.iter().map(|name| name.trim().to_lowercase()).collect(),
            scale: scale.unwrap_or(Scale::Textbook),
            seconds: seconds.unwrap_or(1.0),
            spectra: self.spectra.take(),
        };
        require!(self.start_times.iter().flatten().all(|start| start.is_finite()), "a window's start time is missing");
        // Computed features had their channels removed before artifact rejection.
        let known_channels = if self.is_computed { &self.recorded_channels } else { &windows.channels };
        let mut dropped_channels = options.list_dropped_channels(known_channels);
        // A recording to label need not have a channel that is left out of its calibration.
        dropped_channels.retain(|name| !options.is_unlabelled || montage::contains_channel(known_channels, name));
        for name in &dropped_channels {
            let is_known = montage::contains_channel(known_channels, name);
            require!(is_known, "there is no channel {name} to leave out; it has {}", format_list(known_channels));
        }
        let windows = options.remove_bands(windows.remove_channels(&dropped_channels)?)?.validate()?;
        self.band_definitions.retain(|band| windows.bands.contains(&band.name));
        self.check_spectra(&windows, options)?;
        self.remove_dead_channels(windows, scale.is_some_and(|scale| scale != Scale::Other))
    }

    /// Flags a raw session that has no spectra, or fails if `--representation` needs them.
    fn check_spectra(&mut self, windows: &Windows, options: &ReadOptions) -> Result<()> {
        let representation = options.representation.unwrap_or(Representation::Auto);
        let is_raw = self.is_computed && !self.band_definitions.is_empty();
        if is_raw && windows.spectra.is_none() && representation != Representation::Entropy {
            require!(
                representation == Representation::Auto,
                "the representation `{representation}` {}",
                Spectra::REQUIREMENT
            );
            self.diagnostics
                .add_flag(format!("Only band entropy is used. Every other representation {}.", Spectra::REQUIREMENT));
        }
        Ok(())
    }

    fn drop_missing(&mut self) {
        let rows = self.values.chunks(self.feature_count().max(1));
        let is_complete = rows.map(|row| row.iter().all(|&value| is_valid_value(value))).collect_vec();
        if let missing_count @ 1.. = is_complete.iter().filter(|&&is_valid| !is_valid).count() {
            let total = format_count(is_complete.len(), "window");
            self.diagnostics.add_flag(format!("Left out {missing_count} of {total} with missing values."));
            self.retain(&is_complete);
        }
    }
}
