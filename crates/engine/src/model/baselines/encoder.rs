//! The interface of the supervised baselines.

use burn::{module::Module, tensor::Tensor};

/// A network that maps windows to embeddings.
pub trait Encoder: Module {
    /// The forward passes needed after training, for batch norm's running statistics to match the final weights.
    const NORM_UPDATE_BATCHES: usize = 0;

    /// Embeds a batch of windows.
    ///
    /// # Shapes
    /// - windows: `[windows, channels, bands]`
    /// - output: `[windows, width]`
    fn encode(&self, windows: Tensor<3>) -> Tensor<2>;

    /// Returns the embedding width.
    fn width(&self) -> usize;
}
