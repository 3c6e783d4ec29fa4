//! Trains a supervised baseline on source sessions and classifies a test session, without a support set.

use burn::{
    module::Module,
    nn::Linear,
    optim::{AdamConfig, GradientsParams},
    tensor::{Device, Tensor},
};
use evofa_core::{
    Result,
    method::SupervisedMethod,
    random::{self, Purpose, Rng},
    session::{Session, Windows},
    settings::TrainConfig,
};
use itertools::Itertools;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use super::{Corpus, episodic::select_best, trainer::compute_cross_entropy, validation};
use crate::model::{
    baselines::{Dbn, Dgcnn, Encoder, G2gEncoder, Gcn},
    get_positions, init_linear,
    tensors::{download_tensor, one_hot, upload_tensor},
};

/// The learning rate and batch size are those of the EvoFA paper.
const LEARNING_RATE: f64 = 0.003;
const BATCH_SIZE: usize = 32;
const INFERENCE_BATCH_SIZE: usize = 32;

/// A trained baseline's predictions and embeddings for the test windows.
#[derive(Debug, Serialize, Deserialize)]
pub struct SupervisedOutput {
    pub classes: Vec<usize>,
    /// `[window_count, width]`
    pub embeddings: Vec<f32>,
}

#[derive(Module, Debug)]
struct Classifier<E> {
    encoder: E,
    head: Linear,
}

struct SupervisedTraining<'a> {
    corpus: &'a Corpus,
    config: &'a TrainConfig,
    /// For each training session, the windows of each class.
    windows: Vec<Vec<Vec<&'a [f32]>>>,
    /// The input map's centre, `[1, feature_count]`, and whitener, `[feature_count, feature_count]`.
    input_map: [Tensor<2>; 2],
}

/// Trains the baseline `method` on `corpus` and applies it to `test`.
///
/// Every session of `corpus` must list the same classes in the same order.
pub async fn train_supervised(
    method: SupervisedMethod,
    corpus: &Corpus,
    test: &Windows,
    config: &TrainConfig,
    seed: u64,
    device: &Device,
) -> Result<SupervisedOutput> {
    let (map, feature_count) = (&corpus.input_map, test.feature_count());
    let input_map = [
        upload_tensor(&map.centre, [1, feature_count], device),
        upload_tensor(&map.whitener, [feature_count; 2], device),
    ];
    let windows = corpus.training.iter().map(group_rows_by_class).collect();
    let training = SupervisedTraining { corpus, config, input_map, windows };

    let (positions, band_count, width) = (get_positions(&test.channels), test.bands.len(), config.width);
    let rng = &mut random::create_rng(seed, Purpose::Weights, [1, 0]);
    match method {
        SupervisedMethod::Gcn => training.fit(Gcn::new(&positions, band_count, width, rng, device), test, rng).await,
        SupervisedMethod::Dgcnn => {
            training.fit(Dgcnn::new(&positions, band_count, width, rng, device), test, rng).await
        }
        SupervisedMethod::G2g => {
            training.fit(G2gEncoder::new(&positions, band_count, width, rng, device), test, rng).await
        }
        SupervisedMethod::Dbn => {
            let sample_batch = |rng: &mut Rng| training.sample_batch(rng).0.flatten(1, 2);
            let encoder = Dbn::pretrain(feature_count, config.train_episodes / 2, rng, device, sample_batch);
            training.fit(encoder, test, rng).await
        }
    }
}

fn group_rows_by_class(session: &Session) -> Vec<Vec<&[f32]>> {
    let list_rows =
        |class| session.list_class_windows(class).into_iter().map(|index| session.windows.row(index)).collect();
    (0..session.classes.len()).map(list_rows).collect()
}

impl SupervisedTraining<'_> {
    /// Trains `encoder` with a linear head, and classifies `test` with the best validated weights.
    async fn fit<E: Encoder + burn::module::ModuleDisplay>(
        &self,
        encoder: E,
        test: &Windows,
        rng: &mut Rng,
    ) -> Result<SupervisedOutput> {
        let device = self.input_map[0].device();
        let head = init_linear(encoder.width(), self.windows[0].len(), rng, &device);
        let (mut network, mut optimizer) = (Classifier { encoder, head }.train(), AdamConfig::new().init());
        let (held_out, mut best) = (validation::subsample_sessions(&self.corpus.validation), None);
        for step in 1..=self.config.train_episodes {
            let (windows, labels) = self.sample_batch(rng);
            let logits = network.head.forward(network.encoder.encode(windows.autodiff()));
            let loss = compute_cross_entropy(logits, one_hot(&labels, self.windows[0].len(), &device).autodiff());
            network =
                optimizer.step(LEARNING_RATE, network.clone(), GradientsParams::from_grads(loss.backward(), &network));
            for _ in (0..E::NORM_UPDATE_BATCHES).filter(|_| self.config.should_validate(step)) {
                network.encoder.encode(self.sample_batch(rng).0.autodiff());
            }
            if self.config.should_validate(step) && !held_out.is_empty() {
                let (candidate, mut total) = (network.valid(), 0.0);
                for session in &held_out {
                    let predictions = self.predict(&candidate, &session.windows).await?.classes;
                    total += validation::score_predictions(session, predictions.into_iter().enumerate());
                }
                best = select_best(best, Some((candidate, total)));
            }
        }
        self.predict(&best.map_or_else(|| network.valid(), |(network, _)| network), test).await
    }

    /// Returns a batch and its labels, with one window of every class from each sampled session.
    ///
    /// Rare classes are thus weighted as in balanced accuracy, and subject offsets, which are much larger than class
    /// differences, cancel in the gradient.
    fn sample_batch(&self, rng: &mut Rng) -> (Tensor<3>, Vec<usize>) {
        let class_count = self.windows[0].len();
        let sessions = (0..BATCH_SIZE.div_ceil(class_count)).filter_map(|_| self.windows.choose(rng)).collect_vec();
        let rows = sessions.into_iter().flatten().take(BATCH_SIZE).filter_map(|windows| windows.choose(rng).copied());
        (self.whiten_windows(&rows.collect_vec().concat()), (0..BATCH_SIZE).map(|row| row % class_count).collect())
    }

    /// Centres and whitens windows.
    ///
    /// # Shapes
    /// - values: `[window_count, feature_count]`
    /// - output: `[window_count, channel_count, band_count]`
    fn whiten_windows(&self, values: &[f32]) -> Tensor<3> {
        let ([centre, whitener], space) = (self.input_map.clone(), &self.corpus.space);
        let [_, feature_count] = centre.dims();
        let window_count = values.len() / feature_count;
        let rows = upload_tensor(values, [window_count, feature_count], &centre.device());
        (rows - centre).matmul(whitener).reshape([window_count, space.channels.len(), space.bands.len()])
    }

    async fn predict<E: Encoder>(&self, network: &Classifier<E>, windows: &Windows) -> Result<SupervisedOutput> {
        let batches = windows.values.chunks(INFERENCE_BATCH_SIZE * windows.feature_count());
        let embeddings =
            Tensor::cat(batches.map(|rows| network.encoder.encode(self.whiten_windows(rows))).collect(), 0);
        let classes = download_tensor(network.head.forward(embeddings.clone()).argmax(1).float()).await?;
        let classes = classes.into_iter().map(|class| class as usize).collect();
        Ok(SupervisedOutput { classes, embeddings: download_tensor(embeddings).await? })
    }
}
