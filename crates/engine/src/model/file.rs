//! Reads and writes a model as one safetensors file: weights, EvoFA's source embeddings and metadata (docs/models.md).

use std::collections::{BTreeMap, HashMap};

use burn::tensor::Device;
use evofa_core::{
    Error, FloatBuffer, Head, Result, limits,
    session::{Windows, match_classes},
    text::format_list,
};
use itertools::{Itertools, chain};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize};

use super::{
    Array, InputSpace, Network, NetworkConfig,
    encoder::{ADAPTER_WIDTH, Encoder, EncoderConfig},
    weights,
};

/// The key of the only safetensors metadata entry, which holds [`ModelMetadata`] as JSON.
const METADATA_KEY: &str = "evofa";

/// A model's architecture, input space and training provenance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelMetadata {
    pub format: u32,
    pub architecture: String,
    /// The head that a G2G network was trained for, or that an encoder runs by default.
    pub head: Head,
    /// The adapter's width.
    pub width: usize,
    /// What a G2G network reads. For an encoder, the first of its training montages.
    pub inputs: InputSpace,
    /// The task of the training labels, as in "trained on workload".
    pub task: String,
    /// The attribution for the training data.
    pub credit: Option<String>,
    pub classes: Vec<String>,
    /// The number of subjects in the training sessions.
    pub training_people: usize,
    /// The number of subjects in the validation sessions.
    pub validation_people: usize,
    pub train_episodes: usize,
    pub validation_accuracy: Option<f64>,
    /// EvoFA's inner and outer learning rate.
    pub evofa_rate: f64,
    pub seed: u64,
}

/// The JSON in a model file. It is apart from [`ModelMetadata`], since the encoding between workers cannot omit a field.
#[derive(Serialize, Deserialize)]
struct StoredMetadata {
    #[serde(flatten)]
    metadata: ModelMetadata,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    other_inputs: Vec<InputSpace>,
}

/// The contents of a model file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub metadata: ModelMetadata,
    /// The head that the model runs, which is not stored. An encoder can run any.
    pub head: Head,
    pub weights: BTreeMap<String, Array>,
    /// `[snapshots, rows, embedding width]`: the backbone's embeddings of training windows.
    pub sources: Array,
    /// An encoder's training montages after `metadata.inputs`.
    pub other_inputs: Vec<InputSpace>,
    /// For each input space, `[classes of its training and validation sessions, features]`: their mean inputs, to detect
    /// data leakage. Stored as the tensors `seen`, `seen.1` and so on.
    pub class_means: Vec<Array>,
    /// `[classes, features]`: linear filters that separate the model's classes in a new subject. Present only if all
    /// training subjects had those classes.
    pub filters: Option<Array>,
}

impl ModelMetadata {
    /// The architecture of the paper's network, and the format version that it is written in.
    pub const G2G: (&str, u32) = ("g2g-convnet", 1);
    /// The same for the any-montage encoder, whose format is the newest.
    pub const ENCODER: (&str, u32) = ("montage-encoder", 2);

    /// Returns whether the model is an any-montage encoder, and not a G2G network.
    pub fn is_encoder(&self) -> bool {
        self.architecture == Self::ENCODER.0
    }
}

impl Model {
    /// Returns the channels and bands of each entry of [`Self::class_means`].
    pub fn iter_input_spaces(&self) -> impl Iterator<Item = &InputSpace> {
        chain([&self.metadata.inputs], &self.other_inputs)
    }

