//! Options that control how files are read and which classes, channels and bands are dropped.

use std::ops::RangeInclusive;

use itertools::{Itertools, chain, iproduct};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use super::{Band, Scale, Screening, Windows, montage::contains_channel};
use crate::{
    Error, Result,
    flags::{FlagEnum, declare_flags, impl_scalar},
    method::Representation,
    require,
    sorting::CompactSort,
    text::{format_list, normalize_name},
};

/// The range of a duration, rate or amplitude.
const POSITIVE: RangeInclusive<f64> = 1e-3..=1e9;

declare_flags! {
    /// The options that control how files are read.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(default, rename_all = "kebab-case")]
    pub struct ReadOptions {
        "Reading" {
            /// The scale of the features, or the one to compute them on [default: the file's, else textbook]
            scale: Option<Scale>, form(27, "Scale", "");
            /// The length of a window [default: the file's, else 1]
            window_seconds: Option<f64>, range(POSITIVE), arg(value_name = "SECONDS", alias = "window"),
                form(16, "Window (s)", "");
            /// The order of channels and bands where they share an axis, as in SEED-V [default: channel-major]
            columns: Option<ColumnOrder>, arg(value_name = "ORDER"),
                form(28, "Column order", "The file does not state it");
            /// The path components that identify the subject: folder, folder-2, name, word-1, word-2, letters, number or path [default: a code such as sub-01 or S01]
            person: Vec<String>, arg(value_name = "PART"), form(1, "Subject from", "folder, name, word-1 or path");
            /// Leave out these classes
            drop_classes: Vec<String>, arg(value_name = "A,B", allow_hyphen_values = true),
                form(33, "Classes to leave out", "");
            /// Merge labels into one class, such as positive=joy+amusement,negative=fear+anger
            merge_classes: Vec<String>, arg(value_name = "CLASS=A+B", allow_hyphen_values = true),
                form(29, "Labels to merge", "Such as ab=a+b");
            /// Leave out these channels, such as T7,T8,Fp1,Fp2
            drop_channels: Vec<String>, arg(value_name = "A,B"),
                form(32, "Channels to leave out", "Such as Fp1, Fp2, T7, T8");
            /// Leave out these bands, such as beta,gamma to test for muscle artifacts
            drop_bands: Vec<String>, arg(value_name = "A,B"),
                form(30, "Bands to leave out", "Only muscle? Try beta, gamma");
            /// Leave out the windows of a feature file that have missing values, instead of rejecting the file
            drop_missing: bool, form(34, "Leave out missing values", "");
        }
        "Data sets" {
            /// Which of a SEED file's features to read, such as de_movingAve [default: de_LDS]
            feature: Option<String>, arg(value_name = "NAME"), form(2, "Feature", "");
            /// The rating that defines the classes: valence, arousal, dominance or liking [default: valence; FACED: emotion]
            rating: Option<String>, arg(value_name = "NAME"), form(3, "Rating", "");
            /// A rating above this is high; any other is low [default: DEAP 5, DREAMER 3]
            threshold: Option<f64>, range(-1e9..=1e9), arg(value_name = "RATING", allow_negative_numbers = true),
                form(4, "Threshold", "A rating above it is high");
        }
        "Custom arrays and tables" {
            /// The variable, sheet or XDF stream that holds the data
            variable: Option<String>, arg(value_name = "NAME", alias = "sheet"), form(5, "Variable or sheet", "");
            /// The array's axes in order, from trials, windows, channels, bands, features and samples
            axes: Vec<Axis>, arg(value_name = "A,B"), form(6, "Axes", "Such as windows, channels, bands");
            /// The column, variable, trigger channel or marker stream with the classes, or none
            label_column: Option<String>, arg(value_name = "NAME", alias = "label-variable"),
                form(7, "Labels from", "");
            /// The column or variable with each window's trial, or none
            trial_column: Option<String>, arg(value_name = "NAME", alias = "trial-variable"),
                form(8, "Trials from", "");
            /// A name for each channel in order, where the file has none or the wrong ones
            channels: Vec<String>, arg(value_name = "A,B"), form(9, "Channel names", "All, in order: Fp1, Fp2, …");
        }
        "Recordings" {
            /// The sample rate, if the file does not specify it
            sample_rate: Option<f64>, range(POSITIVE), arg(value_name = "HZ", alias = "rate"),
                form(10, "Sample rate (Hz)", "Of raw samples");
            /// One class for each recording, in order [default: its events, else its name]
            labels: Vec<String>, arg(value_name = "A,B", allow_hyphen_values = true),
                form(11, "Each file's class", "In the files' order");
            /// The events that are classes [default: all but comments, responses and end markers]
            events: Vec<String>, arg(value_name = "A,B", allow_hyphen_values = true),
                form(12, "Events that are classes", "With commas between");
            /// How long a trial lasts after its event [default: the event's duration, else until the next]
            trial_seconds: Option<f64>, range(POSITIVE), arg(value_name = "SECONDS"),
                form(13, "Trial (s)", "From its event");
            /// The time from one window's start to the next [default: the window's length]
            step_seconds: Option<f64>, range(POSITIVE), arg(value_name = "SECONDS", alias = "step"),
                form(17, "Step (s)", "Blank for no overlap");
            /// The bands, such as alpha,beta or mu:8-12 [default: delta:1-4,theta:4-8,alpha:8-14,beta:14-31,gamma:31-50]
            bands: Vec<Band>, arg(value_name = "A,B"), form(18, "Bands (Hz)", "Such as alpha, mu:8-12");
            /// The features of calibrated, nearest-mean and lda [default: auto]
            representation: Option<Representation>, form(19, "Representation", "");
            /// Filter out this mains frequency and its harmonics, such as 50 or 60
            notch: Option<f64>, range(10.0..=1000.0), arg(value_name = "HZ"),
                form(20, "Mains notch (Hz)", "50 or 60; blank for none");
            /// Leave out windows in which a channel's peak-to-peak amplitude exceeds this
            reject: Option<f64>, range(POSITIVE), arg(value_name = "MICROVOLTS"),
                form(25, "Reject above (µV)", "Peak to peak; blank for none");
            /// Smooth the features with a trailing mean of this many windows, within each trial
            smooth_features: Option<usize>, range(1..=1000), arg(value_name = "WINDOWS"),
                form(26, "Smooth features over … windows", "Past windows only");
        }
        "Preprocessing of recordings" {
            /// The start of a trial relative to its event; negative for before it [default: 0]
            epoch_start: Option<f64>, range(-1e9..=1e9), arg(value_name = "SECONDS", allow_negative_numbers = true),
                form(14, "Epoch start (s)", "From its event");
            /// The end of a trial relative to its event, instead of --trial-seconds
            epoch_end: Option<f64>, range(-1e9..=1e9), arg(value_name = "SECONDS", allow_negative_numbers = true),
                form(15, "Epoch end (s)", "From its event");
            /// Keep only these channels, such as C3,Cz,C4
            pick_channels: Vec<String>, arg(value_name = "A,B"), form(31, "Channels to keep", "Blank for all");
            /// Interpolate these channels by spherical splines; bads stands for those that the files mark bad
            interpolate: Vec<String>, arg(value_name = "bads|A,B"), form(23, "Interpolate", "bads, or channels");
            /// Re-reference to the average, or to the mean of these channels, such as M1,M2
            reference: Vec<String>, arg(value_name = "average|A,B"), form(22, "Reference", "average, or channels");
            /// The pass band of a causal Butterworth filter in Hz: 8-30, 1- (high-pass) or 0-30 (low-pass)
            band_pass: Option<String>, arg(value_name = "LOW-HIGH", allow_hyphen_values = true),
                form(21, "Band-pass (Hz)", "8-30, 1- or 0-30");
            /// Resample each window to this rate
            resample: Option<f64>, range(POSITIVE), arg(value_name = "HZ"), form(24, "Resample to (Hz)", "");
        }
    }
    internal {
        /// Set for a recording to classify: it is read in full, and needs no label or trial column.
        is_unlabelled: bool;
        /// Set by the loader where preprocessing requires it.
        screening: Screening;
    }
}

