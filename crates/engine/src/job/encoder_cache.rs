//! The encoder's embedding and noise prior for each montage of a job. Both are cubic in the feature count, and most
//! sessions share a montage.

use std::{
    cell::{OnceCell, RefCell},
    rc::Rc,
};

use burn::tensor::Device;
use evofa_core::{
    Result,
    session::{Band, Windows},
};

use crate::{
    fewshot::metric::NoisePrior,
    model::{
        Model, ModelInputs,
        encoder::{Embedding, Encoder, FeatureLayout, PretrainedMetric},
    },
};

/// An encoder, with the results that it has computed so far.
pub struct EncoderCache {
    pub model: Model,
    encoder: Encoder,
    entries: RefCell<Vec<Rc<Entry>>>,
    /// Only the latest is kept: it is larger than an entry, and dropped bad channels can give each session its own montage.
    latest_metric: RefCell<Option<Rc<PretrainedMetric>>>,
}

struct Entry {
    layout: FeatureLayout,
    embedding: OnceCell<Result<Embedding>>,
    prior: OnceCell<Result<NoisePrior>>,
}

impl EncoderCache {
    /// Loads the first encoder among `models`, or else the built-in one.
    pub fn new<'a>(models: impl IntoIterator<Item = &'a Model>) -> Result<Self> {
        let model = Model::select_encoder(models)?;
        let (entries, latest_metric) = Default::default();
        Ok(Self { encoder: model.load_encoder(&Device::flex())?, model, entries, latest_metric })
    }

    /// Returns `windows` with their embedding, or why the encoder cannot read them.
    pub fn prepare_inputs(&self, windows: &Windows, bands: &[Band]) -> Result<ModelInputs> {
        let Entry { layout, embedding, .. } = &*self.find_entry(FeatureLayout::new(windows, bands)?);
        let embedding = embedding.get_or_init(|| self.find_metric(layout)?.compute_embedding()).clone()?;
        let (embedding, coverage) =
            (embedding.convert_inputs(&layout.list_conversions(windows)?), layout.describe_coverage());
        let windows = Windows { spectra: None, ..windows.clone() };
        Ok(ModelInputs { windows, coverage, interpolated: Vec::new(), embedding: Some(embedding) })
    }

    /// Returns the prior on the noise of `windows`, or `None` if the encoder cannot read them.
    pub fn find_prior(&self, windows: &Windows, bands: &[Band]) -> Result<Option<NoisePrior>> {
        let Ok(layout) = FeatureLayout::new(windows, bands) else { return Ok(None) };
        let Entry { layout, prior, .. } = &*self.find_entry(layout);
        prior.get_or_init(|| self.find_metric(layout)?.compute_noise_prior()).clone().map(Some)
    }

    fn find_entry(&self, layout: FeatureLayout) -> Rc<Entry> {
        let mut entries = self.entries.borrow_mut();
        let index = entries.iter().position(|entry| entry.layout == layout).unwrap_or_else(|| {
            entries.push(Rc::new(Entry { layout, embedding: OnceCell::new(), prior: OnceCell::new() }));
            entries.len() - 1
        });
        entries[index].clone()
    }

    fn find_metric(&self, layout: &FeatureLayout) -> Result<Rc<PretrainedMetric>> {
        let latest = self.latest_metric.take().filter(|metric| metric.layout == *layout);
        let metric = latest.map_or_else(|| self.encoder.compute_metric(layout).map(Rc::new), Ok)?;
        Ok(self.latest_metric.borrow_mut().insert(metric).clone())
    }
}
