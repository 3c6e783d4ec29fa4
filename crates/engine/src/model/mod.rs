//! The neural networks and their file format.

mod adapter;
pub mod baselines;
mod builtin;
mod convnet;
pub mod encoder;
mod file;
mod g2g;
mod input;
mod layers;
mod linear_map;
mod network;
mod relation;
pub mod tensors;
mod training_data;
pub mod weights;

pub use adapter::BatchedAdapter;
pub use builtin::ModelSet;
pub use file::{Model, ModelMetadata};
pub use g2g::INPUT_RMS;
pub use input::{InputSpace, ModelInputs, is_same_channel};
pub use layers::init_linear;
pub use linear_map::LinearMap;
pub use network::{Network, NetworkConfig, get_positions};
pub use relation::RelationModule;
pub use weights::Array;
