//! Reads user-defined arrays that hold features.

use evofa_core::{
    Result, limits,
    question::Choice,
    session::{Axis, UnvalidatedFeatures},
    sorting::CompactSort,
    text::generate_names,
};
use itertools::Itertools;

use super::{axes::find_axis, reader::ArrayReader};
use crate::{
    containers::Array,
    datasets::seed,
    generic::{
        naming::{generate_band_names, infer_feature_layout},
        npz_reader,
    },
};

impl ArrayReader<'_> {
    /// Reads the data variable, whose `axes` include no samples, with its labels and metadata.
    pub(super) fn read_features(mut self, axes: &[Axis]) -> Result<UnvalidatedFeatures> {
        let axis_size = |member: &Array, axis| find_axis(axes, axis).map(|index| member.shape[index]);
        let (order, mut lengths) =
            ((0..axes.len()).sorted_compact_by_key(|&index| axes[index]).collect_vec(), Vec::new());
        for member in &self.data.members {
            self.output.values.extend(member.to_f32_vec(&self.data.name, &order)?);
            limits::VALUES.check(self.output.values.len())?;
            let [length, trial_count] = [Axis::Windows, Axis::Trials].map(|axis| axis_size(member, axis).unwrap_or(1));
            lengths.extend(vec![length; trial_count]);
        }
        limits::WINDOWS.check(lengths.iter().sum::<usize>() as u64)?;
        let [channel_count, band_count, feature_count] =
            [Axis::Channels, Axis::Bands, Axis::Features].map(|axis| axis_size(&self.data.members[0], axis));
        let channel_names = self.find_channel_names(channel_count);
        if let Some((channel_count, band_count)) = channel_count.zip(band_count) {
            limits::CHANNELS.check(channel_count).and(limits::BANDS.check(band_count))?;
            let band_names = self.find_names(Some(band_count), |variable, _| variable.base_name().starts_with("band"));
            self.output.bands =
                band_names.unwrap_or_else(|| generate_band_names(band_count, &mut self.output.diagnostics));
            self.output.channels = channel_names.unwrap_or_else(|| generate_names("channel", channel_count));
        } else {
            limits::COLUMNS.check(feature_count.unwrap_or(0) as u64)?;
            let channels = Some(self.options.channels.clone()).filter(|names| !names.is_empty()).or(channel_names);
            let names = generate_names("feature", feature_count.unwrap_or(0));
            infer_feature_layout(&mut self.output, names, channels.unwrap_or_default());
        }
        self.broadcast_labels(&lengths)?;
        let has_seed_shape = lengths == [seed::SEED.window_count] && self.output.feature_count() == 310;
        if has_seed_shape && self.output.labels.is_none() && !self.options.ignores_labels() {
            let (labels, trials) = seed::list_window_labels();
            (self.output.labels, self.output.trials, self.output.classes) =
                (Some(labels), Some(trials), seed::SEED.class_names());
            let text = "It has no labels and 3394 windows, so it is taken as a SEED session in SEED's order.";
            self.output.diagnostics.add_note(text);
        }
        let lookup = |name: &str| {
            let variable = self.variables.find_unique(&format!("{name} {name}s {name}_id"));
            Ok(variable.and_then(|variable| variable.members.iter().exactly_one().ok().cloned()))
        };
        npz_reader::read_metadata(&mut self.output, &lookup)?;
        self.output.choices.push(Choice::new("channels", ""));
        Ok(self.output)
    }
}