/// The order of channels and bands that share one axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Display, EnumString, EnumIter)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ColumnOrder {
    /// The first channel's bands, then the second's
    #[default]
    ChannelMajor,
    /// The first band's channels, then the second's
    BandMajor,
}

/// The meaning of an array axis.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, EnumString, EnumIter,
)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Axis {
    Trials,
    Windows,
    Channels,
    Bands,
    Features,
    Samples,
}

impl FlagEnum for Axis {}
impl FlagEnum for ColumnOrder {}
impl FlagEnum for Representation {}
impl FlagEnum for Scale {}
impl_scalar!(Band => |_, text: &str| text.parse());

impl ColumnOrder {
    /// Reorders `values` from this order to channel-major.
    ///
    /// # Shapes
    /// - output: `[window_count, channel_count, band_count]`
    pub fn to_channel_major(self, values: Vec<f32>, channel_count: usize, band_count: usize) -> Vec<f32> {
        match self {
            Self::ChannelMajor => values,
            Self::BandMajor => iproduct!(values.chunks(channel_count * band_count), 0..channel_count, 0..band_count)
                .map(|(row, channel, band)| row[band * channel_count + channel])
                .collect(),
        }
    }
}

impl ReadOptions {
    /// The flags that describe one file, and so can differ between a calibration and the recording to label.
    ///
    /// `scale`, `window-seconds` and `feature` are not among them, since the two must agree on those.
    pub const FILE_FLAGS: &[&str] = &[
        "columns",
        "person",
        "drop-missing",
        "variable",
        "axes",
        "label-column",
        "trial-column",
        "channels",
        "sample-rate",
    ];

