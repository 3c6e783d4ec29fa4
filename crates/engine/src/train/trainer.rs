//! The training step of a few-shot network: episode sampling, the loss and the optimiser update.

use burn::{
    module::Module,
    tensor::{
        Device, Tensor,
        activation::{log_softmax, sigmoid},
    },
};
use evofa_core::{
    Head, Result,
    random::{self, Purpose},
    session::Session,
};
use itertools::Itertools;
use rand::seq::IndexedRandom;

use super::{Corpus, optimizer::ScheduledOptimizer};
use crate::{
    fewshot::episode_runner::forward_head,
    model::{
        INPUT_RMS, Network, NetworkConfig,
        tensors::{one_hot, upload_tensor},
        weights,
    },
};

const MAX_WAYS: usize = 8;
/// The maximum number of windows in a training episode.
pub const EPISODE_WINDOWS: usize = 32;
/// Compensates for the small input scale. It is folded into the exported adapter's weights.
const OUTPUT_GAIN: f64 = 30.0;
const PROTONET_SCALE: f64 = 0.1;
/// The weight of the loss towards the linear guide, which keeps the network from overfitting its few subjects.
const GUIDE_WEIGHT: f64 = 30.0;

/// A network with its optimiser state.
pub struct Trainer {
    network: Network,
    optimizer: ScheduledOptimizer,
    /// The session index and window indices of each (session, class) pair. Each pair is a separate class in an episode.
    groups: Vec<(usize, Vec<usize>)>,
    guide: Tensor<2>,
    seed: u64,
    device: Device,
}

impl Trainer {
    /// Initialises a network to be trained for `episode_count` episodes.
    pub fn new(config: &NetworkConfig, corpus: &Corpus, episode_count: usize, device: &Device) -> Self {
        let (device, map) = (device.clone().autodiff(), &corpus.input_map);
        let feature_count = map.centre.len();
        let whitener = upload_tensor(&map.whitener, [feature_count; 2], &device) * INPUT_RMS;
        let groups = corpus.training.iter().enumerate().flat_map(|(index, session)| {
            (0..session.classes.len()).map(move |class| (index, session.list_class_windows(class)))
        });
        let network =
            config.init(&device).with_whitening(upload_tensor(&map.centre, [feature_count], &device), whitener);
        let optimizer = ScheduledOptimizer::new(episode_count);
        let guide = upload_tensor(&map.compute_guide(config.width), [feature_count, config.width], &device);
        Self { network, optimizer, groups: groups.collect(), guide, seed: config.seed, device }
    }

    /// Returns a CPU copy of the current network, with `OUTPUT_GAIN` folded into its adapter.
    ///
    /// The embedding of the mean window of `corpus` becomes the origin.
    pub async fn export_network(&self, corpus: &Corpus) -> Result<Network> {
        let (head, width) = (self.network.head, self.network.adapter.width());
        let config = NetworkConfig { inputs: &corpus.space, head, width, seed: self.seed };
        let mut network =
            weights::load_weights(config.init(&Device::flex()), &weights::save_weights(&self.network.valid()).await?)?;
        let origin = network.embed_windows(&corpus.input_map.centre, &Device::flex());
        network.adapter = network.adapter.rescale_outputs(origin, OUTPUT_GAIN);
        Ok(network)
    }

    /// Trains on one episode and returns its loss.
    pub async fn train_episode(&mut self, sessions: &[Session], episode: usize) -> Result<f32> {
        let (windows, ways) = self.sample_episode(sessions, episode);
        let loss = self.compute_loss(windows, ways);
        self.optimizer.update_weights(&mut self.network, loss, episode).await
    }

    /// Returns an episode's windows and its number of classes.
    ///
    /// Rows cycle through the classes, and the first row of each class is the support set.
    ///
    /// # Shapes
    /// - output: `[window_count, feature_count]`
    fn sample_episode(&self, sessions: &[Session], episode: usize) -> (Tensor<2>, usize) {
        let rng = &mut random::create_rng(self.seed, Purpose::Training, [episode, 0]);
        let ways = MAX_WAYS.min(self.groups.len());
        let groups = random::sample_distinct(&self.groups.iter().collect_vec(), ways, rng);
        let row_groups = groups.iter().cycle().take(EPISODE_WINDOWS / ways * ways);
        let rows = row_groups
            .filter_map(|(session, windows)| Some(sessions[*session].windows.row(*windows.choose(rng)?)))
            .collect_vec();
        (upload_tensor(&rows.concat(), [rows.len(), rows[0].len()], &self.device), ways)
    }

    /// Returns the head's loss plus the weighted guide loss.
    ///
    /// # Shapes
    /// - windows: `[window_count, feature_count]`
    fn compute_loss(&self, windows: Tensor<2>, ways: usize) -> Tensor<1> {
        let [count, _] = windows.dims();
        // The origin is fixed at export, so during training each episode is centred on its mean.
        let centre_rows = |rows: Tensor<3>| rows.clone() - rows.mean_dim(1);
        let embeddings = self.network.forward_backbone(windows.clone()).unsqueeze();
        let outputs = centre_rows(self.network.adapter.to_batched().forward(embeddings) * OUTPUT_GAIN);
        let (support, queries) = (outputs.clone().narrow(1, 0, ways), outputs.clone().narrow(1, ways, count - ways));
        let Network { head, relation, .. } = &self.network;
        let logits = forward_head(*head, relation.as_ref(), support, &vec![1; ways], queries).squeeze_dim(0);
        let targets = one_hot(&(ways..count).map(|row| row % ways).collect_vec(), ways, &self.device);
        let head_loss = match head {
            Head::Protonet => compute_cross_entropy(logits * PROTONET_SCALE, targets),
            Head::Matchingnet => compute_cross_entropy(logits, targets),
            Head::Relationnet => compute_mean_square(sigmoid(logits) - targets),
        };
        head_loss
            + compute_mean_square(outputs - centre_rows(windows.matmul(self.guide.clone()).unsqueeze())) * GUIDE_WEIGHT
    }
}

/// Returns the mean cross-entropy.
///
/// # Shapes
/// - logits, targets: `[batch_size, class_count]`
pub(super) fn compute_cross_entropy(logits: Tensor<2>, targets: Tensor<2>) -> Tensor<1> {
    -(log_softmax(logits, 1) * targets).sum_dim(1).mean()
}

/// Returns the mean of the squared `errors`.
pub(super) fn compute_mean_square<const D: usize>(errors: Tensor<D>) -> Tensor<1> {
    (errors.clone() * errors).mean()
}
