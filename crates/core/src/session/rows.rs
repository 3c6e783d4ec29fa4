//! Appends and filters the windows of unvalidated features, together with their per-window columns.

use itertools::Itertools;

use super::{
    TrialOrder, UnvalidatedFeatures, WindowPosition, Windows,
    montage::{canonicalize_name, contains_channel},
};
use crate::{Result, limits, require, text::format_list};

impl UnvalidatedFeatures {
    /// Returns the number of features per window.
    pub fn feature_count(&self) -> usize {
        self.channels.len() * self.bands.len()
    }

    /// Returns the number of windows.
    pub fn window_count(&self) -> usize {
        self.values.len() / self.feature_count().max(1)
    }

    /// Appends a trial with one label.
    ///
    /// # Shapes
    /// - values: `[window_count, channel_count, band_count]`
    pub fn push_trial(&mut self, values: Vec<f32>, label: &str, name: &str) -> Result<()> {
        self.values.extend(values);
        let window_count = self.window_count();
        self.labels.get_or_insert_default().resize(window_count, label.into());
        self.trials.get_or_insert_default().resize(window_count, name.into());
        limits::VALUES.check(self.values.len())
    }

    /// Appends the windows of `later`, keeping its trials distinct and shifting its times to follow those of `self`.
    pub fn append(&mut self, mut later: Self) -> Result<()> {
        if self.channels.is_empty() {
            *self = later;
            return Ok(());
        }
        let (window_count, later_count) = (self.window_count(), later.window_count());
        let bad_channels = self.bad_channels.iter().chain(&later.bad_channels).unique().cloned().collect_vec();
        for features in [&mut *self, &mut later] {
            let remaining =
                features.channels.iter().filter(|name| !contains_channel(&bad_channels, name)).cloned().collect_vec();
            require!(!remaining.is_empty(), "every channel is marked bad in one of the files");
            features.select_channels(&remaining)?;
        }
        self.bad_channels = bad_channels;
        let list_names = |features: &Self| features.channels.iter().map(|name| canonicalize_name(name)).collect_vec();
        let (channels, later_channels) = (list_names(self), list_names(&later));
        let is_shared = |name: &&String| channels.contains(name) && later_channels.contains(name);
        let names = format_list(channels.iter().chain(&later_channels).filter(|name| !is_shared(name)));
        require!(
            names.is_empty(),
            "it and the files before it do not all have {names}; leave those out with --drop-channels"
        );
        let get_settings =
            |part: &Self| (part.bands.clone(), part.band_definitions.clone(), part.scale, part.window_seconds);
        let have_same_settings = get_settings(self) == get_settings(&later);
        require!(have_same_settings, "its bands, scale or windows are not those of the files before it");
        later.select_channels(&self.channels)?;
        self.values.append(&mut later.values);
        self.spectra = self.spectra.take().zip(later.spectra.take()).and_then(|(first, later)| first.concat(&later));
        self.fill_positions(window_count);
        later.fill_positions(later_count);
        let first_index = self.positions.last().map_or(0, |last| last.index + 1);
        let shift = |position: &WindowPosition| WindowPosition { index: first_index + position.index, ..*position };
        self.positions.extend(later.positions.iter().map(shift));

        let renamed = later.trials.map(|names| names.iter().map(|name| format!("{window_count}+{name}")).collect());
        let columns = [&mut self.labels, &mut self.trials, &mut self.subjects, &mut self.sessions];
        for (column, later_column) in columns.into_iter().zip([later.labels, renamed, later.subjects, later.sessions]) {
            if column.is_some() || later_column.is_some() {
                let column = column.get_or_insert_with(|| vec![String::new(); window_count]);
                column.extend(later_column.unwrap_or_else(|| vec![String::new(); later_count]));
            }
        }
        let end = self.start_times.iter().flatten().copied().fold(0.0, f64::max) + self.window_seconds.unwrap_or(1.0);
        self.start_times = self.start_times.take().zip(later.start_times).map(|(mut times, later_times)| {
            times.extend(later_times.iter().map(|start| start + (end + later.history_seconds).ceil()));
            times
        });
        self.diagnostics.extend(later.diagnostics.0);
        self.manifest_rows.extend(later.manifest_rows);
        self.has_private_classes |= later.has_private_classes;
        self.history_seconds = self.history_seconds.max(later.history_seconds);
        self.label_error = self.label_error.take().or(later.label_error);
        later.sample_rates.retain(|rate| !self.sample_rates.contains(rate));
        self.sample_rates.extend(later.sample_rates);
        if self.trial_order != later.trial_order {
            self.trial_order = TrialOrder::Unknown;
        }
        self.recorded_channels = self.recorded_channels.drain(..).chain(later.recorded_channels).unique().collect();
        self.classes = self.classes.drain(..).chain(later.classes).unique().collect();
        limits::VALUES.check(self.values.len())
    }

    /// Keeps only `channels`, in that order.
    fn select_channels(&mut self, channels: &[String]) -> Result<()> {
        if self.channels != channels {
            let (values, bands) = (std::mem::take(&mut self.values).into(), self.bands.clone());
            let windows =
                Windows { spectra: self.spectra.take(), ..Windows::new(values, self.channels.clone(), bands) };
            let selected = windows.select_features(channels, &self.bands)?;
            (self.values, self.channels, self.spectra) =
                (selected.values.to_vec(), selected.channels, selected.spectra);
        }
        Ok(())
    }

    pub(super) fn fill_positions(&mut self, window_count: usize) {
        if self.positions.is_empty() {
            self.positions = (0..window_count).map(|index| WindowPosition { index, in_recording: None }).collect();
        }
    }

    /// Keeps the windows whose entry in `keep_mask` is true.
    pub fn retain(&mut self, keep_mask: &[bool]) {
        fn retain_rows<T>(column: &mut Vec<T>, keep_mask: &[bool], row_width: usize) {
            let mut indices = 0..;
            column.retain(|_| indices.next().is_some_and(|index| keep_mask[index / row_width]));
        }
        let feature_count = self.feature_count();
        retain_rows(&mut self.values, keep_mask, feature_count);
        if let Some(spectra) = self.spectra.as_mut().filter(|_| keep_mask.contains(&false)) {
            *spectra = spectra.select_windows(&keep_mask.iter().positions(|&keep| keep).collect_vec());
        }
        self.fill_positions(keep_mask.len());
        retain_rows(&mut self.positions, keep_mask, 1);
        self.start_times.iter_mut().for_each(|times| retain_rows(times, keep_mask, 1));
        for column in [&mut self.labels, &mut self.trials, &mut self.subjects, &mut self.sessions].into_iter().flatten()
        {
            retain_rows(column, keep_mask, 1);
        }
    }
}