    /// Returns a copy whose [`Self::FILE_FLAGS`] are those of `other`.
    pub fn with_file_flags_from(&self, other: &Self) -> Self {
        let Self { columns, person, drop_missing, variable, axes, label_column, trial_column, channels, .. } =
            other.clone();
        let sample_rate = other.sample_rate;
        Self {
            columns,
            person,
            drop_missing,
            variable,
            axes,
            label_column,
            trial_column,
            channels,
            sample_rate,
            ..self.clone()
        }
    }

    /// Returns the options for a recording to label: it is read in full, and its labels and events are ignored.
    pub fn to_unlabelled(&self) -> Self {
        let (labels, events, merge_classes) = Default::default();
        Self { is_unlabelled: true, labels, events, merge_classes, ..self.clone() }
    }

    /// Returns the flags that are set, sorted by name, with values in the syntax of [`Self::set_flag`].
    pub fn to_flag_values(&self) -> Vec<(String, String)> {
        let defaults = Self::default().list_flags();
        let flags = self.list_flags().into_iter().filter(|flag| !defaults.contains(flag));
        flags.map(|(name, text)| (name.to_owned(), text)).sorted_compact().collect()
    }

    /// Validates the numeric ranges and the syntax of `--merge-classes`.
    pub fn validate(&self) -> Result<()> {
        self.parse_class_merges()?;
        self.check_ranges()
    }

    /// Returns whether the file's labels are ignored.
    pub fn ignores_labels(&self) -> bool {
        self.is_unlabelled || self.label_column.as_deref() == Some("none")
    }

    /// Returns a copy with `overrides`, as flag names and values, applied.
    pub fn with_overrides(&self, overrides: &[(String, String)]) -> Result<Self> {
        let mut options = self.clone();
        for (flag, text) in overrides {
            require!(options.set_flag(flag, text)?, "there is no reading flag named \"{flag}\"");
        }
        Ok(options)
    }

