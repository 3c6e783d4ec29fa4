//! Streams a recording through the preprocessing steps, one block of one channel at a time.

use std::ops::Range;

use evofa_core::{
    Result,
    diagnostic::Diagnostics,
    limits,
    question::Question,
    session::{Band, ReadOptions},
};

use super::{
    filter::{CausalFilter, FilterState},
    resampling::WindowResampler,
};
use crate::signal::EegChannels;

/// The samples that consecutive windows need.
pub struct Block {
    pub samples: Range<usize>,
    /// The first sample of the next block, if the filters continue into it. It must be within `samples`.
    pub next_start: Option<usize>,
}

/// Preprocesses the blocks of a recording, which must be given in order.
pub struct Preprocessor<'a> {
    eeg: &'a EegChannels,
    filter: Option<CausalFilter>,
    /// Each channel's state at the start of its next block.
    filter_states: Vec<Option<FilterState>>,
    resampler: Option<WindowResampler>,
    /// The samples per window and the sample rate in Hz, after resampling.
    pub output_length: usize,
    pub output_rate: f64,
    block: Block,
    /// The block's interpolated channels and reference.
    mixtures: Vec<Vec<f64>>,
}

impl<'a> Preprocessor<'a> {
    /// Creates the preprocessor for windows of `window_length` samples of `eeg`.
    pub fn new(
        eeg: &'a EegChannels,
        window_length: usize,
        bands: &[Band],
        options: &ReadOptions,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let filter = CausalFilter::design(window_length, eeg.rate, bands, options, diagnostics)?;
        let (mut output_length, mut output_rate, mut resampler) = (window_length, eeg.rate, None);
        if let Some(rate) = options.resample.filter(|_| !options.screening.is_running) {
            output_length = (window_length as f64 * rate / eeg.rate).round() as usize;
            limits::WINDOW_SAMPLES.check(output_length)?;
            if output_length == 0 {
                return Err(Question::new("resample", format!("a window has no sample at {rate} Hz")).into());
            }
            if output_length != window_length {
                // A window keeps its duration, so the rate differs from `rate` if that gives a fractional length.
                output_rate = eeg.rate * output_length as f64 / window_length as f64;
                resampler = Some(WindowResampler::new(window_length, output_length));
                diagnostics
                    .add_note(format!("Each window is resampled from {window_length} to {output_length} samples."));
            }
        }
        Ok(Self {
            eeg,
            filter,
            filter_states: vec![None; eeg.signals.len()],
            resampler,
            output_length,
            output_rate,
            block: Block { samples: 0..0, next_start: None },
            mixtures: Vec::new(),
        })
    }

    /// Returns whether a block's output depends on earlier blocks.
    pub fn has_filter(&self) -> bool {
        self.filter.is_some()
    }

    /// Advances to `block`.
    pub fn start_block(&mut self, block: Block) {
        self.mixtures = self.eeg.spatial_filter.compute_mixtures(block.samples.start, block.samples.len());
        self.block = block;
    }

    /// Sets `samples` to the block's interpolated and re-referenced samples of `channel`.
    pub fn read_channel(&self, channel: usize, samples: &mut Vec<f64>) {
        samples.resize(self.block.samples.len(), 0.0);
        match self.eeg.spatial_filter.find_interpolated(channel, &self.mixtures) {
            Some(interpolated) => samples.copy_from_slice(interpolated),
            None => self.eeg.signals[channel].read(self.block.samples.start, samples),
        }
        self.eeg.spatial_filter.subtract_reference(samples, &self.mixtures);
    }

    /// Applies the notch and band-pass filters to the block's `samples` of `channel`.
    pub fn filter_channel(&mut self, channel: usize, samples: &mut [f64]) {
        if let Some(filter) = &self.filter {
            let resume_index = self.block.next_start.map(|start| start - self.block.samples.start);
            filter.filter_block(samples, &mut self.filter_states[channel], resume_index);
        }
    }

    /// Returns one channel's filtered `window` at the output rate.
    pub fn resample_window<'b>(&'b mut self, window: &'b [f64]) -> &'b [f64] {
        self.resampler.as_mut().map_or(window, |resampler| resampler.resample_window(window))
    }
}