    /// Parses and validates a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let to_format_error =
            |error| Error::ModelFile(format!("it is cut short, or not in the safetensors format ({error})"));
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(to_format_error)?;
        let json = header.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY));
        let StoredMetadata { metadata, other_inputs } =
            parse_metadata(json.ok_or(Error::ModelFile("it was not written by evofa".into()))?)?;

        let mut weights = BTreeMap::new();
        for (name, view) in SafeTensors::deserialize(bytes).map_err(to_format_error)?.tensors() {
            let values = FloatBuffer::from_le_bytes(view.data());
            if view.dtype() != Dtype::F32 || !values.iter().all(|value| value.is_finite()) {
                return Err(Error::ModelFile(format!("`{name}` must hold finite f32 values")));
            }
            weights.insert(name, Array { shape: view.shape().into(), values });
        }
        let count_features = |space: &InputSpace| space.channels.len() * space.bands.len();
        let mut take_array = |name: &str, is_valid: &dyn Fn(&[usize]) -> bool| {
            let array = weights.remove(name).filter(|array| is_valid(&array.shape));
            array.ok_or_else(|| Error::ModelFile(format!("`{name}` is missing or has the wrong shape")))
        };
        let sources =
            take_array("sources", &|shape| matches!(*shape, [(1..), (4..), width] if width == metadata.width))?;
        let class_means = chain([&metadata.inputs], &other_inputs).enumerate().map(|(index, space)| {
            take_array(
                &name_class_means(index),
                &|shape| matches!(*shape, [(1..), width] if width == count_features(space)),
            )
        });
        let class_means = class_means.try_collect()?;
        let filters =
            take_array("filters", &|shape| shape == [metadata.classes.len(), count_features(&metadata.inputs)]);
        let model =
            Self { head: metadata.head, metadata, weights, sources, other_inputs, class_means, filters: filters.ok() };
        match model.metadata.is_encoder() {
            true => model.load_encoder(&Device::flex()).map(drop),
            false => model.load_network(&Device::flex()).map(drop),
        }?;
        Ok(model)
    }

    /// Serialises the model as safetensors.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let to_error = |error: &dyn std::error::Error| Error::ModelFile(error.to_string());
        let arrays = chain!(
            self.weights.iter().map(|(name, array)| (name.clone(), array)),
            [("sources".into(), &self.sources)],
            self.class_means.iter().enumerate().map(|(index, means)| (name_class_means(index), means)),
            self.filters.iter().map(|filters| ("filters".into(), filters))
        );
        let encoded = arrays.map(|(name, array)| (name, &array.shape, array.values.to_le_bytes())).collect_vec();
        let views = encoded
            .iter()
            .map(|(name, shape, bytes)| Ok((name.as_str(), TensorView::new(Dtype::F32, shape.to_vec(), bytes)?)));
        let stored = StoredMetadata { metadata: self.metadata.clone(), other_inputs: self.other_inputs.clone() };
        let json = serde_json::to_string(&stored).map_err(|error| to_error(&error))?;
        views
            .collect::<Result<Vec<_>, _>>()
            .and_then(|views| safetensors::serialize(views, Some(HashMap::from([(METADATA_KEY.to_owned(), json)]))))
            .map_err(|error| to_error(&error))
    }

    /// Builds the G2G network on `device` and loads its weights.
    pub fn load_network(&self, device: &Device) -> Result<Network> {
        let ModelMetadata { ref inputs, head, width, seed, .. } = self.metadata;
        weights::load_weights(NetworkConfig { inputs, head, width, seed }.init(device), &self.weights)
    }

    /// Builds the encoder on `device`, which must be the CPU, and loads its weights.
    pub fn load_encoder(&self, device: &Device) -> Result<Encoder> {
        weights::load_weights(EncoderConfig::zeros().init(device), &self.weights)
    }

    /// Returns [`Self::filters`] reordered to `classes` and to the features of `windows`, or why they do not apply.
    pub fn select_filters(&self, classes: &[String], windows: &Windows) -> Result<FloatBuffer> {
        let cause = "the model was not trained on several people with the same classes";
        let filters = self.filters.as_ref().ok_or(Error::Invalid(cause.into()))?;
        let class_error = || Error::Invalid(format!("the model's classes are {}", format_list(&self.metadata.classes)));
        let rows = match_classes(classes, &self.metadata.classes).ok_or_else(class_error)?;
        let indices = windows.find_feature_indices(&self.metadata.inputs.channels, &self.metadata.inputs.bands);
        let indices = indices.map_err(|error| Error::Invalid(format!("{error}, which the model reads")))?;
        let mut values = vec![0.0; rows.len() * windows.feature_count()];
        for (out, row) in values.chunks_mut(windows.feature_count()).zip(rows) {
            indices
                .iter()
                .zip(&filters.values[row * indices.len()..])
                .for_each(|(&index, &weight)| out[index] = weight);
        }
        Ok(values.into())
    }
}

fn name_class_means(space_index: usize) -> String {
    if space_index == 0 { "seen".into() } else { format!("seen.{space_index}") }
}

fn parse_metadata(json: &str) -> Result<StoredMetadata> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let to_error = |error| Error::ModelFile(format!("its metadata cannot be parsed ({error})"));
    let Version { format } = serde_json::from_str(json).map_err(to_error)?;
    if format > ModelMetadata::ENCODER.1 {
        return Err(Error::ModelFile(format!("it has format {format}, which needs a newer evofa")));
    }
    let stored: StoredMetadata = serde_json::from_str(json).map_err(to_error)?;
    let StoredMetadata { metadata, other_inputs } = &stored;
    let is_valid_space = |space: &InputSpace| {
        (1..=limits::CHANNELS.max).contains(&(space.channels.len() as u64))
            && (1..=limits::BANDS.max).contains(&(space.bands.len() as u64))
    };
    let is_g2g =
        metadata.architecture == ModelMetadata::G2G.0 && (1..=limits::WIDTH.max).contains(&(metadata.width as u64));
    let is_supported = (is_g2g || (metadata.is_encoder() && metadata.width == ADAPTER_WIDTH))
        && chain([&metadata.inputs], other_inputs).all(is_valid_space);
    if is_supported {
        Ok(stored)
    } else {
        Err(Error::ModelFile("its `architecture`, `width` or `inputs` is unsupported".into()))
    }
}