    /// Parses `--merge-classes` into (label, class) pairs.
    pub fn parse_class_merges(&self) -> Result<Vec<(&str, &str)>> {
        let mut renames = Vec::new();
        for merge in &self.merge_classes {
            let parts = merge.split_once('=').filter(|(class, labels)| !class.trim().is_empty() && !labels.is_empty());
            let to_error = || Error::InvalidSetting(format!("merge-classes takes CLASS=LABEL+LABEL, not \"{merge}\""));
            let (class, labels) = parts.ok_or_else(to_error)?;
            renames.extend(labels.split('+').map(|label| (label.trim(), class.trim())));
        }
        Ok(renames)
    }

    /// Fails if a flag is set that applies only to raw signals.
    pub fn reject_signal_options(&self) -> Result<()> {
        let flags = [
            ("notch", self.notch.is_some()),
            ("reject", self.reject.is_some()),
            ("smooth-features", self.smooth_features.is_some()),
            ("step-seconds", self.step_seconds.is_some()),
            ("bands", !self.bands.is_empty()),
            ("representation", self.representation.is_some_and(Representation::is_single_spatial)),
            ("epoch-start", self.epoch_start.is_some()),
            ("epoch-end", self.epoch_end.is_some()),
            ("pick-channels", !self.pick_channels.is_empty()),
            ("interpolate", !self.interpolate.is_empty()),
            ("reference", !self.reference.is_empty()),
            ("band-pass", self.band_pass.is_some()),
            ("resample", self.resample.is_some()),
        ];
        let set_flags = format_list(flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| format!("--{flag}")));
        require!(set_flags.is_empty(), "{set_flags} cannot apply, because the file holds features and no raw signal");
        Ok(())
    }

    /// Returns the names in `--drop-channels`. An entry that is not in `channels` may be a space-separated list.
    pub fn list_dropped_channels(&self, channels: &[String]) -> Vec<String> {
        let is_channel = |name: &String| contains_channel(channels, name);
        let split_entry = |entry: &String| {
            let names = entry.split_whitespace().map(String::from).collect_vec();
            if !is_channel(entry) && names.iter().any(is_channel) { names } else { vec![entry.clone()] }
        };
        self.drop_channels.iter().flat_map(split_entry).collect()
    }

    /// Returns the names in `--channels`, if any. Fails unless there are `channel_count` of them.
    pub fn get_channel_names(&self, channel_count: usize) -> Result<Option<Vec<String>>> {
        let name_count = self.channels.len();
        require!(
            name_count == 0 || name_count == channel_count,
            "it has {channel_count} channels, and {name_count} names were given for them"
        );
        Ok((name_count > 0).then(|| self.channels.clone()))
    }

    /// Formats the dropped classes, channels and bands, if any.
    pub fn format_dropped(&self) -> Option<String> {
        Some(format_list(chain!(&self.drop_classes, &self.drop_channels, &self.drop_bands)))
            .filter(|names| !names.is_empty())
    }

    /// Applies `--drop-bands`.
    pub fn remove_bands(&self, windows: Windows) -> Result<Windows> {
        if windows.values.is_empty() || self.drop_bands.is_empty() {
            return Ok(windows);
        }
        let is_same_band = |a: &str, b: &str| normalize_name(a.trim()) == normalize_name(b.trim());
        let contains_band = |bands: &[String], name: &str| bands.iter().any(|band| is_same_band(band, name));
        let bands = &windows.bands;
        for name in &self.drop_bands {
            require!(contains_band(bands, name), "there is no band {name} to leave out; it has {}", format_list(bands));
        }
        let remaining = bands.iter().filter(|name| !contains_band(&self.drop_bands, name)).cloned().collect_vec();
        require!(!remaining.is_empty(), "every band is left out");
        windows.select_features(&windows.channels, &remaining)
    }
}
