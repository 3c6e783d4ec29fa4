//! Reads user-defined arrays that hold raw samples.

use evofa_core::{
    Result, limits,
    question::Choice,
    require,
    session::{Axis, Event, Origin, Recording, UnvalidatedFeatures},
    text::generate_names,
};
use itertools::Itertools;

use super::{axes::find_axis, reader::ArrayReader};
use crate::{
    containers::Array,
    content::FileContent,
    signal::{self, EegChannels, trials},
    tables::label_runs::LabelRuns,
};

impl ArrayReader<'_> {
    /// Returns a recording, or features if the signals are already split into trial arrays or windows.
    pub(super) fn read_signals(mut self, axes: &[Axis], rate: Option<f64>) -> Result<FileContent> {
        let text = "the file does not say how many samples make a second";
        let rate = rate.ok_or_else(|| self.variables.ask_for_flag("sample-rate", text, [""; 0]))?;
        let channel_count = self.data.members[0].shape[find_axis(axes, Axis::Channels).unwrap_or(0)];
        limits::SIGNALS.check(channel_count)?;
        self.output.channels =
            self.find_channel_names(Some(channel_count)).unwrap_or_else(|| generate_names("channel", channel_count));
        self.output.provenance.sample_rate = Some(Origin::from_option(&self.options.sample_rate, Origin::Format));
        self.output.choices.extend([Choice::new("sample-rate", rate), Choice::new("channels", "")]);
        self.output.label_error.take().map_or(Ok(()), Err)?;
        let ([member], false) = (&self.data.members[..], axes.contains(&Axis::Windows)) else {
            return self.extract_segments(axes, rate).map(FileContent::from);
        };
        let (mut recording, labels) =
            (self.build_recording(member, axes, rate)?, self.output.labels.unwrap_or_default());
        if axes.contains(&Axis::Trials) && labels.len() == recording.epoch_starts.len() {
            let epoch_length = member.shape[find_axis(axes, Axis::Samples).unwrap_or(0)];
            recording.label_epochs(epoch_length as f64 / rate, labels.iter().cloned());
            recording.classes.extend(labels.into_iter().unique());
        } else if !labels.is_empty() {
            let (mut runs, sample_count) = (LabelRuns::default(), recording.signals[0].sample_count());
            let count = labels.len();
            require!(count == sample_count, "there are {count} labels for {sample_count} samples; check --axes");
            labels.iter().enumerate().try_for_each(|(sample, label)| runs.push(sample, label, false))?;
            recording.events = runs.to_events(rate, Event::from_class);
        }
        let is_single_class = recording.events.iter().map(|event| &event.label).all_equal();
        recording.label_error = self.output.single_class_error.filter(|_| is_single_class);
        Ok(recording.into())
    }

    /// Returns the signals of one `member` of the data variable, with one epoch per trial or window.
    fn build_recording(&self, member: &Array, axes: &[Axis], rate: f64) -> Result<Recording> {
        let signal_axes = [Axis::Channels, Axis::Samples].map(|axis| find_axis(axes, axis).unwrap_or(0));
        let epoch_axis = find_axis(axes, Axis::Trials).or(find_axis(axes, Axis::Windows));
        let epochs = 0..epoch_axis.map_or(0, |axis| member.shape[axis]);
        Ok(Recording {
            layout: self.output.layout.clone(),
            signals: member.to_signals(&self.output.channels, rate, signal_axes, epoch_axis)?,
            epoch_starts: epochs.map(|epoch| (epoch * member.shape[signal_axes[1]]) as f64 / rate).collect(),
            provenance: self.output.provenance.clone(),
            diagnostics: self.output.diagnostics.clone(),
            choices: self.output.choices.clone(),
            classes: self.output.classes.clone(),
            ..Recording::default()
        })
    }

    /// Computes the features of signals that are already split into variable-length trials or into windows.
    fn extract_segments(mut self, axes: &[Axis], rate: f64) -> Result<UnvalidatedFeatures> {
        let (mut combined, mut options) = (UnvalidatedFeatures::default(), self.options.clone());
        let members = self.data.members.clone();
        let axis_size = |member: &Array, axis| Some(member.shape[find_axis(axes, axis)?]);
        let is_windowed = axes.contains(&Axis::Windows);
        if is_windowed {
            (options.window_seconds, options.step_seconds) =
                (axis_size(&members[0], Axis::Samples).map(|samples| samples as f64 / rate), None);
            require!(options.smooth_features.is_none(), "windows that are already segmented cannot be smoothed");
            let is_cropped = options.epoch_start.or(options.epoch_end).is_some();
            require!(!is_cropped, "--epoch-start and --epoch-end cannot apply to windows that are already segmented");
        }
        let lengths = members.iter().map(|member| axis_size(member, Axis::Windows).unwrap_or(1)).collect_vec();
        self.broadcast_labels(&lengths)?;
        // Segment indices serve as temporary labels, so that dropping a window does not shift the other labels.
        let mut first_segment = 0;
        for (member, length) in members.iter().zip(lengths) {
            let recording = self.build_recording(member, axes, rate)?;
            let mut spans = trials::extract_single_trial(&recording, "", &options);
            spans.iter_mut().zip(first_segment..).for_each(|(span, segment)| span.label = format!("{segment}"));
            first_segment += length;
            let eeg = EegChannels::select(&recording, &options)?;
            combined.append(signal::extract_features(&recording, &eeg, &spans, &options)?)?;
        }
        signal::check_not_empty(&combined)?;
        let segments =
            combined.labels.iter().flatten().filter_map(|segment| segment.parse::<usize>().ok()).collect_vec();
        let select_segments = |column: Option<Vec<String>>| {
            segments.iter().map(|&segment| column.as_ref()?.get(segment).cloned()).collect()
        };
        // Pre-segmented windows have no start times, only their order in the file.
        let start_times = combined.start_times.filter(|_| !is_windowed);
        let [labels, trials] = [self.output.labels, self.output.trials].map(select_segments);
        let UnvalidatedFeatures { label_error, single_class_error, .. } = self.output;
        Ok(UnvalidatedFeatures { labels, trials, start_times, label_error, single_class_error, ..combined })
    }
}
